"""Whatever cuts a change short, the environment is whole as it was or whole as planned."""

import itertools
import os
import shutil
import tempfile
import time
from pathlib import Path

import pytest

from pyroost.locators.disk.context import Context
from pyroost.locators.model.notices import BadInput
from pyroost.locators.model.plan import (
    Call,
    Create,
    Link,
    Remove,
    Replace,
    Unregister,
    Update,
    Write,
)
from tests.changing.support import applied, context_in, die, killed_at, plan_of, snapshot
from tests.changing.trashing import items
from tests.support.machine import eventually
from tests.support.needs import need
from tests.support.trees import link, write


def build(_: Context, prefix: str) -> None:
    write(Path(prefix, "lib/module.py"), "new")
    write(Path(prefix, "pyvenv.cfg"), "new")


def fail(_: Context) -> None:
    raise BadInput("it does not work", "broken")


def lay_out(world):
    shutil.rmtree(world, ignore_errors=True)
    write(world / "env/pyvenv.cfg", "old")
    write(world / "env/bin/tool", "old").chmod(0o755)
    link(world / "env/outside", write(world / "precious/file", "mine").parent)
    link(world / "launcher", world / "env/bin/tool")
    write(world / "list.txt", f"/another\r\n{world / 'env'}\r\n")


def removing(world):
    env = str(world / "env")
    saving = Write(str(world / "new/folder/receipt"), "saved")
    forgetting = Unregister(str(world / "list.txt"), env)
    return saving, Remove(env), Remove(str(world / "launcher")), forgetting


def rebuilding(world):
    env = str(world / "env")
    scaffold = Write(env + "/requirements.txt", "x"), Remove(env + "/requirements.txt")
    relinking = Link(str(world / "launcher"), "env/lib")
    return Replace(env), Call.of("build", build, env), *scaffold, relinking


def creating(world):
    return Create(str(world / "a/b/env")), Call.of("build", build, str(world / "a/b/env"))


def updating(world):
    return Update(str(world / "env")), Call.of("build", build, str(world / "env"))


def mending(world):
    return Write(str(world / "env/bin/tool"), "new"), Write(str(world / "env/pyvenv.cfg"), "new")


every_change = pytest.mark.parametrize("steps", [removing, rebuilding, creating, updating, mending])


@pytest.fixture
def world(tmp_path):
    lay_out(tmp_path / "world")
    return tmp_path / "world"


@pytest.fixture
def context(tmp_path, monkeypatch):
    monkeypatch.setattr("pyroost.actors.change.lock.EMPTY_TIMEOUT", -1)
    monkeypatch.setattr("pyroost.actors.change.store._FILES_WANTED", 1)  # each is like the next
    monkeypatch.setattr(os, "fsync", lambda _: None)  # a kill loses nothing that was written
    return context_in(tmp_path)


def before_and_after(world, context, steps):
    before = snapshot(world)
    [result] = applied(context, plan_of(world / "env", *steps(world)))
    assert (result.status, result.warnings) == ("done", ())
    after = snapshot(world)
    assert after != before and after["precious/file"] == before["precious/file"]
    lay_out(world)
    return before, after


@every_change
def test_a_failed_step_puts_every_byte_back(world, context, steps):
    before = snapshot(world)
    [result] = applied(context, plan_of(world / "env", *steps(world), Call.of("check", fail)))
    assert (result.status, result.code, result.reason) == ("failed", "broken", "it does not work")
    assert snapshot(world) == before


@pytest.mark.slow
@every_change
def test_a_kill_before_any_call_on_the_disk_is_settled_by_the_next_change(world, context, steps):
    before, after = before_and_after(world, context, steps)
    outcomes = []
    for number in itertools.count():
        plan = plan_of(world / "env", *steps(world))
        if not killed_at(number, lambda: applied(context, plan)):  # noqa: B023
            break
        applied(context)
        outcomes.append([before, after].index(snapshot(world)))
        shutil.rmtree(world.parent / "state", ignore_errors=True)
        lay_out(world)
    assert outcomes == sorted(outcomes) and set(outcomes) == {0, 1}  # it commits at one point


