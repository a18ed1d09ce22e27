"""Commands give the same answers with the daemon, without it, and in spite of it."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from pyroost import client
from pyroost.client import MARK, pack
from pyroost.features.requests import DEFAULT_DEADLINE
from pyroost.supervision.wire import Deframer, FramingError
from tests.daemon.wire import Sleeper, framed
from tests.support.machine import eventually
from tests.support.patience import DEADLINES, ran_out
from tests.support.trees import installation, venv, write

pytestmark = pytest.mark.slow

ROOM = 20
"""For the grace, and for starting up on a busy machine."""


def prefixes(machine, report):
    return [each["prefix"] for each in machine.own(report["environments"])]


@contextmanager
def impostor(path, reply):
    """Something that listens where the daemon would. Gives the list of what it was sent."""
    heard = []

    def serve():
        with suppress(OSError), listener.accept()[0] as connection:
            while data := connection.recv(1 << 16):
                heard.append(data)
                connection.sendall(reply)

    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(path)
        listener.listen()
        listener.settimeout(30)
        thread = threading.Thread(target=serve)
        thread.start()
        yield heard
        thread.join()


def test_output_errors_and_exit_statuses_match_those_without_the_daemon(machine, daemon):
    odd = venv(machine.workspace / "caf\udce9 $(x)\n[bold]" / ".venv")
    bad_settings = {"PYROOST_CONFIG": write(machine.home / "bad.toml", "depth = 'deep'")}
    cases = [
        (0, ["list", machine.workspace], {}),
        (0, ["list", "-0", "--scope", "project", "../ws"], {}),
        (0, ["resolve", odd], {}),
        (0, ["which", odd.parent], {}),
        (1, ["resolve", odd / "missing"], {}),
        (1, ["list", machine.folder / "missing"], {}),
        (1, ["list"], bad_settings),
        (2, ["list", "--python", "three"], {}),
        (2, ["list", "--manager", "nobody"], {}),
    ]
    for status, words, variables in cases:
        words += ["--deadline", "50"]
        served = machine.run(*words, variables=variables)
        alone = machine.run(*words, "--no-daemon", variables=variables)
        assert (served.stdout, served.stderr) == (alone.stdout, alone.stderr)
        assert served.returncode == alone.returncode == status, served.stderr
    assert daemon.status()["answered"] == len(cases)


def served_in_time(machine, **options):
    """A report that waited out its deadline, for nothing but what hangs."""
    for deadline in DEADLINES:
        report, done = machine.report("--deadline", str(deadline), **options)
        assert done.seconds < deadline + ROOM
        if report["served_by"] == "daemon" and not ran_out(report["managers"]):
            break
    assert (report["served_by"], report["complete"], done.returncode) == ("daemon", False, 3)
    return done


def test_a_hanging_interpreter_gives_status_3_on_time(machine, daemon):
    sleeper = Sleeper(machine)
    assert str(sleeper.path) in served_in_time(machine).stderr
    assert machine.run("resolve", sleeper.path, "--deadline", "2").returncode == 3
    assert sleeper.ended()


def test_each_caller_is_answered_for_its_own_variables_and_directory(machine, run_daemon):
    run_daemon(variables={"VIRTUAL_ENV": str(venv(machine.folder / "the-daemons"))})
    active, project = venv(machine.folder / "active"), venv(machine.workspace / ".venv")
    write(machine.workspace / "pyproject.toml")
    on_path = installation(machine.folder / "py").parent
    for options, expected in [
        ({"variables": {"VIRTUAL_ENV": active}}, [active]),
        ({"variables": {"PATH": on_path}}, [on_path.parent]),
        ({"cwd": machine.workspace}, [project]),
        ({}, []),
    ]:
        report, _ = machine.report(**options)
        assert report["served_by"] == "daemon"
        assert prefixes(machine, report) == list(map(str, expected))


def test_the_answer_is_fresh_and_only_what_changed_is_scanned_again(machine, daemon):
    def scans():
        rows = [(m["name"], s) for m in daemon.status()["managers"] for s in m["stages"]]
        return {name: stage["count"] for name, stage in rows if stage["outcome"] == "done"}

    def rescans_nothing():
        before = scans()
        machine.report(machine.workspace)
        return all(scans()[name] == before[name] for name in ("workspace", "pyenv"))

    first = venv(machine.workspace / "a/.venv")
    assert prefixes(machine, machine.report(machine.workspace)[0]) == [str(first)]
    assert eventually(rescans_nothing, 60)  # files that were only just written are not trusted
    before = scans()
    (first / "pyvenv.cfg").unlink()
    (first / "bin/python").unlink()
    second = venv(machine.workspace / "b/.venv")
    assert prefixes(machine, machine.report(machine.workspace)[0]) == [str(second)]
    after = scans()
    assert after["workspace"] == before["workspace"] + 1 and after["pyenv"] == before["pyenv"]


def test_the_way_to_the_daemon_imports_nothing_heavy(machine, daemon):
    def imported(*words):
        command = [sys.executable, "-X", "importtime", "-c", *words]
        done = subprocess.run(command, env=machine.variables, capture_output=True, text=True)
        return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}, done.stdout

    modules, report = imported("from pyroost.client import main; main()", "list", "--json")
    assert json.loads(report)["served_by"] == "daemon"
    assert modules - imported("pass")[0] <= {
        "pyroost",
        "pyroost.client",
        "_socket",
        "errno",
        "faulthandler",
        "gc",
    }


def test_verbose_shows_each_managers_timing(machine, daemon):
    report, done = machine.report("-v")
    assert report["served_by"] == "daemon"
    for manager in report["managers"]:
        assert f"{manager['name']}: ok in {manager['elapsed']:.3f} s" in done.stderr


def test_a_frozen_daemon_costs_only_part_of_the_deadline(machine, daemon):
    expected = venv(machine.workspace / ".venv")
    daemon.process.send_signal(signal.SIGSTOP)
    report, done = machine.report(machine.workspace, "--deadline", "20")
    assert (report["served_by"], done.returncode) == ("local", 0)
    assert prefixes(machine, report) == [str(expected)]
    assert "does not answer" in done.stderr and done.seconds < 20


def test_a_daemon_whose_queue_is_full_counts_as_frozen(machine):
    path = machine.variables["PYROOST_SOCKET"]
    with socket.socket(socket.AF_UNIX) as listener, socket.socket(socket.AF_UNIX) as earlier:
        listener.bind(path)
        listener.listen(0)
        earlier.connect(path)
        report, done = machine.report("--deadline", "10")
    assert (report["served_by"], done.returncode) == ("local", 0)
    assert "does not answer" in done.stderr


@pytest.mark.parametrize("number", [signal.SIGSTOP, signal.SIGKILL, signal.SIGTERM])
def test_a_command_takes_over_from_a_daemon_lost_mid_request(machine, daemon, spawn, number):
    expected, sleeper = venv(machine.workspace / ".venv"), Sleeper(machine)
    command = spawn("list", "--json", "--deadline", "60", machine.workspace)
    sleeper.started()
    sleeper.path.unlink()
    daemon.process.send_signal(number)
    report = json.loads(command.communicate(timeout=60 + ROOM)[0])
    assert (report["served_by"], report["complete"]) == ("local", True)
    assert prefixes(machine, report) == [str(expected)]


@pytest.mark.parametrize(
    "reply",
    [
        framed({"id": None, "error": {"code": -32600, "message": "no Content-Length"}}),
        b"HTTP/1.1 400 Bad Request\r\n\r\n",
        pack("news of a later version"),
        MARK + b"\0\0\0\1?",
    ],
)
def test_another_version_or_program_is_passed_over(machine, reply):
    with impostor(machine.variables["PYROOST_SOCKET"], reply) as heard:
        report, done = machine.report()
    assert heard and (report["served_by"], done.returncode, done.stderr) == ("local", 0, "")


def test_a_reader_of_json_rpc_alone_refuses_the_client_at_once():
    deframer = Deframer()
    deframer.feed(pack("anything"))
    with pytest.raises(FramingError):
        deframer.check_unfinished()


def test_an_answer_that_is_cut_short_is_an_error_and_is_not_repeated(machine):
    reply = pack("write", 1, b"half") + pack("alive", 0.1)
    with impostor(machine.variables["PYROOST_SOCKET"], reply):
        done = machine.run("list")
    assert (done.returncode, done.stdout) == (1, "half") and "cut short" in done.stderr


@pytest.mark.parametrize(
    "request_", [pack("too few"), pack([], 1.0, {"words": 1}), MARK + b"\xff" * 4, b"\0" * 20]
)
def test_a_malformed_command_is_turned_back(daemon, request_):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(daemon.path)
        connection.sendall(request_)
        assert b"cannot read the command" in connection.recv(1000)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_ending_a_command_ends_its_work_in_the_daemon(machine, daemon, spawn, number):
    sleeper = Sleeper(machine)
    command = spawn("list", "--deadline", "600")
    sleeper.started()
    assert [each["method"] for each in daemon.status()["requests"]] == ["pyroost list"]
    command.send_signal(number)
    assert command.communicate(timeout=30) == (b"", b"")
    assert command.returncode == (130 if number == signal.SIGINT else -number)
    assert eventually(daemon.is_at_rest, 30) and sleeper.ended()


def test_a_closed_pipe_ends_a_served_command_quietly(daemon, spawn):
    reading, writing = os.pipe()
    os.close(reading)
    command = spawn("list", "--json", stdout=writing)
    os.close(writing)
    assert (command.wait(60), command.stderr.read()) == (141, b"")


def test_no_daemon_does_not_wait_for_a_frozen_one(machine, daemon):
    daemon.process.send_signal(signal.SIGSTOP)
    assert machine.report("--no-daemon")[1].stderr == ""


@pytest.mark.parametrize(
    ("options", "seconds"),
    [([], 2), (["--deadline", "1"], 0.2), (["--deadline=99"], 5), (["--deadline", "nan"], 0.05)],
)
def test_a_frozen_daemon_is_given_a_fifth_of_the_deadline(options, seconds):
    assert client.patience_for(client._deadline_among(["list", *options])) == seconds
    assert client.DEFAULT_DEADLINE == DEFAULT_DEADLINE


def test_modules_on_pythonpath_stand_in_for_none_of_ours(machine, run_daemon):
    for name in ("argparse", "socket", "trio"):
        write(machine.workspace / f"{name}.py", "raise SystemExit('a module of the project')")
    variables = {"PYTHONPATH": machine.workspace}
    assert machine.report(variables=variables)[0]["served_by"] == "local"
    run_daemon()
    assert machine.report(variables=variables)[0]["served_by"] == "daemon"


def test_a_daemon_that_cannot_see_the_callers_plug_ins_is_passed_over(machine, daemon):
    write(machine.workspace / "plug_in-1.dist-info/entry_points.txt")
    report, done = machine.report("-v", variables={"PYTHONPATH": machine.workspace})
    assert report["served_by"] == "local"
    assert f"does not see {machine.workspace}" in done.stderr
    start = machine.run("daemon", "start", variables={"PYTHONPATH": machine.workspace})
    assert start.returncode == 1 and "end it first with `pyroost daemon stop`" in start.stderr


@pytest.mark.mount
@pytest.mark.parametrize("running", [False, True])
def test_a_socket_on_a_dead_mount_blocks_nothing(machine, run_daemon, dead_mount, running):
    folder = os.path.dirname(machine.variables["PYROOST_SOCKET"])
    machine.variables["PYROOST_SOCKET"] = os.path.join(folder, f"only-{os.getpid()}")
    if running:
        run_daemon()
    with dead_mount(Path(folder)):
        report, done = machine.report("--deadline", "20")
        assert (report["served_by"], done.returncode) == ("local", 0)
        if running:
            assert machine.run("daemon", "status").returncode == 1
        else:
            assert eventually(lambda: not machine.leftovers(), 60)


AS_NOBODY = """
import os, socket, sys
action, path = sys.argv[1:]
end = socket.socket(socket.AF_UNIX)
if action == "listen":
    end.bind(path)
