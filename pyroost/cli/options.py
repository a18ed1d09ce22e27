"""Parsing a command line: the parser, the options that commands share, and what they come to.

A parser is built once and serves every client of the daemon. So parsing knows nothing of any
process: a path is only marked as one, and ``resolve_paths`` then makes it absolute.
"""

import argparse
import difflib
import os
import re
import sys
import textwrap
from argparse import Action, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, NoReturn

from msgspec.structs import replace

from pyroost.actors.caller import Caller
from pyroost.actors.jobs import Invocation
from pyroost.cli.console import COMPLETE, STDOUT, USAGE, CommandError, Console, Exec, Exit
from pyroost.features import requests
from pyroost.features.run import shells
from pyroost.supervision.deadlines import check_seconds
from pyroost.supervision.processes.tree import program_name

_LONGEST_WAIT = 365 * 86400.0
"""JSON has no infinity, and a year will do as well."""
_ROOM_FOR_WORDS = 20
_ELSEWHERE_CALLED = {
    **dict.fromkeys(("remove", "delete", "uninstall"), "rm"),
    **dict.fromkeys(("install", "create", "venv"), "sync"),
    **dict.fromkeys(("info", "show"), "resolve"),
    "ls": "list",
    "find": "which",
    "freeze": "packages",
    "shell": "activate",
    "prune": "clean",
    "fix": "repair",
    "help": "--help",
}
"""Other tools' words for our commands, which no likeness of spelling would find."""


def for_machine(arguments: Namespace, console: Console) -> Invocation:
    """The caller of a command that searches no folder."""
    variables = requests.lasting_variables(console.line.variables)
    return Invocation(variables=variables, cwd=console.line.cwd)


def for_project(arguments: Namespace, console: Console) -> Invocation:
    """The caller of a command that searches the project around the current folder."""
    return replace(for_machine(arguments, console), workspaces=None)


def for_folders(arguments: Namespace, console: Console) -> Invocation:
    """The caller of a command that has the options of ``add_folders``."""
    return replace(
        for_machine(arguments, console),
        workspaces=tuple(arguments.folders) or None,
        workspaces_must_exist=True,
        depth=arguments.depth,
        finders=tuple(arguments.finder),
    )


class Command(NamedTuple):
    """What is to be done for a command line, whether the daemon or the user's process does it.

    Its arguments gain the ``invocation`` that ``prepare`` gave, and the running ``deadline``.
    """

    run: Callable[[Caller, Namespace, Console], Awaitable[int | Exec]] | None
    prepare: Callable[[Namespace, Console], Invocation | Exit] = for_project
    """Checks the arguments and names the caller. If none is needed, it does the work instead."""
    served: bool | Callable[[Namespace], bool] = False
    """Whether the daemon may run it, as far as it only reads."""
    changes: bool = False
    """Though it is served, it may go on to change something, in the user's own process."""
    ignores_hook: bool = False
    """It chooses an environment, and does so as if the shell hook had activated none."""
    lasting: bool = False
    """It runs until it is interrupted."""


class Help(Exception):
    """Ends the parsing, when ``--help`` or ``--version`` asks for a text."""

    def __init__(self, subject: "Parser | str") -> None:
        self.subject = subject

    def show(self, console: Console) -> Exit:
        if isinstance(self.subject, str):
            console.print_lines([self.subject])
        else:
            self.subject.show_help(console, STDOUT)
        return Exit(COMPLETE)


