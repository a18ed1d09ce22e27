"""Names on a disk that ignores case, where one file has many spellings.

That is the rule on macOS, and on Linux it is true of exFAT, of shares and of WSL's Windows drives.
Paths are compared as text everywhere: to merge records, to distrust a workspace, to protect a home
from removal. That is sound only because the reader spells each real path as the disk lists it.
On Windows the system does so for us.
"""

import os
import sys
import unicodedata
from collections.abc import Collection, Mapping

from pyroost.locators.disk.calls import Calls

# APFS matches a composed accent with a decomposed one, even where it does not ignore case.
_ALWAYS_LOOK = sys.platform == "darwin"


def folded(name: str) -> str:
    """What all the spellings of a name have in common."""
    if name.isascii():
        return name.lower()
    return unicodedata.normalize("NFD", name).casefold()


class DiskSpellings:
    """Finds how the disk itself spells a name, for one scan. Folders are real paths."""

    def __init__(self, calls: Calls, listings: Mapping[str, Collection[str]]) -> None:
        self._calls = calls
        self._listings = listings
        self._devices: dict[str, int] = {}
        self._is_exact: dict[str, bool] = {}
        self._names: dict[str, Collection[str]] = {}
        self._by_folded: dict[str, dict[str, str]] = {}

    def saw(self, path: str, status: os.stat_result) -> None:
        self._devices[path] = status.st_dev

    def may_mean_another(self, folder: str, name: str) -> bool:
        """Whether a name that a listed folder lacks may yet stand for one that it has."""
        return folded(name) in self._index(folder, self._listings[folder])

    def as_listed(self, folder: str, name: str, path: str) -> str:
        """The disk's own spelling of a name that exists. Raises ``OSError`` if it will not say."""
        names = self._listings.get(folder, self._names.get(folder))
        if names is None:
            if not _ALWAYS_LOOK and self._takes_exactly(folder, name, path):
                return name
            try:
                names = frozenset(self._calls.make(os.listdir, folder))
            except (PermissionError, FileNotFoundError, NotADirectoryError):
                names = ()
            self._names[folder] = names
        return name if name in names else self._index(folder, names).get(folded(name), name)

    def _takes_exactly(self, folder: str, name: str, path: str) -> bool:
        """Try the name in the other case, which costs far less than a listing."""
        if folder not in self._is_exact:
            device = self._devices.get(path)
            # To ask for a name beside a mount point may set an automounter to work.
            if name == name.swapcase() or self._devices.get(folder, device) != device:
                return True
            try:
                self._calls.make(os.lstat, path.removesuffix(name) + name.swapcase())
                self._is_exact[folder] = False
            except (FileNotFoundError, NotADirectoryError):
                self._is_exact[folder] = True
        return self._is_exact[folder]

    def _index(self, folder: str, names: Collection[str]) -> dict[str, str]:
        if folder not in self._by_folded:
            fold = str.lower if "".join(names).isascii() else folded
            self._by_folded[folder] = dict(zip(map(fold, names), names, strict=True))
        return self._by_folded[folder]
