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
from collections import defaultdict

from pyroost.locators.disk.fingerprint import Signature, Signatures, is_settled, signature
from pyroost.locators.disk.mount_table import any_on, remote_mounts
from pyroost.supervision.wire import codec
from pyroost.supervision.wire.framing import Deframer, frame

_ABSENT = -errno.ENOENT
_State = tuple[Signature | None, int]
"""A path's signature and mode, or else only its error, negated."""
_Expectations = dict[str, dict[Signature | int, list[int]]]
"""By path, the lines that expect each state. Managers have about half their paths in common."""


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
    """Some fingerprints, arranged so that checking them again takes the fewest calls."""

    def __init__(self, fingerprints: list[bytes]) -> None:
        self._fingerprints = fingerprints
        self._arrange(_remote_mounts())

    def _arrange(self, remote: list[str]) -> None:
        self._remote = remote
        self._are_local: list[bool] = []
        self._present: _Expectations = defaultdict(dict)
        self._absent: dict[str, _Expectations] = defaultdict(lambda: defaultdict(dict))
        """By folder."""
        self._lacked_them: dict[str, Signature] = {}
        """While a folder keeps this signature, it has gained no name."""
        for line, fingerprint in enumerate(self._fingerprints):
            signatures: Signatures = codec.decode(fingerprint, Signatures)
            self._are_local.append(not any_on(signatures, remote))
            for path, state in signatures.items() if self._are_local[line] else ():
                paths = self._absent[os.path.dirname(path)] if state == _ABSENT else self._present
                paths[path].setdefault(state, []).append(line)

    def check(self) -> bytes:
        if (remote := _remote_mounts()) != self._remote:
            self._arrange(remote)
        began_ns = time.time_ns()
        seen: dict[str, _State] = {}
        broken = _broken_lines(self._present, seen)
        for folder, absent in self._absent.items():
            now, mode = seen.get(folder) or _state_of(folder)
            if now is None or now != self._lacked_them.get(folder):
                if lines := _broken_lines(absent, seen):
                    broken |= lines
                elif now and stat.S_ISDIR(mode) and is_settled(now, began_ns):
                    self._lacked_them[folder] = now
        return bytes(local and line not in broken for line, local in enumerate(self._are_local))


def _broken_lines(paths: _Expectations, seen: dict[str, _State]) -> set[int]:
    broken: set[int] = set()
    for path, expectations in paths.items():
        states = seen[path] = _state_of(path)
        for expected in expectations:
            if expected not in states:
                broken.update(expectations[expected])
    return broken


def _state_of(path: str) -> _State:
    try:
        status = os.lstat(path)
    except OSError as error:
        return None, -(error.errno or 0)
    except ValueError:  # a NUL byte, which no path can hold
        return None, _ABSENT
    return signature(status), status.st_mode


def _remote_mounts() -> list[str]:
    return remote_mounts() if sys.platform == "linux" else []
