"""Played workers. Each piece of work draws how it will behave, and reports to the witness."""

from random import Random
from typing import TYPE_CHECKING, NamedTuple

import trio

from bench.simulation.disk import FAR, STEADY, Planned, Shelves
from pyroost.actors.jobs import Outcome
from pyroost.actors.manager import ManagerError, Operation
from pyroost.actors.messages import Ask, Key
from pyroost.locators.disk.context import Context
from pyroost.supervision.deadlines import KILL_TIMEOUT, STOP_TIMEOUT

if TYPE_CHECKING:
    from bench.simulation.stage import Stage

HEALTHY = "/home/healthy"
"""The home of the caller whose work never misbehaves, so that nothing may cost its answer."""
QUICK = 0.01
_RECALL_TIMES = (0.0, QUICK, 0.05, 0.1)
_Kept = dict[Key, tuple[Shelves, Outcome]]


class Manner(NamedTuple):
    """Times lie on a coarse grid, so that they often coincide and the order of tasks decides."""

    takes: float = QUICK
    then: str = "finds"
    """Or: finds part, fails, crashes, crashes saving."""
    stubborn: bool = False
    """It ignores cancellation, and so may return its findings when nobody wants them."""
    blocking: bool = False
    """It holds up the event loop, so that no timer fires on time."""
    ending: float = 0.0
    held: bool = False
    """The kernel does not release it."""


_END = STOP_TIMEOUT + KILL_TIMEOUT
"""The longest that a backend may take to end its work."""
_GOOD = Manner()
_BAD = (
    *(Manner(takes, ending=end) for takes in (0.1, 0.3, 1.0, 60.0) for end in (0.0, 0.05, _END)),
    *(Manner(takes, "finds part") for takes in (0.0, QUICK, 0.3)),
    *(Manner(takes, "fails") for takes in (0.0, 0.3)),
    *(Manner(0.1, then, ending=end) for then in ("crashes", "crashes saving") for end in (0, 0.3)),
    *(Manner(takes, stubborn=True) for takes in (0.05, 0.1, 0.3, _END)),
    Manner(0.3, "crashes", stubborn=True),
    Manner(0.1, "finds part", ending=_END, held=True),
    Manner(60.0, ending=_END, held=True),
)
_LAWLESS = (Manner(1.0, blocking=True), Manner(0.3, blocking=True), Manner(0.3, ending=3.0))
"""These break a backend's own duties, which costs some promises but must not cost the truth."""


def draw_manners(dice: Random, *, lawless: bool) -> tuple[Manner, ...]:
    """How one episode's work misbehaves. Only an epidemic of one fault reaches a limit."""
    crashes = tuple(each for each in _BAD if "crashes" in each.then)
    hangs = tuple(each for each in _BAD if each.takes > 1)
    return _BAD + _LAWLESS if lawless else dice.choice([_BAD, _BAD, _BAD, crashes, hangs])


def count_edits(context: Context, question: int) -> int:
    """The errand that callers run. Only its name and its types are used."""
    raise NotImplementedError


class Backend:
    capacity = 2
    overflow = 60

    def __init__(self, stage: "Stage", manager: str) -> None:
        self._stage = stage
        self._manager = manager
        self._kept: _Kept = {}

    async def recall(self, request: Ask) -> Outcome | None:
        """As the checker does: it looks after the request, and its answer takes a moment."""
        stage, (found, answer) = self._stage, self._kept.get(request.key, ({}, None))
        if answer is None or request.polling or stage.dice.random() < 0.5:
            return None
        holds = all(stage.disk.shelves[place] is shelf for place, shelf in found.items())
        await trio.sleep(stage.dice.choice(_RECALL_TIMES) if self._may_misbehave(request) else 0)
        stage.witness.note("answers recalled" if holds else "answers outdated", self._manager)
        return answer if holds else None

    def _may_misbehave(self, request: Ask) -> bool:
        return self._manager != STEADY and request.context.home != HEALTHY

    def begin(self, operation: Operation) -> "Work":
        stage, manner = self._stage, _GOOD
        if self._may_misbehave(operation.request) and stage.dice.random() < stage.trouble:
            manner = stage.dice.choice(stage.manners)
        return Work(stage, self._manager, operation, manner, self._kept)

    def processes(self) -> tuple[()]:
        return ()

    def stages(self) -> tuple[()]:
        return ()

    async def aclose(self) -> None:
        pass


class Work:
    def __init__(
        self, stage: "Stage", manager: str, operation: Operation, manner: Manner, kept: _Kept
    ) -> None:
        self._kept = kept
        self._findings = Outcome()
        self.manager = manager
        self.operation = operation
        self.key = operation.request.key
        self.manner = manner
        self.found: Shelves = {}
        self.ended = False
        self._stage = stage
        stage.witness.work_begins(self)

    async def run(self) -> Outcome:
        manner, self._findings = self.manner, self._read()
        if manner.blocking:
            self._stage.witness.stall(manner.takes)
        elif manner.stubborn:
            with trio.CancelScope(shield=True):
                await trio.sleep(manner.takes)
        else:
            await trio.sleep(manner.takes)
        if manner.then == "fails":
            raise ManagerError("no luck")
        if manner.then == "crashes":
            raise Planned
        return self._findings

    def _read(self) -> Outcome:
        disk, errand = self._stage.disk, self.operation.request.errand
        if errand and errand.function.endswith(count_edits.__name__):
            return Outcome(value=disk.edits)
        if errand:  # a watcher's `which`
            return Outcome(value=({"environment": None, "reason": ""}, False), consulted={})
        self.found = {(self.manager, w): disk.shelves[self.manager, w] for w in self.key.workspaces}
        if self.manner.then == "finds part":
            near = {
                workspace: {id: each for id, each in shelf.items() if not id.startswith(FAR)}
                for (_, workspace), shelf in self.found.items()
            }
            return Outcome(shelves=near, undecided={FAR: f"no answer from {FAR}"})
        consulted = None
        if self.operation.polling:
            consulted = {name: disk.stamps[name] for name in map(str, self.found)}
        return Outcome(shelves={w: s for (_, w), s in self.found.items()}, consulted=consulted)

    async def save(self) -> None:
        self._stage.witness.work_saves(self)
        if self.found and not self._findings.undecided:
            self._kept[self.key] = self.found, self._findings
        if self.manner.then == "crashes saving":
            raise Planned

    async def end(self) -> Outcome:
        if self.manner.ending:
            await trio.sleep(self.manner.ending)
        self.ended = True
        self._stage.witness.work_ends(self)
        return Outcome("stuck" if self.manner.held else "ok")
