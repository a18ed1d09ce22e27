"""An interpreter that never answered is not waited for again, until there is a reason to."""

import json
import time

import pytest
from msgspec.structs import replace

from pyroost.actors.jobs import Scan, Start
from pyroost.actors.worker import job as job_module
from pyroost.actors.worker.job import Job
from pyroost.locators.layouts import probe
from tests.support.inprocess import context_for
from tests.support.patience import stretched
from tests.support.trees import REAL_PYTHON, REAL_VERSION, script, write


class Scans:
    """Scans of PATH, where one wrapper's runs are scripted and the clock can be moved."""

    def __init__(self, folder, monkeypatch):
        self.wrapper = script(folder / "bin/python3", "exit 1")
        self.context = context_for(folder, path=[folder / "bin"], cache_dir=str(folder / "cache"))
        self.stored = folder / "cache" / probe.TIMEOUTS_FOLDER
        self.now = time.time()
        self.runs = 0
        self.fault = TimeoutError()
        self._waited = 0
        monkeypatch.setattr(probe, "time", lambda: self.now)
        monkeypatch.setattr(job_module, "capture_line", self._run)
        remember = probe.PastTimeout.remember
        monkeypatch.setattr(
            probe.PastTimeout, "remember", lambda silence, _: remember(silence, self._waited)
        )

    def _run(self, *_, **__):
        self.runs += 1
        raise self.fault

    def run_it(self, seconds=9.5, **fields):
        """Whether it ran the wrapper. The cache is saved."""
        runs, batches, self._waited = self.runs, [], min(seconds, probe.TIME_LIMIT)
        start = Start(Scan("system"), replace(self.context, **fields), time_allowed=seconds)
        job = Job(start, None, batches.append)
        finished = job.run()
        (record,) = batches[-1].sightings[""]
        if isinstance(self.fault, TimeoutError):
            assert record.problem.code == "unresponsive"
            assert list(finished.undecided) == [str(self.wrapper)]
            assert not job.memory.complete
        for file, (contents, _) in job.reader.notes.pending_writes.items():
            write(file, contents or b"")
        return self.runs > runs


@pytest.fixture
def scans(tmp_path, monkeypatch):
    return Scans(tmp_path, monkeypatch)


def test_a_second_wait_within_one_rest_does_not_make_it_longer(scans):
    assert scans.run_it(2) and scans.run_it(9.5)
    scans.now += 61
    assert scans.run_it(9.5)


def test_it_is_tried_again_after_longer_and_longer_rests(scans):
    assert scans.run_it()
    for rest in (60, 300, 1800, 3600, 3600):
        scans.now += rest - 1
        assert not scans.run_it()
        scans.now += 2
        assert scans.run_it()
    scans.now -= 10  # the clock was set back
    assert scans.run_it()


def test_a_change_to_it_starts_afresh(scans):
    scans.run_it()
    scans.now += 61
    scans.run_it()
    script(scans.wrapper, "exit 22")
    assert scans.run_it()
    scans.now += 61
    assert scans.run_it()


def test_a_short_wait_does_not_speak_for_a_longer_one(scans):
    assert [scans.run_it(seconds) for seconds in (0.5, 0.5)] == [True, True]
    assert [scans.run_it(seconds) for seconds in (2, 2, 0.5)] == [True, False, False]
    assert [scans.run_it(seconds) for seconds in (9.5, 9.5, 60, 3600)] == [True, False, True, False]


def test_a_brief_retry_neither_shortens_nor_prolongs_it(scans):
    scans.run_it()
    scans.now += 50
    assert scans.run_it(2, retry_unresponsive=True)
    assert not scans.run_it()
    scans.now += 11
    assert scans.run_it()


def test_a_program_that_fails_is_not_silent(scans):
    scans.fault = OSError(8, "exited with status 1")
    assert scans.run_it()
    assert not scans.stored.exists()


@pytest.mark.parametrize("damage", [b"", b"\xff\x00", b"[]", b'{"tries": "x"}', b"[" * 100_000])
def test_a_damaged_entry_only_costs_the_wait(scans, damage):
    scans.run_it()
    (file,) = scans.stored.iterdir()
    file.write_bytes(damage)
    assert [scans.run_it(), scans.run_it()] == [True, False]


@pytest.mark.slow
def test_a_listing_names_it_without_running_it_until_doctor_finds_it_well(machine):
    log, well = machine.folder / "runs", machine.folder / "well"
    body = f'echo >> {log}\n[ -e {well} ] || exec /bin/sleep 600\nexec {REAL_PYTHON} "$@"'
    wrapper = script(machine.bin / "python3.9", body)
    deadline = stretched(5)
    first, _ = machine.report(f"--deadline={deadline}")
    well.touch()

    again, done = machine.report(f"--deadline={0.4 * deadline}")
    assert (done.returncode, again["complete"], log.read_text()) == (3, False, "\n")
    assert machine.own(again["environments"]) == machine.own(first["environments"]) != []
    assert f"no answer from {wrapper} when it was last run" in done.stderr
    resolved = machine.run("resolve", "--json", wrapper)
    assert json.loads(resolved.stdout)["version"] == REAL_VERSION

    script(wrapper, body + "\n")
    well.unlink()
    assert not machine.report(f"--deadline={deadline}")[0]["complete"]
    well.touch()
    assert machine.run("doctor").returncode == 0
    assert list((machine.cache / probe.TIMEOUTS_FOLDER).iterdir()) == []
    assert machine.report()[0]["complete"]
