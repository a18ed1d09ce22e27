"""The hook, in each real shell at a terminal."""

import json
import os
import signal
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from pyroost.features.run.activation import PIP_LAUNCHERS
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
    del machine.variables["PYROOST_DAEMON"]

    def open_terminal(options="", first=None):
        start = first[request.param] if first else ""
        terminals.append(Terminal(machine, request.param, options, start))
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
    assert eventually(lambda: machine.run("daemon", "status").returncode == 0, PATIENCE)
    return json.loads(machine.run("daemon", "status", "--json").stdout)["pid"]


def children_reaped(terminal):
    """Their page faults are added to the parent's count, however briefly they ran."""
    return Path(f"/proc/{terminal.process.pid}/stat").read_text().rpartition(")")[2].split()[8]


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
    assert terminal.run("pyroost use .venv") == before
    assert terminal.run("pyroost allow")["VIRTUAL_ENV"] == str(app)

    # The user's own environment stays, and the hook's goes as soon as that one has.
    terminal.type(SOURCE[terminal.shell].format(own))
    assert terminal.run("cd ~/odd")["VIRTUAL_ENV"] == str(own)
    assert terminal.run("cd")["PATH"] == f"{own}/bin:{before['PATH']}"
    assert terminal.variables("deactivate; show")["PATH"] == before["PATH"]
    assert terminal.run("echo ''") == before

    terminal.run("cd ~/app")
    terminal.type(APPEND[terminal.shell])
    assert terminal.run("cd")["PATH"] == f"{before['PATH']}:/mine"
    assert "could not run" not in terminal.screen


# Unusual options, and hooks of the user's own that log each change of folder.
HABITS = {
    "bash": """cd() { : $'\\1\\1'; builtin cd "$@" && echo "moved${VIRTUAL_ENV-}" >>~/log; }
        go() { cd "$1"; show; }; PROMPT_COMMAND=(: "$PROMPT_COMMAND")
        alias read=false local=false; shopt -s nocasematch failglob; IFS=/; set -aefCu""",
    "zsh": """mine() { echo moved >>~/log }; chpwd_functions=(mine); go() { cd "$1"; show }
        alias read=false local=false; IFS=/
        setopt ksh_arrays sh_word_split no_clobber err_exit all_export no_glob glob_subst""",
    "fish": """function mine --on-variable PWD; echo moved >>~/log; end
        function go; cd $argv; show; end""",
    "pwsh": """Set-StrictMode -Version Latest; $ErrorActionPreference = 'Stop'; $global:logged = 0
        $ExecutionContext.InvokeCommand.LocationChangedAction = { Add-Content ~/log moved }
        function global:go($to) { cd $to; show }""",
}
LEAVING = ["cd ../b && show", "pushd ../b; show", "go ../b", "cd nested; show", "cd out; show"]
MORE_LEAVING = {
    "bash": [
        *("(cd ../b; show)", "builtin cd ..; show", "f() { typeset PATH; cd; }; f; show"),
        *("(builtin cd ..; show)", "f() { command cd .. && show; }; g() { f; }; g"),
    ],
    "zsh": [
        *("(cd ../b; show)", "cd -q ..; show", "cd -q .. && show", "(pushd -q .. && show)"),
        "f() { emulate -L zsh; builtin cd -q ..; show }; f",
        "eval 'f() { cd -''q .. && show }'; f",
    ],
}


@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_watching_for_a_move_changes_nothing_that_is_the_users(machine, shell):
    allow(machine, venv(project(machine.home / "a") / ".venv").parent)
    docs, log = write(machine.home / "a/docs/file").parent, machine.home / "log"

    with closing(Terminal(machine, shell, "--no-daemon")) as terminal:

        def printed(line):
            terminal.type(f"{{ {line}; }} >~/log")
            return log.read_text()

        state = "echo $-; trap; typeset -f TRAPDEBUG" + "; typeset -f cd" * (shell == "zsh")
        before = printed(state)
        terminal.run("cd a")
        assert printed("f() { false word; echo $? $_; }; f") == "1 word\n"
        if shell == "bash":
            line = "g() { :; }; f() { trap 'echo ended; trap - RETURN' RETURN; g; echo last; }; f"
            assert printed(line) == "last\nended\n"
            assert "VIRTUAL_ENV" not in terminal.variables("(builtin cd ..; show)")
        else:
            line = "setopt auto_pushd; cd -q docs && dirs -lp; cd -q absent || echo failed"
            assert printed(line).split() == [str(docs), str(docs.parent), "failed"]
            terminal.type("unsetopt auto_pushd")
        terminal.run("cd")
        assert printed(state) == before

        terminal.run("cd a")
        terminal.type("trap ': mine' DEBUG")
        for line in (":", "cd", "cd a"):
            terminal.run(line)
            assert ": mine" in printed("trap")
            assert shell == "zsh" or "T" not in printed("echo $-")


