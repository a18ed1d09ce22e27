"""Two actors that tell whether an answer still holds, each in front of one process.

The *checker* tells at once, for many managers, whether anything that they read has changed, which
spares each a job. The *watcher* says when to look again: as soon as the system tells of a change,
or else twice a second.
"""

import select
import socket
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, closing, suppress
from io import FileIO
from itertools import count
from typing import NamedTuple, NoReturn
from weakref import WeakSet

import trio
from msgspec.structs import replace

from pyroost.actors.jobs import Become, Changed, Outcome, Watch
from pyroost.actors.messages import Ask, Key
from pyroost.actors.reports import ManagerStatistics, PyroostError
from pyroost.actors.worker.checks import Verdict, Verdicts
from pyroost.locators.disk.fingerprint import Signatures, time_left
from pyroost.locators.disk.mounts import MountEvents
from pyroost.supervision import wire
from pyroost.supervision.processes.launchers import Launcher, LaunchError, Process
from pyroost.supervision.recent import RecentlyUsed
from pyroost.supervision.rpc import Channel, Disconnected
from pyroost.supervision.supervisor import Child, Mailbox, RestartPolicy, Supervisor

ANSWER_TIMEOUT = 5.0
"""A process that takes longer over one order is blocked or stopped, and is replaced."""
CHECK_TIMEOUT = 0.05
"""For one exchange, so that a place which does not answer costs the others next to nothing."""
MAX_ANSWERS = 32
MAX_PATHS = 2000
"""A larger fingerprint is left to the manager's own worker, where it delays no other's check."""

HAS_EVENTS = sys.platform == "linux"

POLL_INTERVAL = 0.5
SETTLING_TIME = 0.025
"""The first pause after a change. A fingerprint any younger could not be relied on."""
SAFETY_INTERVAL = 300.0
"""No event tells of a write through a hard link in another folder."""

_RELAUNCH_INTERVAL = 5.0
_numbers = count()


class Helper:
    """The supervisor and the process of such an actor. Neither starts until it is needed."""

    def __init__(self, name: str, nursery: trio.Nursery, launcher: Launcher) -> None:
        self.supervisor = Supervisor(RestartPolicy(rest=30.0))
        self._name = name
        self._nursery = nursery
        self._launcher = launcher
        self._is_started = False
        self._process: Process | None = None

    def start_once(self, actor: Child) -> None:
        if not self._is_started:
            self._is_started = True
            self._nursery.start_soon(self.supervisor.supervise, actor, name=self._name)

    def statistics(self) -> list[ManagerStatistics]:
        life = self.supervisor.state, self.supervisor.restarts, self.supervisor.cause
        processes = (self._process.identity.pid,) if self._process else ()
        row = ManagerStatistics(self._name, *life, 0, 0, processes, ())
        return [row] if self._is_started else []

    def kill(self) -> None:
        if self._process:
            self._process.kill()

    @asynccontextmanager
    async def open_process(self, serve: str) -> AsyncIterator[Channel]:
        """A worker that has become the function named ``serve``, until the block ends."""
        process = self._process = await self._launcher.launch()
        try:
            with trio.fail_after(ANSWER_TIMEOUT):
                await process.channel.send(wire.encode(Become(serve)))
                await process.channel.receive()  # until then, the worker would swallow our orders
            yield process.channel
        finally:
            self._process = None
            process.kill()
            await trio.aclose_forcefully(process.channel.stream)


class Grounds:
    """The fingerprint that a kept answer rests on, ready to be sent to the checker's process."""

    def __init__(self, signatures: Signatures) -> None:
        self.signatures = signatures
        self.encoded = wire.encode(signatures)


class _Check(NamedTuple):
    """A fingerprint for the checker, and where to post its verdict."""

    grounds: Grounds
    verdict: Mailbox[bool]


