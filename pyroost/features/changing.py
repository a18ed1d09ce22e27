"""What every change shares, on the host's side. Workers plan, and the change actor applies."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, TypeVar

from pyroost.actors.change.journal import has_journals
from pyroost.actors.change.messages import OnEvent, Order
from pyroost.actors.jobs import Outcome
from pyroost.actors.reports import DeadlineExceeded, PyroostError
from pyroost.actors.worker.errands import amend_plan
from pyroost.features.requests import own_variables
from pyroost.locators.model.plan import Plan, Result
from pyroost.locators.model.record import Environment
from pyroost.supervision.deadlines import Deadline

if TYPE_CHECKING:
    from pyroost.actors.caller import Caller

T = TypeVar("T")


async def apply(
    caller: Caller,
    plans: Sequence[Plan],
    on_event: OnEvent | None = None,
    variables: Mapping[str, str] | None = None,
) -> list[Result]:
    """Apply plans in turn, each at most once. ``variables`` stands in for ``os.environ``.

    It has no deadline. If it is cancelled, the plan in hand is undone before that is raised.
    """
    variables = own_variables() if variables is None else variables
    order = Order(tuple(plans), caller.context, dict(variables))
    return await _carry_out(caller, order, on_event)


async def apply_in_time(
    caller: Caller,
    plan: Plan,
    deadline: Deadline,
    on_event: OnEvent | None = None,
    variables: Mapping[str, str] | None = None,
) -> None:
    """Store one file, for a call that keeps a deadline. Raises ``PyroostError`` if it cannot."""
    order = Order((plan,), caller.context, dict(variables or {}), minor=True)
    with caller.until(deadline):
        (result,) = await _carry_out(caller, order, on_event)
        if result.status != "done":
            raise PyroostError(f"cannot write {plan.prefix}: {result.reason}", code=result.code)
        return
    raise DeadlineExceeded(f"{plan.prefix} may not have been written: the deadline came")


async def _carry_out(caller: Caller, order: Order, on_event: OnEvent | None) -> list[Result]:
    caller.check_open()
    return await caller.runtime.change_actor.apply(order, on_event)


def whole(outcome: Outcome[T]) -> T:
    """An errand's value. A place that did not answer looked empty, and no plan may rest on that."""
    if outcome.status != "ok":
        raise DeadlineExceeded(outcome.reason)
    return outcome.value


def is_foreign(caller: Caller, record: Environment) -> bool:
    """Whether it is a plug-in's or a finder's."""
    return not any(spec.built_in and spec.name == record.manager for spec in caller.setup.managers)


async def with_plugins_part(caller: Caller, draft: Plan, deadline: Deadline) -> Plan | None:
    """The draft as its environment's plug-in amends it, or ``None`` if none has a say."""
    if draft.environment and is_foreign(caller, draft.environment):
        for spec in caller.setup.managers:  # only its own worker knows a plug-in's name
            if spec.plugin is None:
                continue
            try:
                outcome = await caller.read(
                    amend_plan, spec.plugin, draft, deadline=deadline, cached=False, manager=spec
                )
            except PyroostError as error:
                return draft.refusing("plug-in", f"{spec.name} could not plan it: {error}")
            if outcome.value:
                return outcome.value
    return None


async def settle_journal(
    caller: Caller, deadline: Deadline, on_event: OnEvent | None = None
) -> Deadline:
    """Finish or undo what a kill left, so that plans are made from whole environments.

    That takes as long as it takes, so the deadline to go on with is returned.
    """
    if not (await caller.read(has_journals, deadline=deadline, cached=False)).value:
        return deadline
    await apply(caller, [], on_event)
    return caller.deadline_after(deadline.length)
