"""Claim an entry of the script cache, and become the script: ``starter.py CLAIM COMMAND...``.

This runs in the user's own process, by its path, so it imports nothing of pyroost. The claim keeps
``prune``, ``clear`` and a rebuild away from a script that is about to start:

- No lock is taken, since everyone who looked at that moment would find the entry undecided.
- The date is overwritten in place, which cannot bring back a sidecar that has been deleted.
- We write and then look for a lock; a prune locks and then reads. So one sees the other.
- ``clear`` heeds no date, so the sidecar stays open until the script takes this process over.
"""

import json
import os
import re
import sys
import time
from typing import NoReturn

SOURCES_NOTE = ".pyroost-sources-v1"
"""In a script's environment, the digest of the sources from which it was last filled."""
LAST_USED = re.compile(rb'"lastUsedAt"\s*:\s*"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z)"')


def main() -> NoReturn:
    """``CLAIM`` is JSON: the arguments of ``claim``, and what to run if that fails, or null."""
    *arguments, retry = json.loads(sys.argv[1])
    command = sys.argv[2:] if claim(*arguments) or not retry else retry
    if sys.platform == "win32":  # where no process can become another
        import signal
        import subprocess

        signal.signal(signal.SIGINT, lambda *_: None)
        sys.exit(subprocess.call(command))
    try:
        os.execv(command[0], command)
    except OSError as error:
        sys.exit(f"pyroost: cannot run {command[0]}: {error.strerror}")


def claim(sidecar: str, lock: str, indexes: str | None = None) -> bool:
    """Date an entry that was valid a moment ago, and return whether it can still be used."""
    try:
        with open(sidecar, "r+b", opener=_without_following) as file:
            dates = list(LAST_USED.finditer(file.read()))
            if len(dates) == 1:
                file.seek(dates[0].start(1))
                file.write(_now())
            if os.name == "posix":  # on Windows, an open file could not be replaced
                os.dup(file.fileno())
    except OSError:
        pass  # a cache that cannot be written can still be used
    if os.path.lexists(lock) or not os.path.isfile(sidecar):
        return False
    try:
        with open(os.path.join(os.path.dirname(sidecar), SOURCES_NOTE), "rb") as note:
            return not indexes or note.read() in (b"", indexes.encode())
    except OSError:
        return True


def _without_following(path: str, flags: int) -> int:
    return os.open(path, flags | getattr(os, "O_NOFOLLOW", 0))


def _now() -> bytes:
    seconds, milliseconds = divmod(time.time_ns() // 1_000_000, 1000)
    return f"{time.strftime('%Y-%m-%dT%H:%M:%S', time.gmtime(seconds))}.{milliseconds:03}Z".encode()


if __name__ == "__main__":
    main()
