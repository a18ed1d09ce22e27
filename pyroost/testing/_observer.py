"""Notice a manager that reads or writes without its context. This changes the process for good.

It finds mistakes and is no sandbox: C code, and other programs, pass unseen.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from types import FrameType
from typing import Any

_WRITING_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
_WRITING_EVENTS = frozenset(
    f"os.{name}"
    for name in (
        *("chmod", "chown", "link", "mkdir", "remove"),
        *("rename", "rmdir", "symlink", "truncate", "utime"),
    )
)
_READING_EVENTS = frozenset({"os.listdir", "os.scandir"})
_ENVIRONMENT_EVENTS = frozenset({"os.chdir", "os.putenv", "os.unsetenv"})
# Python raises no audit event for these.
_UNAUDITED_READS = ("stat", "lstat", "access", "readlink")


class Observer:
    """Watches every thread but the main one, which is the suite's."""

    def __init__(self, report: Callable[[str, str], None]) -> None:
        self._report = report
        self._thread = threading.local()
        sys.addaudithook(self._audit)
        for name in _UNAUDITED_READS:
            self._spy(os, name, "reads", f"it called os.{name} on {{0!r}}")
        self._spy(os, "getcwd", "environment", "it asked for the current directory")
        self._spy(type(os.environ), "__getitem__", "environment", "it read os.environ[{1!r}]")
        self._spy(type(os.environ), "__iter__", "environment", "it read os.environ")

    @contextmanager
    def looking_away(self) -> Iterator[None]:
        """For what pyroost does on the manager's behalf."""
        before, self._thread.excused = getattr(self._thread, "excused", False), True
        try:
            yield
        finally:
            self._thread.excused = before

    def _is_watched(self) -> bool:
        excused = getattr(self._thread, "excused", False)
        return not excused and threading.get_ident() != threading.main_thread().ident

    def _spy(self, owner: object, name: str, rule: str, message: str) -> None:
        original = getattr(owner, name)

        @wraps(original)
        def spy(*arguments: Any, **options: Any) -> Any:
            if self._is_watched() and not _is_importing():
                self._report(rule, message.format(*arguments, *options.values()))
            return original(*arguments, **options)

        setattr(owner, name, spy)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            if isinstance(arguments[0], int) or arguments[0] == os.devnull:
                return
            writing = bool(arguments[2] & _WRITING_FLAGS)
        elif event in _WRITING_EVENTS or event in _READING_EVENTS:
            writing = event in _WRITING_EVENTS
        else:
            if event in _ENVIRONMENT_EVENTS and self._is_watched() and not _is_importing():
                self._report("environment", f"it called {event} on {arguments[0]!r}")
            return
        if self._is_watched() and (writing or not _is_importing()):
            self._report("writes" if writing else "reads", f"it called {event} on {arguments[0]!r}")


def _is_importing() -> bool:
    """An import has to read files, and many a library reads a variable as it loads."""
    frame: FrameType | None = sys._getframe()
    while frame is not None and "importlib._bootstrap" not in frame.f_code.co_filename:
        frame = frame.f_back
    return frame is not None
