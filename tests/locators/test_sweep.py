"""A large fingerprint is checked more cheaply than a small one, and notices all that it would."""

import os
import shutil
import time

import pytest

from pyroost.locators.disk import fingerprint, sweep
from pyroost.locators.disk.calls import Calls
from pyroost.locators.disk.passes import Passes
from pyroost.locators.search.registry import new_reader
from tests.support.trees import link, write

FILES = 230


@pytest.fixture
def top(tmp_path, monkeypatch):
    monkeypatch.setattr(fingerprint, "_MANY", 100)
    for number in range(FILES):
        write(tmp_path / f"files/{number}", "old")
    (tmp_path / "folder").mkdir()
    time.sleep(2 * fingerprint.FINE_TICK_NS / 1e9)
    return tmp_path.resolve()


def swept(top):
    reader = new_reader()
    for number in range(FILES):
        reader.text(f"{top}/files/{number}")
    reader.listing(f"{top}/folder")
    reader.kind(f"{top}/absent")
    assert reader.fingerprint.still_holds(Calls())
    return reader.fingerprint


def rewrite_keeping_times(path):
    before = path.stat()
    path.write_text("new")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


CHANGES = {
    "first rewritten": lambda top: rewrite_keeping_times(top / "files/0"),
    "last rewritten": lambda top: rewrite_keeping_times(top / f"files/{FILES - 1}"),
    "forbidden": lambda top: (top / "files/100").chmod(0),
    "removed": lambda top: (top / "files/199").unlink(),
    "all removed": lambda top: shutil.rmtree(top / "files"),
    "name gained": lambda top: write(top / "folder/new"),
    "absence ended": lambda top: link(top / "absent", "nowhere"),
}


@pytest.mark.parametrize("has_lstat", [True, False])
@pytest.mark.parametrize("change", CHANGES)
def test_every_change_is_noticed(top, change, has_lstat, monkeypatch):
    if not has_lstat:
        monkeypatch.setattr(sweep, "_lstat", None)
    known = swept(top)
    assert known.still_holds(Calls())
    CHANGES[change](top)
    assert [known.still_holds(Calls()) for _ in range(2)] == [False, False]


def test_untouched_paths_are_spared_and_a_mere_read_changes_nothing(top, monkeypatch):
    os.utime(top / "files/7", (0, time.time()))  # so that the next read is recorded
    time.sleep(2 * fingerprint.FINE_TICK_NS / 1e9)
    known, looked_at, lstat = swept(top), [], os.lstat
    (top / "files/7").read_text()
    assert known.still_holds(Calls())
    monkeypatch.setattr(os, "lstat", lambda path: looked_at.append(path) or lstat(path))
    assert known.still_holds(Calls())
    assert f"{top}/absent" in looked_at
    assert (f"{top}/files/7" in looked_at) == (sweep._lstat is None)


@pytest.mark.mount
def test_a_path_that_stalls_is_named_and_left_behind(top, dead_mount):
    known, reader = swept(top), new_reader()

    def scan():
        if reader.calls.closed_places:
            passes.wrap_up()
            return ["a second pass"]
        return [known.still_holds(reader.calls)]

    passes = Passes(scan, reader)
    with dead_mount(top / "folder"):
        assert passes.run() == ["a second pass"]
        assert passes.stalled_places == [f"{top}/folder"]
