"""The order of docs/reference/choosing.md, on fixture trees."""

import os

import pytest

from pyroost.locators.choice.answer import select
from pyroost.locators.layouts.projects import project_around
from pyroost.locators.model.notices import BadInput
from tests.choosing.support import chosen, install_editable, listed, project
from tests.support.inprocess import call, context_for
from tests.support.installers import saved_variously
from tests.support.project_tools import short_hash
from tests.support.trees import conda_environment, installation, link, script, venv, write

BLOCK = '# /// script\n# dependencies = ["nothing"]\n# ///\n'


class World:
    """Python 3.11.9 and then 3.12.1 are on PATH, and ``app`` is a project."""

    def __init__(self, folder):
        self.folder = folder
        self.home = folder / "home"
        self.app = project(self.home / "code/app")
        self.old = installation(folder / "old", "3.11.9")
        self.new = installation(folder / "new", "3.12.1")
        self.path = [self.old.parent, self.new.parent]

    def which(self, path=None, **variables):
        return chosen(path or self.app, self.folder, path=self.path, variables=variables)

    def prefix(self, path=None, **variables):
        selection = self.which(path, **variables)
        assert selection.complete
        return selection.environment and self.folder / selection.environment.prefix

    def venv(self, prefix, **config):
        return venv(prefix, self.new, "3.12.1", **config)

    def pyenv(self, *versions):
        root = self.home / ".pyenv"
        self.path.insert(0, script(root / "shims/python", "exit 127").parent)
        return [installation(root / "versions" / each, each).parent.parent for each in versions]

    def poetry(self):
        write(self.app / "poetry.lock")
        name = f"app-{short_hash(self.app)}-py3.11"
        return venv(self.home / ".cache/pypoetry/virtualenvs" / name, self.old, "3.11.9")


@pytest.fixture
def world(tmp_path):
    return World(tmp_path.resolve())


def others(selection):
    return {each.environment.prefix for each in selection.considered if each.environment}


def test_the_nearest_dot_venv_is_chosen(world):
    outer, inner = world.venv(world.app / ".venv"), world.venv(world.app / "svc/.venv")
    assert world.prefix(write(world.app / "svc/src/a.py")) == inner
    assert world.prefix(write(world.app / "src/a.py")) == outer
    assert str(outer) in others(world.which(world.app / "svc"))


def test_a_link_is_followed(world):
    link(world.app / ".venv", target := world.venv(world.folder / "elsewhere"))
    assert world.prefix() == target


@saved_variously
def test_a_redirect_is_followed_however_it_was_saved(world, save):
    world.venv(world.app / "a")
    write(world.app / ".venv", save("b\n"))
    assert world.venv(world.app / "b") == world.prefix()


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.mkdir(),
        lambda path: write(path),
        lambda path: write(path, "gone\n"),
        lambda path: write(path, "a\0b\n"),
        lambda path: link(path, "gone"),
        lambda path: link(path, ".venv"),
        os.mkfifo,
    ],
)
def test_nothing_is_chosen_past_a_dot_venv_that_is_no_environment(world, damage):
    world.venv(world.app / "venv")
    damage(world.app / ".venv")
    selection = world.which()
    assert selection.environment is None
    assert ".venv" in selection.reason


def test_a_broken_dot_venv_is_the_answer_with_its_problem(world):
    venv(world.app / ".venv", world.folder / "gone/python")
    world.venv(world.app / "venv")
    selection = world.which()
    assert selection.environment.problem.code == "base-missing"
    assert "gone/python" in selection.reason


def test_the_active_environment_beats_a_plain_dot_venv_and_is_named_as_anothers(world):
    own, active = world.venv(world.app / ".venv"), world.venv(world.home / "other/.venv")
    selection = world.which(VIRTUAL_ENV=active)
    assert selection.environment.prefix == str(active)
    assert f"belongs to {active.parent}" in selection.reason
    assert others(selection) == {str(own)}


