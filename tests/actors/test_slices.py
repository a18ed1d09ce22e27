"""A manager with many environments is scanned by several workers, and answers as one would."""

import math
import os
import signal
from types import SimpleNamespace

import pytest
import trio

from pyroost.actors import workers as slices
from pyroost.actors.jobs import Outcome, Scan, Slice, Start
from pyroost.actors.manager import ManagerError
from pyroost.actors.worker.main import Job as WorkerJob
from pyroost.actors.worker.slices import MANY_CANDIDATES, take_slice
from pyroost.actors.workers import SlicedScan, Slicing, TooMany, Worker
from pyroost.locators.disk.context import Context
from pyroost.locators.model.notices import Notice
from pyroost.locators.model.record import MACHINE, Environment
from pyroost.locators.search import scans
from pyroost.locators.tools import search_paths
from tests.support.inprocess import call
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

    def scan(self, polling=False, closing_time=math.inf):
        operation = SimpleNamespace(polling=polling, closing_time=closing_time)
        return SlicedScan(self.slicing, operation, lambda slice: Job(self, slice))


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
    census = {"is_many": True, "checksums": {"/steady": 1, "/busy": checksum}}
    return Outcome(shelves=shelves, value=census, **fields)


THIRDS = [Slice(0, 3), Slice(1, 3), Slice(2, 3)]


async def test_the_slices_are_joined(autojump_clock):
    async def play(slice):
        name = str(slice.number)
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
        return part(Environment(id=f"{slice.number} of {slice.out_of}"), checksum=slice.number)

    jobs = Jobs(play)
    found = await (scan := jobs.scan()).run()
    await scan.save()
    assert (list(found.shelves[MACHINE]), jobs.saved) == (["0 of 1"], [Slice(0, 1)])


async def test_without_time_to_scan_again_only_the_busy_folder_is_undecided(autojump_clock):
    async def play(slice):
        await trio.sleep(1)
        return part(Environment(id=str(slice.number)), checksum=slice.number)

    found = await Jobs(play).scan(closing_time=trio.current_time() + 3).run()
    assert (sorted(found.shelves[MACHINE]), list(found.undecided)) == (["0", "1", "2"], ["/busy"])
    assert found.unsettled


def test_a_newcomer_moves_no_other_candidate_and_shows_in_its_folder_alone(tmp_path):
    top, context = tmp_path.resolve(), Context(home="")
    link(top / "linked", "real")
    old = [(f"{top}/{folder}/env-{n}", "trusted") for folder in ("linked", "b") for n in range(30)]
    new = (f"{top}/linked/a-\udcff", "trusted")
    before, after = ([call(take_slice, c, s, context) for s in THIRDS] for c in (old, [new, *old]))
    assert sorted(each for share, _ in before for each in share) == sorted(old)
    assert all(len(share) > 10 for share, _ in before)
    assert [[each for each in share if each != new] for share, _ in after] == [s for s, _ in before]
    changed = before[0][1].checksums.items() ^ after[0][1].checksums.items()
    assert {folder for folder, _ in changed} == {f"{top}/real"}


@pytest.mark.parametrize("slice", [None, *THIRDS])
def test_a_long_search_comes_last_and_in_one_job(tmp_path, slice, monkeypatch):
    made = {str(venv(tmp_path.resolve() / f".venvs/env-{number}")) for number in range(12)}
    sought, events = venv(tmp_path.resolve() / "far/away"), []
    monkeypatch.setattr(
        search_paths, "matches", lambda *_: events.append("search") or [str(sought)]
    )
    monkeypatch.setattr(scans, "identify", lambda path, *_: events.append(path))
    context = Context(home=str(tmp_path.resolve()), search_paths=(f"{tmp_path}/**",))
    finished = WorkerJob(Start(Scan("venv", (MACHINE,), slice), context), None, print).run()
    assert finished.how == "done" and made & {*events}
    searches = slice is None or slice.number == 0
    assert ("search" in events) == searches
    assert not searches or events[-2:] == ["search", str(sought)]


@pytest.mark.slow
@pytest.mark.mount
async def test_a_scan_that_has_met_a_dead_path_is_not_begun_again(machine, dead_mount):
    folder = machine.home / ".venvs"
    made = {str(venv(folder / f"env-{number}")) for number in range(MANY_CANDIDATES + 5)}
    with dead_mount() as dead:
        link(folder / "a-share", dead / "env")
        async with machine.roost() as roost:
            report = await roost.refresh(deadline=5)
            [stages] = [m.stages for m in roost.statistics().managers if m.name == "venv"]
    assert {each.prefix for each in machine.own(report.environments)} == made
    assert [(each.outcome, each.count) for each in stages] == [("done", 1)]


async def test_a_slice_that_fails_ends_the_rest_together(autojump_clock):
    async def play(slice):
        await trio.sleep(math.inf if slice.number else 1)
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
