"""Random histories against the real actors, on a virtual clock and with varied task order.

Trio runs in guest mode, so that each of Hypothesis's steps can let it run a little further.
``tests.actors.stage`` checks most of the guarantees; what needs a quiet moment is checked here.
"""

from collections import deque
from contextlib import ExitStack
from unittest import mock

import trio
import trio.testing
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from pyroost.actors import messages as changes
from pyroost.actors.caller import SCOPES
from pyroost.locators.model.record import MACHINE, WORKSPACE
from tests.actors.stage import FOREVER, MANAGERS, Follower, Plan, entry, known, open_stage, prefixes

FOLDERS = ("/a", "/b")
STEADY = "venv"
"""This manager never misbehaves, so nothing may cost its answer."""
BACKLOG = 3

callers = st.sampled_from([0, 0, 0, 1])
unsteady = st.sampled_from([WORKSPACE, WORKSPACE, "conda"])
outcomes = st.sampled_from(["finds", "finds", "finds part", "fails", "crashes", "crashes saving"])
plans = st.builds(
    Plan,
    takes=st.sampled_from([0.0, 0.2, 0.95, 1.0, 1.5]),
    then=outcomes,
    manner=st.sampled_from(["polite", "polite", "stubborn", "stubborn", "blocking"]),
    ending=st.sampled_from([0.0, 0.0, 0.05, 0.6, 3.0]),
    held=st.sampled_from([False, False, False, True]),
) | st.builds(Plan, takes=st.just(60.0), ending=st.sampled_from([0.0, 0.6]))
places = st.sampled_from(
    [(STEADY, MACHINE), ("conda", MACHINE), *((WORKSPACE, f) for f in FOLDERS)]
)
names = st.sampled_from(["/near/one", "/near/two", "/far/one"])


class Guest:
    """A Trio run that goes on only inside ``run``."""

    def __init__(self):
        self._ticks, self._orders, self._ending = deque(), deque(), []
        trio.lowlevel.start_guest_run(
            self._main,
            run_sync_soon_threadsafe=self._ticks.append,
            done_callback=self._ending.append,
            host_uses_signal_set_wakeup_fd=True,
            clock=trio.testing.MockClock(autojump_threshold=0),
        )
        self.run(trio.lowlevel.checkpoint)

    async def _main(self):
        async with trio.open_nursery() as self.nursery, open_stage() as self.stage:
            while True:
                while not self._orders:  # never idle, or the clock would jump between steps
                    await trio.lowlevel.checkpoint()
                if self._orders[0] is None:
                    return
                await self._orders[0]()
                self._orders.popleft()

    def run(self, order):
        self._orders.append(order)
        while self._orders and not self._ending:
            if self._ticks:
                self._ticks.popleft()()
        if self._ending:
            self._ending[0].unwrap()

    def close(self):
        if not self._ending:
            self.run(None)


