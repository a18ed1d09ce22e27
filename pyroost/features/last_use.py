"""When an environment was last used, from traces that using leaves and looking does not.

Finders read ``pyvenv.cfg``, list ``bin`` and follow its links, so those say nothing. These do:

installing  changes ``site-packages`` or ``conda-meta``
starting    reads every ``.pth`` file, and lists ``site-packages``
running     one of its programs reads that program, and the libraries that it needs
importing   reads a module's bytecode, even from another Python by way of ``PYTHONPATH``

A tool that walks the whole tree lists ``site-packages`` too, but gives itself away by listing
a folder beside it that Python never does. Its listing may hide a start, so it counts if
``pyvenv.cfg``, or else the interpreter, was read as well.

Where a trace is in doubt it counts, since people delete by this date. Under Linux's usual
``relatime``, an access time moves at most once a day.
"""

import os
import stat
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress

from msgspec import Struct

from pyroost.locators.disk.context import Context
from pyroost.locators.disk.mounts import file_system_of
from pyroost.locators.disk.sizes import Reading, Statuses, read_folder
from pyroost.locators.layouts.interpreters import is_python_name
from pyroost.locators.layouts.launchers import sample_script
from pyroost.locators.layouts.pyvenv import CONFIG
from pyroost.locators.model.record import Environment, is_within
from pyroost.locators.packages.site_folders import own_folders

PRECISION = 86400
"""Seconds by which a use may be later than its trace."""

# Whatever its flags say, overlayfs moves no access time in a lower layer, and a network's
# client reads from its cache without telling the server.
_KEEP_ACCESS_TIMES = frozenset(
    {"bcachefs", "btrfs", "ext2", "ext3", "ext4", "f2fs", "jfs", "tmpfs", "xfs", "zfs"}
)
_LEVELS = 3
"""Of packages, as in ``google.cloud.storage``, where only the last has an ``__init__``."""
_NEVER = -1.0
_MAKING = 60.0
"""Seconds within which the tool that made an environment has run it, to see what it got."""
_ONE_WALK = 30.0
"""Seconds within which a walk gets from a folder to its neighbours, even on a slow disk."""
_ONE_PATTERN = 0.005
"""Seconds: less than Python takes to start, and more than it takes to match ``lib/*/``."""


def last_uses(context: Context, records: tuple[Environment, ...]) -> list[float | None]:
    """The errand: ``last_use`` of each. What it reads cannot vouch for that, so never cache it."""
    return [None if context.disk.out_of_time else last_use(r, context) for r in records]


def last_use(record: Environment, context: Context) -> float | None:
    """When it was last used, in seconds since the epoch. ``None`` if the disk cannot tell."""
    readings: dict[str, Reading] = {}
    trail = begin_trail(record, context, readings)
    return trail.follow(context, readings) if trail else None


def begin_trail(
    record: Environment, context: Context, readings: dict[str, Reading]
) -> "Trail | None":
    """All the traces but those of importing. ``None`` if the disk cannot tell.

    The folders that this reads are left in ``readings``, so that a walk need not read them again.
    """
    with suppress(OSError):  # the trace that could not be read might be the latest
        if record.prefix and context.disk.call(keeps_access_times, record.prefix):
            traces = _Traces(record.prefix, record, context, readings)
            sites = traces.sites()
            return _trail_from(max(traces.times(sites), default=_NEVER), sites, context)
    return None


def seen_in_use_since(moment: float, record: Environment, context: Context) -> bool:
    """Whether a trace shows a use since then, other than by the tool that was making it.

    A trace counts on any file system of Linux, but on some a use leaves none.
    """
    if record.prefix is None or sys.platform != "linux":
        return False
    traces = _Traces(record.prefix, record, context, {})
    try:
        moment = max(moment, max(traces.made(), default=0) + _MAKING)
        sites = traces.sites()
    except OSError:
        return False
    with suppress(OSError):  # a folder that cannot be read takes away no other trace
        if any(each > moment for each in traces.times(sites)):
            return True
    trail = _trail_from(_NEVER, sites, context)
    trail.follow(context, {})
    return trail.latest > moment


