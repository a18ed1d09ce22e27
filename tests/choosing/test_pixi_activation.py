"""A pixi manifest's ``[activation]`` tables, as ``run`` applies them."""

import json
import re
import subprocess

import pytest

from pyroost.features.run.activation import PIP_LAUNCHERS, read_activation
from pyroost.features.run.guards import GUARDS
from tests.choosing.support import pixi_project
from tests.support.inprocess import call, context_for, identified
from tests.support.installers import saved_variously
from tests.support.trees import conda_environment, script, write

MANIFEST = r"""
version = "1.2"
channels = []
platforms = ["linux-64", "linux-aarch64"]
[activation]
scripts = ["top.sh"]
[activation.env]
WHO = "top"
TARGET = "none"
SOURCES = "$PIXI_PROJECT_ROOT/src:${OUTER}:$TARGET"
EXPANDED = 'a "$(echo command)" ${ABSENT:-fallback} \$kept ~/x'
LITERAL = 'a "b" `c` \n'
LAST = "table"
PATH = "$PIXI_PROJECT_ROOT/tools:$PATH"
[target.linux-64.activation.env]
TARGET = "exact"
[target.unix.activation]
scripts = ["unix.sh"]
env.TARGET = "unix"
[target.win.activation.env]
TARGET = "win"
[feature.one.activation]
scripts = ["one.sh"]
env.WHO = "one"
[feature.two.activation]
scripts = ["two.sh"]
env = {WHO = "two", ONLY_TWO = "yes"}
[environments]
both = ["one", "two"]
bare = {features = ["two"], no-default-feature = true}
"""
NAMES = (
    *("WHO", "TARGET", "SOURCES", "EXPANDED", "LITERAL", "LAST", "ONLY_TWO", "ORDER", "PATH"),
    *("PIXI_PROJECT_ROOT", "PIXI_PROJECT_NAME", "PIXI_PROJECT_MANIFEST", "PIXI_PROJECT_VERSION"),
    *("PIXI_ENVIRONMENT_NAME", "PIXI_PROMPT", "PIXI_IN_SHELL", "CONDA_DEFAULT_ENV", "CONDA_PREFIX"),
)
SHOW = ("/usr/bin/env", "-0")


def add_scripts(app):
    for name in ("top", "unix", "one", "two"):
        write(app / f"{name}.sh", f'export LAST=script ORDER="$ORDER {name}"')


def seen_in(output):
    variables = dict(each.split("=", 1) for each in output.split("\0")[:-1])
    return {name: variables.get(name) for name in NAMES}


def activation_of(app, folder, **fields):
    context = context_for(folder, **fields)
    record = identified(app / ".pixi/envs/default", context_for(folder))
    return call(read_activation, context, record, {})


def test_features_and_targets_apply_in_pixis_order(machine):
    app = pixi_project(machine.workspace, MANIFEST, "both")
    add_scripts(app)
    done = machine.run("run", "--env", "both", *SHOW, cwd=app, variables={"OUTER": "outer"})
    expected = {
        "WHO": "one",
        "ONLY_TWO": "yes",
        "SOURCES": f"{app}/src:outer:unix",
        "EXPANDED": 'a "command" fallback $kept ~/x',
        "LITERAL": r'a "b" `c` \n',
        "LAST": "table",
        "ORDER": " one two unix",
        "CONDA_DEFAULT_ENV": "app:both",
    }
    assert (seen_in(done.stdout).items() >= expected.items(), done.stderr) == (True, ""), (
        done.stdout
    )


def test_activate_leaves_a_pixi_shells_environment_that_run_would_keep(machine):
    app = pixi_project(machine.workspace, "", "other")
    shell = {"cwd": app, "variables": {"PIXI_PROJECT_ROOT": app, "PIXI_ENVIRONMENT_NAME": "other"}}
    shell["variables"]["PIXI_IN_SHELL"] = "1"
    assert seen_in(machine.run("run", *SHOW, **shell).stdout)["CONDA_DEFAULT_ENV"] == "app:other"
    activation = json.loads(machine.run("activate", "--json", **shell).stdout)
    assert activation["variables"]["PIXI_ENVIRONMENT_NAME"] == "default"


