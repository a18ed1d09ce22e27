"""Watching by the system's events: what subscribers know always comes to equal a cold listing."""

import os
import random
import shutil
import signal
import subprocess
import sys
import time
from contextlib import asynccontextmanager

import psutil
import pytest
import trio
from inotify_simple import INotify

import pyroost
from pyroost.actors import freshness as watcher
from pyroost.actors.jobs import Changed, Watch
from pyroost.actors.worker.job import INCOMPLETE_LIFETIME
from pyroost.actors.worker.watches import _Watches
from pyroost.features.which import ChoiceRequest, choose
from pyroost.locators.disk.calls import Calls
from pyroost.locators.disk.fingerprint import MOUNTS, Fingerprint, signature, still_hold
from pyroost.locators.disk.mounts import mounts_checksum
from pyroost.locators.disk.syscalls import list_folder
from pyroost.locators.search.registry import new_reader
from tests.support.hung_mount import can_mount
from tests.support.inprocess import call, context_for
from tests.support.needs import need, program
from tests.support.trees import REAL_PYTHON, link, script, venv, write


@pytest.fixture
def watches():
    with INotify() as inotify:
        yield _Watches(inotify)


def contents_of(*paths):
    return {str(path): signature(path.lstat()) for path in paths}


@pytest.mark.parametrize(
    ("change", "noticed"),
    [
        (lambda top: write(top / "listed/new"), True),
        (lambda top: write(top / "read", "more"), True),
        (lambda top: (top / "read").chmod(0o600), True),
        (lambda top: (top / "listed").rename(top / "elsewhere"), True),
        (lambda top: write(top / "absent"), True),
        (lambda top: write(top / "listed/unread", "more"), False),
        (lambda top: write(top / "unrelated"), False),
    ],
)
def test_only_a_change_to_what_was_consulted_ends_a_watch(watches, tmp_path, change, noticed):
    consulted = contents_of(write(tmp_path / "listed/unread").parent, write(tmp_path / "read"))
    assert watches.obey(Watch(7, consulted | {str(tmp_path / "absent"): -2})) == []
    change(tmp_path)
    assert watches.read_events() == ([Changed(7)] if noticed else [])


def replace_with_link(path):
    link(path.with_name("new"), "elsewhere").replace(path)


@pytest.mark.parametrize(
    ("change", "noticed"),
    [
        (lambda folder: write(folder / "new", "saved").replace(folder / "main.py"), False),
        (lambda folder: write(folder / "uv.lock"), True),
        (lambda folder: (folder / "main.py").unlink(), True),
        (lambda folder: replace_with_link(folder / "main.py"), True),
        (lambda folder: (folder / "env").mkdir(), True),
        (lambda folder: folder.rename(folder.with_name("elsewhere")), True),
        (lambda folder: folder.chmod(0o700), True),
    ],
)
def test_where_only_names_matter_a_save_is_no_change(watches, tmp_path, change, noticed):
    folder, consulted = write(tmp_path / "listed/main.py").parent, Fingerprint()
    consulted.saw_names(str(folder), *list_folder(str(folder)))
    assert watches.obey(Watch(7, consulted.signatures)) == []
    change(folder)
    answers = watches.read_events()
    time.sleep((watches.milliseconds_to_wait() or 0) / 1000)
    assert answers + watches.settle_doubts() == ([Changed(7)] if noticed else [])
    assert still_hold(consulted.signatures, Calls()) != noticed


def test_a_change_between_the_scan_and_the_watch_is_not_lost(watches, tmp_path):
    consulted = contents_of(write(tmp_path / "read"))
    write(tmp_path / "read", "more")
    assert watches.obey(Watch(7, consulted)) == [Changed(7)]


def test_an_overflow_ends_every_watch(watches, tmp_path):
    watches.obey(Watch(7, contents_of(write(tmp_path / "read"))))
    with open("/proc/sys/fs/inotify/max_queued_events") as limit:
        most = int(limit.read())
    noise = [write(tmp_path / name) for name in "ab"]
    for number in range(most + 1):
        noise[number % 2].chmod(0o600)  # the kernel would merge equal events that are adjacent
    assert watches.read_events() == [Changed(7)]


def test_a_mount_ends_only_the_watches_that_look_under_it(watches, tmp_path, monkeypatch):
    for number, name in enumerate(["mounted/on", "elsewhere"]):
        watches.obey(Watch(number, contents_of(write(tmp_path / name))))
    table = [*watches._mounts, (str(tmp_path / "mounted"), b"rw")]
    monkeypatch.setattr("pyroost.actors.worker.watches.described_mounts", lambda: table)
    assert watches.follow_mounts() == [Changed(0)]
    assert watches.follow_mounts() == [Changed(1)]  # one came and went unseen


