import pytest

from pyroost.locators.tools.uv.scripts import label, path_digest, script_environment
from pyroost.locators.tools.uv.settings import workspace_root
from tests.choosing.support import chosen
from tests.support.inprocess import call, context_for
from tests.support.project_tools import (
    PYPROJECT,
    Scratch,
    listed,
    preference,
    wheel,
)
from tests.support.trees import installation, link, venv, write

WORKSPACE = PYPROJECT + '[tool.uv.workspace]\nmembers = ["libs/*"]\nexclude = ["libs/out"]\n'
CACHE = "home/.cache/uv/environments-v2"
SCRIPT = "# /// script\n# dependencies = []\n# ///\n"


def member(root, place):
    text = PYPROJECT.replace("My_Project", place.rpartition("/")[2])
    return write(root / place / "pyproject.toml", text).parent


def test_a_venv_with_only_the_uv_key_is_uvs(tmp_path):
    prefix = venv(tmp_path / "app/.venv", version=None, uv="0.9")
    context = context_for(tmp_path, workspaces=[tmp_path / "app"])
    assert listed(context, "uv") == {str(prefix): ("uv", None, str(tmp_path / "app"))}


@pytest.mark.parametrize(
    ("platform", "state"),
    [
        ("linux", ".local/share/uv"),
        ("darwin", ".local/share/uv"),
        ("darwin", "Library/Application Support/uv"),
        ("win32", "AppData/Roaming/uv"),
        ("win32", "AppData/Roaming/uv/data"),
    ],
)
def test_a_tool_and_its_managed_python_are_two_records(tmp_path, platform, state):
    managed = tmp_path / "home" / state / "python/cpython-3.12.1-linux-x86_64-gnu"
    python = installation(managed)
    link(managed.with_name("cpython-3.12-linux-x86_64-gnu"), managed)
    tool = venv(tmp_path / "home" / state / "tools/ruff", python, "3.12.1", uv="0.9")
    write(tool / "uv-receipt.toml")
    assert listed(context_for(tmp_path, platform=platform), "uv") == {
        str(managed): ("uv-python", None, None),
        str(tool): ("uv-tool", "ruff", None),
    }


def test_members_share_the_roots_environment(tmp_path):
    root, context = write(tmp_path / "ws/pyproject.toml", WORKSPACE).parent, context_for(tmp_path)
    inside = member(root, "libs/a")
    assert "pyroost sync" in preference("uv", inside, context).reason
    prefix = venv(root / ".venv", uv="0.9")
    assert preference("uv", inside, context).path == str(prefix)
    assert call(workspace_root, str(inside), context) == str(root)
    for outside in ("libs/out", "other/b", "libs/a/nested", "libs/group/c"):
        assert call(workspace_root, str(member(root, outside)), context) is None
        assert preference("uv", root / outside, context) is None


def test_a_script_of_the_same_name_elsewhere_is_not_linked(tmp_path):
    script, namesake = write(tmp_path / "ws/b/My Job.py"), write(tmp_path / "ws/a/My Job.py")
    prefix = str(venv(tmp_path / CACHE / f"my-job-{path_digest(str(script))}", uv="0.9"))
    context = context_for(tmp_path, workspaces=[tmp_path / "ws"])
    assert listed(context, "uv") == {prefix: ("uv-script", None, str(script.parent))}
    assert call(script_environment, str(script), context) == prefix
    assert call(script_environment, str(namesake), context) is None


@pytest.mark.parametrize(("name", "expected"), [("A__b.c!", "a-b-c"), ("é", ""), ("_x", "-x")])
def test_labels_keep_only_letters_and_digits(name, expected):
    assert label(name) == expected


def test_a_link_to_another_projects_central_environment_gives_no_ownership(tmp_path):
    prefix = venv(tmp_path / CACHE / "mine-cp3.12.1-0123456789abcdef", uv="0.9")
    for name in ("mine", "borrower"):
        write(member(tmp_path, f"ws/{name}") / "uv.lock")
        link(tmp_path / "ws" / name / ".venv", prefix)
    context = context_for(tmp_path, workspaces=[tmp_path / "ws"])
    assert listed(context, "uv") == {str(prefix): ("uv", None, str(tmp_path / "ws/mine"))}


def test_a_global_pin_has_no_say_in_another_tools_project(tmp_path):
    write(tmp_path / "home/.config/uv/.python-version", "3.8")
    project = write(tmp_path / "app/Pipfile").parent
    prefix = venv(project / ".venv")
    selection = chosen(project, tmp_path)
    assert selection.environment.prefix == str(prefix) and "uv" not in selection.reason.split()


def test_a_python_preference_that_uv_does_not_know_is_named(tmp_path):
    project = write(tmp_path / "app/pyproject.toml", PYPROJECT + "[tool.uv]").parent
    venv(project / ".venv")
    selection = chosen(project, tmp_path, variables={"UV_PYTHON_PREFERENCE": "mine"})
    assert "python-preference: 'mine' is not one of its values" in selection.reason


@pytest.mark.zoo
@pytest.mark.parametrize("variables", [{}, {"UV_PROJECT_ENVIRONMENT": "build/env"}])
@pytest.mark.parametrize("place", ["libs/a", "libs/out", "libs/group/b"])
def test_agrees_with_uv_about_a_workspace(zoo, tmp_path, variables, place):
    scratch = Scratch(zoo, tmp_path, WORKSPACE, **variables)
    folder = member(scratch.project, place)
    prefix = scratch.run("uv", "run", "python", "-c", "import sys; print(sys.prefix)", cwd=folder)
    owner = scratch.project if place == "libs/a" else folder
    assert preference("uv", folder, scratch.context).path == prefix
    assert listed(scratch.context, "uv") == {prefix: ("uv", None, str(owner))}
    if not variables:
        assert scratch.run("uv", "python", "find", cwd=folder).startswith(prefix + "/bin/")


@pytest.mark.zoo
@pytest.mark.parametrize("settings", [None, "My_own app/uv.toml", "home/.config/uv/uv.toml"])
def test_agrees_with_uv_about_scripts(zoo, tmp_path, settings):
    scratch = Scratch(zoo, tmp_path)
    if settings:
        write(tmp_path / settings, f'cache-dir = "{tmp_path}/moved"')
    else:
        scratch.variables["UV_CACHE_DIR"] = str(tmp_path / "moved")
    for name in ("a.py", "jobs/Däily Report_2.v1.py", "日本.py"):
        script = write(scratch.project / name, SCRIPT + "import sys; print(sys.prefix)")
        prefix = scratch.run("uv", "run", name)
        assert prefix.startswith(str(tmp_path / "moved"))
        assert call(script_environment, str(script), scratch.context) == prefix
        assert listed(scratch.context, "uv")[prefix] == ("uv-script", None, str(script.parent))


@pytest.mark.zoo
def test_finds_what_uv_tool_installs(zoo, tmp_path):
    scratch = Scratch(zoo, tmp_path, UV_TOOL_DIR=tmp_path / "moved")
    scratch.run("uv", "tool", "install", wheel(tmp_path))
    expected = {str(tmp_path / "moved/hello"): ("uv-tool", "hello", None)}
    assert listed(scratch.context, "uv") == expected
