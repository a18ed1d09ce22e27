"""The options that several commands share."""

import os

from pyroost.cli.output import USAGE, CommandError
from pyroost.cli.plain_parser import SUPPRESS
from pyroost.features import requests as _arguments
from pyroost.supervision.deadlines import check_seconds

TYPE_CHECKING = False
if TYPE_CHECKING:
    import argparse


def add_verbose(parser: "argparse.ArgumentParser") -> None:
    parser.add_argument(
        "-v",
        "--verbose",
        action="store_true",
        default=SUPPRESS,  # or it would undo a -v before the command
        help="log each manager's work and timings",
    )


def add_json(parser: "argparse._ActionsContainer") -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_discovery(parser: "argparse.ArgumentParser") -> None:
    parser.add_argument(
        "--deadline",
        type=seconds,
        default=_arguments.DEFAULT_DEADLINE,
        metavar="SECONDS",
        help="answer within this time, with what has been found (default: 10)",
    )
    parser.add_argument("--no-daemon", action="store_true", help="work alone, even if one runs")
    add_verbose(parser)


def measuring_time(arguments: "argparse.Namespace") -> float | None:
    """Measuring has a time of its own, unless the user sets a deadline for the whole command."""
    is_given = arguments.deadline is not _arguments.DEFAULT_DEADLINE  # even if it is equal
    return None if is_given else _arguments.MEASURING_DEADLINE


def add_folders(parser: "argparse.ArgumentParser") -> None:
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


def folder_params(arguments: "argparse.Namespace") -> "dict[str, object]":
    return {
        "workspaces": arguments.folders or None,
        "workspaces_must_exist": True,
        "depth": arguments.depth,
        "finders": arguments.finder,
    }


def path(text: str) -> str:
    try:
        return _arguments.absolute_path(text)
    except ValueError as error:
        raise _refusal(str(error)) from None


def named_paths(words: "list[str]") -> "dict[str, str]":
    """Each ``ENV`` as it was typed, with the path that it would be."""
    try:
        return {word: _arguments.absolute_path(word) for word in words}
    except ValueError as error:
        raise CommandError(str(error), USAGE) from None


def name_or_path(text: str) -> str:
    """An ``ENV``: a bare word as it is, and a path made absolute."""
    absolute = path(text)
    return text if os.path.basename(absolute) == text else absolute


def seconds(text: str) -> float:
    try:
        # JSON has no infinity, and a year will do as well.
        return min(check_seconds(float(text)), 365 * 86400.0)
    except ValueError:
        message = f"must be a positive number of seconds, not {text!r}"
        raise _refusal(message) from None


def _depth(text: str) -> int:
    try:
        return _arguments.check_depth(int(text))
    except ValueError:
        message = f"must be a whole number from 0 to {_arguments.MAX_DEPTH}, not {text!r}"
        raise _refusal(message) from None


def _refusal(message: str) -> Exception:
    import argparse

    return argparse.ArgumentTypeError(message)
