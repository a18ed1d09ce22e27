"""One external finder, and the ways to put a question to it."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Protocol, TypeVar, TypeVarTuple

import trio

from pyroost.actors.backends.finder import protocol
from pyroost.actors.backends.finder.programs import FinderPrograms
from pyroost.actors.backends.finder.protocol import Lost, Refused
from pyroost.actors.backends.finder.records import Adopted, adopt_records, may_resolve
from pyroost.actors.backends.finder.server import FinderServer
from pyroost.actors.backends.finder.timing import Timer
from pyroost.actors.contracts.errors import DeadlineExceeded
from pyroost.actors.contracts.messages import Ask, Outcome
from pyroost.actors.contracts.reports import StageStatistics
from pyroost.actors.contracts.setup import ManagerSpec
from pyroost.actors.core.stages import StageLog
from pyroost.locators.disk.context import Context
from pyroost.locators.model.record import Environment
from pyroost.supervision.policy.budget import Stages, StageTimeout
from pyroost.supervision.policy.deadline import Deadline
from pyroost.supervision.policy.recovery import Health
from pyroost.supervision.processes.process import Launcher

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

MAX_SERVERS = 4
"""A server answers only callers with the variables that it was started with."""
DISK_TIMEOUT = 2.0
"""How long a path in a record may keep the other records waiting."""


class ErrandRunner(Protocol):
    """The part of the runtime that a finder needs: its records are checked in workers."""

    nursery: trio.Nursery
    launcher: Launcher

    async def run_errand(
        self,
        function: Callable[[Context, *Ts], T],
        *arguments: *Ts,
        context: Context,
        deadline: Deadline,
        timeout: float,
    ) -> Outcome[T]: ...


class ServerSlot:
    """The server for one set of variables, if it is running, and its health, which outlives it."""

    def __init__(self, health: Health) -> None:
        self.health = health
        self.server: FinderServer | None = None

    async def kill_server(self) -> None:
        server, self.server = self.server, None
        if server is not None:
            await server.kill()


class Finder:
    """Owns a finder's processes, with a warm server for each of the last few sets of variables."""

    def __init__(self, spec: ManagerSpec, runtime: ErrandRunner) -> None:
        assert spec.finder is not None
        self.name = spec.name
        self.executable = spec.finder
        self.limits = Stages()
        self.programs = FinderPrograms(spec.finder, runtime.launcher)
        self.log = StageLog()
        self._runtime = runtime
        self._slots: dict[frozenset[tuple[str, str]], ServerSlot] = {}

    async def recall(self, request: Ask) -> None:
        """Nothing can vouch for what another program would say."""

    def processes(self) -> Sequence[int]:
        return self.programs.pids()

    def stages(self) -> Sequence[StageStatistics]:
        return self.log.rows()

    async def aclose(self) -> None:
        while self._slots:
            await self._slots.popitem()[1].kill_server()
        await self.programs.confirm_kills()

    async def resolve(self, path: str, context: Context) -> Environment | None:
        """Ask about one path, with no queue and no budget. ``None`` if there is no answer to have.

        Raises ``DeadlineExceeded`` after its own timeout. Its processes end with it, even if
        it is cancelled. They are its own, since a ``configure`` would silence a refresh.
        """
        if context.variable(protocol.INSIDE_FINDER) or self.programs.held:
            return None
        limit = self.limits.resolve
        deadline = Deadline.after(limit, trio.current_time())
        try:
            resolve = partial(self._resolve, path, context, deadline)
            return await Timer(self.name, self.log, None).run("direct resolve", limit, resolve)
        except (Lost, Refused):
            return None
        except StageTimeout:
            raise DeadlineExceeded(f"{self.name} had no answer within {limit:g} s") from None
        finally:
            await self.programs.confirm_kills()

    async def _resolve(self, path: str, context: Context, deadline: Deadline) -> Environment | None:
        allowed = await self._runtime.run_errand(
            may_resolve, path, context=context, deadline=deadline, timeout=DISK_TIMEOUT
        )
        if not allowed.value:
            return None
        try:
            server = await self.start_server(context.variables)
            try:
                await server.configure(protocol.configuration(context))
                answer = await server.resolve(path)
            finally:
                await server.kill()
        except Lost:
            answer = await self.resolve_by_command(path, context.variables)
        return (await self.adopt([answer], context, deadline, deadline.length)).value[0].environment

    async def slot_for(self, variables: Mapping[str, str]) -> ServerSlot:
        key = frozenset(variables.items())
        slot = self._slots.pop(key) if key in self._slots else ServerSlot(Health(self.limits))
        self._slots[key] = slot  # the least recently used comes first
        if len(self._slots) > MAX_SERVERS:
            await self._slots.pop(next(iter(self._slots))).kill_server()
        return slot

    async def start_server(self, variables: Mapping[str, str]) -> FinderServer:
        program = await self.programs.start(["server"], variables, takes_input=True)
        return FinderServer(program, self.programs, self._runtime.nursery)

    async def resolve_by_command(self, path: str, variables: Mapping[str, str]) -> Any:
        arguments = protocol.resolve_arguments(path)
        return protocol.read_answer(*await self.programs.output_of(arguments, variables))

    async def adopt(
        self, records: list[Any], context: Context, deadline: Deadline, time_left: float
    ) -> Outcome[list[Adopted]]:
        # A worker that is left on a dead path takes time to end, and that must fit too.
        timeout = min(DISK_TIMEOUT, time_left / 3)
        return await self._runtime.run_errand(
            adopt_records, self.name, records, context=context, deadline=deadline, timeout=timeout
        )
