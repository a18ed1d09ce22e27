"""Layouts that other finders miss, misread or hang on."""

import errno
import os
import shutil

import pytest
import trio

from pyroost.locators.disk.globs import matches
from pyroost.locators.search.registry import new_reader
from tests.support.inprocess import by_prefix, call, context_for, found, identified
from tests.support.patience import list_until_deadline, stretched
from tests.support.trees import (
    REAL_PYTHON,
    REAL_VERSION,
    conda_environment,
    installation,
    link,
    venv,
    write,
)


@pytest.fixture
def base(tmp_path):
    return installation(tmp_path / "py", "3.11.2")


def in_workspace(tmp_path, **fields):
    context = context_for(tmp_path, workspaces=[tmp_path / "ws"], **fields)
    return by_prefix(found(context, ["workspace"]))


def test_nested_environments_get_their_own_projects(tmp_path, base):
    prefixes = [venv(tmp_path / "ws" / p / ".venv", base) for p in ("a", "svc/b")]
    venv(tmp_path / "ws/node_modules/x/.venv", base)
    records = in_workspace(tmp_path)
    assert {p: r.project for p, r in records.items()} == {str(p): str(p.parent) for p in prefixes}


@pytest.mark.parametrize(
    "saved",
    [
        b"../store/env",
        b"\xef\xbb\xbf../store/env\r\n",
        b"\n  ../store/env \n\n",
        "../store/env\r\n".encode("utf-16"),
    ],
)
def test_a_redirect_file_is_followed_however_it_was_saved(tmp_path, base, saved):
    prefix = venv(tmp_path / "store/env", base)
    write(tmp_path / "ws/.venv", saved)
    assert list(in_workspace(tmp_path)) == [str(prefix)]


def test_pointing_at_an_environment_does_not_make_it_the_projects(tmp_path, base):
    theirs = venv(tmp_path / "other/.venv", base)
    link(tmp_path / "ws/.venv", theirs)
    assert in_workspace(tmp_path)[str(theirs)].project is None


@pytest.mark.parametrize("text", ["", "a\0b", "nowhere", "x" * 100_000], ids=len)
def test_a_redirect_to_nothing_is_a_warning(machine, text):
    write(machine.workspace / ".venv", text)
    report, done = machine.report(machine.workspace, "--scope", "project")
    assert (report["environments"], done.returncode) == ([], 0)
    assert report["warnings"][-1] == f"{machine.workspace}/.venv leads to no environment"


@pytest.mark.parametrize(
    "text",
    [
        b"\xef\xbb\xbfversion = 3.9.4\r\nhome = /gone\r\n",
        b"# made by hand\n\n  Version=3.9.4  \n\nHOME =/gone",
        b"version_info = 3.9.4.final.0\rhome = /gone\r",
        b"prompt = caf\xe9\nversion = 3.9.4\nhome = /gone\n",
    ],
)
def test_a_dangling_python_is_listed_with_its_target_and_recorded_version(tmp_path, text):
    prefix = venv(tmp_path / "ws/.venv", "/gone/python3.9")
    write(prefix / "pyvenv.cfg", text)
    record = in_workspace(tmp_path)[str(prefix)]
    assert (record.version, record.problem.code) == ("3.9.4", "base-missing")
    assert "/gone/python3.9" in record.problem.message


def _huge(path):
    with open(path, "wb") as file:
        file.truncate(1 << 30)


@pytest.mark.parametrize(
    "make",
    [os.mkfifo, os.mkdir, _huge, lambda p: link(p, "/dev/zero"), lambda p: link(p, p.name)],
    ids=["fifo", "folder", "1GB", "device", "loop"],
)
def test_an_odd_pyvenv_cfg_is_a_problem_on_that_environment(machine, make):
    odd, healthy = venv(machine.workspace / "odd"), venv(machine.workspace / "healthy")
    (odd / "pyvenv.cfg").unlink()
    make(odd / "pyvenv.cfg")
    link(machine.workspace / "loop", "loop")
    link(machine.workspace / "up", "..")
    report, done = machine.report(
        machine.workspace, "--scope", "project", f"--deadline={stretched(3)}"
    )
    problems = {r["prefix"]: r["problem"] and r["problem"]["code"] for r in report["environments"]}
    assert problems == {str(odd): "unreadable", str(healthy): None}
    assert done.returncode == 0


