"""The results as one picture: a panel for each race, and for each curve."""

import textwrap
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

from matplotlib.axes import Axes
from matplotlib.figure import Figure as Sheet

from bench.results import OURS, Fate, Figure, Results

COLUMNS = 3
_OURS, _THEIRS, _LIMIT = "#0072b2", "#999999", "#d55e00"


def draw(results: Results, file: Path) -> bool:
    """Return whether there was anything to draw."""
    panels: list[Callable[[Axes], None]] = []
    for row in results.rows:
        points = [figure for figure in row.figures if figure.size]
        panels += [partial(_race, f) for f in row.figures if f.samples and not f.size]
        for unit in dict.fromkeys(point.unit for point in points):
            panels.append(partial(_curve, row.name, [p for p in points if p.unit == unit]))
        if row.fates:
            panels.append(partial(_faults, row.fates))
    if not panels:
        return False
    columns = min(COLUMNS, len(panels))
    lines = -(-len(panels) // columns)
    sheet = Sheet(figsize=(5 * columns, 2.8 * lines), layout="constrained")
    for number, panel in enumerate(panels, 1):
        axes = sheet.add_subplot(lines, columns, number)
        axes.spines[["top", "right"]].set_visible(False)
        panel(axes)
    sheet.savefig(file, dpi=110)
    return True


def _race(figure: Figure, axes: Axes) -> None:
    for finder, samples in figure.samples.items():
        axes.barh(finder, median(samples), color=_OURS if finder == OURS else _THEIRS)
        axes.plot(samples, [finder] * len(samples), "k.", markersize=3)
    if figure.limit and figure.value:
        judged = figure.samples.get(OURS) or [*figure.samples.values()][-1]  # or the largest size
        allowed = median(judged) * figure.limit / figure.value
        axes.axvline(allowed, color=_LIMIT, linestyle="--", label="target")
        axes.legend(fontsize=8)
    axes.invert_yaxis()
    axes.set_xlabel(figure.sample_unit)
    axes.set_title(textwrap.fill(figure.what, 50), fontsize=10)


def _curve(name: str, points: list[Figure], axes: Axes) -> None:
    sizes, values = [p.size or 0 for p in points], [p.value or 0 for p in points]
    axes.loglog(sizes, values, "o-", color=_OURS, label=OURS)
    linear = [values[0] * size / sizes[0] for size in sizes]
    axes.loglog(sizes, linear, "--", color=_LIMIT, label="in step with the work")
    axes.set_xticks(sizes, [f"{size:,}" for size in sizes])
    axes.set_xticks([], minor=True)
    axes.set_xlabel(name.removeprefix("scale-"))
    axes.set_ylabel(points[0].unit)
    axes.set_title("Time" if points[0].unit == "s" else "Memory, with workers", fontsize=10)
    axes.legend(fontsize=8)


def _faults(fates: list[Fate], axes: Axes) -> None:
    faults = list(dict.fromkeys(fate.fault for fate in fates))
    finders = list(dict.fromkeys(fate.finder for fate in fates))
    height = 0.8 / len(finders)
    for rank, finder in enumerate(finders):
        own = [fate for fate in fates if fate.finder == finder]
        places = [faults.index(fate.fault) - 0.4 + (rank + 0.5) * height for fate in own]
        color = _OURS if finder == OURS else str(0.1 + 0.22 * rank)
        bars = axes.barh(places, [fate.seconds for fate in own], height, color=color, label=finder)
        endings = ["" if fate.ending == "answers" else fate.ending for fate in own]
        axes.bar_label(bars, endings, fontsize=5)
    axes.set_yticks(range(len(faults)), faults, fontsize=7)
    axes.invert_yaxis()
    axes.set_xlabel("s")
    axes.set_title("Faults", fontsize=10)
    axes.legend(fontsize=6, loc="upper left", bbox_to_anchor=(1.1, 1))
