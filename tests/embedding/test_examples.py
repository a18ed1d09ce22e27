"""The examples of embedding, run as a user would run them."""

import asyncio
import json
import runpy
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import pyroost
from tests.support.machine import eventually
from tests.support.trees import script, venv

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_supervisor_restarts_its_roost_and_leaves_nothing(machine):
    inventory = machine.folder / "out/inventory.json"
    log = machine.folder / "log"
    command = [sys.executable, EXAMPLES / "supervisor.py", inventory, machine.workspace]

    def logged(words, times):
        return eventually(lambda: log.read_text().count(words) >= times, patience=60)

    def lists(prefix):
        def is_listed():
            return inventory.exists() and str(prefix) in json.loads(inventory.read_text()).values()

        return eventually(is_listed, patience=60)

    with log.open("w") as stderr:
        supervisor = subprocess.Popen(command, env=machine.variables, stderr=stderr)
    assert logged("the service crashed: FileNotFoundError", 1)
    inventory.parent.mkdir()
    assert lists(venv(machine.workspace / "first"))

    old = psutil.Process(supervisor.pid).children(recursive=True)
    starts = log.read_text().count("the service is up")
    supervisor.send_signal(signal.SIGHUP)
    assert logged("the service is up", starts + 1)
    assert old
    assert not any(each.is_running() for each in old)
    assert lists(venv(machine.workspace / "second"))

    supervisor.terminate()
    assert supervisor.wait(60) == 0
    assert machine.leftovers() == []
    assert "Traceback" not in log.read_text()


def test_asyncio_program_lists_a_project(machine):
    prefix = venv(machine.workspace / ".venv")
    done = subprocess.run(
        [sys.executable, "-X", "dev", EXAMPLES / "asyncio_program.py", machine.workspace],
        env=machine.variables,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert f"venv\t{prefix}/bin/python" in done.stdout.splitlines()
    assert machine.leftovers() == []


def test_asyncio_bridge_passes_on_cancellation_and_errors(machine):
    open_bridge = runpy.run_path(EXAMPLES / "asyncio_program.py")["open_bridge"]
    hanging = script(machine.folder / "odd/python3", "exec /bin/sleep 120")

    async def main():
        with pytest.raises(ValueError, match="depth"):
            async with open_bridge([], depth=-1):
                pass
        async with open_bridge([], variables=machine.variables) as bridge:
            call = asyncio.create_task(bridge.call(lambda r: r.resolve(hanging, deadline=100)))
            assert await asyncio.to_thread(eventually, machine.leftovers, 40)
            call.cancel()
            assert await asyncio.to_thread(eventually, lambda: not machine.leftovers(), 40)
            with pytest.raises(pyroost.PyroostError, match="does not exist"):
                await bridge.call(lambda roost: roost.resolve(machine.folder / "absent"))

    asyncio.run(main())


def test_discover_runs_in_several_threads_at_once(machine):
    prefixes = [str(venv(machine.folder / name / ".venv")) for name in ("one", "two")]
    options = {"scope": "project", "deadline": 30, "variables": machine.variables}

    async def main():
        looks = (asyncio.to_thread(pyroost.discover, [Path(p).parent], **options) for p in prefixes)
        return await asyncio.gather(*looks)

    reports = asyncio.run(main())
    assert [each.prefix for report in reports for each in report.environments] == prefixes
