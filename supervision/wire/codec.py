"""JSON for every message and report, including paths that are not UTF-8.

Python holds such a path with lone surrogates, which msgspec refuses in both directions.
The standard library writes and reads them as ``\\udcxx`` escapes, so it takes over for those.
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
