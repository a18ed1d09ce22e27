"""Claim an entry of the script cache, for a script that this process is about to become.

The client imports this before every script. So it lies in no inner package, and imports nothing of
pyroost, nor ``json`` or ``re``, which would take longer than all the rest. The claim keeps
``prune``, ``clear`` and a rebuild away from a script that is about to start:

- No lock is taken, since everyone who looked at that moment would find the entry undecided.
- The date is overwritten in place, which cannot bring back a sidecar that has been deleted.
- We write and then look for a lock; a prune locks and then reads. So one sees the other.
- ``clear`` heeds no date, so the sidecar stays open until the script takes this process over.
"""

import os
import time

_DATE = b'"0000-00-00T00:00:00.000Z"'
_ZEROED = bytes.maketrans(b"123456789", b"0" * 9)


def claim_or_retry(
    sidecar: str, lock: str, note: str, indexes: str, *retry: str
) -> tuple[str, ...]:
    """Return ``retry`` if the claim fails. That command is then run in the script's place."""
    return () if claim(sidecar, lock, note, indexes) else retry


def claim(sidecar: str, lock: str, note: str = "", indexes: str = "") -> bool:
    """Date an entry that was valid a moment ago, and return whether it can still be used.

    ``note`` is its file that says which indexes filled it, and should hold ``indexes``.
    """
    try:
        with open(sidecar, "r+b", opener=_without_following) as file:
            dates = dates_in(file.read())
            if len(dates) == 1:
                file.seek(dates[0])
                file.write(_now())
            if os.name == "posix":  # on Windows, an open file could not be replaced
                os.dup(file.fileno())
    except OSError:
        pass  # a cache that cannot be written can still be used
    if os.path.lexists(lock) or not os.path.isfile(sidecar):
        return False
    try:
        with open(note, "rb") as file:
            return not indexes or file.read() in (b"", indexes.encode())
    except OSError:
        return True


def dates_in(sidecar: bytes) -> list[int]:
    """Where each time of last use begins, if it has the form that can be overwritten in place."""
    places, rest = [], sidecar
    while rest := rest.partition(b'"lastUsedAt"')[2].lstrip():
        value = rest.removeprefix(b":").lstrip()
        if rest.startswith(b":") and value.translate(_ZEROED).startswith(_DATE):
            places.append(len(sidecar) - len(value) + 1)
    return places


def _without_following(path: str, flags: int) -> int:
    return os.open(path, flags | getattr(os, "O_NOFOLLOW", 0))


def _now() -> bytes:
    seconds, milliseconds = divmod(time.time_ns() // 1_000_000, 1000)
    return f"{time.strftime('%Y-%m-%dT%H:%M:%S', time.gmtime(seconds))}.{milliseconds:03}Z".encode()
