"""What several faults have in common, so that ``doctor`` can tell of it once."""

import os

from msgspec import Struct

from pyroost.locators.disk.context import Context
from pyroost.locators.model.record import Environment
from pyroost.locators.model.versions import series
from pyroost.locators.packages.remaking import former_place

_OF_THE_BASE = {
    "base-missing": "they were made from this Python, which is gone",
    "base-changed": "they were made from this Python, which is now of another series",
    "library-missing": "they were made from this Python, which cannot find a library it needs",
    "not-executable": "they were made from this Python, which is not executable",
}


class Cause(Struct, frozen=True):
    path: str
    message: str
    """It speaks of all the environments together."""


def find_causes(context: Context, listed: tuple[Environment, ...]) -> dict[str, Cause]:
    """An errand. By id, the cause of each problem that others may share."""
    causes = {}
    bases: dict[tuple[str, str], str] = {}
    for record in listed:
        code, base = record.problem.code if record.problem else None, record.base_executable
        if code in _OF_THE_BASE and base and _is_the_bases_fault(record, context):
            # One Python is python3 to some and python3.10 to others, but /usr/bin holds several.
            key = os.path.dirname(base), series(record.version or "")
            causes[record.id] = Cause(bases.setdefault(key, base), _OF_THE_BASE[code])
        elif code == "moved" and record.prefix and (former := former_place(record.prefix, context)):
            old, new = _renamed(former, record.prefix)
            causes[record.id] = Cause(new, f"it was {old}, and their scripts still point there")
    return causes


def _is_the_bases_fault(record: Environment, context: Context) -> bool:
    """An environment with a copy of its own may have lost that copy's permission."""
    if record.problem is None or record.problem.code != "not-executable":
        return True
    return context.disk.own_kind(record.executable or os.sep) == "link"


def _renamed(former: str, present: str) -> tuple[str, str]:
    """The folder that was renamed: each path, less the end that they share."""
    while os.path.basename(former) == os.path.basename(present) != "":
        parents = os.path.dirname(former), os.path.dirname(present)
        if any(each == os.path.dirname(each) for each in parents):
            break
        former, present = parents
    return former, present
