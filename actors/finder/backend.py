"""The backends of an external finder's two actors: one for listings, and one for single paths.

A refresh asks the finder's server for as long as the policy allows, and then its commands.

- A listing counts only when it is whole. Until then, every failure is the manager's.
- From then on nothing can lose it: whatever goes wrong only leaves records unresolved.
- A server outlives the refresh only if it has answered everything that it was asked.
"""

import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import Any, Protocol, TypeVar, TypeVarTuple

import trio
from msgspec.structs import replace

from pyroost.actors.finder import client
from pyroost.actors.finder.client import FinderPrograms, FinderServer, Lost, Refused
from pyroost.actors.finder.worker import Adopted, adopt_records, may_resolve
from pyroost.actors.jobs import ManagerSpec, Outcome
from pyroost.actors.manager import ManagerError, Operation, OutOfTime, Work
from pyroost.actors.messages import Ask
from pyroost.actors.reports import DeadlineExceeded, PyroostError, StageLog, StageStatistics
from pyroost.locators.disk.context import Context
from pyroost.locators.model.notices import Notice
from pyroost.locators.model.record import MACHINE, Environment, Problem, merge
from pyroost.supervision.budget import (
    Budget,
    BudgetExhausted,
    Fault,
    Health,
    Recovery,
    Stages,
    StageTimeout,
    after_failure,
    settle_in_order,
)
from pyroost.supervision.deadlines import Deadline
from pyroost.supervision.errors import describe
from pyroost.supervision.processes.launchers import Launcher
from pyroost.supervision.supervisor import ungrouped

T = TypeVar("T")

logger = logging.getLogger("pyroost")

_OUTCOMES = {StageTimeout: "timeout", Lost: "lost", Refused: "refused"}


class Timer:
    """Runs a finder's stages, each within its own limit and the budget, and logs how they end.

    A stage that the budget or a caller cut short is counted nowhere.
    """

    def __init__(self, name: str, log: StageLog, budget: Callable[[], Budget] | None) -> None:
        self._name = name
        self._log = log
        self._budget = budget
        """Asked anew each time, because a caller with a later deadline may join the work."""

    async def run(self, stage: str, limit: float, job: Callable[[], Awaitable[T]]) -> T:
        """Raises ``StageTimeout`` if it had all of ``limit``, and ``BudgetExhausted`` if not."""
        await trio.lowlevel.checkpoint()  # or a long batch that is refused would hog the loop
        began = trio.current_time()
        outcome = None
        try:
            if self._budget and not self._budget().admits(began):
                raise BudgetExhausted(f"too little time was left to start its {stage}")
            value = await self._limited(stage, limit, began, job)
            outcome = "ok"
            return value
        except (StageTimeout, Lost, Refused) as error:
            outcome = _OUTCOMES[type(error)]
            raise
        finally:
            seconds = trio.current_time() - began
            logger.debug("%s: %s: %s in %.3f s", self._name, stage, outcome or "cut short", seconds)
            if outcome:  # a stage that was cut short says nothing about the finder
                self._log.record(stage, outcome, seconds)

    async def _limited(
        self, stage: str, limit: float, began: float, job: Callable[[], Awaitable[T]]
    ) -> T:
        def grant() -> tuple[float, bool]:
            return self._budget().grant(limit, began) if self._budget else (began + limit, False)

        async def cancel_in_time() -> None:
            while trio.current_time() < (end := grant()[0]):  # noqa: ASYNC110 (it can move)
                await trio.sleep_until(end)
            scope.cancel()

        scope = trio.CancelScope()
        with ungrouped():
            async with trio.open_nursery() as nursery:
                nursery.start_soon(cancel_in_time)
                with scope:
                    value = await job()
                nursery.cancel_scope.cancel()
        if not scope.cancelled_caught:
            return value
        end, clamped = grant()
        if clamped:
            raise BudgetExhausted(f"the time ran out {end - began:.3g} s into its {stage}")
        raise StageTimeout(f"its {stage} had no answer within {limit:g} s")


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
        if context.variable(client.INSIDE_FINDER) or self.programs.held:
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
                await server.configure(client.configuration(context))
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
        arguments = client.resolve_arguments(path)
        return client.read_answer(*await self.programs.output_of(arguments, variables))

    async def adopt(
        self, records: list[Any], context: Context, deadline: Deadline, time_left: float
    ) -> Outcome[list[Adopted]]:
        # A worker that is left on a dead path takes time to end, and that must fit too.
        timeout = min(DISK_TIMEOUT, time_left / 3)
        return await self._runtime.run_errand(
            adopt_records, self.name, records, context=context, deadline=deadline, timeout=timeout
        )


_BATCH_SIZE = 1000
"""Encoding many more at once would hold up the event loop."""

