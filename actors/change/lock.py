"""The lock on a prefix: a folder with one marker, ``<name>.lock/owner-<pid>-<32 hex>``.

In the script cache it lies beside the entry, where VS Code honours it too. Any other prefix
has its lock in the state folder.

A pid says little: it is reused, it means nothing in another container, and an installer can
outlive it. So pyroost also holds ``flock`` on its marker and hands that down to the installer.
Such a marker, known by how its hex begins, is dead exactly when the kernel says so.
"""

import errno
import hashlib
import os
import re
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Literal, NamedTuple

from pyroost.locators.scripts.cache import LOCK_SUFFIX

EMPTY_TIMEOUT = 3.0
"""A lock that stays empty this long lost its maker before it could be signed."""

_FLOCKED = b"roost".hex()
_MARKER = re.compile(
    r"(?P<role>owner|retained|\.reclaim)-(?P<pid>[1-9]\d{0,9})-(?P<hex>[0-9a-f]{32})(?P<rest>-.+)?",
    re.ASCII,
)


class LockState(NamedTuple):
    """What a lock's folder shows. ``description`` completes "the lock ..."."""

    name: Literal["free", "held", "dead", "retained", "malformed"]
    description: str = ""
    marker: str | None = None


class Lock:
    """Keeps other changes, and VS Code, off one prefix. It never waits: its users poll."""

    def __init__(self, prefix: str) -> None:
        self.folder = prefix + LOCK_SUFFIX
        self.descriptors: tuple[int, ...] = ()
        """A child that inherits these keeps the lock alive."""
        self._marker: str | None = None

    def try_acquire(self, *, from_retained: bool = False) -> LockState | None:
        """Take the lock, even from a dead owner, or return what is in the way."""
        while not self._create():
            with self._examined() as state:
                if state.name == "dead" or (state.name == "retained" and from_retained):
                    self._reclaim(state.marker)
                elif state.name != "free":
                    return state
        return None

    def state(self) -> LockState:
        with self._examined() as state:
            return state

    def release(self) -> None:
        if self._marker is not None:
            self._remove(self._marker)
        self._forget()

    def retain(self) -> None:
        """Leave the entry locked for good, because something may still be writing to it."""
        if self._marker is not None:
            retained = self._marker.replace("owner", "retained")
            os.rename(self._path(self._marker), self._path(retained))
        self._forget()

    def _forget(self) -> None:
        for descriptor in self.descriptors:
            os.close(descriptor)
        self._marker, self.descriptors = None, ()

    def _path(self, marker: str) -> str:
        return os.path.join(self.folder, marker)

    def _create(self) -> bool:
        try:
            os.mkdir(self.folder)
        except FileExistsError:
            return False
        marker = f"owner-{os.getpid()}-{(_FLOCKED + os.urandom(16).hex())[:32]}"
        ours = False
        try:
            # A rival may take the lock for dead at any point up to the flock, so check after.
            with suppress(FileNotFoundError):
                descriptor = os.open(self._path(marker), os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666)
                self.descriptors = (descriptor,)
                ours = _flock(descriptor) is not False and os.listdir(self.folder) == [marker]
        finally:
            self._marker = marker
            if not ours:
                self.release()
        if sys.platform == "win32":  # an open file cannot be deleted there
            self._forget()
            self._marker = marker if ours else None
        return ours

    @contextmanager
    def _examined(self) -> Iterator[LockState]:
        """A dead marker stays flocked in the block, so a slow maker cannot come back to life."""
        with ExitStack() as stack:
            try:
                state = self._examine(stack)
            except FileNotFoundError:
                state = LockState("free")
            yield state

    def _examine(self, stack: ExitStack) -> LockState:
        status = os.lstat(self.folder)
        if not stat.S_ISDIR(status.st_mode):
            return LockState("malformed", "is not a folder")
        names = os.listdir(self.folder)
        if not names:
            abandoned = abs(time.time() - status.st_mtime) > EMPTY_TIMEOUT
            return LockState("dead" if abandoned else "held", "is being taken")
        markers = [_MARKER.fullmatch(name) for name in names]
        marker = markers[0]
        if len(markers) > 1 and all(m and m["hex"].startswith(_FLOCKED) for m in markers):
            # Two makers met, and one is about to give way. If either died, it must be cleared.
            states = [self._owner_state(m, stack) for m in markers if m]
            return next((state for state in states if state.name == "dead"), states[0])
        if marker is None or len(markers) > 1 or bool(marker["rest"]) != (marker[0][0] == "."):
            return LockState("malformed", "holds unknown files")
        return self._owner_state(marker, stack)

    def _owner_state(self, marker: re.Match[str], stack: ExitStack) -> LockState:
        name, pid = marker[0], int(marker["pid"])
        if marker["role"] == "retained":
            return LockState("retained", "was kept after a cancelled installation", name)
        dead = None
        is_flocked = marker["role"] == "owner" and marker["hex"].startswith(_FLOCKED)
        if sys.platform != "win32" and is_flocked:
            with suppress(PermissionError):
                descriptor = os.open(self._path(name), os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK)
                stack.callback(os.close, descriptor)
                dead = _flock(descriptor)
        if dead or (dead is None and _is_gone(pid)):
            return LockState("dead", f"was left by process {pid}", name)
        return LockState("held", f"is held by process {pid}, or by its installer", name)

    def _reclaim(self, marker: str | None) -> None:
        """Only one rival's rename succeeds, and a folder with a new owner cannot be removed."""
        if marker is None:
            return self._remove(None)
        original = marker.split("-", 3)[3] if marker.startswith(".") else marker
        claimed = f".reclaim-{os.getpid()}-{os.urandom(16).hex()}-{original}"
        with suppress(FileNotFoundError):
            os.rename(self._path(marker), self._path(claimed))
            self._remove(claimed)

    def _remove(self, marker: str | None) -> None:
        with suppress(FileNotFoundError):
            if marker is not None:
                os.unlink(self._path(marker))
        try:
            os.rmdir(self.folder)
        except OSError as error:
            # A rival has removed it, or has signed it and will remove it in its turn.
            if error.errno not in (errno.ENOENT, errno.ENOTEMPTY, errno.EEXIST):
                raise


def lock_for(path: str, state: str, *, beside: bool = False) -> Lock:
    """Return a path's lock, not yet taken: ``beside`` it, or else in the ``state`` folder."""
    stem = path if beside else lock_stem(path, state)
    os.makedirs(os.path.dirname(stem), mode=0o700, exist_ok=True)
    return Lock(stem)


def lock_stem(path: str, state: str) -> str:
    return os.path.join(state, "locks", key_of(path))


def key_of(path: str) -> str:
    """A file name that stands for a path."""
    return hashlib.sha256(os.fsencode(os.path.normcase(path))).hexdigest()[:32]


def _flock(descriptor: int) -> bool | None:
    """Whether it was taken. ``None`` where the system or the file system has no such lock."""
    if sys.platform == "win32":
        return None
    import fcntl

    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return False if isinstance(error, BlockingIOError) else None
    return True


def _is_gone(pid: int) -> bool:
    if sys.platform == "win32":  # where any signal would end it
        import psutil

        return not psutil.pid_exists(pid)
    try:
        os.kill(pid, 0)
    except (OSError, OverflowError) as error:
        return isinstance(error, ProcessLookupError)
    return False
