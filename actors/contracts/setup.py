"""A caller as it introduces itself, and as it is once its settings have been read. No Trio."""

from msgspec import Struct

from pyroost.actors.contracts.jobs import DeadPath, Errand
from pyroost.locators.disk.context import Context
from pyroost.locators.model.notices import Notice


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
    notices: tuple[Notice, ...] = ()
    dead: tuple[DeadPath, ...] = ()
    """What earlier runs found dead. The holders may since have gone."""
    silent_roots: tuple[str, ...] = ()
    """Places that did not answer, and that matter only to a search of the roots."""
    unread: tuple[str, ...] = ()
    """Settings or plug-ins that may be missing, because these places did not answer."""
