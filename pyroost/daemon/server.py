"""The daemon's life: take connections until it is told to stop, and then end all their work."""

import logging
import math
import os
import signal
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial

import trio

from pyroost.actors.runtime import BACKGROUND_DEADLINE, Runtime
from pyroost.actors.worker.errands import inode_of
from pyroost.daemon.address import peer_of
from pyroost.daemon.dispatch import Dispatcher
from pyroost.daemon.messages import Limits
from pyroost.daemon.stdio import standard_streams
from pyroost.features.requests import own_variables
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.fingerprint import Signatures
from pyroost.supervision import rpc
from pyroost.supervision.deadlines import Deadline
from pyroost.supervision.processes import interrupts
from pyroost.supervision.processes.fork_server import current_directory
from pyroost.supervision.rpc import OVER_LIMIT, Connection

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
) -> None:
    """Return on ``stop``, on a signal, or after ``idle`` seconds with no connection."""
    dispatcher = Dispatcher(runtime, limits, path, {})
    async with _until_stopped(dispatcher) as nursery:
        nursery.start_soon(_Listener(dispatcher, listener, idle).run)
        nursery.start_soon(_stop_without_socket, runtime, path, dispatcher.stopping)


async def _stop_without_socket(runtime: Runtime, path: str, stopping: trio.Event) -> None:
    """Once its socket has been deleted, nobody could reach the daemon, even to stop it."""
    first = None

    async def look() -> Signatures | None:
        nonlocal first
        deadline = Deadline.after(BACKGROUND_DEADLINE, trio.current_time())
        outcome = await runtime.run_errand(
            inode_of, path, context=Context(home=""), deadline=deadline, polling=True
        )
        if outcome.status == "ok":
            first = first or outcome.value
            if outcome.value is None or outcome.value != first:
                stopping.set()
        return outcome.consulted

    async with trio.open_nursery() as nursery:
        nursery.start_soon(runtime.watcher.keep_current, look, _SOCKET_INTERVAL)
        await stopping.wait()
        nursery.cancel_scope.cancel()


async def serve_standard_streams(runtime: Runtime) -> None:
    """Return when the input closes, too. The one caller's variables are this process's own."""
    defaults = {"variables": own_variables(), "cwd": current_directory()}
    dispatcher = Dispatcher(runtime, LIMITS, None, defaults)
    stream = standard_streams()
    connection = Connection(stream, dispatcher.handle, LIMITS.per_connection())
    dispatcher.connections.add(connection)

    async def serve() -> None:
        await connection.serve()
        dispatcher.stopping.set()

    async with stream, _until_stopped(dispatcher) as nursery:
        nursery.start_soon(serve)


@asynccontextmanager
async def _until_stopped(dispatcher: Dispatcher) -> AsyncIterator[trio.Nursery]:
    async def stop_on(signals: AsyncIterator[int]) -> None:
        async for _ in signals:
            dispatcher.stopping.set()

    stop_soon = partial(trio.lowlevel.current_trio_token().run_sync_soon, dispatcher.stopping.set)
    with trio.open_signal_receiver(signal.SIGTERM) as signals, interrupts.HandledBy(stop_soon):
        async with trio.open_nursery() as background:
            background.start_soon(stop_on, signals)
            async with trio.open_nursery() as nursery:
                yield nursery
                await dispatcher.stopping.wait()
                for connection in dispatcher.connections:
                    connection.close()
            background.cancel_scope.cancel()


class _Listener:
    def __init__(self, dispatcher: Dispatcher, listener: socket.socket, idle: float) -> None:
        self._dispatcher = dispatcher
        self._listener = listener
        self._idle = idle
        self._open = trio.CancelScope(deadline=trio.current_time() + idle)

    async def run(self) -> None:
        self._listener.setblocking(False)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._close_on_stop)
            with self._open:
                while True:
                    await trio.lowlevel.wait_readable(self._listener)
                    try:
                        self._admit_all(nursery)
                    except OSError as error:  # out of descriptors, most likely
                        logger.warning("cannot accept a connection: %s", error)
                        await trio.sleep(_ACCEPT_RETRY)
            self._dispatcher.stopping.set()

    async def _close_on_stop(self) -> None:
        await self._dispatcher.stopping.wait()
        self._open.cancel()

    def _admit_all(self, nursery: trio.Nursery) -> None:
        dispatcher = self._dispatcher
        for _ in range(dispatcher.limits.connections):  # a flood must not hold up the rest
            try:
                accepted, _ = self._listener.accept()
            except BlockingIOError:
                return
            if refusal := self._refusal(accepted):
                _turn_away(accepted, refusal)
                continue
            stream = trio.SocketStream(trio.socket.from_stdlib_socket(accepted))
            connection = Connection(stream, dispatcher.handle, dispatcher.limits.per_connection())
            dispatcher.connections.add(connection)
            self._open.deadline = math.inf
            nursery.start_soon(self._serve, connection, stream)

    def _refusal(self, accepted: socket.socket) -> rpc.RpcError | None:
        user = None
        with suppress(OSError):
            _, user = peer_of(accepted)
        if sys.platform == "win32" or user != os.geteuid():
            return rpc.RpcError(rpc.INVALID_REQUEST, "this daemon serves another user")
        if self._dispatcher.stopping.is_set():
            return rpc.RpcError(rpc.REQUEST_CANCELLED, "the daemon is stopping")
        if len(self._dispatcher.connections) >= (most := self._dispatcher.limits.connections):
            return rpc.RpcError(OVER_LIMIT, f"the daemon takes at most {most} connections")
        return None

    async def _serve(self, connection: Connection, stream: trio.SocketStream) -> None:
        try:
            async with stream:
                await connection.serve()
        except Exception:  # a fault of ours, but one that need cost no other client
            logger.exception("a connection failed")
        finally:
            self._dispatcher.connections.remove(connection)
            if not self._dispatcher.connections:
                self._open.deadline = trio.current_time() + self._idle


def _turn_away(accepted: socket.socket, error: rpc.RpcError) -> None:
    with accepted, suppress(OSError):
        accepted.setblocking(False)
        accepted.send(rpc.pack(rpc.Response(None, error=error)))