def test_a_remount_is_seen_beside_a_mount_elsewhere(watches, tmp_path, monkeypatch):
    table = [(str(tmp_path), b"rw")]
    monkeypatch.setattr("pyroost.actors.worker.watches.described_mounts", lambda: table)
    watches.follow_mounts()
    watches.obey(Watch(7, contents_of(write(tmp_path / "read"))))
    table = [(str(tmp_path), b"rw,noexec"), ("/elsewhere", b"rw")]
    assert watches.follow_mounts() == [Changed(7)]


def test_a_remount_between_the_scan_and_the_watch_is_not_lost(watches):
    assert watches.obey(Watch(7, {MOUNTS: mounts_checksum() + 1})) == [Changed(7)]


# In mounts of its own, which go when it does.
REMOUNTING_HOST = """
import subprocess, sys, venv, trio, pyroost

def problems(records):
    return [each.problem and each.problem.code for each in records if each.prefix.startswith(disk)]

async def main():
    async with pyroost.open_roost([disk]) as asked, pyroost.open_roost([disk]) as watched:
        async with watched.subscribe(watch=True):
            for option, expected in ("exec", None), ("noexec", "not-executable"), ("exec", None):
                await trio.run_process(["mount", "-o", f"remount,{option}", disk])
                for _ in range(4):  # until answers are being used again
                    report = await asked.refresh(deadline=60)
                    assert problems(report.environments) == [expected]
                    await trio.sleep(0.1)
                with trio.fail_after(30):
                    while problems((await watched.environments()).environments) != [expected]:
                        await trio.sleep(0.1)

disk = sys.argv[1]
subprocess.check_call(["mount", "-t", "tmpfs", "disk", disk])
venv.create(f"{disk}/.venv", symlinks=False)
trio.run(main)
"""


@pytest.mark.slow
def test_warm_answers_and_watches_follow_a_remount(machine):
    need(can_mount(), "the right to mount")
    command = [program("unshare"), "-m", sys.executable, "-c", REMOUNTING_HOST, machine.workspace]
    subprocess.run(command, env=machine.variables | {"PATH": os.defpath}, check=True)


def test_what_the_kernel_cannot_tell_of_is_left_to_polling(watches):
    assert watches.obey(Watch(7, {"/proc/version": 0})) == [Changed(7, unwatchable=True)]


@asynccontextmanager
async def watching(machine):
    """Gives the roost, and a function that waits until its subscriber has these prefixes."""
    known = {}

    async def until(prefixes):
        with trio.fail_after(60):
            while {each.prefix for each in machine.own(list(known.values()))} != prefixes:
                match await anext(changes):
                    case pyroost.Added(environment=record):
                        known[record.id] = record
                    case pyroost.Removed(environment=record):
                        del known[record.id]

    async with machine.roost([machine.workspace]) as roost, roost.subscribe(watch=True) as changes:
        yield roost, until


def jobs_so_far(roost):
    return sum(stage.count for each in roost.statistics().managers for stage in each.stages)


@pytest.mark.slow
async def test_after_any_changes_warm_equals_cold_and_then_nothing_runs(machine):
    chance, places = random.Random(1), [machine.workspace / "a", machine.home / ".virtualenvs"]
    async with watching(machine) as (roost, until):
        for step in range(25):
            place = chance.choice(places)
            match chance.choice(["add", "add", "remove", "replace", "move"]):
                case "add":
                    venv(place / f"v{step}")
                case "remove":
                    shutil.rmtree(place, ignore_errors=True)
                case "replace":
                    new = venv(machine.folder / f"new/v{step}").parent
                    shutil.rmtree(place, ignore_errors=True)
                    new.rename(place)
                case "move" if place.exists():
                    place.rename(machine.folder / f"moved{step}")
            await until({str(each) for place in places for each in place.glob("v*")})

        with trio.fail_after(60):
            before = None
            while before != (before := jobs_so_far(roost)):
                await trio.sleep(2.2 * watcher.POLL_INTERVAL)


