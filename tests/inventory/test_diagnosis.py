"""What ``doctor`` makes of several facts together, and what ``list`` shows of it."""

import json
import shlex

import pytest

from pyroost.actors.caller import starting_now
from pyroost.features.doctor.diagnosis import diagnose
from pyroost.features.kernels import kernels_without_python
from pyroost.features.listing import ListParams, list_environments
from pyroost.features.orphans import find_orphans
from pyroost.features.projects import find_bare_projects
from tests.choosing.support import patiently, real_venv
from tests.inventory.support import LIBRARY, dist_info
from tests.support.inprocess import call, context_for, found
from tests.support.trees import REAL_PYTHON, REAL_VERSION, installation, script, series, venv, write

PACKAGE = '[project]\nname = "app"\nversion = "1"\n'
POETRY = '[tool.poetry]\nname = "shop"\n'


def of_poetry(home, name, project=None, hash="AAAAAAAA"):
    """A central environment, with its project installed as editable if one is given."""
    prefix = venv(home / f".cache/pypoetry/virtualenvs/{name}-{hash}-py{series(REAL_VERSION)}")
    if project:
        origin = {"url": project.as_uri(), "dir_info": {"editable": True}}
        dist_info(prefix / LIBRARY, name, "1", origin)
    return prefix


def kernel(data, name, program):
    return write(data / "kernels" / name / "kernel.json", json.dumps({"argv": [str(program)]}))


async def diagnosis_of(machine):
    async with machine.roost([machine.workspace]) as roost:
        diagnosis = await diagnose(roost._caller, starting_now(120))
    own = [each for each in diagnosis.findings if each.path.startswith(str(machine.folder))]
    return [each for each in own if each.code != "slow-path"], diagnosis.groups


@pytest.mark.slow
async def test_faults_of_one_cause_make_one_group_with_one_remedy(machine):
    gone, ws = machine.folder / "gone/bin", machine.workspace
    of_gone = [
        venv(ws / f"p{number}/.venv", gone / name, "3.7.9")
        for number, name in enumerate(["python3.7", "python3", "python", "python3", "python3.7"])
    ]
    venv(ws / "other/.venv", gone / "python3.6", "3.6.1")
    for name in ("a", "b"):
        real_venv(ws / "before" / name / ".venv")
    (ws / "before").rename(ws / "after")
    findings, groups = await diagnosis_of(machine)
    assert len(findings) == 8
    by_code = {group.code: group for group in groups}
    assert (len(groups), by_code["moved"].cause) == (2, str(ws / "after"))
    assert str(ws / "before") in by_code["moved"].message
    members = [each.path for each in findings if each.cause == by_code["base-missing"].cause]
    assert sorted(members) == list(map(str, of_gone))
    [remedy] = by_code["base-missing"].remedies
    assert "3.7" in remedy
    assert shlex.split(remedy.split("`")[-2]) == ["pyroost", "repair", *members]


@pytest.mark.slow
def test_the_text_tells_of_a_cause_once_and_check_fails_on_it(machine):
    words = ("doctor", machine.workspace, "--deadline=120", "--check")
    clean = machine.run(*words)
    assert clean.returncode == (0 if "found no problems" in clean.stdout else 1)
    prefixes = [venv(machine.workspace / n / ".venv", machine.folder / "gone/python") for n in "ab"]
    done = machine.run(*words)
    assert (done.returncode, done.stdout.count("base-missing")) == (1, 1)
    assert f"{machine.folder}/gone/python (2 environments)" in done.stdout
    assert all(f"\n    {prefix}\n" in done.stdout for prefix in prefixes)


@pytest.fixture
def bare(tmp_path):
    """The projects with no environment under ``ws``, by their paths in it."""

    def search(workspace="ws", **options):
        context = context_for(tmp_path, workspaces=[tmp_path / workspace], **options)
        records = tuple(found(context))
        lost = call(find_orphans, context, records)
        projects = call(find_bare_projects, context, records, lost, None)
        return {each.path.removeprefix(f"{tmp_path}/ws/"): each for each in projects}

    return search


def test_which_projects_have_no_environment(tmp_path, bare):
    ws = tmp_path / "ws"
    expected = {
        "pip/requirements.txt": "",
        "package/pyproject.toml": PACKAGE,
        "poetry/pyproject.toml": POETRY,
        "pipenv/Pipfile": "",
        "conda/environment.yml": "name: science\n",
        "pinned/pyproject.toml": PACKAGE,
        "made/locked/pyproject.toml": PACKAGE,
    }
    others = {
        "linted/pyproject.toml": "[tool.ruff]\n",
        "pinned/.python-version": "3.12.1\n",
        "package/docs/requirements.txt": "",
        "made/pyproject.toml": PACKAGE,
        "made/examples/one/pyproject.toml": PACKAGE,
        "made/locked/uv.lock": "",
        "redirected/pyproject.toml": PACKAGE,
        "redirected/.venv": "../made/.venv\n",
        "uv/pyproject.toml": PACKAGE + '[tool.uv.workspace]\nmembers = ["member"]\n',
        "uv/member/pyproject.toml": PACKAGE,
        "uv/member/.git": "",
    }
    for path, text in (expected | others).items():
        write(ws / path, text)
    venv(ws / "made/.venv")
    venv(ws / "uv/.venv")
    script(tmp_path / "bin/conda", "")
    installation(tmp_path / "home/.pyenv/versions/3.12.1")
    assert bare(path=[tmp_path / "bin"]).keys() == {path.rpartition("/")[0] for path in expected}
    assert "pyroost sync" in bare()["poetry"].reason


