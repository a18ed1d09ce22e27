"""Deleting, moving, copying and writing files, never following a link or entering a mount."""

import errno
import filecmp
import os
import shutil
import stat
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress

from pyroost.locators.disk.mounts import mounts_under
from pyroost.locators.disk.syscalls import replace_file

BYTECODE = "__pycache__"

MayShare = Callable[[str, os.stat_result], bool]
"""Whether a copy of the file at this path may be a hard link to it."""


def delete(path: str) -> None:
    """Delete whatever has this name, if anything does."""
    if not is_folder(path):
        with suppress(FileNotFoundError, NotADirectoryError):
            os.unlink(path)
        return
    refuse_mounts(path)
    _delete_folder(path)


def _delete_folder(path: str) -> None:
    try:
        shutil.rmtree(path)
    except PermissionError:  # some packages install read-only folders
        _make_deletable(path)
        shutil.rmtree(path, ignore_errors=True)  # so that another user's file spares only itself
        if os.path.lexists(path):
            shutil.rmtree(path)


def prune(top: str, wanted: Iterable[str]) -> None:
    """Delete all under ``top`` but these paths, which are relative to it and written with ``/``."""
    refuse_mounts(top)
    whole = {os.path.join(top, *name.split("/")) for name in wanted}
    above = set()
    for path in whole:
        while (path := os.path.dirname(path)) not in above and len(path) > len(top):
            above.add(path)
    for folder in sorted({top, *above} - whole):
        if not is_folder(folder):
            continue
        mode = stat.S_IMODE(os.lstat(folder).st_mode)
        if is_sealed := not os.access(folder, os.W_OK):
            os.chmod(folder, mode | stat.S_IRWXU)
        for path in {os.path.join(folder, name) for name in os.listdir(folder)} - whole - above:
            _delete_folder(path) if is_folder(path) else os.unlink(path)
        if is_sealed:
            os.chmod(folder, mode)


def refuse_mounts(path: str) -> None:
    for point in mounts_under(path):
        raise OSError(errno.EBUSY, "a file system is mounted here", point)


