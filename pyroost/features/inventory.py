"""``list --long``: a listing, with the size and the last use of each environment.

A size that is not the whole size says so, and makes the report incomplete.
"""

from __future__ import annotations

import time
from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING, Literal

from msgspec.structs import asdict, replace

from pyroost.actors.reports import Report
from pyroost.features import last_use
from pyroost.features.caches import CacheSize, Places, cache_sizes, look_for_caches, survey
from pyroost.features.listing import ListParams, list_environments
from pyroost.features.measuring import OnMeasured, measurable, measure_trees, sizes_of
from pyroost.features.requests import falling_short, first_part, half_of_rest
from pyroost.locators.disk.sizes import Size, Tree
from pyroost.locators.model.record import Environment
from pyroost.supervision.deadlines import Deadline

if TYPE_CHECKING:
    from pyroost.actors.caller import Caller, OnProgress


_TRACED_AT_ONCE = 32
_SHARE_OF_SIZES = 0.8
"""The rest of the time is for the last use of those that measuring did not reach."""


class Measured(Environment, frozen=True, kw_only=True):
    """A record, with what it costs and whether it is still used."""

    bytes: int | None
    """``None`` if it was not measured."""
    exclusive_bytes: int | None
    size_complete: bool
    last_used: str | None
    """In ISO 8601, in UTC, or ``None`` if that is unknown."""


class Inventory(Report, frozen=True, kw_only=True):
    """A report of measured records. A file that several of them share counts once in the total."""

    environments: tuple[Measured, ...]
    total_bytes: int
    caches: tuple[CacheSize, ...] | None = None
    """Only a listing of all environments tells what none uses, so a narrower one has ``None``."""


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
    """List environments, and measure each.

    With ``measuring_time``, measuring gets that many seconds after the listing's deadline.
    """
    listing = deadline if measuring_time else first_part(deadline)
    report = await list_environments(caller, params, listing, on_progress, fresh=True)
    records = report.environments
    # One that is not listed may still lie in one that is, or be made from it.
    others = (await caller.look("all", listing, fresh=False)).environments if params.narrows else ()
    if measuring_time:
        deadline = caller.deadline_after(measuring_time)
    pythons = {path for record in records for path in (record.executable, *record.aliases) if path}
    users = {r.id: r for r in others if r.base_executable in pythons} | {r.id: r for r in records}
    prefixes = measurable(records) if sizes else []
    walked = set(prefixes)
    rest = [record for record in users.values() if record.prefix not in walked]
    times = await last_uses(caller, rest, half_of_rest(caller, deadline))
    places = await look_for_caches(caller, half_of_rest(caller, deadline)) if sizes else Places()
    caches, most = None, caller.deadline_after(deadline.remaining(caller.now()) * _SHARE_OF_SIZES)
    if sizes and not params.narrows:
        seen = await survey(caller, prefixes, places, most, on_measured, traced=records)
        trees, caches = seen.trees, tuple(cache_sizes(seen))
    else:
        apart = [*measurable(others), *(each.cache.folder for each in places.caches)]
        trees = await measure_trees(
            caller, prefixes, most, apart=apart, traced=users.values(), on_measured=on_measured
        )
    traced = {*times, *(id for tree in trees.values() for id in tree.last_uses)}
    times |= await last_uses(caller, [r for r in users.values() if r.id not in traced], deadline)
    times = with_bases(users.values(), times, trees.values())
    found = sizes_of([trees[each] for each in prefixes])
    by_prefix = {size.prefix: size for size in found.environments if size.measured}
    measured = [_measured(r, by_prefix.get(r.prefix or ""), times[r.id]) for r in records]
    if order == "size":
        measured.sort(key=by_gain)
    elif order == "used":
        measured.sort(key=lambda each: each.last_used or "", reverse=True)
    short = [size.prefix for size in found.environments if not size.complete]
    if short := short + [cache.path for cache in caches or () if not cache.size_complete]:
        what = short[0] + (f" and {len(short) - 1} more" if len(short) > 1 else "")
        reason = f"could not measure all of {what}: see --deadline, and check permissions"
        report = falling_short(report, "sizes", reason)
    elif caches is not None and places.gaps:
        report = falling_short(
            report, "sizes", f"could not see all of the caches: {places.gaps[0]}"
        )
    fields = asdict(replace(report, environments=tuple(measured)))
    return Inventory(**fields, total_bytes=found.total_bytes, caches=caches)


def by_gain(record: Measured) -> tuple[bool, int, int]:
    """The key that puts first the environment whose removal would free the most."""
    return record.bytes is None, -(record.exclusive_bytes or 0), -(record.bytes or 0)


async def last_uses(
    caller: Caller, records: Sequence[Environment], deadline: Deadline
) -> dict[str, float | None]:
    """By id, when each was last used: in seconds since the epoch, or ``None`` if unknown."""
    times: dict[str, float | None] = dict.fromkeys(record.id for record in records)

    async def work(batch: tuple[Environment, ...]) -> None:
        outcome = await caller.read(last_use.last_uses, batch, deadline=deadline, cached=False)
        times.update(zip((record.id for record in batch), outcome.value, strict=True))

    await caller.in_batches(work, records, deadline, least=_TRACED_AT_ONCE, most=_TRACED_AT_ONCE)
    return times


def with_bases(
    records: Collection[Environment], known: dict[str, float | None], trees: Iterable[Tree]
) -> dict[str, float | None]:
    """The last use of each record, from those ``known`` and those that the trees have.

    A Python is in use when any of these records that was made from it is.
    """
    times = dict.fromkeys(record.id for record in records) | known
    times.update(use for tree in trees for use in tree.last_uses.items())
    bases = {path: r.id for r in records for path in (r.executable, *r.aliases) if path}
    for record in records:
        base = bases.get(record.base_executable or "")
        if base and (own := times[base]) is not None:
            times[base] = max(own, times[record.id] or 0)
    return times


def _measured(record: Environment, size: Size | None, used: float | None) -> Measured:
    return Measured(
        **asdict(record),
        bytes=size.bytes if size else None,
        exclusive_bytes=size.exclusive_bytes if size else None,
        size_complete=size is not None and size.complete,
        last_used=None if used is None else time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(used)),
    )
