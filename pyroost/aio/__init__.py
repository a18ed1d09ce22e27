"""pyroost for asyncio programs: ``open_roost``, and the ``Roost`` that it gives. Public.

Each method takes its signature from the one that it stands for, so the two cannot drift apart.
"""

from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial, wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from pyroost import _roost
from pyroost.actors.messages import Change
from pyroost.actors.reports import Statistics
from pyroost.aio._thread import Post, TrioThread, open_trio_thread

__all__ = ["Roost", "open_roost"]

P = ParamSpec("P")
T = TypeVar("T")

_CALLBACKS = ("on_progress", "on_output")


def _method(
    method: Callable[Concatenate[_roost.Roost, P], Awaitable[T]],
) -> Callable[Concatenate["Roost", P], Coroutine[Any, Any, T]]:
    @wraps(method)
    async def call(self: "Roost", /, *arguments: Any, **options: Any) -> T:
        async def in_trio(post: Post) -> T:
            for name in _CALLBACKS:
                if callback := options.get(name):
                    options[name] = partial(_relay, post, callback)
            return await method(self._roost, *arguments, **options)

        return await self._thread.call(in_trio)

    return call


def _relay(post: Post, callback: Callable[[T], None], news: T) -> None:
    post(partial(callback, news))


class Roost:
    """``pyroost.Roost``, for asyncio. Get one from ``open_roost``.

    Cancelling a task ends its call's work, and undoes its change, before ``CancelledError`` is
    raised. Callbacks are called in the task that made the call, and only until it returns.
    """

    def __init__(self, thread: TrioThread, roost: _roost.Roost) -> None:
        self._thread = thread
        self._roost = roost

    environments = _method(_roost.Roost.environments)
    refresh = _method(_roost.Roost.refresh)
    resolve = _method(_roost.Roost.resolve)
    which = _method(_roost.Roost.which)
    activation = _method(_roost.Roost.activation)
    packages = _method(_roost.Roost.packages)
    diff = _method(_roost.Roost.diff)
    audit = _method(_roost.Roost.audit)
    script_environment = _method(_roost.Roost.script_environment)
    associate_script = _method(_roost.Roost.associate_script)
    script_association = _method(_roost.Roost.script_association)
    plan = _method(_roost.Roost.plan)
    apply = _method(_roost.Roost.apply)
    configure = _method(_roost.Roost.configure)

    @asynccontextmanager
    async def subscribe(self, *, watch: bool = False) -> AsyncIterator[AsyncIterator[Change]]:
        """A snapshot, and then each change that any call finds. ``watch`` also watches the disk."""
        async with self._thread.enter(partial(self._roost.subscribe, watch=watch)) as changes:
            yield _Changes(self._thread, changes)

    def statistics(self) -> Statistics:
        return self._thread.call_nowait(self._roost.statistics)


class _Changes:
    """A subscription. A wait that is cancelled just as a change arrives keeps it for the next."""

    def __init__(self, thread: TrioThread, changes: AsyncIterator[Change]) -> None:
        self._thread = thread
        self._changes = changes
        self._fetched: deque[Change] = deque()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Change:
        while not self._fetched:
            if not (self._thread.is_open and await self._thread.call(self._fetch)):
                raise StopAsyncIteration
        return self._fetched.popleft()

    async def _fetch(self, _: Post) -> bool:
        async for change in self._changes:
            self._fetched.append(change)
            return True
        return False


def _opener(
    open_in_trio: Callable[P, AbstractAsyncContextManager[_roost.Roost]],
) -> Callable[P, AbstractAsyncContextManager[Roost]]:
    @asynccontextmanager
    async def open_roost(*arguments: P.args, **options: P.kwargs) -> AsyncIterator[Roost]:
        """Open a roost under asyncio, with the options of ``pyroost.open_roost``.

        When the block ends, so has every thread and process of its own.
        """
        opening = partial(open_in_trio, *arguments, **options)
        async with open_trio_thread() as thread, thread.enter(opening) as roost:
            yield Roost(thread, roost)

    return wraps(open_in_trio, assigned=())(open_roost)


open_roost = _opener(_roost.open_roost)
