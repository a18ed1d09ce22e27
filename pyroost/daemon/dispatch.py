"""Answer one request, whichever connection it came on."""

import math
import os
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any, TypeVar

import msgspec
import trio
from msgspec.structs import replace

from pyroost import __version__
from pyroost.actors.caller import starting_now
from pyroost.actors.reports import DeadlineExceeded, Progress, PyroostError, UsageError
from pyroost.actors.runtime import Runtime
from pyroost.client import surroundings
from pyroost.daemon import protocol
from pyroost.daemon.callers import Callers
from pyroost.daemon.protocol import Limits, NoParams, SubscribeParams
from pyroost.features import listing, packages, which
from pyroost.features.audit import auditing
from pyroost.features.requests import Params
from pyroost.features.run import activation
from pyroost.features.scripts import routing
from pyroost.features.watching import Coverage, News, follow, follow_settings
from pyroost.supervision.rpc import (
    INVALID_PARAMS,
    METHOD_NOT_FOUND,
    OVER_LIMIT,
    Connection,
    Request,
    RpcError,
)
from pyroost.supervision.supervisor import ungrouped

T = TypeVar("T")
P = TypeVar("P", bound=Params)

OWN_METHODS: dict[str, tuple[str, type[msgspec.Struct], Any]] = {
    "subscribe": ("Send a snapshot and then each change, until cancelled.", SubscribeParams, None),
    "hello": ("Say which daemon this is, at once.", NoParams, protocol.Hello),
    "status": ("The state of the daemon and of each actor.", NoParams, protocol.DaemonStatus),
    "stop": ("End all work, and exit.", NoParams, None),
}
_CODES = {UsageError: protocol.BAD_QUESTION, DeadlineExceeded: protocol.OUT_OF_TIME}

METHODS = (
    listing.ENVIRONMENTS,
    listing.REFRESH,
    listing.RESOLVE,
    which.WHICH,
    activation.ACTIVATION,
    routing.SCRIPT_ENVIRONMENT,
    routing.SCRIPT_READINESS,
    routing.SCRIPT_ASSOCIATE,
    routing.SCRIPT_ASSOCIATION,
    packages.PACKAGES,
    packages.DIFF,
    auditing.AUDIT,
)
"""The features' questions, in the order of the protocol's schema."""


