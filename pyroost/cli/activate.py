"""``pyroost activate``"""

import argparse
import os
import sys

from pyroost.cli import options
from pyroost.cli.asking import ask
from pyroost.cli.output import COMPLETE, USAGE, CommandError, print_json
from pyroost.features.run import shells
from pyroost.features.text import complain
from pyroost.locators.model.record import SEE_DOCTOR

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pyroost.features.run.activation import Activation

EXAMPLES = """\
examples:
  eval "$(pyroost activate)"                          bash and zsh
  pyroost activate | source                           fish
  pyroost activate | Out-String | Invoke-Expression   PowerShell
  pyroost activate ~/code/app --json                  the command and variables, as data

`deactivate` then undoes it."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    target = parser.add_mutually_exclusive_group()
    target.add_argument(
        "path",
        nargs="?",
        type=options.path,
        metavar="PATH",
        help="activate the environment of this file or folder (default: this folder)",
    )
    add_environment(target)
    form = parser.add_mutually_exclusive_group()
    form.add_argument(
        "--shell",
        choices=(*shells.SHELLS, *shells.ALIASES),
        help="the shell to write for (default: the one that runs this)",
    )
    options.add_json(form)
    options.add_discovery(parser)


def add_environment(parser: "argparse._ActionsContainer") -> None:
    parser.add_argument(
        "--env",
        type=options.name_or_path,
        metavar="ENV",
        help="this environment: its folder, interpreter, name or id",
    )


def ask_activation(arguments: argparse.Namespace, *, ignore_active: bool = False) -> "Activation":
    params = {"path": arguments.path or ".", "environment": arguments.env, "workspaces": None}
    activation: Activation = ask("activation", params | {"ignore_active": ignore_active}, arguments)
    record = activation.environment
    if record.problem:
        place, message = record.prefix or record.executable or "", record.problem.message
        message += f"; {SEE_DOCTOR}"
        complain(f"warning: {message}" if place in message else f"warning: {place}: {message}")
    for warning in activation.warnings:
        complain(f"warning: {warning}")
    return activation


def refuse_a_copy(activation: "Activation", danger: str) -> None:
    """A copy's scripts start the original's Python, so its PATH leads into the original."""
    if activation.copy_of:
        raise CommandError(
            f"{activation.environment.prefix} is a copy of {activation.copy_of}, and {danger}; "
            "`pyroost repair` mends it"
        )


def run(arguments: argparse.Namespace) -> int:
    if arguments.json:
        print_json(ask_activation(arguments, ignore_active=True))
        return COMPLETE
    shell = shells.shell_named(arguments.shell) if arguments.shell else shells.calling_shell()
    if shell is None:
        names = ", ".join(shells.SHELLS)
        raise CommandError(f"cannot tell which shell this is: give --shell ({names})", USAGE)
    activation = ask_activation(arguments, ignore_active=True)
    refuse_a_copy(activation, "its programs would run in that one")
    try:
        script = shells.activation_script(activation, shell)
    except ValueError as error:
        raise CommandError(f"{error}; `pyroost run` can still use it") from None
    for each in shells.unsourced(activation, shell):
        complain(f"warning: {shell} cannot source {each}; `pyroost run` does")
    sys.stdout.buffer.write(os.fsencode(script))
    if sys.stdout.isatty():
        sys.stdout.flush()
        complain("this only printed the commands: `pyroost activate --help` shows how to run them")
    return COMPLETE
