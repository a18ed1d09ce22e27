"""``trash``: list what is kept, and plan to empty it, on request or once its time is up."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from pyroost.actors.change.messages import Event, OnEvent, PlanEnded, Remark
from pyroost.actors.reports import PyroostError
from pyroost.features.changing import apply, whole
from pyroost.features.remove.receipts import (
    Saved,
    all_saved,
    missing_tree,
    named_among,
    stored_items,
    trees_of,
)
from pyroost.locators.disk import sizes
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.plan_fingerprint import with_fingerprint
from pyroost.locators.model.notices import BadInput
from pyroost.locators.model.plan import Delete, Empty, Plan
from pyroost.supervision.deadlines import Deadline

if TYPE_CHECKING:
    from pyroost.actors.caller import Caller

_EXPIRY_TIMEOUT = 10.0


class Row(Struct, frozen=True):
    """An item, as ``pyroost trash`` shows it."""

    prefix: str
    action: str
    saved: datetime
    kept_until: datetime | None
    """``None`` once it has been emptied."""
    bytes: int
    """What deleting all that is kept would free."""
    kept: dict[str, str]
    """For each path that was displaced, where it lies."""
    receipt: str | None


async def emptying(
    caller: Caller, named: Mapping[str, str], deadline: Deadline, *, forget: bool = False
) -> list[Plan]:
    """Plan ``trash empty``. ``named`` has what the user typed, and that as a path, or nothing."""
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

    deadline = caller.deadline_after(_EXPIRY_TIMEOUT)
    try:
        plans = (await caller.read(plan_expiry, deadline=deadline, timeout=1.0, cached=False)).value
    except PyroostError as error:
        return on_event(Remark(f"cannot tell what in the trash is due to be emptied: {error}"))
    if plans:
        await apply(caller, plans, hear)


def list_trash(context: Context) -> list[Row]:
    """An errand: the newest first. A file that several items share counts with the last to go."""
    ledger, rows = sizes.Ledger(), []
    for saved in reversed(all_saved(context)):
        if item := saved.item:
            freed = sum(map(ledger.add, trees_of([item], context)))
            until = item.kept_until(context.trash_days)
            kept = {each.path: each.kept for each in item.paths if each.kept}
            receipt = saved.files[-1] if saved.receipt else None
            rows.append(Row(item.prefix, item.action, item.saved, until, freed, kept, receipt))
    return rows[::-1]


def plan_emptying(context: Context, named: dict[str, str], forget: bool) -> list[Plan]:
    """An errand: a plan for each environment that is ``named``, or with no names, for all."""
    chosen = everything = all_saved(context)
    if named:
        chosen = []
        for word, path in named.items():
            if not (matches := named_among(everything, word, path, context)):
                message = f"the trash has nothing of {word}: `pyroost trash` lists what it has"
                raise BadInput(message, "not-in-trash")
            chosen += [each for each in matches if each not in chosen]
    return _plans(chosen, context, forget=forget)


def plan_expiry(context: Context) -> list[Plan]:
    """An errand: the plans that empty what has been kept for its time, and is within reach."""
    now, days = datetime.now(UTC), context.trash_days
    due = [
        Saved(item.prefix, (path,), item)
        for path, item in stored_items(context).items()
        if (until := item.kept_until(days)) and until <= now and not missing_tree(item, context)
    ]
    return [plan for plan in _plans(due, context, forget=False) if not plan.refusals]


def _plans(chosen: Iterable[Saved], context: Context, *, forget: bool) -> list[Plan]:
    """One for each prefix."""
    by_prefix: dict[str, list[Saved]] = {}
    for saved in chosen:
        if forget or (saved.item and not saved.item.emptied):
            by_prefix.setdefault(saved.prefix, []).append(saved)
    ledger, plans = sizes.Ledger(), []
    for prefix, group in by_prefix.items():
        items = [saved.item for saved in group if saved.item]
        plan = Plan(action="empty", prefix=prefix)
        if forget:
            what = "delete its receipt and all that is kept of it, your own files too, for good"
            paths = tuple(path for saved in group for path in saved.deleting(what).paths)
            plan = plan.adding(Delete(what, paths))
        else:
            plan = plan.adding(Empty(tuple(item.name for item in items)))
            for reason in filter(None, (missing_tree(item, context) for item in items)):
                plan = plan.refusing("unread", f"{reason}; if it is gone for good, add --forget")
        plan = replace(plan, bytes=sum(map(ledger.add, trees_of(items, context))))
        plans.append(
            with_fingerprint(plan, context, [path for saved in group for path in saved.files])
        )
    return plans
