"""Finding Poetry's environments and Pythons, and telling them from others."""

import os
from collections.abc import Iterator

from pyroost.locators.common.belongings import removing_version, unregistering
from pyroost.locators.common.project_tools import folders_in, left_by_uv, managed_python, tool_table
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.formats import lookup_text, read_toml
from pyroost.locators.layouts.locator import Claim, Layout, Locator
from pyroost.locators.layouts.projects import DOT_VENV
from pyroost.locators.model.patterns import lazy_pattern
from pyroost.locators.model.plan import Plan, Unregister
from pyroost.locators.tools.poetry import choosing, repairing, settings

_CENTRAL = lazy_pattern(r"(.+)-[\w-]{8}-py\d+\.\d+")
_PROMPT = lazy_pattern(r"(.+)-py\d+\.\d+\"?")


def find(context: Context) -> Iterator[str]:
    yield from folders_in(settings.central_folders(context), context)
    for installation in folders_in(settings.python_folders(context), context):
        yield from (installation, os.path.join(installation, "install"))


def claim(layout: Layout, context: Context) -> Claim | None:
    if layout.style == "base":
        return _claim_python(layout, context)
    if layout.folder_name == DOT_VENV:
        project, ours = layout.parent, _is_in_project(layout, context)
    else:
        project, ours = None, "-py" in layout.folder_name and _is_central(layout, context)
    if not ours:
        return None
    return Claim("poetry", settings.poetry_tool(context), project=project)


def _claim_python(layout: Layout, context: Context) -> Claim | None:
    folder = layout.parent if layout.folder_name == "install" else layout.prefix
    parent, name = os.path.split(folder)
    if "@" in name and parent in context.disk.shared(settings.python_folders, context=context):
        return managed_python("poetry", name, context)
    return None


def _is_in_project(layout: Layout, context: Context) -> bool:
    neighbours = context.disk.listing(layout.parent)
    if "poetry.lock" not in neighbours and "poetry.toml" not in neighbours:
        if "virtualenv" not in layout.config or "pyproject.toml" not in neighbours:
            return False
        has_prompt = _PROMPT.fullmatch(layout.config.get("prompt", ""))
        if not has_prompt and tool_table("poetry", layout.parent, context) is None:
            return False
    return (
        not left_by_uv(layout, neighbours)
        and settings.in_project(layout.parent, context) is not False
    )


def _is_central(layout: Layout, context: Context) -> bool:
    name = _CENTRAL.fullmatch(layout.folder_name)
    if name is None:
        return False
    if layout.parent in context.disk.shared(settings.central_folders, context=context):
        return True
    # A project's own settings can put it anywhere, but anyone can write "my-analysis-py3.12".
    prompt = _PROMPT.fullmatch(layout.config.get("prompt", "").strip('"'))
    if prompt and prompt[1][:42] == name[1]:
        return True
    return "envs.toml" in context.disk.listing(layout.parent)


def plan_removal(plan: Plan, context: Context) -> Plan:
    """As ``poetry env remove`` does, forget the choice of ``poetry env use`` if it was this."""
    assert plan.environment
    if plan.environment.kind == "poetry-python":
        return removing_version(plan, context)
    folder, name = os.path.split(plan.prefix)
    choices = os.path.join(folder, "envs.toml")
    stem, _, minor = name.rpartition("-py")
    if lookup_text(read_toml(choices, context), stem, "minor") == minor:
        return unregistering(plan, Unregister(choices, stem, "table"))
    return plan


LOCATOR = Locator(
    manager="poetry",
    kinds={"poetry": "Poetry", "poetry-python": None},
    pet_tools={"poetry": "Poetry"},
    variables=settings.VARIABLES,
    find=find,
    styles=("venv", "base"),
    claim=claim,
    markers=("pyproject.toml",),
    owned=settings.central_environments,
    prefer=choosing.prefer,
    root_table="poetry",
    named_after_project=os.path.basename,
    role="project",
    lock_file="poetry.lock",
    plan_repair=repairing.plan_repair,
    create=settings.INSTALL,
    on_redirect=choosing.on_redirect,
    plan_removal=plan_removal,
    sync=choosing.sync,
)
