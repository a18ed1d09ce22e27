import os

import pytest

from pyroost.locators.tools import pyenv
from tests.support.inprocess import call, context_for, found, identified
from tests.support.installers import preferred, run_tool, saved_variously, summary
from tests.support.trees import (
    binary,
    conda_environment,
    installation,
    link,
    script,
    venv,
    write,
)

VERSIONS = ("3.1.5", "3.12.9", "3.12.10", "3.13.1", "3.13.2t", "3.14.0rc1", "pypy3.10-7.3.17")


def install(root):
    for name in VERSIONS:
        installation(root / "versions" / name, name.rstrip("t") if name[0] == "3" else "3.10.14")
    base = root / "versions/3.12.9"
    link(root / "versions/work", venv(base / "envs/work", base / "bin/python", "3.12.9"))
    expected = {str(root / "versions" / name): ("pyenv", name) for name in VERSIONS}
    return expected | {str(base / "envs/work"): ("pyenv-virtualenv", "work")}


@pytest.mark.parametrize("clue", ["home", "variable", "program", "shims", "copied shims"])
def test_each_version_is_listed_once_and_no_shim_is_run(tmp_path, clue):
    root = tmp_path / ("home/.pyenv" if clue == "home" else "odd")
    expected = install(root)
    ran = f"echo > {tmp_path}/ran; exit 127"
    script(root / "shims/python", ran)
    script(root / "bin/pyenv", ran)
    script(tmp_path / "copy/shims/python", f'export PYENV_ROOT="{root}"\n{ran}')
    plugin = script(tmp_path / "pyenv-virtualenv/shims/python", ran).parent
    folders = {
        "program": root / "bin",
        "shims": root / "shims",
        "copied shims": tmp_path / "copy/shims",
    }
    context = context_for(
        tmp_path,
        path=[plugin, folders.get(clue, tmp_path)],
        variables={"PYENV_ROOT": root} if clue == "variable" else {},
    )
    assert summary(context) == expected
    assert not (tmp_path / "ran").exists()


def test_a_conda_among_the_versions_stays_a_conda(tmp_path):
    root = conda_environment(tmp_path / "home/.pyenv/versions/miniforge3-latest")
    (root / "condabin").mkdir()
    named = conda_environment(root / "envs/x")
    expected = {str(root): ("conda", "base"), str(named): ("conda", "x")}
    assert summary(context_for(tmp_path)) == expected


def test_other_folders_named_versions_are_not_pyenvs(tmp_path):
    base = installation(tmp_path / "app/versions/3.12.1")
    prefix = venv(tmp_path / "app/versions/3.12.1/envs/x", base, "3.12.1")
    context = context_for(tmp_path)
    assert [identified(path, context).kind for path in (base, prefix)] == ["system", "venv"]


def test_pyenv_win_is_found_without_its_shims(tmp_path):
    root = tmp_path / "home/.pyenv/pyenv-win"
    prefix = binary(root / "versions/3.12.1/python.exe").parent
    write(prefix / "include/patchlevel.h", '#define PY_VERSION "3.12.1"')
    script(root / "shims/python", "exit 1")
    write(root / "version", "3.12.1\r\n")
    context = context_for(tmp_path, platform="win32", path=[root / "shims"])
    assert summary(context, ["pyenv", "system"]) == {str(prefix): ("pyenv", "3.12.1")}
    assert call(pyenv.default, context).path == str(prefix)


def test_a_framework_build_is_named_for_its_version(tmp_path):
    folder = tmp_path / "home/.pyenv/versions/3.12.1"
    prefix = folder / "Library/Frameworks/Python.framework/Versions/3.12"
    link(folder / "bin", installation(prefix).parent)
    assert summary(context_for(tmp_path, platform="darwin")) == {str(prefix): ("pyenv", "3.12.1")}


