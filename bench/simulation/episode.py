"""An episode: a new runtime, a storm of operations, and then a calm in which all must agree."""

import math
import traceback
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from itertools import accumulate, count
from random import Random
from unittest import mock

import trio
import trio.testing
from msgspec.structs import replace

from bench.simulation.disk import FOLDERS, MANAGERS, Disk, seen_from
from bench.simulation.stage import Stage
from bench.simulation.witness import AMPLE, Breach, Call, Replay, Witness
from bench.simulation.work import HEALTHY, count_edits
from pyroost.actors import messages as changes
from pyroost.actors.caller import Caller
from pyroost.actors.change.messages import Order
from pyroost.actors.jobs import ManagerSpec, Setup
from pyroost.actors.reports import PyroostError, Report
from pyroost.features.watching import stay_current
from pyroost.locators.disk.context import Context
from pyroost.locators.model.plan import Plan
from pyroost.supervision.errors import describe

OPERATIONS = 500
"""In one episode: few enough to read its trace."""
_CLIENTS = 32
_LAWLESS_SHARE = 0.2
"""Of episodes in which backends may block the event loop, or end later than they must."""
_BACKLOG = 4
"""So short that slow subscribers do fall behind."""
_DEADLINES = (0.001, 0.01, 0.1, 0.3, 0.3, 1.0, 1.0, 1.05, 3.0, AMPLE)
_DELAYS = (0.0, 0.0, 0.01, 0.05, 0.1, 0.3, 1.0)
_RECOVERY = 100.0
"""Longer than any work hangs, and shorter than the check that a deaf watcher would be saved by."""
_REST = 301.0
"""Longer than a manager that crashed too often is left alone."""
_ETERNITY = 10_000.0


def play(seed: int, number: int, operations: int = OPERATIONS, *, trace: bool = False) -> Witness:
    """The same arguments give the same history."""
    dice = Random(f"{seed}/{number}")
    # Trio shuffles the tasks that are ready. Its own pytest plug-in seeds that in the same way.
    schedule = {"_ALLOW_DETERMINISTIC_SCHEDULING": True, "_r": Random(dice.random())}
    witness = Witness(Disk(), lawless=dice.random() < _LAWLESS_SHARE, trace=trace)
    try:
        with (
            mock.patch.multiple("trio._core._run", **schedule),
            mock.patch.object(changes, "BACKLOG", _BACKLOG),
        ):
            trio.run(_play, dice, operations, witness, clock=_new_clock())
    except Exception as error:
        witness.breaches.append(Breach("errors", math.nan, describe(error.__cause__ or error)))
        if trace:
            traceback.print_exc()
    return witness


def _new_clock() -> trio.testing.MockClock:
    """Nothing outside can wake a task, so a wait that has no deadline would last for ever."""

    def time_until(deadline: float) -> float:
        if deadline == math.inf and next(waits) > 100:  # Trio's own ending needs a few
            raise RuntimeError("every task waits for another, and none can be cancelled")
        return sound(deadline)

    clock, waits = trio.testing.MockClock(autojump_threshold=0), count()
    sound, clock.deadline_to_sleep_time = clock.deadline_to_sleep_time, time_until
    return clock


async def _play(dice: Random, operations: int, witness: Witness) -> None:
    # As with a real runtime, the callers' tasks outlive the actors'.
    async with trio.open_nursery() as clients, trio.open_nursery() as actors:
        stage, over = Stage(actors, dice, witness), trio.Event()
        clients.start_soon(Episode(stage, operations).run, over)
        with trio.move_on_after(_ETERNITY):
            await over.wait()
        if not over.is_set():
            witness.breach("bounded", "a call never returned")
        stage.closed = True
        clients.cancel_scope.cancel()


