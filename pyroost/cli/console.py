"""A command's only window on the user's process: what it was started with, and where it prints.

The daemon may run a command for a client, so a command never looks at its own process. It takes
variables, folder and terminal from its ``Console``, and prints through that.
"""

import json
import math
import os
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import cache, partial
from itertools import cycle, groupby
from typing import NamedTuple

import msgspec
import trio
from msgspec import Struct

from pyroost.actors.caller import Caller, OnProgress
from pyroost.actors.jobs import Invocation
from pyroost.actors.reports import Progress
from pyroost.features.text import literal
from pyroost.supervision import wire
from pyroost.supervision.deadlines import Deadline
from pyroost.supervision.supervisor import ungrouped

STDIN, STDOUT, STDERR = 0, 1, 2
NOTES = 3
"""No real descriptor: a client keeps these, for the command to go on from if the daemon goes."""

COMPLETE = 0
ERROR = 1
USAGE = 2
INCOMPLETE = 3
NOT_RUNNABLE = 126
NOT_FOUND = 127
BROKEN_PIPE = 141

_FEW_ROWS = 100
_NOTICEABLE_WAIT = 0.6
_FRAME_TIME = 0.1
_BAR_WIDTH = 30
_WEIGHTS = {"bold": 1, "dim": 2}
_COLOURS = {"red": 31, "green": 32, "yellow": 33, "magenta": 35, "cyan": 36}

Write = Callable[[int, bytes], Awaitable[None]]
"""Sends bytes to one of the user's descriptors."""
OpenCaller = Callable[[Invocation, Deadline], AbstractAsyncContextManager[Caller]]
Line = list[tuple[str, str]]
"""Pieces of text, each with a style such as ``bold red``."""


class CommandLine(Struct, frozen=True, kw_only=True):
    """All that a command may know of the user's process, since the daemon may run it instead."""

    words: tuple[str, ...]
    """The arguments, without the program's name."""
    variables: dict[str, str]
    cwd: str | None
    """``None`` if the folder is gone."""
    parent: int
    """The pid of the process that started it, which may be a shell."""
    terminals: tuple[bool, bool, bool]
    """Whether standard input, output and error are terminals."""
    columns: int
    """The width of the first of those that is one, or 0."""
    encoding: str
    """That of standard output."""
    path_encoding: str = "utf-8"
    """That of file names, in which the words, the variables and the folder were decoded."""
    program: str = "pyroost"
    """The name by which it was started."""


class Exit(Struct, frozen=True, tag="exit"):
    """The command is over."""

    status: int


class Exec(Struct, frozen=True, tag="exec"):
    """The user's process is to become this program, which is looked for on the variables' PATH."""

    command: tuple[str, ...]
    variables: dict[str, str]
    missing: str
    """The line for standard error if that fails with ENOENT, and then ``missing_status``."""
    missing_status: int
    failed: str
    """The same for any other error, whose ``strerror`` is to be added to it."""
    failed_status: int = NOT_RUNNABLE
    executable: str | None = None
    """Where the program is, if that is known already."""
    claim: tuple[str, ...] = ()
    """For a script: the arguments of ``claim_or_retry``, which is called at the last moment."""


class Alone(Struct, frozen=True, tag="alone"):
    """The command has to run in the user's own process. It has printed nothing."""

    reason: str


class CommandError(Exception):
    """Ends the command with one line on standard error."""

    def __init__(self, message: str, status: int = ERROR) -> None:
        super().__init__(message)
        self.status = status


class NotServed(Exception):
    """Ends a command in the daemon, for the user's own process to run. The message says why."""


class Waiting(NamedTuple):
    """The callbacks through which slow work tells the console how far it is."""

    on_progress: OnProgress = None
    on_bar: Callable[[str, int, str, int, int], None] | None = None

    def bar(self, label: str, scale: int = 1, unit: str = "") -> Callable[[int, int], None] | None:
        """The callback for a bar, which takes how much is done, and of how much."""
        return self.on_bar and partial(self.on_bar, label, scale, unit)

    @property
    def on_measured(self) -> Callable[[int, int], None] | None:
        return self.bar("measuring")


