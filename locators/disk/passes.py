"""Run a scan so that a path that never answers costs only what lies behind it.

The scan runs in a thread while the caller watches. If one call on the disk stalls, the
watcher blocks that path, leaves the thread waiting there, and runs the scan again in a new
one: a new *pass*. The reader remembers what it has read, so the pass catches up quickly
and goes round the blocked path. If the call does return, or a probe finishes, a further
pass uses the result. The last pass alone is the answer, so it never depends on timing.

A pass during which a folder was renamed is also made again, this time with nothing remembered.
"""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from queue import Empty
from typing import Any, Generic, TypeVar

from pyroost.locators.disk.calls import CallKey, Cancelled
from pyroost.locators.disk.mounts import is_the_systems, mount_of
from pyroost.locators.disk.reader import Reader, active_reader

T = TypeVar("T")
StartWork = Callable[[Callable[[], None]], None]

TICK = 0.025
FIRST_TIMEOUT = 0.05
MAX_TIMEOUT = 1.0
STALLS_PER_MOUNT = 4
"""This many stalled calls block their whole mount."""
MAX_STALLED_THREADS = 32
OPTIONAL_TIMEOUT = 0.3
"""The wait for what an answer can do without: enough for a slow disk, and no more."""
OPTIONAL_PROBE_TIMEOUT = 1.0
CANCEL_TIMEOUT = 0.15
READ_AHEAD_TIMEOUT = 0.1
MAX_REPEATS = 4
"""How often a scan starts afresh because of a rename. After that, it names the folder."""
REPEAT_WITHIN = 2.0
"""A scan that has taken longer is not started afresh, since that could cost its deadline."""


class _Pass(Generic[T]):
    """One run of the scan from its start, in a thread that may have to be left behind."""

    def __init__(
        self, scan: Callable[[], Iterable[T]], reader: Reader, start: StartWork | None
    ) -> None:
        self.items: list[T] = []
        self.error: BaseException | None = None
        self.ended = False
        self._native_id = 0
        self._own_thread: threading.Thread | None = None
        work = partial(self._run, scan, reader)
        if start:
            start(work)
        else:
            self._own_thread = threading.Thread(target=work, daemon=True)
            self._own_thread.start()

    def join(self) -> None:
        if self._own_thread:
            self._own_thread.join()

    def _run(self, scan: Callable[[], Iterable[T]], reader: Reader) -> None:
        self._native_id = threading.get_native_id()
        active_reader.set(reader)
        try:
            for item in scan():
                reader.checkpoint()
                self.items.append(item)
        except BaseException as error:
            self.error = error
        self.ended = True
        reader.calls.events.put(None)

    def is_on_a_processor(self) -> bool:
        """A thread that only lacks processor time has not stalled."""
        with suppress(OSError), open(f"/proc/self/task/{self._native_id}/stat", "rb") as file:
            return file.read().rpartition(b")")[2].split()[0] == b"R"
        return False


