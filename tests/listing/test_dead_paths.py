"""A mount that never answers, and that holds even a killed process."""

import json
import os
import subprocess
import sys

import psutil
import pytest
import trio

from pyroost.locators.disk.passes import STALLS_PER_MOUNT
from tests.support.machine import eventually
from tests.support.patience import list_until_deadline, stretched
from tests.support.processes import ask_each, those
from tests.support.trees import REAL_PYTHON, installation, link, script, venv

pytestmark = pytest.mark.mount


def prefixes(machine, report):
    return {record["prefix"] for record in machine.own(report["environments"])}


def troubled(report):
    return {
        m["name"]: (m["status"], m["blocked_on"]) for m in report["managers"] if m["status"] != "ok"
    }


def our_workers():
    return those(psutil.Process().children(recursive=True), lambda p: p.ppid() != os.getpid())


def extra_workers(roost):
    """Those that no manager is keeping warm. One that was dismissed takes a moment to go."""
    warm = {pid for each in roost.statistics().managers for pid in each.processes[:1]}
    return {worker.pid for worker in our_workers()} - warm


def only_extra_worker(roost):
    extra = extra_workers(roost)
    return extra.pop() if len(extra) == 1 else None


def test_on_path(machine, dead_mount):
    healthy = installation(machine.folder / "py")
    wrapper = script(machine.bin / "python", f'exec {REAL_PYTHON} "$@"')
    project = venv(machine.workspace / ".venv")
    with dead_mount() as dead:
        path = {"PATH": f"{dead}/bin:{machine.bin}:{healthy.parent}"}
        report, _ = list_until_deadline(machine, machine.workspace, variables=path)
    assert prefixes(machine, report) == {str(machine.folder / "py"), str(project)}
    assert any(str(wrapper) in record["aliases"] for record in report["environments"])
    assert troubled(report)["system"] == ("stuck", [str(dead)])
    assert eventually(lambda: not machine.leftovers())


def test_as_one_of_the_workspaces(machine, dead_mount):
    project = venv(machine.workspace / ".venv")
    with dead_mount() as dead:
        report, _ = list_until_deadline(machine, dead, machine.workspace)
    assert prefixes(machine, report) == {str(project)}
    assert troubled(report)["workspace"] == ("stuck", [str(dead)])


def test_as_the_current_directory(machine, dead_mount):
    healthy = venv(machine.home / ".virtualenvs/healthy")
    # Nothing can enter a dead mount, so the shell is there before it dies.
    deadline = stretched(3)
    words = machine.command("list", "--json", f"--deadline={deadline}")
    shell = ["/bin/sh", "-c", 'echo; read go; exec "$@"', "sh", *words]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(shell, cwd=machine.workspace, env=machine.variables, **pipes) as host:
        host.stdout.read(1)
        with dead_mount(machine.workspace) as dead:
            report = json.loads(host.communicate(b"\n", timeout=1.5 * deadline)[0])
    assert host.returncode == 3
    assert prefixes(machine, report) == {str(healthy)}
    assert troubled(report)["workspace"] == ("stuck", [str(dead)])


def test_as_home_with_the_settings_and_the_cache(machine, dead_mount):
    project = venv(machine.workspace / ".venv")
    with dead_mount() as dead:
        variables = {"HOME": dead, "PYROOST_CACHE_DIR": ""}
        report, _ = list_until_deadline(machine, machine.workspace, variables=variables)
    assert prefixes(machine, report) == {str(project)}
    assert troubled(report)["pyenv"] == ("stuck", [str(dead)])


def test_behind_links_among_healthy_venvs_and_not_waited_for_twice(machine, dead_mount):
    healthy = {str(venv(machine.workspace / f"p{n}/.venv")) for n in range(0, 40, 2)}
    with dead_mount() as dead:
        for n in range(1, 40, 2):
            link(machine.workspace / f"p{n}/.venv", dead / f"env{n}")
        based_there = str(venv(machine.workspace / "based/.venv", dead / "bin/python3"))
        first, _ = list_until_deadline(machine, machine.workspace)
        second, again = machine.report(machine.workspace, "--deadline", "50")
        assert (again.returncode, again.seconds < 25) == (3, True)
    for report in (first, second):
        assert prefixes(machine, report) == healthy | {based_there}
        assert troubled(report) == {"workspace": ("stuck", [str(dead)])}
    (silent,) = (r for r in first["environments"] if r["prefix"] == based_there)
    assert silent["problem"]["code"] == "unresponsive"
    assert machine.report(machine.workspace)[1].returncode == 0


