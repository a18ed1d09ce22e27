"""Start, inspect and stop a daemon from outside. Failures are ``Unavailable``. Not for Windows."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import closing, suppress
from socket import SocketType
from types import NoneType
from typing import TypeVar

import msgspec

import pyroost
from pyroost.client import Frozen, NotRunning, Unavailable, connect, surroundings
from pyroost.daemon.protocol import DaemonStatus, Hello
from pyroost.supervision import rpc
from pyroost.supervision.processes.tree import identity_of, is_running, kill_tree, resume
from pyroost.supervision.wire import Deframer, FramingError

if sys.platform != "win32":
    from pyroost.daemon.claim import recorded_pid

assert sys.platform != "win32"

T = TypeVar("T")

IDLE_SECONDS = 15 * 60
"""How long a daemon that nobody asked for outlives its last client."""
_KEPT = ("HOME", "USER", "LOGNAME", "LANG", "PYTHONUTF8", "PYTHONUSERBASE")
"""The variables that such a daemon needs, to find its packages and to spell paths as we do."""

TIMEOUT = 3.0
_START_TIMEOUT = 20.0
_POLL = 0.02


def start(path: str, options: list[str]) -> tuple[int, bool]:
    """Once a daemon answers, return its pid, and whether this call started it."""
    with suppress(NotRunning):
        return _answering(path, TIMEOUT), False
    child = _spawn(options, os.environ | {"PYROOST_SOCKET": path}, subprocess.PIPE)
    assert child.stderr is not None
    give_up_at = time.monotonic() + _START_TIMEOUT
    with child.stderr:
        while (time_left := give_up_at - time.monotonic()) > 0:
            with suppress(NotRunning, Frozen):
                pid = _answering(path, time_left)
                if pid and pid != child.pid:
                    _end(child)  # or it might take over after the winner is stopped
                return pid, pid in (child.pid, 0)
            if child.poll() is not None:
                # The winner of a race holds the lock a moment before it listens.
                give_up_at = min(give_up_at, time.monotonic() + (TIMEOUT if _rival(path) else 0))
            time.sleep(_POLL)
        _end(child)
        os.set_blocking(child.stderr.fileno(), False)
        said = os.fsdecode(child.stderr.read() or b"").strip().splitlines()
    reason = said[-1].removeprefix("pyroost: ") if said else f"no answer on {path}"
    raise Unavailable(f"the daemon did not start: {reason}")


def start_unasked(path: str) -> None:
    """Start a daemon that leaves when idle, and wait for nothing. If it fails, so be it.

    It outlives the shell and the project that it was started from, so it keeps nothing of theirs.
    """
    variables = {k: v for k, v in os.environ.items() if k in _KEPT or k.startswith("LC_")}
    variables |= {"PATH": os.defpath, "PYROOST_SOCKET": path}
    installed_in = os.path.dirname(pyroost.__path__[0])
    if installed_in in os.environ.get("PYTHONPATH", "").split(os.pathsep):
        variables["PYTHONPATH"] = installed_in
    with suppress(OSError):
        # By way of a child, or the program that `run` becomes would find itself a parent.
        if (child := os.fork()) == 0:
            try:
                signal.signal(signal.SIGINT, signal.SIG_DFL)  # a shell may have had it ignored
                _spawn(["--idle", str(IDLE_SECONDS)], variables, subprocess.DEVNULL)
            finally:
                os._exit(0)
        os.waitpid(child, 0)


def run_command(options: list[str]) -> list[str]:
    """The words that run a daemon of this installation."""
    return [sys.executable, "-P", "-m", "pyroost", "daemon", "run", *options]


def status(path: str) -> DaemonStatus:
    """What the daemon says of itself."""
    connection, _ = connect(path, TIMEOUT)
    with closing(connection):
        return _call(connection, path, "status", DaemonStatus)


def stop(path: str) -> None:
    """Return once the daemon has exited. One that is frozen, or turns us away, is signalled."""
    connection, pid = connect(path, TIMEOUT)
    with closing(connection):
        daemon = identity_of(pid)
        try:
            _call(connection, path, "stop", NoneType)
        except Unavailable:
            # Only a daemon writes this, so another program's socket never gets it killed.
            if not pid or recorded_pid(path) != pid:
                if pid and not is_running(daemon):
                    return
                raise
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)
            resume(daemon)
    if pid and not _wait_until(lambda: not is_running(daemon)):
        kill_tree(daemon)
        if not _wait_until(lambda: not is_running(daemon)):
            raise Unavailable(f"the daemon was killed, but the kernel still holds {pid}")


def _spawn(options: list[str], variables: dict[str, str], stderr: int) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        run_command(options),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=stderr,
        cwd=os.sep,
        env=variables,
        start_new_session=True,
    )


def _answering(path: str, timeout: float) -> int:
    """The pid of the daemon, if it is one that would serve this process's commands."""
    connection, pid = connect(path, timeout)
    with closing(connection):
        hello = _call(connection, path, "hello", Hello)
    if unseen := [each for each in surroundings() if each not in hello.surroundings]:
        remedy = "end it first with `pyroost daemon stop`"
        raise Unavailable(f"the daemon on {path} does not see {unseen[0]}; {remedy}")
    return pid


def _call(connection: SocketType, path: str, method: str, shape: type[T]) -> T:
    """Call one of the methods that a live daemon answers at once."""
    deframer = Deframer()
    try:
        with suppress(ConnectionError):  # what is left to read may say why it hung up
            connection.sendall(rpc.pack(rpc.Request(1, method)))
        while (body := deframer.next_message()) is None:
            if not (data := connection.recv(1 << 16)):
                raise ConnectionError
            deframer.feed(data)
        match rpc.parse(body):
            case rpc.Response(error=rpc.RpcError() as error):
                raise Unavailable(error.message)
            case rpc.Response(result=result):
                return msgspec.convert(result, shape)
    except TimeoutError:
        raise Frozen(path) from None
    except OSError:
        raise Unavailable(f"the daemon on {path} hung up") from None
    except (FramingError, rpc.RpcError, msgspec.ValidationError):
        pass
    raise Unavailable(f"what listens on {path} is no daemon of this version")


def _rival(path: str) -> bool:
    pid = recorded_pid(path)
    return pid is not None and is_running(identity_of(pid))


def _end(child: subprocess.Popen[bytes]) -> None:
    child.kill()
    with suppress(subprocess.TimeoutExpired):
        child.wait(1)


def _wait_until(condition: Callable[[], bool]) -> bool:
    give_up_at = time.monotonic() + TIMEOUT
    while not condition() and time.monotonic() < give_up_at:
        time.sleep(_POLL)
    return condition()
