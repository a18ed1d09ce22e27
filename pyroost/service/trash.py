"""The trash, from the host's side: have a worker list it, or plan to empty it."""

from collections.abc import Mapping

import trio

from pyroost.actors.change.messages import Event, OnEvent, PlanEnded, Remark
from pyroost.actors.contracts.errors import PyroostError
from pyroost.actors.runtime.caller import Caller
from pyroost.locators.model.plan import Plan
from pyroost.service.changing import apply, whole
from pyroost.supervision.policy.deadline import Deadline
from pyroost.tasks.trash import plan_emptying, plan_expiry

_EXPIRY_TIMEOUT = 10.0


async def emptying(
    caller: Caller, named: Mapping[str, str], deadline: Deadline, *, forget: bool = False
) -> list[Plan]:
    """``named`` has what the user typed, and that as a path. With none, it is the whole trash."""
    outcome = await caller.read(plan_emptying, dict(named), forget, deadline=deadline, cached=False)
    return whole(outcome)


async def expire(caller: Caller, on_event: OnEvent) -> None:
    """Empty what has been kept for its time. This follows a change, and so it only remarks."""

    def hear(event: Event) -> None:
        if not isinstance(event, PlanEnded):
            return on_event(event)
        result, days = event.result, caller.context.trash_days
        what = f"what the trash had kept of {result.prefix} for {days} days"
        is_done = result.status == "done"
        on_event(Remark(f"emptied {what}" if is_done else f"cannot empty {what}: {result.reason}"))

    deadline = Deadline.after(_EXPIRY_TIMEOUT, trio.current_time())
    try:
        plans = (await caller.read(plan_expiry, deadline=deadline, timeout=1.0, cached=False)).value
    except PyroostError as error:
        return on_event(Remark(f"cannot tell what in the trash is due to be emptied: {error}"))
    if plans:
        await apply(caller, plans, hear)
