"""What a module in ``tools/`` tells pyroost about its tool.

Every function here is pure: it depends on its arguments and on what it reads through
``context.disk``, keeps nothing, runs nothing, and may be called again for the same scan.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Literal

from msgspec import Struct

from pyroost.locators.disk.context import Context, Run
from pyroost.locators.disk.syscalls import Kind
from pyroost.locators.model.cache import ToolCache
from pyroost.locators.model.plan import Plan
from pyroost.locators.model.record import Environment, Problem, Tool

SYNC = "pyroost sync"
"""The remedy for a project whose environment has not been made."""

Style = Literal["venv", "conda", "base"]

Role = Literal["project", "declaration", "version"]
"""The part that a tool plays in choosing a project's environment.

project      it runs the project, and has its own rule for an active environment (Poetry)
declaration  its file names an environment for the user to activate (conda, direnv)
version      it manages installations, and its shims stand in for Python (pyenv)
"""


class PythonInfo(Struct, frozen=True, gc=False):
    """What sort of Python an interpreter is."""

    version: str | None = None
    implementation: str | None = None
    free_threaded: bool | None = None
    arch: str | None = None


class Layout(Struct, kw_only=True, gc=False):
    """What an environment's own files say, before any tool has claimed it."""

    style: Style
    prefix: str
    """A real path."""
    parent: str
    folder_name: str
    names: Mapping[str, Kind]
    """The listing of the prefix."""
    config: Mapping[str, str] = {}
    """``pyvenv.cfg``, with its keys in lower case."""
    interpreter: str = ""
    """Tells apart the Pythons of a prefix that can hold several, as in ``python3.13t``."""
    executable: str | None = None
    aliases: tuple[str, ...] = ()
    python: PythonInfo = PythonInfo()
    base_executable: str | None = None
    problem: Problem | None = None


class Claim(Struct, frozen=True, gc=False):
    """A tool's word that an environment is its own. The fields go into its record."""

    kind: str
    tool: Tool | None = None
    name: str | None = None
    project: str | None = None
    """A real path, given only if it can be told from the environment alone."""
    aliases: tuple[str, ...] = ()
    version: str | None = None
    """Used if the environment's files give none."""
    executable: str | None = None
    """What to run, if the installation's own interpreter is not meant to be started."""


class Preference(Struct, frozen=True):
    """What a tool would use for a project, and why. ``which`` makes a ``Selection`` of one."""

    reason: str
    """A clause such as ``.pdm-python selects it``, or why there is no ``path``."""
    path: str | None
    """An interpreter or environment folder; ``None`` if the tool's choice is not installed."""
    remedy: str | None = None
    """With no ``path``: the command that would make it, to be run in the project."""


class Redirect(Struct, frozen=True):
    """A ``.venv`` that ``use`` is about to put in a project, pointing at ``target``."""

    project: str
    target: Environment
    link: bool
    """A symbolic link, and not a file."""
    tools: tuple[str, ...]
    """The managers that the project uses."""


class Consequence(Struct, frozen=True):
    """The gravest thing that a tool would do with a ``Redirect``."""

    code: Literal["deletes", "unusable", "strips", "overwrites", "ignores"]
    """The first two are dangers, which ``use`` refuses. So is ``strips``, unless the environment
    is the project's own. The others are warnings."""
    message: str
    """A clause that names the tool's command."""


class Wanted(Struct, frozen=True, kw_only=True):
    """What a sync installs beside the project's own dependencies, in the project's spelling."""

    groups: tuple[str, ...] = ()
    extras: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    """Requirements files and at most one ``pylock.toml``: relative to the project, or absolute."""
    unusual_groups: tuple[str, ...] = ()
    """Those of ``groups`` that the tool has to be told of."""
    no_dev: bool = False
    """The tool is to leave out the groups that it would install unasked."""


