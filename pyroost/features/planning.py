"""``Roost.plan`` and ``Roost.apply``: one change at a time, planned as its command would."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from pyroost.actors.change.messages import Event, Remark, ToolOutput
from pyroost.features.changing import apply
from pyroost.features.remove.planning import plan_rm
from pyroost.features.remove.trash import emptying, expire
from pyroost.features.repair.planning import repairs
from pyroost.features.repair.restore import restoration, undoing
from pyroost.features.sync.planning import Options, plan_sync
from pyroost.locators.model.plan import Action, Plan, Result
from pyroost.locators.model.record import Environment
from pyroost.supervision.deadlines import Deadline

if TYPE_CHECKING:
    from pyroost.actors.caller import Caller

_ACTIONS = ("remove", "repair", "restore", "sync", "undo", "empty")


async def plan(
    caller: Caller,
    action: str,
    named: Environment | str | None,
    deadline: Deadline,
    *,
    force: bool,
    python: str | None = None,
) -> Plan:
    """Plan an action on a record or an absolute path. Only ``undo`` and ``empty`` need neither."""
    if action not in _ACTIONS:
        raise ValueError(f"the action must be one of {', '.join(_ACTIONS)}, not {action!r}")
    if named is None:
        if action not in ("undo", "empty"):
            raise TypeError(f"{action} needs an environment")
        named = ""
    path = named if isinstance(named, str) else named.prefix or named.executable or ""
    if action == "remove":
        targets = [named] if isinstance(named, Environment) else {named: named}
        (planned,) = await plan_rm(caller, targets, deadline, force=force)
    elif action == "repair":
        (planned,) = await repairs(caller, {path: path}, python, deadline)
    elif action == "restore":
        planned = await restoration(caller, path, path, python, deadline)
    elif action == "undo":
        planned = _as_one("undo", path, await undoing(caller, path or None, deadline))
    elif action == "empty":
        planned = _as_one(
            "empty", path, await emptying(caller, {path: path} if path else {}, deadline)
        )
    else:
        project = path if isinstance(named, str) else named.project or path
        options = Options(python=python)
        outcome = await caller.read(plan_sync, project, options, deadline=deadline, cached=False)
        planned = outcome.value
    return planned.forced() if force else planned


def _as_one(action: Action, path: str, plans: Sequence[Plan]) -> Plan:
    if len(plans) == 1:
        return plans[0]
    return Plan(
        action=action,
        prefix=plans[0].prefix if plans else path,
        steps=tuple(step for each in plans for step in each.steps),
        refusals=tuple(refusal for each in plans for refusal in each.refusals),
        warnings=tuple(warning for each in plans for warning in each.warnings),
        bytes=sum(each.bytes for each in plans),
        parts=tuple(plans),
    )


async def apply_one(
    caller: Caller,
    plan: Plan,
    on_output: Callable[[str], None] | None,
    variables: Mapping[str, str] | None,
) -> Result:
    """Apply a plan, with its parts, and sum them up in one result."""
    if not isinstance(plan, Plan):
        raise TypeError(f"expected a Plan, not {type(plan).__name__}")

    def on_event(event: Event) -> None:
        match event:
            case ToolOutput(text) | Remark(text) if on_output:
                on_output(text)

    if plan.refusals:
        return Result.unapplied(plan)
    results = await apply(caller, plan.parts or [plan], on_event, variables)
    if plan.uses_trash:
        await expire(caller, on_event)
    for result in results:
        if result.status != "done" or len(results) == 1:
            return result
    warnings = tuple(warning for each in results for warning in each.warnings)
    freed = sum(each.bytes for each in results)
    return replace(Result.of(plan, "done"), bytes=freed, warnings=warnings)
