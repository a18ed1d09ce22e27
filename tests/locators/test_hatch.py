import pytest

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
from tests.support.trees import venv, write

ENVS = PYPROJECT + "[tool.hatch.envs.default]\nskip-install = true\n"


@pytest.fixture
def project(tmp_path):
    return write(tmp_path / "App/pyproject.toml", ENVS).parent


@pytest.mark.parametrize(
    ("platform", "data"),
    [
        ("linux", ".local/share"),
        ("darwin", "Library/Application Support"),
        ("win32", "AppData/Local"),
    ],
)
def test_central_environments_are_named_and_linked(tmp_path, project, platform, data):
    digest = short_hash(project if platform == "linux" else str(project).casefold())
    folder = tmp_path / "home" / data / "hatch/env/virtual/my-project" / digest
    default, docs = venv(folder / "my-project", virtualenv="20"), venv(folder / "docs", uv="0.9")
    alone = context_for(tmp_path, platform=platform)
    assert listed(alone, "hatch")[str(default)] == ("hatch", "default", None)
    assert listed(context_for(tmp_path, workspaces=[project], platform=platform), "hatch") == {
        str(default): ("hatch", "default", str(project)),
        str(docs): ("hatch", "docs", str(project)),
    }
    assert preference("hatch", project, alone).path == str(default)


def test_an_explicit_path_is_known_without_a_workspace(tmp_path, project):
    text = '[envs.docs]\npath = ".venv"\n[envs.default]\npath = ".venv"'
    write(project / "hatch.toml", saved_on_windows(text))
    prefix, context = venv(project / ".venv", uv="0.9"), context_for(tmp_path)
    assert summary(identified(prefix, context)) == ("hatch", "default", str(project))
    assert preference("hatch", project, context).path == str(prefix)


def test_a_missing_default_names_the_command_unless_another_tool_locks(tmp_path, project):
    choice = preference("hatch", project, context_for(tmp_path))
    assert choice.path is None and "pyroost sync" in choice.reason
    write(project / "uv.lock")
    assert preference("hatch", project, context_for(tmp_path)) is None


def test_building_with_hatchling_is_not_using_hatch(tmp_path, project):
    write(project / "pyproject.toml", PYPROJECT + '[tool.hatch.version]\npath = "a.py"')
    assert preference("hatch", project, context_for(tmp_path)) is None


@pytest.mark.zoo
@pytest.mark.parametrize("case", ["variable", "flat", "no [project]"])
def test_agrees_with_hatch(zoo, tmp_path, case):
    text = ENVS.removeprefix(PYPROJECT) if case == "no [project]" else ENVS
    scratch = Scratch(zoo, tmp_path, text, HATCH_DATA_DIR=tmp_path / "moved")
    if case == "flat":
        write(tmp_path / "home/.config/hatch/config.toml", '[dirs.env]\nvirtual = ".envs"')
    scratch.run("hatch", "env", "create")
    prefix = scratch.run("hatch", "env", "find")
    assert preference("hatch", scratch.project, scratch.context).path == prefix
    assert listed(scratch.context, "hatch") == {prefix: ("hatch", "default", str(scratch.project))}
