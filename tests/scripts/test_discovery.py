import errno
import json
import os
import shutil

import pytest
import trio
from msgspec.structs import replace

from pyroost.actors.messages import Added, Removed
from pyroost.locators.search.registry import new_reader
from pyroost.locators.search.scans import scan
from pyroost.locators.tools import script as manager
from tests.scripts.support import (
    KEY,
    OTHER_KEY,
    PATIENT,
    entry,
    lock_of,
    mark_moved,
    sidecar_fields,
    snapshot,
)
from tests.support import trees
from tests.support.inprocess import call, identified

IN_EDITOR = "User/globalStorage/ms-python.vscode-python-envs/script-envs-v1"


def look(context):
    """The prefixes that one scan lists, and its reader."""
    reader = new_reader()
    sightings = call(lambda: list(scan("script", (), context)), reader=reader)
    return [record.prefix for _, record in sightings], reader


def scripts(report):
    return [each for each in report.environments if each.kind == "script"]


def status(report):
    return next(each.status for each in report.managers if each.name == "script")


def moved_away(path):
    return path.rename(path.parent.parent / f"moved-{path.name}")


def rewrite_sidecar(prefix, base, **changes):
    trees.write(prefix / ".meta.json", json.dumps(sidecar_fields(base) | changes))


def test_valid_entries_are_listed_in_order(root, base, context):
    second, first = entry(root / OTHER_KEY, base), entry(root / KEY, base)
    found, reader = look(context)
    assert found == [str(first), str(second)]
    assert not (reader.notes.undecided or reader.notes.unsettled)
    record = identified(first, context)
    assert (record.manager, record.kind, record.name) == ("script", "script", KEY)
    assert (record.executable, record.version) == (str(first / "bin/python"), "3.12.1")


def borrow_programs(prefix, base):
    shutil.rmtree(prefix / "bin")
    (prefix / "bin").symlink_to(trees.venv(prefix.parent.parent / "other", base) / "bin")


def copy_interpreter_and_lose_base(prefix, base):
    (prefix / "bin/python").unlink()
    shutil.copy(base, prefix / "bin/python")
    shutil.rmtree(base.parent)


