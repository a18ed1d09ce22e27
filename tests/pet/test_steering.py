"""The editor ends up with what ``which`` says. ``Editor`` models version 1.37 of the extension."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import pyroost
from pyroost.actors.caller import starting_now
from pyroost.actors.runtime import open_runtime
from pyroost.locators.model.versions import version_key
from pyroost.pet import finder
from pyroost.pet.finder import Configuration
from tests.support.trees import conda_environment, installation, link, script, venv, write

pytestmark = pytest.mark.slow

VENV_KINDS = ("Venv", "Uv", "UvWorkspace", "VirtualEnv", "VirtualEnvWrapper")


class Editor:
    def __init__(self, server, *projects):
        self.server = server
        self.projects = sorted(map(str, projects), key=len, reverse=True)
        self.remembered = {}
        server.call("configure", workspaceDirectories=self.projects)

    def load(self):
        """The path of each project's environment, as after reloading the window."""
        self.records = self.server.refresh()
        venvs = [record for record in self.records if record["kind"] in VENV_KINDS]
        venvs.sort(key=lambda r: (not r["error"], version_key(r["version"])), reverse=True)
        self.paths = [r["prefix"] if r["error"] else r["executable"] for r in venvs]
        for project in self.projects:
            path = self.remembered.get(project)
            if path and os.path.exists(path):
                path = self.server.call("resolve", executable=path)["executable"]
            else:
                path = next((each for each in self.paths if self.owner(each) == project), None)
            assert path is None or path in self.paths
            self.remembered[project] = path
        return self.remembered

    def owner(self, path):
        return next((each for each in self.projects if path.startswith(each + "/")), None)

    def prefix(self, project):
        path = self.load()[str(project)]
        return path and Path(path).parent.parent.resolve()


@pytest.fixture
def make(machine):
    bases = {v: installation(machine.folder / v, v) for v in ("3.11.7", "3.13.0")}
    return lambda prefix, version="3.11.7": venv(prefix, bases[version], version)


@pytest.fixture
def project(machine):
    write(machine.workspace / "pyproject.toml", '[project]\nname = "app"\nversion = "1"\n')
    return machine.workspace


def test_newer_environments_lose_to_the_choice_but_can_be_picked(start_server, project, make):
    chosen = make(project / ".venv")
    others = [make(project / each, "3.13.0") for each in (".tox/py313", ".nox/a", "demo/.venv")]
    editor = Editor(start_server(), project)
    assert editor.load() == {str(project): f"{chosen}/bin/python"}
    for other in others:
        (path,) = [each for each in editor.paths if Path(each).parent.parent == other]
        editor.remembered[str(project)] = path
        assert editor.prefix(project) == other


@pytest.mark.parametrize("through_link", [False, True])
def test_an_editor_that_remembers_follows_each_change(
    machine, start_server, project, make, through_link
):
    opened = link(machine.folder / "a/b/opened", project) if through_link else project
    editor = Editor(start_server(), opened)
    only = make(project / "venv")
    assert editor.prefix(opened) == only
    conda = conda_environment(machine.folder / "conda/envs/data")
    inside, outside = make(project / "envs/b", "3.13.0"), make(machine.folder / "far")
    for target in (inside, outside, conda, only):
        write(project / ".venv", f"{target}\n")
        assert editor.prefix(opened) == target
        kinds = [r["kind"] for r in editor.records if Path(r["prefix"]).resolve() == target]
        assert sorted(kinds) == (["Conda", "Venv"] if target == conda else ["Venv"])


def test_a_marked_path_starts_the_environment_that_was_used(machine, start_server, project):
    far = machine.folder / "far"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", far], check=True)
    assert machine.run("use", far, cwd=project).returncode == 0
    opened = link(machine.folder / "a/b/opened", project)
    python = Editor(start_server(), opened).load()[str(opened)]
    prefix = subprocess.check_output([python, "-c", "import sys; print(sys.prefix)"], text=True)
    assert Path(prefix.strip()).resolve() == far


def test_each_project_gets_its_own_though_they_nest_or_share(machine, start_server, project, make):
    shared, own = make(project / ".venv"), make(project / "own/.venv", "3.13.0")
    make(project / "docs/.tox/py313", "3.13.0")
    other = write(machine.folder / "other/.venv", str(shared)).parent
    write(project / "docs/.venv", "../.venv")
    expected = {project: shared, own.parent: own, project / "docs": shared, other: shared}
    editor = Editor(start_server(), *expected)
    assert {each: editor.prefix(each) for each in expected} == expected


def test_a_pinned_installation_is_taken(machine, start_server, project):
    python = installation(machine.folder / "pinned", "3.9.2")
    write(project / ".python-version", "3.9\n")
    editor = Editor(start_server(PATH=str(python.parent)), project)
    assert editor.prefix(project) == machine.folder / "pinned"


def test_nothing_stands_in_for_a_choice_that_is_missing_or_broken(start_server, project, make):
    make(project / ".tox/py313", "3.13.0")
    write(project / ".venv", "envs/a")
    editor = Editor(start_server(), project)
    assert editor.prefix(project) is None
    (make(project / "envs/a") / "bin/python").unlink()
    assert Path(editor.load()[str(project)]) == project / "envs/a"


def test_a_marked_path_runs_nothing_before_the_workspaces_are_named(start_server, project):
    own = script(project / "tools/bin/python", ': > "$0.ran"')
    venv(project / "venv", own, None)
    record = start_server().call("resolve", executable=f"{project}/././venv/bin/python")
    assert record["version"] is None and not own.with_suffix(".ran").exists()


@pytest.mark.parametrize("variable", ["PYROOST_PET_PLAIN", "PYROOST_INSIDE_FINDER"])
def test_steering_can_be_turned_off(machine, start_server, project, make, variable):
    made = [make(project / ".tox/py313"), make(project / "venv")]
    editor = Editor(start_server(**{variable: "1"}), project)
    editor.load()
    assert sorted(editor.paths) == [f"{prefix}/bin/python" for prefix in made]


async def test_a_machine_too_busy_for_the_first_wait_is_still_steered(
    machine, project, make, monkeypatch
):
    monkeypatch.setattr(os, "environ", machine.variables)
    monkeypatch.setattr(finder, "SETUP_TIMEOUT", 0.0)
    make(project / "venv")
    async with open_runtime() as runtime:
        drop_in, deadline = finder.DropIn(runtime), starting_now(50)
        await drop_in.configure(Configuration(workspace_directories=(str(project),)), deadline)
        found = await drop_in.search(deadline, everywhere=True, steer=True)
    paths = {record.executable for record in found.environments if record.project == str(project)}
    assert paths == {f"{project}/././venv/bin/python"}


@pytest.mark.zoo
async def test_each_project_of_the_zoo_gets_what_which_says(zoo, start_server):
    taken = Editor(start_server(**zoo.variables), *zoo.workspaces).load()
    differing = []
    async with pyroost.open_roost(variables=zoo.variables) as roost:
        for folder, path in taken.items():
            chosen = (await roost.which(folder, deadline=50)).environment
            prefix = path and os.path.realpath(path.removesuffix("/bin/python"))
            if prefix != chosen.prefix:
                differing.append(os.path.basename(folder))
    # Nothing in these folders says that they are projects, so they are not steered.
    assert sorted(differing) == ["uv-script", "venv-nested", "virtualenvwrapper"]
