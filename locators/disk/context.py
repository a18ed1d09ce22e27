"""Everything that a locator may know about its caller.

A daemon serves many callers, so locators read nothing of their own process: no
``os.environ``, no ``expanduser``, no current directory. It all arrives here.
"""

import os
import sys
from collections.abc import Callable, Hashable
from typing import Literal, TypeVar

from msgspec import Struct

from pyroost.locators.disk.reader import Reader, active_reader
from pyroost.locators.disk.syscalls import MAX_PATH_LENGTH
from pyroost.locators.model.record import Environment

T = TypeVar("T")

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

# Variables that pyroost sets for its own later commands to read.
PROBING = "PYROOST_PROBING"
"""Set for a probed program, so that a wrapper which calls pyroost starts no probe in turn."""
IN_WRAPPER = "PYROOST_IN_WRAPPER"
"""Names the wrapper that ``run`` went through, so that one which calls ``run`` does not loop."""
HOOK_LAYER = "_PYROOST_HOOK_LAYER"
"""Holds what the shell hook has changed, so that it can be undone."""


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
            reader.notes.notice("setting-not-followed", f"could not follow {name}: {cause}")
        return path

    def cached(self, function: Callable[..., T], *arguments: Hashable) -> T:
        """Return ``function(*arguments, self)``, computed once in a scan for all equal contexts."""
        return active_reader.get().memo.per_context(function, arguments, self)

    def per_caller(self, function: Callable[..., T], *arguments: Hashable) -> T:
        """Like ``cached``, for a small answer that is drawn from PATH or the workspaces.

        Callers for whom it is equal can then share what rests on it, though those differ.
        """
        ask = active_reader.get().ask_caller
        answer: T = ask((function, arguments), self) if ask else self.cached(function, *arguments)
        return answer

    def in_home(self, *parts: str) -> str:
        return os.path.join(self.home, *parts)

    def identify(self, path: str | os.PathLike[str]) -> Environment | None:
        """Describe an interpreter or environment folder from its files, running nothing."""
        return self.disk.tools.identify(os.fspath(path), self, run="never")
