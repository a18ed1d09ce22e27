"""The one way from a locator to the disk."""

import codecs
import errno
import os
import sys
import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextvars import ContextVar
from typing import Any, Protocol, TypeVar

from msgspec import Struct

from pyroost.locators.disk import syscalls
from pyroost.locators.disk.calls import Calls, Unanswered
from pyroost.locators.disk.fingerprint import Fingerprint, Renames
from pyroost.locators.disk.spellings import DiskSpellings
from pyroost.locators.disk.syscalls import (
    MAX_FILE_SIZE,
    MAX_LINKS,
    MAX_PATH_LENGTH,
    Kind,
    Listing,
    larger_than,
)
from pyroost.locators.model.notices import MAX_WARNINGS, Notice, as_warnings
from pyroost.locators.model.record import Environment, is_within

T = TypeVar("T")

# These say something about the path. Any other error says that we could not find out.
_DEFINITE_ERRORS = frozenset(
    {
        *(errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.ELOOP, errno.ENAMETOOLONG),
        *(errno.EACCES, errno.EPERM, errno.EFBIG, errno.EINVAL, errno.ENXIO),
    }
)
_WINDOWS = sys.platform == "win32"
_NOT_COMPUTED: Any = object()

active_reader: ContextVar["Reader"] = ContextVar("active_reader")


