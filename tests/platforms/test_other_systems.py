"""What macOS, Windows and later Pythons do differently, brought about here one thing at a time."""

import errno
import os
import runpy
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import trio

from pyroost import client
from pyroost.actors.jobs import FORK_ENTRY
from pyroost.locators.disk import mounts
from pyroost.locators.search.registry import new_reader
from pyroost.supervision.processes import tree
from pyroost.supervision.processes import tree as parent
from pyroost.supervision.processes.capture import capture_line
from pyroost.supervision.processes.fork_server import start_fork_server
from pyroost.supervision.processes.launchers import ForkLauncher
from tests.support.inprocess import context_for, identified
from tests.support.machine import eventually
from tests.support.trees import script, write


def as_on_macos(module, monkeypatch):
    """A second copy of the module. It then goes through psutil, which works here too."""
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "darwin")
        return SimpleNamespace(**runpy.run_path(module.__file__))


def captured(program):
    return capture_line([str(program)], {}, mark=b"pid ", time_limit=60, cancelled=lambda: False)


def test_what_a_probe_leaves_in_its_group_is_ended_without_a_subreaper(tmp_path):
    program = script(tmp_path / "python", '(/bin/sleep 60 >/dev/null 2>&1 & echo "pid $!")')
    orphan = tree.identity_of(int(captured(program)))
    try:
        assert eventually(lambda: not tree.is_running(orphan))
    finally:
        tree.kill_tree(orphan)


def test_a_group_is_spared_if_its_number_now_belongs_to_a_stranger():
    with subprocess.Popen(["/bin/cat"], stdin=subprocess.PIPE, start_new_session=True) as stranger:
        pid, birth = tree.identity_of(stranger.pid)
        tree.kill_group(tree.Identity(pid, birth - 1))
    assert stranger.returncode == 0


def test_a_process_keeps_its_identity_when_the_clock_is_set(monkeypatch):
    other = as_on_macos(tree, monkeypatch)
    before, started = other.identity_of(os.getpid()), psutil.Process().create_time()
    booted = psutil.boot_time()
    monkeypatch.setattr(psutil._psplatform, "boot_time", lambda: booted + 3600)
    assert psutil.Process().create_time() != started
    assert other.is_running(before)
    assert not other.is_running(before._replace(birth=before.birth + 1))


@pytest.mark.slow
async def test_a_workers_socket_stays_open_here_until_the_server_has_it(monkeypatch):
    server = start_fork_server(FORK_ENTRY)
    async with trio.open_nursery() as nursery:
        launcher = ForkLauncher(nursery, FORK_ENTRY, None, server)
        connection, heard = launcher._connection, []
        hear = connection._hear

        def note_and_hear(line):
            if line.startswith("forked"):
                theirs = connection._orders[0].theirs
                heard.append((theirs.fileno() != -1, theirs))
            hear(line)

        monkeypatch.setattr(connection, "_hear", note_and_hear)
        await launcher.launch()
        await launcher.aclose()
    [(was_open, theirs)] = heard
    assert was_open
    assert theirs.fileno() == -1


def test_a_client_connects_whatever_the_limit_on_descriptors(machine, monkeypatch):
    monkeypatch.setattr(os, "sysconf", lambda name: 2**63 - 1)
    monkeypatch.setattr(client, "_is_plainly_local", lambda path: False)
    path = machine.variables["PYROOST_SOCKET"]
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(path)
        listener.listen()
        connection, pid = client.connect(path, 30)
        connection.close()
        assert pid == os.getpid()


def test_the_calling_program_is_known_without_proc(monkeypatch):
    assert (
        as_on_macos(parent, monkeypatch).program_name(os.getppid())
        == psutil.Process().parent().name()
    )


def test_macos_has_a_mount_table(monkeypatch):
    table = [("/dev/disk1", "/"), ("//nas/home", "/Volumes/nas")]

    def partitions(all):
        return [SimpleNamespace(device=device, mountpoint=point) for device, point in table]

    monkeypatch.setattr(psutil, "disk_partitions", partitions)
    monkeypatch.setattr(mounts, "sys", SimpleNamespace(platform="darwin", base_prefix="/usr"))
    point, number = mounts.mount_of("/Volumes/nas/envs/web")
    assert point == "/Volumes/nas"
    assert mounts.is_the_systems(mounts.mount_of("/Volumes/nasty")[0])
    table[1] = ("/dev/disk2", "/Volumes/nas")
    assert mounts.mount_of("/Volumes/nas/envs/web")[1] != number


@pytest.mark.parametrize(
    ("winerror", "number", "kind"),
    [
        (2, errno.ENOENT, "missing"),
        (123, errno.EINVAL, "missing"),  # a name that Windows does not allow
        (32, errno.EACCES, "unknown"),  # a sharing violation
        (53, errno.ENOENT, "unknown"),  # the network path was not found
        (64, errno.EINVAL, "unknown"),  # the share has dropped
    ],
)
def test_a_windows_error_is_judged_by_its_own_code(winerror, number, kind, monkeypatch):
    error = OSError(number, "as Windows words it")
    error.winerror = winerror

    def lstat(path):
        raise error

    reader = new_reader()
    with monkeypatch.context() as patch:
        patch.setattr(os, "lstat", lstat)
        seen = reader.kind("/share")
    assert seen == kind
    assert reader.has_gaps == (kind == "unknown")
    assert not reader.forbidden


@pytest.mark.parametrize(
    ("libraries", "program", "free_threaded"),
    [
        (["python314t.dll", "python3t.dll"], "python.exe", True),
        (["python314.dll", "python3.dll"], "python.exe", False),
        (["python314.dll", "python314t.dll"], "python.exe", False),
        (["python314.dll", "python314t.dll"], "python3.14t.exe", True),
    ],
)
def test_the_dll_tells_a_free_threaded_build(libraries, program, free_threaded, tmp_path):
    write(tmp_path / "include/patchlevel.h", '#define PY_VERSION "3.14.0"\n')
    for name in libraries:
        write(tmp_path / name)
    write(tmp_path / program, "MZ").chmod(0o755)
    record = identified(tmp_path / program, context_for(tmp_path, platform="win32"))
    assert record.free_threaded is free_threaded


def test_a_program_on_a_dead_mount_is_started_by_fork(dead_mount):
    """After vfork the parent waits in the kernel, where no signal reaches it."""

    def start(program):
        with suppress(OSError):
            captured(program)

    def read(thread, name):
        return Path(f"/proc/self/task/{thread.native_id}/{name}").read_text()

    def state(thread):
        return read(thread, "stat").rpartition(")")[2].split()[0]

    with dead_mount(killable=True) as folder:
        thread = threading.Thread(target=start, args=[folder / "python"], daemon=True)
        thread.start()
        assert eventually(lambda: read(thread, "children"))
        assert eventually(lambda: state(thread) == "S")
        os.kill(int(read(thread, "children")), signal.SIGKILL)
    thread.join()
