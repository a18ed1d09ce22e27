"""What the watcher and the checker have in common: each is an actor in front of one process."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import trio

from pyroost.actors.contracts.jobs import Become, name_of
from pyroost.actors.contracts.reports import ManagerStatistics
from pyroost.supervision.policy.supervisor import Child, RestartPolicy, Supervisor
from pyroost.supervision.processes.process import Launcher, Process
from pyroost.supervision.wire import codec
from pyroost.supervision.wire.channel import Channel

ANSWER_TIMEOUT = 5.0
"""A process that takes longer over one order is blocked or stopped, and is replaced."""


class Helper:
    """The supervisor and the process of such an actor. Neither starts until it is needed."""

    def __init__(self, name: str, nursery: trio.Nursery, launcher: Launcher) -> None:
        self.supervisor = Supervisor(RestartPolicy(rest=30.0))
        self._name = name
        self._nursery = nursery
        self._launcher = launcher
        self._is_started = False
        self._process: Process | None = None

    def start_once(self, actor: Child) -> None:
        if not self._is_started:
            self._is_started = True
            self._nursery.start_soon(self.supervisor.supervise, actor, name=self._name)

    def statistics(self) -> list[ManagerStatistics]:
        life = self.supervisor.state, self.supervisor.restarts, self.supervisor.cause
        processes = (self._process.identity.pid,) if self._process else ()
        row = ManagerStatistics(self._name, *life, 0, 0, processes, ())
        return [row] if self._is_started else []

    def kill(self) -> None:
        if self._process:
            self._process.kill()

    @asynccontextmanager
    async def open_process(
        self, serve: Callable[[int, int, object], None]
    ) -> AsyncIterator[Channel]:
        """A worker that has become ``serve``. It is killed when the block ends."""
        process = self._process = await self._launcher.launch()
        try:
            with trio.fail_after(ANSWER_TIMEOUT):
                await process.channel.send(codec.encode(Become(name_of(serve))))
                await process.channel.receive()  # until then, the worker would swallow our orders
            yield process.channel
        finally:
            self._process = None
            process.kill()
            await trio.aclose_forcefully(process.channel.stream)
