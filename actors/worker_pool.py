"""Workers between jobs: kept warm for one manager, or passed round among several."""

import trio

from pyroost.actors.jobs import FromWorker, ToWorker
from pyroost.actors.source import Findings
from pyroost.supervision import codec
from pyroost.supervision.deadline import Deadline
from pyroost.supervision.process import Launcher, Process
from pyroost.supervision.tree import resume

TURN_PATIENCE = 0.15
"""The longest wait for a turn, so that a slow manager costs the others no more than this."""


class Worker:
    def __init__(self, process: Process) -> None:
        self.process = process
        self.remembered: dict[int, Findings] = {}
        """The answers for which the worker holds a fingerprint, oldest first."""

    async def send(self, order: ToWorker) -> None:
        await self.process.channel.send(codec.encode(order))

    async def receive(self) -> FromWorker:
        message: FromWorker = codec.decode(await self.process.channel.receive(), FromWorker)
        return message


class WorkerPool:
    """Keeps ``warm`` workers. Others last only until none is at work."""

    def __init__(self, launcher: Launcher, warm: int) -> None:
        self.idle: list[Worker] = []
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
        while len(self.idle) > keep:  # each exits when this closes, and the launcher sees to that
            process = self.idle.pop(0).process
            resume(process.identity)  # a stopped one would never notice
            await trio.aclose_forcefully(process.channel.stream)


class SharedPool(WorkerPool):
    """Managers take turns on a few workers, since starting one costs more than most scans.

    One that has waited briefly in vain gets a further worker, so none depends on another.
    """

    def __init__(self, launcher: Launcher, size: int) -> None:
        super().__init__(launcher, warm=size)
        self._turns = trio.Semaphore(size)
        self._in_turn: set[Worker] = set()

    async def take(self, deadline: Deadline) -> Worker:
        patience = min(TURN_PATIENCE, deadline.remaining(trio.current_time()) / 10)
        with trio.move_on_after(patience) as waiting:
            await self._turns.acquire()
        if waiting.cancelled_caught:
            return await super().take(deadline)
        try:
            worker = await super().take(deadline)
        except BaseException:
            self._turns.release()
            raise
        self._in_turn.add(worker)
        return worker

    async def release(self, worker: Worker, *, reusable: bool) -> None:
        if worker in self._in_turn:
            self._in_turn.remove(worker)
            self._turns.release()
        await super().release(worker, reusable=reusable)
