"""One caller of a runtime, with the calls that every host is built on."""

import math
import os
from collections import deque
from collections.abc import Awaitable, Callable, Container, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from itertools import count
from typing import TypeVar, TypeVarTuple

import trio
from msgspec.structs import replace

from pyroost.actors.jobs import Invocation, ManagerSpec, Outcome, Setup
from pyroost.actors.messages import (
    Announce,
    Ask,
    Configure,
    Key,
    Look,
    Settled,
    Subscribe,
    Subscription,
)
from pyroost.actors.reports import DeadlineExceeded, PyroostError, Report
from pyroost.actors.runtime import BACKGROUND_DEADLINE, ERRANDS, RESOLVER, OnProgress, Runtime
from pyroost.actors.worker.errands import resolve_path
from pyroost.locators.disk.context import Context, Run
from pyroost.locators.disk.fingerprint import Signatures
from pyroost.locators.model.record import (
    CLAIMED,
    MACHINE,
    SCRIPT,
    WORKSPACE,
    Environment,
    Selection,
    is_within,
)
from pyroost.supervision.deadlines import Deadline, check_seconds
from pyroost.supervision.supervisor import Backoff, ungrouped

__all__ = ["SCOPES", "Caller", "OnProgress", "open_caller", "starting_now"]

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

SCOPES = ("all", "global", "project")
SCRIPT_RETRIES = (1.0, 5.0, 30.0)

MAX_BATCH = 250
"""So that a worker's memory, and what a stall makes it repeat, do not grow with the machine."""
_MAX_LANES = 8
_TURN_TIMEOUT = 0.5
"""A batch that takes longer may be waiting on a dead place, so the next starts beside it."""

_ids = count(1)