def test_the_active_environment_serves_only_the_project_that_one_is_in(tmp_path, bare):
    write(tmp_path / "ws/app/requirements.txt")
    variables = {"VIRTUAL_ENV": venv(tmp_path / "elsewhere")}
    assert list(bare(variables=variables)) == ["app"]
    assert list(bare("ws/app", variables=variables)) == []


def test_a_moved_project_is_joined_to_its_orphan_only_if_no_other_fits(tmp_path, bare):
    of_poetry(tmp_path / "home", "shop", tmp_path / "old/shop")
    write(tmp_path / "ws/renamed/pyproject.toml", POETRY)
    write(tmp_path / "ws/of-another-tool/shop/Pipfile")
    assert [path for path, each in bare().items() if each.orphans] == ["renamed"]
    write(tmp_path / "ws/copy/pyproject.toml", POETRY)
    assert [path for path, each in bare().items() if each.orphans] == []
    write(tmp_path / "ws/shop/pyproject.toml", POETRY)
    assert [path for path, each in bare().items() if each.orphans] == ["shop"]


def test_an_environment_that_names_no_project_is_only_a_namesake(tmp_path, bare):
    prefix = of_poetry(tmp_path / "home", "shop")
    of_poetry(tmp_path / "home", "shop-admin")
    write(tmp_path / "ws/shop/pyproject.toml", POETRY)
    assert (bare()["shop"].orphans, bare()["shop"].namesakes) == ([], [str(prefix)])


def test_only_the_kernels_that_jupyter_offers_and_whose_python_is_gone(tmp_path):
    data, gone = tmp_path / "home/.local/share/jupyter", tmp_path / "gone/bin/python"
    system = tmp_path / "root/usr/share/jupyter"
    dangling = venv(tmp_path / "broken", gone) / "bin/python"
    dead = [kernel(data, "gone", gone), kernel(data, "link", dangling), kernel(system, "s", gone)]
    kernel(data, "fine", REAL_PYTHON)
    kernel(system, "Fine", gone)
    kernel(data, "on-path", "python")
    kernel(data, "r", gone.with_name("R"))
    for number, text in enumerate(["", "[]", '{"argv": []}', '{"argv": [1]}', '{"argv": "x"}']):
        write(data / f"kernels/odd{number}/kernel.json", text)
    dead[0].write_bytes(b"\xef\xbb\xbf" + dead[0].read_bytes() + b"\r\n")
    kernels = call(kernels_without_python, context_for(tmp_path))
    assert [each.folder for each in kernels] == [str(path.parent) for path in dead]


@pytest.mark.slow
async def test_a_kernel_is_not_to_be_removed_while_its_environment_can_be_mended(machine):
    data, gone = machine.home / ".local/share/jupyter", machine.folder / "gone/bin/python"
    broken = venv(machine.workspace / ".venv", gone)
    kernel(data, "a", broken / "bin/python")
    kernel(data, "it's", gone)
    findings, _ = await diagnosis_of(machine)
    mend, remove = (each.remedy for each in findings if each.code == "kernel-missing")
    assert str(broken) in mend
    assert "remove" not in mend
    assert shlex.split(remove.split("`")[-2]) == ["jupyter", "kernelspec", "remove", "it's"]


@pytest.mark.parametrize("many", [0, 200])
async def test_a_listing_has_the_orphans_and_their_records_have_no_problem(
    machine, monkeypatch, many
):
    monkeypatch.setattr("pyroost.features.listing._MANY_SUSPECTS", many)
    gone = machine.folder / "gone"
    of_poetry(machine.home, "alive", machine.workspace)
    hashed = of_poetry(machine.home, "shop", gone / "shop")
    linked = write(venv(machine.home / ".virtualenvs/linked") / ".project", f"{gone}\n").parent
    async with machine.roost() as roost:
        params = ListParams(problems=True)
        report = await list_environments(roost._caller, params, starting_now(60), None, fresh=True)
        records = {each.id: each for each in machine.own(report.environments)}
        assert [each.problem for each in records.values()] == [None, None]
        assert {records[each.id].prefix: each.project for each in report.orphans} == {
            str(hashed): str(gone / "shop"),
            str(linked): str(gone),
        }
        (gone / "shop").mkdir(parents=True)
        assert (await roost.refresh()).orphans == ()


@pytest.mark.slow
def test_a_pipe_says_orphaned(machine):
    prefix = of_poetry(machine.home, "shop", machine.folder / "gone")
    [line] = machine.run("list", "--kind=poetry").stdout.splitlines()
    assert line.split("\t")[2:] == [f"{prefix}/bin/python", f"{machine.folder}/gone", "orphaned"]


@pytest.mark.slow
@pytest.mark.mount
def test_a_project_on_a_dead_mount_is_no_orphan_and_holds_up_no_manager(machine, dead_mount):
    with dead_mount() as dead:
        of_poetry(machine.home, "shop", dead / "shop")
        report, done = patiently(
            lambda deadline: machine.report("--kind=poetry", f"--deadline={deadline}"),
            lambda outcome: f"no answer from {dead}" in outcome[1].stderr,
        )
        problems, _ = machine.report("--kind=poetry", "--problems")
    assert (len(report["environments"]), report["orphans"], done.returncode) == (1, [], 0)
    assert f"no answer from {dead}" in done.stderr
    assert (problems["complete"], problems["managers"][-1]["name"]) == (False, "orphans")
