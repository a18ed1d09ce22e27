"""A subscription's order and pace, on a virtual clock."""

import trio

from bench.simulation.disk import Disk
from pyroost.actors.freshness import ANSWER_TIMEOUT, Watcher
from pyroost.features.watching import SNAPSHOT_TIMEOUT, follow, stay_current
from pyroost.supervision.deadlines import Deadline
from tests.actors.stage import FOREVER, Plan, open_stage


async def test_coverage_comes_after_all_that_the_first_look_found(autojump_clock):
    async def tell(news):
        told.append([type(each).__name__ for each in (news if isinstance(news, list) else [news])])
        await trio.sleep(0.1)

    told = []
    async with open_stage() as stage:
        stage.plan("conda", Plan(takes=SNAPSHOT_TIMEOUT + 1))
        for name in "abc":
            stage.put("conda", f"/{name}")
        with trio.move_on_after(100):
            await follow(stage.caller(), Deadline.after(10, trio.current_time()), tell, watch=False)
    assert told == [["Snapshot"], ["Added", "Added", "Added"], ["Coverage"]]


async def test_a_manager_that_cannot_be_watched_is_polled_twice_a_second_while_another_hangs(
    autojump_clock,
):
    async with open_stage() as stage:
        stage.plan("conda", Plan(takes=FOREVER))
        with trio.move_on_after(1.9):
            await stay_current(stage.caller())
        assert (len(stage.works_of("venv")), len(stage.works_of("conda"))) == (4, 1)


async def test_a_watching_process_that_blocks_on_a_call_off_is_replaced(nursery, autojump_clock):
    async def look():
        looks.append(trio.current_time())
        return dict(disk.stamps)

    looks, disk = [], Disk()
    watcher = Watcher(nursery, disk)
    nursery.start_soon(watcher.keep_current, look)
    with trio.move_on_after(1):
        async with trio.open_nursery() as passing:
            passing.start_soon(watcher.keep_current, look)
            await trio.sleep(0.5)
            disk.watching.suffer("blocks")
    await trio.sleep(ANSWER_TIMEOUT + 1)
    assert len(looks) == 3 and watcher.helper.supervisor.restarts == 1
