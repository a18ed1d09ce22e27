"""Standard input and output as one stream, whether they are pipes, files or a console.

Threads do the waiting. Windows offers nothing else for its pipes, and elsewhere a
non-blocking descriptor would change for every process that shares it.
"""

import os

import trio

_INPUT, _OUTPUT = 0, 1
_CHUNK = 1 << 16


class StandardStream(trio.abc.Stream):
    """A cancelled call leaves its thread waiting on the peer, so cancel only to finish."""

    async def receive_some(self, max_bytes: int | None = None) -> bytes:
        try:
            size = max_bytes or _CHUNK
            return await trio.to_thread.run_sync(os.read, _INPUT, size, abandon_on_cancel=True)
        except OSError as error:
            raise trio.BrokenResourceError(str(error)) from error

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        try:
            await trio.to_thread.run_sync(_write_all, memoryview(data), abandon_on_cancel=True)
        except OSError as error:
            raise trio.BrokenResourceError(str(error)) from error

    async def wait_send_all_might_not_block(self) -> None:
        await trio.lowlevel.checkpoint()

    async def aclose(self) -> None:
        """The descriptors are the process's, and close with it."""
        await trio.lowlevel.checkpoint()


def _write_all(data: memoryview) -> None:
    while data:
        data = data[os.write(_OUTPUT, data) :]
