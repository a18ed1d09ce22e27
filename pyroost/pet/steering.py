"""Spell each record's paths so that the extension does the right thing with them. No Trio.

The extension judges by spelling alone, in three ways. Each spelling is a true path to the file.

**Steering** makes it take, for each project, the environment that ``which`` chooses. PET's protocol
cannot say which that is. The extension takes the newest virtual environment whose ``executable``
starts with the project's folder, and remembers that path. So ``executable`` is one of:

    /src/app/.venv/bin/python                the choice, where it usually is
    /src/app/././envs/a/bin/python           any other choice: a *marked* path
    /src/app/././../../opt/work/bin/python   the same, outside the project
    /src/./app/.tox/py313/bin/python         not the choice: *set aside*, and still there to pick

The extension resolves the path that it remembers. A marked one resolves to the project's
present choice, which is how a later ``use`` reaches the editor.

**Spellings** follow the client's own. Our records hold real paths, so it would miss an environment
in a workspace that was opened through a link, and one that the project's ``.venv`` links to.

**Wrappers** are listed as interpreters of their own, as PET does. The extension starts
``executable``, so were a wrapper only among the ``symlinks``, whatever it sets would be lost.
"""

import os
from collections.abc import Callable
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from pyroost.locators.choice.chooser import Chooser
from pyroost.locators.choice.order import asked_for
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.globs import literal_base
from pyroost.locators.disk.places import upwards
from pyroost.locators.layouts.interpreters import python_names
from pyroost.locators.layouts.launchers import is_script
from pyroost.locators.layouts.projects import DOT_VENV, project_around, starting_at
from pyroost.locators.model.record import Environment, is_within
from pyroost.pet.records import error_of, is_venv

# Doubled, since people do write "/./" in their settings, and mean that very file.
_MARK = os.sep.join(["", os.curdir, os.curdir, ""])


class ProjectChoice(Struct, frozen=True):
    """What ``which`` says of one of the client's workspaces."""

    workspace: str
    """As the client spells it."""
    real: str
    environment: Environment | None
    """``None`` if the project asks for none, or for one that has not been made."""

    def marked(self, record: Environment) -> Environment:
        """``record`` as a virtual environment of this project: no other kind is ever taken."""
        if is_venv(record) and record.prefix == os.path.join(self.workspace, DOT_VENV):
            return record  # `use` has to do away with this path, and then it is forgotten
        if not is_venv(record):
            record = replace(record, kind="venv", name=self._second_name(record))
        record = replace(record, id=f"{record.id} for {self.workspace}", tool=None)
        return _with_paths(record, self._mark)

    def _second_name(self, record: Environment) -> str:
        """For the second entry of an environment that is also listed under its own kind."""
        return f"{record.name or record.kind} for {os.path.basename(self.workspace)}"

    def _mark(self, path: str) -> str:
        for folder in (self.workspace, self.real):
            if is_within(path, folder):
                return self.workspace + _MARK + os.path.relpath(path, folder)
        drive, rest = os.path.splitdrive(path)
        if drive.lower() != os.path.splitdrive(self.workspace)[0].lower():
            return path
        # Up to the root, both for the kernel, which follows links, and for Python, which does not.
        depth = max(self.workspace.count(os.sep), self.real.count(os.sep))
        return self.workspace + _MARK + os.sep.join([os.pardir] * depth) + rest


