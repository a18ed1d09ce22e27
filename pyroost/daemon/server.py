"""The daemon's life: take connections until it is told to stop, and then end all their work.

One socket serves two kinds of client, which their first byte tells apart: programs that speak
JSON-RPC, and the ``pyroost`` command. No client's fault, nor ours in serving it, costs another.
"""

import logging
import math
import os
import signal
import socket
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial

import trio

from pyroost.actors.freshness import SETTLING_TIME
from pyroost.actors.runtime import BACKGROUND_DEADLINE, Runtime
from pyroost.actors.worker.errands import inode_of
from pyroost.client import MARK, peer_of
from pyroost.daemon.commands import CommandConnection
from pyroost.daemon.dispatch import Dispatcher
from pyroost.daemon.protocol import Limits
from pyroost.daemon.stdio import standard_streams
from pyroost.features.requests import own_variables
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.fingerprint import Signatures
from pyroost.supervision import rpc
from pyroost.supervision.deadlines import Deadline
from pyroost.supervision.processes import interrupts
from pyroost.supervision.processes.fork_server import current_directory
from pyroost.supervision.rpc import OVER_LIMIT, Connection
from pyroost.supervision.supervisor import RestartPolicy, Supervisor

logger = logging.getLogger("pyroost.daemon")

LIMITS = Limits()
_ACCEPT_RETRY = 0.1
_SOCKET_INTERVAL = 2.0
"""How often the socket is looked at, where no event would tell of its going."""


async def serve_socket(
    runtime: Runtime,
    listener: socket.socket,
    path: str,
    idle: float = math.inf,
    limits: Limits = LIMITS,
) -> bool:
    """Serve until ``stop``, a signal, or ``idle`` seconds with no client.

    Returns true if it ended because pyroost has been installed anew, and should be started again.
    """
    dispatcher = Dispatcher(runtime, limits, path, {})
    async with _stopped_by_signals(dispatcher) as background:
        watch = _SocketWatch(runtime, path, dispatcher.stop)
        background.start_soon(Supervisor(RestartPolicy()).supervise, watch)
        await _Listener(dispatcher, listener, idle).run()
    return dispatcher.is_to_restart


async def serve_standard_streams(runtime: Runtime) -> None:
    """Serve one client until its input closes. Its variables are this process's own."""
    defaults = {"variables": own_variables(), "cwd": current_directory()}
    dispatcher = Dispatcher(runtime, LIMITS, None, defaults)
    dispatcher.connections = 1
    async with standard_streams() as stream, _stopped_by_signals(dispatcher) as background:
        connection = Connection(stream, dispatcher.handle, LIMITS.per_connection())
        background.start_soon(_call_when, dispatcher.stopping, connection.close)
        await connection.serve()


@asynccontextmanager
async def _stopped_by_signals(dispatcher: Dispatcher) -> AsyncIterator[trio.Nursery]:
    """Gives a nursery for tasks that are cancelled when the block ends."""

    async def stop_on(signals: AsyncIterator[int]) -> None:
        async for _ in signals:
            dispatcher.stop()

    stop_soon = partial(trio.lowlevel.current_trio_token().run_sync_soon, dispatcher.stop)
    with trio.open_signal_receiver(signal.SIGTERM) as signals, interrupts.HandledBy(stop_soon):
        async with trio.open_nursery() as background:
            background.start_soon(stop_on, signals)
            yield background
            background.cancel_scope.cancel()


async def _call_when(event: trio.Event, function: Callable[[], None]) -> None:
    await event.wait()
    function()


class _SocketWatch:
    """Stops the daemon once its socket has been deleted, since nobody could reach it."""

    name = "the watch on the socket"

    def __init__(self, runtime: Runtime, path: str, stop: Callable[[], None]) -> None:
        self._runtime = runtime
        self._path = path
        self._stop = stop
        self._inode: object = None

    async def run(self) -> None:
        await trio.sleep(SETTLING_TIME)  # the socket has only just been made
        await self._runtime.watcher.keep_current(self._look, _SOCKET_INTERVAL)

    async def stand_by(self, cause: str, *, given_up: bool) -> None:
        await trio.sleep_forever()

    async def _look(self) -> Signatures | None:
        deadline = Deadline.after(BACKGROUND_DEADLINE, trio.current_time())
        outcome = await self._runtime.run_errand(
            inode_of, self._path, context=Context(home=""), deadline=deadline, polling=True
        )
        if outcome.status == "ok":
            self._inode = self._inode or outcome.value
            if outcome.value is None or outcome.value != self._inode:
                self._stop()
        return outcome.consulted


