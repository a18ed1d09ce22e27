"""Who shares an operation, who waits for it, and when it ends."""

import logging

import pytest
import trio

from pyroost.locators.model.record import WORKSPACE
from tests.actors.stage import FOREVER, Plan, entry, known, open_stage, prefixes

HANGS = Plan(takes=FOREVER, ending=0.5)


async def test_environments_joins_the_running_scan_and_then_needs_none(autojump_clock):
    async with open_stage() as stage:
        caller = stage.caller()
        stage.plan("conda", Plan(takes=2))
        stage.start(caller)
        await trio.sleep(1)
        joiner = stage.start(caller, fresh=False)
        assert (await joiner.result()).complete
        assert joiner.seconds == 1
        assert (await stage.look(caller, fresh=False)).complete
        assert len(stage.works_of("conda")) == 1


async def test_refreshes_during_a_scan_share_one_follow_up(autojump_clock):
    async with open_stage() as stage:
        caller = stage.caller()
        stage.plan("conda", Plan(takes=2))
        first = stage.start(caller)
        await trio.sleep(1)
        stage.put("conda", "/new")
        later = [stage.start(caller) for _ in range(300)]
        assert prefixes(await first.result()) == []
        for call in later:
            assert prefixes(await call.result()) == ["/new"]
        assert len(stage.works_of("conda")) == 2


@pytest.mark.parametrize("fresh", [False, True], ids=["joined", "queued"])
async def test_each_caller_keeps_its_own_deadline(fresh, autojump_clock):
    async with open_stage() as stage:
        caller = stage.caller()
        stage.put("conda", "/old")
        await stage.look(caller)
        stage.plan("conda", Plan(takes=5))
        patient = stage.start(caller)
        await trio.sleep(1)
        hasty = stage.start(caller, deadline=1, fresh=fresh)
        assert await hasty.status("conda") == "pending"
        assert hasty.seconds == pytest.approx(1)
        assert [each.stale for each in hasty.report.environments] == [True]
        assert await patient.status("conda") == "ok"


async def test_work_outlasts_the_caller_who_began_it_while_another_wants_it(autojump_clock):
    async with open_stage() as stage:
        caller = stage.caller()
        stage.plan("conda", Plan(takes=3))
        first = stage.start(caller, deadline=1)
        await trio.sleep(0.5)
        second = stage.start(caller, fresh=False)
        assert (await first.status("conda"), await second.status("conda")) == ("pending", "ok")
        assert len(stage.works_of("conda")) == 1


async def test_work_is_ended_before_its_last_caller_has_left(autojump_clock):
    async with open_stage() as stage:
        caller = stage.caller()
        stage.plan("conda", HANGS)
        calls = [stage.start(caller, deadline=FOREVER, fresh=False) for _ in range(2)]
        for call, still_running in zip(calls, (1, 0), strict=True):
            await trio.sleep(1)
            call.cancel()
            await call.result()
            assert len(stage.unended()) == still_running


@pytest.mark.parametrize(
    ("plan", "status"),
    [
        (Plan(), "ok"),
        (Plan(then="finds part"), "partial"),
        (Plan(then="fails"), "failed"),
        (Plan(then="crashes", ending=0.5), "failed"),
        (HANGS, "omitted"),
        (Plan(takes=FOREVER, held=True), "stuck"),
        (Plan(then="crashes", takes=0.39, held=True), "stuck"),
    ],
)
async def test_slot_is_cleared_and_old_records_kept_on_every_way_out(plan, status, autojump_clock):
    async with open_stage() as stage:
        caller = stage.caller()
        stage.put("conda", "/far/old")
        stage.put("venv", "/healthy")
        await stage.look(caller)
        stage.plan("conda", plan)
        report = await stage.look(caller, deadline=0.4)
        assert (entry(report, "conda").status, entry(report, "venv").status) == (status, "ok")
        assert report.complete == (status == "ok")
        stale = {each.prefix: each.stale for each in report.environments}
        assert stale == {"/far/old": status != "ok", "/healthy": False}
        assert not stage.unended()
        assert stage.statistics("conda").running == stage.statistics("conda").queued == 0
        assert (await stage.look(caller, fresh=False)).complete
        assert len(stage.works_of("conda")) == (2 if status == "ok" else 3)


async def test_omitted_is_said_only_once_the_work_has_ended(autojump_clock):
    async with open_stage() as stage:
        stage.plan("conda", HANGS)
        call = stage.start(stage.caller(), deadline=2)
        assert await call.status("conda") == "omitted"
        assert call.seconds == 2.5
        assert not stage.unended()