os.setuid(65534)
if action == "listen":
    end.listen()
    print(flush=True)
    end, _ = end.accept()
else:
    end.connect(path)
print(end.recv(1000))
"""
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")


@as_root
def test_a_client_sends_nothing_to_another_users_socket(machine):
    command = [sys.executable, "-c", AS_NOBODY, "listen", machine.variables["PYROOST_SOCKET"]]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=machine.variables) as other:
        other.stdout.readline()
        report, done = machine.report("-v")
        assert other.communicate(timeout=30)[0] == b"b''\n"
    assert report["served_by"] == "local" and "belongs to another user" in done.stderr


@as_root
def test_another_user_is_turned_away_even_if_the_files_allow_it(machine, daemon):
    os.chmod(os.path.dirname(daemon.path), 0o755)
    os.chmod(daemon.path, 0o666)
    command = [sys.executable, "-c", AS_NOBODY, "connect", daemon.path]
    assert b"serves another user" in subprocess.check_output(command, timeout=30)


@pytest.mark.mount
def test_one_callers_dead_path_is_shown_in_status_and_costs_no_other(machine, daemon, dead_mount):
    with dead_mount() as folder:
        served_in_time(machine, variables={"PATH": folder / "bin"})
        status = machine.run("daemon", "status").stdout.splitlines()
        assert any(line.startswith("stuck paths") and str(folder) in line for line in status)
        other, _ = machine.report()
        assert (other["served_by"], other["complete"]) == ("daemon", True)
        assert machine.run("daemon", "stop").returncode == 0
    assert eventually(lambda: not machine.leftovers(), 60)
