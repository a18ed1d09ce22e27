"""What tells a project from another one that is later put at the same path.

It is the time at which its repository was made on this disk, or else its folder. Nothing that a
repository contains can set that, and no pull, change of branch or reboot alters it. An inode's
number would not do, since a folder that replaces another often gets the same one.
"""

import os
import struct
import sys

_REPOSITORIES = (".git", ".hg", ".jj")
_WRITTEN_ONCE = ("description", "00changelog.i")  # by git and by Mercurial, as they make one
_AT_FDCWD = -100
_STATX_BTIME = 0x800
_STATX = struct.Struct("=I76xqI164x")  # stx_mask, and stx_btime's seconds and nanoseconds


def identity_of(folder: str) -> str:
    """For the real path ``folder``. Raises ``OSError``."""
    path = _repository_of(folder) or folder
    born = _birth(path)
    # Windows gives a new file the birth time of one that had its name a moment ago.
    if born and sys.platform != "win32":
        return f"born {born}"
    return f"inode {os.stat(path).st_ino}, born {born or _first_write(path)}"


def is_newer_than(folder: str, nanoseconds: int) -> bool:
    path = _repository_of(folder) or folder
    return (_birth(path) or _first_write(path)) > nanoseconds


def _repository_of(folder: str) -> str | None:
    """A change of branch may make a folder anew, but never the repository around it.

    One that holds the whole home folder says nothing about a project.
    """
    home = os.path.realpath(os.path.expanduser("~"))
    while folder not in (home, os.path.dirname(folder)):
        for name in _REPOSITORIES:
            if os.path.exists(path := os.path.join(folder, name)):
                return path
        folder = os.path.dirname(folder)
    return None


def _birth(path: str) -> int:
    """In nanoseconds, or 0 if the file system does not record it."""
    if sys.platform == "linux":
        import ctypes  # slow, and needed only where a rule allows

        statx = getattr(ctypes.CDLL(None), "statx", None)
        result = ctypes.create_string_buffer(_STATX.size)
        if statx is None or statx(_AT_FDCWD, os.fsencode(path), 0, _STATX_BTIME, result):
            return 0
        mask, seconds, nanoseconds = _STATX.unpack(result.raw)
        return int(seconds * 10**9 + nanoseconds) if mask & _STATX_BTIME else 0
    else:
        status = os.stat(path)
        return max(int(getattr(status, "st_birthtime", status.st_ctime) * 10**9), 0)


def _first_write(repository: str) -> int:
    """Stands in for a birth time. It is 0 for a folder that is not a repository."""
    if os.path.basename(repository) in _REPOSITORIES:
        for name in _WRITTEN_ONCE:
            if os.path.exists(path := os.path.join(repository, name)):
                return os.stat(path).st_mtime_ns
    return 0
