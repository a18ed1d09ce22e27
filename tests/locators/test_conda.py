import json

import pytest

from pyroost.locators.model.record import Tool
from pyroost.locators.search.registry import new_reader
from pyroost.locators.tools import conda
from pyroost.locators.tools.conda import conda_settings
from tests.support.inprocess import by_prefix, call, context_for, found, identified
from tests.support.installers import preferred, run_tool, saved_variously, summary
from tests.support.trees import binary, conda_environment, link, script, write


def install(root):
    """A root with a ``conda`` that leaves a trace if it is run, and one named environment."""
    conda_environment(root)
    conda_environment(root / "envs/science")
    binary(root / "pkgs/python-3.12.1-h0/bin/python")
    script(root / "bin/conda", f"echo > '{root}/ran'; sleep 60")
    link(root / "condabin/conda", "../bin/conda")
    return {str(root): ("conda", "base"), str(root / "envs/science"): ("conda", "science")}


@pytest.mark.parametrize(
    ("platform", "place"),
    [
        ("linux", "home/miniforge3"),
        ("linux", "root/opt/conda"),
        ("darwin", "home/opt/anaconda3"),
        ("darwin", "root/opt/homebrew/Caskroom/miniforge/base"),
        ("win32", "home/AppData/Local/miniconda3"),
        ("win32", "root/ProgramData/Anaconda3"),
    ],
)
def test_usual_installations_are_listed_without_their_package_cache(tmp_path, platform, place):
    expected = install(tmp_path / place)
    assert summary(context_for(tmp_path, platform=platform), ["conda"]) == expected


@pytest.mark.parametrize("clue", ["path", "link", "copy", "setting", "exe", "active", "registry"])
def test_an_unusual_root_is_found_and_conda_is_not_run(tmp_path, clue):
    root = tmp_path / "odd"
    expected = install(root)
    link(tmp_path / "link/conda", root / "bin/conda")
    script(tmp_path / "copy/conda", "", shebang=root / "bin/python")
    if clue == "registry":
        write(tmp_path / "home/.conda/environments.txt", f"{root}/envs/science\n")
    fields = {
        "path": {"path": [root / "condabin"]},
        "link": {"path": [tmp_path / "link"]},
        "copy": {"path": [tmp_path / "copy"]},
        "setting": {"executables": {"conda": str(root / "bin/conda")}},
        "exe": {"variables": {"CONDA_EXE": root / "bin/conda"}},
        "active": {"variables": {"CONDA_PREFIX": root / "envs/science"}},
    }.get(clue, {})
    context = context_for(tmp_path, **fields)
    assert summary(context) == expected
    assert {each.tool for each in found(context)} == {Tool("conda", str(root / "bin/conda"))}
    assert not (root / "ran").exists()


@pytest.mark.parametrize(
    ("command", "tool"),
    [
        ("/my tools/micromamba create -n conda ", "micromamba"),
        ("/srv/conda/bin/mamba create -n x", "mamba"),
        (r"C:\mamba\Scripts\conda-script.py create -n x", "conda"),
        ("/srv/lib/mamba/__main__.py create", "mamba"),
    ],
)
def test_the_history_names_the_tool(tmp_path, command, tool):
    conda_environment(tmp_path / "odd/envs/x", command=command)
    [record] = found(context_for(tmp_path, variables={"MAMBA_ROOT_PREFIX": tmp_path / "odd"}))
    assert (record.kind, record.name, record.tool.name) == ("conda", "x", tool)


def test_an_active_prefix_environment_is_listed_without_a_name(tmp_path):
    prefix = conda_environment(tmp_path / "app/envs/x")
    context = context_for(tmp_path, variables={"CONDA_PREFIX": prefix})
    assert summary(context) == {str(prefix): ("conda", None)}


def test_environments_without_python_stay_apart(tmp_path):
    for name in "ab":
        conda_environment(tmp_path / "home/.conda/envs" / name, version=None)
    problems = {each.name: each.problem.code for each in found(context_for(tmp_path))}
    assert problems == {"a": "no-python", "b": "no-python"}


def test_a_named_environment_with_its_own_conda_is_not_base(tmp_path):
    root = tmp_path / "odd"
    expected = install(root)
    script(root / "envs/science/condabin/conda", "")
    assert summary(context_for(tmp_path, path=[root / "envs/science/condabin"])) == expected


def test_a_windows_environment_has_python_in_its_prefix(tmp_path):
    prefix = conda_environment(tmp_path / "home/AppData/Local/conda/conda/envs/x", version=None)
    write(prefix / "conda-meta/python-3.12.1-h0.json")
    python = binary(prefix / "python.exe")
    [record] = found(context_for(tmp_path, platform="win32"), ["conda"])
    assert (record.name, record.executable, record.version) == ("x", str(python), "3.12.1")


@pytest.mark.parametrize(
    "file",
    [
        *("home/.condarc", "home/.mambarc", "home/.conda/condarc", "home/.config/conda/.condarc"),
        *("root/etc/conda/condarc.d/a.yml", "home/.local/share/mamba/.mambarc", "chosen.yml"),
    ],
)
def test_envs_dirs_is_read_from_each_place(tmp_path, file):
    prefix = conda_environment(tmp_path / "home/mine/x")
    write(tmp_path / file, "envs_dirs: ['${HOME}/mine']\n")
    context = context_for(tmp_path, variables={"CONDARC": tmp_path / "chosen.yml"})
    assert summary(context) == {str(prefix): ("conda", "x")}
    assert call(conda_settings, context).rc_files == (str(tmp_path / file),)


