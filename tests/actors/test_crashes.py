"""A crashed actor is restarted within its limit, and disturbs no other."""

import pytest
import trio

from pyroost.locators.model.record import WORKSPACE
from pyroost.supervision.supervisor import RestartPolicy
from tests.actors.stage import FOREVER, Plan, entry, open_stage, prefixes

CRASH = Plan(then="crashes")
LIMIT = len(RestartPolicy().delays)


async def test_callers_are_answered_by_the_restarted_actor(autojump_clock):
    async with open_stage() as stage:
        caller = stage.caller()
        stage.put("conda", "/conda")
        for round in (1, 2):  # a success starts the count again
            stage.plan("conda", *[CRASH] * LIMIT)
            report = await stage.look(caller)
            assert (report.complete, prefixes(report)) == (True, ["/conda"])
            assert stage.statistics("conda").restarts == LIMIT * round
        assert stage.statistics("venv").restarts == 0


@pytest.mark.parametrize("crash", [CRASH, Plan(then="crashes saving")])
async def test_beyond_the_limit_it_stays_failed_and_the_others_go_on(crash, autojump_clock):
    async with open_stage() as stage:
        caller = stage.caller()
        await stage.look(caller)
        stage.put("venv", "/healthy")
        stage.plan("conda", *[crash] * 50)
        for fresh in (True, False, True):
            report = await stage.look(caller, deadline=FOREVER, fresh=fresh)
            conda = entry(report, "conda")
            assert conda.status == "failed"
            assert conda.reason == "RuntimeError: boom; it crashed too often to be restarted"
            assert prefixes(report) == ["/healthy"]
        assert len(stage.works_of("conda")) == 1 + 1 + LIMIT
        statistics = stage.statistics("conda")
        assert (statistics.state, statistics.last_crash) == ("failed", "RuntimeError: boom")


@pytest.mark.parametrize("remedy", ["rest", "configure"])
async def test_failed_actor_gets_another_try(remedy, autojump_clock):
    async with open_stage() as stage:
        caller = stage.caller()
        stage.plan("conda", *[CRASH] * (LIMIT + 1))
        assert not (await stage.look(caller)).complete
        if remedy == "rest":
            await trio.sleep(RestartPolicy().rest + 1)
        else:
            await stage.configure(caller, "/a")
        assert (await stage.look(caller)).complete


@pytest.mark.parametrize("ending", [0, 0.01, 0.5])
async def test_deadline_after_a_crash_is_failed_not_omitted(ending, autojump_clock):
    async with open_stage() as stage:
        stage.plan("conda", Plan(takes=0.99, then="crashes", ending=ending))
        conda = entry(await stage.look(stage.caller(), deadline=1), "conda")
        assert (conda.status, conda.reason) == ("failed", "RuntimeError: boom")


async def test_operation_beside_a_crash_is_ended_and_run_again(autojump_clock):
    async with open_stage() as stage:
        stage.plan(WORKSPACE, Plan(takes=FOREVER, ending=0.5), CRASH)
        innocent = stage.start(stage.caller("/a"))
        await trio.sleep(1)
        guilty = stage.start(stage.caller("/b"))
        assert await innocent.status(WORKSPACE) == await guilty.status(WORKSPACE) == "ok"


async def test_superseded_work_that_crashes_is_not_run_again(autojump_clock):
    async with open_stage() as stage:
        caller = stage.caller("/a")
        stage.plan(WORKSPACE, Plan(takes=1.5, manner="stubborn", then="crashes"))
        call = stage.start(caller)
        await trio.sleep(1)
        await stage.configure(caller, "/b")
        assert (await call.result()).complete
        assert [work.key.workspaces for work in stage.works_of(WORKSPACE)] == [("/a",), ("/b",)]