class Episode:
    def __init__(self, stage: Stage, operations: int) -> None:
        self._stage = stage
        self._dice = stage.dice
        self._witness = stage.witness
        self._operations = iter(range(operations))
        self._numbers = count()
        self._callers = [self._new_caller(home) for home in (HEALTHY, "/home/a", "/home/b")]
        self._aggregator_crashed_at = -math.inf
        mix: dict[Callable[[Caller], Awaitable[None]], int] = {
            self._refresh: 370,
            self._environments: 340,
            self._errand: 190,
            self._subscribe: 35,
            self._configure: 25,
            self._change: 35,
            self._replace_caller: 5,
        }
        self._deeds, self._weights = list(mix), list(accumulate(mix.values()))

    def _new_caller(self, home: str) -> Caller:
        context = Context(home=home, workspaces=FOLDERS[: self._dice.randint(1, 2)])
        caps = {"conda": 0.3} if home != HEALTHY and self._dice.random() < 0.3 else {}
        managers = tuple(map(ManagerSpec, MANAGERS))
        return Caller(self._stage, Setup(context=context, managers=managers, deadlines=caps))

    async def run(self, over: trio.Event) -> None:
        # Nobody refreshes for the watcher, so all that it learns comes of watching.
        watcher, listener = Replay(self._new_caller("/home/watcher")), Replay(self._callers[0])
        async with trio.open_nursery() as subscribers:
            subscribers.start_soon(self._follow, watcher, True)
            subscribers.start_soon(self._follow, listener, False)
            async with trio.open_nursery() as storm:
                for _ in range(_CLIENTS):
                    storm.start_soon(self._client)
            await self._calm(watcher, listener)
            subscribers.cancel_scope.cancel()
        for caller in (watcher.caller, *self._callers):
            await caller.aclose()
        await self._judge_leftovers()
        over.set()

    async def _client(self) -> None:
        dice = self._dice
        for _ in self._operations:
            if delay := dice.choice(_DELAYS):
                await trio.sleep(delay)
            self._disturb()
            [deed] = dice.choices(self._deeds, cum_weights=self._weights)
            caller = dice.choice(self._callers)
            self._witness.note("operations", (deed.__name__, caller.context.home))
            try:
                await deed(caller)
            except trio.ClosedResourceError:
                if not caller.closed:
                    raise

    def _disturb(self) -> None:
        """These are not counted as operations."""
        stage, chance = self._stage, self._dice.random()
        if chance < 0.15:
            stage.disk.change(self._dice)
            self._witness.note("edits of the disk")
        elif chance < 0.155 and stage.disk.watching:
            mishap = self._dice.choice(["overflows", "meets its limit", "blocks", "dies"])
            stage.disk.watching.suffer(mishap)
            self._witness.note("mishaps of the watching process", mishap)
        elif chance > 0.998:
            self._aggregator_crashed_at = trio.current_time()
            stage.crash_the_aggregator()
            self._witness.note("crashes of the aggregator")

    # The operations.

    async def _refresh(self, caller: Caller, *, fresh: bool = True) -> None:
        scope = self._dice.choice(["all", "all", "all", "project", FOLDERS[0]])
        await self._look(self._new_call(caller), scope, fresh)

    async def _environments(self, caller: Caller) -> None:
        await self._refresh(caller, fresh=False)

    def _new_call(self, caller: Caller) -> Call:
        dice = self._dice
        patience = dice.choice(_DELAYS) if dice.random() < 0.15 else math.inf
        return Call(self._witness, caller, dice.choice(_DEADLINES), patience)

    async def _look(self, call: Call, scope: str, fresh: bool) -> Report | None:
        report = None
        try:
            with trio.move_on_at(call.cancelled_at):
                report = await call.caller.look(scope, call.deadline, fresh=fresh)
        except PyroostError as error:
            if not self._met_a_crash(call):
                self._witness.breach("errors", str(error))
        self._witness.call_returns(call, report)
        if report:
            self._witness.judge_report(call, report, whole=scope == "all", fresh=fresh)
        return report

    def _met_a_crash(self, call: Call) -> bool:
        """Whether the aggregator's crash may fail it. Each such crash takes up to a second."""
        return self._aggregator_crashed_at > call.deadline.start - 3

    async def _errand(self, caller: Caller) -> None:
        call, question = self._new_call(caller), self._dice.randrange(2)
        try:
            with trio.move_on_at(call.cancelled_at):
                outcome = await caller.read(count_edits, question, deadline=call.deadline)
                if outcome.value < call.edits:
                    self._witness.breach("fresh", "an errand read before it was asked")
        except PyroostError as error:
            is_safe = caller.context.home == HEALTHY and call.deadline.length >= AMPLE
            if is_safe and not (self._met_a_crash(call) or self._witness.lawless):
                self._witness.breach("independent", f"another caller's fault cost this: {error}")
        self._witness.call_returns(call, None)

    async def _subscribe(self, caller: Caller) -> None:
        with trio.move_on_after(self._dice.choice(_DELAYS)):
            await self._follow(Replay(caller), self._dice.random() < 0.2)

    async def _follow(self, replay: Replay, watch: bool) -> None:
        caller, pause = replay.caller, self._dice.choice([0.0, 0.0, 0.3])
        watching = caller.sharing(stay_current) if watch else nullcontext()
        with caller.subscribe() as subscription, watching:
            async for change in subscription:
                self._witness.judge_change(replay, change)
                if pause:
                    await trio.sleep(pause)

    async def _configure(self, caller: Caller) -> None:
        workspaces = (FOLDERS[0], *self._dice.sample(FOLDERS[1:], self._dice.randrange(3)))
        context = replace(caller.context, workspaces=workspaces)
        epoch = caller.epoch + (context != caller.context)
        await caller.configure(replace(caller.setup, context=context))
        settled = self._witness.settled_epochs
        settled[caller.id] = max(settled[caller.id], epoch)

    async def _replace_caller(self, _: Caller) -> None:
        """As the daemon does when it forgets a context."""
        caller, self._callers[-1] = self._callers[-1], self._new_caller("/home/b")
        await caller.aclose()
        self._witness.settled_epochs[caller.id] = caller.epoch

    async def _change(self, caller: Caller) -> None:
        actor, breach, results = self._stage.change_actor, self._witness.breach, None
        prefixes = [f"/changed/{next(self._numbers)}" for _ in range(self._dice.randint(1, 2))]
        plans = tuple(Plan(action="remove", prefix=prefix) for prefix in prefixes)
        with trio.move_on_after(self._dice.choice([*_DELAYS, math.inf, math.inf, math.inf])):
            results = await actor.apply(Order(plans, caller.context, {}), None)
        if results is not None:
            said = [(each.prefix, each.status == "done") for each in results]
            if said != [(prefix, prefix in actor.changed) for prefix in prefixes]:
                breach("at most once", f"the results {said} are not what happened")
        for prefix in prefixes:
            if prefix in actor.in_hand:
                breach("at most once", f"{prefix} was answered for while it was being changed")
            if actor.attempts.pop(prefix, 0) > 1:
                breach("at most once", f"the change to {prefix} was tried again")

    # The calm.

    async def _calm(self, watcher: Replay, listener: Replay) -> None:
        stage, breach = self._stage, self._witness.breach
        stage.trouble = 0.0
        await self._judge_watching(watcher)
        await watcher.caller.aclose()
        await trio.sleep(_REST)
        for warm in self._callers:
            cold = Caller(stage, warm.setup)
            reports = [
                await self._look(Call(self._witness, each, AMPLE, math.inf), "all", True)
                for each in (warm, cold)
            ]
            await cold.aclose()
            if not all(report and report.complete for report in reports):
                breach("errors", "a manager did not come back in the calm")
            elif reports[0].environments != reports[1].environments:
                breach("deterministic", "an old caller's report differs from a new one's")
        await trio.sleep(10)
        if listener.records != seen_from(listener.caller.context.workspaces, stage.disk.shelves):
            breach("streams", "a subscriber's records did not come to equal the report")

    async def _judge_watching(self, watcher: Replay) -> None:
        """It must be current soon, unless its own crashes may have earned a manager a rest."""
        stage, caller = self._stage, watcher.caller
        truth, began = seen_from(caller.context.workspaces, stage.disk.shelves), trio.current_time()
        patience = _RECOVERY + _REST * (caller.id in self._witness.crashers)
        while watcher.records != truth:
            if trio.current_time() - began > patience:
                return self._witness.breach("watching", "a watcher did not catch up with the disk")
            await trio.sleep(5)

    async def _judge_leftovers(self) -> None:
        stage, breach = self._stage, self._witness.breach
        await trio.sleep(10)
        aggregator = stage.aggregator
        if stage.change_actor.attempts:
            breach("at most once", "a change began after it had been answered for")
        if self._witness.running or any(m.running or m.queued for m in aggregator.statistics()):
            breach("leaks", "work was left with no caller")
        if aggregator._unions or aggregator._calls or aggregator._tickets:
            breach("leaks", "the aggregator remembers callers that have closed")
        causes = [each.last_crash for each in aggregator.statistics()]
        if stage.watcher.helper.supervisor.cause != "TooSlowError":  # as when its process blocks
            causes.append(stage.watcher.helper.supervisor.cause)
        for cause in (*causes, aggregator.supervisor.cause):
            if cause not in (None, "Planned"):
                breach("errors", f"an actor crashed by itself: {cause}")