@pytest.mark.slow
@every_change
def test_undoing_can_itself_be_killed_at_any_point(world, context, steps):
    before = snapshot(world)
    for number in itertools.count():
        plan = plan_of(world / "env", *steps(world), Call.of("die", die))
        assert killed_at(None, lambda: applied(context, plan))  # noqa: B023
        was_killed = killed_at(number, lambda: applied(context))
        applied(context)
        assert snapshot(world) == before
        if not was_killed:
            break


def test_what_was_made_after_a_kill_is_not_undone(world, context):
    plan = plan_of(world / "env", *rebuilding(world)[:2], Call.of("die", die))
    assert killed_at(None, lambda: applied(context, plan))
    later = time.time() + 60
    os.utime(write(world / "env/lib/my_work.py", "mine"), (later, later))
    applied(context, events=(events := []))
    assert (world / "env/lib/my_work.py").read_text() == "mine"
    [aside] = world.parent.glob("state/trash-v1/.pyroost-*/0")
    assert (aside / "pyvenv.cfg").read_text() == "old"
    assert events[0].message.endswith(f"so it is kept, and the old one in {aside}")


@pytest.mark.parametrize("place", ["env", "env/lib/work", "env/notes.txt"])
def test_nor_is_something_old_that_was_moved_there(world, context, monkeypatch, place):
    monkeypatch.setattr("pyroost.actors.change.journal._QUIET_AFTER", 0)
    old = write(world / "backup/notes.txt", "mine")
    plan = plan_of(world / "env", *rebuilding(world)[:2], Call.of("die", die))
    assert killed_at(None, lambda: applied(context, plan))
    [journal] = (world.parent / "state/journal").iterdir()
    assert eventually(lambda: write(world / "now", "x").stat().st_mtime > journal.stat().st_mtime)
    shutil.rmtree(world / place, ignore_errors=True)
    (old if place.endswith(".txt") else old.parent).rename(world / place)
    applied(context)
    assert [each.read_text() for each in world.glob("env/**/notes.txt")] == ["mine"]


def test_a_journal_that_cannot_be_read_stops_changes_to_its_prefix_alone(world, context, tmp_path):
    plan = plan_of(world / "env", Call.of("die", die))
    assert killed_at(None, lambda: applied(context, plan))
    [journal] = (tmp_path / "state/journal").iterdir()
    journal.write_text(journal.read_text().replace('"format":2', '"format":3'))
    other = plan_of(world / "a/b/env", *creating(world))
    results = applied(context, plan_of(world / "env", *removing(world)), other)
    assert [(r.status, r.code) for r in results] == [
        ("failed", "journal-unreadable"),
        ("done", None),
    ]
    assert journal.exists() and (world / "env").exists()


def test_a_plan_is_applied_at_most_once(world, context):
    plan = plan_of(world / "env", *rebuilding(world))
    results = applied(context, plan, plan)
    assert [(r.status, r.code) for r in results] == [("done", None), ("refused", "stale")]


def test_removals_that_run_together_all_reach_a_shared_list(world, context):
    prefixes = [str(write(world / f"env-{number}/file").parent) for number in range(20)]
    register = write(world / "list.txt", "\n".join([*prefixes, "/another"]))
    steps = {each: (Remove(each), Unregister(str(register), each)) for each in prefixes}
    results = applied(context, *(plan_of(each, *steps[each], action="remove") for each in steps))
    assert [(each.prefix, each.status) for each in results] == [(p, "done") for p in prefixes]
    assert register.read_text() == "/another"


@pytest.mark.parametrize("swapped", ["env", "."])
def test_a_path_swapped_for_a_link_is_refused(world, context, tmp_path, swapped):
    plan = plan_of(world / "env", Remove(str(world / "env")))
    link(world / swapped, (world / swapped).rename(tmp_path / "elsewhere"))
    before = snapshot(tmp_path / "elsewhere")
    [result] = applied(context, plan)
    assert (result.status, result.code) == ("refused", "stale")
    assert snapshot(tmp_path / "elsewhere") == before


def test_create_never_overwrites(world, context):
    before, env = snapshot(world), str(world / "env")
    [result] = applied(context, plan_of(env, Create(env), Call.of("build", build, env)))
    assert result.status == "failed" and "exists already" in result.reason
    assert snapshot(world) == before


