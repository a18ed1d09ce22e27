"""Disk use. uv, conda and pixi share files by hard links, so a file is counted once.

``walk`` measures one folder, and a ``Ledger`` adds up several. No link is followed, no other
file system is entered, and no folder's access time moves.
"""

import os
import stat
import sys
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from itertools import filterfalse
from typing import Self, TypeVar

from msgspec import Struct

from pyroost.locators.disk.syscalls import open_quietly
from pyroost.locators.model.record import is_within

T = TypeVar("T")

_BLOCK = 512


class Size(Struct, frozen=True):
    """The disk space that one environment takes."""

    prefix: str
    bytes: int
    exclusive_bytes: int
    """What deleting it would free: the files that have no link elsewhere."""
    complete: bool
    """If not, the figures are lower bounds."""
    measured: bool = True
    """If not, it was never reached, and the figures mean nothing."""


class Sizes(Struct, frozen=True):
    """The disk space that several environments take, each and together."""

    environments: tuple[Size, ...]
    """Largest first."""
    total_bytes: int
    """A file that several of them share is counted once."""
    complete: bool


class Tree(Struct):
    """What a walk found in one folder."""

    prefix: str
    device: int = 0
    exclusive_bytes: int = 0
    shared: list[tuple[int, int, int, int]] = []
    """Each file that also has links elsewhere: inode, bytes, all its links, and those here."""
    mounts: list[str] = []
    """Where other file systems are mounted in it."""
    links: set[str] = set()
    """The paths that its symbolic links name, and that are no part of it."""
    measured: bool = False
    shortfall: str | None = None
    """Why there may be more."""
    last_uses: dict[str, float | None] = {}
    """By id, of the environments there that were traced on the way."""
    unwalked: list[str] = []
    """The folders that a walk with a limit has left for another."""

    @property
    def is_whole(self) -> bool:
        return self.measured and self.shortfall is None and not self.unwalked

    @property
    def size(self) -> Size:
        total = self.exclusive_bytes + sum(size for _, size, _, _ in self.shared)
        return Size(self.prefix, total, self.exclusive_bytes, self.is_whole, self.measured)

    def take_in(self, part: "Tree", starts: Collection[str]) -> None:
        """Add what a further walk found, which began at these of the ``unwalked`` folders."""
        self.unwalked = [each for each in self.unwalked if each not in starts] + part.unwalked
        self.exclusive_bytes += part.exclusive_bytes
        self.mounts += part.mounts
        self.links |= part.links
        self.shortfall = self.shortfall or part.shortfall
        self.shared += part.shared
        for id, use in part.last_uses.items():
            so_far = self.last_uses[id]
            self.last_uses[id] = None if use is None or so_far is None else max(use, so_far)

    def count_links(self) -> None:
        """Join the rows of ``shared`` for each file. One with all its links here is not shared."""
        files: dict[int, tuple[int, int, int, int]] = {}
        for row in self.shared:
            if (earlier := files.setdefault(row[0], row)) is not row:
                files[row[0]] = (*row[:3], row[3] + earlier[3])
        self.shared = [row for row in files.values() if row[3] < row[2]]
        self.exclusive_bytes += sum(
            size for _, size, links, here in files.values() if here >= links
        )


class Ledger:
    """Adds up trees, as if they were deleted one after another."""

    def __init__(self) -> None:
        self.freed = 0
        self._still_linked: dict[tuple[int, int], tuple[int, int]] = {}
        """By device and inode: the links that remain, and the size."""

    @classmethod
    def of(cls, trees: Iterable[Tree]) -> Self:
        ledger = cls()
        for tree in trees:
            ledger.add(tree)
        return ledger

    def is_kept(self, device: int, inode: int) -> bool:
        """Whether this file of the trees has a link outside them."""
        return (device, inode) in self._still_linked

    @property
    def kept(self) -> int:
        """The bytes that links outside these trees keep, as a rule in a tool's own cache."""
        return sum(size for _, size in self._still_linked.values())

    def add(self, tree: Tree) -> int:
        """Return the bytes that this tree frees: a file's go only with its last link."""
        freed = tree.exclusive_bytes
        for inode, size, links, here in tree.shared:
            key = (tree.device, inode)
            left = self._still_linked.pop(key, (links, size))[0] - here
            if left > 0:
                self._still_linked[key] = (left, size)
            else:
                freed += size
        self.freed += freed
        return freed


