"""Plug-ins in real workers: the compliant stay warm, and the rest are ended and reported."""

import os
import subprocess
import sys
import tomllib
from importlib.metadata import distributions
from pathlib import Path

import psutil
import pytest
import trio

from pyroost.supervision.processes.tree import identity_of, is_running
from tests.support.processes import ask_each
from tests.support.trees import installation, link, venv, write

pytestmark = pytest.mark.slow

EXAMPLE = Path(__file__).parents[2] / "examples/pyroost-nix"


def workers(roost, target):
    return next(each.processes for each in roost.statistics().managers if each.name == target)


def strays(roost):
    """What runs below the fork server and is no manager's worker."""
    known = {pid for each in roost.statistics().managers for pid in each.processes}
    trees = ask_each(psutil.Process().children(), lambda server: server.children(recursive=True))
    below = (p for tree in trees.values() for p in tree if p.pid not in known)
    return [p for p in below if is_running(identity_of(p.pid))]  # the dead may await reaping


async def test_compliant_plugin_keeps_its_warm_worker_through_cancellation(machine, nest):
    async with machine.roost(managers=["specimens:Good"]) as roost:
        report = await roost.refresh(deadline=30)
        [found] = machine.own(report.environments)
        assert (found.prefix, found.manager, found.kind) == (nest, "specimen", "specimen")
        assert found.id == (await roost.resolve(nest)).id
        assert (report.managers[-1].name, report.managers[-1].status) == ("specimen", "ok")

        async def keeps_its_worker():
            [warm] = workers(roost, "specimens:Good")
            busy = write(machine.home / "busy")
            report = await roost.refresh(deadline=1)
            assert [each.stale for each in machine.own(report.environments)] == [True]
            with trio.move_on_after(0.5):
                await roost.refresh()
            busy.unlink()
            assert (await roost.refresh(deadline=30)).complete
            kept = workers(roost, "specimens:Good") == (warm,)
            return kept and report.managers[-1].status == "omitted"

        # A busy machine can make any scan too slow to stop, but not time after time.
        for _ in range(10):
            if await keeps_its_worker():
                break
        else:
            pytest.fail("it lost its worker at every cancellation")


@pytest.mark.parametrize(
    "target",
    [
        "specimens:Spins",
        "specimens:Blocks",
        "specimens:HoldsTheInterpreter",
        "hangs_at_import:Manager",
    ],
)
async def test_plugin_that_never_returns_is_killed_before_it_is_omitted(target, machine, nest):
    healthy = venv(machine.home / ".virtualenvs/healthy")
    async with machine.roost(managers=[target], deadlines={target: 1.5}) as roost:
        report = await roost.refresh(deadline=30)
        assert (workers(roost, target), strays(roost)) == ((), [])
    *others, plugin = report.managers
    assert (plugin.status, plugin.reason) == ("omitted", "it did not finish within 1.5 s")
    assert {each.status for each in others} == {"ok"}
    assert [each.prefix for each in machine.own(report.environments)] == [str(healthy)]


@pytest.mark.parametrize(
    ("target", "reason"),
    [
        ("specimens:Crashes", "its worker exited with status 7; it crashed too often"),
        ("specimens:Raises", "OSError: no nests today"),
        ("specimens:Exits", "SystemExit: 3"),
        ("specimens:GivesRelativePaths", "it gave 'one', which is not an absolute path"),
        ("specimens:GivesDictionaries", "it gave a dict, not a pyroost.Environment"),
        ("specimens:Future", "specimens:Future has api_version 2; this pyroost supports 1"),
        ("specimens:Versionless", "specimens:Versionless has api_version None"),
        ("specimens:Impostor", "specimens:Impostor calls itself 'conda'"),
        ("absent:Manager", "ModuleNotFoundError: No module named 'absent'; install it"),
        ("specimens:ReturnsNothing", "scan must yield records or return a list of them"),
        ("specimens:an_instance", "specimens:an_instance is an instance; name its class"),
    ],
)
async def test_faulty_plugin_fails_alone_with_its_cause(target, reason, machine, nest):
    async with machine.roost(managers=[target]) as roost:
        report = await roost.refresh(deadline=30)
    *others, plugin = report.managers
    assert plugin.status == "failed"
    assert plugin.reason.startswith(reason)
    assert {each.status for each in others} == {"ok"}
    assert machine.own(report.environments) == []
    assert "specimens" not in sys.modules


