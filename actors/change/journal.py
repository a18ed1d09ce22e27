"""The journal: enough to undo a change, or to finish it, whenever it is cut short.

It is written once, before the first step. It does not say how far the steps have come, for
the disk shows that: what was at a path is either still there, or aside under the name given
here. Renaming the journal commits the change. Until then it is undone, and after that it is
finished. Either can be cut short and begun again. Whoever does so holds the prefix's lock.

This is a stored format (see docs/reference/files.md), which every later release must read.
"""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Literal, Self

from msgspec import Struct

from pyroost.actors.change import files, registers, sharing, trash
from pyroost.actors.change.lock import key_of
from pyroost.actors.change.store import NO_ROOM, Store
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.places import state_folders, upwards
from pyroost.locators.model.notices import BadInput
from pyroost.locators.model.plan import (
    ASIDE,
    Delete,
    Empty,
    Plan,
    PutBack,
    Register,
    Remove,
    Unregister,
)
from pyroost.locators.model.record import is_within
from pyroost.locators.model.trash import Displaced, Item, Stamp
from pyroost.supervision import wire

JOURNALS = "journal"
BEGUN = ".begun"
COMMITTED = ".committed"

_QUIET_AFTER = 10.0
"""What was written this long after a change's last sign of life is someone else's work."""


class Entry(Struct, frozen=True):
    """A path that the change touches, with all that lies under it."""

    path: str
    aside: str | None
    """Where what was there waits. ``None`` if nothing was there."""
    rebuilt: bool
    """Whether the change puts something new there."""
    new_parents: tuple[str, ...] = ()
    """The folders that were missing above it, innermost first."""
    source: str | None = None
    """Where in the trash the new thing comes from, and so where undoing returns it."""


class Journal(Struct, frozen=True, kw_only=True):
    """What one change will touch, and what is left to do once it is committed."""

    format: Literal[1, 2] = 2
    action: str
    prefix: str
    lock_beside: bool
    scratch: str
    """The name under which a file or a copy is prepared, beside its final place."""
    entries: tuple[Entry, ...]
    unregister: tuple[Unregister, ...]
    register: tuple[Register, ...] = ()
    item: str | None = None
    """The name under which the trash keeps what waits aside. Without one, that is deleted."""
    folders: tuple[str, ...] = ()
    """The hidden folders that are made for what waits aside."""
    empty: tuple[str, ...] = ()
    """The items of the trash that finishing empties."""
    delete: tuple[str, ...] = ()
    """The paths that finishing deletes."""

    @classmethod
    def of(
        cls, plan: Plan, item: str | None, folder_for: Callable[[str], str | None] | None = None
    ) -> Self:
        """A path waits aside in the folder that ``folder_for`` gives, or else beside itself."""
        scratch = ASIDE + os.urandom(6).hex()
        steps = plan.path_steps
        sources = {step.path: step.source for step in steps if isinstance(step, PutBack)}
        entries: list[Entry] = []
        folders: dict[str, None] = {}
        for path in (step.path for step in steps):
            if any(is_within(path, entry.path) for entry in entries):
                continue
            parent, aside = os.path.dirname(path), None
            if os.path.lexists(path):
                aside = os.path.join(parent, f"{scratch}-{len(entries)}")
                if folder := folder_for and folder_for(path):
                    aside, folders[folder] = os.path.join(folder, str(len(entries))), None
            rebuilt = any(is_within(s.path, path) and not isinstance(s, Remove) for s in steps)
            entries.append(Entry(path, aside, rebuilt, tuple(_missing(parent)), sources.get(path)))
        emptied = [(*s.items, item) for s in plan.steps if isinstance(s, Empty)]
        return cls(
            action=plan.action,
            prefix=plan.prefix,
            lock_beside=plan.lock_beside,
            scratch=scratch,
            entries=tuple(entries),
            unregister=tuple(step for step in plan.steps if isinstance(step, Unregister)),
            register=tuple(step for step in plan.steps if isinstance(step, Register)),
            item=item,
            folders=tuple(folders),
            empty=tuple(name for names in emptied for name in names if name),
            delete=tuple(p for step in plan.steps if isinstance(step, Delete) for p in step.paths),
        )

    def scratch_beside(self, path: str) -> str:
        return os.path.join(os.path.dirname(path), self.scratch)


