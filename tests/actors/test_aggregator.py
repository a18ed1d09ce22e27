"""The aggregator is an actor like the others: it may crash, and its supervisor restarts it."""

import pytest
import trio

from pyroost import Added, PyroostError, Removed, Resync, Snapshot
from pyroost.actors.aggregator import POLICY
from pyroost.actors.union import Union
from pyroost.features.watching import stay_current
from pyroost.supervision.deadlines import GRACE, Deadline
from tests.actors.stage import FOREVER, Follower, Plan, known, open_stage, prefixes


@pytest.fixture
def crashes(monkeypatch):
    """For each item in this list, the aggregator crashes half-way through applying a change."""
    planned, publish = [], Union._publish

    def crash_or_publish(*arguments):
        if planned:
            raise planned.pop()
        publish(*arguments)

    monkeypatch.setattr(Union, "_publish", crash_or_publish)
    return planned


async def look(caller, seconds=10):
    return await caller.look("all", Deadline.after(seconds, trio.current_time()), fresh=True)


async def test_waiting_callers_get_an_error_once_their_work_has_ended(crashes, autojump_clock):
    async def wait_in_vain(caller):
        with pytest.raises(PyroostError, match=r"aggregator crashed \(KeyError: 'x'\)") as raised:
            await look(caller, FOREVER)
        assert raised.value.code == "internal-error"
        assert not [work for work in stage.unended() if work.key.caller == caller.id]
        assert trio.current_time() < 1 + GRACE

    async with open_stage() as stage, trio.open_nursery() as nursery:
        stage.plan("conda", Plan(takes=FOREVER, ending=0.5))
        nursery.start_soon(wait_in_vain, stage.caller())
        await trio.sleep(1)
        stage.put("venv", "/new")
        crashes.append(KeyError("x"))
        await wait_in_vain(stage.caller())


async def test_it_restarts_and_subscribers_resync_with_no_new_scan(crashes, autojump_clock):
    async with open_stage() as stage:
        caller = stage.caller()
        stage.put("conda", "/old")
        await look(caller)
        follower = Follower(caller)
        await follower.catch_up()
        stage.put("venv", "/new")
        crashes.append(KeyError())
        with pytest.raises(PyroostError):
            await look(caller)
        scans = len(stage.works)
        resync = await anext(follower.subscription)
        assert isinstance(resync, Resync)
        assert (prefixes(resync), known(caller)) == (["/new", "/old"], ["/new", "/old"])
        assert resync.sequence > follower.sequence
        assert (len(stage.works), stage.aggregator.supervisor.restarts) == (scans, 1)
        assert all(each.restarts == 0 for each in stage.aggregator.statistics())

        stage.delete("conda", "/old")
        assert prefixes(await look(caller)) == ["/new"]
        removed = await anext(follower.subscription)
        assert (type(removed), removed.sequence) == (Removed, resync.sequence + 1)


async def test_a_call_made_while_it_is_down_waits_for_the_restart(crashes, autojump_clock):
    async with open_stage() as stage:
        caller = stage.caller()
        stage.put("venv", "/new")
        crashes.append(KeyError())
        with pytest.raises(PyroostError):
            await look(caller)
        assert stage.aggregator.supervisor.state == "restarting"
        follower = Follower(caller)
        report = await look(caller)
        assert (report.complete, prefixes(report)) == (True, ["/new"])
        assert [type(each) for each in await follower.catch_up()] == [Snapshot, Resync]


async def test_past_its_limit_calls_fail_at_once_until_it_has_rested(crashes, autojump_clock):
    async with open_stage() as stage:
        caller = stage.caller()
        stage.put("venv", "/new")
        crashes.extend([KeyError()] * (len(POLICY.delays) + 1))
        with pytest.raises(PyroostError):
            await look(caller)
        await trio.sleep(sum(POLICY.delays) + 0.1)
        assert stage.aggregator.supervisor.state == "failed"
        with trio.fail_after(0.001), pytest.raises(PyroostError):
            await look(caller)
        await trio.sleep(POLICY.rest)
        assert prefixes(await look(caller)) == ["/new"]


async def test_a_watcher_goes_on_after_a_crash(crashes, autojump_clock):
    async with open_stage() as stage:
        caller = stage.caller()
        follower = Follower(caller)
        with caller.sharing(stay_current):
            crashes.append(KeyError())
            for name in ("/a", "/b"):
                stage.put("venv", name)
                await trio.sleep(2)
                told = await follower.catch_up()
        assert ([type(each) for each in told], sorted(follower.records)) == ([Added], ["/a", "/b"])


async def test_a_fault_in_a_progress_callback_is_its_callers_alone(autojump_clock):
    async with open_stage() as stage:
        stage.plan("conda", Plan(takes=FOREVER, ending=0.5))
        deadline = Deadline.after(10, trio.current_time())
        with pytest.raises(ZeroDivisionError):
            await stage.caller().look("all", deadline, fresh=True, on_progress=lambda _: 1 / 0)
        assert (stage.unended(), stage.aggregator.supervisor.restarts) == ([], 0)
