"""A supervisor process that embeds pyroost, and restarts it.

    python supervisor.py INVENTORY.json [FOLDER...]

Its one service keeps a file of the environments up to date. A crash of the service restarts
it, and so does SIGHUP. SIGTERM or SIGINT ends it. The signals and the logging are the
supervisor's own, since pyroost touches neither.
"""

import json
import logging
import signal
import sys
from collections.abc import Awaitable, Callable
from functools import partial

import trio

import pyroost

RESTART_DELAYS = (0.5, 1, 2, 4, 8)
HEALTHY_AFTER = 60

log = logging.getLogger("supervisor")


async def keep_inventory(file: trio.Path, folders: list[str]) -> None:
    known: dict[str, str | None] = {}
    draft = file.with_suffix(".tmp")
    async with pyroost.open_roost(folders) as roost:
        await roost.refresh()
        async with roost.subscribe(watch=True) as changes:
            log.info("the service is up")
            async for change in changes:
                match change:
                    case pyroost.Snapshot() | pyroost.Resync():
                        known = {each.id: each.prefix for each in change.environments}
                    case pyroost.Added():
                        known[change.environment.id] = change.environment.prefix
                    case pyroost.Removed():
                        del known[change.environment.id]
                await draft.write_text(json.dumps(known, indent=2))
                await draft.replace(file)


class Supervisor:
    def __init__(self) -> None:
        self._attempt = trio.CancelScope()

    def restart(self) -> None:
        self._attempt.cancel()

    async def run(self, service: Callable[[], Awaitable[None]]) -> None:
        """Return when the service has crashed too often in a row."""
        delays = iter(RESTART_DELAYS)
        while True:
            began = trio.current_time()
            try:
                # However this block is left, the roost's tasks and processes have ended by then.
                with trio.CancelScope() as self._attempt:
                    await service()
            except Exception as error:
                log.error("the service crashed: %r", error)
                if trio.current_time() - began > HEALTHY_AFTER:
                    delays = iter(RESTART_DELAYS)
                if (delay := next(delays, None)) is None:
                    return
                await trio.sleep(delay)


async def main(inventory: str, *folders: str) -> int:
    supervisor = Supervisor()

    async def obey_signals(scope: trio.CancelScope) -> None:
        async for number in signals:
            if number == signal.SIGHUP:
                supervisor.restart()
            else:
                scope.cancel()

    with trio.open_signal_receiver(signal.SIGHUP, signal.SIGINT, signal.SIGTERM) as signals:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(obey_signals, nursery.cancel_scope)
            await supervisor.run(partial(keep_inventory, trio.Path(inventory), list(folders)))
            nursery.cancel_scope.cancel()
            return 1
    return 0


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit("usage: supervisor.py INVENTORY.json [FOLDER...]")
    logging.basicConfig(level=logging.INFO, format="%(name)s: %(message)s")
    sys.exit(trio.run(main, *sys.argv[1:]))
