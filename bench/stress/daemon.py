"""The daemon under test, as the kernel sees it. Only our own descendants are ever signalled."""

import ctypes
import os
import socket
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from bench.stress.evidence import Usage

SET_CHILD_SUBREAPER = 36
_INOTIFY = "anon_inode:inotify"
_PATIENCE = 30.0


class DaemonFailed(Exception):
    pass


class Daemon:
    def __init__(self, command: Sequence[str], root: Path, site: Path) -> None:
        self.socket = str(root / "socket")
        self._log = root / "daemon.log"
        # Whatever escapes the daemon then becomes our child, where it can be counted and ended.
        ctypes.CDLL(None).prctl(SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        variables = {"HOME": str(root), "PYROOST_SOCKET": self.socket, "PYTHONPATH": str(site)}
        with self._log.open("wb") as log:
            self._child = subprocess.Popen(
                [*command, "daemon", "run", "--idle", "120"],  # in case this process is killed
                env=variables,
                cwd=root,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self._process = psutil.Process(self._child.pid)

    def wait_until_listening(self) -> None:
        give_up_at = time.monotonic() + _PATIENCE
        while self._child.poll() is None and time.monotonic() < give_up_at:
            with socket.socket(socket.AF_UNIX) as probe:
                if probe.connect_ex(self.socket) == 0:
                    return
            time.sleep(0.05)
        raise DaemonFailed("the daemon did not start")

    def workers(self) -> list[psutil.Process]:
        """The children of its fork server."""
        with suppress(psutil.Error):
            return [worker for server in self._process.children() for worker in server.children()]
        return []

    def processor_seconds(self) -> dict[str, float]:
        """Its own, and those of all below it, living or reaped."""
        below = 0.0
        for process in self._process.children(recursive=True):
            with suppress(psutil.Error):
                below += sum(process.cpu_times()[:4])
        return {"daemon": sum(self._process.cpu_times()[:2]), "workers": below}

    def usage(self, warm: Mapping[int, str]) -> Usage:
        """At rest it may have a fork server and the ``warm`` workers, with a socket for each.

        Those are given by process id, with the names of their actors.
        """
        server = min(self._process.children(), key=lambda each: each.create_time())
        others = [p for p in psutil.Process().children(True) if p not in (self._process, server)]
        workers = [each for each in others if each.pid in warm]
        groups = {"daemon": [self._process], "fork server": [server]}
        groups["watching process"] = [each for each in workers if warm[each.pid] == "watcher"]
        groups["a worker"] = [each for each in workers if warm[each.pid] != "watcher"]
        descriptors = {k: max(map(_descriptors, v), default=0) for k, v in groups.items()}
        descriptors["daemon"] -= len(workers)
        megabytes = {k: max(map(_megabytes, v), default=0) for k, v in groups.items()}
        return Usage([_describe(p) for p in others if p not in workers], descriptors, megabytes)

    def stop(self) -> list[str]:
        """End it, and then all that it left behind, which is returned."""
        self._child.terminate()
        with suppress(subprocess.TimeoutExpired):
            self._child.wait(_PATIENCE)
        _, left = psutil.wait_procs(psutil.Process().children(True), timeout=3)
        leftovers = [f"{_describe(each)} outlived the daemon's stop" for each in left]
        for each in left:
            with suppress(psutil.Error):
                each.kill()
        psutil.wait_procs(left, timeout=3)
        return leftovers

    def complaints(self) -> list[str]:
        """It logs only faults of its own, and exits with 0 when it is told to stop."""
        log, status = self._log.read_text(errors="replace").strip(), self._child.poll()
        complaints = [f"the daemon exited with {status}"] if status else []
        return complaints + ([f"the daemon logged: {log[-4000:]}"] if log else [])


def holds_watches(process: psutil.Process) -> bool:
    return _INOTIFY in _open_names(process)


def _descriptors(process: psutil.Process) -> int:
    """Any process may come to hold one for the files' events, and one for the mounts'."""
    return process.num_fds() - len({_INOTIFY, "mountinfo"} & _open_names(process))


def _open_names(process: psutil.Process) -> set[str]:
    names = set()
    with suppress(OSError):
        for descriptor in Path(f"/proc/{process.pid}/fd").iterdir():
            with suppress(FileNotFoundError):  # it has just been closed
                names.add(descriptor.readlink().name)
    return names


def _megabytes(process: psutil.Process) -> float:
    memory = process.memory_info()
    return round((memory.rss - memory.shared) / 1e6, 1)


def _describe(process: psutil.Process) -> str:
    with suppress(psutil.Error):
        parent = "an orphan" if process.ppid() == os.getpid() else f"child of {process.ppid()}"
        return f"process {process.pid} ({process.status()}, {parent})"
    return f"process {process.pid}"
