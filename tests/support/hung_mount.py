"""A mount that never answers, like a dead network share. Linux, root, /dev/fuse.

The mount takes each request and sits on it, so a process that touches it survives
even SIGKILL, and keeps its descriptors open, until the block ends. With
``killable=True`` the requests stay queued in the kernel and SIGKILL works.
"""

import ctypes
import os
import select
import struct
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

MNT_DETACH = 2
REQUEST_BUFFER = 1 << 21


def _finish_handshake(device: int) -> None:
    _length, _opcode, unique = struct.unpack_from("<IIQ", os.read(device, REQUEST_BUFFER))
    body = struct.pack("<IIIIHHI", 7, 22, 0, 0, 16, 12, 4096)  # protocol 7.22
    os.write(device, struct.pack("<IiQ", 16 + len(body), 0, unique) + body)


def _swallow_requests(device: int, stop: threading.Event) -> None:
    while not stop.is_set():
        if select.select([device], [], [], 0.05)[0]:
            with suppress(OSError):  # the sender may have died since select returned
                os.read(device, REQUEST_BUFFER)


def can_mount() -> bool:
    return sys.platform == "linux" and os.geteuid() == 0 and os.path.exists("/dev/fuse")


@contextmanager
def fuse_device(folder: Path) -> Iterator[int]:
    """Mount on ``folder``, and give the descriptor on which the kernel's requests arrive."""
    libc = ctypes.CDLL(None, use_errno=True)
    target = os.fsencode(folder)
    device = os.open("/dev/fuse", os.O_RDWR)
    options = f"fd={device},rootmode=40000,user_id={os.getuid()},group_id={os.getgid()}"
    if libc.mount(b"hung", target, b"fuse", 0, options.encode()):
        code = ctypes.get_errno()
        os.close(device)
        raise OSError(code, os.strerror(code), str(folder))
    try:
        yield device
    finally:
        os.close(device)  # aborts the connection
        libc.umount2(target, MNT_DETACH)


@contextmanager
def hung_mount(folder: Path, *, killable: bool = False) -> Iterator[Path]:
    """Mount on the empty ``folder``; leaving the block releases every blocked process."""
    stop = threading.Event()
    with fuse_device(folder) as device:
        reader = threading.Thread(target=_swallow_requests, args=(device, stop))
        try:
            _finish_handshake(device)
            os.set_blocking(device, False)
            if not killable:
                reader.start()
            yield folder
        finally:
            stop.set()
            if reader.is_alive():
                reader.join()
