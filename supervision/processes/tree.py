"""Processes as the system sees them: list them, kill them, and tell whether they have gone.

A process group misses children that call ``setsid``. On Linux a subreaper keeps those in
its tree, so that they can be found and killed before it is. No Trio.
"""

import os
import signal
import sys
import time
from collections.abc import Iterator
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
            # Not create_time(), which psutil shifts when the clock is set. The hash is of the
            # kernel's own record of the start, and is cut to fit any JSON reader's integers.
            return Identity(pid, hash(psutil.Process(pid)) % 2**53)
        return Identity(pid, 0)

    def is_running(process: Identity) -> bool:
        with suppress(psutil.Error):
            alive = psutil.Process(process.pid).status() != psutil.STATUS_ZOMBIE
            return alive and identity_of(process.pid) == process
        return False

    def children_of(pid: int) -> list[int]:
        with suppress(psutil.Error):
            children = psutil.Process(pid).children()
            return [child.pid for child in children if not _is_console_host(child)]
        return []

    def _is_console_host(process: psutil.Process) -> bool:
        """Windows makes it a child of the process that it serves, and ends it with that one."""
        with suppress(psutil.Error, OSError):
            return sys.platform == "win32" and process.name().lower() == "conhost.exe"
        return False

    def adopt_orphans() -> None:
        """Only Linux has subreapers."""


def descendants_of(pid: int) -> Iterator[int]:
    """Lazily, and the newest first: a runaway may grow faster than it can be listed."""
    unvisited = children_of(pid)
    while unvisited:
        child = unvisited.pop()
        yield child
        unvisited += children_of(child)


def _send(pid: int, name: str) -> None:
    # Windows has neither signal, and ends the process whatever it is sent.
    if number := getattr(signal, name, signal.SIGTERM if name == "SIGKILL" else None):
        with suppress(OSError):
            os.kill(pid, number)


def resume(process: Identity) -> None:
    """Let it go on, in case something has stopped it."""
    if identity_of(process.pid) == process:
        _send(process.pid, "SIGCONT")


class _Victims:
    """Processes that are stopped as they are found, so that none forks while we seek the rest."""

    def __init__(self) -> None:
        self._stopped: dict[int, Identity] = {}
        self._targets: list[int] = []

    def stop(self, pid: int) -> None:
        # One signal stops a whole group at once, with the members that we have yet to find.
        for target in (-pid, pid) if _leads_group(pid) else (pid,):
            _send(target, "SIGSTOP")
            self._targets.append(target)
        self._stopped[pid] = identity_of(pid)

    def stop_descendants(self, pid: int) -> None:
        """Look again until there is nothing new, since an orphan moves up the tree."""
        known = None
        while known != len(self._stopped):
            known = len(self._stopped)
            for each in descendants_of(pid):
                if each not in self._stopped:
                    self.stop(each)

    def kill(self) -> list[Identity]:
        # Children first: the kernel resumes a stopped group when it loses its parent.
        for target in reversed(self._targets):
            _send(target, "SIGKILL")
        return list(self._stopped.values())


def _leads_group(pid: int) -> bool:
    if sys.platform != "win32" and pid > 1:  # to a signal, group 1 means every process
        with suppress(OSError):
            return os.getpgid(pid) == pid
    return False


def kill_descendants(pid: int) -> list[Identity]:
    """Kill everything below ``pid``, and return what was killed."""
    victims = _Victims()
    victims.stop_descendants(pid)
    return victims.kill()


def kill_tree(root: Identity) -> list[Identity]:
    """Kill ``root`` and everything below it, and return what was killed."""
    if identity_of(root.pid) != root:
        return []
    victims = _Victims()
    victims.stop(root.pid)
    victims.stop_descendants(root.pid)
    return victims.kill()


def kill_group(leader: Identity) -> None:
    """Kill what is left of the group that ``leader`` began, even if it has exited.

    Where there is no subreaper, the group is all that ties its orphans to it. While a group has
    a member its number is given to no other process, so a stranger there means that it has none.
    """
    if sys.platform != "win32":
        now = identity_of(leader.pid)
        if now == leader or not is_running(now):
            with suppress(OSError):
                os.killpg(leader.pid, signal.SIGKILL)


def end_own_children(timeout: float) -> bool:
    """Kill and reap everything below this process. Return whether it has all gone.

    Only for a process that owns all its children, so never for a host.
    """
    give_up_at = time.monotonic() + timeout
    if sys.platform == "win32":
        victims = kill_descendants(os.getpid())
        while any(map(is_running, victims)) and time.monotonic() < give_up_at:
            time.sleep(0.01)
        return not any(map(is_running, victims))
    try:
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                if time.monotonic() >= give_up_at:
                    return False
                kill_descendants(os.getpid())
                time.sleep(0.001)
    except ChildProcessError:
        return True


if sys.platform == "linux":

    def private_memory(pid: int) -> int:
        """Its resident bytes, less the files that it has mapped. 0 if it has gone."""
        with suppress(OSError, ValueError), open(f"/proc/{pid}/statm", "rb", buffering=0) as file:
            _, resident, shared, *_ = map(int, file.read().split())
            return (resident - shared) * os.sysconf("SC_PAGE_SIZE")
        return 0

else:
    import psutil

    def private_memory(pid: int) -> int:
        with suppress(psutil.Error):
            return int(psutil.Process(pid).memory_info().rss)
        return 0


if sys.platform == "linux":

    def program_name(pid: int) -> str:
        """Empty if the system will not say."""
        with suppress(OSError), open(f"/proc/{pid}/comm", errors="replace") as file:
            return file.read().strip()
        return ""

else:

    def program_name(pid: int) -> str:
        import psutil

        # Windows has no exec, so a command's launcher and its venv's stay on as its parents.
        launchers = ("pyroost.exe", "python.exe", "py.exe")
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            names = (each.name() for each in (process, *process.parents()))
            return next((name for name in names if name.lower() not in launchers), "")
        return ""


def close_all_but(*kept: int) -> None:
    """Those that are open, and not every number up to the limit, which may be billions."""
    try:
        descriptors = set(map(int, os.listdir("/dev/fd")))
    except FileNotFoundError:  # a chroot with no /proc
        descriptors = set(range(1024))
    for descriptor in descriptors.difference(kept):
        os.closerange(descriptor, descriptor + 1)  # unlike close, it raises nothing
