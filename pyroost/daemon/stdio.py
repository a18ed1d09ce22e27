"""Standard input and output as one Trio stream."""

import os
import stat
import sys
from contextlib import suppress

import trio


def standard_streams() -> trio.abc.Stream:
    """A cancelled call may lose data, so the stream must not be used after one. Close it."""
    if sys.platform != "win32" and _is_ours_alone(0) and _is_ours_alone(1):
        _widen_pipe(1)
        return trio.StapledStream(*(trio.lowlevel.FdStream(os.dup(each)) for each in (1, 0)))
    return _ThreadedStreams()


def _is_ours_alone(descriptor: int) -> bool:
    """``FdStream`` makes a file non-blocking for all who share it, as with a terminal or 2>&1."""
    status = os.fstat(descriptor)
    is_a_pipe = stat.S_ISFIFO(status.st_mode) or stat.S_ISSOCK(status.st_mode)
    return is_a_pipe and not os.path.samestat(status, os.fstat(2))


def _widen_pipe(descriptor: int) -> None:
    """A large answer then needs fewer turns of both processes."""
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):
            fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, 1 << 20)


class _ThreadedStreams(trio.abc.Stream):
    """Threads do the waiting. That is slower, but works for any file on any system."""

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
