"""The aggregator actor. It stands between the callers and the managers, and keeps these rules:

- It alone watches the deadlines, and tells each manager when its own has come.
- It never decides that work has ended. At the deadline it only leaves the work, and it settles
  a report once each manager has said what became of it.
- Every call is answered exactly once, by its deadline plus the grace.
- It never waits while it handles a message, and it runs no caller's code. So no manager, caller
  or subscriber can hold up another.
- It trusts nothing that it knew before a crash. The calls that were waiting get an error, the
  managers state their collections again, and subscribers get a ``Resync``.
"""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from itertools import count

import trio
from msgspec.structs import replace

from pyroost.actors.jobs import ManagerSpec, Outcome, Setup
from pyroost.actors.manager import Backend, ManagerActor
from pyroost.actors.messages import (
    CLOSED,
    NOTHING_TO_DO,
    SUPERSEDED,
    UNCONFIRMED,
    Announce,
    Answered,
    Ask,
    Committed,
    Configure,
    Found,
    FromCaller,
    FromManager,
    Leave,
    Look,
    PendingCall,
    Reconfigure,
    Restate,
    Settled,
    Subscribe,
    ToManager,
    Withdraw,
)
from pyroost.actors.reports import ManagerReport, ManagerStatistics, Progress, PyroostError, Report
from pyroost.actors.union import Union
from pyroost.locators.model.notices import as_warnings
from pyroost.locators.model.record import SCRIPT, WORKSPACE, Environment, is_base
from pyroost.supervision.deadlines import GRACE
from pyroost.supervision.supervisor import Mailbox, RestartPolicy, Supervisor

logger = logging.getLogger("pyroost")
logger.addHandler(logging.NullHandler())

CONFIRMATION_TIMEOUT = GRACE * 0.65
"""How long a manager has to say what became of its work. The rest of the grace is for answering."""


class Ticket:
    """One manager's part in a call.

    At its first alarm it leaves the work, and goes on waiting to hear how that ended. Only at
    its second does it give up, and then all that it knows is that the work is ``pending``.
    """

    def __init__(self, number: int, state: "CallState", manager: ManagerSpec, alarm: float) -> None:
        self.number = number
        self.state = state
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


class CallState:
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


def settle(look: Look, state: CallState, union: Union) -> Settled:
    """The report of a look whose managers have all settled, in the order of its asks."""
    managers, outcomes = [], []
    for ticket in state.tickets:
        report, outcome = ticket.report, ticket.outcome
        assert outcome is not None
        # What an earlier configuration found is discarded, but work that goes on is still named.
        if state.superseded and outcome.status not in ("stuck", "pending"):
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
            roots=() if look.scope in ("project", "global") else look.setup.context.roots,
        ),
        tuple(dict.fromkeys(notices)),
        union.sequence,
        unsettled=any(outcome.unsettled for outcome in outcomes),
        superseded=state.superseded,
        consulted=outcomes[0].consulted if look.polling else None,
        projects=_projects(look, outcomes),
    )


def _projects(look: Look, outcomes: Sequence[Outcome]) -> tuple[str, ...] | None:
    for ask, outcome in zip(look.asks, outcomes, strict=True):
        if ask.manager.name == WORKSPACE and ask.fresh and outcome.status == "ok":
            return outcome.projects
    return None


def _records(look: Look, outcomes: Sequence[Outcome], union: Union) -> tuple[Environment, ...]:
    answers = list(zip(look.asks, outcomes, strict=True))
    vouching = {ask.manager for ask, outcome in answers if outcome.committed}
    read = {
        (ask.manager, workspace): outcome.blocked_on
        for ask, outcome in answers
        if outcome.committed
        for workspace in ask.key.workspaces
    }
    records = union.records(set(look.setup.managers) - vouching, read)
    if look.scope == "all":
        return records
    if look.scope == "global":
        # The roots were not searched, and what an earlier search found there must not show.
        others = {spec for spec in look.setup.managers if spec.name != WORKSPACE}
        named = look.setup.context.workspaces
        bases = filter(is_base, records)
        return tuple(
            r for r in bases if union.was_found_by(r, others) or union.belongs_to(r, named)
        )
    if look.scope is None:
        asked = {ask.manager for ask in look.asks}
        return tuple(record for record in records if union.was_found_by(record, asked))
    folders = look.setup.context.workspaces if look.scope == "project" else (look.scope,)
    return tuple(r for r in records if r.kind != SCRIPT and union.belongs_to(r, folders))


