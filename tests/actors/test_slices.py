"""A manager with many environments is scanned by several workers, and answers as one would."""

import math
import os
import signal

import pytest
import trio

from pyroost.actors.backends import slices
from pyroost.actors.backends.slices import SlicedScan, Slicing, TooMany
from pyroost.actors.backends.worker_pool import Worker
from pyroost.actors.contracts.jobs import Slice
from pyroost.actors.contracts.messages import Outcome
from pyroost.actors.core.backend import ManagerError
from pyroost.actors.worker.job import MANY_CANDIDATES
from pyroost.locators.model.notices import Notice
from pyroost.locators.model.record import MACHINE, Environment
from tests.support.trees import link, venv


@pytest.fixture(autouse=True)
def three_slices(monkeypatch):
    monkeypatch.setattr(slices, "SLICES", 3)


class Jobs:
    """Plays each job as ``play(slice)`` says, and notes which have begun and ended."""

    def __init__(self, play, ending=lambda _: Outcome()):
        self.play, self.ending = play, ending
        self.begun, self.running, self.saved = [], set(), []
        self.slicing = Slicing(None, lasting=True)

    def scan(self, polling=False):
        return SlicedScan(self.slicing, lambda slice: Job(self, slice), polling=polling)


class Job:
    def __init__(self, jobs, slice):
        self.jobs, self.slice = jobs, slice
        jobs.begun.append(slice)
        jobs.running.add(self)

    async def run(self):
        if self.slice is None:
            raise TooMany
        return await self.jobs.play(self.slice)

    async def save(self):
        self.jobs.saved.append(self.slice)

    async def end(self):
        await trio.sleep(0.5)
        self.jobs.running.remove(self)
        return self.jobs.ending(self.slice)


def part(*records, checksum=1, **fields):
    shelves = {MACHINE: {each.id: each for each in records}}
    return Outcome(shelves=shelves, value={"is_many": True, "checksum": checksum}, **fields)


THIRDS = [Slice(0, 3), Slice(1, 3), Slice(2, 3)]


async def test_the_slices_are_joined(autojump_clock):
    async def play(slice):
        name = str(slice.start)
        both = Environment(id="both", aliases=(name,))
        notices = (Notice("odd", "said by all"),)
        return part(Environment(id=name), both, undecided={name: "silent"}, notices=notices)

    jobs = Jobs(play)
    found = await (scan := jobs.scan()).run()
    assert found.shelves[MACHINE].keys() == {"0", "1", "2", "both"}
    assert found.shelves[MACHINE]["both"].aliases == ("0", "1", "2")
    assert (found.undecided.keys(), len(found.notices)) == ({"0", "1", "2"}, 1)
    await scan.save()
    await scan.end()
    assert (jobs.begun, jobs.saved, jobs.running) == ([None, *THIRDS], THIRDS, set())
    await jobs.scan().run()
    await jobs.scan(polling=True).run()
    assert jobs.begun[4:] == [*THIRDS, Slice(0, 1)]


async def test_slices_of_different_lists_are_discarded(autojump_clock):
    async def play(slice):
        return part(Environment(id=f"{slice.start} of {slice.step}"), checksum=slice.start)

    jobs = Jobs(play)
    found = await (scan := jobs.scan()).run()
    await scan.save()
    assert (list(found.shelves[MACHINE]), jobs.saved) == (["0 of 1"], [Slice(0, 1)])


async def test_a_slice_that_fails_ends_the_rest_together(autojump_clock):
    async def play(slice):
        await trio.sleep(math.inf if slice.start else 1)
        raise ManagerError("no luck")

    def ending(slice):
        return Outcome("stuck", blocked_on=("/dead",)) if slice == THIRDS[1] else Outcome()

    jobs = Jobs(play, ending)
    with pytest.raises(ManagerError, match="no luck"):
        await (scan := jobs.scan()).run()
    began = trio.current_time()
    assert await scan.end() == Outcome("stuck", blocked_on=("/dead",))
    assert (trio.current_time() - began, jobs.running) == (pytest.approx(0.5), set())


@pytest.mark.slow
async def test_a_large_folder_is_listed_whole_through_changes_and_a_kill(machine, monkeypatch):
    sent, send = [], Worker.send

    async def noting(worker, order):
        if getattr(getattr(order, "task", None), "manager", None) == "venv":
            sent.append(order.task.slice)
        await send(worker, order)

    async def listed():
        sent.clear()
        report = await roost.refresh(deadline=120)
        assert report.complete
        return sorted(each.prefix for each in machine.own(report.environments))

    def workers():
        return next(m.processes for m in roost.statistics().managers if m.name == "venv")

    monkeypatch.setattr(Worker, "send", noting)
    folder = machine.home / ".venvs"
    made = {str(venv(folder / f"env-{number}")) for number in range(MANY_CANDIDATES + 5)}
    link(folder / "env-0-again", folder / "env-0")
    async with machine.roost() as roost:
        assert await listed() == sorted(made)
        assert {*sent} == {None, *THIRDS}
        by_command = machine.own(machine.report()[0]["environments"])
        assert sorted(each["prefix"] for each in by_command) == sorted(made)
        with (folder / "env-7/pyvenv.cfg").open("a") as config:
            config.write("uv = 0.5.0\n")
        os.kill(max(workers()), signal.SIGKILL)
        assert await listed() == sorted(made)
        kinds = {e.prefix: e.kind for e in (await roost.environments()).environments}
        assert kinds[str(folder / "env-7")] == "uv"
        many = len(workers())
        for number in range(10):
            os.rename(gone := folder / f"env-{number + 100}", machine.folder / str(number))
            made.remove(str(gone))
        assert await listed() == await listed() == sorted(made)
        assert sent == [None] and len(workers()) < many
