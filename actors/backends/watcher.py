"""Staying current: look again when the system tells of a change, or else twice a second."""

import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import count
from typing import NoReturn

import trio

from pyroost.actors.backends.helper import ANSWER_TIMEOUT, Helper
from pyroost.actors.contracts.errors import PyroostError
from pyroost.actors.contracts.jobs import Changed, Watch
from pyroost.actors.core.mailbox import Mailbox
from pyroost.actors.worker.errands import serve_watches
from pyroost.locators.disk.fingerprint import Signatures, time_left
from pyroost.supervision.processes.process import Launcher
from pyroost.supervision.wire import codec
from pyroost.supervision.wire.channel import Channel

HAS_EVENTS = sys.platform == "linux"

POLL_INTERVAL = 0.5
SETTLING_TIME = 0.025
"""The first pause after a change. A fingerprint any younger could not be relied on."""
SAFETY_INTERVAL = 300.0
"""No event tells of a write through a hard link in another folder."""


class Watcher:
    """The actor in front of the process that holds the watches. It starts with the first.

    An event only ends a wait. While its process is down, every waiter polls instead.
    """

    name = "the watcher"

    def __init__(self, nursery: trio.Nursery, launcher: Launcher) -> None:
        self.helper = Helper("watcher", nursery, launcher)
        self._inbox = Mailbox[Watch]()
        self._waiters: dict[int, Mailbox[Changed]] = {}
        self._numbers = count()

    async def keep_current(
        self, look: Callable[[], Awaitable[Signatures | None]], interval: float = POLL_INTERVAL
    ) -> NoReturn:
        """Call ``look`` whenever its answer may have changed. It returns what it consulted."""
        pause = interval
        unwatchable = None
        while True:
            consulted = None
            with suppress(PyroostError, trio.ClosedResourceError):  # the next look may do better
                consulted = await look()
            looked_at = trio.current_time()
            if HAS_EVENTS and consulted is not None and consulted is not unwatchable:
                if not await self._wait_for_change(consulted):
                    # If it is only the process that is down, it is worth asking again.
                    unwatchable = consulted if self._is_running() else None
                    pause = interval
                elif trio.current_time() - looked_at > SETTLING_TIME:  # it had come to rest
                    pause = SETTLING_TIME
            await trio.sleep(pause)
            pause = min(pause * 1.5, interval)  # a folder that never rests is as good as polled

    async def _wait_for_change(self, consulted: Signatures) -> bool:
        """False, at once, if that cannot be watched."""
        self.helper.start_once(self)
        number = next(self._numbers)
        answers = self._waiters[number] = Mailbox[Changed]()
        self._inbox.post(Watch(number, consulted))
        try:
            with trio.move_on_after(min(SAFETY_INTERVAL, time_left(consulted))):
                return not (await answers.receive()).unwatchable
            return True
        finally:
            if self._waiters.pop(number, None):
                self._inbox.post(Watch(number, None))

    def _is_running(self) -> bool:
        return self.helper.supervisor.state == "running"

    async def run(self) -> None:
        async with (
            self.helper.open_process(serve_watches) as channel,
            trio.open_nursery() as nursery,
        ):
            nursery.start_soon(self._hear, channel)
            while True:
                await self._pass_on(await self._inbox.receive(), channel)

    async def _pass_on(self, order: Watch, channel: Channel) -> None:
        """Orders are obeyed in turn. So once a later one is answered, this one did not block."""
        with trio.fail_after(ANSWER_TIMEOUT):
            await channel.send(codec.encode(order))
            number = next(self._numbers)
            answers = self._waiters[number] = Mailbox[Changed]()
            await channel.send(codec.encode(Watch(number, None)))
            await answers.receive()

    async def stand_by(self, cause: str, *, given_up: bool) -> None:
        while True:
            for number in list(self._waiters):
                self._answer(Changed(number, unwatchable=True))
            await self._inbox.receive()

    async def _hear(self, channel: Channel) -> None:
        while True:
            self._answer(codec.decode(await channel.receive(), Changed))
            self.helper.supervisor.note_success()

    def _answer(self, changed: Changed) -> None:
        if answers := self._waiters.pop(changed.number, None):
            answers.post(changed)
