"""One refresh of a finder: its server for as long as the policy allows, then its commands.

- A listing counts only when it is whole. Until then, every failure is the manager's.
- From then on nothing can lose it: whatever goes wrong only leaves records unresolved.
- A server outlives the refresh only if it has answered everything that it was asked.
"""

import logging
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeVar

import trio

from pyroost.actors.backends.finder import protocol
from pyroost.actors.backends.finder.draft import Draft
from pyroost.actors.backends.finder.finder import Finder, ServerSlot
from pyroost.actors.backends.finder.protocol import Lost, Refused
from pyroost.actors.backends.finder.records import Adopted
from pyroost.actors.backends.finder.server import FinderServer
from pyroost.actors.backends.finder.timing import Timer
from pyroost.actors.contracts.errors import DeadlineExceeded, PyroostError
from pyroost.actors.contracts.messages import Outcome
from pyroost.actors.core.backend import ManagerError, Operation, OutOfTime
from pyroost.locators.model.notices import Notice
from pyroost.supervision.policy.budget import Budget, BudgetExhausted, StageTimeout
from pyroost.supervision.policy.deadline import Deadline
from pyroost.supervision.policy.errors import describe
from pyroost.supervision.policy.recovery import Fault, Health, Recovery, after_failure
from pyroost.supervision.policy.settlement import settle_in_order

T = TypeVar("T")

logger = logging.getLogger("pyroost")

COMMANDS_AT_ONCE = 4
REQUESTS_AT_ONCE = 64

_FAILURES = (BudgetExhausted, StageTimeout, Lost, Refused)


