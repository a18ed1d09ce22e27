"""The fork server: a process that forks workers on request, and cleans up after them.

The host sends one byte with a socket attached for each worker it wants. The server answers
in lines: ``ready``, ``forked PID BIRTH``, and ``exited PID STATUS`` once the worker and its
orphans have gone. When the host's end closes, however it died, everything here is killed.

The host keeps its copy of an attached socket until it hears ``forked``. macOS may shut down a
socket that is open in no process while it is on its way (bpo-14669).

The server has none of the host's descriptors, and shares only its packages, or if it is a fork of
the host, what that has imported. No Trio.
"""

import gc
import os
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import IO, TYPE_CHECKING, Any, NamedTuple, NoReturn, Protocol

from pyroost.supervision.processes import tree
from pyroost.supervision.processes.tree import close_all_but

_ORPHAN_TIMEOUT = 0.2

# -I keeps the current directory and PYTHON* variables out. The host's own folders come
# after the helper's, so that nothing in them can stand in for the standard library.
_BOOTSTRAP = """\
import gc, sys
gc.disable()  # importing makes many objects and no garbage
sys.path += [folder for folder in sys.argv[2:] if folder not in sys.path]
module, _, function = sys.argv[1].partition(":")
entry = getattr(__import__(module, fromlist=[function]), function)
gc.freeze()
gc.enable()
entry()
"""


def current_directory() -> str | None:
    """``None`` if it has been deleted. This does not touch the disk."""
    try:
        return os.getcwd()
    except OSError:
        return None


def neutral_folder() -> str:
    """Where a child starts, so that it neither waits on the caller's folder nor keeps it busy."""
    if sys.platform == "win32":  # where the root is that of our drive, which may be a dead share
        return os.environ.get("SYSTEMROOT", "C:\\Windows")
    return "/"


def package_folders() -> list[str]:
    """The caller's, except for its current directory, which may be a stranger's."""
    here = current_directory()
    return [folder for folder in sys.path if os.path.isabs(folder) and folder != here]


def _executable_is_python() -> bool:
    """In a frozen application, or one that embeds Python, it may be the application itself."""
    if getattr(sys, "frozen", False) or not sys.executable:
        return False
    name = os.path.basename(sys.executable).lower()
    # Under any name, a Python takes its own part off the front of the command line.
    return "python" in name or "pypy" in name or len(sys.orig_argv) > len(sys.argv)


def helper_command(entry: str, python: str | None) -> list[str]:
    """The command that calls ``module:function`` with the caller's packages.

    Raises ``OSError`` if that would start the host application again, instead of a Python.
    """
    if (python or sys.executable) == sys.executable and not _executable_is_python():
        raise OSError(
            f"sys.executable ({sys.executable!r}) is not a Python; "
            "set the option `python` to one that has pyroost installed"
        )
    installed_in = os.path.dirname(sys.modules[entry.partition(".")[0]].__path__[0])
    options = ["-I", "-X", f"utf8={sys.flags.utf8_mode}", "-c", _BOOTSTRAP]
    return [python or sys.executable, *options, entry, *package_folders(), installed_in]


def start_helper(
    entry: str, python: str | None, stdin: int | IO[Any], stdout: int | IO[Any], stderr: int
) -> subprocess.Popen[bytes]:
    """Run ``module:function``, with none of the caller's pipes, terminal or directory."""
    return subprocess.Popen(
        helper_command(entry, python),
        bufsize=0,
        stdin=stdin,
        stdout=stdout,
        stderr=stderr,
        cwd=neutral_folder(),
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )


class _Child(Protocol):
    """What the host needs of the server's process, whether that was forked or started afresh."""

    pid: int

    def poll(self) -> int | None: ...

    def send_signal(self, number: int, /) -> None: ...


class ForkServer(NamedTuple):
    """A server that has been started, and the host's end of its connection."""

    process: _Child
    connection: socket.socket


assert sys.platform != "win32" or not TYPE_CHECKING  # there, the rest is never called


class ForkedHelper:
    """A fork of this process that runs ``entry``, with as much of ``Popen`` as its owner needs.

    It is spared starting Python, and importing what has been imported already. So it is only for
    a process that is ours alone, and has started no thread. It is cut off as a started one is.
    """

    def __init__(self, entry: str, descriptor: int) -> None:
        self._status: int | None = None
        # Until it has left our session, Ctrl-C would have it carry on as a second host.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            self.pid = os.fork()
            if self.pid == 0:
                _become_helper(entry, descriptor)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def poll(self) -> int | None:
        if self._status is None:
            try:
                pid, status = os.waitpid(self.pid, os.WNOHANG)
            except ChildProcessError:  # our parent left SIGCHLD ignored
                pid, status = self.pid, 0
            self._status = os.waitstatus_to_exitcode(status) if pid else None
        return self._status

    def send_signal(self, number: int) -> None:
        if self.poll() is None:
            os.kill(self.pid, number)


