"""``list --long``: a listing, with the size and the last use of each environment.

Workers measure in batches, so a blocked path costs only its batch. A size that is not the whole
size says so, and makes the report incomplete.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Literal

from msgspec.structs import asdict, replace

from pyroost.actors.reports import Report
from pyroost.features import last_use
from pyroost.features.listing import ListParams, list_environments
from pyroost.features.requests import falling_short, first_part, half_of_rest
from pyroost.locators.disk.sizes import Ledger, Size, Sizes, Tree, measure
from pyroost.locators.model.record import Environment
from pyroost.supervision.deadlines import Deadline

if TYPE_CHECKING:
    from pyroost.actors.caller import Caller, OnProgress


# The reader keeps nothing of these errands, so one stall of the disk repeats a whole batch.
_MOST_WALKS = 16
_TRACED_AT_ONCE = 32

OnMeasured = Callable[[int, int], None] | None
"""Told how many folders have been measured, and of how many."""
_Folder = tuple[str, tuple[str, ...]]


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
    times = await last_uses(caller, list(users.values()), half_of_rest(caller, deadline))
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
        report = falling_short(report, "sizes", reason)
    fields = asdict(replace(report, environments=tuple(measured)))
    return Inventory(**fields, total_bytes=found.total_bytes)


async def measure_sizes(
    caller: Caller,
    prefixes: Sequence[str],
    deadline: Deadline,
    *,
    apart: Iterable[str] = (),
    on_measured: OnMeasured = None,
) -> Sizes:
    """Measure these prefixes, largest first.

    A prefix inside another, as in a conda root, counts only as itself. So do those ``apart``.
    """
    sizes = {prefix: Tree(prefix).size for prefix in prefixes}
    ledger = Ledger()
    done = 0

    async def work(folders: tuple[_Folder, ...]) -> None:
        nonlocal done
        for tree in (await caller.read(measure, folders, deadline=deadline, cached=False)).value:
            sizes[tree.prefix] = tree.size
            ledger.add(tree)
        done += len(folders)
        if on_measured:
            on_measured(done, len(sizes))

    if on_measured:
        on_measured(0, len(sizes))
    inner = _inner_folders({*prefixes, *apart})
    folders = [(prefix, tuple(inner.get(prefix, ()))) for prefix in sizes]
    await caller.in_batches(work, folders, deadline, least=1, most=_MOST_WALKS)
    ordered = sorted(sizes.values(), key=lambda size: (-size.bytes, size.prefix))
    complete = all(size.complete for size in ordered)
    return Sizes(tuple(ordered), ledger.freed + ledger.kept, complete)


async def last_uses(
    caller: Caller, records: Sequence[Environment], deadline: Deadline
) -> dict[str, float | None]:
    """By id, when each was last used: in seconds since the epoch, or ``None`` if unknown.

    A Python is in use when any of these records that was made from it is.
    """
    times: dict[str, float | None] = dict.fromkeys(record.id for record in records)

    async def work(batch: tuple[Environment, ...]) -> None:
        outcome = await caller.read(last_use.last_uses, batch, deadline=deadline, cached=False)
        times.update(zip((record.id for record in batch), outcome.value, strict=True))

    await caller.in_batches(work, records, deadline, least=_TRACED_AT_ONCE, most=_TRACED_AT_ONCE)
    bases = {path: r.id for r in records for path in (r.executable, *r.aliases) if path}
    for record in records:
        base = bases.get(record.base_executable or "")
        if base and (own := times[base]) is not None:
            times[base] = max(own, times[record.id] or 0)
    return times


def measurable(records: Iterable[Environment]) -> list[str]:
    """The prefixes to measure, each once. The system's is all of ``/usr``, so it is left out."""
    return sorted({r.prefix for r in records if r.prefix and r.kind != "system"})


def _inner_folders(folders: set[str]) -> dict[str, list[str]]:
    """For each folder, those that lie in it with no other between."""
    inner: dict[str, list[str]] = {}
    for folder in sorted(folders):
        child, parent = folder, os.path.dirname(folder)
        while parent != child and parent not in folders:
            child, parent = parent, os.path.dirname(parent)
        if parent != child:
            inner.setdefault(parent, []).append(folder)
    return inner


def _measured(record: Environment, size: Size | None, used: float | None) -> Measured:
    return Measured(
        **asdict(record),
        bytes=size.bytes if size else None,
        exclusive_bytes=size.exclusive_bytes if size else None,
        size_complete=size is not None and size.complete,
        last_used=None if used is None else time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(used)),
    )
