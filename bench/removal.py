"""Removing many small environments for good, and taking a large one to the trash and back."""

import os
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

from bench.commands import PYROOST, start
from bench.lab import NO_DEADLINE, Lab
from bench.layouts import install_wheel, make_venv
from bench.results import OURS, Figure, Row, WrongAnswer, share_of
from pyroost.locators.disk.sizes import walk

COUNT = 200
BASELINE = "list, then rm -rf"
FILES_PER_PACKAGE = 300


def removal(lab: Lab, row: Row) -> None:
    count = min(COUNT, lab.options.venvs)
    runners = {OURS: _ours, BASELINE: _by_hand}
    samples = lab.interleave({n: partial(_time, lab, count, c) for n, c in runners.items()})
    what = f"Removing {count} venvs with `--now`, whole command"
    unit = "of the time of one listing and `rm -rf`"
    row.figures.append(share_of(BASELINE, what, samples, unit, 2.0))


def _ours(prefixes: list[str]) -> list[list[str]]:
    return [[PYROOST, "rm", "--now", "--yes", "--deadline", NO_DEADLINE, *prefixes]]


def _by_hand(prefixes: list[str]) -> list[list[str]]:
    listing = [PYROOST, "list", "--json", "--no-daemon", "--deadline", NO_DEADLINE]
    return [listing, ["rm", "-rf", *prefixes]]


def _time(lab: Lab, count: int, commands: Callable[[list[str]], list[list[str]]]) -> float:
    home = lab.new_folder()
    prefixes = [str(make_venv(home / ".venvs" / f"venv-{number}")) for number in range(count)]
    variables = lab.variables({"HOME": str(home), "PATH": os.defpath})
    os.sync()  # real environments are on the disk, and writing these must not be timed
    began = time.perf_counter()
    statuses = [start(command, variables).wait() for command in commands(prefixes)]
    seconds = time.perf_counter() - began
    receipts = list(home.glob(".local/state/pyroost/receipts/*.json"))
    if any(statuses) or os.listdir(home / ".venvs") or len(receipts) != count * (commands is _ours):
        raise WrongAnswer(f"the removal ended with {statuses}, and left {len(receipts)} receipts")
    return seconds


def trash(lab: Lab, row: Row) -> None:
    """``rm`` walks the tree once, to say how much space it holds. ``undo`` is allowed no walk."""
    trips = {f"{files:,} files": _RoundTrip(lab, files) for files in lab.options.trash_files}
    lab.interleave({name: trip.take for name, trip in trips.items()})
    small, large = next(iter(trips)), next(reversed(trips))
    for part, limit in (("`rm`, less one walk", 1.5), ("`rm`", None), ("`undo`", 1.5)):
        samples = {name: [each[part] for each in trip.times[1:]] for name, trip in trips.items()}
        growth = median(samples[large]) / median(samples[small])
        what = f"From {small} to {large}, the time of {part} grows"
        row.figures.append(
            Figure(what=what, value=growth, unit="times", limit=limit, samples=samples)
        )


class _RoundTrip:
    """One venv, which goes to the trash and back in each run."""

    def __init__(self, lab: Lab, files: int) -> None:
        home = lab.new_folder()
        self._prefix = make_venv(home / ".venvs" / "venv")
        for made in range(0, files, FILES_PER_PACKAGE):
            install_wheel(self._prefix, f"package{made}", min(FILES_PER_PACKAGE, files - made))
        self._paths = _paths_in(self._prefix)
        self._variables = lab.variables({"HOME": str(home), "PATH": os.defpath})
        self.times: list[dict[str, float]] = []
        os.sync()

    def take(self) -> float:
        began = time.perf_counter()
        walk(str(self._prefix))
        measuring = time.perf_counter() - began
        rm = self._time("rm", str(self._prefix))
        if self._prefix.exists():
            raise WrongAnswer("rm left the environment in its place")
        undo = self._time("undo")
        if _paths_in(self._prefix) != self._paths:
            raise WrongAnswer("undo did not bring every file back")
        self.times.append({"`rm`": rm, "`rm`, less one walk": rm - measuring, "`undo`": undo})
        return rm + undo

    def _time(self, *words: str) -> float:
        began = time.perf_counter()
        status = start(
            [PYROOST, *words, "--yes", "--deadline", NO_DEADLINE], self._variables
        ).wait()
        if status:
            raise WrongAnswer(f"{words[0]} exited with {status}")
        return time.perf_counter() - began


def _paths_in(prefix: Path) -> set[Path]:
    return set(prefix.rglob("*"))
