"""The real runtime and actors, with all that would be a process played."""

from collections import Counter
from collections.abc import Awaitable, Callable
from random import Random

import trio

from bench.simulation.disk import Planned
from bench.simulation.witness import Witness
from bench.simulation.work import Backend, draw_manners
from pyroost.actors.change.actor import ChangeActor, _Request
from pyroost.actors.change.messages import Order, PlanCommitted, PlanEnded
from pyroost.actors.jobs import ManagerSpec
from pyroost.actors.messages import Withdraw
from pyroost.actors.runtime import Runtime
from pyroost.locators.model.plan import Result


class Stage(Runtime):
    def __init__(self, nursery: trio.Nursery, dice: Random, witness: Witness) -> None:
        self.dice = dice
        self.witness = witness
        self.disk = witness.disk
        self.trouble = dice.choice([0.05, 0.2, 0.5, 0.9])
        """The share of work that misbehaves."""
        self.manners = draw_manners(dice, lawless=witness.lawless)
        super().__init__(nursery, self.disk, lasting=False)
        self.change_actor = PlayedChanges(self)

    def _make_backend(self, spec: ManagerSpec) -> Backend:
        return Backend(self, spec.name)

    def start_supervised(
        self, name: str, work: Callable[[], Awaitable[object]], life: trio.CancelScope
    ) -> None:
        """Nothing is planned to crash these, so a restart must not hide it if one does."""

        async def run() -> None:
            with life:
                await work()

        self.nursery.start_soon(run)

    def crash_the_aggregator(self) -> None:
        self.aggregator.inbox.post(Withdraw(_Poison()))


class _Poison:
    def __hash__(self) -> int:
        raise Planned


class PlayedChanges(ChangeActor):
    """The real change actor, with a played child that may be killed before or after its commit."""

    def __init__(self, stage: Stage) -> None:
        super().__init__(stage.nursery, None)
        self.attempts: Counter[str] = Counter()
        self.changed: set[str] = set()
        self.in_hand: set[str] = set()
        self._stage = stage

    async def _carry_out(self, request: _Request, order: Order) -> bool:
        dice = self._stage.dice
        for plan in order.plans:
            self.attempts[plan.prefix] += 1
            self.in_hand.add(plan.prefix)
            fate = dice.choice(["done", "done", "killed", "killed once committed", "crashes"])
            try:
                with trio.move_on_after(dice.choice([0.05, 0.3])):
                    await request.withdrawn.wait()
                    await trio.sleep(0.01)  # undoing
                    return True
            finally:
                self.in_hand.remove(plan.prefix)
            if fate == "crashes":
                raise Planned
            if fate != "killed":
                self.changed.add(plan.prefix)
                request.report(PlanCommitted(plan.prefix))
            if fate != "done":
                return False
            request.report(PlanEnded(Result.of(plan, "done")))
        return True