class Checker:
    """The actor in front of the process that checks fingerprints. It starts with the first.

    A job costs far more than the few calls which show that it was needless. So the fingerprints
    of all who ask together are checked in one exchange, which begins after they asked. One
    that its process has proven needs no exchange for as long as no event is waiting for it.

    It only ever saves work. While its process is starting, down or waiting on some place, the
    answer is no, and each manager's own worker finds out why.
    """

    name = "the checker"

    def __init__(self, nursery: trio.Nursery, launcher: Launcher) -> None:
        self.helper = Helper("checker", nursery, launcher)
        self._inbox = Mailbox[_Check]()
        self._is_answering = False
        self._proven = WeakSet[Grounds]()

    async def still_holds(self, grounds: Grounds) -> bool:
        self.helper.start_once(self)
        if not self._is_answering:
            return False
        check = _Check(grounds, Mailbox())
        self._inbox.post(check)
        return await check.verdict.receive()

    async def run(self) -> None:
        while True:
            with suppress(LaunchError):  # which is no crash: the machine is short of something
                await self._serve()
            await trio.sleep(_RELAUNCH_INTERVAL)

    async def _serve(self) -> None:
        async with (
            self.helper.open_process("pyroost.actors.worker.checks:serve") as channel,
            _open_events(channel) as has_events,
        ):
            while True:
                await self._answer_until_stalled(channel, has_events)
                if channel.torn:
                    raise Disconnected("its process has stopped reading")
                with trio.move_on_after(ANSWER_TIMEOUT):
                    await channel.receive()  # the verdicts that came too late
                    continue
                # One that the kernel holds is not replaced, or a dead mount would catch the next.
                self.helper.kill()
                await channel.receive()

    async def _answer_until_stalled(self, channel: Channel, has_events: Callable[[], bool]) -> None:
        checks: list[_Check] = []
        self._is_answering = True
        try:
            while not checks:
                await self._inbox.wait()
                # Its process reads events only in an exchange, so none can have passed unseen.
                is_quiet = not has_events()
                for check in self._inbox.drain():
                    if is_quiet and check.grounds in self._proven:
                        check.verdict.post(True)
                    else:
                        checks.append(check)
                if checks:
                    with trio.move_on_after(CHECK_TIMEOUT):
                        await self._exchange(checks, channel)
                        checks = []
        finally:
            self._is_answering = False
            self._proven.clear()
            for check in (*checks, *self._inbox.drain()):
                check.verdict.post(False)

    async def _exchange(self, checks: list[_Check], channel: Channel) -> None:
        await channel.send(b"\n".join(each.grounds.encoded for each in checks))
        verdicts: Verdicts = wire.decode(await channel.receive(), Verdicts)
        if lapsed := dict.fromkeys(verdicts.lapsed).keys():
            self._proven -= {g for g in self._proven if not lapsed.isdisjoint(g.signatures.keys())}
        for check, verdict in zip(checks, verdicts.by_line, strict=True):
            check.verdict.post(verdict != Verdict.UNKNOWN)
            if verdict == Verdict.PROVEN:
                self._proven.add(check.grounds)
        self.helper.supervisor.note_success()

    async def stand_by(self, cause: str, *, given_up: bool) -> None:
        await trio.sleep_forever()


@asynccontextmanager
async def _open_events(channel: Channel) -> AsyncIterator[Callable[[], bool]]:
    """A way to tell whether the checker's process has news to take in. It touches no disk."""
    if sys.platform != "linux" or not isinstance(channel.stream, trio.SocketStream):
        yield lambda: True
        return
    with trio.fail_after(ANSWER_TIMEOUT):
        await channel.send(b"")
        _, attached, _, _ = await channel.stream.socket.recvmsg(
            1, socket.CMSG_LEN(4), socket.MSG_CMSG_CLOEXEC
        )
    if not attached:
        yield lambda: True
        return
    inotify, poll = int.from_bytes(attached[0][2], sys.byteorder), select.poll()
    poll.register(inotify, select.POLLIN)
    with FileIO(inotify), closing(MountEvents()) as mounts:
        yield lambda: mounts.have_come() or bool(poll.poll(0))


