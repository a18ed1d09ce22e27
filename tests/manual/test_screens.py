"""What a person sees: the help, and the answer to a slip."""

import pytest

from pyroost.cli.console import STDOUT, CommandError
from pyroost.cli.main import COMMANDS, build_parser
from tests.support.console import KeptConsole


def help_of(parser):
    console = KeptConsole(columns=80)
    parser.show_help(console, STDOUT)
    return console.output.splitlines()


def test_the_help_has_each_command_once_under_its_chore():
    heading, listed = None, []
    for line in help_of(build_parser()):
        if line.endswith(":"):
            heading = line[:-1]
        elif line.startswith("  ") and line.split()[0] in COMMANDS:
            listed.append((line.split()[0], heading))
    assert sorted(listed) == sorted((name, row[0]) for name, row in COMMANDS.items())


@pytest.mark.parametrize(
    ("typed", "meant"), [("lsit", "list"), ("remove", "rm"), ("docter", "doctor")]
)
def test_a_mistyped_command_gets_the_nearest(typed, meant):
    with pytest.raises(CommandError, match=f"did you mean `pyroost {meant}`"):
        build_parser().parse_args([typed])


def test_a_word_like_no_command_gets_no_guess():
    with pytest.raises(CommandError, match=r"no command 'xyzzy' \(see"):
        build_parser().parse_args(["xyzzy"])
