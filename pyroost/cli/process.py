"""The user's own process, when no daemon does the work: its console, signals, runtime and end.

Only this module and ``pyroost daemon`` look at the process that they run in.
"""

import gc
import logging
import os
import select
import sys
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NoReturn, TypeVar

import trio

from pyroost.actors.reports import DeadlineExceeded, PyroostError, UsageError
from pyroost.actors.runtime import Runtime, open_runtime, start_early
from pyroost.cli.console import (
    BROKEN_PIPE,
    ERROR,
    INCOMPLETE,
    STDERR,
    STDOUT,
    USAGE,
    CommandError,
    CommandLine,
    Console,
)
from pyroost.cli.options import Help
from pyroost.features.text import literal
from pyroost.supervision.processes import interrupts

T = TypeVar("T")

FAILURES = (CommandError, PyroostError, UnicodeEncodeError)
"""What ends a command with a message, wherever it runs."""
_STATUSES: dict[type, int] = {UsageError: USAGE, DeadlineExceeded: INCOMPLETE}

_log = logging.getLogger("pyroost")


class OwnConsole(Console):
    """The console of this very process. It prints at once, and can ask."""

    is_served = False

    def __init__(self) -> None:
        async def write(descriptor: int, data: bytes) -> None:
            self.write(descriptor, data)

        super().__init__(_own_command_line(), write)

    @property
    def home(self) -> str:
        return os.path.expanduser("~")

    def takes_escapes(self, descriptor: int) -> bool:
        if sys.platform == "win32" and self.is_terminal(descriptor):
            from rich.console import detect_legacy_windows

            return not detect_legacy_windows()
        return super().takes_escapes(descriptor)

    def write(self, descriptor: int, data: bytes) -> None:
        if stream := {STDOUT: sys.stdout, STDERR: sys.stderr}.get(descriptor):
            stream.buffer.write(data)
            stream.buffer.flush()

    def log(self, message: str) -> None:
        _log.debug("%s", message)

    async def agrees(self) -> bool:
        self.write(STDERR, b"Go ahead? [y/N] ")
        answer = await trio.to_thread.run_sync(sys.stdin.readline, abandon_on_cancel=True)
        return answer.strip().lower() in ("y", "yes")


def _own_command_line() -> CommandLine:
    cwd, columns = None, 0
    with suppress(OSError):  # it may have been deleted
        cwd = os.getcwd()
    terminals = sys.stdin.isatty(), sys.stdout.isatty(), sys.stderr.isatty()
    for descriptor in range(3):
        with suppress(OSError):
            columns = columns or os.get_terminal_size(descriptor).columns
    return CommandLine(
        words=tuple(sys.argv[1:]),
        variables=dict(os.environ),
        cwd=cwd,
        parent=os.getppid(),
        terminals=terminals,
        columns=columns,
        encoding=sys.stdout.encoding,
        path_encoding=sys.getfilesystemencoding(),
        program=sys.argv[0],
    )


def exit_after(program: Callable[[Console], int]) -> NoReturn:
    """Run a program on this process's console, and turn every way it can end into a status."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # it was closed, and its number must not go to a socket
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    try:
        interrupts.take_over()
        console = OwnConsole()
        try:
            status = program(console)
        except Help as help:
            status = help.show(console).status
        except BrokenPipeError:
            raise
        except (*FAILURES, OSError) as error:
            status = report_failure(error, console)
    except KeyboardInterrupt:
        status = interrupts.INTERRUPTED
    except BrokenPipeError:  # the reader has seen enough
        status = BROKEN_PIPE
    os._exit(status)  # all work has ended, and tearing down the interpreter only takes time


def report_failure(error: Exception, console: Console) -> int:
    """Say what went wrong, and return the exit status for it."""
    message = str(error)
    if isinstance(error, UnicodeEncodeError):  # text from a project's file, in a narrow locale
        text, advice = error.object[error.start : error.end], "set PYTHONUTF8=1"
        message = f"the locale's encoding, {error.encoding}, cannot hold {text!a}; {advice}"
    status = error.status if isinstance(error, CommandError) else _STATUSES.get(type(error), ERROR)
    if console.owes_json:
        code = getattr(error, "code", "usage" if status == USAGE else "failed")
        with suppress(OSError):  # standard output may be what failed
            console.print_json({"schema": 1, "error": {"code": code, "message": message}})
    console.say(message)
    return status


def run_with_runtime(
    work: Callable[[Runtime], Awaitable[T]], *, lasting: bool = False, undoes: bool = False
) -> T:
    """Run ``work`` on a runtime of this process's own. Every worker has ended when this does.

    Ctrl-C cancels it, and is then raised as ``KeyboardInterrupt``. If it ``undoes`` a change that
    is cut short, SIGTERM and SIGHUP also cancel it, and only then end the process.
    """
    early = start_early()
    gc.freeze()  # importing made many objects and no garbage
    if lasting:
        gc.enable()
    else:
        gc.disable()
    scope = trio.CancelScope()

    def cancel() -> None:
        with suppress(RuntimeError):  # Trio has not begun, or has finished
            trio.lowlevel.current_trio_token().run_sync_soon(scope.cancel)

    async def main() -> T:
        with scope:
            if signals:
                scope.cancel()
            async with open_runtime(early=early, lasting=lasting) as runtime:
                return await work(runtime)
        raise KeyboardInterrupt

    with interrupts.postponed(cancel, fatal_too=undoes) as signals:
        return trio.run(main)


def exit_when_unread() -> None:
    """End the process once its reader has gone, though it may never have more to write."""
    if sys.platform == "win32" or sys.stdout.isatty():
        return

    def watch_the_pipe() -> None:
        poll = select.poll()
        poll.register(sys.stdout, 0)  # errors and hang-ups are reported unasked
        poll.poll()
        os._exit(BROKEN_PIPE)  # our workers end when their connections do

    threading.Thread(target=watch_the_pipe, daemon=True).start()


class _LogFormatter(logging.Formatter):
    """Puts the seconds since start-up before each message, and makes it safe for a terminal."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        return f"[{record.relativeCreated / 1000:6.3f}] {literal(record.message)}"


def log_to_standard_error(level: int = logging.DEBUG) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_LogFormatter())
    _log.addHandler(handler)
    _log.setLevel(level)
