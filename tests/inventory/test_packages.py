"""``packages``, ``diff`` and ``list --has``, as commands, calls and methods."""

import json
import subprocess
import sys
import venv

import pytest

import pyroost
from pyroost.features.packages import Wanted, compare
from tests.choosing.support import patiently
from tests.daemon.conftest import daemon, run_daemon  # noqa: F401
from tests.inventory.support import LIBRARY, dist_info, isolated_venv, seen_by_python, venv_with
from tests.repairing.index import write_wheel
from tests.support.trees import link, script, write


@pytest.fixture
def projects(machine):
    old = venv_with(machine.workspace / "old/.venv", urllib3="1.26.5", Six="1.16.0", gone="1")
    new = venv_with(machine.workspace / "new/.venv", urllib3="2.2.1", six="1.16", h2="4.1")
    return old, new, venv_with(machine.workspace / "empty/.venv")


def prefixes(report):
    return [record.prefix for record in report.environments]


@pytest.mark.parametrize(
    ("requirement", "version", "verdict"),
    [
        ("a<2", "1.26.5", True),
        ("a<2", "10.0", False),
        ("a>=2", "2.1rc1", True),
        ("a==2.1", "2.1.0+cpu", True),
        ("a<3", "1.1.1w", True),
        ("a>=2.5", "2.4.0ubuntu1", False),
        ("a<3", "main", None),
        ("a", "main", True),
    ],
)
def test_versions_are_compared_as_versions(requirement, version, verdict):
    assert Wanted(requirement).allows(version) is verdict


def test_a_diff_pairs_a_conda_package_with_the_python_package_in_it():
    def report(*packages):
        return pyroost.PackageReport(
            complete=True, environment=pyroost.Environment(), packages=packages
        )

    def conda(name, version, *provides):
        return pyroost.Package(name=name, version=version, source="conda", provides=provides)

    before = report(
        conda("pytorch", "2.1", ("torch", "2.1.0")),
        conda("tzdata", "2024a"),
        conda("python-tzdata", "2024.1", ("tzdata", "2024.1")),
        pyroost.Package(name="app", version="1", editable="/a"),
    )
    after = report(
        pyroost.Package(name="torch", version="2.1"),
        pyroost.Package(name="tzdata", version="2024.2"),
        pyroost.Package(name="app", version="1", editable="/b"),
    )
    diff = compare(before, after)
    assert (diff.added, diff.removed) == ((), (conda("tzdata", "2024a"),))
    assert [(c.before.name, c.name) for c in diff.changed] == [
        ("app", "app"),
        ("python-tzdata", "tzdata"),
    ]


async def test_the_api_lists_compares_and_searches(machine, projects):
    old, new, _ = projects
    link(machine.bin / "python3", machine.folder / "gone")
    async with machine.roost([machine.workspace]) as roost:
        assert [each.name for each in await roost.packages(old)] == ["gone", "six", "urllib3"]
        diff = await roost.diff(old, await roost.resolve(new))
        names = [[each.name for each in part] for part in (diff.added, diff.removed, diff.changed)]
        assert names == [["h2"], ["gone"], ["urllib3"]]

        report = await roost.refresh("project", has=["URLLIB3<2", "six"], deadline=60)
        assert (prefixes(report), report.complete) == ([str(old)], True)
        assert [each.version for each in report.matches] == ["1.26.5", "1.16.0"]
        assert prefixes(await roost.environments("project", has=["gone", "h2"])) == []
        dist_info(new / LIBRARY, "gone", "2")
        report = await roost.environments(has=["gone", "h2"], deadline=60)
        assert (prefixes(report), report.complete) == ([str(new)], True)
        for wrong in ("urllib3 2", "a @ https://host.example/a.whl", "a; os_name == 'nt'"):
            with pytest.raises(pyroost.PyroostError, match="such as 'urllib3<2'"):
                await roost.refresh(has=[wrong])


def test_the_blocking_call_runs_nothing(machine, projects):
    python = projects[0] / "bin/python"
    python.unlink()
    script(python, f": > {machine.folder}/ran")
    write(projects[0] / LIBRARY / "hook.pth", f"import os; os.mkdir('{machine.folder}/ran')\n")
    report = pyroost.packages(projects[0], variables=machine.variables, deadline=60)
    assert (len(report), report.complete) == (3, True)
    assert not (machine.folder / "ran").exists()


