"""The places known to be blocked, which later scans skip instead of waiting on again.

A place is dead for exactly as long as some process of ours is still waiting on it: a killed
worker that the kernel holds, or else one *sentinel* that does nothing but wait there.
So recovery needs no polling, and a dead mount costs a bounded number of processes.
"""

from contextlib import suppress
from typing import NamedTuple

import trio
from msgspec.structs import replace

from pyroost.actors.jobs import DeadPath, WaitOnPath
from pyroost.supervision import wire
from pyroost.supervision.processes.launchers import (
    Launcher,
    LaunchError,
)
from pyroost.supervision.processes.tree import Identity, is_running, resume
from pyroost.supervision.rpc import Disconnected
from pyroost.supervision.supervisor import Mailbox, RestartPolicy, Supervisor

MAX_SENTINELS = 8


class _News(NamedTuple):
    """Dead paths for the table. ``noted`` is set once they are entered, or lost."""

    entries: tuple[DeadPath, ...]
    needing_sentinels: bool
    noted: trio.Event


class DeadPaths:
    """The actor that owns the table of dead paths, and their sentinels. Anyone may read it."""

    name = "the dead paths"

    def __init__(self, nursery: trio.Nursery, launcher: Launcher, *, sentinels: bool) -> None:
        self._launcher = launcher
        self._sentinels_free = MAX_SENTINELS if sentinels else 0
        self._inbox = Mailbox[_News]()
        self._entries: dict[tuple[str, int], DeadPath] = {}
        self._sentinels: set[Identity] = set()
        nursery.start_soon(self._serve, name="dead paths")

    def current(self) -> tuple[DeadPath, ...]:
        for sentinel in self._sentinels:
            resume(sentinel)  # a stopped one would never see its place recover
        waiting = set(filter(is_running, {each.holder for each in self._entries.values()}))
        return tuple(each for each in self._entries.values() if each.holder in waiting)

    async def add(self, entries: tuple[DeadPath, ...], *, needing_sentinels: bool = False) -> None:
        """Tell of these places, and wait until ``current`` knows them.

        They need sentinels if their worker could be killed, and so is no longer waiting there.
        """
        if entries and not self._inbox.closed:
            self._inbox.post(news := _News(entries, needing_sentinels, trio.Event()))
            await news.noted.wait()

    @trio.lowlevel.enable_ki_protection
    async def _serve(self) -> None:
        try:
            await Supervisor(RestartPolicy(rest=1.0)).supervise(self)
        finally:
            self._inbox.close()
            for news in self._inbox.drain():
                news.noted.set()

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            while True:
                nursery.start_soon(self._note, await self._inbox.receive(), nursery)

    async def stand_by(self, cause: str, *, given_up: bool) -> None:
        """News that is lost only costs a later scan its wait."""
        while True:
            (await self._inbox.receive()).noted.set()

    async def _note(self, news: _News, nursery: trio.Nursery) -> None:
        try:
            for entry in news.entries:
                self._entries = {(each.path, each.mount): each for each in self.current()}
                if not news.needing_sentinels:
                    self._enter(entry)
                elif (entry.path, entry.mount) not in self._entries and self._sentinels_free:
                    await nursery.start(self._stand_guard, entry)
        finally:
            news.noted.set()

    def _enter(self, entry: DeadPath) -> None:
        if is_running(entry.holder):
            self._entries[entry.path, entry.mount] = entry

    async def _stand_guard(self, entry: DeadPath, task_status: trio.TaskStatus[None]) -> None:
        self._sentinels_free -= 1
        try:
            sentinel = await self._launcher.launch()
        except LaunchError:
            task_status.started()
        else:
            self._enter(replace(entry, holder=sentinel.identity, killed=False))
            self._sentinels.add(sentinel.identity)
            task_status.started()
            try:
                with suppress(Disconnected):
                    await sentinel.channel.send(wire.encode(WaitOnPath(entry.path)))
                    await sentinel.channel.receive()  # it says nothing, and exits
            finally:
                self._sentinels.remove(sentinel.identity)
                sentinel.kill()  # it may be stopped on its way out
                await trio.aclose_forcefully(sentinel.channel.stream)
        finally:
            self._sentinels_free += 1
