"""Process trees: list them, kill them, and tell whether they have really gone. No Trio.

A process group misses children that call ``setsid``. On Linux a subreaper keeps those in
its tree, so that they can be found and killed before it is.
"""

import os
import signal
import sys
import time
from contextlib import suppress
from typing import NamedTuple

_PR_SET_CHILD_SUBREAPER = 36


class Identity(NamedTuple):
    """A process, as distinct from a later one that is given the same number."""

    pid: int
    birth: int


if sys.platform == "linux":

    def _status(path: str) -> list[bytes]:
        with suppress(OSError), open(path + "/stat", "rb", buffering=0) as file:
            return file.read().rpartition(b")")[2].split()
        return []

    def _threads(pid: int) -> list[str]:
        with suppress(OSError):
            return [f"/proc/{pid}/task/{thread}" for thread in os.listdir(f"/proc/{pid}/task")]
        return []

    def identity_of(pid: int) -> Identity:
        status = _status(f"/proc/{pid}")
        return Identity(pid, int(status[19]) if status else 0)

    def is_running(process: Identity) -> bool:
        """True until the kernel has released every thread, even if the first is a zombie."""
        if identity_of(process.pid) != process:
            return False
        return any(_status(t)[:1] not in ([], [b"Z"], [b"X"]) for t in _threads(process.pid))

    def children_of(pid: int) -> list[int]:
        if not os.path.exists("/proc/thread-self/children"):  # an optional kernel feature
            everyone = filter(str.isdigit, os.listdir("/proc"))
            return [int(p) for p in everyone if _status(f"/proc/{p}")[1:2] == [b"%d" % pid]]
        found: list[int] = []
        for thread in _threads(pid):
            with suppress(OSError), open(thread + "/children", "rb", buffering=0) as file:
                found += map(int, file.read().split())
        return found

    def adopt_orphans() -> None:
        import ctypes

        ctypes.pythonapi.prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))

else:
    import psutil

    def identity_of(pid: int) -> Identity:
        with suppress(psutil.Error):
            return Identity(pid, int(psutil.Process(pid).create_time() * 100))
        return Identity(pid, 0)

    def is_running(process: Identity) -> bool:
        with suppress(psutil.Error):
            alive = psutil.Process(process.pid).status() != psutil.STATUS_ZOMBIE
            return alive and identity_of(process.pid) == process
        return False

    def children_of(pid: int) -> list[int]:
        with suppress(psutil.Error):
            return [child.pid for child in psutil.Process(pid).children()]
        return []

    def adopt_orphans() -> None:
        """Only Linux has subreapers."""


def descendants_of(pid: int) -> list[int]:
    found = children_of(pid)
    for child in found:  # grows as it goes
        found += children_of(child)
    return found


def _send(pid: int, name: str) -> None:
    # Windows has neither signal, and ends the process whatever it is sent.
    if number := getattr(signal, name, signal.SIGTERM if name == "SIGKILL" else None):
        with suppress(OSError):
            os.kill(pid, number)


def resume(process: Identity) -> None:
    """Let it go on, in case something has stopped it."""
    if identity_of(process.pid) == process:
        _send(process.pid, "SIGCONT")


def kill_descendants(pid: int) -> list[Identity]:
    """Kill everything below ``pid``, and return what was killed.

    Each is stopped when it is first seen, so that none can fork while the rest are found.
    """
    victims: dict[int, Identity] = {}
    while fresh := [each for each in descendants_of(pid) if each not in victims]:
        for each in fresh:
            _send(each, "SIGSTOP")
            victims[each] = identity_of(each)
    for each in victims:
        _send(each, "SIGKILL")
    return list(victims.values())


def kill_tree(root: Identity) -> list[Identity]:
    """Kill ``root`` and everything below it, and return what was killed."""
    if identity_of(root.pid) != root:
        return []
    _send(root.pid, "SIGSTOP")
    victims = kill_descendants(root.pid)
    if sys.platform != "win32":
        with suppress(OSError):
            if os.getpgid(root.pid) == root.pid:  # members whose parents have gone
                os.killpg(root.pid, signal.SIGKILL)
    _send(root.pid, "SIGKILL")
    return [root, *victims]


def end_own_children(patience: float) -> bool:
    """Kill and reap everything below this process. Return whether it has all gone.

    Only for a process that owns all its children, so never for a host.
    """
    if sys.platform == "win32":
        return not kill_descendants(os.getpid())
    give_up_at = time.monotonic() + patience
    try:
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                if time.monotonic() >= give_up_at:
                    return False
                kill_descendants(os.getpid())
                time.sleep(0.001)
    except ChildProcessError:
        return True
