"""JOINED

The process that checks fingerprints for the checker actor. No Trio.

An order's first byte is a slot, and the rest holds one fingerprint on each line. If there is no
rest, it is that slot's last order again. The answer has one byte for each line: 1 if it holds.

Where the mount table can be read, it vouches for nothing outside the kernel's own disks. So it
cannot be caught on a dead mount, where no report would account for it.

The process that waits for fingerprints to stop holding, with inotify. Linux only; no Trio.

It is a process of its own because adding a watch resolves a path, and so may block. It only says
that something may have changed: what did is for a checked refresh to find.

- Each watch ends with its first answer. Calling one off is answered too, as a sign of life.
- A fingerprint is checked once its folders are watched, so no change falls between the two.
- Whatever it cannot vouch for is answered at once as ``unwatchable``, and is left to polling: a
  file system that others change without this kernel's knowing, or one folder too many.
"""

import errno
import os
import select
import stat
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import cache

from inotify_simple import INotify, flags

from pyroost.actors.jobs import Changed, Watch
from pyroost.locators.disk.calls import Calls
from pyroost.locators.disk.fingerprint import (
    MOUNTS,
    NOT_PATHS,
    Fingerprint,
    Signature,
    Signatures,
    is_settled,
    signature,
    still_hold,
)
from pyroost.locators.disk.mounts import (
    MOUNT_TABLE,
    any_on,
    described_mounts,
    mounts_checksum,
    remote_mounts,
)
from pyroost.locators.model.record import is_within
from pyroost.supervision import wire
from pyroost.supervision.wire import Deframer, frame

_ABSENT = -errno.ENOENT
_State = tuple[Signature | None, int]
"""A path's signature and mode, or else only its error, negated."""


def serve(incoming: int, outgoing: int) -> None:
    """Return when the host has gone."""
    deframer = Deframer()
    slots: dict[int, Checklist] = {}
    os.write(outgoing, frame(b"ready"))
    while data := os.read(incoming, 1 << 16):
        deframer.feed(data)
        while (order := deframer.next_message()) is not None:
            if lines := order[1:]:
                slots[order[0]] = Checklist(lines.split(b"\n"))
            os.write(outgoing, frame(slots[order[0]].check()))


class Checklist:
    """Some fingerprints, and a much smaller one that holds only if they all do.

    Managers have about half their paths in common, and a third of those do not exist.
    """

    def __init__(self, fingerprints: list[bytes]) -> None:
        self._lines: list[Signatures] = [wire.decode(each, Signatures) for each in fingerprints]
        self._remote: list[str] | None = None
        self._summary = Fingerprint()
        self._busy_folders: set[str] = set()
        self._verdicts = b""

    def check(self) -> bytes:
        remote = remote_mounts() if sys.platform == "linux" else []
        if remote != self._remote or not self._summary.still_holds(Calls()):
            self._remote = remote
            self._check_each([None if any_on(line, remote) else line for line in self._lines])
        return self._verdicts

    def _check_each(self, lines: list[Signatures | None]) -> None:
        state_of, summary = cache(_state_of), Fingerprint()
        local = [item for line in lines if line for item in line.items()]
        folders = {os.path.dirname(path) for path, expected in local if expected == _ABSENT}
        quiet = self._quiet_among(folders, state_of)  # first, so that no name can come between
        for path, expected in local:
            # While a folder keeps its signature, it has gained no name.
            if expected == _ABSENT and (folder := os.path.dirname(path)) in quiet:
                summary.signatures[folder] = quiet[folder]
            elif isinstance(summary.signatures.get(path, 0), int):
                summary.signatures[path] = expected
        self._verdicts = bytes(
            line is not None and all(expected in state_of(path) for path, expected in line.items())
            for line in lines
        )
        summary.reliable = self._verdicts == bytes(line is not None for line in lines)
        self._summary = summary

    def _quiet_among(
        self, folders: set[str], state_of: Callable[[str], _State]
    ) -> dict[str, Signature]:
        """One that has changed once, as a home often does, is not relied on again."""
        quiet, began_ns = {}, time.time_ns()
        for folder in folders - self._busy_folders:
            now, mode = state_of(folder)
            if self._summary.signatures.get(folder, mode) not in (now, mode):
                self._busy_folders.add(folder)
            elif now and stat.S_ISDIR(mode) and is_settled(now, began_ns):
                quiet[folder] = now
        return quiet


def _state_of(path: str) -> _State:
    if path == MOUNTS:
        return None, mounts_checksum()
    try:
        status = os.lstat(path)
    except OSError as error:
        return None, -(error.errno or 0)
    except ValueError:  # a NUL byte, which no path can hold
        return None, _ABSENT
    return signature(status), status.st_mode


