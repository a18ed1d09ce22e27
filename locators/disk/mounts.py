"""Which mount a path is on, which Linux and macOS tell without touching any mount."""

import os
import sys
import zlib

from pyroost.locators.disk.mount_table import numbered_mounts, read_table
from pyroost.locators.model.record import is_within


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
    """The mount points at or under a real path."""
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
