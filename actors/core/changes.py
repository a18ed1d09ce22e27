"""What subscribers are told, and the bounded buffer that each of them reads from."""

from collections import deque
from collections.abc import Callable
from typing import Self

import trio
from msgspec import Struct

from pyroost.locators.model.record import Environment
from pyroost.locators.model.selection import Selection

BACKLOG = 4096


class _Change(Struct, frozen=True, tag_field="type"):
    sequence: int
    """One more than the change before. A snapshot has the number of the last change in it."""


class Snapshot(_Change, frozen=True, tag="snapshot"):
    environments: tuple[Environment, ...]


class Resync(_Change, frozen=True, tag="resync"):
    """The subscriber fell behind. It should replace all it knows with this."""

    environments: tuple[Environment, ...]


class Added(_Change, frozen=True, tag="add"):
    environment: Environment


class Removed(_Change, frozen=True, tag="remove"):
    environment: Environment


class Selected(_Change, frozen=True, tag="select"):
    """``which`` now gives another answer for this workspace."""

    workspace: str
    selection: Selection


Change = Snapshot | Resync | Added | Removed | Selected


class Subscription:
    """An async iterator of changes, beginning with a snapshot.

    The aggregator feeds it and never waits for its reader. One that falls too far behind gets
    a ``Resync`` in place of what it missed.
    """

    def __init__(self) -> None:
        self.closed = False
        self._state: Callable[[], tuple[int, tuple[Environment, ...]]] | None = None
        self._backlog: deque[Change] = deque()
        self._behind = False
        self._paused = False
        self._readers = trio.lowlevel.ParkingLot()

    def start(self, state: Callable[[], tuple[int, tuple[Environment, ...]]]) -> None:
        self._state = state
        self.deliver(Snapshot(*state()))

    def deliver(self, change: Change) -> None:
        if len(self._backlog) >= BACKLOG:
            # The snapshot stays if it is still unread, since it always comes first.
            first = self._backlog[0]
            self._backlog = deque([first] if isinstance(first, Snapshot) else [])
            self._behind = True
        if not (self._behind or self.closed):
            self._backlog.append(change)
        self._readers.unpark_all()

    def pause(self) -> None:
        """The state is being rebuilt, so it must not be shown until ``resync``."""
        self._behind = self._paused = True

    def resync(self) -> None:
        self._paused = False
        self._readers.unpark_all()

    def close(self) -> None:
        self.closed = True
        self._readers.unpark_all()

    def drain(self) -> list[Change]:
        """Take the changes that are ready, without waiting."""
        ready, self._backlog = list(self._backlog), deque()
        return ready

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Change:
        await trio.lowlevel.checkpoint()
        while not self._backlog:
            if self._state and self._behind and not self._paused:
                self._behind = False
                return Resync(*self._state())
            if self.closed:
                raise StopAsyncIteration
            await self._readers.park()
        return self._backlog.popleft()
