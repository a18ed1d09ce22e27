"""The real aggregator, actors, unions and callers, over fake backends and a fake disk.

The stage checks the guarantees as things happen, and collects what it sees in ``violations``.
An assertion inside a backend would only count as that manager's crash.
"""

from collections import defaultdict, deque
from contextlib import asynccontextmanager
from dataclasses import dataclass
from itertools import count

import trio
from msgspec.structs import replace

from pyroost.actors.caller import SCOPES, Caller
from pyroost.actors.jobs import ManagerSpec, Outcome, Setup
from pyroost.actors.manager import ManagerError
from pyroost.actors.messages import Added, Removed, Resync, Snapshot
from pyroost.actors.runtime import Runtime
from pyroost.locators.disk.context import Context
from pyroost.locators.model.notices import Notice
from pyroost.locators.model.record import MACHINE, WORKSPACE, Environment
from pyroost.supervision.deadlines import GRACE, KILL_TIMEOUT, STOP_TIMEOUT, Deadline

MANAGERS = ("venv", "conda", WORKSPACE)
FOREVER = float("inf")
LONGEST_ENDING = STOP_TIMEOUT + KILL_TIMEOUT


@dataclass(frozen=True)
class Plan:
    """How one piece of work behaves."""

    takes: float = 0.01
    then: str = "finds"
    """Or: finds part, fails, crashes, crashes saving."""
    manner: str = "polite"
    """Or: stubborn (it ignores cancellation), blocking (it holds up the event loop)."""
    ending: float = 0.0
    held: bool = False
    lacks: str = "/far"
    """The place that does not answer, if it finds only part."""

    @property
    def overdue(self):
        """Whether it may take longer to end than a backend is allowed."""
        return self.ending + (self.takes if self.manner == "stubborn" else 0) > LONGEST_ENDING


class Moment(float):
    """The start of a call. Its identity tells that call's requests from others made with it."""


class Call:
    def __init__(self, stage, caller, scope, seconds, fresh):
        self.caller, self.scope, self.fresh = caller, scope, fresh
        self.tick = next(stage.ticks)
        self.deadline = Deadline.after(seconds, Moment(trio.current_time()))
        self.stalled_before = stage.stalled
        self.cancel_scope = trio.CancelScope()
        self.done = trio.Event()
        self.report = None
        self.given_up_at = FOREVER
        self._stage = stage

    def cancel(self):
        self.given_up_at = min(self.given_up_at, self._stage.running_time())
        self.cancel_scope.cancel()

    async def result(self):
        await self.done.wait()
        return self.report

    async def status(self, manager):
        return entry(await self.result(), manager).status


class FakeWork:
    def __init__(self, stage, manager, operation, plan):
        self.stage, self.manager, self.operation, self.plan = stage, manager, operation, plan
        self.key = operation.request.key
        self.number = len(stage.works)
        self.tick = next(stage.ticks)
        self.ended = self.saved = False
        self.findings = None

    @property
    def place(self):
        return self.manager, self.key.caller, self.key.workspaces

    def involves(self, call):
        waiting = [*self.operation.callers, *self.operation.leavers, *self.operation.bystanders]
        return any(request.deadline.start is call.deadline.start for request in waiting)

    async def run(self):
        plan = self.plan
        lacking = [plan.lacks] if plan.then == "finds part" else []
        self.findings = Outcome(
            shelves={w: self.stage.read(self.manager, w, lacking) for w in self.key.workspaces},
            undecided={place: f"no answer from {place}" for place in lacking},
            # So that a report shows which work answered it.
            notices=(Notice("work", str(self.number)),),
        )
        if plan.manner == "blocking":
            self.stage.stall(plan.takes)
        else:
            with trio.CancelScope(shield=plan.manner == "stubborn"):
                await trio.sleep(plan.takes)
        if plan.then == "fails":
            raise ManagerError("no luck")
        if plan.then == "crashes":
            raise RuntimeError("boom")
        return self.findings

    async def save(self):
        self.saved = True
        self.stage.witness_commit(self)
        if self.plan.then == "crashes saving":
            raise RuntimeError("boom")

    async def end(self):
        if self.plan.ending:
            await trio.sleep(self.plan.ending)
        self.stage.expect(not self.ended, "work was ended twice")
        self.ended = True
        return Outcome("stuck" if self.plan.held else "ok")


