"""The host's side of the scout, which did a command's jobs while the command was starting."""

from contextlib import suppress

import msgspec
import trio

from pyroost.actors.backends.draft import JobDraft
from pyroost.actors.backends.slices import TooMany
from pyroost.actors.contracts.jobs import Errand, Foreseen, Scan
from pyroost.actors.contracts.messages import Ask, Outcome
from pyroost.supervision.processes.process import Prelude
from pyroost.supervision.wire import codec
from pyroost.supervision.wire.channel import Disconnected
from pyroost.supervision.wire.framing import FramingError

SCOUT_TIMEOUT = 0.2
"""The longest wait for the scout, for all jobs together. It then has as long again to stop."""


class HeadStart:
    """Hands each of the scout's answers to the first request for that very job.

    All that the scout reads, it reads after the command began, so its answers are fresh.
    """

    paths_wanted = 0

    def __init__(self, nursery: trio.Nursery, scout: Prelude) -> None:
        self._news: dict[bytes, Foreseen] = {}
        self._arrivals: dict[bytes, trio.Event] = {}
        self._listening = trio.CancelScope()
        self._is_over = False
        nursery.start_soon(self._listen, scout, name="scout")

    def keep(self, request: Ask, answer: Outcome) -> None:
        """A command asks nothing twice."""

    async def recall(self, task: Scan | Errand, request: Ask) -> Outcome | None:
        now = trio.current_time()
        key = Foreseen.key_of(task, request.context)
        timeout = min(SCOUT_TIMEOUT, request.deadline.remaining(now) / 10)
        self._listening.deadline = min(self._listening.deadline, now + timeout)
        if not (self._is_over or key in self._news):
            await self._arrivals.setdefault(key, trio.Event()).wait()
        news = self._news.pop(key, None)
        if news and news.is_too_many:
            raise TooMany
        if news is None or news.finished is None:
            return None
        draft = JobDraft()
        for batch in news.batches:
            draft.add(batch)
        return draft.findings(news.finished)

    async def _listen(self, scout: Prelude) -> None:
        """No worker can start until the scout has stopped, so one that does not is killed."""
        try:
            with self._listening:
                return await self._hear(scout)
        finally:
            self._is_over = True
            for arrival in self._arrivals.values():
                arrival.set()
        scout.interrupt()
        with trio.move_on_after(SCOUT_TIMEOUT):
            return await self._hear(scout)
        await scout.abandon()

    async def _hear(self, scout: Prelude) -> None:
        with suppress(Disconnected, FramingError, msgspec.DecodeError):
            while True:
                news = codec.decode(await scout.channel.receive(), Foreseen)
                self._news[news.key] = news
                if news.key in self._arrivals:
                    self._arrivals[news.key].set()
        await trio.aclose_forcefully(scout.channel.stream)
