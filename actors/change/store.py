"""Where a change writes its own files: locks, the journal, receipts and the trash's records.

They belong in the state folder. But a full disk is just when people remove environments, so if
that folder has no room, they go to a spare one in memory until it has. Readers look in both.
"""

import errno
import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TypeVar

import msgspec

from pyroost.actors.change import files
from pyroost.actors.change.lock import Lock, LockState, lock_for, lock_stem
from pyroost.locators.disk.places import is_private_folder, spare_folder
from pyroost.locators.disk.reader import decode_text
from pyroost.locators.model.notices import BadInput
from pyroost.supervision import wire

T = TypeVar("T")
NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
_ROOM_WANTED = 1 << 18
_FILES_WANTED = 16


class Store:
    """Reads, writes and locks in the state folder, or in its spare.

    Files are named by their paths within that folder. Writers hold the prefix's lock.
    """

    def __init__(self, state: str, *, may_use_spare: bool = False) -> None:
        self.state = state
        self._spare = spare_folder(state)
        self.folder = state
        """The one that is written to."""
        try:
            os.makedirs(state, mode=0o700, exist_ok=True)
            if may_use_spare:
                _try_out_room(state)
        except OSError as error:
            if error.errno not in NO_ROOM or not (may_use_spare and self._open_spare()):
                raise

    def _open_spare(self) -> bool:
        if self._spare:
            with suppress(OSError):
                os.mkdir(self._spare, 0o700)
            if is_private_folder(self._spare):
                self.folder = self._spare
        return self.folder == self._spare

    @property
    def folders(self) -> list[str]:
        """Those that are read, the spare first, since what it has is the newer."""
        spare = [self._spare] if self._spare and is_private_folder(self._spare) else []
        return [*spare, self.state]

    def read(self, name: str, shape: type[T]) -> T | None:
        """Raises ``BadInput`` for a file that is not of this shape."""
        for folder in self.folders:
            path = os.path.join(folder, name)
            try:
                with open(path, "rb") as file:
                    return parse_record(file.read(), shape, path)
            except (FileNotFoundError, NotADirectoryError):
                continue
        return None

    def write(self, name: str, value: object) -> None:
        contents, usual = wire.encode(value) + b"\n", os.path.join(self.state, name)
        _write(os.path.join(self.folder, name), contents)
        if self.folder != self.state:
            if not os.path.lexists(usual):
                return
            os.unlink(usual)  # or a restart would bring back what is no longer true
            try:
                _write(usual, contents)  # it may fit where the old one was
            except OSError:
                return
        for spare in self.folders[:-1]:
            files.delete(os.path.join(spare, name))

    def delete(self, name: str) -> None:
        for folder in reversed(self.folders):
            for path in (os.path.join(folder, name), _scratch(os.path.join(folder, name))):
                files.delete(path)

    def lock(self, prefix: str, *, beside: bool) -> Lock:
        return lock_for(prefix, self.folder, beside=beside)

    def try_lock(self, lock: Lock, prefix: str, *, from_retained: bool = False) -> LockState | None:
        """As ``Lock.try_acquire``. On a full disk, a rival may have locked in another folder."""
        if obstacle := lock.try_acquire(from_retained=from_retained):
            return obstacle
        for folder in set(self.folders) - {self.folder}:
            if (rival := Lock(lock_stem(prefix, folder)).state()).name == "held":
                lock.release()
                return rival
        return None

    @contextmanager
    def lock_if_free(self, prefix: str, *, beside: bool = False) -> Iterator[bool]:
        """Hold a prefix's lock if nobody else does, and say whether that is so."""
        lock = self.lock(prefix, beside=beside)
        try:
            yield self.try_lock(lock, prefix) is None
        finally:
            lock.release()

    def drop_spare(self) -> None:
        """Delete the spare folder, if all that it held has gone home."""
        for spare in self.folders[:-1]:
            with suppress(OSError):
                for name in os.listdir(spare):
                    os.rmdir(os.path.join(spare, name))
                os.rmdir(spare)


def parse_record(data: bytes, shape: type[T], path: str) -> T:
    """Parse a stored journal, item or receipt. Raises ``BadInput`` if it is not of this shape."""
    try:
        record: T = wire.decode(decode_text(data).encode(), shape)
    except (msgspec.DecodeError, UnicodeError) as error:
        message = f"{path} is damaged, or from a later pyroost: {error}"
        raise BadInput(message, f"{shape.__name__.lower()}-unreadable") from None
    return record


def _try_out_room(folder: str) -> None:
    """Raise unless a change's own files would fit. Only writing shows a quota."""
    with ExitStack() as stack:
        for _ in range(_FILES_WANTED):
            file = stack.enter_context(tempfile.TemporaryFile(dir=folder))
        file.write(os.urandom(_ROOM_WANTED))


def _write(path: str, contents: bytes) -> None:
    os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
    files.delete(_scratch(path))
    files.write_file(path, contents, _scratch(path), 0o600)


def _scratch(path: str) -> str:
    return os.path.splitext(path)[0] + ".part"
