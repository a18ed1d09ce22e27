"""The runtime: one set of actors and workers, which any number of callers can share."""

import math
import os
import sys
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import cached_property, partial
from typing import TypeVar, TypeVarTuple

import msgspec
import trio
from msgspec.structs import replace

from pyroost.actors.aggregator import Aggregator
from pyroost.actors.change.actor import ChangeActor
from pyroost.actors.dead_paths import DeadPaths
from pyroost.actors.finder.backend import FinderBackend, FinderResolver
from pyroost.actors.freshness import Answers, Checker, Watcher
from pyroost.actors.jobs import (
    FORK_ENTRY,
    NO_CONTEXT,
    PIPE_ENTRY,
    Errand,
    Invocation,
    ManagerSpec,
    Outcome,
    Setup,
    annotations_of,
)
from pyroost.actors.manager import Backend
from pyroost.actors.messages import (
    NEVER_RAN,
    Ask,
    Configure,
    Key,
    Look,
    PendingCall,
    Settled,
    Withdraw,
)
from pyroost.actors.pools import SharedPool, WorkerPool
from pyroost.actors.reports import DeadlineExceeded, Progress, PyroostError, Statistics
from pyroost.actors.worker.errands import read_setup
from pyroost.actors.workers import WorkerBackend
from pyroost.locators.disk.context import Context
from pyroost.locators.model.record import WORKSPACE
from pyroost.supervision import wire
from pyroost.supervision.deadlines import Deadline
from pyroost.supervision.processes import fork_server, launchers
from pyroost.supervision.processes.fork_server import ForkServer
from pyroost.supervision.processes.launchers import (
    Launcher,
    LaunchError,
    SpawnLauncher,
)
from pyroost.supervision.supervisor import BackgroundTask, RestartPolicy, ungrouped

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

ERRANDS = ManagerSpec("errands")
RESOLVER = ManagerSpec("resolver")
"""Apart from other errands, since the interpreters that it runs may hang."""

SETUP_TIMEOUT = 1.0
BACKGROUND_DEADLINE = 10.0
_ERRAND_LANES = 32
_WARM_FOR_ERRANDS = 8
"""Batches that run side by side often end together, and the next ones need their workers."""
_SCAN_LANES = 4

OnProgress = Callable[[Progress], None] | None


