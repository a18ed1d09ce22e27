"""What a manager actor needs from whatever does its looking: a worker, or a finder."""

from collections.abc import Callable, Sequence
from typing import Protocol

import trio

from pyroost.actors.contracts.messages import Ask, Outcome
from pyroost.actors.contracts.reports import StageStatistics
from pyroost.locators.model.record import Environment
from pyroost.supervision.policy.deadline import Deadline
from pyroost.supervision.policy.errors import Explained


class ManagerError(Explained):
    """The manager failed in good order. Any other exception is a crash, and is retried."""

    def __init__(self, reason: str | None, code: str | None = None) -> None:
        super().__init__(reason)
        self.code = code


class OutOfTime(Explained):
    """The manager sees that it cannot finish in time, and is reported as omitted."""


class Operation:
    """One run of a manager's work, shared by everyone who is waiting for it."""

    def __init__(
        self,
        callers: list[Ask],
        serial: int,
        stream: Callable[["Operation", Sequence[Environment]], None],
    ) -> None:
        self.request = callers[0]
        self.polling = all(caller.polling for caller in callers)
        self.serial = serial
        self.began = trio.current_time()
        self.callers = callers
        """The requests that want it."""
        self.leavers: list[Ask] = []
        """Callers who no longer want the work, but are owed word that it has ended."""
        self.bystanders: list[Ask] = []
        """Those whose time ran out in the queue behind it. They too wait for it to end."""
        self.scope = trio.CancelScope()
        self.deadline: Deadline = self.request.deadline
        self.closing_time = self.request.closing_time
        self.settling = False
        self.ending = Outcome()
        self._stream = stream
        self._closing_scopes: list[trio.CancelScope] = []
        self.follow_callers()

    def follow_callers(self) -> None:
        """The work lasts as long as anyone wants it, and no longer."""
        if self.callers:
            last = max(self.callers, key=lambda caller: caller.deadline.end)
            self.deadline = last.deadline
            self.closing_time = max(caller.closing_time for caller in self.callers)
            for scope in self._closing_scopes:
                scope.deadline = self.closing_time
        else:
            self.scope.cancel()

    def until_closing(self) -> trio.CancelScope:
        """A scope for the work to enter, which is cancelled when it is time to wrap up."""
        self._closing_scopes.append(scope := trio.CancelScope(deadline=self.closing_time))
        return scope

    @property
    def joinable(self) -> bool:
        is_ending = self.settling or self.scope.cancel_called
        return not is_ending and trio.current_time() < self.closing_time

    def stream(self, environments: Sequence[Environment]) -> None:
        """Show healthy records to the callers who want them early."""
        self._stream(self, environments)


class Work(Protocol):
    """A backend's part in one operation: ``run``, perhaps ``save``, and always ``end``."""

    async def run(self) -> Outcome:
        """Look. This may be cancelled at any point, and must change nothing that lasts."""

    async def save(self) -> None:
        """Write caches. Called only after the findings were committed."""

    async def end(self) -> Outcome:
        """Make sure that nothing of this work runs on. Always called, shielded; so be bounded.

        The status is ``stuck`` if the kernel has not released one of its processes, or one that
        was killed earlier on the same path.
        """


class Backend(Protocol):
    """What does a manager's looking. It outlives the crashes of its actor."""

    capacity: int
    """How many operations, with different keys, may run at once."""
    overflow: int
    """How many more may, while earlier ones seem to hang."""

    async def recall(self, request: Ask) -> Outcome | None:
        """The answer, if it needs no work. This is not cancelled at the deadline; so be brief."""

    def begin(self, operation: Operation) -> Work: ...

    def processes(self) -> Sequence[int]: ...

    def stages(self) -> Sequence[StageStatistics]: ...

    async def aclose(self) -> None: ...
