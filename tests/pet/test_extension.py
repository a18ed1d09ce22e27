"""The VS Code extension, run by Node with the real daemon and the real shells."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import pyroost
from tests.support.machine import SCRIPTS
from tests.support.needs import program
from tests.support.trees import link, script, venv, write

pytestmark = pytest.mark.slow

SOURCE = Path(pyroost.__file__).with_name("vscode")
AWKWARD = "a b'\"$(touch ran)`touch ran`!x \\ “é”"


def node(machine, *words):
    done = subprocess.run(
        [program("node"), *words], env=machine.variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_window_selects_follows_removes_and_outlives_the_daemon(machine):
    project = machine.workspace
    first, second = venv(project / "envs/first"), venv(project / "envs/second")
    site = first / "lib/python{}.{}/site-packages".format(*sys.version_info)
    write(site / "only_here-1.0.dist-info/METADATA", "Name: only-here\nVersion: 1.0\n")
    write(project / ".venv", str(first))
    window = Path(__file__).with_name("window.js")
    node(machine, window, SOURCE, SCRIPTS / "pyroost", project, first, second)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("exec /bin/sleep 600", "no answer"),
        (r"printf 'a\r\n\r\n'; exec /bin/sleep 600", "cannot read"),
    ],
)
def test_a_daemon_that_freezes_or_babbles_is_given_up_on(machine, body, reason):
    code = """
        const { Daemon } = require(process.argv[1]);
        const daemon = new Daemon(() => process.argv[2], () => {}, Number(process.argv[3]));
        daemon.request("which").catch((error) => console.log(error.message));"""
    patience = "100" if reason == "no answer" else "60000"
    fake = script(machine.bin / "fake", body)
    assert reason in node(machine, "-e", code, SOURCE / "daemon.js", fake, patience)


@pytest.mark.parametrize("shell", ["bash", "sh", "zsh", "fish", "pwsh"])
def test_each_shell_activates_whatever_the_paths_hold(machine, shell):
    name = AWKWARD.replace("\\", "") if shell == "pwsh" else AWKWARD  # to it, that is a separator
    prefix, ours = venv(machine.folder / name), link(machine.bin / name, SCRIPTS / "pyroost")
    record = {"prefix": str(prefix), "base_executable": "/", "executable": f"{prefix}/bin/python"}
    code = """
        const [source, program, record, shell] = process.argv.slice(1);
        const { shellActivation } = require(source).activation(program, JSON.parse(record));
        const [{ executable, args }] = shellActivation.get(shell);
        console.log(JSON.stringify([executable, ...args]));"""
    words = node(machine, "-e", code, SOURCE / "shells.js", ours, json.dumps(record), shell)
    typed = " ".join(json.loads(words)) + "\n/usr/bin/printenv VIRTUAL_ENV\n"
    file = write(machine.folder / "typed.ps1", typed)
    variables = machine.variables | {"PATH": "/usr/bin:/bin"}
    shown = subprocess.check_output([program(shell), file], env=variables, cwd=machine.home)
    assert shown.decode() == f"{prefix}\n" and not (machine.home / "ran").exists()