class Managers:
    """Starts and stops manager actors. Of each, it hands out only the mailbox."""

    def __init__(
        self,
        nursery: trio.Nursery,
        make_backend: Callable[[ManagerSpec], Backend],
        policy_for: Callable[[ManagerSpec], RestartPolicy],
        tell_aggregator: Callable[[FromManager], None],
    ) -> None:
        self._nursery = nursery
        self._make_backend = make_backend
        self._policy_for = policy_for
        self._tell_aggregator = tell_aggregator
        self._running: dict[ManagerSpec, tuple[ManagerActor, trio.CancelScope]] = {}

    def __iter__(self) -> Iterator[ManagerSpec]:
        return iter(list(self._running))

    def inbox(self, spec: ManagerSpec) -> Mailbox[ToManager]:
        if spec not in self._running:
            backend, policy = self._make_backend(spec), self._policy_for(spec)
            actor = ManagerActor(spec, backend, policy, self._tell_aggregator)
            self._running[spec] = actor, life = actor, trio.CancelScope()
            self._nursery.start_soon(actor.serve, life, name=spec.name)
        return self._running[spec][0].inbox

    def stop(self, spec: ManagerSpec) -> None:
        _, life = self._running.pop(spec)
        life.cancel()

    def statistics(self) -> list[ManagerStatistics]:
        return [actor.statistics() for actor, _ in self._running.values()]


# Every call needs the aggregator, so one bad moment must not cost them for long.
POLICY = RestartPolicy(rest=1.0)