@pytest.mark.parametrize(("name", "sample"), [("Prints", "Content-Length"), ("Floods", "noise")])
async def test_plugin_that_prints_is_ended_and_reported(name, sample, machine, nest, capfd):
    async with machine.roost(managers=[f"specimens:{name}"]) as roost:
        report = await roost.refresh(deadline=30)
        assert workers(roost, f"specimens:{name}") == ()
    [warning] = report.warnings
    assert warning.startswith(f"the manager specimen printed '{sample}")
    assert [each.prefix for each in machine.own(report.environments)] == [nest]
    assert capfd.readouterr() == ("", "")


async def test_a_warning_that_is_not_text_is_reported_as_text(machine, nest):
    async with machine.roost(managers=["specimens:WarnsWithAnError"]) as roost:
        report = await roost.refresh(deadline=30)
    assert (report.complete, report.warnings) == (True, ("a nest fell",))


async def test_plugin_that_leaves_a_thread_loses_its_worker(machine, nest):
    async with machine.roost(managers=["specimens:LeavesAThread"]) as roost:
        assert (await roost.refresh(deadline=30)).complete
        assert workers(roost, "specimens:LeavesAThread") == ()


async def test_process_that_a_plugin_leaves_is_killed_before_the_answer(machine, nest):
    async with machine.roost(managers=["specimens:LeavesAProcess"]) as roost:
        assert (await roost.refresh(deadline=30)).complete
        [worker] = workers(roost, "specimens:LeavesAProcess")
        assert psutil.Process(worker).children() == []


def install_example(site):
    """Lay the example out as an installer does."""
    project = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]
    [(group, points)] = project["entry-points"].items()
    lines = "".join(f"{name} = {target}\n" for name, target in points.items())
    write(site / "pyroost_nix-1.0.dist-info/METADATA", "Name: pyroost-nix\nVersion: 1.0\n")
    write(site / "pyroost_nix-1.0.dist-info/entry_points.txt", f"[{group}]\n{lines}")
    write(site / "pyroost_nix.py", (EXAMPLE / "pyroost_nix.py").read_text())
    [distribution] = distributions(path=[str(site)])
    assert [each.value for each in distribution.entry_points] == ["pyroost_nix:Nix"]
    return site


def test_installed_example_is_found_through_its_entry_point(machine):
    package = machine.folder / "store/abc-python3-3.12.1"
    alias = link(machine.folder / "profile/bin/python3", installation(package))
    variables = {
        "PYTHONPATH": install_example(machine.folder / "site"),
        "NIX_PROFILES": f"/no/such/profile {machine.folder}/profile",
    }
    report, done = machine.report("--manager", "nix", variables=variables)
    assert done.returncode == 0
    [found] = report["environments"]
    assert (found["kind"], found["prefix"], found["version"]) == ("nix", str(package), "3.12.1")
    assert str(alias) in found["aliases"]


def test_a_workspaces_own_entry_points_are_not_loaded(machine):
    install_example(machine.workspace)
    report, _ = machine.report(machine.workspace, variables={"PYTHONPATH": machine.workspace})
    assert "nix" not in [each["name"] for each in report["managers"]]


def test_the_examples_own_test_passes(tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", f"--basetemp={tmp_path}/t"],
        cwd=EXAMPLE,
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, "1 passed" in done.stdout) == (0, True), done.stdout


async def test_a_worker_past_its_memory_costs_one_manager_and_its_programs_are_not_counted(
    machine, nest, monkeypatch
):
    monkeypatch.setattr("pyroost.actors.workers.MAX_MEMORY", 150 << 20)
    async with machine.roost(managers=["specimens:Glutton", "specimens:HasAGreedyChild"]) as roost:
        report = await roost.refresh(deadline=30)
        assert workers(roost, "specimens:Glutton") == ()
    [failed] = [each for each in report.managers if each.status != "ok"]
    assert (failed.name, failed.status) == ("specimens:Glutton", "failed")
    assert "over 150 MiB of memory" in failed.reason
    assert [each.prefix for each in machine.own(report.environments)] == [nest]
