"""The system calls through which a file system is touched. Any of them may never return.

Access times tell when an environment was last used. So where the system allows it, these calls
move none of a file, nor of a folder that holds packages.

Any file may be a stranger's, so each sort has a limit (``docs/reference/limits.md``). It is far
above what real files need, and low enough that its parser's worst case takes about a second.
"""

import errno
import os
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from typing import Literal

KIB = 1 << 10
MIB = 1 << 20

MAX_FILE_SIZE = 4 * MIB
"""For what is searched or parsed in linear time, such as JSON and a script's source."""
MAX_METADATA_SIZE = 64 * MIB
"""conda's record of a package lists all its files, so it outgrows any file of settings."""
MAX_TOML_SIZE = 512 * KIB
MAX_YAML_SIZE = 128 * KIB
MAX_LINES_SIZE = 256 * KIB
"""For files of one setting to a line, such as ``.python-version`` and ``.envrc``."""
MAX_CONFIG_SIZE = 64 * KIB
"""For ``pyvenv.cfg`` and a ``.venv`` redirect."""

MAX_NESTING = 32
"""The parts of a TOML key, and the levels of YAML. Both parsers are quadratic in it."""
MAX_YAML_ALIASES = 100
"""An alias repeats a value at no cost to the file, but not to whoever reads the value."""
MAX_PATH_LENGTH = 32_767 if os.name == "nt" else 4096
"""The system would open no longer path, and following one is quadratic."""
MAX_LINKS = 40

Kind = Literal["file", "folder", "link", "other", "missing", "unknown"]
Listing = dict[str, Kind]
ReadFile = Callable[[str], tuple[os.stat_result, bytes]]

HEAD_SIZE = 4096

_NO_ATIME: int = getattr(os, "O_NOATIME", 0)

# These say something about the path. Any other says that we could not find out.
_DEFINITE_ON_WINDOWS = {
    2: "ERROR_FILE_NOT_FOUND",
    3: "ERROR_PATH_NOT_FOUND",
    5: "ERROR_ACCESS_DENIED",
    15: "ERROR_INVALID_DRIVE",
    123: "ERROR_INVALID_NAME",
    161: "ERROR_BAD_PATHNAME",
    206: "ERROR_FILENAME_EXCED_RANGE",
    267: "ERROR_DIRECTORY",
    1920: "ERROR_CANT_ACCESS_FILE",  # as when a Store alias is opened
    1921: "ERROR_CANT_RESOLVE_FILENAME",
    4390: "ERROR_NOT_A_REPARSE_POINT",
}


def list_folder(path: str) -> tuple[os.stat_result, Listing]:
    """A folder's status, and its names with the kind of each."""
    # Listing quietly takes more calls, which a walk of many thousand folders would feel.
    return list_folder_quietly(path) if "-packages" in path else _list_folder(path)


def _list_folder(path: str) -> tuple[os.stat_result, Listing]:
    # The status comes first, so that a change during the listing shows as a change later.
    return os.lstat(path), _kinds_in(path)


