"""On a slow disk other threads read ahead. That changes no answer, and none is left behind."""

import os
import threading
import time
from functools import cache, partial

import pytest
from msgspec.structs import replace

from bench.simulation.pieces import Worker
from pyroost.locators.disk import overlap, syscalls
from pyroost.locators.disk.fingerprint import FINE_TICK_NS, is_settled, signature
from pyroost.locators.disk.passes import Passes
from pyroost.locators.disk.pieces import Pieces
from pyroost.locators.packages.installed import read_packages
from pyroost.locators.search.registry import new_reader
from pyroost.locators.search.scans import scan
from tests.support.every_tool import plant_every_tool
from tests.support.inprocess import call, context_for, found, identified
from tests.support.trees import installation, venv, write


class SlowDisk:
    """Every call waits, and those under ``dead`` wait until they are released."""

    def __init__(self, monkeypatch, dead="\0"):
        self.released, self.waiting, self.most_at_once = threading.Event(), set(), 0
        sound = overlap.Calls.make

        def slowly(operation, path):
            self.waiting.add(threading.current_thread())
            self.most_at_once = max(self.most_at_once, len(self.waiting))
            self.released.wait(None if path.startswith(dead) else 2 * overlap.SLOW_CALL)
            self.waiting.discard(threading.current_thread())
            return operation(path)

        slow = cache(lambda operation: partial(slowly, operation))
        monkeypatch.setattr(overlap.Calls, "make", lambda calls, op, p: sound(calls, slow(op), p))


def test_every_tool_gives_the_same_records_and_no_thread_stays(tmp_path, monkeypatch):
    context, threads = plant_every_tool(tmp_path), threading.active_count()
    managers = ["workspace", "venv", "conda", "uv"]
    expected = found(context, managers)
    disk = SlowDisk(monkeypatch)
    monkeypatch.setattr("pyroost.locators.disk.passes.READ_AHEAD_TIMEOUT", 30)
    assert found(context, managers) == expected
    assert disk.most_at_once > 2 and threading.active_count() <= threads


def test_packages_are_read_several_at_once(tmp_path, monkeypatch):
    context, prefix = (
        context_for(tmp_path),
        venv(tmp_path / "env", installation(tmp_path), "3.12.1"),
    )
    site = prefix / "lib/python3.12/site-packages"
    for number in range(30):
        write(site / f"p{number}-1.dist-info/METADATA", f"Name: p{number}\nVersion: 1\n")
    record = identified(prefix, context)
    expected = call(read_packages, record, context)
    disk = SlowDisk(monkeypatch)
    assert call(read_packages, record, context) == expected and len(expected.packages) == 30
    assert disk.most_at_once > 2


@pytest.mark.skipif(os.name == "nt", reason="nothing is remembered there")
def test_pieces_are_checked_ahead_while_new_folders_are_read(tmp_path, monkeypatch):
    """Or a walk that ran out of time would spend its next deadline on checking, one at a time."""
    base, worker = installation(tmp_path / "base"), Worker(Pieces())
    context = context_for(tmp_path, workspaces=[tmp_path / "ws"])
    for number in range(30):
        venv(tmp_path / f"ws/old{number}/.venv", base, "3.12.1")
    time.sleep(2 * FINE_TICK_NS / 1e9)
    worker.walk(context)
    for number in range(3):
        write(tmp_path / f"ws/young{number}/main.py")
    monkeypatch.setattr(overlap, "THREADS", 3)
    disk = SlowDisk(monkeypatch, str(tmp_path / "ws/young"))

    def release_at_the_first_new_folder(job):
        sound = job.reader.calls.make

        def make(operation, path):
            by_the_scan.append(path)
            if "young" in os.path.basename(path):
                disk.released.set()
            return sound(operation, path)

        job.reader.calls.make = make

    by_the_scan = []
    records, _ = worker.walk(replace(context, path=("/x",)), release_at_the_first_new_folder)
    assert len(records) == 30
    assert sum(path.endswith("pyvenv.cfg") for path in by_the_scan) < 30


def test_a_dead_folder_on_a_slow_disk_costs_only_itself(tmp_path, monkeypatch):
    base = installation(tmp_path / "base")
    prefixes = {str(venv(tmp_path / f"ws/p{n}/.venv", base, "3.12.1")) for n in range(10, 40)}
    context, dead = context_for(tmp_path, workspaces=[tmp_path / "ws"]), str(tmp_path / "ws/p30")
    disk = SlowDisk(monkeypatch, dead)

    def walk():
        yield from scan("workspace", context.workspaces, context)
        context.disk.wait_no_longer()

    passes = Passes(walk, new_reader())
    try:
        records = {record.prefix for _, record in passes.run()}
        assert records == prefixes - {os.path.join(dead, ".venv")}
        assert passes.stalled_places == [dead] and not passes.ended
    finally:
        disk.released.set()


def test_what_had_only_just_changed_is_read_again(tmp_path):
    """The scan could not tell later that a further change might have kept its timestamps."""
    file, reads = write(tmp_path / "file", "old"), new_reader().reads
    reads.share()
    first, _ = reads.get(syscalls.read_head, str(file))
    was_young = not is_settled(signature(first), time.time_ns())
    write(file, "new")
    assert reads.get(syscalls.read_head, str(file))[1] == b"new" or not was_young