def test_a_redirect_beats_the_active_environment_and_the_projects_tool(world):
    central, active = world.poetry(), world.venv(world.folder / "active")
    write(world.app / ".venv", f"{world.venv(world.folder / 'picked')}\n")
    assert world.prefix(VIRTUAL_ENV=active) == world.folder / "picked"
    assert str(central) in others(world.which())


def test_conda_base_and_a_deleted_active_environment_do_not_count(world):
    own = world.venv(world.app / ".venv")
    base = conda_environment(world.home / "miniforge3")
    assert world.prefix(CONDA_PREFIX=base, CONDA_DEFAULT_ENV="base") == own
    assert world.prefix(VIRTUAL_ENV=world.folder / "gone") == own
    assert "is gone" in world.which(VIRTUAL_ENV=world.folder / "gone").reason
    science = conda_environment(base / "envs/science")
    assert world.prefix(CONDA_PREFIX=science, CONDA_DEFAULT_ENV="science") == science


def test_each_tool_applies_its_own_rule_to_an_active_environment(world):
    active = world.venv(world.folder / "active")
    world.poetry()
    assert world.prefix(VIRTUAL_ENV=active) == active
    write((uv := project(world.home / "uv")) / "uv.lock")
    assert world.prefix(uv, VIRTUAL_ENV=active) is None
    assert world.venv(uv / ".venv") == world.prefix(uv, VIRTUAL_ENV=active)


def test_a_version_file_loses_to_the_projects_own_environment(world):
    (pinned,) = world.pyenv("3.11.7")
    write(world.app / ".python-version", "3.11.7\n")
    assert world.prefix() == pinned
    assert world.poetry() == world.prefix()
    (world.app / "poetry.lock").unlink()
    assert world.venv(world.app / ".venv") == world.prefix()
    assert str(pinned) in others(world.which())


def test_the_only_environment_has_to_be_of_the_pinned_series(world):
    new, old = world.pyenv("3.12.4", "3.11.7")
    own = world.venv(world.app / "venv")
    write(world.app / ".python-version", "3.12.4\n")
    assert world.prefix() == own
    write(world.app / ".python-version", "3.11\n")
    assert world.prefix() == old != new


def test_pyenv_reads_a_version_file_above_the_project(world):
    default, pinned = world.pyenv("3.13.0", "3.11.7")
    write(world.home / ".pyenv/version", "3.13.0\n")
    assert world.prefix() == default
    write(world.app.parent / ".python-version", "3.11.7\n")
    assert world.prefix() == pinned


def test_a_version_that_pyenv_lacks_is_not_sought_behind_its_shims(world):
    world.pyenv("3.13.0")
    write(world.app / ".python-version", "3.12\n")
    assert world.prefix() is None


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        *[(each, "new") for each in ("3.12", "3.12.1", ">=3.12", "cpython@3.12", "python3.12")],
        ("cpython-3.12.1-linux-x86_64-gnu", "new"),
        ("3.99\n3.12\n3.11", "new"),
        ("3", "old"),
        ("system", "old"),
        ("3.13t", "threaded"),
        ("pypy3.10", "pypy"),
        *[(each, "old") for each in ("my-env", ">=3.12,<", "3.12 # a comment")],
        ("../../../new", "new"),
        *[(each, None) for each in ("3.1", "3.12.2", "3.13", "3.10", "../../new")],
    ],
)
def test_without_pyenv_a_version_file_is_a_request(world, line, expected):
    world.path.append(installation(world.folder / "threaded", "3.13.1", abi="t").parent)
    world.path.append(installation(world.folder / "pypy", "3.10.14", family="pypy").parent)
    write(world.app / ".python-version", line + "\n")
    assert world.prefix() == (expected and world.folder / expected)