@saved_variously
def test_files_are_read_however_they_were_saved(tmp_path, save):
    named, bare = conda_environment(tmp_path / "home/mine/x"), conda_environment(tmp_path / "a b")
    write(tmp_path / "home/.condarc", save("envs_dirs:\n  - ~/mine\n"))
    write(tmp_path / "home/.conda/environments.txt", save(f"{bare}\n{tmp_path}/gone\n"))
    write(tmp_path / "app/environment.yml", save("name: x\n"))
    context = context_for(tmp_path)
    assert summary(context) == {str(named): ("conda", "x"), str(bare): ("conda", None)}
    assert preferred(conda, tmp_path / "app", context) == str(named)
    assert call(conda_settings, context).registered == (str(bare), f"{tmp_path}/gone")


@pytest.mark.parametrize(
    "text",
    [
        "envs_dirs: {a: b}\nname: [x]\nroot_prefix: [1]\nprefix: {}",
        "envs_dirs: [[], {}, '', relative, \"/a\\0b\"]",
        "- envs_dirs\n- name",
        "envs_dirs: [\nname",
    ],
)
def test_files_of_the_wrong_shape_hide_nothing(tmp_path, text):
    expected = install(tmp_path / "home/miniconda3")
    write(tmp_path / "home/.condarc", text)
    write(tmp_path / "app/environment.yml", text)
    context = context_for(tmp_path, workspaces=[tmp_path / "app"])
    assert summary(context) == expected
    assert call(conda.prefer, str(tmp_path / "app"), context) is None


def test_a_folder_with_an_unknown_variable_is_named_in_a_warning(tmp_path):
    write(tmp_path / "home/.condarc", "envs_dirs: [$ELSEWHERE/envs]")
    call(conda_settings, context_for(tmp_path), reader=(reader := new_reader()))
    assert ["$ELSEWHERE" in warning for warning in reader.notes.warnings] == [True]


@pytest.mark.parametrize(
    ("text", "chosen"),
    [
        ("name: science\nprefix: /another/machine", "home/miniconda3/envs/science"),
        ("name: base", "home/miniconda3"),
        ("prefix: ./env", "app/env"),
        ("name: absent", None),
    ],
)
def test_environment_yml_chooses_but_base_gets_no_project(tmp_path, text, chosen):
    root, app = tmp_path / "home/miniconda3", tmp_path / "app"
    install(root)
    conda_environment(app / "env")
    write(app / "environment.yml", text)
    context = context_for(tmp_path, workspaces=[app])
    assert preferred(conda, app, context) == (chosen and str(tmp_path / chosen))
    records = by_prefix(found(context))
    assert records[str(root)].project is None
    assert records[f"{root}/envs/science"].project == (str(app) if "science" in text else None)


def test_environment_yml_means_nothing_without_conda(tmp_path):
    write(tmp_path / "app/environment.yml", "name: x")
    assert call(conda.prefer, str(tmp_path / "app"), context_for(tmp_path)) is None


@pytest.mark.zoo
@pytest.mark.parametrize("moved_by", ["variable", "file"])
@pytest.mark.parametrize("tool", ["conda", "micromamba"])
def test_the_real_tool_is_followed_to_a_moved_folder(tmp_path, zoo, tool, moved_by):
    variables = {"MAMBA_ROOT_PREFIX": tmp_path / "mamba"}
    rc = write(tmp_path / "home" / (".condarc" if tool == "conda" else ".mambarc"))
    if moved_by == "file":
        write(rc, f"envs_dirs: [{tmp_path}/moved]\n")
    else:
        variables["CONDA_ENVS_PATH"] = tmp_path / "moved"
    context = context_for(tmp_path, variables=variables)
    base = zoo.environments["conda-base"]["prefix"]
    program = f"{base}/bin/conda" if tool == "conda" else zoo.tool(tool)
    run_tool(context, program, "create", "--yes", "--offline", "-c", "conda-forge", "-n", "made")
    prefix = str(tmp_path / "moved/made")
    assert prefix in json.loads(run_tool(context, program, "env", "list", "--json"))["envs"]
    (tmp_path / "home/.conda/environments.txt").unlink(missing_ok=True)
    context = context_for(tmp_path, variables=variables, executables={tool: program})
    record = by_prefix(found(context, ["conda"]))[prefix]
    assert (record.kind, record.name, record.tool) == ("conda", "made", Tool(tool, program))
    assert identified(prefix, context) == record


@pytest.mark.parametrize(
    ("place", "is_trusted"),
    [("far/conda", True), ("app/conda", False), ("clone/conda", False), ("opened/conda", False)],
)
def test_the_conda_in_a_history_is_the_tool_unless_a_stranger_could_have_put_it_there(
    tmp_path, place, is_trusted
):
    program = script(conda_environment(tmp_path / place) / "condabin/conda", "")
    (tmp_path / "clone/.git").mkdir(parents=True)
    prefix = conda_environment(tmp_path / "app/env", command=f"{program} create")
    record = identified(prefix, context_for(tmp_path, workspaces=[tmp_path / "opened"]))
    assert record.tool.executable == (str(program) if is_trusted else None)


def test_an_installation_that_cannot_be_changed_is_searched_after_the_users_own(
    tmp_path, monkeypatch
):
    shared = conda_environment(conda_environment(tmp_path / "root/opt/conda") / "envs/ml")
    own = conda_environment(tmp_path / "home/.conda/envs/ml")
    app = write(tmp_path / "app/environment.yml", "name: ml").parent
    assert preferred(conda, app, context_for(tmp_path)) == str(shared)
    monkeypatch.setattr(conda, "_is_writable", lambda path: False)  # no mode stops root
    assert preferred(conda, app, context_for(tmp_path)) == str(own)
