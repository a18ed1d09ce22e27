"""One caller's fault costs another nothing."""

import pytest
import trio

from pyroost import PyroostError
from pyroost.actors.jobs import ManagerSpec
from pyroost.actors.manager import LANE_TIMEOUT
from pyroost.locators.disk.context import Context
from pyroost.supervision.deadlines import Deadline
from pyroost.supervision.supervisor import RestartPolicy
from tests.actors.stage import FOREVER, FakeBackend, Plan, entry, open_stage


async def test_callers_whose_work_hangs_do_not_starve_a_healthy_one(autojump_clock):
    async with open_stage() as stage:
        stage.plan("conda", *[Plan(takes=FOREVER)] * FakeBackend.capacity)
        for _ in range(FakeBackend.capacity):
            stage.start(stage.caller())
        await trio.sleep(0.1)
        healthy = stage.start(stage.caller())
        assert await healthy.status("conda") == "ok"
        assert healthy.seconds < LANE_TIMEOUT


async def test_work_that_hangs_is_still_limited(autojump_clock):
    most = FakeBackend.capacity + FakeBackend.overflow
    async with open_stage() as stage:
        stage.plan("conda", *[Plan(takes=FOREVER)] * 2 * most)
        for _ in range(2 * most):
            stage.start(stage.caller())
        await trio.sleep(9)
        assert len(stage.works_of("conda")) == most


async def test_crashes_past_the_limit_fail_only_the_caller_whose_work_crashed(autojump_clock):
    async with open_stage() as stage:
        guilty, innocent = stage.caller(), stage.caller()
        stage.plan("conda", *[Plan(then="crashes")] * (len(RestartPolicy().delays) + 1))
        for _ in range(2):
            assert entry(await stage.look(guilty), "conda").code == "crashed"
            assert (await stage.look(innocent)).complete
        await trio.sleep(RestartPolicy().rest)
        assert (await stage.look(guilty)).complete


def nothing(_: Context, question: int) -> None:
    """An errand for the fake backends, which do not run it."""


async def test_an_errand_that_crashes_too_often_fails_no_other_errand(autojump_clock):
    async def ask(question):
        deadline = Deadline.after(10, trio.current_time())
        return await caller.read(nothing, question, deadline=deadline, manager=ManagerSpec("conda"))

    async with open_stage() as stage:
        caller = stage.caller()
        stage.plan("conda", *[Plan(then="crashes")] * (len(RestartPolicy().delays) + 1))
        for _ in range(2):
            with pytest.raises(PyroostError, match="crashed too often"):
                await ask(1)
            assert (await ask(2)).status == "ok"