def test_a_request_is_met_from_beyond_the_path(world):
    store = world.home / ".local/share/uv/python"
    for version in ("3.14.1", "3.14.10"):
        installation(store / f"cpython-{version}-linux-x86_64-gnu", version)
    write(world.app / ".python-version", "3.14\n")
    assert world.which().environment.version == "3.14.10"


def test_the_default_suits_requires_python(world):
    assert world.prefix() == world.folder / "old"
    project(world.app, 'requires-python = ">=3.12"')
    assert world.prefix() == world.folder / "new"
    project(world.app, 'requires-python = ">=3.99"')
    assert world.prefix() is None


def test_a_dot_venv_that_does_not_suit_requires_python_is_named_as_such(world):
    project(world.app, 'requires-python = ">=3.13"')
    assert world.venv(world.app / ".venv") == world.prefix()
    assert "does not suit requires-python >=3.13" in world.which().reason


def test_one_of_several_environments_is_never_guessed(world):
    first = world.venv(world.app / "a")
    world.venv(world.app / ".tox/py", virtualenv="20")
    write(world.app / "tox.ini")
    assert world.prefix() == first
    second = venv(world.app / "b", world.old, "3.11.9")
    selection = world.which()
    assert selection.environment is None
    assert "pyroost use" in selection.reason
    assert {str(first), str(second)} <= others(selection)
    project(world.app, 'requires-python = "<3.12"')
    assert world.prefix() == second


def test_a_tool_that_has_made_nothing_gets_no_global_python(world):
    write(world.app / "uv.lock")
    selection = world.which()
    assert selection.environment is None
    assert "pyroost sync" in selection.reason


def test_the_tool_with_a_lock_file_is_believed_first(world):
    central = world.poetry()
    project(world.app, "[tool.uv]")
    write(world.app / "poetry.toml", "[virtualenvs]\nin-project = false\n")
    world.venv(world.app / ".venv")
    assert world.prefix() == central


def test_environment_yml_names_a_conda_environment(world):
    science = conda_environment(conda_environment(world.home / "miniforge3") / "envs/science")
    write(world.app / "environment.yml", "name: science\n")
    assert world.prefix() == science
    write(world.app / "environment.yml", "name: absent\n")
    assert world.prefix() is None


def test_a_docs_folder_with_files_of_its_own_still_uses_the_projects(world):
    conda_environment(world.home / "miniforge3")
    write(world.app / "docs/environment.yml", "name: docs\n")
    write(world.app / "docs/requirements.txt")
    write(world.app / "docs/pyproject.toml", "[tool.ruff]\n")
    assert world.venv(world.app / ".venv") == world.prefix(world.app / "docs")


def test_a_nested_project_uses_the_outer_dot_venv_only_if_it_is_installed_there(world):
    outer, nested = world.venv(world.app / ".venv"), project(world.app / "libs/my lib")
    selection = world.which(nested)
    assert selection.environment.prefix == str(world.folder / "old")
    assert "another project's" in selection.reason
    assert str(outer) in others(selection)
    install_editable(outer, "my_lib", nested)
    assert world.prefix(nested) == outer


def test_a_workspace_member_uses_the_roots_choice(world):
    project(world.app, '[tool.uv.workspace]\nmembers = ["libs/*"]\nexclude = ["libs/apart"]')
    member, apart = project(world.app / "libs/member"), project(world.app / "libs/apart")
    shared = world.venv(world.app / "shared")
    write(world.app / ".venv", "shared\n")
    world.venv(member / ".venv")
    assert world.prefix(member) == shared
    assert world.prefix(apart) != shared


def test_another_projects_pipenv_environment_is_not_chosen(world):
    other = write(world.home / "code/other/Pipfile").parent
    name = f"other-{short_hash(other / 'Pipfile')}"
    theirs = world.venv(world.home / ".local/share/virtualenvs" / name)
    write(theirs / ".project", str(other))
    assert world.venv(world.app / ".venv") == world.prefix()
    assert world.prefix(other) == theirs


