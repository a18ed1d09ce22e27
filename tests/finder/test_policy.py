"""Each rule of the policy, on both sides of its boundary, through the real actor."""

import math

import pytest
import trio
import trio.testing
from hypothesis import given, settings
from hypothesis import strategies as st

from pyroost.actors.reports import DeadlineExceeded
from pyroost.supervision.budget import Stages
from pyroost.supervision.deadlines import GRACE, STOP_TIMEOUT
from tests.finder.simulation import DIE, GARBAGE, MUTE, REFUSE, After, records, simulate

NO_RETRY = 200
"""A deadline that leaves no room to retry a timeout."""


async def test_a_healthy_server_is_started_once_and_kept_warm(autojump_clock):
    async with simulate(refresh=[2]) as world:
        assert [(await world.look()).status for _ in range(2)] == ["ok", "ok"]
        assert (world.times("spawn"), world.times("refresh"), world.alive) == ([0], [0, 2], 1)
        assert world.counts() == {("start", "ok"): 1, ("configure", "ok"): 2, ("refresh", "ok"): 2}


@pytest.mark.parametrize("stage", ["configure", "refresh"])
@pytest.mark.parametrize(("seconds", "fell_back"), [(29.9, []), (30.1, [30])])
async def test_a_server_stage_has_thirty_seconds(autojump_clock, stage, seconds, fell_back):
    async with simulate(**{stage: [seconds]}) as world:
        assert (await world.look(NO_RETRY)).status == "ok"
        assert world.times("find") == fell_back


@pytest.mark.parametrize(("seconds", "killed"), [(59.9, False), (60.1, True)])
async def test_configure_has_sixty_seconds_after_a_timeout_and_a_second_one_kills(
    autojump_clock, seconds, killed
):
    async with simulate(configure=[MUTE, seconds, MUTE]) as world:
        await world.look(NO_RETRY)
        assert world.alive == 1
        await world.look(NO_RETRY)
        assert world.times("find") == ([30, 90] if killed else [30])
        assert world.alive == (not killed)


async def test_a_restart_gives_configure_thirty_seconds_again(autojump_clock):
    async with simulate(configure=[MUTE]) as world:
        for _ in range(3):
            await world.look(214)
        assert (world.times("spawn"), world.times("find")) == ([0, 91], [30, 90, 121])


async def test_a_slow_configure_is_not_left_running_behind_an_omitted(autojump_clock):
    async with simulate(configure=[MUTE], find=[MUTE]) as world:
        assert (await world.look(60)).status == "omitted"
        assert world.alive == 0


async def test_a_refresh_that_a_late_configure_may_have_silenced_is_asked_again(autojump_clock):
    async with simulate(configure=[35, 0], refresh=[10]) as world:
        assert (await world.look()).status == "ok"
        assert world.times("refresh") == [30, 40]


@pytest.mark.parametrize(
    ("stage", "deadline", "retried"),
    [
        *(("refresh", 211.9, False), ("refresh", 212, True), ("refresh", math.inf, True)),
        *(("configure", 240.9, False), ("configure", 241, True), ("configure", math.inf, True)),
    ],
)
async def test_a_timeout_is_retried_where_the_deadline_leaves_room(
    autojump_clock, stage, deadline, retried
):
    async with simulate(**{stage: [MUTE, 0]}) as world:
        assert (await world.look(deadline)).status == "ok"
        assert (len(world.times(stage)), len(world.times("find"))) == (1 + retried, not retried)


async def test_the_slowest_failed_retry_still_leaves_the_fallback_its_time(autojump_clock):
    async with simulate(configure=[29.9], refresh=[MUTE], find=[119.9]) as world:
        assert (await world.look()).status == "ok"
        assert world.processes[0].reaped


async def test_a_refresh_is_retried_only_once(autojump_clock):
    async with simulate(refresh=[MUTE]) as world:
        assert (await world.look()).status == "ok"
        assert (world.times("refresh"), world.times("find")) == ([0, 31], [61])


