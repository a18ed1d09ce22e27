"""The only calls with which discovery touches a file system. Any of them may never return.

Access times tell when an environment was last used. So where the system allows it, these calls
move none of a file, nor of a folder that holds packages.
"""

import errno
import os
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from typing import Literal

from pyroost.locators.disk.limits import MAX_METADATA_SIZE, larger_than

Kind = Literal["file", "folder", "link", "other", "missing", "unknown"]
Listing = dict[str, Kind]
ReadFile = Callable[[str], tuple[os.stat_result, bytes]]

HEAD_SIZE = 4096

_NO_ATIME: int = getattr(os, "O_NOATIME", 0)

if sys.platform == "win32":
    from pyroost.locators.disk.windows_errors import open_to_read as _open
else:
    # Without O_NONBLOCK, a file swapped for a FIFO would block the open.
    _READ_FLAGS = os.O_RDONLY | os.O_NONBLOCK

    def _open(path: str) -> int:
        return open_quietly(path, _READ_FLAGS)


def kind_of(status: os.stat_result) -> Kind:
    mode = status.st_mode
    if stat.S_ISDIR(mode):
        return "folder"
    return "file" if stat.S_ISREG(mode) else "link" if stat.S_ISLNK(mode) else "other"


def list_folder(path: str) -> tuple[os.stat_result, Listing]:
    # Listing quietly takes more calls, which a walk of many thousand folders would feel.
    return list_folder_quietly(path) if "-packages" in path else _list_folder(path)


def _list_folder(path: str) -> tuple[os.stat_result, Listing]:
    # The status comes first, so that a change during the listing shows as a change later.
    return os.lstat(path), _kinds_in(path)


def list_folder_quietly(path: str) -> tuple[os.stat_result, Listing]:
    if sys.platform != "linux":
        return _list_folder(path)
    descriptor = open_quietly(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        return os.fstat(descriptor), _kinds_in(descriptor)
    finally:
        os.close(descriptor)


def open_quietly(path: str, flags: int) -> int:
    """Open so that reading leaves the access time alone, which Linux allows a file's owner."""
    try:
        return os.open(path, flags | _NO_ATIME)
    except PermissionError:
        return os.open(path, flags)


def _kinds_in(folder: str | int) -> Listing:
    with os.scandir(folder) as entries:
        if sys.platform == "win32":
            return {entry.name: _kind_on_windows(entry) for entry in entries}
        return {
            entry.name: (
                "link"
                if entry.is_symlink()
                else "file"
                if entry.is_file()
                else "folder"
                if entry.is_dir()
                else "other"
            )
            for entry in entries
        }


if sys.platform == "win32":

    def _kind_on_windows(entry: os.DirEntry[str]) -> Kind:
        """A junction is a link, unless it is where a volume is mounted."""
        status = entry.stat(follow_symlinks=False)  # it came with the listing
        if status.st_reparse_tag == stat.IO_REPARSE_TAG_MOUNT_POINT:
            with suppress(OSError, ValueError):
                return "folder" if os.readlink(entry).startswith("\\\\?\\Volume{") else "link"
        return kind_of(status)


@cache
def read_at_most(limit: int) -> ReadFile:
    """Two with the same limit are one operation, as ``Calls`` needs."""
    return partial(_read_file, limit)


def read_metadata(path: str) -> tuple[os.stat_result, bytes]:
    return _read_file(MAX_METADATA_SIZE, path)


def read_head(path: str) -> tuple[os.stat_result, bytes]:
    return _read_file(HEAD_SIZE, path, whole=False)


def _read_file(limit: int, path: str, *, whole: bool = True) -> tuple[os.stat_result, bytes]:
    descriptor = _open(path)
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise OSError(errno.EINVAL, "not a regular file", path)
        if whole and status.st_size > limit:
            raise OSError(errno.EFBIG, larger_than(limit), path)
        return status, os.read(descriptor, status.st_size if whole else limit)
    finally:
        os.close(descriptor)


@contextmanager
def opened(path: str) -> Iterator[int]:
    """A descriptor for ``read_part``."""
    descriptor = _open(path)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def read_part(descriptor: int, offset: int) -> bytes:
    os.lseek(descriptor, offset, os.SEEK_SET)
    return os.read(descriptor, HEAD_SIZE)


def may_execute(path: str) -> bool:
    """It goes by this user's rights, and by whether the mount allows programs at all."""
    return os.access(path, os.X_OK)
