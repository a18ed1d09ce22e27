"""Columns in a terminal, one line for each row. A rich ``Table`` is too slow for thousands."""

import os
import sys
from collections.abc import Sequence
from typing import NamedTuple

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.segment import Segment, Segments
from rich.style import Style

from pyroost.features.text import literal

GAP = 2


def visible(text: str) -> str:
    """``text`` as it will be printed. What the terminal cannot encode is spelled out, and wider."""
    encoding = sys.stdout.encoding
    return literal(text).encode(encoding, "backslashreplace").decode(encoding)


class Cell(NamedTuple):
    text: str
    style: str = ""
    right: bool = False
    """It is aligned on the right, as a number is."""

    @property
    def width(self) -> int:
        return cell_len(visible(self.text))


Line = list[tuple[str, str]]
"""Pieces of text that are already ``visible``, each with its style."""


def widths_of(rows: Sequence[Sequence[Cell]]) -> list[int]:
    return [max(cell.width for cell in column) for column in zip(*rows, strict=True)]


def lay_out(row: Sequence[Cell], widths: Sequence[int]) -> Line:
    """A cell that is too wide stays whole, and takes the room from the padding after it."""
    line: Line = []
    used = edge = 0
    for cell, width in zip(row, widths, strict=True):
        start = edge + (width - cell.width if cell.right else 0)
        padding = max(start - used, 1 if line else 0)
        line += [(" " * padding, ""), (visible(cell.text), cell.style)]
        used += padding + cell.width
        edge += width + GAP
    return line


def print_columns(rows: Sequence[Sequence[Cell]], total: str) -> None:
    widths = widths_of(rows)
    lines = [lay_out(row, widths) for row in rows]
    show(Console(), [*lines, *([[]] if rows else []), [(visible(total), "bold")]])


def show(console: Console, lines: Sequence[Line]) -> None:
    segments = []
    for line in lines:
        while line and not line[-1][0].strip():
            line = line[:-1]
        for text, style in line:
            segments.append(Segment(text, Style.parse(style) if style else None))
        segments.append(Segment.line())
    console.print(Segments(segments), end="", crop=False)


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
