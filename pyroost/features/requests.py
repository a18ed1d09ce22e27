"""What every request has in common: who is asking, by when, and the checks on what they pass.

The API, the command line and the daemon's protocol share these, so they agree on what is valid.
"""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple

from msgspec import Meta, Struct
from msgspec.structs import replace

from pyroost.actors.jobs import Invocation
from pyroost.actors.reports import ManagerReport, Report, UsageError
from pyroost.locators.disk.context import Run
from pyroost.supervision.deadlines import Deadline

if TYPE_CHECKING:
    from pyroost.actors.caller import Caller, OnProgress


DEFAULT_DEADLINE = 10.0
MEASURING_DEADLINE = 120.0
"""For sizes, which take a look at every file."""
MAX_DEPTH = 64
_FIRST_PART = 0.7
_AFTER_NAMING = 2.0
"""Seconds that are enough to read an environment or two, and to end a search that hangs."""

RUN_MODES: dict[bool | None, Run] = {None: "trusted", True: "any", False: "never"}
"""What the public ``run`` argument of ``resolve`` means."""

# These change with every command, and would give each its own collections in the daemon.
_VOLATILE_VARIABLES = frozenset({"_", "OLDPWD", "PWD", "SHLVL"})

Seconds = Annotated[float, Meta(gt=0)]


class Params(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The caller. It is answered for its own variables and directory, whoever answers."""

    variables: dict[str, str] | None = None
    cwd: str | None = None
    workspaces: tuple[str, ...] | None = ()
    """``None`` stands for the project around ``cwd``."""
    workspaces_must_exist: bool = False
    search_paths: tuple[str, ...] = ()
    depth: Annotated[int, Meta(ge=0, le=MAX_DEPTH)] | None = None
    finders: tuple[str, ...] = ()
    deadlines: dict[str, Seconds] = {}
    deadline: Seconds = DEFAULT_DEADLINE
    progress: Literal["off", "managers", "environments"] = "off"
    """What the daemon tells of before it answers."""

    def invocation(self) -> Invocation:
        """The part that decides the caller's settings.

        An ``Invocation`` can also name plug-ins, programs and a cache, which no client may.
        """
        return Invocation(
            variables=self.variables or {},
            cwd=self.cwd,
            workspaces=self.workspaces,
            workspaces_must_exist=self.workspaces_must_exist,
            search_paths=self.search_paths,
            depth=self.depth,
            finders=self.finders,
            deadlines=self.deadlines,
        )

    def absolute(self, path: str, caller: Caller) -> str:
        """Make absolute a path of the request's, which may be relative to ``cwd``."""
        absolute = caller.context.expand(path, self.cwd) if path else None
        if absolute is None:
            raise UsageError(
                f"{path!r} is not an absolute path, nor relative to a current directory"
            )
        return absolute


class Method(NamedTuple):
    """One question, as the daemon serves it and as a command answers it alone."""

    name: str
    summary: str
    params: type[Params]
    result: Any
    answer: Callable[[Caller, Any, Deadline, OnProgress], Awaitable[Any]]


def own_variables() -> dict[str, str]:
    """This process's variables, as a caller passes them."""
    return lasting_variables(os.environ)


def lasting_variables(variables: Mapping[str, str]) -> dict[str, str]:
    """A process's variables, without those that its shell changes for every command."""
    return {k: v for k, v in sorted(variables.items()) if k not in _VOLATILE_VARIABLES}


def check_depth(value: object) -> int:
    """``value`` as a depth of search. Raises ``ValueError``."""
    if isinstance(value, bool) or not isinstance(value, int) or not 0 <= value <= MAX_DEPTH:
        raise ValueError(f"the depth must be a whole number from 0 to {MAX_DEPTH}, not {value!r}")
    return value


def absolute_path(value: str | os.PathLike[str]) -> str:
    """Make a path absolute, without touching the disk. Raises ``ValueError``."""
    text = os.fsdecode(value)
    if not text or "\0" in text:
        raise ValueError(f"{text!r} is not a path")
    if text == "~" or text.startswith("~" + os.sep):
        text = os.path.expanduser(text)
    try:
        text = text if os.path.isabs(text) else os.path.join(os.getcwd(), text)
    except OSError:
        raise ValueError(f"{text} is relative, and the current directory is gone") from None
    # Dropping ".." by spelling would be wrong after a link.
    return text if os.pardir in text.split(os.sep) and os.name != "nt" else os.path.normpath(text)


def python_request(value: str | os.PathLike[str]) -> str:
    """Read a ``--python``: a request such as ``3.13`` stays, and a path is made absolute."""
    is_request = isinstance(value, str) and "/" not in value and os.sep not in value
    return str(value) if is_request else absolute_path(value)


def first_part(deadline: Deadline) -> Deadline:
    """The deadline for a search, which must leave time to work on what it finds."""
    return deadline.capped(deadline.length * _FIRST_PART)


def for_naming(deadline: Deadline) -> Deadline:
    """The deadline for a search that only has to find what the user named."""
    return deadline.capped(max(deadline.length * _FIRST_PART, deadline.length - _AFTER_NAMING))


def half_of_rest(caller: Caller, deadline: Deadline) -> Deadline:
    """The deadline for a step that may meet a blocked path, and must leave time for the next."""
    return caller.deadline_after(deadline.remaining(caller.now()) / 2)


def falling_short(
    report: Report, step: str, reason: str, blocked_on: tuple[str, ...] = ()
) -> Report:
    """Mark a report incomplete, for a ``step`` after the scans that did not finish."""
    shortfall = ManagerReport(step, "partial", 0.0, reason, blocked_on)
    return replace(report, complete=False, managers=(*report.managers, shortfall))