def test_pipenv_reads_a_bare_name_in_the_dot_venv_file_as_its_own(world):
    write(world.app / "Pipfile")
    write(world.app / ".venv", "named\n")
    assert world.venv(world.home / ".local/share/virtualenvs/named") == world.prefix()


def test_an_environment_beside_projects_or_in_home_is_not_lent_to_them(world):
    world.venv(world.home / "code/stray")
    loose = write(world.home / "code/notes/a.py")
    assert world.prefix(loose) == world.folder / "old"
    in_home = world.venv(world.home / ".venv")
    assert world.prefix(loose) == in_home
    assert world.prefix() == world.folder / "old"


def test_a_conda_environment_without_python_is_no_loose_files(world):
    tools = conda_environment(world.home / "code/tools", version=None)
    write(world.home / "code/plot.py")
    loose = [write(folder / "a.py") for folder in (world.home / "code/notes", tools / "share")]
    assert [world.prefix(each) for each in loose] == [world.folder / "old"] * 2
    assert world.prefix(tools) == tools
    in_home = world.venv(world.home / ".venv")
    assert [world.prefix(each) for each in loose] == [in_home] * 2


def test_a_dot_venv_in_a_folder_that_anyone_can_write_to_is_not_inherited(world):
    shared = world.venv(world.folder / "tmp/.venv").parent
    mine = write(shared / "mine/a.py")
    assert world.prefix(mine) == shared / ".venv"
    shared.chmod(0o1777)
    assert world.prefix(mine) == world.folder / "old"


def test_a_linked_environment_is_found_from_deep_in_an_unmarked_project(world):
    file = write(world.home / "plain/src/a.py")
    write(
        (linked := world.venv(world.home / ".virtualenvs/w")) / ".project", f"{file.parents[1]}\n"
    )
    assert world.prefix(file) == linked


def test_an_installed_file_uses_the_environment_that_holds_it(world):
    world.venv(world.app / ".venv")
    other = world.venv(world.app / "other")
    file = write(other / "lib/python3.12/site-packages/package/a.py")
    assert world.prefix(file) == other


def test_a_script_without_an_environment_says_so_and_uses_the_projects(world):
    own = world.venv(world.app / ".venv")
    selection = world.which(write(world.app / "tool.py", BLOCK))
    assert selection.environment.prefix == str(own)
    assert "pyroost script create" in selection.reason


@pytest.mark.parametrize("pointer", [".pdm-python", ".venv", "PATH"])
def test_nothing_that_a_project_names_is_run(world, pointer):
    mark = world.folder / "ran"
    folder = world.app if pointer == "PATH" else world.folder / "downloads"
    program = script(folder / "bin/python", f": > {mark}")
    if pointer == "PATH":
        world.path.insert(0, program.parent)
    else:
        write(world.app / pointer, f"{program}\n")
    write(world.app / "docs/requirements.txt")
    assert "not-run" in world.which(world.app / "docs").reason
    assert not mark.exists()


@pytest.mark.parametrize("layout", [".venv", "venv", "poetry", "redirect", "default"])
def test_the_record_is_the_listings(world, layout):
    if layout == "poetry":
        world.poetry()
    elif layout == "redirect":
        world.venv(world.app / "envs/dev")
        write(world.app / ".venv", "envs/dev\n")
    elif layout != "default":
        world.venv(world.app / layout)
    world.path.append(
        link(world.folder / "bin/python3", world.which().environment.executable).parent
    )
    record = world.which().environment
    assert str(world.folder / "bin/python3") in record.aliases
    assert record == listed(world.folder, path=world.path, workspaces=[world.app])[record.id]


def test_a_missing_path_is_an_error(world):
    with pytest.raises(BadInput, match="does not exist"):
        world.which(world.app / "absent.py")


def test_a_file_that_cannot_be_parsed_is_named_in_the_reason(world):
    write(world.app / "pyproject.toml", "[tool.poetry\n")
    assert f"ignored {world.app}/pyproject.toml" in world.which().reason


