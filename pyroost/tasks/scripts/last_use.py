"""Date an entry that is about to be used, so that a prune spares it. Light to import.

No lock is taken, since everyone who looked at that moment would find the entry undecided.
The date is overwritten in place, which cannot bring back a sidecar that has been deleted.
We write and then look for a lock; a prune locks and then reads. So one sees the other.
``clear`` heeds no date, so the file also stays open until the script takes this process over.
"""

import os
import re
import time
from contextlib import suppress

from pyroost.locators.scripts.names import LOCK_SUFFIX, SIDECAR

GIVEN_OUT = ".given-out"
_DATE = re.compile(rb'"lastUsedAt"\s*:\s*"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z)"')


def note_use(prefix: str) -> bool:
    """Whether this entry, which was valid a moment ago, can be used as it is."""
    sidecar = os.path.join(prefix, SIDECAR)
    try:
        with open(sidecar, "r+b", opener=_without_following) as file:
            dates = list(_DATE.finditer(file.read()))
            if len(dates) != 1:  # an unusual spelling, which a build plan will write afresh
                return False
            file.seek(dates[0].start(1))
            file.write(_now())
            if os.name == "posix":  # on Windows, an open file could not be replaced
                os.dup(file.fileno())
    except OSError:
        pass  # a cache that cannot be written can still be used
    return not os.path.lexists(prefix + LOCK_SUFFIX) and os.path.isfile(sidecar)


def note_given_out(prefix: str) -> None:
    """Mark an entry whose interpreter the user has been given, and so may start directly."""
    if os.path.isfile(os.path.join(prefix, SIDECAR)):
        with suppress(OSError), open(os.path.join(prefix, GIVEN_OUT), "x"):
            pass


def _without_following(path: str, flags: int) -> int:
    return os.open(path, flags | getattr(os, "O_NOFOLLOW", 0))


def _now() -> bytes:
    seconds, milliseconds = divmod(time.time_ns() // 1_000_000, 1000)
    return f"{time.strftime('%Y-%m-%dT%H:%M:%S', time.gmtime(seconds))}.{milliseconds:03}Z".encode()
