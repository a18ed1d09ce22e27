"""Whole commands: what each finder is asked, how long it takes, and the daemon."""

import os
import pty
import subprocess
import tempfile
import termios
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

from bench import answers
from bench.lab import NO_DEADLINE, SCRIPTS, Lab, Scene
from bench.results import OURS, PET, WrongAnswer

PYROOST = str(SCRIPTS / "pyroost")
STARTUP_TIMEOUT = 60


def listing_command(lab: Lab, finder: str, workspaces: list[str], *options: str) -> list[str]:
    """``options`` are for pyroost."""
    if finder == OURS:
        return [PYROOST, "list", "--json", *options, *workspaces]
    arguments = {
        PET: ["find", "--json", *workspaces],
        "uv": ["python", "list", "--only-installed"],
        "findpython": ["--all", "--path"],
    }
    return [lab.peers[finder], *arguments[finder]]


def start(
    command: list[str],
    variables: dict[str, str],
    output: IO[bytes] | int = subprocess.DEVNULL,
    errors: IO[bytes] | int = subprocess.DEVNULL,
    input: int = subprocess.DEVNULL,
) -> "subprocess.Popen[bytes]":
    """In an empty folder, since PET searches the one that it starts in."""
    empty = variables["PWD"]
    return subprocess.Popen(
        command, bufsize=0, env=variables, cwd=empty, stdin=input, stdout=output, stderr=errors
    )


def timed(command: list[str], variables: dict[str, str]) -> tuple[float, int, bytes]:
    """The seconds that a whole command takes, its exit status, and what it printed."""
    with tempfile.TemporaryFile() as output:
        began = time.perf_counter()
        status = start(command, variables, output).wait()
        seconds = time.perf_counter() - began
        output.seek(0)
        return seconds, status, output.read()


def time_listing(
    lab: Lab, finder: str, scene: Scene, daemon: dict[str, str] | None = None
) -> float:
    """With no cache, unless ``daemon`` holds the variables of a running one."""
    options = ("--deadline", NO_DEADLINE, *(() if daemon else ("--no-daemon",)))
    command = listing_command(lab, finder, scene.workspaces, *options)
    variables = daemon or lab.variables(scene.variables)
    seconds, status, printed = timed(command, variables)
    if finder in (OURS, PET):
        found = answers.environments_in(finder, printed, "daemon" if daemon else "local")
        answers.check(finder, found, scene)
    elif status != 0 or not printed:
        raise WrongAnswer(f"{finder} exited with {status} and printed {printed[:200]!r}")
    return seconds


def time_at_a_terminal(command: list[str], variables: dict[str, str], expected: bytes) -> float:
    """A whole command, which has to print ``expected`` to a terminal of 80 columns."""
    terminal, device = pty.openpty()
    termios.tcsetwinsize(device, (24, 80))
    shown, began = b"", time.perf_counter()
    process = start(command, variables, device, device, device)
    os.close(device)
    with suppress(OSError):  # which is how a terminal ends
        while data := os.read(terminal, 1 << 16):
            shown += data
    status, seconds = process.wait(), time.perf_counter() - began
    os.close(terminal)
    if status or expected not in shown:
        raise WrongAnswer(f"{command[0]} exited with {status} and printed {shown[-200:]!r}")
    return seconds


@contextmanager
def running_daemon(variables: dict[str, str]) -> Iterator[int]:
    """Gives its process id, once it answers."""
    with start([PYROOST, "daemon", "run"], variables) as daemon:
        try:
            give_up_at = time.monotonic() + STARTUP_TIMEOUT
            while start([PYROOST, "daemon", "status"], variables).wait() != 0:
                if daemon.poll() is not None or time.monotonic() > give_up_at:
                    raise WrongAnswer("the daemon did not start")
            yield daemon.pid
        finally:
            daemon.terminate()
