import json
import os
import signal
import socket
import stat
import sys
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import AsyncMock, Mock

import pytest
import trio
from trio.testing import wait_all_tasks_blocked

from pyroost.client import pack, socket_path
from pyroost.daemon.claim import claimed
from pyroost.daemon.server import serve_socket
from tests.daemon.wire import Sleeper, Wire, framed
from tests.support.machine import eventually
from tests.support.processes import is_alive, those
from tests.support.trees import REAL_PYTHON, script, venv, write

pytestmark = pytest.mark.slow


def running_pid(machine):
    return json.loads(machine.run("daemon", "status", "--json").stdout)["pid"]


def test_start_status_and_stop(machine):
    path = Path(machine.variables["PYROOST_SOCKET"]).with_name("new") / "s"
    machine.variables["PYROOST_SOCKET"] = str(path)
    absent = machine.run("daemon", "status")
    assert (absent.returncode, absent.stdout) == (1, "")
    assert absent.stderr == f"pyroost: no daemon runs on {path}\n"

    assert machine.run("daemon", "start").returncode == 0
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert stat.S_IMODE(path.parent.stat().st_mode) == 0o700
    pid = running_pid(machine)
    again = machine.run("daemon", "start")
    assert again.returncode == 0 and f"already runs on {path} (pid {pid})" in again.stderr
    second = machine.run("daemon", "run")
    assert second.returncode == 1 and "already runs" in second.stderr
    assert machine.report()[0]["served_by"] == "daemon"
    assert "scan done x1" in machine.run("daemon", "status").stdout

    assert machine.run("daemon", "stop").returncode == 0
    assert not machine.leftovers() and not os.listdir(path.parent)
    assert machine.run("daemon", "stop").returncode == 0


def test_starts_at_once_leave_one_daemon(machine, spawn):
    starts = [spawn("daemon", "start") for _ in range(5)]
    said = [each.communicate(timeout=60)[1].decode() for each in starts]
    assert [each.returncode for each in starts] == [0] * 5, said
    assert sum("now runs" in each for each in said) == 1

    def daemons():
        """A daemon's workers are forks of it, and so have its command line."""
        ours = {p.pid: p for p in those(machine.leftovers(), lambda p: "daemon" in p.cmdline())}
        return [each.pid for each in those(ours.values(), lambda p: p.ppid() not in ours)]

    winner = running_pid(machine)
    assert eventually(lambda: daemons() == [winner])  # one that lost may still be exiting


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_a_signal_mid_refresh_leaves_no_process_and_no_damaged_cache(machine, run_daemon, number):
    wrapper = script(machine.bin / "python3", f'exec {REAL_PYTHON} "$@"')
    venv(machine.workspace / ".venv")
    daemon = run_daemon()
    before, _ = machine.report(machine.workspace)
    cached = {file: file.read_bytes() for file in machine.cache.rglob("*") if file.is_file()}
    assert str(wrapper) in json.dumps(before)
    sleeper = Sleeper(machine)
    daemon.connect().request("refresh", daemon.params())
    sleeper.started()

    daemon.process.send_signal(number)
    assert daemon.process.wait(30) == (-number if number == signal.SIGKILL else 0)
    assert eventually(lambda: not machine.leftovers() and not sleeper.running(), 30)
    assert os.path.exists(daemon.path) == (number == signal.SIGKILL)
    assert {f: f.read_bytes() for f in machine.cache.rglob("*") if f.is_file()} == cached

    sleeper.path.unlink()
    assert machine.report(machine.workspace)[0]["served_by"] == "local"
    run_daemon()
    after, _ = machine.report(machine.workspace)
    assert after["served_by"] == "daemon" and after["environments"] == before["environments"]


def test_stop_ends_a_frozen_daemon(machine, daemon):
    daemon.process.send_signal(signal.SIGSTOP)
    assert machine.run("daemon", "stop").returncode == 0
    assert daemon.process.poll() is not None


def test_an_idle_daemon_exits_and_removes_its_socket(machine):
    assert machine.run("daemon", "run", "--idle", "0.1").returncode == 0
    assert not machine.leftovers()
    assert not os.listdir(os.path.dirname(machine.variables["PYROOST_SOCKET"]))


async def test_idleness_counts_from_when_the_last_client_left(machine, mock_clock):
    async def is_serving_after(seconds):
        await wait_all_tasks_blocked()
        mock_clock.jump(seconds)
        await wait_all_tasks_blocked()
        return bool(nursery.child_tasks)

    without_watching = Mock(watcher=AsyncMock())
    path = machine.variables["PYROOST_SOCKET"]
    with claimed(path) as claim:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(serve_socket, without_watching, claim.listener, path, 100)
            assert await is_serving_after(99)
            async with await trio.open_unix_socket(path) as client:
                await client.send_all(framed({"id": 1, "method": "hello"}))
                await client.receive_some()
                assert await is_serving_after(1000)
            assert await is_serving_after(99)
            async with await trio.open_unix_socket(path) as foreign:  # this one does not count
                await foreign.send_all(pack(["another installation"], 1.0, {}))
                while await foreign.receive_some():
                    pass
            outstayed = await is_serving_after(1)
            nursery.cancel_scope.cancel()
    assert not outstayed


