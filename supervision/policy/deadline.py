"""Deadlines: absolute, monotonic, and fixed when a request is accepted."""

from typing import Self

from msgspec import Struct

GRACE = 1.0
"""A call returns at most this long after its deadline. The parts below fit inside it."""
STOP_TIMEOUT = 0.3
"""How long a process that was asked to stop has to answer."""
KILL_TIMEOUT = 0.3
"""How long the kernel has to release a killed process."""
CLOSING_MARGIN = 0.5


class Deadline(Struct, frozen=True):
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
