"""A snapshot of an environment that a tool is about to change in place.

It is made of hard links, which works because installers unlink a package's files before they
write others. What they rewrite in place is small, and is copied.
"""

import os

from pyroost.actors.change import files
from pyroost.locators.disk.context import Context
from pyroost.locators.packages.files import listed_sizes

_MAX_COPIED = 1 << 20
_REWRITTEN_IN = ("site-packages", "bin", "Scripts")
"""Here lie path files and commands, and the modules that several packages bring."""


class Snapshot:
    """Takes the snapshot of a file or a folder, and later says whether it is still true."""

    def __init__(self, source: str, target: str, context: Context) -> None:
        is_folder = files.is_folder(source)
        self._source = source
        self._listed = listed_sizes(source, context) if is_folder else {}
        self._shared: dict[str, int] = {}
        files.copy(source, target, lambda path, status: is_folder and self._share(path, status))

    def _share(self, path: str, status: os.stat_result) -> bool:
        folder, name = os.path.split(path)
        parent, place = os.path.split(folder)
        if place == "__pycache__":
            return True
        is_rewritten = place in _REWRITTEN_IN or (
            name == "__init__.py" and parent.endswith("site-packages")
        )
        is_packages = self._listed.get(path) == status.st_size or (
            place == "conda-meta" and name.endswith(".json")
        )
        if status.st_size <= _MAX_COPIED and (is_rewritten or not is_packages):
            return False
        self._shared[path] = status.st_mtime_ns
        return True

    def overwritten(self, place: str) -> list[str]:
        """The files that were rewritten in place after all, given where the snapshot lies."""
        return [
            path
            for path, written in self._shared.items()
            if os.lstat(place + path.removeprefix(self._source)).st_mtime_ns != written
        ]
