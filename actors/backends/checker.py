"""Tell at once, for many managers, whether anything that they read has changed."""

from typing import NamedTuple

import trio

from pyroost.actors.backends.helper import ANSWER_TIMEOUT, Helper
from pyroost.actors.core.mailbox import Mailbox
from pyroost.actors.worker.errands import serve_checks
from pyroost.supervision.processes.process import Launcher
from pyroost.supervision.wire.channel import Channel, Disconnected

CHECK_TIMEOUT = 0.05
"""For one exchange, so that a place which does not answer costs the others next to nothing."""
SLOTS = 8


class _Check(NamedTuple):
    fingerprint: bytes
    verdict: Mailbox[bool]


class Checker:
    """The actor in front of the process that checks fingerprints. It starts with the first.

    A job costs far more than the few calls which show that it was needless. So the fingerprints
    of all who ask together are checked in one exchange, which begins after they asked.

    It only ever saves work. While its process is starting, down or waiting on some place, the
    answer is no, and each manager's own worker finds out why.
    """

    name = "the checker"

    def __init__(self, nursery: trio.Nursery, launcher: Launcher) -> None:
        self.helper = Helper("checker", nursery, launcher)
        self._inbox = Mailbox[_Check]()
        self._is_answering = False
        self._slots: dict[tuple[bytes, ...], bytes] = {}
        """The orders that its process holds, the least recently used first."""

    async def still_holds(self, fingerprint: bytes) -> bool:
        """``fingerprint`` is a job's signatures, encoded."""
        self.helper.start_once(self)
        if not self._is_answering:
            return False
        check = _Check(fingerprint, Mailbox())
        self._inbox.post(check)
        return await check.verdict.receive()

    async def run(self) -> None:
        self._slots.clear()
        async with self.helper.open_process(serve_checks) as channel:
            while True:
                await self._answer_until_stalled(channel)
                if channel.torn:
                    raise Disconnected("its process has stopped reading")
                with trio.move_on_after(ANSWER_TIMEOUT):
                    await channel.receive()  # the verdicts that came too late
                    continue
                # One that the kernel holds is not replaced, or a dead mount would catch the next.
                self.helper.kill()
                await channel.receive()

    async def _answer_until_stalled(self, channel: Channel) -> None:
        checks: list[_Check] = []
        self._is_answering = True
        try:
            while not checks:
                await self._inbox.wait()
                checks = sorted(self._inbox.drain(), key=lambda check: check.fingerprint)
                with trio.move_on_after(CHECK_TIMEOUT):
                    await channel.send(self._order_for(tuple(each.fingerprint for each in checks)))
                    for check, holds in zip(checks, await channel.receive(), strict=True):
                        check.verdict.post(bool(holds))
                    checks = []
                    self.helper.supervisor.note_success()
        finally:
            self._is_answering = False
            for check in (*checks, *self._inbox.drain()):
                check.verdict.post(False)

    def _order_for(self, fingerprints: tuple[bytes, ...]) -> bytes:
        """While nothing changes, the same fingerprints come again, and need not be sent."""
        if slot := self._slots.pop(fingerprints, None):
            self._slots[fingerprints] = slot
            return slot
        is_full = len(self._slots) == SLOTS
        slot = self._slots.pop(next(iter(self._slots))) if is_full else bytes([len(self._slots)])
        self._slots[fingerprints] = slot
        return slot + b"\n".join(fingerprints)

    async def stand_by(self, cause: str, *, given_up: bool) -> None:
        await trio.sleep_forever()
