"""JOINED

Checks on what callers pass, shared by the API and the hosts. Light: it imports only ``os``.

What every method has in common: who is asking, and how the answer is made.

Run one errand over many environments: in batches, several at a time.
"""

import math
import os
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

import msgspec
import trio
from msgspec import Meta, Struct

from pyroost.actors.caller import Caller, OnProgress
from pyroost.actors.jobs import Invocation
from pyroost.actors.reports import DeadlineExceeded, UsageError
from pyroost.locators.disk.context import Run
from pyroost.supervision.deadlines import Deadline
from pyroost.supervision.supervisor import ungrouped

DEFAULT_DEADLINE = 10.0
MEASURING_DEADLINE = 120.0
"""For sizes, which take a look at every file."""
MAX_DEPTH = 64

# These change with every command, and would give each its own collections in the daemon.
_VOLATILE_VARIABLES = frozenset({"_", "OLDPWD", "PWD", "SHLVL"})


def seconds(value: object, what: str = "the deadline") -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not value > 0:
        raise ValueError(f"{what} must be a positive number of seconds, not {value!r}")
    return float(value)


def depth(value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not 0 <= value <= MAX_DEPTH:
        raise ValueError(f"the depth must be a whole number from 0 to {MAX_DEPTH}, not {value!r}")
    return value


def path(value: "str | os.PathLike[str]") -> str:
    """An absolute path, made without touching the disk."""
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


def own_variables() -> dict[str, str]:
    return {k: v for k, v in sorted(os.environ.items()) if k not in _VOLATILE_VARIABLES}


def python(value: "str | os.PathLike[str]") -> str:
    """A request such as ``3.13`` stays as it is, and a path is made absolute."""
    is_request = isinstance(value, str) and "/" not in value and os.sep not in value
    return str(value) if is_request else path(value)


Seconds = Annotated[float, Meta(gt=0)]

RUN_MODES: dict[bool | None, Run] = {None: "trusted", True: "any", False: "never"}
"""What the public ``run`` argument of ``resolve`` means."""


def starting_now(deadline: float) -> Deadline:
    return Deadline.after(seconds(deadline), trio.current_time())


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

    @staticmethod
    def among(fields: dict[str, Any]) -> "Params":
        """The caller's part of some method's parameters."""
        return msgspec.convert(
            {k: v for k, v in fields.items() if k in Params.__struct_fields__}, Params
        )

    def invocation(self) -> Invocation:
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
        """A path in the question, which may be relative to ``cwd``."""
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


T = TypeVar("T")

MAX_BATCH = 250
"""So that a worker's memory, and what a stall makes it repeat, do not grow with the machine."""
_MAX_LANES = 8
_TURN_TIMEOUT = 0.5
"""A batch that takes longer may be waiting on a dead place, so the next starts beside it."""


async def in_batches(
    work: Callable[[tuple[T, ...]], Awaitable[object]],
    items: Sequence[T],
    deadline: Deadline,
    *,
    least: int,
    most: int = MAX_BATCH,
) -> None:
    """Call ``work`` with ``least`` to ``most`` items at a time, while there is time.

    ``work`` keeps its own results. An item without one was not reached by the deadline.
    """
    lanes = min(max(os.cpu_count() or 1, 2), _MAX_LANES)
    size = min(max(least, math.ceil(len(items) / (lanes * 32))), most)
    turns, workers = trio.Semaphore(lanes), trio.Semaphore(2 * _MAX_LANES)

    async def run(batch: tuple[T, ...], ended: trio.Event) -> None:
        with suppress(DeadlineExceeded):
            await work(batch)
        ended.set()
        workers.release()

    async def pass_on_turn(ended: trio.Event) -> None:
        with trio.move_on_after(_TURN_TIMEOUT):
            await ended.wait()
        turns.release()

    with ungrouped():
        async with trio.open_nursery() as nursery:
            for start in range(0, len(items), size):
                await turns.acquire()
                await workers.acquire()
                if trio.current_time() >= deadline.closing_time:
                    break
                ended = trio.Event()
                nursery.start_soon(run, tuple(items[start : start + size]), ended)
                nursery.start_soon(pass_on_turn, ended)
