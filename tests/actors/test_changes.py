"""What subscribers are told."""

import pytest
import trio

from pyroost.actors.messages import BACKLOG, Added, Removed, Resync, Snapshot
from tests.actors.stage import Follower, Plan, open_stage


async def test_snapshot_comes_first_and_then_numbered_changes_with_stable_ids(autojump_clock):
    async with open_stage() as stage:
        caller = stage.caller()
        stage.put("conda", "/env", version="3.11.0")
        await stage.look(caller)
        follower = Follower(caller)
        stage.put("conda", "/env", version="3.12.1")
        await stage.look(caller)
        stage.delete("conda", "/env")
        await stage.look(caller)
        snapshot, *changes = await follower.catch_up()
        assert (snapshot.sequence, len(snapshot.environments)) == (1, 1)
        assert [(type(c), c.sequence, c.environment.version) for c in changes] == [
            (Removed, 2, "3.11.0"),
            (Added, 3, "3.12.1"),
            (Removed, 4, "3.12.1"),
        ]
        assert {change.environment.id for change in changes} == {snapshot.environments[0].id}


@pytest.mark.parametrize(
    "plan", [Plan(), Plan(then="finds part"), Plan(then="fails"), Plan(takes=60)]
)
async def test_going_stale_and_coming_back_is_no_change(plan, autojump_clock):
    async with open_stage() as stage:
        caller = stage.caller()
        stage.put("conda", "/far/env")
        await stage.look(caller)
        follower = Follower(caller)
        stage.plan("conda", plan)
        await stage.look(caller)
        await stage.look(caller)
        assert [type(change) for change in await follower.catch_up()] == [Snapshot]


async def test_environment_that_two_managers_see_is_added_once_and_removed_with_the_last(
    autojump_clock,
):
    async with open_stage() as stage:
        caller = stage.caller()
        follower = Follower(caller)
        await follower.catch_up()
        told = []
        for step in (stage.put, stage.delete):
            for manager in ("conda", "venv"):
                step(manager, "/env")
                await stage.look(caller)
                told.append([type(change) for change in await follower.catch_up()])
        assert told == [[Added], [], [], [Removed]]


@pytest.mark.parametrize("read_snapshot", [False, True])
async def test_slow_subscriber_resynchronises_and_holds_up_nobody(read_snapshot, autojump_clock):
    async with open_stage() as stage:
        caller = stage.caller()
        slow = Follower(caller)
        if read_snapshot:
            await slow.catch_up()
        for number in range(2 * BACKLOG + 10):
            stage.put("conda", f"/env{number}")
        assert (await stage.look(caller)).complete
        assert len(slow.subscription._backlog) <= 1
        told = [type(change) for change in await slow.catch_up()]
        assert told == ([Resync] if read_snapshot else [Snapshot, Resync])
        stage.put("conda", "/another")
        await stage.look(caller)
        assert [type(change) for change in await slow.catch_up()] == [Added]


@pytest.mark.parametrize("closed", ["caller", "runtime"])
async def test_subscription_ends_when_its_roost_does(closed, autojump_clock):
    async with open_stage() as stage:
        caller = stage.caller()
        follower = Follower(caller)
        if closed == "caller":
            await caller.aclose()
    with trio.fail_after(100):
        assert [type(change) async for change in follower.subscription] == [Snapshot]