_LISTING_EVENTS = flags.CREATE | flags.DELETE | flags.MOVED_FROM | flags.MOVED_TO
_EVENTS = _LISTING_EVENTS | flags.MODIFY | flags.ATTRIB
_ANY_NAME = ""
_NO_FOLDER = (errno.ENOENT, errno.ENOTDIR)


def serve_watcher(incoming: int, outgoing: int) -> None:
    """Return when the host has gone."""
    if sys.platform != "linux":
        raise NotImplementedError("only Linux has inotify")
    deframer = Deframer()
    with INotify() as inotify, open(MOUNT_TABLE, "rb") as mounts, open(outgoing, "wb") as host:
        watches = _Watches(inotify)
        poll = select.poll()
        poll.register(incoming, select.POLLIN)
        poll.register(inotify, select.POLLIN)
        poll.register(mounts, select.POLLPRI)
        os.write(outgoing, frame(b"ready"))
        while True:
            ready = dict(poll.poll())
            answers = watches.follow_mounts() if mounts.fileno() in ready else watches.read_events()
            if incoming in ready:
                if not (data := os.read(incoming, 1 << 20)):
                    return
                deframer.feed(data)
                while (body := deframer.next_message()) is not None:
                    answers += watches.obey(wire.decode(body, Watch))
            host.write(b"".join(frame(wire.encode(each)) for each in answers))
            host.flush()


class _Watches:
    """Which watch cares about which name in which folder. The kernel knows a folder by a number."""

    def __init__(self, inotify: INotify) -> None:
        self._inotify = inotify
        self._names: dict[int, dict[int, set[str]]] = defaultdict(dict)
        """By folder, and then by watch."""
        self._folders: dict[int, set[int]] = {}
        """By watch."""
        self._paths: dict[int, list[str]] = {}
        """By watch, all that it consulted."""
        self._mounts = set(described_mounts())

    def obey(self, order: Watch) -> list[Changed]:
        if order.signatures is None:
            return [self._end(order.number)]
        if any_on(order.signatures, remote_mounts()):
            return [Changed(order.number, unwatchable=True)]
        try:
            self._add(order.number, order.signatures)
        except OSError:
            self._end(order.number)
            return [Changed(order.number, unwatchable=True)]
        return [] if still_hold(order.signatures, Calls()) else [self._end(order.number)]

    def read_events(self) -> list[Changed]:
        changed = set()
        for event in self._inotify.read(timeout=0):
            if event.mask & flags.Q_OVERFLOW:
                return self.end_all()
            for number, names in self._names.get(event.wd, {}).items():
                alters_listing = event.mask & _LISTING_EVENTS and _ANY_NAME in names
                if alters_listing or not event.name or event.name in names:
                    changed.add(number)
        return [self._end(number) for number in changed]

    def follow_mounts(self) -> list[Changed]:
        """Containers mount and unmount all day, mostly where nobody is watching."""
        before, self._mounts = self._mounts, set(described_mounts())
        # With no difference to see, one has come and gone, and it could have been anywhere.
        points = [point for point, _ in before ^ self._mounts] or [os.sep]
        affected = [
            number
            for number, paths in self._paths.items()
            if any(is_within(path, point) for point in points for path in paths)
        ]
        return [self._end(number) for number in affected]

    def end_all(self) -> list[Changed]:
        return [self._end(number) for number in list(self._folders)]

    def _add(self, number: int, signatures: Signatures) -> None:
        wanted = defaultdict(set)
        paths = [path for path in signatures if path not in NOT_PATHS]
        for path in paths:
            parent, name = os.path.split(path)
            wanted[parent].add(name)
            if isinstance(signatures[path], tuple):  # its contents matter, and it may be a folder
                wanted[path].add(_ANY_NAME)
        self._folders[number], self._paths[number] = set(), paths
        for path, names in wanted.items():
            try:
                folder = self._inotify.add_watch(path, _EVENTS | flags.ONLYDIR | flags.DONT_FOLLOW)
            except OSError as error:
                if error.errno in _NO_FOLDER:  # the folder above it is watched
                    continue
                raise
            self._folders[number].add(folder)
            self._names[folder].setdefault(number, set()).update(names)

    def _end(self, number: int) -> Changed:
        self._paths.pop(number, None)
        for folder in self._folders.pop(number, ()):
            del self._names[folder][number]
            if not self._names[folder]:
                del self._names[folder]
                with suppress(OSError):  # the kernel drops the watch of a deleted folder itself
                    self._inotify.rm_watch(folder)
        return Changed(number)
