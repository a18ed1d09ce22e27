"""The manager actor. It keeps these rules, whatever its source does:

- Per key, one operation runs. Those who may share it join it; the rest wait, and share the next.
- A collection changes only in ``_commit``, which has no checkpoint, and which first checks
  the clock, the callers and the epoch. Cancellation alone would not stop a late write.
- Nobody hears how an operation ended until its work has ended too.
- Every request is answered exactly once. After a crash, its callers wait for the restart.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import count

import trio

from pyroost.actors.collection import Collection
from pyroost.actors.mailbox import Mailbox
from pyroost.actors.messages import (
    Answered,
    Committed,
    Found,
    FromManager,
    Key,
    Leave,
    Outcome,
    Reconfigure,
    Request,
    ToManager,
)
from pyroost.actors.outcomes import (
    NEVER_RAN,
    PENDING,
    SUPERSEDED,
    committed_outcome,
    ended_outcome,
    unfinished_outcome,
)
from pyroost.actors.source import Ending, Findings, ManagerError, Operation, OutOfTime, Source, Work
from pyroost.locators.record import MACHINE, Environment
from pyroost.supervision.errors import describe
from pyroost.supervision.expiring_queue import ExpiringQueue

NEARLY_OVER = 0.1
"""A caller who leaves this close to an operation's end waits to hear how it ended."""


