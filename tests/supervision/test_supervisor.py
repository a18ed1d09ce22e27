import trio

from pyroost.supervision.supervisor import RestartPolicy, Supervisor


class Crasher:
    name = "crasher"

    def __init__(self, nursery, succeeds=False):
        self.supervisor = Supervisor(RestartPolicy(delays=(1, 2), rest=100))
        self.succeeds = succeeds
        self.starts, self.told = [], []
        self.wants_fresh_start = trio.Event()
        nursery.start_soon(self.supervisor.supervise, self)

    async def run(self):
        self.starts.append(trio.current_time())
        if self.succeeds:
            self.supervisor.note_success()
        raise ExceptionGroup("from a nursery", [OSError("disk on fire")])

    async def stand_by(self, cause, *, given_up):
        self.told.append((cause, given_up))
        await self.wants_fresh_start.wait()
        self.wants_fresh_start = trio.Event()


async def test_child_is_restarted_with_backoff_and_then_stays_failed(nursery, autojump_clock):
    child = Crasher(nursery)
    await trio.sleep(0.5)
    assert child.supervisor.state == "restarting"
    await trio.sleep(50)
    assert child.starts == [0, 1, 3]
    assert child.told == [("OSError: disk on fire", given_up) for given_up in (False, False, True)]
    assert (child.supervisor.state, child.supervisor.restarts) == ("failed", 2)


async def test_failed_child_gets_one_try_after_each_rest(nursery, autojump_clock):
    child = Crasher(nursery)
    await trio.sleep(250)
    assert child.starts == [0, 1, 3, 103, 203]


async def test_fresh_start_restores_the_whole_limit(nursery, autojump_clock):
    child = Crasher(nursery)
    await trio.sleep(10)
    child.wants_fresh_start.set()
    await trio.sleep(50)
    assert child.starts == [0, 1, 3, 10, 11, 13]


async def test_crashes_between_successes_never_add_up(nursery, autojump_clock):
    child = Crasher(nursery, succeeds=True)
    await trio.sleep(5.5)
    assert child.starts == [0, 1, 2, 3, 4, 5]


async def test_cancellation_is_not_a_crash(autojump_clock):
    class Idler:
        name = "idler"
        run = staticmethod(trio.sleep_forever)

    supervisor = Supervisor(RestartPolicy())
    with trio.move_on_after(1):
        await supervisor.supervise(Idler())
    assert (supervisor.restarts, supervisor.cause) == (0, None)