def test_a_choice_of_another_series_than_the_version_file_asks_for_says_so(world):
    prefix = venv(world.app / ".venv", world.old, "3.11.9")
    write(world.app / ".python-version", "3.11.2\n")
    assert "asks for" not in world.which().reason
    write(world.app / ".python-version", "3.12\n")
    assert world.prefix() == prefix
    assert "it has Python 3.11.9, but .python-version asks for 3.12" in world.which().reason


@pytest.mark.parametrize("tool", ["conda", "mamba", "micromamba"])
def test_an_unmade_environment_yml_is_the_answer_with_any_of_its_tools(world, tool):
    write(world.app / "environment.yml", "name: science\n")
    script(world.old.parent / tool, "exit 1")
    selection = world.which()
    assert (selection.environment, "has not been created" in selection.reason) == (None, True)


@pytest.mark.parametrize("variable", ["HATCH_ENV", "HATCH_ENV_ACTIVE"])
def test_hatchs_variables_select_among_its_environments(world, variable):
    envs = '[envs.default]\npath = "d"\n[envs.heir]\n[envs.apart]\ndetached = true'
    write(world.app / "hatch.toml", envs)
    default = venv(world.app / "d", uv="0.9")
    assert "run `hatch env create apart`" in world.which(**{variable: "apart"}).reason
    central = world.home / ".local/share/hatch/env/virtual/app" / short_hash(world.app)
    apart = venv(central / "apart", uv="0.9")
    for name, prefix in {"apart": apart, "heir": default, "another-projects": default}.items():
        assert world.prefix(**{variable: name}) == prefix


@pytest.mark.parametrize("idea", ["version", "unmade", "several"])
def test_a_folder_with_its_own_idea_borrows_no_stray_environment_above(world, idea):
    above = write(world.home / "scratch/notes.py").parent
    stray, folder = venv(above / "stray"), write(above / "job/a.py").parent
    venv(world.home / ".venv")
    assert world.prefix(folder) == stray
    if idea == "version":
        installation(world.home / ".local/share/mise/installs/python/3.12.1")
        write(folder / "mise.toml", '[tools]\npython = "3.12"')
    elif idea == "unmade":
        write(folder / ".envrc", "layout python3")
    else:
        write(folder / "tox.ini", "[tox]")
        for name in "ab":
            write(venv(folder / ".tox" / name, virtualenv="20") / ".tox-info.json", "{}")
    record = world.which(folder).environment
    kinds = {"version": "mise", "unmade": None, "several": "system"}
    assert (record and record.kind) == kinds[idea]


@pytest.mark.parametrize("line", [".tox/dev\n", ""])
def test_a_redirect_that_leads_nowhere_gives_way_to_the_tools_healthy_environment(world, line):
    central = world.poetry()
    write(world.app / ".venv", line)
    assert world.prefix() == central
    assert "the .venv file was passed over" in world.which().reason
    (central / "bin/python").unlink()
    assert world.prefix() is None


def test_a_redirect_to_a_broken_environment_still_binds(world):
    world.poetry()
    write(world.app / ".venv", f"{venv(world.app / 'a', world.folder / 'gone/python')}\n")
    assert world.which().environment.problem.code == "base-missing"


def test_the_reason_says_when_the_tool_would_not_follow_the_redirect(world):
    picked = world.venv(world.app / ".tox/dev")
    write(world.app / ".venv", ".tox/dev\n")
    write(world.app / "uv.lock")
    assert "itself" not in world.which().reason
    (world.app / "uv.lock").rename(world.app / "poetry.lock")
    assert "poetry itself would not use it" in world.which().reason
    central = world.poetry()
    assert world.prefix() == picked
    assert f"poetry itself would use {central}" in world.which().reason