class FakeBackend:
    capacity = 2
    overflow = 4

    def __init__(self, stage, manager):
        self.stage, self.manager = stage, manager

    async def recall(self, request):
        return None

    def begin(self, operation):
        stage, plans = self.stage, self.stage.plans[self.manager]
        work = FakeWork(stage, self.manager, operation, plans.popleft() if plans else Plan())
        overlaps = any(other.place == work.place for other in stage.unended())
        stage.expect(not overlaps, f"two operations at once for {work.place}")
        stage.works.append(work)
        return work

    def processes(self):
        return ()

    def stages(self):
        return ()

    async def aclose(self):
        pass


class Follower:
    """A subscriber that replays what it is told, and reads only when asked to."""

    def __init__(self, caller):
        self.caller = caller
        self._subscribing = caller.subscribe()
        self.subscription = self._subscribing.__enter__()
        self.sequence = None
        self.records = {}

    async def catch_up(self):
        changes = []
        await wait_for_the_aggregator(self.caller)
        while self.sequence != state(self.caller)[0]:
            changes.append(change := await anext(self.subscription))
            assert isinstance(change, Snapshot) == (self.sequence is None)
            if isinstance(change, Snapshot | Resync):
                self.records = {each.id: each for each in change.environments}
            else:
                assert change.sequence == self.sequence + 1
            if isinstance(change, Added):
                assert change.environment.id not in self.records
                self.records[change.environment.id] = change.environment
            if isinstance(change, Removed):
                assert self.records.pop(change.environment.id) == change.environment
            self.sequence = change.sequence
        assert self.records == {each.id: each for each in state(self.caller)[1]}
        return changes


