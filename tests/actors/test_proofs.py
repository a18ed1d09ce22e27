"""What events vouch for is what a look at the disk would find, whatever has happened to it."""

import errno
import mmap
import os
import shutil
import subprocess
import sys
from contextlib import closing, suppress
from random import Random

import pytest

from pyroost.actors.worker import proofs as module
from pyroost.actors.worker.proofs import Proofs
from pyroost.locators.disk.calls import Calls
from pyroost.locators.disk.fingerprint import Fingerprint, signature, still_hold
from pyroost.locators.disk.overlap import Reads
from pyroost.locators.disk.syscalls import list_folder
from tests.support.hung_mount import can_mount
from tests.support.needs import need, program
from tests.support.trees import link, write


@pytest.fixture
def proofs(monkeypatch):
    monkeypatch.setattr(module.MountEvents, "have_come", lambda self: False)  # other tests' mounts
    with closing(Proofs()) as proofs:
        yield proofs


def left_over(proofs, signatures):
    """The paths that must still be looked at, or ``None`` if one is known to have changed."""
    proofs.catch_up()
    rest = proofs.sift(signatures, Reads(Calls()))
    return rest and [path for path, _ in rest]


def contents_of(*paths):
    return {str(path): signature(path.lstat()) for path in paths}


def names_of(folder):
    fingerprint = Fingerprint()
    fingerprint.saw_names(str(folder), *list_folder(str(folder)))
    return fingerprint.signatures


def watches_of(proofs):
    with open(f"/proc/self/fdinfo/{proofs.inotify.fileno()}") as file:
        return file.read().count("inotify wd:")


def test_a_check_looks_only_at_what_has_changed(proofs, tmp_path, monkeypatch):
    files = [write(tmp_path / f"project{number}/main.py") for number in range(20)]
    signatures = {key: seen for file in files for key, seen in names_of(file.parent).items()}
    assert left_over(proofs, signatures) == []
    looked_at, lstat = [], os.lstat
    write(files[3].with_name("new"), "saved").replace(files[3])
    monkeypatch.setattr(os, "lstat", lambda path: looked_at.append(path) or lstat(path))
    assert left_over(proofs, signatures) == left_over(proofs, signatures) == []
    assert looked_at == [str(files[3].parent)]


def write_by_another_name(file):
    other = file.parents[3] / "other name"
    os.link(file, other)
    other.write_text("changed")


def write_through_a_mapping(file):
    with file.open("r+b") as stream, mmap.mmap(stream.fileno(), 0) as mapping:
        mapping[:1] = b"T"


def swap_a_folder_above(file):
    file.parents[1].rename(file.parents[2] / "aside")
    write(file, "text")


@pytest.mark.parametrize(
    "change", [write_by_another_name, write_through_a_mapping, swap_a_folder_above]
)
def test_a_change_that_the_files_own_folder_never_hears_of(proofs, tmp_path, change):
    file = write(tmp_path / "a/b/c/file", "text")
    os.utime(file, (1, 1))
    signatures = contents_of(file)
    assert left_over(proofs, signatures) == []
    change(file)
    assert left_over(proofs, signatures) is None


def test_a_folder_that_is_replaced_while_someone_holds_it(proofs, tmp_path):
    (folder := tmp_path / "folder").mkdir()
    signatures = {str(folder / "name"): -errno.ENOENT}
    assert left_over(proofs, signatures) == []
    descriptor = os.open(folder, os.O_RDONLY)  # so the kernel tells of no deletion of its own
    folder.rmdir()
    write(folder / "name")
    assert left_over(proofs, signatures) is None
    os.close(descriptor)


def test_what_cannot_be_watched_is_left_to_be_looked_at(proofs, tmp_path):
    file = write(tmp_path / "real/file")
    paths = [str(link(tmp_path / "link", "real") / "file"), "/proc/version", f"{file}/../file"]
    paths.append(str(tmp_path) + "/a" * 1500)
    assert left_over(proofs, dict.fromkeys(paths, 0)) == paths


def test_it_takes_only_its_share_of_the_users_watches(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "WATCH_LIMIT", write(tmp_path / "limit", "240\n"))
    signatures = contents_of(*(write(tmp_path / f"files/{number}") for number in range(100)))
    with closing(Proofs()) as proofs:
        assert 60 < len(left_over(proofs, signatures)) < 100
        assert watches_of(proofs) == 40


def test_it_gives_its_watches_back_when_the_user_has_none_left(proofs, tmp_path):
    def refuse(path):
        raise OSError(errno.ENOSPC, "No space left on device")

    first, second = contents_of(write(tmp_path / "first")), contents_of(write(tmp_path / "second"))
    assert left_over(proofs, first) == [] and watches_of(proofs)
    proofs._add_watch = dict.fromkeys(proofs._add_watch, refuse)
    assert left_over(proofs, second) == list(second)
    assert left_over(proofs, first) == list(first) and watches_of(proofs) == 0