def test_no_command_runs_in_the_environment_of_a_project_that_was_left(machine, open_terminal):
    home = machine.home
    a, b = (venv(project(home / name) / ".venv") for name in "ab")
    venv(write(home / "a/nested/requirements.txt").parent / "odd-name")
    write(home / "a/docs/requirements.txt")
    link(home / "a/out", write(home / "plain/file").parent)
    link(home / "short", home / "a/docs")
    allow(machine, a.parent, b.parent)
    write(home / "log")
    terminal = open_terminal(first=HABITS)
    before = terminal.variables()["PATH"]

    for line in LEAVING + MORE_LEAVING.get(terminal.shell, []):
        terminal.type("cd ~/a")
        terminal.settle()
        assert terminal.variables("cd docs; show; cd ..")["VIRTUAL_ENV"] == str(a), line
        after = terminal.variables(line)
        assert (after.get("VIRTUAL_ENV"), after["PATH"]) == (None, before), line

    terminal.type("cd ~/a")
    terminal.settle()
    terminal.screen = ""
    back = terminal.variables("cd ..; cd a; show")  # it asks at once, and the answer may be late
    assert back.get("VIRTUAL_ENV") == str(a) or "still looking" in terminal.screen
    terminal.type("cd")
    assert terminal.run("cd ~/short")["VIRTUAL_ENV"] == str(a)
    write(home / "log")
    reaped = children_reaped(terminal)
    for folder in ("~", "/usr", "~/a/out"):
        terminal.type(f"cd {folder}")
    assert children_reaped(terminal) == reaped
    assert (home / "log").read_text() == "moved\n" * 3
    assert terminal.variables()["PATH"] == before

    # Another shell's `allow` is followed, though this one knew of no rule there.
    prefix = venv(project(home / "c") / "venv")
    machine.run("allow", prefix.parent)
    assert terminal.run("cd ~/c")["VIRTUAL_ENV"] == str(prefix)


def test_the_hook_survives_what_it_activates(machine, open_terminal):
    app = pixi_project(machine.home / "app", '[activation]\nscripts = ["a.sh"]')
    write(app / "a.sh", f"export PYTHONPATH={app} PYTHONHOME=/nowhere")
    write(app / "src/main.py")
    write(app / "signal.py", "raise SystemExit")
    allow(machine, app)
    terminal = open_terminal("--no-daemon")
    before = terminal.variables()
    assert terminal.run("cd app")["PYTHONHOME"] == "/nowhere"
    assert terminal.run("cd src")["PYTHONHOME"] == "/nowhere"
    assert terminal.variables("cd; show") == before
    assert "could not run" not in terminal.screen


@pytest.mark.parametrize("open_terminal", ["bash", "zsh"], indirect=True)
def test_the_status_the_last_word_and_the_former_folder_are_kept(machine, open_terminal):
    allow(machine, venv(project(machine.home / "app") / ".venv").parent)
    link(machine.home / "short", machine.home / "app")
    terminal = open_terminal()
    terminal.run("cd short")
    terminal.type("/bin/false word")
    terminal.type("echo $? $_ $PWD $OLDPWD >~/kept; cd /gone; echo $? $_ >>~/kept")
    home = machine.home
    assert (home / "kept").read_text() == f"1 word {home}/short {home}\n1 /gone\n"


@pytest.mark.parametrize("open_terminal", ["bash"], indirect=True)
def test_a_shell_that_was_started_in_a_project_leaves_it_at_once(machine, open_terminal):
    allow(machine, venv(project(machine.home / "app") / ".venv").parent)
    terminal = open_terminal()
    terminal.run("cd app")
    inner = """bash -c 'eval "$(pyroost hook bash)"; cd /; show'"""
    assert "VIRTUAL_ENV" not in terminal.variables(inner)


def test_a_prompt_never_waits_and_an_idle_one_starts_no_process(machine, open_terminal, gate):
    """A script that blocks until the test lets it go stands for all that can be slow."""
    app = pixi_project(machine.home / "app", '[activation]\nscripts = ["a.sh"]')
    write(app / "a.sh", f"read -r word <{gate.name}; export WORD=$word")
    allow(machine, app)
    terminal = open_terminal("--no-daemon")
    shell = psutil.Process(terminal.process.pid)

    def others():
        return [each for each in machine.leftovers() if each.pid != shell.pid]

    def assert_idle_prompts_start_nothing():
        reaped = children_reaped(terminal)
        for _ in range(3):
            terminal.type("echo ''")
        assert children_reaped(terminal) == reaped

    reaped = children_reaped(terminal)
    terminal.type("cd app")
    assert terminal.is_late and "still looking" in terminal.screen
    assert "WORD" not in terminal.variables()
    assert children_reaped(terminal) != reaped
    assert_idle_prompts_start_nothing()

    gate.write(b"open\n")
    assert eventually(lambda: not others(), PATIENCE)
    assert terminal.variables()["WORD"] == "open"  # in the very next command
    assert not terminal.is_late
    assert_idle_prompts_start_nothing()
    if terminal.shell == "bash":
        terminal.type("cd")
        terminal.type("trap -p DEBUG >~/trap")
        assert (machine.home / "trap").read_text() == ""
    assert not os.path.exists(machine.variables["PYROOST_SOCKET"])


@pytest.mark.parametrize("open_terminal", ["bash"], indirect=True)
def test_a_late_answer_outlasts_ctrl_c_and_a_failed_question_is_named(machine, open_terminal, gate):
    app = pixi_project(machine.home / "app", '[activation]\nscripts = ["a.sh"]')
    write(app / "a.sh", f"read -r word <{gate.name}; export WORD=$word")
    allow(machine, app)
    terminal = open_terminal("--no-daemon")
    terminal.type("cd app")
    terminal.type("kill -INT 0")  # as Ctrl-C at the prompt does, to the shell's own group
    gate.write(b"open\n")
    assert terminal.run(":")["WORD"] == "open"

    terminal.run("cd")
    terminal.type("""eval "$(declare -f _pyroost_launch | sed s/--answer/--absent/)\"""")
    assert "WORD" not in terminal.run("cd app")
    assert "the hook could not run pyroost" in terminal.screen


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
    assert "VIRTUAL_ENV" not in terminal.variables("cd; show")
    terminal.type("{ trap -p DEBUG; echo $(($! - job)); } >~/kept")
    assert (machine.home / "kept").read_text() == "trap -- ': mine' DEBUG\n0\n"
