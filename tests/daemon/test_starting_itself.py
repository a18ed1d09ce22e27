"""The daemon comes, goes and is replaced without being asked."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import pyroost
from tests.support.machine import eventually
from tests.support.trees import venv, write

pytestmark = pytest.mark.slow


@pytest.fixture
def machine(machine):
    del machine.variables["PYROOST_DAEMON"]
    return machine


def run_at_a_terminal(machine, *words, variables=None, **options):
    ours, theirs = os.openpty()
    with open(ours, "rb"), open(theirs, "wb") as terminal:
        subprocess.run(
            machine.command(*words, "--deadline", "50"),
            env=machine.variables | (variables or {}),
            cwd=machine.workspace,
            timeout=60,
            check=True,
            **dict.fromkeys(("stdin", "stdout", "stderr"), terminal) | options,
        )


def test_a_command_at_a_terminal_starts_a_daemon_that_holds_nothing_of_it(machine):
    active = str(venv(machine.workspace / ".venv"))
    variables = {
        "VIRTUAL_ENV": active,
        "PATH": f"{active}/bin",
        "PYTHONPATH": active,
        "KEY": active,
    }
    reading, writing = os.pipe()
    run_at_a_terminal(machine, "which", variables=variables, pass_fds=[writing])
    os.close(writing)
    assert eventually(lambda: machine.run("daemon", "status").returncode == 0, 60)
    status = machine.run("daemon", "status", "--json").stdout
    daemon = psutil.Process(json.loads(status)["pid"])

    assert daemon.cmdline()[-2:] == ["--idle", "900"]
    assert (daemon.cwd(), daemon.terminal(), os.getsid(daemon.pid)) == ("/", None, daemon.pid)
    assert active not in str(daemon.environ())
    with open(reading, "rb", buffering=0) as pipe:
        os.set_blocking(reading, False)
        assert pipe.read() == b""  # and not None, as while a writer is left
    assert machine.report(variables=variables)[0]["served_by"] == "daemon"


@pytest.mark.parametrize("why", ["pipe", "CI", "PYROOST_DAEMON", "setting", "option"])
def test_no_daemon_is_started_where_none_is_wanted(machine, why):
    venv(machine.workspace / ".venv")
    if why == "setting":
        write(machine.home / ".config/pyroost/config.toml", "daemon = false")
    run_at_a_terminal(
        machine,
        *["which", *["--no-daemon"] * (why == "option")],
        variables={"CI": {"CI": "true"}, "PYROOST_DAEMON": {"PYROOST_DAEMON": "0"}}.get(why),
        **({"stdout": subprocess.PIPE} if why == "pipe" else {}),
    )
    assert eventually(lambda: not machine.leftovers())
    assert not os.listdir(os.path.dirname(machine.variables["PYROOST_SOCKET"]))


class Installation:
    """A copy of pyroost, which a test may upgrade."""

    def __init__(self, machine):
        self._variables = machine.variables | {"PYTHONPATH": str(machine.folder / "site")}
        self.package = machine.folder / "site/pyroost"
        shutil.copytree(Path(pyroost.__file__).parent, self.package)

    def start(self, *words, **options):
        command = [sys.executable, "-P", "-m", "pyroost", *words]
        return subprocess.Popen(command, env=self._variables, stdout=subprocess.PIPE, **options)

    def json(self, *words):
        return json.loads(self.start(*words, "--json").communicate(timeout=60)[0] or "{}")


def test_a_daemon_replaces_itself_after_an_upgrade_and_for_no_other_installation(machine):
    copy = Installation(machine)
    with copy.start("daemon", "run", stderr=subprocess.PIPE) as daemon:
        try:
            assert eventually(lambda: "pid" in copy.json("daemon", "status"), 60)
            assert copy.json("list", "--deadline", "50")["served_by"] == "daemon"
            assert machine.report()[0]["served_by"] == "local"
            assert copy.json("daemon", "status")["answered"] == 1

            socket = os.stat(machine.variables["PYROOST_SOCKET"])
            init = copy.package / "__init__.py"
            init.write_text(init.read_text().replace(pyroost.__version__, "99.0"))
            (copy.package / "client.py").touch()
            assert copy.json("list", "--deadline", "50")["served_by"] == "local"
            assert eventually(lambda: copy.json("daemon", "status").get("version") == "99.0", 60)
            assert copy.json("daemon", "status")["pid"] == daemon.pid
            assert copy.json("list", "--deadline", "50")["served_by"] == "daemon"
            assert os.path.samestat(socket, os.stat(machine.variables["PYROOST_SOCKET"]))
            assert "a daemon already runs" in machine.run("daemon", "run").stderr
        finally:
            daemon.terminate()
        assert (daemon.wait(30), daemon.stderr.read()) == (0, b"")
    assert not os.listdir(os.path.dirname(machine.variables["PYROOST_SOCKET"]))
