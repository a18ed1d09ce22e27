"""Find the *orphans*: environments that have outlived their projects.

``list``, ``doctor`` and ``clean`` share this, so that they agree on which those are.
"""

import os
import re

from pyroost.locators.disk.context import Context
from pyroost.locators.layouts.locator import locator_of
from pyroost.locators.model.record import Environment, is_within, normalised
from pyroost.locators.packages.files import names_in
from pyroost.locators.packages.installed import editable_projects
from pyroost.locators.packages.site_folders import folders_in

_AFTER_THE_NAME = re.compile(r"-[\w-]{8}-[^-]+$|-[^-]+-[0-9a-f]{16}$")
"""A hash and a Python, as Poetry and PDM write them, or the other way round, as uv does."""
_LONGEST_NAME = 42
"""Poetry cuts a project's name to this length."""


def find_orphans(context: Context, records: tuple[Environment, ...]) -> dict[str, str]:
    """The errand: by id, the project of each orphan, less those that only a permission hides."""
    lost = lost_projects(context, records)
    return {id: path for id, path in lost.items() if not context.disk.is_forbidden(path)}


def lost_projects(context: Context, records: tuple[Environment, ...]) -> dict[str, str]:
    """By id, the project of each environment whose project cannot be found."""
    projects = ((r.id, r.project or _installed_project(r, context)) for r in records)
    return {id: path for id, path in projects if path and context.disk.kind(path) == "missing"}


def may_be_orphaned(record: Environment) -> bool:
    """Whether a record is worth a look at the disk. Most show by themselves that they are not."""
    if record.prefix is None:
        return False
    if record.project is None:
        return record.base_executable is not None
    return not is_within(record.prefix, record.project)


def kinds_named_after_projects(context: Context, kinds: tuple[str, ...]) -> list[str]:
    """The errand that tells which records with no project are worth a look."""
    return [kind for kind in kinds if locator_of(kind, context).projects.named_after_project]


def likely_project_names(record: Environment, context: Context) -> set[str]:
    """What its project may be called, normalised, if its tool names environments after theirs."""
    label = _label(record, context)
    return {normalised(label), normalised(_AFTER_THE_NAME.sub("", label))} if label else set()


def _label(record: Environment, context: Context) -> str | None:
    named_after_project = locator_of(record.kind, context).projects.named_after_project
    return named_after_project(record.prefix) if named_after_project and record.prefix else None


def _installed_project(record: Environment, context: Context) -> str | None:
    """A hash cannot be reversed, but some tools install the project that they are named for."""
    project_names = likely_project_names(record, context)
    if record.prefix is None or not project_names:
        return None

    def is_its_project(name: str) -> bool:
        """The whole name, since ``shop`` may be only a dependency of ``shop-api``."""
        return not project_names.isdisjoint(map(normalised, (name, name[:_LONGEST_NAME])))

    # An editable package has a .pth file with its name in it, so the rest need not be opened.
    entries = [name for f in folders_in(record.prefix, context) for name in names_in(f, context)]
    hooks = normalised(" ".join(name for name in entries if name.endswith(".pth")))
    names = {normalised(entry.partition("-")[0]) for entry in entries if entry.endswith("-info")}
    likely = {name for name in names if name in hooks or is_its_project(name)}
    likely |= {normalised(e.removesuffix(".egg-link")) for e in entries if e.endswith(".egg-link")}
    folders = [
        folder
        for name, folder in editable_projects(record.prefix, context, likely)
        if is_its_project(name) or is_its_project(os.path.basename(folder))
    ]
    # If several fit, it has a project as long as one of them is there.
    return min(folders, key=lambda folder: context.disk.kind(folder) == "missing", default=None)
