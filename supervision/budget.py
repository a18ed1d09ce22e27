"""The policy for asking a server that may fail: a request's time, and the server's health.

One budget covers all of a request's stages, from its enqueue to its answer. Every total is
computed from the stages, so that changing one cannot leave another behind.
"""

from collections.abc import Awaitable, Callable, Sequence
from enum import Enum
from typing import NamedTuple, Self, TypeVar, cast

import trio
from msgspec import Struct
from msgspec.structs import replace

from pyroost.supervision.deadlines import Deadline
from pyroost.supervision.errors import Explained
from pyroost.supervision.supervisor import Backoff, RestartPolicy, ungrouped


class StageTimeout(Explained, TimeoutError):
    """A stage had its full time and ran out. That is the program's fault."""


class BudgetExhausted(Explained, TimeoutError):
    """The request ran out of time. That says nothing about the program."""


class Stages(Struct, frozen=True, kw_only=True):
    """Each stage's own limit, in seconds."""

    configure: float = 30.0
    patient_configure: float = 60.0
    """For a server whose last ``configure`` timed out."""
    refresh: float = 30.0
    resolve: float = 30.0
    backoffs: tuple[float, ...] = (1.0, 2.0, 4.0)
    """The wait before each restart in a row. Their number is the limit."""
    fallback: float = 120.0
    minimum: float = 1.0
    """No stage starts with less."""

    @property
    def failed_attempt(self) -> float:
        return self.patient_configure + self.refresh

    @property
    def fallback_path(self) -> float:
        """A failed attempt, and then the fallback. Under a shorter deadline, waits shrink."""
        return self.failed_attempt + max(self.backoffs) + self.fallback

    @property
    def budget(self) -> float:
        """The longest path that can succeed: a failed attempt, a retry, and what follows that."""
        retry = max(self.backoffs) + self.configure + self.refresh
        return self.failed_attempt + retry + max(self.resolve, self.fallback + self.minimum)


class Grant(NamedTuple):
    """The time that one stage is given."""

    end: float
    clamped: bool
    """It got less than its own limit, so running out is the budget's doing."""


class Budget(Struct, frozen=True):
    """The time that one request has left, and what that is enough for.

    A healthy program is no faster for a hurried caller, so a short deadline only cuts stages
    short. It scales the waits between them, which would otherwise leave the fallback no time.
    """

    stages: Stages
    length: float
    end: float

    @classmethod
    def within(cls, deadline: Deadline, stages: Stages) -> Self:
        """It runs from the deadline's start. A shorter deadline takes its place."""
        length = min(deadline.length, stages.budget)
        return cls(stages, length, deadline.capped(stages.budget).end)

    def until_closing(self) -> Self:
        """The same, but ending early enough to hand in what has been found."""
        return replace(self, end=Deadline(self.end - self.length, self.end).closing_time)

    @property
    def minimum(self) -> float:
        return min(self.stages.minimum, self.length / 10)

    @property
    def fallback_reserve(self) -> float:
        return self.scaled(self.stages.fallback) + self.minimum

    def retry_reserve(self, backoff: float, configure: float) -> float:
        """What must remain, for a retry to time out too and still leave the fallback its time."""
        stages = self.stages
        return backoff + configure + stages.refresh + stages.fallback + stages.minimum

    def scaled(self, seconds: float) -> float:
        return seconds * min(1.0, self.length / self.stages.fallback_path)

    def remaining(self, now: float) -> float:
        return max(0.0, self.end - now)

    def admits(self, now: float) -> bool:
        """Whether a stage may start."""
        return now < self.end and self.remaining(now) >= self.minimum

    def grant(self, limit: float, began: float) -> Grant:
        return Grant(min(began + limit, self.end), clamped=self.end < began + limit)


REST = RestartPolicy().rest
"""A server past its last restart gets one more try after this long, as any child does."""


class Fault(Enum):
    """How an attempt on the server failed."""

    BUDGET = "the request ran out of time"
    CONFIGURE_TIMEOUT = "configure had its full time"
    REFRESH_TIMEOUT = "refresh had its full time"
    LOST = "the server died, or can no longer be understood"
    REFUSED = "it answered with an error, or cannot be run at all"


