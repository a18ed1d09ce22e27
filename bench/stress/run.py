"""A run is a number of rounds: a storm, then a calm in which truth and leaks are checked."""

import gc
import json
import subprocess
import sys
import time
from argparse import Namespace
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from random import Random

import psutil
import trio

from bench.stress import checker, clients, havoc, inspection, walks
from bench.stress.clients import Stage
from bench.stress.daemon import Daemon, DaemonFailed
from bench.stress.evidence import Call, Evidence, Life, Trial, Usage
from bench.stress.pacer import Pacer
from bench.stress.plugins import HERMIT, SICK, STUCK
from bench.stress.verdict import Verdict
from bench.stress.world import COMMONS, World

_BUSY_CONTEXTS = 4
_RARE_CONTEXTS = 20
"""More than the daemon remembers."""
_SICK_CONTEXTS = 6
"""More than a manager has lanes."""
_TRIAL_TIMEOUT = 120.0


class Run:
    def __init__(self, options: Namespace, world: World, daemon: Daemon, verdict: Verdict) -> None:
        self._options = options
        self._world = world
        self._daemon = daemon
        self._verdict = verdict
        add = world.add_context
        self._busy = [
            add(f"busy{n}", with_share=n % 2 == 1, with_commons=n > 1)
            for n in range(_BUSY_CONTEXTS)
        ]
        self._rare = [add(f"rare{n}", with_commons=True) for n in range(_RARE_CONTEXTS)]
        hermits = range(max(options.clients // 30, min(3, options.clients)))
        self._hermits = [add(f"{HERMIT}{n}", with_share=n % 4 == 3) for n in hermits]
        self._sick = [add(f"{SICK}{n}") for n in range(_SICK_CONTEXTS)]
        self._stuck = add(STUCK)
        world.break_one(self._busy[1])
        self._inspector = add("inspector", with_share=True)

    async def all_rounds(self, say: Callable[[str], None]) -> None:
        options, verdict = self._options, self._verdict
        # A full collection in a storm would pass for the daemon's lateness, so it waits for a calm.
        gc.set_threshold(*gc.get_threshold()[:2], 1_000_000)
        stage = self._new_stage(Pacer(0, options.rate, Random()))
        await self._recover(stage)
        verdict.usage.append(await self._usage(stage, None))
        for number, operations in enumerate(_shares(options.operations, options.rounds)):
            stage = self._new_stage(Pacer(operations, options.rate, self._dice(number, "pace")))
            try:
                await self._round(stage, number)
                await inspection.give_up_on_stuck_work(stage, self._stuck)
                usage = await self._usage(stage, verdict.usage[0])
                havoc.revive_workers(self._daemon)
                await inspection.compare_with_cold(stage, str(options.pyroost), self._busy[1])
                await walks.try_remembered_walks(stage, str(options.pyroost))
                await inspection.sick_spell(stage, self._sick, self._inspector)
            finally:
                stage.evidence.scans = self._world.take_scans()
                stage.evidence.writes = self._world.take_writes()
                stage.evidence.bait_taken = self._world.take_bait()
                verdict.judge(stage.evidence)
            verdict.processor = self._daemon.processor_seconds() | {"driver": time.process_time()}
            verdict.judge_usage(usage)
            self._world.forget_the_dead()
            gc.collect()
            done, faults = verdict.tally["operations"], sum(verdict.counts().values())
            say(f"round {number + 1} of {options.rounds}: {done:,} operations, {faults} faults")

    def _dice(self, round: int, role: object) -> Random:
        return Random(f"{self._options.seed}/{round}/{role}")

    def _new_stage(self, pacer: Pacer) -> Stage:
        world, options = self._world, self._options
        evidence = Evidence(str(world.root), world.places, world.lives)
        socket, tally = self._daemon.socket, self._verdict.tally
        return Stage(socket, world, evidence, tally, options.patience, pacer, trio.Event())

    async def _round(self, stage: Stage, number: int) -> None:
        def dice(role: object) -> Random:
            return self._dice(number, role)

        world, tally = self._world, stage.tally
        async with trio.open_nursery() as subscribers:
            async with trio.open_nursery() as storm:
                world.rouse_plugins(self._options.seed)
                storm.start_soon(self._watch_own_delay)
                storm.start_soon(stage.pacer.follow_the_daemon, stage.socket, stage.patience)
                places = [*self._busy, COMMONS, checker.HOME]
                storm.start_soon(havoc.churn, world, places, dice("d"), tally)
                storm.start_soon(havoc.harass_workers, self._daemon, dice("w"), tally)
                for context in self._busy[:2]:
                    subscribers.start_soon(clients.watcher, stage, context)
                subscribers.start_soon(clients.stranger, stage, dice("s"))
                subscribers.start_soon(clients.restless_watcher, stage, dice("r"))
                async with trio.open_nursery() as crowd:
                    await crowd.start(self._change_environments, stage, number)
                    if self._verdict.mount:  # only now, since nothing may fork while it is dead
                        storm.start_soon(havoc.fail_the_mount, world, dice("m"), tally)
                    for n, context in enumerate(self._hermits):
                        crowd.start_soon(subscribers.start, clients.hermit, stage, context, dice(n))
                    for n in range(len(self._hermits), self._options.clients):
                        contexts = [*self._busy * 5, self._rare[n % _RARE_CONTEXTS]]
                        crowd.start_soon(clients.visitor, stage, contexts, dice(n))
                storm.cancel_scope.cancel()
            world.calm_plugins()
            await self._recover(stage)
            stage.calm.set()

    async def _change_environments(
        self, stage: Stage, number: int, task_status: trio.TaskStatus[None]
    ) -> None:
        """They lie in a busy workspace, so that visitors and a watcher see them go."""
        root, place, count = self._world.root, self._busy[0], self._options.changes
        words = (self._options.pyroost, root / "changer", root / place, number * count, count)
        command = [sys.executable, "-m", "bench.stress.changer", *map(str, words)]
        checkout = Path(__file__).parents[2]
        process = await trio.lowlevel.open_process(command, stdout=subprocess.PIPE, cwd=checkout)
        task_status.started()
        output = b""
        with trio.move_on_after(count * _TRIAL_TIMEOUT):
            async with process.stdout:
                output = b"".join([data async for data in process.stdout])
            await process.wait()
        if process.returncode != 0:
            raise DaemonFailed(f"the changes did not end in good order ({process.returncode})")
        for line in output.splitlines():
            stage.evidence.trials.append(trial := Trial(*json.loads(line)))
            self._world.lives[trial.prefix] = Life(place, *trial.life)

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
                actors = wire.last_result["managers"]
                warm = {pid: each["name"] for each in actors for pid in each["processes"][:1]}
                with suppress(psutil.NoSuchProcess):
                    usage = self._daemon.usage(warm)
                    leaks = any(checker.leaked_descriptors(baseline or usage, usage))
                    # A new daemon has yet to start the process that watches its socket.
                    is_whole = baseline or usage.descriptors["watching process"]
                    if is_whole and not (usage.strays or leaks):
                        break
        return usage


def _shares(total: int, parts: int) -> list[int]:
    return [total // parts + (n < total % parts) for n in range(parts)]