@pytest.mark.slow
@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP])
async def test_watching_goes_on_when_its_process_dies_or_blocks(machine, monkeypatch, fate):
    def watching_process():
        pids = [p for m in roost.statistics().managers if m.name == "watcher" for p in m.processes]
        return psutil.Process(pids[0]) if pids else None

    async with watching(machine) as (roost, until):
        made = {str(venv(machine.workspace / "first"))}
        await until(made)
        monkeypatch.setattr(watcher, "ANSWER_TIMEOUT", 1.0)
        while not (process := watching_process()):
            await trio.sleep(0.02)
        process.send_signal(fate)
        await roost.configure(depth=3)  # a process can block only on a new watch
        await trio.sleep(watcher.POLL_INTERVAL)
        await until(made | {str(venv(machine.workspace / "second"))})


@pytest.mark.slow
async def test_where_no_watch_can_be_had_polling_finds_the_change(machine, monkeypatch):
    monkeypatch.setattr(watcher, "HAS_EVENTS", False)
    async with watching(machine) as (_, until):
        await until({str(venv(machine.workspace / "first"))})
        (machine.workspace / "first").rename(machine.workspace / "second")
        await until({str(machine.workspace / "second")})


@pytest.mark.slow
async def test_a_watching_roost_follows_the_settings_and_keeps_what_was_configured(machine):
    settings = machine.home / ".config/pyroost/config.toml"
    own, extra = venv(machine.folder / "own/x"), venv(machine.folder / "sand/x")
    async with watching(machine) as (roost, until):
        await roost.configure(search_paths=[own.parent])
        await until({str(own)})
        write(settings, f'search_paths = ["{extra.parent}"]')
        await until({str(own), str(extra)})
        write(settings, "scripts = false")
        await until({str(own)})
        assert "open the roost again" in str((await roost.refresh(deadline=60)).warnings)


@pytest.mark.slow
async def test_a_watch_runs_a_faulty_interpreter_again_though_no_file_has_changed(machine):
    fault, runs = write(machine.folder / "state/fault"), machine.folder / "state/runs"
    body = f'echo >> {runs}; [ -e {fault} ] && exit 1; exec {REAL_PYTHON} "$@"'
    wrapper = str(script(machine.bin / "python3", body))
    async with watching(machine) as (roost, _):
        with trio.fail_after(30):
            before = None
            while before != (before := jobs_so_far(roost)) or not runs.exists():
                await trio.sleep(2.2 * watcher.POLL_INTERVAL)
        async with roost.subscribe() as changes:
            snapshot = await anext(changes)
            [failed] = [each for each in snapshot.environments if each.executable == wrapper]
            assert failed.problem.code == "probe-failed"
            fault.unlink()
            with trio.fail_after(INCOMPLETE_LIFETIME + 30):
                while getattr(await anext(changes), "environment", None) != failed:
                    pass


async def test_a_refresh_just_after_a_change_sees_it_without_waiting_for_its_event(machine):
    async with watching(machine) as (roost, _):
        for number in range(5):
            shutil.rmtree(machine.workspace)
            made = venv(machine.workspace / f"v{number}")
            report = await roost.refresh("project", deadline=60)
            assert [each.prefix for each in report.environments] == [str(made)]


def test_a_choice_does_not_depend_on_what_a_shared_folder_holds(tmp_path):
    project = write(tmp_path / "shared/project/requirements.txt").parent
    project.parent.chmod(0o1777)
    reader = new_reader()
    call(choose, context_for(tmp_path), ChoiceRequest(path=str(project)), reader=reader)
    write(project.parent / "unrelated")
    assert still_hold(reader.fingerprint.signatures, Calls())
    project.parent.chmod(0o755)
    assert not still_hold(reader.fingerprint.signatures, Calls())


@pytest.mark.slow
def test_a_subscription_follows_the_settings_in_one_series(machine, run_daemon):
    daemon, extra = run_daemon(), venv(machine.folder / "sand/x")
    wire = daemon.connect()
    wire.request("subscribe", daemon.params(watch=True))
    changes = []
    while (message := wire.receive())["method"] != "coverage":
        changes.append(message["params"]["change"])
    link(machine.home / ".config", machine.folder / "config")
    write(machine.folder / "config/pyroost/config.toml", f'search_paths = ["{extra.parent}"]')
    while str(extra) not in str(changes[-1]):
        if (message := wire.receive())["method"] == "change":
            changes.append(message["params"]["change"])
    first = changes[0]["sequence"]
    assert [each["sequence"] for each in changes] == list(range(first, first + len(changes)))
    assert "resync" in [each["type"] for each in changes]


@pytest.mark.slow
def test_a_daemon_whose_socket_is_deleted_exits(run_daemon):
    daemon = run_daemon()
    os.unlink(daemon.path)
    assert daemon.process.wait(60) == 0
