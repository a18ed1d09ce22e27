"""The launcher for systems without fork, with real processes."""

import os
import sys
from contextlib import asynccontextmanager

import psutil
import pytest
import trio

from pyroost.actors.jobs import PIPE_ENTRY
from pyroost.supervision.processes.launchers import LaunchError, SpawnLauncher, wait_until
from pyroost.supervision.processes.tree import identity_of, is_running
from tests.support import trees
from tests.support.processes import pid_in, those


@asynccontextmanager
async def open_launcher(python=None):
    async with trio.open_nursery() as nursery:
        launcher = SpawnLauncher(nursery, PIPE_ENTRY, python and str(python))
        try:
            yield launcher
        finally:
            await launcher.aclose()


async def first_number(worker):
    return int(await worker.channel.stream.receive_some())


def is_no_worker(process):
    return PIPE_ENTRY not in process.cmdline()


@pytest.mark.slow
async def test_a_roost_without_fork_lists_environments_and_ends_a_hung_probe(machine, monkeypatch):
    monkeypatch.delattr(os, "fork")
    made = trees.venv(machine.workspace / "app/.venv")
    noted = machine.folder / "pid"
    before = set(psutil.Process().children())
    async with machine.roost([machine.workspace], deadlines={"system": 10}) as roost:
        await roost.refresh(deadline=120)  # so that start-up is no part of the next call
        hung = trees.script(machine.bin / "python3.9", f"echo $$ > {noted}; exec /bin/sleep 300")
        report = await roost.refresh(deadline=120)
        workers = set(psutil.Process().children()) - before
        assert those(workers, lambda each: PIPE_ENTRY in each.cmdline())
        # One that was dismissed has no command line while it dies.
        assert await wait_until(lambda: not those(workers, is_no_worker), 30)
        assert not is_running(identity_of(pid_in(noted)))
    assert str(made) in [each.prefix for each in report.environments]
    unfinished = {each.name: each.blocked_on for each in report.managers if each.status != "ok"}
    assert unfinished == {"system": (str(hung),)}
    assert not any(each.is_running() for each in workers)


async def test_a_worker_exits_and_is_reaped_when_its_stream_closes():
    async with open_launcher() as launcher:
        worker = await launcher.launch()
        await worker.channel.stream.aclose()
        assert await wait_until(lambda: worker.reaped, 30)
        assert worker.status == 0


async def test_the_worker_started_while_waiting_is_used_first_unless_it_has_died():
    async with open_launcher() as launcher:
        before = set(psutil.Process().children())
        await launcher.wait_ready()
        [spare] = set(psutil.Process().children()) - before
        first = await launcher.launch()
        assert first.identity.pid == spare.pid
        await launcher.wait_ready()
        [doomed] = set(psutil.Process().children()) - before - {spare}
        doomed.kill()
        assert await wait_until(lambda: launcher._first.reaped, 30)
        assert is_running((await launcher.launch()).identity)


async def test_ending_a_worker_ends_a_child_in_another_session(tmp_path):
    code = "import subprocess as s; p = s.Popen(['sleep', '300'], start_new_session=True)"
    code += "; print(p.pid, flush=True); p.wait()"
    python = trees.script(tmp_path / "python", f'echo ready >&2; exec {sys.executable} -c "{code}"')
    async with open_launcher(python) as launcher:
        worker = await launcher.launch()
        child = identity_of(await first_number(worker))
        assert is_running(child)
        await worker.end()
        assert await wait_until(lambda: worker.reaped and not is_running(child), 30)


async def test_a_crashed_workers_children_are_ended(tmp_path):
    python = trees.script(
        tmp_path / "python", "echo ready >&2; sleep 300 & echo $!; read _; exit 7"
    )
    async with open_launcher(python) as launcher:
        worker = await launcher.launch()
        child = identity_of(await first_number(worker))
        await worker.channel.stream.send_all(b"\n")
        assert await wait_until(lambda: worker.reaped and not is_running(child), 30)
        assert worker.status == 7


async def test_a_cancelled_launch_leaves_no_process(tmp_path):
    noted = tmp_path / "pid"
    python = trees.script(tmp_path / "python", f"echo $$ > {noted}; exec sleep 300")
    async with open_launcher(python) as launcher:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(launcher.launch)
            assert await wait_until(lambda: bool(pid_in(noted)), 30)
            nursery.cancel_scope.cancel()
        assert await wait_until(lambda: not psutil.pid_exists(pid_in(noted)), 30)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("echo 'No module named msgspec' >&2; exit 1", "ended: No module named msgspec"),
        ("exit 9", "exited with status 9"),
        (None, "cannot start the workers' interpreter.*No such file"),
    ],
)
async def test_an_interpreter_that_cannot_start_is_named_with_the_cause(body, cause, tmp_path):
    if body:
        trees.script(tmp_path / "python", body)
    async with open_launcher(tmp_path / "python") as launcher:
        await launcher.wait_ready()
        with pytest.raises(LaunchError, match=cause):
            await launcher.launch()
