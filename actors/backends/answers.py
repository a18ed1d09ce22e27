"""A manager's recent answers, which spare it a job while nothing that they rest on changes."""

from typing import Protocol

from pyroost.actors.backends.checker import Checker
from pyroost.actors.contracts.jobs import Errand, Scan
from pyroost.actors.contracts.messages import Ask, Key, Outcome
from pyroost.supervision.wire import codec

MAX_ANSWERS = 32
MAX_PATHS = 2000
"""A larger fingerprint is left to the manager's own worker, where it delays no other's check."""


class Answers(Protocol):
    """Where a backend looks before it starts a job.

    What is recalled is committed by the actor, like anything that a worker has just found.
    """

    paths_wanted: int
    """The size of the largest fingerprint that it has a use for."""

    def keep(self, request: Ask, answer: Outcome) -> None: ...

    async def recall(self, task: Scan | Errand, request: Ask) -> Outcome | None:
        """Raises ``TooMany`` if all that it knows is that the scan needs slices."""


class CheckedAnswers:
    """Keeps answers with their fingerprints, and gives one again if the checker vouches for it."""

    paths_wanted = MAX_PATHS

    def __init__(self, checker: Checker) -> None:
        self._checker = checker
        self._kept: dict[Key, tuple[Outcome, bytes]] = {}
        """The least recently used first."""

    def keep(self, request: Ask, answer: Outcome) -> None:
        if answer.consulted is not None and len(answer.consulted) <= self.paths_wanted:
            self._kept[request.key] = answer, codec.encode(answer.consulted)
            if len(self._kept) > MAX_ANSWERS:
                del self._kept[next(iter(self._kept))]

    async def recall(self, task: Scan | Errand, request: Ask) -> Outcome | None:
        kept = self._kept.pop(request.key, None)
        if kept and await self._checker.still_holds(kept[1]):
            self._kept[request.key] = kept
            return kept[0]
        return None
