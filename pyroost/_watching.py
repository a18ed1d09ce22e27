"""Keep a view current while anyone is watching, and do nothing when no one is."""

from collections.abc import Iterator
from contextlib import contextmanager

import trio

from pyroost.actors.tenant import Tenant
from pyroost.supervision.deadline import Deadline

POLL_INTERVAL = 0.5
_POLL_DEADLINE = 10.0


class Watcher:
    """Polls by fingerprint. File-system events would miss network mounts and absent folders."""

    def __init__(self, tenant: Tenant) -> None:
        self._tenant = tenant
        self._watchers = 0
        self._scope = trio.CancelScope()

    @contextmanager
    def watching(self) -> Iterator[None]:
        self._watchers += 1
        if self._watchers == 1:
            self._scope = trio.CancelScope()
            self._tenant.hub.nursery.start_soon(self._poll_all, self._scope)
        try:
            yield
        finally:
            self._watchers -= 1
            if not self._watchers:
                self._scope.cancel()

    async def _poll_all(self, scope: trio.CancelScope) -> None:
        with scope:
            # Each manager has its own loop, so that one that hangs delays no other.
            async with trio.open_nursery() as nursery:
                for index, spec in enumerate(self._tenant.view.setup.managers):
                    if spec.has_places:
                        nursery.start_soon(self._poll, index)

    async def _poll(self, index: int) -> None:
        tenant = self._tenant
        while not tenant.view.closed:
            question = tenant.questions("all", fresh=True, polling=True)[index]
            deadline = Deadline.after(_POLL_DEADLINE, trio.current_time())
            await tenant.gather([question], deadline)
            await trio.sleep(POLL_INTERVAL)