class Steering(Struct, frozen=True):
    """Turns the records of a search into those that lead the extension to each choice.

    Every environment stays listed under its own kind. One that is chosen but is not of a kind
    that the extension takes, such as conda's or Poetry's, is listed again as a ``Venv``.
    """

    choices: tuple[ProjectChoice, ...] = ()
    workspaces: tuple[str, ...] = ()
    """All of them. Those that are no projects have no choice, and are left to the extension."""
    cut_short: bool = False
    """Time ran out while a project was being searched, so its choice is missing."""

    def apply(self, records: tuple[Environment, ...]) -> tuple[Environment, ...]:
        if not (self.choices and records):
            return records
        projects = tuple(choice.workspace for choice in self.choices)
        chosen: dict[str, list[ProjectChoice]] = {}
        for choice in self.choices:
            if choice.environment:
                chosen.setdefault(choice.environment.id, []).append(choice)
        steered: list[Environment] = []
        for record in records:
            if record.id in chosen or (record.prefix or "").startswith(projects):
                choices = tuple(chosen.get(record.id, ()))
                steered += _steer(record, choices, projects, self.workspaces)
            else:
                steered.append(record)
        return tuple(steered)

    def missing_from(self, records: tuple[Environment, ...]) -> tuple[Environment, ...]:
        """The choices that the search did not come across."""
        chosen = [choice.environment for choice in self.choices if choice.environment]
        missing = {record.id: record for record in chosen}
        for record in records if missing else ():
            missing.pop(record.id, None)
        return tuple(missing.values())


@lru_cache(maxsize=4096)  # a warm refresh asks the same again
def _steer(
    record: Environment,
    choices: tuple[ProjectChoice, ...],
    projects: tuple[str, ...],
    workspaces: tuple[str, ...],
) -> tuple[Environment, ...]:
    """What the client is told of ``record``, which ``choices`` have chosen."""
    marked = {choice.workspace: choice.marked(record) for choice in choices}
    if not is_venv(record):
        return (record, *marked.values())
    holders = [each for each in upwards(record.prefix or "") if each in workspaces]
    holder = holders[0] if holders else None  # the extension goes by the innermost
    if holder in marked or (marked and holder is None):
        return tuple(marked.values())
    if holder in projects:
        record = _set_aside(record, holders[-1])
    return (record, *marked.values())


def read_steering(context: Context, workspaces: tuple[str, ...]) -> Steering:
    """Only projects are asked about: in a folder of projects, ``which`` would walk them all."""
    choices = []
    for workspace in workspaces:
        if choice := read_choice(context, workspace):
            choices.append(choice)
    return Steering(tuple(choices), workspaces, _ran_out_of_time(context))


def read_choice(context: Context, workspace: str) -> ProjectChoice | None:
    """``None`` if the folder lies in no project, or if time ran out before its choice was known.

    To take that for a project which asks for nothing would set its environment aside, and the
    extension would remember the global Python that it took instead.
    """
    real, kind = context.disk.resolve(workspace)
    if kind != "folder" or project_around(real, context) is None:
        return None
    decision = asked_for(Chooser(starting_at(real, context)))
    if decision is None and _ran_out_of_time(context):
        return None
    return ProjectChoice(workspace, real, decision.environment if decision else None)


def _ran_out_of_time(context: Context) -> bool:
    return context.disk.out_of_time and bool(context.disk.notes.undecided)


def marked_workspace(path: str) -> str | None:
    """The workspace whose choice ``path`` stands for, if it is a marked path."""
    workspace, mark, _ = path.partition(_MARK)
    return workspace if mark and os.path.isabs(workspace) else None


def spelled_as(path: str, record: Environment) -> Environment:
    """Keep a path that was set aside so, or the extension would list the environment twice."""
    if path != record.executable and os.path.normpath(path) == record.executable:
        return replace(record, executable=path, aliases=(record.executable, *record.aliases))
    return record


def _set_aside(record: Environment, outermost: str) -> Environment:
    parent, name = os.path.split(outermost)
    aside = os.path.join(parent, os.curdir, name)

    def spell(path: str) -> str:
        return aside + path[len(outermost) :] if is_within(path, outermost) else path

    return _with_paths(record, spell)


def _with_paths(record: Environment, spell: Callable[[str], str]) -> Environment:
    if record.prefix and error_of(record):  # the extension knows a broken one by its prefix
        record = replace(record, prefix=spell(record.prefix))
    if record.executable is None:
        return record
    aliases = (record.executable, *record.aliases)
    return replace(record, executable=spell(record.executable), aliases=aliases)


