"""Deadlines, and a queue whose entries are never run once theirs has come.

A deadline is absolute, monotonic, and fixed when a request is accepted.
"""

from collections.abc import Callable, Container, Hashable
from typing import Generic, Self, TypeVar

from msgspec import Struct

GRACE = 1.0
"""A call returns at most this long after its deadline. The parts below fit inside it."""
STOP_TIMEOUT = 0.3
"""How long a process that was asked to stop has to answer."""
KILL_TIMEOUT = 0.3
"""How long the kernel has to release a killed process."""
CLOSING_MARGIN = 0.5


class Deadline(Struct, frozen=True):
    """When a request began and when it must end. It never reads the clock itself."""

    start: float
    end: float
    """Infinite for a caller who will wait."""

    @classmethod
    def after(cls, seconds: float, now: float) -> Self:
        return cls(now, now + seconds)

    @property
    def length(self) -> float:
        return self.end - self.start

    @property
    def closing_time(self) -> float:
        """When to give up on what has not answered, so as to commit the rest in time."""
        return self.end - min(CLOSING_MARGIN, self.length / 5)

    def remaining(self, now: float) -> float:
        return max(0.0, self.end - now)

    def expired(self, now: float) -> bool:
        return now >= self.end

    def capped(self, seconds: float | None) -> "Deadline":
        """This deadline or ``seconds`` from its start, whichever is earlier."""
        if seconds is None or self.length <= seconds:
            return self
        return Deadline(self.start, self.start + seconds)


def check_seconds(value: object, what: str = "the deadline") -> float:
    """``value`` as a length of time. Raises ``ValueError``, which calls it ``what``."""
    if isinstance(value, bool) or not isinstance(value, int | float) or not value > 0:
        raise ValueError(f"{what} must be a positive number of seconds, not {value!r}")
    return float(value)


K = TypeVar("K", bound=Hashable)
T = TypeVar("T")


class ExpiringQueue(Generic[K, T]):
    """First come, first served. Each entry leaves exactly once, taken or withdrawn."""

    def __init__(self) -> None:
        self._entries: list[tuple[K, T, Deadline]] = []

    def __len__(self) -> int:
        return len(self._entries)

    def put(self, key: K, item: T, deadline: Deadline) -> None:
        self._entries.append((key, item, deadline))

    def withdraw(self, chosen: Callable[[T], bool]) -> list[T]:
        return self._remove(lambda key, item, deadline: chosen(item))

    def take(self, now: float, busy: Container[K] = ()) -> list[T]:
        """The first live entry whose key is not busy, with every live one that shares its key.

        The clock is checked here too, because a timer fires late when the loop has stalled.
        """
        for first, _, deadline in self._entries:
            if first not in busy and not deadline.expired(now):
                break
        else:
            return []
        return self._remove(lambda key, item, deadline: key == first and not deadline.expired(now))

    def _remove(self, chosen: Callable[[K, T, Deadline], bool]) -> list[T]:
        removed, kept = [], []
        for entry in self._entries:
            if chosen(*entry):
                removed.append(entry[1])
            else:
                kept.append(entry)
        self._entries = kept
        return removed
