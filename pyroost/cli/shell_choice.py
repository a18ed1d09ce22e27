"""The operand of the commands that print a text for one shell: ``hook`` and ``completion``."""

import argparse

from pyroost.cli.output import USAGE, CommandError
from pyroost.features.run import shells


def add_shell(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "shell",
        nargs="?",
        choices=(*shells.SHELLS, *shells.ALIASES),
        help="the shell to write for (default: the one that runs this)",
    )


def chosen_shell(arguments: argparse.Namespace) -> str:
    shell = shells.shell_named(arguments.shell) if arguments.shell else shells.calling_shell()
    if shell is None:
        raise CommandError(f"name the shell: {', '.join(shells.SHELLS)}", USAGE)
    return shell
