"""The sorts of client. Each draws what it does from dice of its own."""

import time
from collections import Counter
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from math import inf
from random import Random

import trio

from bench.stress.checker import SHARE, Replay
from bench.stress.evidence import Call, Choice, Comparison, Evidence, Gap
from bench.stress.havoc import change_a_place
from bench.stress.pacer import Pacer
from bench.stress.plugins import HERMIT
from bench.stress.wire import Wire, open_wire
from bench.stress.world import RESTLESS, STRANGER, World

# A full refresh, like a subscription's first look, costs as much as six of any other.
_METHODS = {"refresh": 4, "refresh one folder": 20, "subscribe": 1, "environments": 20}
_METHODS |= {"resolve": 26, "which": 25, "status": 1, "hello": 3}
_FATES = {"awaited": 75, "cancelled": 17, "dropped": 8}
_FIRST_LOOK = 3.0
_RECOVERY = 30.0
_SETTLING = 1.5
"""After this long with no change, a watcher has stopped looking and waits for an event."""
_POLL_DEADLINE = 10.0
"""A poll that meets a stopped worker holds its manager for this long."""


@dataclass
class Stage:
    """What the clients of one round share."""

    socket: str
    world: World
    evidence: Evidence
    tally: Counter[str]
    patience: float
    """How long past its deadline a request is waited for, and a stream to catch up."""
    pacer: Pacer
    calm: trio.Event

    def connect(self) -> AbstractAsyncContextManager[Wire]:
        return open_wire(self.socket, self.evidence)

    async def answer(self, wire: Wire, call: Call) -> bool:
        return await wire.until(lambda: call.answered, (call.deadline or 0) + self.patience)

    async def recover(self, wire: Wire, context: str) -> None:
        """With nothing wrong any more, every manager must come back by itself."""
        give_up_at = time.monotonic() + _RECOVERY
        params = self.world.params(context)
        venv = {"path": f"{params['workspaces'][0]}/.venv"}
        while wire.open:
            call = await wire.ask(
                Call("refresh", context, 2.0, private=context.startswith(HERMIT)), params
            )
            resolution = await wire.ask(Call("resolve", context, 2.0), params | venv)
            await self.answer(wire, call)
            resolved = await self.answer(wire, resolution) and not resolution.error
            statuses = call.listing.statuses if call.listing else {"all": str(call.error)}
            statuses = statuses | {"resolver": "ok" if resolved else str(resolution.error)}
            if not (unwell := {name: s for name, s in statuses.items() if s != "ok"}):
                return
            if time.monotonic() > give_up_at:
                return self.evidence.mishaps.append(f"{call}: no recovery in the calm: {unwell}")
            await trio.sleep(0.1)

    async def turn(self) -> bool:
        """Wait to make one operation. False once the round has had them all."""
        granted = await self.pacer.turn()
        self.tally["operations"] += granted
        return granted


def _deadline(dice: Random) -> float:
    """From 10 ms to 3 s, with each order of magnitude as likely."""
    return round(0.01 * 300 ** dice.random(), 3)


def _draw(dice: Random, weights: dict[str, int]) -> str:
    return dice.choices(list(weights), list(weights.values()))[0]


async def visitor(stage: Stage, contexts: list[str], dice: Random) -> None:
    """Shares its contexts, overlaps its requests, and sometimes hangs up on them."""
    while stage.pacer.left:
        async with stage.connect() as wire, trio.open_nursery() as requests:
            while await stage.turn():
                call, fate = await _ask_something(stage, wire, dice.choice(contexts), dice)
                delay = dice.uniform(0, call.deadline or 0.01) * dice.choice([0.02, 1.1])
                if fate == "dropped":
                    await trio.sleep(delay)
                    await wire.hang_up(dice.choice([b"", b'Content-Length: 99\r\n\r\n{"id":']))
                    stage.tally["disconnects"] += 1
                    break
                requests.start_soon(_see_out, stage, wire, call, fate, delay)


async def _ask_something(stage: Stage, wire: Wire, context: str, dice: Random) -> tuple[Call, str]:
    method, fate = _draw(dice, _METHODS), _draw(dice, _FATES)
    if method in ("status", "hello"):
        return await wire.ask(Call(method), {}), fate
    params = stage.world.params(context)
    params["progress"] = dice.choice(["off", "off", "off", "managers", "environments"])
    call = Call(method, context, _deadline(dice))
    if method in ("resolve", "which"):
        folder = dice.choice(params["workspaces"])
        params["path"] = folder if method == "which" else f"{folder}/.venv"
        call.expected = None if folder.endswith(SHARE) else Choice(f"{folder}/.venv")
    elif method == "refresh one folder":
        call.method, call.place = "refresh", context
        params["scope"] = params["workspaces"][0]
    elif method == "subscribe":
        call.watching = params["watch"] = dice.random() < 0.3
    return await wire.ask(call, params), fate