def decode_text(data: bytes) -> str:
    """Decode a file as editors and PowerShell save it, keeping bytes that are not UTF-8."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", "replace")
    return data.removeprefix(codecs.BOM_UTF8).decode("utf-8", "surrogateescape")


class Runner(Protocol):
    """Runs a program, and returns the line of its output that has the mark."""

    def __call__(
        self,
        command: Sequence[str],
        variables: Mapping[str, str],
        *,
        mark: bytes,
        time_limit: float,
        cancelled: Callable[[], bool],
    ) -> bytes:
        """Return the rest of the output line that holds ``mark``.

        Raises ``TimeoutError`` if there is none in time, or another ``OSError`` with the cause.
        """


class Tools(Struct, frozen=True):
    """What the layers above know of environments, handed down by ``search.registry``."""

    locators: Sequence[Any]
    """Read them, with their type, through ``layouts.locator.locators_of``."""
    identify: Callable[..., Environment | None]


class Reader:
    """All that one scan reads, and what it has to say besides its records.

    Locators meet it as ``context.disk``. Paths are absolute. The rules:

    - Each path is read once, so one answer never mixes two versions of a file.
    - It follows links itself, a name at a time, so it knows the real path that it is waiting on.
    - A real path is spelt as the disk lists it, even where case does not matter to the disk.
    - A place that does not answer looks empty, and the reader notes that the scan is incomplete.
      So locators need no handling of their own.
    - What is read goes into the fingerprint, absences included.
    - Every read raises ``Cancelled`` once the scan has been told to stop.

    The attributes ``calls``, ``fingerprint``, ``pending_writes`` and ``unsettled`` are for
    whoever runs the scan. A locator uses only the methods.
    """

    def __init__(
        self, calls: Calls | None = None, runner: Runner | None = None, tools: Tools | None = None
    ) -> None:
        self.calls = calls or Calls()
        self.pending_writes: dict[str, bytes | None] = {}
        self.time_allowed: float | None = None
        """For how many seconds, from its start, the scan may wait. ``None`` if that is unknown."""
        self.unsettled = False
        self.run_times: dict[str, float] = {}
        """The seconds that each program took to answer."""
        self._silent_programs: dict[tuple[str, ...], Callable[[], None]] = {}
        self._runner = runner
        self._tools = tools
        self.start_afresh()

    def start_afresh(self) -> None:
        """Forget all that was read. For whoever runs the scan, between two passes."""
        self.fingerprint = Fingerprint()
        self._renames = Renames()
        self.calls.skipped_places.clear()
        # What the disk said, by real path. It lasts through all the passes of the scan.
        self._listings: dict[str, Listing] = {}
        self._spellings = DiskSpellings(self.calls, self._listings)
        self._kinds: dict[str, Kind] = {}
        self._links: dict[str, str] = {}
        self._statuses: dict[str, os.stat_result] = {}
        self._contents: dict[str, bytes] = {}
        self._heads: dict[str, bytes] = {}
        self._refusals: dict[tuple[object, str], OSError] = {}
        self._forbidden: set[str] = set()
        # What was concluded from it. That holds only until a silent place answers.
        self.undecided: dict[str, str] = {}
        self.notices: dict[Notice, None] = {}
        self._resolved: dict[str, tuple[str, Kind]] = {}
        self._computed: dict[Hashable, Any] = {}
        self._by_context: list[tuple[object, dict[Hashable, Any]]] = []
        self._latest: tuple[object, dict[Hashable, Any]] = (None, {})

    @property
    def tools(self) -> Tools:
        if self._tools is None:
            raise RuntimeError("this reader knows no tools; make it with registry.new_reader")
        return self._tools

    # Time.

    def checkpoint(self) -> None:
        """Stop here if the scan was cancelled."""
        self.calls.checkpoint()

    @property
    def out_of_time(self) -> bool:
        """The deadline is near, so a long search should end with what it has."""
        return self.calls.closing

    @property
    def silent_places(self) -> frozenset[str]:
        """The places that this pass went round, because they had not answered."""
        return frozenset(self.calls.skipped_places)

    def wait_no_longer(self) -> None:
        """Say that the answer can do without the calls and programs that are outstanding."""
        self.calls.satisfied = True

    # What the scan has to say.

    def notice(self, code: str, message: str, path: str | None = None) -> None:
        """Tell the user something that leaves the answer complete."""
        self.notices[Notice(code, message, path)] = None

    def warn(self, message: str) -> None:
        """A plug-in's way to give a notice."""
        if len(self.notices) < MAX_WARNINGS:
            self.notice("plug-in", str(message))  # it may pass an exception

    @property
    def warnings(self) -> tuple[str, ...]:
        return as_warnings(self.notices)

    def leave_undecided(self, place: str, reason: str) -> None:
        """Make the scan ``partial``, and keep the earlier records under ``place``."""
        self.undecided.setdefault(os.fspath(place), str(reason))

    def mark_unsettled(self) -> None:
        """Say that the disk changed under the scan, so another look may find more."""
        self.unsettled = True

    def write_after_commit(self, path: str, contents: bytes | None) -> None:
        """Have a cache file written, or for ``None`` removed, only if this scan is committed."""
        self.pending_writes[path] = contents

    # When the answer may be given again without a scan.

    def never_reuse(self) -> None:
        """Say that the answer rests on something that the fingerprint does not cover."""
        self.fingerprint.reliable = False

    def mark_provisional(self) -> None:
        """Say that a program may answer otherwise next time, though no file has changed."""
        self.fingerprint.provisional = True

    def depends_on_workspaces(self, workspaces: tuple[str, ...]) -> None:
        """Say that these decided what might be run, so the answer suits no caller with others."""
        self.fingerprint.workspaces = workspaces

    # Conclusions.

    def once(self, function: Callable[..., T], *arguments: Hashable) -> T:
        """Return ``function(*arguments)``, computed once in this scan."""
        key = (function, arguments)
        if key not in self._computed:
            self._computed[key] = function(*arguments)
        result: T = self._computed[key]
        return result

    def shared(self, function: Callable[..., T], *arguments: Hashable, context: object) -> T:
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

    def forget_conclusions(self) -> None:
        """Keep what the disk said, but not what was inferred while some of it was silent."""
        for conclusions in (self.undecided, self.notices, self._resolved, self._computed):
            conclusions.clear()
        self._by_context, self._latest = [], (None, {})
        self.calls.skipped_places.clear()

    # When the disk changes under the scan.

    def was_disturbed(self, folder: str, *, look: bool = False) -> bool:
        """Whether something in this real folder vanished while it was being read.

        An absence alone gives no sign of that. So before making much of one, ``look`` again.
        """
        if look:
            try:
                self.calls.make(os.lstat, folder)
            except OSError as error:
                self._note_if_vanished(folder, error)
        return folder in self._renames.disturbed

    def may_have_missed(self) -> bool:
        """Whether a rename may have hidden something from the pass that has just ended."""
        worth_repeating, doubted = self._renames.review(self._listings, self.calls)
        for folder in sorted(doubted):
            self.leave_undecided(folder, f"{folder} changed while it was being searched")
        return worth_repeating or not self._renames.disturbed.isdisjoint(self.undecided)

    def _note_if_vanished(self, real: str, error: OSError) -> None:
        if isinstance(error, FileNotFoundError | NotADirectoryError):
            self._renames.saw_vanish(real)
            self.never_reuse()

    # Programs, and calls of one's own.

    @property
    def runs_programs(self) -> bool:
        return self._runner is not None

    def run_no_programs(self) -> None:
        self._runner = None

    def run(
        self,
        command: Sequence[str],
        variables: Mapping[str, str],
        mark: bytes,
        time_limit: float,
        if_silent: Callable[[float], None] = lambda waited: None,
    ) -> bytes:
        """What the program prints after ``mark``, on that line. It is started once in a scan.

        This does not wait. It raises ``TimeoutError`` until the program has answered, which
        brings a further pass. Any other ``OSError`` says what the program did instead.
        If it has done nothing when the scan ends, ``if_silent`` is told how long it was given.
        """
        runner, calls, program, key = self._runner, self.calls, command[0], tuple(command)
        assert runner is not None

        def work() -> bytes:
            began = time.monotonic()
            self._silent_programs[key] = lambda: if_silent(
                min(time.monotonic() - began, time_limit)
            )
            try:
                line = runner(
                    command,
                    variables,
                    mark=mark,
                    time_limit=time_limit,
                    cancelled=lambda: calls.cancelled,
                )
            except OSError as error:
                if not isinstance(error, TimeoutError):
                    del self._silent_programs[key]
                raise
            del self._silent_programs[key]
            self.run_times[program] = time.monotonic() - began
            return line

        line = calls.in_background((key, program), work)
        if line is None:
            raise TimeoutError
        return line

    def give_up_on_programs(self) -> None:
        """For whoever runs the scan, after its last pass."""
        for report_silence in list(self._silent_programs.values()):
            report_silence()

    def call(self, operation: Callable[[str], T], path: str) -> T:
        """Return ``operation(path)``, for what no method here reads. Raises ``OSError``.

        It is left behind if it stalls, like any read. But it is made anew each time, and is not
        in the fingerprint. Pass the same function in every pass: a late result is known by it.
        """
        return self.calls.make(operation, path)

    # Paths.

    def real(self, path: str) -> str:
        """``path`` with its links followed as far as they lead, in the disk's own spelling."""
        return self.resolve(path)[0]

    def kind(self, path: str) -> Kind:
        """What ``path`` leads to. ``unknown`` means that the disk would not say."""
        return self.resolve(path)[1]

    def is_file(self, path: str) -> bool:
        return self.resolve(path)[1] == "file"

    def is_folder(self, path: str) -> bool:
        return self.resolve(path)[1] == "folder"

    def is_forbidden(self, path: str) -> bool:
        """Whether ``path`` only looked missing or empty for want of permission."""
        real = self.real(path)
        return any(is_within(real, each) for each in self._forbidden)

    @property
    def forbidden(self) -> frozenset[str]:
        """The files and folders whose permissions have kept something from this scan."""
        # If even a path's status is refused, the fault is its folder's.
        return frozenset(
            os.path.dirname(path) if self._kinds.get(path) == "missing" else path
            for path in self._forbidden
        )

    @property
    def has_gaps(self) -> bool:
        """Whether some place could not be read, so that what was not found may yet exist."""
        return bool(self._forbidden or self.calls.skipped_places or self.undecided)

    def own_kind(self, path: str) -> Kind:
        """Like ``kind``, but a link at the end of ``path`` is a ``link``."""
        folder, name = os.path.split(path)
        real_folder, kind = self.resolve(folder)
        if kind != "folder":
            return "unknown" if kind == "unknown" else "missing"
        return self._kind_in(real_folder, name, os.path.join(real_folder, name))

    def link_target(self, path: str) -> str | None:
        """Where a link points, one step only, as an absolute path."""
        if self.own_kind(path) != "link":
            return None
        folder, name = os.path.split(path)
        real_folder = self.real(folder)
        target = self._read_link(os.path.join(real_folder, name))
        return None if target is None else os.path.join(real_folder, target)

    def link_chain(self, path: str) -> list[str]:
        """``path``, and each path that a link at its end leads to in turn."""
        chain = [path]
        while len(chain) <= MAX_LINKS and (target := self.link_target(chain[-1])):
            chain.append(target)
        return chain

    def status(self, path: str) -> os.stat_result | None:
        real, kind = self.resolve(path)
        if kind in ("missing", "unknown"):
            return None
        if real not in self._statuses:
            try:
                self._statuses[real] = self.calls.make(os.lstat, real)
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
        return 0 if kind in ("missing", "unknown") else self.once(self._read_mode, real)

    def _read_mode(self, real: str) -> int:
        try:
            status = self.calls.make(os.lstat, real)
        except OSError as error:
            self._note_failure(real, error)
            self._note_if_vanished(real, error)
            return 0
        self.fingerprint.saw_mode(real, status)
        return status.st_mode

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
                status, listing = self._read(operation, real)
                self._listings[real] = listing
                self._renames.saw_folder(real, status)
        return listing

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

    def text(self, path: str, limit: int = MAX_FILE_SIZE, *, keep: bool = True) -> str | None:
        """A file's text, or ``None`` if it is absent, odd, unreadable or (with a notice) huge."""
        try:
            return decode_text(self.read_bytes(path, limit, keep=keep))
        except OSError as error:
            if error.errno == errno.EFBIG:
                self.notice("too-large", f"ignored {path}: {error.strerror}", path)
            return None

    def refuses_length(self, path: str) -> bool:
        """Whether ``path`` is longer than any that can exist. If so, the user is told."""
        if len(path) <= MAX_PATH_LENGTH:
            return False
        fault = f"longer than {MAX_PATH_LENGTH} characters"
        self.notice("too-large", f"ignored the path {path[:160]}...: {fault}")
        return True

    # Following links.

    def resolve(self, path: str, links_left: int = MAX_LINKS) -> tuple[str, Kind]:
        """``real`` and ``kind`` together."""
        if self.calls.cancelled:
            self.checkpoint()
        known = self._resolved.get(path)
        if known is not None:
            return known
        if _WINDOWS:
            known = self._resolve_on_windows(path)
        else:
            folder, _, name = path.rpartition("/")
            listing = self._listings.get(folder)
            if listing is not None:  # then the folder is real: by far the commonest case
                kind = listing.get(name)
                if kind is not None and kind != "link":
                    return path, kind
                parent: tuple[str, Kind] = (folder, "folder")
            elif path == "/":
                return path, "folder"
            elif not path.startswith("/"):
                raise ValueError(f"the reader needs an absolute path, not {path!r}")
            elif links_left == MAX_LINKS and self.refuses_length(path):
                return path, "missing"
            else:
                parent = self._resolved.get(folder) or self._resolve_folder(folder, links_left)
            known = self._step(parent, name, links_left)
        # Near a loop, the answer depends on how many links came before.
        if links_left == MAX_LINKS or known[1] != "other":
            self._resolved[path] = known
        return known

    def _resolve_folder(self, folder: str, links_left: int) -> tuple[str, Kind]:
        # Most often a folder just above it is known, so the search starts from there.
        spelled = folder
        while spelled and spelled not in self._resolved:
            spelled = spelled.rpartition("/")[0]
        known: tuple[str, Kind] = self._resolved.get(spelled, ("/", "folder"))
        # A loop rather than recursion, since a link may hold thousands of names.
        for name in folder[len(spelled) :].split("/")[1:]:
            spelled += "/" + name
            known = self._resolved.get(spelled) or self._step(known, name, links_left)
            # Not each spelling on the way, since "a/../a/.." has thousands.
            if known[1] == "folder" and spelled in (known[0], folder):
                self._resolved[spelled] = known
        return known

    def _step(self, parent: tuple[str, Kind], name: str, links_left: int) -> tuple[str, Kind]:
        folder, folder_kind = parent
        if name in ("", ".", ".."):
            if folder_kind == "file":
                return f"{folder}/{name}", "missing"
            return (os.path.dirname(folder), folder_kind) if name == ".." else parent
        path = f"{folder}/{name}" if folder != "/" else "/" + name
        if folder_kind != "folder":
            return path, "missing" if folder_kind == "file" else folder_kind
        kind = self._kind_in(folder, name, path)
        if kind not in ("missing", "unknown"):
            try:
                path = path.removesuffix(name) + self._spellings.as_listed(folder, name, path)
            except OSError as error:
                if self._note_failure(folder, error) == "unknown":
                    return path, "unknown"
        if kind != "link":
            return path, kind
        if not links_left:
            return path, "other"
        target = self._read_link(path)
        if target is None:
            return path, "unknown"
        return self.resolve(target if target[0] == "/" else f"{folder}/{target}", links_left - 1)

    def _resolve_on_windows(self, path: str) -> tuple[str, Kind]:
        # Only the system knows junctions, substituted drives and a name's true case.
        self.never_reuse()
        try:
            real = self.calls.make(os.path.realpath, path)
        except OSError as error:
            return path, self._note_failure(path, error)
        return real, self._kind_in(*os.path.split(real), real)

    def _kind_in(self, folder: str, name: str, path: str) -> Kind:
        listing = self._listings.get(folder)
        if listing is not None:
            if name in listing:
                return listing[name]
            # Windows also has short names, which no listing shows.
            if not (_WINDOWS or self._spellings.may_mean_another(folder, name)):
                return "missing"
        if path in self._kinds:
            return self._kinds[path]
        try:
            status = self.calls.make(os.lstat, path)
        except OSError as error:
            if (kind := self._note_failure(path, error)) == "unknown":
                return kind
            self.fingerprint.saw_error(path, error)
        else:
            self._spellings.saw(path, status)
            if (kind := syscalls.kind_of(status)) == "link":
                self.fingerprint.saw_contents(path, status)
            else:
                self.fingerprint.saw_mode(path, status)
        self._kinds[path] = kind
        return kind

    def _read_link(self, path: str) -> str | None:
        # A link cannot be edited, so its folder's listing or its own status covers it.
        if path not in self._links:
            try:
                self._links[path] = self.calls.make(os.readlink, path)
            except OSError as error:
                self._note_failure(path, error)
                self._note_if_vanished(path, error)
                self.never_reuse()
                return None
        return self._links[path]

    # Reading, and what a failure means.

    def _require(self, path: str, wanted: Kind) -> str:
        real, kind = self.resolve(path)
        if kind == wanted:
            return real
        if kind == "missing":
            raise FileNotFoundError(errno.ENOENT, "does not exist", path)
        if kind == "unknown":
            raise Unanswered(real)
        what = "regular file" if wanted == "file" else wanted
        raise OSError(errno.EINVAL, f"not a {what}", path)

    def _read(
        self, operation: Callable[[str], tuple[os.stat_result, T]], real: str
    ) -> tuple[os.stat_result, T]:
        if self._refusals and (operation, real) in self._refusals:
            raise self._refusals[operation, real]
        try:
            result = self.calls.make(operation, real)
        except OSError as error:
            if self._note_failure(real, error) != "unknown":
                self._refusals[operation, real] = error
                self._note_if_vanished(real, error)
                # Its status shows when the fault is mended; one that just vanished has none.
                if self.status(real) is None:
                    self.never_reuse()
            raise
        self.fingerprint.saw_contents(real, result[0])
        return result

    def _note_failure(self, path: str, error: OSError) -> Kind:
        if isinstance(error, PermissionError):
            self._forbidden.add(path)
        if error.errno in _DEFINITE_ERRORS:
            return "missing"
        if not isinstance(error, Unanswered):
            self.never_reuse()
            self.leave_undecided(path, f"could not read {path}: {error.strerror}")
        return "unknown"
