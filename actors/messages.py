"""JOINED

What subscribers are told, and the bounded buffer that each of them reads from.

What callers ask of the aggregator, and what they get back.

Which status an operation gets, and the reason that goes with it.
"""

import math
from collections import deque
from collections.abc import Callable
from typing import Self

import trio
from msgspec import Struct
from msgspec.structs import replace

from pyroost.actors.jobs import Errand, ManagerSpec, Outcome, Setup
from pyroost.actors.reports import Progress, Report
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.fingerprint import Signatures
from pyroost.locators.model.notices import Notice
from pyroost.locators.model.record import MACHINE, Environment, Selection
from pyroost.supervision.deadlines import Deadline
from pyroost.supervision.supervisor import Mailbox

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


class Question(Struct, frozen=True, kw_only=True):
    """One manager's part in a look."""

    manager: ManagerSpec
    workspaces: tuple[str, ...] = (MACHINE,)
    fresh: bool
    skipped: bool = False
    """It is not asked, and what it last found will do."""


class Look(Struct, frozen=True, kw_only=True):
    """Put each question to its manager, and settle a report."""

    caller: int
    epoch: int
    setup: Setup
    questions: tuple[Question, ...]
    deadline: Deadline
    scope: str | None = None
    """Which records the report shows. ``None`` is for those of the managers that are named."""
    polling: bool = False
    """Only subscribers care what it finds, so its report needs no records."""
    streaming: bool = False


class Read(Struct, frozen=True, kw_only=True):
    """Have one actor run an errand."""

    manager: ManagerSpec
    errand: Errand
    encoded: bytes
    """Of the errand and its context. Equal ones may share a run."""
    context: Context
    deadline: Deadline
    closing_time: float
    fresh: bool
    polling: bool = False
    due: float = math.inf
    """The caller's own deadline, from which the grace runs, if the work was given longer."""


class Configure(Struct, frozen=True):
    """Move a caller to this epoch. Once it is answered, no earlier work commits."""

    caller: int
    epoch: int
    setup: Setup
    closing: bool = False


class Settled(Struct, frozen=True):
    """The answer to a look."""

    report: Report
    notices: tuple[Notice, ...]
    sequence: int
    """The number of the last change that subscribers had been sent."""
    unsettled: bool
    """The disk changed under a scan, so another look may find more."""
    superseded: bool
    consulted: Signatures | None
    """What the answer depends on, for the poll of one manager."""


class PendingCall:
    """An order that is answered exactly once: with its result, or an exception to raise."""

    def __init__(self, order: Look | Read | Configure) -> None:
        self.order = order
        self.replies = Mailbox[Progress | Settled | Outcome | Exception]()


class Withdraw(Struct, frozen=True):
    """The caller was cancelled. It still waits for the answer, which says that the work ended."""

    call: PendingCall


class Subscribe(Struct, frozen=True):
    caller: int
    setup: Setup
    subscription: Subscription


class Announce(Struct, frozen=True):
    """Tell a caller's subscribers that ``which`` has a new answer."""

    caller: int
    workspace: str
    selection: Selection


FromCaller = PendingCall | Withdraw | Subscribe | Announce


NOTHING_TO_DO: Outcome = Outcome(committed=True)
CLOSED: Outcome = Outcome("omitted", "the roost was closed")
UNCONFIRMED: Outcome = Outcome("pending", "its work was told to end, but has not confirmed it")
PENDING: Outcome = Outcome("pending", "its work goes on for another caller")
SUPERSEDED: Outcome = Outcome("omitted", "the configuration changed")
NEVER_RAN: Outcome = Outcome("omitted", "the deadline came before its turn")

_REASONS_SHOWN = 5


def committed_outcome(found: Outcome) -> Outcome:
    reasons = list(dict.fromkeys(reason for _, reason in sorted(found.undecided.items())))
    if (more := len(reasons) - _REASONS_SHOWN) > 0:
        reasons[_REASONS_SHOWN:] = [f"and {more} more"]
    return replace(
        found,
        status="partial" if reasons else "ok",
        reason="; ".join(reasons) or None,
        blocked_on=tuple(sorted(found.undecided)),
        committed=True,
        shelves={},
    )


def unfinished_outcome(deadline: Deadline) -> Outcome:
    if deadline.expired(trio.current_time()):
        return Outcome("omitted", f"it did not finish within {deadline.length:.3g} s")
    return Outcome("omitted", "it was cancelled")


def ended_outcome(outcome: Outcome, ending: Outcome) -> Outcome:
    """Add what was learned while the work was being ended."""
    if ending.name:
        outcome = replace(outcome, name=ending.name)
    if ending.blocked_on and not outcome.committed:
        reason = f"{outcome.reason}: no answer from {', '.join(ending.blocked_on)}"
        outcome = replace(outcome, reason=reason, blocked_on=ending.blocked_on)
    if ending.status == "stuck":
        reason = outcome.reason or "the kernel has not released its worker"
        outcome = replace(outcome, status="stuck", reason=reason)
    return outcome