class Runtime:
    """The supervision tree, as its callers see it. Get one from ``open_runtime``.

    It decides which backend does each manager's work, and carries orders to the aggregator.
    """

    def __init__(
        self,
        nursery: trio.Nursery,
        launcher: Launcher,
        *,
        lasting: bool,
        python: str | None = None,
    ) -> None:
        self.nursery = nursery
        self.launcher = launcher
        self.lasting = lasting
        """False for a host that asks once and exits, and so needs no background work."""
        self.closed = False
        self.dead_paths = DeadPaths(nursery, launcher, sentinels=lasting)
        self.watcher = Watcher(nursery, launcher)
        self._checker = Checker(nursery, launcher)
        self._shared_pool = SharedPool(launcher, warm=1 if lasting else _WARM_FOR_ERRANDS)
        self._errand_pool = WorkerPool(launcher, warm=_WARM_FOR_ERRANDS)
        self._walk_pool = WorkerPool(launcher, warm=1)
        for pool in (self._shared_pool, self._errand_pool, self._walk_pool) if lasting else ():
            # A quick question would spend most of its time on starting a worker.
            retiring = partial(pool.retire_when_idle, keep_lean=pool is self._errand_pool)
            self.start_supervised("retiring workers", retiring, trio.CancelScope())
        self.aggregator = Aggregator(nursery, self._make_backend, _restart_policy)
        self._python = python

    @cached_property
    def change_actor(self) -> ChangeActor:
        """Started on first use, so that those who only look do not pay for it."""
        return ChangeActor(self.nursery, self._python)

    def start_supervised(
        self, name: str, work: Callable[[], Awaitable[object]], life: trio.CancelScope
    ) -> None:
        """Run ``work`` until it returns or ``life`` is cancelled, and again after each crash."""
        self.nursery.start_soon(BackgroundTask(name, work).serve, life, name=name)

    @trio.lowlevel.enable_ki_protection
    async def call(
        self, order: Look | Ask | Configure, on_progress: OnProgress = None
    ) -> Settled | Outcome:
        """Post an order to the aggregator, and wait for its answer."""
        if self.closed or self.aggregator.inbox.closed:
            raise trio.ClosedResourceError("the roost has been closed")
        call = PendingCall(order)
        self.aggregator.inbox.post(call)
        try:
            while isinstance(reply := await call.replies.receive(), Progress):
                if on_progress is not None:
                    on_progress(reply)
        except BaseException:
            # Even a cancelled caller waits, or its work could commit after it had gone.
            self.aggregator.inbox.post(Withdraw(call))
            with trio.CancelScope(shield=True):  # bounded by GRACE
                while isinstance(await call.replies.receive(), Progress):
                    pass
            raise
        if isinstance(reply, Exception):
            raise reply
        return reply

    async def prepare(self, invocation: Invocation, deadline: Deadline) -> Setup:
        """Read a caller's settings, waiting only briefly for a place that does not answer."""
        timeout = min(SETUP_TIMEOUT, deadline.length / 3)
        # Even the shortest deadline gets its managers named, within the grace.
        longer = Deadline(deadline.start, max(deadline.end, deadline.start + SETUP_TIMEOUT / 2))
        outcome = await self.run_errand(
            read_setup,
            invocation,
            context=NO_CONTEXT,
            deadline=longer,
            timeout=timeout,
            due=deadline.end,
        )
        await self.dead_paths.add(outcome.value.dead)
        setup = outcome.value
        unread = tuple(place for place in outcome.blocked_on if place not in setup.silent_roots)
        return replace(setup, dead=(), silent_roots=(), notices=outcome.notices, unread=unread)

    async def poll_setup(self, invocation: Invocation) -> Outcome[Setup]:
        """Read a caller's settings again, to see whether they have changed."""
        deadline = Deadline.after(BACKGROUND_DEADLINE, trio.current_time())
        outcome = await self.run_errand(
            read_setup, invocation, context=NO_CONTEXT, deadline=deadline, polling=True
        )
        return replace(outcome, value=replace(outcome.value, dead=(), notices=outcome.notices))

    async def run_errand(
        self,
        function: Callable[[Context, *Ts], T],
        *arguments: *Ts,
        context: Context,
        deadline: Deadline,
        timeout: float = math.inf,
        cached: bool = True,
        manager: ManagerSpec = ERRANDS,
        fresh: bool = True,
        polling: bool = False,
        due: float = math.inf,
    ) -> Outcome[T]:
        """Call ``function`` in a worker. Raises ``PyroostError`` with the errand's own message.

        After ``timeout`` it stops waiting for places that do not answer. Equal errands share
        one run; without ``fresh``, even one that began before this call. The grace runs from
        ``due``, if that is before the deadline.
        """
        await trio.lowlevel.checkpoint_if_cancelled()
        if deadline.expired(trio.current_time()):  # it could only wait for others' work to end
            raise DeadlineExceeded(NEVER_RAN.reason)
        errand = Errand.of(function, *arguments, cached=cached)
        closing_time = min(deadline.closing_time, trio.current_time() + timeout)
        ask = Ask(
            manager=manager,
            errand=errand,
            key=Key(0, 0, (), wire.encode((errand, context))),
            context=context,
            deadline=deadline,
            closing_time=closing_time,
            fresh=fresh,
            polling=polling,
            due=due,
        )
        outcome = await self.call(ask)
        assert isinstance(outcome, Outcome)
        if outcome.committed:
            value = msgspec.convert(outcome.value, annotations_of(function)["return"])
            return replace(outcome, value=value)
        if outcome.status == "failed" and not outcome.blocked_on:
            raise PyroostError(outcome.reason, code=outcome.error_code)
        raise DeadlineExceeded(outcome.reason)

    def statistics(self) -> Statistics:
        dead = sorted({each.path for each in self.dead_paths.current()})
        helpers = (*self.watcher.helper.statistics(), *self._checker.helper.statistics())
        return Statistics((*self.aggregator.statistics(), *helpers), tuple(dead))

    def _make_backend(self, spec: ManagerSpec) -> Backend:
        if spec.finder is not None:
            return (FinderResolver if spec.resolver else FinderBackend)(spec, self)
        # A plug-in may read what no fingerprint holds, and a command asks nothing twice.
        answers = Answers(self._checker) if spec.built_in and self.lasting else None
        lanes = _ERRAND_LANES if spec in (ERRANDS, RESOLVER) else _SCAN_LANES
        return WorkerBackend(spec, self._pool_for(spec), self.dead_paths, answers, lanes)

    def _pool_for(self, spec: ManagerSpec) -> WorkerPool:
        if not spec.built_in:  # a plug-in may spoil its worker
            return WorkerPool(self.launcher, warm=int(self.lasting))
        # With many callers, a quick question must not wait for a scan.
        if self.lasting and spec in (ERRANDS, RESOLVER):
            return self._errand_pool
        # The walk takes about as long as all the others together.
        return self._walk_pool if spec.name == WORKSPACE else self._shared_pool