class Caller:
    """Someone with a home, a PATH and settings: a roost, a command, or a client of the daemon.

    It owns its setup, and sends that with each order. Its records are kept by the actors, apart
    from those of other callers. Its *epoch* counts the changes to its context: work that began
    in an earlier one is ended and discarded, and the calls that wanted it ask again.
    """

    def __init__(self, runtime: Runtime, setup: Setup) -> None:
        self.runtime = runtime
        self.id = next(_ids)
        self.epoch = 0
        self.closed = False
        self._setup = setup
        self._looked = trio.Event()
        self._reconfigured = trio.Event()
        self._shared_tasks: dict[object, tuple[trio.CancelScope, int]] = {}
        self._first_script_look = trio.CancelScope()
        scripts = [spec for spec in setup.managers if _is(spec, SCRIPT)]
        if runtime.lasting and scripts:
            looking = partial(self._look_at_scripts, scripts)
            runtime.start_supervised("the first look at scripts", looking, self._first_script_look)

    @property
    def setup(self) -> Setup:
        return self._setup

    @property
    def context(self) -> Context:
        return self._setup.context

    def now(self) -> float:
        """The time on the clock that deadlines are set by."""
        return trio.current_time()

    def deadline_after(self, seconds: float) -> Deadline:
        return Deadline.after(seconds, self.now())

    def until(self, deadline: Deadline) -> AbstractContextManager[object]:
        """Cancel the block at the deadline, and carry on after it."""
        return trio.move_on_at(deadline.end)

    async def gather(self, *calls: Callable[[], Awaitable[T]]) -> list[T]:
        """Make these calls at once, and return their results in order.

        If one raises, the others are cancelled and its exception comes out as itself.
        """
        results: dict[int, T] = {}

        async def run(number: int) -> None:
            results[number] = await calls[number]()

        with ungrouped():
            async with trio.open_nursery() as nursery:
                for number in range(len(calls)):
                    nursery.start_soon(run, number)
        return [results[number] for number in range(len(calls))]

    async def in_batches(
        self,
        work: Callable[[tuple[T, ...]], Awaitable[Iterable[T] | None]],
        items: Sequence[T],
        deadline: Deadline,
        *,
        least: int,
        most: int = MAX_BATCH,
    ) -> None:
        """Call ``work`` with ``least`` to ``most`` items at a time, while there is time.

        ``work`` keeps its own results, and may return further items. An item without a result was
        not reached by the deadline. Batches shrink towards the end, so the workers end together.
        """
        lanes = min(max(os.cpu_count() or 1, 2), _MAX_LANES)
        turns, workers = trio.Semaphore(lanes), trio.Semaphore(2 * _MAX_LANES)

        waiting = deque(items)
        running, any_ended = 0, trio.Event()

        async def run(batch: tuple[T, ...], ended: trio.Event) -> None:
            nonlocal running
            with suppress(DeadlineExceeded):
                waiting.extend(await work(batch) or ())
            running -= 1
            ended.set()
            any_ended.set()
            workers.release()

        async def pass_on_turn(ended: trio.Event) -> None:
            with trio.move_on_after(_TURN_TIMEOUT):
                await ended.wait()
            turns.release()

        with ungrouped():
            async with trio.open_nursery() as nursery:
                while waiting or running:
                    if not waiting:
                        any_ended = trio.Event()
                        await any_ended.wait()
                        continue
                    await turns.acquire()
                    await workers.acquire()
                    if self.now() >= deadline.closing_time:
                        break
                    size = min(max(least, len(waiting) // (lanes * 2)), most, len(waiting))
                    running, ended = running + 1, trio.Event()
                    nursery.start_soon(run, tuple(waiting.popleft() for _ in range(size)), ended)
                    nursery.start_soon(pass_on_turn, ended)

    async def look(
        self, scope: str, deadline: Deadline, *, fresh: bool, on_progress: OnProgress = None
    ) -> Report:
        """``scope`` is one of ``SCOPES``, or the absolute path of a folder in a workspace.

        With ``fresh``, nothing in the report was read before this call.
        """
        return (await self.settle(scope, deadline, fresh=fresh, on_progress=on_progress)).report

    async def settle(
        self,
        scope: str,
        deadline: Deadline,
        *,
        fresh: bool,
        on_progress: OnProgress = None,
        workspaces: tuple[str, ...] | None = None,
        without: Container[str] = (),
    ) -> Settled:
        """Like ``look``, with all that the aggregator says.

        ``workspaces`` narrows the walk, and the managers named in ``without`` are not asked.
        """
        if fresh and scope == "all" and SCRIPT not in without:
            self._first_script_look.cancel()
        while True:
            walked = self._workspaces_for(scope) if workspaces is None else workspaces
            managers = [
                spec
                for spec in self._setup.managers
                if spec.name not in without and (scope == "all" or not _is(spec, SCRIPT))
            ]
            # Refreshing one project leaves alone what the other managers know.
            afresh = [spec for spec in managers if scope in SCOPES or _is(spec, WORKSPACE)]
            look = self._plan_look(
                managers,
                walked,
                deadline,
                afresh if fresh else (),
                streaming=on_progress is not None,
            )
            settled = await self._look(replace(look, scope=scope), on_progress)
            is_over = self.closed or self.runtime.closed or deadline.expired(trio.current_time())
            if is_over or not settled.superseded:
                return settled

    async def ask_managers(
        self, managers: Iterable[ManagerSpec], deadline: Deadline, *, fresh: bool
    ) -> Report:
        """A report of these managers alone. Without ``fresh``, it is what they last found."""
        asked = list(managers)
        look = self._plan_look(asked, self.context.searched, deadline, asked)
        return (await self._look(look if fresh else replace(look, skipped=frozenset(asked)))).report

    async def poll(self, manager: ManagerSpec) -> Signatures | None:
        """Have one manager look again, for the subscribers' sake. Return what it consulted."""
        deadline = self.deadline_after(BACKGROUND_DEADLINE)
        look = self._plan_look([manager], self.context.searched, deadline, [manager], polling=True)
        settled = await self._look(look)
        return {} if look.skipped else settled.consulted

    async def poll_errand(
        self, function: Callable[[Context, *Ts], object], *arguments: *Ts
    ) -> Signatures | None:
        """The same for an errand, whose answer others then find ready."""
        deadline = self.deadline_after(BACKGROUND_DEADLINE)
        outcome = await self.runtime.run_errand(
            function, *arguments, context=self.context, deadline=deadline, polling=True
        )
        self._note_look()
        return outcome.consulted

    async def reconfigured(self) -> None:
        """Wait until the context changes, or this caller closes."""
        await self._reconfigured.wait()

    async def looked(self) -> None:
        """Wait until the next look or poll has settled."""
        await self._looked.wait()

    async def read(
        self,
        function: Callable[[Context, *Ts], T],
        *arguments: *Ts,
        deadline: Deadline,
        timeout: float = math.inf,
        cached: bool = True,
        context: Context | None = None,
        manager: ManagerSpec = ERRANDS,
    ) -> Outcome[T]:
        """Run ``function(context, *arguments)`` in a worker, as an errand.

        The outcome has its value, its notices, and the places that it had to do without.
        It stops waiting for those after ``timeout``. Without ``cached``, it is run even if
        nothing that it read has changed. ``context`` stands in for this caller's own.
        A function that calls a plug-in's code has to name that plug-in as its ``manager``.
        """
        return await self.runtime.run_errand(
            function,
            *arguments,
            context=context or self.context,
            deadline=deadline,
            timeout=timeout,
            cached=cached,
            manager=manager,
        )

    async def resolve(self, path: str, run: Run, deadline: Deadline) -> Environment:
        """Describe one path. External finders are asked about what we cannot identify."""

        async def ask(resolver: ManagerSpec) -> Environment:
            outcome = await self.runtime.run_errand(
                resolve_path,
                path,
                run,
                context=self.context,
                deadline=deadline,
                manager=resolver,
                fresh=False,
            )
            return outcome.value

        try:
            return await ask(RESOLVER)
        except DeadlineExceeded as error:
            raise DeadlineExceeded(f"could not resolve {path}: {error}") from None
        except PyroostError:
            for spec in self._setup.managers:
                if spec.finder is not None and run != "never":
                    with suppress(PyroostError):
                        return await ask(replace(spec, name=f"{spec.name} resolver", resolver=True))
            raise

    async def configure(self, setup: Setup) -> None:
        """Take on a setup with the same managers.

        It takes effect before the first checkpoint, so a change that is made from the present
        setup cannot lose another. Once this returns, no work of an earlier context commits.
        """
        self.check_open()
        assert setup.managers == self._setup.managers
        if setup.context != self.context:
            self.epoch += 1
            self._reconfigured.set()
            self._reconfigured = trio.Event()
        self._setup = setup
        await self.runtime.call(Configure(self.id, self.epoch, setup))

    @contextmanager
    def subscribe(self) -> Iterator[Subscription]:
        self.check_open()
        subscription = Subscription()
        self.runtime.aggregator.inbox.post(Subscribe(self.id, self._setup, subscription))
        try:
            yield subscription
        finally:
            subscription.close()

    def announce(self, workspace: str, selection: Selection) -> None:
        self.runtime.aggregator.inbox.post(Announce(self.id, workspace, selection))

    @contextmanager
    def sharing(self, work: Callable[["Caller"], Awaitable[None]]) -> Iterator[None]:
        """Run ``work`` in the background once, from the first such block until the last ends.

        If it crashes it is started again, and nobody else is disturbed.
        """
        scope, users = self._shared_tasks.get(work) or (trio.CancelScope(), 0)
        self._shared_tasks[work] = scope, users + 1
        if not users:
            self.runtime.start_supervised("watching", partial(work, self), scope)
        try:
            yield
        finally:
            _, users = self._shared_tasks.pop(work)
            if users > 1:
                self._shared_tasks[work] = scope, users - 1
            else:
                scope.cancel()

    async def aclose(self) -> None:
        """Give up this caller's collections, in a runtime that goes on."""
        self._first_script_look.cancel()
        if not (self.closed or self.runtime.closed):
            self.closed = True
            self._reconfigured.set()
            self.epoch += 1
            await self.runtime.call(Configure(self.id, self.epoch, self._setup, closing=True))

    def _plan_look(
        self,
        managers: Sequence[ManagerSpec],
        workspaces: tuple[str, ...],
        deadline: Deadline,
        afresh: Container[ManagerSpec],
        *,
        polling: bool = False,
        streaming: bool = False,
    ) -> Look:
        """One ``Ask`` for each manager, in this epoch. Only the walk is given ``workspaces``."""
        context = replace(self.context, workspaces=self.context.searched)
        asks, skipped = [], set()
        for spec in managers:
            shelves: tuple[str, ...] = (MACHINE, CLAIMED) if spec.plugin else (MACHINE,)
            if _is(spec, WORKSPACE):
                shelves = workspaces
            if not (shelves and spec.has_places):
                skipped.add(spec)
            own = deadline.capped(self._setup.deadlines.get(spec.name))
            ask = Ask(
                manager=spec,
                key=Key(self.id, self.epoch, shelves),
                context=context,
                deadline=own,
                closing_time=own.closing_time,
                fresh=spec in afresh,
                polling=polling,
                streaming=streaming,
            )
            asks.append(ask)
        return Look(
            caller=self.id,
            setup=self._setup,
            asks=tuple(asks),
            skipped=frozenset(skipped),
            deadline=deadline,
            polling=polling,
            streaming=streaming,
        )

    async def _look(self, look: Look, on_progress: OnProgress = None) -> Settled:
        await trio.lowlevel.checkpoint_if_cancelled()
        self.check_open()
        settled = await self.runtime.call(look, on_progress)
        assert isinstance(settled, Settled)
        if len(look.skipped) < len(look.asks):
            self._note_look()
        return settled

    def _note_look(self) -> None:
        self._looked.set()
        self._looked = trio.Event()

    async def _look_at_scripts(self, managers: list[ManagerSpec]) -> None:
        """The script manager's first look in a lasting host.

        An editor that starts beside us may be in the middle of a build. So a look that met a
        lock, a passing fault or a changing folder is repeated, a few times at most.
        """
        backoff = Backoff(SCRIPT_RETRIES)
        while True:
            deadline = self.deadline_after(BACKGROUND_DEADLINE)
            # Being fresh, it shares no scan that has begun, but gets the one that follows.
            look = self._plan_look(managers, (), deadline, managers)
            with suppress(PyroostError):
                settled = await self._look(look)
                if settled.report.complete and not settled.unsettled:
                    return
            if backoff.next_delay is None:
                return
            await trio.sleep(backoff.next_delay)
            backoff.spend()

    def check_open(self) -> None:
        """Raises ``trio.ClosedResourceError`` if this caller or its runtime has closed."""
        if self.closed or self.runtime.closed:
            raise trio.ClosedResourceError("the roost has been closed")

    def _workspaces_for(self, scope: str) -> tuple[str, ...]:
        has_roots = scope not in ("project", "global")
        workspaces = self.context.searched if has_roots else self.context.workspaces
        if scope in SCOPES:
            return workspaces
        holders = [workspace for workspace in workspaces if is_within(scope, workspace)]
        if not holders:
            known = ", ".join(SCOPES)
            raise PyroostError(f"the scope {scope} is not in a workspace, nor one of {known}")
        return (max(holders, key=len),)


def starting_now(seconds: float) -> Deadline:
    """The deadline of a request that a host has just accepted. Raises ``ValueError``."""
    return Deadline.after(check_seconds(seconds), trio.current_time())


async def open_caller(runtime: Runtime, invocation: Invocation, deadline: Deadline) -> Caller:
    """Read a caller's settings, and start its managers."""
    caller = Caller(runtime, await runtime.prepare(invocation, deadline))
    await caller.configure(caller.setup)
    return caller


def _is(spec: ManagerSpec, name: str) -> bool:
    return spec.name == name and spec.built_in
