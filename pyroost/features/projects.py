"""The projects in the searched folders: which select an environment, and which have none.

An environment keeps no list of those who use it, so the folders are walked to find them. ``rm``
and ``repair`` ask the first question, and ``doctor`` the second. All of this runs in a worker.
"""

import os
from collections.abc import Iterable

from msgspec import Struct

from pyroost.features.orphans import likely_project_names
from pyroost.locators.choice import candidates
from pyroost.locators.choice.answer import from_outside, without_active
from pyroost.locators.choice.chooser import Chooser
from pyroost.locators.choice.order import asked_for
from pyroost.locators.common.project_tools import project_name
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.formats import lookup_text
from pyroost.locators.disk.pieces import in_pieces
from pyroost.locators.disk.places import real_folders, upwards
from pyroost.locators.layouts.interpreters import prefix_of
from pyroost.locators.layouts.locator import locator_of, locators_of
from pyroost.locators.layouts.probe import system_folders
from pyroost.locators.layouts.projects import (
    DOT_VENV,
    REPOSITORY_FOLDERS,
    dot_venv_target,
    pyproject,
    starting_at,
)
from pyroost.locators.model.record import Environment, is_base, is_within, normalised
from pyroost.locators.search.walk import project_folders

Met = tuple[str, ...] | None
"""The projects' folders that a command's listing has met. ``None`` if it cannot vouch for them."""


def known_projects(
    listed: Iterable[Environment], context: Context, met: Met = None
) -> frozenset[str]:
    """The real paths of the projects in the searched folders, and of those that ``listed`` name."""
    folders = _searched_projects(met, context)
    named = (record.project for record in listed if record.project not in folders)
    return folders | real_folders(named, context)


def _searched_projects(met: Met, context: Context) -> frozenset[str]:
    return frozenset(context.cached(project_folders, context.searched) if met is None else met)


def unsearched(context: Context) -> str:
    """The places that did not answer or that time ran out on, for a message. Empty if none."""
    return ", ".join(sorted({*context.disk.blocked_paths, *context.disk.notes.undecided}))


def selects(project: str, prefix: str, context: Context) -> bool:
    """Whether the project's ``.venv`` or one of its tools chooses the environment at ``prefix``."""
    return prefix in context.cached(from_outside).cached(_selected, project)


def shared_with_others(
    context: Context, named: dict[str, tuple[str, ...]], listed: tuple[Environment, ...], met: Met
) -> dict[str, str]:
    """An errand. By prefix, why removing an environment would take it from another project.

    ``named`` has the paths by which the user named each. Only one that was named as a project's
    own counts, as in ``rm .venv``: whoever types that may not know that it is shared.
    """
    disk, reasons = context.disk, {}
    choices: dict[str, set[str]] = {}
    for prefix, paths in named.items():
        own = {each for path in paths if (each := _project_named(path, prefix, context))}
        if not own:
            continue
        choices = choices or _choices(sorted(known_projects(listed, context, met)), context)
        # A project's parts, such as the members of a workspace, are not others.
        users = (p for p, chosen in choices.items() if prefix in chosen and p not in own)
        others = ", ".join(
            sorted(p for p in users if candidates.workspace_of(p, context) not in own)
        )
        is_link = any(disk.own_kind(os.path.join(p, DOT_VENV)) != "folder" for p in own)
        advice = "; `pyroost use --unset` removes only the link" if is_link else ""
        if others:
            reasons[prefix] = f"other projects use it too: {others}{advice}"
        elif is_link and (unread := unsearched(context)):
            reasons[prefix] = f"projects in {unread}, which was not searched, may use it{advice}"
    disk.wait_no_longer()  # a blocked folder among the roots must not use up the deadline
    return reasons


def _choices(projects: list[str], context: Context) -> dict[str, set[str]]:
    return dict(zip(projects, in_pieces(_selected, projects, from_outside(context)), strict=True))


def _selected(project: str, context: Context) -> set[str]:
    inside = starting_at(project, context)
    chosen = [choice.path for _, choice in candidates.of_projects_tools(project, inside)]
    paths = filter(None, [dot_venv_target(project, context), *chosen])
    # An interpreter is a link out of its environment, so only its folder is followed.
    return {context.disk.real(p if context.disk.is_folder(p) else prefix_of(p)) for p in paths}


def _project_named(path: str, prefix: str, context: Context) -> str | None:
    """The project whose ``.venv`` is ``prefix``, if ``path`` is it or lies in its ``.venv``."""
    folder = context.disk.real((path + os.sep).partition(os.sep + DOT_VENV + os.sep)[0] or os.sep)
    target = dot_venv_target(folder, context)
    return folder if target and context.disk.real(target) == prefix else None


# Projects that have no environment


