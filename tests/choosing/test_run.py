import json
import os
import shutil
import signal
import subprocess
import sys

import msgspec
import pytest

from pyroost.features.run.activation import PIP_LAUNCHERS
from tests.choosing.support import HOSTILE_NAMES
from tests.support.needs import need
from tests.support.trees import REAL_PYTHON, conda_environment, link, script, venv, write

SHOW = "import json, os, sys; print(json.dumps([sys.prefix, sys.argv[1:], dict(os.environ)]))"


@pytest.mark.parametrize("name", [*HOSTILE_NAMES, "with:colon"], ids=range(len(HOSTILE_NAMES) + 1))
def test_the_command_runs_in_the_environment_with_its_arguments_untouched(machine, name):
    prefix = venv(machine.workspace / name / ".venv")
    words = [name, "--json", "--", ""]
    variables = {"PYTHONHOME": "", "KEPT": "yes"}
    done = machine.run(
        "run", "--", "python", "-c", SHOW, *words, cwd=prefix.parent, variables=variables
    )
    seen_prefix, arguments, seen = json.loads(done.stdout)
    assert (seen_prefix, arguments, done.stderr) == (str(prefix), words, "")
    assert (seen["VIRTUAL_ENV"], seen["KEPT"]) == (str(prefix), "yes")
    assert "PYTHONHOME" not in seen
    assert (
        seen["PATH"] == ("" if ":" in name else f"{prefix}/bin:") + f"{PIP_LAUNCHERS}:{machine.bin}"
    )


def test_the_command_takes_over_the_process_once_every_worker_has_gone(machine):
    prefix = venv(machine.workspace / ".venv")
    script(prefix / "bin/tool", 'echo ready; read line; echo "$line"; kill -PIPE $$')
    with subprocess.Popen(
        machine.command("run", "--for", machine.workspace, "tool"),
        env=machine.variables,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as process:
        assert process.stdout.readline() == b"ready\n"
        (only,) = machine.leftovers()
        assert (only.pid, only.children()) == (process.pid, [])
        assert process.communicate(b"input\n")[0] == b"input\n"
    assert process.returncode == -signal.SIGPIPE


def test_a_missing_command_ends_though_nobody_reads_why(machine):
    venv(machine.workspace / ".venv")
    reading, writing = os.pipe()
    os.close(reading)
    command = machine.command("run", "--for", machine.workspace, "no-such-program")
    with open(writing, "wb") as unread:
        done = subprocess.run(command, env=machine.variables, stderr=unread, timeout=60)
    assert done.returncode == 141


@pytest.mark.parametrize(
    ("words", "status"),
    [(["python", "-c", "exit(42)"], 42), (["absent"], 127), (["./data"], 126), ([], 2)],
)
def test_the_exit_status_is_the_commands_or_a_shells(machine, words, status):
    venv(machine.workspace / ".venv")
    write(machine.workspace / "data")
    assert machine.run("run", "--", *words, cwd=machine.workspace).returncode == status


def test_nothing_runs_in_a_broken_or_uncertain_environment(machine):
    mark = machine.folder / "ran"
    script(machine.bin / "tool", f": > {mark}")
    venv(machine.workspace / ".venv", machine.folder / "gone")
    assert machine.run("run", "tool", cwd=machine.workspace).returncode == 1
    script(machine.bin / "python", "exec /bin/sleep 600")
    assert machine.run("run", "--deadline", "2", "tool").returncode == 3
    assert not mark.exists()


def test_another_python_never_stands_in_for_one_that_the_environment_lacks(machine):
    prefix = conda_environment(machine.workspace / "tools", version=None)
    script(machine.bin / "python3", "echo another")
    done = machine.run("run", "--env", prefix, "python3")
    assert (done.returncode, done.stdout) == (127, "")
    assert f"there is no python3 in {prefix}" in done.stderr


def test_in_a_project_without_dependencies_pip_cannot_change_the_shared_python_unless_it_is_named(
    machine,
):
    link(machine.bin / "python3", REAL_PYTHON)
    need(subprocess.call([REAL_PYTHON, "-c", "import pip"]) == 0, "a base Python with pip")
    write(machine.workspace / "pyproject.toml", '[project]\nname = "app"\ndependencies = []\n')
    install = ("python", "-m", "pip", "install", "--dry-run", "--no-index", "absent")
    done = machine.run("run", *install, cwd=machine.workspace)
    assert f"{machine.workspace} has no environment" in done.stderr
    assert "Could not find an activated virtualenv" in done.stderr

    show = ("python", "-c", "import os; print(os.getenv('PIP_REQUIRE_VIRTUALENV'))")
    named = machine.run("run", "--env", REAL_PYTHON, *show, cwd=machine.workspace)
    outside_any_project = machine.run("run", *show)
    for done in (named, outside_any_project):
        assert (done.stdout, done.stderr) == ("None\n", "")


@pytest.mark.parametrize(
    "shebang", ["#!{python}\n", "#!/bin/sh\n'''exec' '{python}' \"$0\" \"$@\"\n' '''\n"]
)
def test_nothing_that_is_run_in_a_copy_reaches_the_original(machine, shebang):
    original, copy = machine.folder / "original/.venv", machine.workspace / ".venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", original], check=True)
    text = shebang.format(python=original / "bin/python") + "import sys; print(sys.prefix)"
    write(original / "bin/tool", text).chmod(0o755)
    shutil.copytree(original, copy, symlinks=True)
    for name in ("tool", ".venv/bin/tool"):
        assert machine.run("run", name, cwd=copy.parent).stdout == f"{copy}\n"
    for words in (("run", "/bin/sh", "-c", "pip"), ("activate", "--shell", "bash")):
        done = machine.run(*words, cwd=copy.parent)
        assert (done.returncode, done.stdout) == (1, "")
        assert f"is a copy of {original}" in done.stderr

    shutil.rmtree(original)  # now it has only been moved
    assert machine.run("run", "/bin/sh", "-c", "echo ran", cwd=copy.parent).stdout == "ran\n"


