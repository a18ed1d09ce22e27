"""``list --has`` beside killpy, ``list --long`` beside ``du``, and how both grow."""

import json
import subprocess
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from statistics import median

from bench import answers, layouts
from bench.commands import listing_command, timed
from bench.lab import NO_DEADLINE, Lab, Scene
from bench.memory import watch_peaks
from bench.results import KILLPY, OURS, Figure, Row, Skipped, WrongAnswer, share_of

PACKAGES = 100
PACKAGES_AT_SCALE = 5
REQUIREMENT = f"{layouts.SOUGHT}<2"
_HAS = ("--has", REQUIREMENT)


def has(lab: Lab, row: Row) -> None:
    if KILLPY not in lab.peers:
        raise Skipped("killpy was not given (--killpy)")
    count = lab.options.projects
    scene = lab.projects(count, PACKAGES)
    samples = lab.interleave(
        {
            OURS: partial(_time, lab, scene, _ours(lab, scene, *_HAS), _check_has),
            KILLPY: partial(_time, lab, scene, _killpy(lab, scene), _check_killpy),
        }
    )
    what = f"One package among {PACKAGES} in each of {count:,} venvs, whole command"
    row.figures.append(_share(what, samples, KILLPY, 0.2))


def long(lab: Lab, row: Row) -> None:
    scene = lab.zoo()
    ours, prefixes = _ours(lab, scene, "--long"), sorted(scene.prefixes - {"/usr"})
    report = json.loads(subprocess.check_output(ours, env=lab.variables(scene.variables)))
    caches = [each["path"] for each in report["caches"]]
    # A cache inside an environment is no part of its size.
    inner = [f"--exclude={each}" for each in caches if each.startswith(tuple(prefixes))]
    total = int(subprocess.check_output(["du", "-sck", *inner, *prefixes]).split()[-2])

    def check_ours(printed: bytes, scene: Scene) -> None:
        _check_long(printed, scene)
        if (own := json.loads(printed)["total_bytes"] // 1024) != total:
            raise WrongAnswer(f"the total is {own} KiB, and du's is {total}")

    # du counts a folder once, even if another that it is given holds it.
    du = ["du", "-sck", *prefixes, *caches]
    samples = lab.interleave(
        {
            OURS: partial(_time, lab, scene, ours, check_ours),
            "du": partial(_time, lab, scene, du, lambda printed, scene: None),
        }
    )
    row.figures.append(_share("The zoo with its sizes, whole command", samples, "du", 3.0))


def scale(lab: Lab, row: Row) -> None:
    sizes = lab.options.scale_projects
    scenes = {size: lab.projects(size, PACKAGES_AT_SCALE) for size in sizes}
    for options, check in ((_HAS, _check_has), (("--long",), _check_long)):
        commands = {size: _ours(lab, scenes[size], *options) for size in sizes}
        times = lab.interleave(
            {str(n): partial(_time, lab, scenes[n], commands[n], check) for n in sizes}
        )
        lab.say("watching memory")
        memory = {}
        for size, scene in scenes.items():
            peaks, printed = watch_peaks(commands[size], lab.variables(scene.variables))
            check(printed, scene)
            memory[str(size)] = [peaks.tree]
        for quantity, unit, points in (("time", "s", times), ("memory", "MB", memory)):
            for small, large in pairwise(sizes):
                samples = {f"{size:,}": points[str(size)] for size in (small, large)}
                row.figures.append(
                    Figure(
                        what=f"`list {options[0]}`, {small:,} to {large:,} venvs, {quantity} grows",
                        value=median(points[str(large)]) / median(points[str(small)]),
                        unit="times",
                        limit=large / small,
                        samples=samples,
                        sample_unit=unit,
                    )
                )


def _ours(lab: Lab, scene: Scene, *options: str) -> list[str]:
    alone = ("--no-daemon", "--deadline", NO_DEADLINE)
    return listing_command(lab, OURS, scene.workspaces, *alone, *options)


def _killpy(lab: Lab, scene: Scene) -> list[str]:
    return [lab.peers[KILLPY], "find", REQUIREMENT, "--json", "--path", *scene.workspaces]


def _time(
    lab: Lab, scene: Scene, command: list[str], check: Callable[[bytes, Scene], None]
) -> float:
    variables = lab.variables(scene.variables)
    seconds, status, printed = timed(command, variables)
    if status != 0:
        raise WrongAnswer(f"{command[0]} exited with {status}")
    check(printed, scene)
    return seconds


def _check_has(printed: bytes, scene: Scene) -> None:
    _check_matches(OURS, [each["prefix"] for each in answers.environments_in(OURS, printed)], scene)


def _check_killpy(printed: bytes, scene: Scene) -> None:
    _check_matches(KILLPY, [each["path"] for each in json.loads(printed)], scene)


def _check_matches(finder: str, prefixes: list[str], scene: Scene) -> None:
    expected = sorted(scene.prefixes)[:: layouts.ONE_IN]
    if sorted(prefixes) != expected:
        raise WrongAnswer(f"{finder} found {len(prefixes)} environments, of {len(expected)}")


def _check_long(printed: bytes, scene: Scene) -> None:
    records = answers.environments_in(OURS, printed)
    answers.check(OURS, records, scene)
    for record in records:
        if record["kind"] != "system" and not (record["bytes"] and record["size_complete"]):
            raise WrongAnswer(f"{OURS} did not measure {record['prefix']}")


def _share(what: str, samples: dict[str, list[float]], peer: str, limit: float) -> Figure:
    return share_of(peer, what, samples, f"of {peer}'s time", limit)
