"""Telling whether the disk has changed: since a scan, and while one is under way.

A fingerprint is what a scan consulted, absences included. While that holds, so does the answer.
"""

import math
import os
import re
import stat
import time
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from hashlib import blake2b
from typing import Any

from pyroost.locators.disk import syscalls
from pyroost.locators.disk.calls import Calls
from pyroost.locators.disk.mounts import mounts_checksum
from pyroost.locators.disk.syscalls import MAX_FILE_SIZE, Listing

Signature = tuple[int, int, int, int]
Seen = tuple[int, ...] | int
Signatures = dict[str, Seen]
"""By path: the signature of its contents, or else only its mode, or its error, negated.

A folder of which only the names matter has a separator after its path, and their digest after its
signature. It holds while the names do, so saving a file by way of a new one leaves it true. The
same goes for a file of which all but the dates matter, such as one that notes its last use.

Two keys are not paths, but what else an answer rests on.
"""
Entry = tuple[str, Seen]
Call = Callable[[Callable[[str], Any], str], Any]
"""Makes a system call on a path, as ``Calls.make`` does."""
MOUNTS = "<mounts>"
"""The checksum of the mounts. A remount, as with ``noexec``, changes no file's status."""
EXPIRY = "<expiry>"
"""When the answer lapses, in nanoseconds of the monotonic clock, which all processes share."""
NOT_PATHS = (MOUNTS, EXPIRY)

# A file changed again within one tick of its file system's clock keeps its timestamps.
FINE_TICK_NS = 20_000_000
_COARSE_TICK_NS = 2_000_000_000
_DATE = re.compile(rb'(?<=")\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z(?=")')
_LAST_CHANGE = 3 if os.name == "posix" else 2  # on Windows, ctime is when it was made


class Fingerprint:
    """The state of each path that a scan consulted, so that a worker can skip the next scan.

    It errs only towards scanning again. It is not ``reliable`` if a path changed while it was
    read, or so recently that a further change would leave the same timestamps.
    """

    def __init__(self) -> None:
        self.signatures: Signatures = {}
        self._settled_ns = time.time_ns() - _COARSE_TICK_NS
        self.reliable = True
        self.workspaces: tuple[str, ...] | None = None
        """The caller's workspaces, if they decided what might be run."""
        self.provisional = False
        """A probe may say something else next time, though nothing that we read has changed."""

    def saw_contents(self, path: str, status: os.stat_result) -> None:
        """The answer depends on what this file, folder or link holds."""
        seen = signature(status)
        earlier = self.signatures.get(path)
        self.signatures[path] = seen
        if seen[_LAST_CHANGE] > self._settled_ns and not is_settled(seen, time.time_ns()):
            self.reliable = False
        if earlier is not None and earlier != seen and earlier != status.st_mode:
            self.reliable = False

    def saw_names(self, folder: str, status: os.stat_result, listing: Listing) -> None:
        """The answer depends only on which names this folder holds, and on their kinds."""
        if "link" in listing.values():  # which may come to lead elsewhere under the same name
            self.saw_contents(folder, status)
        else:
            self._saw_digest(folder, status, listing)

    def saw_undated(self, path: str, status: os.stat_result, contents: bytes) -> None:
        """The answer depends only on what ``undated`` leaves of this file."""
        self._saw_digest(path, status, contents)

    def _saw_digest(self, path: str, status: os.stat_result, held: Listing | bytes) -> None:
        seen = signature(status)
        if not is_settled(seen, time.time_ns()):
            seen = (status.st_ino, -1, 0, 0)  # so each check reads it
        self.signatures[path + os.sep] = (*seen, _digest(status, held))

    def saw_mode(self, path: str, status: os.stat_result) -> None:
        """The answer depends only on what sort of thing this is."""
        self.signatures.setdefault(path, status.st_mode)

    def saw_error(self, path: str, error: OSError) -> None:
        if self.signatures.setdefault(path, -(error.errno or 0)) != -(error.errno or 0):
            self.reliable = False

    def saw_mounts(self, checksum: int) -> None:
        self.signatures[MOUNTS] = checksum

    def expire_after(self, seconds: float) -> None:
        self.signatures[EXPIRY] = time.monotonic_ns() + round(seconds * 1e9)

    def include(self, other: "Fingerprint", calls: Calls) -> None:
        """The answer also depends on all that another reader consulted."""
        own, theirs = self.signatures, other.signatures
        differing = {path: own[path] for path in own.keys() & theirs if own[path] != theirs[path]}
        # If both are true now, the one that says more stands for both.
        pairs = ((path, seen) for path in differing for seen in (own[path], theirs[path]))
        agree = all(holds(path, seen, calls.make) for path, seen in pairs)
        self.reliable &= other.reliable and agree
        self.provisional |= other.provisional
        own.update(theirs)
        own.update({path: seen for path, seen in differing.items() if isinstance(seen, tuple)})

    def still_holds(self, calls: Calls) -> bool:
        return self.reliable and still_hold(self.signatures, calls)


def still_hold(signatures: Signatures, calls: Calls) -> bool:
    """Whether every path is as a scan found it, so that its answer may be given again."""
    return all(holds(path, expected, calls.make) for path, expected in signatures.items())


