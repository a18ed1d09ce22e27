"""The table of commands, and the two hosts that run one: the daemon, and the user's own process.

A command is one coroutine, ``async def NAME(caller, arguments, console)``, which returns its exit
status or the program to become. Both hosts parse the same line, and run the same coroutine.
"""

import argparse
import sys
from argparse import Namespace
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import cache, lru_cache, partial
from importlib import import_module
from itertools import takewhile
from typing import NoReturn

import trio
from msgspec.structs import asdict, replace

from pyroost import __version__
from pyroost.actors.caller import Caller, open_caller
from pyroost.actors.jobs import Invocation
from pyroost.actors.runtime import Runtime
from pyroost.cli import options, process
from pyroost.cli.console import (
    STDERR,
    USAGE,
    Alone,
    CommandLine,
    Console,
    Exec,
    Exit,
    NotServed,
    OpenCaller,
    Write,
)
from pyroost.cli.options import Command, Help, Parser
from pyroost.cli.reporting import UNWELL
from pyroost.client import become
from pyroost.features.hook.layer import without_own_layer
from pyroost.features.requests import DEFAULT_DEADLINE
from pyroost.supervision.deadlines import Deadline

_SEE, _WORK = "See what you have", "Work in a project"
_MEND, _SET_UP = "Mend and tidy up", "Set up"

COMMANDS = {
    "list": (_SEE, "listing", "List the environments of this machine and of some folders"),
    "resolve": (_SEE, "inspecting", "Describe one interpreter or environment"),
    "packages": (_SEE, "inspecting", "List an environment's packages"),
    "diff": (_SEE, "inspecting", "Compare the Pythons and packages of two environments"),
    "audit": (_SEE, "audit", "Find malware, known faults and unknown start-up code"),
    "watch": (_SEE, "listing", "Print changes as they happen"),
    "sync": (_WORK, "changing", "Make or update this project's environment, with its own tool"),
    "which": (_WORK, "inspecting", "Print the interpreter for a file or folder, and the reason"),
    "run": (_WORK, "running", "Run a command in this project's environment"),
    "activate": (_WORK, "running", "Print the shell commands that activate an environment"),
    "use": (_WORK, "settings", "Choose this project's environment"),
    "script": (_WORK, "script", "Run PEP 723 scripts, and manage their environments"),
    "doctor": (_MEND, "doctor", "Explain what is broken or slow, and the remedy"),
    "repair": (_MEND, "changing", "Make broken environments work, with the same packages"),
    "rm": (_MEND, "changing", "Move environments to the trash"),
    "clean": (_MEND, "changing", "Remove the environments that are orphaned, broken or unused"),
    "undo": (_MEND, "changing", "Take back the last rm, clean, repair or sync"),
    "restore": (_MEND, "changing", "Bring back a removed environment"),
    "trash": (_MEND, "changing", "List or empty what changes have put in the trash"),
    "roots": (_SET_UP, "settings", "Remember where your projects are, and always search there"),
    "hook": (_SET_UP, "hook", "Print a shell hook that activates a project as you enter it"),
    "allow": (_SET_UP, "hook", "Let the shell hook activate a project's environment"),
    "deny": (_SET_UP, "hook", "Stop the shell hook from activating a project's environment"),
    "completion": (_SET_UP, "completion", "Print a completion script for a shell"),
    "editor": (
        _SET_UP,
        "settings",
        "Make VS Code and its relatives find environments with pyroost",
    ),
    "daemon": (_SET_UP, "daemon", "Run, start, stop or inspect the daemon"),
}
"""Each command's heading in the help, its module and its summary.

The module's ``declare_NAME`` fills in its parser.
"""

_EXAMPLES = """\
examples:
  pyroost list                  everything here, and the project that you are in
  pyroost which src/app.py      the interpreter for this file, and why
  pyroost run -- pytest         run a command in that environment
  pyroost list --help           a command's own options

exit status: 0 complete, 1 error or nothing to name, 2 usage, 3 incomplete"""

_NEGLIGIBLE = 0.1
_LEAST_TIME = 0.001


async def serve(line: CommandLine, open_caller: OpenCaller, write: Write) -> Exit | Exec | Alone:
    """Run a command in the daemon, for a client."""
    if "HOME" not in line.variables:
        return Alone("HOME is not set")
    if line.path_encoding != sys.getfilesystemencoding():
        return Alone(f"the daemon does not see paths as {line.path_encoding}")
    console = Console(line, write)
    console.open_caller = open_caller
    ending: Exit | Exec | None
    try:
        arguments = _parse(console)
        if arguments.no_daemon:
            return Alone("--no-daemon was given")
        if not _is_served(arguments):
            return Alone("the daemon does not run this command")
        console.log("asking the daemon")
        ending = _prepare(arguments, console) or await _run(arguments, console)
    except Help as help:
        ending = help.show(console)
    except NotServed as reason:
        return Alone(str(reason))
    except process.FAILURES as error:
        if getattr(error, "code", None) in UNWELL:
            return Alone(f"in the daemon, {error}")
        ending = Exit(process.report_failure(error, console))
    await console.flush()
    return ending


