"""One call, from its fan-out to its answer: who has yet to answer, and until when. No I/O."""

import logging
import math
from collections.abc import Sequence

from msgspec.structs import replace

from pyroost.actors.contracts.messages import Leave, Outcome, ToManager
from pyroost.actors.contracts.reports import ManagerReport, Progress, Report
from pyroost.actors.contracts.setup import ManagerSpec
from pyroost.actors.core.mailbox import Mailbox
from pyroost.actors.core.orders import Look, PendingCall, Settled
from pyroost.actors.core.outcomes import SUPERSEDED
from pyroost.actors.core.union import Union
from pyroost.locators.model.notices import as_warnings
from pyroost.locators.model.record import SCRIPT, Environment, is_base
from pyroost.supervision.policy.deadline import GRACE

logger = logging.getLogger("pyroost")
logger.addHandler(logging.NullHandler())

CONFIRMATION_TIMEOUT = GRACE * 0.65
"""How long a manager has to say what became of its work. The rest of the grace is for answering."""


class Ticket:
    """One manager's part in a call.

    At its first alarm it leaves the work, and goes on waiting to hear how that ended. Only at
    its second does it give up, and then all that it knows is that the work is ``pending``.
    """

    def __init__(
        self, number: int, gathering: "Gathering", manager: ManagerSpec, alarm: float
    ) -> None:
        self.number = number
        self.gathering = gathering
        self.manager = manager
        self.alarm = alarm
        self.due = alarm
        """When the grace begins."""
        self.inbox: Mailbox[ToManager] | None = None
        self.has_left = False
        self.outcome: Outcome | None = None
        self.report = ManagerReport(manager.name, "pending")

    def leave(self, now: float) -> None:
        # The grace runs from the deadline, however late a busy host comes to this line.
        left_at = min(now, self.due)
        if now > left_at + GRACE:  # the loop stalled and the bound is lost, so keep the truth
            left_at = now
        self.has_left, self.alarm = True, left_at + CONFIRMATION_TIMEOUT
        if self.inbox is not None:
            self.inbox.post(Leave(self.number))


class Gathering:
    """The aggregator's state for a call that it has not answered yet."""

    def __init__(self, call: PendingCall) -> None:
        self.call = call
        self.tickets: list[Ticket] = []
        self.alarm = math.inf
        """No ticket's alarm is earlier."""
        self.superseded = False
        self.fault: Exception | None = None
        """To answer with, in place of a result."""

    def waiting(self) -> list[Ticket]:
        return [ticket for ticket in self.tickets if ticket.outcome is None]

    def reset_alarm(self) -> None:
        self.alarm = min((ticket.alarm for ticket in self.waiting()), default=math.inf)

    def withdraw(self, now: float) -> None:
        for ticket in self.waiting():
            if not ticket.has_left:
                ticket.leave(now)
        self.reset_alarm()

    def tell(self, found: Sequence[Environment], settled: ManagerReport | None = None) -> None:
        outstanding = tuple(ticket.manager.name for ticket in self.waiting())
        self.call.replies.post(Progress(tuple(found), settled, outstanding))


def manager_report(look: Look, manager: ManagerSpec, outcome: Outcome, now: float) -> ManagerReport:
    """Make it and log it, as soon as that manager has settled."""
    name, elapsed = outcome.name or manager.name, round(now - look.deadline.start, 4)
    if outcome.status == "ok":
        logger.debug("%s: ok in %.3f s", name, elapsed)
    else:
        level = logging.DEBUG if look.polling else logging.WARNING
        logger.log(level, "%s: %s: %s", name, outcome.status, outcome.reason)
    return ManagerReport(
        name, outcome.status, elapsed, outcome.reason, outcome.blocked_on, outcome.error_code
    )


def settle(look: Look, gathering: Gathering, union: Union) -> Settled:
    """The report of a look whose managers have all settled, in the order of its questions."""
    managers, outcomes = [], []
    for ticket in gathering.tickets:
        report, outcome = ticket.report, ticket.outcome
        assert outcome is not None
        # What an earlier configuration found is discarded, but work that goes on is still named.
        if gathering.superseded and outcome.status not in ("stuck", "pending"):
            outcome = SUPERSEDED
            report = replace(report, status=outcome.status, reason=outcome.reason)
        managers.append(report)
        outcomes.append(outcome)

    named = {place for manager in managers for place in manager.blocked_on}
    unread = tuple(place for place in look.setup.unread if place not in named)
    if unread and look.scope is not None:
        reason = f"no answer from {', '.join(unread)}, so settings may be missing"
        managers.append(ManagerReport("settings", "partial", 0.0, reason, unread))
    notices = [*look.setup.notices, *(notice for each in outcomes for notice in each.notices)]
    return Settled(
        Report(
            complete=all(manager.status == "ok" for manager in managers),
            warnings=as_warnings(notices),
            environments=() if look.polling else _records(look, outcomes, union),
            managers=tuple(managers),
            roots=() if look.scope == "project" else look.setup.context.roots,
        ),
        tuple(dict.fromkeys(notices)),
        union.sequence,
        unsettled=any(outcome.unsettled for outcome in outcomes),
        superseded=gathering.superseded,
        consulted=outcomes[0].consulted if look.polling else None,
    )


def _records(look: Look, outcomes: Sequence[Outcome], union: Union) -> tuple[Environment, ...]:
    answers = list(zip(look.questions, outcomes, strict=True))
    vouching = {question.manager for question, outcome in answers if outcome.committed}
    read = {
        (question.manager, workspace): outcome.blocked_on
        for question, outcome in answers
        if outcome.committed
        for workspace in question.workspaces
    }
    records = union.records(set(look.setup.managers) - vouching, read)
    if look.scope == "all":
        return records
    if look.scope == "global":
        return tuple(record for record in records if is_base(record))
    if look.scope is None:
        asked = {question.manager for question in look.questions}
        return tuple(record for record in records if union.was_found_by(record, asked))
    folders = look.setup.context.workspaces if look.scope == "project" else (look.scope,)
    return tuple(r for r in records if r.kind != SCRIPT and union.belongs_to(r, folders))
