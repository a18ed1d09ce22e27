"""Job objects and the worker. Trio does not run under Wine, so the host's part is played here."""

import os
import subprocess
import sys
from contextlib import closing

import pytest

from pyroost.actors.early_start import PIPE_ENTRY
from pyroost.actors.jobs import Batch, Finished, FromWorker, Scan, Start
from pyroost.supervision import wire
from pyroost.supervision.processes.fork_server import helper_command
from pyroost.supervision.processes.job_object import CREATE_SUSPENDED, JobObject
from pyroost.supervision.processes.tree import identity_of, is_running
from pyroost.supervision.wire import Deframer, frame
from tests.support.inprocess import context_for
from tests.support.machine import eventually
from tests.windows.inside.support import VERSION, venv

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
