"""A child process as its host sees it, and how to end one and know that it has ended."""

import signal
from collections.abc import Callable
from typing import Protocol

import trio

from pyroost.supervision.policy.deadline import KILL_TIMEOUT
from pyroost.supervision.policy.errors import Explained
from pyroost.supervision.processes.tree import Identity, is_running, kill_tree
from pyroost.supervision.wire.channel import Channel


class LaunchError(Explained):
    """No process could be started."""


async def wait_until(condition: Callable[[], bool], timeout: float) -> bool:
    """Poll for what has no event to wait on. Shielded, and bounded by ``timeout``."""
    began = trio.current_time()
    with trio.CancelScope(shield=True, relative_deadline=timeout):
        while not condition():
            waited = trio.current_time() - began
            await trio.sleep(min(max(waited / 8, 0.0005), 0.02))
    return condition()


class Process:
    def __init__(self, identity: Identity, stream: trio.abc.Stream) -> None:
        self.identity = identity
        self.channel = Channel(stream)
        self.status: int | None = None
        """Set by its launcher once it has been reaped."""

    @property
    def reaped(self) -> bool:
        return self.status is not None

    def kill(self) -> list[Identity]:
        return kill_tree(self.identity)

    async def end(self) -> list[Identity]:
        """Kill its whole tree. Return what the kernel still holds after a bounded wait."""
        victims = self.kill()
        await trio.aclose_forcefully(self.channel.stream)
        await wait_until(lambda: self.reaped and not any(map(is_running, victims)), KILL_TIMEOUT)
        return list(filter(is_running, victims))


class Prelude(Protocol):
    """Work that a launcher's own process does first. Until ``channel`` ends, no worker starts."""

    channel: Channel

    def interrupt(self) -> None:
        """Ask it to end."""

    def kill_if_unused(self) -> None:
        """Kill that process, unless a worker has been asked of it."""

    async def abandon(self) -> None:
        """Kill that process. The launcher starts another, and the launches that waited fail."""


class Launcher(Protocol):
    prelude: Prelude | None

    async def launch(self) -> Process:
        """Start a worker. If this is cancelled, the worker ends without having had work."""

    async def wait_ready(self) -> None:
        """Wait out the start-up of our own installation."""

    async def aclose(self) -> None:
        """End every process that was launched."""


def describe_exit(status: int | None) -> str:
    if status is None:
        return "closed its connection"
    if status >= 0:
        return f"exited with status {status}"
    known = {each.value: each.name for each in signal.Signals}
    return f"was killed by {known.get(-status, f'signal {-status}')}"
