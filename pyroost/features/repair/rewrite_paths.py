"""Change the paths in a file's text, and quote each new one as its language needs.

``follow`` gives the new place of a path, or the path itself. All other text stays as it is, so
a user's edits are kept.
"""

import ast
import json
import os
import re
import shlex
from collections.abc import Callable
from functools import partial

from pyroost.features.text import quote_fish
from pyroost.locators.layouts.pyvenv import unquoted
from pyroost.locators.layouts.shebang import parse_shebang

Follow = Callable[[str], str]
Rewrite = Callable[[str, Follow], str]
_MAX_SHEBANG = 127

_SHELL_WORD = re.compile(
    r"""(?<![^\s=(])(?=['"]?/)(?:'[^'\n]*'|"[^"\n]*"|\\.|[^\s'"\\();&|<>])++"""
)
_NU_RAW_STRING = re.compile(r"r#'(/.*?)'#")
_PYTHON_STRING = re.compile(r"""'/(?:[^'\\\n]|\\.)*+'|"/(?:[^"\\\n]|\\.)*+["]""")
_JSON_STRING = re.compile(r'"/(?:[^"\\\n]|\\.)*+"')
_quote_json = partial(json.dumps, ensure_ascii=False)
_QUOTING: dict[str, Callable[[str], str]] = {
    "": shlex.quote,
    ".csh": lambda path: shlex.quote(path).replace("!", "\\!"),
    ".fish": quote_fish,
    ".nu": _quote_json,
}


def in_shebang(text: str, follow: Follow) -> str:
    """Rewrite the Python that a command's first lines start."""
    shebang = parse_shebang(text)
    if shebang is None or shebang.python is None:
        return text
    # An installer may have left a space in the path unquoted, and the move can mend that.
    end = shebang.command.index(shebang.python) + 1
    python, options = " ".join(shebang.command[:end]), shebang.command[end:]
    if not os.path.isabs(python):
        return text
    moved = follow(python)
    if moved == python:
        return text
    line = " ".join([moved, *options])
    if " " not in moved and len(os.fsencode(line)) + 3 <= _MAX_SHEBANG and "\\" not in moved:
        return f"#!{line}\n{text[shebang.length :]}"
    # To Python the second line is a string, in which a lone backslash would start an escape.
    command = shlex.join([moved, *options]).replace("\\", "'\\\\'")
    return f"#!/bin/sh\n'''exec' {command} \"$0\" \"$@\"\n' '''\n{text[shebang.length :]}"


def in_activation(suffix: str, text: str, follow: Follow) -> str:
    """Rewrite an activation script. ``suffix`` tells the shell, as in ``activate.fish``."""
    if suffix == ".xsh":
        return in_python(text, follow)
    quote = _QUOTING.get(suffix)

    def rewrite(word: re.Match[str]) -> str:
        path = unquoted(word[0])
        if path is None or (moved := follow(path)) == path:
            return word[0]
        before = text[text.rfind("\n", 0, word.start()) + 1 : word.start()]
        in_a_string = before.count('"') % 2 or before.count("'") % 2
        old, new = _differing(path, moved)
        if shlex.quote(new) == new and word[0].lstrip("'\"").startswith(old):
            return word[0].replace(old, new, 1)  # this keeps a variable that follows the path
        quotable = not in_a_string and "$" not in path[len(old) :]
        return quote(moved) if quote and quotable else word[0]

    def rewrite_raw(string: re.Match[str]) -> str:
        moved = follow(string[1])
        return string[0] if moved == string[1] else _quote_json(moved)

    rewritten = _SHELL_WORD.sub(rewrite, text)
    return _NU_RAW_STRING.sub(rewrite_raw, rewritten) if suffix == ".nu" else rewritten


def _differing(old: str, new: str) -> tuple[str, str]:
    """Two paths, without the last names that they share."""
    while os.path.basename(old) == os.path.basename(new) != "":
        old, new = os.path.dirname(old), os.path.dirname(new)
    return old, new


def in_python(text: str, follow: Follow) -> str:
    """Rewrite the string literals that are absolute paths."""

    def rewrite(string: re.Match[str]) -> str:
        try:
            path = ast.literal_eval(string[0])
        except (ValueError, SyntaxError):
            return string[0]
        moved = follow(path)
        return string[0] if moved == path else repr(moved)

    return _PYTHON_STRING.sub(rewrite, text)


def in_json(text: str, follow: Follow) -> str:
    """Rewrite the strings that are absolute paths. TOML's usual strings are JSON's too."""

    def rewrite(string: re.Match[str]) -> str:
        try:
            path = json.loads(string[0])
        except ValueError:
            return string[0]
        moved = follow(path)
        return string[0] if moved == path else _quote_json(moved)

    return _JSON_STRING.sub(rewrite, text)


def in_lines(text: str, follow: Follow) -> str:
    """A file with a path on each line, such as a ``.pth`` file."""
    return re.sub(r"(?m)^/[^\r\n]*", lambda line: follow(line[0]), text)


def in_record(text: str, follow: Follow) -> str:
    """A package's ``RECORD``, where Poetry writes whole paths. An uninstall deletes those."""

    def rewrite(field: re.Match[str]) -> str:
        path = field[1] or field[2].replace('""', '"')
        moved = follow(path)
        return field[0] if moved == path else '"' + moved.replace('"', '""') + '"'

    return re.sub(r'(?m)^(?:(/[^,\r\n]*)|"(/(?:[^"\n]|"")*+)")(?=,)', rewrite, text)