class SyncRequest(Struct, frozen=True):
    """A project whose environment ``sync`` is to make or update."""

    project: str
    existing: Environment | None
    """The one that it has now."""
    base: Callable[[str | None], Environment]
    """Finds a Python for it: of this version, or as the project asks. Raises ``BadInput``."""
    python: Environment | None = None
    """The user's choice, on which it is to be made. What is in its place is taken away first."""
    place: str | None = None
    """Where the user's shell will look for it, if the project has no tool to decide that."""
    wanted: Wanted = Wanted()
    locked: bool = False
    """The tool is to fail rather than change its lock file."""
    arguments: tuple[str, ...] = ()
    """The user's own words for the tool."""


class Place(Struct, frozen=True):
    """Where a tool that activates a project's environment expects it, and on which Python."""

    prefix: str
    python: str | None = None


class Recipe(Struct, frozen=True, kw_only=True):
    """How a tool syncs a project. It is run in the project, with no environment active."""

    prefix: str
    """Where the environment is, or will be."""
    commands: tuple[tuple[str, ...], ...]
    variables: dict[str, str | None] = {}
    files: tuple[str, ...] = ()
    """What else the commands may write, such as a lock file."""
    removes: tuple[str, ...] = ()
    """The packages that they would uninstall."""
    unfit: str | None = None
    """Why they would delete the environment that is there, and make another."""
    leaves: tuple[Literal["dependencies", "project", "groups", "extras"], ...] = ()
    """What pip is to install afterwards, as it does any requirements files."""
    pip: Literal["seeded", "missing", "unwanted"] = "seeded"
    """Whether a new environment has pip. Where it is unwanted, uv stands in if it can."""
    python: str | None = None
    """Where a new environment's interpreter is, if not where a venv's would be."""
    follows_pylock: bool = False
    """The tool goes by ``pylock.toml``, though that is not its usual lock file."""


class Discovery(Struct, frozen=True, kw_only=True):
    """How a tool's environments are found, and told from those of other tools."""

    find: Callable[[Context], Iterable[str]] | None = None
    """Interpreters and folders, in the tool's own places, that may be environments."""
    finds_slowly: bool = False
    """``find`` may search at length, so each path is identified as soon as it is found."""
    run: Run = "trusted"
    """What may be run to identify those, when files cannot tell."""
    styles: tuple[Style, ...] = ()
    """The layouts that ``claim`` is shown."""
    claim: Callable[[Layout, Context], Claim | None] | None = None
    """Whether an environment is the tool's. The first claim in the registry's order wins."""
    shims: Callable[[Context], Iterable[str]] | None = None
    """Folders of stand-ins for Python, which are neither listed nor run."""


class ProjectRules(Struct, frozen=True, kw_only=True):
    """How a tool's projects are recognised, and which environments belong to them."""

    project_files: tuple[str, ...] = ()
    """Names that show a project's folder, though it may be only a part, such as its docs."""
    root_files: tuple[str, ...] = ()
    """Names that begin a project of its own, even inside another."""
    root_table: str | None = None
    """So does ``[tool.<this>]`` in ``pyproject.toml``."""
    workspace_root: Callable[[str, Context], str | None] | None = None
    """The project whose environment this one shares, as a member of its workspace."""
    markers: tuple[str, ...] = ()
    """Names that make a folder worth showing to ``owned``; ``*.py`` stands for a suffix."""
    owned: Callable[[str, Context], Iterable[str]] | None = None
    """Folders that, if they are environments, belong to the project at this real path."""
    lies_anywhere: bool = False
    """An environment with no name has no home either, so it belongs to the folder it is in."""
    named_after_project: Callable[[str], str] | None = None
    """The part of a prefix that begins with its project's name, where nothing records the path."""