class Stage(Runtime):
    """A runtime with fake backends, and so with no launcher."""

    def __init__(self, nursery, callers):
        super().__init__(nursery, None, lasting=False)
        self.ticks = count()
        self.stalled = 0.0
        self.plans = defaultdict(deque)
        self.disk = {}
        """(manager, workspace, prefix): (version, the tick at which it appeared)"""
        self.committed = {}
        """(view, manager, workspace): (the number of the latest work, its records' ids)"""
        self.works, self.calls, self.violations = [], [], []
        self._callers = callers
        self._settled_epochs = defaultdict(int)

    def _make_backend(self, spec):
        return FakeBackend(self, spec.name)

    def caller(self, *workspaces, **deadlines):
        context = Context(home="/home", workspaces=workspaces)
        managers = tuple(map(ManagerSpec, MANAGERS))
        return Caller(self, Setup(context=context, managers=managers, deadlines=deadlines))

    def plan(self, manager, *plans):
        self.plans[manager].extend(plans)

    def put(self, manager, prefix, workspace=MACHINE, version="3.12.1"):
        _, born = self.disk.get((manager, workspace, prefix), (None, next(self.ticks)))
        self.disk[manager, workspace, prefix] = version, born

    def delete(self, manager, prefix, workspace=MACHINE):
        self.disk.pop((manager, workspace, prefix), None)

    def read(self, manager, workspace, lacking=()):
        return {
            prefix: Environment(id=prefix, prefix=prefix, manager="venv", version=version)
            for (*place, prefix), (version, _) in self.disk.items()
            if place == [manager, workspace] and not prefix.startswith(tuple(lacking))
        }

    def stall(self, seconds):
        self.stalled += seconds
        trio.lowlevel.current_clock().jump(seconds)

    def running_time(self):
        return trio.current_time() - self.stalled

    def works_of(self, manager):
        return [work for work in self.works if work.manager == manager]

    def unended(self):
        return [work for work in self.works if not work.ended]

    def waiting_calls(self):
        return [call for call in self.calls if not call.done.is_set()]

    def statistics(self, manager):
        return next(each for each in self.aggregator.statistics() if each.name == manager)

    def start(self, caller, scope="all", deadline=10.0, *, fresh=True):
        self.calls.append(call := Call(self, caller, scope, deadline, fresh))
        self._callers.start_soon(self._make, call)
        return call

    async def look(self, *arguments, **options):
        return await self.start(*arguments, **options).result()

    async def configure(self, caller, *workspaces):
        context = replace(caller.context, workspaces=workspaces)
        await caller.configure(replace(caller.setup, context=context))
        self._settled_epochs[caller.id] = caller.epoch

    async def _make(self, call):
        with call.cancel_scope:
            call.report = await call.caller.look(call.scope, call.deadline, fresh=call.fresh)
        call.seconds = trio.current_time() - call.deadline.start
        call.done.set()
        self._witness_return(call)

    def expect(self, condition, violation):
        if not condition:
            self.violations.append(violation)

    def witness_commit(self, work):
        def is_owed_it(call):
            deadline = call.deadline.capped(call.caller.setup.deadlines.get(work.manager))
            # Word of a cancellation takes a few task switches to arrive, but no time.
            wanted = self.running_time() <= call.given_up_at + 1e-6
            return wanted and work.involves(call) and not deadline.expired(trio.current_time())

        view = work.key.caller
        if self.calls:  # a test that makes its calls itself has none for the stage to judge
            owed = any(map(is_owed_it, self.waiting_calls()))
            self.expect(owed, "late write: no caller was left")
        superseded = work.key.epoch < self._settled_epochs[view]
        self.expect(not superseded, "late write: the configuration had changed")
        for workspace, shelf in work.findings.shelves.items():
            number, ids = self.committed.get((view, work.manager, workspace), (-1, set()))
            kept = {id for id in ids if id.startswith(tuple(work.findings.undecided))}
            if number < work.number:
                self.committed[view, work.manager, workspace] = work.number, kept | set(shelf)

    def _witness_return(self, call):
        stalled = self.stalled - call.stalled_before
        self.expect(call.seconds - stalled <= call.deadline.length + GRACE, "it returned late")
        unended = [work for work in self.unended() if work.involves(call)]
        if call.report is None:
            excused = stalled or any(work.plan.overdue for work in self.works)
            self.expect(excused or not unended, "a cancelled call left its work running")
            return
        for work in unended:
            status = entry(call.report, work.manager).status
            self.expect(status == "pending", f"untruthful: {status} while its work was running")
        answering = [self.works[int(number)] for number in call.report.warnings]
        if call.fresh and call.scope in SCOPES:
            self.expect(all(w.tick > call.tick for w in answering), "read before it was asked")
        for manager in call.report.managers:
            looks = [work for work in answering if work.manager == manager.name]
            if manager.status == "ok" and call.scope == "all" and looks:
                self._witness_complete(call, manager.name, min(work.tick for work in looks))

    def _witness_complete(self, call, manager, tick):
        places = (MACHINE, *call.caller.context.workspaces)
        there_all_along = {
            prefix
            for (owner, workspace, prefix), (_, born) in self.disk.items()
            if owner == manager and workspace in places and born < tick
        }
        self.expect(there_all_along <= set(prefixes(call.report)), "ok, but silently short")


@asynccontextmanager
async def open_stage():
    """As with a real runtime, the callers' tasks outlive the actors'."""
    async with trio.open_nursery() as callers, trio.open_nursery() as actors:
        stage = Stage(actors, callers)
        try:
            yield stage
        finally:
            stage.closed = True
            actors.cancel_scope.cancel()
    assert not stage.violations, stage.violations
    assert not stage.unended()


def entry(report, manager):
    return next(each for each in report.managers if each.name == manager)


def prefixes(report):
    return sorted(each.prefix for each in report.environments)


def state(caller):
    """The number of the last change, and the records, as the aggregator holds them."""
    union = caller.runtime.aggregator._unions.get(caller.id)
    return union.state() if union else (0, ())


async def wait_for_the_aggregator(caller):
    """Until it has read its mail. This takes no time, even on a clock that would jump."""
    while caller.runtime.aggregator.inbox._messages:
        await trio.lowlevel.checkpoint()


def known(caller):
    return sorted(each.prefix for each in state(caller)[1])
