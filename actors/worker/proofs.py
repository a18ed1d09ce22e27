"""Which entries of fingerprints are true without a look at the disk. Linux only; no Trio.

An entry is *proven* once inotify watches all that could make it false, and it has then been seen
to hold. It stays so until an event tells otherwise. The kernel queues an event before the call
that caused it returns, so a check that begins by reading the queue misses no change that was made
before it. A check then costs what has changed, and not what there is.

- Every folder on the way to a path is watched, since any of them may be renamed.
- A file is watched itself, since it may be written through a hard link in any other folder.
- What cannot be watched is never proven, and so is looked at each time: a file system that may
  change with no event, a path through a link, and whatever lies past the limit.
"""

import errno
import os
import stat
from collections import defaultdict
from contextlib import suppress
from functools import partial
from itertools import filterfalse
from weakref import WeakSet

from inotify_simple import Event, INotify, flags

from pyroost.locators.disk.fingerprint import (
    MOUNTS,
    Entry,
    Fingerprint,
    Seen,
    Signatures,
    has_digest,
    holds,
)
from pyroost.locators.disk.mounts import MountEvents, eventless_mounts, mounts_checksum
from pyroost.locators.disk.overlap import Reads

WATCH_LIMIT = "/proc/sys/fs/inotify/max_user_watches"
SHARE_OF_WATCHES = 1 / 6
"""All of a user's programs share one limit, and an editor needs it more than we do."""
MAX_PATHS = 100_000
_MAX_DEPTH = 200

LISTING_EVENTS = int(flags.CREATE | flags.DELETE | flags.MOVED_FROM | flags.MOVED_TO)
_NAMES = int(LISTING_EVENTS | flags.ATTRIB | flags.MOVE_SELF | flags.ONLYDIR)
# A write through a mapping has no event until the file is closed.
_CONTENTS = int(LISTING_EVENTS | flags.ATTRIB | flags.MOVE_SELF | flags.MODIFY | flags.CLOSE_WRITE)
_MODE = int(flags.ATTRIB)
_HOW = int(flags.DONT_FOLLOW | flags.MASK_ADD)


class _Node:
    """A path of which the folder above tells: it is watched, or is such a path and absent."""

    __slots__ = ("children", "masks", "namesakes", "path", "proven", "watch")

    def __init__(self, path: str, namesakes: list["_Node"]) -> None:
        self.path = path
        self.namesakes = namesakes
        namesakes.append(self)
        self.proven: tuple[Seen, ...] = ()
        self.masks: tuple[int, ...] = ()
        self.watch: int | None = None
        self.children: dict[str, list[_Node]] = {}
        """By folded name, since a file system may ignore case."""


