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
)
from tests.support.trees import installation, venv, write


@pytest.fixture
def project(tmp_path):
    write(tmp_path / "app/pdm.lock")
    return write(tmp_path / "app/pyproject.toml", PYPROJECT).parent


@pytest.mark.parametrize(
    ("platform", "data"),
    [
        ("linux", ".local/share/pdm"),
        ("darwin", "Library/Application Support/pdm"),
        ("win32", "AppData/Local/pdm/pdm"),
    ],
)
def test_central_environment_is_linked(tmp_path, project, platform, data):
    prefix = venv(tmp_path / "home" / data / f"venvs/app-{short_hash(project, 'md5')}-3.12")
    context = context_for(tmp_path, workspaces=[project], platform=platform)
    assert listed(context, "pdm") == {str(prefix): ("pdm", None, str(project))}


def test_only_the_first_in_project_environment_is_pdms(tmp_path, project):
    first, second, context = venv(project / "venv"), venv(project / "env"), context_for(tmp_path)
    assert [identified(each, context).kind for each in (first, second)] == ["pdm", "venv"]
    assert preference("pdm", project, context).path == str(first)


@pytest.mark.parametrize(("version", "kept"), [("3.12.1", True), ("3.7.1", False)])
def test_saved_interpreter_wins_if_it_suits_the_project(tmp_path, project, version, kept):
    local, saved = venv(project / ".venv"), installation(tmp_path / "py", version)
    write(project / ".pdm-python", saved_on_windows(str(saved)))
    assert preference("pdm", project, context_for(tmp_path)).path == str(saved if kept else local)


def test_a_deleted_selection_names_the_command(tmp_path, project):
    write(project / ".pdm-python", str(tmp_path / "gone/bin/python"))
    choice = preference("pdm", project, context_for(tmp_path))
    assert choice.path is None and "pdm use" in choice.reason


def test_building_with_pdm_backend_is_not_using_pdm(tmp_path):
    write(tmp_path / "lib/pyproject.toml", PYPROJECT + "[tool.pdm.build]\nincludes = []")
    assert preference("pdm", tmp_path / "lib", context_for(tmp_path)) is None


def test_of_several_central_environments_the_reason_admits_a_guess(tmp_path, project):
    for name in ("a", "b"):
        venv(tmp_path / f"home/.local/share/pdm/venvs/app-{short_hash(project, 'md5')}-{name}")
    assert "one of 2 that PDM might take" in chosen(project, tmp_path).reason


def test_a_location_that_is_no_path_is_named(tmp_path, project):
    write(tmp_path / "home/.config/pdm/config.toml", "venv.location = true")
    assert "PDM's venv.location: True is not a path" in chosen(project, tmp_path).reason


@pytest.mark.slow
@pytest.mark.zoo
def test_agrees_with_pdm(zoo, tmp_path):
    text = f'[venv]\nlocation = "{tmp_path}/moved"\nin_project = false\n'
    scratch = Scratch(zoo, tmp_path, PDM_CONFIG_FILE=write(tmp_path / "settings.toml", text))
    scratch.run("pdm", "venv", "create", "--name", "extra")
    (prefix,) = (tmp_path / "moved").iterdir()
    before = preference("pdm", scratch.project, scratch.context).path
    python = scratch.run("pdm", "info", "--python")
    assert python == f"{before}/bin/python"
    assert preference("pdm", scratch.project, scratch.context).path == python
    assert listed(scratch.context, "pdm") == {str(prefix): ("pdm", None, str(scratch.project))}
