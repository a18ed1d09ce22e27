import json
from pathlib import Path

import pytest

from pyroost.locators.search.resolve import resolve
from pyroost.locators.tools import pipenv
from tests.choosing.support import chosen
from tests.support.inprocess import call, context_for, identified
from tests.support.project_tools import (
    Scratch,
    listed,
    preference,
    saved_on_windows,
    short_hash,
    summary,
)
from tests.support.trees import link, script, venv, write
from tests.zoo.builder import OLD_PIPENV

CENTRAL = "home/.local/share/virtualenvs"


@pytest.fixture
def project(tmp_path):
    return write(tmp_path / "my (app)/Pipfile").parent


def central(folder, project):
    prefix = venv(folder / f"my__app_-{short_hash(project / 'Pipfile')}")
    write(prefix / ".project", str(project))
    return str(prefix)


@pytest.mark.parametrize(
    ("platform", "folder"),
    [("linux", CENTRAL), ("darwin", CENTRAL), ("win32", "home/.virtualenvs")],
)
def test_owner_is_known_without_a_workspace(tmp_path, project, platform, folder):
    prefix = central(tmp_path / folder, project)
    context = context_for(tmp_path, platform=platform)
    assert listed(context, "pipenv") == {prefix: ("pipenv", None, str(project))}


def test_pipenv_and_virtualenvwrapper_share_a_folder_without_confusion(tmp_path, project):
    ours, theirs = central(tmp_path / "envs", project), venv(tmp_path / "envs/work")
    write(theirs / ".project", f"{project}\n")
    context = context_for(tmp_path, variables={"WORKON_HOME": tmp_path / "envs"})
    assert listed(context, "pipenv") == {
        ours: ("pipenv", None, str(project)),
        str(theirs): ("virtualenvwrapper", "work", str(project)),
    }


def test_an_orphan_is_still_pipenvs(tmp_path):
    gone = tmp_path / "gone/my (app)"
    prefix = central(tmp_path / CENTRAL, gone)
    assert summary(identified(prefix, context_for(tmp_path))) == ("pipenv", None, str(gone))


def test_another_projects_environment_is_never_preferred(tmp_path, project):
    central(tmp_path / CENTRAL, tmp_path / "other/my (app)")
    choice = preference("pipenv", project, context_for(tmp_path))
    assert choice.path is None and "pyroost sync" in choice.reason


def test_central_beats_dot_venv_unless_told_otherwise(tmp_path, project):
    local, context = str(venv(project / ".venv")), context_for(tmp_path)
    assert preference("pipenv", project, context).path == local
    prefix = central(tmp_path / CENTRAL, project)
    assert preference("pipenv", project, context).path == prefix
    write(project / "Pipfile", saved_on_windows("[pipenv]\nvenv_in_project = true"))
    assert preference("pipenv", project, context).path == local
    context = context_for(tmp_path, variables={"PIPENV_VENV_IN_PROJECT": "0"})
    assert preference("pipenv", project, context).path == prefix


@pytest.mark.parametrize(
    ("line", "place"), [("e", f"{CENTRAL}/e"), ("./e", f"{CENTRAL}/e"), ("./e/", "my (app)/e")]
)
def test_a_dot_venv_file_holds_a_name_or_a_path(tmp_path, project, line, place):
    write(project / ".venv", saved_on_windows(line))
    prefix = venv(tmp_path / place)
    assert preference("pipenv", project, context_for(tmp_path)).path == str(prefix)


@pytest.mark.parametrize(("line", "is_made"), [("e", True), ("./e", True), ("./e", False)])
def test_a_pyproject_takes_one_part_for_a_path(tmp_path, line, is_made):
    project = write(tmp_path / "app/pyproject.toml", "[tool.pipenv]\n").parent
    write(project / ".venv", line)
    venv(tmp_path / CENTRAL / "e")
    prefix = str(venv(project / "e")) if is_made else None
    assert preference("pipenv", project, context_for(tmp_path)).path == prefix


@pytest.mark.parametrize("name", ["pylock.toml", "pylock.dev.toml"])
@pytest.mark.parametrize("creator", ["pipenv", "pdm"])
def test_a_pylock_says_whose_project_it_is(tmp_path, name, creator):
    project = write(tmp_path / "app/pyproject.toml", '[project]\nname = "a"\n[tool.uv]\n').parent
    write(project / name, saved_on_windows(f'created-by = "{creator}"\nlock-version = "1.0"'))
    prefix = venv(tmp_path / CENTRAL / f"app-{short_hash(project / 'pyproject.toml')}")
    write(prefix / ".project", str(project))
    venv(project / ".venv")
    expected = prefix if creator == "pipenv" else project / ".venv"
    assert chosen(project, tmp_path).environment.prefix == str(expected)


