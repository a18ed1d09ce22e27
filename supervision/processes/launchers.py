"""Start workers, end them, and know that they have ended.

``ForkLauncher`` is the host's side of the fork server, which it replaces if it dies.

``SpawnLauncher`` starts each worker as a new interpreter, on pipes, for systems that cannot fork.
Such a worker writes the line ``ready`` to standard error once it has started up; what comes
before that is why it could not. It exits when its standard input closes. On Windows its tree
is held by a job object. Elsewhere there is no subreaper above it, so if it crashes, those of
its children that have left its process group escape.
"""

import os
import signal
import socket
import struct
import subprocess
import sys
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Protocol

import trio

from pyroost.supervision.deadlines import KILL_TIMEOUT
from pyroost.supervision.errors import Explained
from pyroost.supervision.processes import fork_server
from pyroost.supervision.processes.fork_server import ForkServer, helper_command, neutral_folder
from pyroost.supervision.processes.job_object import CREATE_SUSPENDED, JobObject
from pyroost.supervision.processes.tree import (
    Identity,
    identity_of,
    is_running,
    kill_group,
    kill_tree,
)
from pyroost.supervision.rpc import NO_SIGPIPE, Channel

_KEPT_OUTPUT = 4096
_ORPHAN_TIMEOUT = 0.2


class LaunchError(Explained):
    """No process could be started."""


async def wait_until(condition: Callable[[], bool], timeout: float) -> bool:
    """Poll for what has no event to wait on. Shielded, and bounded by ``timeout``."""
    began = trio.current_time()
    with trio.CancelScope(shield=True, relative_deadline=timeout):
        while not condition():
            waited = trio.current_time() - began
            await trio.sleep(min(max(waited / 8, 0.0005), 0.02))
    return condition()


class Process:
    """A child process as its host sees it, with the channel on which they talk."""

    def __init__(self, identity: Identity, stream: trio.abc.Stream) -> None:
        self.identity = identity
        self.channel = Channel(stream)
        self.status: int | None = None
        """Set by its launcher once it has been reaped."""

    @property
    def reaped(self) -> bool:
        return self.status is not None

    def kill(self) -> list[Identity]:
        return kill_tree(self.identity)

    async def end(self) -> list[Identity]:
        """Kill its whole tree. Return what the kernel still holds after a bounded wait."""
        victims = self.kill()
        await trio.aclose_forcefully(self.channel.stream)
        await wait_until(lambda: self.reaped and not any(map(is_running, victims)), KILL_TIMEOUT)
        return list(filter(is_running, victims))


class Launcher(Protocol):
    """Starts the workers of one runtime."""

    async def launch(self) -> Process:
        """Start a worker. If this is cancelled, the worker ends without having had work."""

    async def wait_ready(self) -> None:
        """Wait out the start-up of our own installation."""

    async def aclose(self) -> None:
        """End every process that was launched."""


def describe_exit(status: int | None) -> str:
    """Say how a process ended, in words to follow its name. ``None`` is an unknown status."""
    if status is None:
        return "closed its connection"
    if status >= 0:
        return f"exited with status {status}"
    known = {each.value: each.name for each in signal.Signals}
    return f"was killed by {known.get(-status, f'signal {-status}')}"


class _Spawned(Process):
    """A worker that is the host's own child, on pipes."""

    def __init__(self, child: trio.Process, job: JobObject | None) -> None:
        assert child.stdio is not None
        super().__init__(identity_of(child.pid), child.stdio)
        self._child = child
        self._job = job
        self._output = b""
        self._settled = trio.Event()
        """It is ready, or it has ended."""

    def kill(self) -> list[Identity]:
        if self._job is None:
            return [] if self.reaped else super().kill()
        victims = list(map(identity_of, self._job.members()))
        self._job.terminate()
        return victims

    async def wait_ready(self) -> None:
        """Raises ``LaunchError`` if it ends first."""
        await self._settled.wait()
        if not self._said_ready:
            last_line = self._output.strip().rpartition(b"\n")[2].decode(errors="replace")
            reason = last_line[:300] or f"it {describe_exit(self.status)}"
            raise LaunchError(f"the workers' interpreter ended: {reason}")

    async def watch(self) -> None:
        """Reap it and end its orphans. Only then does it count as reaped."""
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._listen)
            status = await self._child.wait()
            orphans = self._kill_orphans()
            await wait_until(lambda: not any(map(is_running, orphans)), _ORPHAN_TIMEOUT)
            # Its last words may still be in the pipe, which an orphan may be holding open.
            nursery.cancel_scope.relative_deadline = _ORPHAN_TIMEOUT
        if self._job is not None:
            self._job.close()
        self.status = status
        self._settled.set()

    @property
    def _said_ready(self) -> bool:
        return b"ready" in self._output.splitlines()

    async def _listen(self) -> None:
        assert self._child.stderr is not None
        async with self._child.stderr as stream:
            async for data in stream:
                self._output = self._output[-_KEPT_OUTPUT:] + data
                if self._said_ready:
                    self._settled.set()
                    return

    def _kill_orphans(self) -> list[Identity]:
        kill_group(self.identity)
        return [] if self._job is None else self.kill()


