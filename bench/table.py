"""The results as Markdown, aligned so that it also reads well in a terminal."""

from statistics import median

from bench.results import Fate, Figure, Results


def render(results: Results) -> str:
    facts = {**results.machine, **results.versions, "absent": ", ".join(results.absent) or "none"}
    parts = [
        f"# Benchmarks of {results.started}",
        "\n".join(f"- {k}: {v}" for k, v in facts.items()),
    ]
    if figures := [figure for row in results.rows for figure in row.figures]:
        heading = ["Work", "Result", "At most", "", "Median (least to most)"]
        parts.append(_table([heading, *map(_figure_cells, figures)]))
    if fates := [fate for row in results.rows for fate in row.fates]:
        by_fault = {"Fault": list(dict.fromkeys(fate.finder for fate in fates))}
        for fate in fates:
            by_fault.setdefault(fate.fault, []).append(_fate_cell(fate))
        parts.append(_table([[fault, *cells] for fault, cells in by_fault.items()]))
    notes = []
    for row in results.rows:
        notes += [f"- {row.name}: WRONG: {row.wrong}"] if row.wrong else []
        notes += [f"- {row.name}: skipped: {row.skipped}"] if row.skipped else []
        notes += [f"- {row.name}: {note}" for note in row.notes]
    return "\n\n".join(filter(None, [*parts, "\n".join(notes)])) + "\n"


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _figure_cells(figure: Figure) -> list[str]:
    spreads = []
    for finder, samples in figure.samples.items():
        spread = f" ({_number(min(samples))} to {_number(max(samples))})" if samples[1:] else ""
        spreads.append(f"{finder} {_number(median(samples))} {figure.sample_unit}{spread}")
    return [
        figure.what,
        "PET is absent" if figure.value is None else f"{_number(figure.value)} {figure.unit}",
        "" if figure.limit is None else _number(figure.limit),
        figure.verdict,
        "; ".join(spreads),
    ]


def _fate_cell(fate: Fate) -> str:
    if fate.status is None:
        return fate.ending
    words = [f"{fate.seconds:.1f} s"]
    if fate.ending == "fails":
        words.append(f"fails with status {fate.status}")
    elif not fate.lists_healthy:
        words.append("omits the healthy one")
    if not fate.met_the_fault:
        words.append("never runs it")
    if fate.left_running:
        words.append(f"{fate.left_running} left running")
    return ", ".join(words)


def _table(rows: list[list[str]]) -> str:
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows)