def test_active_environments_that_are_nowhere_else_are_listed(tmp_path, base):
    variables = {
        "VIRTUAL_ENV": venv(tmp_path / "far/v", base),
        "CONDA_PREFIX": conda_environment(tmp_path / "far/c"),
    }
    records = by_prefix(found(context_for(tmp_path, variables=variables)))
    assert [records[str(p)].kind for p in variables.values()] == ["venv", "conda"]


def test_each_python_in_one_prefix_is_a_record(tmp_path):
    prefix = tmp_path / "opt"
    installation(prefix, "3.10.4")
    installation(prefix, "3.13.1", abi="t")
    installation(prefix, "3.9.18", family="pypy")
    write(prefix / "bin/python3.10-config").chmod(0o755)
    records = found(context_for(tmp_path, path=[prefix / "bin"]))
    assert sorted((r.version, r.implementation, r.free_threaded) for r in records) == [
        ("3.10.4", "cpython", False),
        ("3.13.1", "cpython", True),
        ("3.9.18", "pypy", False),
    ]


def test_linked_folders_give_one_record_with_aliases(tmp_path):
    installation(tmp_path / "py/3.11.13", "3.11.13")
    default = link(tmp_path / "py/default", "3.11.13")
    (record,) = found(context_for(tmp_path, path=[default / "bin", tmp_path / "py/3.11.13/bin"]))
    assert record.executable == str(tmp_path / "py/3.11.13/bin/python")
    assert str(default / "bin/python3") in record.aliases


def test_a_base_upgraded_in_place_gives_its_new_version(tmp_path, base):
    prefix = venv(tmp_path / "ws/.venv", base, "3.11.1")
    record = identified(prefix, context_for(tmp_path))
    assert (record.version, record.problem) == ("3.11.2", None)


def test_a_base_with_no_headers_is_asked_only_if_it_is_on_path(machine):
    headless = machine.folder / "opt/bin/python3"
    headless.parent.mkdir(parents=True)
    shutil.copy(REAL_PYTHON, headless)
    prefix = venv(machine.workspace / ".venv", headless, "3.0.1")

    def version(**options):
        report, _ = machine.report(machine.workspace, "--scope", "project", **options)
        return {r["prefix"]: r["version"] for r in report["environments"]}[str(prefix)]

    assert version() == "3.0.1"
    assert version(variables={"PATH": headless.parent}) == REAL_VERSION


def test_a_base_of_another_series_is_a_problem(tmp_path, base):
    prefix = venv(tmp_path / "ws/.venv", base, "3.10.4")
    (prefix / "lib/python3.10").mkdir(parents=True)
    assert identified(prefix, context_for(tmp_path)).problem.code == "base-changed"


@pytest.mark.parametrize("trace", ["command", "activate"])
def test_a_renamed_parent_gives_moved_with_the_old_path(tmp_path, base, trace):
    old = tmp_path / "ws/old name/.venv"
    venv(old, base, command=f"{base} -m venv --prompt x {old}" if trace == "command" else None)
    if trace == "activate":
        write(old / "bin/activate", f'VIRTUAL_ENV="{old}"\nexport VIRTUAL_ENV\n')
    assert in_workspace(tmp_path)[str(old)].problem is None
    new = old.parent.rename(tmp_path / "ws/new") / ".venv"
    problem = in_workspace(tmp_path)[str(new)].problem
    assert (problem.code, str(old) in problem.message) == ("moved", True)
    link(old.parent, new.parent)
    assert in_workspace(tmp_path)[str(new)].problem is None


def test_virtualenvwrapper_honours_its_variables(tmp_path, base):
    prefix = venv(tmp_path / "home/work/api", base, virtualenv="20.1")
    write(prefix / ".owner", f"{tmp_path}/code/api\r\n")
    variables = {"WORKON_HOME": "work", "VIRTUALENVWRAPPER_PROJECT_FILENAME": ".owner"}
    record = by_prefix(found(context_for(tmp_path, variables=variables)))[str(prefix)]
    assert (record.kind, record.name) == ("virtualenvwrapper", "api")
    assert record.project == str(tmp_path / "code/api")