def main(
    spent: float = 0.0,
    start_daemon: Callable[[], object] | None = None,
    why_alone: str = "",
    notes: bytes = b"",
) -> NoReturn:
    """Run a command in the user's own process, which has ``spent`` some of its deadline already.

    ``start_daemon`` is called once it has answered, if a daemon is wanted and allowed. ``notes``
    are from the daemon that ran it so far.
    """

    def run_alone(console: Console) -> int:
        console.notes = notes
        arguments = _parse(console)
        if arguments.verbose:
            process.log_to_standard_error()
        if why_alone:
            console.log(f"working alone: {why_alone}")
        ending: Exit | Exec | None
        ending, settings_allow = _prepare(arguments, console), False
        if ending is None:
            ending, settings_allow = _run_on_own_runtime(arguments, console, spent)
        if start_daemon and settings_allow and _wants_daemon(arguments, console):
            start_daemon()
        return become(**asdict(ending)) if isinstance(ending, Exec) else ending.status

    process.exit_after(run_alone)


def _run_on_own_runtime(
    arguments: Namespace, console: Console, spent: float
) -> tuple[Exit | Exec, bool]:
    """Returns how the command ended, and whether the settings let it start the daemon."""
    settings_allow_daemon = False

    @asynccontextmanager
    async def open_own(
        runtime: Runtime, invocation: Invocation, deadline: Deadline
    ) -> AsyncIterator[Caller]:
        nonlocal settings_allow_daemon
        caller = await open_caller(runtime, invocation, deadline)
        settings_allow_daemon = caller.setup.daemon and not caller.setup.unread
        yield caller

    async def work(runtime: Runtime) -> Exit | Exec:
        console.open_caller = partial(open_own, runtime)
        try:
            return await _run(arguments, console, spent)
        except process.FAILURES as error:  # "there is none" is an answer too
            return Exit(process.report_failure(error, console))

    may_write = arguments.to_run.changes or not _is_served(arguments)
    ending = process.run_with_runtime(work, lasting=arguments.to_run.lasting, undoes=may_write)
    return ending, settings_allow_daemon


def _wants_daemon(arguments: Namespace, console: Console) -> bool:
    variables = console.line.variables
    is_refused = arguments.no_daemon or variables.get("PYROOST_DAEMON") == "0"
    return console.wants_daemon and not is_refused and "CI" not in variables


# The steps that both hosts take.


def _parse(console: Console) -> Namespace:
    words = console.line.words
    # For a line that does not parse. What follows `--` or a script is another program's.
    console.owes_json = "--json" in takewhile(lambda word: word not in ("--", "run"), words)
    arguments = Namespace(**_parsed(words))
    console.verbose, console.owes_json = arguments.verbose, getattr(arguments, "json", False)
    return arguments


@lru_cache(maxsize=32)  # a hook or an editor sends the same line all day
def _parsed(words: tuple[str, ...]) -> dict[str, object]:
    name = next((word for word in words if word not in ("-v", "--verbose")), "")
    arguments: Namespace = build_parser(*[name] * (name in COMMANDS)).parse_args(words)
    return vars(arguments)


def _is_served(arguments: Namespace) -> bool:
    served = arguments.to_run.served
    return bool(served(arguments) if callable(served) else served)


def _prepare(arguments: Namespace, console: Console) -> Exit | None:
    """Make the arguments ready to run with. Returns the end of a command that needs no caller."""
    command: Command = arguments.to_run
    if command.ignores_hook:
        console.line = replace(console.line, variables=without_own_layer(console.line.variables))
    options.resolve_paths(arguments, console)
    arguments.invocation = prepared = command.prepare(arguments, console)
    return prepared if isinstance(prepared, Exit) else None


async def _run(arguments: Namespace, console: Console, spent: float = 0.0) -> Exit | Exec:
    seconds = arguments.seconds or DEFAULT_DEADLINE
    if spent > _NEGLIGIBLE:
        seconds = max(seconds - spent, _LEAST_TIME)
    arguments.deadline = Deadline.after(seconds, trio.current_time())
    async with console.open_caller(arguments.invocation, arguments.deadline) as caller:
        ending = await arguments.to_run.run(caller, arguments, console)
    return ending if isinstance(ending, Exec) else Exit(ending)


@cache
def build_parser(*names: str) -> Parser:
    """The parser of these commands, whose modules it imports. With none, it only lists them all."""
    parser = Parser(
        prog="pyroost", usage="pyroost COMMAND [OPTIONS]", description=_overview(), epilog=_EXAMPLES
    )

    def show_usage(arguments: Namespace, console: Console) -> Exit:
        parser.show_help(console, STDERR)
        return Exit(USAGE)

    parser.runs(None, show_usage, served=True)
    parser.set_defaults(seconds=None, no_daemon=False)
    parser.add_argument("--version", action="version", version=f"pyroost {__version__}")
    parser.add_argument("-v", "--verbose", action="store_true", help=argparse.SUPPRESS)
    subparsers = parser.add_subparsers(
        dest="command", metavar="COMMAND", prog="pyroost", help=argparse.SUPPRESS
    )
    for name in names or COMMANDS:
        _, module, summary = COMMANDS[name]
        subparser = subparsers.add_parser(name, description=summary + ".")
        if names:
            getattr(import_module(f"pyroost.cli.{module}"), f"declare_{name}")(subparser)
    return parser


def _overview() -> str:
    """What pyroost is, and its commands by chore."""
    lines = ["One tool for all your Python environments, whichever program made them."]
    for heading in (_SEE, _WORK, _MEND, _SET_UP):
        lines += ["", f"{heading}:"]
        lines += [f"  {name:12}{row[2]}" for name, row in COMMANDS.items() if row[0] == heading]
    return "\n".join(lines)


def load_commands() -> None:
    """Build every parser now, for a daemon: an import blocks, and an upgrade may take its file."""
    for name in COMMANDS:
        build_parser(name)
    build_parser()
