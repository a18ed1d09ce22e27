"""JOINED

A job's records as they arrive from its worker, and the findings that they come to.

Workers between jobs: kept warm for one manager, or passed round among several.

The places known not to answer, which later scans skip instead of waiting on again.

A place is dead for exactly as long as some process of ours is still waiting on it: a killed
worker that the kernel holds, or else one *sentinel* that does nothing but wait there.
So recovery needs no polling, and a dead mount costs a bounded number of processes.

Spread the scan of a manager that has many environments over several workers.

A manager's workers, from the host's side: start a job, hear it out, and end it for certain.

The host's side of the scout, which did a command's jobs while the command was starting.
"""

import operator
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import msgspec
import trio
from msgspec.structs import replace

from pyroost.actors.freshness import Answers
from pyroost.actors.jobs import (
    Ask,
    Batch,
    Census,
    DeadPath,
    Errand,
    Finished,
    Foreseen,
    FromWorker,
    ManagerSpec,
    Outcome,
    Save,
    Saved,
    Scan,
    Slice,
    Start,
    Stop,
    ToWorker,
    WaitOnPath,
    WrapUp,
)
from pyroost.actors.manager import ManagerError, Operation, Work
from pyroost.actors.reports import StageLog, StageStatistics, Status
from pyroost.locators.model.record import MACHINE, Environment, merge
from pyroost.supervision import wire
from pyroost.supervision.deadlines import KILL_TIMEOUT, STOP_TIMEOUT, Deadline
from pyroost.supervision.errors import Explained
from pyroost.supervision.processes.launchers import (
    Launcher,
    LaunchError,
    Prelude,
    Process,
    describe_exit,
    wait_until,
)
from pyroost.supervision.processes.tree import Identity, is_running, private_memory, resume
from pyroost.supervision.rpc import Disconnected
from pyroost.supervision.supervisor import Backoff, ungrouped
from pyroost.supervision.wire import FramingError


class JobDraft:
    def __init__(self) -> None:
        self._shelves: dict[str, dict[str, Environment]] = {}

    def add(self, batch: Batch) -> None:
        for workspace, records in batch.sightings.items():
            self._shelves.setdefault(workspace, {}).update((each.id, each) for each in records)

    def findings(self, finished: Finished) -> Outcome:
        for workspace, id in finished.withdrawn:
            del self._shelves[workspace][id]
        return Outcome(
            shelves=self._shelves,
            undecided=finished.undecided,
            notices=finished.notices,
            real_workspaces=finished.real_workspaces,
            unsettled=finished.unsettled,
            value=finished.value,
        )


TURN_TIMEOUT = 0.15
"""The longest wait for a turn, so that a slow manager costs the others no more than this."""


class Worker:
    """A worker process, as the host sees it."""

    def __init__(self, process: Process) -> None:
        self.process = process
        self.remembered: dict[int, Outcome] = {}
        """The answers for which the worker holds a fingerprint, oldest first."""

    async def send(self, order: ToWorker) -> None:
        await self.process.channel.send(wire.encode(order))

    async def receive(self) -> FromWorker:
        message: FromWorker = wire.decode(await self.process.channel.receive(), FromWorker)
        return message


class WorkerPool:
    """Keeps ``warm`` workers. Others last only until none is at work."""

    def __init__(self, launcher: Launcher, warm: int) -> None:
        self.idle: list[Worker] = []
        self.users = 0
        self._launcher = launcher
        self._warm = warm
        self._at_work = 0

    async def take(self, deadline: Deadline) -> Worker:
        """Raises ``LaunchError``. Whoever gets a worker must ``release`` it."""
        while self.idle and self.idle[-1].process.reaped:  # dying while idle is no crash
            await trio.aclose_forcefully(self.idle.pop().process.channel.stream)
        worker = self.idle.pop() if self.idle else Worker(await self._launcher.launch())
        self._at_work += 1
        return worker

    async def release(self, worker: Worker, *, reusable: bool) -> None:
        self._at_work -= 1
        if reusable:
            self.idle.append(worker)
        if not self._at_work:
            await self.dismiss_idle(keep=self._warm)

    async def dismiss_idle(self, keep: int) -> None:
        while len(self.idle) > keep:
            process = self.idle.pop(0).process
            process.kill()  # one that has been stopped would never notice its connection close
            await trio.aclose_forcefully(process.channel.stream)


