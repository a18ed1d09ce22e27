"""What the host gives a worker to do, and what comes of it. No Trio.

A *job* is a scan or an errand. First come the messages that pass between host and worker, then
the caller for whom it is done: an ``Invocation``, which the first errand turns into a ``Setup``.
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
from pyroost.supervision.processes.tree import Identity

T = TypeVar("T", default=Any)

FORK_ENTRY = "pyroost.actors.worker.main:serve_forks"
PIPE_ENTRY = "pyroost.actors.worker.main:serve_pipes"


class DeadPath(Struct, frozen=True):
    """A place that is skipped for as long as ``holder`` is still waiting on it."""

    path: str
    mount: int
    """The mount's number: whatever is there after a remount deserves a new try."""
    holder: Identity
    killed: bool = True


class Scan(Struct, frozen=True, tag=True):
    """The job of finding one manager's environments."""

    manager: str
    workspaces: tuple[str, ...] = ()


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
    """Begin a job."""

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
    in_pieces: bool = False
    """Like jobs may follow, so the worker is to use and keep the pieces of this one."""


class WrapUp(Struct, frozen=True, tag=True):
    """Give up on what has not answered, and finish with the rest."""


class Stop(Struct, frozen=True, tag=True):
    """End the job: nobody wants its answer any more."""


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
    """A job's last message, which sums it up."""

    how: Literal["done", "unchanged", "stopped", "failed"]
    reusable: bool
    """Nothing of the job is still running. If false, the worker has to be killed."""
    withdrawn: tuple[tuple[str, str], ...] = ()
    undecided: dict[str, str] = {}
    """The places that are missing from the answer, each with the reason."""
    stalled: tuple[DeadPath, ...] = ()
    notices: tuple[Notice, ...] = ()
    real_workspaces: dict[str, str] = {}
    projects: tuple[str, ...] = ()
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
    for_any_workspaces: bool = False
    """So it would for a caller with other workspaces, since those decided nothing."""


class Saved(Struct, frozen=True, tag=True):
    """The worker has stopped writing."""


class Watch(Struct, frozen=True):
    """To the watcher: answer once these may no longer hold. ``None`` calls that off."""

    number: int
    signatures: Signatures | None


class Changed(Struct, frozen=True):
    """From the watcher: the watch with this number has ended."""

    number: int
    unwatchable: bool = False


ToWorker = Start | WrapUp | Stop | Save | WaitOnPath | Become
FromWorker = Batch | Finished | Saved


def name_of(function: Callable[..., object]) -> str:
    """How a function of a module travels to another process."""
    return f"{function.__module__}:{function.__qualname__}"


def function_named(name: str) -> Any:
    """Import and return the function that is named as ``module:attribute``."""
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
    """A caller once its settings have been read: what locators see, and who is asked."""

    context: Context
    managers: tuple[ManagerSpec, ...]
    settings_search_paths: tuple[str, ...] = ()
    """Those of the context that come from the settings file, and so outlast the caller's own."""
    deadlines: dict[str, float] = {}
    """Caps on single managers, in seconds."""
    daemon: bool = True
    """Whether a command may start the daemon unasked."""
    advisories: str | None = None
    """The address or absolute path from which an audit takes them."""
    ignore_advisories: tuple[str, ...] = ()
    notices: tuple[Notice, ...] = ()
    dead: tuple[DeadPath, ...] = ()
    """What earlier runs found dead. The holders may since have gone."""
    silent_roots: tuple[str, ...] = ()
    """Places that did not answer, and that matter only to a search of the roots."""
    unread: tuple[str, ...] = ()
    """Settings or plug-ins that may be missing, because these places did not answer."""


Shelf = Mapping[str, Environment]
"""Records by id."""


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
    projects: tuple[str, ...] = ()
    """The real folders in which a walk met a project's files."""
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
