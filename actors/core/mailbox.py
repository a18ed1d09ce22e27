"""The queue through which an actor is reached."""

import math
from collections import deque
from collections.abc import Iterator
from typing import Generic, TypeVar

import trio

T = TypeVar("T")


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
