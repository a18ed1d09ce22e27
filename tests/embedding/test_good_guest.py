"""``open_roost`` leaves its host's process as it found it."""

import gc
import os
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress

import psutil
import pytest
import trio

import pyroost
from tests.support.machine import eventually
from tests.support.processes import named
from tests.support.trees import script, venv

# In an interpreter of its own, so that importing pyroost is watched too.
WATCHFUL_HOST = """
import gc, logging, os, signal, subprocess, sys, warnings, trio

def settings():
    ours = [logging.getLogger(name) for name in ("pyroost", "pyroost.supervisor")]
    mask = os.umask(0); os.umask(mask)
    return (
        [signal.getsignal(number) for number in signal.valid_signals()],
        signal.pthread_sigmask(signal.SIG_BLOCK, ()),
        [(each.level, each.propagate) for each in (logging.root, *ours)],
        [h for each in (logging.root, *ours) for h in each.handlers
         if not (each in ours and isinstance(h, logging.NullHandler))],
        logging.root.manager.disable, logging.lastResort, list(warnings.filters),
        dict(os.environ), os.getcwd(), mask, list(sys.path), sys.excepthook,
        gc.isenabled(), gc.get_freeze_count(), getattr(subprocess, "_USE_VFORK", None),
    )

async def main():
    signal.signal(signal.SIGCHLD, getattr(signal, sys.argv[1]))
    signal.set_wakeup_fd(wakeup := signal.set_wakeup_fd(-1))
    before = settings()
    import pyroost
    async with pyroost.open_roost(managers=["absent:Manager"]) as roost:
        report = await roost.refresh(deadline=30)
        assert [each.name for each in report.managers if each.status != "ok"] == ["absent:Manager"]
        assert settings() == before
    assert settings() == before
    assert signal.set_wakeup_fd(wakeup) == wakeup

trio.run(main)
"""


