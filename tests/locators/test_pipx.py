import pytest

from tests.support.inprocess import context_for, identified
from tests.support.project_tools import (
    Scratch,
    listed,
    wheel,
)
from tests.support.trees import venv, write


@pytest.mark.parametrize(
    ("platform", "home"),
    [
        ("linux", "home/.local/share/pipx"),
        ("linux", "home/.local/pipx"),
        ("linux", "root/opt/pipx"),
        ("darwin", "home/Library/Application Support/pipx"),
        ("win32", "home/AppData/Local/pipx/pipx"),
        ("win32", "home/pipx"),
    ],
)
def test_applications_and_the_shared_environment_are_named(tmp_path, platform, home):
    black, shared = (
        venv(tmp_path / home / "venvs/black", uv="0.9"),
        venv(tmp_path / home / "shared"),
    )
    write(black / "pipx_metadata.json", "not JSON")
    assert listed(context_for(tmp_path, platform=platform), "pipx") == {
        str(black): ("pipx", "black", None),
        str(shared): ("pipx", "shared", None),
    }


def test_any_other_folder_called_shared_is_not_pipxs(tmp_path):
    prefix = venv(tmp_path / "shared")
    assert identified(prefix, context_for(tmp_path)).kind == "venv"
    moved = context_for(tmp_path, variables={"PIPX_SHARED_LIBS": prefix})
    assert identified(prefix, moved).kind == "pipx"


@pytest.mark.zoo
def test_finds_what_pipx_installs(zoo, tmp_path):
    scratch = Scratch(zoo, tmp_path, PIPX_HOME=tmp_path / "moved")
    scratch.run("pipx", "install", wheel(tmp_path))
    expected = {str(tmp_path / "moved/venvs/hello"): ("pipx", "hello", None)}
    assert listed(scratch.context, "pipx") == expected