class Console:
    """The user's terminal or pipes, and all else that a command needs of whoever runs it.

    Printing never waits, so callbacks and threads may do it. What is printed is held until
    ``flush``, which comes at the end at the latest, so a command that gives up has said nothing.
    """

    is_served = True
    """Whether the daemon is running the command."""
    open_caller: OpenCaller
    """For a command that asks on behalf of more callers than the one that it is given."""

    def __init__(self, line: CommandLine, write: Write) -> None:
        self.line = line
        self.verbose = False
        self.owes_json = False
        """``--json`` was given, and none has been printed yet."""
        self.notes = b""
        """What this command wrote to ``NOTES`` in the daemon, before it had to go on alone."""
        self.wants_daemon = self.is_terminal()
        """Whether a daemon is worth starting after this command, where that is allowed."""
        self._write = write
        self._held: list[tuple[int, bytes]] = []

    # The user's process.

    @property
    def home(self) -> str:
        return self.line.variables["HOME"]

    @property
    def columns(self) -> int:
        chosen = self.line.variables.get("COLUMNS", "")
        return (int(chosen) if chosen.isdecimal() else 0) or self.line.columns or 80

    @property
    def is_unicode(self) -> bool:
        return self.line.encoding.lower().startswith("utf")

    @property
    def can_ask(self) -> bool:
        return self.is_terminal(STDIN) and self.is_terminal(STDERR)

    def is_terminal(self, descriptor: int = STDOUT) -> bool:
        return self.line.terminals[descriptor]

    def takes_escapes(self, descriptor: int) -> bool:
        """A dumb terminal, such as Emacs's shell, can only add plain lines."""
        is_dumb = self.line.variables.get("TERM", "").lower() in ("dumb", "unknown")
        return self.is_terminal(descriptor) and not is_dumb

    def require_own_process(self, reason: str) -> None:
        """Go on only if this is the user's own process. Only notes may have been flushed."""
        if self.is_served:
            raise NotServed(reason)

    async def agrees(self) -> bool:
        """Ask whether to go ahead."""
        raise NotServed("it has a question for the user")

    # Text.

    def shorten(self, path: str) -> str:
        """``path`` with a ``~`` for the home folder."""
        home = self.home.rstrip(os.sep) + os.sep
        return "~" + path[len(home) - 1 :] if len(home) > 1 and path.startswith(home) else path

    def for_people(self, text: str, descriptor: int = STDOUT) -> str:
        """At a terminal, ``text`` with ``~`` for home, except where a shell would not expand it."""
        home = self.home.rstrip(os.sep) + os.sep if self.is_terminal(descriptor) else os.sep
        if home == os.sep:
            return text
        quoted_or_home = rf"('/[^']*')|(?<![^\s(`]){re.escape(home)}"
        return re.sub(quoted_or_home, lambda found: found[1] or "~" + os.sep, text)

    def labelled(self, label: str, style: str, text: str) -> list[Line]:
        """A paragraph that begins with a label in this style."""
        first, *rest = self.paragraph(label + text)
        opening = [(first[: len(label)], style), (first[len(label) :], "")]
        return [opening, *([(line, "")] for line in rest)]

    def paragraph(self, text: str, descriptor: int = STDOUT) -> list[str]:
        """``text`` as literal lines that fit a terminal. A pipe gets one, with paths in full.

        No path or command in backticks is broken, so that it can be copied.
        """
        text = self.for_people(literal(text), descriptor)
        if not (self.is_terminal(descriptor) and self.line.columns):
            return [text]
        first, *words = re.findall(r"\s*(?:`[^`]*`|\S)+", text) or [""]
        lines, indent = [first], " " * (len(first) - len(first.lstrip()) + 2)
        for word in words:
            if len(lines[-1] + word) <= self.columns or len(indent + word) > self.columns:
                lines[-1] += word
            else:
                lines.append(indent + word.lstrip())
        return lines

    def print_text(self, texts: Iterable[str], descriptor: int = STDOUT) -> None:
        """Print each as a ``paragraph``."""
        lines = (line for text in texts for line in self.paragraph(text, descriptor))
        self.print_lines(lines, descriptor)

    def visible(self, text: str) -> str:
        """``text`` as it is printed: what the terminal cannot encode is spelled out, and wider."""
        return self._encode(literal(text)).decode(self.line.encoding)

    def _encode(self, text: str) -> bytes:
        return text.encode(self.line.encoding, "backslashreplace")

    # Results.

    def write(self, descriptor: int, data: bytes) -> None:
        self._held.append((descriptor, data))

    async def flush(self) -> None:
        held, self._held = self._held, []
        for descriptor, pieces in groupby(held, lambda piece: piece[0]):
            if data := b"".join(piece for _, piece in pieces):
                await self._write(descriptor, data)

    def print_lines(self, lines: Iterable[str], descriptor: int = STDOUT) -> None:
        """For lines that are already ``literal``."""
        self.write(descriptor, self._encode("".join(line + "\n" for line in lines)))

    def print_styled(self, lines: Iterable[Line]) -> None:
        """The styles show only at a terminal, and their colours only without ``NO_COLOR``."""
        is_styled, coloured = self.takes_escapes(STDOUT), not self.line.variables.get("NO_COLOR")

        def styled(text: str, style: str) -> str:
            codes = _codes(style, coloured) if is_styled and text else ""
            return f"\x1b[{codes}m{literal(text)}\x1b[0m" if codes else literal(text)

        self.print_lines("".join(styled(*piece) for piece in line) for line in lines)

    def print_paths(self, paths: Iterable[str], end: str = "\n") -> None:
        """A program gets the exact bytes. A terminal gets them made visible."""
        shown = map(literal, paths) if self.is_terminal() else paths
        self.print_exactly("".join(path + end for path in shown))

    def print_exactly(self, text: str) -> None:
        """For a program to read, with each path in it as the file system spells it."""
        self.write(STDOUT, os.fsencode(text))

    def print_json(self, value: object) -> None:
        if self.is_terminal():
            data = json.dumps(msgspec.to_builtins(value), indent=2).encode()
        else:
            data = wire.encode(value)
        self.write(STDOUT, data + b"\n")
        self.owes_json = False

    async def render(self, printing: Callable[[], None], rows: float = math.inf) -> None:
        """Lay out what may be thousands of rows in a thread, so that other callers get turns."""
        if rows <= _FEW_ROWS:
            printing()
        else:
            await trio.to_thread.run_sync(printing, abandon_on_cancel=True)

    # Everything else goes to standard error.

    def say(self, message: str) -> None:
        self.print_text([f"pyroost: {message}"], STDERR)

    def warn(self, *warnings: str) -> None:
        for warning in warnings:
            self.say(f"warning: {warning}")

    def log(self, message: str) -> None:
        """For ``-v``. The daemon's own log is about all its clients, so none is shown that."""
        if self.verbose:
            self.print_lines([f"[daemon] {literal(message)}"], STDERR)

    def status_line(self, text: str) -> bytes:
        """What shows ``text`` in place of the last such line. With no text, it clears that."""
        if not self.takes_escapes(STDERR):
            return b""
        # With wrapping off, it stays on the one line that the next clears.
        return b"\x1b[K" + self._encode(text and f"\x1b[?7l{literal(text)}\x1b[?7h\r")

    @asynccontextmanager
    async def waiting(self) -> AsyncIterator[Waiting]:
        """At a terminal, show what is still outstanding once the wait becomes noticeable."""
        if not self.takes_escapes(STDERR):
            yield Waiting()
            return
        outstanding: Sequence[str] = ()
        bar, is_shown = "", False

        def on_progress(progress: Progress) -> None:
            nonlocal outstanding
            outstanding = progress.outstanding

        def on_bar(label: str, scale: int, unit: str, done: int, total: int) -> None:
            nonlocal bar
            filled = ("━" if self.is_unicode else "#") * (total and _BAR_WIDTH * done // total)
            bar = f"{label} {filled:{_BAR_WIDTH}} {done // scale}/{total // scale or '?'}{unit}"

        async def show() -> None:
            nonlocal is_shown
            await trio.sleep(_NOTICEABLE_WAIT)
            is_shown = True
            for frame in cycle("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏" if self.is_unicode else "-\\|/"):
                what = f"waiting for {', '.join(outstanding)}" if outstanding else "looking"
                await self._write(STDERR, self.status_line(bar or f"{frame} {what}"))
                await trio.sleep(_FRAME_TIME)

        try:
            with ungrouped():
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(show)
                    yield Waiting(on_progress, on_bar)
                    nursery.cancel_scope.cancel()
        finally:
            if is_shown:
                with trio.move_on_after(_FRAME_TIME) as scope:
                    scope.shield = True  # or Ctrl-C would leave the line behind
                    await self._write(STDERR, self.status_line(""))


@cache
def _codes(style: str, coloured: bool) -> str:
    known = _WEIGHTS | _COLOURS if coloured else _WEIGHTS
    return ";".join(str(known[word]) for word in style.split() if word in known)