class Dispatcher:
    """Answers requests, and holds what all connections share: the callers, the counts, the limits.

    ``defaults`` fill in what a request leaves out. Only a daemon with one caller has any.
    """

    def __init__(
        self, runtime: Runtime, limits: Limits, socket: str | None, defaults: dict[str, Any]
    ) -> None:
        self.limits = limits
        self.connections = 0
        self.stopping = trio.Event()
        self.is_to_restart = False
        self.runtime = runtime
        self._socket = socket
        self._defaults = defaults
        self.callers = Callers(runtime, limits)
        self._began = trio.current_time()
        self._in_flight: dict[object, tuple[str, float]] = {}
        self.answered = 0
        # All are imported now, since an upgrade may replace the files under a daemon.
        self._methods = {method.name: method for method in METHODS}
        self.hello = protocol.Hello(
            version=__version__,
            protocol=protocol.PROTOCOL,
            pid=os.getpid(),
            methods=(*self._methods, *OWN_METHODS),
            surroundings=tuple(surroundings()),
        )

    def stop(self) -> None:
        """Have the daemon exit, even if it was about to restart."""
        self.is_to_restart = False
        self.stopping.set()

    def restart(self) -> None:
        """Have the daemon give way to the code that is installed now, unless it is to exit."""
        if not self.stopping.is_set():
            self.is_to_restart = True
            self.stopping.set()

    async def handle(self, connection: Connection, request: Request) -> object:
        """Answer one JSON-RPC request. Raises ``RpcError``."""
        # These are answered even at the limit, or a busy daemon would seem frozen.
        at_once: dict[str, Callable[[], object]]
        at_once = {"hello": lambda: self.hello, "status": self._status, "stop": self.stop}
        if request.method in at_once:
            _convert(request.params or {}, NoParams)
            return at_once[request.method]()
        if request.method not in self.hello.methods:
            raise RpcError(METHOD_NOT_FOUND, f"there is no method {request.method[:100]!r}")
        serve = self._subscribe if request.method == "subscribe" else self._answer
        try:
            with self.in_flight(request.method):
                return await serve(connection, request)
        except PyroostError as error:
            number = _CODES.get(type(error), protocol.FAILED)
            raise RpcError(number, str(error), {"code": error.code}) from None
        finally:
            self.answered += 1

    @contextmanager
    def in_flight(self, name: str) -> Iterator[None]:
        """Count the block as a request, which ``status`` shows. Raises ``RpcError`` when full."""
        if len(self._in_flight) >= (most := self.limits.requests):
            raise RpcError(OVER_LIMIT, f"the daemon takes at most {most} requests at once")
        key = object()
        self._in_flight[key] = (name, trio.current_time())
        try:
            yield
        finally:
            del self._in_flight[key]

    async def _answer(self, connection: Connection, request: Request) -> object:
        method = self._methods[request.method]
        params = self._params(request, method.params)
        deadline = starting_now(params.deadline)
        setup = await self.runtime.prepare(params.invocation(), deadline)
        async with (
            _progress_sent(connection, request, params) as on_progress,
            self.callers.lease(setup) as caller,
        ):
            result = await method.answer(caller, params, deadline, on_progress)
        return replace(result, served_by="daemon") if hasattr(result, "served_by") else result

    async def _subscribe(self, connection: Connection, request: Request) -> object:
        async def tell(news: News) -> None:
            if isinstance(news, Coverage):
                coverage = protocol.CoverageParams(request.id, news)
                await connection.notify(protocol.COVERAGE, coverage)
            else:
                changes = (protocol.ChangeParams(request.id, change) for change in news)
                await connection.notify(protocol.CHANGE, *changes)

        params = self._params(request, SubscribeParams)
        deadline = starting_now(params.deadline)
        runtime, invocation = self.runtime, params.invocation()
        if params.watch:
            await follow_settings(runtime, invocation, deadline, self.callers.lease, tell)
        else:
            async with self.callers.lease(await runtime.prepare(invocation, deadline)) as caller:
                await follow(caller, deadline, tell, watch=False)
        return None

    def _params(self, request: Request, shape: type[P]) -> P:
        given = {} if request.params is None else request.params
        params = _convert(self._defaults | given if isinstance(given, dict) else given, shape)
        if params.variables is None:
            reason = "`variables` is required: the daemon answers for the caller's, not its own"
            raise RpcError(INVALID_PARAMS, reason)
        if params.cwd is not None and not os.path.isabs(params.cwd):
            raise RpcError(INVALID_PARAMS, "`cwd` must be an absolute path")
        if _holds_nul(given):
            raise RpcError(INVALID_PARAMS, "no path, name or variable can hold a NUL character")
        return params

    def _status(self) -> protocol.DaemonStatus:
        now = trio.current_time()
        statistics = self.runtime.statistics()
        return protocol.DaemonStatus(
            version=__version__,
            pid=os.getpid(),
            socket=self._socket,
            uptime=round(now - self._began, 3),
            connections=self.connections,
            contexts=len(self.callers),
            answered=self.answered,
            requests=tuple(
                protocol.RequestInFlight(method, round(now - began, 3))
                for method, began in self._in_flight.values()
            ),
            managers=statistics.managers,
            dead_paths=statistics.dead_paths,
            limits=self.limits,
        )


def _convert(params: object, shape: type[T]) -> T:
    try:
        return msgspec.convert(params, shape)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise RpcError(INVALID_PARAMS, str(error)[:1000]) from None


def _holds_nul(value: object) -> bool:
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        return any(map(_holds_nul, value))
    return isinstance(value, str) and "\0" in value


@asynccontextmanager
async def _progress_sent(
    connection: Connection, request: Request, params: Params
) -> AsyncIterator[Callable[[Progress], None] | None]:
    """A callback that never waits for the peer. All its news is sent before the block ends."""
    if params.progress == "off":
        yield None
        return
    # Bounded by the call, which tells of each record only a few times.
    to_sender, backlog = trio.open_memory_channel[Progress](math.inf)

    def on_progress(progress: Progress) -> None:
        if params.progress == "environments":
            to_sender.send_nowait(progress)
        elif progress.settled:
            to_sender.send_nowait(replace(progress, environments=()))

    async def send() -> None:
        async for first in backlog:
            more = range(backlog.statistics().current_buffer_used)
            ready = [first, *(backlog.receive_nowait() for _ in more)]
            news = (protocol.ProgressParams(request.id, progress) for progress in ready)
            await connection.notify(protocol.PROGRESS, *news)

    with ungrouped():
        async with trio.open_nursery() as nursery:
            nursery.start_soon(send)
            with to_sender:
                yield on_progress