class Transaction:
    """One change's journal, as a file of the store: in ``folder``, or else where it now writes."""

    def __init__(self, store: Store, journal: Journal, folder: str | None = None) -> None:
        self.journal = journal
        self.freed = 0
        """The space that finishing freed, by emptying the trash."""
        self._store = store
        self._stem = os.path.join(folder or store.folder, JOURNALS, key_of(journal.prefix))

    @classmethod
    def begun_for(cls, plan: Plan, store: Store, home: str) -> Self:
        """Begin a plan's transaction, with hidden folders for what it keeps if they can be made."""
        name = _item_name(plan) if plan.uses_trash else None
        if name:
            places = partial(trash.folder_for, name=name, state=store.state, home=home)
            with suppress(OSError):  # such as no room for a folder, which a rename does not need
                return cls(store, Journal.of(plan, name, places)).begin()
        return cls(store, Journal.of(plan, name)).begin()

    def begin(self) -> Self:
        """Write the journal, and make its folders. If it raises, nothing is left."""
        os.makedirs(os.path.dirname(self._stem), exist_ok=True)
        files.delete(self._stem)
        files.write_file(self._stem + BEGUN, wire.encode(self.journal), scratch=self._stem)
        try:
            for folder in self.journal.folders:
                trash.make_folder(folder)
        except OSError:
            self.undo()
            raise
        return self

    def show_life(self) -> None:
        os.utime(self._stem + BEGUN)

    def put_in_trash(self, plan: Plan, change: str, stamps: Mapping[str, Stamp]) -> Item | None:
        """Record what the steps displaced. A path that is as it was leaves nothing.

        ``stamps`` are of the files that their snapshots share.
        """
        journal, paths = self.journal, []
        if journal.item is None:
            return None
        for entry in journal.entries:
            if entry.aside and not entry.source and files.is_same(entry.aside, entry.path):
                self._discard(entry.aside)
            elif entry.aside or os.path.lexists(entry.path):
                paths.append(Displaced(entry.path, entry.aside))
        item = Item(
            name=journal.item,
            change=change,
            saved=datetime.now(UTC),
            action=plan.action,
            prefix=plan.prefix,
            paths=tuple(paths),
            registers=registers.reverse_of(journal.unregister),
            folders=journal.folders,
        )
        if not (item.kept or (item.is_undoable and item.paths)):
            return None
        if plan.action != "remove":  # which links nothing, and must not take longer for more files
            try:
                trash.Trash(self._store).stamp(item.name, sharing.stamps_of(item.paths, stamps))
            except OSError as error:
                if item.is_undoable or error.errno not in NO_ROOM:  # an undo needs no room
                    raise
        trash.Trash(self._store).add(item, plan.receipt if item.tree else None)
        return item

    def commit(self) -> None:
        os.rename(self._stem + BEGUN, self._stem + COMMITTED)

    def finish(self) -> list[str]:
        """Delete what is not kept, and tell the tools. Returns what could not be done."""
        journal, warnings = self.journal, []
        unwanted = [] if journal.item else [each.aside for each in journal.entries if each.aside]
        for path in (*unwanted, *journal.delete):  # first, since on a full disk this makes room
            try:
                files.delete(path)
            except (OSError, RecursionError) as error:
                warnings.append(f"part of the old {journal.prefix} is left in {path}: {error}")
        for name in journal.empty:
            try:
                self.freed += trash.Trash(self._store).empty(name)
            except (OSError, RecursionError, BadInput) as error:
                warnings.append(f"part of the old {journal.prefix} is still in the trash: {error}")
        trash.drop_if_empty(journal.folders)
        # After a kill, someone may have made it again, and so registered it again.
        for step in journal.register if os.path.lexists(journal.prefix) else journal.unregister:
            try:
                registers.edit(step, journal.scratch, self._store.folder)
            except (OSError, ValueError) as error:
                warnings.append(f"could not {step}: {error}")
        os.unlink(self._stem + COMMITTED)
        return warnings

    def undo(self, *, late: bool = False) -> list[str]:
        """Put every path back. Returns what was left. On ``OSError`` the journal stays.

        When this is ``late``, people have had time to use those paths, and their work stays.
        """
        quiet_from = os.stat(self._stem + BEGUN).st_mtime + _QUIET_AFTER
        if self.journal.item:
            trash.Trash(self._store).withdraw(self.journal.item)
        warnings: list[str] = []
        for entry in reversed(self.journal.entries):
            for path in filter(None, (entry.path, entry.aside)):
                files.delete(self.journal.scratch_beside(path))
            if entry.aside and not os.path.lexists(entry.aside):
                continue  # it never left, or is back already
            if warnings and not (entry.aside or entry.source):
                continue  # such as the receipt of what could not be put back
            if os.path.lexists(entry.path) and not self._clear(entry, quiet_from if late else None):
                old = f", and the old one in {entry.aside}" if entry.aside else ""
                warnings.append(f"{entry.path} has been written to since, so it is kept{old}")
                continue
            if entry.aside:
                os.rename(entry.aside, entry.path)
            for folder in entry.new_parents:
                with suppress(OSError):  # others may have put something there
                    os.rmdir(folder)
        trash.drop_if_empty(self.journal.folders)
        os.unlink(self._stem + BEGUN)
        return warnings

    def _clear(self, entry: Entry, quiet_from: float | None) -> bool:
        """Take away what is at the path, unless it is someone else's work."""
        if entry.source and not os.path.lexists(entry.source):
            os.rename(entry.path, entry.source)
            return True
        is_ours = entry.rebuilt and not (quiet_from and files.written_since(entry.path, quiet_from))
        # Where a move had to copy, a kill may have left part of the original.
        if is_ours or (entry.aside and files.is_part_of(entry.path, entry.aside)):
            self._discard(entry.path)
            return True
        return False

    def _discard(self, path: str) -> None:
        files.discard(path, self.journal.scratch_beside(path))


def has_journals(context: Context) -> bool:
    """An errand: whether any change is in progress, or was cut short."""
    listings = (context.disk.listing(os.path.join(f, JOURNALS)) for f in state_folders(context))
    return any(name.endswith((BEGUN, COMMITTED)) for names in listings for name in names)


def _missing(folder: str) -> Iterator[str]:
    for each in upwards(folder):
        if os.path.lexists(each):
            return
        yield each


def _item_name(plan: Plan) -> str:
    label = plan.environment.id if plan.environment else key_of(plan.prefix)[:16]
    label = re.sub(r"[^\w-]", "_", label, flags=re.ASCII)[:64]
    return f"{datetime.now(UTC):%Y%m%d%H%M%S%f}-{label}"
