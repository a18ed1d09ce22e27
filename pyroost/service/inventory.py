"""``list --long``: a listing, with the size and the last use of each environment."""

import time
from typing import Literal

import trio
from msgspec.structs import asdict, replace

from pyroost.actors.contracts.reports import ManagerReport, Report
from pyroost.actors.runtime.caller import Caller, OnProgress
from pyroost.locators.disk.sizes import Size
from pyroost.locators.model.record import Environment
from pyroost.service.listing import ListParams, list_environments
from pyroost.service.measuring import OnMeasured, last_uses, measurable, measure_sizes
from pyroost.supervision.policy.deadline import Deadline

_SHARE_OF_LISTING = 0.7


class Measured(Environment, frozen=True, kw_only=True):
    """A record, with what it costs and whether it is still used."""

    bytes: int | None
    """``None`` if it was not measured."""
    exclusive_bytes: int | None
    size_complete: bool
    last_used: str | None
    """In ISO 8601, in UTC, or ``None`` if that is unknown."""


class Inventory(Report, frozen=True, kw_only=True):
    environments: tuple[Measured, ...]
    total_bytes: int


async def take_inventory(
    caller: Caller,
    params: ListParams,
    deadline: Deadline,
    *,
    order: Literal["size", "used"] | None = None,
    sizes: bool = True,
    measuring_time: float | None = None,
    on_progress: OnProgress = None,
    on_measured: OnMeasured = None,
) -> Inventory:
    """With ``measuring_time``, measuring gets that many seconds after the listing's deadline."""
    listing = deadline if measuring_time else deadline.capped(deadline.length * _SHARE_OF_LISTING)
    report = await list_environments(caller, params, listing, on_progress, fresh=True)
    records = report.environments
    # One that is not listed may still lie in one that is, or be made from it.
    others = (await caller.look("all", listing, fresh=False)).environments if params.narrows else ()
    if measuring_time:
        deadline = Deadline.after(measuring_time, trio.current_time())
    pythons = {path for record in records for path in (record.executable, *record.aliases) if path}
    users = {r.id: r for r in others if r.base_executable in pythons} | {r.id: r for r in records}
    now = trio.current_time()
    first_half = Deadline.after(deadline.remaining(now) / 2, now)
    times = await last_uses(caller, list(users.values()), first_half)
    prefixes = measurable(records) if sizes else []
    found = await measure_sizes(
        caller, prefixes, deadline, apart=measurable(others), on_measured=on_measured
    )
    by_prefix = {size.prefix: size for size in found.environments if size.measured}
    measured = [_measured(r, by_prefix.get(r.prefix or ""), times[r.id]) for r in records]
    if order == "size":
        measured.sort(key=lambda each: -1 if each.bytes is None else each.bytes, reverse=True)
    elif order == "used":
        measured.sort(key=lambda each: each.last_used or "", reverse=True)
    if short := [size.prefix for size in found.environments if not size.complete]:
        what = short[0] + (f" and {len(short) - 1} more" if len(short) > 1 else "")
        reason = f"could not measure all of {what}: see --deadline, and check permissions"
        shortfall = ManagerReport("sizes", "partial", 0.0, reason)
        report = replace(report, complete=False, managers=(*report.managers, shortfall))
    fields = asdict(replace(report, environments=tuple(measured)))
    return Inventory(**fields, total_bytes=found.total_bytes)


def _measured(record: Environment, size: Size | None, used: float | None) -> Measured:
    return Measured(
        **asdict(record),
        bytes=size.bytes if size else None,
        exclusive_bytes=size.exclusive_bytes if size else None,
        size_complete=size is not None and size.complete,
        last_used=None if used is None else time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(used)),
    )
