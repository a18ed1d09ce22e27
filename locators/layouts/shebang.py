"""The ``#!`` line with which a script names its interpreter.

The kernel splits that line at spaces and tabs, and limits its length. So when a Python's path is
long or has a space, installers write a *trampoline*, which ``sh`` runs and Python passes over::

    #!/bin/sh
    '''exec' '/my project/.venv/bin/python' "$0" "$@"
    ' '''

That is pip's and uv's. conda ends the second line with ``#'''``, and has no third.
"""

import os
import re
import shlex
from contextlib import suppress

from msgspec import Struct

from pyroost.locators.disk.context import Context

_FIRST_LINE = re.compile(r"#!(.*)\n?")
_TRAMPOLINE = re.compile(r"""'''exec' (.+) "\$0" "\$@"(?: #'''|\r?\n' ''')(?:\r?\n)?""")
_WORD = re.compile(r"[^ \t]+")
_PYTHON = re.compile(r"(?:python|pypy|graalpy)[\d.]*[tdmuw]*", re.ASCII)


class Shebang(Struct, frozen=True):
    """How a script asks to be started."""

    program: str
    """What the kernel starts. If the line ends in CRLF, the CR may be part of this."""
    command: tuple[str, ...]
    """The words that finally run the script: the trampoline's, or else the line's own."""
    is_trampoline: bool
    length: int
    """Where the script's own text begins."""

    @property
    def python(self) -> str | None:
        """The Python among those words. After ``env``, it may be a bare name for PATH to find."""
        return next((w for w in self.command if _PYTHON.fullmatch(os.path.basename(w))), None)


def parse_shebang(text: str) -> Shebang | None:
    """``None`` if ``text`` does not begin with ``#!``."""
    line = _FIRST_LINE.match(text)
    if line is None:
        return None
    program = next(iter(_WORD.findall(line[1])), "")
    is_shell = os.path.basename(program).removesuffix("\r") in ("sh", "bash")
    if is_shell and (trampoline := _TRAMPOLINE.match(text, line.end())):
        with suppress(ValueError):
            return Shebang(program, tuple(shlex.split(trampoline[1])), True, trampoline.end())
    return Shebang(program, tuple(_WORD.findall(line[1].removesuffix("\r"))), False, line.end())


def shebang_in(head: bytes) -> Shebang | None:
    """The same, from a file's first bytes."""
    return parse_shebang(head.decode(errors="surrogateescape")) if head[:2] == b"#!" else None


def read_shebang(path: str, context: Context) -> Shebang | None:
    """``None`` if the file is no script, or cannot be read."""
    try:
        return shebang_in(context.disk.read_head(path))
    except OSError:
        return None


def python_named_by(script: str, context: Context) -> str | None:
    """The Python that a script names by its absolute path, as an installed command does."""
    shebang = read_shebang(script, context)
    python = shebang.python if shebang else None
    return python if python and os.path.isabs(python) else None