class Spellings(Struct, frozen=True):
    """How the client spells the folders that it reaches through links, by their real paths."""

    workspaces: dict[str, str] = {}
    links: dict[str, str] = {}
    """Virtual environments. One that lies in a workspace is spelled as that is."""

    def apply(self, records: tuple[Environment, ...]) -> tuple[Environment, ...]:
        pairs = (*self.workspaces.items(), *self.links.items())
        if not (moved := tuple(real for real, theirs in pairs if real != theirs)):
            return records
        return tuple(
            self._as_the_client_has_it(each)
            if (each.prefix or "").startswith(moved) or (each.project or "").startswith(moved)
            else each
            for each in records
        )

    def _as_the_client_has_it(self, record: Environment) -> Environment:
        if record.project:
            record = replace(record, project=self._in_workspace(record.project) or record.project)
        if (real := record.prefix) is None:
            return record
        linked = self.links.get(real) if is_venv(record) else None
        prefix = self._in_workspace(real) or linked or real

        def moved(path: str) -> str:
            return _joined(prefix, path, real) if is_within(path, real) else path

        executable = record.executable and moved(record.executable)
        aliases = tuple(map(moved, record.aliases))
        return replace(record, prefix=prefix, executable=executable, aliases=aliases)

    def _in_workspace(self, path: str) -> str | None:
        folder = path
        while folder not in self.workspaces:
            if folder == (folder := os.path.dirname(folder)):
                return None
        return _joined(self.workspaces[folder], path, folder)


def read_spellings(context: Context, asked: str | None) -> Spellings:
    """``asked`` is the one interpreter or environment that matters, if the client named one."""
    disk = context.disk
    workspaces: dict[str, str] = {}
    for folder in filter(_is_plain, (literal_base(each, context) for each in context.workspaces)):
        if disk.is_folder(folder):
            workspaces.setdefault(disk.real(folder), folder)
    if asked:
        candidates = [asked, os.path.dirname(os.path.dirname(asked))]
    else:
        candidates = [link for each in workspaces.values() for link in _links_in(each, context)]
    links: dict[str, str] = {}
    for folder in filter(_is_plain, candidates):
        if disk.is_file(os.path.join(folder, "pyvenv.cfg")):
            links.setdefault(disk.real(folder), folder)
    return Spellings(workspaces, links)


def _links_in(folder: str, context: Context) -> list[str]:
    entries = context.disk.listing(folder).items()
    return sorted(os.path.join(folder, name) for name, kind in entries if kind == "link")


def _is_plain(path: str) -> bool:
    return os.pardir not in path.split(os.sep)


def _joined(folder: str, path: str, holder: str) -> str:
    """``path``, with ``folder`` in the place of its ``holder``."""
    rest = path[len(holder) :].lstrip(os.sep)
    return os.path.join(folder, rest) if rest else folder


def scripts_on_path(context: Context) -> frozenset[str]:
    """Those that go by Python's name. Any that is a record's alias is a wrapper."""
    disk = context.disk
    paths = [os.path.join(f, name) for f in context.path for name in python_names(disk.listing(f))]
    return frozenset(path for path in paths if is_script(path, context))


def with_wrappers_apart(
    records: tuple[Environment, ...], scripts: frozenset[str]
) -> tuple[Environment, ...]:
    if not scripts:
        return records
    apart = []
    for record in records:
        if scripts.isdisjoint(record.aliases):  # as for nearly all
            apart.append(record)
            continue
        wrappers = [each for each in record.aliases if each in scripts and _wraps(each, record)]
        aliases = tuple(each for each in record.aliases if each not in wrappers)
        apart.append(replace(record, aliases=aliases) if wrappers else record)
        apart += [through(wrapper, record) for wrapper in wrappers]
    return tuple(apart)


def through(wrapper: str, record: Environment) -> Environment:
    """``record`` as started by ``wrapper``, which no tool's manager would take for its own."""
    if not _wraps(wrapper, record):
        return record
    return replace(
        record,
        id=f"{record.id} through {wrapper}",
        kind="system",
        name=None,
        tool=None,
        project=None,
        base_executable=None,
        executable=wrapper,
        aliases=(),
    )


def _wraps(script: str, record: Environment) -> bool:
    """An installation's own ``python`` may be a script too, and its other names links to that."""
    return bool(record.executable and record.prefix) and (
        os.path.dirname(script) != os.path.dirname(record.executable or "")
    )
