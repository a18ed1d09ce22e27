"""Overlap the waiting on a slow disk, such as a network share.

A scan still does one thing at a time. Once its calls prove slow, other threads *read ahead*: they
do what the scan is about to, throw their conclusions away, and leave only what the disk said.

- The scan never waits for them. What they have not read yet, it reads itself. So its answer does
  not depend on their order, and a call that stalls is noticed and left behind as usual.
- They read nothing that the scan would not, run no program, and end with it.
"""

import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar, cast

from pyroost.locators.disk.calls import CallKey, Calls, Cancelled
from pyroost.locators.disk.fingerprint import is_settled, signature
from pyroost.locators.disk.syscalls import HEAD_SIZE, KIB

T = TypeVar("T")

THREADS = 24
SLOW_CALL = 0.00025
"""Seconds of waiting, which a local disk takes only while its cache is cold."""
_SLOW_ENOUGH = 32
"""A slow call scores 4 and a quick one -1, so a busy machine's odd delay counts for nothing."""
_MAX_SHARED = 256 * KIB


class Reads:
    """Makes a scan's reads. Once they are shared, each is made once for all of its readers."""

    def __init__(self, calls: Calls, shared: dict[CallKey, Any] | None = None) -> None:
        self.calls = calls
        self._shared = shared
        self._is_ahead = shared is not None
        self._slowness = 0
        self._crew: _Crew | None = None
        self._dismissed: list[threading.Thread] = []

    @property
    def may_be_slow(self) -> bool:
        """Whether some call has lately been slow, here or in the scan that this reads ahead of."""
        return self._is_ahead or self._slowness > 0

    @property
    def is_slow(self) -> bool:
        """Whether so many have been that it is worth reading ahead."""
        return self._slowness >= _SLOW_ENOUGH

    def share(self) -> dict[CallKey, Any]:
        if self._shared is None:
            self._shared = {}
        return self._shared

    def forget(self) -> None:
        """Have everything read anew."""
        self._dismiss()
        self._shared = None if self._shared is None else {}

    def get(self, operation: Callable[[str], T], path: str) -> T:
        """Like ``Calls.make``, but what another reader of this scan got will do."""
        shared, call = self._shared, (operation, path)
        if shared is None:
            return self.get_anew(operation, path)
        if (result := shared.get(call)) is not None:
            self.calls.checkpoint()
            if isinstance(result, OSError):
                raise result.with_traceback(None)
            if not self._is_ahead and _size_of(result) > HEAD_SIZE:
                del shared[call]  # or a scan of packages would hold all their metadata
            return cast(T, result)
        try:
            result = self.get_anew(operation, path)
        except FileNotFoundError as error:
            shared[call] = FileNotFoundError(error.errno, error.strerror, path)
            raise
        if _may_wait(result, _MAX_SHARED if self._is_ahead else HEAD_SIZE):
            shared[call] = result
        return result

    def ahead(
        self, read: Callable[[T], object], items: Sequence[T], enter: Callable[["Reads"], object]
    ) -> Iterator[T]:
        """Yield the items. Other threads may call ``enter`` once, and ``read`` on later items."""
        position = 0
        is_posted = self._is_ahead

        def read_unless_passed(number: int) -> None:
            if number > position:
                read(items[number])

        try:
            for position, item in enumerate(items):
                if self.is_slow and not is_posted:
                    is_posted = True
                    self._crew = self._crew or _Crew(self.calls, self.share(), enter)
                    for number in range(position + 1, len(items)):
                        self._crew.work.put((read_unless_passed, number))
                yield item
        finally:
            position = len(items)

    def end(self, timeout: float) -> bool:
        """Stop reading ahead. False if a thread is still waiting on the disk."""
        self._dismiss()
        give_up_at = time.monotonic() + timeout
        for thread in self._dismissed:
            thread.join(max(0, give_up_at - time.monotonic()))
        return not any(thread.is_alive() for thread in self._dismissed)

    def _dismiss(self) -> None:
        if self._crew:
            self._dismissed += self._crew.dismiss()
            self._crew = None

    def get_anew(self, operation: Callable[[str], T], path: str) -> T:
        """Like ``Calls.make``, and it counts towards ``is_slow``."""
        if self._is_ahead or self.is_slow:
            return self.calls.make(operation, path)
        # A long listing is work, and no waiting. To ask which it was costs a system call.
        clock = _time_waited if self._slowness else time.perf_counter
        began = clock()
        try:
            return self.calls.make(operation, path)
        finally:
            if clock() - began >= SLOW_CALL:
                self._slowness += 4
            elif self._slowness:
                self._slowness -= 1


class _Crew:
    """The threads that read ahead of one scan. Each has calls of its own, which nobody watches."""

    def __init__(
        self, scan: Calls, shared: dict[CallKey, Any], enter: Callable[[Reads], object]
    ) -> None:
        self.work: SimpleQueue[tuple[Callable[[int], None], int] | None] = SimpleQueue()
        self._scan = scan
        self._threads: dict[threading.Thread, Calls] = {}
        with suppress(RuntimeError):  # the system has no more threads to give
            for _ in range(THREADS):
                reads = Reads(Calls(), shared)
                thread = threading.Thread(target=self._serve, args=(reads, enter), daemon=True)
                thread.start()
                self._threads[thread] = reads.calls

    def dismiss(self) -> list[threading.Thread]:
        for calls in self._threads.values():
            calls.cancelled = True
            self.work.put(None)
        return list(self._threads)

    def _serve(self, reads: Reads, enter: Callable[[Reads], object]) -> None:
        enter(reads)
        while (job := self.work.get()) and not (reads.calls.cancelled or self._scan.closing):
            reads.calls.blocked = self._scan.blocked
            with suppress(Exception, Cancelled):  # the scan will meet the fault itself
                job[0](job[1])


def _time_waited() -> float:
    return time.perf_counter() - time.thread_time()


def _size_of(result: object) -> int:
    return len(result[1]) if type(result) is tuple and isinstance(result[1], bytes) else 0


def _may_wait(result: object, limit: int) -> bool:
    """Whoever took a result later could not tell that it was too young for a fingerprint."""
    status = result[0] if type(result) is tuple else result
    is_young = isinstance(status, os.stat_result) and not is_settled(
        signature(status), time.time_ns()
    )
    return not is_young and _size_of(result) <= limit
