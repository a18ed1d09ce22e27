"""Tell which of many paths are untouched, for little more than the system calls cost.

``os.lstat`` spends a quarter of its time on making an object. So this has the C library fill a
buffer, which it never looks into. It only notices when the bytes differ from last time's.
"""

import ctypes
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

from pyroost.locators.disk.calls import Calls

_BATCH = 100
_STATUS_SIZE = 256
"""More than ``struct stat`` has on any processor."""
# glibc has it from 2.33 on.
_lstat: Any = getattr(ctypes.CDLL(None), "lstat", None) if sys.platform == "linux" else None


class Sweep:
    """Spares a check for the paths whose status is, to the byte, as when they last passed it."""

    def __init__(self, paths: Sequence[str]) -> None:
        self._batches = [paths[start : start + _BATCH] for start in range(0, len(paths), _BATCH)]
        self._names = [os.fsencode("\0".join(batch)) for batch in self._batches]
        self._passed: dict[int, int] = {}
        """By batch, the hash of its statuses, which were read just before it passed."""

    def all_pass(self, check: Callable[[Sequence[str]], bool], calls: Calls) -> bool:
        if _lstat is None:
            return all(map(check, self._batches))
        statuses = ctypes.create_string_buffer(_BATCH * _STATUS_SIZE)
        slots = [ctypes.byref(statuses, number * _STATUS_SIZE) for number in range(_BATCH)]
        for number, (batch, names) in enumerate(zip(self._batches, self._names, strict=True)):
            failed = any(calls.make_each(batch, map(_lstat, names.split(b"\0"), slots)))
            now = hash(statuses.raw[: len(batch) * _STATUS_SIZE])
            if failed or now != self._passed.get(number):
                if not check(batch):
                    return False
                if not failed:
                    self._passed[number] = now
        return True
