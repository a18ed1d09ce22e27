"""Each use of the trash is killed between any two system calls, or finds the disk full."""

import errno
import itertools
import os
import shutil
from pathlib import Path

import pytest

from tests.changing import trashing
from tests.changing.support import applied, context_in, killed_at
from tests.changing.trashing import done, emptying, exactly, filled, items, names_under, undoing

pytestmark = pytest.mark.slow


def remove(env, context):
    return [trashing.removal(env, context)]


def remove_now(env, context):
    return [trashing.removal_now(env, context)]


def undo(env, context):
    done(context, *remove(env, context))
    return undoing(context)


def empty(env, context):
    done(context, *remove(env, context))
    return emptying(context)


def forget(env, context):
    done(context, *remove(env, context))
    return emptying(context, forget=True)


every_use = pytest.mark.parametrize("use", [remove, remove_now, undo, empty, forget])
either_shortage = pytest.mark.parametrize("shortage", ["blocks", "inodes"])


@pytest.fixture(autouse=True)
def _quickly(monkeypatch):
    monkeypatch.setattr("pyroost.actors.change.lock.EMPTY_TIMEOUT", -1)
    monkeypatch.setattr(os, "fsync", lambda _: None)  # a kill loses nothing that was written


class Trial:
    def __init__(self, top, use):
        self.top, self.use, self.context = top, use, context_in(top)

    def begin(self):
        for path in self.top.iterdir():
            shutil.rmtree(path)
        return self.use(trashing.lay_out(self.top / "world"), self.context)

    def state(self):
        """What the user sees, what the trash has, and the names of all that lies anywhere."""
        world = self.top / "world"
        kept = [
            (item.emptied, [value for path in item.kept for value in sorted_state(Path(path))])
            for item in items(self.context)
        ]
        files = [name for name in names_under(self.top) if name.endswith((".py", ".txt"))]
        return exactly(world, without=list(world.glob(".pyroost-*"))), kept, files


def sorted_state(path):
    return [value for _, value in sorted(exactly(path).items())]


def in_an_image(monkeypatch, use):
    """As on overlayfs, where a folder of the image cannot be renamed."""
    rename, in_image = os.rename, "env" if use is remove else "0"

    def refusing(source, target):
        if os.path.basename(source) == in_image:
            raise OSError(errno.EXDEV, os.strerror(errno.EXDEV))
        rename(source, target)

    monkeypatch.setattr(os, "rename", refusing)


def on_another_disk(monkeypatch, _):
    """What is displaced stays near its place, until emptying gathers it."""
    monkeypatch.setattr("pyroost.actors.change.trash._disk_of", lambda path: "/world" in path)


@pytest.mark.parametrize(
    ("use", "where"),
    [
        *((use, None) for use in (remove, undo, empty, forget)),
        *((use, in_an_image) for use in (remove, undo)),
        (remove_now, on_another_disk),
    ],
)
def test_a_kill_before_any_call_on_the_disk(tmp_path, monkeypatch, use, where):
    monkeypatch.setattr("pyroost.actors.change.store._FILES_WANTED", 1)  # each is like the next
    if where:
        where(monkeypatch, use)
    trial, outcomes = Trial(tmp_path, use), []
    plans, before = trial.begin(), trial.state()
    done(trial.context, *plans)
    after = trial.state()
    assert ("mine.txt" in after[2]) == (use is not forget)
    assert ("published.py" in after[2]) == (use in (remove, undo))
    for number in itertools.count():
        plans = trial.begin()
        if not killed_at(number, lambda: applied(trial.context, *plans)):  # noqa: B023
            break
        applied(trial.context)
        state = trial.state()
        assert state in (before, after), number
        outcomes.append(state == after)
    assert outcomes == sorted(outcomes) and set(outcomes) == {False, True}


@pytest.fixture
def disk(tmp_path, mount):
    disk = mount(tmp_path / "disk", "-t", "tmpfs", "-o", "size=512k,nr_inodes=96", "tmpfs")
    yield disk
    shutil.rmtree(trashing.spare_of(context_in(disk)), ignore_errors=True)


@pytest.mark.mount
@either_shortage
@every_use
def test_it_works_however_little_room_there_is(disk, use, shortage):
    trial = Trial(disk, use)
    done(trial.context, *trial.begin())
    register, after = disk / "world/list.txt", trial.state()
    for room in range(22) if shortage == "inodes" else (0, 1, 2, 3, 4, 63, 64, 65):
        plans = trial.begin()
        with filled(disk, shortage, room):
            [result] = done(trial.context, *plans)
        applied(trial.context)  # the next change, once there is room
        assert not trashing.spare_of(trial.context).exists()
        state = trial.state()
        if result.warnings:  # a tool's list is written whole, which takes room
            assert [str(register) in each for each in result.warnings] == [True]
            state[0][register] = after[0][register]
        assert state == after, room


@pytest.mark.mount
@either_shortage
def test_the_commands_on_a_disk_that_is_full_at_first_use(machine, disk, shortage):
    machine.variables["PYROOST_STATE_DIR"] = str(disk / "state")
    machine.variables["PYROOST_CACHE_DIR"] = str(disk / "cache")
    first, second = (trashing.lay_out(disk / name) for name in "ab")
    before = exactly(first)

    def run(*words):
        with filled(disk, shortage):
            ended = machine.run(*words, "--yes", "--deadline=50")
        assert ended.returncode == 0 and ended.stdout.startswith("done"), ended

    run("rm", first)
    assert not first.exists()
    run("undo")
    assert exactly(first) == before
    run("rm", first)
    run("trash", "empty")
    run("rm", "--now", second)
    names = names_under(disk)
    assert (names.count("mine.txt"), names.count("published.py")) == (2, 0)
    applied(context_in(disk))
    assert len(items(context_in(disk))) == 2 and not trashing.spare_of(context_in(disk)).exists()


@pytest.mark.mount
@either_shortage
def test_a_restart_never_passes_off_an_emptied_folder_as_whole(disk, shortage):
    trial = Trial(disk, empty)
    plans = trial.begin()
    with filled(disk, shortage):
        done(trial.context, *plans)
    shutil.rmtree(trashing.spare_of(trial.context), ignore_errors=True)
    assert [item.emptied for item in items(trial.context)] == [True]
