"""The records that pyroost answers with: an environment, a package and a selection.

Here too is all that can be told from records alone: how several sightings become one, whether an
environment can be used, and the names by which people know it.
"""

import os
import re
import shlex
from collections import Counter
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

WORKSPACE = "workspace"
"""The manager that walks the workspaces."""
SCRIPT = "script"
"""The manager, and the kind, of the environments that pyroost builds for scripts."""
MACHINE = ""
"""Stands in for a workspace, for what a manager finds in its tool's own places."""
CLAIMED = "claimed"
"""Stands in for a workspace too, for what a plug-in takes over from the built-in managers."""

_CACHED_KINDS = frozenset({"uvx", "pipx-run", "pixi-exec", "pre-commit"})
_BASE_KINDS_EXCLUDED = _CACHED_KINDS | {"pixi", "script"}

TOLERABLE_PROBLEMS = ("moved", "broken-scripts", "not-run")
"""With these, an environment's interpreter may still start."""
REPAIRABLE = (
    *("base-missing", "base-changed", "library-missing", "moved"),
    *("no-python", "not-a-program", "no-config"),
)
"""The problems that ``repair`` can cure."""

Source = Literal["project", "active", "version-file", "script", "default"]

_SAY_NOTHING = ("", "envs", "venvs", "versions", "virtualenvs")
_SHORT_ID = 8

SEEDS = ("pip", "setuptools", "wheel")
"""The packages that may come with an empty virtual environment."""

_SEPARATORS = re.compile(r"[-_.\0]+")  # with NUL, since a name may go into a path


class Problem(Struct, frozen=True, gc=False):
    """Why an environment may not work. Programs read ``code``; people read ``message``."""

    code: str
    message: str


class Tool(Struct, frozen=True, gc=False):
    """The program that manages an environment."""

    name: str
    executable: str | None = None


class Environment(Struct, frozen=True, kw_only=True, gc=False):
    """One interpreter in one prefix. What is unknown is ``None``."""

    id: str = ""
    manager: str = ""
    kind: str = ""
    name: str | None = None
    display_name: str = ""
    prefix: str | None = None
    executable: str | None = None
    aliases: tuple[str, ...] = ()
    version: str | None = None
    implementation: str | None = None
    free_threaded: bool | None = None
    arch: str | None = None
    base_executable: str | None = None
    project: str | None = None
    tool: Tool | None = None
    problem: Problem | None = None
    stale: bool = False


class Package(Struct, frozen=True, kw_only=True, gc=False):
    """One package that an environment can use, as its metadata describes it."""

    name: str
    """Normalised as in PEP 503, or for a conda package as conda spells it."""
    version: str
    source: Literal["python", "conda"] = "python"
    editable: str | None = None
    """The project's folder, if it is installed as editable."""
    url: str | None = None
    """Where it came from, as pip or conda would take it, without credentials.

    ``None`` for what was installed by name from an index.
    """
    location: str = ""
    """The file or folder that holds its metadata."""
    inherited: bool = False
    """It is installed elsewhere, such as in the base or the user's site, and seen from here."""
    provides: tuple[tuple[str, str], ...] = ()
    """The Python packages in a conda package, each as name and version: pytorch has torch."""


class Considered(Struct, frozen=True):
    """Something else that might have been the answer, and why it is not."""

    environment: Environment | None
    reason: str


class Selection(Struct, frozen=True):
    """Which environment a path uses, and why."""

    environment: Environment | None
    reason: str
    considered: tuple[Considered, ...] = ()
    complete: bool = True
    """False if something that could change the answer did not finish. The reason names it."""
    source: Source | None = None
    """What chose it, or ``None`` if there is no environment."""
    remedy: str | None = None
    """The command to run next, if the environment is missing or faulty and one would help."""


def incomplete(selection: Selection, causes: list[str]) -> Selection:
    """Say that each of ``causes`` could change the answer."""
    if not causes:
        return selection
    reason = "; ".join(filter(None, [selection.reason, "incomplete: " + ", ".join(causes)]))
    return replace(selection, reason=reason, complete=False, remedy=None)


def merge(sightings: Sequence[Environment]) -> Environment:
    """Combine records that share an id. The result does not depend on their order."""
    first = sightings[0]
    if all(sighting == first for sighting in sightings[1:]):
        return first
    best = min(sightings, key=lambda s: (s.version is None, s.problem is not None, repr(s)))
    aliases = {alias for sighting in sightings for alias in sighting.aliases}
    projects = [sighting.project for sighting in sightings if sighting.project]
    return replace(best, aliases=tuple(sorted(aliases)), project=min(projects, default=None))


