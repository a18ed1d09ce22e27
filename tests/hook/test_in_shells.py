"""The hook, in each real shell at a terminal."""

import json
import os
import signal
from pathlib import Path

import psutil
import pytest

from pyroost.tasks.activation import PIP_LAUNCHERS
from tests.choosing.support import HOSTILE_NAMES, pixi_project, project, real_venv
from tests.hook.support import allow
from tests.hook.terminal import PATIENCE, SHELLS, Terminal
from tests.support.machine import eventually
from tests.support.trees import link, venv, write

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

SOURCE = {
    "bash": "source {}/bin/activate",
    "zsh": "source {}/bin/activate",
    "fish": "set -g VIRTUAL_ENV_DISABLE_PROMPT 1; source {}/bin/activate.fish",
    "pwsh": "$env:VIRTUAL_ENV_DISABLE_PROMPT = 1; . {}/bin/Activate.ps1",
}
APPEND = {
    "bash": "PATH=$PATH:/mine",
    "zsh": "PATH=$PATH:/mine",
    "fish": "set -a PATH /mine",
    "pwsh": "$env:PATH += ':/mine'",
}


@pytest.fixture(params=SHELLS)
def open_terminal(machine, request):
    terminals = []

    def open_terminal(options=""):
        terminals.append(Terminal(machine, request.param, options))
        return terminals[-1]

    yield open_terminal
    for terminal in terminals:
        terminal.close()
    assert not (machine.home / "pwned").exists()


@pytest.fixture
def gate(machine):
    os.mkfifo(machine.folder / "gate")
    with open(machine.folder / "gate", "r+b", buffering=0) as fifo:
        yield fifo


def daemon_of(machine):
    status = eventually(lambda: machine.run("daemon", "status", "--json").stdout, PATIENCE)
    return json.loads(status)["pid"]


def test_a_day_at_the_prompt(machine, open_terminal):
    """One shell goes through all of it, since starting one is most of the cost."""
    home = machine.home
    odd = venv(project(machine.workspace / "".join(HOSTILE_NAMES[:3])) / ".venv")
    link(home / "odd", odd.parent)
    app = venv(project(home / "app") / ".venv")
    write(home / "app/src/main.py")
    own = real_venv(home / "own")
    # A stranger's folder, whose modules an empty entry of PYTHONPATH would put in reach.
    venv(project(home / "stranger") / ".venv")
    write(home / "stranger/argparse.py", f"open({str(home / 'pwned')!r}, 'w')")
    machine.variables["PYTHONPATH"] = ":"
    pixi = pixi_project(home / "pixi", '[activation]\nscripts = ["a.sh"]\nenv.B = "$A!"')
    write(pixi / "a.sh", "export A=a; unset LANG")
    allow(machine, odd.parent, pixi)
    terminal = open_terminal()
    before = terminal.variables()
    daemon_of(machine)

    assert terminal.run("cd ~/stranger") == before
    assert "run `pyroost allow`" in terminal.screen

    assert terminal.run("cd ~/odd")["VIRTUAL_ENV"] == str(odd)
    inside = terminal.run("cd ~/pixi")
    assert (inside["B"], inside.get("LANG"), inside.get("VIRTUAL_ENV")) == ("a!", None, None)
    assert terminal.run("cd ~/app/src") == before

    inside = terminal.run("pyroost allow")
    assert inside["VIRTUAL_ENV"] == str(app)
    assert inside["PATH"] == f"{app}/bin:{PIP_LAUNCHERS}:{before['PATH']}"
    assert terminal.run("cd ..") == inside
    assert terminal.screen.count(f"activated {app}") == 1
    terminal.type("/bin/false")
    assert terminal.status == 1
    assert terminal.run("pyroost deny") == before
    assert terminal.run("pyroost use .venv")["VIRTUAL_ENV"] == str(app)

    # The user's own environment stays, and the hook's goes as soon as that one has.
    terminal.type(SOURCE[terminal.shell].format(own))
    assert terminal.run("cd ~/odd")["VIRTUAL_ENV"] == str(own)
    assert terminal.run("cd")["PATH"].startswith(f"{own}/bin:")
    assert terminal.run("deactivate") == before

    terminal.run("cd ~/app")
    terminal.type(APPEND[terminal.shell])
    assert terminal.run("cd")["PATH"] == f"{before['PATH']}:/mine"
    assert "could not run" not in terminal.screen


def test_a_prompt_never_waits_and_an_idle_one_starts_no_process(machine, open_terminal, gate):
    """A script that blocks until the test lets it go stands for all that can be slow."""
    app = pixi_project(machine.home / "app", '[activation]\nscripts = ["a.sh"]')
    write(app / "a.sh", f"read -r word <{gate.name}; export WORD=$word")
    allow(machine, app)
    terminal = open_terminal("--no-daemon")
    shell = psutil.Process(terminal.process.pid)

    def others():
        return [each for each in machine.leftovers() if each.pid != shell.pid]

    def children_reaped():
        """Their page faults are added to the parent's count, however briefly they ran."""
        return Path(f"/proc/{shell.pid}/stat").read_text().rpartition(")")[2].split()[8]

    def assert_idle_prompts_start_nothing():
        reaped = children_reaped()
        for _ in range(3):
            terminal.type("echo ''")
        assert children_reaped() == reaped

    reaped = children_reaped()
    terminal.type("cd app")
    assert terminal.is_late and "still looking" in terminal.screen
    assert "WORD" not in terminal.variables()
    assert children_reaped() != reaped
    assert_idle_prompts_start_nothing()

    gate.write(b"open\n")
    assert eventually(lambda: not others(), PATIENCE)
    assert terminal.variables()["WORD"] == "open"  # in the very next command
    assert not terminal.is_late
    assert_idle_prompts_start_nothing()
    if terminal.shell == "bash":
        terminal.type("trap -p DEBUG >~/trap")
        assert (machine.home / "trap").read_text() == ""
    assert not os.path.exists(machine.variables["PYROOST_SOCKET"])


def test_a_late_answer_is_dropped_if_the_user_has_activated_another(machine, open_terminal, gate):
    app = pixi_project(machine.home / "slow", '[activation]\nscripts = ["a.sh"]')
    write(app / "a.sh", f"read -r word <{gate.name}")
    allow(machine, app)
    own = real_venv(machine.home / "own")
    terminal = open_terminal("--no-daemon")
    terminal.type("cd slow")
    terminal.type(SOURCE[terminal.shell].format(own))
    gate.write(b"open\n")
    assert eventually(lambda: len(machine.leftovers()) == 1, PATIENCE)
    after = terminal.run("echo ''")
    assert (after["VIRTUAL_ENV"], after.get("CONDA_PREFIX")) == (str(own), None)


@pytest.mark.parametrize("open_terminal", ["bash"], indirect=True)
def test_a_frozen_daemon_holds_no_prompt_and_a_users_trap_is_left_alone(machine, open_terminal):
    prefix = venv(project(machine.home / "app") / ".venv")
    allow(machine, prefix.parent)
    terminal = open_terminal()
    terminal.type("trap ': mine' DEBUG; sleep 600 & job=$!")
    daemon = daemon_of(machine)
    os.kill(daemon, signal.SIGSTOP)
    terminal.type("cd app")
    assert terminal.is_late
    os.kill(daemon, signal.SIGCONT)
    assert terminal.run("echo ''")["VIRTUAL_ENV"] == str(prefix)
    terminal.type("{ trap -p DEBUG; echo $(($! - job)); } >~/kept")
    assert (machine.home / "kept").read_text() == "trap -- ': mine' DEBUG\n0\n"