@pytest.mark.parametrize("start", [b"", b"\xef\xbb\xbf"])
@pytest.mark.parametrize(
    ("form", "own", "others"),
    [
        ("line", b"gone\r\n", b"# caf\xe9\r\ngone-too\r\n"),
        ("table", b'[gone]\r\nminor = "3.12"\r\n', b'[kept]  # mine\r\nminor = "3.9"\r\n'),
    ],
)
def test_unregistering_keeps_every_other_byte(world, context, start, form, own, others):
    real = write(world / "dotfiles/list", start + own + others)
    real.chmod(0o660)
    step = Unregister(str(link(world / "list", real)), "gone", form)
    assert applied(context, plan_of(world / "absent", step))[0].warnings == ()
    assert real.read_bytes() == start + others
    assert (world / "list").is_symlink() and real.stat().st_mode & 0o777 == 0o660


@pytest.mark.mount  # for the need of root
@pytest.mark.parametrize("with_a_strangers_file", [False, True])
def test_an_ordinary_user_deletes_read_only_folders(with_a_strangers_file):
    need(os.geteuid() == 0, "root, to become another user")
    with tempfile.TemporaryDirectory() as folder:
        top, env = Path(folder), Path(folder, "env")
        shared = write(top / "cache/file")
        write(env / "sealed/deeper/file").with_name("linked").hardlink_to(shared)
        for path in (top, *top.rglob("*")):
            os.chown(path, 65534, 65534)
        for path in (shared, env / "sealed/deeper", env / "sealed"):
            path.chmod(0o500)
        if with_a_strangers_file:
            write(env / "__pycache__/roots.pyc")
        plan = plan_of(env, Remove(str(env)), bytes=1, is_cache=True)

        def remove():
            os.setuid(65534)
            [result] = applied(context_in(top), plan)
            expected = (0, 1) if with_a_strangers_file else (1, 0)
            assert (result.status, result.bytes, len(result.warnings)) == ("done", *expected)

        assert not killed_at(None, remove)
        left = [path.name for path in top.glob(".pyroost-*/**/*")]
        assert left == ["__pycache__", "roots.pyc"] * with_a_strangers_file
        assert not env.exists() and shared.stat().st_mode & 0o777 == 0o500


@pytest.mark.mount
@pytest.mark.parametrize("steps", [removing, rebuilding, updating])
def test_a_mount_inside_is_never_entered(world, context, mount, steps):
    plan = plan_of(world / "env", *steps(world))
    mount(world / "env/bin/data", "--bind", world / "precious")
    before = snapshot(world)
    [result] = applied(context, plan)
    assert result.status == "failed" and "mounted" in result.reason
    assert snapshot(world) == before


@pytest.mark.mount
@pytest.mark.parametrize("shortage", ["blocks", "inodes"])
@every_change
def test_a_disk_that_fills_at_any_point(tmp_path, mount, monkeypatch, steps, shortage):
    # As when it fills after the change has found room enough.
    monkeypatch.setattr("pyroost.actors.change.store._try_out_room", lambda _: None)
    disk = mount(tmp_path / "disk", "-t", "tmpfs", "-o", "size=256k,nr_inodes=64", "tmpfs")
    world, context = disk / "world", context_in(disk)
    lay_out(world)
    before, after = before_and_after(world, context, steps)
    for room in itertools.count():
        free = os.statvfs(disk)
        if shortage == "blocks":
            write(disk / "filler/0", bytes((free.f_bavail - room) * free.f_frsize))
        for number in range(free.f_favail - room - 1 if shortage == "inodes" else 0):
            write(disk / f"filler/{number}")
        [result] = applied(context, plan_of(world / "env", *steps(world)))
        shutil.rmtree(disk / "filler")
        if result.status == "done":
            break
        assert result.status == "failed" and "No space left" in result.reason
        assert snapshot(world) == before
    kept = [Path(path) for item in items(context) for path in item.kept]
    found = snapshot(world, without=kept)
    if result.warnings:  # a tool's list is edited last, and written whole
        assert ["list.txt" in each for each in result.warnings] == [True]
        after["list.txt"] = before["list.txt"]
    assert room > 0 and found == after