async def test_work_that_will_not_end_is_pending_and_the_call_still_bounded(autojump_clock):
    async with open_stage() as stage:
        stage.plan("conda", Plan(takes=FOREVER, ending=30))
        call = stage.start(stage.caller(), deadline=2)
        assert await call.status("conda") == "pending"
        assert call.seconds <= 3


async def test_a_managers_cap_cuts_it_short_alone(autojump_clock):
    async with open_stage() as stage:
        stage.plan("conda", Plan(takes=2))
        stage.plan("venv", Plan(takes=2))
        report = await stage.look(stage.caller(conda=1))
        found = [(each.status, each.elapsed) for each in report.managers[:2]]
        assert found == [("ok", 2), ("omitted", 1)]


async def test_failure_is_logged_as_it_settles_and_reported_in_order(caplog, autojump_clock):
    async with open_stage() as stage:
        stage.plan("venv", Plan(takes=5))
        stage.plan("conda", Plan(then="fails"))
        call = stage.start(stage.caller())
        await trio.sleep(1)
        assert ("pyroost", logging.WARNING, "conda: failed: no luck") in caplog.record_tuples
        assert [each.name for each in (await call.result()).managers][:2] == ["venv", "conda"]


async def test_refreshing_one_project_leaves_the_others_alone(autojump_clock):
    async with open_stage() as stage:
        caller = stage.caller("/a", "/b")
        stage.put("conda", "/conda")
        for folder in ("/a", "/b"):
            stage.put(WORKSPACE, f"{folder}/.venv", folder)
        await stage.look(caller)
        stage.disk.clear()
        assert prefixes(await stage.look(caller, "/a")) == []
        assert known(caller) == ["/b/.venv", "/conda"]


async def test_slow_look_overtaken_by_a_partial_one_is_not_called_complete(autojump_clock):
    async with open_stage() as stage:
        caller = stage.caller("/a", "/b")
        stage.put(WORKSPACE, "/far/env", "/a")
        stage.plan(WORKSPACE, Plan(takes=2), Plan(then="finds part"))
        slow = stage.start(caller)
        await trio.sleep(1)
        await stage.look(caller, "/a")
        assert await slow.status(WORKSPACE) == "partial"
        assert prefixes(await stage.look(caller, fresh=False)) == ["/far/env"]


async def test_a_later_and_poorer_look_makes_nothing_stale_that_a_call_has_read(autojump_clock):
    async with open_stage() as stage:
        caller = stage.caller("/a")
        stage.put(WORKSPACE, "/far/env", "/a")
        stage.put(WORKSPACE, "/near/env", "/a")
        await stage.look(caller)
        stage.plan("conda", Plan(takes=2))  # holds the first call open
        stage.plan(WORKSPACE, Plan(then="finds part"), Plan(then="finds part", lacks="/"))
        first = stage.start(caller)
        await trio.sleep(1)
        second = await stage.look(caller)
        assert [each.stale for each in second.environments] == [True, True]
        records = (await first.result()).environments
        assert {r.prefix: r.stale for r in records} == {"/far/env": True, "/near/env": False}


async def test_callers_do_not_see_each_others_records(autojump_clock):
    async with open_stage() as stage:
        stage.put(WORKSPACE, "/a/.venv", "/a")
        one, other = stage.start(stage.caller("/a")), stage.start(stage.caller("/b"))
        assert (prefixes(await one.result()), prefixes(await other.result())) == (["/a/.venv"], [])


async def test_closing_ends_the_work_and_answers_its_callers(autojump_clock):
    async with open_stage() as stage:
        stage.plan("conda", HANGS)
        caller = stage.caller()
        running = stage.start(caller, deadline=FOREVER)
        await trio.sleep(1)
        queued = [stage.start(caller, deadline=FOREVER) for _ in range(300)]
        await trio.sleep(1)
    assert {await call.status("conda") for call in [running, *queued]} == {"omitted"}
    assert len(stage.works_of("conda")) == 1


async def test_caller_awaiting_a_near_end_is_let_go_when_a_newcomer_puts_it_off(autojump_clock):
    async with open_stage() as stage:
        caller = stage.caller()
        stage.plan("conda", Plan(takes=5))
        leaver = stage.start(caller, deadline=0.2, fresh=False)
        stage.start(caller, deadline=0.28, fresh=False)
        await trio.sleep(0.21)
        newcomer = stage.start(caller, fresh=False)
        assert await leaver.status("conda") == "pending"
        assert leaver.seconds == pytest.approx(0.21)
        assert await newcomer.status("conda") == "ok"
