"""JOINED

Everything that passes between the host and a worker. No Trio.

A caller as it introduces itself, and as it is once its settings have been read. No Trio.

Everything that passes between the aggregator and a manager actor.
"""

import importlib
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, Generic, Literal, Self, cast, get_type_hints

import msgspec
from msgspec import Struct
from typing_extensions import TypeVar

from pyroost.actors.reports import Status
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.fingerprint import Signatures
from pyroost.locators.model.notices import Notice
from pyroost.locators.model.record import Environment
from pyroost.supervision import wire
from pyroost.supervision.deadlines import Deadline
from pyroost.supervision.processes.tree import Identity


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
        return wire.encode((task, context))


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


class Invocation(Struct, frozen=True, kw_only=True):
    """What is known of a caller without touching the disk. Paths may be relative to ``cwd``."""

    variables: dict[str, str] = {}
    cwd: str | None = None
    workspaces: tuple[str, ...] | None = ()
    """``None`` stands for the project around ``cwd``."""
    workspaces_must_exist: bool = False
    use_roots: bool = True
    search_paths: tuple[str, ...] = ()
    depth: int | None = None
    executables: dict[str, str] = {}
    cache_dir: str | None = None
    plugins: tuple[str, ...] = ()
    finders: tuple[str, ...] = ()
    deadlines: dict[str, float] = {}


class Forecast(Struct, frozen=True):
    """What a command is about to ask for. If that proves wrong, only some time is lost."""

    setup: Errand
    """The errand that gives the context for the rest."""
    errands: tuple[Errand, ...] = ()
    scans: bool = False
    """Every built-in manager will be asked to look."""
    follow_up: str | None = None
    """Names a function that, given the scans' records, returns the errand that comes next."""


NO_CONTEXT = Context(home="")
"""For the errand that makes one."""


class ManagerSpec(Struct, frozen=True, cache_hash=True):
    """Callers whose specs are equal share one actor."""

    name: str
    plugin: str | None = None
    """``module:Class``"""
    finder: str | None = None
    """An executable that speaks PET's protocol."""
    has_places: bool = True
    resolver: bool = False
    """For a finder's second actor, which resolves single paths and so waits for no refresh."""

    @property
    def built_in(self) -> bool:
        return self.plugin is None and self.finder is None


class Setup(Struct, frozen=True, kw_only=True):
    context: Context
    managers: tuple[ManagerSpec, ...]
    settings_search_paths: tuple[str, ...] = ()
    """Those of the context that come from the settings file, and so outlast the caller's own."""
    deadlines: dict[str, float] = {}
    """Caps on single managers, in seconds."""
    daemon: bool = True
    """Whether a command may start the daemon unasked."""
    notices: tuple[Notice, ...] = ()
    dead: tuple[DeadPath, ...] = ()
    """What earlier runs found dead. The holders may since have gone."""
    silent_roots: tuple[str, ...] = ()
    """Places that did not answer, and that matter only to a search of the roots."""
    unread: tuple[str, ...] = ()
    """Settings or plug-ins that may be missing, because these places did not answer."""


T = TypeVar("T", default=Any)

Shelf = Mapping[str, Environment]
"""Records by id."""
Slot = tuple[int, tuple[str, ...], bytes]


class Key(Struct, frozen=True):
    """Requests with the same key can share one operation."""

    caller: int
    """Whose collection this is for."""
    epoch: int
    """How often that caller has been reconfigured."""
    workspaces: tuple[str, ...]
    """The shelves that the operation replaces."""
    errand: bytes = b""
    """An errand and its context, encoded. It belongs to no collection."""

    @property
    def owner(self) -> int | bytes:
        """What a crash is held against. Errands belong to no caller, so each stands alone."""
        return self.errand or self.caller

    @property
    def slot(self) -> Slot:
        """The key without its epoch: new work waits until what it supersedes has ended."""
        return self.caller, self.workspaces, self.errand


class Ask(Struct, frozen=True, kw_only=True):
    """A request for a scan or an errand. Its ticket is answered exactly once."""

    ticket: int
    key: Key
    context: Context
    deadline: Deadline
    """Nothing starts or commits for it after this. Running work ends when it leaves."""
    closing_time: float
    fresh: bool
    """Only what is read after this request will do."""
    polling: bool = False
    """Say what was consulted. A failed probe is not tried again while that is unchanged."""
    streaming: bool = False
    errand: Errand | None = None


class Leave(Struct, frozen=True):
    """The request's deadline has come, or it was cancelled. It still waits for its answer."""

    ticket: int


class Reconfigure(Struct, frozen=True):
    """Discard the work of earlier epochs, and the shelves of any other workspaces."""

    ticket: int
    caller: int
    epoch: int
    workspaces: tuple[str, ...] | None
    """``None`` when the caller has closed."""


class Restate(Struct, frozen=True):
    """Send this caller's whole collection, for an aggregator that has restarted."""

    caller: int


class Outcome(Struct, Generic[T], frozen=True):
    """What came of a manager's work.

    The work gives what it found, the commit adds the status, and the ending adds what the kernel
    still holds. Only then is anyone told.
    """

    status: Status = "ok"
    reason: str | None = None
    blocked_on: tuple[str, ...] = ()
    committed: bool = False
    """The collection holds what this operation found."""
    shelves: Mapping[str, Shelf] = {}
    """Until the commit, by workspace. The same object as last time means that nothing changed."""
    undecided: Mapping[str, str] = {}
    """Places that are missing, or lack details, each with the reason."""
    real_workspaces: Mapping[str, str] = {}
    notices: tuple[Notice, ...] = ()
    name: str | None = None
    """What a plug-in calls itself."""
    unsettled: bool = False
    """The disk changed under the scan, so another look may find more."""
    value: T = cast(Any, None)
    """What an errand returned. The status is not ``ok`` if it had to do without some place."""
    error_code: str | None = None
    consulted: Signatures | None = None
    """After a poll: while these hold, so does the answer. ``None`` if nothing can vouch for it."""


class Answered(Struct, frozen=True):
    tickets: tuple[int, ...]
    outcome: Outcome


class Found(Struct, frozen=True):
    """Provisional records, for the requests that are streaming."""

    tickets: tuple[int, ...]
    environments: tuple[Environment, ...]


class Difference(Struct, frozen=True):
    workspace: str
    changed: tuple[Environment, ...]
    removed: tuple[str, ...]


class Committed(Struct, frozen=True):
    """How a collection has just changed. It is posted in the same step as the change."""

    manager: ManagerSpec
    caller: int
    differences: tuple[Difference, ...]
    real_workspaces: Mapping[str, str] = {}
    restated: bool = False
    """It is the whole collection, in answer to ``Restate``."""


ToManager = Ask | Leave | Reconfigure | Restate
FromManager = Answered | Found | Committed
