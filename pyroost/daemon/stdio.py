"""Standard input and output as one Trio stream.

Others may share them, such as a parent or a sibling, so they are never made non-blocking.
"""

import os
import socket
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import trio

_CHUNK = 1 << 16


def standard_streams() -> trio.abc.Stream:
    """A cancelled call may lose data, so the stream must not be used after one. Close it."""
    if sys.platform == "linux" and all(map(_is_a_pipe_or_socket, (0, 1))):
        with suppress(OSError):  # another user's pipe cannot be opened anew
            return trio.StapledStream(_own_stream(1, os.O_WRONLY), _own_stream(0, os.O_RDONLY))
    return _ThreadedStreams()


def _is_a_pipe_or_socket(descriptor: int) -> bool:
    return stat.S_IFMT(os.fstat(descriptor).st_mode) in (stat.S_IFIFO, stat.S_IFSOCK)


if sys.platform == "linux":
    import fcntl

    def _own_stream(descriptor: int, mode: int) -> trio.abc.Stream:
        if stat.S_ISSOCK(os.fstat(descriptor).st_mode):
            return _SharedSocket(descriptor)
        with suppress(OSError):  # a large answer then needs fewer turns of both processes
            fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, 1 << 20)
        return trio.lowlevel.FdStream(os.open(f"/proc/self/fd/{descriptor}", mode | os.O_NONBLOCK))

    class _SharedSocket(trio.abc.Stream):
        """Each call says for itself that it must not wait."""

        def __init__(self, descriptor: int) -> None:
            self._socket = socket.fromfd(descriptor, socket.AF_UNIX, socket.SOCK_STREAM)

        async def receive_some(self, max_bytes: int | None = None) -> bytes:
            while True:
                await trio.lowlevel.wait_readable(self._socket)
                with _as_broken(), suppress(BlockingIOError):
                    return self._socket.recv(max_bytes or _CHUNK, socket.MSG_DONTWAIT)

        async def send_all(self, data: bytes | bytearray | memoryview) -> None:
            rest = memoryview(data)
            while rest:
                await self.wait_send_all_might_not_block()
                with _as_broken(), suppress(BlockingIOError):
                    rest = rest[self._socket.send(rest, socket.MSG_DONTWAIT) :]

        async def wait_send_all_might_not_block(self) -> None:
            await trio.lowlevel.wait_writable(self._socket)

        async def aclose(self) -> None:
            self._socket.close()
            await trio.lowlevel.checkpoint()


@contextmanager
def _as_broken() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise trio.BrokenResourceError from error


class _ThreadedStreams(trio.abc.Stream):
    """Threads do the waiting. That is slower, but works for any file on any system."""

    def __init__(self) -> None:
        if sys.platform == "win32":
            import msvcrt

            for descriptor in (0, 1):
                msvcrt.setmode(descriptor, os.O_BINARY)

    async def receive_some(self, max_bytes: int | None = None) -> bytes:
        with _as_broken():
            size = max_bytes or _CHUNK
            return await trio.to_thread.run_sync(os.read, 0, size, abandon_on_cancel=True)

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        rest = memoryview(data)
        with _as_broken():
            while rest:
                sent = await trio.to_thread.run_sync(os.write, 1, rest, abandon_on_cancel=True)
                rest = rest[sent:]

    async def wait_send_all_might_not_block(self) -> None:
        await trio.lowlevel.checkpoint()

    async def aclose(self) -> None:
        await trio.lowlevel.checkpoint()
