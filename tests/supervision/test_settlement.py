from functools import partial

import pytest
import trio

from pyroost.supervision.budget import settle_in_order


async def after(seconds, outcome):
    await trio.sleep(seconds)
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


async def test_outcomes_keep_their_order_and_each_is_heard_as_it_settles(autojump_clock):
    fault, heard = ValueError("no"), []
    jobs = [partial(after, 3, "slow"), partial(after, 1, fault), partial(after, 2, None)]
    outcomes = await settle_in_order(
        jobs, on_settled=lambda *news: heard.append((trio.current_time(), *news))
    )
    assert outcomes == ["slow", fault, None]
    assert heard == [(1, 1, fault), (2, 2, None), (3, 0, "slow")]


@pytest.mark.parametrize(("at_once", "starts"), [(None, [0] * 5), (2, [0, 0, 1, 1, 2])])
async def test_jobs_start_in_order_and_no_more_at_once_than_allowed(
    at_once, starts, autojump_clock
):
    began = []

    async def job(index):
        began.append((index, trio.current_time()))
        await trio.sleep(1)

    jobs = [partial(job, index) for index in range(5)]
    await settle_in_order(jobs, on_settled=lambda *_: None, at_once=at_once)
    assert began == list(enumerate(starts))


async def test_no_jobs_give_no_outcomes(autojump_clock):
    assert await settle_in_order([], on_settled=pytest.fail) == []


async def test_a_limit_that_would_run_nothing_is_refused(autojump_clock):
    with pytest.raises(ValueError, match="at least 1"):
        await settle_in_order([trio.sleep_forever], on_settled=pytest.fail, at_once=0)


async def test_cancellation_is_not_an_outcome(autojump_clock):
    heard = []
    with trio.move_on_after(2) as scope:
        jobs = [partial(after, 1, "quick"), trio.sleep_forever]
        await settle_in_order(jobs, on_settled=lambda *news: heard.append(news))
    assert scope.cancelled_caught
    assert heard == [(0, "quick")]


async def test_the_listeners_own_error_comes_out_ungrouped(autojump_clock):
    with pytest.raises(ZeroDivisionError):
        jobs = [partial(after, 1, 0), trio.sleep_forever]
        await settle_in_order(jobs, on_settled=lambda _, value: 1 / value)
