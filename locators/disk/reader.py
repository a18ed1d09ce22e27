"""The one way from a locator to the disk.

The rules:

- Each path is read once, so one answer never mixes two versions of a file.
- A path that is blocked looks empty, and the scan is noted as incomplete. So locators need no
  handling of their own.
- What is read goes into the fingerprint, absences included.
- Every read raises ``Cancelled`` once the scan has been told to stop.
"""

import codecs
import errno
import os
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from typing import Any, TypeVar

from msgspec import Struct

from pyroost.locators.disk import syscalls
from pyroost.locators.disk.calls import Calls, PathBlocked
from pyroost.locators.disk.fingerprint import Entry, Fingerprint, holds, undated
from pyroost.locators.disk.overlap import Reads
from pyroost.locators.disk.paths import PathResolver
from pyroost.locators.disk.programs import Programs, Runner
from pyroost.locators.disk.syscalls import MAX_FILE_SIZE, Kind, Listing, larger_than
from pyroost.locators.model.notices import MAX_WARNINGS
from pyroost.locators.model.record import Environment

T = TypeVar("T")
_NOT_COMPUTED: Any = object()
_BATCH = 32

active_reader: ContextVar["Reader"] = ContextVar("active_reader")


class Tools(Struct, frozen=True):
    """What the layers above know of environments, handed down by ``search.registry``."""

    locators: Sequence[Any]
    """Read them, with their type, through ``layouts.locator.locators_of``."""
    identify: Callable[..., Environment | None]