class Proofs:
    """One process's proven entries, and the watches behind them. Raises ``OSError``."""

    def __init__(self) -> None:
        with open(WATCH_LIMIT) as file:
            self._max_watches = int(int(file.read()) * SHARE_OF_WATCHES)
        self.inotify = INotify()
        self._lapsed: list[Entry] = []
        self._add_watch = {
            mask: partial(self.inotify.add_watch, mask=mask | _HOW)
            for mask in (_NAMES, _CONTENTS, _MODE)
        }
        self._proven: set[Entry] = set()
        self._whole = WeakSet[Fingerprint]()
        self._nodes: dict[str, _Node] = {}
        self._watched: defaultdict[int, list[_Node]] = defaultdict(list)
        self._mounts = MountEvents()
        self._start_afresh()

    def close(self) -> None:
        self.inotify.close()
        self._mounts.close()

    def catch_up(self) -> list[Entry]:
        """Take in what has happened, and return the entries that it puts in doubt.

        Only after this does ``sift`` speak of the present.
        """
        self._lapsed = []
        if self._mounts.have_come() or (self._watched and not self._max_watches):
            self._start_afresh()
        watches = None
        while watches != len(self._watched):  # to end a watch makes an event, and many overflow
            watches = len(self._watched)
            for event in self.inotify.read(timeout=0):
                self._take_in(event)
        if self._lapsed:
            self._whole.clear()
        return self._lapsed

    def sift_kept(self, fingerprint: Fingerprint, reads: Reads) -> list[Entry] | None:
        """``sift`` for one that is never added to. It costs nothing while nothing has lapsed."""
        rest = [] if fingerprint in self._whole else self.sift(fingerprint.signatures, reads)
        if rest == []:
            self._whole.add(fingerprint)
        return rest

    def sift(self, signatures: Signatures, reads: Reads) -> list[Entry] | None:
        """Prove what can be, and return the other entries. ``None`` if one is false."""
        rest: list[Entry] = []
        unproven = filterfalse(self._proven.__contains__, signatures.items())
        for entry in unproven:
            is_full = len(self._watched) >= self._max_watches or len(self._nodes) >= MAX_PATHS
            # Slow calls must overlap, and a late result may be from before its watch.
            if is_full or reads.is_slow or reads.calls.late_results:
                return [*rest, entry, *unproven]
            key, seen = entry
            path = key[:-1] if has_digest(seen) else key
            is_eventless = (path + os.sep).startswith(self._eventless)
            is_too_deep = path.count(os.sep) > _MAX_DEPTH  # for recursion
            node = None if is_eventless or is_too_deep else self._node_at(path, reads)
            if node is None or not self._watch_for(node, seen, reads):
                rest.append(entry)
            elif holds(key, seen, reads.get_anew):
                self._proven.add(entry)
                node.proven += (seen,)
            else:
                return None
        return rest

    def _start_afresh(self) -> None:
        if root := self._nodes.get(os.sep):
            self._forget(root)
        self._lapsed += self._proven
        self._proven = {(MOUNTS, mounts_checksum())}
        self._eventless = tuple(os.path.join(point, "") for point in eventless_mounts())

    def _take_in(self, event: Event) -> None:
        if event.mask & flags.Q_OVERFLOW:
            self._start_afresh()
        for node in tuple(self._watched.get(event.wd, ())):
            if event.mask & LISTING_EVENTS:
                self._drop_proofs(node, keep_mode=True)
            for lost in [*node.children.get(event.name.casefold(), ())] if event.name else [node]:
                self._forget(lost)

    def _node_at(self, path: str, reads: Reads) -> _Node | None:
        if node := self._nodes.get(path):
            return node
        namesakes: list[_Node] = []
        if path != os.sep:
            folder, separator, name = path.rpartition(os.sep)
            is_plain = separator and name not in ("", os.curdir, os.pardir)
            parent = self._node_at(folder or os.sep, reads) if is_plain else None
            if parent is None or not self._watch(parent, _NAMES, reads):
                return None
            namesakes = parent.children.setdefault(name.casefold(), [])
        node = self._nodes[path] = _Node(path, namesakes)
        return node

    def _watch_for(self, node: _Node, seen: Seen, reads: Reads) -> bool:
        if isinstance(seen, tuple):
            is_listed = has_digest(seen) and self._watch(node, _NAMES, reads)  # unless it is a file
            return is_listed or self._watch(node, _CONTENTS, reads)
        if seen < 0 or stat.S_ISLNK(seen):  # the folder above tells of any change to these
            return True
        return self._watch(node, _NAMES if stat.S_ISDIR(seen) else _MODE, reads)

    def _watch(self, node: _Node, mask: int, reads: Reads) -> bool:
        if mask in node.masks:
            return True
        try:
            watch = reads.get_anew(self._add_watch[mask], node.path)
        except FileNotFoundError:  # the folder above tells when it comes
            pass
        except OSError as error:
            if error.errno == errno.ENOSPC:  # the user has none left, so give ours back
                self._max_watches = 0
            elif error.errno == errno.EACCES and mask == _NAMES:  # as some systems have /home
                self._eventless += (os.path.join(node.path, ""),)
            return False
        else:
            if node.watch is None:
                node.watch = watch
                self._watched[watch].append(node)
        node.masks += (mask,)
        return True

    def _drop_proofs(self, node: _Node, *, keep_mode: bool = False) -> None:
        kept = tuple(seen for seen in node.proven if keep_mode and isinstance(seen, int))
        for seen in set(node.proven).difference(kept):
            entry = (node.path + os.sep * has_digest(seen), seen)
            self._proven.remove(entry)
            self._lapsed.append(entry)
        node.proven = kept

    def _forget(self, node: _Node) -> None:
        """Another file may now lie at its path, and at any path under it."""
        if node not in node.namesakes:  # it went with a folder above
            return
        node.namesakes.remove(node)
        for child in [each for namesakes in node.children.values() for each in namesakes]:
            self._forget(child)
        del self._nodes[node.path]
        self._drop_proofs(node)
        if node.watch is not None:
            self._watched[node.watch].remove(node)
            if not self._watched[node.watch]:
                del self._watched[node.watch]
                with suppress(OSError):  # the kernel ends a deleted file's watch itself
                    self.inotify.rm_watch(node.watch)
