"""The one walk through the workspaces, breadth first so that shallow results come first.

Links are looked at, in case they lead to an environment, but never walked through.
"""

import os
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, cast

from msgspec.structs import replace

from pyroost.locators.disk.calls import PathBlocked
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.globs import is_pattern, literal_base, matches
from pyroost.locators.disk.pieces import Pieces, Question, Recall
from pyroost.locators.disk.syscalls import Kind
from pyroost.locators.layouts.identify import TELLING_NAMES, environment_at, environment_style
from pyroost.locators.layouts.locator import Locator, locator_of, locators_of
from pyroost.locators.layouts.projects import (
    DOT_VENV,
    dot_venv_target,
    is_project,
    possible_projects,
)
from pyroost.locators.model.plan import ASIDE
from pyroost.locators.model.record import Environment, is_within

SKIPPED = frozenset(
    {
        *(".git", ".hg", ".svn", ".jj", ".idea", ".vscode", "node_modules", "site-packages"),
        "script-envs-v1",
        *("__pycache__", ".cache", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".hypothesis"),
    }
)
_INNARDS = frozenset({"bin", "Scripts", "lib", "Lib", "include", "Include", "share", "pkgs"})


class _Visit(NamedTuple):
    """A real folder that is waiting to be searched."""

    workspace: str
    base: str
    """The real folder at which the workspace's walk began."""
    folder: str
    levels: int
    """How many more may be searched, with this one."""
    project: str | None = None
    """The outermost project, below the base, that it lies in."""


class _Found(NamedTuple):
    """An environment that a folder is, holds or points to."""

    prefix: str
    record: Environment
    is_owned: bool
    """The folder's project claims it."""


class _Findings(NamedTuple):
    """All that a walk learns from one folder. It does not depend on the rest of the walk."""

    found: Sequence[_Found] = ()
    subfolders: Sequence[str] = ()
    conda_envs: str | None = None
    """A conda root's ``envs``, which is searched however deep it lies."""
    is_project: bool = False


def walk(
    workspaces: Sequence[str],
    context: Context,
    only: str | None = None,
    pieces: Pieces | None = None,
) -> Iterator[tuple[str, Environment]]:
    """Yield each workspace with each of its environments, some of them more than once.

    With ``only``, a real prefix, no other environment is looked into. With ``pieces``, what
    earlier walks learned is used where it still holds, and what this one learns is kept.
    """
    search = _Walk(context, only, pieces)
    yield from search.run(workspaces)
    context.disk.notes.projects = sorted(search.projects)


def project_folders(workspaces: Sequence[str], context: Context) -> list[str]:
    """The real folders, among those that a walk searches, that hold a project's files."""
    deque(walk(workspaces, context, only=""), maxlen=0)
    return context.disk.notes.projects