@pytest.mark.slow
def test_the_commands_print_the_same_with_the_daemon(machine, projects, daemon):  # noqa: F811
    old, new, _ = projects
    expected = {
        ("packages",): "gone\t1\tpython\t-\nsix\t1.16.0\tpython\t-\nurllib3\t1.26.5\tpython\t-\n",
        ("packages", new, "--freeze"): "h2==4.1\nsix==1.16\nurllib3==2.2.1\n",
        ("diff", "old", new): "-\tgone\t1\t-\n+\th2\t-\t4.1\n~\turllib3\t1.26.5\t2.2.1\n",
        ("list", machine.workspace, "--has", "h2", "--paths"): f"{new}/bin/python\n",
    }
    for words, output in expected.items():
        for alone in ((), ("--no-daemon",)):
            done = machine.run(*words, *alone, "--deadline=50", cwd=old.parent)
            assert (done.stdout, done.returncode) == (output, 0), done.stderr
    answer = daemon.connect().call("packages", daemon.params(environment=str(new)))
    assert (answer["served_by"], answer["packages"][0]["editable"]) == ("daemon", None)
    assert daemon.status()["answered"] >= len(expected)


def test_an_environment_that_cannot_be_read_is_not_a_no(machine, projects):
    write(projects[1] / LIBRARY / "urllib3-2.2.1.dist-info/METADATA", "")
    report, done = machine.report(machine.workspace, "--scope=project", "--has=urllib3<2")
    assert [each["prefix"] for each in report["environments"]] == [str(projects[0])]
    assert (report["complete"], done.returncode) == (False, 3)
    assert str(projects[1]) in done.stderr
    done = machine.run("packages", projects[1], "--json")
    assert (json.loads(done.stdout)["complete"], done.returncode) == (False, 3)


@pytest.mark.mount
@pytest.mark.slow
def test_packages_on_a_dead_mount_cost_only_their_environment(machine, projects, dead_mount):
    with dead_mount() as dead:
        link(projects[2] / LIBRARY, dead / "site-packages")
        report, done = patiently(
            lambda deadline: machine.report(
                machine.workspace, "--scope=project", "--has=six", f"--deadline={deadline}"
            ),
            lambda outcome: len(outcome[0]["environments"]) == 2,
        )
    assert len(report["environments"]) == 2
    assert (done.returncode, report["managers"][-1]["name"]) == (3, "packages")
    assert f"{projects[2]} (no answer from {dead}" in done.stderr


BACKEND = """\
import shutil
def build_editable(folder, *_, **__):
    return shutil.copy("app-0.1-py3-none-any.whl", folder).rpartition("/")[2]
"""


@pytest.mark.slow
def test_pip_installs_what_is_frozen_and_pip_audit_accepts_it(machine):
    wheels, project = machine.folder / "the wheels", machine.folder / "my app"
    wheels.mkdir()
    system = "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']\n"
    write(project / "pyproject.toml", system)
    write(project / "backend.py", BACKEND)
    write_wheel(project, "app", "0.1", {})
    write_wheel(wheels, "By_Name", "1.0", {})
    by_url = write_wheel(wheels, "by_url", "2.0", {})
    pythons = [machine.folder / name / "bin/python" for name in ("first", "second")]

    def install(python, *words):
        venv.create(python.parent.parent, symlinks=True)
        pip = [sys.executable, "-m", "pip", "--isolated", "--python", python, "install"]
        offline = ["--no-index", "--disable-pip-version-check", "--find-links", wheels.as_uri()]
        subprocess.run([*pip, *offline, *words], check=True, env=machine.variables)

    install(pythons[0], "by-name", by_url, "-e", project)
    frozen = machine.run("packages", pythons[0], "--freeze").stdout
    requirements = write(machine.folder / "requirements.txt", frozen)
    install(pythons[1], "-r", requirements)
    assert seen_by_python(pythons[1]) == {"app": "0.1", "by-name": "1.0", "by-url": "2.0"}
    assert machine.run("packages", pythons[1], "--freeze").stdout == frozen
    # A dry run reads the file, and asks no service.
    audit = [sys.executable, "-m", "pip_audit", "--dry-run", "--no-deps", "--disable-pip", "-r"]
    done = subprocess.run([*audit, requirements], capture_output=True, env=machine.variables)
    assert done.returncode == 0, done.stderr
    assert b"would have audited 3 packages" in done.stderr


def test_metadata_cannot_put_an_option_into_the_requirements(machine):
    site = isolated_venv(machine.folder / "env") / LIBRARY
    write(site / "a-1.dist-info/METADATA", "Name: a\nVersion: 1 --pre\n")
    write(site / "b-1.dist-info/METADATA", "Name: --pre\nVersion: 1\n")
    dist_info(site, "c", "1", {"url": "https://host.example/c.whl\n--pre"})
    dist_info(site, "d", "2.4.0ubuntu1")
    done = machine.run("packages", machine.folder / "env", "--freeze")
    assert done.stdout == "c @ https://host.example/c.whl%0A--pre\nd===2.4.0ubuntu1\n"
    assert done.stderr.count("left out") == 2
