"""The list to tick from, which ``clean`` opens at a terminal. Only this imports prompt_toolkit.

``Checklist`` is what the list knows and shows, with no terminal. The rest gives it the keys.
"""

import sys
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import partial

import trio
from prompt_toolkit.application import Application
from prompt_toolkit.data_structures import Point
from prompt_toolkit.filters import has_focus
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.key_binding import KeyBindings
from prompt_toolkit.layout import AnyContainer, HSplit, Layout, Window
from prompt_toolkit.layout.controls import FormattedTextControl
from prompt_toolkit.output import create_output
from prompt_toolkit.widgets import TextArea
from rich.cells import cell_len

from pyroost.cli.console import Console
from pyroost.cli.reporting import amount, state_of
from pyroost.cli.tables import age_cell, cut, elide, ellipsis, size_cell
from pyroost.features.offers import Offer, freed_by
from pyroost.locators.model.record import Environment

_TITLES = ("Name", "Owner", "Frees", "Last use", "Problem")
_FREES = _TITLES.index("Frees")
_BOX = len("> [x] ")
_GAP = 2
_NARROW_NAME = 12
_KEYS = "Space tick  a all  s sort  r reverse  / filter  Enter see the plan  q quit"
_FILTER_KEYS = "Enter keep the filter  Esc clear it"
_POLL = 0.5
"""Seconds between redraws, each of which notices a cancellation."""

_Actions = dict[str, Callable[[], object]]


class Checklist:
    """The offers, which of them are ticked, and how they are ordered and filtered."""

    def __init__(self, offers: Sequence[Offer], console: Console) -> None:
        self._offers = offers
        self._console = console
        self._cells = [self._cells_of(offer) for offer in offers]
        self._ticked = {number for number, offer in enumerate(offers) if offer.suggested}
        self._freed = freed_by(self.ticked)
        self._column, self._is_reversed, self._filter = _FREES, False, ""
        self._shown: list[int] = []
        self.cursor = 0
        self._arrange()

    @property
    def ticked(self) -> list[Offer]:
        return [self._offers[number] for number in sorted(self._ticked)]

    def move(self, rows: int) -> None:
        self.cursor = max(0, min(self.cursor + rows, len(self._shown) - 1))

    def toggle(self, *, everything: bool = False) -> None:
        """Tick the row at the cursor, or all that are shown. If they are ticked, untick them."""
        rows = set(self._shown if everything else self._shown[self.cursor : self.cursor + 1])
        self._ticked = self._ticked - rows if rows <= self._ticked else self._ticked | rows
        self._freed = freed_by(self.ticked)

    def sort_by_next(self) -> None:
        self._column, self._is_reversed = (self._column + 1) % len(_TITLES), False
        self._arrange()

    def reverse(self) -> None:
        self._is_reversed = not self._is_reversed
        self._arrange()

    def filter(self, text: str) -> None:
        """Show the rows that have each of these words, in their name, owner, problem or paths."""
        self._filter = text
        self._arrange()

    def heading(self, width: int) -> str:
        titles = list(_TITLES)
        titles[self._column] += (
            " " + ("↓↑" if self._console.is_unicode else "v^")[self._is_reversed]
        )
        return " " * _BOX + self._line(titles, self._widths(width))

    def rows(self, width: int) -> StyleAndTextTuples:
        widths = self._widths(width)
        rows: StyleAndTextTuples = []
        for place, number in enumerate(self._shown):
            is_here, is_ticked = place == self.cursor, number in self._ticked
            box = f"{'>' if is_here else ' '} [{'x' if is_ticked else ' '}] "
            style = "reverse" if is_here else "bold" if is_ticked else ""
            rows.append((style, box + self._line(self._cells[number], widths) + "\n"))
        return rows or [("", "Nothing matches the filter.")]

    def details(self, width: int) -> str:
        """Where the one at the cursor is, and what is wrong with it."""
        if not self._shown:
            return ""
        offer, console = self._offers[self._shown[self.cursor]], self._console
        record = offer.record
        remark = offer.doubt or (record.problem and record.problem.message)
        if project := offer.lost or record.project:
            remark = (
                remark or f"for {console.shorten(project)}{', which is gone' * bool(offer.lost)}"
            )
        path = elide(console.visible(console.shorten(offer.tree.prefix)), width, ellipsis(console))
        return f"{path}\n{console.visible(remark or '')}"

    def total(self) -> str:
        over = "" if all(offer.tree.is_whole for offer in self.ticked) else "over "
        text = f"{len(self._ticked)} of {len(self._offers)} ticked"
        if hidden := len(self._ticked.difference(self._shown)):
            text += f" ({hidden} hidden by the filter)"
        return f"{text}, which would free {over}{amount(self._freed)}"

    def _cells_of(self, offer: Offer) -> list[str]:
        tree, used = offer.tree, offer.last_used
        when = None if used is None else datetime.fromtimestamp(used, UTC).isoformat()
        cells = (
            offer.name,
            offer.record.kind,
            size_cell(tree.exclusive_bytes if tree.measured else None, tree.is_whole).text,
            age_cell(when, datetime.now(UTC)).text,
            state_of(offer.record, offer.lost) or "",
        )
        return list(map(self._console.visible, cells))

    def _arrange(self) -> None:
        def key(number: int) -> tuple[float, str]:
            """First come the largest, those that have lain longest, and those with a problem."""
            offer, cells = self._offers[number], self._cells[number]
            ranks = (
                0,
                0,
                -offer.tree.exclusive_bytes,
                offer.last_used or float("inf"),
                not cells[-1],
            )
            return ranks[self._column], cells[self._column].casefold()

        def matches(number: int) -> bool:
            offer = self._offers[number]
            paths = (offer.tree.prefix, offer.lost or offer.record.project or "")
            name, owner, *_, problem = self._cells[number]
            text = " ".join([name, owner, problem, *map(self._console.shorten, paths)]).casefold()
            return all(word in text for word in self._filter.casefold().split())

        numbers = filter(matches, range(len(self._offers)))
        self._shown, self.cursor = sorted(numbers, key=key, reverse=self._is_reversed), 0

    def _widths(self, width: int) -> list[int]:
        """The name gives way, since nobody has to type it here."""
        titles = [title + " v" for title in _TITLES]
        name, *rest = (max(map(cell_len, each)) for each in zip(titles, *self._cells, strict=True))
        room = width - _BOX - sum(rest) - _GAP * len(rest)
        return [min(name, max(room, _NARROW_NAME)), *rest]

    def _line(self, cells: Sequence[str], widths: Sequence[int]) -> str:
        pieces = []
        for column, (cell, width) in enumerate(zip(cells, widths, strict=True)):
            text = cut(cell, width, ellipsis(self._console))
            padding = " " * (width - cell_len(text))
            pieces.append(padding + text if column == _FREES else text + padding)
        return (" " * _GAP).join(pieces)