class SharedPool(WorkerPool):
    """Managers take turns on one warm worker, which holds the fingerprints of them all.

    Most scans cost less than starting a process, and each idle one holds memory. A manager that
    has waited briefly in vain gets a passing worker instead, so none depends on another.
    """

    def __init__(self, launcher: Launcher) -> None:
        super().__init__(launcher, warm=1)
        self._turn = trio.Semaphore(1)
        self._in_turn: Worker | None = None
        self._overflow = WorkerPool(launcher, warm=0)

    async def take(self, deadline: Deadline) -> Worker:
        timeout = min(TURN_TIMEOUT, deadline.remaining(trio.current_time()) / 10)
        with trio.move_on_after(timeout) as waiting:
            await self._turn.acquire()
        if waiting.cancelled_caught:
            return await self._overflow.take(deadline)
        try:
            self._in_turn = await super().take(deadline)
        except BaseException:
            self._turn.release()
            raise
        return self._in_turn

    async def release(self, worker: Worker, *, reusable: bool) -> None:
        if worker is self._in_turn:
            self._in_turn = None
            self._turn.release()
            await super().release(worker, reusable=reusable)
        else:
            await self._overflow.release(worker, reusable=reusable)


class FrugalPool(WorkerPool):
    """Stands in for ``SharedPool`` where there is no fork, and each worker is a new interpreter.

    One takes longer to start than ``TURN_TIMEOUT``, so every manager would start its own, and
    each would slow the rest. Here only the first in line starts one, after it has waited as
    long as a start takes. A manager leaves the line when half its time has gone.
    """

    def __init__(self, launcher: Launcher) -> None:
        super().__init__(launcher, warm=1)
        self._line = trio.StrictFIFOLock()
        self._released = trio.Event()
        self._start_time = TURN_TIMEOUT

    async def take(self, deadline: Deadline) -> Worker:
        with trio.move_on_after(deadline.remaining(trio.current_time()) / 2) as waiting:
            await self._line.acquire()
        if waiting.cancelled_caught:
            return await super().take(deadline)
        try:
            if self._at_work and not self.idle:
                self._released = trio.Event()
                with trio.move_on_at(waiting.deadline), trio.move_on_after(self._start_time):
                    await self._released.wait()
            began, starts_one = trio.current_time(), not self.idle
            worker = await super().take(deadline)
            if starts_one:
                self._start_time = max(TURN_TIMEOUT, trio.current_time() - began)
            return worker
        finally:
            self._line.release()

    async def release(self, worker: Worker, *, reusable: bool) -> None:
        self._released.set()
        await super().release(worker, reusable=reusable)


MAX_SENTINELS = 8


class DeadPaths:
    def __init__(self, nursery: trio.Nursery, launcher: Launcher, *, sentinels: bool) -> None:
        self._nursery = nursery
        self._launcher = launcher
        self._sentinels_free = MAX_SENTINELS if sentinels else 0
        self._entries: dict[tuple[str, int], DeadPath] = {}
        self._sentinels: set[Identity] = set()

    def current(self) -> tuple[DeadPath, ...]:
        for sentinel in self._sentinels:
            resume(sentinel)  # a stopped one would never see its place recover
        if self._entries:
            waiting = set(filter(is_running, {each.holder for each in self._entries.values()}))
            self._entries = {k: v for k, v in self._entries.items() if v.holder in waiting}
        return tuple(self._entries.values())

    def add(self, entries: Iterable[DeadPath]) -> None:
        for entry in entries:
            if is_running(entry.holder):
                self._entries[entry.path, entry.mount] = entry

    async def post_sentinels(self, entries: Iterable[DeadPath]) -> None:
        """For places whose worker could be killed, and so is no longer waiting there."""
        for entry in entries:
            known = {(each.path, each.mount) for each in self.current()}
            if (entry.path, entry.mount) not in known and self._sentinels_free:
                await self._nursery.start(self._stand_guard, entry)

    async def _stand_guard(
        self, entry: DeadPath, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED
    ) -> None:
        self._sentinels_free -= 1
        try:
            sentinel = await self._launcher.launch()
        except LaunchError:
            task_status.started()
        else:
            async with sentinel.channel.stream:
                self.add([replace(entry, holder=sentinel.identity, killed=False)])
                self._sentinels.add(sentinel.identity)
                task_status.started()
                with suppress(Disconnected):
                    await sentinel.channel.send(wire.encode(WaitOnPath(entry.path)))
                    await sentinel.channel.receive()  # it says nothing, and exits
                self._sentinels.remove(sentinel.identity)
                sentinel.kill()  # it may be stopped on its way out
        finally:
            self._sentinels_free += 1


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


