"""The start-up pass and its retries: the real actors, over a fake disk and a virtual clock."""

from contextlib import asynccontextmanager
from functools import partial

import pytest
import trio

from pyroost.actors.caller import Caller
from pyroost.actors.jobs import ManagerSpec, Outcome, Setup
from pyroost.actors.manager import ManagerError
from pyroost.actors.runtime import Runtime
from pyroost.locators.disk.context import Context
from pyroost.locators.model.record import MACHINE, Environment
from pyroost.supervision.deadlines import Deadline
from tests.actors.stage import state

RECORD = Environment(id="a", prefix="/cache/a", manager="script", kind="script")
CLEAN = Outcome(shelves={MACHINE: {"a": RECORD}})
LOCKED = Outcome(undecided={"/cache/a": "/cache/a is locked"})
CHANGED = Outcome(unsettled=True)
FAILS = None
AN_HOUR = 3600


class Cache:
    """A source whose scans give these results in turn, and then the last for ever."""

    capacity = 2
    overflow = 0

    def __init__(self, *results, takes=0):
        self.results, self.takes = list(results), takes
        self.scanned_at = []

    async def recall(self, request):
        return None

    def begin(self, operation):
        return self

    async def run(self):
        self.scanned_at.append(round(trio.current_time(), 3))
        result = self.results.pop(0) if len(self.results) > 1 else self.results[0]
        await trio.sleep(self.takes)
        if result is FAILS:
            raise ManagerError("no luck")
        return result

    async def end(self):
        return Outcome()

    async def save(self):
        pass

    async def aclose(self):
        pass


@asynccontextmanager
async def open_caller(cache, *, lasting=False, managers=("script",)):
    class Scripted(Runtime):
        def _make_backend(self, spec):
            return cache

    async with trio.open_nursery() as nursery:
        runtime = Scripted(nursery, None, lasting=lasting)
        yield Caller(
            runtime, Setup(context=Context(home="/"), managers=(*map(ManagerSpec, managers),))
        )
        nursery.cancel_scope.cancel()


async def refresh(caller):
    return await caller.look("all", Deadline.after(10, trio.current_time()), fresh=True)


def published(caller):
    return list(state(caller)[1])


@pytest.mark.parametrize(
    ("results", "times"),
    [
        ([CLEAN], [0]),
        ([CHANGED, CLEAN], [0, 1]),
        ([LOCKED, FAILS, CLEAN], [0, 1, 6]),
        ([LOCKED], [0, 1, 6, 36]),
        ([FAILS], [0, 1, 6, 36]),
        ([CHANGED], [0, 1, 6, 36]),
    ],
)
async def test_it_retries_after_1_5_and_30_seconds_while_in_doubt_and_then_stops(
    autojump_clock, results, times
):
    async with open_caller(cache := Cache(*results), lasting=True) as caller:
        await trio.sleep(AN_HOUR)
        assert cache.scanned_at == times
        assert published(caller) == ([RECORD] if results[-1] is CLEAN else [])


async def test_without_the_manager_there_is_no_scan(autojump_clock):
    async with open_caller(cache := Cache(LOCKED), managers=["venv"], lasting=True):
        await trio.sleep(AN_HOUR)
        assert cache.scanned_at == []


async def test_it_may_be_cancelled_before_it_runs(autojump_clock):
    async with open_caller(cache := Cache(CLEAN), lasting=True) as caller:
        await caller.aclose()
        await trio.sleep(AN_HOUR)
        assert cache.scanned_at == []


async def test_refreshes_that_come_during_a_scan_share_the_next(autojump_clock):
    async with open_caller(cache := Cache(CLEAN, takes=2)) as caller, trio.open_nursery() as calls:
        for _ in range(5):
            calls.start_soon(refresh, caller)
            await trio.sleep(0.1)
    assert cache.scanned_at == [0, 2]


@pytest.mark.parametrize(("follow_up", "times"), [(CLEAN, [0, 2]), (CHANGED, [0, 2, 5])])
async def test_a_pass_that_meets_a_refresh_gets_one_follow_up_which_it_judges(
    autojump_clock, follow_up, times
):
    async with open_caller(cache := Cache(LOCKED, follow_up, CLEAN, takes=2)) as caller:
        deadline = Deadline.after(10, trio.current_time())
        asking = partial(caller.ask_managers, caller.setup.managers, deadline, fresh=True)
        caller.runtime.nursery.start_soon(asking)
        await trio.sleep(1)
        await caller._look_at_scripts(caller.setup.managers)
        await trio.sleep(AN_HOUR)
        assert cache.scanned_at == times


async def test_a_lasting_host_starts_it_without_waiting_for_it(autojump_clock):
    async with open_caller(cache := Cache(CLEAN, takes=2), lasting=True) as caller:
        assert (cache.scanned_at, published(caller)) == ([], [])
        await trio.sleep(AN_HOUR)
        assert (cache.scanned_at, published(caller)) == ([0], [RECORD])


async def test_a_host_that_asks_once_has_no_start_up_pass(autojump_clock):
    async with open_caller(cache := Cache(CLEAN)):
        await trio.sleep(AN_HOUR)
        assert cache.scanned_at == []


async def test_an_explicit_refresh_cancels_the_retries_and_schedules_nothing(autojump_clock):
    async with open_caller(cache := Cache(LOCKED), lasting=True) as caller:
        await trio.sleep(3)
        assert not (await refresh(caller)).complete
        await trio.sleep(AN_HOUR)
        assert cache.scanned_at == [0, 1, 3]


async def test_closing_cancels_the_timers(autojump_clock):
    async with open_caller(cache := Cache(LOCKED), lasting=True) as caller:
        await trio.sleep(3)
        await caller.aclose()
        await trio.sleep(AN_HOUR)
        assert cache.scanned_at == [0, 1]


async def test_a_scan_in_flight_at_closing_publishes_nothing(autojump_clock):
    async with open_caller(cache := Cache(CLEAN, takes=2), lasting=True) as caller:
        await trio.sleep(1)
        await caller.aclose()
        await trio.sleep(AN_HOUR)
        assert (cache.scanned_at, published(caller)) == ([0], [])
