"""The plan behind ``sync``: bring a project's environment up to date, with the project's tool.

The tool's locator says what to run and where that writes. This adds what holds for every tool:
each such path is put back if anything fails, a shared Python is never installed into, nothing is
removed without consent, and at the end ``which`` has to name the environment.

An active environment has no say. It may be another project's, and several tools would use it.
"""

import os

from msgspec.structs import replace

from pyroost.features.remove.planning import Target, plan_removals
from pyroost.features.remove.receipts import make_receipt
from pyroost.locators.choice import candidates
from pyroost.locators.choice.answer import select, without_active
from pyroost.locators.choice.chooser import Chooser
from pyroost.locators.choice.order import asked_for, by_default, by_version_file
from pyroost.locators.common.project_tools import MISLEADING
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.plan_fingerprint import with_fingerprint
from pyroost.locators.layouts.identify import environment_style, identify
from pyroost.locators.layouts.locator import Recipe, SyncRequest, locators_of
from pyroost.locators.layouts.projects import DOT_VENV, dot_venv_target, project_around, starting_at
from pyroost.locators.model.notices import BadInput
from pyroost.locators.model.plan import Call, Create, Plan, Run, Update
from pyroost.locators.model.record import Environment, is_base, is_within


def plan_sync(context: Context, path: str) -> Plan:
    """An errand. If the environment cannot even be named, the plan's prefix is the project."""
    kind = context.disk.kind(path)
    if kind in ("missing", "unknown"):
        raise BadInput(f"{path} {'does not exist' if kind == 'missing' else 'did not answer'}")
    start = starting_at(path, context).start
    assert start is not None
    project = project_around(start, context) or start
    inside = starting_at(project, without_active(context))
    try:
        recipe = _recipe(project, inside)
    except BadInput as error:
        return Plan(action="sync", prefix=project).refusing(error.code, str(error))
    prefix = context.disk.real(recipe.prefix)
    record = identify(prefix, inside, "known")
    plan = Plan(action="sync", prefix=prefix, environment=record, needs_consent=False)
    plan = _refusing_the_unsafe(plan, project, inside)
    if plan.refusals:
        return plan
    plan = replace(plan, receipt=make_receipt(record, context) if record else None)
    if record and recipe.unfit:
        plan = _replacing(plan, record, recipe.unfit, context)
    elif recipe.removes:
        plan = replace(plan, needs_consent=True).warning(
            f"it uninstalls what the project does not ask for: {', '.join(recipe.removes)}"
        )
    if (active := _active_elsewhere(prefix, project, context)) is not None:
        plan = plan.warning(f"{active} is active, and comes first until you deactivate it")
    return with_fingerprint(_with_steps(plan, recipe, project, context), context)


def _recipe(project: str, context: Context) -> Recipe:
    def base() -> Environment:
        chooser = Chooser(context)
        selection = by_version_file(chooser) or by_default(chooser)
        if selection.environment is None or selection.environment.executable is None:
            raise BadInput(f"there is no Python to make it from: {selection.reason}", "no-python")
        return selection.environment

    for tool, preference in candidates.of_tools("project", project, context):
        existing = identify(preference.path, context, "known") if preference.path else None
        recipe = (
            tool.upkeep.sync(SyncRequest(project, existing, base), context)
            if tool.upkeep.sync
            else None
        )
        if recipe is None:
            raise BadInput(f"only {tool.manager} itself can sync it: {preference.reason}")
        return recipe
    request = SyncRequest(project, _own_environment(project, context), base)
    for tool in locators_of(context):
        if (
            tool.upkeep.sync
            and tool.choice.role != "project"
            and (recipe := tool.upkeep.sync(request, context))
        ):
            return recipe
    files = "pyproject.toml, requirements.txt, Pipfile, pixi.toml or environment.yml"
    raise BadInput(f"nothing there says what to install, such as a {files}", "not-a-project")