class _Walk:
    """Searches folders for environments, and tells which project each belongs to.

    A project's claim comes first. Failing that, a nameless environment belongs to the folder
    that it lies in. Out of time, it names what is left as undecided.
    """

    def __init__(self, context: Context, only: str | None, pieces: Pieces | None = None) -> None:
        self.projects: set[str] = set()
        self._only = only
        self._context = context
        self._disk = context.disk
        self._recall = Recall(pieces, context) if pieces else None
        if pieces:  # or each would read again what they all need
            self._disk.reads.share()
        self._queue: list[_Visit] = []
        self._fruitful: defaultdict[str, list[tuple[_Visit, _Findings]]] = defaultdict(list)
        """By workspace, the visits that found something, which are few."""
        self._owners: dict[tuple[str, str], str] = {}
        self._owned_from_above: dict[str, dict[str, str]] = {}

    def run(self, workspaces: Sequence[str]) -> Iterator[tuple[str, Environment]]:
        patterns = [each for each in workspaces if is_pattern(each, self._context)]
        starts = []
        for start in filter(None, (self._enter(w) for w in workspaces if w not in patterns)):
            summary = self._recall.summary(start.workspace, start) if self._recall else None
            if summary is None:
                starts.append(start)
            for visit, findings in summary or ():
                yield from self._take(visit, findings)
        self._queue = list(starts)
        yield from self._drain()
        for workspace in patterns:
            base = self._disk.real(literal_base(workspace, self._context))
            for match in matches(workspace, self._context):
                if self._disk.is_folder(match):
                    self._queue.append(_Visit(workspace, base, self._disk.real(match), 1))
                    yield from self._drain()
        if self._recall:
            self._recall.finish()
            for start in () if self._disk.out_of_time else starts:
                self._recall.summarise(start.workspace, start, self._fruitful[start.workspace])

    def _enter(self, workspace: str) -> _Visit | None:
        real, kind = self._disk.resolve(workspace)
        if kind == "folder":
            return _Visit(workspace, real, real, self._context.depth)
        if kind != "unknown":
            fault = "does not exist" if kind == "missing" else "is not a folder"
            what = "root" if workspace in self._context.roots else "workspace"
            self._disk.notes.notice("missing", f"the {what} {workspace} {fault}", workspace)
        return None

    def _drain(self) -> Iterator[tuple[str, Environment]]:
        while self._queue:
            level, self._queue = self._queue, []
            for number, visit in enumerate(self._disk.overlapped(self._read_ahead, level)):
                if self._disk.out_of_time:
                    return self._give_up(level[number:])
                findings = self._search(visit)
                self._follow(visit, findings)
                if findings.found or findings.is_project:
                    self._fruitful[visit.workspace].append((visit, findings))
                    yield from self._take(visit, findings)
        return None

    def _take(self, visit: _Visit, findings: _Findings) -> Iterator[tuple[str, Environment]]:
        if findings.is_project:
            self.projects.add(visit.folder)
        for found in findings.found:
            yield visit.workspace, self._with_project(found, visit)

    def _give_up(self, rest: list[_Visit]) -> None:
        for base in dict.fromkeys(visit.base for visit in rest + self._queue):
            self._disk.notes.leave_undecided(base, f"ran out of time while searching {base}")
        self._queue = []

    def _question(self, visit: _Visit) -> Question:
        return _search, (visit.folder, visit.folder == visit.base, visit.levels > 0, self._only)

    def _search(self, visit: _Visit) -> _Findings:
        function, arguments = question = self._question(visit)
        if self._recall is None:
            return cast(_Findings, function(*arguments, self._context))
        family = visit.project or visit.folder
        return cast(_Findings, self._recall.answer(visit.workspace, family, question))

    def _read_ahead(self, visit: _Visit) -> None:
        function, arguments = question = self._question(visit)
        if self._recall:
            self._recall.read_ahead(visit.workspace, question)
        else:
            function(*arguments, self._context)

    def _follow(self, visit: _Visit, findings: _Findings) -> None:
        workspace, base, folder, levels, project = visit
        if findings.is_project:
            project = project or (folder if folder != base else None)
        if findings.conda_envs:
            self._queue.append(_Visit(workspace, base, findings.conda_envs, 1, project))
        for each in findings.subfolders:
            self._queue.append(_Visit(workspace, base, each, levels - 1, project))

    def _with_project(self, found: _Found, visit: _Visit) -> Environment:
        (prefix, record, is_owned), (workspace, base, folder, _, _) = found, visit
        has_owner = is_owned or (workspace, prefix) in self._owners
        if has_owner and record.project and self._disk.kind(record.project) == "missing":
            record = replace(record, project=None)  # it has moved, and still uses the environment
        if record.project is None:
            if is_owned:
                self._owners.setdefault((workspace, prefix), folder)
            project = self._owners.get((workspace, prefix))
            # A link or redirect from outside gives no ownership: others may point there too.
            plain = (
                record.name is None
                and locator_of(record.kind, self._context).projects.lies_anywhere
            )
            if project is None and plain and prefix != base and is_within(prefix, base):
                project = self._owners_above(base).get(prefix) or os.path.dirname(prefix)
            if project is not None:
                record = replace(record, project=project)
        return record

    def _owners_above(self, base: str) -> dict[str, str]:
        """What projects above a workspace own, so that naming a part of one changes no record."""
        parent, context = os.path.dirname(base), self._context  # which many workspaces may share
        if parent not in self._owned_from_above:
            owners = self._owned_from_above[parent] = {}
            for folder in possible_projects(parent, context):
                markers = context.cached(_by_marker)
                present = (each for each in markers if self._disk.is_file(f"{folder}/{each}"))
                owned = _owned_by(folder, present, context)
                owners |= {self._disk.real(path): folder for path in owned}
        return self._owned_from_above[parent]


