"""Allowing a folder to the shell hook, or denying it, from the host's side."""

from pyroost.actors.contracts.errors import PyroostError
from pyroost.actors.runtime.caller import Caller
from pyroost.service.changing import apply_in_time
from pyroost.service.method import starting_now
from pyroost.supervision.policy.deadline import Deadline
from pyroost.tasks.allowing import Ruling, plan_rule


async def set_rule(
    caller: Caller,
    path: str,
    deadline: Deadline,
    *,
    around: bool,
    allowed: bool,
    implied: bool = False,
) -> Ruling:
    outcome = await caller.read(
        plan_rule, path, around, allowed, implied, deadline=deadline, cached=False
    )
    if outcome.value.plan.steps:
        await apply_in_time(caller, outcome.value.plan, deadline)
    return outcome.value


async def allow_after_change(
    caller: Caller, path: str, seconds: float, *, around: bool
) -> list[str]:
    """For ``sync`` and ``use``, whose own work stands even if this fails. Returns what to say."""
    try:
        ruling = await set_rule(
            caller, path, starting_now(seconds), around=around, allowed=True, implied=True
        )
    except PyroostError as error:
        return [f"warning: the project could not be allowed to the shell hook: {error}"]
    if ruling.denied_at:
        return [f"{ruling.denied_at} stays denied to the shell hook; `pyroost allow` changes that"]
    return []
