"""Turns on shared workers, on a virtual clock."""

import pytest
import trio
import trio.testing

from pyroost.actors.hub import Hub
from pyroost.actors.setup import ManagerSpec
from pyroost.actors.worker_pool import TURN_PATIENCE, SharedPool
from pyroost.supervision.deadline import Deadline
from pyroost.supervision.process import LaunchError, Process
from pyroost.supervision.tree import Identity

NOBODY = Identity(2**30, 1)


class Launcher:
    def __init__(self, failures=0):
        self.launched = 0
        self.failures = failures

    async def launch(self):
        await trio.lowlevel.checkpoint()
        if self.failures:
            self.failures -= 1
            raise LaunchError("no")
        self.launched += 1
        return Process(NOBODY, trio.testing.memory_stream_pair()[0])


def within(seconds=10):
    return Deadline.after(seconds, trio.current_time())


async def test_quick_jobs_share_a_few_workers_one_at_a_time(autojump_clock):
    pool, at_work = SharedPool(launcher := Launcher(), 3), set()

    async def job():
        worker = await pool.take(within())
        assert worker not in at_work
        at_work.add(worker)
        await trio.sleep(0.005)
        at_work.remove(worker)
        await pool.release(worker, reusable=True)

    async with trio.open_nursery() as nursery:
        for _ in range(20):
            nursery.start_soon(job)
    assert launcher.launched == len(pool.idle) == 3


@pytest.mark.parametrize(("seconds", "wait"), [(10, TURN_PATIENCE), (0.5, 0.05)])
async def test_a_hung_job_costs_another_only_a_short_wait(autojump_clock, seconds, wait):
    pool = SharedPool(Launcher(), 1)
    hung = await pool.take(within())
    assert await pool.take(within(seconds)) is not hung
    assert trio.current_time() == pytest.approx(wait)


async def test_a_worker_from_out_of_turn_frees_no_turn_and_is_not_kept(autojump_clock):
    pool = SharedPool(Launcher(), 1)
    first, further = await pool.take(within()), await pool.take(within())
    await pool.release(further, reusable=True)
    assert await pool.take(within()) is further
    assert trio.current_time() == pytest.approx(2 * TURN_PATIENCE)
    for worker in (first, further):
        await pool.release(worker, reusable=True)
    assert len(pool.idle) == 1


async def test_every_way_out_frees_the_turn(autojump_clock):
    pool = SharedPool(Launcher(failures=1), 1)
    with pytest.raises(LaunchError):
        await pool.take(within())
    killed = await pool.take(within())
    await pool.release(killed, reusable=False)
    died_idle = await pool.take(within())
    await pool.release(died_idle, reusable=True)
    died_idle.process.status = -9
    assert len({killed, died_idle, await pool.take(within())}) == 3
    assert trio.current_time() == 0


@pytest.mark.parametrize("lasting", [False, True])
async def test_only_built_in_managers_of_a_host_that_asks_once_share(nursery, lasting):
    source_of = Hub(nursery, Launcher(), lasting=lasting).aggregator.switchboard.source_of
    venv, conda, plugin = (
        source_of(spec).pool
        for spec in (ManagerSpec("venv"), ManagerSpec("conda"), ManagerSpec("nix", plugin="a:B"))
    )
    assert (venv is conda) != lasting
    assert plugin is not venv
