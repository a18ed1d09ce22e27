"""Tables for a terminal, with one line for each row however narrow it is.

A rich ``Table`` is too slow for thousands of rows. In the table of environments a name is never
cut, since people type it. What gives way is the path, and then the kind.
"""

import os
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple, cast

from rich.cells import cell_len, set_cell_size

from pyroost.actors.reports import Report
from pyroost.cli.console import Console, Line
from pyroost.cli.reporting import (
    amount,
    count,
    fault_of,
    location,
    lost_projects,
    python_label,
    state_of,
)
from pyroost.features.caches import CacheSize
from pyroost.features.inventory import Inventory, Measured, by_gain
from pyroost.locators.model.record import Environment, is_below, shown_names

_GAP = 2
_NAME, _KIND = 0, 2
_ROOM_FOR_A_PATH = 28
_NARROW_NAME = 23
_NARROW_KIND = 10


class Cell(NamedTuple):
    """One row's text in one column."""

    text: str
    style: str = ""
    right: bool = False
    """It is aligned on the right, as a number is."""

    @property
    def width(self) -> int:
        return cell_len(self.text)


def print_columns(rows: Sequence[Sequence[Cell]], total: str, console: Console) -> None:
    """Print these rows, each column as wide as it needs, and a last line that sums them up."""
    rows = _visible(rows, console)
    widths = _widths(rows)
    lines = [_trimmed(_lay_out(row, widths)) for row in rows]
    console.print_styled([*lines, *([[]] if rows else []), [(total, "bold")]])


def print_environments(
    report: Report, console: Console, *, sizes: bool, used: bool, ordered: bool, explained: bool
) -> None:
    """``sizes`` and ``used`` need an ``Inventory``. ``explained`` spells out each problem."""
    mark = ellipsis(console)
    names = shown_names(report.environments) | report.names
    records, orphans = list(report.environments), lost_projects(report)
    if not ordered:
        records.sort(key=lambda record: (record.kind, names[record.id].casefold()))
        if sizes:
            cast(list[Measured], records).sort(key=by_gain)
    matches: dict[str, list[str]] = {}
    for match in report.matches:
        matches.setdefault(match.id, []).append(f"{match.name} {match.version}")

    titles = [Cell("  Name", "bold"), Cell("Python", "bold"), Cell("Kind", "bold")]
    rows = [titles, *(_cells(r, names[r.id], report.active, orphans.get(r.id)) for r in records)]
    measured = cast(list[Measured], records)
    if matches:
        _add_column(rows, "Has", [Cell(", ".join(matches[r.id]), "magenta") for r in records])
    if sizes:
        cells = [
            Cell("-") if r.kind == "system" else size_cell(r.bytes, r.size_complete)
            for r in measured
        ]
        _add_column(rows, "Size", cells, right=True)
        cells = [
            size_cell(r.exclusive_bytes, r.size_complete) if r.bytes else Cell("-")
            for r in measured
        ]
        _add_column(rows, "Frees", cells, right=True)
    if used:
        now = datetime.now(UTC)
        _add_column(rows, "Last use", [age_cell(record.last_used, now) for record in measured])
    rows = _visible(rows, console)
    widths = _fit(rows, console.columns, mark)

    lines = []
    for record, row in zip([None, *records], rows, strict=True):
        line = _lay_out([*row, Cell("")], [*widths, 0])
        room = console.columns - sum(cell_len(text) for text, _ in line)
        if record is None:
            lines.append([*line, ("Where", "bold")])
            continue
        lost = orphans.get(record.id)
        lines.append(line + _whereabouts(record, lost, room, mark, console))
        if explained and record.problem:
            lines.append([("    " + console.visible(record.problem.message), "dim")])
        if explained and lost:
            lines.append([("    " + console.visible(f"its project, {lost}, is gone"), "dim")])
    console.print_styled(map(_trimmed, [*lines, [], _total(report, sizes=sizes)]))
    if sizes and (caches := cast(Inventory, report).caches):
        console.print_styled(_caches(caches, console))


def _cells(record: Environment, shown: str, active: str | None, lost: str | None) -> list[Cell]:
    name = Cell(f"  {shown}")
    if record.id == active:
        name = Cell(f"* {shown}", "bold green")
    elif fault_of(record, lost):
        name = Cell(f"! {shown}", "red")
    python = python_label(record)
    if record.implementation not in (None, "cpython") and record.version:
        python = f"{record.implementation}{'.'.join(record.version.split('.')[:2])}"
    return [name, Cell(python), Cell(record.kind, "cyan")]


def _add_column(
    rows: list[list[Cell]], title: str, cells: Sequence[Cell], *, right: bool = False
) -> None:
    for row, cell in zip(rows, [Cell(title, "bold"), *cells], strict=True):
        row.append(cell._replace(right=right))


def _fit(rows: list[list[Cell]], total: int, mark: str) -> list[int]:
    """The columns' widths. They are narrowed if that is what it takes to leave room for a path."""
    widths = _widths(rows)

    def missing() -> int:
        return max(0, sum(widths) + _GAP * len(widths) + _ROOM_FOR_A_PATH - total)

    if missing():  # a few long names push their own rows aside, and not everyone's
        widths[_NAME] = max(w for row in rows if (w := row[_NAME].width) <= _NARROW_NAME)
    widths[_KIND] = max(widths[_KIND] - missing(), min(widths[_KIND], _NARROW_KIND))
    for row in rows:
        row[_KIND] = row[_KIND]._replace(text=cut(row[_KIND].text, widths[_KIND], mark))
    return widths


