"""Turns on shared workers. The policy is tested on a virtual clock."""

import os
from functools import partial

import pytest
import trio
import trio.testing

from pyroost.actors.jobs import ManagerSpec
from pyroost.actors.pools import IDLE_TIMEOUT, MAX_GROWTH, TURN_TIMEOUT, SharedPool, WorkerPool
from pyroost.actors.runtime import Runtime
from pyroost.actors.workers import MAX_HELD, _Held
from pyroost.locators.search.registry import manager_names
from pyroost.supervision.deadlines import Deadline
from pyroost.supervision.processes.launchers import LaunchError, Process
from pyroost.supervision.processes.tree import Identity, identity_of
from tests.support.trees import conda_environment, installation, venv

NOBODY = Identity(2**30, 1)


class Launcher:
    def __init__(self, failures=0, seconds=0):
        self.seconds = seconds
        self.launched = 0
        self.failures = failures

    async def launch(self):
        await trio.sleep(self.seconds)
        if self.failures:
            self.failures -= 1
            raise LaunchError("no")
        self.launched += 1
        return Process(NOBODY, trio.testing.memory_stream_pair()[0])


def within(seconds=10):
    return Deadline.after(seconds, trio.current_time())


async def test_quick_jobs_share_a_worker_one_at_a_time(autojump_clock):
    pool, at_work = SharedPool(launcher := Launcher()), set()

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
    assert launcher.launched == len(pool.idle) == 1


@pytest.mark.parametrize(("seconds", "wait"), [(10, TURN_TIMEOUT), (0.5, 0.05)])
async def test_a_hung_job_costs_another_only_a_short_wait(autojump_clock, seconds, wait):
    pool = SharedPool(Launcher())
    hung = await pool.take(within())
    assert await pool.take(within(seconds)) is not hung
    assert trio.current_time() == pytest.approx(wait)


async def test_only_the_last_worker_to_finish_is_kept(autojump_clock):
    pool = SharedPool(Launcher())
    slow, passing = await pool.take(within()), await pool.take(within())
    for worker in (passing, slow):
        await pool.release(worker, reusable=True)
    assert pool.idle == [slow]


@pytest.mark.parametrize(("hung", "launched"), [(0, 1), (1, 2), (2, 3)])
async def test_a_slow_start_is_made_only_behind_a_hung_job(autojump_clock, hung, launched):
    pool = SharedPool(launcher := Launcher(seconds=0.5))

    async def job():
        worker = await pool.take(within())
        await trio.sleep(0.2)
        await pool.release(worker, reusable=True)

    for _ in range(hung):
        await pool.take(within())
    async with trio.open_nursery() as nursery:
        for _ in range(10):
            nursery.start_soon(job)
    assert launcher.launched == launched


async def test_a_line_of_hung_jobs_costs_another_at_most_half_its_time(autojump_clock):
    pool = SharedPool(Launcher(seconds=0.5))
    async with trio.open_nursery() as nursery:
        for _ in range(20):
            nursery.start_soon(pool.take, within(100))
        await trio.testing.wait_all_tasks_blocked()
        await pool.take(within(4))
        assert trio.current_time() == pytest.approx(2.5)


@pytest.mark.parametrize("unshared", [set(), {1}])
async def test_an_idle_worker_goes_unless_only_it_can_vouch(nursery, autojump_clock, unshared):
    pool = SharedPool(launcher := Launcher())
    nursery.start_soon(pool.retire_when_idle)
    for _ in range(10):
        worker = await pool.take(within())
        worker.unshared = unshared
        await pool.release(worker, reusable=True)
        await trio.sleep(IDLE_TIMEOUT / 3)
    await trio.sleep(2 * IDLE_TIMEOUT)
    assert (launcher.launched, pool.idle) == (1, [worker] if unshared else [])


async def test_a_spare_goes_though_another_worker_is_in_steady_use(nursery, autojump_clock):
    pool = WorkerPool(Launcher(), warm=8)
    nursery.start_soon(pool.retire_when_idle)
    for worker in [await pool.take(within()) for _ in range(3)]:
        await pool.release(worker, reusable=True)
    for _ in range(10):
        await pool.release(await pool.take(within()), reusable=True)
        await trio.sleep(IDLE_TIMEOUT / 3)
    assert pool.idle == [worker]


async def test_a_worker_for_errands_stays_until_it_has_grown(nursery, autojump_clock, monkeypatch):
    pool, size = SharedPool(Launcher()), 30 << 20
    monkeypatch.setattr("pyroost.actors.pools.private_memory", lambda pid: size)
    nursery.start_soon(partial(pool.retire_when_idle, keep_lean=True))
    for growth, left in ((MAX_GROWTH, 1), (1, 0)):
        await pool.release(await pool.take(within()), reusable=True)
        size += growth
        await trio.sleep(3 * IDLE_TIMEOUT)
        assert len(pool.idle) == left


async def test_every_way_out_frees_the_turn(autojump_clock):
    pool = SharedPool(Launcher(failures=1))
    with pytest.raises(LaunchError):
        await pool.take(within())
    killed = await pool.take(within())
    await pool.release(killed, reusable=False)
    died_idle = await pool.take(within())
    await pool.release(died_idle, reusable=True)
    died_idle.process.status = -9
    assert len({killed, died_idle, await pool.take(within())}) == 3
    assert trio.current_time() == 0


@pytest.mark.parametrize(
    ("lasting", "apart"), [(False, {"nix", "workspace"}), (True, {"nix", "workspace", "errands"})]
)
async def test_who_has_workers_of_their_own(nursery, lasting, apart):
    backend_of = Runtime(nursery, Launcher(), lasting=lasting)._make_backend
    pools = {n: backend_of(ManagerSpec(n)).pool for n in (*manager_names("linux"), "errands")}
    pools["nix"] = backend_of(ManagerSpec("nix", plugin="a:B")).pool
    assert {name for name, pool in pools.items() if pool.users == 1} == apart


async def test_no_more_workers_start_while_the_kernel_holds_too_many(nursery):
    backend = Runtime(nursery, Launcher(), lasting=True)._make_backend(ManagerSpec("venv"))
    for _ in range(MAX_HELD):
        assert not backend.is_held_up()
        backend.note_held(_Held([identity_of(os.getpid())], True))
    assert backend.is_held_up()


async def test_managers_that_share_a_worker_each_keep_their_own_answer(machine):
    made = {
        "virtualenvwrapper": venv(machine.home / ".virtualenvs/tool"),
        "pyenv": installation(machine.home / ".pyenv/versions/3.12.1").parents[1],
        "conda": conda_environment(machine.home / ".conda/envs/science"),
    }

    def vouched_for(manager):
        return any(stage.outcome == "unchanged" for stage in manager.stages)

    async with machine.roost() as roost:
        for _ in range(50):
            report = await roost.refresh(deadline=60)
            found = {each.kind: each.prefix for each in machine.own(report.environments)}
            assert found == {kind: str(prefix) for kind, prefix in made.items()}
            managers = [m for m in roost.statistics().managers if m.stages and m.name != "errands"]
            if all(map(vouched_for, managers)):
                break
        else:
            pytest.fail("some manager's answer was never vouched for by its fingerprint")
