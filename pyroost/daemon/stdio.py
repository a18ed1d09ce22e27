"""Standard input and output as one Trio stream.

Threads do the waiting, since that works for pipes, files and terminals on every system,
and leaves blocking the descriptors that other processes share.
"""

import os
import sys

import trio


class StandardStreams(trio.abc.Stream):
    """A cancelled call may lose data, so the stream must not be used after one."""

    def __init__(self) -> None:
        if sys.platform == "win32":
            import msvcrt

            for descriptor in (0, 1):
                msvcrt.setmode(descriptor, os.O_BINARY)

    async def receive_some(self, max_bytes: int | None = None) -> bytes:
        try:
            size = max_bytes or 1 << 16
            return await trio.to_thread.run_sync(os.read, 0, size, abandon_on_cancel=True)
        except OSError as error:
            raise trio.BrokenResourceError from error

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        rest = memoryview(data)
        try:
            while rest:
                sent = await trio.to_thread.run_sync(os.write, 1, rest, abandon_on_cancel=True)
                rest = rest[sent:]
        except OSError as error:
            raise trio.BrokenResourceError from error

    async def wait_send_all_might_not_block(self) -> None:
        await trio.lowlevel.checkpoint()

    async def aclose(self) -> None:
        await trio.lowlevel.checkpoint()