def test_a_pattern_that_runs_out_of_time_gives_shallow_results_and_says_so(tmp_path, base):
    shallow, reader = venv(tmp_path / "app/.venv", base), new_reader()
    venv(tmp_path / "deep/down/.venv", base)

    def until_the_first(context):
        for path in matches(f"{tmp_path}/**/.venv", context):
            reader.calls.closing = True
            yield path

    found = call(lambda context: [*until_the_first(context)], context_for(tmp_path), reader=reader)
    assert found == [str(shallow)]
    assert "ran out of time while searching" in reader.notes.undecided[str(tmp_path)]


def test_a_pattern_over_a_huge_tree_ends_on_time_with_its_shallow_results(machine):
    shallow = venv(machine.workspace / "app/.venv")
    # Links multiply a few folders into 3**24 paths.
    for level in range(24):
        for n in range(50):
            link(machine.workspace / f"level{level}/{n}", f"../level{level + 1}")
    pattern = f"{machine.workspace}/{{app,level0{'/[012]' * 24}}}/**/.venv"
    report, _ = list_until_deadline(machine, pattern, "--scope", "project")
    assert [record["prefix"] for record in report["environments"]] == [str(shallow)]
    blocked_on = [place for each in report["managers"] for place in each["blocked_on"]]
    assert blocked_on == [str(machine.workspace)]


def test_a_pattern_that_leads_to_too_many_paths_stops_there(tmp_path, base, monkeypatch):
    monkeypatch.setattr("pyroost.locators.disk.globs.MAX_STEPS", 1000)
    shallow, reader = venv(tmp_path / "app/.venv", base), new_reader()
    for level in range(6):
        for n in range(50):
            link(tmp_path / f"level{level}/{n}", f"../level{level + 1}")
    pattern = f"{tmp_path}/{{app,level0/*/*/*/*/*/*}}/.venv"
    found = call(lambda context: [*matches(pattern, context)], context_for(tmp_path), reader=reader)
    assert found == [str(shallow)]
    assert reader.notes.undecided == {str(tmp_path): f"{pattern} leads to over 1,000 paths"}


CHANGES = {
    "created": lambda ws, py: venv(ws / "new/.venv", py / "bin/python3.11"),
    "deleted": lambda ws, py: shutil.rmtree(ws / "a/.venv"),
    "base deleted": lambda ws, py: (py / "bin/python3.11").unlink(),
    "base upgraded": lambda ws, py: write(
        py / "include/python3.11/patchlevel.h", '#define PY_VERSION "3.11.9"\n'
    ),
    "base not executable": lambda ws, py: (py / "bin/python3.11").chmod(0o644),
    "python removed": lambda ws, py: (ws / "a/.venv/bin/python").unlink(),
    "config edited": lambda ws, py: write(ws / "a/.venv/pyvenv.cfg", "uv = 0.9\n"),
    "rebuilt": lambda ws, py: (shutil.rmtree(ws / "a/.venv"), venv(ws / "a/.venv")),
    "absent folder appears": lambda ws, py: venv(ws.parent / "home/.virtualenvs/x"),
}


@pytest.mark.parametrize("age", [0, 0.05], ids=["at once", "later"])
async def test_a_warm_refresh_sees_every_change(machine, age):
    async with machine.roost() as warm:
        for number, (name, change) in enumerate(CHANGES.items()):
            workspace, py = machine.folder / f"ws{number}", machine.folder / f"py{number}"
            venv(workspace / "a/.venv", installation(py, "3.11.2"), "3.11.2")
            await warm.configure(workspaces=[workspace])
            await trio.sleep(age)
            await warm.refresh()
            before = (await warm.refresh()).environments
            change(workspace, py)
            after = (await warm.refresh()).environments
            assert after != before, name
            cold = found(context_for(machine.folder, workspaces=[workspace]))
            assert set(machine.own(after)) == set(machine.own(cold)), name