MAX_HELD = 8
"""While the kernel holds workers of this many of its operations, a manager starts no more."""
REMEMBERED = 16
"""How many answers a worker can vouch for, for each manager that it serves."""
MAX_MEMORY = 1536 << 20
"""A worker that holds more is killed. It is watched from here, since a limit that it set on
itself would pass to every interpreter and program that it starts."""
_MEMORY_INTERVAL = 0.1
_A_DAY = 86_400.0  # JSON has no infinity
_LAUNCH_RETRIES = (0.05, 0.1, 0.2)

_BROKEN = (Disconnected, FramingError, msgspec.DecodeError)


class WorkerCrashed(Explained):
    pass


class _Held(NamedTuple):
    operation: int
    processes: list[Identity]
    on_named_path: bool


class WorkerBackend:
    """Runs each of a manager's operations as a job in a worker from its pool."""

    overflow = 60

    def __init__(
        self,
        spec: ManagerSpec,
        pool: WorkerPool,
        dead_paths: DeadPaths,
        answers: Answers | None,
        slicing: Slicing,
        capacity: int = 4,
    ) -> None:
        self.spec = spec
        self.capacity = capacity
        self.pool = pool
        self._slicing = slicing
        for each in (pool, *slicing.pools):
            each.users += 1
        self.dead_paths = dead_paths
        self.answers = answers
        self.log = StageLog()
        self.busy: set[Worker] = set()
        self.name: str | None = None
        self._held: list[_Held] = []

    async def recall(self, request: Ask) -> Outcome | None:
        if self.answers is None or self.is_held_up() or self.dead_paths.current():
            return None
        began = trio.current_time()
        try:
            known = await self.answers.recall(self._task_for(request), request)
        except TooMany:
            known, self._slicing.is_needed = None, True
        if known:
            self.log.record("scan", "unchanged", trio.current_time() - began)
        return known

    def begin(self, operation: Operation) -> Work:
        if operation.request.errand or not self.spec.built_in:
            return self._job(operation, None)
        return SlicedScan(self._slicing, operation, partial(self._job, operation))

    def _job(self, operation: Operation, slice: Slice | None) -> Work:
        pool = self._slicing.pools[slice.number] if slice else self.pool
        return _WorkerJob(self, operation, self._task_for(operation.request, slice), pool)

    def _task_for(self, request: Ask, slice: Slice | None = None) -> Scan | Errand:
        return request.errand or Scan(self.spec.name, request.key.workspaces, slice)

    def processes(self) -> Sequence[int]:
        idle = (worker for pool in (self.pool, *self._slicing.pools) for worker in pool.idle)
        workers = [*self.busy, *idle]
        return sorted(each.process.identity.pid for each in workers if not each.process.reaped)

    def stages(self) -> Sequence[StageStatistics]:
        return self.log.rows()

    async def aclose(self) -> None:
        for pool in (self.pool, *self._slicing.pools):
            await pool.dismiss_idle(keep=0)

    def note_held(self, held: _Held) -> None:
        self._held.append(held)

    def is_held_up(self) -> bool:
        """A plug-in that blocked outside the reader would only block there again."""
        self._held = [each for each in self._held if any(map(is_running, each.processes))]
        blind = self.spec.plugin is not None and not all(h.on_named_path for h in self._held)
        return blind or len({each.operation for each in self._held}) >= MAX_HELD