def test_a_shell_gets_its_output_while_the_worker_is_held(machine, dead_mount):
    with dead_mount() as dead:
        words = machine.command("list", dead, "--deadline", "1", "--paths")
        shell = ["/bin/sh", "-c", 'found=$("$@" 2>&1); echo "ended $?"', "sh", *words]
        done = subprocess.run(shell, env=machine.variables, capture_output=True, timeout=30)
    assert done.stdout == b"ended 3\n"


@pytest.mark.parametrize(("killable", "status"), [(False, "stuck"), (True, "partial")])
async def test_a_lasting_host_waits_once_holds_one_process_and_recovers(
    machine, dead_mount, killable, status
):
    behind = str(venv(machine.folder / "mnt/env0"))
    for n in range(1000):
        link(machine.workspace / f"p{n}/.venv", machine.folder / f"mnt/env{n}")
    healthy = str(venv(machine.workspace / "healthy/.venv"))

    def staleness(report):
        return {record.prefix: record.stale for record in machine.own(report.environments)}

    async with machine.roost([machine.workspace]) as roost:
        assert staleness(await roost.refresh()) == {behind: False, healthy: False}
        with dead_mount(killable=killable) as dead:
            await roost.refresh(deadline=stretched(3))
            for _ in range(100):
                with trio.fail_after(25):
                    report = await roost.refresh(deadline=50)
                (walker,) = (m for m in report.managers if m.status != "ok")
                assert (walker.status, walker.blocked_on) == (status, (str(dead),))
                assert staleness(report) == {behind: True, healthy: False}
            assert eventually(lambda: only_extra_worker(roost))
            threads = ask_each(our_workers(), psutil.Process.num_threads)
            assert max(threads.values()) <= 2 + STALLS_PER_MOUNT
            assert roost.statistics().dead_paths == (str(dead),)
        report = await roost.refresh()
        assert report.complete
        assert staleness(report) == {behind: False, healthy: False}
        assert eventually(lambda: not extra_workers(roost))
        assert roost.statistics().dead_paths == ()


async def test_a_mount_that_comes_back_in_time_costs_nothing(machine, dead_mount):
    behind = venv(machine.folder / "mnt/env")
    link(machine.workspace / ".venv", behind)
    async with machine.roost([machine.workspace]) as roost, trio.open_nursery() as nursery:
        reports = []

        async def refresh():
            reports.append(await roost.refresh(deadline=50))

        with dead_mount():
            nursery.start_soon(refresh)
            await trio.sleep(1)
            assert not reports
        with trio.fail_after(25):
            while not reports:
                await trio.sleep(0.05)
        assert (await roost.refresh()).complete


async def test_a_plug_in_that_blocks_outside_the_reader_is_not_started_again(
    machine, dead_mount, monkeypatch
):
    source = "import os\nclass Blind:\n api_version = 1\n name = 'blind'\n"
    source += " def scan(self, context): return os.listdir(context.variables['DEAD'])\n"
    (machine.folder / "blind_plugin.py").write_text(source)
    monkeypatch.setattr(sys, "path", [*sys.path, str(machine.folder)])
    options = {
        "managers": ["blind_plugin:Blind"],
        "variables": {"DEAD": str(machine.folder / "mnt")},
    }
    async with machine.roost(**options) as roost:
        with dead_mount():
            assert (await roost.refresh(deadline=stretched(2))).managers[-1].status == "stuck"
            assert (held := eventually(lambda: only_extra_worker(roost)))
            with trio.fail_after(25):
                assert (await roost.refresh(deadline=50)).managers[-1].status == "stuck"
            assert eventually(lambda: only_extra_worker(roost) == held)
        assert eventually(lambda: not extra_workers(roost))
        assert (await roost.refresh()).complete
