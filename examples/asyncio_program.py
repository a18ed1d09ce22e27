"""pyroost in an asyncio program.

    python asyncio_program.py [FOLDER...]

For one look, ``await asyncio.to_thread(pyroost.discover, folders)`` is enough. This keeps a
roost open in a thread, so that later looks are warm, and passes cancellation on to it.
"""

import asyncio
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import Future
from contextlib import asynccontextmanager
from typing import Any, TypeVar

import trio

import pyroost

T = TypeVar("T")


class Bridge:
    """Made in the Trio thread, and used from asyncio."""

    def __init__(self, roost: pyroost.Roost, nursery: trio.Nursery) -> None:
        self._roost = roost
        self._nursery = nursery
        self._in_trio = trio.lowlevel.current_trio_token().run_sync_soon

    async def call(self, function: Callable[[pyroost.Roost], Awaitable[T]]) -> T:
        answer: Future[T] = Future()
        scope = trio.CancelScope()

        async def run() -> None:
            if answer.set_running_or_notify_cancel():
                try:
                    with scope:
                        return answer.set_result(await function(self._roost))
                    answer.set_exception(asyncio.CancelledError())
                except Exception as error:
                    answer.set_exception(error)

        self._in_trio(self._nursery.start_soon, run)
        try:
            return await asyncio.wrap_future(answer)
        finally:
            self._in_trio(scope.cancel)


@asynccontextmanager
async def open_bridge(folders: list[str], **options: Any) -> AsyncIterator[Bridge]:
    """Every call must have returned, or been cancelled, before this block ends."""
    opened: Future[Bridge] = Future()
    closing: Future[None] = Future()
    opened.set_running_or_notify_cancel()

    async def host() -> None:
        async with pyroost.open_roost(folders, **options) as roost, trio.open_nursery() as nursery:
            opened.set_result(Bridge(roost, nursery))
            await trio.to_thread.run_sync(closing.result)

    thread = asyncio.ensure_future(asyncio.to_thread(trio.run, host))
    try:
        await asyncio.wait([thread, asyncio.wrap_future(opened)], return_when="FIRST_COMPLETED")
        if thread.done():
            thread.result()  # raises why the roost could not be opened
        yield opened.result()
    finally:
        closing.set_result(None)
        await thread


async def main(folders: list[str]) -> None:
    async with open_bridge(folders) as bridge:
        report = await bridge.call(lambda roost: roost.refresh(deadline=10))
    for environment in report.environments:
        print(environment.kind, environment.executable or environment.prefix, sep="\t")
    for manager in report.managers:
        if manager.status != "ok":
            print(f"{manager.name}: {manager.status}: {manager.reason}", file=sys.stderr)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1:]))
