"""``run`` and ``activate``: use an environment for one command, or in this shell."""

import argparse
import shlex
from argparse import Namespace

from msgspec.structs import replace

from pyroost.actors.caller import Caller
from pyroost.actors.jobs import Invocation
from pyroost.cli import options
from pyroost.cli.console import (
    COMPLETE,
    NOT_FOUND,
    NOT_RUNNABLE,
    USAGE,
    CommandError,
    Console,
    Exec,
)
from pyroost.cli.options import Parser
from pyroost.cli.reporting import is_a_name, request
from pyroost.features.hook.layer import updated
from pyroost.features.run import shells
from pyroost.features.run.activation import ACTIVATION, Activation
from pyroost.features.run.guards import prepare
from pyroost.features.text import literal
from pyroost.locators.disk.context import IN_WRAPPER
from pyroost.locators.model.record import remedy_for


def declare_run(parser: Parser) -> None:
    parser.epilog = """\
examples:
  pyroost run -- pytest -x
  pyroost run --for services/api -- python -m pip list
  pyroost run --env science -- python

exit status: the command's own; 127 if it is not found, and 126 if it cannot be run,
or belongs to another environment"""
    target = parser.add_mutually_exclusive_group()
    target.add_argument(
        "--for",
        dest="path",
        type=options.path,
        metavar="PATH",
        help="use the environment of this file or folder (default: this folder)",
    )
    _add_environment(target)
    options.add_discovery(parser)
    parser.add_argument(
        "words", nargs=argparse.REMAINDER, metavar="-- COMMAND…", help="a program and its arguments"
    )
    parser.runs(run, _for_command, served=True, ignores_hook=True)


def _for_command(arguments: Namespace, console: Console) -> Invocation:
    if not any(options.command_words(arguments)[:1]):
        raise CommandError("name a command, as in `pyroost run -- pytest`", USAGE)
    return options.for_project(arguments, console)


async def run(caller: Caller, arguments: Namespace, console: Console) -> Exec:
    name, *rest = options.command_words(arguments)
    activation = await _activation(caller, arguments, console, ignore_active=False)
    record = activation.environment
    # An installation may have no plain `python`, or share its folder with another's.
    wanted = None if name in ("python", "python3") else name
    if not (wanted or record.executable):
        raise CommandError(f"there is no {name} in {record.prefix}", NOT_FOUND)
    cwd, deadline = console.line.cwd, arguments.deadline
    program, activation = await prepare(caller, wanted, activation, cwd, deadline)
    console.warn(*activation.warnings)
    if program is None:
        return exec_in(activation, [activation.command[-1], *rest], console)
    if not program.is_own:
        refuse_a_copy(activation, f"{name} could act on that one")
    if program.foreign:
        here = record.executable or record.prefix or ""
        install = shlex.join(["pyroost", "run", "--env", here, "--", "pip", "install"])
        raise CommandError(
            f"{record.prefix} has no {name}, and {program.foreign} belongs to another Python; add "
            f"its package to the project and run `pyroost sync`, or run `{install} PACKAGE`; "
            "to run that one anyway, give its path",
            NOT_RUNNABLE,
        )
    become = exec_in(activation, [*program.words, *rest], console, exists=program.exists)
    return replace(become, executable=program.executable)


def exec_in(
    activation: Activation, words: list[str], console: Console, *, exists: bool = True
) -> Exec:
    """How to become this command, in the activated environment.

    If the program ``exists`` and the system cannot find it, what is missing is its interpreter.
    """
    variables = updated(console.line.variables, activation.variables)
    if words[0] in activation.command[-1:] and words[0] != activation.environment.executable:
        variables[IN_WRAPPER] = words[0]
    failed = f"pyroost: cannot run {literal(words[0])}: "
    missing, status = f"pyroost: {literal(words[0])}: no such command", NOT_FOUND
    if exists:
        missing, status = failed + "the interpreter on its first line is gone", NOT_RUNNABLE
    return Exec((*activation.wrapper, *words), variables, missing, status, failed)


def declare_activate(parser: Parser) -> None:
    parser.epilog = """\
examples:
  eval "$(pyroost activate)"                          bash and zsh
  pyroost activate | source                           fish
  pyroost activate | Out-String | Invoke-Expression   PowerShell
  eval "$(pyroost activate science)"                  by its name
  pyroost activate ~/code/app --json                  the command and variables, as data

`deactivate` then undoes it."""
    target = parser.add_mutually_exclusive_group()
    target.add_argument(
        "path",
        nargs="?",
        type=options.name_or_path,
        metavar="ENV",
        help="an environment's name, or a file or folder that uses it (default: this folder)",
    )
    _add_environment(target)
    form = parser.add_mutually_exclusive_group()
    options.add_shell(form, "--shell")
    options.add_json(form)
    options.add_discovery(parser)
    parser.runs(activate, _for_shell, served=True)


def _for_shell(arguments: Namespace, console: Console) -> Invocation:
    if not arguments.json:
        advice = "cannot tell which shell this is, so give --shell"
        arguments.shell = options.chosen_shell(arguments, console, advice)
    return options.for_project(arguments, console)


async def activate(caller: Caller, arguments: Namespace, console: Console) -> int:
    if arguments.path and await is_a_name(arguments.path, caller, arguments, console):
        arguments.path, arguments.env = None, arguments.path
    activation = await _activation(caller, arguments, console, ignore_active=True)
    if arguments.json:
        console.print_json(activation)
        return COMPLETE
    shell = arguments.shell
    refuse_a_copy(activation, "its programs would run in that one")
    try:
        script = shells.activation_script(activation, shell)
    except ValueError as error:
        raise CommandError(f"{error}; `pyroost run` can still use it") from None
    for each in shells.unsourced(activation, shell):
        console.say(f"warning: {shell} cannot source {each}; `pyroost run` does")
    console.print_exactly(script)
    if console.is_terminal():
        advice = "`pyroost activate --help` shows how to run them"
        console.say(f"this only printed the commands: {advice}")
    return COMPLETE


def _add_environment(parser: Parser) -> None:
    parser.add_argument(
        "--env",
        type=options.name_or_path,
        metavar="ENV",
        help="this environment: its folder, interpreter, name or id",
    )


def refuse_a_copy(activation: Activation, danger: str) -> None:
    """A copy's scripts start the original's Python, so its PATH leads into the original."""
    if activation.copy_of:
        raise CommandError(
            f"{activation.environment.prefix} is a copy of {activation.copy_of}, and {danger}; "
            "`pyroost repair` mends it"
        )


async def _activation(
    caller: Caller, arguments: Namespace, console: Console, *, ignore_active: bool
) -> Activation:
    wanted = {"path": arguments.path or ".", "environment": arguments.env}
    activation: Activation = await request(
        ACTIVATION, caller, arguments, console, ignore_active=ignore_active, **wanted
    )
    record = activation.environment
    if record.problem:
        place, message = record.prefix or record.executable or "", record.problem.message
        message = message if place in message else f"{place}: {message}"
        console.warn(f"{message}; run `{remedy_for(record)}`")
    console.warn(*activation.warnings)
    return activation