class _Listener:
    """Admits this user's clients, and stops the daemon when it has been idle for long enough."""

    def __init__(self, dispatcher: Dispatcher, listener: socket.socket, idle: float) -> None:
        self._dispatcher = dispatcher
        self._listener = listener
        self._idle = idle
        self._leave_at = trio.current_time() + idle
        self._accepting = trio.CancelScope(deadline=self._leave_at)
        self._closers: set[Callable[[], None]] = {self._accepting.cancel}

    async def run(self) -> None:
        """Return once the daemon is stopping, and every connection has ended."""
        self._listener.setblocking(False)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(_call_when, self._dispatcher.stopping, self._close_all)
            with self._accepting:
                while True:
                    await trio.lowlevel.wait_readable(self._listener)
                    try:
                        self._admit_all(nursery)
                    except OSError as error:  # out of descriptors, most likely
                        logger.warning("cannot accept a connection: %s", error)
                        await trio.sleep(_ACCEPT_RETRY)
            self._dispatcher.stopping.set()

    def _close_all(self) -> None:
        for close in self._closers:
            close()

    @contextmanager
    def _closed_on_stop(self, close: Callable[[], None]) -> Iterator[None]:
        if self._dispatcher.stopping.is_set():
            close()
        self._closers.add(close)
        try:
            yield
        finally:
            self._closers.remove(close)

    def _admit_all(self, nursery: trio.Nursery) -> None:
        for _ in range(self._dispatcher.limits.connections):  # a flood must not hold up the rest
            try:
                accepted, _ = self._listener.accept()
            except BlockingIOError:
                return
            if refusal := self._refusal(accepted):
                _turn_away(accepted, refusal)
                continue
            stream = trio.SocketStream(trio.socket.from_stdlib_socket(accepted))
            self._dispatcher.connections += 1
            self._accepting.deadline = math.inf
            nursery.start_soon(self._serve, stream)

    def _refusal(self, accepted: socket.socket) -> rpc.RpcError | None:
        user = None
        with suppress(OSError):
            _, user = peer_of(accepted)
        if sys.platform == "win32" or user != os.geteuid():
            return rpc.RpcError(rpc.INVALID_REQUEST, "this daemon serves another user")
        if self._dispatcher.stopping.is_set():
            return rpc.RpcError(rpc.REQUEST_CANCELLED, "the daemon is stopping")
        if self._dispatcher.connections >= (most := self._dispatcher.limits.connections):
            return rpc.RpcError(OVER_LIMIT, f"the daemon takes at most {most} connections")
        return None

    async def _serve(self, stream: trio.SocketStream) -> None:
        connection = None
        try:
            async with stream:
                connection = await self._connection_for(stream)
                with self._closed_on_stop(connection.close):
                    await connection.serve()
        except Exception:  # a fault of ours, but one that need cost no other client
            logger.exception("a connection failed")
        finally:
            # Or another installation's commands would keep us here, and never get a daemon.
            if not (isinstance(connection, CommandConnection) and connection.is_foreign):
                self._leave_at = trio.current_time() + self._idle
            self._dispatcher.connections -= 1
            if not self._dispatcher.connections:
                self._accepting.deadline = self._leave_at

    async def _connection_for(self, stream: trio.SocketStream) -> Connection | CommandConnection:
        first_byte = b""
        with trio.CancelScope() as scope, self._closed_on_stop(scope.cancel), suppress(OSError):
            first_byte = await stream.socket.recv(1, socket.MSG_PEEK)
        if first_byte == MARK[:1]:
            return CommandConnection(stream, self._dispatcher)
        return Connection(stream, self._dispatcher.handle, self._dispatcher.limits.per_connection())


def _turn_away(accepted: socket.socket, error: rpc.RpcError) -> None:
    with accepted, suppress(OSError):
        accepted.setblocking(False)
        accepted.send(rpc.pack(rpc.Response(None, error=error)))
