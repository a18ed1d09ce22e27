"""Activation and completion, in the real shells."""

import json
import os
import pty
import select
import subprocess
import time

import pytest

from pyroost.cli.completion import what_is_wanted
from pyroost.features.run.activation import PIP_LAUNCHERS
from tests.choosing.support import HOSTILE_NAMES, pixi_project
from tests.support.machine import SCRIPTS
from tests.support.needs import program
from tests.support.patience import command_that_completes_within
from tests.support.trees import (
    REAL_PYTHON,
    conda_environment,
    installation,
    link,
    script,
    venv,
    write,
)

pytestmark = pytest.mark.slow

STARTS = {
    "bash": ["--norc", "-euc"],
    "zsh": ["-f", "-euc"],
    "fish": ["--no-config", "-c"],
    "pwsh": ["-NoProfile", "-NonInteractive", "-Command"],
}
ACTIVATE = {
    "bash": 'eval "$(pyroost activate {})"',
    "zsh": 'eval "$(pyroost activate {})"',
    "fish": "pyroost activate {} | source",
    "pwsh": "pyroost activate {} | Out-String | Invoke-Expression",
}
every_shell = pytest.mark.parametrize("shell", STARTS)


@pytest.fixture(autouse=True)
def commands(machine):
    link(machine.bin / "pyroost", SCRIPTS / "pyroost")
    show = "import json, os; print(json.dumps(dict(os.environ)))"
    script(machine.bin / "show", show, shebang=REAL_PYTHON)
    machine.variables["PATH"] += ":/usr/bin:/bin"  # a shell may be a script that needs these
    script(machine.bin / "touch", ': > "$HOME/pwned"')
    machine.variables |= {"POWERSHELL_TELEMETRY_OPTOUT": "1", "POWERSHELL_UPDATECHECK": "Off"}


