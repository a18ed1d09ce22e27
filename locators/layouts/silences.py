"""Remember an interpreter that never answered, so that each command does not wait for it again.

Each is one file, ``silences-v1/<digest>.json`` in the cache folder. This saves only the wait: the
interpreter is still reported as unresponsive, and the answer is still incomplete. It is run again

- once the file has changed;
- after a rest, which grows with each try in vain;
- by a scan that can wait clearly longer than the last did, since it may only be slow;
- if the context says to, as ``doctor``'s does.
"""

import json
from time import time

import msgspec

from pyroost.locators.disk.context import Context
from pyroost.locators.disk.fingerprint import Signature, signature

CACHE_FOLDER = "silences-v1"
RESTS = (60.0, 300.0, 1800.0, 3600.0)
"""Seconds until the next try. The last repeats."""
MIN_WAIT = 1.0
"""A shorter wait says more about the machine's load than about the interpreter."""
_CLEARLY_LONGER = 1.25


class _Entry(msgspec.Struct, frozen=True):
    signature: Signature
    tries: int
    tried_at: float
    waited: float

    @property
    def is_resting(self) -> bool:
        rest = RESTS[min(max(self.tries, 1), len(RESTS)) - 1]
        return 0 <= time() - self.tried_at < rest  # the clock may have been set back


class Silence:
    """What the cache ``file`` says of the interpreter at ``path``. It is read once, here."""

    def __init__(self, file: str, path: str, context: Context) -> None:
        self._file = file
        self._context = context
        self._disk = context.disk
        status = self._disk.status(path)
        self._signature = signature(status) if status else None
        text = self._disk.text(file)
        self._is_stored = text is not None
        self._entry = _parse(text or "")
        if self._entry and self._entry.signature != self._signature:
            self._entry = None

    def stands(self, time_limit: float) -> bool:
        """Whether a wait of up to ``time_limit`` would only repeat the last."""
        entry = self._entry
        if entry is None or not entry.is_resting or self._context.retry_unresponsive:
            return False
        time_allowed = self._disk.time_allowed
        return time_allowed is None or (
            min(time_allowed, time_limit) <= entry.waited * _CLEARLY_LONGER
        )

    def remember(self, waited: float) -> None:
        earlier = self._entry
        # A brief try must not prolong what a longer one found.
        says_less = earlier and earlier.is_resting and waited < earlier.waited
        if self._signature and waited >= MIN_WAIT and not says_less:
            # Several scans may wait on one hang, which must not make the rest longer.
            tries = earlier.tries + (not earlier.is_resting) if earlier else 1
            entry = _Entry(self._signature, tries, time(), waited)
            self._disk.write_after_commit(self._file, msgspec.json.encode(entry))

    def forget(self) -> None:
        if self._is_stored:
            self._disk.write_after_commit(self._file, None)


def _parse(text: str) -> _Entry | None:
    try:
        return msgspec.convert(json.loads(text), _Entry)
    except (ValueError, RecursionError):
        return None
