"""A played disk, and the played process that tells of its changes."""

from itertools import count
from random import Random

import trio

from pyroost.actors.jobs import Become, Changed, Watch
from pyroost.locators.disk.fingerprint import Signatures
from pyroost.locators.model.record import MACHINE, WORKSPACE, Environment
from pyroost.supervision import wire
from pyroost.supervision.supervisor import Mailbox

STEADY = "venv"
"""The manager that never misbehaves, so that nothing may cost its answer."""
MANAGERS = (STEADY, "conda", WORKSPACE)
FOLDERS = ("/a", "/b", "/c")
PLACES = ((STEADY, MACHINE), ("conda", MACHINE), *((WORKSPACE, each) for each in FOLDERS))
FAR = "/far"
"""The folder that a partial scan gets no answer from."""

Place = tuple[str, str]
"""A manager, and one of its shelves."""
Shelves = dict[Place, dict[str, Environment]]

_MOST_IN_A_PLACE = 4


class Planned(Exception):
    """A crash that the simulation asked for."""


class Disk:
    """No prefix is used twice, and each edit raises a version. So a record shows its age."""

    def __init__(self) -> None:
        self.shelves: Shelves = {place: {} for place in PLACES}
        """Replaced and never altered, so whoever keeps it has a snapshot."""
        self.edits = 0
        self.stamps: dict[str, int] = {str(place): 0 for place in PLACES}
        self.watching: WatchingProcess | None = None

    def change(self, dice: Random) -> None:
        self.edits += 1
        place = dice.choice(PLACES)
        shelf = dict(self.shelves[place])
        prefix = f"{dice.choice([FAR, '/near'])}/{self.edits}"
        if dice.randrange(_MOST_IN_A_PLACE) < len(shelf):
            prefix = dice.choice(list(shelf))
        if prefix in shelf and dice.random() < 0.6:
            del shelf[prefix]
        else:
            version = f"3.12.{self.edits}"
            shelf[prefix] = Environment(id=prefix, prefix=prefix, manager="venv", version=version)
        self.shelves = self.shelves | {place: shelf}
        self.stamps[str(place)] = self.edits
        if self.watching:
            self.watching.answer_the_changed()

    async def launch(self) -> "WatchingProcess":
        """The disk stands in for the launcher too. Only the watcher asks it for a process."""
        self.watching = WatchingProcess(self)
        return self.watching


def age_of(record: Environment) -> int:
    """The number of the edit that wrote it."""
    assert record.version
    return int(record.version.rpartition(".")[2])


def seen_from(workspaces: tuple[str, ...], shelves: Shelves) -> dict[str, Environment]:
    visible = (shelf for (_, where), shelf in shelves.items() if where in (MACHINE, *workspaces))
    return {id: record for shelf in visible for id, record in shelf.items()}


class WatchingProcess:
    """What the watcher actor talks to. It stands in for its channel and identity too."""

    def __init__(self, disk: Disk) -> None:
        self.channel = self.stream = self.identity = self
        self.pid = 0
        """Only for the statistics. Nothing is ever signalled."""
        self._disk = disk
        self._watches: dict[int, Signatures] = {}
        self._answers = Mailbox[Changed | None]()
        self._orders = count()
        self._full = self._blocks = False

    async def send(self, message: bytes) -> None:
        if next(self._orders) == 0:
            wire.decode(message, Become)
            return self._answers.post(Changed(-1))  # ready
        if self._blocks:
            return self._watches.clear()
        order = wire.decode(message, Watch)
        if order.signatures is None or self._full:
            self._watches.pop(order.number, None)
            return self._answers.post(Changed(order.number, unwatchable=self._full))
        self._watches[order.number] = order.signatures
        self.answer_the_changed()

    async def receive(self) -> bytes:
        if (answer := await self._answers.receive()) is None:
            raise Planned
        return wire.encode(answer)

    def answer_the_changed(self, *, overflow: bool = False) -> None:
        stamps = self._disk.stamps.items()
        for number, signatures in list(self._watches.items()):
            if overflow or not signatures.items() <= stamps:
                del self._watches[number]
                self._answers.post(Changed(number))

    def suffer(self, mishap: str) -> None:
        match mishap:
            case "overflows":
                self.answer_the_changed(overflow=True)
            case "meets its limit":
                self._full = not self._full
            case "blocks":
                self._blocks = True
            case "dies":
                self.kill()

    def kill(self) -> None:
        self._watches.clear()
        self._answers.post(None)

    async def aclose(self) -> None:
        await trio.lowlevel.checkpoint()
