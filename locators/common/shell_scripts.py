"""The lines of a bash script, such as an ``.envrc``, and of the files that it sources in turn.

Nothing is run, so this knows only what plain lines say. A file is followed if its path is spelt
out, apart from ``~``, ``$HOME`` and ``$PWD``. direnv's commands for loading a file count too.
"""

import os
import re
import shlex
from collections.abc import Iterator
from typing import NamedTuple

from pyroost.locators.disk.context import Context
from pyroost.locators.disk.formats import read_lines
from pyroost.locators.disk.places import upwards

COMMAND_START = r"(?:^|[;&|){]|\bthen|\belse|\bdo)\s*"
_MAX_FILES = 64
_COMMENT = re.compile(r"\s#.*")
_QUOTED = re.compile(r"""'[^']*'|"[^"]*["]""")
_OPENS = re.compile(r"(?:^|[;&|]\s*)(?:if|case|for|while|until)\s|(?<![^\s)])\{(?!\S)")
_CLOSES = re.compile(r"(?:^|;\s*)(?:fi|esac|done|\})(?![^\s;])")
_LOADS = re.compile(
    rf"(?:{COMMAND_START}|\bif\s+)\\?"
    r"(source|\.|source_url|(?:source_env|source_up|dotenv)(?:_if_exists)?)"
    r"(?![^\s;])(?!\s*\()([^;&|]*)"
)
_MOVES = re.compile(rf"{COMMAND_START}(?:cd|pushd)(?![^\s;])")
_KNOWN = re.compile(r"\$(PWD|HOME)\b|\$\{(PWD|HOME)\}|\$\(pwd\)")


class Line(NamedTuple):
    """One line of a script."""

    text: str
    bare: str
    """Without its comment, and with whatever is in quotes blanked out."""
    folder: str | None
    """The current folder, unless a ``cd`` has changed it."""
    is_certain: bool
    """It depends on no condition."""


class Activated(NamedTuple):
    """The script has sourced this virtual environment's ``activate``."""

    prefix: str
    is_certain: bool


class Unfollowed(NamedTuple):
    """The script has sourced something that only a shell can find, or make sense of."""

    file: str
    """The one that does so."""


Step = Line | Activated | Unfollowed


def steps_of(file: str, folder: str, context: Context) -> list[Step]:
    """What happens, in order, when ``file`` is sourced in ``folder``."""
    return list(_Walk(context).steps(file, folder, is_certain=True))


class _Walk:
    """Follows one script. It counts the files, since they may source each other without end."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._files = 0
        self._folder: str | None = None

    def steps(self, file: str, folder: str | None, *, is_certain: bool) -> Iterator[Step]:
        self._folder, depth, previous = folder, 0, ""
        for text in read_lines(file, self._context):
            code = _COMMENT.sub("", text)
            bare = _QUOTED.sub(lambda quoted: "_" * len(quoted[0]), code)
            depth = max(0, depth + len(_OPENS.findall(bare)) - len(_CLOSES.findall(bare)))
            is_plain = is_certain and not depth and not previous.endswith(("&&", "||", "\\"))
            if _MOVES.search(bare):
                self._folder = None
            yield Line(text, bare, self._folder, is_plain)
            for load in _LOADS.finditer(bare):
                words = self._words(code[load.start(2) : load.end(2)])
                yield from self._load(load[1], words, file, is_plain and load.start(1) == 0)
            previous = text

    def _load(
        self, command: str, words: list[str] | None, by: str, is_certain: bool
    ) -> Iterator[Step]:
        disk, folder = self._context.disk, self._folder
        file = None if words is None else self._find(command, words)
        self._files += 1
        if file is None or self._files > _MAX_FILES:
            yield Unfollowed(by)
        elif os.path.basename(file) == "activate" and disk.is_file(file):
            prefix = os.path.dirname(disk.real(os.path.dirname(file)))
            is_virtual = disk.is_file(os.path.join(prefix, "pyvenv.cfg"))
            yield Activated(prefix, is_certain) if is_virtual else Unfollowed(by)
        elif command.startswith(("source_env", "source_up")):  # these run in the file's own folder
            yield from self.steps(file, os.path.dirname(file), is_certain=is_certain)
            self._folder = folder
        else:
            yield from self.steps(file, folder, is_certain=is_certain)

    def _words(self, arguments: str) -> list[str] | None:
        """``None`` if the shell has to work them out."""
        values = {"HOME": self._context.home, "PWD": self._folder or "\0"}
        arguments = re.sub(r"\d?>.*", "", arguments)
        if re.search(r"[$`*?<({\[]", _KNOWN.sub("", arguments)):
            return None
        try:
            words = shlex.split(arguments)
        except ValueError:
            return None
        return [_KNOWN.sub(lambda name: values[name[1] or name[2] or "PWD"], w) for w in words]

    def _find(self, command: str, words: list[str]) -> str | None:
        """The file that a command would load, which need not exist. ``None`` if it is unknown."""
        context, folder = self._context, self._folder
        name = words[0] if words else ".env" if command.startswith("dotenv") else ".envrc"
        if command == "source_url" or (command in ("source", ".") and not words):
            return None
        if command.startswith("source_up"):
            if folder is None:
                return None
            above = (os.path.join(each, name) for each in upwards(os.path.dirname(folder)))
            return next(filter(context.disk.is_file, above), os.devnull)
        if command in ("source", ".") and "/" not in name:  # bash looks on PATH first
            on_path = (os.path.join(each, name) for each in context.path)
            name = next(filter(context.disk.is_file, on_path), name)
        path = context.expand(name, folder)
        if path and command in ("source_env", "dotenv") and context.disk.is_folder(path):
            return os.path.join(path, ".env" if command == "dotenv" else ".envrc")
        return path