class FinderRefresh:
    """One operation on a finder: get its listing, then resolve the incomplete records.

    Both halves go to the server while ``after_failure`` allows it. Once one has fallen back
    to the commands, the rest of the operation stays with them.
    """

    def __init__(self, finder: Finder, operation: Operation) -> None:
        self._finder = finder
        self._operation = operation
        self._context = operation.request.context
        self._stages = finder.limits
        self._timer = Timer(finder.name, finder.log, self._budget)
        self._draft = Draft(finder.executable, self._adopt)
        self._slot = ServerSlot(Health(finder.limits))
        self._configured = False
        self._retried = False
        self._fell_back_because: str | None = None
        self._listed = False
        self._committed = False

    async def run(self) -> Outcome:
        if self._context.variable(protocol.INSIDE_FINDER):
            message = f"skipped {self._finder.name}: this is a finder already"
            return Outcome(notices=(Notice("finder-skipped", message),))
        if self._finder.programs.held:
            raise ManagerError("the kernel has not yet released its earlier processes")
        self._slot = await self._finder.slot_for(self._context.variables)
        try:
            await self._draft.take_listing(await self._with_recovery(self._refresh, self._find))
        except (BudgetExhausted, DeadlineExceeded) as error:
            raise OutOfTime(self._explain(error)) from None
        except (*_FAILURES, PyroostError) as error:
            raise ManagerError(self._explain(error)) from None
        self._listed = True
        reason = "the time ran out"
        if self._draft.unresolved:
            try:
                with self._operation.until_closing():
                    await self._with_recovery(self._resolve_by_server, self._resolve_by_command)
            except _FAILURES as error:
                reason = describe(error)
        return self._draft.findings(reason)

    async def save(self) -> None:
        self._committed = True

    async def end(self) -> Outcome:
        # A slow configure gets its second chance only if no report depends on its having ended.
        allowed = "configure" if self._committed else None
        if self._slot.server and not await self._slot.server.falls_idle(except_for=allowed):
            await self._slot.kill_server()  # which is no fault of its own, and so costs no restart
        await self._finder.programs.confirm_kills()
        held = self._finder.programs.held
        return Outcome("stuck", blocked_on=(self._finder.executable,)) if held else Outcome()

    def _budget(self) -> Budget:
        budget = Budget.within(self._operation.deadline, self._stages)
        return budget.until_closing() if self._listed else budget

    def _explain(self, error: Exception) -> str:
        if self._fell_back_because is None:
            return describe(error)
        return f"as a server, {self._fell_back_because}; as a command, {describe(error)}"

    async def _with_recovery(
        self,
        by_server: Callable[[FinderServer], Awaitable[T]],
        by_command: Callable[[], Awaitable[T]],
    ) -> T:
        health = self._slot.health
        while self._fell_back_because is None:
            if (backoff := health.backoff(trio.current_time())) is None:
                self._fell_back_because = "it failed too often to be restarted"
                break
            try:
                await self._back_off(backoff)
                if not self._configured:
                    await self._timer.run("configure", health.configure_limit, self._configure)
                assert self._slot.server is not None
                return await by_server(self._slot.server)
            except _FAILURES as error:
                step = await self._recover(error)
                if step is Recovery.GIVE_UP:
                    raise
                if step is Recovery.FALL_BACK:
                    self._fell_back_because = describe(error)
        return await by_command()

    async def _recover(self, error: Exception) -> Recovery:
        health, now = self._slot.health, trio.current_time()
        fault = self._fault_of(error)
        health.note_fault(fault, now)
        step = after_failure(fault, self._budget(), health, now, retried=self._retried)
        logger.debug("%s: %s; will %s", self._finder.name, describe(error), step.value)
        self._retried |= step is Recovery.RETRY
        self._configured = False
        if health.down:
            await self._slot.kill_server()
        return step

    def _fault_of(self, error: Exception) -> Fault:
        match error:
            case BudgetExhausted():
                return Fault.BUDGET
            case StageTimeout():
                return Fault.REFRESH_TIMEOUT if self._configured else Fault.CONFIGURE_TIMEOUT
            case Lost():
                return Fault.LOST
        return Fault.REFUSED

    async def _back_off(self, backoff: float) -> None:
        """The stage that follows checks the budget again, before anything is spawned."""
        if backoff:
            budget = self._budget()
            seconds = min(budget.scaled(backoff), budget.remaining(trio.current_time()))
            await trio.sleep(seconds)
            logger.debug("%s: backed off for %.3f s", self._finder.name, seconds)

    async def _configure(self) -> None:
        """Sent for every refresh, since that is when a finder expands its patterns."""
        slot = self._slot
        if slot.server is None:
            began, stage = trio.current_time(), "restart" if slot.health.down else "start"
            try:
                slot.server = await self._finder.start_server(self._context.variables)
            except Lost:  # it took its keeper with it, but it did spawn
                slot.health.note_spawn()
                raise
            slot.health.note_spawn()
            self._finder.log.record(stage, "ok", trio.current_time() - began)
        await slot.server.configure(protocol.configuration(self._context))
        slot.health.note_configured()
        self._configured = True

    async def _refresh(self, server: FinderServer) -> list[Any]:
        records = await self._timer.run("refresh", self._stages.refresh, server.refresh)
        self._slot.health.note_success()
        return records

    async def _find(self) -> list[Any]:
        async def find() -> list[Any]:
            arguments, variables = protocol.find_arguments(self._context), self._context.variables
            return protocol.read_listing(
                *await self._finder.programs.output_of(arguments, variables)
            )

        return await self._timer.run("fallback", self._stages.fallback, find)

    async def _resolve_by_server(self, server: FinderServer) -> None:
        async def resolve(path: str) -> Any:
            answer = await server.resolve(path)
            self._slot.health.note_success()
            return answer

        for error in (await self._resolve_each("resolve", resolve, REQUESTS_AT_ONCE)).values():
            if isinstance(error, Lost):
                raise error

    async def _resolve_by_command(self) -> None:
        resolve = partial(self._finder.resolve_by_command, variables=self._context.variables)
        errors = await self._resolve_each("fallback resolve", resolve, COMMANDS_AT_ONCE)
        self._draft.unresolved.update((path, describe(error)) for path, error in errors.items())

    async def _resolve_each(
        self, stage: str, resolve: Callable[[str], Awaitable[Any]], at_once: int
    ) -> dict[str, Lost]:
        """Return the paths whose process was lost. They alone are worth another try."""
        draft = self._draft
        paths = [path for path, reason in draft.unresolved.items() if reason is None]
        lost: dict[str, Lost] = {}

        async def complete(path: str) -> None:
            try:
                answer = await self._timer.run(stage, self._stages.resolve, partial(resolve, path))
            except Refused:
                answer = None
            await draft.take_answer(path, answer)

        def on_settled(index: int, error: Exception | None) -> None:
            if isinstance(error, Lost):
                lost[paths[index]] = error
            elif error is not None and paths[index] in draft.unresolved:
                draft.unresolved[paths[index]] = describe(error)

        jobs = [partial(complete, path) for path in paths]
        await settle_in_order(jobs, on_settled=on_settled, at_once=at_once)
        return lost

    async def _adopt(self, records: list[Any]) -> Outcome[list[Adopted]]:
        now = trio.current_time()
        # The operation's own scope follows its callers, so this need hold only the budget.
        deadline = Deadline(now, self._operation.deadline.start + self._stages.budget)
        time_left = self._budget().remaining(now)
        return await self._finder.adopt(records, self._context, deadline, time_left)
