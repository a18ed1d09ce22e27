"""Which mount a path is on, and of what sort. Linux and macOS tell without touching any mount."""

import os
import select
import sys
import zlib
from collections.abc import Iterable
from functools import lru_cache
from operator import itemgetter

from pyroost.locators.model.record import is_within

MOUNT_TABLE = "/proc/self/mountinfo"

# Only this kernel changes these, so it can tell of every change.
_LOCAL_TYPES = frozenset(
    b"bcachefs btrfs devtmpfs erofs exfat ext2 ext3 ext4 f2fs jfs ntfs3 overlay ramfs squashfs "
    b"tmpfs vfat xfs zfs".split()
)
# Those on which every change makes an event. ZFS can be rolled back while it is mounted, and on FAT
# a file has a second, short name.
_TELLING_TYPES = frozenset(
    b"btrfs devtmpfs erofs ext2 ext3 ext4 f2fs overlay squashfs tmpfs xfs".split()
)


class MountEvents:
    """Tells of each mount and unmount since it last told, even a pair that undoes itself."""

    def __init__(self) -> None:
        """Only Linux can. Raises ``OSError``."""
        self._table = os.open(MOUNT_TABLE, os.O_RDONLY)

    def have_come(self) -> bool:
        if sys.platform != "linux":
            raise NotImplementedError
        poll = select.poll()
        poll.register(self._table, select.POLLPRI)
        return bool(poll.poll(0))

    def close(self) -> None:
        os.close(self._table)


def mount_of(path: str) -> tuple[str, int]:
    """The mount point that holds ``path``, and that mount's number. This never waits."""
    if sys.platform == "win32":  # where listing the drives asks each one, so go by spelling
        return os.path.splitdrive(path)[0] + os.sep, 0
    found = (os.sep, 0)
    for point, number in all_mounts():  # a later mount on the same point hides an earlier one
        if len(point) >= len(found[0]) and is_within(path, point):
            found = (point, number)
    return found


def mounts_under(path: str) -> list[str]:
    """The mount points at or under a real path.

    Listing them on Windows would ask each drive. There, one further down is a reparse point,
    which is moved or deleted as a link is, and never entered.
    """
    if sys.platform == "win32":
        return [path] if os.path.ismount(path) else []
    return [
        point for point, _ in all_mounts() if len(point) >= len(path) and is_within(point, path)
    ]


def is_the_systems(point: str) -> bool:
    """Whether the system or our own Python is on this mount, so it is not dead as a whole."""
    return point in (os.sep, mount_of(sys.base_prefix)[0])


def mounts_checksum() -> int:
    """A number that changes with any mount, unmount or remount. This never waits."""
    if sys.platform == "win32":  # where no answer is used again
        return 0
    if sys.platform != "linux":
        import psutil

        return zlib.crc32(ascii(psutil.disk_partitions(all=True)).encode())
    try:
        return zlib.crc32(read_table())
    except OSError:
        return 0


def all_mounts() -> list[tuple[str, int]]:
    """Each mount point with its number, in the order of mounting."""
    if sys.platform != "linux":
        import psutil

        # These mounts have no numbers, so one is known by what is mounted.
        mounts = psutil.disk_partitions(all=True)
        return [(each.mountpoint, zlib.crc32(os.fsencode(each.device))) for each in mounts]
    try:
        return numbered_mounts()
    except OSError:
        return []


def read_table() -> bytes:
    """Raises ``OSError``."""
    with open(MOUNT_TABLE, "rb", buffering=0) as table:
        return table.read()


def numbered_mounts() -> list[tuple[str, int]]:
    """Each mount point with its number, in the order of mounting. Raises ``OSError``."""
    return [(point, int(row[0])) for point, row in _rows()]


def described_mounts() -> list[tuple[str, bytes]]:
    """Each mount point with its whole row, options included. Raises ``OSError``."""
    return [(point, b" ".join(row)) for point, row in _rows()]


def remote_mounts() -> list[str]:
    """The mount points of all but the kernel's own disks. Raises ``OSError``."""
    return [point for point, row in _rows() if _type(row) not in _LOCAL_TYPES]


def eventless_mounts() -> list[str]:
    """The mount points under which a file may change with no event. Raises ``OSError``."""
    return [point for point, row in _rows() if _type(row) not in _TELLING_TYPES]


def file_system_of(path: str) -> str:
    """Such as ``ext4``, for a real path. Raises ``OSError``."""
    holders = [(len(point), row) for point, row in _rows() if is_within(path, point)]
    # A later mount on the same point hides an earlier one.
    return os.fsdecode(_type(max(reversed(holders), key=itemgetter(0))[1])) if holders else ""


def any_on(paths: Iterable[str], mounts: Iterable[str]) -> bool:
    """Whether any of these real paths lies at or under one of these mount points."""
    starts = tuple(point.rstrip(os.sep) + os.sep for point in mounts)
    return any((path + os.sep).startswith(starts) for path in paths)


def _rows() -> list[tuple[str, list[bytes]]]:
    """Each mount point, with the fields of its row."""
    return _parsed(read_table())


@lru_cache(maxsize=1)
def _parsed(table: bytes) -> list[tuple[str, list[bytes]]]:
    rows = [line.split(b" ") for line in table.split(b"\n") if line]
    return [(_point(row), row) for row in rows]


def _type(row: list[bytes]) -> bytes:
    return row[row.index(b"-") + 1]


def _point(row: list[bytes]) -> str:
    first, *escaped = row[4].split(b"\\")  # each of those begins with three octal digits
    return os.fsdecode(first + b"".join(bytes([int(e[:3], 8)]) + e[3:] for e in escaped))