@pytest.mark.parametrize("end", [DIE, GARBAGE])
@pytest.mark.parametrize(("deaths", "fell_back"), [(3, []), (4, [7])])
async def test_a_lost_server_is_restarted_three_times_and_then_falls_back(
    autojump_clock, end, deaths, fell_back
):
    async with simulate(refresh=[end] * deaths + [0]) as world:
        assert (await world.look()).status == "ok"
        assert (world.times("spawn"), world.times("find")) == ([0, 1, 3, 7], fell_back)


async def test_a_death_does_not_use_up_the_retry(autojump_clock):
    async with simulate(refresh=[DIE, MUTE, 0]) as world:
        await world.look()
        assert (world.times("refresh"), world.times("find")) == ([0, 1, 33], [])


async def test_a_success_resets_the_restarts(autojump_clock):
    async with simulate(refresh=[DIE, DIE, DIE, 0, DIE, 0]) as world:
        await world.look()
        await world.look()
        assert (world.times("spawn"), world.times("find")) == ([0, 1, 3, 7, 8], [])


async def test_once_the_restarts_are_spent_requests_go_straight_to_the_fallback(autojump_clock):
    async with simulate(configure=[DIE]) as world:
        await world.look()
        assert (await world.look()).status == "ok"
        assert (len(world.times("spawn")), world.times("find")) == (4, [7, 7])


@pytest.mark.parametrize("seconds", [0.5, 10])
async def test_under_a_short_deadline_a_dying_server_still_reaches_the_fallback(
    autojump_clock, seconds
):
    async with simulate(configure=[DIE]) as world:
        assert (await world.look(seconds)).status == "ok"
        assert world.times("spawn") == [round(each * seconds / 214, 3) for each in (0, 1, 3, 7)]


async def test_a_server_that_dies_slowly_leaves_the_fallback_its_share(autojump_clock):
    async with simulate(refresh=[After(3, "die")], find=[3]) as world:
        assert (await world.look(10)).status == "ok"
        assert len(world.times("spawn")) == 2


@pytest.mark.parametrize(("seconds", "status"), [(119.9, "ok"), (120.1, "failed")])
async def test_the_fallback_has_two_minutes_of_its_own(autojump_clock, seconds, status):
    async with simulate(configure=[DIE], find=[seconds]) as world:
        assert (await world.look()).status == status
        assert (world.alive, world.counts().get(("fallback", "timeout"), 0)) == (0, status != "ok")


@pytest.mark.parametrize(("seconds", "status"), [(150.1, "failed"), (149.9, "omitted")])
async def test_a_fallback_timeout_is_a_budget_error_only_if_it_was_clamped(
    autojump_clock, seconds, status
):
    async with simulate(refresh=[MUTE], find=[MUTE]) as world:
        assert (await world.look(seconds)).status == status
        assert (("fallback", "timeout") in world.counts()) == (status == "failed")


@pytest.mark.parametrize(("seconds", "own"), [(30.1, True), (29.9, False)])
async def test_a_stage_that_had_its_full_time_is_charged_however_little_is_left(
    autojump_clock, seconds, own
):
    async with simulate(refresh=[MUTE, 0]) as world:
        assert (await world.look(seconds)).status == "omitted"
        assert (world.times("find"), world.alive) == ([], 0)
        assert (("refresh", "timeout") in world.counts()) == own
        assert (await world.look()).elapsed == (1 if own else 0)  # the backoff
        assert (("restart", "ok") in world.counts()) == own


async def test_a_budget_error_is_not_retried_or_fallen_back_from_or_counted(autojump_clock):
    async with simulate(refresh=[MUTE]) as world:
        for _ in range(5):
            assert (await world.look(10)).status == "omitted"
        assert world.counts() == {("start", "ok"): 5, ("configure", "ok"): 5}
        assert (world.times("find"), world.versions()) == ([], [])


@pytest.mark.parametrize("seconds", [math.inf, 1000])
async def test_the_budget_ends_a_request_whose_caller_would_wait(autojump_clock, seconds):
    script = {"configure": [29], "refresh": [After(29, "die")], "find": [MUTE]}
    async with simulate(**script) as world:
        report = await world.look(seconds)
        assert (report.status, report.elapsed, world.alive) == ("omitted", 275, 0)