class Parser(ArgumentParser):
    """argparse that neither prints nor exits, and records its arguments for completion to read."""

    def __init__(self, **options: Any) -> None:
        self.arguments: list[Action] = []
        self.passes_on = False
        """Whatever follows ``--`` is for another program, and becomes ``words``."""
        if sys.version_info >= (3, 14):  # it would go by the daemon's terminal
            options["color"] = False
        # No abbreviations: an option added later would make them ambiguous.
        super().__init__(allow_abbrev=False, **options)

    def runs(self, *command: Any, **traits: Any) -> None:
        """Give this parser its ``Command``, which is made of these arguments."""
        self.set_defaults(to_run=Command(*command, **traits))

    def add_argument(self, *names: str, **options: Any) -> Action:
        if options.get("action") == "version":
            options |= {"action": _Version, "nargs": 0, "const": options.pop("version")}
            options |= {"default": argparse.SUPPRESS, "help": "show the version and exit"}
        return self._record(super().add_argument(*names, **options))

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        if not self.passes_on:
            return super().parse_known_args(args, namespace)
        end = [*args, "--"].index("--")
        arguments, unknown = super().parse_known_args(args[:end], namespace)
        arguments.words = args[end + 1 :]
        return arguments, unknown

    def add_subparsers(self, **options: Any) -> Any:
        return self._record(super().add_subparsers(**options))

    def add_actions(self, *, required: bool = True) -> Callable[..., "Parser"]:
        """Let a word such as ``add`` follow. What is returned makes the parser of one."""
        actions = self.add_subparsers(
            dest="action", metavar="ACTION", title="actions", required=required
        )
        return lambda name, summary, **options: actions.add_parser(
            name, help=summary, description=summary + ".", **options
        )

    def add_mutually_exclusive_group(self, **options: Any) -> Any:
        group: Any = super().add_mutually_exclusive_group(**options)
        add = group.add_argument  # a group does not go through its parser's
        group.add_argument = lambda *names, **given: self._record(add(*names, **given))
        return group

    def option(self, word: str) -> Action | None:
        return next((each for each in self.arguments if word in each.option_strings), None)

    def show_help(self, console: Console, descriptor: int) -> None:
        width = console.columns - 2
        self.formatter_class = partial(argparse.RawDescriptionHelpFormatter, width=width)
        console.print_lines(_fitted(self.format_help(), console.columns), descriptor)

    def parse_args(self, *words: Any, **options: Any) -> Any:
        arguments, unknown = self.parse_known_args(*words, **options)
        if unknown:
            parser = self._last_named(arguments)
            known = [word for each in parser.arguments for word in each.option_strings]
            near = difflib.get_close_matches(unknown[0].partition("=")[0], known, cutoff=0.75)
            advice = f": did you mean {near[0]}?" if near else ""
            parser.error(f"unrecognized arguments: {' '.join(unknown)}{advice}")
        return arguments

    def _last_named(self, arguments: Namespace) -> "Parser":
        """The parser of the command, or of its action, that these arguments name."""
        for each in self.arguments:
            if isinstance(each.choices, dict) and (name := getattr(arguments, each.dest, None)):
                named: Parser = each.choices[name]
                return named._last_named(arguments)
        return self

    def print_help(self, file: object = None) -> NoReturn:
        raise Help(self)

    def error(self, message: str) -> NoReturn:
        raise CommandError(f"{message} (see `{self.prog} --help`)", USAGE)

    def _record(self, action: Action) -> Action:
        self.arguments.append(action)
        return action

    def _check_value(self, action: Action, value: Any) -> None:
        # argparse would list every command, and offers the nearest only from Python 3.14.
        if action.dest == "command" and action.choices and value not in action.choices:
            near = [_ELSEWHERE_CALLED[value]] if value in _ELSEWHERE_CALLED else []
            near += difflib.get_close_matches(value, list(action.choices))
            advice = f": did you mean `{self.prog} {near[0]}`?" if near else ""
            self.error(f"there is no command {value!r}{advice}")
        super()._check_value(action, value)

    def _parse_optional(self, word: str) -> Any:
        # Beside an option such as -0, argparse would take the -1 in "--deadline -1" for another.
        if word[1:].replace(".", "", 1).isdigit() and not self.option(word):
            return None
        return super()._parse_optional(word)


def _fitted(help: str, columns: int) -> Iterator[str]:
    """Wrap what argparse leaves as it is: the prose and the examples at the end."""
    for number, block in enumerate(help.strip().split("\n\n")):
        yield from [""] if number else []
        if "\n " not in block and not block.startswith("usage:"):
            yield from textwrap.wrap(block, columns, break_on_hyphens=False)
            continue
        for line in block.splitlines():
            example = re.fullmatch(r"(  \S.*?  +)(\S.*)", line)
            if len(line) <= columns or not example:
                yield line
                continue
            command, about = example.groups()
            if columns - len(command) < _ROOM_FOR_WORDS:
                yield command.rstrip()
                command = " " * 6
            hanging = " " * len(command)
            yield from textwrap.wrap(
                about, columns, initial_indent=command, subsequent_indent=hanging
            )


class _Version(Action):
    """The ``--version`` option. It raises its text as ``Help``, and prints nothing itself."""

    def __call__(self, *_: object, **__: object) -> NoReturn:
        raise Help(self.const)


# Shared options.


