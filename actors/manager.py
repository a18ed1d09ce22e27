"""The manager actor. It keeps these rules, whatever its backend does:

- Per slot, one operation runs. Those who may share it join it; the rest wait, and share the next.
- A collection changes only in ``_commit``, which has no checkpoint, and which first checks
  the clock, the callers and the epoch. Cancellation alone would not stop a late write.
- Nobody hears how an operation ended until its work has ended too.
- It applies no deadline. Work ends when its last request has left, as the aggregator tells it.
- One caller's fault is its own. Work that hangs gives up its lane, and crashes past the restart
  limit fail only the caller whose work it was.
- Every request is answered exactly once. After a crash, its callers wait for the restart.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import count
from typing import Protocol

import trio
from msgspec.structs import replace

from pyroost.actors.jobs import ManagerSpec, Outcome, Shelf
from pyroost.actors.messages import (
    CLOSED,
    NEVER_RAN,
    PENDING,
    SUPERSEDED,
    Answered,
    Ask,
    Committed,
    Difference,
    Found,
    FromManager,
    Key,
    Leave,
    Reconfigure,
    Restate,
    Slot,
    ToManager,
    committed_outcome,
    ended_outcome,
    unfinished_outcome,
)
from pyroost.actors.reports import ManagerStatistics, StageStatistics
from pyroost.locators.model.record import CLAIMED, MACHINE, Environment, lies_under
from pyroost.supervision.deadlines import Deadline, ExpiringQueue
from pyroost.supervision.errors import Explained, describe
from pyroost.supervision.supervisor import Mailbox, RestartPolicy, Supervisor

NEARLY_OVER = 0.1
"""A caller who leaves this close to an operation's end waits to hear how it ended."""
LANE_TIMEOUT = 0.5
"""An operation that has run this long may be hanging, so others no longer queue behind it."""

_CRASHED: Outcome = Outcome("failed", error_code="crashed")
_EMPTY: Shelf = {}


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


class Collection:
    """Records on *shelves*: one for each workspace, and one for the machine.

    A scan replaces only the shelves that it read, and keeps what lies under a place that did not
    answer. Each change is returned as a difference, for the aggregator.
    """

    def __init__(self, epoch: int) -> None:
        self.epoch = epoch
        self._shelves: dict[str, Shelf] = {}
        self._read_by: dict[str, int] = {}
        self._undecided: dict[str, Mapping[str, str]] = {}
        self._complete: dict[str, Outcome] = {}

    def replace(self, workspaces: Iterable[str], found: Outcome, serial: int) -> list[Difference]:
        """Swap in what operation number ``serial`` found, and return what that changed."""
        differences = []
        for workspace in workspaces:
            # Operations on different sets of workspaces overlap. The later look wins.
            if serial < self._read_by.get(workspace, 0):
                continue
            self._read_by[workspace] = serial
            self._undecided[workspace] = found.undecided
            old = self._shelves.get(workspace, _EMPTY)
            new = found.shelves.get(workspace, _EMPTY)
            if found.undecided:
                self._complete.pop(workspace, None)
                new = _with_what_may_remain(old, new, list(found.undecided))
            self._shelves[workspace] = new
            if new is not old:
                changed = tuple(record for id, record in new.items() if old.get(id) != record)
                removed = tuple(id for id in old if id not in new)
                if changed or removed:
                    differences.append(Difference(workspace, changed, removed))
        return differences

    def undecided(self, workspaces: Iterable[str]) -> dict[str, str]:
        """What these shelves lack. A later look that won may have seen less than the loser."""
        return {k: v for each in workspaces for k, v in self._undecided[each].items()}

    def note(self, workspaces: Iterable[str], outcome: Outcome, serial: int) -> None:
        """Only a complete answer may be given again without a new look."""
        for workspace in workspaces:
            if serial < self._read_by.get(workspace, 0):
                continue
            if outcome.status == "ok":
                self._complete[workspace] = outcome
            else:
                self._complete.pop(workspace, None)

    def standing_outcome(self, workspaces: Sequence[str]) -> Outcome | None:
        outcomes = [self._complete[each] for each in workspaces if each in self._complete]
        if not outcomes or len(outcomes) < len(workspaces):
            return None
        notices = dict.fromkeys(notice for each in outcomes for notice in each.notices)
        return replace(outcomes[0], notices=tuple(notices))

    def restate(self) -> list[Difference]:
        return [Difference(w, tuple(shelf.values()), ()) for w, shelf in self._shelves.items()]

    def reconfigure(self, epoch: int, kept: Iterable[str]) -> list[Difference]:
        self.epoch = epoch
        self._complete.clear()
        dropped = sorted(self._shelves.keys() - set(kept))
        for workspace in dropped:
            del self._read_by[workspace], self._undecided[workspace]
        return [Difference(each, (), tuple(self._shelves.pop(each))) for each in dropped]