def in_shell(machine, shell, *lines):
    done = subprocess.run(
        [program(shell), *STARTS[shell], "\n".join(lines)],
        env=machine.variables,
        cwd=machine.workspace,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        errors="surrogateescape",
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert not (machine.home / "pwned").exists()
    return done.stdout.splitlines()


def without_noise(line):
    return {k: v for k, v in json.loads(line).items() if k not in ("_", "SHLVL")}


@every_shell
def test_activation_keeps_paths_literal_and_deactivate_undoes_it(machine, shell):
    names = HOSTILE_NAMES[:3] if shell == "pwsh" else HOSTILE_NAMES
    prefixes = [venv(machine.folder / name / ".venv") for name in names]
    lines = ["show"]
    for number, prefix in enumerate(prefixes):
        link(machine.workspace / str(number), prefix.parent)
        lines += [ACTIVATE[shell].format(number), "show"]
        lines += ["python -c 'import json, sys; print(json.dumps(sys.prefix))'"]
    before, *during, after = in_shell(machine, shell, *lines, "deactivate", "show")
    for prefix, variables, ran in zip(prefixes, during[::2], during[1::2], strict=True):
        assert json.loads(variables)["VIRTUAL_ENV"] == json.loads(ran) == str(prefix)
        assert (
            json.loads(variables)["PATH"]
            == f"{prefix}/bin:{PIP_LAUNCHERS}:{json.loads(before)['PATH']}"
        )
    assert without_noise(after) == without_noise(before)


@every_shell
def test_conda_activation_sets_its_variables_and_sources_the_shells_scripts(machine, shell):
    prefix = conda_environment(machine.workspace / HOSTILE_NAMES[2])
    write(prefix / "conda-meta/state", json.dumps({"env_vars": {"ODD": HOSTILE_NAMES[0]}}))
    for folder, value in (("activate.d", "in"), ("deactivate.d", "out")):
        write(prefix / "etc/conda" / folder / "a.sh", f"export SCRIPT={value}")
        write(prefix / "etc/conda" / folder / "a.fish", f"set -gx SCRIPT {value}")
        write(prefix / "etc/conda" / folder / "a.ps1", f"$env:SCRIPT = '{value}'")
    lines = in_shell(machine, shell, ACTIVATE[shell].format(""), "show", "deactivate", "show")
    during, after = map(json.loads, lines)
    assert (during["CONDA_PREFIX"], during["ODD"]) == (str(prefix), HOSTILE_NAMES[0])
    assert (during["SCRIPT"], after["SCRIPT"]) == ("in", "out")
    assert not {"ODD", "CONDA_PREFIX"} & after.keys()


@every_shell
def test_the_active_conda_environment_is_left_and_returned_to_by_its_scripts(machine, shell):
    former = conda_environment(machine.folder / HOSTILE_NAMES[2])
    conda_environment(machine.workspace / "env")
    for folder, word in (("activate.d", "in"), ("deactivate.d", "out")):
        write(former / "etc/conda" / folder / "a.sh", f'export LOG="$LOG {word}"')
        write(former / "etc/conda" / folder / "a.fish", f'set -gx LOG "$LOG {word}"')
        write(former / "etc/conda" / folder / "a.ps1", f"$env:LOG += ' {word}'")
    machine.variables |= {"CONDA_PREFIX": str(former), "CONDA_SHLVL": "1", "LOG": "in"}
    lines = in_shell(machine, shell, ACTIVATE[shell].format(""), "show", "deactivate", "show")
    assert [json.loads(line)["LOG"] for line in lines] == ["in out", "in out in"]


@every_shell
def test_a_pixi_manifests_variables_are_expanded_once_and_undone(machine, shell):
    manifest = """
        [activation.env]
        PLAIN = "it's `plain`"
        SOURCES = "$PIXI_PROJECT_ROOT/src:${PLAIN}:$ABSENT"
        PATH = "/first:$PATH"
    """
    app = pixi_project(machine.folder / HOSTILE_NAMES[0], manifest)
    link(machine.workspace / "app", app)
    activate = ACTIVATE[shell].format("app")
    lines = in_shell(machine, shell, "show", activate, activate, "show", "deactivate", "show")
    before, during, after = map(without_noise, lines)
    assert during["SOURCES"] == f"{app}/src:it's `plain`:"
    assert during["PATH"] == f"/first:{app}/.pixi/envs/default/bin:{PIP_LAUNCHERS}:{before['PATH']}"
    assert after == before


@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_a_posix_shell_takes_all_that_pixi_would_give_it(machine, shell):
    manifest = """[activation]\nscripts = ["a.sh"]\nenv.B = '"${A:-none}" $(echo b)'"""
    write(pixi_project(machine.workspace, manifest) / "a.sh", "export A=a")
    [during] = in_shell(machine, shell, ACTIVATE[shell].format(""), "show")
    assert json.loads(during)["B"] == '"a" b'


def test_another_shell_says_what_it_cannot_take_from_a_pixi_manifest(machine):
    app = pixi_project(machine.workspace, '[activation]\nscripts = ["a.sh"]')
    write(app / "a.sh")
    done = machine.run("activate", "--shell", "fish", app)
    assert (done.returncode, f"fish cannot source {app}/a.sh" in done.stderr) == (0, True)
    write(app / "pixi.toml", '[activation.env]\nA = "${B:-c}"')
    done = machine.run("activate", "--shell", "fish", app)
    assert (done.returncode, done.stdout) == (1, "")
    assert "only bash and zsh can expand A=" in done.stderr


@pytest.mark.parametrize(
    ("shell", "name", "cause"),
    [("bash", "a:b", "PATH cannot hold"), ("pwsh", HOSTILE_NAMES[3], "not UTF-8")],
    ids=["colon", "bytes"],
)
def test_a_path_that_the_shell_cannot_hold_is_refused(machine, shell, name, cause):
    done = machine.run("activate", "--shell", shell, "--env", venv(machine.workspace / name))
    assert (done.returncode, done.stdout) == (1, "")
    assert cause in done.stderr


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("w", ["which", "watch"]),
        ("-v doc", ["doctor"]),
        ("list --sc", ["--scope"]),
        ("list --scope ", ["all", "global", "project"]),
        ("list --scope=g", ["--scope=global"]),
        ("daemon sta", ["start", "status"]),
        ("completion --", ["--help"]),
        ("completion bash ", []),
        ("which ", []),
        ("activate --sh", ["--shell"]),
        ("use ./", []),
        ("run -- pytest --", []),
        ("run pytest --", []),
    ],
)
def test_candidates_come_from_the_real_parser(line, expected):
    *before, current = line.split(" ")
    assert sorted(what_is_wanted(before, current).candidates()) == sorted(expected)


