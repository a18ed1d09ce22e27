"""Which of several metadata folders of one package describes the files that are there.

An install that does not uninstall first, such as ``pip install --ignore-installed``, overwrites the
code and leaves the earlier metadata. That may be the higher version or the lower.
"""

import base64
import csv
import hashlib
import os
from collections.abc import Sequence

from pyroost.locators.disk.reader import Reader, decode_text

_MAX_COMPARED = 50


def truest_first(folder: str, entries: Sequence[str], disk: Reader) -> list[str]:
    """By how well each one's ``RECORD`` fits the modules, and then by which came last."""
    records = {entry: _modules(os.path.join(folder, entry), disk) for entry in entries}
    agreed = set.intersection(*records.values())

    def rank(entry: str) -> tuple[int, bool, int]:
        disputed = sorted(records[entry] - agreed)[:_MAX_COMPARED]
        misfits = sum(_digest(os.path.join(folder, name), disk) != sha for name, sha in disputed)
        status = disk.status(os.path.join(folder, entry))
        return misfits, not entry.endswith(".dist-info"), -status.st_mtime_ns if status else 0

    return sorted(entries, key=rank)


def _modules(metadata: str, disk: Reader) -> set[tuple[str, str]]:
    try:
        text = decode_text(disk.read_quietly(os.path.join(metadata, "RECORD")))
        rows = [row for row in csv.reader(text.splitlines()) if len(row) > 1]
    except (OSError, csv.Error):
        return set()
    return {(n, sha) for n, sha, *_ in rows if n.endswith(".py") and sha.startswith("sha256=")}


def _digest(path: str, disk: Reader) -> str | None:
    try:
        digest = hashlib.sha256(disk.read_quietly(path)).digest()
    except OSError:
        return None
    return "sha256=" + base64.urlsafe_b64encode(digest).decode().rstrip("=")
