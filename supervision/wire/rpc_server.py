"""Serve JSON-RPC on one connection. Whatever the peer does, it ends only its own work."""

import logging
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import trio
from msgspec import Struct

from pyroost.supervision.policy.errors import describe
from pyroost.supervision.wire import jsonrpc
from pyroost.supervision.wire.channel import Channel, Disconnected
from pyroost.supervision.wire.framing import FramingError
from pyroost.supervision.wire.jsonrpc import Id, Message, Notification, Request, Response, RpcError

logger = logging.getLogger("pyroost.rpc")

OVER_LIMIT = -32001
_SLICE = 1 << 18
_LAST_WORDS_TIMEOUT = 0.2


class ConnectionLimits(Struct, frozen=True):
    message_size: int = 4 << 20
    requests_in_flight: int = 64
    stall: float = 30.0
    """How long the peer may take to finish a message it began, or to take more of ours."""


Handler = Callable[["Connection", Request], Awaitable[Any]]


class Connection:
    """Each request runs in a task of its own, which ``$/cancelRequest`` cancels.

    One task writes, so that cancelling a request never leaves half a message on the stream. It
    encodes messages only in their turn, so a peer that does not read holds the bytes of one message
    and of one slice at most.
    """

    def __init__(self, stream: trio.abc.Stream, handler: Handler, limits: ConnectionLimits) -> None:
        self._channel = Channel(stream, limits.message_size)
        self._handler = handler
        self._limits = limits
        self._to_writer, self._outgoing = trio.open_memory_channel[Sequence[Message] | bytes](0)
        self._reading = trio.CancelScope()
        self._why_cancelled = "cancelled"
        self.requests: dict[Id, trio.CancelScope] = {}

    async def serve(self) -> None:
        """Return when the peer has gone and all its work has ended."""
        async with trio.open_nursery() as connection:
            connection.start_soon(self._write, connection.cancel_scope)
            async with trio.open_nursery() as requests:
                last_words = await self._read(requests)
                for scope in self.requests.values():
                    scope.cancel()
                requests.cancel_scope.relative_deadline = _LAST_WORDS_TIMEOUT
                if last_words is not None:
                    await self._refuse(None, last_words)
            self._to_writer.close()
            connection.cancel_scope.relative_deadline = _LAST_WORDS_TIMEOUT

    def close(self) -> None:
        """Take no more requests, and answer those in flight as cancelled. ``serve`` returns."""
        self._reading.cancel()

    async def notify(self, method: str, *each_params: object) -> None:
        """Give all that are ready at once: on a busy loop, a turn for each would take long."""
        await self.send(*(Notification(method, params) for params in each_params))

    async def send(self, *messages: Message) -> None:
        if messages:
            await self._to_writer.send(messages)

    async def send_packed(self, frames: bytes) -> None:
        """Send whole, framed messages. Waits while the peer is behind."""
        await self._to_writer.send(frames)

    async def _write(self, connection: trio.CancelScope) -> None:
        with suppress(Disconnected, trio.TooSlowError):
            async for messages in self._outgoing:
                for frames in [messages] if isinstance(messages, bytes) else _joined(messages):
                    for start in range(0, len(frames), _SLICE):
                        with trio.fail_after(self._limits.stall):
                            await self._channel.send_framed(frames[start : start + _SLICE])
        connection.cancel()

    async def _read(self, requests: trio.Nursery) -> RpcError | None:
        try:
            with self._reading:
                while True:
                    await self._dispatch(await self._receive(), requests)
            self._why_cancelled = "cancelled, because the server is stopping"
        except FramingError as error:
            return RpcError(jsonrpc.INVALID_REQUEST, str(error))
        except Disconnected:
            self._why_cancelled = "cancelled, because the input closed before the answer was ready"
            if self._channel.deframer.mid_message:
                return RpcError(jsonrpc.INVALID_REQUEST, "the input closed inside a message")
        return None

    async def _receive(self) -> bytes:
        deframer = self._channel.deframer
        with trio.CancelScope() as stall:
            while (body := deframer.next_message()) is None:
                deframer.check_unfinished()
                if deframer.mid_message:
                    stall.relative_deadline = min(stall.relative_deadline, self._limits.stall)
                await self._channel.receive_more()
            return body
        raise FramingError(f"a message must arrive within {self._limits.stall:g} s of its start")

    async def _dispatch(self, body: bytes, requests: trio.Nursery) -> None:
        await trio.lowlevel.checkpoint()  # so that requests begin in the order of their coming
        try:
            message = jsonrpc.parse(body)
        except RpcError as error:
            return await self._refuse(error.id, error)
        match message:
            case Notification(jsonrpc.CANCEL_METHOD, {"id": int() | str() | float() as id}):
                if id in self.requests:
                    self.requests[id].cancel()
            case Request(id) if id in self.requests:
                await self._refuse(id, RpcError(jsonrpc.INVALID_REQUEST, "that id is in use"))
            case Request(id) if len(self.requests) >= (most := self._limits.requests_in_flight):
                reason = f"a connection may have at most {most} requests in flight"
                await self._refuse(id, RpcError(OVER_LIMIT, reason))
            case Request(id):
                self.requests[id] = trio.CancelScope()
                requests.start_soon(self._answer, message)

    async def _answer(self, request: Request) -> None:
        try:
            await self.send(await self._response(request))
        finally:
            del self.requests[request.id]  # only now, so that unread answers count to the limit

    async def _response(self, request: Request) -> Response:
        try:
            with self.requests[request.id]:
                return Response(request.id, await self._handler(self, request))
            fault = RpcError(jsonrpc.REQUEST_CANCELLED, self._why_cancelled)
        except RpcError as error:
            return Response(request.id, error=error)  # in a variable, it would make a cycle
        except Exception as error:
            logger.error("%s failed", request.method, exc_info=error)
            fault = RpcError(jsonrpc.INTERNAL_ERROR, describe(error))
        return Response(request.id, error=fault)

    async def _refuse(self, id: Id, error: RpcError) -> None:
        await self.send(Response(id, error=error))


def _joined(messages: Sequence[Message]) -> Iterator[bytes]:
    frames: list[bytes] = []
    size = 0
    for message in messages:
        frames.append(_packed(message))
        size += len(frames[-1])
        if size >= _SLICE:
            yield b"".join(frames)
            frames, size = [], 0
    yield b"".join(frames)


def _packed(message: Message) -> bytes:
    try:
        return jsonrpc.pack(message)
    except Exception as error:  # a fault of ours, which its request must still hear of
        if not isinstance(message, Response):
            raise
        logger.error("an answer could not be encoded", exc_info=error)
        fault = RpcError(jsonrpc.INTERNAL_ERROR, describe(error))
        return jsonrpc.pack(Response(message.id, error=fault))
