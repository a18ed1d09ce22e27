"""The callers that the daemon remembers. Two share collections only if their setups are equal."""

import logging
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import trio
from msgspec.structs import replace

from pyroost.actors.caller import Caller
from pyroost.actors.jobs import Setup
from pyroost.actors.runtime import Runtime
from pyroost.daemon.protocol import Limits
from pyroost.supervision import wire
from pyroost.supervision.rpc import OVER_LIMIT, RpcError

logger = logging.getLogger("pyroost.daemon")


class Callers:
    """Lends each request a caller for its setup, and keeps a few idle ones for next time."""

    def __init__(self, runtime: Runtime, limits: Limits) -> None:
        self._runtime = runtime
        self._limits = limits
        self._in_use: dict[bytes, Caller] = {}
        self._idle: dict[bytes, Caller] = {}  # least recently used first
        self._users = Counter[bytes]()

    def __len__(self) -> int:
        return len(self._in_use) + len(self._idle)

    @asynccontextmanager
    async def lease(self, setup: Setup) -> AsyncIterator[Caller]:
        """The caller is not forgotten while the block runs. Raises ``RpcError`` when full."""
        # Or a subscription that began while a place was blocked would hear of no later call.
        key = wire.encode(replace(setup, unread=()))
        if key not in self._in_use:
            if len(self._in_use) >= (most := self._limits.contexts_in_use):
                raise RpcError(OVER_LIMIT, f"at most {most} contexts may be in use at once")
            remembered = self._idle.pop(key, None)
            self._in_use[key] = remembered or Caller(self._runtime, setup)
        caller = self._in_use[key]
        self._users[key] += 1
        try:
            if caller.setup != setup:  # it differs at most in which places are blocked now
                await caller.configure(setup)
            yield caller
        finally:
            self._users[key] -= 1
            if not self._users[key]:
                del self._users[key]
                self._idle[key] = self._in_use.pop(key)
                if len(self._idle) > self._limits.contexts_remembered:
                    # Apart, since closing waits for every manager, and this request has a deadline.
                    oldest = self._idle.pop(next(iter(self._idle)))
                    self._runtime.nursery.start_soon(_close, oldest)


async def _close(caller: Caller) -> None:
    """This runs beside every other caller's work, so no fault may leave it."""
    try:
        await caller.aclose()
    except trio.ClosedResourceError:  # the runtime closed first
        pass
    except Exception:
        logger.exception("a forgotten caller could not be closed")
