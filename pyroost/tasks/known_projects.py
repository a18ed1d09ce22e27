"""The projects that pyroost knows of, and which of them select an environment.

An environment keeps no list of those who use it, so the searched folders are walked to find them.
"""

import os
from collections.abc import Iterable

from pyroost.locators.choice import preferences
from pyroost.locators.choice.answer import without_active
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.places import real_folders
from pyroost.locators.layouts.interpreters import prefix_of
from pyroost.locators.layouts.projects import DOT_VENV, dot_venv_target, starting_at
from pyroost.locators.model.record import Environment
from pyroost.locators.search.walk import project_folders


def known_projects(listed: Iterable[Environment], context: Context) -> frozenset[str]:
    """The real paths of the projects in the searched folders, and of those that ``listed`` name."""
    named = real_folders((record.project for record in listed), context)
    return named.union(context.disk.shared(project_folders, context.searched, context=context))


def unsearched(context: Context) -> str:
    """The places that did not answer or that time ran out on, for a message. Empty if none."""
    return ", ".join(sorted({*context.disk.silent_places, *context.disk.undecided}))


def selects(project: str, prefix: str, context: Context) -> bool:
    """Whether the project's ``.venv`` or one of its tools chooses the environment at ``prefix``."""
    return prefix in context.disk.shared(_selected, project, context=context)


def _selected(project: str, context: Context) -> set[str]:
    inside = starting_at(project, without_active(context))
    chosen = [choice.path for _, choice in preferences.of_projects_tools(project, inside)]
    paths = filter(None, [dot_venv_target(project, context), *chosen])
    # An interpreter is a link out of its environment, so only its folder is followed.
    return {context.disk.real(p if context.disk.is_folder(p) else prefix_of(p)) for p in paths}


def shared_with_others(
    context: Context, named: dict[str, tuple[str, ...]], listed: tuple[Environment, ...]
) -> dict[str, str]:
    """An errand. By prefix, why removing an environment would take it from another project.

    ``named`` has the paths by which the user named each. Only one that was named as a project's
    own counts, as in ``rm .venv``: whoever types that may not know that it is shared.
    """
    disk, reasons = context.disk, {}
    for prefix, paths in named.items():
        own = {each for path in paths if (each := _project_named(path, prefix, context))}
        candidates = known_projects(listed, context) - own if own else frozenset()
        # A project's parts, such as the members of a workspace, are not others.
        outside = (p for p in candidates if preferences.workspace_of(p, context) not in own)
        others = ", ".join(sorted(p for p in outside if selects(p, prefix, context)))
        is_link = any(disk.own_kind(os.path.join(p, DOT_VENV)) != "folder" for p in own)
        advice = "; `pyroost use --unset` removes only the link" if is_link else ""
        if others:
            reasons[prefix] = f"other projects use it too: {others}{advice}"
        elif is_link and (unread := unsearched(context)):
            reasons[prefix] = f"projects in {unread}, which was not searched, may use it{advice}"
    disk.wait_no_longer()  # a dead folder among the roots must not use up the deadline
    return reasons


def _project_named(path: str, prefix: str, context: Context) -> str | None:
    """The project whose ``.venv`` is ``prefix``, if ``path`` is it or lies in its ``.venv``."""
    folder = context.disk.real((path + os.sep).partition(os.sep + DOT_VENV + os.sep)[0] or os.sep)
    target = dot_venv_target(folder, context)
    return folder if target and context.disk.real(target) == prefix else None
