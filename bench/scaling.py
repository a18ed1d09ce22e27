"""Whether time and memory grow no faster than the work."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from statistics import median

from bench.commands import time_listing
from bench.lab import Lab, Scene
from bench.memory import peaks_of_listing
from bench.results import OURS, Figure, Row


def scale_venvs(lab: Lab, row: Row) -> None:
    _scale(lab, row, "venvs", lab.options.scale_venvs, lab.venvs)


def scale_files(lab: Lab, row: Row) -> None:
    _scale(lab, row, "files", lab.options.scale_files, lab.workspace)


def _scale(lab: Lab, row: Row, noun: str, sizes: list[int], make: Callable[[int], Scene]) -> None:
    scenes = {size: make(size) for size in sizes}
    times = lab.interleave({str(n): partial(time_listing, lab, OURS, scenes[n]) for n in sizes})
    lab.say("watching memory")
    curves = {
        ("time", "s"): {size: times[str(size)] for size in sizes},
        ("memory", "MB"): {n: [peaks_of_listing(lab, OURS, scenes[n]).tree] for n in sizes},
    }
    for (quantity, unit), points in curves.items():
        for size, samples in points.items():
            row.figures.append(
                Figure(
                    what=f"{size:,} {noun}, {quantity} of the whole command and its workers",
                    value=median(samples),
                    unit=unit,
                    samples={OURS: samples},
                    sample_unit=unit,
                    size=size,
                )
            )
        for small, large in pairwise(sizes):
            growth = median(points[large]) / median(points[small])
            what = f"From {small:,} to {large:,} {noun}, {quantity} grows"
            row.figures.append(Figure(what=what, value=growth, unit="times", limit=large / small))
