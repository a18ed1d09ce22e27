"""Calls that may never return, and the paths that are blocked because one has not.

One thread runs a scan's logic while another watches (see ``passes``). They meet only in
``in_flight``: whichever removes a call first decides whether it finished or was abandoned.
Everything else here is changed by the watcher between passes, or by the one running pass.
"""

import contextvars
import errno
import os
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any, TypeVar, cast

from pyroost.locators.disk.syscalls import as_meant
from pyroost.locators.model.record import is_within

T = TypeVar("T")
CallKey = tuple[object, str]
"""What is being done, and to which path."""
MAX_BACKGROUND = 64


class Cancelled(BaseException):
    """The scan was told to stop. Let this pass."""


class PathBlocked(OSError):
    """A call was refused, since an earlier one on this path, or above it, has not returned."""

    def __init__(self, place: str) -> None:
        super().__init__(errno.ETIMEDOUT, "no answer", place)


class Calls:
    """Makes one scan's calls, so that a watcher can see which is in flight and give up on it.

    The thread of an abandoned call hands in its result and stops. A later pass that makes the
    same call gets that result. A call on a blocked path is refused without touching the disk.
    """

    def __init__(self, dead: frozenset[str] = frozenset()) -> None:
        self.cancelled = False
        self.closing = False
        """Time is nearly up: long searches should end with what they have."""
        self.satisfied = False
        """Set by a pass whose answer does not need anything that is still outstanding."""
        self.in_flight: list[CallKey] = []
        self.blocked: set[str] = set(dead)
        self.skipped_places: set[str] = set()
        """The blocked paths that the present answer is missing."""
        self.refusals = 0
        self.late_results: dict[CallKey, Any] = {}
        self.background: dict[CallKey, threading.Thread] = {}
        self.events: SimpleQueue[tuple[CallKey, Any] | None] = SimpleQueue()
        """Late results for the watcher; ``None`` just wakes it."""

    def checkpoint(self) -> None:
        if self.cancelled:
            raise Cancelled

    def make(self, operation: Callable[[str], T], path: str) -> T:
        """Return ``operation(path)``, unless the path is blocked or the call is abandoned."""
        if self.cancelled:
            raise Cancelled
        call = (operation, path)
        if self.blocked or self.late_results:
            if call in self.late_results:
                return cast(T, _unwrap(self.late_results[call]))
            if path.startswith(tuple(self.blocked)) or os.name != "posix":  # a quick test
                self._refuse_if_blocked(path)
        self.in_flight.append(call)
        result: T | OSError
        try:
            result = operation(path)
        except OSError as error:
            result = as_meant(error)
        except ValueError:  # a NUL byte, which no path can hold
            result = FileNotFoundError(errno.ENOENT, "not a valid path", path)
        try:
            self.in_flight.remove(call)
        except ValueError:
            self.events.put((call, result))
            raise Cancelled from None  # another thread has taken over
        if not isinstance(result, OSError):
            return result
        try:
            raise result
        finally:
            del result  # its traceback holds this frame, and the cycle would keep every caller's

    def in_background(self, key: CallKey, work: Callable[[], T]) -> T | None:
        """Start slow ``work`` once. A later pass gets its result; until then, ``None``."""
        if key in self.late_results:
            return cast(T, _unwrap(self.late_results[key]))
        has_room = len(self.background) < MAX_BACKGROUND
        if key not in self.background and has_room and not self.cancelled:
            thread = threading.Thread(target=self._run_aside, args=(key, work), daemon=True)
            self.background[key] = thread
            thread.start()
        return None

    def _run_aside(self, key: CallKey, work: Callable[[], object]) -> None:
        try:
            self.events.put((key, work()))
        except Exception as error:
            self.events.put((key, error))

    def _refuse_if_blocked(self, path: str) -> None:
        places = [place for place in self.blocked if is_within(path, place)]
        if places:
            self.skipped_places.add(place := min(places))
            self.refusals += 1
            raise PathBlocked(place)


def _unwrap(result: object) -> object:
    if isinstance(result, Exception):
        raise result
    return result


class StandingThread:
    """A thread that is kept between scans, since starting one costs as much as a warm scan."""

    def __init__(self) -> None:
        self._work: SimpleQueue[Callable[[], None]] = SimpleQueue()
        threading.Thread(target=self._serve, daemon=True).start()

    def start(self, work: Callable[[], None]) -> None:
        """``work`` must not raise, and waits its turn behind any that has not returned."""
        self._work.put(work)

    def _serve(self) -> None:
        while True:  # in a new context each time, so that no scan's reader is kept alive
            contextvars.Context().run(self._work.get())