class _WorkerJob:
    """One job, as the host sees it. Its worker is used again only if it ended cleanly."""

    def __init__(
        self, backend: WorkerBackend, operation: Operation, task: Scan | Errand, pool: WorkerPool
    ) -> None:
        self._backend = backend
        self._operation = operation
        self._task = task
        self._pool = pool
        is_slice = isinstance(task, Scan) and task.slice is not None
        self._answers = None if is_slice else backend.answers
        self._worker: Worker | None = None
        self._started = False
        self._finished: Finished | None = None
        self._broken = False
        self._held = False
        self._draft = JobDraft()
        self._dead = backend.dead_paths.current()
        self._began = trio.current_time()

    async def run(self) -> Outcome:
        if self._backend.is_held_up():
            self._held = True
            raise ManagerError("the kernel has not yet released its earlier workers")
        worker = await self._acquire()
        key = self._memory_key()
        try:
            self._started = True
            await worker.send(self._start_order(worker, key))
            earlier = worker.remembered.pop(key, None)
            with self._operation.until_closing():
                await self._listen(worker)
            if self._finished is None:
                await worker.send(WrapUp())
                await self._listen(worker)
        except _BROKEN as error:
            self._broken = True
            raise await self._explain_crash(worker, error) from None
        return self._findings(worker, key, earlier)

    async def _acquire(self) -> Worker:
        """A failure to launch is the machine's, and passes, so it does not count as a crash."""
        backoff = Backoff(_LAUNCH_RETRIES)
        while self._worker is None:
            try:
                self._worker = await self._pool.take(self._operation.deadline)
            except LaunchError as error:
                if backoff.next_delay is None:
                    raise ManagerError(str(error), "launch-failed") from None
                await trio.sleep(backoff.next_delay)
                backoff.spend()
        self._backend.busy.add(self._worker)
        return self._worker

    def _memory_key(self) -> int:
        """Callers who differ only in their workspaces can share what is found elsewhere."""
        request = self._operation.request
        if request.errand is not None:
            return hash(request.key.errand)
        rest = wire.encode(msgspec.structs.replace(request.context, workspaces=()))
        return hash((self._backend.spec, rest, self._task))

    def _start_order(self, worker: Worker, key: int) -> Start:
        time_left = self._operation.closing_time - trio.current_time()
        return Start(
            self._task,
            self._operation.request.context,
            self._dead,
            key,
            tuple(worker.remembered),
            self._operation.polling,
            self._backend.spec.plugin,
            time_allowed=min(time_left, _A_DAY),
            paths_wanted=self._answers.paths_wanted if self._answers else 0,
        )

    async def _listen(self, worker: Worker) -> None:
        while self._finished is None:
            message = None
            with trio.move_on_after(_MEMORY_INTERVAL):
                message = await worker.receive()
            if isinstance(message, Finished):
                self._finished = message
            elif private_memory(worker.process.identity.pid) > MAX_MEMORY:
                self._broken = True
                reason = f"its worker took over {MAX_MEMORY >> 20} MiB of memory, and was ended"
                raise ManagerError(reason, "out-of-memory")
            elif isinstance(message, Batch):
                self._draft.add(message)
                self._operation.stream([r for rs in message.sightings.values() for r in rs])

    async def _explain_crash(self, worker: Worker, error: Exception) -> WorkerCrashed:
        if not isinstance(error, Disconnected):
            return WorkerCrashed(f"its worker sent garbage: {error}")
        await wait_until(lambda: worker.process.reaped, STOP_TIMEOUT)
        return WorkerCrashed(f"its worker {describe_exit(worker.process.status)}")

    def _findings(self, worker: Worker, key: int, earlier: Outcome | None) -> Outcome:
        finished = self._finished
        assert finished is not None
        if finished.how == "failed":
            raise ManagerError(finished.error, finished.error_code)
        if finished.how == "stopped":
            raise ManagerError("it stopped of its own accord")
        if finished.how == "too-many":
            raise TooMany
        if finished.how == "unchanged" and earlier is not None:
            findings = earlier
        else:
            findings = self._draft.findings(finished)
        if finished.consulted is not None:
            findings = msgspec.structs.replace(findings, consulted=finished.consulted)
        if finished.repeatable and self._answers:
            self._answers.keep(self._operation.request, findings)
        worker.remembered[key] = findings
        if len(worker.remembered) > REMEMBERED * self._pool.users:
            del worker.remembered[next(iter(worker.remembered))]
        return findings

    async def save(self) -> None:
        if self._worker and self._finished and self._finished.wants_saving:
            self._broken = True  # until it says that it has stopped writing
            with suppress(*_BROKEN), trio.move_on_after(STOP_TIMEOUT):
                await self._worker.send(Save())
                self._broken = not isinstance(await self._worker.receive(), Saved)

    async def end(self) -> Outcome:
        backend, worker = self._backend, self._worker
        if worker is not None:
            if self._started and not (self._finished or self._broken):
                await self._ask_to_stop(worker)
            finished = self._finished
            ended_cleanly = finished is not None and finished.reusable and not self._broken
            reusable = ended_cleanly or not self._started
            if not reusable:
                await self._kill(worker)
            backend.busy.discard(worker)
            await self._pool.release(worker, reusable=reusable)
            how = finished.how if finished else "killed"
            backend.log.record("scan", how, trio.current_time() - self._began)
        if self._finished is None:
            return Outcome("stuck" if self._held else "ok", name=backend.name)
        backend.name = self._finished.name or backend.name
        places = self._finished.undecided
        held_before = any(each.killed and each.path in places for each in self._dead)
        status: Status = "stuck" if self._held or held_before else "ok"
        return Outcome(status, blocked_on=tuple(sorted(places)), name=backend.name)

    async def _ask_to_stop(self, worker: Worker) -> None:
        with suppress(ManagerError, *_BROKEN), trio.move_on_after(STOP_TIMEOUT):
            await worker.send(Stop())
            await self._listen(worker)

    async def _kill(self, worker: Worker) -> None:
        stalled = self._finished.stalled if self._finished else ()
        held = await worker.process.end()
        if held:
            self._held = True
            self._backend.note_held(_Held(self._operation.serial, held, bool(stalled)))
            self._backend.dead_paths.add(
                msgspec.structs.replace(e, holder=held[0]) for e in stalled
            )
        else:
            with trio.move_on_after(KILL_TIMEOUT / 2):
                await self._backend.dead_paths.post_sentinels(stalled)


