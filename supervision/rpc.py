"""JSON-RPC 2.0 over a Trio stream, for the daemon, the drop-in and external finders.

Whatever the peer of a ``Connection`` does, it ends only its own work.
"""

import logging
import socket
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate
from math import isfinite
from typing import Any

import msgspec
import trio
from msgspec import Struct

from pyroost.supervision import wire
from pyroost.supervision.errors import describe
from pyroost.supervision.wire import DEFAULT_MAX_BODY, Deframer, FramingError, frame

Id = int | str | float | None

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
REQUEST_CANCELLED = -32800
CANCEL_METHOD = "$/cancelRequest"

MAX_NESTING = 64


class RpcError(Exception):
    """A JSON-RPC error, which a handler raises or a response carries."""

    def __init__(self, code: int, message: str, data: object = None, *, id: Id = None) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.data = data
        self.id = id
        """For a malformed message: the request that it seemed to be."""


class Request(msgspec.Struct, frozen=True):
    """A JSON-RPC call, whose response will have the same ``id``."""

    id: Id
    method: str
    params: Any = None


class Notification(msgspec.Struct, frozen=True):
    """A JSON-RPC call that gets no response."""

    method: str
    params: Any = None


class Response(msgspec.Struct, frozen=True):
    """The answer to a request: its result, unless it has an ``error``."""

    id: Id
    result: Any = None
    error: RpcError | None = None


Message = Request | Notification | Response


def pack(message: Message) -> bytes:
    """The message, framed."""
    body: dict[str, object] = {"jsonrpc": "2.0"}
    if not isinstance(message, Notification):
        body["id"] = message.id
    if not isinstance(message, Response):
        body["method"] = message.method
        if message.params is not None:
            body["params"] = message.params
    elif message.error is None:
        body["result"] = message.result
    else:
        error = message.error
        details = {} if error.data is None else {"data": error.data}
        body["error"] = {"code": error.code, "message": error.message, **details}
    return frame(wire.encode(body))


def parse(body: bytes) -> Message:
    """Raises the ``RpcError`` with which a server should answer."""
    if _nests_too_deep(body):
        raise RpcError(INVALID_REQUEST, f"a message may nest at most {MAX_NESTING} levels deep")
    try:
        fields = wire.decode(body)
    except msgspec.DecodeError as error:
        raise RpcError(PARSE_ERROR, str(error)) from None
    if not isinstance(fields, dict):
        raise RpcError(INVALID_REQUEST, "a message must be one object; batches are not served")
    id = fields.get("id")
    if isinstance(id, bool | list | dict) or (isinstance(id, float) and not isfinite(id)):
        raise RpcError(INVALID_REQUEST, "an id must be a string or a number")
    if isinstance(method := fields.get("method"), str):
        params = fields.get("params")
        return Request(id, method, params) if "id" in fields else Notification(method, params)
    if "method" not in fields and isinstance(fault := fields.get("error"), dict):
        code = fault["code"] if isinstance(fault.get("code"), int) else INTERNAL_ERROR
        return Response(id, error=RpcError(code, str(fault.get("message")), fault.get("data")))
    if "method" not in fields and "result" in fields:
        return Response(id, fields["result"])
    raise RpcError(INVALID_REQUEST, "a request must name its method", id=id)


def _nests_too_deep(body: bytes) -> bool:
    """Found without parsing, which would recurse."""
    if body.count(b"[") + body.count(b"{") <= MAX_NESTING:
        return False
    unescaped = body.replace(b"\\\\", b"").replace(b'\\"', b"")
    outside_strings = b"".join(unescaped.split(b'"')[::2])
    brackets = outside_strings.translate(None, bytes(set(range(256)).difference(b"[]{}")))
    steps = memoryview(brackets.translate(bytes.maketrans(b"[{]}", b"\1\1\xff\xff"))).cast("b")
    return MAX_NESTING + 1 in accumulate(steps)


NO_SIGPIPE = getattr(socket, "MSG_NOSIGNAL", 0)
"""The flag for every send. Without it, a dead peer kills a host that does not ignore SIGPIPE."""

_CHUNK = 1 << 16  # a larger buffer would be mapped and unmapped for every read


class Disconnected(Exception):
    """The other end has gone."""


async def send_all(stream: trio.abc.SendStream, data: bytes) -> None:
    """Like ``stream.send_all``, but on a socket it never raises SIGPIPE."""
    if not isinstance(stream, trio.SocketStream):
        return await stream.send_all(data)
    rest = memoryview(data)
    try:
        while rest:
            rest = rest[await stream.socket.send(rest, NO_SIGPIPE) :]
    except OSError as error:
        raise trio.BrokenResourceError from error


class Channel:
    """Receiving may be cancelled safely. A cancelled send leaves the channel ``torn``."""

    def __init__(self, stream: trio.abc.Stream, max_body: int = DEFAULT_MAX_BODY) -> None:
        self.stream = stream
        self.deframer = Deframer(max_body)
        self.torn = False

    async def send(self, body: bytes) -> None:
        await self.send_framed(frame(body))

    async def send_framed(self, frames: bytes) -> None:
        if self.torn:
            raise Disconnected("an earlier message was cut off")
        await trio.lowlevel.checkpoint_if_cancelled()
        self.torn = True
        try:
            await send_all(self.stream, frames)
        except (trio.BrokenResourceError, trio.ClosedResourceError) as error:
            raise Disconnected("the connection is closed") from error
        self.torn = False

    async def receive(self) -> bytes:
        """Raises ``Disconnected`` or ``FramingError``."""
        if (body := self.deframer.next_message()) is not None:
            await trio.lowlevel.cancel_shielded_checkpoint()
        while body is None:
            await self.receive_more()
            body = self.deframer.next_message()
        return body

    async def receive_more(self) -> None:
        try:
            data = await self.stream.receive_some(_CHUNK)
        except (trio.BrokenResourceError, trio.ClosedResourceError) as error:
            raise Disconnected("the connection is closed") from error
        if not data:
            raise Disconnected("the connection is closed")
        self.deframer.feed(data)


logger = logging.getLogger("pyroost.rpc")

OVER_LIMIT = -32001
_SLICE = 1 << 18
_LAST_WORDS_TIMEOUT = 0.2


class ConnectionLimits(Struct, frozen=True):
    """Bounds on the memory, the tasks and the time that one peer can take up."""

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
            return RpcError(INVALID_REQUEST, str(error))
        except Disconnected:
            self._why_cancelled = "cancelled, because the input closed before the answer was ready"
            if self._channel.deframer.mid_message:
                return RpcError(INVALID_REQUEST, "the input closed inside a message")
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
            message = parse(body)
        except RpcError as error:
            return await self._refuse(error.id, error)
        match message:
            case Notification(method, {"id": int() | str() | float() as id}) if (
                method == CANCEL_METHOD
            ):
                if id in self.requests:
                    self.requests[id].cancel()
            case Request(id) if id in self.requests:
                await self._refuse(id, RpcError(INVALID_REQUEST, "that id is in use"))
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
            fault = RpcError(REQUEST_CANCELLED, self._why_cancelled)
        except RpcError as error:
            return Response(request.id, error=error)  # in a variable, it would make a cycle
        except Exception as error:
            logger.error("%s failed", request.method, exc_info=error)
            fault = RpcError(INTERNAL_ERROR, describe(error))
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
        return pack(message)
    except Exception as error:  # a fault of ours, which its request must still hear of
        if not isinstance(message, Response):
            raise
        logger.error("an answer could not be encoded", exc_info=error)
        fault = RpcError(INTERNAL_ERROR, describe(error))
        return pack(Response(message.id, error=fault))
