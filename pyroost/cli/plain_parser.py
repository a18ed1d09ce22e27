"""Read a plain command line without argparse, which takes longer to import than a daemon to answer.

It takes the same ``add_argument`` calls, so each option is still defined once. Whatever is wrong
or unusual, and so all help and every error message, is left to argparse.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

SUPPRESS = object()
"""Stands in for ``argparse.SUPPRESS`` as a default."""


class NotPlain(Exception):
    pass


class Arguments:
    """Stands in for ``argparse.Namespace``."""

    def __init__(self, values: "dict[str, object]") -> None:
        vars(self).update(values)


class _Argument:
    def __init__(self, name: str, settings: "dict[str, Any]") -> None:
        self.dest: str = settings.get("dest") or name.lstrip("-").replace("-", "_")
        self.action = settings.get("action", "store")
        self.default: Any = settings.get("default", False if self.action == "store_true" else None)
        self.nargs = settings.get("nargs")
        self._type = settings.get("type", str)
        self._choices = settings.get("choices")

    def convert(self, word: str) -> object:
        try:
            value = self._type(word)
        except Exception:
            raise NotPlain from None
        if word.startswith("-") or (self._choices and value not in self._choices):
            raise NotPlain
        return value


class PlainParser:
    """For a command with switches, options of one value, and one optional positional."""

    def __init__(self) -> None:
        self._options: dict[str, _Argument] = {}
        self._positional: _Argument
        self._rivals: set[str] = set()

    def add_argument(self, *names: str, **settings: object) -> None:
        argument = _Argument(names[-1], settings)
        if names[0].startswith("-"):
            self._options |= dict.fromkeys(names, argument)
        else:
            self._positional = argument

    def add_mutually_exclusive_group(self) -> "_Group":
        return _Group(self, self._rivals)

    def parse(self, words: "list[str]") -> "dict[str, Any]":
        """The values by name. Raises ``NotPlain``."""
        if len(self._rivals.intersection(words)) > 1:
            raise NotPlain
        options = self._options.values()
        values = {each.dest: each.default for each in options if each.default is not SUPPRESS}
        places = list(self._take_options(words, values))
        positional, given = self._positional, [words[place] for place in places]
        is_one_run = not places or places[-1] - places[0] < len(places)
        if not is_one_run or (positional.nargs == "?" and len(given) > 1):
            raise NotPlain
        if positional.nargs == "?":
            return values | {positional.dest: positional.convert(*given or [positional.default])}
        return values | {positional.dest: list(map(positional.convert, given))}

    def _take_options(self, words: "list[str]", values: "dict[str, Any]") -> "Iterator[int]":
        """Yields the place of every other word."""
        rest = enumerate(words)
        for place, word in rest:
            option = self._options.get(word)
            if option is None:
                yield place
            elif option.action == "store_true":
                values[option.dest] = True
            else:
                value = option.convert(next(rest, (0, "-"))[1])
                is_a_list = option.action == "append"
                values[option.dest] = [*values[option.dest], value] if is_a_list else value


class _Group:
    def __init__(self, parser: PlainParser, rivals: "set[str]") -> None:
        self._parser = parser
        self._rivals = rivals

    def add_argument(self, *names: str, **settings: object) -> None:
        self._parser.add_argument(*names, **settings)
        self._rivals.update(names)
