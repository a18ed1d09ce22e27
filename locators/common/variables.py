"""References to variables in a setting: ``$NAME`` and ``${NAME}``, and on Windows ``%NAME%``.

A setting may name any variable. But callers share a scan only if their contexts are equal, so a
scan's context has just the variables that can matter. A choice is not shared, and is given all.
"""

import os
import re
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from pyroost.locators.disk.context import Context
from pyroost.locators.disk.places import upwards
from pyroost.locators.disk.syscalls import MAX_YAML_SIZE
from pyroost.locators.model.record import is_within

_REFERENCE = re.compile(r"\$(\w+)|\$\{(\w+)\}|%(\w+)%", re.ASCII)


def names_in(text: str) -> set[str]:
    """The variables that the text refers to, as ``$NAME``, ``${NAME}`` or ``%NAME%``."""
    return {match[match.lastindex or 0] for match in _REFERENCE.finditer(text)}


def names_in_settings(files: Iterable[str], context: Context) -> set[str]:
    """The variables that these files in the home folder refer to.

    Every command waits for this, so it follows no link out of home: that may be to a dead mount.
    """
    disk, home, names = context.disk, context.disk.real(context.home), set()
    for file in files:
        path = os.path.normpath(os.path.join(home, file))
        steps = [step for step in upwards(path) if step != home and is_within(step, home)]
        targets = (disk.link_target(step) or step for step in reversed(steps))
        if all(is_within(os.path.normpath(target), home) for target in targets):
            try:
                names |= names_in(disk.read_bytes(path, MAX_YAML_SIZE).decode(errors="replace"))
            except OSError:
                continue  # the tool's own scan says why
    return names


def with_all_variables(context: Context, variables: Mapping[str, str]) -> Context:
    """``context``, with the rest of its caller's variables put back."""
    return replace(context, variables={**variables, **context.variables}, has_all_variables=True)


def why_no_value(reference: str, context: Context) -> str:
    """What can truly be said of a variable that the context lacks."""
    if context.has_all_variables:
        return f"{reference} is not set"
    return f"the value of {reference} is unknown"


def expand_variables(text: str, what: str, context: Context) -> str | None:
    """``text`` with its variables filled in, or ``None`` with a notice if one has no value.

    ``what`` names the setting for the user.
    """
    known = {**context.variables, "HOME": context.home, "USERPROFILE": context.home}
    unknown = []

    def value_of(match: re.Match[str]) -> str:
        name = match[match.lastindex or 0]
        if match[3] and not context.windows:
            return match[0]
        value = known.get(name.upper() if context.windows else name)
        if value is None:
            unknown.append(match[0])
        return value or ""

    expanded = _REFERENCE.sub(value_of, text)
    if unknown:
        message = f"could not follow {what}: {why_no_value(unknown[0], context)}"
        context.disk.notes.notice("setting-not-followed", message)
        return None
    return expanded