class Contract(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.cleanup = ExitStack()
        self.stage = None

    @initialize(
        task_order=st.random_module(),
        cap=st.sampled_from([{}, {"conda": 0.5}]),
    )
    def open(self, task_order, cap):
        self.cleanup.enter_context(mock.patch.object(changes, "BACKLOG", BACKLOG))
        self.guest = Guest()
        self.cleanup.callback(self.guest.close)
        self.stage = self.guest.stage
        self.callers = [self.stage.caller(*FOLDERS, **cap), self.stage.caller("/a")]
        self.followers = [Follower(self.callers[0])]
        self.configuring = 0
        for folder in FOLDERS:
            self.stage.put(WORKSPACE, f"/far{folder}", folder)

    @rule(place=places, name=names, version=st.sampled_from([None, "3.11.0", "3.12.1"]))
    def change_the_disk(self, place, name, version):
        manager, workspace = place
        if version is None:
            self.stage.delete(manager, name, workspace)
        else:
            self.stage.put(manager, name, workspace, version)

    @rule(
        who=callers,
        scope=st.sampled_from(["all", "all", "project", "/a"]),
        deadline=st.sampled_from([0.001, 0.3, 1.0, 1.05, 5.0, FOREVER]),
        fresh=st.booleans(),
        manager=unsteady,
        behaviour=st.lists(plans, max_size=2),
        ticks=st.sampled_from([0, 3, 12]),
    )
    def call(self, who, scope, deadline, fresh, manager, behaviour, ticks):
        self.stage.plan(manager, *behaviour)
        self.stage.start(self.callers[who], scope, deadline, fresh=fresh)
        self.switch_tasks(ticks)

    @rule(manager=unsteady, times=st.sampled_from([1, 4]))
    def plan_crashes(self, manager, times):
        self.stage.plan(manager, *[Plan(then="crashes")] * times)

    @precondition(lambda self: self.stage.waiting_calls())
    @rule(which=st.integers(0, 3))
    def cancel(self, which):
        calls = self.stage.waiting_calls()
        calls[which % len(calls)].cancel()

    @rule(who=callers, manager=unsteady, then=outcomes, by_cancelling=st.booleans())
    def interrupt_stubborn_work(self, who, manager, then, by_cancelling):
        self.call(who, "all", 5.0, True, manager, [Plan(0.2, then, "stubborn")], 0)
        self.wait(0.05)
        if by_cancelling:
            self.stage.calls[-1].cancel()
        else:
            self.reconfigure(who, ("/c",))

    @rule(who=callers, manager=unsteady)
    def block_the_loop_past_a_deadline(self, who, manager):
        self.call(who, "all", 0.3, True, manager, [Plan(1.0, manner="blocking")], 12)

    @rule(who=callers, others=st.sampled_from([(), ("/b",), ("/b", "/c")]))
    def reconfigure(self, who, others):
        async def configure():
            await self.stage.configure(self.callers[who], "/a", *others)
            self.configuring -= 1

        self.configuring += 1
        self.guest.nursery.start_soon(configure)

    @rule(who=callers)
    def subscribe(self, who):
        self.followers.append(Follower(self.callers[who]))

    @rule(which=st.integers(0, 3))
    def read_changes(self, which):
        self.guest.run(self.followers[which % len(self.followers)].catch_up)

    @rule(ticks=st.integers(1, 6))
    def switch_tasks(self, ticks):
        for _ in range(ticks):
            self.guest.run(trio.lowlevel.checkpoint)

    @rule(seconds=st.sampled_from([0.0, 0.05, 0.2, 0.95, 1.0, 4.0]))
    def wait(self, seconds):
        async def wait():
            await trio.sleep(seconds)
            await trio.testing.wait_all_tasks_blocked()
            self._check_at_rest()

        self.guest.run(wait)

    @invariant()
    def no_guarantee_is_broken(self):
        assert not self.stage.violations, self.stage.violations

        assert all(len(each.subscription._backlog) <= BACKLOG for each in self.followers)

    def _check_at_rest(self):
        stage = self.stage
        if any(work.plan.overdue for work in stage.unended()):
            return
        for caller in self.callers:
            places = (MACHINE, *caller.context.workspaces)
            shelves = [
                (workspace, ids)
                for (view, _, workspace), (_, ids) in stage.committed.items()
                if view == caller.id
            ]
            # Nothing was written but what a commit was seen to write.
            assert set(known(caller)) <= {id for _, ids in shelves for id in ids}
            if caller.epoch == 0:
                assert set(known(caller)) == {id for w, ids in shelves if w in places for id in ids}
        if not (stage.waiting_calls() or self.configuring):
            assert not stage.unended()
            assert all(each.running == each.queued == 0 for each in stage.aggregator.statistics())

    async def _wind_down(self):
        stage = self.stage
        stage.plans.clear()
        await trio.sleep(1000)  # past the rest of an actor that crashed too often
        assert not stage.waiting_calls()
        self._check_at_rest()
        for call in stage.calls:
            if call.report and call.deadline.length >= 0.3 and not stage.stalled:
                assert call.caller.epoch or entry(call.report, STEADY).status == "ok"
        for caller in self.callers:
            report = await stage.look(caller, SCOPES[0])
            places = (MACHINE, *caller.context.workspaces)
            on_disk = {id for m in MANAGERS for place in places for id in stage.read(m, place)}
            assert report.complete
            assert prefixes(report) == sorted(on_disk)
            assert not any(each.stale for each in report.environments)
        for follower in self.followers:
            await follower.catch_up()

    def teardown(self):
        with self.cleanup:
            if self.stage is not None and not self.stage.violations:
                self.guest.run(self._wind_down)


TestContract = Contract.TestCase
# Shrinking a history takes minutes, and the test's time limit would hide the failure.
TestContract.settings = settings(max_examples=150, stateful_step_count=40, phases=[Phase.generate])


def test_task_order_varies_between_examples():
    orders = set()

    async def note(order, number):
        order.append(number)

    @given(st.random_module())
    @settings(max_examples=20)
    def run(_):
        guest, order = Guest(), []
        for number in range(6):
            guest.nursery.start_soon(note, order, number)
        guest.close()
        orders.add(tuple(order))

    run()
    assert len(orders) > 5