async def _see_out(stage: Stage, wire: Wire, call: Call, fate: str, delay: float) -> None:
    if fate == "cancelled":
        await trio.sleep(delay)
    elif call.method == "subscribe":
        await wire.until(lambda: call.covered or call.answered, _FIRST_LOOK + stage.patience)
    if wire.open and (fate == "cancelled" or call.method == "subscribe"):
        await wire.cancel(call)
        stage.tally["cancellations"] += 1
    await stage.answer(wire, call)


async def hermit(
    stage: Stage, context: str, dice: Random, task_status: trio.TaskStatus[None]
) -> None:
    """Has a context to itself, so between its calls nothing may run or change there.

    It counts as started once the round's operations are done, and ends after the calm.
    """
    async with stage.connect() as wire:
        last = stream = await _subscribe(stage, wire, context, watch=False)
        while True:
            change_a_place(stage.world, context, dice, stage.tally)  # bait for late work
            if not await stage.turn():
                break
            if last.settled:
                stage.evidence.gaps.append(Gap(stream, last, time.monotonic()))
            call = Call("refresh", context, _deadline(dice), private=True)
            last = await wire.ask(call, stage.world.params(context))
            await _see_out(stage, wire, call, _draw(dice, _FATES), dice.uniform(0, 0.2))
        task_status.started()
        await stage.calm.wait()
        await stage.recover(wire, context)
        await _compare(stage, wire, stream, stage.patience)
        await _unsubscribe(stage, wire, stream)


async def stranger(stage: Stage, dice: Random) -> None:
    """Asks about a project full of bait, whose ``.venv`` it points elsewhere before each choice."""

    async def ask(method: str, deadline: float) -> None:
        call = Call(method, STRANGER, deadline)
        params, target = stage.world.params(STRANGER), stage.world.redirect(dice)
        call.expected = Choice(target, "pyproject.toml" if method == "which" else "")
        if method == "resolve":
            params["path"] = ".venv"
        await stage.answer(wire, await wire.ask(call, params))

    async with stage.connect() as wire:
        while await stage.turn():
            await ask(dice.choice(["refresh", "which", "which", "resolve"]), 3.0)
        await stage.calm.wait()
        for method in ("refresh", "which", "resolve"):  # in case the storm let none finish
            await ask(method, stage.patience)


async def watcher(stage: Stage, context: str) -> None:
    """Only listens. In the calm nobody refreshes its context, so watching must find the truth."""
    async with stage.connect() as wire:
        stream = await _subscribe(stage, wire, context, watch=True)
        await stage.calm.wait()
        await _compare(stage, wire, stream, _POLL_DEADLINE + stage.patience)
        await _unsubscribe(stage, wire, stream)


async def restless_watcher(stage: Stage, dice: Random) -> None:
    """Makes one change and waits to hear of it, so that no later event can hide a lost one."""

    async def give_up_in_the_calm(waiting: trio.CancelScope) -> None:
        await stage.calm.wait()
        await trio.sleep(_POLL_DEADLINE + stage.patience)
        waiting.cancel()

    async def hear_of(deed: str) -> None:
        stage.tally[deed] += 1
        truth = stage.world.truth(RESTLESS)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(give_up_in_the_calm, nursery.cancel_scope)
            await wire.until(lambda: replay.catch_up(stream).prefixes(under) == truth, inf)
            nursery.cancel_scope.cancel()
        stage.evidence.comparisons.append(Comparison(stream, replay.as_of, truth, under))

    under, replay = f"{stage.evidence.root}/{RESTLESS}", Replay()
    async with stage.connect() as wire:
        stream = await _subscribe(stage, wire, RESTLESS, watch=True)
        while not stage.calm.is_set():
            await trio.sleep(dice.choice([0, 0.03, 0.3, 1]))
            await hear_of(stage.world.unsettle(dice))
        # In the calm, since each kill of the watching process makes it look again anyway.
        leaver = stage.world.add_leaver()
        await hear_of("venvs renamed or added")
        await trio.sleep(_SETTLING)
        stage.world.move_away(leaver)
        await hear_of("venvs moved away")
        await _unsubscribe(stage, wire, stream)


async def _subscribe(stage: Stage, wire: Wire, context: str, *, watch: bool) -> Call:
    params = stage.world.params(context) | {"watch": watch}
    while True:
        stream = await wire.ask(Call("subscribe", context, _FIRST_LOOK, watching=watch), params)
        await wire.until(lambda s=stream: s.covered or s.answered, _FIRST_LOOK + stage.patience)
        if stream.answered is None or stage.calm.is_set():
            return stream
        await trio.sleep(0.5)  # its settings were not read in time


async def _compare(stage: Stage, wire: Wire, stream: Call, patience: float) -> None:
    truth, root, replay = stage.world.truth(stream.context), stage.evidence.root, Replay()
    await wire.until(lambda: replay.catch_up(stream).prefixes(root) == truth, patience)
    stage.evidence.comparisons.append(Comparison(stream, replay.as_of, truth))


async def _unsubscribe(stage: Stage, wire: Wire, stream: Call) -> None:
    await wire.cancel(stream)
    await stage.answer(wire, stream)