class Aggregator:
    """Fans each call out to the managers, and holds each caller's union of their records."""

    name = "the aggregator"

    def __init__(
        self,
        nursery: trio.Nursery,
        make_backend: Callable[[ManagerSpec], Backend],
        policy_for: Callable[[ManagerSpec], RestartPolicy] = lambda spec: RestartPolicy(),
    ) -> None:
        self.inbox = Mailbox[FromCaller | FromManager]()
        self.supervisor = Supervisor(POLICY)
        self._managers = Managers(nursery, make_backend, policy_for, self.inbox.post)
        self._unions: dict[int, Union] = {}
        self._calls: dict[PendingCall, CallState] = {}
        self._tickets: dict[int, Ticket] = {}
        self._numbers = count(1)
        self._deferred: list[FromCaller] = []
        self._closing = False
        nursery.start_soon(self._serve, name="aggregator")

    def statistics(self) -> list[ManagerStatistics]:
        return self._managers.statistics()

    # Its life: running, standing by after a crash, and closing.

    @trio.lowlevel.enable_ki_protection
    async def _serve(self) -> None:
        try:
            await self.supervisor.supervise(self)
        finally:
            with trio.CancelScope(shield=True):  # bounded by the tickets' alarms
                await self._close()

    async def run(self) -> None:
        if self.supervisor.restarts:
            self._rebuild_unions()
        while self._deferred:
            self._handle(self._deferred.pop(0))
        while True:
            await self._take_turn(self._handle)

    async def stand_by(self, cause: str, *, given_up: bool) -> None:
        """See the interrupted calls' work to its end, and keep new orders for the restart."""

        def crash() -> PyroostError:
            message = f"pyroost's aggregator crashed ({cause}); ask again"
            return PyroostError(message, code="internal-error")

        def handle(message: FromCaller | FromManager) -> None:
            match message:
                case Answered():
                    self._handle(message)
                case Committed() | Found():
                    pass  # each manager will state its whole collection
                case PendingCall(order=Look() | Ask()) if given_up:
                    message.replies.post(crash())
                case _:
                    self._deferred.append(message)

        deferred, self._deferred = self._deferred, []
        for message in deferred:
            handle(message)
        for state in list(self._calls.values()):
            state.fault = state.fault or crash()
            state.withdraw(trio.current_time())
            self._answer_if_settled(state)
        while True:
            await self._take_turn(handle)

    def _rebuild_unions(self) -> None:
        for caller, union in self._unions.items():
            union.forget()
            for spec in union.managers:
                self._managers.inbox(spec).post(Restate(caller))

    async def _close(self) -> None:
        """Outlive the managers' work, so that whoever is still waiting hears how it ended."""
        self._closing = True
        try:
            for spec in self._managers:
                self._managers.stop(spec)
            for message in (*self._deferred, *self.inbox.drain()):
                self._handle(message)
            for state in self._calls.values():
                state.withdraw(trio.current_time())
            while self._calls:
                await self._take_turn(self._handle)
        finally:
            self.inbox.close()
            for left in (*self._calls, *self.inbox.drain()):
                if isinstance(left, PendingCall):
                    left.replies.post(trio.ClosedResourceError("the roost has been closed"))
                elif isinstance(left, Subscribe):
                    left.subscription.close()
            for union in self._unions.values():
                union.end_subscriptions()  # a subscriber's task may outlive the runtime

    async def _take_turn(self, handle: Callable[[FromCaller | FromManager], None]) -> None:
        alarm = min((each.alarm for each in self._calls.values()), default=math.inf)
        await self.inbox.wait_until(alarm)
        for message in self.inbox.drain():
            handle(message)
        now = trio.current_time()
        for state in [each for each in self._calls.values() if each.alarm <= now]:
            self._apply_deadlines(state, now)

    # Its messages.

    def _handle(self, message: FromCaller | FromManager) -> None:
        match message:
            case Answered(numbers, outcome):
                for number in numbers:
                    if ticket := self._tickets.get(number):
                        self._settle(ticket, outcome)
                        self._answer_if_settled(ticket.state)
            case Committed() if union := self._unions.get(message.caller):
                union.apply(message)
            case Found(numbers, environments):
                for number in numbers:
                    if (ticket := self._tickets.get(number)) and not ticket.has_left:
                        ticket.state.tell(environments)
            case PendingCall():
                self._begin(message)
            case Withdraw(call) if call in self._calls:
                self._calls[call].withdraw(trio.current_time())
            case Subscribe(caller, setup, subscription):
                self._union(caller, setup).subscribe(subscription)
            case Announce(caller, workspace, selection) if caller in self._unions:
                self._unions[caller].publish_selection(workspace, selection)

    def _begin(self, call: PendingCall) -> None:
        # It is noted first, so that it is answered even if what follows crashes.
        state = self._calls[call] = CallState(call)
        match call.order:
            case Look() as look:
                self._begin_look(look, state)
            case Ask() as ask:
                self._begin_errand(ask, state)
            case Configure() as configure:
                self._begin_configure(configure, state)
        state.reset_alarm()
        self._answer_if_settled(state)

    def _begin_look(self, look: Look, state: CallState) -> None:
        self._union(look.caller, look.setup)
        skipped = []
        for ask in look.asks:
            ticket = self._issue(state, ask.manager, ask.deadline.end)
            if ask.manager in look.skipped:
                skipped.append(ticket)
            else:
                self._send(ticket, replace(ask, ticket=ticket.number))
        for ticket in skipped:
            self._settle(ticket, NOTHING_TO_DO)

    def _begin_errand(self, ask: Ask, state: CallState) -> None:
        ticket = self._issue(state, ask.manager, ask.deadline.end)
        ticket.due = min(ticket.due, ask.due)
        self._send(ticket, replace(ask, ticket=ticket.number))

    def _begin_configure(self, order: Configure, state: CallState) -> None:
        union = self._union(order.caller, order.setup)
        if order.epoch == union.epoch:
            return
        union.epoch = order.epoch
        union.keep_workspaces(order.setup.context.searched)
        for other in self._calls.values():
            if isinstance(look := other.call.order, Look) and look.caller == order.caller:
                other.superseded = True
        kept = None if order.closing else order.setup.context.searched
        for spec in union.managers:
            ticket = self._issue(state, spec, trio.current_time() + GRACE / 5)
            self._send(ticket, Reconfigure(ticket.number, order.caller, order.epoch, kept))
        if order.closing:
            self._unions.pop(order.caller).end_subscriptions()
            self._stop_unwanted_managers()

    def _union(self, caller: int, setup: Setup) -> Union:
        if caller not in self._unions:
            self._unions[caller] = Union(setup.managers)
            for spec in () if self._closing else setup.managers:
                self._managers.inbox(spec)
        return self._unions[caller]

    def _stop_unwanted_managers(self) -> None:
        wanted = {(s.plugin, s.finder) for each in self._unions.values() for s in each.managers}
        for spec in self._managers:
            if not spec.built_in and (spec.plugin, spec.finder) not in wanted:
                self._managers.stop(spec)

    # Tickets, from their issue to their outcome.

    def _issue(self, state: CallState, manager: ManagerSpec, alarm: float) -> Ticket:
        ticket = Ticket(next(self._numbers), state, manager, alarm)
        state.tickets.append(ticket)
        self._tickets[ticket.number] = ticket
        return ticket

    def _send(self, ticket: Ticket, message: Ask | Reconfigure) -> None:
        ticket.inbox = None if self._closing else self._managers.inbox(ticket.manager)
        if ticket.inbox is None or ticket.inbox.closed:
            self.inbox.post(Answered((ticket.number,), CLOSED))
        else:
            ticket.inbox.post(message)

    def _apply_deadlines(self, state: CallState, now: float) -> None:
        for ticket in state.waiting():
            if ticket.alarm <= now and ticket.has_left:
                self._settle(ticket, UNCONFIRMED)
            elif ticket.alarm <= now:
                ticket.leave(now)
        state.reset_alarm()
        self._answer_if_settled(state)

    def _settle(self, ticket: Ticket, outcome: Outcome) -> None:
        state, look = ticket.state, ticket.state.call.order
        ticket.outcome = outcome
        del self._tickets[ticket.number]
        if not isinstance(look, Look) or state.fault:
            return
        ticket.report = manager_report(look, ticket.manager, outcome, trio.current_time())
        if look.streaming:
            union = self._unions.get(look.caller)
            asked = look.asks[state.tickets.index(ticket)].key.workspaces
            found = union.records_of(ticket.manager, asked) if union and outcome.committed else ()
            state.tell(found, ticket.report)

    def _answer_if_settled(self, state: CallState) -> None:
        if state.waiting():
            return
        call, order = state.call, state.call.order
        if isinstance(order, Configure):
            call.replies.post(NOTHING_TO_DO)  # even after a crash: each order names its epoch
        elif state.fault:
            call.replies.post(state.fault)
        elif isinstance(order, Ask):
            assert state.tickets[0].outcome is not None
            call.replies.post(state.tickets[0].outcome)
        else:
            union = self._unions.get(order.caller) or Union(order.setup.managers)
            call.replies.post(settle(order, state, union))
            self.supervisor.note_success()
        del self._calls[call]
        state.tickets.clear()  # a cycle, whose collection would hold up every other call
