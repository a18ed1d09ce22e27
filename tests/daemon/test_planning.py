"""The daemon plans and diagnoses, and what it remembers for that is never out of date."""

import json
import shutil
import subprocess

import pytest

from tests.changing.support import package
from tests.choosing.support import real_venv
from tests.support.machine import eventually
from tests.support.trees import conda_environment, link, script, venv, write

pytestmark = pytest.mark.slow


@pytest.fixture
def app(machine, daemon):
    write(machine.home / ".config/pyroost/config.toml", f'roots = ["{machine.workspace}"]')
    write(machine.workspace / "other/pyproject.toml", '[project]\nname = "other"\n')
    return venv(machine.workspace / "app/.venv", **{"include-system-site-packages": "false"})


def settled(machine, *words):
    """The JSON of a command that has been asked before, so that the daemon may remember it."""
    answers = [machine.run(*words, "--json", "-v") for _ in range(2)]
    assert all("working alone" not in done.stderr for done in answers)
    return json.loads(answers[-1].stdout)


def test_the_commands_own_process_applies_the_daemons_plan_and_does_not_search(machine, app):
    done = machine.run("rm", app, "--yes", "-v")
    assert done.returncode == 0 and not app.exists()
    assert "working alone: the daemon has planned it" in done.stderr
    assert "workspace" not in done.stderr.partition("working alone")[2]
    assert machine.run("undo", "--yes").returncode == 0 and app.exists()


def test_the_daemon_finds_the_name_that_use_stores(machine, app):
    done = machine.run("use", "app", "--yes", "-v", cwd=machine.workspace / "other")
    assert done.returncode == 0 and "the daemon has planned it" in done.stderr
    assert machine.run("which", machine.workspace / "other").stdout == f"{app}/bin/python\n"


def test_the_daemon_answers_a_sync_only_if_nothing_is_to_be_written(machine, daemon):
    project = machine.workspace / "shop"
    write(project / "requirements.txt", "six\n")
    (site,) = real_venv(project / ".venv").glob("lib/*/site-packages")
    write(site / "six-1.dist-info/METADATA", "Name: six\nVersion: 1\n")

    def sync():
        done = machine.run("sync", "-v", cwd=project)
        return done.returncode, "it is up to date" in done.stdout, "working alone" in done.stderr

    assert sync() == (0, True, True)  # the project has yet to be allowed to the hook
    assert sync() == (0, True, False)
    write(project / "requirements.txt", "--no-index\nseven\n")
    assert sync() == (1, False, True)


def test_a_plan_of_the_daemons_is_refused_once_it_no_longer_holds(machine, app, spawn):
    pty = pytest.importorskip("pty")
    ours, theirs = pty.openpty()
    with open(ours, "r+b", buffering=0) as terminal, open(theirs, "rb") as other_end:
        process = spawn("rm", app, stdin=other_end, stderr=other_end, stdout=subprocess.PIPE)
        assert eventually(lambda: b"Go ahead" in terminal.read(1000), 60)
        write(app / "notes.txt")
        terminal.write(b"y\n")
        assert process.wait(60) == 1
    assert (app / "notes.txt").exists()


def test_the_guards_of_rm_see_what_has_come_to_depend_on_it(machine, app):
    def reason():
        return settled(machine, "rm", app, "--dry-run")["changes"][0]["reason"] or ""

    assert reason() == ""
    redirect = link(machine.workspace / "other/.venv", app)
    assert "other projects use it too" in reason()
    redirect.unlink()
    assert reason() == ""
    venv(machine.workspace / "other/env", app / "bin/python")
    assert "other environments need its Python" in reason()


def test_remembered_packages_follow_installs_and_removals(machine, app):
    def answers():
        found = settled(machine, "list", "--has", "six")["environments"]
        names = [each["name"] for each in settled(machine, "packages", app)["packages"]]
        return [each["prefix"] for each in machine.own(found)], names

    assert answers() == ([], [])
    package(app, "six")
    assert answers() == ([str(app)], ["six"])
    shutil.rmtree(next(app.glob("lib/*/site-packages/six-*")))
    assert answers() == ([], [])


def test_run_follows_the_programs_that_come_and_go(machine, app):
    def statuses():
        return {machine.run("run", "--env", app, "--", "tool").returncode for _ in range(2)}

    outside = script(machine.bin / "tool", "exit 5")
    assert statuses() == {5}
    script(outside, "", shebang=venv(machine.workspace / "other/.venv") / "bin/python")
    assert statuses() == {126}
    own = script(app / "bin/tool", "exit 7")
    assert statuses() == {7}
    own.chmod(0o644)
    assert statuses() == {126}


def test_the_global_scope_does_not_depend_on_whether_the_roots_were_searched(machine, app):
    conda = conda_environment(machine.workspace / "miniconda")
    write(conda / "condabin/conda")
    (conda / "envs").mkdir()

    def bases(*folders):
        found = machine.report("--scope", "global", *folders)[0]["environments"]
        return [each["prefix"] for each in machine.own(found)]

    assert str(conda) in [each["prefix"] for each in machine.report()[0]["environments"]]
    assert bases() == []
    assert bases(machine.workspace) == [str(conda)]