class Passes(Generic[T]):
    """Runs one scan, in as many passes as it takes, and watches each for a stalled call.

    ``run`` is the watcher, and blocks. ``on_items`` hears of items early, but a later pass may
    not find them again. ``wrap_up`` and ``cancel`` may be called from any thread.
    """

    def __init__(
        self,
        scan: Callable[[], Iterable[T]],
        reader: Reader,
        on_items: Callable[[list[T]], None] = lambda items: None,
        *,
        follow_renames: bool = False,
    ) -> None:
        self._scan = scan
        self._follow_renames = follow_renames
        self._may_have_missed = False
        self._reader = reader
        self._calls = reader.calls
        self._on_items = on_items
        self._known_dead = frozenset(self._calls.blocked)
        self._stalled: dict[CallKey, str] = {}
        self._late: dict[CallKey, Any] = {}
        self._timeout = FIRST_TIMEOUT
        self._pass: _Pass[T] | None = None
        self._reads_ahead = False

    def wrap_up(self) -> None:
        """Stop waiting for stalled calls and probes, and finish with the rest."""
        self._calls.closing = True
        self._calls.events.put(None)

    def cancel(self) -> None:
        self._calls.cancelled = True
        self._calls.events.put(None)

    @property
    def stalled_places(self) -> list[str]:
        """The places in which a thread of this scan is still waiting."""
        places = self._calls.blocked - self._known_dead
        return sorted(
            places | {path for _, path in [*self._calls.in_flight, *self._calls.background]}
        )

    @property
    def ended(self) -> bool:
        """Whether every thread of this scan has finished."""
        running = self._pass is not None and not self._pass.ended
        return not (running or self._reads_ahead or self._outstanding)

    def run(self, start: StartWork | None = None) -> list[T]:
        """Return the scan's items. Raises ``Cancelled``, or whatever the scan raised.

        ``start`` gives the first pass a thread, which is free again if the scan has ``ended``.
        """
        earlier: list[T] = []
        repeats, repeat_until = 0, time.monotonic() + REPEAT_WITHIN
        try:
            while True:
                self._pass = current = _Pass(self._scan_and_review, self._reader, start)
                start = None
                ended = self._watch(current)
                missed, self._may_have_missed = self._may_have_missed, False
                has_time = time.monotonic() < repeat_until and not self._calls.closing
                if ended and missed and has_time and repeats < MAX_REPEATS:
                    repeats += 1
                    self._calls.skipped_places.clear()
                    self._reader.reads.forget()
                    self._reader.start_afresh()
                elif ended:
                    if current.error is not None and not self._outstanding:
                        raise current.error
                    if not self._wait_for_news():
                        break
                earlier = max(earlier, current.items, key=len)
                self._take_in_news()
        finally:
            self._end_background_work()
            # A worker that has a stalled thread is killed in any case.
            timeout = 0 if self._stalled else READ_AHEAD_TIMEOUT
            self._reads_ahead = not self._reader.reads.end(timeout)
        if current.error is not None:
            raise current.error
        # A pass that ran out of time may not have caught up with the one before it.
        cut_short = self._calls.closing and len(current.items) < len(earlier)
        return earlier + current.items if cut_short else current.items

    def _scan_and_review(self) -> Iterator[T]:
        yield from self._scan()
        self._may_have_missed = self._follow_renames and self._reader.may_have_missed()

    @property
    def _outstanding(self) -> bool:
        return bool(self._stalled or self._calls.background)

    def _watch(self, current: _Pass[T]) -> bool:
        """Return true when the pass ends, or false when it has to be left behind."""
        reported = 0
        suspect: CallKey | None = None
        since = time.monotonic()
        give_up_at = float("inf")
        while not current.ended:
            self._receive(TICK)
            now = time.monotonic()
            if self._calls.cancelled:
                give_up_at = min(give_up_at, now + CANCEL_TIMEOUT)
                if now >= give_up_at:
                    raise Cancelled
            elif not current.ended:
                reported = self._report(current, reported)
                call = next(iter(self._calls.in_flight), None)
                if call is not suspect:
                    suspect, since = call, now
                elif call and now - since >= self._timeout and self._abandon(current, call):
                    return False
        current.join()
        if self._outstanding and not self._calls.cancelled:
            self._report(current, reported)
        return True

    def _report(self, current: _Pass[T], reported: int) -> int:
        if fresh := current.items[reported:]:
            self._on_items(fresh)
        return reported + len(fresh)

    def _abandon(self, current: _Pass[T], call: CallKey) -> bool:
        if len(self._stalled) >= MAX_STALLED_THREADS or current.is_on_a_processor():
            return False
        try:
            self._calls.in_flight.remove(call)
        except ValueError:  # it has just returned
            return False
        self._stalled[call] = call[1]
        return True

    def _receive(self, timeout: float | None) -> None:
        with suppress(Empty):
            if event := self._calls.events.get(timeout=timeout):
                self._late[event[0]] = event[1]

    def _wait_for_news(self) -> bool:
        """Wait for a stalled call or a probe. Return false if there will be none in time."""
        timeout = OPTIONAL_PROBE_TIMEOUT if self._calls.background else OPTIONAL_TIMEOUT
        give_up_at = time.monotonic() + timeout if self._calls.satisfied else None
        while self._outstanding and not (self._late or self._calls.closing):
            self._calls.checkpoint()
            left = None if give_up_at is None else give_up_at - time.monotonic()
            if left is not None and left <= 0:
                break
            self._receive(left)
        self._calls.checkpoint()
        return bool(self._late)

    def _take_in_news(self) -> None:
        self._calls.satisfied = False
        while not self._calls.events.empty():
            self._receive(0)
        if self._late:
            if self._late.keys() & self._stalled.keys():  # slow, then, rather than dead
                self._timeout = min(self._timeout * 2, MAX_TIMEOUT)
            self._calls.late_results.update(self._late)
            self._calls.skipped_places.clear()
            self._reader.forget_conclusions()
        self._retire_finished_threads()

    def _retire_finished_threads(self) -> None:
        for key in self._late:
            self._stalled.pop(key, None)
            self._calls.background.pop(key, None)
        self._late.clear()
        paths = list(self._stalled.values())
        mounts = [mount_of(path)[0] for path in paths] if len(paths) >= STALLS_PER_MOUNT else []
        stalling = {mount for mount in mounts if mounts.count(mount) >= STALLS_PER_MOUNT}
        dead_mounts = {mount for mount in stalling if not is_the_systems(mount)}
        self._calls.blocked = {*self._known_dead, *paths, *dead_mounts}

    def _end_background_work(self) -> None:
        """Probes watch the ``cancelled`` flag, and end their programs when it is set."""
        if self._calls.background:
            self._calls.cancelled = True
            give_up_at = time.monotonic() + CANCEL_TIMEOUT
            while self._calls.background.keys() - self._late.keys():
                if (left := give_up_at - time.monotonic()) <= 0:
                    break
                self._receive(left)
            self._retire_finished_threads()
