"""uv's projects.

All the members of a workspace share one environment: the root's ``.venv``, or
``UV_PROJECT_ENVIRONMENT``. A centralised one is ``<name>-cp<version>-<digest>`` in the cache,
and ``.venv`` points at it.
"""

import os
from collections.abc import Iterator

from pyroost.locators.common import version_managers
from pyroost.locators.common.project_tools import (
    as_boolean,
    as_path,
    if_made,
    left_to_the_tool,
    project_name,
    tool_table,
    would_not_use,
)
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.places import upwards
from pyroost.locators.layouts.launchers import is_shim
from pyroost.locators.layouts.locator import (
    ChoiceRules,
    Locator,
    Preference,
    ProjectRules,
    Upkeep,
    locators_of,
)
from pyroost.locators.layouts.projects import DOT_VENV, dot_venv_target
from pyroost.locators.model.record import is_within, runs
from pyroost.locators.tools.uv import requests, syncing
from pyroost.locators.tools.uv.names import label
from pyroost.locators.tools.uv.settings import ENVIRONMENTS, MOVED, setting, workspace_root

_CENTRALISED = "centralized-project-envs"
_ELSEWHERE = ("UV_WORKING_DIR", "UV_PROJECT")
"""These send uv to another folder, in this order."""


def owned(project: str, context: Context) -> Iterator[str]:
    disk = context.disk
    # One absolute path for every project belongs to none of them.
    moved = as_path(context.variable(MOVED), project, context)
    if moved and (is_within(moved, project) or not as_path(context.variable(MOVED), None, context)):
        yield moved
    if disk.listing(project).get(DOT_VENV) in ("link", "file"):
        target = disk.real(as_path(dot_venv_target(project, context), None, context) or project)
        parent, name = os.path.split(target)
        own_label = label(project_name(project, context) or os.path.basename(project))
        if os.path.basename(parent) == ENVIRONMENTS and name.rsplit("-", 2)[0] == own_label:
            yield target


def prefer(project: str, context: Context) -> Preference | None:
    if "pyproject.toml" not in context.disk.listing(project):
        if project == context.start:
            _remark_outside_projects(project, context)
        return None
    root = workspace_root(project, context) or project
    names, table = context.disk.listing(root), tool_table("uv", root, context)
    if (tool_table("uv", project, context) or {}).get("managed") is False:
        return None
    if table is None and "uv.lock" not in names and "uv.toml" not in names:
        return None
    start = context.start or project
    _remark_on_variables(context)
    whose = "the project's .venv" if root == project else f"the .venv of its workspace, {root}"
    for name in _ELSEWHERE:
        if named := as_path(context.variable(name), start, context):
            start = context.disk.real(named)
            root = _root_around(start, context) or start
            whose = f"the .venv of {root}, which {name} names"
    if as_boolean(context.variable("UV_NO_PROJECT")):
        return _without_the_project(start, context)
    if moved := as_path(context.variable(MOVED), root, context):
        choice = if_made(moved, f"{MOVED} selects it", "uv sync", context)
    else:
        path = dot_venv_target(root, context) or os.path.join(root, DOT_VENV)
        choice = if_made(path, f"uv uses {whose}", "uv sync", context)
    if choice.path and (cause := _objection(choice.path, root, context)):
        would_not_use("uv", cause, context)
    return choice


def _root_around(start: str, context: Context) -> str | None:
    for folder in upwards(start):
        if context.disk.is_file(os.path.join(folder, "pyproject.toml")):
            return workspace_root(folder, context) or folder
    return None


def _objection(path: str, root: str, context: Context) -> str | None:
    record = context.identify(path)
    if not (record and record.prefix and record.version and runs(record)):
        return None
    if as_boolean(context.variable("UV_ISOLATED")):
        return "with UV_ISOLATED, it makes a new environment for each run"
    is_central = os.path.basename(os.path.dirname(record.prefix)) == ENVIRONMENTS
    if not (is_central or context.variable(MOVED)) and _centralises(root, context):
        return f"with the preview feature {_CENTRALISED}, it keeps one in its cache"
    if as_boolean(context.variable("UV_NO_SYNC")):  # it then only warns of a misfit
        return syncing.why_invalid(root, context)
    return syncing.why_invalid(root, context) or syncing.why_unfit(record, root, context)


def _centralises(root: str, context: Context) -> bool:
    features = (
        context.variable("UV_PREVIEW_FEATURES") or setting("preview-features", root, context)[0]
    )
    everything = context.variable("UV_PREVIEW") or setting("preview", root, context)[0]
    return features is True or _CENTRALISED in str(features) or bool(as_boolean(everything))


def _remark_on_variables(context: Context) -> None:
    files = context.variable("UV_ENV_FILE")
    if files and not as_boolean(context.variable("UV_NO_ENV_FILE")):
        left_to_the_tool("uv run", f"set the variables in {files}", context)


def _without_the_project(start: str, context: Context) -> Preference:
    for path, is_active in requests.environments_around(start, context):
        is_known = context.disk.kind(path) != "unknown" and not context.disk.is_forbidden(path)
        if is_known and context.identify(path) is None:
            continue
        if not requests.why_passed_over(path, is_active, start, context):
            return Preference("with UV_NO_PROJECT, uv takes the nearest environment", path)
    choice = requests.find_installation(start, context)
    return Preference(f"UV_NO_PROJECT is set; {choice.reason}", choice.path)


def _remark_outside_projects(start: str, context: Context) -> None:
    """There an active environment, a ``.venv`` or a shim comes before what uv is asked for."""
    if not requests.is_in_charge(context):
        return
    marks = {"pyproject.toml"}.union(*(tool.projects.root_files for tool in locators_of(context)))
    if any(not marks.isdisjoint(context.disk.listing(folder)) for folder in upwards(start)):
        return
    _remark_on_variables(context)
    nearest = next(requests.environments_around(start, context), None)
    if nearest and (cause := requests.why_passed_over(*nearest, start, context)):
        would_not_use("uv", cause, context)
    python = version_managers.on_path("python", context)
    if nearest is None and python and is_shim(python, context):
        message = "`uv run` may use another, as it goes by its own pin rather than by the shims"
        context.disk.notes.notice("tool-objects", message)


LOCATOR = Locator(
    manager="uv",
    variables=(
        MOVED,
        *_ELSEWHERE,
        "UV_NO_PROJECT",
        "UV_NO_SYNC",
        "UV_ISOLATED",
        *("UV_PREVIEW", "UV_PREVIEW_FEATURES", "UV_ENV_FILE", "UV_NO_ENV_FILE"),
    ),
    projects=ProjectRules(markers=("uv.lock",), owned=owned, workspace_root=workspace_root),
    choice=ChoiceRules(
        prefer=prefer,
        role="project",
        lock_file="uv.lock",
        ignores_path=True,
        outranks_redirect=lambda project, context: any(map(context.variable, (MOVED, *_ELSEWHERE))),
    ),
    upkeep=Upkeep(on_redirect=syncing.on_redirect, sync=syncing.sync),
)
