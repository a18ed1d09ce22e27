import json
import os

import pytest

from pyroost.locators.tools import pixi
from tests.support.inprocess import call, context_for, found, identified
from tests.support.installers import preferred, run_tool, saved_variously, summary
from tests.support.trees import conda_environment, write


def pixi_environment(prefix, manifest):
    write(prefix / "conda-meta/pixi", json.dumps({"manifest_path": str(manifest)}))
    return conda_environment(prefix)


def test_a_copied_project_owns_its_environments_with_or_without_a_workspace(tmp_path):
    app = tmp_path / "app"
    prefix = pixi_environment(app / ".pixi/envs/default", tmp_path / "original/pixi.toml")
    [record] = found(context_for(tmp_path, workspaces=[app]))
    assert (record.kind, record.name, record.project) == ("pixi", "default", str(app))
    assert identified(prefix, context_for(tmp_path)) == record


@pytest.mark.parametrize("home", ["home/.pixi", "moved"])
def test_global_tools_have_no_project(tmp_path, home):
    conda_environment(tmp_path / home / "envs/ruff")
    [record] = found(context_for(tmp_path, variables={"PIXI_HOME": tmp_path / "moved"}))
    assert (record.kind, record.name, record.project) == ("pixi", "ruff", None)


@saved_variously
@pytest.mark.parametrize(
    ("platform", "config"),
    [
        ("linux", "root/etc/pixi"),
        ("darwin", "home/Library/Application Support/pixi"),
        ("win32", "home/AppData/Roaming/pixi"),
    ],
)
def test_detached_environments_are_found_with_their_project(tmp_path, platform, config, save):
    manifest = write(tmp_path / "app/pixi.toml", save("[workspace]\n"))
    prefix = pixi_environment(tmp_path / "away/app-1/envs/default", manifest)
    pixi_environment(tmp_path / "away/app-0/envs/default", tmp_path / "other/app/pixi.toml")
    write(tmp_path / config / "config.toml", save(f"detached-environments = '{tmp_path}/away'\n"))
    context = context_for(tmp_path, platform=platform)
    projects = {each.project for each in found(context, ["pixi"])}
    assert projects == {str(tmp_path / "app"), str(tmp_path / "other/app")}
    assert preferred(pixi, manifest.parent, context) == str(prefix)


def test_the_default_is_chosen_unless_a_pixi_shell_is_active(tmp_path):
    app = tmp_path / "app"
    manifest = write(app / "pyproject.toml", "[tool.pixi.workspace]")
    old = pixi_environment(app / ".pixi/envs/old", manifest)
    assert preferred(pixi, app, context_for(tmp_path)) is None
    usual = pixi_environment(app / ".pixi/envs/default", manifest)
    for shell, chosen in ((app, old), (tmp_path / "other", usual)):
        variables = {"PIXI_PROJECT_ROOT": shell, "PIXI_ENVIRONMENT_NAME": "old"}
        variables["PIXI_IN_SHELL"] = "1"
        assert preferred(pixi, app, context_for(tmp_path, variables=variables)) == str(chosen)


@pytest.mark.parametrize(
    ("file", "text"),
    [("pixi.toml", "[package]"), ("pyproject.toml", "[project]"), ("pyproject.toml", "tool = 1")],
)
def test_a_folder_that_is_no_pixi_workspace_has_no_preference(tmp_path, file, text):
    write(tmp_path / "app" / file, text)
    assert call(pixi.prefer, str(tmp_path / "app"), context_for(tmp_path)) is None


@pytest.mark.parametrize("marker", ["[]", "{", '{"manifest_path": 3}'])
def test_files_of_the_wrong_shape_hide_nothing(tmp_path, marker):
    prefix = conda_environment(tmp_path / "home/.cache/rattler/cache/envs/app-1/envs/x")
    write(prefix / "conda-meta/pixi", marker)
    write(tmp_path / "home/.pixi/config.toml", "detached-environments = [1]")
    assert summary(context_for(tmp_path)) == {str(prefix): ("pixi", "x")}


@pytest.mark.zoo
@pytest.mark.parametrize(
    ("config", "setting"),
    [("pixi-home", "'{}/away'"), ("home/.config/pixi", "true"), ("app/.pixi", "'{}/away'")],
)
def test_the_real_pixi_is_followed_to_a_detached_environment(tmp_path, zoo, config, setting):
    app = tmp_path / "app"
    platforms = '["linux-64", "linux-aarch64"]'
    write(app / "pixi.toml", f'[workspace]\nname = "app"\nchannels = []\nplatforms = {platforms}\n')
    write(tmp_path / config / "config.toml", f"detached-environments = {setting.format(tmp_path)}")
    variables = {"PIXI_HOME": tmp_path / "pixi-home", "PIXI_CACHE_DIR": tmp_path / "cache"}
    context = context_for(tmp_path, variables=variables, workspaces=[app])
    run_tool(context, zoo.tool("pixi"), "install", cwd=app)
    info = json.loads(run_tool(context, zoo.tool("pixi"), "info", "--json", cwd=app))
    prefix = os.path.realpath(info["environments_info"][0]["prefix"])
    assert not prefix.startswith(str(app))
    (app / ".pixi/envs").unlink(missing_ok=True)  # pixi's link would give the place away
    [record] = found(context)
    assert (record.prefix, record.kind, record.project) == (prefix, "pixi", str(app))
    assert preferred(pixi, app, context) == prefix


def test_a_project_that_the_workspace_installs_by_its_path_is_a_member(tmp_path):
    text = "[workspace]\n[pypi-dependencies]\npart = {path = './part', editable = true}"
    manifest = write(tmp_path / "app/pixi.toml", text)
    prefix = pixi_environment(tmp_path / "app/.pixi/envs/default", manifest)
    for name, chosen in (("part", str(prefix)), ("stranger", None)):
        folder = write(tmp_path / "app" / name / "pyproject.toml", "[project]").parent
        choice = call(pixi.prefer, str(folder), context_for(tmp_path))
        assert (choice and choice.path) == chosen


def test_the_link_leads_to_a_cache_that_pixi_moved_off_the_network(tmp_path):
    manifest = write(tmp_path / "app/pixi.toml", "workspace.name = 'app'")
    write(tmp_path / "home/.pixi/config.toml", "detached-environments = true")
    prefix = pixi_environment(tmp_path / "scratch/pixi-cache-me/envs/app-1/envs/default", manifest)
    (tmp_path / "app/.pixi").mkdir()
    (tmp_path / "app/.pixi/envs").symlink_to(prefix.parent)
    assert preferred(pixi, manifest.parent, context_for(tmp_path)) == str(prefix)