async def tick(
    offers: Sequence[Offer], console: Console, *, is_complete: bool
) -> list[Environment] | None:
    """Let the user choose among the offers. ``None`` if they quit."""
    await console.flush()
    checklist = Checklist(offers, console)
    application = _application(checklist, is_complete=is_complete)

    def leave_if_cancelled(_: object) -> None:
        """The thread is never abandoned, since it has to give the terminal back."""
        try:
            trio.from_thread.check_cancelled()
        except trio.Cancelled:
            if not application.is_done:
                application.exit(result=False)

    application.after_render += leave_if_cancelled
    goes_on = await trio.to_thread.run_sync(partial(application.run, handle_sigint=False))
    await trio.lowlevel.checkpoint()
    return [offer.record for offer in checklist.ticked] if goes_on else None


def _application(checklist: Checklist, *, is_complete: bool) -> Application[bool]:
    output = create_output(sys.stderr)  # standard output may be a pipe, for the JSON

    def fitted(text: Callable[[int], str]) -> FormattedTextControl:
        return FormattedTextControl(lambda: text(output.get_size().columns))

    rows = FormattedTextControl(
        lambda: checklist.rows(output.get_size().columns),
        focusable=True,
        get_cursor_position=lambda: Point(0, checklist.cursor),
    )
    table = Window(rows, always_hide_cursor=True)
    search = TextArea(prompt="Filter: ", multiline=False, height=1)
    search.buffer.on_text_changed += lambda buffer: checklist.filter(buffer.text)
    is_typing = has_focus(search)
    caveat = "" if is_complete else ". The search was incomplete."
    parts: list[AnyContainer] = [
        Window(fitted(checklist.heading), height=1, style="bold"),
        table,
        Window(fitted(checklist.details), height=3, wrap_lines=True),
        search,
        Window(fitted(lambda _: checklist.total() + caveat), height=1, style="bold"),
        Window(fitted(lambda _: _FILTER_KEYS if is_typing() else _KEYS), height=1),
    ]
    layout, bindings = Layout(HSplit(parts), focused_element=table), KeyBindings()
    application: Application[bool] = Application(
        layout, key_bindings=bindings, full_screen=True, refresh_interval=_POLL, output=output
    )

    def page() -> int:
        return table.render_info.window_height if table.render_info else 1

    def clear_filter() -> None:
        search.text = ""
        layout.focus(table)

    leave = partial(application.exit, result=False)
    anywhere: _Actions = {
        "up": partial(checklist.move, -1),
        "down": partial(checklist.move, 1),
        "pageup": lambda: checklist.move(-page()),
        "pagedown": lambda: checklist.move(page()),
        "c-c": leave,
    }
    in_table: _Actions = {
        "k": anywhere["up"],
        "j": anywhere["down"],
        "home": partial(checklist.move, -sys.maxsize),
        "end": partial(checklist.move, sys.maxsize),
        "space": checklist.toggle,
        "a": partial(checklist.toggle, everything=True),
        "s": checklist.sort_by_next,
        "r": checklist.reverse,
        "/": partial(layout.focus, search),
        "enter": partial(application.exit, result=True),
        **dict.fromkeys(("q", "escape"), leave),
    }
    in_filter: _Actions = {"enter": partial(layout.focus, table), "escape": clear_filter}
    for actions, when in ((anywhere | in_table, ~is_typing), (anywhere | in_filter, is_typing)):
        for key, action in actions.items():
            bindings.add(key, filter=when, eager=True)(partial(_act, action))
    return application


def _act(action: Callable[[], object], event: object) -> None:
    action()