class Answers:
    """One manager's recent answers, each given again if the checker vouches for its fingerprint.

    What is recalled is committed by the actor, like anything that a worker has just found.
    """

    def __init__(self, checker: Checker) -> None:
        self._checker = checker
        self._kept = RecentlyUsed[Key | bytes, tuple[Outcome, Grounds]](MAX_ANSWERS)

    def keep(self, request: Ask, answer: Outcome, *, for_any_workspaces: bool) -> None:
        if answer.consulted is not None and len(answer.consulted) <= MAX_PATHS:
            key = _shared_key(request) if for_any_workspaces else request.key
            self._kept.pop(request.key, None)
            self._kept[key] = answer, Grounds(answer.consulted)

    async def recall(self, request: Ask) -> Outcome | None:
        key = request.key if request.key in self._kept else _shared_key(request)
        kept = self._kept.use(key)
        if kept and await self._checker.still_holds(kept[1]):
            return kept[0]
        if kept and self._kept.get(key) is kept:
            del self._kept[key]
        return None


def _shared_key(request: Ask) -> Key | bytes:
    """Equal for the same scan by callers who differ only in their workspaces."""
    if request.errand is not None:
        return request.key
    return wire.encode((request.key.workspaces, replace(request.context, workspaces=())))


class _Wait(NamedTuple):
    """An order for the watcher to start or stop a watch, and where to post the change."""

    order: Watch
    answer: Mailbox[Changed]


class Watcher:
    """The actor in front of the process that holds the watches. It starts with the first.

    An event only ends a wait. While its process is down, every waiter polls instead.
    """

    name = "the watcher"

    def __init__(self, nursery: trio.Nursery, launcher: Launcher) -> None:
        self.helper = Helper("watcher", nursery, launcher)
        self._inbox = Mailbox[_Wait]()
        self._waiters: dict[int, Mailbox[Changed]] = {}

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
        number, answer = next(_numbers), Mailbox[Changed]()
        self._inbox.post(_Wait(Watch(number, consulted), answer))
        try:
            with trio.move_on_after(min(SAFETY_INTERVAL, time_left(consulted))):
                return not (await answer.receive()).unwatchable
            return True
        finally:
            self._inbox.post(_Wait(Watch(number, None), answer))

    def _is_running(self) -> bool:
        return self.helper.supervisor.state == "running"

    async def run(self) -> None:
        async with (
            self.helper.open_process("pyroost.actors.worker.watches:serve") as channel,
            trio.open_nursery() as nursery,
        ):
            nursery.start_soon(self._hear, channel)
            while True:
                order, answer = await self._inbox.receive()
                if order.signatures is not None:
                    self._waiters[order.number] = answer
                elif not self._waiters.pop(order.number, None):
                    continue  # it has been answered, so there is nothing to call off
                await self._pass_on(order, channel)

    async def _pass_on(self, order: Watch, channel: Channel) -> None:
        """Orders are obeyed in turn. So once a later one is answered, this one did not block."""
        with trio.fail_after(ANSWER_TIMEOUT):
            await channel.send(wire.encode(order))
            number = next(_numbers)
            answers = self._waiters[number] = Mailbox[Changed]()
            await channel.send(wire.encode(Watch(number, None)))
            await answers.receive()

    async def stand_by(self, cause: str, *, given_up: bool) -> None:
        for number in list(self._waiters):
            self._answer(Changed(number, unwatchable=True))
        while True:
            order, answer = await self._inbox.receive()
            answer.post(Changed(order.number, unwatchable=True))

    async def _hear(self, channel: Channel) -> None:
        while True:
            self._answer(wire.decode(await channel.receive(), Changed))
            self.helper.supervisor.note_success()

    def _answer(self, changed: Changed) -> None:
        if answers := self._waiters.pop(changed.number, None):
            answers.post(changed)
