"""A background task that crashes disturbs nobody, and a bounded cache drops its oldest."""

import trio

from pyroost.supervision.recent import RecentlyUsed
from tests.actors.stage import open_stage


async def test_a_watch_loop_that_crashes_is_restarted_and_ends_with_its_block(autojump_clock):
    async def watch(caller):
        starts.append(trio.current_time())
        if len(starts) < 3:
            raise RuntimeError("a fault")
        try:
            await trio.sleep_forever()
        finally:
            ended.set()

    starts, ended = [], trio.Event()
    async with open_stage() as stage:
        caller, other = stage.caller(), stage.caller()
        with caller.sharing(watch):
            await trio.sleep(1)
            assert (await other.look("all", other.deadline_after(5), fresh=True)).complete
        await trio.sleep(100)
        assert len(starts) == 3 and ended.is_set()


def test_the_least_recently_used_entry_goes_first():
    cache = RecentlyUsed(2)
    cache.update(a=1, b=2)
    assert (cache.use("a"), cache.use("absent")) == (1, None)
    cache["c"] = 3
    assert list(cache.items()) == [("a", 1), ("c", 3)]
