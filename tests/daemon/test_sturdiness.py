"""A daemon that is short of something, or differs from its caller, does not spoil the answer."""

import os
import resource

import psutil
import pytest
import trio
from trio.testing import lockstep_stream_pair, wait_all_tasks_blocked

from pyroost.client import surroundings
from pyroost.daemon.callers import Callers
from pyroost.daemon.protocol import Limits
from pyroost.supervision import rpc as jsonrpc
from pyroost.supervision.rpc import Connection, ConnectionLimits
from tests.actors.stage import FOREVER, Plan, open_stage
from tests.support.machine import eventually
from tests.support.trees import venv, write


@pytest.mark.slow
def test_without_descriptors_a_command_works_alone_and_later_ones_are_served(machine, run_daemon):
    venv(machine.workspace / ".venv")
    daemon = run_daemon()
    process = psutil.Process(daemon.process.pid)
    wire = daemon.connect()
    wire.call("resolve", daemon.params(path=str(machine.workspace / ".venv")))

    def has_watcher():
        return any(
            m["processes"] for m in wire.call("status")["managers"] if m["name"] == "watcher"
        )

    assert eventually(has_watcher, 60)
    limits = process.rlimit(resource.RLIMIT_NOFILE)
    # There is room for the command's connection, and for no worker's pair of sockets.
    process.rlimit(resource.RLIMIT_NOFILE, (process.num_fds() + 1, limits[1]))
    short, _ = machine.report(machine.workspace)
    process.rlimit(resource.RLIMIT_NOFILE, limits)
    later, _ = machine.report(machine.workspace)
    assert (short["served_by"], short["complete"]) == ("local", True)
    assert (later["served_by"], later["complete"]) == ("daemon", True)
    assert [each for each in wire.call("status")["managers"] if each["restarts"]] == []


def test_a_new_group_changes_the_surroundings(monkeypatch):
    before = surroundings()
    monkeypatch.setattr(os, "getgroups", lambda: [54322])
    assert set(surroundings()) - set(before)


async def test_a_peer_that_does_not_read_has_only_one_answer_encoded(nursery, monkeypatch):
    async def answer(connection, request):
        return "x" * 1000

    requests = b"".join(jsonrpc.pack(jsonrpc.Request(number, "m")) for number in range(50))
    encoded, pack = [], jsonrpc.pack
    monkeypatch.setattr(jsonrpc, "pack", lambda message: encoded.append(message) or pack(message))
    ours, theirs = lockstep_stream_pair()
    connection = Connection(theirs, answer, ConnectionLimits())
    nursery.start_soon(connection.serve)
    await ours.send_all(requests)
    await wait_all_tasks_blocked()
    assert (len(encoded), len(connection.requests)) == (1, 49)


async def test_no_request_waits_for_a_forgotten_caller_to_close(autojump_clock):
    async with open_stage() as stage:
        callers = Callers(stage, Limits(contexts_remembered=0))
        async with callers.lease(stage.caller().setup) as caller:
            # While its other work ends, a crashed actor reads no mail.
            stage.plan("conda", Plan(takes=FOREVER, ending=0.7), Plan(then="crashes"))
            for _ in range(2):
                stage.start(stage.caller())
            await trio.sleep(0.1)
            answered_at = trio.current_time()
        assert trio.current_time() == answered_at
        await trio.sleep(1)
        assert caller.closed


def test_a_reinstall_of_the_same_version_changes_the_surroundings(monkeypatch, tmp_path):
    module = write(tmp_path / "protocol.py")
    monkeypatch.setattr("pyroost.client.__file__", str(module))
    before = surroundings()
    write(tmp_path / "new.py").replace(module)
    assert set(surroundings()) - set(before)
