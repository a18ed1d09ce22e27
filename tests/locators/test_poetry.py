import pytest

from tests.choosing.support import chosen
from tests.support.inprocess import context_for, identified
from tests.support.project_tools import (
    PYPROJECT,
    Scratch,
    listed,
    preference,
    saved_on_windows,
    short_hash,
    summary,
)
from tests.support.trees import installation, venv, write

CENTRAL = "home/.cache/pypoetry/virtualenvs"


@pytest.fixture
def project(tmp_path):
    write(tmp_path / "app/poetry.lock")
    return write(tmp_path / "app/pyproject.toml", PYPROJECT).parent


def central(folder, project, series="3.12", **config):
    return str(venv(folder / f"my-project-{short_hash(project)}-py{series}", **config))


def test_environment_is_poetrys_alone_and_linked_by_a_workspace(tmp_path, project):
    prefix = central(tmp_path / CENTRAL, project)
    other = central(tmp_path / CENTRAL, tmp_path / "clone")
    assert listed(context_for(tmp_path), "poetry")[prefix] == ("poetry", None, None)
    assert listed(context_for(tmp_path, workspaces=[project]), "poetry") == {
        prefix: ("poetry", None, str(project)),
        other: ("poetry", None, None),
    }


@pytest.mark.parametrize(
    ("platform", "folder"),
    [
        ("darwin", "home/Library/Caches/pypoetry/virtualenvs"),
        ("win32", "home/AppData/Local/pypoetry/Cache/virtualenvs"),
    ],
)
def test_each_systems_folder_is_searched(tmp_path, project, platform, folder):
    prefix = central(tmp_path / folder, project)
    assert listed(context_for(tmp_path, platform=platform), "poetry")[prefix][0] == "poetry"


def test_settings_saved_on_windows_move_the_folder(tmp_path, project):
    text = 'cache-dir = "~/c"\n[virtualenvs]\npath = "{cache-dir}/e"'
    write(tmp_path / "home/.config/pypoetry/config.toml", saved_on_windows(text))
    prefix = central(tmp_path / "home/c/e", project)
    assert listed(context_for(tmp_path), "poetry") == {prefix: ("poetry", None, None)}


def test_a_name_that_only_looks_hashed_is_not_poetrys(tmp_path):
    prefix = venv(tmp_path / "my-analysis-py3.12", virtualenv="20")
    assert identified(prefix, context_for(tmp_path)).kind == "virtualenv"


def test_a_project_that_moved_to_uv_is_not_poetrys(tmp_path, project):
    write(project / "uv.lock")
    assert identified(venv(project / ".venv", uv="0.9"), context_for(tmp_path)).kind == "uv"


def test_dot_venv_wins_unless_in_project_is_false(tmp_path, project):
    prefix, local = central(tmp_path / CENTRAL, project), venv(project / ".venv")
    context = context_for(tmp_path)
    assert preference("poetry", project, context).path == str(local)
    assert summary(identified(local, context)) == ("poetry", None, str(project))
    write(project / "poetry.toml", "virtualenvs.in-project = false")
    assert preference("poetry", project, context).path == prefix
    assert identified(local, context).kind == "venv"


def test_env_use_beats_the_active_environment_which_beats_the_rest(tmp_path, project):
    old = central(tmp_path / CENTRAL, project, "3.9")
    central(tmp_path / CENTRAL, project, "3.12")
    context = context_for(tmp_path, variables={"VIRTUAL_ENV": tmp_path / "active"})
    assert preference("poetry", project, context).path == str(tmp_path / "active")
    write(tmp_path / CENTRAL / "envs.toml", f'[my-project-{short_hash(project)}]\nminor = "3.9"')
    assert preference("poetry", project, context).path == old


@pytest.mark.parametrize(
    ("current", "expected"), [("3.9.1", "3.9"), ("3.7.1", "3.12"), ("3.13.0", None)]
)
def test_the_python_on_path_decides_unless_it_is_unfit(tmp_path, project, current, expected):
    made = {series: central(tmp_path / CENTRAL, project, series) for series in ("3.9", "3.12")}
    path = [installation(tmp_path / each, each).parent for each in (current, "3.9.5", "3.12.1")]
    choice = preference("poetry", project, context_for(tmp_path, path=path))
    assert choice.path == made.get(expected)


def test_a_python_of_unknown_version_makes_the_choice_a_stated_guess(tmp_path, project):
    central(tmp_path / CENTRAL, project, "3.9")
    newest = central(tmp_path / CENTRAL, project, "3.12")
    choice = preference("poetry", project, context_for(tmp_path))
    assert choice.path == newest and "whose version is unknown" in choice.reason


@pytest.mark.parametrize(
    ("constraint", "allowed"),
    [
        *[(each, True) for each in ("^3.8", "~3.12", ">= 3.9 <4", "3.12.*", "~2.7 || ^3.5", "*")],
        *[(each, False) for each in ("^3.13", "~3.11", "3.12", ">=3.8,!=3.12.*", "<3.12 | >3.13")],
    ],
)
def test_the_reason_says_when_poetry_would_refuse_the_python(
    tmp_path, project, constraint, allowed
):
    write(project / "pyproject.toml", f'[tool.poetry.dependencies]\npython = "{constraint}"')
    prefix = venv(project / ".venv", installation(tmp_path / "py", "3.12.1"), "3.12.1")
    selection = chosen(project, tmp_path)
    assert selection.environment.prefix == str(prefix)
    assert ("Poetry would not use it" not in selection.reason) == allowed


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("path = 7", "virtualenvs.path: 7 is not a path"),
        ('path = "{python.installation-dir}/e"', "it refers to {python.installation-dir}"),
        ("create = false", "the Python that it is installed with, which was not found"),
    ],
)
def test_a_setting_that_cannot_be_followed_is_named(tmp_path, project, setting, words):
    write(project / "poetry.toml", f"[virtualenvs]\n{setting}")
    assert words in chosen(project, tmp_path).reason


def test_a_dot_venv_is_poetrys_before_there_is_a_lock_file(tmp_path):
    write(tmp_path / "new/pyproject.toml", '[tool.poetry]\nname = "new"')
    prefix = venv(tmp_path / "new/.venv", virtualenv="21")
    assert identified(prefix, context_for(tmp_path)).kind == "poetry"


def test_without_an_environment_the_reason_names_the_command(tmp_path, project):
    choice = preference("poetry", project, context_for(tmp_path))
    assert choice.path is None and "pyroost sync" in choice.reason


@pytest.mark.zoo
@pytest.mark.parametrize("moved_by", ["variable", "poetry.toml"])
def test_agrees_with_poetry(zoo, tmp_path, moved_by):
    scratch = Scratch(zoo, tmp_path, PYPROJECT + "[tool.poetry]\npackage-mode = false\n")
    if moved_by == "variable":
        scratch.variables["POETRY_CACHE_DIR"] = str(tmp_path / "moved")
        scratch.run("poetry", "run", "true")
    else:
        write(scratch.project / "poetry.toml", f'virtualenvs.path = "{tmp_path}/moved"')
        scratch.run("poetry", "env", "use", zoo.environments["pyenv-3.11"]["executable"])
    prefix = scratch.run("poetry", "env", "info", "--path")
    assert prefix.startswith(str(tmp_path / "moved"))
    assert listed(scratch.context, "poetry") == {prefix: ("poetry", None, str(scratch.project))}
    assert preference("poetry", scratch.project, scratch.context).path == prefix
