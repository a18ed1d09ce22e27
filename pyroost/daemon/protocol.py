"""The names and numbers that both ends know."""

import os
import sys

PROTOCOL = 1

PROGRESS = "progress"
CHANGE = "change"
COVERAGE = "coverage"

FAILED = -32000
BAD_QUESTION = -32002
OUT_OF_TIME = -32003


def surroundings() -> list[str]:
    """What shapes an answer but cannot travel in a request: plug-ins' folders, and the mounts."""
    extra = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    found = [sys.prefix, *filter(os.path.isabs, extra)]
    try:
        return [*found, os.readlink("/proc/self/ns/mnt")]
    except OSError:
        return found
