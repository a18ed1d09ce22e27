"""The releases that the tests install, so that nobody else's new one can fail them.

``python3 dev.py pin`` writes ``pypi.txt`` and ``conda-forge.toml`` afresh.
With ``PYROOST_NEWEST=1`` they are passed over, and whatever is newest is installed.
"""

import os
import platform
import re
import sys
import tomllib
from pathlib import Path

PYPI = Path(__file__).with_name("pypi.txt")
CONDA_FORGE = Path(__file__).with_name("conda-forge.toml")
NEWEST = bool(os.environ.get("PYROOST_NEWEST"))


def pip_variables() -> dict[str, str]:
    """What holds pip to the pins, in the environments where it builds packages too."""
    # As a URL, since pip splits these at spaces.
    names = () if NEWEST else ("PIP_CONSTRAINT", "PIP_BUILD_CONSTRAINT")
    return dict.fromkeys(names, PYPI.as_uri())


def uv_options() -> list[str]:
    return [] if NEWEST else [f"--constraints={PYPI.as_uri()}"]


def from_pypi(name: str) -> str:
    """The requirement for a package that has no dependencies."""
    [pinned] = re.findall(rf"(?m)^{name}==\S+", PYPI.read_text(encoding="utf-8"))
    return name if NEWEST else pinned


def from_conda_forge(request: str, subdir: str | None = None) -> list[str]:
    """Every package of the environment that ``request`` asks for, by default on this machine."""
    if subdir is None and (sys.platform, platform.machine()) == ("linux", "x86_64"):
        subdir = "linux-64"
    if NEWEST or subdir is None:  # elsewhere the same packages need other libraries
        return request.split()
    return tomllib.loads(CONDA_FORGE.read_text(encoding="utf-8"))[subdir][request]
