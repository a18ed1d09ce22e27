"""JOINED

Everything that a locator may know about its caller.

A daemon serves many callers, so locators read nothing of their own process: no
``os.environ``, no ``expanduser``, no current directory. It all arrives here.

Where pyroost keeps what, unlike its cache, cannot be made again. Light: the hook imports it.

The folders and programs that many tools look for in the same way.

The variables that pyroost sets for its own later commands to read.
"""

import os
import stat
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Literal

from msgspec import Struct

from pyroost.locators.disk.reader import Reader, active_reader
from pyroost.locators.disk.syscalls import MAX_PATH_LENGTH
from pyroost.locators.model.record import Environment, Tool

DEFAULT_DEPTH = 4
MAX_DEPTH = 64
DEFAULT_TRASH_DAYS = 30

Run = Literal["never", "known", "trusted", "any"]
"""What may be run to learn what it is.

never    nothing at all
known    only Pythons on PATH or in the system's folders: for what a workspace points to
trusted  anything outside the workspaces
any      even a workspace's own, because the user named it
"""


class Context(Struct, frozen=True, kw_only=True):
    """A caller's home, PATH, variables and settings, and the way to the disk."""

    home: str
    path: tuple[str, ...] = ()
    """The absolute entries of PATH, in order."""
    variables: dict[str, str] = {}
    has_all_variables: bool = False
    """If not, one that ``variables`` lacks may still be set, unless a locator declares it."""
    workspaces: tuple[str, ...] = ()
    search_paths: tuple[str, ...] = ()
    """Further folders or patterns that are, or hold, environments."""
    depth: int = DEFAULT_DEPTH
    executables: dict[str, str] = {}
    """Where the user says a tool is, by the tool's name."""
    cache_dir: str | None = None
    platform: str = sys.platform
    machine: str = ""
    root: str = ""
    """Put before system-wide paths such as ``/usr/bin``, so that a test can supply them."""
    start: str | None = None
    """While an environment is being chosen, the real folder that was asked about."""
    roots: tuple[str, ...] = ()
    """Where the settings say that projects are. A scan has them among its workspaces too.

    An errand does not, so that a question about one project never waits for all the others.
    """
    distrusted: tuple[str, ...] = ()
    """The real folders that the roots stand for, so that trust is decided without asking them."""
    retry_unresponsive: bool = False
    """Wait again for an interpreter that is remembered not to answer."""
    trash_days: int = DEFAULT_TRASH_DAYS

    @property
    def searched(self) -> tuple[str, ...]:
        """The workspaces, and then the roots."""
        return tuple(dict.fromkeys((*self.workspaces, *self.roots)))

    @property
    def disk(self) -> Reader:
        """The reader of the scan in progress. Every call on it notices cancellation."""
        try:
            return active_reader.get()
        except LookupError:
            raise RuntimeError("context.disk can be used only by the thread that scans") from None

    @property
    def windows(self) -> bool:
        return self.platform == "win32"

    @property
    def macos(self) -> bool:
        return self.platform == "darwin"

    def variable(self, name: str) -> str | None:
        """A variable's value. Empty counts as unset."""
        return self.variables.get(name) or None

    def expand(self, path: str, base: str | None = None) -> str | None:
        """Make ``path`` absolute, expanding ``~``. Without ``base``, a relative one is None."""
        if "\0" in path:
            return None
        if len(path) > MAX_PATH_LENGTH:
            if reader := active_reader.get(None):
                reader.refuses_length(os.path.join(base or "", path))
            return None
        if path == "~" or path.startswith(("~/", "~" + os.sep)):
            path = self.home + path[1:]
        if not os.path.isabs(path):
            if base is None:
                return None
            path = os.path.join(base, path)
        # Dropping ".." by spelling would be wrong after a link.
        return path if ".." in path and not self.windows else os.path.normpath(path)

    def variable_path(self, name: str) -> str | None:
        """The absolute path that a variable holds. The user is told if it holds another."""
        value = self.variable(name)
        path = self.expand(value) if value else None
        if value and path is None and (reader := active_reader.get(None)):
            cause = f"{value[:160]!r} is not an absolute path"
            reader.notice("setting-not-followed", f"could not follow {name}: {cause}")
        return path

    def in_home(self, *parts: str) -> str:
        return os.path.join(self.home, *parts)

    def identify(self, path: str | os.PathLike[str]) -> Environment | None:
        """Describe an interpreter or environment folder from its files, running nothing."""
        return self.disk.tools.identify(os.fspath(path), self, run="never")


def state_folder_in(home: str, platform: str, path_in: Callable[[str], str | None]) -> str:
    """``path_in`` gives the absolute path that a variable holds, if it holds one."""
    if named := path_in("PYROOST_STATE_DIR"):
        return named
    if xdg_state := path_in("XDG_STATE_HOME"):
        return os.path.join(xdg_state, "pyroost")
    if platform == "win32":
        local = path_in("LOCALAPPDATA") or os.path.join(home, "AppData", "Local")
        return os.path.join(local, "pyroost", "State")
    if platform == "darwin":
        return os.path.join(home, "Library", "Application Support", "pyroost", "State")
    return os.path.join(home, ".local", "state", "pyroost")


