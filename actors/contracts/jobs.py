"""Everything that passes between the host and a worker. No Trio."""

import importlib
from collections.abc import Callable
from functools import cache
from typing import Any, Literal, Self, get_type_hints

import msgspec
from msgspec import Struct

from pyroost.locators.disk.context import Context
from pyroost.locators.disk.fingerprint import Signatures
from pyroost.locators.model.notices import Notice
from pyroost.locators.model.record import Environment
from pyroost.supervision.processes.tree import Identity
from pyroost.supervision.wire import codec


class DeadPath(Struct, frozen=True):
    """A place that is skipped for as long as ``holder`` is still waiting on it."""

    path: str
    mount: int
    """The mount's number: whatever is there after a remount deserves a new try."""
    holder: Identity
    killed: bool = True


class Slice(Struct, frozen=True):
    """One share of a manager's candidates. Its path alone decides which has a candidate."""

    number: int
    out_of: int


class Scan(Struct, frozen=True, tag=True):
    manager: str
    workspaces: tuple[str, ...] = ()
    slice: Slice | None = None
    """Without one, a scan that has many candidates ends at once, as ``too-many``."""


class Census(Struct, frozen=True):
    """The value of a slice: what it is a slice of."""

    is_many: bool
    checksums: dict[str, int]
    """Of the candidates' paths, by the real folder that holds them."""


class Errand(Struct, frozen=True, tag=True):
    """A call of a function with the context and these arguments, on its way to a worker.

    It may be repeated, merged with an equal one, or killed at any point. So it only reads.
    """

    function: str
    arguments: tuple[Any, ...] = ()
    cached: bool = True
    """It reads only through the context, so an unchanged disk gives the same value."""

    @classmethod
    def of(cls, function: Callable[..., object], *arguments: object, cached: bool = True) -> Self:
        return cls(name_of(function), arguments, cached)

    def load(self) -> tuple[Callable[..., object], list[Any]]:
        """The function, and the arguments as the types that it declares."""
        function = function_named(self.function)
        _context, *shapes = (v for k, v in annotations_of(function).items() if k != "return")
        return function, list(map(msgspec.convert, self.arguments, shapes))


class Start(Struct, frozen=True, tag=True):
    task: Scan | Errand
    context: Context
    dead: tuple[DeadPath, ...] = ()
    key: int = 0
    remembered: tuple[int, ...] = ()
    """The keys whose last answers the host still has. The worker may forget all others."""
    polling: bool = False
    plugin: str | None = None
    """The plug-in whose worker this is. The task may run its code, and so is not trusted."""
    time_allowed: float | None = None
    """Seconds until it will be told to wrap up, as far as the host knows now."""
    paths_wanted: int = 0
    """Send the fingerprint if it has no more paths than this. A poll wants it at any size."""


class WrapUp(Struct, frozen=True, tag=True):
    """Give up on what has not answered, and finish with the rest."""


class Stop(Struct, frozen=True, tag=True):
    pass


class Save(Struct, frozen=True, tag=True):
    """The last job was committed, so its cache files may be written."""


class WaitOnPath(Struct, frozen=True, tag=True):
    """Wait on a dead path, and exit when it answers."""

    path: str


class Become(Struct, frozen=True, tag=True):
    """Hand the connection to ``module:function(incoming, outgoing, argument)``, then exit."""

    function: str
    argument: Any = None


class Batch(Struct, frozen=True, tag=True):
    """Records for the draft, by workspace. A later record replaces one with its id."""

    sightings: dict[str, list[Environment]]


class Finished(Struct, frozen=True, tag=True, kw_only=True):
    how: Literal["done", "unchanged", "too-many", "stopped", "failed"]
    reusable: bool
    """Nothing of the job is still running. If false, the worker has to be killed."""
    withdrawn: tuple[tuple[str, str], ...] = ()
    undecided: dict[str, str] = {}
    """The places that are missing from the answer, each with the reason."""
    stalled: tuple[DeadPath, ...] = ()
    notices: tuple[Notice, ...] = ()
    real_workspaces: dict[str, str] = {}
    unsettled: bool = False
    wants_saving: bool = False
    name: str | None = None
    error: str | None = None
    error_code: str | None = None
    value: Any = None
    consulted: Signatures | None = None
    """The fingerprint of the answer, if it is wanted, and no earlier job has sent it."""
    repeatable: bool = False
    """While its fingerprint holds, another job would give the same answer."""


class Saved(Struct, frozen=True, tag=True):
    pass


class Foreseen(Struct, frozen=True):
    """From the scout: a job that it has done before anyone asked, or has given up."""

    key: bytes
    batches: tuple[Batch, ...] = ()
    finished: Finished | None = None
    is_too_many: bool = False

    @staticmethod
    def key_of(task: Scan | Errand, context: Context) -> bytes:
        return codec.encode((task, context))


class Watch(Struct, frozen=True):
    """To the watcher: answer once these may no longer hold. ``None`` calls that off."""

    number: int
    signatures: Signatures | None


class Changed(Struct, frozen=True):
    number: int
    unwatchable: bool = False


ToWorker = Start | WrapUp | Stop | Save | WaitOnPath | Become
FromWorker = Batch | Finished | Saved


def name_of(function: Callable[..., object]) -> str:
    """How a function of a module travels to another process."""
    return f"{function.__module__}:{function.__qualname__}"


def function_named(name: str) -> Any:
    module, _, attribute = name.partition(":")
    return getattr(importlib.import_module(module), attribute)


@cache
def annotations_of(function: Callable[..., object]) -> dict[str, Any]:
    return get_type_hints(function)
