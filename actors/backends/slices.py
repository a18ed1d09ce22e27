"""Spread the scan of a manager that has many environments over several workers."""

import operator
import os
from collections.abc import Callable, Sequence
from contextlib import suppress

import msgspec
import trio

from pyroost.actors.backends.worker_pool import WorkerPool
from pyroost.actors.contracts.jobs import Census, Slice
from pyroost.actors.contracts.messages import Outcome
from pyroost.actors.core.backend import ManagerError, Operation, Work
from pyroost.locators.model.record import MACHINE, Environment, merge
from pyroost.supervision.policy.groups import ungrouped
from pyroost.supervision.processes.process import Launcher

SLICES = min(os.cpu_count() or 1, 4)


class TooMany(Exception):
    """A job has found that its scan is better done in slices."""


class Slicing:
    """What one manager keeps between scans. Each slice's worker holds its fingerprint."""

    def __init__(self, launcher: Launcher, *, lasting: bool) -> None:
        self.pools = [WorkerPool(launcher, warm=int(lasting)) for _ in range(SLICES)]
        self.is_needed = False
        """The latest scan had many candidates. If the next has not, only some time is lost."""
        self._parts: Sequence[Outcome] = ()
        self._whole = Outcome()

    def join(self, parts: Sequence[Outcome]) -> Outcome:
        """The same object as last time for the same parts, which tells the actor just that."""
        if len(parts) != len(self._parts) or not all(map(operator.is_, parts, self._parts)):
            self._parts, self._whole = parts, _joined(parts)
        return self._whole


class SlicedScan:
    """One operation's jobs: the whole scan, or if that has too many candidates, its slices.

    Each slice lists the candidates for itself. If they disagree, an environment that was renamed
    meanwhile may be in no slice. So one job then does them all, or if there is no time for that,
    the folders in question are left undecided.
    """

    def __init__(
        self, slicing: Slicing, operation: Operation, begin: Callable[[Slice | None], Work]
    ) -> None:
        self._slicing = slicing
        self._operation = operation
        self._begin = begin
        # Nobody waits for a poll, and a watch needs one fingerprint.
        self._width = 1 if operation.polling else len(slicing.pools)
        self._jobs: list[Work] = []
        self._endings: list[Outcome] = []

    async def run(self) -> Outcome:
        if not self._slicing.is_needed:
            with suppress(TooMany):
                self._jobs = [self._begin(None)]
                return await self._jobs[0].run()
            self._slicing.is_needed = True
        began = trio.current_time()
        parts = await self._run_slices(self._width)
        now = trio.current_time()
        has_time = now + (now - began) * self._width < self._operation.closing_time
        if _disputed_folders(parts) and has_time:
            parts = await self._run_slices(1)
        self._slicing.is_needed = msgspec.convert(parts[0].value, Census).is_many
        return self._slicing.join(parts)

    async def _run_slices(self, width: int) -> list[Outcome]:
        async def run(number: int) -> None:
            try:
                parts[number] = await self._jobs[number].run()
            except ManagerError as error:
                faults.append(error)
                nursery.cancel_scope.cancel()

        await self._end_jobs()
        await trio.lowlevel.checkpoint_if_cancelled()
        self._jobs = [self._begin(Slice(number, width)) for number in range(width)]
        parts = [Outcome()] * width
        faults: list[ManagerError] = []
        with ungrouped():
            async with trio.open_nursery() as nursery:
                for number in range(width):
                    nursery.start_soon(run, number)
        if faults:
            raise faults[0]
        return parts

    async def save(self) -> None:
        for job in self._jobs:
            await job.save()

    async def end(self) -> Outcome:
        await self._end_jobs()
        if not self._slicing.is_needed:
            for pool in self._slicing.pools:
                await pool.dismiss_idle(keep=0)
        is_stuck = any(ending.status == "stuck" for ending in self._endings)
        places = {place for ending in self._endings for place in ending.blocked_on}
        return Outcome("stuck" if is_stuck else "ok", blocked_on=tuple(sorted(places)))

    async def _end_jobs(self) -> None:
        """All at once, so that several take no longer than one may."""

        async def end(job: Work) -> None:
            self._endings.append(await job.end())

        jobs, self._jobs = self._jobs, []
        if jobs:
            async with trio.open_nursery() as nursery:
                nursery.cancel_scope.shield = True  # bounded, as each job's end is
                for job in jobs:
                    nursery.start_soon(end, job)


def _disputed_folders(parts: Sequence[Outcome]) -> list[str]:
    first, *others = (msgspec.convert(part.value, Census).checksums.items() for part in parts)
    return sorted({folder for other in others for folder, _ in first ^ other})


def _joined(parts: Sequence[Outcome]) -> Outcome:
    if len(parts) == 1:
        return msgspec.structs.replace(parts[0], value=None)
    shelf: dict[str, Environment] = {}
    for part in parts:
        theirs = part.shelves.get(MACHINE, {})
        twice = {id: merge([shelf[id], theirs[id]]) for id in shelf.keys() & theirs.keys()}
        shelf |= theirs
        shelf |= twice
    changed = {f: f"{f} changed while it was being searched" for f in _disputed_folders(parts)}
    return Outcome(
        shelves={MACHINE: shelf},
        undecided=changed | {k: why for part in parts for k, why in part.undecided.items()},
        notices=tuple(dict.fromkeys(notice for part in parts for notice in part.notices)),
        unsettled=bool(changed) or any(part.unsettled for part in parts),
    )
