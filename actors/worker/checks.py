"""The process that checks fingerprints for the checker actor. No Trio.

An order's first byte is a slot, and the rest holds one fingerprint on each line. If there is no
rest, it is that slot's last order again. The answer has one byte for each line: 1 if it holds.

Where the mount table can be read, it vouches for nothing outside the kernel's own disks. So it
cannot be caught on a dead mount, where no report would account for it.
"""

import errno
import os
import stat
import sys
import time
from collections.abc import Callable
from functools import cache

from pyroost.locators.disk.calls import Calls
from pyroost.locators.disk.fingerprint import (
    MOUNTS,
    Fingerprint,
    Seen,
    Signature,
    Signatures,
    holds,
    is_of_names,
    is_settled,
    signature,
)
from pyroost.locators.disk.mounts import (
    any_on,
    mounts_checksum,
    remote_mounts,
)
from pyroost.supervision import wire
from pyroost.supervision.wire import Deframer, frame

_ABSENT = -errno.ENOENT
_State = tuple[Signature | None, int]
"""A path's signature and mode, or else only its error, negated."""


def serve(incoming: int, outgoing: int, _: object) -> None:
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
        self._mounts: int | None = None
        self._summary = Fingerprint()
        self._busy_folders: set[str] = set()
        self._verdicts = b""

    def check(self) -> bytes:
        mounts = mounts_checksum()  # first, since a path may have come to lie on a remote one
        if mounts != self._mounts or not self._summary.still_holds(Calls()):
            self._mounts = mounts
            remote = remote_mounts() if sys.platform == "linux" else []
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

        def is_true(path: str, seen: Seen) -> bool:
            return holds(path, seen, Calls().make) if is_of_names(seen) else seen in state_of(path)

        self._verdicts = bytes(
            line is not None and all(map(is_true, line, line.values())) for line in lines
        )
        summary.reliable = self._verdicts == bytes(line is not None for line in lines)
        summary.signatures.pop(MOUNTS, None)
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