def test_conda_variables_and_scripts_apply(machine):
    prefix = conda_environment(machine.workspace / HOSTILE_NAMES[0])
    former = conda_environment(machine.folder / "former")
    write(prefix / "etc/conda/env_vars.d/package.json", '{"A": "package", "B": "package"}')
    declared = {"B": "$(state)", "C": "***unset***", "bad name;": "x", "PATH": "/nowhere"}
    write(prefix / "conda-meta/state", json.dumps({"env_vars": declared}))
    write(prefix / "etc/conda/activate.d/a.sh", 'echo noise; export D="$CONDA_PREFIX/d"')
    variables = {"CONDA_PREFIX": former, "CONDA_SHLVL": 1, "PATH": f"{former}/bin:{machine.bin}"}
    done = machine.run("run", "--env", prefix, "/usr/bin/env", "-0", variables=variables)
    seen = dict(each.split("=", 1) for each in done.stdout.split("\0")[:-1])
    assert {name: seen.get(name) for name in ("A", "B", "C", "D", "bad name;")} == {
        "A": "package",
        "B": "$(state)",
        "C": None,
        "D": f"{prefix}/d",
        "bad name;": None,
    }
    assert (seen["CONDA_SHLVL"], seen["CONDA_PREFIX_1"]) == ("2", str(former))
    assert seen["PATH"] == f"{prefix}/bin:{PIP_LAUNCHERS}:{machine.bin}"
    warning, noise = done.stderr.splitlines()
    assert ("left out the variable bad name;" in warning, noise) == (True, "noise")
    assert os.listdir(machine.home) == []


def test_the_json_is_enough_to_run_python_in_the_environment(machine):
    prefix = venv(machine.workspace / ".venv")
    activation = json.loads(machine.run("activate", "--json", machine.workspace).stdout)
    variables = {k: v for k, v in (machine.variables | activation["variables"]).items() if v}
    output = subprocess.check_output([*activation["command"], "-c", SHOW], env=variables)
    seen_prefix, _, seen = json.loads(output)
    assert seen_prefix == seen["VIRTUAL_ENV"] == activation["environment"]["prefix"] == str(prefix)


async def test_the_api_and_the_daemon_give_what_the_command_does(machine):
    prefix = conda_environment(machine.workspace / "env")
    machine.variables |= {"CONDA_PREFIX": str(machine.folder / "gone"), "CONDA_SHLVL": "3"}

    def answers(*flags):
        done = [
            machine.run(c, "--json", "-v", *flags, machine.workspace) for c in ("which", "activate")
        ]
        assert all(("asking the daemon" in each.stderr) == (not flags) for each in done)
        return [json.loads(each.stdout) for each in done]

    assert machine.run("daemon", "start").returncode == 0
    alone, served = answers("--no-daemon"), answers()
    assert machine.run("daemon", "stop").returncode == 0
    async with machine.roost() as roost:
        selection = await roost.which(machine.workspace)
        activation = await roost.activation(selection.environment)
    assert alone == served == json.loads(msgspec.json.encode([selection, activation]))
    assert (activation.variables["CONDA_PREFIX"], activation.variables["CONDA_SHLVL"]) == (
        str(prefix),
        "4",
    )


@pytest.mark.parametrize("words", [("run", "--", "/bin/true"), ("activate", "--shell", "bash")])
def test_a_value_that_the_locale_cannot_hold_is_a_clear_error(machine, words):
    prefix = conda_environment(machine.workspace / "env")
    write(prefix / "conda-meta/state", json.dumps({"env_vars": {"GREETING": "héllo"}}))
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = machine.run(words[0], "--env", prefix, *words[1:], variables=ascii_only)
    assert (done.returncode, done.stdout) == (1, "")
    assert "ascii, cannot hold '\\xe9'; set PYTHONUTF8=1" in done.stderr
