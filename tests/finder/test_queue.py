"""The expiring queue, alone and as the manager actor uses it."""

import math

import pytest
import trio
from trio.testing import wait_all_tasks_blocked

from pyroost.supervision.deadlines import Deadline, ExpiringQueue
from tests.finder.simulation import MUTE, simulate


def queue_of(*entries):
    queue = ExpiringQueue()
    for key, item, end in entries:
        queue.put(key, item, Deadline(0, end))
    return queue


@pytest.mark.parametrize(("now", "expired"), [(4.999, False), (5, True), (5.001, True)])
def test_an_entry_is_taken_before_its_deadline_and_expires_from_then_on(now, expired):
    assert queue_of(("k", "a", 5)).take(now) == ([] if expired else ["a"])


def test_an_entry_without_a_deadline_waits():
    queue = queue_of(("k", "a", math.inf))
    assert queue.take(1e18) == ["a"]


def test_keys_take_turns_and_equal_ones_leave_together():
    queue = queue_of(("k", "a", 5), ("l", "b", 5), ("k", "c", 5))
    assert [queue.take(0) for _ in range(3)] == [["a", "c"], ["b"], []]


def test_an_expired_or_busy_entry_holds_up_no_other():
    queue = queue_of(("k", "late", 1), ("busy", "b", 5), ("l", "c", 5), ("l", "late too", 1))
    assert queue.take(1, busy={"busy"}) == ["c"]
    assert queue.withdraw(lambda item: True) == ["late", "b", "late too"]


@pytest.mark.parametrize(
    "leave",
    [lambda q: q.take(0), lambda q: q.withdraw(lambda item: True)],
)
def test_an_entry_leaves_exactly_once(leave):
    queue = queue_of(("k", "a", 5))
    assert leave(queue) == ["a"]
    assert queue.take(0) + queue.withdraw(lambda item: True) == []


async def behind_another(world, seconds, meanwhile=None):
    """The report of a request that is queued behind another caller's."""
    async with trio.open_nursery() as nursery:
        nursery.start_soon(world.look)
        await wait_all_tasks_blocked()
        if meanwhile:
            nursery.start_soon(meanwhile)
        return await world.look(seconds, caller=world.open_caller())


@pytest.mark.parametrize(("seconds", "ran"), [(21.1, True), (20, False), (19.9, False)])
async def test_a_request_still_queued_at_its_deadline_never_runs(autojump_clock, seconds, ran):
    async with simulate(refresh=[20, 0]) as world:
        report = await behind_another(world, seconds)
        assert (report.status, report.elapsed) == ("ok" if ran else "omitted", min(seconds, 20))
        assert world.times("configure") == ([0, 20] if ran else [0])


@pytest.mark.parametrize(("stall", "ran"), [(8, True), (10, False)])
async def test_a_stalled_loop_runs_nothing_past_its_deadline(autojump_clock, stall, ran):
    async with simulate(refresh=[5, 0]) as world:
        begin = world.backend.begin
        begun = []
        world.backend.begin = lambda operation: begun.append(operation) or begin(operation)

        async def stall_the_loop():
            await wait_all_tasks_blocked()
            autojump_clock.jump(stall)

        report = await behind_another(world, 10, stall_the_loop)
        assert (report.status, len(begun)) == ("ok" if ran else "omitted", 1 + ran)


async def test_a_request_without_a_deadline_waits_and_its_wait_is_part_of_its_budget(
    autojump_clock,
):
    async with simulate(refresh=[MUTE], find=[100, MUTE]) as world:
        report = await behind_another(world, math.inf)
        assert world.times("refresh") == [0, 31, 163]
        assert (report.status, report.elapsed) == ("omitted", 275)


async def test_a_request_that_has_expired_at_enqueue_strands_nothing(autojump_clock):
    async with simulate() as world:
        assert (await world.look(0)).status == "omitted"
        [statistics] = world.aggregator.statistics()
        assert (statistics.running, statistics.queued, world.processes) == (0, 0, [])
        assert (await world.look(1)).status == "ok"


async def test_each_request_is_answered_exactly_once(autojump_clock):
    async with simulate(refresh=[2]) as world:
        answered = []
        receive = world.aggregator._handle

        def note(message):
            answered.extend(getattr(message, "tickets", ()))
            receive(message)

        world.aggregator._handle = note
        async with trio.open_nursery() as nursery:
            for seconds in range(1, 21):
                nursery.start_soon(lambda s=seconds: world.look(s, caller=world.open_caller()))
        await trio.sleep(30)
        assert len(answered) == len(set(answered)) == 20
