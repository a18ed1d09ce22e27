"""Where a path leads: its links followed, and each name spelt as the disk lists it.

Links are followed a name at a time, and not by the system. So when a call stalls, the real path
that it waits on is known, and only what lies behind that path is lost.

On a disk that ignores case, one file has many spellings. That is the rule on macOS, and on Linux it
is true of exFAT, of shares and of WSL's Windows drives. Paths are compared as text everywhere: to
merge records, to distrust a workspace, to protect a home from removal. That is sound only because
each real path has one spelling. On Windows the system sees to that.
"""

import errno
import os
import sys
import unicodedata
from collections.abc import Collection, Mapping

from pyroost.locators.disk import syscalls
from pyroost.locators.disk.calls import Cancelled, PathBlocked
from pyroost.locators.disk.fingerprint import Fingerprint, Renames
from pyroost.locators.disk.overlap import Reads
from pyroost.locators.disk.syscalls import MAX_LINKS, MAX_PATH_LENGTH, Kind, Listing
from pyroost.locators.model.notices import ScanNotes
from pyroost.locators.model.record import is_within

# These say something about the path. Any other error says that we could not find out.
_DEFINITE_ERRORS = frozenset(
    {
        *(errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.ELOOP, errno.ENAMETOOLONG),
        *(errno.EACCES, errno.EPERM, errno.EFBIG, errno.EINVAL, errno.ENXIO),
    }
)
_WINDOWS = sys.platform == "win32"
# APFS matches a composed accent with a decomposed one, even where it does not ignore case.
_ALWAYS_LOOK = sys.platform == "darwin"


class PathResolver:
    """Tells where paths lead during one scan, and why some could not be followed.

    ``Reader`` extends it with the contents of files and folders. They are one object, since a
    folder that has been listed answers for all its names, and this is discovery's hottest path.
    """

    def __init__(self, reads: Reads) -> None:
        self.reads = reads
        self.calls = reads.calls
        self.notes = ScanNotes()
        self.start_afresh()

    def start_afresh(self) -> None:
        """Forget all that was read. For whoever runs the scan, between two passes."""
        self.fingerprint = Fingerprint()
        self._renames = Renames()
        # What the disk said, by real path. It lasts through all the passes of the scan.
        self._listings: dict[str, Listing] = {}
        self._spellings = _Spellings(self.reads, self._listings)
        self._kinds: dict[str, Kind] = {}
        self._links: dict[str, str] = {}
        self._forbidden: set[str] = set()
        self.forget_conclusions()

    def forget_conclusions(self) -> None:
        """Keep what the disk said, but not what was inferred while some path was blocked."""
        self._resolved: dict[str, tuple[str, Kind]] = {}
        self.notes.clear()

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

    # What could not be reached.

    @property
    def blocked_paths(self) -> frozenset[str]:
        """The paths that this pass went round, because they had not answered."""
        return frozenset(self.calls.skipped_places)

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
        return bool(self._forbidden or self.calls.skipped_places or self.notes.undecided)

    def refuses_length(self, path: str) -> bool:
        """Whether ``path`` is longer than any that can exist. If so, the user is told."""
        if len(path) <= MAX_PATH_LENGTH:
            return False
        fault = f"longer than {MAX_PATH_LENGTH} characters"
        self.notes.notice("too-large", f"ignored the path {path[:160]}...: {fault}")
        return True

    # When the disk changes under the scan.

    def never_reuse(self) -> None:
        """Say that the answer rests on something that the fingerprint does not cover."""
        self.fingerprint.reliable = False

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

    # Following links.

    def resolve(self, path: str, links_left: int = MAX_LINKS) -> tuple[str, Kind]:
        """``real`` and ``kind`` together."""
        if self.calls.cancelled:
            raise Cancelled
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
            real = self.reads.get(os.path.realpath, path)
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
            status = self.reads.get(os.lstat, path)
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
                self._links[path] = self.reads.get(os.readlink, path)
            except OSError as error:
                self._note_failure(path, error)
                self._note_if_vanished(path, error)
                self.never_reuse()
                return None
        return self._links[path]

    # What a failure means.

    def _note_failure(self, path: str, error: OSError) -> Kind:
        if isinstance(error, PermissionError):
            self._forbidden.add(path)
        if error.errno in _DEFINITE_ERRORS:
            return "missing"
        if not isinstance(error, PathBlocked):
            self.never_reuse()
            self.notes.leave_undecided(path, f"could not read {path}: {error.strerror}")
        return "unknown"

    def _note_if_vanished(self, real: str, error: OSError) -> None:
        if isinstance(error, FileNotFoundError | NotADirectoryError):
            self._renames.saw_vanish(real)
            self.never_reuse()


class _Spellings:
    """Finds how the disk itself spells a name, for one scan. Folders are real paths."""

    def __init__(self, reads: Reads, listings: Mapping[str, Collection[str]]) -> None:
        self._reads = reads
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
                names = frozenset(self._reads.get(os.listdir, folder))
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
                self._reads.get(os.lstat, path.removesuffix(name) + name.swapcase())
                self._is_exact[folder] = False
            except (FileNotFoundError, NotADirectoryError):
                self._is_exact[folder] = True
        return self._is_exact[folder]

    def _index(self, folder: str, names: Collection[str]) -> dict[str, str]:
        if folder not in self._by_folded:
            fold = str.lower if "".join(names).isascii() else folded
            self._by_folded[folder] = dict(zip(map(fold, names), names, strict=True))
        return self._by_folded[folder]


def folded(name: str) -> str:
    """What all the spellings of a name have in common."""
    if name.isascii():
        return name.lower()
    return unicodedata.normalize("NFD", name).casefold()
