"""The aggregator: it fans a request out, gives each manager its deadline, and joins the answers.

It never decides that a manager has ended. At the deadline it only leaves, and then waits
for the actor to say what became of the work.
"""

import logging
import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import count

import trio
from msgspec import Struct

from pyroost.actors.jobs import Errand
from pyroost.actors.manager import ManagerActor
from pyroost.actors.messages import (
    Answered,
    Committed,
    Found,
    Key,
    Leave,
    Outcome,
    Reconfigure,
    Request,
)
from pyroost.actors.outcomes import NEVER_RAN, PENDING, SUPERSEDED
from pyroost.actors.reports import ManagerReport, ManagerStatistics, Progress
from pyroost.actors.setup import ManagerSpec, Setup
from pyroost.actors.source import Source
from pyroost.actors.view import View
from pyroost.locators.context import Context
from pyroost.locators.record import MACHINE, WORKSPACE, Environment
from pyroost.supervision.deadline import GRACE, Deadline
from pyroost.supervision.errors import describe
from pyroost.supervision.settlement import settle_in_order
from pyroost.supervision.supervisor import RestartPolicy, Supervisor

logger = logging.getLogger("pyroost")
logger.addHandler(logging.NullHandler())

_CONFIRMATION_PATIENCE = GRACE * 0.8
"""The rest of the grace is for making the answer and sending it."""

_NOTHING_TO_DO = Outcome("ok", committed=True)
_UNCONFIRMED = Outcome("pending", "its work was told to end, but has not confirmed it")
_CLOSED = Outcome("omitted", "the roost was closed")


class Question(Struct, frozen=True, kw_only=True):
    """One manager's part in a call."""

    manager: ManagerSpec
    workspaces: tuple[str, ...] = (MACHINE,)
    fresh: bool
    polling: bool = False


class Answer(Struct, frozen=True):
    manager: ManagerSpec
    outcome: Outcome
    report: ManagerReport


class _Ticket:
    def __init__(self, on_found: Callable[[Sequence[Environment]], None] | None) -> None:
        self.on_found = on_found
        self.outcome = _UNCONFIRMED
        self.answered = trio.Event()


class _Managed:
    def __init__(self, spec: ManagerSpec, source: Source, policy: RestartPolicy) -> None:
        self.supervisor = Supervisor(policy)
        self.actor = ManagerActor(spec.name, source, self.supervisor.note_success)
        self.life = trio.CancelScope()


