"""The lines of a bash script, such as an ``.envrc``, and of the files that it sources in turn.

Nothing is run, so this knows only what plain lines say. A file is followed if its path is spelt
out, apart from ``~``, ``$HOME`` and ``$PWD``. direnv's commands for loading a file count too.
"""

import os
import re
import shlex
from collections.abc import Iterable, Iterator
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
_OTHERWISE = re.compile(r"(?:^|;\s*)(?:else|elif)(?![^\s;])")
_ENDS = re.compile(rf"{COMMAND_START}(?:return|exit)(?![^\s;])(?!\s+[1-9])")
"""Other than with a failure, after which nobody expects the rest."""
_FILE_TEST = re.compile(
    r"(?:if\s+)?(?:\[\[?|test)\s+-([def])\s+([^\s;]+)(?:\s+\]\]?)?\s*"
    r"(?:&&(?=\s*(?:source|\.)\s[^;]*$)|;\s*then|$)\s*"
)
_TESTED_KINDS = {"d": ("folder",), "f": ("file",), "e": ("file", "folder")}
_HERE_DOCUMENT = re.compile(r"""(?<!<)<<-?\s*["'\\]?([A-Za-z_]\w*)""")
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
    return list(_Follower(context).steps(file, folder, is_certain=True))


def _without_here_documents(lines: Iterable[str]) -> Iterator[str]:
    end = None
    for text in lines:
        if end is None:
            yield text
            start = _HERE_DOCUMENT.search(_COMMENT.sub("", text))
            end = start[1] if start else None
        elif text == end:
            end = None


class _Follower:
    """Follows one script. It counts the files, since they may source each other without end."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._files = 0
        self._folder: str | None = None

    def steps(self, file: str, folder: str | None, *, is_certain: bool) -> Iterator[Step]:
        self._folder, previous, may_have_ended = folder, "", False
        blocks: list[bool] = []  # for each that is open, whether it is sure to run
        for text in _without_here_documents(read_lines(file, self._context)):
            code = _COMMENT.sub("", text)
            bare = _QUOTED.sub(lambda quoted: "_" * len(quoted[0]), code)
            if blocks and _OTHERWISE.search(bare):
                blocks[-1] = False
            is_reached = is_certain and all(blocks) and not previous.endswith(("&&", "||", "\\"))
            start = self._past_a_true_test(code)
            for number, _ in enumerate(_OPENS.findall(bare)):
                blocks.append(bool(start) and not number and code.startswith("if"))
            del blocks[max(0, len(blocks) - len(_CLOSES.findall(bare))) :]
            if _MOVES.search(bare):
                self._folder = None
            yield Line(text, bare, self._folder, is_reached and all(blocks))
            for load in _LOADS.finditer(bare):
                words = self._words(code[load.start(2) : load.end(2)])
                is_sure = is_reached and not may_have_ended and load.start(1) == start
                yield from self._load(load[1], words, file, is_sure)
            previous, may_have_ended = text, may_have_ended or bool(_ENDS.search(bare))

    def _past_a_true_test(self, code: str) -> int:
        """Where the line goes on, if it begins by testing for a path that is there. Or else 0."""
        test = _FILE_TEST.match(code)
        words = self._words(test[2]) if test else None
        path = self._context.expand(words[0], self._folder) if words else None
        kind = self._context.disk.kind(path) if path else "missing"
        return test.end() if test and kind in _TESTED_KINDS[test[1]] else 0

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