def list_folder_quietly(path: str) -> tuple[os.stat_result, Listing]:
    """The same, leaving the folder's access time alone."""
    if sys.platform != "linux":
        return _list_folder(path)
    descriptor = open_quietly(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        return os.fstat(descriptor), _kinds_in(descriptor)
    finally:
        os.close(descriptor)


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


def kind_of(status: os.stat_result) -> Kind:
    mode = status.st_mode
    if stat.S_ISDIR(mode):
        return "folder"
    return "file" if stat.S_ISREG(mode) else "link" if stat.S_ISLNK(mode) else "other"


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


def larger_than(limit: int) -> str:
    """The words for a file that is over a limit of this many bytes."""
    return f"larger than {limit // MIB} MiB" if limit >= MIB else f"larger than {limit // KIB} KiB"


@contextmanager
def opened(path: str) -> Iterator[int]:
    """A descriptor for ``read_part``."""
    descriptor = _open(path)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def read_part(descriptor: int, offset: int) -> bytes:
    """``HEAD_SIZE`` bytes from ``offset``, or fewer at the end of the file."""
    os.lseek(descriptor, offset, os.SEEK_SET)
    return os.read(descriptor, HEAD_SIZE)


def open_quietly(path: str, flags: int) -> int:
    """Open so that reading leaves the access time alone, which Linux allows a file's owner."""
    try:
        return os.open(path, flags | _NO_ATIME)
    except PermissionError:
        return os.open(path, flags)


def may_execute(path: str) -> bool:
    """It goes by this user's rights, and by whether the mount allows programs at all."""
    return os.access(path, os.X_OK)


def replace_file(
    path: str,
    contents: bytes,
    *,
    mode: int = 0o666,
    durable: bool = False,
    temporary: str | None = None,
) -> None:
    """Give ``path`` these contents in one step, so that nobody reads a part of them.

    If it raises ``OSError``, ``path`` is as it was and nothing is left beside it. A link at
    ``path`` is replaced, not followed. The umask applies to ``mode``. With ``durable``, the
    contents are on the disk before they take the name, so a power cut leaves the old or the new.
    A kill can leave the ``temporary`` file, so whoever will clear that up may name it.
    """
    temporary = temporary or f"{path}.tmp-{os.urandom(6).hex()}"
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(contents)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(temporary, path)
    except BaseException:
        with suppress(OSError):
            os.unlink(temporary)
        raise


def as_meant(error: OSError) -> OSError:
    """The error, or an I/O error in place of one that only looks like an answer.

    On Windows, CPython maps a share that has dropped to ENOENT or EINVAL, and a file that another
    program has locked to EACCES. Taken at their word, those would make an environment look deleted.
    """
    code = getattr(error, "winerror", None)
    if code is None or code in _DEFINITE_ON_WINDOWS:
        return error
    return OSError(errno.EIO, error.strerror, error.filename)


if sys.platform == "win32":
    import _winapi
    import ctypes
    import msvcrt
    from ctypes.wintypes import DWORD, HANDLE, LPCWSTR, LPVOID

    _SHARE_EVERYTHING = 0x1 | 0x2 | 0x4
    _create_file = ctypes.WinDLL("kernel32", use_last_error=True).CreateFileW
    _create_file.argtypes = (LPCWSTR, DWORD, DWORD, LPVOID, DWORD, DWORD, HANDLE)
    _create_file.restype = HANDLE

    def _open(path: str) -> int:
        """``os.open`` goes through the C library, which drops the system's own error code."""
        if "\0" in path:
            raise ValueError("embedded null character")
        handle = _create_file(
            path, _winapi.GENERIC_READ, _SHARE_EVERYTHING, None, _winapi.OPEN_EXISTING, 0, None
        )
        if handle == HANDLE(-1).value:
            code = ctypes.get_last_error()
            raise OSError(None, ctypes.FormatError(code).strip().rstrip("."), path, code)
        return msvcrt.open_osfhandle(handle, os.O_RDONLY | os.O_NOINHERIT)

    def _kind_on_windows(entry: os.DirEntry[str]) -> Kind:
        """A junction is a link, unless it is where a volume is mounted."""
        status = entry.stat(follow_symlinks=False)  # it came with the listing
        if status.st_reparse_tag == stat.IO_REPARSE_TAG_MOUNT_POINT:
            with suppress(OSError, ValueError):
                return "folder" if os.readlink(entry).startswith("\\\\?\\Volume{") else "link"
        return kind_of(status)

else:
    # Without O_NONBLOCK, a file swapped for a FIFO would block the open.
    _READ_FLAGS = os.O_RDONLY | os.O_NONBLOCK

    def _open(path: str) -> int:
        return open_quietly(path, _READ_FLAGS)