def _with_what_may_remain(old: Shelf, new: Shelf, places: list[str]) -> Shelf:
    kept = {
        id: replace(record, stale=True)
        for id, record in old.items()
        if id not in new and lies_under(record, places)
    }
    return {**new, **kept} if kept else new


class ManagerActor:
    """Owns one manager's collections, one for each caller, and the operations that fill them."""

    def __init__(
        self,
        spec: ManagerSpec,
        backend: Backend,
        policy: RestartPolicy,
        tell_aggregator: Callable[[FromManager], None],
    ) -> None:
        self.name = spec.name
        self.inbox = Mailbox[ToManager]()
        self._spec = spec
        self._backend = backend
        self._supervisor = Supervisor(policy)
        self._tell = tell_aggregator
        self._running: dict[Slot, Operation] = {}
        self._queue = ExpiringQueue[Slot, Ask]()
        self._collections: dict[int, Collection] = {}
        self._serials = count(1)
        self._crash: Outcome | None = None
        self._culprit: int | bytes = 0
        self._rest = policy.rest
        self._barred: dict[int | bytes, tuple[float, Outcome]] = {}
        """The owners of work that crashed too often, each with until when, and its answer."""

    def statistics(self) -> ManagerStatistics:
        return ManagerStatistics(
            self.name,
            self._supervisor.state,
            self._supervisor.restarts,
            self._supervisor.cause,
            len(self._running),
            len(self._queue),
            tuple(self._backend.processes()),
            tuple(self._backend.stages()),
        )

    @trio.lowlevel.enable_ki_protection
    async def serve(self, life: trio.CancelScope) -> None:
        """Run under a supervisor until cancelled. Then answer whoever is left."""
        try:
            with life:
                await self._supervisor.supervise(self)
        finally:
            self.inbox.close()
            tickets = [request.ticket for request in self._queue.withdraw(lambda request: True)]
            tickets += [each.ticket for each in self.inbox.drain() if not isinstance(each, Restate)]
            self._tell(Answered(tuple(tickets), CLOSED))
            with trio.CancelScope(shield=True):  # bounded by KILL_TIMEOUT
                await self._backend.aclose()

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            while True:
                self._start_what_can(nursery)
                await self.inbox.wait_until(self._next_free_lane())
                # Requests that came together are all queued first, and so share one operation.
                for message in self.inbox.drain():
                    self._handle(message)

    async def stand_by(self, cause: str, *, given_up: bool) -> None:
        reason = f"{cause}; it crashed too often to be restarted" if given_up else cause
        self._crash = replace(self._crash or _CRASHED, reason=reason)
        if given_up:
            culprit, now = self._culprit, trio.current_time()
            self._barred = {owner: bar for owner, bar in self._barred.items() if bar[0] > now}
            self._barred[culprit] = now + self._rest, self._crash
            self._answer(self._queue.withdraw(lambda ask: ask.key.owner == culprit), self._crash)
        while not (given_up and self._queue):  # another caller deserves a fresh start
            self._handle(await self.inbox.receive())

    def _handle(self, message: ToManager) -> None:
        match message:
            case Ask():
                self._accept(message)
            case Leave(ticket):
                self._let_go(ticket)
            case Reconfigure(ticket, caller, epoch, workspaces):
                self._enter_epoch(caller, epoch, workspaces)
                self._tell(Answered((ticket,), Outcome()))
            case Restate(caller):
                collection = self._collections.get(caller)
                whole = tuple(collection.restate()) if collection else ()
                self._tell(Committed(self._spec, caller, whole, restated=True))

    def _accept(self, request: Ask) -> None:
        key = request.key
        if not key.errand:
            if key.caller not in self._collections:
                self._collections[key.caller] = Collection(key.epoch)
            elif key.epoch > self._collections[key.caller].epoch:  # it overtook its Reconfigure
                self._enter_epoch(key.caller, key.epoch, request.context.workspaces)
        barred_until, answer = self._barred.get(key.owner, (0.0, None))
        if answer and trio.current_time() < barred_until:
            return self._answer([request], answer)
        if not (request.fresh or request.deadline.expired(trio.current_time())):
            operation = self._running.get(key.slot)
            if operation and operation.joinable:
                return self._join(request, operation)
            collection = self._collection_for(key)
            if collection and (outcome := collection.standing_outcome(key.workspaces)):
                return self._answer([request], outcome)
        self._queue.put(key.slot, request, request.deadline)

    def _join(self, request: Ask, operation: Operation) -> None:
        operation.callers.append(request)
        operation.follow_callers()
        if self._goes_on(operation):  # so the end that these were waiting for is no longer near
            waiting = [*operation.leavers, *operation.bystanders]
            operation.leavers, operation.bystanders = [], []
            self._answer(waiting, PENDING)

    def _let_go(self, ticket: int) -> None:
        for request in self._queue.withdraw(lambda request: request.ticket == ticket):
            return self._turn_away(request)
        for operation in self._running.values():
            for caller in operation.callers:
                if caller.ticket == ticket:
                    operation.callers.remove(caller)
                    operation.follow_callers()
                    if self._goes_on(operation):
                        return self._answer([caller], PENDING)
                    return operation.leavers.append(caller)

    def _goes_on(self, operation: Operation) -> bool:
        time_left = operation.deadline.remaining(trio.current_time())
        return not (operation.settling or operation.scope.cancel_called) and time_left > NEARLY_OVER

    def _turn_away(self, request: Ask, outcome: Outcome | None = None) -> None:
        """Answer a request that never ran."""
        operation = self._running.get(request.key.slot)
        if operation is None:
            self._answer([request], outcome or self._crash or NEVER_RAN)
        elif self._goes_on(operation):
            self._answer([request], PENDING)
        else:
            operation.bystanders.append(request)

    def _enter_epoch(self, caller: int, epoch: int, workspaces: Sequence[str] | None) -> None:
        collection = self._collections.get(caller)
        if collection is None or collection.epoch >= epoch:
            return
        self._barred.pop(caller, None)
        if workspaces is None:
            del self._collections[caller]
        elif dropped := collection.reconfigure(epoch, (MACHINE, CLAIMED, *workspaces)):
            self._tell(Committed(self._spec, caller, tuple(dropped)))
        for operation in self._running.values():
            if operation.request.key.caller == caller:
                operation.scope.cancel()
        for request in self._queue.withdraw(lambda request: request.key.caller == caller):
            self._turn_away(request, SUPERSEDED)

    def _lanes_held_until(self) -> list[float]:
        now = trio.current_time()
        ends = (operation.began + LANE_TIMEOUT for operation in self._running.values())
        return [end for end in ends if end > now]

    def _has_free_lane(self) -> bool:
        backend = self._backend
        below_limit = len(self._running) < backend.capacity + backend.overflow
        return below_limit and len(self._lanes_held_until()) < backend.capacity

    def _next_free_lane(self) -> float:
        return min(self._lanes_held_until(), default=math.inf) if self._queue else math.inf

    def _start_what_can(self, nursery: trio.Nursery) -> None:
        while self._queue and self._has_free_lane() and not _is_cancelled():
            callers = self._queue.take(trio.current_time(), busy=self._running)
            if not callers:
                return
            self._crash = None
            operation = Operation(callers, next(self._serials), self._stream)
            self._running[operation.request.key.slot] = operation
            nursery.start_soon(self._operate, operation, nursery)

    @trio.lowlevel.enable_ki_protection
    async def _operate(self, operation: Operation, nursery: trio.Nursery) -> None:
        try:
            outcome = await self._see_through(operation, nursery.cancel_scope)
        except BaseException as error:
            self._go_down(operation, error, nursery.cancel_scope)
            raise
        if outcome.committed:
            self._supervisor.note_success()
        self._vacate(operation, outcome)
        self._answer([*operation.callers, *operation.leavers], outcome)
        if operation.bystanders:
            self._answer(operation.bystanders, ended_outcome(NEVER_RAN, operation.ending))
        self._start_what_can(nursery)

    def _go_down(self, operation: Operation, error: BaseException, actor: trio.CancelScope) -> None:
        """The actor is going down, with this operation's crash or another's, or the runtime."""
        actor.cancel()
        key = operation.request.key
        if isinstance(error, Exception):
            fate = self._crash = ended_outcome(
                replace(_CRASHED, reason=describe(error)), operation.ending
            )
            self._culprit = key.owner
        else:
            fate = ended_outcome(self._unfinished(operation), operation.ending)
        self._vacate(operation, fate)
        finished = [*operation.leavers, *operation.bystanders]
        for caller in operation.callers:
            if self._is_superseded(key):
                finished.append(caller)
            else:
                self._queue.put(key.slot, caller, caller.deadline)
        self._answer(finished, fate)

    def _vacate(self, operation: Operation, outcome: Outcome) -> None:
        key = operation.request.key
        del self._running[key.slot]
        if collection := self._collection_for(key):
            collection.note(key.workspaces, outcome, operation.serial)

    async def _see_through(self, operation: Operation, actor: trio.CancelScope) -> Outcome:
        if known := await self._backend.recall(operation.request):
            await _stop_with(actor)
            return self._commit(operation, known) or self._unfinished(operation)
        if operation.scope.cancel_called:
            return self._unfinished(operation)
        work = self._backend.begin(operation)
        try:
            outcome = await self._attempt(operation, work, actor)
        finally:
            operation.settling = True
            with trio.CancelScope(shield=True):  # bounded by STOP_TIMEOUT and KILL_TIMEOUT
                operation.ending = await work.end()
        return ended_outcome(outcome, operation.ending)

    async def _attempt(self, operation: Operation, work: Work, actor: trio.CancelScope) -> Outcome:
        outcome = None
        try:
            with operation.scope:
                found = await work.run()
                await _stop_with(actor)
                if outcome := self._commit(operation, found):
                    await work.save()
        except ManagerError as error:
            return Outcome("failed", describe(error), error_code=error.code)
        except OutOfTime as error:
            return Outcome("omitted", describe(error))
        return outcome or self._unfinished(operation)

    def _commit(self, operation: Operation, found: Outcome) -> Outcome | None:
        key = operation.request.key
        too_late = operation.deadline.expired(trio.current_time()) or not operation.callers
        if too_late or self._is_superseded(key):
            return None
        operation.settling = True
        if not key.errand:
            collection = self._collections[key.caller]
            differences = collection.replace(key.workspaces, found, operation.serial)
            if differences or found.real_workspaces:
                message = Committed(
                    self._spec, key.caller, tuple(differences), found.real_workspaces
                )
                self._tell(message)
            if undecided := collection.undecided(key.workspaces):
                found = replace(found, undecided={**undecided, **found.undecided})
        return committed_outcome(found)

    def _collection_for(self, key: Key) -> Collection | None:
        collection = None if key.errand else self._collections.get(key.caller)
        return collection if collection and collection.epoch == key.epoch else None

    def _is_superseded(self, key: Key) -> bool:
        return not key.errand and self._collection_for(key) is None

    def _unfinished(self, operation: Operation) -> Outcome:
        if self._is_superseded(operation.request.key):
            return SUPERSEDED
        return unfinished_outcome(operation.deadline)

    def _stream(self, operation: Operation, environments: Sequence[Environment]) -> None:
        tickets = tuple(caller.ticket for caller in operation.callers if caller.streaming)
        if tickets and not operation.scope.cancel_called:
            self._tell(Found(tickets, tuple(environments)))

    def _answer(self, requests: Iterable[Ask], outcome: Outcome) -> None:
        if tickets := tuple(request.ticket for request in requests):
            self._tell(Answered(tickets, outcome))


async def _stop_with(actor: trio.CancelScope) -> None:
    """An actor that is going down must not commit: with its inbox unread, anyone may have left."""
    if actor.cancel_called:
        await trio.lowlevel.checkpoint()


def _is_cancelled() -> bool:
    return trio.current_effective_deadline() == -math.inf
