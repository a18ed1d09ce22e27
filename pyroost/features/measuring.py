"""Measure many folders. Workers do so in batches, so a blocked path costs only its batch."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct

from pyroost.features.last_use import Trail, begin_trail
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.sizes import Ledger, Reading, Sizes, Tree, walk
from pyroost.locators.model.record import Environment
from pyroost.supervision.deadlines import Deadline

if TYPE_CHECKING:
    from pyroost.actors.caller import Caller

# The reader keeps nothing of this errand, so one stall of the disk repeats a whole batch.
_MOST_WALKS = 32
_FILES_PER_BATCH = 8000
"""The rest is then shared out again, so that no worker is left alone with a large environment."""
_SHARES = 8

OnMeasured = Callable[[int, int], None] | None
"""Told how many folders have been measured, and of how many."""


class _Order(Struct, frozen=True):
    """One folder to measure."""

    prefix: str
    apart: frozenset[str]
    """Those inside it that are not to be counted."""
    traced: tuple[Environment, ...] = ()
    starts: frozenset[str] = frozenset()
    """If any, only these folders in it, which an earlier walk has left."""
    trails: dict[str, Trail] = {}
    """By id, what that walk has left of the search for a last use."""


async def measure_sizes(
    caller: Caller,
    prefixes: Sequence[str],
    deadline: Deadline,
    *,
    apart: Iterable[str] = (),
    on_measured: OnMeasured = None,
) -> Sizes:
    """Measure these prefixes, each and together."""
    trees = await measure_trees(caller, prefixes, deadline, apart=apart, on_measured=on_measured)
    return sizes_of(list(trees.values()))


async def measure_trees(
    caller: Caller,
    prefixes: Sequence[str],
    deadline: Deadline,
    *,
    apart: Iterable[str] = (),
    traced: Iterable[Environment] = (),
    on_measured: OnMeasured = None,
) -> dict[str, Tree]:
    """A tree for each prefix, even one that was not reached.

    A prefix inside another, as in a conda root, counts only as itself. So do those ``apart``.
    A tree also has the last use of each ``traced`` record there, which costs little more.
    """
    trees = {prefix: Tree(prefix) for prefix in prefixes}
    joined: set[str] = set()
    done = 0

    async def work(batch: tuple[_Order, ...]) -> list[_Order]:
        nonlocal done
        parts, further = (await caller.read(measure, batch, deadline=deadline, cached=False)).value
        for order, part in zip(batch, parts, strict=False):
            if order.starts:
                trees[order.prefix].take_in(part, order.starts)
                joined.add(order.prefix)
            else:
                trees[order.prefix] = part
            done += not trees[order.prefix].unwalked
        if on_measured:
            on_measured(done, len(trees))
        return [*batch[len(parts) :], *further]

    if on_measured:
        on_measured(0, len(trees))
    inner = _inner_folders({*prefixes, *apart})
    records: dict[str | None, tuple[Environment, ...]] = {}
    for record in traced:
        records[record.prefix] = (*records.get(record.prefix, ()), record)
    orders = [_Order(p, frozenset(inner.get(p, ())), records.get(p, ())) for p in trees]
    await caller.in_batches(work, orders, deadline, least=1, most=_MOST_WALKS)
    for prefix in joined:
        trees[prefix].count_links()
    for tree in trees.values():
        if tree.unwalked:  # where a later use may show
            tree.last_uses = {}
    return trees


def measure(context: Context, orders: tuple[_Order, ...]) -> tuple[list[Tree], list[_Order]]:
    """The errand: the trees of the first few orders, and orders for what they still lack."""
    batch, trees = _Batch(context), []
    for order in orders:
        trees.append(batch.measure(order))
        if batch.has_done_enough():
            break
    return trees, batch.further


class _Batch:
    """Measures folders until it has seen its share of files."""

    def __init__(self, context: Context) -> None:
        self.further: list[_Order] = []
        self._context = context
        self._disk = context.disk
        self._files = 0

    def has_done_enough(self) -> bool:
        # One that has met a blocked path ends at the deadline, too late for any that would follow.
        return self._files >= _FILES_PER_BATCH and not self._disk.calls.blocked

    def measure(self, order: _Order) -> Tree:
        """Trails begin first, since a walk by anyone but the owner leaves traces of its own."""
        context, disk = self._context, self._disk
        readings: dict[str, Reading] = {}
        begun = {
            r.id: begin_trail(r, context, readings) for r in order.traced if not disk.out_of_time
        }
        trails = order.trails | {id: trail for id, trail in begun.items() if trail}

        def read(operation: Callable[[str], Reading], path: str) -> Reading:
            reading = readings.get(path) or disk.call(operation, path)
            self._files += len(reading[1])
            for trail in trails.values():
                trail.see(path, reading[1], context)
            return reading

        tree = walk(
            order.prefix,
            order.apart,
            read,
            lambda: disk.out_of_time,
            starts=order.starts,
            has_done_enough=self.has_done_enough,
        )
        for share in filter(None, (tree.unwalked[first::_SHARES] for first in range(_SHARES))):
            left = {id: trail.split_off(share) for id, trail in trails.items()}
            self.further.append(_Order(order.prefix, order.apart, (), frozenset(share), left))
        tree.last_uses = dict.fromkeys(begun)
        tree.last_uses |= {id: trail.follow(context, readings) for id, trail in trails.items()}
        return tree


def sizes_of(trees: Sequence[Tree]) -> Sizes:
    ledger = Ledger.of(trees)
    ordered = sorted((tree.size for tree in trees), key=lambda size: (-size.bytes, size.prefix))
    complete = all(size.complete for size in ordered)
    return Sizes(tuple(ordered), ledger.freed + ledger.kept, complete)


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