class SpawnLauncher:
    """Starts each worker as a new interpreter."""

    def __init__(self, nursery: trio.Nursery, entry: str, python: str | None) -> None:
        self._nursery = nursery
        self._entry = entry
        self._python = python
        self._workers: list[_Spawned] = []
        self._first: _Spawned | None = None

    async def launch(self) -> Process:
        await trio.lowlevel.checkpoint()
        first, self._first = self._first, None
        return first if first and not first.reaped else await self._start()

    async def wait_ready(self) -> None:
        """Start the first worker. If that fails, the first ``launch`` will say why."""
        with suppress(LaunchError):
            self._first = await self._start()

    async def aclose(self) -> None:
        workers, self._workers, self._first = self._workers, [], None
        victims = [victim for worker in workers for victim in worker.kill()]
        for worker in workers:
            await trio.aclose_forcefully(worker.channel.stream)
        await wait_until(
            lambda: all(each.reaped for each in workers) and not any(map(is_running, victims)),
            KILL_TIMEOUT,
        )

    async def _start(self) -> _Spawned:
        try:
            worker = await _spawn(helper_command(self._entry, self._python))
        except OSError as error:
            raise LaunchError(f"cannot start the workers' interpreter: {error}") from None
        self._workers = [*(each for each in self._workers if not each.reaped), worker]
        self._nursery.start_soon(worker.watch)
        try:
            await worker.wait_ready()
        except BaseException:
            worker.kill()
            await trio.aclose_forcefully(worker.channel.stream)
            raise
        return worker


async def _spawn(command: list[str]) -> _Spawned:
    """With none of the caller's pipes, terminal or directory."""
    pipe, root = subprocess.PIPE, neutral_folder()
    if sys.platform != "win32":
        child = await trio.lowlevel.open_process(
            command, stdin=pipe, stdout=pipe, stderr=pipe, cwd=root, start_new_session=True
        )
        return _Spawned(child, None)
    else:
        flags = subprocess.CREATE_NO_WINDOW | CREATE_SUSPENDED
        variables = dict(os.environ)
        if command[0] == sys.executable and sys.prefix != sys.base_prefix:
            # A venv's python.exe only launches its base. Do that ourselves, as multiprocessing
            # does, or we would start two processes and watch the memory of the wrong one.
            variables["__PYVENV_LAUNCHER__"] = sys.executable
            command = [getattr(sys, "_base_executable", sys.executable), *command[1:]]
        child = await trio.lowlevel.open_process(
            command,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            cwd=root,
            env=variables,
            creationflags=flags,
        )
        try:
            return _Spawned(child, JobObject(child.pid))
        except OSError:
            child.kill()
            raise


assert sys.platform != "win32" or not TYPE_CHECKING  # there, the rest is never called


class _ForkRequest:
    """One worker that has been asked of the server, and both ends of its connection."""

    def __init__(self, ours: socket.socket, theirs: socket.socket) -> None:
        self.stream = trio.SocketStream(trio.socket.from_stdlib_socket(ours))
        self.theirs = theirs
        self.process: Process | None = None
        self.filled = trio.Event()
        self._is_withdrawn = False

    def withdraw(self) -> None:
        """Its worker is killed, since one that is stopped would never see its connection close."""
        self._is_withdrawn = True
        self.stream.socket.close()
        self.theirs.close()
        if self.process:
            self.process.kill()

    def fill(self, process: Process | None) -> None:
        """The server has the worker's end now, or never will."""
        self.theirs.close()
        self.process = process
        self.filled.set()
        if self._is_withdrawn:
            self.withdraw()


