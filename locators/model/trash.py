"""What the trash knows of one change to one environment: enough to take that change back.

This is a stored format (see docs/reference/files.md), which every later release must read.
"""

import os
from datetime import datetime, timedelta
from typing import Annotated, Literal, Self

from msgspec import Meta, Struct

from pyroost.locators.model.plan import Action, Register

TRASH = "trash-v1"
RECEIPTS = "receipts"
SHARED = "shared-v1"
"""Folders of the state folder. An item, its receipt and its stamps have the same name in each."""

_SECOND = 10**9


class Displaced(Struct, frozen=True):
    """A path that a change touched, with all that lies under it."""

    path: str
    kept: str | None
    """Where what was there lies now. ``None`` if nothing was there."""


class Stamp(Struct, frozen=True, array_like=True, gc=False):
    """What tells that a file was changed. Not its ctime, which moves as links come and go."""

    size: int
    mode: int
    user: int
    group: int
    written: int
    """In nanoseconds."""

    @classmethod
    def of(cls, status: os.stat_result) -> Self:
        return cls(status.st_size, status.st_mode, status.st_uid, status.st_gid, status.st_mtime_ns)

    def fits(self, status: os.stat_result) -> bool:
        """A Docker image, like most archives, keeps only whole seconds."""
        now = (status.st_size, status.st_mode, status.st_uid, status.st_gid)
        times = (self.written, self.written - self.written % _SECOND)
        return now == (self.size, self.mode, self.user, self.group) and status.st_mtime_ns in times


class SharedFiles(Struct, frozen=True, kw_only=True):
    """The files of an item that have hard links outside the trash, by the paths that they had."""

    format: Literal[1] = 1
    stamps: dict[str, Stamp]


class Item(Struct, frozen=True, kw_only=True):
    """One environment's part of a change, as the trash keeps it."""

    format: Literal[1] = 1
    name: str
    """Its file's name, without ``.json``. Names sort by time."""
    change: str
    """The same for all the items of one command."""
    saved: Annotated[datetime, Meta(tz=True)]
    action: Action
    prefix: str
    paths: tuple[Displaced, ...] = ()
    registers: tuple[Register, ...] = ()
    """The steps that put it back in its tools' lists."""
    folders: tuple[str, ...] = ()
    """The hidden folders that were made to hold what is kept."""
    emptied: bool = False
    """If so, ``tree`` has only the user's own files."""

    @property
    def tree(self) -> str | None:
        """Where the environment's old folder lies, if the change replaced that whole."""
        return next((each.kept for each in self.paths if each.path == self.prefix), None)

    @property
    def kept(self) -> tuple[str, ...]:
        return tuple(each.kept for each in self.paths if each.kept)

    @property
    def is_undoable(self) -> bool:
        """What an undo or a restore displaced is kept, but is no step of the history."""
        return self.action in ("remove", "repair", "sync")

    def kept_until(self, days: int) -> datetime | None:
        return None if self.emptied else self.saved + timedelta(days=days)