def test_a_folder_that_the_manifest_puts_first_has_its_program_run(machine):
    app = pixi_project(machine.workspace, '[activation.env]\nPATH = "$PIXI_PROJECT_ROOT/a:$PATH"')
    script(app / "a/tool", "echo first")
    script(app / ".pixi/envs/default/bin/tool", "echo second")
    assert machine.run("run", "tool", cwd=app).stdout == "first\n"


def test_nothing_of_the_manifest_runs_until_a_command_does(machine):
    manifest = '[activation]\nscripts = ["a.sh"]\nenv.A = "$(: > $HOME/expanded)"'
    app = pixi_project(machine.workspace, manifest)
    write(app / "a.sh", ': > "$HOME/sourced"')
    for words in (["list"], ["which"], ["doctor"], ["activate", "--shell", "bash"]):
        assert machine.run(*words, "--deadline=50", cwd=app).returncode == 0
    activation = json.loads(machine.run("activate", "--json", cwd=app).stdout)
    assert activation["assignments"] == {"A": "$(: > $HOME/expanded)"}
    assert list(machine.home.iterdir()) == []
    assert machine.run("run", *SHOW, cwd=app).returncode == 0
    assert {each.name for each in machine.home.iterdir()} == {"expanded", "sourced"}


def test_a_value_that_the_shell_cannot_parse_stops_the_command(machine):
    app = pixi_project(machine.workspace, '[activation.env]\nA = "${"')
    done = machine.run("run", *SHOW, cwd=app)
    assert (done.returncode != 0, done.stdout) == (True, "")


@saved_variously
def test_constants_in_a_pyproject_need_no_wrapper(tmp_path, save):
    text = '[project]\nname = "lib"\n[tool.pixi.workspace]\n[tool.pixi.activation.env]\nA = "b"\n'
    app = write(tmp_path / "app/pyproject.toml", save(text)).parent
    conda_environment(app / ".pixi/envs/default")
    activation = activation_of(app, tmp_path)
    assert (activation.variables["A"], activation.variables["PIXI_PROJECT_NAME"]) == ("b", "lib")
    assert (activation.wrapper, activation.assignments, activation.warnings) == ((), {}, ())


@pytest.mark.parametrize(
    ("manifest", "platform", "cause"),
    [
        ('[activation]\nscripts = ["gone.sh"]', "linux", "gone.sh, which does not exist"),
        ('[activation.env]\n"a b" = "c"', "linux", "a b, which a shell cannot set"),
        ('[activation.env]\nA = "%B%"', "win32", "A, which only pixi can expand"),
        ("[activation", "linux", "pixi.toml: Expected"),
    ],
)
def test_what_is_left_out_is_named(tmp_path, manifest, platform, cause):
    app = pixi_project(tmp_path / "app", manifest)
    [warning] = activation_of(app, tmp_path, platform=platform).warnings
    assert cause in warning


def test_tables_of_the_wrong_shape_add_nothing(tmp_path):
    manifest = (
        "[activation]\nscripts = 1\nenv = [2]\n[target]\nunix = 3\n[environments]\ndefault = 4"
    )
    activation = activation_of(pixi_project(tmp_path / "app", manifest), tmp_path)
    assert (activation.wrapper, activation.scripts) == ((), ())


@pytest.mark.zoo
@pytest.mark.parametrize("name", ["default", "both", "bare"])
def test_run_sets_what_pixi_run_sets(zoo, machine, name):
    app = write(machine.workspace / "pixi.toml", "[workspace]" + MANIFEST).parent
    add_scripts(app)
    variables = {"PATH": "/usr/bin:/bin", "OUTER": "outer"}
    theirs = subprocess.run(
        [zoo.tool("pixi"), "run", "--environment", name, *SHOW],
        cwd=app,
        env=machine.variables | variables,
        capture_output=True,
        text=True,
    )
    assert theirs.returncode == 0, theirs.stderr
    ours = machine.run("run", "--env", app / ".pixi/envs" / name, *SHOW, variables=variables)
    added = rf"{re.escape(PIP_LAUNCHERS)}:|{re.escape(str(machine.cache / GUARDS))}/\w+:"
    assert seen_in(re.sub(added, "", ours.stdout)) == seen_in(theirs.stdout)
