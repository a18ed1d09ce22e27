"""Following a caller's changes, with the background work that lasts while anyone does."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, ExitStack, contextmanager
from functools import partial

import trio
from msgspec import Struct
from msgspec.structs import replace

from pyroost.actors.caller import Caller
from pyroost.actors.jobs import Invocation, Setup
from pyroost.actors.messages import Change, Resync, Snapshot, Subscription
from pyroost.actors.reports import ManagerReport, PyroostError
from pyroost.actors.runtime import Runtime
from pyroost.features.requests import DEFAULT_DEADLINE
from pyroost.features.which import ChoiceRequest, choose, which
from pyroost.locators.disk.fingerprint import Signatures
from pyroost.locators.model.notices import Notice
from pyroost.locators.model.record import Environment, Selection
from pyroost.supervision.deadlines import Deadline
from pyroost.supervision.supervisor import ungrouped

SNAPSHOT_TIMEOUT = 1.0
"""How long the snapshot waits for the first look. Slower managers' records come as changes."""
_CHECK_INTERVAL = 0.05
"""Every manager's poll is a look. Those that settle this close together get one check."""


class Coverage(Struct, frozen=True):
    """How a subscription's first look ended: a report without its records."""

    complete: bool
    warnings: tuple[str, ...]
    managers: tuple[ManagerReport, ...]


News = list[Change] | Coverage
"""Changes that are ready together are told together, or a backlog would hold up the coverage."""


@contextmanager
def subscribe(caller: Caller, *, watch: bool) -> Iterator[Subscription]:
    """Receive a caller's changes. With ``watch``, the disk is watched for as long as this lasts."""
    with ExitStack() as stack:
        subscription = stack.enter_context(caller.subscribe())
        stack.enter_context(caller.sharing(_announce_selections))
        if watch:
            stack.enter_context(caller.sharing(stay_current))
        yield subscription


async def follow(
    caller: Caller,
    deadline: Deadline,
    tell: Callable[[News], Awaitable[None]],
    *,
    watch: bool,
) -> None:
    """Tell of a snapshot, then of each change, until cancelled. The deadline is the look's."""
    looked, news_told = trio.Event(), trio.Event()
    last_told = -1

    async def look() -> None:
        nonlocal news_told
        settled = await caller.settle("all", deadline, fresh=True)
        looked.set()
        while last_told < settled.sequence:  # or a client would take a short list for complete
            await news_told.wait()
            news_told = trio.Event()
        report = settled.report
        await tell(Coverage(report.complete, report.warnings, report.managers))

    with ungrouped():
        async with trio.open_nursery() as nursery:
            nursery.start_soon(look)
            with trio.move_on_after(SNAPSHOT_TIMEOUT):
                await looked.wait()
            with subscribe(caller, watch=watch) as changes:
                async for first in changes:
                    await tell(ready := [first, *changes.drain()])
                    last_told = ready[-1].sequence
                    news_told.set()


async def follow_settings(
    runtime: Runtime,
    invocation: Invocation,
    deadline: Deadline,
    caller_for: Callable[[Setup], AbstractAsyncContextManager[Caller]],
    tell: Callable[[News], Awaitable[None]],
) -> None:
    """Like ``follow`` with ``watch``, but start again, with a resync, when the settings change."""
    setup = await runtime.prepare(invocation, deadline)
    sequence: int | None = None
    offset = 0

    def in_one_series(change: Change) -> Change:
        nonlocal sequence, offset
        if isinstance(change, Snapshot) and sequence is not None:
            offset = sequence + 1 - change.sequence
            change = Resync(change.sequence, change.environments)
        sequence = change.sequence + offset
        return replace(change, sequence=sequence)

    async def tell_in_one_series(news: News) -> None:
        await tell(news if isinstance(news, Coverage) else list(map(in_one_series, news)))

    async def look_at_settings() -> Signatures | None:
        nonlocal setup
        outcome = await runtime.poll_setup(invocation)
        if outcome.status == "ok" and outcome.value != replace(setup, unread=()):
            setup = outcome.value
            nursery.cancel_scope.cancel()
        return outcome.consulted

    while True:
        with ungrouped():
            async with caller_for(setup) as caller, trio.open_nursery() as nursery:
                nursery.start_soon(runtime.watcher.keep_current, look_at_settings)
                await follow(caller, deadline, tell_in_one_series, watch=True)
                nursery.cancel_scope.cancel()
                return
        deadline = Deadline.after(deadline.length, trio.current_time())


