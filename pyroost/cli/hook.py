"""``pyroost hook``"""

import argparse
import os
import sys

from pyroost.cli import options
from pyroost.cli.output import COMPLETE, CommandError
from pyroost.cli.shell_choice import add_shell, chosen_shell
from pyroost.features.text import complain

EXAMPLES = """\
examples:
  eval "$(pyroost hook bash)"                               at the end of ~/.bashrc
  eval "$(pyroost hook zsh)"                                at the end of ~/.zshrc
  pyroost hook fish | source                                in ~/.config/fish/config.fish
  pyroost hook powershell | Out-String | Invoke-Expression  at the end of $PROFILE

It acts only in projects that you have allowed: see `pyroost allow --help`."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_shell(parser)
    parser.add_argument("--answer", choices=("moved", "anew"), help=argparse.SUPPRESS)
    options.add_discovery(parser)


def run(arguments: argparse.Namespace) -> int:
    shell = chosen_shell(arguments)
    if arguments.answer:
        from pyroost.cli.hook_answer import answer

        answer(shell, arguments)
        return COMPLETE

    from pyroost.features.hook.texts import hook_text

    passed_on = ["--deadline", str(arguments.deadline), *["--no-daemon"] * arguments.no_daemon]
    try:
        sys.stdout.buffer.write(os.fsencode(hook_text(shell, passed_on)))
    except ValueError as error:
        raise CommandError(str(error)) from None
    if sys.stdout.isatty():
        sys.stdout.flush()
        complain("this only printed the hook: `pyroost hook --help` shows how to install it")
    return COMPLETE
