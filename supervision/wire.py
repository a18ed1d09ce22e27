"""How every message travels: as JSON, in a ``Content-Length`` frame. No I/O.

Python holds a path that is not UTF-8 with lone surrogates, which msgspec refuses in both
directions. The standard library writes and reads them as escapes, so it takes over for those.
"""

from functools import cache
from typing import Any

import msgspec

_encoder = msgspec.json.Encoder()


def encode(value: object) -> bytes:
    try:
        return _encoder.encode(value)
    except UnicodeEncodeError:
        import json

        return json.dumps(msgspec.to_builtins(value), separators=(",", ":")).encode()


def decode(data: bytes, shape: Any = Any) -> Any:
    """Raises ``msgspec.DecodeError``, or its subclass ``ValidationError`` for a wrong shape."""
    try:
        try:
            return _decoder(shape).decode(data)
        except msgspec.ValidationError:
            raise
        except msgspec.DecodeError:
            if b"\\ud" not in data and b"\\uD" not in data:
                raise
        import json

        return msgspec.convert(json.loads(data, parse_constant=_refuse_constant), shape)
    except msgspec.DecodeError:
        raise
    except (ValueError, RecursionError) as error:
        raise msgspec.DecodeError(f"JSON is malformed: {error}") from None


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


@cache
def _decoder(shape: Any) -> "msgspec.json.Decoder[Any]":
    return msgspec.json.Decoder(shape)


MAX_HEADER = 4096
DEFAULT_MAX_BODY = 256 << 20


class FramingError(Exception):
    """The stream cannot be read past this point."""


class MessageTooLarge(FramingError):
    """A header announced a body over the limit, so the body was not read."""


def frame(body: bytes) -> bytes:
    """Put a ``Content-Length`` header before a message's body."""
    return b"Content-Length: %d\r\n\r\n%b" % (len(body), body)


class Deframer:
    """Give it bytes as they arrive, and take whole messages out."""

    def __init__(self, max_body: int = DEFAULT_MAX_BODY) -> None:
        self._max_body = max_body
        self._buffer = bytearray()
        self._length: int | None = None

    @property
    def mid_message(self) -> bool:
        return self._length is not None or bool(self._buffer)

    def feed(self, data: bytes | bytearray) -> None:
        self._buffer += data

    def next_message(self) -> bytes | None:
        """The next body, or ``None`` if it has not all arrived. Raises ``FramingError``."""
        if self._length is None:
            end = self._buffer.find(b"\r\n\r\n", 0, MAX_HEADER + 4)
            if end < 0:
                if len(self._buffer) >= MAX_HEADER + 4:
                    raise FramingError(f"no end of headers in {MAX_HEADER} bytes")
                return None
            self._length = self._content_length(bytes(self._buffer[:end]))
            del self._buffer[: end + 4]
        if len(self._buffer) < self._length:
            return None
        body = bytes(memoryview(self._buffer)[: self._length])
        del self._buffer[: self._length]
        self._length = None
        return body

    def check_unfinished(self) -> None:
        """Before waiting on a stranger for more: drop blank lines, and refuse what is no header.

        Bare JSON, or a line of plain text, would wait for an end of headers that never comes.
        """
        if self._length is None:
            start = self._buffer = self._buffer.lstrip()
            if start.startswith((b"{", b"[")) or b"\n" in start.replace(b"\r\n", b""):
                wanted = "a Content-Length header and an empty line, each ending in CR LF"
                raise FramingError(f"a message starts with {wanted}, not {bytes(start[:80])!r}")

    def _content_length(self, headers: bytes) -> int:
        fields = [line.partition(b":") for line in headers.split(b"\r\n")]
        values = {v.strip() for name, _, v in fields if name.strip().lower() == b"content-length"}
        if len(values) != 1 or not (value := values.pop()).isdigit():
            raise FramingError(f"no valid Content-Length in {headers[:80]!r}")
        if len(value) > 20 or int(value) > self._max_body:
            raise MessageTooLarge(f"a message may hold at most {self._max_body} bytes")
        return int(value)