@pytest.mark.parametrize(
    ("seconds", "configure", "ran"),
    [(10, 8.99, True), (10, 9.01, False), (0.5, 0.44, True), (0.5, 0.46, False)],
)
async def test_a_stage_fails_at_once_below_the_minimum(autojump_clock, seconds, configure, ran):
    async with simulate(configure=[configure]) as world:
        report = await world.look(seconds)
        assert (report.status, report.elapsed) == ("ok" if ran else "omitted", configure)
        assert (bool(world.times("refresh")), world.alive) == (ran, 1)


@pytest.mark.parametrize(("queued", "spawned"), [(8.9, True), (8.98, False)])
async def test_the_deadline_is_checked_again_after_a_backoff(autojump_clock, queued, spawned):
    async with simulate(refresh=[MUTE, queued, 0]) as world:
        await world.look(NO_RETRY)  # takes the server down
        async with trio.open_nursery() as nursery:
            nursery.start_soon(lambda: world.look(caller=world.open_caller(OTHER="1")))
            await trio.testing.wait_all_tasks_blocked()
            assert (await world.look(10)).status == ("ok" if spawned else "omitted")
        assert (("restart", "ok") in world.counts()) == spawned
        # The restart that never spawned is still the first, with the first backoff.
        assert (await world.look()).elapsed == (0 if spawned else 1)


@pytest.mark.parametrize(("margin", "warm"), [(-0.01, True), (0.01, False)])
async def test_a_server_that_stops_within_the_grace_stays_warm(autojump_clock, margin, warm):
    async with simulate(refresh=[MUTE, 0], stops_after=STOP_TIMEOUT + margin) as world:
        assert (await world.look(10)).status == "omitted"
        assert (world.times("cancel"), world.alive, world.at_work) == ([10], warm, 0)
        assert (await world.look()).elapsed == 0
        assert ("restart", "ok") not in world.counts()


async def test_an_error_is_classified_by_its_type_and_not_by_its_words(autojump_clock):
    async with simulate(refresh=[REFUSE]) as world:
        report = await world.look()
        assert (report.status, report.reason) == ("failed", "it refused to refresh: timed out")
        assert (world.times("refresh"), world.times("find"), world.alive) == ([0], [], 1)


async def test_a_finder_that_cannot_be_started_fails_at_once(autojump_clock):
    async with simulate(spawn=[REFUSE]) as world:
        assert ((await world.look()).status, world.times("spawn")) == ("failed", [0])


@pytest.mark.parametrize(("seconds", "status"), [(29.9, "ok"), (30.1, "partial")])
async def test_a_resolve_has_thirty_seconds(autojump_clock, seconds, status):
    async with simulate(records(1, 1), resolve=[seconds]) as world:
        assert (await world.look()).status == status
        assert world.versions() == ["3.12.1", "3.13.0" if status == "ok" else None]
        assert len(world.times("resolve")) == 1


@pytest.mark.parametrize(
    "script", [{"resolve": [0, MUTE, 0]}, {"configure": [DIE], "resolve_command": [0, MUTE, 0]}]
)
@pytest.mark.parametrize("seconds", [0.5, 10])
async def test_when_only_resolves_run_out_everything_is_returned_and_tried_again(
    autojump_clock, script, seconds
):
    async with simulate(records(1, 2), **script) as world:
        assert (await world.look(seconds)).status == "partial"
        assert (world.versions(), world.at_work) == (["3.12.1", "3.13.0", None], 0)
        assert not any(outcome == "timeout" for _, outcome in world.counts())
        assert (await world.look(seconds, fresh=False)).status == "ok"
        events = len(world.events)
        assert (await world.look(seconds, fresh=False)).status == "ok"
        assert (world.versions(), len(world.events)) == (["3.12.1", "3.13.0", "3.13.0"], events)


async def test_fallback_resolves_go_four_at_a_time_and_each_is_clamped_as_it_starts(autojump_clock):
    async with simulate(records(0, 13), refresh=[MUTE], resolve_command=[MUTE]) as world:
        report = await world.look(100)
        assert world.times("resolve_command") == [30] * 4 + [60] * 4 + [90] * 4
        assert world.counts()["fallback resolve", "timeout"] == 8
        assert (report.status, len(report.blocked_on), len(world.versions())) == ("partial", 13, 13)


