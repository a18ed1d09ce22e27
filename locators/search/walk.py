"""The one walk through the workspaces, breadth first so that shallow results come first.

Links are looked at, in case they lead to an environment, but never walked through.
"""

import os
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec.structs import replace

from pyroost.locators.disk.calls import PathBlocked
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.globs import is_pattern, literal_base, matches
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

_Visit = tuple[str, str, str, int]  # the workspace, its real base, a real folder, levels left


def walk(
    workspaces: Sequence[str], context: Context, only: str | None = None
) -> Iterator[tuple[str, Environment]]:
    """Yield each workspace with each of its environments, some of them more than once.

    With ``only``, a real prefix, no other environment is looked into.
    """
    return _Walk(context, only).run(workspaces)


def project_folders(workspaces: Sequence[str], context: Context) -> list[str]:
    """The real folders, among those that a walk searches, that hold a project's files."""
    search = _Walk(context, only="")
    deque(search.run(workspaces), maxlen=0)
    return [f for f in search.searched if is_project(context.disk.listing(f), context)]


class _Walk:
    """Searches folders for environments, and tells which project each belongs to.

    A project's claim comes first. Failing that, a nameless environment belongs to the folder
    that it lies in. Out of time, it names what is left as undecided.
    """

    def __init__(self, context: Context, only: str | None) -> None:
        self.searched: list[str] = []
        self._only = only
        self._context = context
        self._disk = context.disk
        self._queue: deque[_Visit] = deque()
        self._owners: dict[tuple[str, str], str] = {}
        self._owned_from_above: dict[str, dict[str, str]] = {}
        self._by_marker: dict[str, list[Locator]] = {}
        for locator in locators_of(context):
            for marker in locator.projects.markers:
                self._by_marker.setdefault(marker, []).append(locator)
        self._suffixes = tuple(m[1:] for m in self._by_marker if m.startswith("*"))

    def run(self, workspaces: Sequence[str]) -> Iterator[tuple[str, Environment]]:
        for workspace in workspaces:
            if not is_pattern(workspace, self._context):
                self._enter(workspace)
        yield from self._drain()
        for workspace in workspaces:
            if is_pattern(workspace, self._context):
                base = self._disk.real(literal_base(workspace, self._context))
                for match in matches(workspace, self._context):
                    if self._disk.is_folder(match):
                        self._queue.append((workspace, base, self._disk.real(match), 1))
                        yield from self._drain()

    def _enter(self, workspace: str) -> None:
        real, kind = self._disk.resolve(workspace)
        if kind == "folder":
            self._queue.append((workspace, real, real, self._context.depth))
        elif kind != "unknown":
            fault = "does not exist" if kind == "missing" else "is not a folder"
            what = "root" if workspace in self._context.roots else "workspace"
            self._disk.notes.notice("missing", f"the {what} {workspace} {fault}", workspace)

    def _drain(self) -> Iterator[tuple[str, Environment]]:
        while self._queue:
            if self._disk.out_of_time:
                for _, base, _, _ in self._queue:
                    self._disk.notes.leave_undecided(
                        base, f"ran out of time while searching {base}"
                    )
                self._queue.clear()
                return
            visit = self._queue.popleft()
            for environment in self._visit(*visit):
                yield visit[0], environment

    def _visit(self, workspace: str, base: str, folder: str, levels: int) -> Iterable[Environment]:
        try:
            names = self._disk.read_listing(folder)
        except OSError as error:
            if not isinstance(error, PathBlocked | FileNotFoundError):
                self._disk.notes.notice(
                    "unreadable", f"could not search {folder}: {error.strerror}", folder
                )
            return ()
        found, skipped = [], SKIPPED
        if not TELLING_NAMES.isdisjoint(names) and environment_style(folder, names, self._context):
            found, skipped = self._environment(workspace, base, folder), SKIPPED | _INNARDS
            if "conda-meta" in names and names.get("envs") == "folder":
                self._queue.append((workspace, base, os.path.join(folder, "envs"), 1))
            # "python -m venv ." makes a project an environment too.
            if not (folder == base or ".git" in names or is_project(names, self._context)):
                return found
        if levels:
            self.searched.append(folder)
            found += self._of_project(workspace, base, folder, names)
            inside = folder.rstrip(os.sep) + os.sep
            for name, kind in sorted(names.items()):
                if name.startswith(ASIDE):
                    continue
                if kind == "folder" and name not in skipped:
                    self._queue.append((workspace, base, inside + name, levels - 1))
                elif kind == "link":
                    found += self._environment(workspace, base, inside + name)
        return found

    def _owned_by(self, folder: str, markers: Iterable[str]) -> Iterator[str]:
        marked = {each for marker in markers for each in self._by_marker[marker]}
        for locator in locators_of(self._context):
            if locator in marked and locator.projects.owned:
                yield from locator.projects.owned(folder, self._context)

    def _owners_above(self, base: str) -> dict[str, str]:
        """What projects above a workspace own, so that naming a part of one changes no record."""
        parent = os.path.dirname(base)  # which many workspaces may share
        if parent not in self._owned_from_above:
            owners = self._owned_from_above[parent] = {}
            for folder in possible_projects(parent, self._context):
                present = (m for m in self._by_marker if self._disk.is_file(f"{folder}/{m}"))
                owners |= {
                    self._disk.real(path): folder for path in self._owned_by(folder, present)
                }
        return self._owned_from_above[parent]

    def _of_project(
        self, workspace: str, base: str, folder: str, names: Mapping[str, Kind]
    ) -> list[Environment]:
        found = []
        markers = self._by_marker.keys() & names.keys()
        markers.update("*" + s for s in self._suffixes for name in names if name.endswith(s))
        for path in self._owned_by(folder, markers) if markers else ():
            found += self._environment(workspace, base, path, owner=folder)
        redirects = names.get(DOT_VENV) in ("file", "link")
        if redirects and (target := dot_venv_target(folder, self._context)):
            pointed_at = self._environment(workspace, base, target)
            if not (pointed_at or found) and self._disk.kind(target) != "unknown":
                file = os.path.join(folder, DOT_VENV)
                self._disk.notes.notice("leads-nowhere", f"{file} leads to no environment", file)
            found += pointed_at
        return found

    def _environment(
        self, workspace: str, base: str, path: str, owner: str | None = None
    ) -> list[Environment]:
        prefix, kind = self._disk.resolve(path)
        wanted = kind == "folder" and self._only in (None, prefix)
        record = environment_at(prefix, "known", self._context) if wanted else None
        if record is None or record.kind == "script":  # only its manager knows if it is finished
            return []
        is_owned = owner is not None or (workspace, prefix) in self._owners
        if is_owned and record.project and self._disk.kind(record.project) == "missing":
            record = replace(record, project=None)  # it has moved, and still uses the environment
        if record.project is None:
            if owner is not None:
                self._owners.setdefault((workspace, prefix), owner)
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
        return [record]