class Trail(Struct):
    """The latest trace so far, and the real folders that may still tell of an import.

    Every import begins with a top-level module, and reads its bytecode, or else its own file.
    There may be thousands of such folders, so a walk that reads them anyway shows them to ``see``.
    """

    latest: float
    packages: dict[str, int] = {}
    """Each with the levels below it, which count unless it has an ``__init__``."""
    bytecode: dict[str, tuple[str, dict[str, float]]] = {}
    """Each ``__pycache__``, with how the names that count begin, and the sources' own times."""

    def see(self, folder: str, held: Statuses, context: Context) -> None:
        if folder in self.packages:
            self._see_package(folder, held, self.packages.pop(folder), context)
        if folder in self.bytecode:
            start, sources = self.bytecode.pop(folder)
            compiled = {name: s.st_atime for name, s in held.items() if name.startswith(start)}
            stems = {name.partition(".")[0] for name in compiled}
            plain = (at for name, at in sources.items() if name.removesuffix(".py") not in stems)
            self.latest = max([self.latest, *compiled.values(), *plain])

    def split_off(self, folders: Iterable[str]) -> "Trail":
        """Leave these folders to another trail. The later of the two is then the answer."""
        other = Trail(self.latest)
        for folder in folders:
            if folder in self.packages:
                other.packages[folder] = self.packages.pop(folder)
            if folder in self.bytecode:
                other.bytecode[folder] = self.bytecode.pop(folder)
        return other

    def follow(self, context: Context, readings: dict[str, Reading]) -> float | None:
        """Read the folders that it has not been shown, and give the last use."""
        try:
            while folder := next(reversed(self.bytecode or self.packages), None):
                _, held = readings.get(folder) or context.disk.call(read_folder, folder)
                self.see(folder, held, context)
        except OSError:
            return None
        return None if self.latest == _NEVER else min(self.latest, time.time())

    def _see_package(self, folder: str, held: Statuses, levels: int, context: Context) -> None:
        start = "__init__."
        modules = {name: held[name] for name in held if name.startswith(start)}
        if levels == _LEVELS or (levels and not modules):
            start, modules = "", held
            for name in filter(str.isidentifier, held):
                if name != "__pycache__" and (package := _subfolder(folder, name, held, context)):
                    self.packages[package] = max(levels - 1, self.packages.get(package, 0))
        sources = {
            name: status.st_atime
            for name, status in modules.items()
            if status.st_atime > self.latest  # which few are, so it is asked first
            if status.st_nlink == 1 and name.endswith((".py", ".so"))
        }
        if "__pycache__" in held and (cache := _subfolder(folder, "__pycache__", held, context)):
            self.bytecode[cache] = start, sources
        elif sources:
            self.latest = max(sources.values())


def _trail_from(latest: float, sites: Iterable[str], context: Context) -> Trail:
    return Trail(latest, dict.fromkeys(map(context.disk.real, sites), _LEVELS))


def _subfolder(folder: str, name: str, held: Statuses, context: Context) -> str | None:
    """Its real path. There are thousands, so the disk is asked only about a link."""
    mode, path = held[name].st_mode, folder + os.sep + name
    if stat.S_ISLNK(mode):
        real, kind = context.disk.resolve(path)
        return real if kind in ("folder", "unknown") else None
    return path if stat.S_ISDIR(mode) else None


def keeps_access_times(path: str) -> bool:
    """Whether reading under this real path is sure to leave a trace.

    Elsewhere than on Linux access times are off by default, or our own reading would move them.
    """
    if sys.platform != "linux" or file_system_of(path) not in _KEEP_ACCESS_TIMES:
        return False
    return not os.statvfs(path).f_flag & (os.ST_NOATIME | os.ST_RDONLY)


def _keeps_them_for_folders(path: str) -> bool:
    return sys.platform == "linux" and not os.statvfs(path).f_flag & os.ST_NODIRATIME


def _is_read_quietly(status: os.stat_result) -> bool:
    """Only an owner can read without a trace."""
    return sys.platform == "linux" and os.geteuid() in (0, status.st_uid)