@pytest.mark.parametrize(("seconds", "status"), [(4.7, "ok"), (4.8, "partial")])
async def test_running_out_in_the_last_batch_is_partial_too(autojump_clock, seconds, status):
    async with simulate(records(0, 5), refresh=[MUTE], resolve_command=[seconds]) as world:
        assert (await world.look(40)).status == status
        assert world.versions().count("3.13.0") == (5 if status == "ok" else 4)


async def test_a_death_among_the_resolves_keeps_the_listing(autojump_clock):
    async with simulate(records(1, 1), resolve=[DIE]) as world:
        assert (await world.look()).status == "ok"
        assert (world.times("refresh"), world.times("find")) == ([0], [])
        assert (world.times("resolve"), world.times("resolve_command")) == ([0, 1, 3, 7], [7])


async def test_a_record_that_the_finder_cannot_resolve_is_kept(autojump_clock):
    async with simulate(records(0, 1), resolve=[REFUSE]) as world:
        assert ((await world.look()).status, world.versions()) == ("ok", [None])


async def test_a_caller_who_joins_with_a_later_deadline_extends_the_stage(autojump_clock):
    async with simulate(refresh=[5]) as world, trio.open_nursery() as nursery:
        nursery.start_soon(world.look, 1)
        await trio.sleep(0.5)
        assert (await world.look(10, fresh=False)).status == "ok"
        assert world.times("refresh") == [0]


async def test_a_direct_resolve_waits_for_no_refresh(autojump_clock):
    async with simulate(refresh=[20], resolve=[1]) as world, trio.open_nursery() as nursery:
        nursery.start_soon(world.look)
        await trio.sleep(1)
        record = await world.backend.resolve("/e/python", world.caller.setup.context)
        assert (record.version, trio.current_time(), world.alive) == ("3.13.0", 2, 1)


async def test_a_direct_resolve_has_thirty_seconds_of_its_own(autojump_clock):
    async with simulate(resolve=[29.9, 30.1]) as world:
        assert await world.backend.resolve("/e/python", world.caller.setup.context)
        with pytest.raises(DeadlineExceeded):
            await world.backend.resolve("/e/python", world.caller.setup.context)
        assert (trio.current_time(), world.alive) == (pytest.approx(59.9), 0)


_seconds = st.sampled_from([0, 0, 0, 0.04, 3, 29.9, 30, 59.9, 119.9, MUTE]) | st.floats(0, 130)
_actions = st.sampled_from(["answer", "answer", "answer", "die", "die", "garbage", "refuse"])
_steps = st.lists(st.builds(After, _seconds, _actions), min_size=1, max_size=5)
_STAGES = ("configure", "refresh", "resolve", "find", "resolve_command")


@settings(max_examples=120)
@given(
    script=st.fixed_dictionaries({}, optional=dict.fromkeys(_STAGES, _steps)),
    deadlines=st.lists(st.just(math.inf) | st.floats(0.01, 300), min_size=1, max_size=3),
    incomplete=st.sampled_from([0, 1, 5, 30]),
    stops_after=st.sampled_from([0, 0.29, MUTE]),
)
def test_no_sequence_of_outcomes_passes_the_budget_and_the_grace(
    script, deadlines, incomplete, stops_after
):
    async def main():
        listing = records(1, incomplete)
        async with simulate(listing, stops_after=stops_after, **script) as world:
            for seconds in deadlines:
                report = await world.look(seconds)
                assert report.elapsed <= min(seconds, Stages().budget) + GRACE
                if report.status in ("ok", "partial"):
                    assert len(world.versions()) == len(listing)
                else:
                    assert report.status in ("omitted", "failed")
                    await trio.testing.wait_all_tasks_blocked()
                    assert world.at_work == 0
            assert world.aggregator.statistics()[0].last_crash is None

    trio.run(main, clock=trio.testing.MockClock(autojump_threshold=0))
