"""A folder made as slow as a network share: each request waits, but any number wait at once.

It is a read-only FUSE mount over the folder itself, so every path stays as it was. The kernel may
keep a name or a status for a second, as most FUSE file systems allow. Linux, root, /dev/fuse.
"""

import errno
import os
import select
import stat
import struct
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support.hung_mount import REQUEST_BUFFER, fuse_device

_REQUEST = struct.Struct("<IIQQ16x")  # its length, operation, number and node
_READ = struct.Struct("<QQI")  # a handle, an offset and a size
_KEPT_FOR = 1
_PARALLEL_FOLDERS = 1 << 18
_INIT = 26
_UNANSWERED = (2, 36, 42)  # forget, interrupt, and forget many


@contextmanager
def slow_mount(folder: Path, delay: float) -> Iterator[None]:
    """Until the block ends, each request under ``folder`` takes ``delay`` seconds."""
    beneath, stop = os.open(folder, os.O_RDONLY), threading.Event()
    try:
        with fuse_device(folder) as device:
            files = _Files(f"/proc/self/fd/{beneath}/.")
            server = threading.Thread(target=_serve, args=(device, files, delay, stop))
            server.start()
            try:
                yield
            finally:
                stop.set()
                server.join()
    finally:
        os.close(beneath)


def _serve(device: int, files: "_Files", delay: float, stop: threading.Event) -> None:
    os.set_blocking(device, False)
    replies: deque[tuple[float, bytes]] = deque()
    buffer = bytearray(REQUEST_BUFFER)
    while not stop.is_set():
        wait = max(0, replies[0][0] - time.monotonic()) if replies else 0.05
        with suppress(BlockingIOError, FileNotFoundError):  # whoever asked may have died
            if select.select([device], [], [], wait)[0]:
                request, due = bytes(buffer[: os.readv(device, [buffer])]), time.monotonic() + delay
                _, operation, number, node = _REQUEST.unpack_from(request)
                if operation not in _UNANSWERED:
                    error, body = files.answer(operation, node, request[_REQUEST.size :])
                    replies.append(
                        (due, struct.pack("<IiQ", 16 + len(body), -error, number) + body)
                    )
            while replies and replies[0][0] <= time.monotonic():
                os.write(device, replies.popleft()[1])


class _Files:
    """Answers FUSE's requests from a real folder. A node is a number that stands for a path."""

    def __init__(self, top: str) -> None:
        self._paths = ["", top]
        self._nodes = {top: 1}
        self._handlers: dict[int, Callable[[str, bytes], bytes]] = {
            1: self._look_up,
            3: lambda path, _: struct.pack("<QII", _KEPT_FOR, 0, 0) + _attributes(path),
            5: lambda path, _: os.fsencode(os.readlink(path)),
            15: _read,
            28: _list,
            _INIT: lambda *_: struct.pack("<IIIIHHI40x", 7, 26, 0, _PARALLEL_FOLDERS, 64, 48, 4096),
            **dict.fromkeys((14, 27), lambda *_: bytes(16)),  # opening a file or a folder
            **dict.fromkeys((18, 29), lambda *_: b""),  # and closing one
        }

    def answer(self, operation: int, node: int, arguments: bytes) -> tuple[int, bytes]:
        """An error number, or else zero and the reply."""
        if operation not in self._handlers:
            return errno.ENOSYS, b""
        try:
            return 0, self._handlers[operation](self._paths[node], arguments)
        except OSError as error:
            return error.errno or errno.EIO, b""

    def _look_up(self, folder: str, name: bytes) -> bytes:
        path = f"{folder}/{os.fsdecode(name[:-1])}"
        attributes = _attributes(path)
        if self._nodes.setdefault(path, len(self._paths)) == len(self._paths):
            self._paths.append(path)
        return struct.pack("<4Q8x", self._nodes[path], 0, _KEPT_FOR, _KEPT_FOR) + attributes


def _attributes(path: str) -> bytes:
    status = os.lstat(path)
    times = [
        divmod(ns, 10**9) for ns in (status.st_atime_ns, status.st_mtime_ns, status.st_ctime_ns)
    ]
    return struct.pack(
        "<6Q7I12x",
        *(status.st_ino, status.st_size, status.st_blocks),
        *(seconds for seconds, _ in times),
        *(nanoseconds for _, nanoseconds in times),
        *(status.st_mode, status.st_nlink, status.st_uid, status.st_gid),
    )


def _read(path: str, arguments: bytes) -> bytes:
    _, offset, size = _READ.unpack_from(arguments)
    with open(path, "rb", buffering=0) as file:
        return os.pread(file.fileno(), size, offset)


def _list(path: str, arguments: bytes) -> bytes:
    _, offset, size = _READ.unpack_from(arguments)
    reply = bytearray()
    for following, entry in enumerate(list(os.scandir(path))[offset:], offset + 1):
        name = os.fsencode(entry.name)
        kind = (
            stat.S_IFLNK if entry.is_symlink() else stat.S_IFDIR if entry.is_dir() else stat.S_IFREG
        )
        packed = struct.pack("<QQII", entry.inode(), following, len(name), kind >> 12) + name
        packed += bytes(-len(packed) % 8)
        if len(reply) + len(packed) > size:
            break
        reply += packed
    return bytes(reply)