COMMON_VARIABLES = (
    *("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "APPDATA", "LOCALAPPDATA"),
    *("VIRTUAL_ENV", "CONDA_PREFIX", "PYROOST_STATE_DIR", "XDG_STATE_HOME"),
    *("JUPYTER_DATA_DIR", "JUPYTER_PATH", "PROGRAMDATA"),
)


def xdg_data(context: Context) -> str:
    return context.variable_path("XDG_DATA_HOME") or context.in_home(".local", "share")


def xdg_cache(context: Context) -> str:
    return context.variable_path("XDG_CACHE_HOME") or context.in_home(".cache")


def xdg_config(context: Context) -> str:
    return context.variable_path("XDG_CONFIG_HOME") or context.in_home(".config")


def local_app_data(context: Context) -> str:
    return context.variable_path("LOCALAPPDATA") or context.in_home("AppData", "Local")


def roaming_app_data(context: Context) -> str:
    return context.variable_path("APPDATA") or context.in_home("AppData", "Roaming")


def program_data(context: Context) -> str:
    """Where Windows keeps the settings of all users."""
    usual = os.path.join(context.root or "C:\\", "ProgramData")
    return context.variable_path("PROGRAMDATA") or usual


def user_data(context: Context) -> str:
    """Where the platformdirs library puts data. It honours the XDG variables on macOS too."""
    if context.macos and not context.variable_path("XDG_DATA_HOME"):
        return context.in_home("Library", "Application Support")
    return local_app_data(context) if context.windows else xdg_data(context)


def user_cache(context: Context) -> str:
    if context.macos and not context.variable_path("XDG_CACHE_HOME"):
        return context.in_home("Library", "Caches")
    return local_app_data(context) if context.windows else xdg_cache(context)


def user_config(context: Context) -> str:
    if context.macos and not context.variable_path("XDG_CONFIG_HOME"):
        return context.in_home("Library", "Application Support")
    return local_app_data(context) if context.windows else xdg_config(context)


def state_folder(context: Context) -> str:
    """Where pyroost keeps what, unlike its cache, cannot be made again."""
    return state_folder_in(context.home, context.platform, context.variable_path)


def spare_folder(state: str) -> str | None:
    """The folder in memory that stands in for a state folder while that one's disk is full."""
    if sys.platform != "linux":
        return None
    return f"/dev/shm/pyroost-{os.geteuid()}-{zlib.crc32(os.fsencode(state)):08x}"


def is_private_folder(path: str) -> bool:
    """Whether it is this user's alone. Anyone can make a folder where the spare one lies."""
    try:
        status = os.lstat(path)
    except OSError:
        return False
    is_own = sys.platform == "win32" or status.st_uid == os.geteuid()
    return is_own and stat.S_ISDIR(status.st_mode) and not status.st_mode & 0o077


def state_folders(context: Context) -> list[str]:
    """The real folders that hold the state: the spare one, if it is in use, and the usual one."""
    state = state_folder(context)
    spare = spare_folder(state)
    in_use = spare and context.disk.is_folder(spare) and is_private_folder(spare)
    return [*([spare] if spare and in_use else []), context.disk.real(state)]


def real_folders(folders: Iterable[str | None], context: Context) -> frozenset[str]:
    """The real paths of these folders, to compare with a layout's ``parent``."""
    return frozenset(context.disk.real(folder) for folder in folders if folder)


def upwards(folder: str) -> Iterator[str]:
    """``folder``, then each folder above it."""
    while True:
        yield folder
        folder, name = os.path.split(folder)
        if not name:
            return


def find_tool(name: str, context: Context, *usual_folders: str) -> Tool:
    """The tool as configured, else on PATH, else in one of its usual folders."""
    return context.disk.shared(_find_tool, name, usual_folders, context=context)


def _find_tool(name: str, usual_folders: tuple[str, ...], context: Context) -> Tool:
    suffixes = (".exe", ".bat", ".cmd") if context.windows else ("",)
    folders = (*context.path, *usual_folders, context.in_home(".local", "bin"))
    candidates: Iterable[str] = (os.path.join(f, name + s) for f in folders for s in suffixes)
    if configured := context.executables.get(name):
        candidates = [configured, *candidates]
        if context.disk.kind(configured) == "missing":
            message = f"the settings say that {name} is {configured}, which was not found"
            context.disk.notice("setting-not-followed", message, configured)
    return Tool(name, next(filter(context.disk.is_file, candidates), None))


PROBING = "PYROOST_PROBING"
"""Set for a probed program, so that a wrapper which calls pyroost starts no probe in turn."""
IN_WRAPPER = "PYROOST_IN_WRAPPER"
"""Names the wrapper that ``run`` went through, so that one which calls ``run`` does not loop."""
HOOK_LAYER = "_PYROOST_HOOK_LAYER"
"""Holds what the shell hook has changed, so that it can be undone."""