@pytest.mark.slow
@pytest.mark.parametrize("place", ["archive", "work"])
@pytest.mark.parametrize("manifest", ["Pipfile", "pyproject.toml"])
def test_a_project_that_moved_with_its_redirect_keeps_its_environment(machine, manifest, place):
    before = machine.workspace / "code/app"
    name = f"app-{short_hash(before / manifest)}"
    prefix = venv(machine.home / ".local/share/virtualenvs" / name)
    write(prefix / ".project", str(before))
    write(prefix / ".pipenv-redirect", "1:2:3")
    after = write(machine.workspace / place / "app" / manifest).parent
    write(after / ".venv", f"{prefix}\n")

    def report():
        words = ("list", "--json", "--deadline=50", machine.workspace)
        found = json.loads(machine.run(*words).stdout)
        [record] = [each for each in found["environments"] if each["prefix"] == str(prefix)]
        return record["kind"], record["project"], len(found["orphans"])

    assert report() == ("pipenv", str(after), 0)
    context = context_for(machine.folder, workspaces=[machine.workspace])
    assert call(resolve, str(prefix), "never", context).project == str(after)
    (after / ".venv").unlink()
    assert report() == ("pipenv", str(before), 1)


def test_dot_env_moves_the_environment_for_the_listing_too(tmp_path, project):
    write(project / ".env", saved_on_windows("BASE=${HOME}/work\nexport WORKON_HOME='${BASE}/e'"))
    prefix = central(tmp_path / "home/work/e", project)
    context = context_for(tmp_path, workspaces=[project])
    assert preference("pipenv", project, context).path == prefix
    assert listed(context, "pipenv") == {prefix: ("pipenv", None, str(project))}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("WORKON_HOME=${ELSEWHERE}/e", "$ELSEWHERE is not known"),
        ("A=secret\n" + "A=${A}${A}${A}${A}\n" * 40 + "WORKON_HOME=/e", "its value is too long"),
        ('PIPENV_VENV_IN_PROJECT="secret', "line 1 of"),
    ],
    ids=["unknown", "huge", "malformed"],
)
def test_what_dot_env_holds_is_named_if_unusable_and_never_shown(tmp_path, project, text, words):
    write(project / ".env", text)
    reason = chosen(project, tmp_path).reason
    assert words in reason and "secret" not in reason


def test_the_reason_says_that_pipenv_passes_over_a_missing_python(tmp_path, project):
    venv(project / ".venv", tmp_path / "removed/bin/python")
    selection = chosen(project, tmp_path)
    assert selection.environment.problem and "next on PATH" in selection.reason


@pytest.mark.zoo
@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize(
    ("pipenv", "file", "text"),
    [
        (OLD_PIPENV, "Pipfile", "[packages]\n"),
        ("pipenv", "Pipfile", "[packages]\n"),
        ("pipenv", "pyproject.toml", "[tool.pipenv]\nvenv_redirect = false\n"),
        ("pipenv", "pyproject.toml", "[tool.pipenv]\nvenv_in_project = true\n"),
    ],
    ids=["old", "Pipfile", "pyproject", "in project"],
)
def test_agrees_with_pipenv(zoo, tmp_path, pipenv, file, text, named):
    scratch = Scratch(zoo, tmp_path, WORKON_HOME=tmp_path / "moved")
    write(scratch.project / file, text)
    if named:
        write(scratch.project / ".venv", "chosen\n")
    scratch.run(pipenv, "run", "true")
    prefix = scratch.run(pipenv, "--venv")
    assert listed(scratch.context, "pipenv") == {prefix: ("pipenv", None, str(scratch.project))}
    assert preference("pipenv", scratch.project, scratch.context).path == prefix


@pytest.mark.slow
@pytest.mark.zoo
@pytest.mark.parametrize("pipenv", [OLD_PIPENV, "pipenv"])
def test_a_dot_venv_file_is_read_as_the_installed_pipenv_reads_it(zoo, tmp_path, pipenv):
    scratch = Scratch(zoo, tmp_path)
    scratch.path.insert(0, str(link(tmp_path / "bin/pipenv", zoo.tool(pipenv)).parent))
    write(scratch.project / "Pipfile", "[packages]\n")
    for prefix in (scratch.project / "e", tmp_path / CENTRAL / "e", tmp_path / CENTRAL / "f"):
        scratch.run("python", "-m", "venv", "--without-pip", prefix)
    for line in ("e", "./e", "f"):
        write(scratch.project / ".venv", line)
        choice = preference("pipenv", scratch.project, scratch.context)
        assert choice.path == scratch.run("pipenv", "--venv")
    write(scratch.project / ".venv", "./f")
    choice = preference("pipenv", scratch.project, scratch.context)
    assert choice.path == (str(tmp_path / CENTRAL / "f") if pipenv == OLD_PIPENV else None)


@pytest.mark.parametrize(("release", "is_inside"), [("2024.4.0", True), ("2026.14.2", False)])
def test_before_2026_a_dot_venv_beats_the_central_environment(tmp_path, release, is_inside):
    tool, project = tmp_path / "tool", tmp_path / "app"
    script(tool / "bin/pipenv", "")
    write(tool / f"lib/python3.12/site-packages/pipenv-{release}.dist-info/METADATA")
    write(project / "Pipfile")
    context = context_for(tmp_path, path=[tool / "bin"])
    central = call(pipenv.central_environment, str(project), context)
    for prefix in (project / ".venv", Path(central)):
        venv(prefix)
    place, _ = call(pipenv.location, str(project), context)
    assert place == (str(project / ".venv") if is_inside else central)
