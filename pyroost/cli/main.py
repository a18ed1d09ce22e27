"""Choose the command, run it, and turn every way it can end into an exit status."""

import os
import sys
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager

from pyroost import __version__
from pyroost.cli.console import Alone, CommandLine, Exec, Exit, Write
from pyroost.cli.output import BROKEN_PIPE, ERROR, USAGE, CommandError
from pyroost.cli.plain_parser import Arguments, NotPlain, PlainParser
from pyroost.features.text import complain
from pyroost.supervision.processes import interrupts

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

    from pyroost.actors.caller import Caller
    from pyroost.actors.jobs import Invocation
    from pyroost.cli.parser import Parser
    from pyroost.supervision.deadlines import Deadline

OpenCaller = Callable[["Invocation", "Deadline"], AbstractAsyncContextManager["Caller"]]

# Each module has EXAMPLES, add_arguments(parser) and run(arguments).
COMMANDS = {
    "list": "List the environments of this machine and of some folders",
    "roots": "Remember where your projects are, so that they are always searched",
    "resolve": "Describe one interpreter or environment",
    "which": "Print the interpreter for a file or folder, and the reason",
    "use": "Choose this project's environment",
    "sync": "Make or update this project's environment, with its own tool",
    "run": "Run a command in this project's environment",
    "activate": "Print the shell commands that activate this project's environment",
    "hook": "Print a shell hook that activates a project's environment on entering it",
    "allow": "Let the shell hook activate a project's environment",
    "deny": "Stop the shell hook from activating a project's environment",
    "packages": "List an environment's packages",
    "diff": "Compare the Pythons and packages of two environments",
    "doctor": "Explain what is broken or slow, and the remedy",
    "rm": "Move environments to the trash",
    "clean": "Remove the environments that are orphaned, broken or unused",
    "repair": "Make broken environments work, with the same Python series and packages",
    "restore": "Bring back a removed environment",
    "undo": "Take back the last rm, clean, repair or sync",
    "trash": "List or empty what changes have put in the trash",
    "editor": "Make VS Code and its relatives find environments with pyroost",
    "watch": "Print changes as they happen",
    "script": "Run PEP 723 scripts, and manage their environments",
    "daemon": "Run, start, stop or inspect the daemon",
    "completion": "Print a completion script for a shell",
}
_RUN_ALL_DAY = ("list", "which")
"""By prompts and editors, so their modules import next to nothing."""

_EXAMPLES = """\
examples:
  pyroost list                  everything here, and the project that you are in
  pyroost which src/app.py      the interpreter for this file, and why
  pyroost run -- pytest         run a command in that environment
  pyroost list --help           a command's own options

exit status: 0 complete, 1 error or nothing to name, 2 usage, 3 answered but incomplete"""


def build_parser(commands: "list[str]") -> "Parser":
    """Only the modules of ``commands`` are imported."""
    import argparse

    from pyroost.cli.parser import Parser

    parser = Parser(
        prog="pyroost",
        description="Find every Python interpreter and environment, without hanging.",
        epilog=_EXAMPLES,
    )
    parser.add_argument("--version", action="version", version=f"pyroost {__version__}")
    parser.add_argument("-v", "--verbose", action="store_true", help=argparse.SUPPRESS)
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", title="commands")
    for name, summary in COMMANDS.items():
        if name in commands:
            module = _module_of(name)
            subparser = subparsers.add_parser(
                name, help=summary, description=summary + ".", epilog=module.EXAMPLES
            )
            module.add_arguments(subparser)
            subparser.set_defaults(run_command=module.run)
        elif not commands:
            subparsers.add_parser(name, help=summary)
    return parser


def parse_plainly(words: "list[str]") -> "Any":
    """What argparse would make of ``words``, or ``None`` if it has to be asked."""
    if not words or words[0] not in _RUN_ALL_DAY:
        return None
    module = _module_of(words[0])
    module.add_arguments(parser := PlainParser())
    try:
        values = parser.parse(words[1:])
    except NotPlain:
        return None
    return Arguments({"command": words[0], "run_command": module.run, "verbose": False} | values)


def _module_of(command: str) -> "Any":
    return __import__(f"pyroost.cli.{command}", fromlist=["run"])


def run_command_line(words: "list[str]") -> int:
    arguments = parse_plainly(words)
    if arguments is None:
        command = next((word for word in words if word not in ("-v", "--verbose")), None)
        parser = build_parser([command] if command in COMMANDS else [])
        arguments = parser.parse_args(words)
        if arguments.command is None:
            parser.print_help(sys.stderr)
            return USAGE
    if arguments.verbose:
        from pyroost.cli.verbose import log_to_standard_error

        log_to_standard_error()
    status: int = arguments.run_command(arguments)
    return status


async def serve(line: CommandLine, open_caller: OpenCaller, write: Write) -> Exit | Exec | Alone:
    """Run a command in the daemon, for a client."""
    return Alone("no command is served yet")


def main(spent: float = 0.0, start_daemon: Callable[[], object] | None = None) -> "NoReturn":
    exit_after(lambda: run_command_line(sys.argv[1:]))


def exit_after(command: "Callable[[], int]") -> "NoReturn":
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # it was closed, and its number must not go to a socket
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    try:
        interrupts.take_over()
        status = command()
        sys.stdout.flush()
    except CommandError as error:
        complain(str(error))
        status = error.status
    except KeyboardInterrupt:
        status = interrupts.INTERRUPTED
    except BrokenPipeError:  # the reader has seen enough
        status = BROKEN_PIPE
    except OSError as error:
        complain(str(error))
        status = ERROR
    except UnicodeEncodeError as error:  # text from a project's file, in a narrow locale
        text = error.object[error.start : error.end]
        complain(f"the locale's encoding, {error.encoding}, cannot hold {text!a}; set PYTHONUTF8=1")
        status = ERROR
    sys.stderr.flush()
    os._exit(status)  # all work has ended, and tearing down the interpreter only takes time
