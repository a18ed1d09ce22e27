"""Workers between jobs: kept warm for one manager, or passed round among several."""

import trio

from pyroost.actors.jobs import FromWorker, Outcome, ToWorker
from pyroost.supervision import wire
from pyroost.supervision.deadlines import Deadline
from pyroost.supervision.processes.launchers import (
    Launcher,
    Process,
)
from pyroost.supervision.processes.tree import private_memory
from pyroost.supervision.recent import RecentlyUsed

TURN_TIMEOUT = 0.15
"""What a slow job costs the next in line, unless starting a worker takes longer."""
IDLE_TIMEOUT = 3.0
"""How long a lasting host keeps a warm worker that nobody uses."""
MAX_GROWTH = 8 << 20
"""What a worker may have gained in memory, and still count as lean."""


class Worker:
    """A worker process, as the host sees it."""

    def __init__(self, process: Process) -> None:
        self.process = process
        self.remembered = RecentlyUsed[int, Outcome](limit=0)
        """The answers for which the worker holds a fingerprint. Its jobs set the limit."""
        self.unshared: set[int] = set()
        """Those of them for which the checker cannot vouch, so that only this worker can."""
        self.idle_since = 0.0
        self._first_size = private_memory(process.identity.pid)

    @property
    def is_lean(self) -> bool:
        return private_memory(self.process.identity.pid) <= self._first_size + MAX_GROWTH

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
        self._rested = trio.Event()

    async def take(self, deadline: Deadline) -> Worker:
        """Raises ``LaunchError``. Whoever gets a worker must ``release`` it."""
        return await self.take_at_once()

    async def take_at_once(self) -> Worker:
        """The same, without waiting for a turn."""
        while self.idle and self.idle[-1].process.reaped:  # dying while idle is no crash
            await trio.aclose_forcefully(self.idle.pop().process.channel.stream)
        worker = self.idle.pop() if self.idle else Worker(await self._launcher.launch())
        self._at_work += 1
        return worker

    async def release(self, worker: Worker, *, reusable: bool) -> None:
        self._at_work -= 1
        if reusable:
            worker.idle_since = trio.current_time()
            self.idle.append(worker)
            # The last is used first and dismissed last, so it is the one that would be missed most.
            self.idle.sort(key=lambda each: len(each.unshared))
        self._rested.set()
        if not self._at_work:
            await self.dismiss_idle(keep=self._warm)

    async def retire_when_idle(self, *, keep_lean: bool = False) -> None:
        """Give back the warm workers' memory. One stays if it spares a large scan next time."""
        while True:
            await self._rested.wait()
            self._rested = trio.Event()
            await trio.sleep(IDLE_TIMEOUT)
            unused = [w for w in self.idle if w.idle_since + IDLE_TIMEOUT <= trio.current_time()]
            last = unused[-1] if unused and unused[-1] is self.idle[-1] else None
            if last and not last.process.reaped and (last.unshared or (keep_lean and last.is_lean)):
                unused.pop()
            await self._dismiss(unused)

    async def dismiss_idle(self, keep: int) -> None:
        await self._dismiss(self.idle[: max(0, len(self.idle) - keep)])

    async def _dismiss(self, workers: list[Worker]) -> None:
        for worker in workers:
            self.idle.remove(worker)
            worker.process.kill()  # one that has been stopped would not notice its connection close
        with trio.CancelScope(shield=True):  # none of these waits
            for worker in workers:
                await trio.aclose_forcefully(worker.process.channel.stream)


class SharedPool(WorkerPool):
    """Jobs take turns on one worker, until one of them holds up the rest.

    Most jobs cost less than starting a process, and on a busy machine each start would slow all
    the others. So only the first in line starts one, and only if no job has ended for as long as
    a start takes. Any job leaves the line when half its time has gone, so none depends on another.
    """

    def __init__(self, launcher: Launcher, warm: int = 1) -> None:
        super().__init__(launcher, warm)
        self._line = trio.StrictFIFOLock()
        self._released = trio.Event()
        self._start_time = TURN_TIMEOUT

    async def take(self, deadline: Deadline) -> Worker:
        time_left = deadline.remaining(trio.current_time())
        with trio.move_on_after(time_left / 2) as waiting:
            await self._line.acquire()
        if waiting.cancelled_caught:
            return await self.take_at_once()
        try:
            if self._at_work and not self.idle:
                self._released = trio.Event()
                patience = min(self._start_time, time_left / 10)
                with trio.move_on_at(waiting.deadline), trio.move_on_after(patience):
                    await self._released.wait()
            began, starts_one = trio.current_time(), not self.idle
            worker = await self.take_at_once()
            if starts_one:
                self._start_time = max(TURN_TIMEOUT, trio.current_time() - began)
            return worker
        finally:
            self._line.release()

    async def release(self, worker: Worker, *, reusable: bool) -> None:
        self._released.set()
        await super().release(worker, reusable=reusable)