def _become_helper(entry: str, descriptor: int) -> NoReturn:
    try:
        os.setsid()
        signal.signal(signal.SIGINT, signal.default_int_handler)
        for standard in (0, 1, 2):
            os.dup2(descriptor, standard)
        close_all_but(0, 1, 2)
        sys.path[:] = package_folders()
        os.chdir(neutral_folder())
        gc.disable()
        module, _, function = entry.partition(":")
        serve = getattr(__import__(module, fromlist=[function]), function)
        gc.freeze()
        gc.enable()
        serve()
    except BaseException as error:
        os.write(2, f"{type(error).__name__}: {error}\n".encode(errors="replace"))
    finally:
        os._exit(1)


def start_fork_server(
    entry: str, python: str | None = None, *, by_forking: bool = False
) -> ForkServer:
    """Returns at once, so that the server starts up beside the host."""
    ours, theirs = socket.socketpair()
    with theirs:
        try:
            # Until it is ready, what it prints comes to us: that is why it failed to start.
            end = theirs.fileno()
            process: _Child = (
                ForkedHelper(entry, end)
                if by_forking
                else start_helper(entry, python, end, end, end)
            )
        except BaseException:
            ours.close()
            raise
    return ForkServer(process, ours)


def serve(work: Callable[[int], None]) -> NoReturn:
    """Be the server. Each worker calls ``work`` with the descriptor of its socket."""
    try:
        _Server(work).run()
    finally:
        tree.end_own_children(_ORPHAN_TIMEOUT)
        os._exit(0)


class _Server:
    """The loop inside the fork server, which forks workers and reports their exits to the host."""

    def __init__(self, work: Callable[[int], None]) -> None:
        self._work = work
        self._host = socket.socket(fileno=os.dup(0))
        self._workers: set[int] = set()
        self._wake, self._waker = socket.socketpair()

    def run(self) -> None:
        with open(os.devnull, "r+b") as nothing:
            for descriptor in (0, 1, 2):
                os.dup2(nothing.fileno(), descriptor)
        self._waker.setblocking(False)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        signal.set_wakeup_fd(self._waker.fileno(), warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        tree.adopt_orphans()
        gc.freeze()  # or each worker's collector would copy every page that it shares with us
        self._host.sendall(b"\nready\n")
        while True:
            ready, _, _ = select.select([self._host, self._wake], [], [])
            if self._wake in ready:
                self._wake.recv(4096)
                self._reap()
            if self._host in ready:
                request, descriptors, _, _ = socket.recv_fds(self._host, 1, 1)
                if not request:
                    return
                self._fork(descriptors[0])

    def _fork(self, descriptor: int) -> None:
        pid = os.fork()
        if pid == 0:
            self._become_worker(descriptor)
        os.close(descriptor)
        self._workers.add(pid)
        self._host.sendall(b"forked %d %d\n" % tree.identity_of(pid))

    def _become_worker(self, descriptor: int) -> NoReturn:
        try:
            signal.set_wakeup_fd(-1)
            for number in (signal.SIGCHLD, signal.SIGTERM):
                signal.signal(number, signal.SIG_DFL)
            for ours in (self._host, self._wake, self._waker):
                ours.close()
            os.set_inheritable(descriptor, False)
            os.set_blocking(descriptor, True)
            # Not a session: Linux may share the processors out by session, and the host, which
            # keeps the deadlines, would then get no more than each one of its many workers.
            os.setpgid(0, 0)
            tree.adopt_orphans()
            self._work(descriptor)
        finally:
            os._exit(1)

    def _reap(self) -> None:
        if exited := self._collect():
            orphans = [pid for pid in tree.children_of(os.getpid()) if pid not in self._workers]
            victims = [each for pid in orphans for each in tree.kill_tree(tree.identity_of(pid))]
            for pid in exited:  # without a subreaper, the group is all that ties them together
                with suppress(OSError):
                    os.killpg(pid, signal.SIGKILL)
            give_up_at = time.monotonic() + _ORPHAN_TIMEOUT
            while any(map(tree.is_running, victims)) and time.monotonic() < give_up_at:
                time.sleep(0.002)
            self._reap()
            self._host.sendall(b"".join(b"exited %d %d\n" % each for each in exited.items()))

    def _collect(self) -> dict[int, int]:
        """Reap every child that has ended, and return the workers among them."""
        exited = {}
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] in self._workers:
                    self._workers.remove(ended[0])
                    exited[ended[0]] = os.waitstatus_to_exitcode(ended[1])
        return exited