class Reader(PathResolver):
    """Reads files and folders for one scan. Locators meet it as ``context.disk``.

    Paths are absolute. It also carries the rest of what lasts as long as the scan: its ``notes``,
    its ``programs``, its ``memo``, and, for whoever runs it, its ``calls`` and ``fingerprint``.
    """

    def __init__(
        self, reads: Reads | None = None, runner: Runner | None = None, tools: Tools | None = None
    ) -> None:
        super().__init__(reads or Reads(Calls()))
        self.programs = Programs(self.calls, runner)
        self._tools = tools
        self.ask_caller: Callable[..., Any] | None = None
        """Set if this reads a piece of a scan, which other callers may come to share."""
        self.sift: Callable[[Fingerprint], list[Entry] | None] | None = None
        """Gives the entries of a fingerprint that events cannot vouch for, unless one is false."""

    def start_afresh(self) -> None:
        super().start_afresh()
        self._listed_by_pieces: list[Mapping[str, Listing]] = []
        self._statuses: dict[str, os.stat_result] = {}
        self._contents: dict[str, bytes] = {}
        self._heads: dict[str, bytes] = {}
        self._refusals: dict[tuple[object, str], OSError] = {}

    def forget_conclusions(self) -> None:
        super().forget_conclusions()
        self.memo = Memo()

    @property
    def tools(self) -> Tools:
        if self._tools is None:
            raise RuntimeError("this reader knows no tools; make it with registry.new_reader")
        return self._tools

    def warn(self, message: str) -> None:
        """A plug-in's way to give a notice."""
        if len(self.notes.notices) < MAX_WARNINGS:
            self.notes.notice("plug-in", str(message))  # it may pass an exception

    # Time.

    def checkpoint(self) -> None:
        """Stop here if the scan was cancelled."""
        self.calls.checkpoint()

    @property
    def out_of_time(self) -> bool:
        """The deadline is near, so a long search should end with what it has."""
        return self.calls.closing

    def wait_no_longer(self) -> None:
        """Say that the answer can do without the calls and programs that are outstanding."""
        self.calls.satisfied = True

    def overlapped(self, read: Callable[[T], object], items: Sequence[T]) -> Iterator[T]:
        """Yield the items, and on a slow disk have ``read`` done early for those still to come.

        That is in other threads, so ``read`` must reach the disk by ``context.disk`` each time,
        and change nothing. Its result is dropped: the loop repeats it, and finds the reads done.
        """
        return self.reads.ahead(
            read, items, lambda reads: active_reader.set(Reader(reads, None, self._tools))
        )

    # When the answer may be given again without a scan.

    def finds_unchanged(self, fingerprint: Fingerprint) -> bool:
        """Whether an earlier scan's fingerprint still holds."""
        if not fingerprint.reliable:
            return False
        rest = self.sift(fingerprint) if self.sift else fingerprint.signatures.items()
        if rest is None:
            return False
        known = self.fingerprint.signatures.get  # pieces have many paths in common
        entries = [each for each in rest if known(each[0]) != each[1]]
        batches = [entries[start : start + _BATCH] for start in range(0, len(entries), _BATCH)]
        return all(map(_all_hold, self.overlapped(_all_hold, batches)))

    def mark_provisional(self) -> None:
        """Say that a program may answer otherwise next time, though no file has changed."""
        self.fingerprint.provisional = True

    def depends_on_workspaces(self, workspaces: tuple[str, ...]) -> None:
        """Say that these decided what might be run, so the answer suits no caller with others."""
        self.fingerprint.workspaces = workspaces

    def may_have_missed(self) -> bool:
        """Whether a rename may have hidden something from the pass that has just ended."""
        if not self._renames.saw_a_sign:
            return False
        listings = dict(self._listings)
        for each in self._listed_by_pieces:
            listings.update(each)
        self.reads.forget()
        folders = self.overlapped(_look_at, list(listings))
        worth_repeating, doubted = self._renames.review(folders, listings, self.reads.get)
        for folder in sorted(doubted):
            self.notes.leave_undecided(folder, f"{folder} changed while it was being searched")
        return worth_repeating or not self._renames.disturbed.isdisjoint(self.notes.undecided)

    # A scan that is done in pieces: see ``pieces``.

    def for_piece(self, ask_caller: Callable[..., Any]) -> "Reader":
        """A reader for a part of this scan, which has read nothing yet."""
        reader = Reader(self.reads, None, self._tools)
        reader.ask_caller = ask_caller
        reader.programs, reader._renames = self.programs, self._renames
        reader.notes.pending_writes = self.notes.pending_writes
        return reader

    @property
    def listings(self) -> Mapping[str, Listing]:
        return self._listings

    @property
    def has_news(self) -> bool:
        """Whether the scan's report must say something of what this has read."""
        notes = self.notes
        return bool(notes.notices or notes.undecided or notes.unsettled or self._forbidden)

    def take_news_from(self, piece: "Reader") -> None:
        self.notes.notices |= piece.notes.notices
        self.notes.undecided = piece.notes.undecided | self.notes.undecided
        self.notes.unsettled |= piece.notes.unsettled
        self._forbidden |= piece.forbidden

    def rest_on(self, fingerprint: Fingerprint, listings: Mapping[str, Listing]) -> None:
        """Make what a piece has read a part of what this scan has."""
        self.fingerprint.include(fingerprint, self.calls)
        self._listed_by_pieces.append(listings)

    # Folders and files.

    def listing(self, folder: str) -> Mapping[str, Kind]:
        """A folder's names, each with its own kind; empty if it cannot be listed."""
        if folder in self._listings:
            return self._listings[folder]
        try:
            return self.read_listing(folder)
        except OSError:
            return {}

    def children(self, folder: str) -> list[str]:
        """The paths of the folders and links in ``folder``, sorted."""
        inside, entries = os.path.join(folder, ""), self.listing(folder).items()
        return sorted([inside + name for name, kind in entries if kind in ("folder", "link")])

    def read_listing(self, folder: str, *, quietly: bool = False) -> Mapping[str, Kind]:
        """Like ``listing``, but raise ``OSError`` with the cause. See also ``read_quietly``."""
        listing = self._listings.get(folder)
        if listing is None:
            real = self._require(folder, "folder")
            listing = self._listings.get(real)
            if listing is None:
                operation = syscalls.list_folder_quietly if quietly else syscalls.list_folder
                status, listing = self._fetch(operation, real)
                if self.ask_caller:
                    self.fingerprint.saw_names(real, status, listing)
                else:
                    self.fingerprint.saw_contents(real, status)
                self._listings[real] = listing
                self._renames.saw_folder(real, status)
        return listing

    def text(self, path: str, limit: int = MAX_FILE_SIZE, *, keep: bool = True) -> str | None:
        """A file's text, or ``None`` if it is absent, odd, unreadable or (with a notice) huge."""
        try:
            return decode_text(self.read_bytes(path, limit, keep=keep))
        except OSError as error:
            if error.errno == errno.EFBIG:
                self.notes.notice("too-large", f"ignored {path}: {error.strerror}", path)
            return None

    def read_bytes(self, path: str, limit: int = MAX_FILE_SIZE, *, keep: bool = True) -> bytes:
        """A regular file of at most ``limit`` bytes. Raises ``OSError`` with the cause.

        Without ``keep`` it is not held for the rest of the scan. That is for a file which every
        environment has, and which only one function reads.
        """
        real = self._require(path, "file")
        contents = self._contents.get(real)
        if contents is None:
            contents = self._read(syscalls.read_at_most(limit), real)[1]
            if keep:
                self._contents[real] = contents
        elif len(contents) > limit:
            raise OSError(errno.EFBIG, larger_than(limit), real)
        return contents

    def read_undated(self, path: str) -> bytes:
        """Like ``read_bytes``, with its dates blanked, so that a new date is no change."""
        return self.memo.once(self._read_undated, self._require(path, "file"))

    def _read_undated(self, real: str) -> bytes:
        status, contents = self._fetch(syscalls.read_at_most(MAX_FILE_SIZE), real)
        self.fingerprint.saw_undated(real, status, contents)
        return undated(contents)

    def read_quietly(self, path: str) -> bytes:
        """A file of packages' metadata, of at most 64 MiB. Raises ``OSError``.

        As with every read, the file's access time stays as it was where the system allows it.
        """
        return self._read(syscalls.read_metadata, self._require(path, "file"))[1]

    def read_head(self, path: str) -> bytes:
        """The first 4 KiB of a regular file of any size. Raises ``OSError``."""
        real = self._require(path, "file")
        head = self._contents.get(real, self._heads.get(real))
        if head is None:
            head = self._read(syscalls.read_head, real)[1]
            (self._heads if len(head) == syscalls.HEAD_SIZE else self._contents)[real] = head
        return head[: syscalls.HEAD_SIZE]

    def peek(self, path: str) -> tuple[os.stat_result, bytes]:
        """A file's status and head together, not kept. Raises ``OSError``."""
        return self._read(syscalls.read_head, self._require(path, "file"))

    def status(self, path: str) -> os.stat_result | None:
        real, kind = self.resolve(path)
        if kind in ("missing", "unknown"):
            return None
        if real not in self._statuses:
            try:
                self._statuses[real] = self.reads.get(os.lstat, real)
            except OSError as error:
                self._note_failure(real, error)
                self._note_if_vanished(real, error)
                return None
            self.fingerprint.saw_contents(real, self._statuses[real])
        return self._statuses[real]

    def identity(self, path: str) -> Hashable:
        """Equal for all paths to one file or folder, even if it is mounted in two places."""
        status = self.status(path)
        # Some file systems number nothing.
        return (status.st_dev, status.st_ino) if status and status.st_ino else self.real(path)

    def mode(self, path: str) -> int:
        """The kind and permissions of what ``path`` leads to, or 0 if there is nothing.

        Unlike ``status``, this does not make the answer depend on what a busy folder holds.
        """
        real, kind = self.resolve(path)
        return 0 if kind in ("missing", "unknown") else self.memo.once(self._read_mode, real)

    def call(self, operation: Callable[[str], T], path: str) -> T:
        """Return ``operation(path)``, for what no method here reads. Raises ``OSError``.

        It is left behind if it stalls, like any read. But it is made anew each time, and is not
        in the fingerprint. Pass the same function in every pass: a late result is known by it.
        """
        return self.calls.make(operation, path)

    def _read_mode(self, real: str) -> int:
        try:
            status = self.reads.get(os.lstat, real)
        except OSError as error:
            self._note_failure(real, error)
            self._note_if_vanished(real, error)
            return 0
        self.fingerprint.saw_mode(real, status)
        return status.st_mode

    def _require(self, path: str, wanted: Kind) -> str:
        real, kind = self.resolve(path)
        if kind == wanted:
            return real
        if kind == "missing":
            raise FileNotFoundError(errno.ENOENT, "does not exist", path)
        if kind == "unknown":
            raise PathBlocked(real)
        what = "regular file" if wanted == "file" else wanted
        raise OSError(errno.EINVAL, f"not a {what}", path)

    def _read(
        self, operation: Callable[[str], tuple[os.stat_result, T]], real: str
    ) -> tuple[os.stat_result, T]:
        result = self._fetch(operation, real)
        self.fingerprint.saw_contents(real, result[0])
        return result

    def _fetch(self, operation: Callable[[str], T], real: str) -> T:
        if self._refusals and (operation, real) in self._refusals:
            raise self._refusals[operation, real]
        try:
            return self.reads.get(operation, real)
        except OSError as error:
            if self._note_failure(real, error) != "unknown":
                self._refusals[operation, real] = error
                self._note_if_vanished(real, error)
                # Its status shows when the fault is mended; one that just vanished has none.
                if self.status(real) is None:
                    self.never_reuse()
            raise