TYPED = {
    "pyroost doc": "doctor",
    "pyroost list --sc": "--scope",
    "pyroost list --scope gl": "global",
    "pyroost list --scope=gl": "--scope=global",
    "pyroost which it": HOSTILE_NAMES[0],
    "pyroost run -- cat it": HOSTILE_NAMES[0],
    "pyroost rm other sci": "science",
    "pyroost run --env=sci": "--env=science",
    "pyroost use app:t": "app:test",
    "pyroost diff science science@3.": "science@3.12",
    "pyroost list --kind virtualenvw": "virtualenvwrapper",
}


@pytest.fixture
def named(machine):
    """Environments for ``TYPED`` to find, in the folders that virtualenvwrapper keeps."""
    (machine.bin / "pyroost").unlink()  # which gives up on a listing sooner than a busy machine may
    command_that_completes_within(60, machine.bin / "pyroost")
    base = installation(machine.folder / "python", "3.12.1")
    for name in ("science", "test", "sci$(touch pwned)"):
        venv(machine.home / ".virtualenvs" / name, base, "3.12.1")
    write(machine.home / ".virtualenvs/test/.project", str(machine.folder / "app"))


def test_fish_completes(machine, named):
    write(machine.workspace / HOSTILE_NAMES[0])
    asks = [f"complete -C '{typed}'" for typed in TYPED]
    assert in_shell(machine, "fish", "pyroost completion | source", *asks) == list(TYPED.values())


def test_powershell_completes(machine, named):
    write(machine.workspace / "item.py")
    asks = [f"(TabExpansion2 '{t}' {len(t)}).CompletionMatches.CompletionText" for t in TYPED]
    lines = in_shell(machine, "pwsh", "pyroost completion | Out-String | Invoke-Expression", *asks)
    assert lines == ["./item.py" if each in HOSTILE_NAMES else each for each in TYPED.values()]


@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_tab_completes_in_a_terminal(machine, named, shell):
    write(machine.workspace / HOSTILE_NAMES[0])
    log = machine.folder / "log"
    setup = "autoload -Uz compinit; compinit -u -D; " if shell == "zsh" else ""
    record = f"""pyroost() {{ printf '%s\\n' "${{@: -1}}" >> {log}; }}"""
    lines = [f'{setup}eval "$(pyroost completion)"', record, *(t + "\t" for t in TYPED), "exit"]
    ours, theirs = pty.openpty()
    variables = machine.variables | {"TERM": "dumb"}
    with subprocess.Popen(
        [program(shell), STARTS[shell][0], "-i"],
        env=variables,
        cwd=machine.workspace,
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        start_new_session=True,
    ) as process:
        os.write(ours, "".join(line + "\n" for line in lines).encode())
        screen, give_up_at = b"", time.monotonic() + 120
        while process.poll() is None and time.monotonic() < give_up_at:
            screen += os.read(ours, 4096) if select.select([ours], [], [], 0.05)[0] else b""
        process.kill()
    os.close(ours), os.close(theirs)
    assert log.read_text().splitlines() == list(TYPED.values()), screen.decode()
    assert not (machine.home / "pwned").exists()
