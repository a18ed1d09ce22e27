"""Framed messages over a Trio stream."""

import socket

import trio

from pyroost.supervision.wire.framing import DEFAULT_MAX_BODY, Deframer, frame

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