def _own_environment(project: str, context: Context) -> Environment | None:
    """What ``which`` says, unless the project only borrows that for want of its own."""
    selection = asked_for(Chooser(context))
    record = selection.environment if selection else None
    if record is None or record.prefix is None or is_base(record):
        return None
    is_anothers = os.path.basename(record.prefix) == DOT_VENV
    return None if is_anothers and dot_venv_target(project, context) is None else record


def _refusing_the_unsafe(plan: Plan, project: str, context: Context) -> Plan:
    disk, prefix, record = context.disk, plan.prefix, plan.environment
    dot_venv = os.path.join(project, DOT_VENV)
    if disk.own_kind(dot_venv) in ("file", "link"):
        target = disk.real(dot_venv_target(project, context) or dot_venv)
        undo = "`pyroost use --unset` removes it"
        if not disk.is_folder(target):
            return plan.refusing("redirect", f"{dot_venv} leads to no environment; {undo}")
        if target != prefix and disk.own_kind(dot_venv) == "file":
            reason = f"{dot_venv} selects {target}, which the project's tool would not use"
            return plan.refusing("redirect", f"{reason}; {undo}")
    kind, names = disk.kind(prefix), disk.listing(prefix)
    if kind == "unknown":
        return plan.refusing("unread", f"no answer from {prefix}")
    if record and (is_base(record) or not environment_style(prefix, names, context)):
        reason = "it is a shared Python, which pyroost does not install into"
        return plan.refusing("system", reason)
    if is_within(project, prefix):
        return plan.refusing("project", "the project itself lies in it")
    if record is None and (names or kind not in ("missing", "folder")):
        return plan.refusing("not-an-environment", "something else is there: move it away first")
    if record and _fault(record):
        return plan.refusing("broken", f"{_fault(record)}; `pyroost repair` mends that")
    return plan


def _fault(record: Environment) -> str | None:
    """A conda environment may have no Python, by design."""
    problem = record.problem
    is_by_design = problem and problem.code == "no-python" and not record.base_executable
    return problem.message if problem and not is_by_design else None


def _replacing(plan: Plan, record: Environment, why: str, context: Context) -> Plan:
    """The tool is about to delete it, so it gets a removal's refusals."""
    (removal,) = plan_removals(context, (Target(record),))
    return replace(
        removal.plan,
        action="sync",
        steps=(),
        warnings=(f"it is made anew, as {why}",),
        needs_consent=True,
    )


def _active_elsewhere(prefix: str, project: str, context: Context) -> str | None:
    """The active environment, if ``which`` goes by it and not by the project's own."""
    chosen = select(project, context)[0].environment
    active = {context.disk.real(each.path) for each in candidates.of_shell(context) if each.path}
    return chosen.prefix if chosen and chosen.prefix in active - {prefix} else None


def _with_steps(plan: Plan, recipe: Recipe, project: str, context: Context) -> Plan:
    named: list[str] = []
    for path in map(context.disk.real, (*recipe.files, plan.prefix)):
        if not any(is_within(path, each) for each in named):
            named.append(path)
            is_new = context.disk.kind(path) == "missing"
            plan = plan.adding(Create(path) if is_new else Update(path))
    active = [name for tool in locators_of(context) for name in tool.choice.active_variables]
    variables: dict[str, str | None] = dict.fromkeys((*MISLEADING, *active))
    return plan.adding(
        *(Run(command, project, variables | recipe.variables) for command in recipe.commands),
        Call.of("check that it works, and is the project's", _check, project, plan.prefix),
    )


def _check(context: Context, project: str, prefix: str) -> None:
    selection, _ = select(project, context, ignore_active=True)
    record = selection.environment
    if record is None or record.prefix != context.disk.real(prefix) or _fault(record):
        found = (record.prefix or record.executable) if record else "no environment"
        message = f"the tool succeeded, but the project then had {found}: {selection.reason}"
        raise BadInput(message, "check-failed")