def test_pyvenv_cfg_may_lie_beside_the_interpreter(tmp_path, base):
    prefix = venv(tmp_path / "ws/x", base, uv="0.9")
    (prefix / "lib").mkdir()
    (prefix / "pyvenv.cfg").rename(prefix / "bin/pyvenv.cfg")
    (record,) = in_workspace(tmp_path).values()
    assert (record.prefix, record.kind, record.problem) == (str(prefix), "uv", None)
    assert identified(prefix / "bin/python", context_for(tmp_path)).id == record.id


def test_environments_inside_environments_are_found(tmp_path, base):
    root = conda_environment(tmp_path / "ws/miniforge")
    conda_environment(root / "pkgs/python-3.12.1")
    project = venv(tmp_path / "ws/app", base)
    write(project / "pyproject.toml")
    inner = [conda_environment(root / "envs/x"), venv(project / "svc/.venv", base)]
    assert set(in_workspace(tmp_path)) == set(map(str, [root, project, *inner]))


def test_naming_part_of_a_project_does_not_change_the_owner(tmp_path):
    write(tmp_path / "ws/environment.yml", "prefix: ./c/env\n")
    prefix = str(conda_environment(tmp_path / "ws/c/env"))
    part = by_prefix(found(context_for(tmp_path, workspaces=[tmp_path / "ws/c"]), ["workspace"]))
    assert part[prefix].project == in_workspace(tmp_path)[prefix].project == str(tmp_path / "ws")


@pytest.fixture
def forbid(monkeypatch):
    """Refuse as the kernel would, since permissions do not stop root."""

    def refuse(name, applies):
        allowed = getattr(os, name)

        def guarded(path, *arguments, **options):
            if applies(str(path)):
                raise PermissionError(errno.EACCES, "Permission denied", path)
            return allowed(path, *arguments, **options)

        monkeypatch.setattr(os, name, guarded)

    return refuse


def test_a_forbidden_base_is_not_called_missing(tmp_path, base, forbid):
    prefix = venv(tmp_path / "ws/.venv", base)
    forbid("lstat", lambda path: path.startswith(f"{tmp_path}/py/"))
    problem = in_workspace(tmp_path)[str(prefix)].problem
    assert (problem.code, problem.message) == (
        "unreadable",
        f"cannot read {base}: permission denied",
    )


def test_a_venv_that_cannot_be_listed_is_not_taken_for_its_base(tmp_path, base, forbid):
    prefix = venv(tmp_path / "ws/.venv", base)
    forbid("scandir", lambda path: path == str(prefix))
    record = identified(prefix / "bin/python", context_for(tmp_path))
    assert (record.prefix, record.problem) == (str(prefix), None)


def test_a_venv_made_again_by_another_python_is_a_problem(tmp_path, base):
    prefix = venv(tmp_path / "ws/.venv", base, "3.12.1")
    link(prefix / "bin/python3.12", installation(tmp_path / "newer", "3.12.1"))
    record = identified(prefix, context_for(tmp_path))
    assert (record.version, record.aliases, record.problem.code) == ("3.11.2", (), "base-changed")


def test_an_upgrade_does_not_mend_a_move(tmp_path, base):
    prefix = tmp_path / "ws/.venv"
    venv(prefix, base, command=f"{base} -m venv --upgrade {prefix}")
    write(prefix / "bin/activate", 'VIRTUAL_ENV="/old/.venv"\n')
    assert identified(prefix, context_for(tmp_path)).problem.code == "moved"


def test_a_list_of_environments_may_have_any_line_ends(tmp_path):
    prefixes = [str(conda_environment(tmp_path / name)) for name in "abc"]
    write(tmp_path / "home/.conda/environments.txt", "{}\r{}\r\n{}".format(*prefixes))
    assert sorted(by_prefix(found(context_for(tmp_path), ["conda"]))) == prefixes


async def test_a_workspace_that_is_no_longer_a_link_loses_its_targets_environments(machine):
    other, workspace = machine.folder / "other", machine.folder / "mine"
    other.mkdir()
    write(venv(machine.home / ".virtualenvs/tool") / ".project", str(other))
    link(workspace, other)
    async with machine.roost([workspace]) as roost:
        assert len((await roost.refresh("project")).environments) == 1
        workspace.unlink()
        workspace.mkdir()
        assert (await roost.refresh("project")).environments == ()