class BareProject(Struct):
    """A project that says what to install, and has no environment to hold it."""

    path: str
    manager: str | None
    reason: str | None
    """What its tool says, if it has one."""
    orphans: list[str] = []
    """The ids of the orphans that seem to have been its own, before it was moved."""
    namesakes: list[str] = []
    """The prefixes that its tool named after such a project, and whose project is not known."""


def find_bare_projects(
    context: Context, listed: tuple[Environment, ...], lost: dict[str, str], met: Met
) -> list[BareProject]:
    """An errand. ``lost`` has the project of each orphan, by its id."""
    projects = _without_environment({record.project for record in listed}, met, context)
    by_folder: dict[str, list[str]] = {}
    by_name: dict[str, list[str]] = {}
    for path in projects:
        by_folder.setdefault(os.path.basename(path), []).append(path)
        for name in _names(path, context):
            by_name.setdefault(name, []).append(path)

    def served_by(record: Environment, paths: Iterable[str]) -> set[str]:
        """An environment that a project's tool made is of no use to another tool's project."""
        serves_any = locator_of(record.kind, context).upkeep.create is None
        return {path for path in paths if serves_any or projects[path].manager == record.manager}

    for record in listed:
        former = lost.get(record.id)
        if record.prefix is None or (record.project and not former):
            continue
        named = (
            path for name in likely_project_names(record, context) for path in by_name.get(name, ())
        )
        fit = served_by(record, by_folder.get(os.path.basename(former or ""), ()))
        fit = fit or served_by(record, named)
        if len(fit) == 1 and former:
            projects[fit.pop()].orphans.append(record.id)
        elif len(fit) == 1:
            projects[fit.pop()].namesakes.append(record.prefix)
    return list(projects.values())


def _without_environment(
    served: set[str | None], met: Met, context: Context
) -> dict[str, BareProject]:
    disk = context.disk
    projects = {}
    folders = _searched_projects(met, context) - {disk.real(context.home)}
    for folder in sorted(folders - served):
        if disk.out_of_time:
            disk.notes.leave_undecided(folder, "ran out of time while looking at projects")
            break
        if disk.own_kind(os.path.join(folder, DOT_VENV)) in ("file", "link"):
            continue  # a .venv that leads nowhere is a finding of its own
        if not _is_separate(folder, folders, context):
            continue
        # An active environment serves any project that has none, but the user is in only one.
        is_here = folder in map(disk.real, context.workspaces)
        inside = starting_at(folder, context if is_here else without_active(context))
        tool, choice = next(candidates.of_projects_tools(folder, inside), (None, None))
        if (tool or _is_for_pip(folder, context)) and not _has_environment(inside):
            manager, reason = (tool.manager, choice.reason) if tool and choice else (None, None)
            projects[folder] = BareProject(folder, manager, reason)
    return {f: each for f, each in projects.items() if not _may_have_one_unseen(f, context)}


def _is_separate(folder: str, projects: frozenset[str], context: Context) -> bool:
    """A project's docs, examples and fixtures are its parts, unless they show otherwise."""
    return (
        projects.isdisjoint(upwards(os.path.dirname(folder)))
        or any(tool.choice.has_locked(folder, context) for tool in locators_of(context))
        or any(name in context.disk.listing(folder) for name in REPOSITORY_FOLDERS)
    )


def _is_for_pip(folder: str, context: Context) -> bool:
    """A ``pyproject.toml`` that only configures a linter asks for nothing."""
    names, document = context.disk.listing(folder), pyproject(folder, context)
    has_file = "requirements.txt" in names or "setup.py" in names
    return has_file or "project" in document or "build-system" in document


def _has_environment(inside: Context) -> bool:
    """As ``which`` has it. An installation that a version file names is no environment."""
    selection = asked_for(Chooser(inside))
    return bool(selection and selection.environment and not is_base(selection.environment))


def _may_have_one_unseen(project: str, context: Context) -> bool:
    """Whether a place that could not be read is its own, or one where tools keep environments."""
    disk = context.disk
    unread = {*disk.blocked_paths, *disk.forbidden}
    if any(is_within(place, project) for place in unread):
        return True
    others = [*context.searched, *context.path, *system_folders(context)]
    others += [disk.real(each) for each in others]
    return any(
        not any(is_within(place, each) or is_within(each, place) for each in others)
        for place in sorted(unread - disk.forbidden)
    )


def _names(project: str, context: Context) -> set[str]:
    tables = [tool.projects.root_table for tool in locators_of(context) if tool.projects.root_table]
    stated = [lookup_text(pyproject(project, context), "tool", table, "name") for table in tables]
    names = [os.path.basename(project), project_name(project, context), *stated]
    return {normalised(name) for name in names if name}
