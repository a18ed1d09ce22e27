"""The places known not to answer, which later scans skip instead of waiting on again.

A place is dead for exactly as long as some process of ours is still waiting on it: a killed
worker that the kernel holds, or else one *sentinel* that does nothing but wait there.
So recovery needs no polling, and a dead mount costs a bounded number of processes.
"""

from collections.abc import Iterable
from contextlib import suppress

import trio
from msgspec.structs import replace

from pyroost.actors.contracts.jobs import DeadPath, WaitOnPath
from pyroost.supervision.processes.process import Launcher, LaunchError
from pyroost.supervision.processes.tree import Identity, is_running, resume
from pyroost.supervision.wire import codec
from pyroost.supervision.wire.channel import Disconnected

MAX_SENTINELS = 8


class DeadPaths:
    def __init__(self, nursery: trio.Nursery, launcher: Launcher, *, sentinels: bool) -> None:
        self._nursery = nursery
        self._launcher = launcher
        self._sentinels_free = MAX_SENTINELS if sentinels else 0
        self._entries: dict[tuple[str, int], DeadPath] = {}
        self._sentinels: set[Identity] = set()

    def current(self) -> tuple[DeadPath, ...]:
        for sentinel in self._sentinels:
            resume(sentinel)  # a stopped one would never see its place recover
        if self._entries:
            waiting = set(filter(is_running, {each.holder for each in self._entries.values()}))
            self._entries = {k: v for k, v in self._entries.items() if v.holder in waiting}
        return tuple(self._entries.values())

    def add(self, entries: Iterable[DeadPath]) -> None:
        for entry in entries:
            if is_running(entry.holder):
                self._entries[entry.path, entry.mount] = entry

    async def post_sentinels(self, entries: Iterable[DeadPath]) -> None:
        """For places whose worker could be killed, and so is no longer waiting there."""
        for entry in entries:
            known = {(each.path, each.mount) for each in self.current()}
            if (entry.path, entry.mount) not in known and self._sentinels_free:
                await self._nursery.start(self._stand_guard, entry)

    async def _stand_guard(
        self, entry: DeadPath, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED
    ) -> None:
        self._sentinels_free -= 1
        try:
            sentinel = await self._launcher.launch()
        except LaunchError:
            task_status.started()
        else:
            async with sentinel.channel.stream:
                self.add([replace(entry, holder=sentinel.identity, killed=False)])
                self._sentinels.add(sentinel.identity)
                task_status.started()
                with suppress(Disconnected):
                    await sentinel.channel.send(codec.encode(WaitOnPath(entry.path)))
                    await sentinel.channel.receive()  # it says nothing, and exits
                self._sentinels.remove(sentinel.identity)
                sentinel.kill()  # it may be stopped on its way out
        finally:
            self._sentinels_free += 1
