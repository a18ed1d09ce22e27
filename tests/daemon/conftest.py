import signal
import subprocess
from contextlib import ExitStack
from functools import partial

import pytest

from tests.daemon.wire import SocketWire
from tests.support.machine import eventually


class Daemon:
    """``pyroost daemon run``, as a child of the test."""

    def __init__(self, machine, stack, *words, variables=None):
        self._machine, self._stack = machine, stack
        self.path = machine.variables["PYROOST_SOCKET"]
        self.log = machine.folder / "daemon.log"
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                machine.command("daemon", "run", *words),
                env=machine.variables | (variables or {}),
                stdin=subprocess.DEVNULL,
                stderr=log,
            )
        stack.callback(self._end)
        assert eventually(self._answers, 60), self.log.read_text()

    def connect(self):
        wire = SocketWire(self.path)
        self._stack.callback(wire.close)
        return wire

    def params(self, **fields):
        return {"variables": self._machine.variables, "deadline": 60} | fields

    def status(self):
        wire = self.connect()
        status = wire.call("status")
        wire.close()
        return status

    def is_at_rest(self):
        status = self.status()
        return not status["requests"] and not any(m["running"] for m in status["managers"])

    def _answers(self):
        try:
            return self.status()
        except OSError:
            return False

    def _end(self):
        self.process.send_signal(signal.SIGCONT)
        self.process.terminate()
        self.process.wait(30)
        assert "Traceback" not in self.log.read_text()


@pytest.fixture
def machine(machine):
    """A command waits on the daemon for a fifth of its deadline, so give each a long one."""
    machine.report = partial(machine.report, "--deadline", "50")
    return machine


@pytest.fixture
def run_daemon(machine):
    with ExitStack() as stack:
        yield lambda *words, **options: Daemon(machine, stack, *words, **options)


@pytest.fixture
def daemon(run_daemon):
    return run_daemon()


@pytest.fixture
def spawn(machine):
    """Start a command in the background, with its output on pipes."""
    with ExitStack() as stack:

        def start(*words, **options):
            pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
            process = subprocess.Popen(
                machine.command(*words), cwd=machine.home, env=machine.variables, **pipes | options
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield start