def _search(
    folder: str, is_base: bool, looks_inside: bool, only: str | None, context: Context
) -> _Findings:
    try:
        names = context.disk.read_listing(folder)
    except OSError as error:
        if not isinstance(error, PathBlocked | FileNotFoundError):
            message = f"could not search {folder}: {error.strerror}"
            context.disk.notes.notice("unreadable", message, folder)
        return _Findings()
    found, skipped, conda_envs = [], SKIPPED, None
    if not TELLING_NAMES.isdisjoint(names) and environment_style(folder, names, context):
        found, skipped = _environment(folder, only, context), SKIPPED | _INNARDS
        if "conda-meta" in names and names.get("envs") == "folder":
            conda_envs = os.path.join(folder, "envs")
        # "python -m venv ." makes a project an environment too.
        looks_inside &= is_base or ".git" in names or is_project(names, context)
    if not looks_inside:
        return _Findings(found, (), conda_envs)
    found += _of_project(folder, names, only, context)
    subfolders, inside = [], folder.rstrip(os.sep) + os.sep
    for name in sorted([name for name, kind in names.items() if kind != "file"]):
        if name.startswith(ASIDE):
            continue
        if names[name] == "folder" and name not in skipped:
            subfolders.append(inside + name)
        elif names[name] == "link":
            found += _environment(inside + name, only, context)
    return _Findings(found, subfolders, conda_envs, is_project(names, context))


def _of_project(
    folder: str, names: Mapping[str, Kind], only: str | None, context: Context
) -> list[_Found]:
    found = []
    markers = context.cached(_by_marker).keys() & names.keys()
    listed = "\0".join(names) + "\0"
    markers.update("*" + each for each in context.cached(_suffixes) if each + "\0" in listed)
    for path in _owned_by(folder, markers, context) if markers else ():
        found += _environment(path, only, context, is_owned=True)
    redirects = names.get(DOT_VENV) in ("file", "link")
    if redirects and (target := dot_venv_target(folder, context)):
        pointed_at = _environment(target, only, context)
        if not (pointed_at or found) and context.disk.kind(target) != "unknown":
            file = os.path.join(folder, DOT_VENV)
            context.disk.notes.notice("leads-nowhere", f"{file} leads to no environment", file)
        found += pointed_at
    return found


def _environment(
    path: str, only: str | None, context: Context, *, is_owned: bool = False
) -> list[_Found]:
    prefix, kind = context.disk.resolve(path)
    wanted = kind == "folder" and only in (None, prefix)
    record = environment_at(prefix, "known", context) if wanted else None
    if record is None or record.kind == "script":  # only its manager knows if it is finished
        return []
    return [_Found(prefix, record, is_owned)]


def _owned_by(folder: str, markers: Iterable[str], context: Context) -> Iterator[str]:
    by_marker = context.cached(_by_marker)
    marked = {each for marker in markers for each in by_marker[marker]}
    for locator in locators_of(context):
        if locator in marked and locator.projects.owned:
            yield from locator.projects.owned(folder, context)


def _by_marker(context: Context) -> dict[str, list[Locator]]:
    by_marker: dict[str, list[Locator]] = {}
    for locator in locators_of(context):
        for marker in locator.projects.markers:
            by_marker.setdefault(marker, []).append(locator)
    return by_marker


def _suffixes(context: Context) -> list[str]:
    return [marker[1:] for marker in context.cached(_by_marker) if marker.startswith("*")]
