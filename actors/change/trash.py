"""The trash, as the child keeps it: what a change displaces goes in, and emptying prunes it.

A displaced path waits aside in a hidden folder on its own file system, so that a rename gets it
there and back. Putting it in the trash is then only to write down where it lies.

Emptying deletes from an environment's old folder all that its receipt can install again. What is
left is the user's own, and stays where it is, so emptying needs no room.
"""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress

from msgspec.structs import replace

from pyroost.actors.change import files, sharing
from pyroost.actors.change.store import Store
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.mounts import mount_of
from pyroost.locators.disk.places import upwards
from pyroost.locators.disk.sizes import Ledger, walk
from pyroost.locators.model.notices import BadInput
from pyroost.locators.model.plan import ASIDE
from pyroost.locators.model.receipt import Receipt
from pyroost.locators.model.record import is_within
from pyroost.locators.model.trash import RECEIPTS, SHARED, TRASH, Item, SharedFiles, Stamp
from pyroost.locators.packages.files import relative
from pyroost.locators.packages.keeping import among, with_own_files

_IGNORE = ".gitignore"
_SMALL = 16 << 20


class Trash:
    """Items, receipts and stamps, by name. Whoever changes one holds its prefix's lock."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def item(self, name: str) -> Item | None:
        return self._store.read(_file(TRASH, name), Item)

    def _receipt(self, name: str) -> Receipt | None:
        return self._store.read(_file(RECEIPTS, name), Receipt)

    def _stamps(self, name: str) -> dict[str, Stamp]:
        shared = self._store.read(_file(SHARED, name), SharedFiles)
        return shared.stamps if shared else {}

    def stamp(self, name: str, stamps: dict[str, Stamp]) -> None:
        """Note the state of the files that an item shares."""
        if stamps:
            self._store.write(_file(SHARED, name), SharedFiles(stamps=stamps))
        else:
            self._store.delete(_file(SHARED, name))

    def add(self, item: Item, receipt: Receipt | None) -> None:
        if receipt:
            self._store.write(_file(RECEIPTS, item.name), receipt)
        self._store.write(_file(TRASH, item.name), item)

    def withdraw(self, name: str) -> None:
        """Delete an item's record, receipt and stamps, and nothing that it keeps."""
        for folder in (TRASH, RECEIPTS, SHARED):
            self._store.delete(_file(folder, name))

    def examine(self, name: str, context: Context) -> None:
        """Note in the receipt which files are the user's own. This comes before ``empty``."""
        item = self.item(name)
        if item and item.tree and not item.emptied:
            if not files.is_folder(item.tree):
                raise BadInput(f"{item.tree}, where the trash kept it, is not there", "unread")
            if receipt := self._receipt(name):  # without one, all of it is the user's
                examined = with_own_files(receipt, item.tree, context)
                self._store.write(_file(RECEIPTS, name), examined)

    def empty(self, name: str) -> int:
        """Returns the space that was freed. If it is cut short, it can be begun again."""
        item, receipt = self.item(name), self._receipt(name)
        if item is None:
            return 0
        item = replace(item, emptied=True)
        self.add(item, None)  # first, so that nobody takes a pruned folder for whole
        before = size_of(item.kept)
        if item.tree and receipt and receipt.own is not None:
            self._unstamp_all_but(item, receipt.own)
            files.prune(item.tree, receipt.own)
        left = size_of(item.kept)
        if left < _SMALL:
            with suppress(OSError):
                self._move_to_state_folder(item)
        return max(0, before - left)

    def _unstamp_all_but(self, item: Item, own: tuple[str, ...]) -> None:
        """A changed file keeps its stamp too, since the receipt describes it as it is now."""
        with suppress(BadInput):  # an undo names stamps that cannot be read
            stamps, is_own = self._stamps(item.name), among(own)
            changed = set(sharing.changed_among(stamps, item.paths))
            left = {
                path: stamp
                for path, stamp in stamps.items()
                if path in changed
                or not is_within(path, item.prefix)
                or is_own(relative(path, item.prefix))
            }
            self.stamp(item.name, left)

    def _move_to_state_folder(self, item: Item) -> None:
        """Bring the little that is left into the state folder, since it is kept for good."""
        home = _own_folder(item.name, self._store.state)
        if away := [each for each in item.kept if os.path.dirname(each) != home]:
            places = {kept: os.path.join(home, f"own-{n}") for n, kept in enumerate(away)}
            try:
                if not os.path.lexists(home):
                    make_folder(home)
                for kept, place in places.items():
                    files.delete(place)
                    files.copy(kept, place)
            except OSError:  # no record would lead to half a copy
                for place in places.values():
                    files.delete(place)
                return drop_if_empty([home])
            paths = [replace(p, kept=places.get(p.kept or "", p.kept)) for p in item.paths]
            item = replace(item, paths=tuple(paths), folders=(*{home, *item.folders}, *away))
            self.add(item, None)
        for path in set(item.folders) - {home}:
            files.delete(path)

    def stranded(self) -> list[Item]:
        """The items whose records are in the spare folder."""
        names = []
        for spare in self._store.folders[:-1]:
            with suppress(OSError):
                names += [os.path.splitext(n)[0] for n in os.listdir(os.path.join(spare, TRASH))]
        return [item for name in names if (item := self.item(name))]

    def bring_home(self, name: str) -> None:
        if item := self.item(name):
            self.stamp(name, self._stamps(name))
            self.add(item, self._receipt(name))