def add_verbose(parser: Parser) -> None:
    parser.add_argument(
        "-v",
        "--verbose",
        action="store_true",
        default=argparse.SUPPRESS,  # or it would undo a -v before the command
        help="show every step, and each manager's work and timings",
    )


def add_json(parser: Parser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_discovery(parser: Parser) -> None:
    parser.add_argument(
        "--deadline",
        dest="seconds",
        type=seconds,
        metavar="SECONDS",
        help="answer within this time, with what has been found (default: 10)",
    )
    parser.add_argument("--no-daemon", action="store_true", help="work alone, even if one runs")
    add_verbose(parser)


def measuring_time(arguments: Namespace) -> float | None:
    """Measuring has a time of its own, unless the user sets a deadline for the whole command."""
    return requests.MEASURING_DEADLINE if arguments.seconds is None else None


def add_folders(parser: Parser) -> None:
    parser.add_argument(
        "folders",
        nargs="*",
        type=path,
        metavar="FOLDER",
        help="a folder or pattern to search (default: the project around this folder)",
    )
    parser.add_argument(
        "--depth", type=_depth, metavar="N", help="levels to search below a folder (default: 4)"
    )
    parser.add_argument(
        "--finder",
        action="append",
        default=[],
        metavar="EXECUTABLE",
        help="also ask this program, which speaks PET's protocol",
    )


def add_shell(parser: Parser, name: str = "shell") -> None:
    parser.add_argument(
        name,
        nargs=None if name.startswith("-") else "?",
        choices=(*shells.SHELLS, *shells.ALIASES),
        help="the shell to write for (default: the one that runs this)",
    )


def chosen_shell(arguments: Namespace, console: Console, advice: str = "name the shell") -> str:
    """The one that was named, or else the program that started us, or else the login shell."""
    login = console.line.variables.get("SHELL") or ("powershell" if os.name == "nt" else "")
    named = arguments.shell or program_name(console.line.parent)
    if shell := shells.shell_named(named) or shells.shell_named(login):
        return shell
    raise CommandError(f"{advice}: {', '.join(shells.SHELLS)}", USAGE)


def command_words(arguments: Namespace) -> list[str]:
    """The words that belong to another program, without any ``--`` before them."""
    words: list[str] = arguments.words
    return words[1:] if words[:1] == ["--"] else words


# Types of values.


class _Path(str):
    """An argument that is still to be made absolute."""


def path(text: str) -> str:
    if not text or "\0" in text:
        raise ArgumentTypeError(f"{text!r} is not a path")
    return _Path(text)


def name_or_path(text: str) -> str:
    """An ``ENV`` or a ``PYTHON``: a bare word stays as it is, and anything else is a path."""
    is_bare = os.path.basename(text) == text and text not in ("", os.curdir, "~")
    return text if is_bare else path(text)


def seconds(text: str) -> float:
    try:
        return min(check_seconds(float(text)), _LONGEST_WAIT)
    except ValueError:
        raise ArgumentTypeError(f"must be a positive number of seconds, not {text!r}") from None


def _depth(text: str) -> int:
    try:
        return requests.check_depth(int(text))
    except ValueError:
        message = f"must be a whole number from 0 to {requests.MAX_DEPTH}, not {text!r}"
        raise ArgumentTypeError(message) from None


def resolve_paths(arguments: Namespace, console: Console) -> None:
    """Make each argument of the type ``path`` absolute."""

    def resolved(value: object) -> object:
        if isinstance(value, list):
            return list(map(resolved, value))
        return absolute(str(value), console) if isinstance(value, _Path) else value

    vars(arguments).update({name: resolved(value) for name, value in vars(arguments).items()})


def absolute(text: str, console: Console) -> str:
    """A path that the user typed, as seen from their folder. The disk is not touched."""
    if text == "~" or text.startswith("~" + os.sep):
        text = console.home.rstrip(os.sep) + (text[1:] or os.sep)
    if text and not os.path.isabs(text):
        if console.line.cwd is None:
            raise CommandError(f"{text} is relative, and the current directory is gone", USAGE)
        text = os.path.join(console.line.cwd, text)
    try:
        return requests.absolute_path(text)
    except ValueError as error:
        raise CommandError(str(error), USAGE) from None


def named_paths(words: list[str], console: Console) -> dict[str, str]:
    """Each ``ENV`` as it was typed, with the path that it would be."""
    return {word: absolute(word, console) for word in words}
