import pytest

from tests.support.inprocess import by_prefix, context_for, found
from tests.support.project_tools import (
    PYPROJECT,
    listed,
    preference,
    summary,
)
from tests.support.trees import installation, venv, write

PREFERRING = ("poetry", "pipenv", "pdm", "hatch", "uv")
MANAGERS = (*PREFERRING, "pipx", "tox", "nox")
SETTINGS = {
    "app/pyproject.toml": [
        *("project", "project.name", "project.requires-python", "tool", "tool.poetry.name"),
        *("tool.poetry.dependencies.python", "tool.pdm", "tool.hatch.envs", "tool.tox.work_dir"),
        *("tool.hatch.envs.default", "tool.hatch.envs.default.path", "tool.uv.cache-dir"),
        *("tool.hatch.envs.default.type", "tool.uv.workspace", "tool.uv.workspace.members"),
    ],
    "app/poetry.toml": ["virtualenvs", "virtualenvs.path", "virtualenvs.in-project", "cache-dir"],
    "app/Pipfile": ["pipenv", "pipenv.venv_in_project"],
    "home/.config/pypoetry/config.toml": ["data-dir", "python.installation-dir"],
    "home/.config/pdm/config.toml": ["venv", "venv.location", "python.install_root"],
    "home/.config/hatch/config.toml": ["dirs", "dirs.data", "dirs.env", "dirs.env.virtual"],
    "home/.config/uv/uv.toml": ["cache-dir"],
}


@pytest.mark.parametrize("value", ["1", "true", '""', r'"/a\u0000b"', '[1, "["]', "{a = 1}", "["])
def test_settings_of_any_shape_hide_nothing(tmp_path, value):
    project = tmp_path / "app"
    prefix = str(venv(project / ".venv", virtualenv="20"))
    for name in ("poetry.lock", "pdm.lock", "uv.lock", "job.py", "Pipfile"):
        write(project / name)
    context = context_for(tmp_path, workspaces=[project])
    for file, keys in SETTINGS.items():
        for key in keys:
            write(tmp_path / file, f"{key} = {value}")
            assert prefix in by_prefix(found(context, [*MANAGERS, "workspace"])), key
            choices = [preference(tool, project, context) for tool in PREFERRING]
            assert prefix in [choice.path for choice in choices if choice], key
        write(tmp_path / file, PYPROJECT)


@pytest.mark.parametrize("tool", PREFERRING)
def test_a_plain_project_uses_no_tool(tmp_path, tool):
    project = write(tmp_path / "app/pyproject.toml", PYPROJECT).parent
    venv(project / ".venv")
    assert preference(tool, project, context_for(tmp_path)) is None


@pytest.mark.parametrize(
    ("tool", "place"),
    [
        ("poetry", "pypoetry/python/cpython@3.12.1"),
        ("poetry", "pypoetry/python/cpython@3.12.1t/install"),
        ("pdm", "pdm/python/cpython@3.12.1"),
        ("hatch", "hatch/pythons/3.12/python"),
        ("hatch", "hatch/env/virtual/.pythons/3.12/python"),
    ],
)
def test_pythons_that_a_tool_installs_are_its_own(tmp_path, tool, place):
    prefix = tmp_path / "home/.local/share" / place
    installation(prefix)
    if tool == "hatch":
        write(prefix.parent / "hatch-dist.json", "{}")
    assert listed(context_for(tmp_path), tool) == {str(prefix): (f"{tool}-python", None, None)}


@pytest.mark.zoo
def test_every_zoo_environment_of_these_tools_is_right(zoo):
    records = by_prefix(found(zoo.context(), [*MANAGERS, "workspace"]))
    truths = [each for each in zoo.environments.values() if each["tool"] in MANAGERS]
    assert {truth["tool"] for truth in truths} == set(MANAGERS)
    for truth in truths:
        record = records[truth["prefix"]]
        expected = tuple(truth[key] for key in ("kind", "name", "project", "tool"))
        assert (*summary(record), record.tool.name) == expected