async def adopt_settings(caller: Caller, invocation_now: Callable[[], Invocation]) -> None:
    """Reconfigure a caller whenever its settings change. It keeps the managers that it has."""

    async def look() -> Signatures | None:
        invocation = invocation_now()
        outcome = await caller.runtime.poll_setup(invocation)
        if invocation is not invocation_now():  # or this would undo a call of `configure`
            return None
        setup = outcome.value
        if setup.managers != caller.setup.managers:
            message = "the settings now name other managers; open the roost again to use them"
            notices = (*setup.notices, Notice("setting-not-followed", message))
            setup = replace(setup, managers=caller.setup.managers, notices=notices)
        if outcome.status == "ok" and setup != caller.setup:
            await caller.configure(setup)
        return outcome.consulted

    await caller.runtime.watcher.keep_current(look)


async def stay_current(caller: Caller) -> None:
    """Look again whenever the disk changes, until the caller closes.

    Each manager, and each workspace's choice, has its own loop, so none can delay another.
    """
    keep_current = caller.runtime.watcher.keep_current
    while not caller.closed:
        async with trio.open_nursery() as nursery:
            for manager in caller.setup.managers:
                if manager.has_places:
                    nursery.start_soon(keep_current, partial(caller.poll, manager))
            for workspace in caller.context.workspaces:
                choosing = partial(caller.poll_errand, choose, ChoiceRequest(path=workspace))
                nursery.start_soon(keep_current, choosing)
            await caller.reconfigured()
            nursery.cancel_scope.cancel()


async def _announce_selections(caller: Caller) -> None:
    """Tell subscribers when a workspace's environment becomes another.

    The first answers are only noted, and each later look checks them.
    """
    async with trio.open_nursery() as nursery:
        announcer = _Announcer(caller, nursery)
        while not caller.closed:
            announcer.check_all()
            await caller.looked()


class _Announcer:
    """Asks ``which`` about each workspace, and announces an answer that differs from the last."""

    def __init__(self, caller: Caller, nursery: trio.Nursery) -> None:
        self._caller = caller
        self._nursery = nursery
        self._unread = set(caller.context.workspaces)
        self._answers: dict[str, Environment | None] = {}
        self._due: set[str] = set()
        self._busy: set[str] = set()

    def check_all(self) -> None:
        """Each workspace has its own task, so that one that hangs delays no other."""
        self._due = set(self._caller.context.workspaces)
        self._answers = {k: v for k, v in self._answers.items() if k in self._due}
        for workspace in self._due - self._busy:
            self._busy.add(workspace)
            self._nursery.start_soon(self._check_while_due, workspace)

    async def _check_while_due(self, workspace: str) -> None:
        while workspace in self._due:
            self._due.discard(workspace)
            await self._check(workspace)
            await trio.sleep(_CHECK_INTERVAL)
        self._busy.discard(workspace)

    async def _check(self, workspace: str) -> None:
        caller = self._caller
        deadline = Deadline.after(DEFAULT_DEADLINE, trio.current_time())
        try:
            selection = await which(caller, workspace, deadline, fresh=False)
        except PyroostError as error:
            selection = Selection(None, str(error), complete=error.code != "internal-error")
        except trio.ClosedResourceError:
            return
        is_first = workspace in self._unread
        self._unread.discard(workspace)
        # A path that is blocked for now has not changed the answer.
        if not selection.complete or workspace not in caller.context.workspaces:
            return
        known = workspace in self._answers and self._answers[workspace] == selection.environment
        self._answers[workspace] = selection.environment
        if not (known or is_first or caller.closed):
            caller.announce(workspace, selection)