def _all_hold(entries: list[Entry]) -> bool:
    """On a quick disk, to time a call costs as much as the call. So only the first is timed."""
    reads = active_reader.get().reads
    if not holds(*entries[0], reads.get):
        return False
    call = reads.get if reads.may_be_slow else reads.calls.make
    return all(holds(path, seen, call) for path, seen in entries[1:])


def _look_at(path: str) -> os.stat_result:
    return active_reader.get().reads.get(os.lstat, path)


class Memo:
    """Caches what a scan works out from what it has read, until a blocked path answers."""

    def __init__(self) -> None:
        self._computed: dict[Hashable, Any] = {}
        self._by_context: list[tuple[object, dict[Hashable, Any]]] = []
        self._latest: tuple[object, dict[Hashable, Any]] = (None, {})

    def once(self, function: Callable[..., T], *arguments: Hashable) -> T:
        """Return ``function(*arguments)``, computed once in this scan."""
        key = (function, arguments)
        if key not in self._computed:
            self._computed[key] = function(*arguments)
        result: T = self._computed[key]
        return result

    def per_context(
        self, function: Callable[..., T], arguments: tuple[Hashable, ...], context: object
    ) -> T:
        """Return ``function(*arguments, context)``, computed once for all equal contexts."""
        if context is not self._latest[0]:
            self._latest = (context, self._results_for(context))
        results, key = self._latest[1], (function, arguments)
        result: T = results.get(key, _NOT_COMPUTED)
        if result is _NOT_COMPUTED:
            result = results[key] = function(*arguments, context)
        return result

    def _results_for(self, context: object) -> dict[Hashable, Any]:
        for known, results in self._by_context:  # it cannot be hashed, but a scan has few
            if known == context:
                return results
        self._by_context.append((context, {}))
        return self._by_context[-1][1]


def decode_text(data: bytes) -> str:
    """Decode a file as editors and PowerShell save it, keeping bytes that are not UTF-8."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", "replace")
    return data.removeprefix(codecs.BOM_UTF8).decode("utf-8", "surrogateescape")
