"""Adapt records to a client that judges them by their paths alone. No Trio.

**Test environments** in a workspace are held back, as PET holds them. Its protocol cannot say which
environment a project uses, so the extension takes the newest virtual environment under the
project's folder, and remembers it. That must never be tox's.

**Spellings** follow the client's own. Our records hold real paths, so it would miss an environment
in a workspace that was opened through a link, and one that the project's ``.venv`` links to.

**Wrappers** are listed as interpreters of their own, as PET does. The extension starts
``executable``, so were a wrapper only among the ``symlinks``, whatever it sets would be lost.
"""

import os

from msgspec import Struct
from msgspec.structs import replace

from pyroost.locators.disk.context import Context
from pyroost.locators.disk.globs import literal_base
from pyroost.locators.layouts.interpreters import python_names
from pyroost.locators.layouts.launchers import is_script
from pyroost.locators.layouts.projects import DOT_VENV
from pyroost.locators.model.record import Environment, is_within
from pyroost.pet.records import is_venv

_FOR_TESTS = ("tox", "nox")


def without_test_environments(
    records: tuple[Environment, ...], workspaces: tuple[str, ...]
) -> tuple[Environment, ...]:
    """Leave out tox's and nox's in these workspaces, unless one is itself a ``.venv``."""

    def is_rival(prefix: str) -> bool:
        is_inside = any(is_within(prefix, folder) for folder in workspaces)
        return is_inside and os.path.basename(prefix) != DOT_VENV

    return tuple(r for r in records if not (r.kind in _FOR_TESTS and is_rival(r.prefix or "")))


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
