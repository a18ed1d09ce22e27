import math

import pytest

from pyroost.supervision.budget import (
    REST,
    Budget,
    BudgetExhausted,
    Fault,
    Health,
    Recovery,
    Stages,
    StageTimeout,
    after_failure,
)
from pyroost.supervision.deadlines import Deadline

STAGES = Stages()
TICK = 0.001
TIMEOUTS = [Fault.CONFIGURE_TIMEOUT, Fault.REFRESH_TIMEOUT]


def budget(seconds=math.inf, start=0):
    return Budget.within(Deadline.after(seconds, start), STAGES)


def step(fault, remaining, seconds=275, *, retried=False, restarts=0):
    """What follows ``fault``, in a server that has been restarted so often already."""
    health, now = Health(STAGES), seconds - remaining
    for _ in range(restarts):
        health.note_fault(Fault.LOST, now)
        health.note_spawn()
    health.note_fault(fault, now)
    return after_failure(fault, budget(seconds), health, now, retried=retried)


@pytest.mark.parametrize(
    ("change", "totals"),
    [
        ({}, (214, 275)),
        ({"configure": 31}, (214, 276)),
        ({"patient_configure": 61}, (215, 276)),
        ({"refresh": 31}, (215, 277)),
        ({"backoffs": (1, 2, 5)}, (215, 276)),
        ({"minimum": 2}, (214, 276)),
        ({"fallback": 10}, (104, 184)),
    ],
)
def test_the_totals_follow_each_stage(change, totals):
    stages = Stages(**change)
    assert (stages.fallback_path, stages.budget) == totals


@pytest.mark.parametrize(("seconds", "end"), [(274, 374), (275, 375), (276, 375), (math.inf, 375)])
def test_only_a_shorter_deadline_takes_the_place_of_the_budget(seconds, end):
    assert budget(seconds, start=100).end == end


@pytest.mark.parametrize(("seconds", "least"), [(214, 1), (11, 1), (10, 1), (5, 0.5), (2.5, 0.25)])
def test_a_stage_starts_with_the_minimum_and_not_with_less(seconds, least):
    assert budget(seconds).admits(seconds - least)
    assert not budget(seconds).admits(seconds - least + TICK)


def test_a_deadline_of_nothing_admits_nothing():
    assert not budget(0).admits(0)


def test_a_stage_is_clamped_only_if_it_gets_less_than_its_own_limit():
    assert budget().grant(30, began=245) == (275, False)
    assert budget().grant(30, began=245 + TICK) == (275, True)
    assert budget().grant(30, began=0) == (30, False)


def test_waits_and_reserves_scale_with_a_short_deadline_but_stages_do_not():
    half = budget(107)
    assert (half.scaled(4), half.fallback_reserve) == (2, 61)
    assert half.grant(30, began=0) == (30, False)
    assert budget(428).scaled(4) == 4


def test_both_ways_of_running_out_are_timeouts_and_neither_is_the_other():
    assert issubclass(BudgetExhausted, TimeoutError) and issubclass(StageTimeout, TimeoutError)
    assert not issubclass(BudgetExhausted, StageTimeout)


@pytest.mark.parametrize(
    ("fault", "restarts", "reserve"),
    [(Fault.REFRESH_TIMEOUT, 0, 182), (Fault.REFRESH_TIMEOUT, 2, 185), (TIMEOUTS[0], 0, 211)],
)
def test_a_timeout_is_retried_only_with_the_whole_reserve_left(fault, restarts, reserve):
    assert step(fault, reserve, restarts=restarts) is Recovery.RETRY
    assert step(fault, reserve - TICK, restarts=restarts) is Recovery.FALL_BACK


@pytest.mark.parametrize("fault", TIMEOUTS)
def test_a_timeout_is_retried_once(fault):
    assert step(fault, 245) is Recovery.RETRY
    assert step(fault, 245, retried=True) is Recovery.FALL_BACK


@pytest.mark.parametrize("retried", [False, True])
@pytest.mark.parametrize(("seconds", "needed"), [(214, 125), (107, 63)])
def test_a_death_is_restarted_while_the_fallback_keeps_its_time(retried, seconds, needed):
    history = {"retried": retried, "restarts": 2}
    assert step(Fault.LOST, needed, seconds, **history) is Recovery.RESTART
    assert step(Fault.LOST, needed - TICK, seconds, **history) is Recovery.FALL_BACK


@pytest.mark.parametrize("fault", [Fault.REFRESH_TIMEOUT, Fault.LOST])
def test_with_no_restart_left_it_falls_back(fault):
    assert step(fault, 245, restarts=3) is Recovery.FALL_BACK


@pytest.mark.parametrize("fault", [Fault.BUDGET, Fault.REFUSED])
@pytest.mark.parametrize("restarts", [0, 3])
def test_a_budget_error_or_a_refusal_is_neither_retried_nor_fallen_back_from(fault, restarts):
    assert step(fault, 245, restarts=restarts) is Recovery.GIVE_UP


@pytest.mark.parametrize("fault", Fault)
def test_only_a_refresh_timeout_or_a_loss_takes_a_server_down_at_once(fault):
    health = Health(STAGES)
    health.note_fault(fault, 0)
    assert health.down == (fault in (Fault.REFRESH_TIMEOUT, Fault.LOST))


def test_a_budget_error_between_two_configure_timeouts_changes_nothing():
    health = Health(STAGES)
    health.note_fault(Fault.CONFIGURE_TIMEOUT, 0)
    health.note_fault(Fault.BUDGET, 0)
    assert (health.down, health.configure_limit, health.restarts) == (False, 60, 0)
    health.note_fault(Fault.CONFIGURE_TIMEOUT, 0)
    assert (health.down, health.configure_limit) == (True, 30)


def test_configure_timeouts_count_only_in_a_row():
    health = Health(STAGES)
    health.note_fault(Fault.CONFIGURE_TIMEOUT, 0)
    health.note_configured()
    assert health.configure_limit == 30
    health.note_fault(Fault.CONFIGURE_TIMEOUT, 0)
    assert not health.down


def test_a_server_past_its_restarts_gets_one_more_try_after_a_rest():
    health = Health(STAGES)
    for _ in range(4):
        health.note_spawn()
        health.note_fault(Fault.LOST, 0)
    assert (health.backoff(REST - TICK), health.backoff(REST)) == (None, 4)
    health.note_spawn()
    health.note_fault(Fault.LOST, REST)
    assert health.backoff(REST) is None