def is_base(environment: Environment) -> bool:
    """Whether this is an installation from which a new environment can be made."""
    if environment.base_executable or environment.kind in _BASE_KINDS_EXCLUDED:
        return False
    if environment.kind == "conda":
        return environment.name == "base" and environment.executable is not None
    return environment.executable is not None and environment.project is None


def is_cached(record: Environment) -> bool:
    """Whether a tool keeps it in a cache, for its own use. It is listed, and never offered."""
    return record.kind in _CACHED_KINDS


def runs(record: Environment) -> bool:
    """Whether its interpreter can be started, as far as is known."""
    problem = record.problem
    return record.executable is not None and (problem is None or problem.code in TOLERABLE_PROBLEMS)


def is_broken(record: Environment) -> bool:
    """Whether it has a problem that keeps it from being used as the Python that it claims to be."""
    problem = record.problem
    if problem is None:
        return False
    return problem.code not in TOLERABLE_PROBLEMS or (
        problem.code == "not-run" and not record.version
    )


def remedy_for(record: Environment) -> str:
    """The command for one that has a problem. ``doctor`` takes a closer look at the rest."""
    is_venv = record.base_executable and record.kind != "script"
    if is_venv and record.prefix and record.problem and record.problem.code in REPAIRABLE:
        return shlex.join(["pyroost", "repair", record.prefix])
    return "pyroost doctor"


def why_broken(record: Environment) -> str:
    """The error for one that cannot be used, with its remedy."""
    assert record.problem
    path = record.prefix or record.executable
    return f"{path} is broken: {record.problem.message}; run `{remedy_for(record)}`"


def short_name(record: Environment) -> str:
    """Its tool's name for it, or else its project's or its folder's. Others may have it too."""
    if record.name:
        return record.name
    prefix, project = record.prefix, record.project
    if project and prefix and "script" not in record.kind and not is_below(prefix, project):
        return os.path.basename(project)  # its own folder is named by a hash
    if record.display_name.startswith(("Python ", "PyPy ")) and not record.base_executable:
        family = "pypy" if record.implementation == "pypy" else "python"
        return family + _series(record) + ("t" if record.free_threaded else "")
    return record.display_name.removesuffix(f" ({record.version})") or record.id[:_SHORT_ID]


def names_of(record: Environment) -> list[str]:
    """Each name that a listing may show, from the plainest to the one that no other has."""
    name = short_name(record)
    names = [name]
    folders = (record.project or record.prefix or record.executable or "").split(os.sep)
    place = next((f for f in reversed(folders) if f != name and f not in _SAY_NOTHING), None)
    by_place = [f"{place}:{name}"] if place else []
    by_series = [f"{name}@{_series(record)}"] if record.version else []
    # Names such as "default" recur in many projects, and a project's name for many Pythons.
    names += [*by_place, *by_series] if record.name else [*by_series, *by_place]
    return [*names, record.id[:_SHORT_ID]]


def shown_names(records: Sequence[Environment]) -> dict[str, str]:
    """By id, the plainest name that tells each of these records from the others."""
    choices = {record.id: names_of(record) for record in records}
    users = Counter(name for names in choices.values() for name in set(names))
    return {
        id: next((name for name in names if users[name] == 1), id) for id, names in choices.items()
    }


def _series(record: Environment) -> str:
    return ".".join((record.version or "").split(".")[:2])


def normalised(name: str) -> str:
    """A package's name as PEP 503 compares it."""
    return _SEPARATORS.sub("-", name).lower()


def is_within(path: str, folder: str) -> bool:
    """Whether ``path`` is ``folder`` or lies under it, by spelling alone."""
    if os.name == "nt":
        path, folder = os.path.normcase(path), os.path.normcase(folder)
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


def is_below(path: str, folder: str) -> bool:
    """Like ``is_within``, but ``folder`` itself does not count."""
    return is_within(path, folder) and not is_within(folder, path)


def lies_under(environment: Environment, folders: Sequence[str]) -> bool:
    """Whether any of the record's own paths lies under one of ``folders``."""
    paths = (environment.prefix, environment.executable, environment.project, *environment.aliases)
    return any(path and is_within(path, folder) for path in paths for folder in folders)
