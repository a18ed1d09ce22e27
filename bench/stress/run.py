"""A run is a number of rounds: a storm, then a calm in which truth and leaks are checked."""

import time
from argparse import Namespace
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from random import Random

import psutil
import trio

from bench.stress import checker, clients, havoc
from bench.stress.clients import Stage
from bench.stress.daemon import Daemon, DaemonFailed
from bench.stress.evidence import Call, Evidence, Usage
from bench.stress.verdict import Verdict
from bench.stress.world import World

_BUSY_CONTEXTS = 4
_RARE_CONTEXTS = 20
"""More than the daemon remembers."""


class Run:
    def __init__(self, options: Namespace, world: World, daemon: Daemon, verdict: Verdict) -> None:
        self._options = options
        self._world = world
        self._daemon = daemon
        self._verdict = verdict
        add = world.add_context
        self._busy = [add(f"busy{n}", with_share=n % 2 == 1) for n in range(_BUSY_CONTEXTS)]
        self._rare = [add(f"rare{n}") for n in range(_RARE_CONTEXTS)]
        hermits = range(max(1, options.clients // 10))
        self._hermits = [add(f"hermit{n}", with_share=n % 4 == 3) for n in hermits]
        self._inspector = add("inspector", with_share=True)

    async def all_rounds(self, say: Callable[[str], None]) -> None:
        options, verdict = self._options, self._verdict
        stage = self._new_stage()
        await self._recover(stage)
        verdict.usage.append(await self._usage(stage, None))
        for number, operations in enumerate(_shares(options.operations, options.rounds)):
            stage = self._new_stage()
            try:
                await self._round(stage, number, operations)
                usage = await self._usage(stage, verdict.usage[0])
            finally:
                stage.evidence.scans = self._world.take_scans()
                verdict.judge(stage.evidence)
            verdict.judge_usage(usage)
            self._world.forget_the_dead()
            done, faults = verdict.tally["operations"], sum(verdict.counts().values())
            say(f"round {number + 1} of {options.rounds}: {done:,} operations, {faults} faults")

    def _new_stage(self) -> Stage:
        world, options = self._world, self._options
        evidence = Evidence(str(world.root), world.places, world.lives)
        pause = options.clients / options.rate
        socket, tally = self._daemon.socket, self._verdict.tally
        return Stage(socket, world, evidence, tally, options.patience, pause, trio.Event())

    async def _round(self, stage: Stage, number: int, operations: int) -> None:
        def dice(role: object) -> Random:
            return Random(f"{self._options.seed}/{number}/{role}")

        world, tally = self._world, stage.tally
        async with trio.open_nursery() as subscribers:
            async with trio.open_nursery() as storm:
                world.rouse_plugins(self._options.seed)
                storm.start_soon(self._watch_own_delay)
                storm.start_soon(havoc.churn, world, [*self._busy, checker.HOME], dice("d"), tally)
                storm.start_soon(havoc.harass_workers, self._daemon, dice("w"), tally)
                if self._verdict.mount:
                    storm.start_soon(havoc.fail_the_mount, world, dice("m"), tally)
                for context in self._busy[:2]:
                    subscribers.start_soon(clients.watcher, stage, context)
                async with trio.open_nursery() as crowd:
                    for n, share in enumerate(_shares(operations, self._options.clients)):
                        if n < len(self._hermits):
                            hermit = partial(clients.hermit, stage, self._hermits[n], share)
                            crowd.start_soon(subscribers.start, hermit, dice(n))
                        else:
                            contexts = [*self._busy * 2, self._rare[n % _RARE_CONTEXTS]]
                            crowd.start_soon(clients.visitor, stage, contexts, share, dice(n))
                storm.cancel_scope.cancel()
            world.calm_plugins()
            await self._recover(stage)
            stage.calm.set()

    async def _watch_own_delay(self) -> None:
        """Answers are timed as they are read, so this much of an overrun may be the driver's."""
        while True:
            due = time.monotonic() + 0.02
            await trio.sleep(0.02)
            self._verdict.own_delay = max(self._verdict.own_delay, time.monotonic() - due)

    async def _recover(self, stage: Stage) -> None:
        async with stage.connect() as wire:
            await stage.recover(wire, self._inspector)

    async def _usage(self, stage: Stage, baseline: Usage | None) -> Usage:
        """What is still on its way out is waited for. A leak stays."""
        give_up_at = time.monotonic() + stage.patience
        usage = None
        async with stage.connect() as wire:
            while usage is None or time.monotonic() < give_up_at:
                await trio.sleep(0.2)
                if not await stage.answer(wire, await wire.ask(Call("status"), {})):
                    raise DaemonFailed("the daemon does not answer")
                # One for each actor, so that the daemon cannot excuse a leak by listing it.
                warm = {p for each in wire.last_status["managers"] for p in each["processes"][:1]}
                with suppress(psutil.NoSuchProcess):
                    usage = self._daemon.usage(warm)
                    if not (
                        usage.strays or any(checker.leaked_descriptors(baseline or usage, usage))
                    ):
                        break
        return usage


def _shares(total: int, parts: int) -> list[int]:
    return [total // parts + (n < total % parts) for n in range(parts)]