FAULTS = {
    "no sidecar": lambda p, base: (p / ".meta.json").unlink(),
    "malformed sidecar": lambda p, base: trees.write(p / ".meta.json", "{"),
    "later sidecar": lambda p, base: rewrite_sidecar(p, base, schemaVersion=2),
    "huge sidecar": lambda p, base: rewrite_sidecar(p, base, padding="x" * (5 << 20)),
    "linked sidecar": lambda p, base: (p / ".meta.json").symlink_to(moved_away(p / ".meta.json")),
    "fifo sidecar": lambda p, base: ((p / ".meta.json").unlink(), os.mkfifo(p / ".meta.json")),
    "no launcher": lambda p, base: (p / "bin/python").rename(p / "bin/python3"),
    "no base": lambda p, base: base.unlink(),
    "no base behind a copy": copy_interpreter_and_lose_base,
    "no home": lambda p, base: trees.write(p / "pyvenv.cfg", f"home = {p}/gone\n"),
    "no pyvenv.cfg": lambda p, base: (p / "pyvenv.cfg").unlink(),
    "wrong owner": borrow_programs,
    "wrong version": lambda p, base: rewrite_sidecar(p, base, baseInterpreterVersion="3.12.2"),
    "a link": lambda p, base: p.symlink_to(moved_away(p)),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_broken_entry_is_left_out_and_left_alone(machine, root, base, context, fault):
    prefix = entry(root / KEY, base)
    assert look(context)[0] == [str(prefix)]
    FAULTS[fault](prefix, base)
    before = snapshot(machine.folder)
    found, reader = look(context)
    assert (found, reader.notes.undecided) == ([], {})
    assert snapshot(machine.folder) == before


def test_another_spelling_of_the_same_release_is_accepted(root, base, context):
    rewrite_sidecar(entry(root / KEY, base), base, baseInterpreterVersion="3.12.1.final.0")
    assert look(context)[0] == [str(root / KEY)]


def test_on_windows_the_launcher_needs_its_base(machine, root, context):
    base = trees.binary(machine.folder / "Python312/python.exe")
    prefix = entry(root / KEY, base)
    shutil.rmtree(prefix / "bin")
    trees.binary(prefix / "Scripts/python.exe")
    windows = replace(context, platform="win32")
    assert look(windows)[0] == [str(prefix)]
    base.rename(base.with_name("python3.exe"))
    assert look(windows)[0] == []


@pytest.mark.parametrize("make", [os.mkdir, trees.write, lambda path: path.symlink_to("gone")])
def test_anything_at_the_locks_name_leaves_the_entry_undecided(root, base, context, make):
    locked, free = entry(root / KEY, base), entry(root / OTHER_KEY, base)
    make(lock_of(locked))
    found, reader = look(context)
    assert (found, list(reader.notes.undecided)) == ([str(free)], [str(locked)])


@pytest.mark.parametrize("number", [errno.EACCES, errno.EIO])
@pytest.mark.parametrize("place", [".lock", "", "/.meta.json", "/bin", "/pyvenv.cfg", "base"])
def test_a_check_that_fails_leaves_the_entry_undecided(
    root, base, context, break_disk, place, number
):
    prefix = entry(root / KEY, base)
    break_disk(base.parent if place == "base" else f"{prefix}{place}", number)
    found, reader = look(context)
    assert found == []
    assert str(prefix) in reader.notes.undecided
    assert not reader.fingerprint.reliable


def test_a_lock_taken_while_the_entry_is_read_is_noticed(root, base, context, monkeypatch):
    prefix = entry(root / KEY, base)
    readlink = os.readlink
    monkeypatch.setattr(
        os, "readlink", lambda path: lock_of(prefix).mkdir(exist_ok=True) or readlink(path)
    )
    found, reader = look(context)
    assert (found, list(reader.notes.undecided)) == ([], [str(prefix)])


def test_an_entry_that_appears_during_the_scan_unsettles_it(root, base, context):
    entry(root / KEY, base)
    reader = new_reader()
    call(lambda: [entry(root / OTHER_KEY, base) for _ in manager.find(context)], reader=reader)
    assert reader.notes.unsettled


def test_an_absent_root_is_empty_and_is_not_made(root, context):
    found, reader = look(context)
    assert (found, reader.notes.undecided, reader.notes.unsettled) == ([], {}, False)
    assert not root.exists()


@pytest.mark.parametrize("calls", [("lstat",), ("scandir",)])
def test_an_unreadable_root_is_undecided_as_a_whole(root, base, context, break_disk, calls):
    entry(root / KEY, base)
    break_disk(root, calls=calls)
    found, reader = look(context)
    assert (found, list(reader.notes.undecided)) == ([], [str(root)])


@pytest.mark.parametrize("folder", [".config/Code", ".vscode-server/data"])
def test_the_editors_cache_is_listed_too(machine, root, base, context, folder):
    ours, theirs = entry(root / KEY, base), entry(machine.home / folder / IN_EDITOR / KEY, base)
    assert look(context)[0] == [str(ours), str(theirs)]
    assert identified(theirs, context).kind == "script"


def test_a_look_alike_outside_the_caches_is_a_plain_venv(machine, base, context):
    assert identified(entry(machine.workspace / KEY, base), context).kind == "venv"


def test_when_turned_off_nothing_touches_a_cache(machine, root, base, context, monkeypatch):
    entry(root / KEY, base)
    look_alike = entry(machine.workspace / KEY, base)
    touched, lstat = [], os.lstat
    monkeypatch.setattr(os, "lstat", lambda path: touched.append(str(path)) or lstat(path))
    off = replace(context, variables={"PYROOST_SCRIPTS": "0"})
    assert look(off)[0] == []
    assert identified(look_alike, off).kind == "venv"
    assert touched
    assert not [path for path in touched if path.startswith(str(machine.cache)) or "Code" in path]


async def test_when_turned_off_there_is_no_actor(machine, root, base):
    entry(root / KEY, base)
    async with machine.roost(variables={"PYROOST_SCRIPTS": "0"}) as roost:
        report = await roost.refresh(deadline=60)
        assert "script" not in [m.name for m in (*report.managers, *roost.statistics().managers)]
        assert not scripts(report)


async def test_entries_appear_in_scope_all_only(machine, root, base):
    entry(root / KEY, base)
    async with machine.roost([machine.folder]) as roost:
        assert [each.name for each in scripts(await roost.refresh(deadline=60))] == [KEY]
        assert not scripts(await roost.refresh("global"))
        assert not scripts(await roost.refresh("project"))


def test_a_workspace_that_holds_the_cache_does_not_reveal_a_half_built_entry(machine, root, base):
    trees.venv(root / KEY, base)
    report, _ = machine.report(*PATIENT, machine.folder)
    assert str(root / KEY) not in [each["prefix"] for each in report["environments"]]


def test_only_the_script_manager_lists_an_entry(machine, root, base):
    half_built = trees.venv(root / KEY, base)
    activated = {"PATH": half_built / "bin", "VIRTUAL_ENV": half_built}
    report, _ = machine.report(*PATIENT, variables=activated)
    assert str(half_built) not in [each["prefix"] for each in report["environments"]]


@pytest.mark.parametrize("through_a_link", [False, True])
async def test_a_record_outlasts_doubt_and_changes_only_with_its_entry(
    machine, root, base, through_a_link
):
    real_root = machine.folder / "elsewhere" if through_a_link else root
    prefix = entry(real_root / KEY, base)
    if through_a_link:
        trees.link(root, real_root)
    async with machine.roost() as roost:
        [record] = scripts(await roost.refresh(deadline=60))
        async with roost.subscribe() as changes:
            await anext(changes)

            lock_of(prefix).mkdir()
            for step in (lambda: None, lambda: shutil.rmtree(prefix)):  # as in a rebuild
                step()
                report = await roost.refresh(deadline=60)
                assert (status(report), scripts(report)) == (
                    "partial",
                    [replace(record, stale=True)],
                )

            entry(prefix, base, days_ago=3)
            lock_of(prefix).rmdir()
            report = await roost.refresh(deadline=60)
            assert (status(report), scripts(report)) == ("ok", [record])

            for step in (
                lambda: trees.link(prefix / "bin/python3.12", base),
                lambda: mark_moved(prefix),
            ):
                step()
                assert scripts(await roost.refresh(deadline=60)) == [record]

            # So far there was no event, or it would come before these.
            trees.installation(base.parent.parent, "3.12.2")
            rewrite_sidecar(prefix, base, baseInterpreterVersion="3.12.2")
            await roost.refresh(deadline=60)
            (prefix / ".meta.json").unlink()
            assert scripts(await roost.refresh(deadline=60)) == []
            with trio.fail_after(10):
                events = [await anext(changes) for _ in range(3)]
    assert [(type(each), each.environment.version) for each in events] == [
        (Removed, "3.12.1"),
        (Added, "3.12.2"),
        (Removed, "3.12.2"),
    ]


@pytest.mark.mount
async def test_records_are_kept_when_the_root_stops_answering(machine, root, base, dead_mount):
    entry(machine.folder / "mnt/real" / KEY, base)
    trees.link(root, machine.folder / "mnt/real")
    async with machine.roost() as roost:
        [record] = scripts(await roost.refresh(deadline=60))
        with dead_mount(killable=True):
            report = await roost.refresh(deadline=3)
    assert status(report) != "ok"
    assert scripts(report) == [replace(record, stale=True)]


def test_the_walk_does_not_list_half_an_entry_from_a_cache_in_a_workspace(machine, base):
    half_built = entry(machine.workspace / "envs" / KEY, base)
    (half_built / ".meta.json").unlink()
    report, _ = machine.report(
        machine.workspace, variables={"PYROOST_SCRIPT_CACHE": half_built.parent}
    )
    assert str(half_built) not in [record["prefix"] for record in report["environments"]]