def _file(folder: str, name: str) -> str:
    return os.path.join(folder, name + ".json")


def folder_for(path: str, name: str, state: str, home: str) -> str | None:
    """The hidden folder in which an item keeps this path. ``None`` if it cannot leave its parent.

    That is in the state folder, if a rename reaches there. Otherwise it is as high on the path's
    own file system as the user owns, so that it outlasts the project and is out of tools' sight.
    """
    if files.is_folder(path) and not os.access(path, os.W_OK):  # its ".." would have to change
        return None
    parent, state = os.path.realpath(os.path.dirname(path)), os.path.realpath(state)
    disk = _disk_of(parent)
    if _disk_of(state) == disk and not is_within(state, path):
        return _own_folder(name, state)
    if os.path.basename(parent).startswith(ASIDE):  # another item's, which is about to go
        parent = os.path.dirname(parent)
    top, home = parent, os.path.realpath(home)
    for folder in upwards(parent):
        is_shared = folder == os.path.dirname(folder) or is_within(os.path.dirname(home), folder)
        if is_shared or _disk_of(folder) != disk:
            break
        if sys.platform == "win32" or os.lstat(folder).st_uid == os.geteuid():
            top = folder
    return os.path.join(top, ASIDE + name)


def _own_folder(name: str, state: str) -> str:
    return os.path.join(os.path.realpath(state), TRASH, ASIDE + name)


def _disk_of(folder: str) -> tuple[object, int]:
    """A rename crosses neither mounts nor subvolumes. A missing folder goes by its parent."""
    nearest = next(each for each in upwards(folder) if os.path.lexists(each))
    return mount_of(nearest), os.lstat(nearest).st_dev


def make_folder(folder: str) -> None:
    """Make an item's hidden folder, which git ignores."""
    os.makedirs(os.path.dirname(folder), mode=0o700, exist_ok=True)
    os.mkdir(folder, 0o700)
    with open(os.path.join(folder, _IGNORE), "x") as file:
        file.write("*\n")


def drop_if_empty(folders: Iterable[str]) -> None:
    """Delete those of the hidden folders that keep nothing."""
    for folder in folders:
        with suppress(OSError):
            if os.listdir(folder) in ([], [_IGNORE]):
                files.delete(folder)


def size_of(paths: Iterable[str]) -> int:
    """The space that deleting these folders would free."""
    ledger = Ledger()
    return sum(ledger.add(walk(path)) for path in paths if files.is_folder(path))
