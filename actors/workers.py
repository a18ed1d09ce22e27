"""The backend of every manager but a finder: start a job, hear it out, and end it for certain."""

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import msgspec
import trio
from msgspec.structs import replace

from pyroost.actors.dead_paths import DeadPaths
from pyroost.actors.freshness import MAX_PATHS, Answers
from pyroost.actors.jobs import (
    Batch,
    Finished,
    ManagerSpec,
    Outcome,
    Save,
    Saved,
    Scan,
    Start,
    Stop,
    WrapUp,
)
from pyroost.actors.manager import ManagerError, Operation, Work
from pyroost.actors.messages import Ask
from pyroost.actors.pools import Worker, WorkerPool
from pyroost.actors.reports import StageLog, StageStatistics, Status
from pyroost.locators.model.record import WORKSPACE, Environment
from pyroost.supervision import wire
from pyroost.supervision.deadlines import KILL_TIMEOUT, STOP_TIMEOUT
from pyroost.supervision.errors import Explained
from pyroost.supervision.processes.launchers import (
    LaunchError,
    describe_exit,
    wait_until,
)
from pyroost.supervision.processes.tree import Identity, is_running, private_memory
from pyroost.supervision.rpc import Disconnected
from pyroost.supervision.supervisor import Backoff
from pyroost.supervision.wire import FramingError

MAX_HELD = 8
"""While the kernel holds this many of its workers, a manager starts no more."""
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
    """A worker died in the middle of a job, or sent what is no message."""


class _Held(NamedTuple):
    """What the kernel has not released of a worker that was killed."""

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
        capacity: int,
    ) -> None:
        self.spec = spec
        self.capacity = capacity
        self.pool = pool
        pool.users += 1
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
        known = await self.answers.recall(request)
        if known:
            self.log.record("scan", "unchanged", trio.current_time() - began)
        return known

    def begin(self, operation: Operation) -> Work:
        return _WorkerJob(self, operation)

    def processes(self) -> Sequence[int]:
        workers = [*self.busy, *self.pool.idle]
        return sorted(each.process.identity.pid for each in workers if not each.process.reaped)

    def stages(self) -> Sequence[StageStatistics]:
        return self.log.rows()

    async def aclose(self) -> None:
        await self.pool.dismiss_idle(keep=0)

    def note_held(self, held: _Held) -> None:
        self._held.append(held)

    def is_held_up(self) -> bool:
        """A plug-in that blocked outside the reader would only block there again."""
        self._held = [each for each in self._held if any(map(is_running, each.processes))]
        blind = self.spec.plugin is not None and not all(h.on_named_path for h in self._held)
        return blind or len(self._held) >= MAX_HELD


class _Draft:
    """A job's records as they arrive from its worker, and what they come to."""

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
            projects=finished.projects,
            unsettled=finished.unsettled,
            value=finished.value,
        )


class _WorkerJob:
    """One job, as the host sees it. Its worker is used again only if it ended cleanly."""

    def __init__(self, backend: WorkerBackend, operation: Operation) -> None:
        self._backend = backend
        self._operation = operation
        request = operation.request
        self._task = request.errand or Scan(backend.spec.name, request.key.workspaces)
        self._pool = backend.pool
        self._answers = backend.answers
        self._worker: Worker | None = None
        self._started = False
        self._finished: Finished | None = None
        self._broken = False
        self._held = False
        self._draft = _Draft()
        self._dead = backend.dead_paths.current()
        self._began = trio.current_time()
        # On Windows no fingerprint is reliable, so no piece could be kept.
        self._in_pieces = self._answers is not None and os.name != "nt"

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
                if isinstance(self._task, Scan):
                    self._worker = await self._pool.take(self._operation.deadline)
                else:  # a command asks for several errands at once only to have them side by side
                    self._worker = await self._pool.take_at_once()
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
        rest = wire.encode(replace(request.context, workspaces=()))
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
            paths_wanted=MAX_PATHS if self._answers else 0,
            in_pieces=self._in_pieces,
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
        if finished.how == "unchanged" and earlier is not None:
            findings = earlier
        else:
            findings = self._draft.findings(finished)
        if finished.consulted is not None:
            findings = replace(findings, consulted=finished.consulted)
        if finished.repeatable and self._answers:
            request, shared = self._operation.request, finished.for_any_workspaces
            self._answers.keep(request, findings, for_any_workspaces=shared)
        worker.remembered.limit = REMEMBERED * self._pool.users
        worker.remembered[key] = findings
        worker.unshared = {each for each in worker.unshared - {key} if each in worker.remembered}
        is_small = findings.consulted is not None and len(findings.consulted) <= MAX_PATHS
        is_walk = self._in_pieces and self._backend.spec.name == WORKSPACE
        is_unfinished = is_walk and bool(finished.undecided)  # the next one gets further
        if is_unfinished or (finished.repeatable and not is_small):
            worker.unshared.add(key)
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
            self._backend.note_held(_Held(held, bool(stalled)))
            stalled = tuple(replace(each, holder=held[0]) for each in stalled)
        with trio.move_on_after(KILL_TIMEOUT / 2):
            await self._backend.dead_paths.add(stalled, needing_sentinels=not held)
