"""What is tried once a round's storm has passed, when no worker's end could excuse a fault."""

import json
import subprocess
import time
from typing import Any

import trio

from bench.stress.clients import Stage
from bench.stress.evidence import Call, Entitled, Start, Twins
from bench.stress.plugins import Unruly

_SICK_DEADLINE = 600.0
_AMPLE = 60.0
_GROWING_DEADLINES = (0.4, 1.6, 6.4, 25.6)


async def sick_spell(stage: Stage, sick: list[str], healthy: str) -> None:
    """A plug-in hangs for several callers. That must cost no other manager, nor another caller."""
    world, entitled = stage.world, stage.evidence.entitled
    async with stage.connect() as wire:
        calls = []
        for context in sick:
            params = world.params(context) | {"progress": "managers"}
            calls.append(await wire.ask(Call("refresh", context, _SICK_DEADLINE), params))
        await wire.until(lambda: all(c.outstanding == [Unruly.name] for c in calls), stage.patience)
        for call in calls:
            statuses = call.so_far | dict.fromkeys(call.outstanding or ["all"], "outstanding")
            statuses.pop(Unruly.name, None)
            entitled.append(Entitled(call, statuses))

        call = await wire.ask(Call("refresh", healthy, stage.patience), world.params(healthy))
        await stage.answer(wire, call)
        entitled.append(Entitled(call, call.listing.statuses if call.listing else {"all": "lost"}))
        for call in calls:
            await wire.cancel(call)
        for call in calls:
            await wire.until(lambda call=call: call.answered, stage.patience)


async def give_up_on_stuck_work(stage: Stage, context: str) -> None:
    """Cancel a scan that has surely begun, and let another run out of time. Both must end.

    In a storm, it is luck whether a call ends over work that would go on.
    """
    world, params = stage.world, stage.world.params(context)
    async with stage.connect() as wire:
        begun = world.stuck_scans()
        call = await wire.ask(Call("refresh", context, _SICK_DEADLINE, private=True), params)
        with trio.move_on_after(_AMPLE):
            while wire.open and world.stuck_scans() == begun and not call.answered:
                await wire.until(lambda: call.answered, 0.02)
        await wire.cancel(call)
        await wire.until(lambda: call.answered, stage.patience)

        for deadline in _GROWING_DEADLINES:
            begun = world.stuck_scans()
            call = await wire.ask(Call("refresh", context, deadline, private=True), params)
            await trio.sleep(deadline / 2)
            began_in_time = world.stuck_scans() > begun
            await stage.answer(wire, call)
            if began_in_time:
                return
    stage.evidence.mishaps.append(f"{call}: the plug-in's scan never began")


async def warm_records(stage: Stage, context: str, params: dict[str, Any]) -> list[dict[str, Any]]:
    """The daemon's records, after a refresh that has all the time it needs."""
    async with stage.connect() as wire:
        await stage.answer(wire, await wire.ask(Call("refresh", context, _AMPLE), params))
        return wire.last_result.get("environments", [])


async def ask_both(stage: Stage, program: str, context: str, params: dict[str, Any]) -> Twins:
    """Put in evidence the records of the daemon, and those of a command that works alone."""
    warm = await warm_records(stage, context, params)
    command = [program, "list", "--json", "--no-daemon", f"--deadline={_AMPLE}"]
    alone = await _run([*command, *params["workspaces"]], params["variables"])
    cold = json.loads(alone.stdout or "{}").get("environments", [])
    stage.evidence.twins.append(twins := Twins(context, time.monotonic(), warm, cold))
    return twins


async def compare_with_cold(stage: Stage, program: str, context: str) -> None:
    """Ask the daemon and a command that works alone. Then start what the daemon calls sound."""
    for record in (await ask_both(stage, program, context, stage.world.params(context))).warm:
        if not record["problem"] and (record["prefix"] or "").startswith(stage.evidence.root):
            try:
                status = (await _run([record["executable"], "-I", "-c", ""], {})).returncode
            except OSError as error:
                status = -(error.errno or 1)
            stage.evidence.starts.append(Start(record["executable"], status))


async def _run(command: list[str], variables: dict[str, str]) -> subprocess.CompletedProcess[bytes]:
    return await trio.run_process(
        command, env=variables, cwd="/", capture_stdout=True, capture_stderr=True, check=False
    )
