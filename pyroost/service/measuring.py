"""The size and the last use of environments, from the host's side."""

import os
from collections.abc import Callable, Iterable, Sequence

from pyroost.actors.runtime.caller import Caller
from pyroost.locators.disk.sizes import Ledger, Sizes, Tree, measure
from pyroost.locators.model.record import Environment
from pyroost.service.batches import in_batches
from pyroost.supervision.policy.deadline import Deadline
from pyroost.tasks import last_use

OnMeasured = Callable[[int, int], None] | None
"""Told how many folders have been measured, and of how many."""

_Folder = tuple[str, tuple[str, ...]]

# The reader keeps nothing of these errands, so one stall of the disk repeats a whole batch.
_MOST_WALKS = 16
_TRACED_AT_ONCE = 32


def measurable(records: Iterable[Environment]) -> list[str]:
    """Their prefixes, each once. The system's is all of ``/usr``, so it is left out."""
    return sorted({r.prefix for r in records if r.prefix and r.kind != "system"})


async def measure_sizes(
    caller: Caller,
    prefixes: Sequence[str],
    deadline: Deadline,
    *,
    apart: Iterable[str] = (),
    on_measured: OnMeasured = None,
) -> Sizes:
    """A prefix inside another, as in a conda root, counts only as itself. So do those ``apart``."""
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
    await in_batches(work, folders, deadline, least=1, most=_MOST_WALKS)
    ordered = sorted(sizes.values(), key=lambda size: (-size.bytes, size.prefix))
    complete = all(size.complete for size in ordered)
    return Sizes(tuple(ordered), ledger.freed + ledger.kept, complete)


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


async def last_uses(
    caller: Caller, records: Sequence[Environment], deadline: Deadline
) -> dict[str, float | None]:
    """By id, in seconds since the epoch, or ``None`` where that is unknown.

    A Python is in use when any of these records that was made from it is.
    """
    times: dict[str, float | None] = dict.fromkeys(record.id for record in records)

    async def work(batch: tuple[Environment, ...]) -> None:
        outcome = await caller.read(last_use.last_uses, batch, deadline=deadline, cached=False)
        times.update(zip((record.id for record in batch), outcome.value, strict=True))

    await in_batches(work, records, deadline, least=_TRACED_AT_ONCE, most=_TRACED_AT_ONCE)
    bases = {path: r.id for r in records for path in (r.executable, *r.aliases) if path}
    for record in records:
        base = bases.get(record.base_executable or "")
        if base and (own := times[base]) is not None:
            times[base] = max(own, times[record.id] or 0)
    return times