def holds(path: str, expected: Seen, call: Call) -> bool:
    """Whether one entry of a fingerprint is still true. A warm scan does little but this."""
    if path in NOT_PATHS:
        return expected == mounts_checksum() if path == MOUNTS else time_left({path: expected}) > 0
    try:
        if isinstance(expected, int):
            status: os.stat_result = call(os.lstat, path)
            return expected == status.st_mode
        if len(expected) == 4:
            return expected == signature(call(os.lstat, path))
        path = path[:-1]
        status = call(os.lstat, path)
        return expected[:4] == signature(status) or _has_same_digest(path, status, expected, call)
    except OSError as error:
        return expected == -(error.errno or 0)


def has_digest(seen: Seen) -> bool:
    """Whether this entry is for a folder's names alone, or for a file without its dates."""
    return isinstance(seen, tuple) and len(seen) == 5


def undated(contents: bytes) -> bytes:
    """With one and the same date for each string of JSON that is a true date, and only that."""

    def blank(date: re.Match[bytes]) -> bytes:
        try:
            datetime.fromisoformat(date[0].decode())
        except ValueError:
            return date[0]
        return b"1970-01-01T00:00:00.000Z"

    return _DATE.sub(blank, contents)


def _has_same_digest(
    path: str, status: os.stat_result, expected: tuple[int, ...], call: Call
) -> bool:
    if status.st_ino != expected[0] or stat.S_ISLNK(status.st_mode):
        return False
    is_folder = stat.S_ISDIR(status.st_mode)
    read = syscalls.list_folder_quietly if is_folder else syscalls.read_at_most(MAX_FILE_SIZE)
    return _digest(*call(read, path)) == expected[4]


def _digest(status: os.stat_result, held: Listing | bytes) -> int:
    if isinstance(held, bytes):
        gist = undated(held)
    else:
        gist = os.fsencode("/".join(map("/".join, sorted(held.items()))))
    text = f"{status.st_mode} {status.st_uid} {status.st_gid} ".encode() + gist
    return int.from_bytes(blake2b(text, digest_size=7).digest())


def time_left(signatures: Signatures) -> float:
    """The seconds until these lapse, even if nothing changes."""
    expiry = signatures.get(EXPIRY)
    return max(0, expiry - time.monotonic_ns()) / 1e9 if isinstance(expiry, int) else math.inf


def signature(status: os.stat_result) -> Signature:
    """The parts of a status that change when the contents do."""
    return (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def is_settled(seen: Signature, now_ns: int) -> bool:
    """Whether a change from now on would give another signature."""
    changed_ns = seen[_LAST_CHANGE]
    tick = FINE_TICK_NS if changed_ns % 1_000_000_000 else _COARSE_TICK_NS
    return abs(now_ns - changed_ns) >= tick


class Renames:
    """Notices a folder that is renamed during a pass, and tells afterwards whether that matters.

    A scan could miss it under both names, or read half of it and call that broken. There are two
    signs, and neither costs a system call: something that was just seen is gone when it is read; or
    a folder that is listed has changed since the scan began. Only then is anything looked at again.
    """

    def __init__(self) -> None:
        self._began_ns = time.time_ns() - FINE_TICK_NS
        self._vanished: set[str] = set()
        self._busy: set[str] = set()
        self.disturbed: set[str] = set()
        """What has vanished, and every folder above it."""

    def saw_vanish(self, path: str) -> None:
        self._vanished.add(path)
        self.disturbed.update(_and_above(path))

    def saw_folder(self, path: str, status: os.stat_result) -> None:
        if status.st_mtime_ns >= self._began_ns:
            self._busy.add(path)

    @property
    def saw_a_sign(self) -> bool:
        return bool(self._vanished or self._busy)

    def review(
        self, folders: Iterable[str], listings: Mapping[str, Listing], call: Call
    ) -> tuple[bool, set[str]]:
        """Whether another pass may find more, and the folders that this one cannot vouch for."""
        lost: set[str] = set()
        arrived: set[str] = set()
        for folder in folders:
            then = listings[folder]
            try:
                now = self._listing_now(folder, then, call)
            except (FileNotFoundError, NotADirectoryError):
                # Only a listing shows at one moment both what has left it and what has come.
                if os.path.dirname(folder) not in listings:
                    lost.add(folder)
            except OSError:
                continue
            else:
                lost.update(os.path.join(folder, name) for name in then.keys() - now.keys())
                new = (name for name in now.keys() - then.keys() if now[name] in ("folder", "link"))
                arrived.update(os.path.join(folder, name) for name in new)
        grown = {os.path.dirname(path) for path in arrived}
        # What is missing from no listing has been put back, or has been replaced.
        back = {os.path.dirname(p) for p in self._vanished if lost.isdisjoint(_and_above(p))}
        # What left a folder before we listed it may have gone to one that we had listed already.
        may_have_moved = bool(grown and (self._vanished or self._busy - grown))
        doubted = back | (grown & self.disturbed)
        if may_have_moved:  # there may be no time for another pass
            doubted |= {path for path in arrived if os.path.dirname(path) not in doubted}
        return may_have_moved or bool(doubted), doubted

    def _listing_now(self, folder: str, then: Listing, call: Call) -> Listing:
        changed = call(os.lstat, folder).st_mtime_ns >= self._began_ns
        if changed or folder in self.disturbed:
            listing: Listing = call(syscalls.list_folder, folder)[1]
            return listing
        return then


def _and_above(path: str) -> list[str]:
    paths = [path]
    while (parent := os.path.dirname(paths[-1])) != paths[-1]:
        paths.append(parent)
    return paths