def test_a_tool_that_reads_redirects_may_rank_something_above_one(world):
    picked, other = world.venv(world.app / "picked"), world.venv(world.folder / "other")
    write(world.app / ".venv", f"{picked}\n")
    assert world.prefix(UV_PROJECT_ENVIRONMENT=other) == picked
    write(world.app / "Pipfile")
    assert world.prefix(VIRTUAL_ENV=other) == other
    write(world.app / "uv.lock")
    assert world.prefix(VIRTUAL_ENV=other) == picked
    assert world.prefix(UV_PROJECT_ENVIRONMENT=other) == other
    assert world.prefix(UV_PROJECT_ENVIRONMENT="unmade") is None


@pytest.mark.parametrize("last", [0, 1])
def test_of_two_active_environments_the_one_activated_last_is_chosen(world, last):
    both = [world.venv(world.folder / "v"), conda_environment(world.home / ".conda/envs/ml")]
    world.path[:0] = [both[last] / "bin", both[1 - last] / "bin"]
    assert world.prefix(VIRTUAL_ENV=both[0], CONDA_PREFIX=both[1]) == both[last]
    assert world.prefix(VIRTUAL_ENV=world.folder / "gone", CONDA_PREFIX=both[1]) == both[1]


def test_what_cannot_be_read_as_a_version_is_named(world):
    write(world.app / ".python-version", "my-env\n")
    project(world.app, 'requires-python = "^3.12"')
    reason = world.which().reason
    assert f"ignored my-env in {world.app}/.python-version" in reason
    assert "'^3.12' is not a version specifier" in reason


def test_a_version_is_not_called_uninstalled_while_some_pythons_is_unknown(world):
    write(world.app / ".python-version", "3.99\n")
    assert "which is not installed" in world.which().reason
    world.path.append(script(world.app / "bin/python3", "exit 1").parent)
    assert "which was not found" in world.which().reason


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ("pyproject.toml docs/requirements.txt", "."),
        ("pyproject.toml docs/.python-version", "."),
        (".git/HEAD requirements.txt docs/requirements.txt", "."),
        (".venv requirements.txt docs/requirements.txt", "."),
        (".git/HEAD", "."),
        (".git/HEAD docs/requirements.txt", "docs"),
        ("pyproject.toml docs/setup.py", "docs"),
        ("pyproject.toml docs/.venv", "docs"),
        ("pyproject.toml docs/venv/pyvenv.cfg", "docs"),
        ("pyproject.toml docs/environment.yml", "docs"),
        ("README", None),
    ],
)
def test_the_project_is_the_nearest_that_begins_one_or_has_an_environment(world, files, expected):
    top = world.home / "top"
    conda_environment(conda_environment(world.home / "miniforge3") / "envs/docs")
    for file in files.split():
        write(top / file, {"pyproject.toml": "[project]"}.get(file, "name: docs"))
    start = write(top / "docs/source/conf.py").parent
    found = call(project_around, str(start), context_for(world.folder))
    assert found == (expected and str(top / expected))


@pytest.mark.parametrize(
    ("line", "cause"),
    [("3.13", "a free-threaded build has to be asked for"), ("3.10", "pypy has to be asked for")],
)
def test_an_unusual_build_is_named_and_not_called_uninstalled(world, line, cause):
    world.path.append(installation(world.folder / "threaded", "3.13.1", abi="t").parent)
    world.path.append(installation(world.folder / "pypy", "3.10.14", family="pypy").parent)
    write(world.app / ".python-version", line)
    assert f"will not do: {cause}" in world.which().reason


def test_ignoring_the_active_environment_takes_it_off_path_too(world):
    [version] = world.pyenv("3.13.0")
    write(world.home / ".pyenv/version", "3.13.0")
    active = world.venv(world.folder / "active")
    path = [active / "bin", *world.path]
    context = context_for(world.folder, path=path, variables={"VIRTUAL_ENV": active})
    selection, _ = call(lambda: select(str(world.app), context, ignore_active=True))
    assert selection.environment.prefix == str(version)
