"""Job objects and the worker. Trio does not run under Wine, so the host's part is played here."""

import msvcrt
import os
import subprocess
import sys
from contextlib import closing

import psutil
import pytest

from pyroost.actors.change import files
from pyroost.actors.jobs import PIPE_ENTRY, Batch, Finished, FromWorker, Scan, Start
from pyroost.locators.disk.mounts import mounts_under
from pyroost.supervision import wire
from pyroost.supervision.processes.fork_server import helper_command
from pyroost.supervision.processes.job_object import CREATE_SUSPENDED, JobObject
from pyroost.supervision.processes.tree import identity_of, is_running
from pyroost.supervision.processes.windows import start_in_job
from pyroost.supervision.wire import Deframer, frame
from tests.support.inprocess import context_for
from tests.support.machine import eventually
from tests.support.trees import write
from tests.windows.inside.support import VERSION, python, venv

LEAVE_A_DAEMON = """
import subprocess, sys
sleep = [sys.executable, "-c", "import time; time.sleep(300)"]
flags = subprocess.DETACHED_PROCESS | subprocess.CREATE_NEW_PROCESS_GROUP
nothing = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
print(subprocess.Popen(sleep, creationflags=flags, **nothing).pid, flush=True)
"""
HOLD_A_JOB = """
import subprocess, sys, time
from pyroost.supervision.processes.job_object import CREATE_SUSPENDED, JobObject
sleep = [sys.executable, "-c", "import time; time.sleep(300)"]
child = subprocess.Popen(sleep, creationflags=CREATE_SUSPENDED)
job = JobObject(child.pid)
print(child.pid, flush=True)
time.sleep(300)
"""
PIPES = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)


def start_suspended(command):
    flags = CREATE_SUSPENDED | subprocess.CREATE_NO_WINDOW
    return subprocess.Popen(command, bufsize=0, creationflags=flags, **PIPES)


@pytest.mark.parametrize("end", [JobObject.terminate, JobObject.close])
def test_a_job_ends_a_daemon_whose_parent_has_gone(end):
    parent = start_suspended([sys.executable, "-c", LEAVE_A_DAEMON])
    with parent, closing(JobObject(parent.pid)) as job:
        daemon = identity_of(int(parent.stdout.readline()))
        assert parent.wait(60) == 0
        assert is_running(daemon)
        assert daemon.pid in job.members()
        end(job)
        assert eventually(lambda: not is_running(daemon) and not job.members())


def test_a_job_ends_when_its_holder_is_killed():
    with subprocess.Popen([sys.executable, "-c", HOLD_A_JOB], **PIPES) as holder:
        try:
            child = identity_of(int(holder.stdout.readline()))
            assert is_running(child)
        finally:
            holder.kill()
    assert eventually(lambda: not is_running(child))


def test_a_process_that_cannot_be_taken_in_is_an_error():
    with pytest.raises(OSError):
        JobObject(0x7FFFFFF0)


def messages_from(worker):
    deframer = Deframer()
    while data := os.read(worker.stdout.fileno(), 1 << 16):
        deframer.feed(data)
        while (body := deframer.next_message()) is not None:
            yield wire.decode(body, FromWorker)


@pytest.mark.parametrize("through_a_venv", [False, True])
def test_a_worker_scans_over_pipes_and_exits_when_they_close(through_a_venv, tmp_path):
    prefix = venv(tmp_path / "ws/é/.venv")
    python = str(prefix / "Scripts/python.exe") if through_a_venv else None
    context = context_for(tmp_path, workspaces=[tmp_path / "ws"])
    worker = start_suspended(helper_command(PIPE_ENTRY, python))
    with worker, closing(JobObject(worker.pid)) as job:
        assert b"ready\n" in (line.replace(b"\r", b"") for line in worker.stderr)
        order = Start(Scan("workspace", context.workspaces), context)
        worker.stdin.write(frame(wire.encode(order)))
        records = []
        for message in messages_from(worker):
            if not isinstance(message, Batch):
                break
            records += [each for group in message.sightings.values() for each in group]
        assert isinstance(message, Finished)
        assert (message.how, message.undecided) == ("done", {}), message
        assert {(each.prefix, each.version) for each in records} == {(str(prefix), VERSION)}
        worker.stdin.close()
        assert worker.wait(60) == 0
        assert eventually(lambda: not job.members())


def test_a_tool_is_ended_with_its_orphans_and_nothing_else():
    bystander = subprocess.Popen([sys.executable, "-c", "input()"], **PIPES)
    tool, end = start_in_job([sys.executable, "-c", LEAVE_A_DAEMON], **PIPES)
    with bystander, tool:
        daemon = identity_of(int(tool.stdout.readline()))
        assert end(60)
        assert eventually(lambda: not is_running(daemon))
        assert bystander.poll() is None


def test_ending_its_own_children_says_that_they_have_gone():
    code = """
import subprocess, sys
from pyroost.supervision.processes.tree import end_own_children
nothing = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(300)"], **nothing)
print(end_own_children(60), child.wait(60) != 0)
"""
    assert python("-c", code) == "True True"


def run_in_place(*command, **options):
    """As ``pyroost run`` ends."""
    code = (
        "import os, sys; from pyroost.supervision.processes.windows import run_in_our_place; "
        "os._exit(run_in_our_place(sys.argv[1:], dict(os.environ)))"
    )
    return subprocess.run([sys.executable, "-c", code, *map(str, command)], **PIPES, **options)


def test_run_passes_on_the_status_of_ctrl_c():
    done = run_in_place(sys.executable, "-c", f"import os; os._exit({0xC000013A - 2**32})")
    assert (done.returncode, done.stderr) == (0xC000013A, b"")


def test_run_passes_on_an_inherited_handle_as_jupyter_needs():
    reading, writing = os.pipe()
    handle = msvcrt.get_osfhandle(writing)
    os.set_handle_inheritable(handle, True)
    code = f"import _winapi; _winapi.WriteFile({handle}, b'heard')"
    done = run_in_place(sys.executable, "-c", code, close_fds=False)
    os.close(writing)
    with open(reading, "rb") as pipe:
        assert done.returncode == 0, done.stderr
        assert pipe.read(5) == b"heard"


def test_run_keeps_a_batch_files_arguments_as_text(tmp_path):
    show = "import sys; print(ascii(sys.argv[1:]))"
    batch = write(tmp_path / "my tools/show.cmd", f'@"{sys.executable}" -c "{show}" %*\n')
    words = ["-x", "a&echo pwned", "c>=1", "d|e", "", "^", "two words", "my folder\\"]
    done = run_in_place(batch, *words, cwd=tmp_path)
    assert done.stdout.decode().strip() == ascii(words), done.stderr
    assert os.listdir(tmp_path) == ["my tools"]


def test_deleting_a_folder_asks_no_drive(tmp_path, monkeypatch):
    monkeypatch.setattr(psutil, "disk_partitions", lambda **_: pytest.fail("drives were listed"))
    write(tmp_path / "env/file")
    files.delete(str(tmp_path / "env"))
    assert not (tmp_path / "env").exists()
    assert mounts_under(tmp_path.anchor) == [tmp_path.anchor]
