"""What a scan has to say besides its records. Programs read the code; people read the message."""

import os
from collections.abc import Iterable

from msgspec import Struct

MAX_WARNINGS = 100


class Notice(Struct, frozen=True, gc=False):
    """Something that the user should know, and that leaves the answer complete."""

    code: str
    message: str
    path: str | None = None
    """The file or folder that it is about."""


class BadInput(Exception):
    """Something that the user gave is wrong, as opposed to a fault of ours.

    The message is one line that names the cause. It reaches the caller as a ``PyroostError``
    with the same code.
    """

    def __init__(self, message: str, code: str = "bad-input") -> None:
        super().__init__(message)
        self.code = code


class ScanNotes:
    """Collects what one scan has to say: its notices, and the places that it leaves undecided."""

    def __init__(self) -> None:
        self.notices: dict[Notice, None] = {}
        """Each once, in the order in which they were given."""
        self.undecided: dict[str, str] = {}
        """By place, why the scan cannot tell what is there."""
        self.unsettled = False
        self.projects: list[str] = []
        """The projects' folders that the latest walk has met."""
        self.pending_writes: dict[str, tuple[bytes | None, int]] = {}
        """By path, the contents and mode of each cache file to write if the scan is committed."""

    def notice(self, code: str, message: str, path: str | None = None) -> None:
        """Tell the user something that leaves the answer complete."""
        self.notices[Notice(code, message, path)] = None

    @property
    def warnings(self) -> tuple[str, ...]:
        return as_warnings(self.notices)

    def leave_undecided(self, place: str, reason: str) -> None:
        """Make the scan ``partial``, and keep the earlier records under ``place``."""
        self.undecided.setdefault(os.fspath(place), str(reason))

    def mark_unsettled(self) -> None:
        """Say that the disk changed under the scan, so another look may find more."""
        self.unsettled = True

    def write_after_commit(self, path: str, contents: bytes | None, mode: int = 0o666) -> None:
        """Have a cache file written, or for ``None`` removed, only if this scan is committed."""
        self.pending_writes[path] = contents, mode

    def clear(self) -> None:
        """Drop what a further pass will say again, if it still holds."""
        self.notices.clear()
        self.undecided.clear()


def as_warnings(notices: Iterable[Notice]) -> tuple[str, ...]:
    """The messages for a report: each once, and no more than a person would read."""
    messages = list(dict.fromkeys(notice.message for notice in notices))
    if len(messages) > MAX_WARNINGS:
        messages[MAX_WARNINGS:] = [f"and {len(messages) - MAX_WARNINGS} more warnings"]
    return tuple(messages)
