"""What scripts, CI and coding agents read in place of prose."""

import json
import shlex

import pytest

from pyroost.features.which import ChoiceRequest, choose
from tests.choosing.support import project, real_venv
from tests.support.inprocess import call, context_for
from tests.support.trees import installation, venv, write


@pytest.fixture
def app(tmp_path):
    return project(tmp_path / "my app")


@pytest.fixture
def which(tmp_path):
    python = installation(tmp_path / "python")

    def which(path, **variables):
        context = context_for(tmp_path, path=[python.parent], variables=variables)
        selection, _ = call(choose, context, ChoiceRequest(path=str(path)))
        return selection.source, selection.remedy and shlex.split(selection.remedy)

    return which


def test_the_source_is_what_decided(which, app, tmp_path):
    assert which(app) == ("default", None)
    write(app / ".python-version", "3")
    assert which(app) == ("version-file", None)
    venv(app / ".venv")
    assert which(app) == ("project", None)
    assert which(app, VIRTUAL_ENV=venv(tmp_path / "other")) == ("active", None)


def test_an_environment_that_the_tool_borrows_from_the_shell_is_active(which, app, tmp_path):
    project(app, "[tool.poetry]")
    assert which(app, VIRTUAL_ENV=venv(tmp_path / "other")) == ("active", None)
    assert which(app, VIRTUAL_ENV=venv(app / ".venv")) == ("project", None)


@pytest.mark.parametrize(
    ("file", "source"),
    [("requirements.txt", "default"), *((f, None) for f in ("uv.lock", "poetry.lock", "Pipfile"))],
)
def test_a_fresh_clone_is_to_be_synced_whatever_its_tool(which, app, file, source):
    write(app / file)
    assert which(write(app / "src/a.py")) == (source, ["pyroost", "sync", str(app)])


def test_a_projects_text_cannot_supply_the_remedy(which, app):
    write(app / ".venv", "nowhere: run `touch pwned`")
    assert which(app) == (None, None)


@pytest.mark.slow
def test_every_command_gives_the_remedy_that_mends_a_moved_environment(machine):
    real_venv(machine.home / "old/.venv")
    app = (machine.home / "old").rename(machine.home / "app")
    remedy = json.loads(machine.run("which", "--json", app).stdout)["remedy"]
    for words in (["which"], ["run", "--", "python", "-V"], ["doctor", "."]):
        done = machine.run(*words, cwd=app)
        assert f"run `{remedy}`" in done.stdout + done.stderr
    assert machine.run(*shlex.split(remedy)[1:], "--yes").returncode == 0
    assert json.loads(machine.run("which", "--json", app).stdout)["remedy"] is None


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "status", "code"),
    [
        ("packages nothing --json", 1, "no-such-environment"),
        ("rm nothing --json", 1, "no-such-environment"),
        ("list --json --depth x", 2, "usage"),
        ("daemon status --json", 1, "failed"),
    ],
)
def test_a_failure_is_json_too(machine, line, status, code):
    done = machine.run(*line.split())
    error = {"code": code, "message": done.stderr.removeprefix("pyroost: ").strip()}
    assert (done.returncode, json.loads(done.stdout)) == (status, {"schema": 1, "error": error})


def test_another_programs_json_option_is_not_ours(machine):
    done = machine.run("run", "--deadline", "x", "--", "tool", "--json")
    assert (done.returncode, done.stdout) == (2, "")


@pytest.mark.slow
def test_check_fails_only_if_something_is_listed(machine):
    site = venv(machine.workspace / ".venv") / "lib/python3.12/site-packages"
    write(site / "roostling-1.0.dist-info/METADATA", "Name: roostling\nVersion: 1.0\n")
    words = ("list", machine.workspace, "--scope", "project", "--check", "--has")
    assert [machine.run(*words, f"roostling{each}").returncode for each in ("<2", ">2")] == [1, 0]


@pytest.mark.slow
def test_activate_takes_a_name_unless_a_folder_here_has_it(machine):
    named = venv(machine.home / ".virtualenvs/science")
    inner = venv(machine.workspace / "science/.venv")
    for folder, prefix in ((machine.home, named), (machine.workspace, inner)):
        done = machine.run("activate", "science", "--json", cwd=folder)
        assert json.loads(done.stdout)["environment"]["prefix"] == str(prefix)


@pytest.mark.slow
def test_base_takes_a_name(machine):
    base = installation(machine.home / ".pyenv/versions/3.12.1")
    made = venv(machine.home / ".virtualenvs/made", base, "3.12.1")
    venv(machine.home / ".virtualenvs/other")
    report, _ = machine.report("--base", "3.12.1", "--deadline=60")
    assert [each["prefix"] for each in report["environments"]] == [str(made)]