class ManagerActor:
    def __init__(self, name: str, source: Source, on_success: Callable[[], None]) -> None:
        self.name = name
        self.source = source
        self.inbox = Mailbox[ToManager]()
        self.outbox = Mailbox[FromManager]()
        self.running: dict[Key, Operation] = {}
        self.queue = ExpiringQueue[Key, Request]()
        self._collections: dict[int, Collection] = {}
        self._on_success = on_success
        self._serials = count(1)
        self._crash: Outcome | None = None

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            while True:
                await self._reject_expired()
                self._start_what_can(nursery)
                await self._handle(await self.inbox.receive())

    async def stand_by(self, cause: str, *, given_up: bool) -> None:
        reason = f"{cause}; it crashed too often to be restarted" if given_up else cause
        self._crash = Outcome("failed", reason)
        while True:
            if given_up:
                await self._answer(self.queue.withdraw(lambda request: True), self._crash)
            message = await self.inbox.receive()
            await self._handle(message)
            if given_up and isinstance(message, Reconfigure) and message.workspaces is not None:
                return

    async def dismiss(self, outcome: Outcome) -> None:
        """Once the actor has stopped for good, answer whoever is left."""
        tickets = [request.ticket for request in self.queue.withdraw(lambda request: True)]
        while self.inbox:
            tickets.append((await self.inbox.receive()).ticket)
        self.inbox.close()
        await self.outbox.post_shielded(Answered(tuple(tickets), outcome))

    async def _handle(self, message: ToManager) -> None:
        match message:
            case Request():
                await self._accept(message)
            case Leave():
                await self._let_go(message.ticket)
            case Reconfigure():
                await self._reconfigure(message)

    async def _accept(self, request: Request) -> None:
        key = request.key
        if not key.errand and key.view not in self._collections:
            self._collections[key.view] = Collection(key.epoch)
        if not request.fresh:
            operation = self.running.get(key)
            if operation and operation.joinable:
                operation.callers.append(request)
                return operation.follow_callers()
            collection = self._collection_for(key)
            if collection and (outcome := collection.standing_outcome(key.workspaces)):
                return await self._answer([request], outcome)
        self.queue.put(key, request, request.deadline)

    async def _let_go(self, ticket: int) -> None:
        for request in self.queue.withdraw(lambda request: request.ticket == ticket):
            return await self._turn_away(request)
        for operation in self.running.values():
            for caller in operation.callers:
                if caller.ticket == ticket:
                    operation.callers.remove(caller)
                    operation.follow_callers()
                    if self._goes_on(operation):
                        return await self._answer([caller], PENDING)
                    return operation.leavers.append(caller)

    def _goes_on(self, operation: Operation) -> bool:
        time_left = operation.deadline.remaining(trio.current_time())
        return not (operation.settling or operation.scope.cancel_called) and time_left > NEARLY_OVER

    async def _reject_expired(self) -> None:
        for request in self.queue.expire(trio.current_time()):
            await self._turn_away(request)

    async def _turn_away(self, request: Request) -> None:
        """Answer a request that never ran."""
        operation = self.running.get(request.key)
        if operation is None:
            await self._answer([request], self._crash or NEVER_RAN)
        elif self._goes_on(operation):
            await self._answer([request], PENDING)
        else:
            operation.bystanders.append(request)

    async def _reconfigure(self, message: Reconfigure) -> None:
        await self._answer(self.queue.withdraw(lambda r: r.key.view == message.view), SUPERSEDED)
        for key, operation in self.running.items():
            if key.view == message.view:
                operation.scope.cancel()
        with trio.CancelScope(shield=True):  # bounded, as the aggregator never blocks
            await self.outbox.wait_for_room()
        if message.workspaces is None:
            self._collections.pop(message.view, None)
        elif collection := self._collections.get(message.view):
            dropped = collection.reconfigure(message.epoch, (MACHINE, *message.workspaces))
            self.outbox.post_nowait(Committed(message.view, tuple(dropped)))
        await self.outbox.post_shielded(Answered((message.ticket,), Outcome("ok")))

    def _start_what_can(self, nursery: trio.Nursery) -> None:
        while self.queue and len(self.running) < self.source.capacity:
            callers = self.queue.take(trio.current_time(), busy=self.running)
            if not callers:
                return
            self._crash = None
            operation = Operation(callers, next(self._serials), self._stream)
            self.running[operation.request.key] = operation
            nursery.start_soon(self._operate, operation, nursery)

    async def _operate(self, operation: Operation, nursery: trio.Nursery) -> None:
        key = operation.request.key
        try:
            outcome, ending = await self._see_through(operation)
        except BaseException as error:
            del self.running[key]
            # The actor is going down, with this operation's crash or another's.
            for caller in operation.callers:
                self.queue.put(key, caller, caller.deadline)
            crashed = isinstance(error, Exception)
            fate = Outcome("failed", describe(error)) if crashed else self._unfinished(operation)
            await self._answer([*operation.leavers, *operation.bystanders], fate)
            raise
        del self.running[key]
        if collection := self._collection_for(key):
            collection.note(key.workspaces, outcome)
        await self._answer([*operation.callers, *operation.leavers], outcome)
        await self._answer(operation.bystanders, ended_outcome(NEVER_RAN, ending))
        if self.queue and not nursery.cancel_scope.cancel_called:
            self._start_what_can(nursery)

    async def _see_through(self, operation: Operation) -> tuple[Outcome, Ending]:
        work = self.source.begin(operation)
        try:
            outcome = await self._attempt(operation, work)
        finally:
            operation.settling = True
            with trio.CancelScope(shield=True):  # bounded by STOP_PATIENCE and KILL_PATIENCE
                ending = await work.end()
        return ended_outcome(outcome, ending), ending

    async def _attempt(self, operation: Operation, work: Work) -> Outcome:
        outcome = None
        try:
            with operation.scope:
                findings = await work.run()
                self._on_success()
                await self.outbox.wait_for_room()
                if self._commit(operation, findings):
                    outcome = committed_outcome(findings)
                    await work.save()
        except ManagerError as error:
            return Outcome("failed", describe(error))
        except OutOfTime as error:
            return Outcome("omitted", describe(error))
        return outcome or self._unfinished(operation)

    def _commit(self, operation: Operation, findings: Findings) -> bool:
        key = operation.request.key
        too_late = operation.deadline.expired(trio.current_time()) or not operation.callers
        if too_late or self._is_superseded(key):
            return False
        operation.settling = True
        if collection := self._collection_for(key):
            differences = collection.replace(key.workspaces, findings, operation.serial)
            if differences or findings.real_workspaces:
                message = Committed(key.view, tuple(differences), findings.real_workspaces)
                self.outbox.post_nowait(message)
        return True

    def _collection_for(self, key: Key) -> Collection | None:
        collection = None if key.errand else self._collections.get(key.view)
        return collection if collection and collection.epoch == key.epoch else None

    def _is_superseded(self, key: Key) -> bool:
        return not key.errand and self._collection_for(key) is None

    def _unfinished(self, operation: Operation) -> Outcome:
        if self._is_superseded(operation.request.key):
            return SUPERSEDED
        return unfinished_outcome(operation.deadline)

    async def _stream(self, operation: Operation, environments: Sequence[Environment]) -> None:
        await self.outbox.wait_for_room()
        tickets = tuple(caller.ticket for caller in operation.callers if caller.streaming)
        if tickets and not operation.scope.cancel_called:
            self.outbox.post_nowait(Found(tickets, tuple(environments)))

    async def _answer(self, requests: Iterable[Request], outcome: Outcome) -> None:
        if tickets := tuple(request.ticket for request in requests):
            await self.outbox.post_shielded(Answered(tickets, outcome))
