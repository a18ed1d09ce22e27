"""Become the one daemon of a socket. Not for Windows.

A lock on the file beside the socket decides. The kernel drops it however its holder dies,
so whoever gets it knows that a socket still there was left behind. A daemon that
replaces itself hands both to its successor, so no rival gets in, and no client is refused.
"""

import fcntl
import os
import socket
import stat
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple, NoReturn

from pyroost.client import HANDED_OVER, attach

assert sys.platform != "win32"

_BACKLOG = 1024


class CannotListen(Exception):
    """The socket cannot be claimed. The message says why."""


class Claim(NamedTuple):
    """The right to a socket: the descriptor that holds its lock, and what listens on it."""

    lock: int
    listener: socket.socket

    def hand_over(self, command: list[str], variables: dict[str, str]) -> NoReturn:
        """Become another daemon, which takes up this claim. Raises ``OSError``."""
        descriptors = self.lock, self.listener.fileno()
        for descriptor in descriptors:
            os.set_inheritable(descriptor, True)
        os.execve(command[0], command, variables | {HANDED_OVER: " ".join(map(str, descriptors))})


@contextmanager
def claimed(path: str) -> Iterator[Claim]:
    """A listening socket that only this user can reach. Its files go when the block ends."""
    with ExitStack() as stack:
        try:
            handed_over = os.environ.pop(HANDED_OVER, None)
            claim = _take_up(handed_over, path, stack) if handed_over else _claim(path, stack)
            stack.callback(_remove_if_same, path, os.lstat(path))
            claim.listener.listen(_BACKLOG)
        except OSError as error:
            raise CannotListen(f"cannot listen on {path}: {error.strerror or error}") from None
        yield claim


def _claim(path: str, stack: ExitStack) -> Claim:
    _make_folder(os.path.dirname(path))
    lock = stack.enter_context(_locked(path))
    _remove_if_abandoned(path)
    listener = stack.enter_context(socket.socket(socket.AF_UNIX))
    mask = os.umask(0o177)
    try:
        attach(listener, path, bind=True)
    finally:
        os.umask(mask)
    return Claim(lock, listener)


def _take_up(handed_over: str, path: str, stack: ExitStack) -> Claim:
    lock, listener = map(int, handed_over.split())
    for descriptor in (lock, listener):
        os.set_inheritable(descriptor, False)
    stack.callback(os.close, lock)
    stack.callback(_remove_if_same, _lock_file(path), os.fstat(lock))
    return Claim(lock, stack.enter_context(socket.socket(fileno=listener)))


def recorded_pid(path: str) -> int | None:
    """The process that last claimed this socket."""
    with suppress(OSError, ValueError), open(_lock_file(path), "rb", opener=_open_plain) as file:
        return int(file.read(32))
    return None


def _lock_file(path: str) -> str:
    return path + ".lock"


def _open_plain(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600)


def _make_folder(folder: str) -> None:
    try:
        os.makedirs(folder, mode=0o700, exist_ok=True)
    except FileExistsError:
        raise OSError(f"{folder} is not a folder") from None
    # Its owner could take the socket away. Clients would not be fooled, but nor served.
    if not {os.lstat(folder).st_uid, os.stat(folder).st_uid} <= {0, os.geteuid()}:
        raise OSError("its folder belongs to another user")


@contextmanager
def _locked(path: str) -> Iterator[int]:
    name = _lock_file(path)
    while True:
        with open(name, "a+b", buffering=0, opener=_open_plain) as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise CannotListen(f"a daemon already runs on {path}") from None
            status = os.fstat(file.fileno())
            if not _is_same(name, status):
                continue  # its last holder removed it after we had opened it
            if status.st_size and recorded_pid(path) is None:
                raise OSError(f"{name} is in the way, and is not a lock of ours")
            try:
                file.truncate(0)
                file.write(b"%d\n" % os.getpid())
                yield file.fileno()
            finally:
                _remove_if_same(name, status)
            return


def _remove_if_abandoned(path: str) -> None:
    with suppress(FileNotFoundError), socket.socket(socket.AF_UNIX) as probe:
        if not stat.S_ISSOCK(os.lstat(path).st_mode):
            raise OSError("something that is not a socket is in the way")
        probe.setblocking(False)
        try:
            with suppress(BlockingIOError):
                attach(probe, path)
        except ConnectionRefusedError:
            os.unlink(path)
        else:  # another program, or a daemon whose lock file was deleted
            raise CannotListen(f"something already listens on {path}")


def _is_same(path: str, status: os.stat_result) -> bool:
    try:
        return os.path.samestat(os.lstat(path), status)
    except OSError:
        return False


def _remove_if_same(path: str, status: os.stat_result) -> None:
    if _is_same(path, status):
        with suppress(OSError):
            os.unlink(path)
