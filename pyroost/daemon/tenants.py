"""The callers that the daemon remembers. Two share collections only if their setups are equal."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from msgspec.structs import replace

from pyroost._roost import Roost
from pyroost.actors.hub import Hub
from pyroost.actors.setup import Setup
from pyroost.actors.tenant import Tenant
from pyroost.daemon.messages import Limits
from pyroost.supervision import codec
from pyroost.supervision.jsonrpc import RpcError
from pyroost.supervision.rpc_server import OVER_LIMIT


class Tenancy:
    def __init__(self, tenant: Tenant) -> None:
        self.tenant = tenant
        self.roost = Roost(tenant)
        """One for all its subscribers, so that they share one poll."""
        self.users = 0


class Tenants:
    def __init__(self, hub: Hub, limits: Limits) -> None:
        self._hub = hub
        self._limits = limits
        self._in_use: dict[bytes, Tenancy] = {}
        self._idle: dict[bytes, Tenancy] = {}  # least recently used first

    def __len__(self) -> int:
        return len(self._in_use) + len(self._idle)

    @asynccontextmanager
    async def lease(self, setup: Setup) -> AsyncIterator[Tenancy]:
        """The tenant is not forgotten while the block runs. Raises ``RpcError`` when full."""
        # Or a subscription that began while a place was silent would hear of no later call.
        key = codec.encode(replace(setup, unread=()))
        if key not in self._in_use:
            if len(self._in_use) >= (most := self._limits.contexts_in_use):
                raise RpcError(OVER_LIMIT, f"at most {most} contexts may be in use at once")
            remembered = self._idle.pop(key, None)
            self._in_use[key] = remembered or Tenancy(Tenant(self._hub, setup))
        tenancy = self._in_use[key]
        tenancy.tenant.view.setup = setup  # it differs at most in which places are silent now
        tenancy.users += 1
        try:
            yield tenancy
        finally:
            tenancy.users -= 1
            if not tenancy.users:
                self._idle[key] = self._in_use.pop(key)
                if len(self._idle) > self._limits.contexts_remembered:
                    await self._idle.pop(next(iter(self._idle))).tenant.aclose()