class ChoiceRules(Struct, frozen=True, kw_only=True):
    """How a tool chooses an environment, which is what ``which`` asks of it."""

    role: Role | None = None
    """When ``prefer`` is asked. It is needed with ``prefer``."""
    prefer: Callable[[str, Context], Preference | None] | None = None
    """The tool's choice for the project at this real path, if the project uses the tool."""
    prefer_for_script: Callable[[str, Context], Preference | None] | None = None
    """Its choice for the script at this absolute path. Such environments serve no project."""
    default: Callable[[Context], Preference | None] | None = None
    """The tool's choice outside any project, if it is in charge of ``python``."""
    lock_file: str | None = None
    """Of several tools that a project uses, one whose lock file is there comes first."""
    has_own_pylock: Callable[[str, Context], bool] | None = None
    """Whether the project's ``pylock.toml``, which any tool may write, is its lock file."""
    ignores_path: bool = False
    """Nothing on PATH can change its choice, so a dead entry there leaves no doubt."""
    own_names_in_redirects: bool = False
    """It takes a bare name in a ``.venv`` file for one of its own environments."""
    outranks_redirect: Callable[[str, Context], bool] | None = None
    """For a tool that reads ``.venv`` files: whether something, such as a variable, beats one."""
    one_per_task: bool = False
    """A project has one for each task, so being the only one does not make it the project's."""
    active_variables: tuple[str, ...] = ()
    """The variables by which a shell says that one of its environments is active."""

    def has_locked(self, project: str, context: Context) -> bool:
        """Whether the project holds this tool's lock file."""
        if self.lock_file in context.disk.listing(project):
            return True
        return self.has_own_pylock is not None and self.has_own_pylock(project, context)


class Upkeep(Struct, frozen=True, kw_only=True):
    """A tool's part in making, repairing, redirecting and removing environments."""

    plan_repair: Callable[[Plan, Context], Plan] | None = None
    """Its part in a repair or a restore, added to the draft: see ``packages/reinstall.py``."""
    create: str | None = None
    """The command that makes a project's environment, when it is run in the project."""
    plan_removal: Callable[[Plan, Context], Plan] | None = None
    """Its part in a removal, added to the draft. Without it, no installation of its can go."""
    on_redirect: Callable[[Redirect, Context], Consequence | None] | None = None
    """What the tool would do after ``use``. Without this, a project's tool ignores ``.venv``."""
    sync: Callable[[SyncRequest, Context], Recipe | None] | None = None
    """How to sync a project, if it is the tool's. Raises ``BadInput`` if that cannot be done."""
    place: Callable[[str, Context], Place | None] | None = None
    """For a tool that only activates: where a new environment must lie. Raises ``BadInput``."""
    caches: Callable[[Context], Iterable[ToolCache]] | None = None
    """Where it may keep packages, and how it prunes them."""


class Locator(Struct, frozen=True, kw_only=True, eq=False):
    """All that pyroost knows of one tool. Only ``manager`` is required.

    To add a tool, write one module that defines a ``LOCATOR``, and give it a place in
    ``search/registry.py``. Nothing else names it: ``list``, ``which``, ``doctor`` and the
    drop-in for PET all go by these fields.
    """

    manager: str
    """The name in reports. Several locators may share one."""
    kinds: Mapping[str, str | None] = {}
    """Each kind that it claims, with PET's name for it. ``None`` goes by its shape."""
    pet_tools: Mapping[str, str] = {}
    """PET's name for each ``Tool`` that its claims name, if it has one."""
    variables: tuple[str, ...] = ()
    """The variables it reads. A name that ends in ``*`` stands for all with that prefix."""
    settings_with_variables: tuple[str, ...] = ()
    """Files in the home folder that may refer to any other variable, as in ``$DATA/envs``."""
    platforms: tuple[str, ...] = ()
    """Values of ``sys.platform``; empty for all."""

    discovery: Discovery = Discovery()
    projects: ProjectRules = ProjectRules()
    choice: ChoiceRules = ChoiceRules()
    upkeep: Upkeep = Upkeep()

    def runs_on(self, platform: str) -> bool:
        return not self.platforms or platform in self.platforms


def locators_of(context: Context) -> Sequence[Locator]:
    """The tools of the caller's platform, in the registry's order."""
    return context.cached(_locators_of)


def _locators_of(context: Context) -> list[Locator]:
    return [each for each in context.disk.tools.locators if each.runs_on(context.platform)]


def locator_of(kind: str, context: Context) -> Locator:
    """The tool that gives this kind. A plug-in's kind has one with nothing to say."""
    return context.cached(_by_kind).get(kind, _UNKNOWN)


def _by_kind(context: Context) -> dict[str, Locator]:
    return {kind: each for each in context.disk.tools.locators for kind in each.kinds}


_UNKNOWN = Locator(manager="")