def _call(operation: Callable[[str], T], path: str) -> T:
    return operation(path)


def walk(
    prefix: str,
    apart: Collection[str] = (),
    call: Callable[[Callable[[str], "Reading"], str], "Reading"] = _call,
    out_of_time: Callable[[], bool] = lambda: False,
    on_folder: Callable[[str], object] = lambda path: None,
    *,
    starts: Iterable[str] = (),
    has_done_enough: Callable[[], bool] = lambda: False,
) -> Tree:
    """Measure a folder, less the folders ``apart``. Every read of the disk goes by ``call``.

    With ``starts``, it measures only those that an earlier walk left once it had done enough.
    """
    tree = Tree(prefix)
    paths = list(starts) or [prefix]
    while paths:
        if has_done_enough():
            tree.unwalked = paths
            break
        if out_of_time():
            tree.shortfall = "the deadline came"
            break
        path = paths.pop()
        on_folder(path)
        try:
            folder, _ = call(read_folder, path)
        except FileNotFoundError:
            tree.measured = True
            continue
        except OSError as error:
            tree.shortfall = f"cannot read {path}: {error.strerror}"
            continue
        if not tree.measured:
            tree.measured, tree.device = True, folder.device
        tree.exclusive_bytes += folder.bytes
        tree.mounts += folder.mounts
        for target in folder.links:
            if not is_within(target, prefix) or any(is_within(target, each) for each in apart):
                tree.links.add(target)
        paths += filterfalse(apart.__contains__, folder.folders)
        tree.shared += folder.linked
    tree.count_links()
    return tree


class Folder(Struct):
    """What one folder holds itself, without the folders in it."""

    device: int
    bytes: int
    """Of the folder itself, and of the files that have one link."""
    linked: list[tuple[int, int, int, int]] = []
    """The other files, as in ``Tree.shared``."""
    folders: list[str] = []
    mounts: list[str] = []
    links: list[str] = []


Statuses = dict[str, os.stat_result]
"""Of all that a folder holds, by name."""
Reading = tuple[Folder, Statuses]


def read_folder(path: str) -> Reading:
    """A link is not followed. Raises ``OSError``."""
    if sys.platform == "win32":  # where a listing gives neither inodes nor numbers of links
        return _sum_up(
            path, os.lstat(path), [os.path.join(path, n) for n in os.listdir(path)], None
        )
    descriptor = open_quietly(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        return _sum_up(path, os.fstat(descriptor), os.listdir(descriptor), descriptor)
    finally:
        os.close(descriptor)


def _sum_up(path: str, own: os.stat_result, names: list[str], descriptor: int | None) -> Reading:
    """This loop runs once for every file, so it calls as little as it can."""
    folder, statuses = Folder(own.st_dev, 0), {}
    if sys.platform != "win32":
        folder.bytes = own.st_blocks * _BLOCK
    for name in names:
        try:
            status = statuses[name] = os.lstat(name, dir_fd=descriptor)
        except FileNotFoundError:
            continue
        if sys.platform == "win32":
            # Only a junction is a link. A folder that OneDrive keeps has a tag too.
            size = status.st_size
            is_junction = status.st_reparse_tag == stat.IO_REPARSE_TAG_MOUNT_POINT
        else:
            size, is_junction = status.st_blocks * _BLOCK, False
        if not stat.S_ISREG(status.st_mode):
            if is_junction or stat.S_ISLNK(status.st_mode):
                with suppress(FileNotFoundError):
                    target = os.readlink(name, dir_fd=descriptor).removeprefix("\\\\?\\")
                    folder.links.append(os.path.normpath(os.path.join(path, target)))
            elif stat.S_ISDIR(status.st_mode):
                inside = folder.folders if status.st_dev == own.st_dev else folder.mounts
                inside.append(name if descriptor is None else f"{path}/{name}")
                continue
        if status.st_nlink > 1:
            folder.linked.append((status.st_ino, size, status.st_nlink, 1))
        else:
            folder.bytes += size
    return folder, statuses
