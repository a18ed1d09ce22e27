"""What a person sees: the help, the answer to a slip, plans and messages."""

import re

import pytest
from msgspec.structs import replace

from pyroost.cli.applying import _plan_lines
from pyroost.cli.console import STDOUT, CommandError
from pyroost.cli.main import COMMANDS, build_parser
from pyroost.locators.model.plan import Call, Plan, Run, Write
from tests.support.console import KeptConsole
from tests.support.trees import venv, write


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


def test_a_mistyped_option_gets_the_nearest_of_its_own_command():
    with pytest.raises(CommandError, match=r"mean --forget\? \(see `pyroost trash empty --help`"):
        build_parser("trash").parse_args(["trash", "empty", "--forgt"])


@pytest.mark.parametrize("name", COMMANDS)
def test_each_help_fits_80_columns(name):
    def screens(parser):
        yield help_of(parser)
        for each in parser.arguments:
            for inner in each.choices.values() if isinstance(each.choices, dict) else ():
                yield from screens(inner)

    assert [line for each in screens(build_parser(name)) for line in each if len(line) > 80] == []


def terminal(columns):
    console = KeptConsole(columns=columns)
    console.line = replace(console.line, terminals=(True, True, True))
    return console


def test_home_is_a_tilde_only_at_a_terminal_and_where_a_shell_expands_it():
    text = (
        "/home/me/a (/home/me/b) /x/home/me/c /home/meg/d `rm /home/me/e '/home/me/f /home/me/g'`"
    )
    shown = "~/a (~/b) /x/home/me/c /home/meg/d `rm ~/e '/home/me/f /home/me/g'`"
    assert terminal(200).paragraph(text) == [shown]
    assert KeptConsole(columns=20).paragraph(text) == [text]


def test_wrapping_never_breaks_a_command():
    lines = terminal(30).paragraph("it has moved, so run `pyroost repair a b`, which mends it")
    assert lines == ["it has moved, so run", "  `pyroost repair a b`, which", "  mends it"]


def test_a_plan_has_warnings_first_and_plumbing_only_with_v():
    steps = (
        *(Write(f"/app/.venv/bin/{name}", "") for name in "abc"),
        Write("/app/.python-version", ""),
        Call("work out what to compare", "x:y"),
        Call("ask for six", "x:y", is_notable=True),
        Run(("/bin/uv", "pip", "install"), variables={"UV_X": "1"}),
    )
    plan = Plan(action="repair", prefix="/app/.venv", steps=steps, warnings=("mind",))
    console = KeptConsole()
    head = ["repair /app/.venv", "  warning: mind"]
    gist = ["  write 3 files in it", "  write /app/.python-version", "  ask for six", "  run uv"]
    assert _plan_lines([plan], console, in_full=True) == head + gist
    console.verbose = True
    assert _plan_lines([plan], console, in_full=True) == head + [f"  {step}" for step in steps]


@pytest.mark.slow
def test_doctor_sums_up_fresh_clones_and_shows_times_only_when_they_matter(machine):
    for name in "abcde":
        write(machine.workspace / name / "requirements.txt")
    text = machine.run("doctor", machine.workspace, "--deadline=60").stdout
    assert "5 projects (a, b, c, and 2 more) need `pyroost sync`" in text
    assert "no-environment" not in text
    longest = max(map(int, re.findall(r"(\d+) ms ", text)), default=None)
    assert longest is None or longest >= 2000 or "slow-" in text  # as on a busy machine


@pytest.mark.slow
def test_a_mistyped_package_gets_the_nearest(machine):
    site = venv(machine.workspace / ".venv") / "lib/python3.12/site-packages"
    write(site / "roostling-1.0.dist-info/METADATA", "Name: roostling\nVersion: 1.0\n")
    for wanted, warnings in (
        ("rostling", ["found no rostling: did you mean roostling?"]),
        ("roostling>2", []),
    ):
        report, _ = machine.report(machine.workspace, "--scope=project", "--has", wanted)
        assert report["warnings"] == warnings