def _whereabouts(
    record: Environment, lost: str | None, room: int, mark: str, console: Console
) -> Line:
    """Its state, and its folder. Where that is too long, its project says more."""
    line: Line = []
    if state := state_of(record, lost):
        line = [(console.visible(state), "bold red" if record.problem else "yellow"), (" ", "")]
        room -= cell_len(line[0][0]) + 1
    own = location(record) if record.kind == "system" else record.prefix or location(record)
    text = console.visible(console.shorten(own))
    project = console.visible(console.shorten(record.project or lost or ""))
    if project and not is_below(text, project):
        both = f"{text} for {project}"
        text = both if cell_len(both) <= room else f"for {project}"
    if cell_len(text) > room:
        text = elide(project or text, room, mark)
        # The stub of a path tells nothing, and would only distract from the state.
        text = "" if state and text.endswith(mark) else text
    return [*line, (text, "dim")]


def _caches(caches: Sequence[CacheSize], console: Console) -> list[Line]:
    rows = [[Cell("  Cache", "bold"), *(Cell(title, "bold", True) for title in ("Size", "Unused"))]]
    for cache in caches:
        sizes = (size_cell(size, cache.size_complete) for size in (cache.bytes, cache.unused_bytes))
        rows.append([Cell(f"  {cache.tool}", "cyan"), *sizes])
    widths = _widths(rows)
    room, mark = console.columns - sum(widths) - _GAP * len(widths), ellipsis(console)
    paths = (elide(console.visible(console.shorten(each.path)), room, mark) for each in caches)
    places = [Cell("Where", "bold"), *(Cell(path, "dim") for path in paths)]
    lines = [_lay_out([*row, place], [*widths, 0]) for row, place in zip(rows, places, strict=True)]
    unused = amount(sum(cache.unused_bytes for cache in caches))
    total = f"No environment uses {unused} of the caches: see `pyroost clean --caches`."
    return [[], *lines, [], [(total, "bold")]]


def ellipsis(console: Console) -> str:
    return "…" if console.is_unicode else "..."


def size_cell(size: int | None, is_whole: bool) -> Cell:
    if size is None:
        return Cell("not measured", "yellow", True)
    return Cell(amount(size), "", True) if is_whole else Cell(">" + amount(size), "yellow", True)


def age_cell(last_used: str | None, now: datetime) -> Cell:
    if last_used is None:
        return Cell("unknown", "dim")
    days = (now - datetime.fromisoformat(last_used)).days
    if days < 1:
        return Cell("today")
    return Cell(count(days, "day") if days < 1000 else count(days // 365, "year"))


def _total(report: Report, *, sizes: bool) -> Line:
    records = report.environments
    text = count(len(records), "environment")
    if sizes and any(each.bytes is not None for each in cast(Inventory, report).environments):
        whole = not any(manager.name == "sizes" for manager in report.managers)
        text += f", {'' if whole else 'over '}{amount(cast(Inventory, report).total_bytes)}"
    line = [(text + ".", "bold")]
    if any(record.id == report.active for record in records):
        line.append((" * is active.", "green"))
    orphans = lost_projects(report)
    if broken := sum(bool(fault_of(record, orphans.get(record.id))) for record in records):
        have = "has a problem" if broken == 1 else "have problems"
        line.append((f" {broken} {have}: see `pyroost doctor`.", "red"))
    return line


def _visible(rows: Sequence[Sequence[Cell]], console: Console) -> list[list[Cell]]:
    """Only what will be printed can be measured."""
    return [[cell._replace(text=console.visible(cell.text)) for cell in row] for row in rows]


def _trimmed(line: Line) -> Line:
    while line and not line[-1][0].strip():
        line = line[:-1]
    return line


def _widths(rows: Sequence[Sequence[Cell]]) -> list[int]:
    return [max(cell.width for cell in column) for column in zip(*rows, strict=True)]


def _lay_out(row: Sequence[Cell], widths: Sequence[int]) -> Line:
    """A cell that is too wide stays whole, and takes the room from the padding after it."""
    line: Line = []
    used = edge = 0
    for cell, width in zip(row, widths, strict=True):
        start = edge + (width - cell.width if cell.right else 0)
        padding = max(start - used, 1 if line else 0)
        line += [(" " * padding, ""), (cell.text, cell.style)]
        used += padding + cell.width
        edge += width + _GAP
    return line


def cut(text: str, width: int, mark: str) -> str:
    """``text``, or its start and a mark."""
    if cell_len(text) <= width:
        return text
    return set_cell_size(text, width - len(mark)).rstrip() + mark if width > len(mark) else ""


def elide(path: str, width: int, mark: str) -> str:
    """A path in this width. Whole folders go from its start, since its end says the most."""
    if cell_len(path) <= width:
        return path
    parts = path.split(os.sep)
    home = "~" + os.sep if parts[0] == "~" else ""
    for first in range(2, len(parts)):
        shorter = os.sep.join([home + mark, *parts[first:]])
        if cell_len(shorter) <= width:
            return shorter
    return cut(parts[-1], width, mark)