Adopt = Callable[[list[Any]], Awaitable[Outcome[list[Adopted]]]]


class Draft:
    """A finder's listing while its incomplete records are being resolved.

    It can become findings at any moment: a record that is still unresolved is kept as listed.
    """

    def __init__(self, finder: str, adopt: Adopt) -> None:
        self.unresolved: dict[str, str | None] = {}
        """The paths still to be resolved, each with the reason if that was tried in vain."""
        self._finder = finder
        self._adopt = adopt
        self._complete: list[Environment] = []
        self._incomplete: dict[str, tuple[dict[str, Any], Environment]] = {}
        self._answers: dict[str, dict[str, Any]] = {}
        self._adopting = trio.Lock()
        self._undecided: dict[str, str] = {}

    async def take_listing(self, records: list[Any]) -> None:
        for start in range(0, len(records), _BATCH_SIZE):
            batch = records[start : start + _BATCH_SIZE]
            for fields, adopted in zip(batch, await self._checked(batch), strict=True):
                if adopted.environment is None:
                    self._undecided.setdefault(self._finder, adopted.fault or "")
                elif adopted.to_resolve is None:
                    self._complete.append(adopted.environment)
                else:
                    self._incomplete.setdefault(adopted.to_resolve, (fields, adopted.environment))
                    self.unresolved[adopted.to_resolve] = None

    async def take_answer(self, path: str, answer: Any) -> None:
        """Anything but a valid record means that the finder knows no more, and loses nothing."""
        known = answer.items() if isinstance(answer, dict) else ()
        self._answers[path] = self._incomplete[path][0] | {k: v for k, v in known if v is not None}
        # Answers that arrive during one errand share the next.
        async with self._adopting:
            answers, self._answers = self._answers, {}
            checked = await self._checked(list(answers.values())) if answers else []
            for each, adopted in zip(answers, checked, strict=True):
                _, listed = self._incomplete.pop(each)
                self._complete.append(adopted.environment or listed)
                del self.unresolved[each]

    def findings(self, default_reason: str) -> Outcome:
        """``default_reason`` is for the unresolved paths that have no reason of their own."""
        undecided = dict(self._undecided)
        records = list(self._complete)
        for path, (_, record) in self._incomplete.items():
            undecided[path] = reason = (
                f"{path} was not resolved: {self.unresolved[path] or default_reason}"
            )
            if record.version is None and record.problem is None:
                record = replace(record, problem=Problem("unresponsive", reason))
            records.append(record)
        sightings: dict[str, list[Environment]] = {}
        for record in records:
            sightings.setdefault(record.id, []).append(record)
        shelf = {id: merge(each) for id, each in sightings.items()}
        return Outcome(shelves={MACHINE: shelf}, undecided=undecided)

    async def _checked(self, records: list[Any]) -> list[Adopted]:
        outcome = await self._adopt(records)
        for place in outcome.blocked_on:
            self._undecided.setdefault(place, outcome.reason or f"no answer from {place}")
        return outcome.value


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
        if self._context.variable(client.INSIDE_FINDER):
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
        await slot.server.configure(client.configuration(self._context))
        slot.health.note_configured()
        self._configured = True

    async def _refresh(self, server: FinderServer) -> list[Any]:
        records = await self._timer.run("refresh", self._stages.refresh, server.refresh)
        self._slot.health.note_success()
        return records

    async def _find(self) -> list[Any]:
        async def find() -> list[Any]:
            arguments, variables = client.find_arguments(self._context), self._context.variables
            return client.read_listing(*await self._finder.programs.output_of(arguments, variables))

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


class FinderBackend(Finder):
    """Lists environments. The protocol's records name no request, so refreshes take turns."""

    capacity = 1
    overflow = 0

    def begin(self, operation: Operation) -> Work:
        return FinderRefresh(self, operation)


class FinderResolver(Finder):
    """Takes the errand ``resolve_path``, and puts it to the finder instead of a worker."""

    capacity = 8
    overflow = 8

    def begin(self, operation: Operation) -> Work:
        return _Resolution(self, operation.request)


class _Resolution:
    """A job that asks a finder about one path."""

    def __init__(self, finder: Finder, request: Ask) -> None:
        self._finder = finder
        self._request = request

    async def run(self) -> Outcome:
        assert self._request.errand is not None
        path = self._request.errand.arguments[0]
        try:
            record = await self._finder.resolve(path, self._request.context)
        except PyroostError as error:
            raise ManagerError(str(error), error.code) from None
        if record is None:
            raise ManagerError(f"it does not know {path}", "not-an-environment")
        return Outcome(value=record)

    async def save(self) -> None:
        """It has no cache."""

    async def end(self) -> Outcome:
        return Outcome("stuck" if self._finder.programs.held else "ok")