def _restart_policy(spec: ManagerSpec) -> RestartPolicy:
    # Every call needs errands, so one bad moment must not cost them for long.
    return RestartPolicy(rest=1.0) if spec in (ERRANDS, RESOLVER) else RestartPolicy()


def _make_launcher(nursery: trio.Nursery, python: str | None, early: ForkServer | None) -> Launcher:
    if sys.platform != "win32" and hasattr(os, "fork"):
        return launchers.ForkLauncher(nursery, FORK_ENTRY, python, early)
    return SpawnLauncher(nursery, PIPE_ENTRY, python)


def start_early() -> ForkServer | None:
    """Fork the fork server from this process, which must be ours alone, before its loop starts.

    The workers then share all that it has imported. ``open_runtime`` owns the result, and reports
    any fault.
    """
    if sys.platform == "win32" or not hasattr(os, "fork"):
        return None
    try:
        return fork_server.start_fork_server(FORK_ENTRY, by_forking=threading.active_count() == 1)
    except OSError:
        return None


@asynccontextmanager
async def open_runtime(
    *, python: str | None = None, early: ForkServer | None = None, lasting: bool = True
) -> AsyncIterator[Runtime]:
    """When the block ends, so has every task and process. ``early`` is from ``start_early``."""
    with ungrouped():
        async with trio.open_nursery() as nursery:
            runtime = await nursery.start(_run_tree, python, early, lasting)
            assert isinstance(runtime, Runtime)
            try:
                yield runtime
            finally:
                runtime.closed = True
                nursery.cancel_scope.cancel()


@trio.lowlevel.enable_ki_protection
async def _run_tree(
    python: str | None,
    early: ForkServer | None,
    lasting: bool,
    task_status: trio.TaskStatus[Runtime],
) -> None:
    """Start the launcher and then the actors, and once cancelled stop them in reverse.

    This is a task of its own, in which no ``KeyboardInterrupt`` is raised. Wherever one lands,
    it reaches here as a cancellation, so no step of the stopping can be skipped.
    """
    with ungrouped():
        async with trio.open_nursery() as outer:
            # The launcher outlives the actors, which need it to confirm that their work ended.
            with trio.CancelScope(shield=True):  # a cancelled start() would wait on it for ever
                processes = await outer.start(_shielded_nursery)
            assert isinstance(processes, trio.Nursery)
            launcher = _make_launcher(processes, python, early)
            try:
                await launcher.wait_ready()
                with ungrouped():
                    async with trio.open_nursery() as actors:
                        task_status.started(
                            Runtime(actors, launcher, lasting=lasting, python=python)
                        )
                        await trio.sleep_forever()
            except LaunchError as error:
                raise PyroostError(str(error)) from None
            finally:
                with trio.CancelScope(shield=True):  # bounded by KILL_TIMEOUT
                    await launcher.aclose()
                processes.cancel_scope.cancel()


@trio.lowlevel.enable_ki_protection
async def _shielded_nursery(task_status: trio.TaskStatus[trio.Nursery]) -> None:
    async with trio.open_nursery() as nursery:
        nursery.cancel_scope.shield = True
        task_status.started(nursery)
        await trio.sleep_forever()