def move_or_copy(source: str, target: str, scratch: str) -> bool:
    """Rename, or where that is impossible, as in a Docker image, copy by way of ``scratch``.

    Returns whether ``source`` has gone. Either way, ``target`` is absent or whole.
    """
    refuse_mounts(source)
    try:
        os.rename(source, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        copy(source, scratch)
        os.rename(scratch, target)
        return False
    return True


def move(source: str, target: str, scratch: str) -> None:
    """As ``move_or_copy``, but ``source`` goes. If only a part of it could, none does."""
    if not move_or_copy(source, target, scratch):
        if stranger := _first_undeletable(source):
            discard(target, scratch)
            raise OSError(errno.EACCES, "it is another user's, and cannot be moved", stranger)
        delete(source)


def _first_undeletable(top: str) -> str | None:
    if sys.platform != "win32" and is_folder(top):
        for folder, folders, files in os.walk(top):
            is_ours = os.access(folder, os.W_OK) or os.lstat(folder).st_uid == os.geteuid()
            if (folders or files) and not is_ours:
                return folder
    return None


def discard(path: str, scratch: str) -> None:
    """Delete by way of ``scratch``, so that what is left by a kill never has the old name."""
    try:
        os.rename(path, scratch)
    except OSError as error:
        if error.errno != errno.EXDEV:  # a folder of a Docker image
            raise
        scratch = path
    delete(scratch)


def copy(source: str, target: str, may_share: MayShare = lambda path, status: True) -> None:
    """Make what can take the original's place, with its modes, owners and times.

    Files are hard links where ``may_share`` and the file system allow.
    """
    if is_folder(source):
        refuse_mounts(source)
    _copy(source, target, may_share)


def _copy(source: str, target: str, may_share: MayShare) -> None:
    status = os.lstat(source)
    if stat.S_ISREG(status.st_mode):
        if may_share(source, status):
            with suppress(OSError):
                return os.link(source, target)
        shutil.copyfile(source, target)
    elif _is_folder(status):
        os.mkdir(target, 0o700)
        for name in os.listdir(source):
            _copy(source + os.sep + name, target + os.sep + name, may_share)
    elif stat.S_ISLNK(status.st_mode) or stat.S_ISDIR(status.st_mode):  # or a junction
        os.symlink(os.readlink(source), target, os.path.isdir(source) if os.name == "nt" else False)
    else:
        return os.link(source, target)
    _give_owner(target, status)
    shutil.copystat(source, target, follow_symlinks=False)


def _give_owner(path: str, status: os.stat_result) -> None:
    if sys.platform != "win32":
        with suppress(OSError):  # only root gives files away, and not on every file system
            os.lchown(path, status.st_uid, status.st_gid)


def is_same(first: str, second: str) -> bool:
    """Whether two files or folders have the same names, modes and bytes, bytecode apart."""
    return is_part_of(first, second) and is_part_of(second, first)


def is_part_of(part: str, whole: str) -> bool:
    """Whether ``whole`` has all that ``part`` has, so that deleting ``part`` loses nothing."""
    try:
        ours, theirs = os.lstat(part), os.lstat(whole)
    except (FileNotFoundError, NotADirectoryError):
        return not os.path.lexists(part)
    if ours.st_mode != theirs.st_mode:
        return False
    if stat.S_ISLNK(ours.st_mode):
        return os.readlink(part) == os.readlink(whole)
    if not _is_folder(ours):
        return os.path.samestat(ours, theirs) or filecmp.cmp(part, whole, shallow=False)
    with os.scandir(whole) as entries:
        inodes = {each.name: each.inode() for each in entries}
    with os.scandir(part) as entries:
        names = [e.name for e in entries if not e.inode() or e.inode() != inodes.get(e.name)]
    return all(
        is_part_of(part + os.sep + name, whole + os.sep + name)
        for name in names
        if name != BYTECODE
    )


def write_file(path: str, contents: bytes, scratch: str, mode: int | None = None) -> None:
    """Write by way of ``scratch``, so that ``path`` is always whole. By default its mode stays."""
    old = os.stat(path) if os.path.isfile(path) and not os.path.islink(path) else None
    if mode is None and old:
        mode = stat.S_IMODE(old.st_mode)
    replace_file(path, contents, mode=mode or 0o666, durable=True, temporary=scratch)
    if old:
        _give_owner(path, old)
    if mode is not None:
        os.chmod(path, mode)  # past the umask


def written_since(path: str, moment: float) -> bool:
    """Whether anything was written or put at or under ``path`` since. Bytecode does not count."""
    if not is_folder(path):
        return os.path.lexists(path) and _came_since(path, moment)
    for folder, folders, files in os.walk(path):
        folders[:] = [name for name in folders if name != BYTECODE]
        paths = [folder, *(os.path.join(folder, name) for name in files)]
        if any(_came_since(each, moment) for each in paths):
            return True
    return False


def _came_since(path: str, moment: float) -> bool:
    """What is moved here, or comes out of a backup, is old by its own time but not by its ctime."""
    status = os.lstat(path)
    if stat.S_ISDIR(status.st_mode):  # both its times move when it gains a __pycache__
        return status.st_ctime > moment and status.st_ctime_ns != status.st_mtime_ns
    # A shared file's ctime moves whenever another of its links comes or goes.
    return status.st_mtime > moment or (status.st_nlink == 1 and status.st_ctime > moment)


def is_folder(path: str) -> bool:
    """Whether it is a folder itself, and no link to one."""
    try:
        return _is_folder(os.lstat(path))
    except (FileNotFoundError, NotADirectoryError):
        return False


def _is_folder(status: os.stat_result) -> bool:
    if sys.platform == "win32" and status.st_reparse_tag == stat.IO_REPARSE_TAG_MOUNT_POINT:
        return False  # a junction
    return stat.S_ISDIR(status.st_mode)


def _make_deletable(folder: str) -> None:
    try:
        os.chmod(folder, stat.S_IRWXU)
    except PermissionError:
        return
    for name in os.listdir(folder):
        path = os.path.join(folder, name)
        if is_folder(path):
            _make_deletable(path)
        elif sys.platform == "win32" and not os.path.islink(path):
            # Only there does a file's own mode matter. It is shared with the file's hard links.
            os.chmod(path, stat.S_IWRITE)