def test_a_folder_that_may_not_be_watched_is_tried_once(proofs, tmp_path):
    def refuse(path):
        refused.append(path)
        raise PermissionError(errno.EACCES, "Permission denied")

    refused, signatures = [], contents_of(*(write(tmp_path / f"closed/{name}") for name in "abc"))
    assert left_over(proofs, {str(tmp_path / "absent"): -errno.ENOENT}) == []
    proofs._add_watch = dict.fromkeys(proofs._add_watch, refuse)
    assert left_over(proofs, signatures) == list(signatures)
    assert refused == [str(tmp_path / "closed")]


def test_a_change_that_an_overflow_has_lost(proofs, tmp_path):
    file, noise = write(tmp_path / "read"), [write(tmp_path / name) for name in "ab"]
    signatures = contents_of(file)
    assert left_over(proofs, signatures) == []
    with open("/proc/sys/fs/inotify/max_queued_events") as limit:
        for number in range(int(limit.read()) + 1):
            noise[number % 2].chmod(0o600)  # the kernel would merge equal events that are adjacent
    file.write_text("more")
    assert left_over(proofs, signatures) is None


# In mounts of its own, which go when it does.
_MOUNTING = """
import os, subprocess, sys
from pyroost.actors.worker.proofs import Proofs
from pyroost.locators.disk.calls import Calls
from pyroost.locators.disk.overlap import Reads

proofs, signatures = Proofs(), {sys.argv[1] + "/file": 0o100600}
os.chmod(*signatures, 0o600)
for command in ["true"], ["mount", "-t", "tmpfs", "over", sys.argv[1]], ["umount", sys.argv[1]]:
    subprocess.check_call(command)
    proofs.catch_up()
    print(proofs.sift(signatures, Reads(Calls())))
"""


@pytest.mark.slow
def test_a_mount_over_what_was_proven(tmp_path):
    need(can_mount(), "the right to mount")
    folder = write(tmp_path / "folder/file").parent
    command = [program("unshare"), "-m", sys.executable, "-c", _MOUNTING, folder]
    assert subprocess.check_output(command, text=True).split() == ["[]", "None", "[]"]


def disagreements(proofs, top, seed):
    """Change a small tree at random, and yield each verdict that a plain check does not share."""
    dice, top = Random(seed), top / str(seed)
    names = ["a", "b", "a/a", "a/b", "b/a", "a/a/a", "a/a/b", "b/a/a"]
    deeds = [
        lambda path, _: path.mkdir(),
        lambda path, _: path.mkdir(),
        lambda path, _: path.write_text("x" * dice.randrange(99)),
        lambda path, _: path.chmod(dice.choice([0o700, 0o755])),
        lambda path, _: os.utime(path, (1, dice.randrange(99)), follow_symlinks=False),
        lambda path, other: path.replace(other),
        lambda path, other: os.link(other, path),
        lambda path, other: path.symlink_to(other),
        lambda path, _: shutil.rmtree(path) if path.is_dir() else path.unlink(),
    ]

    def state_of(path):
        try:
            status = path.lstat()
        except OSError as error:
            return {str(path): -error.errno}
        states = [contents_of(path), {str(path): status.st_mode}]
        is_real_folder = path.resolve() == path and path.is_dir()
        return dice.choice([*states, names_of(path)] if is_real_folder else states)

    top.mkdir()
    kept = []
    for step in range(400):
        with suppress(OSError, RuntimeError):  # the deed may not fit what is there
            dice.choice(deeds)(*(top / name for name in dice.sample(names, 2)))
        with suppress(RuntimeError):  # a loop of links
            kept = [*kept[-20:], state_of(top / dice.choice(names))]
        proofs.catch_up()
        for signatures in kept:
            rest = proofs.sift(signatures, Reads(Calls()))
            verdict = rest is not None and still_hold(dict(rest), Calls())
            if verdict != still_hold(signatures, Calls()):
                yield step, signatures


@pytest.mark.parametrize("seed", range(4))
def test_it_agrees_with_a_plain_check_through_any_changes(proofs, tmp_path, seed):
    assert list(disagreements(proofs, tmp_path, seed)) == []
    shutil.rmtree(tmp_path)
    proofs.catch_up()
    assert watches_of(proofs) == len(tmp_path.parents)


def forgets_nothing_below(sound, self, node):
    node.children = {}
    sound(self, node)


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("_forget", forgets_nothing_below),
        ("_watch_for", lambda *_: True),
        ("_drop_proofs", lambda sound, self, node, **how: how or sound(self, node)),
    ],
)
def test_a_planted_fault_is_caught(proofs, tmp_path, monkeypatch, name, fault):
    sound = getattr(Proofs, name)
    monkeypatch.setattr(Proofs, name, lambda *given, **how: fault(sound, *given, **how))
    assert any(any(disagreements(proofs, tmp_path, seed)) for seed in range(4))
