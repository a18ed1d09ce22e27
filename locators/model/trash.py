"""What the trash knows of one change to one environment: enough to take that change back.

This is a stored format (see docs/reference/files.md), which every later release must read.
"""

from datetime import datetime, timedelta
from typing import Annotated, Literal

from msgspec import Meta, Struct

from pyroost.locators.model.plan import Action, Register

TRASH = "trash-v1"
RECEIPTS = "receipts"
"""Two folders of the state folder. An item and its receipt have the same name in each."""


class Displaced(Struct, frozen=True):
    """A path that a change touched, with all that lies under it."""

    path: str
    kept: str | None
    """Where what was there lies now. ``None`` if nothing was there."""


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
