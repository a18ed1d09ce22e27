"""Finding PDM's environments and Pythons, and telling them from others."""

import os
import re
from collections.abc import Iterator

from pyroost.locators.common.belongings import removing_file, removing_version
from pyroost.locators.common.project_tools import (
    folders_in,
    left_by_uv,
    managed_python,
    path_in_file,
)
from pyroost.locators.disk import places
from pyroost.locators.disk.context import Context
from pyroost.locators.layouts.locator import Claim, Layout, Locator
from pyroost.locators.model.patterns import lazy_pattern
from pyroost.locators.model.plan import Plan, Write
from pyroost.locators.model.record import is_within
from pyroost.locators.packages.remaking import former_place, python_in
from pyroost.locators.tools.pdm import choosing, settings
from pyroost.locators.tools.pdm.settings import (
    IN_PROJECT,
    SELECTION,
    central_folders,
    python_folders,
)

_CENTRAL = lazy_pattern(r".+-[\w-]{8}-.+", re.DOTALL)


def _in_project(project: str, context: Context) -> str | None:
    folders = (os.path.join(project, name) for name in IN_PROJECT)
    return next((f for f in folders if "pyvenv.cfg" in context.disk.listing(f)), None)


def find(context: Context) -> Iterator[str]:
    return folders_in({*central_folders(context), *python_folders(context)}, context)


def claim(layout: Layout, context: Context) -> Claim | None:
    disk, name = context.disk, layout.folder_name
    if layout.style == "base":
        ours = "@" in name and layout.parent in disk.shared(python_folders, context=context)
        return managed_python("pdm", name, context) if ours else None
    if name in IN_PROJECT:
        neighbours = disk.listing(layout.parent)
        if SELECTION not in neighbours and (
            "pdm.lock" not in neighbours or left_by_uv(layout, neighbours)
        ):
            return None
        if _in_project(layout.parent, context) == layout.prefix:
            return Claim("pdm", places.find_tool("pdm", context), project=layout.parent)
    elif layout.parent in disk.shared(central_folders, context=context):
        return Claim("pdm", places.find_tool("pdm", context)) if _CENTRAL.match(name) else None
    return None


def plan_removal(plan: Plan, context: Context) -> Plan:
    """As ``pdm venv remove`` does, forget the project's choice if it was this."""
    assert plan.environment
    if plan.environment.kind == "pdm-python":
        return removing_version(plan, context)
    if project := plan.environment.project:
        selection = os.path.join(project, SELECTION)
        saved = path_in_file(selection, project, context)
        if saved and is_within(context.disk.real(os.path.dirname(saved)), plan.prefix):
            return removing_file(plan, selection, context)
    return plan


def plan_repair(draft: Plan, context: Context) -> Plan:
    python = python_in(draft, context)
    # A copied project would go on using the original's environment.
    selection = os.path.join(os.path.dirname(draft.prefix), SELECTION)
    former, selected = former_place(draft.prefix, context), path_in_file(selection, None, context)
    if former and selected and is_within(selected, former):
        draft = draft.adding(Write(selection, python))
    return draft


LOCATOR = Locator(
    manager="pdm",
    kinds={"pdm": "Venv", "pdm-python": None},
    variables=settings.VARIABLES,
    find=find,
    styles=("venv", "base"),
    claim=claim,
    markers=("pyproject.toml",),
    owned=settings.central_environments,
    prefer=choosing.prefer,
    workspace_root=settings.workspace_root,
    project_files=("pdm.toml",),
    named_after_project=os.path.basename,
    role="project",
    lock_file="pdm.lock",
    ignores_path=True,
    create=settings.INSTALL,
    on_redirect=choosing.on_redirect,
    plan_removal=plan_removal,
    sync=choosing.sync,
    plan_repair=plan_repair,
)
