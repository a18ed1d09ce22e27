"""What actors are made of: a supervisor to restart each one, and a mailbox to reach it by.

Supervision is one for one: a child that crashes is restarted, and no other is disturbed.
"""

import logging
import math
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Generic, Literal, Protocol, TypeVar

import trio
from msgspec import Struct

from pyroost.supervision.errors import describe

logger = logging.getLogger("pyroost.supervisor")

State = Literal["running", "restarting", "failed"]
T = TypeVar("T")


@contextmanager
def ungrouped() -> Iterator[None]:
    """Let a lone exception out of a nursery as itself.

    A ``Cancelled`` beside it is dropped, which is safe: the next checkpoint raises another.
    """
    try:
        yield
    except BaseExceptionGroup as group:
        _, others = group.split(trio.Cancelled)
        errors = (others or group).exceptions
        if len(errors) > 1:
            raise
        lone = errors[0]
    else:
        return
    context = lone.__context__
    try:
        raise lone
    finally:
        lone.__context__ = context
        del lone, context, errors, others  # the traceback holds this frame


class Backoff:
    """A fixed series of waits between attempts, which a success starts again."""

    def __init__(self, delays: Sequence[float]) -> None:
        self._delays = tuple(delays)
        self.attempts = 0

    @property
    def next_delay(self) -> float | None:
        """The wait before the next attempt, or ``None`` if they are all spent."""
        return self._delays[self.attempts] if self.attempts < len(self._delays) else None

    def spend(self) -> None:
        """Count an attempt. Call this when it starts, since one that never did is free."""
        self.attempts += 1

    def reset(self) -> None:
        self.attempts = 0


class RestartPolicy(Struct, frozen=True):
    """How soon, and how often, a supervisor restarts its child."""

    delays: tuple[float, ...] = (0.05, 0.1, 0.2)
    """The wait before each restart in a row. Their number is the limit."""
    rest: float = 300.0
    """How long a child past its limit stays failed, before it gets one more try."""


class Child(Protocol):
    """What a supervisor runs."""

    name: str

    async def run(self) -> None:
        """Work until cancelled."""

    async def stand_by(self, cause: str, *, given_up: bool) -> None:
        """Answer callers, but start no work. Return to ask for a fresh start."""


class Supervisor:
    """Runs one child, and restarts it after each crash as its policy allows."""

    def __init__(self, policy: RestartPolicy) -> None:
        self._policy = policy
        self._backoff = Backoff(policy.delays)
        self.state: State = "running"
        self.restarts = 0
        self.cause: str | None = None

    def note_success(self) -> None:
        """The limit is on crashes in a row, so that rare ones never add up."""
        self._backoff.reset()

    async def supervise(self, child: Child) -> None:
        while True:
            self.state = "running"
            try:
                return await child.run()
            except Exception as crash:
                self.cause = describe(crash)
                logger.debug("%s crashed", child.name, exc_info=crash)
            delay = self._backoff.next_delay
            self.state = "failed" if delay is None else "restarting"
            logger.info("%s is %s: %s", child.name, self.state, self.cause)
            with trio.move_on_after(self._policy.rest if delay is None else delay) as wait:
                await child.stand_by(self.cause, given_up=delay is None)
            if wait.cancelled_caught:
                self._backoff.spend()
            else:
                self._backoff.reset()
            self.restarts += 1


class BackgroundTask:
    """Supervises a function that has no callers to answer, such as a watch loop.

    As no report will tell of its crashes, they are logged. A long run counts as a success.
    """

    _POLICY = RestartPolicy(rest=30.0)

    def __init__(self, name: str, work: Callable[[], Awaitable[object]]) -> None:
        self.name = name
        self._work = work
        self._supervisor = Supervisor(self._POLICY)

    async def serve(self, life: trio.CancelScope) -> None:
        """Until the function returns, or ``life`` is cancelled."""
        with life:
            await self._supervisor.supervise(self)

    async def run(self) -> None:
        began = trio.current_time()
        try:
            await self._work()
        finally:
            if trio.current_time() - began > self._POLICY.rest:
                self._supervisor.note_success()

    async def stand_by(self, cause: str, *, given_up: bool) -> None:
        logger.warning("%s crashed, and will be started again: %s", self.name, cause)
        await trio.sleep_forever()


class Mailbox(Generic[T]):
    """A queue of messages for one receiver.

    Posting never waits. So an actor can change its state and tell of the change in one step,
    and two actors that post to each other cannot deadlock. It stays short because each message
    belongs to a call that is waiting or to work that is running, and its receiver empties it
    at every turn.

    Unlike Trio's channels, its methods are not checkpoints unless they wait.
    """

    def __init__(self) -> None:
        self._messages: deque[T] = deque()
        self._receiver = trio.lowlevel.ParkingLot()
        self.closed = False

    def post(self, message: T) -> None:
        if not self.closed:
            self._messages.append(message)
            if self._receiver:  # most often it is awake already, and unparking is not free
                self._receiver.unpark()

    async def wait(self) -> None:
        """Wait until there is a message."""
        while not self._messages:
            await self._receiver.park()

    async def wait_until(self, time: float) -> None:
        """Wait until there is a message, or until this time on Trio's clock."""
        if time == math.inf:  # as is usual, and a cancel scope costs as much as a message does
            return await self.wait()
        with trio.move_on_at(time):
            await self.wait()

    async def receive(self) -> T:
        await self.wait()
        return self._messages.popleft()

    def drain(self) -> Iterator[T]:
        """Take what is here, one message at a time: if one crashes its handler, the rest stay."""
        while self._messages:
            yield self._messages.popleft()

    def close(self) -> None:
        """Discard whatever is posted from now on."""
        self.closed = True