class _ServerConnection:
    """One server, from its start to its end."""

    def __init__(self, server: ForkServer) -> None:
        self._server = server.process
        self._socket = trio.socket.from_stdlib_socket(server.connection)
        self._orders: deque[_ForkRequest] = deque()
        self._workers: dict[int, Process] = {}
        self._sending = trio.StrictFIFOLock()
        self._last_words = "it gave no reason"
        self._may_have_forked = False
        self.ready = trio.Event()
        self.ended = False

    async def launch(self) -> Process:
        try:
            order = _ForkRequest(*socket.socketpair())
        except OSError as error:
            raise LaunchError(f"cannot start a worker: {error.strerror}") from None
        try:
            with suppress(OSError, trio.ClosedResourceError):
                await self._place(order)
            if not self.ended and order not in self._orders and order.process is None:
                await wait_until(lambda: self.ended, KILL_TIMEOUT)  # to hear why
            elif not self.ended:
                await order.filled.wait()
            if order.process is None:
                raise LaunchError(f"the workers' interpreter ended: {self._last_words}")
        except BaseException:
            order.withdraw()
            raise
        return order.process

    def _kill_if_unused(self) -> None:
        if not (self.ready.is_set() and self._may_have_forked) and self._server.poll() is None:
            kill_tree(identity_of(self._server.pid))  # it has forked nothing yet

    async def _place(self, order: _ForkRequest) -> None:
        attached = socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", order.theirs.fileno())
        async with self._sending:
            self._server.send_signal(signal.SIGCONT)  # in case something stopped it
            self._orders.append(order)
            self._may_have_forked = True
            try:
                await self._socket.sendmsg([b"f"], [attached], NO_SIGPIPE)
            except BaseException:
                with suppress(ValueError):
                    self._orders.remove(order)
                raise

    @trio.lowlevel.enable_ki_protection
    async def listen(self) -> None:
        pending = b""
        # Whatever goes wrong ends only this server, and the next launch starts another.
        with suppress(Exception):
            while (data := await self._socket.recv(1 << 16)) and not self.ended:
                *lines, pending = (pending[-4096:] + data).split(b"\n")
                for line in lines:
                    self._hear(line.decode(errors="replace"))
        await self.aclose()

    def _hear(self, line: str) -> None:
        match line.split():
            case ["ready"]:
                self.ready.set()
            case ["forked", pid, birth]:
                order = self._orders.popleft()
                self._workers[int(pid)] = Process(Identity(int(pid), int(birth)), order.stream)
                order.fill(self._workers[int(pid)])
            case ["exited", pid, status]:
                self._workers.pop(int(pid)).status = int(status)
            case [_, *_]:
                self._last_words = line.strip()[:300]

    async def aclose(self) -> None:
        self.ended = True
        self._socket.close()
        self._server.send_signal(signal.SIGCONT)
        self._kill_if_unused()
        self.ready.set()
        while self._orders:
            self._orders.popleft().fill(None)
        # A live server ends its workers when our socket closes. A dead one cannot.
        if not await wait_until(lambda: self._server.poll() is not None, KILL_TIMEOUT):
            kill_tree(identity_of(self._server.pid))
            await wait_until(lambda: self._server.poll() is not None, KILL_TIMEOUT)
        while self._workers:
            _, worker = self._workers.popitem()
            worker.kill()
            worker.status = -signal.SIGKILL


class ForkLauncher:
    """Has the fork server fork each worker. ``started`` is a server that is on its way up."""

    def __init__(
        self, nursery: trio.Nursery, entry: str, python: str | None, started: ForkServer | None
    ) -> None:
        self._nursery = nursery
        self._entry = entry
        self._python = python
        self._connection = self._connect(started) if started else None

    async def launch(self) -> Process:
        return await self._live_connection().launch()

    async def wait_ready(self) -> None:
        await self._live_connection().ready.wait()

    async def aclose(self) -> None:
        if self._connection is not None:
            await self._connection.aclose()

    def _live_connection(self) -> _ServerConnection:
        if self._connection is None or self._connection.ended:
            try:
                server = fork_server.start_fork_server(self._entry, self._python)
                self._connection = self._connect(server)
            except OSError as error:
                raise LaunchError(f"cannot start the workers' interpreter: {error}") from None
        return self._connection

    def _connect(self, server: ForkServer) -> _ServerConnection:
        connection = _ServerConnection(server)
        self._nursery.start_soon(connection.listen)
        return connection