class Recovery(Enum):
    """What a request does after a fault."""

    RETRY = "retry"
    RESTART = "restart"
    FALL_BACK = "fall back"
    GIVE_UP = "give up"


def after_failure(
    fault: Fault, budget: Budget, health: "Health", now: float, *, retried: bool
) -> Recovery:
    """Decide what follows a fault, which ``health`` has already noted.

    The server gets another attempt only if the fallback can still have its time afterwards.
    A timeout is retried once, since finding it out again is slow.
    """
    if fault in (Fault.BUDGET, Fault.REFUSED):
        return Recovery.GIVE_UP
    backoff = health.backoff(now)
    if backoff is None:
        return Recovery.FALL_BACK
    remaining = budget.remaining(now)
    if fault is Fault.LOST:
        affordable = remaining >= budget.scaled(backoff) + budget.fallback_reserve
        return Recovery.RESTART if affordable else Recovery.FALL_BACK
    affordable = remaining >= budget.retry_reserve(backoff, health.configure_limit)
    return Recovery.RETRY if affordable and not retried else Recovery.FALL_BACK


class Health:
    """One server's recent faults, which say when it may next be started.

    It outlives both the process and the request. Only the server's own faults count: running
    out of budget and being refused do not.
    """

    def __init__(self, stages: Stages) -> None:
        self._stages = stages
        self._restarts = Backoff(stages.backoffs)
        self._configure_timed_out = False
        self._down_since: float | None = None

    @property
    def restarts(self) -> int:
        return self._restarts.attempts

    @property
    def down(self) -> bool:
        """Its process must go, and the next one counts as a restart."""
        return self._down_since is not None

    @property
    def configure_limit(self) -> float:
        stages = self._stages
        return stages.patient_configure if self._configure_timed_out else stages.configure

    def backoff(self, now: float) -> float | None:
        """The unscaled wait before the server may be used, or ``None`` if it may not be."""
        if self._down_since is None:
            return 0.0
        if self._restarts.next_delay is None and now - self._down_since >= REST:
            return max(self._stages.backoffs)
        return self._restarts.next_delay

    def note_fault(self, fault: Fault, now: float) -> None:
        if fault is Fault.CONFIGURE_TIMEOUT and not self._configure_timed_out:
            self._configure_timed_out = True
        elif fault not in (Fault.BUDGET, Fault.REFUSED):
            self._configure_timed_out = False
            self._down_since = now

    def note_spawn(self) -> None:
        """Only now is a restart counted, so that one which never spawned is free."""
        if self.down:
            self._restarts.spend()
        self._down_since = None
        self._configure_timed_out = False

    def note_configured(self) -> None:
        self._configure_timed_out = False

    def note_success(self) -> None:
        """For a refresh or a resolve. A server may get through ``configure`` and always die."""
        self._restarts.reset()


T = TypeVar("T")


async def settle_in_order(
    jobs: Sequence[Callable[[], Awaitable[T]]],
    *,
    on_settled: Callable[[int, T | Exception], None],
    at_once: int | None = None,
) -> list[T | Exception]:
    """Return each job's value or exception, in the order of ``jobs``.

    No job's failure disturbs another. ``on_settled`` gets each job's index and outcome the
    moment it ends, which is the time to log a failure. Jobs start in order, ``at_once`` at a time.
    """
    if at_once is not None and at_once < 1:
        raise ValueError(f"at_once must be at least 1, not {at_once}")
    outcomes: list[T | Exception | None] = [None] * len(jobs)
    waiting = iter(enumerate(jobs))

    async def work_through() -> None:
        for index, job in waiting:
            outcome: T | Exception
            try:
                outcome = await job()
            except Exception as error:
                outcome = error
            outcomes[index] = outcome
            on_settled(index, outcome)
            if at_once is None:
                return

    with ungrouped():
        async with trio.open_nursery() as nursery:
            for _ in jobs[:at_once]:
                nursery.start_soon(work_through)
    return cast("list[T | Exception]", outcomes)