class _Traces:
    """The times at which one environment is known to have been used. Raises ``OSError``."""

    def __init__(
        self, prefix: str, record: Environment, context: Context, readings: dict[str, Reading]
    ) -> None:
        self._readings = readings
        self._prefix = prefix
        self._record = record
        self._context = context

    def sites(self) -> Statuses:
        """Of the folders of its packages, by path."""
        own = own_folders(self._record, self._context)
        return {folder: status for folder in own if (status := self._status(folder))}

    def times(self, sites: Statuses) -> Iterator[float]:
        """All but those of importing."""
        yield from self.made()
        yield from (status.st_mtime for status in sites.values())
        yield from (status.st_atime for status in self._reads(sites))

    def made(self) -> Iterator[float]:
        """When it was made, or conda last changed it."""
        for name in (CONFIG, "conda-meta"):
            if status := self._status(self._prefix, name):
                yield status.st_mtime

    def _reads(self, sites: Statuses) -> Iterator[os.stat_result]:
        """The files and folders whose access time is that of a use."""
        for folder, status in sites.items():
            if _is_read_quietly(status):
                yield from self._starts(folder, status)
        is_conda = self._status(self._prefix, "conda-meta") is not None
        if is_conda or self._record.base_executable:  # another's bin may be all of /usr/bin
            yield from self._programs("bin")
        if is_conda:
            yield from self._programs("sbin")
            yield from self._libraries()

    def _starts(self, folder: str, listed: os.stat_result) -> Iterator[os.stat_result]:
        hooks = [each for name, each in self._within(folder).items() if name.endswith(".pth")]
        # Hard links share one access time, so another environment's start would show here.
        own_hooks = [hook for hook in hooks if hook.st_nlink == 1]
        yield from own_hooks
        is_dated = self._context.disk.call(_keeps_them_for_folders, folder)
        if is_dated and not self._was_walked(folder, listed):
            yield listed
        elif not own_hooks and (read := self._read_at_each_start()):
            # A start moves both, so none has come after the earlier.
            yield listed if is_dated and listed.st_atime < read.st_atime else read

    def _was_walked(self, folder: str, listed: os.stat_result) -> bool:
        library = os.path.dirname(folder)
        # An installation's library is on sys.path, but no import lists a __pycache__.
        unlisted = () if self._record.base_executable else ("encodings", "__pycache__")
        controls = (
            (self._status(library, *unlisted), _ONE_WALK),
            (self._status(os.path.dirname(library)), _ONE_PATTERN),
        )
        return any(c and abs(listed.st_atime - c.st_atime) <= window for c, window in controls)

    def _read_at_each_start(self) -> os.stat_result | None:
        config, executable = self._status(self._prefix, CONFIG), self._record.executable
        return config or (self._own_file(executable) if executable else None)

    def _programs(self, name: str) -> Iterator[os.stat_result]:
        """Such as ruff, or conda's R and psql, which start no Python."""
        folder = os.path.join(self._prefix, name)
        for each in self._within(folder):
            path = os.path.join(folder, each)
            if not (is_python_name(each) or "activate" in each.lower()):
                status = self._own_file(path)
                if status and (_is_read_quietly(status) or not self._is_sample(path)):
                    yield status

    def _is_sample(self, path: str) -> bool:
        """Each listing reads one command. It starts Python, so its runs show among the imports."""
        sample = sample_script(os.path.dirname(path), self._context)
        return sample is not None and sample.path == path

    def _libraries(self) -> Iterator[os.stat_result]:
        """A program elsewhere may load them, as it does CUDA's."""
        for name, status in self._within(os.path.join(self._prefix, "lib")).items():
            # One link is the package cache's. Any more would lend it another environment's use.
            if ".so" in name and stat.S_ISREG(status.st_mode) and status.st_nlink <= 2:
                yield status

    def _own_file(self, path: str) -> os.stat_result | None:
        """The file that ``path`` leads to, if that is in the environment."""
        real, kind = self._context.disk.resolve(path)
        return self._status(real) if kind == "file" and is_within(real, self._prefix) else None

    def _status(self, *parts: str) -> os.stat_result | None:
        try:
            return self._context.disk.call(os.lstat, os.path.join(*parts))
        except (FileNotFoundError, NotADirectoryError):
            return None

    def _within(self, path: str) -> Statuses:
        """What the folder that ``path`` leads to holds. Nothing, if there is no such folder."""
        real, kind = self._context.disk.resolve(path)
        if kind in ("missing", "file", "other"):
            return {}
        if real not in self._readings:
            self._readings[real] = self._context.disk.call(read_folder, real)
        return self._readings[real][1]
