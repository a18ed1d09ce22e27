"""The public calls for a program with no event loop. Each starts workers, asks, and ends them."""

import threading
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

import trio

from pyroost._roost import (
    StrPath,
    audit_params,
    list_params,
    make_invocation,
    optional_text,
    record_or_path,
)
from pyroost.actors.caller import Caller, open_caller, starting_now
from pyroost.actors.jobs import Invocation
from pyroost.actors.reports import Report
from pyroost.actors.runtime import open_runtime
from pyroost.features.audit import auditing
from pyroost.features.listing import list_environments
from pyroost.features.packages import PackageReport
from pyroost.features.packages import packages as read_packages
from pyroost.features.requests import DEFAULT_DEADLINE, RUN_MODES, absolute_path
from pyroost.features.which import which as choose_environment
from pyroost.locators.model.record import Environment, Selection
from pyroost.supervision import wire
from pyroost.supervision.deadlines import Deadline, check_seconds

T = TypeVar("T")

_SIGNAL_INTERVAL = 0.05
"""On Windows, no signal handler runs until a wait for another thread has timed out."""


def discover(
    workspaces: Iterable[StrPath] = (),
    *,
    scope: StrPath = "all",
    deadline: float = DEFAULT_DEADLINE,
    python: StrPath | None = None,
    has: Iterable[str] = (),
    **options: Any,
) -> Report:
    """Look once, for a caller without Trio. ``options`` are those of ``open_roost``."""
    params = list_params(scope, has)

    async def look(caller: Caller, limit: Deadline) -> Report:
        return await list_environments(caller, params, limit, None, fresh=True)

    return _run_once(look, make_invocation(workspaces, **options), deadline, python)


def which(
    path: StrPath = ".",
    *,
    deadline: float = DEFAULT_DEADLINE,
    python: StrPath | None = None,
    workspaces: Iterable[StrPath] = (),
    **options: Any,
) -> Selection:
    """``Roost.which``, for a caller without Trio. ``options`` are those of ``open_roost``."""
    absolute, invocation = absolute_path(path), make_invocation(workspaces, **options)

    async def choose(caller: Caller, limit: Deadline) -> Selection:
        return await choose_environment(caller, absolute, limit, variables=invocation.variables)

    return _run_once(choose, invocation, deadline, python)


def resolve(
    path: StrPath,
    *,
    run: bool | None = None,
    deadline: float = DEFAULT_DEADLINE,
    python: StrPath | None = None,
    workspaces: Iterable[StrPath] = (),
    **options: Any,
) -> Environment:
    """``Roost.resolve``, for a caller without Trio. ``options`` are those of ``open_roost``."""
    absolute = absolute_path(path)

    async def describe(caller: Caller, limit: Deadline) -> Environment:
        return await caller.resolve(absolute, RUN_MODES[run], limit)

    return _run_once(describe, make_invocation(workspaces, **options), deadline, python)


def packages(
    environment: Environment | StrPath,
    *,
    deadline: float = DEFAULT_DEADLINE,
    python: StrPath | None = None,
    workspaces: Iterable[StrPath] = (),
    **options: Any,
) -> PackageReport:
    """``Roost.packages``, for a caller without Trio. ``options`` are those of ``open_roost``."""
    named = record_or_path(environment)

    async def read(caller: Caller, limit: Deadline) -> PackageReport:
        return await read_packages(caller, named, limit)

    return _run_once(read, make_invocation(workspaces, **options), deadline, python)


def audit(
    workspaces: Iterable[StrPath] = (),
    *,
    environment: Environment | StrPath | None = None,
    db: StrPath | None = None,
    offline: bool = False,
    files: bool = False,
    ignore: Iterable[str] = (),
    deadline: float = auditing.AUDIT_DEADLINE,
    python: StrPath | None = None,
    **options: Any,
) -> auditing.Audit:
    """``Roost.audit``, for a caller without Trio. ``options`` are those of ``open_roost``."""
    invocation = make_invocation(workspaces, **options)
    params = audit_params(invocation, environment, db, offline, files, ignore)

    async def examine(caller: Caller, limit: Deadline) -> auditing.Audit:
        return await auditing.audit(caller, params, limit)

    return _run_once(examine, invocation, deadline, python)


def to_json(value: object) -> str:
    """A record, a report or any other result, or a list or dictionary of them, as JSON.

    It has the keys that the commands print. Unlike msgspec, it takes a path that is not UTF-8.
    """
    return wire.encode(value).decode()


def _run_once(
    work: Callable[[Caller, Deadline], Awaitable[T]],
    invocation: Invocation,
    deadline: float,
    python: StrPath | None,
) -> T:
    """Block on one call, and leave nothing running."""
    check_seconds(deadline)

    async def main() -> T:
        async with open_runtime(python=optional_text(python), lasting=False) as runtime:
            limit = starting_now(deadline)
            return await work(await open_caller(runtime, invocation, limit), limit)

    return _run_in_thread(main)


def _run_in_thread(main: Callable[[], Awaitable[T]]) -> T:
    """Like ``trio.run``, which in the main thread would take over the program's signals.

    If a signal handler raises meanwhile, as Ctrl-C's does, the work is ended first.
    """
    outcome: Future[T] = Future()
    started: Future[trio.lowlevel.TrioToken] = Future()
    scope, interrupted, ended = trio.CancelScope(), threading.Event(), threading.Event()

    async def until_interrupted() -> T:
        started.set_result(trio.lowlevel.current_trio_token())
        with scope:
            if not interrupted.is_set():
                return await main()
        raise KeyboardInterrupt  # nobody sees this one: the caller is raising its own

    def run() -> None:
        try:
            outcome.set_result(trio.run(until_interrupted))
        except BaseException as error:
            outcome.set_exception(error)
        ended.set()

    # A daemon, so that a second Ctrl-C lets the program exit at once.
    thread = threading.Thread(target=run, name="pyroost", daemon=True)
    try:
        thread.start()
        while not ended.wait(_SIGNAL_INTERVAL):
            pass
    except BaseException:
        interrupted.set()
        if started.done():  # if not, it will start no work
            with suppress(trio.RunFinishedError):
                started.result().run_sync_soon(scope.cancel)
            thread.join()
        raise
    thread.join()
    return outcome.result()
