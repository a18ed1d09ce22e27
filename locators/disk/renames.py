"""Notice a folder that is renamed while a scan is under way.

A scan could miss it under both names, or read half of it and call that broken. There are two
signs, and neither costs a system call: something that was just seen is gone when it is read; or
a folder that is listed has changed since the scan began. Only then is anything looked at again.
"""

import os
import time
from collections.abc import Mapping

from pyroost.locators.disk import syscalls
from pyroost.locators.disk.calls import Calls
from pyroost.locators.disk.fingerprint import FINE_TICK_NS
from pyroost.locators.disk.syscalls import Listing


class Renames:
    """Collects those signs during one pass, and tells afterwards whether they matter."""

    def __init__(self) -> None:
        self._began_ns = time.time_ns() - FINE_TICK_NS
        self._vanished: set[str] = set()
        self._busy: set[str] = set()
        self.disturbed: set[str] = set()
        """What has vanished, and every folder above it."""

    def saw_vanish(self, path: str) -> None:
        self._vanished.add(path)
        self.disturbed.update(_and_above(path))

    def saw_folder(self, path: str, status: os.stat_result) -> None:
        if status.st_mtime_ns >= self._began_ns:
            self._busy.add(path)

    def review(self, listings: Mapping[str, Listing], calls: Calls) -> tuple[bool, set[str]]:
        """Whether another pass may find more, and the folders that this one cannot vouch for."""
        if not (self._vanished or self._busy):
            return False, set()
        lost: set[str] = set()
        arrived: set[str] = set()
        for folder, then in list(listings.items()):
            try:
                now = self._listing_now(folder, then, calls)
            except (FileNotFoundError, NotADirectoryError):
                # Only a listing shows at one moment both what has left it and what has come.
                if os.path.dirname(folder) not in listings:
                    lost.add(folder)
            except OSError:
                continue
            else:
                lost.update(os.path.join(folder, name) for name in then.keys() - now.keys())
                new = (name for name in now.keys() - then.keys() if now[name] in ("folder", "link"))
                arrived.update(os.path.join(folder, name) for name in new)
        grown = {os.path.dirname(path) for path in arrived}
        # What is missing from no listing has been put back, or has been replaced.
        back = {os.path.dirname(p) for p in self._vanished if lost.isdisjoint(_and_above(p))}
        # What left a folder before we listed it may have gone to one that we had listed already.
        may_have_moved = bool(grown and (self._vanished or self._busy - grown))
        doubted = back | (grown & self.disturbed)
        if may_have_moved:  # there may be no time for another pass
            doubted |= {path for path in arrived if os.path.dirname(path) not in doubted}
        return may_have_moved or bool(doubted), doubted

    def _listing_now(self, folder: str, then: Listing, calls: Calls) -> Listing:
        changed = calls.make(os.lstat, folder).st_mtime_ns >= self._began_ns
        if changed or folder in self.disturbed:
            return calls.make(syscalls.list_folder, folder)[1]
        return then


def _and_above(path: str) -> list[str]:
    paths = [path]
    while (parent := os.path.dirname(paths[-1])) != paths[-1]:
        paths.append(parent)
    return paths