class Aggregator:
    def __init__(
        self,
        nursery: trio.Nursery,
        make_source: Callable[[ManagerSpec], Source],
        policy_for: Callable[[ManagerSpec], RestartPolicy] = lambda spec: RestartPolicy(),
    ) -> None:
        self._nursery = nursery
        self._make_source = make_source
        self._policy_for = policy_for
        self._managed: dict[ManagerSpec, _Managed] = {}
        self._views: dict[int, View] = {}
        self._tickets: dict[int, _Ticket] = {}
        self._numbers = count(1)
        nursery.start_soon(self._end_subscriptions_on_closing)

    def open_view(self, setup: Setup) -> View:
        view = View(setup)
        self._views[view.id] = view
        for spec in setup.managers:
            self._actor(spec)
        return view

    async def reconfigure(self, view: View, setup: Setup | None) -> None:
        """Move the view to a new epoch, or close it. No earlier work commits after this."""
        view.epoch += 1
        view.closed = setup is None
        view.setup = setup or view.setup
        kept = None if setup is None else setup.context.workspaces
        message = partial(Reconfigure, view=view.id, epoch=view.epoch, workspaces=kept)
        # Half a reconfiguration would leave actors in different epochs. They never block.
        with trio.CancelScope(shield=True, relative_deadline=GRACE):
            numbers = []
            for spec in view.setup.managers:
                if managed := self._managed.get(spec):
                    numbers.append(self._issue(None))
                    await managed.actor.inbox.post(message(numbers[-1]))
            for number in numbers:
                await self._tickets[number].answered.wait()
        for number in numbers:
            del self._tickets[number]
        if view.closed:
            self._views.pop(view.id, None)
            view.end_subscriptions()
            wanted = {spec for each in self._views.values() for spec in each.setup.managers}
            for spec in set(view.setup.managers) - wanted:
                if not spec.built_in and spec in self._managed:
                    self._managed.pop(spec).life.cancel()

    async def gather(
        self,
        view: View,
        questions: Sequence[Question],
        deadline: Deadline,
        on_progress: Callable[[Progress], None] | None = None,
    ) -> list[Answer]:
        """Ask each manager, and return the answers in the order of ``questions``."""
        answers: dict[int, Answer] = {}
        faults: list[Exception] = []

        def tell(environments: Sequence[Environment], settled: ManagerReport | None = None) -> None:
            assert on_progress is not None
            waiting = (q.manager.name for i, q in enumerate(questions) if i not in answers)
            try:
                on_progress(Progress(tuple(environments), settled, tuple(waiting)))
            except Exception as error:  # it belongs to the caller, not to whoever brought the news
                faults.append(error)
                call.cancel()

        def on_settled(index: int, outcome: Outcome | Exception) -> None:
            question = questions[index]
            answers[index] = answer = _answer(question.manager, outcome, deadline, question.polling)
            if on_progress is not None:
                confirmed = question.workspaces if answer.outcome.committed else ()
                tell(view.records_of(question.manager, confirmed), answer.report)

        on_found = tell if on_progress else None
        jobs = [partial(self._ask, view, view.epoch, q, deadline, on_found) for q in questions]
        with trio.CancelScope() as call:
            await settle_in_order(jobs, on_settled=on_settled)
        if faults:
            raise faults[0]
        return [answers[index] for index in range(len(questions))]

    async def run_errand(
        self,
        manager: ManagerSpec,
        errand: Errand,
        digest: bytes,
        context: Context,
        deadline: Deadline,
        *,
        closing_time: float,
        fresh: bool,
        due: float = math.inf,
    ) -> Outcome:
        request = partial(Request, key=Key(0, 0, (), digest), context=context, errand=errand)
        request = partial(request, deadline=deadline, closing_time=closing_time, fresh=fresh)
        return await self._exchange(manager, request, deadline, None, lambda: True, due)

    def source_of(self, spec: ManagerSpec) -> Source:
        return self._actor(spec).source

    def statistics(self) -> list[ManagerStatistics]:
        return [
            ManagerStatistics(
                spec.name,
                each.supervisor.state,
                each.supervisor.restarts,
                each.supervisor.cause,
                len(each.actor.running),
                len(each.actor.queue),
                tuple(each.actor.source.processes()),
                tuple(each.actor.source.stages()),
            )
            for spec, each in self._managed.items()
        ]

    async def _ask(
        self,
        view: View,
        epoch: int,
        question: Question,
        deadline: Deadline,
        on_found: Callable[[Sequence[Environment]], None] | None,
    ) -> Outcome:
        spec = question.manager
        if not spec.has_places or (spec.name == WORKSPACE and not question.workspaces):
            return _NOTHING_TO_DO
        deadline = deadline.capped(view.setup.deadlines.get(spec.name))
        request = partial(
            Request,
            key=Key(view.id, epoch, question.workspaces),
            context=view.setup.context,
            deadline=deadline,
            closing_time=deadline.closing_time,
            fresh=question.fresh,
            polling=question.polling,
            streaming=on_found is not None,
        )
        return await self._exchange(
            spec, request, deadline, on_found, lambda: view.epoch == epoch and not view.closed
        )

    async def _exchange(
        self,
        spec: ManagerSpec,
        request: Callable[..., Request],
        deadline: Deadline,
        on_found: Callable[[Sequence[Environment]], None] | None,
        is_current: Callable[[], bool],
        due: float = math.inf,
    ) -> Outcome:
        """``due`` is the caller's own deadline, if the work was given longer."""
        if not is_current() and spec not in self._managed:
            return SUPERSEDED
        actor = self._actor(spec)
        inbox = actor.inbox
        number = self._issue(on_found)
        ticket, message = self._tickets[number], request(ticket=number)
        posted = False
        try:
            with trio.move_on_at(deadline.end):
                await inbox.wait_for_room()
                if inbox.closed:
                    return _CLOSED
                # A host that has fallen behind must not spend more time on what is already late.
                if posted := is_current() and not deadline.expired(trio.current_time()):
                    inbox.post_nowait(message)
                    await ticket.answered.wait()
        finally:
            if posted and not ticket.answered.is_set():
                ticket.on_found = None
                # Even a cancelled caller waits, or its work could commit after it had gone.
                # The grace runs from the deadline, however late a busy host comes to this line.
                now = trio.current_time()
                left_at = min(now, deadline.end, due)
                if now > left_at + GRACE:  # the loop stalled and the bound is lost; keep the truth
                    left_at = now
                with trio.CancelScope(shield=True, deadline=left_at + _CONFIRMATION_PATIENCE):
                    await inbox.post(Leave(number))
                    await ticket.answered.wait()
            del self._tickets[number]
        if posted:
            return ticket.outcome
        if message.key.slot in actor.running:  # "omitted" would say that this work has ended
            return PENDING
        return NEVER_RAN if is_current() else SUPERSEDED

    def _issue(self, on_found: Callable[[Sequence[Environment]], None] | None) -> int:
        number = next(self._numbers)
        self._tickets[number] = _Ticket(on_found)
        return number

    def _actor(self, spec: ManagerSpec) -> ManagerActor:
        if spec not in self._managed:
            self._managed[spec] = _Managed(spec, self._make_source(spec), self._policy_for(spec))
            self._nursery.start_soon(self._host, spec, self._managed[spec], name=spec.name)
        return self._managed[spec].actor

    async def _end_subscriptions_on_closing(self) -> None:
        """A subscriber's task may outlive the hub, and would otherwise wait for ever."""
        try:
            await trio.sleep_forever()
        finally:
            for view in self._views.values():
                view.end_subscriptions()

    async def _host(self, spec: ManagerSpec, managed: _Managed) -> None:
        actor = managed.actor
        async with trio.open_nursery() as nursery:
            # The relay outlives the actor, so that its last answers are still delivered.
            relay = trio.CancelScope(shield=True)
            nursery.start_soon(self._relay, spec, actor, relay)
            try:
                with managed.life:
                    await managed.supervisor.supervise(actor)
            finally:
                with trio.CancelScope(shield=True):  # bounded by KILL_PATIENCE
                    if self._managed.get(spec) is managed:
                        del self._managed[spec]
                    await actor.dismiss(_CLOSED)
                    await actor.source.aclose()
                relay.cancel()

    async def _relay(self, spec: ManagerSpec, actor: ManagerActor, scope: trio.CancelScope) -> None:
        with scope:
            try:
                while True:
                    self._receive(spec, await actor.outbox.receive())
            finally:
                while actor.outbox:
                    self._receive(spec, await actor.outbox.receive())
                actor.outbox.close()

    def _receive(self, spec: ManagerSpec, message: Answered | Found | Committed) -> None:
        if isinstance(message, Committed):
            if view := self._views.get(message.view):
                view.apply(spec, message)
            return
        for ticket in filter(None, map(self._tickets.get, message.tickets)):
            if ticket.answered.is_set():  # a dismissed actor also answers a belated Leave
                continue
            if isinstance(message, Answered):
                ticket.outcome = message.outcome
                ticket.answered.set()
            elif ticket.on_found is not None:
                ticket.on_found(message.environments)


def _answer(
    spec: ManagerSpec, outcome: Outcome | Exception, deadline: Deadline, polling: bool
) -> Answer:
    if isinstance(outcome, Exception):
        outcome = Outcome("failed", describe(outcome))
    elapsed = round(trio.current_time() - deadline.start, 4)
    name = outcome.name or spec.name
    if outcome.status == "ok":
        logger.debug("%s: ok in %.3f s", name, elapsed)
    else:
        level = logging.DEBUG if polling else logging.WARNING
        logger.log(level, "%s: %s: %s", name, outcome.status, outcome.reason)
    report = ManagerReport(name, outcome.status, elapsed, outcome.reason, outcome.blocked_on)
    return Answer(spec, outcome, report)
