"""The process that waits for fingerprints to stop holding, with inotify. Linux only; no Trio.

It is a process of its own because adding a watch resolves a path, and so may block. It only says
that something may have changed: what did is for a checked refresh to find.

- Each watch ends with its first answer. Calling one off is answered too, as a sign of life.
- A fingerprint is checked once its folders are watched, so no change falls between the two.
- Where only a folder's names matter, files that come and go there are no change if, a moment later,
  the names are as they were. So an editor's save wakes nobody.
- Whatever it cannot vouch for is answered at once as ``unwatchable``, and is left to polling: a
  file system that others change without this kernel's knowing, or one folder too many.
"""

import errno
import os
import select
import sys
import time
from collections import defaultdict
from contextlib import suppress

from inotify_simple import INotify, flags

from pyroost.actors.jobs import Changed, Watch
from pyroost.actors.worker.proofs import LISTING_EVENTS
from pyroost.locators.disk.calls import Calls
from pyroost.locators.disk.fingerprint import (
    NOT_PATHS,
    Signatures,
    has_digest,
    holds,
    still_hold,
)
from pyroost.locators.disk.mounts import (
    MOUNT_TABLE,
    any_on,
    described_mounts,
    remote_mounts,
)
from pyroost.locators.model.record import is_within
from pyroost.supervision import wire
from pyroost.supervision.wire import Deframer, frame

_EVENTS = LISTING_EVENTS | flags.MODIFY | flags.ATTRIB
_ANY_NAME = ""
SAVING_TIME = 0.03
"""How long an editor may take to put a new file in place of the old."""
_NO_FOLDER = (errno.ENOENT, errno.ENOTDIR)


def serve(incoming: int, outgoing: int, _: object) -> None:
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
            ready = dict(poll.poll(watches.milliseconds_to_wait()))
            answers = watches.follow_mounts() if mounts.fileno() in ready else watches.read_events()
            answers += watches.settle_doubts()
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
        self._signatures: dict[int, Signatures] = {}
        """By watch, all that it consulted."""
        self._listed: dict[int, dict[int, str]] = {}
        """By watch and then by folder, the entry for a folder of which only the names matter."""
        self._doubts: dict[tuple[int, str], float] = {}
        """Each watch and entry that an event may have made false, with the time to find out."""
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
                alters_listing = event.mask & LISTING_EVENTS and _ANY_NAME in names
                if alters_listing or not event.name or event.name in names:
                    changed.add(number)
                elif event.mask & LISTING_EVENTS and (entry := self._listed[number].get(event.wd)):
                    if event.mask & flags.ISDIR:
                        changed.add(number)
                    self._doubts.setdefault((number, entry), time.monotonic() + SAVING_TIME)
        return [self._end(number) for number in changed]

    def milliseconds_to_wait(self) -> float | None:
        due = min(self._doubts.values(), default=None)
        return None if due is None else max(0, due - time.monotonic()) * 1000

    def settle_doubts(self) -> list[Changed]:
        answers, now = [], time.monotonic()
        for number, entry in [doubt for doubt, due in self._doubts.items() if due <= now]:
            del self._doubts[number, entry]
            signatures = self._signatures.get(number)
            if signatures and not holds(entry, signatures[entry], Calls().make):
                answers.append(self._end(number))
        return answers

    def follow_mounts(self) -> list[Changed]:
        """Containers mount and unmount all day, mostly where nobody is watching."""
        before, self._mounts = self._mounts, set(described_mounts())
        # With no difference to see, one has come and gone, and it could have been anywhere.
        points = [point for point, _ in before ^ self._mounts] or [os.sep]
        affected = [
            number
            for number, paths in self._signatures.items()
            if any(is_within(path, point) for point in points for path in paths)
        ]
        return [self._end(number) for number in affected]

    def end_all(self) -> list[Changed]:
        return [self._end(number) for number in list(self._folders)]

    def _add(self, number: int, signatures: Signatures) -> None:
        wanted = defaultdict(set)
        listed = {path[:-1]: path for path, seen in signatures.items() if has_digest(seen)}
        for path, seen in signatures.items():
            if path not in NOT_PATHS:
                parent, name = os.path.split(path[:-1] if has_digest(seen) else path)
                wanted[parent].add(name)
                if has_digest(seen):
                    wanted.setdefault(path[:-1], set())
                elif isinstance(seen, tuple):  # its contents matter, and it may be a folder
                    wanted[path].add(_ANY_NAME)
        self._folders[number], self._listed[number] = set(), {}
        self._signatures[number] = signatures
        for path, names in wanted.items():
            try:
                folder = self._inotify.add_watch(path, _EVENTS | flags.ONLYDIR | flags.DONT_FOLLOW)
            except OSError as error:
                if error.errno in _NO_FOLDER:  # the folder above it is watched
                    continue
                raise
            self._folders[number].add(folder)
            if path in listed:
                self._listed[number][folder] = listed[path]
            self._names[folder].setdefault(number, set()).update(names)

    def _end(self, number: int) -> Changed:
        self._signatures.pop(number, None)
        self._listed.pop(number, None)
        for folder in self._folders.pop(number, ()):
            del self._names[folder][number]
            if not self._names[folder]:
                del self._names[folder]
                with suppress(OSError):  # the kernel drops the watch of a deleted folder itself
                    self._inotify.rm_watch(folder)
        return Changed(number)