CHOICES = {
    "3.12.9": "3.12.9",
    "3.12": "3.12.10",
    "3.1": "3.1.5",
    "3": "3.13.1",
    "3.13t": "3.13.2t",
    "python-3.12": "3.12.10",
    "pypy3.10": "pypy3.10-7.3.17",
    "work": "work",
    "3.12.9/envs/work": "3.12.9/envs/work",
    "3.9\n3.13 and a remark": "3.13.1",
}


@pytest.mark.parametrize(("text", "chosen"), [*CHOICES.items(), ("3.14", None), ("../..", None)])
def test_python_version_selects_as_pyenv_does(tmp_path, text, chosen):
    install(root := tmp_path / "home/.pyenv")
    write(tmp_path / "app/.python-version", text)
    path = preferred(pyenv, tmp_path / "app", context_for(tmp_path))
    assert path == (chosen and str(root / "versions" / chosen))


@saved_variously
def test_a_project_owns_the_virtualenv_that_it_names_but_no_installation(tmp_path, save):
    install(tmp_path / "home/.pyenv")
    write(tmp_path / "app/.python-version", save("work\n3.13.1\n"))
    records = found(context_for(tmp_path, workspaces=[tmp_path / "app"]))
    assert {r.name: r.project for r in records if r.project} == {"work": str(tmp_path / "app")}


def test_python_version_means_nothing_without_pyenv(tmp_path):
    write(tmp_path / "app/.python-version", "3.12")
    assert call(pyenv.prefer, str(tmp_path / "app"), context_for(tmp_path)) is None


def test_the_variable_beats_both_files(tmp_path):
    install(root := tmp_path / "home/.pyenv")
    script(root / "shims/python", "")
    write(root / "version", "3.12")
    write(root / ".python-version", "3.12")
    context = context_for(tmp_path, path=[root / "shims"], variables={"PYENV_VERSION": "3.9:3.1"})
    assert preferred(pyenv, root, context) == str(root / "versions/3.1.5")
    assert call(pyenv.default, context).path == str(root / "versions/3.1.5")


def test_the_global_version_counts_only_when_the_shims_lead(tmp_path):
    install(root := tmp_path / "home/.pyenv")
    path = [script(root / "shims/python", "").parent, installation(tmp_path / "usr").parent]
    context = context_for(tmp_path, path=path)
    assert call(pyenv.default, context).path == str(tmp_path / "usr/bin/python")
    write(root / "version", "3.12")
    assert call(pyenv.default, context).path == str(root / "versions/3.12.10")
    assert call(pyenv.default, context_for(tmp_path, path=path[::-1])) is None


@pytest.mark.zoo
def test_the_real_pyenv_makes_the_same_choices_in_a_moved_root(tmp_path, zoo):
    root, app = tmp_path / "moved", tmp_path / "app"
    expected = install(root)
    program = os.path.join(zoo.variables["PYENV_ROOT"], "bin/pyenv")
    path = [root / "shims", os.path.dirname(program), "/usr/bin", "/bin"]
    context = context_for(tmp_path, path=path, variables={"PYENV_ROOT": root})
    run_tool(context, program, "rehash")
    for text in CHOICES:
        write(app / ".python-version", text)
        theirs = run_tool(context, program, "which", "python", cwd=app)
        assert (
            identified(preferred(pyenv, app, context), context).id == identified(theirs, context).id
        )
    run_tool(context, program, "global", "3.12")
    theirs = run_tool(context, program, "which", "python", cwd=tmp_path)
    assert call(pyenv.default, context).path + "/bin/python" == theirs
    # The shims alone lead to the root.
    assert summary(context_for(tmp_path, path=path[:1])) == expected


@pytest.mark.zoo
@pytest.mark.parametrize("project", ["pyenv-local", "pyenv-virtualenv"])
def test_the_zoos_projects_get_what_pyenv_gives_them(zoo, project):
    folder, context = zoo.folder / "projects" / project, zoo.context()
    program = os.path.join(zoo.variables["PYENV_ROOT"], "bin/pyenv")
    theirs = run_tool(context, program, "which", "python", cwd=folder)
    assert preferred(pyenv, folder, context) + "/bin/python" == theirs
