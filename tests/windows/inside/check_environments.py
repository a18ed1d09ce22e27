import _winapi
import os
import shutil
import sys

import pytest

from pyroost.locators.search.registry import new_reader
from tests.support.inprocess import context_for, identified
from tests.support.trees import write
from tests.windows.inside.support import VERSION, installation, listed, python, venv


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    """A real venv, without the traces of where it was made, so that it can be copied."""
    prefix = venv(tmp_path_factory.mktemp("template") / "env")
    for script in prefix.glob("Scripts/activate*"):
        script.unlink()
    write(prefix / "pyvenv.cfg", f"home = {sys.base_prefix}\r\nversion = {VERSION}\r\n")
    return prefix


@pytest.mark.parametrize("tool", [("venv", "--without-pip"), ("virtualenv", "--no-seed")])
def test_a_real_environment_is_described_as_it_describes_itself_until_it_moves(tool, tmp_path):
    project = tmp_path / "ws/my app é"
    python("-m", *tool, project / ".venv")
    context = context_for(tmp_path, workspaces=[tmp_path / "ws"])
    [record] = listed(context).values()
    assert (record.kind, record.project, record.problem) == (tool[0], str(project), None)
    assert (record.version, record.arch) == (VERSION, "x86_64")
    assert record.base_executable == sys.executable
    said = python(
        "-c", "import sys; print(sys.prefix, sys.executable)", executable=record.executable
    )
    assert said == f"{record.prefix} {record.executable}"

    moved = project.rename(tmp_path / "ws/renamed")
    problem = identified(moved / ".venv", context).problem
    assert problem.code == "moved"
    assert str(project / ".venv") in problem.message


def test_any_spelling_of_a_path_gives_the_same_id(template, tmp_path):
    context, interpreter = context_for(tmp_path), str(template / "Scripts/python.exe")
    spellings = (template, interpreter, interpreter.upper(), interpreter.replace("\\", "/"))
    assert {identified(each, context).id for each in spellings} == {
        identified(template, context).id
    }


def test_a_file_that_another_program_has_locked_is_not_taken_for_missing(template):
    config, reader = str(template / "pyvenv.cfg"), new_reader()
    handle = _winapi.CreateFile(config, _winapi.GENERIC_READ, 0, 0, _winapi.OPEN_EXISTING, 0, 0)
    try:
        assert reader.text(config) is None
    finally:
        _winapi.CloseHandle(handle)
    assert list(reader.notes.undecided) == [config]
    assert not reader.forbidden


def test_a_bin_folder_does_not_hide_scripts(template, tmp_path):
    prefix = shutil.copytree(template, tmp_path / "env")
    write(prefix / "bin/tool")
    record = identified(prefix, context_for(tmp_path))
    assert (record.executable, record.problem) == (str(prefix / "Scripts/python.exe"), None)


def test_a_venv_made_by_another_venv_has_the_same_base(template, tmp_path):
    prefix = tmp_path / "env"
    python("-m", "venv", "--without-pip", prefix, executable=template / "Scripts/python.exe")
    record = identified(prefix, context_for(tmp_path))
    assert (record.base_executable, record.problem) == (sys.executable, None)


def test_a_venv_follows_its_base_and_says_when_that_is_gone(template, tmp_path):
    base, prefix = installation(tmp_path / "base"), shutil.copytree(template, tmp_path / "env")
    write(prefix / "pyvenv.cfg", f"home = {base.parent}\r\nversion = 3.11.0\r\n")
    assert identified(prefix, context_for(tmp_path)).version == VERSION
    shutil.rmtree(base.parent)
    record = identified(prefix, context_for(tmp_path))
    assert (record.problem.code, record.base_executable) == ("base-missing", str(base))


@pytest.mark.parametrize(
    ("kind", "place", "mark"),
    [
        ("virtualenvwrapper", "Envs/app", None),
        ("poetry", "AppData/Local/pypoetry/Cache/virtualenvs/app-AbCd1234-py3.11", None),
        ("pipenv", ".virtualenvs/app-AbCd1234", ".project"),
        ("pdm", "AppData/Local/pdm/pdm/venvs/app-AbCd1234-3.11", None),
        ("hatch", "AppData/Local/hatch/env/virtual/app/AbCd1234/app", None),
        ("pipx", "pipx/venvs/black", "pipx_metadata.json"),
        ("uv-tool", "AppData/Roaming/uv/tools/ruff", "uv-receipt.toml"),
    ],
)
def test_each_tool_is_found_in_its_windows_folder(kind, place, mark, template, tmp_path):
    prefix = shutil.copytree(template, tmp_path / "home" / place)
    with open(prefix / "pyvenv.cfg", "a") as config:
        config.write("virtualenv = 20.26.6\n")
    if mark:
        project = write(tmp_path / "app/Pipfile").parent
        write(prefix / mark, {".project": str(project), "pipx_metadata.json": "{}"}.get(mark, ""))
    [record] = listed(context_for(tmp_path)).values()
    assert (record.kind, record.version, record.problem) == (kind, VERSION, None)
    assert record.executable == str(prefix / "Scripts/python.exe")


def test_a_real_conda_environment_keeps_its_python_in_the_prefix(tmp_path):
    context = context_for(tmp_path, variables={"CONDA_PREFIX": sys.base_prefix})
    record = listed(context, "conda")[sys.base_prefix]
    assert (record.kind, record.executable, record.version) == ("conda", sys.executable, VERSION)


def test_a_drive_that_does_not_exist_costs_nothing(template, tmp_path):
    assert not os.path.exists("Q:\\")
    context = context_for(tmp_path, path=["Q:\\python", template / "Scripts"])
    assert list(listed(context)) == [str(template)]
