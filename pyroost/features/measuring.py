"""Measure many folders. Workers do so in batches, so a blocked path costs only its batch."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct

from pyroost.features.last_use import last_use
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.sizes import Folder, Ledger, Sizes, Tree, walk
from pyroost.locators.model.record import Environment
from pyroost.supervision.deadlines import Deadline

if TYPE_CHECKING:
    from pyroost.actors.caller import Caller

# The reader keeps nothing of this errand, so one stall of the disk repeats a whole batch.
_MOST_WALKS = 16
_HANDS = 8

OnMeasured = Callable[[int, int], None] | None
"""Told how many folders have been measured, and of how many."""


class _Order(Struct, frozen=True):
    """One folder to measure."""

    prefix: str
    apart: frozenset[str]
    """Those inside it that are not to be counted."""
    traced: tuple[Environment, ...]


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
    done = 0

    async def work(folders: tuple[_Order, ...]) -> None:
        nonlocal done
        for tree in (await caller.read(measure, folders, deadline=deadline, cached=False)).value:
            trees[tree.prefix] = tree
        done += len(folders)
        if on_measured:
            on_measured(done, len(trees))

    if on_measured:
        on_measured(0, len(trees))
    inner = _inner_folders({*prefixes, *apart})
    records: dict[str | None, tuple[Environment, ...]] = {}
    for record in traced:
        records[record.prefix] = (*records.get(record.prefix, ()), record)
    orders = [_Order(p, frozenset(inner.get(p, ())), records.get(p, ())) for p in trees]
    # Neighbours are often alike, and a batch of large ones would leave the other workers idle.
    dealt = [each for first in range(_HANDS) for each in orders[first::_HANDS]]
    await caller.in_batches(work, dealt, deadline, least=1, most=_MOST_WALKS)
    return trees


def measure(context: Context, orders: tuple[_Order, ...]) -> list[Tree]:
    """The errand behind ``measure_trees``."""
    return [_measure(order, context) for order in orders]


def _measure(order: _Order, context: Context) -> Tree:
    """Traces are read first, since a walk by anyone but the owner leaves traces of its own."""
    disk = context.disk
    folders: dict[str, Folder] = {}
    uses = {r.id: last_use(r, context, folders) for r in order.traced if not disk.out_of_time}

    def read(operation: Callable[[str], Folder], path: str) -> Folder:
        return folders.pop(path, None) or disk.call(operation, path)

    tree = walk(order.prefix, order.apart, read, lambda: disk.out_of_time)
    tree.last_uses = uses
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
