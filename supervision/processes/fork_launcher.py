"""The host's side of the fork server, which it replaces if it dies."""

import _socket
import signal
import socket
import sys
from collections import deque
from contextlib import suppress

import trio

from pyroost.supervision.policy.deadline import KILL_TIMEOUT
from pyroost.supervision.processes import fork_server
from pyroost.supervision.processes.fork_server import ForkServer
from pyroost.supervision.processes.process import LaunchError, Prelude, Process, wait_until
from pyroost.supervision.processes.tree import Identity, identity_of, kill_tree
from pyroost.supervision.wire.channel import NO_SIGPIPE, Channel

assert sys.platform != "win32"


def _for_trio(end: _socket.socket) -> trio.socket.SocketType:
    return trio.socket.from_stdlib_socket(socket.socket(fileno=end.detach()))


class _ForkRequest:
    def __init__(self, ours: _socket.socket, theirs: _socket.socket) -> None:
        self.stream = trio.SocketStream(_for_trio(ours))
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
        self._socket = _for_trio(server.socket)
        self._spares = deque(_ForkRequest(*ends) for ends in server.spares)
        self._orders = self._spares.copy()
        self._workers: dict[int, Process] = {}
        self._sending = trio.StrictFIFOLock()
        self._last_words = "it gave no reason"
        self._may_have_forked = bool(self._spares)
        self.ready = trio.Event()
        self.ended = False

    async def launch(self) -> Process:
        while self._spares:
            await self._spares[0].filled.wait()
            if self._spares and self._spares[0].filled.is_set():
                spare = self._spares.popleft()
                if spare.process and not spare.process.reaped:
                    return spare.process
                spare.stream.socket.close()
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

    def send_signal(self, number: int) -> None:
        self._server.send_signal(number)

    def kill_if_unused(self) -> None:
        if not (self.ready.is_set() and self._may_have_forked) and self._server.poll() is None:
            kill_tree(identity_of(self._server.pid))  # it has forked nothing yet

    async def _place(self, order: _ForkRequest) -> None:
        async with self._sending:
            self._server.send_signal(signal.SIGCONT)  # in case something stopped it
            self._orders.append(order)
            self._may_have_forked = True
            try:
                await self._socket.sendmsg([b"f"], fork_server.attached(order.theirs), NO_SIGPIPE)
            except BaseException:
                with suppress(ValueError):
                    self._orders.remove(order)
                raise

    @trio.lowlevel.enable_ki_protection
    async def listen(self) -> None:
        pending = b""
        with suppress(OSError, trio.ClosedResourceError):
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
        while self._spares:
            self._spares.popleft().stream.socket.close()
        self._server.send_signal(signal.SIGCONT)
        self.kill_if_unused()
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


class _Prelude:
    def __init__(self, ours: _socket.socket, server: _ServerConnection) -> None:
        self.channel = Channel(trio.SocketStream(_for_trio(ours)))
        self._server = server

    def interrupt(self) -> None:
        self._server.send_signal(fork_server.END_PRELUDE)

    def kill_if_unused(self) -> None:
        self._server.kill_if_unused()

    async def abandon(self) -> None:
        self._server.send_signal(signal.SIGKILL)
        await self._server.aclose()  # a process that the kernel holds does not close its end


class ForkLauncher:
    def __init__(
        self, nursery: trio.Nursery, entry: str, python: str | None, started: ForkServer | None
    ) -> None:
        self._nursery = nursery
        self._entry = entry
        self._python = python
        self._connection = self._connect(started) if started else None
        self.prelude: Prelude | None = None
        if started and started.prelude and self._connection:
            self.prelude = _Prelude(started.prelude, self._connection)

    async def launch(self) -> Process:
        return await self._live_connection().launch()

    async def wait_ready(self) -> None:
        await self._live_connection().ready.wait()

    async def aclose(self) -> None:
        if self.prelude is not None:
            await trio.aclose_forcefully(self.prelude.channel.stream)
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