def test_a_file_in_the_place_of_the_sockets_folder_is_named(machine):
    file = write(machine.folder / "notes")
    done = machine.run("daemon", "run", variables={"PYROOST_SOCKET": file / "s"})
    assert done.returncode == 1 and f"{file} is not a folder" in done.stderr


@pytest.mark.parametrize("suffix", ["", ".lock"])
@pytest.mark.parametrize("action", ["run", "start"])
def test_a_file_in_the_way_is_named_and_kept(machine, action, suffix):
    file = Path(machine.variables["PYROOST_SOCKET"] + suffix)
    file.write_text("my notes")
    done = machine.run("daemon", action)
    assert done.returncode == 1 and "in the way" in done.stderr and str(file) in done.stderr
    assert file.read_text() == "my notes"


def test_another_programs_socket_is_left_alone(machine):
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(machine.variables["PYROOST_SOCKET"])
        listener.listen()
        assert "already listens" in machine.run("daemon", "run").stderr
        done = machine.run("daemon", "stop")
        assert done.returncode == 1 and "does not answer" in done.stderr
        assert os.path.exists(machine.variables["PYROOST_SOCKET"])


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can name a folder by descriptor")
def test_a_long_odd_or_relative_socket_path_works(machine):
    machine.variables["PYROOST_SOCKET"] = "deep " * 30 + "/caf\udce9/s"
    assert machine.run("daemon", "start").returncode == 0
    assert machine.report()[0]["served_by"] == "daemon"
    pid = running_pid(machine)
    assert machine.run("daemon", "stop").returncode == 0
    assert not is_alive(pid)


def test_a_name_too_long_for_any_socket_is_one_error(machine):
    machine.variables["PYROOST_SOCKET"] += "s" * 120
    done = machine.run("daemon", "start")
    assert done.returncode == 1 and "too long" in done.stderr
    assert machine.report()[0]["served_by"] == "local"


def test_the_default_socket_is_the_users_own(monkeypatch):
    monkeypatch.delenv("PYROOST_SOCKET", raising=False)
    monkeypatch.setenv("XDG_RUNTIME_DIR", "/run/user/7")
    assert socket_path() == "/run/user/7/pyroost/pyroost.sock"
    monkeypatch.setenv("XDG_RUNTIME_DIR", "relative")
    assert socket_path() == f"/tmp/pyroost-{os.getuid()}/pyroost.sock"


def test_stdio_answers_for_its_own_variables_and_exits_with_its_input(machine, spawn):
    machine.variables["VIRTUAL_ENV"] = str(venv(machine.folder / "active"))
    process = spawn("daemon", "run", "--stdio")
    wire = Wire(process.stdout, lambda data: os.write(process.stdin.fileno(), data))
    found = machine.own(wire.call("refresh", {"deadline": 60})["environments"])
    assert [each["prefix"] for each in found] == [machine.variables["VIRTUAL_ENV"]]
    sleeper = Sleeper(machine)
    wire.request("refresh", {"deadline": 100})
    sleeper.started()
    process.stdin.close()
    assert "because the input closed" in wire.response()["error"]["message"]
    assert process.wait(30) == 0
    assert not machine.leftovers() and not sleeper.running()
    assert not os.path.exists(machine.variables["PYROOST_SOCKET"])


@pytest.mark.parametrize("sort", ["pipes", "one socket"])
def test_stdio_leaves_what_it_shares_blocking_and_sends_long_answers_whole(machine, spawn, sort):
    if sort == "pipes":
        (its_input, to_it), (from_it, its_output) = os.pipe(), os.pipe()
    else:
        to_it, its_input = (end.detach() for end in socket.socketpair())
        from_it, its_output = os.dup(to_it), os.dup(its_input)
    with ExitStack() as stack:
        for descriptor in (its_input, to_it, its_output):
            stack.callback(os.close, descriptor)
        spawn("daemon", "run", "--stdio", stdin=its_input, stdout=its_output)
        wire = Wire(stack.enter_context(open(from_it, "rb")), lambda data: os.write(to_it, data))
        ids = [letter * 400_000 for letter in "abcd"]  # they come back, and overfill any buffer
        for id in ids:
            os.write(to_it, framed({"jsonrpc": "2.0", "id": id, "method": "hello"}))
        assert sorted(wire.response()["id"] for _ in ids) == ids
        assert os.get_blocking(its_input) and os.get_blocking(its_output)