@pytest.mark.parametrize("on_child_exit", ["SIG_DFL", "SIG_IGN"])
def test_it_installs_no_handler_or_logging_and_prints_nothing(machine, on_child_exit):
    done = subprocess.run(
        [sys.executable, "-X", "dev", "-c", WATCHFUL_HOST, on_child_exit],
        env=machine.variables,
        cwd=machine.home,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


@pytest.fixture
def hanging_python(machine):
    script(machine.bin / "python3", "/bin/sleep 120 & exec /bin/sleep 120")


async def test_the_hosts_own_children_are_neither_reaped_nor_killed(machine, hanging_python):
    with (
        subprocess.Popen(["/bin/sh", "-c", "exit 42"]) as ended,
        subprocess.Popen(["/bin/cat"], stdin=subprocess.PIPE) as running,
    ):
        async with machine.roost() as roost:
            assert not (await roost.refresh(deadline=1)).complete
        assert running.poll() is None
        assert ended.wait() == 42  # it would be 0, had anyone else reaped it


async def test_workers_hold_none_of_the_hosts_descriptors(machine):
    reading, writing = os.pipe()
    os.set_inheritable(writing, True)
    os.set_blocking(reading, False)
    with open(reading, "rb", buffering=0) as pipe:
        async with machine.roost() as roost:
            await roost.refresh(deadline=30)
            os.close(writing)
            assert pipe.read() == b""


@contextmanager
def leaving_nothing():
    """Collection is off meanwhile, as it would hide what was only dropped, and never closed."""
    gc.collect()
    gc.disable()
    try:
        before, earlier = holdings(), set(psutil.Process().children(recursive=True))
        yield earlier
        assert holdings() == before
        # What an earlier test left may exit meanwhile.
        assert set(psutil.Process().children(recursive=True)) <= earlier
    finally:
        gc.enable()


def holdings():
    own_threads = [each for each in threading.enumerate() if "Trio" not in each.name]
    tasks = trio.lowlevel.current_statistics().tasks_living
    return psutil.Process().num_fds(), own_threads, tasks


class HostsOwnError(Exception):
    pass


@pytest.mark.parametrize("way_out", ["return", "raise", "cancel"])
async def test_nothing_is_left_whichever_way_the_block_ends(way_out, machine, hanging_python):
    with leaving_nothing() as earlier, trio.CancelScope() as scope, suppress(HostsOwnError):
        async with machine.roost([machine.workspace]) as roost, roost.subscribe(watch=True):
            with trio.fail_after(30):
                while not machine.leftovers():  # until the hanging interpreter runs
                    await trio.sleep(0.05)
            started = psutil.Process().children(recursive=True)
            if way_out == "raise":
                raise HostsOwnError
            if way_out == "cancel":
                scope.cancel()
                await roost.refresh()
    assert [each for each in started if each.is_running() and each not in earlier] == []


@pytest.mark.parametrize("seconds", [0, 0.02, 0.1, 0.3])
async def test_nothing_is_left_when_opening_is_cancelled(seconds, machine):
    with leaving_nothing(), trio.move_on_after(seconds):
        async with machine.roost() as roost:
            await roost.refresh()
            await trio.sleep_forever()


async def test_two_roosts_run_at_once_and_one_outlives_the_other(machine):
    first, second = (str(venv(machine.folder / name / ".venv")) for name in ("one", "two"))

    async def expect(roost, prefix):
        report = await roost.refresh("project", deadline=30)
        assert (report.complete, [each.prefix for each in report.environments]) == (True, [prefix])

    async with machine.roost([machine.folder / "one"]) as one:
        async with machine.roost([machine.folder / "two"]) as two, trio.open_nursery() as nursery:
            nursery.start_soon(expect, one, first)
            nursery.start_soon(expect, two, second)
        workers = [each.processes for each in one.statistics().managers if each.name == "venv"]
        await expect(one, first)
        assert workers == [
            each.processes for each in one.statistics().managers if each.name == "venv"
        ]
    with pytest.raises(trio.ClosedResourceError):
        await one.refresh()


def test_workers_go_when_the_host_is_killed(machine, hanging_python):
    program = "import pyroost; pyroost.discover(deadline=100)"
    with subprocess.Popen([sys.executable, "-c", program], env=machine.variables) as host:
        try:
            assert eventually(lambda: named(machine.leftovers(), "sleep"), patience=30)
        finally:
            host.kill()
    assert eventually(lambda: not machine.leftovers(), patience=60)


def run_host(machine, program):
    command = [sys.executable, "-X", "dev", "-c", program]
    done = subprocess.run(command, env=machine.variables, capture_output=True, text=True)
    return done.returncode, done.stdout, done.stderr


@pytest.mark.parametrize(
    ("name", "frozen", "python"),
    [("python-app", True, None), ("python-app", True, "itself"), ("uwsgi", False, None)],
)
def test_an_application_is_not_started_again(machine, monkeypatch, name, frozen, python):
    started = machine.folder / "started"
    application = script(machine.folder / name, f"echo > {started}")
    real = sys.executable
    monkeypatch.setattr(sys, "executable", str(application))
    monkeypatch.setattr(sys, "frozen", frozen, raising=False)
    monkeypatch.setattr(sys, "orig_argv", [])
    with pytest.raises(pyroost.PyroostError, match="the option `python`"):
        pyroost.discover(variables=machine.variables, python=python and application)
    assert not started.exists()
    assert pyroost.discover(variables=machine.variables, python=real, deadline=60).complete


ASYNCIO_HOST = """
import asyncio, os, signal, pyroost

async def main():
    heard = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, heard.set)
    pyroost.discover(deadline=60, variables=os.environ | {"LANG": str(os.getpid())})
    await asyncio.wait_for(heard.wait(), 10)

asyncio.run(main(), debug=False)
"""


def test_a_signal_during_a_blocking_call_reaches_the_hosts_loop(machine):
    script(machine.bin / "python3", 'kill -TERM "$LANG"')  # a probe gets few other variables
    assert run_host(machine, ASYNCIO_HOST) == (0, "", "")


INTERRUPTED_HOST = """
import os, signal, sys, threading, psutil, pyroost

signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGTERM, lambda *_: sys.exit())
try:
    pyroost.discover(deadline=100, variables=os.environ | {"LANG": str(os.getpid())})
except BaseException as error:
    print(type(error).__name__, psutil.Process().children(), threading.active_count())
"""


@pytest.mark.parametrize(("name", "raised"), [("INT", "KeyboardInterrupt"), ("TERM", "SystemExit")])
def test_a_handler_that_raises_ends_a_blocking_calls_work_first(machine, name, raised):
    script(machine.bin / "python3", f'kill -{name} "$LANG"; exec /bin/sleep 120')
    assert run_host(machine, INTERRUPTED_HOST) == (0, f"{raised} [] 1\n", "")
    assert not machine.leftovers()


HOST_WITH_SIGPIPE = """
import signal, socket, psutil, trio
from pyroost.actors.runtime import open_runtime
from pyroost.supervision.processes.launchers import LaunchError
from pyroost.supervision.rpc import Disconnected

async def main():
    async with open_runtime() as runtime:
        worker = await runtime.launcher.launch()
        # As if each had died just before the write, too late for Trio to hear of it.
        worker.channel.stream.socket.shutdown(socket.SHUT_WR)
        try:
            await worker.channel.send(b"{}")
        except Disconnected:
            print("no worker")
        await worker.channel.stream.aclose()
        psutil.Process().children()[0].suspend()
        runtime.launcher._connection._socket.shutdown(socket.SHUT_WR)
        try:
            await runtime.launcher.launch()
        except LaunchError:
            print("no server")

signal.signal(signal.SIGPIPE, signal.SIG_DFL)
trio.run(main)
"""


def test_a_dead_worker_or_helper_sends_the_host_no_sigpipe(machine):
    assert run_host(machine, HOST_WITH_SIGPIPE) == (0, "no worker\nno server\n", "")
