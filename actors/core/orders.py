"""What callers ask of the aggregator, and what they get back."""

import math

from msgspec import Struct

from pyroost.actors.contracts.jobs import Errand
from pyroost.actors.contracts.messages import Outcome
from pyroost.actors.contracts.reports import Progress, Report
from pyroost.actors.contracts.setup import ManagerSpec, Setup
from pyroost.actors.core.changes import Subscription
from pyroost.actors.core.mailbox import Mailbox
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.fingerprint import Signatures
from pyroost.locators.model.notices import Notice
from pyroost.locators.model.record import MACHINE
from pyroost.locators.model.selection import Selection
from pyroost.supervision.policy.deadline import Deadline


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
