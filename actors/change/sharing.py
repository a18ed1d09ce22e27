"""The files that the trash shares by hard links, and whether they are still as it got them.

A snapshot shares files with the live environment, and a rebuilt one with the folder that it
replaced. Whatever writes to one in place, be it an editor, ``chmod`` or an installer, changes the
trash's too. The old bytes are then gone, but a stamp of each shared file lets an undo say so.
"""

import os
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping

from pyroost.actors.change import files
from pyroost.actors.change.store import parse_record
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.places import state_folders
from pyroost.locators.model.notices import BadInput
from pyroost.locators.model.record import is_within
from pyroost.locators.model.trash import SHARED, Displaced, SharedFiles, Stamp


def stamps_of(paths: Iterable[Displaced], before: Mapping[str, Stamp]) -> dict[str, Stamp]:
    """Stamp the shared files of what was just displaced. A stamp from ``before`` the steps wins."""
    stamps = {}
    for each in paths:
        for kept, status in _files_at(each.kept) if each.kept else ():
            path = each.path + kept.removeprefix(each.kept or "")
            stamp = before.get(path) or Stamp.of(status)
            if status.st_nlink > 1 or not stamp.fits(status):
                stamps[path] = stamp
    return stamps


def _files_at(path: str) -> Iterator[tuple[str, os.stat_result]]:
    """Bytecode is left out, as is what cannot be read."""
    try:
        status = os.lstat(path)
        is_folder = not stat.S_ISREG(status.st_mode) and files.is_folder(path)
        names = set(os.listdir(path)) - {files.BYTECODE} if is_folder else ()
    except OSError:
        return
    if stat.S_ISREG(status.st_mode):
        yield path, status
    for name in names:
        yield from _files_at(path + os.sep + name)


def changed_among(
    stamps: Mapping[str, Stamp],
    paths: Iterable[Displaced],
    lstat: Callable[[str], os.stat_result] = os.lstat,
) -> list[str]:
    """The stamped files that the trash no longer has as they were, by their former paths."""

    def is_intact(kept: str, stamp: Stamp) -> bool:
        try:
            return stamp.fits(lstat(kept))
        except OSError:
            return False

    return sorted(
        path
        for each in paths
        for path, stamp in stamps.items()
        if each.kept
        and is_within(path, each.path)
        and not is_intact(each.kept + path.removeprefix(each.path), stamp)
    )


def changed_files(name: str, paths: Iterable[Displaced], context: Context) -> list[str] | None:
    """As ``changed_among``, for the item of this name. ``None`` if it shares nothing.

    Raises ``BadInput`` if its stamps cannot be read.
    """
    disk = context.disk
    for state in state_folders(context):
        record = os.path.join(state, SHARED, name + ".json")
        try:
            stamps = parse_record(disk.read_quietly(record), SharedFiles, record).stamps
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError as error:
            raise BadInput(f"cannot read {record}: {error.strerror}", "unread") from None
        return changed_among(stamps, paths, lambda path: disk.call(os.lstat, path))
    return None


def check_shared(
    context: Context, name: str, paths: tuple[Displaced, ...], known: tuple[str, ...]
) -> None:
    """A step: fail if more files than the ``known`` ones have changed while the plan waited."""
    for path in sorted(set(changed_files(name, paths, context) or ()).difference(known)):
        raise BadInput(f"{path} has changed since the plan was made", "stale")