SCOUT_TIMEOUT = 0.2
"""The longest wait for the scout, for all jobs together. It then has as long again to stop."""


class HeadStart:
    """Hands each of the scout's answers to the first request for that very job.

    All that the scout reads, it reads after the command began, so its answers are fresh.
    """

    paths_wanted = 0

    def __init__(self, nursery: trio.Nursery, scout: Prelude) -> None:
        self._news: dict[bytes, Foreseen] = {}
        self._arrivals: dict[bytes, trio.Event] = {}
        self._listening = trio.CancelScope()
        self._is_over = False
        nursery.start_soon(self._listen, scout, name="scout")

    def keep(self, request: Ask, answer: Outcome) -> None:
        """A command asks nothing twice."""

    async def recall(self, task: Scan | Errand, request: Ask) -> Outcome | None:
        now = trio.current_time()
        key = Foreseen.key_of(task, request.context)
        timeout = min(SCOUT_TIMEOUT, request.deadline.remaining(now) / 10)
        self._listening.deadline = min(self._listening.deadline, now + timeout)
        if not (self._is_over or key in self._news):
            await self._arrivals.setdefault(key, trio.Event()).wait()
        news = self._news.pop(key, None)
        if news and news.is_too_many:
            raise TooMany
        if news is None or news.finished is None:
            return None
        draft = JobDraft()
        for batch in news.batches:
            draft.add(batch)
        return draft.findings(news.finished)

    async def _listen(self, scout: Prelude) -> None:
        """No worker can start until the scout has stopped, so one that does not is killed."""
        try:
            with self._listening:
                return await self._hear(scout)
        finally:
            self._is_over = True
            for arrival in self._arrivals.values():
                arrival.set()
        scout.interrupt()
        with trio.move_on_after(SCOUT_TIMEOUT):
            return await self._hear(scout)
        await scout.abandon()

    async def _hear(self, scout: Prelude) -> None:
        with suppress(Disconnected, FramingError, msgspec.DecodeError):
            while True:
                news = wire.decode(await scout.channel.receive(), Foreseen)
                self._news[news.key] = news
                if news.key in self._arrivals:
                    self._arrivals[news.key].set()
        await trio.aclose_forcefully(scout.channel.stream)
