"""What callers, the aggregator and the managers say to each other.

A caller sends the aggregator an ``Ask`` for one manager, or a ``Look`` that holds one for each.
The aggregator passes each on with a ticket, which its manager answers with an ``Outcome``.
Subscribers hear of every commit as a ``Change``.
"""

import math
from collections import deque
from collections.abc import Callable, Mapping
from typing import Self

import trio
from msgspec import Struct
from msgspec.structs import replace

from pyroost.actors.jobs import Errand, ManagerSpec, Outcome, Setup
from pyroost.actors.reports import Progress, Report
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.fingerprint import Signatures
from pyroost.locators.model.notices import Notice
from pyroost.locators.model.record import Environment, Selection
from pyroost.supervision.deadlines import Deadline
from pyroost.supervision.supervisor import Mailbox

BACKLOG = 4096
"""How many changes a subscriber may fall behind."""
_REASONS_SHOWN = 5


class _Change(Struct, frozen=True, tag_field="type"):
    """What all changes to a listing share: a number, which shows if one was missed."""

    sequence: int
    """One more than the change before. A snapshot has the number of the last change in it."""


class Snapshot(_Change, frozen=True, tag="snapshot"):
    """All that is known when a subscription begins."""

    environments: tuple[Environment, ...]


class Resync(_Change, frozen=True, tag="resync"):
    """The subscriber fell behind. It should replace all it knows with this."""

    environments: tuple[Environment, ...]


class Added(_Change, frozen=True, tag="add"):
    """An environment was found, or its record has changed."""

    environment: Environment


class Removed(_Change, frozen=True, tag="remove"):
    """An environment has gone, or its record is about to be replaced."""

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


Slot = tuple[int, tuple[str, ...], bytes]


class Key(Struct, frozen=True):
    """Requests with the same key can share one operation."""

    caller: int
    """Whose collection this is for."""
    epoch: int
    """How often that caller has been reconfigured."""
    workspaces: tuple[str, ...]
    """The shelves that the operation replaces."""
    errand: bytes = b""
    """An errand and its context, encoded. It belongs to no collection."""

    @property
    def owner(self) -> int | bytes:
        """What a crash is held against. Errands belong to no caller, so each stands alone."""
        return self.errand or self.caller

    @property
    def slot(self) -> Slot:
        """The key without its epoch: new work waits until what it supersedes has ended."""
        return self.caller, self.workspaces, self.errand


class Ask(Struct, frozen=True, kw_only=True):
    """A request for a scan or an errand. Its ticket is answered exactly once."""

    manager: ManagerSpec
    key: Key
    context: Context
    deadline: Deadline
    """Nothing starts or commits for it after this. Running work ends when it leaves."""
    closing_time: float
    fresh: bool
    """Only what is read after this request will do."""
    polling: bool = False
    """Say what was consulted. A failed probe is not tried again while that is unchanged."""
    streaming: bool = False
    errand: Errand | None = None
    due: float = math.inf
    """The caller's own deadline, from which the grace runs, if the work was given longer."""
    ticket: int = 0
    """The aggregator gives it one."""


class Leave(Struct, frozen=True):
    """The request's deadline has come, or it was cancelled. It still waits for its answer."""

    ticket: int


class Reconfigure(Struct, frozen=True):
    """Discard the work of earlier epochs, and the shelves of any other workspaces."""

    ticket: int
    caller: int
    epoch: int
    workspaces: tuple[str, ...] | None
    """``None`` when the caller has closed."""


class Restate(Struct, frozen=True):
    """Send this caller's whole collection, for an aggregator that has restarted."""

    caller: int


class Answered(Struct, frozen=True):
    """A manager's one answer to each of these tickets."""

    tickets: tuple[int, ...]
    outcome: Outcome


class Found(Struct, frozen=True):
    """Provisional records, for the requests that are streaming."""

    tickets: tuple[int, ...]
    environments: tuple[Environment, ...]


class Difference(Struct, frozen=True):
    """What a commit did to one shelf."""

    workspace: str
    changed: tuple[Environment, ...]
    removed: tuple[str, ...]


class Committed(Struct, frozen=True):
    """How a collection has just changed. It is posted in the same step as the change."""

    manager: ManagerSpec
    caller: int
    differences: tuple[Difference, ...]
    real_workspaces: Mapping[str, str] = {}
    restated: bool = False
    """It is the whole collection, in answer to ``Restate``."""


ToManager = Ask | Leave | Reconfigure | Restate
FromManager = Answered | Found | Committed


class Look(Struct, frozen=True, kw_only=True):
    """Ask several managers at once, and settle a report."""

    caller: int
    setup: Setup
    asks: tuple[Ask, ...]
    skipped: frozenset[ManagerSpec] = frozenset()
    """These are not asked after all, and what they last found will do."""
    deadline: Deadline
    scope: str | None = None
    """Which records the report shows. ``None`` is for those of the managers that are named."""
    polling: bool = False
    """Only subscribers care what it finds, so its report needs no records."""
    streaming: bool = False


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
    projects: tuple[str, ...] | None = None
    """The folders of all projects that a fresh walk met, unless it missed some place."""


class PendingCall:
    """An order that is answered exactly once: with its result, or an exception to raise."""

    def __init__(self, order: Look | Ask | Configure) -> None:
        self.order = order
        self.replies = Mailbox[Progress | Settled | Outcome | Exception]()


class Withdraw(Struct, frozen=True):
    """The caller was cancelled. It still waits for the answer, which says that the work ended."""

    call: PendingCall


class Subscribe(Struct, frozen=True):
    """Feed this subscription with a caller's changes."""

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
