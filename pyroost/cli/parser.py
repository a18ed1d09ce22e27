"""argparse, as the commands need it."""

import argparse
import os

from pyroost.cli.output import USAGE, CommandError
from pyroost.cli.plain_parser import SUPPRESS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn


def _formatter(prog: str) -> argparse.HelpFormatter:
    """With no width given, argparse imports shutil to ask for one, even if it prints nothing."""
    try:
        columns = os.get_terminal_size().columns
    except OSError:
        columns = 0
    return argparse.RawDescriptionHelpFormatter(prog, width=(columns or 80) - 2)


class Parser(argparse.ArgumentParser):
    """Raises ``CommandError`` for wrong usage, and records its arguments for completion to read."""

    def __init__(self, **options: object) -> None:
        self.arguments: list[argparse.Action] = []
        # No abbreviations: an option added later would make them ambiguous.
        options |= {"formatter_class": _formatter, "allow_abbrev": False}
        super().__init__(**options)  # type: ignore[arg-type]

    def add_argument(self, *names: str, **options: "Any") -> argparse.Action:
        if options.get("default") is SUPPRESS:
            options["default"] = argparse.SUPPRESS
        return self._record(super().add_argument(*names, **options))

    def add_subparsers(self, **options: "Any") -> "Any":
        return self._record(super().add_subparsers(**options))

    def add_mutually_exclusive_group(self, **options: "Any") -> "Any":
        group: Any = super().add_mutually_exclusive_group(**options)
        add = group.add_argument  # a group does not go through its parser's
        group.add_argument = lambda *names, **given: self._record(add(*names, **given))
        return group

    def option(self, word: str) -> "argparse.Action | None":
        return next((each for each in self.arguments if word in each.option_strings), None)

    def _record(self, action: argparse.Action) -> argparse.Action:
        self.arguments.append(action)
        return action

    def _parse_optional(self, word: str) -> "Any":
        # Beside an option such as -0, argparse would take the -1 in "--deadline -1" for another.
        if word[1:].replace(".", "", 1).isdigit() and not self.option(word):
            return None
        return super()._parse_optional(word)

    def error(self, message: str) -> "NoReturn":
        raise CommandError(f"{message} (see `{self.prog} --help`)", USAGE)
