"""Write a user's text so that it stays text: in a message, or as one word of a shell's language.

Control characters become escapes, so the result is on one line and safe in a terminal.
"""

import os
import re
from collections.abc import Callable, Sequence
from itertools import groupby

POSIX_SUFFIXES = (".sh", ".bash")


def literal(text: str) -> str:
    """``text`` on one line, with nothing in it that a terminal would act on."""
    return text if text.isprintable() else "".join(map(_visible, text))


def first_few(texts: Sequence[str], most: int) -> str:
    """List at most ``most`` of these for a message, and count the rest."""
    more = [f"and {len(texts) - most} more"] if len(texts) > most else []
    return ", ".join([*texts[:most], *more])


def quote_posix(text: str) -> str:
    """One word for bash or zsh."""
    return _quote(
        text,
        lambda run: "'" + run.replace("'", "'\\''") + "'",
        lambda data: "$'" + "".join(f"\\x{byte:02x}" for byte in data) + "'",
    )


def shell_word(text: str | None) -> str:
    """Quoted for pasting into a POSIX shell, unless it needs no quotes."""
    text = text or ""
    return text if text and all(c.isalnum() or c in "/._-" for c in text) else quote_posix(text)


def quote_fish(text: str) -> str:
    """One word for fish."""
    return _quote(
        text,
        lambda run: "'" + re.sub(r"['\\]", r"\\\g<0>", run) + "'",
        lambda data: "".join(f"\\X{byte:02x}" for byte in data),
    )


def quote_powershell(text: str) -> str:
    """One word for PowerShell. Raises ``ValueError`` for a name that is not UTF-8.

    It is all ASCII: PowerShell takes curly quotes for quotes, and may misread a pipe's encoding.
    """
    try:
        data = text.encode("utf-16-be", "surrogatepass" if os.name == "nt" else "strict")
    except UnicodeEncodeError:
        raise ValueError(f"PowerShell cannot hold {text}, which is not UTF-8") from None
    units = "".join(chr(int.from_bytes(data[i : i + 2])) for i in range(0, len(data), 2))
    inner = re.sub(r"[^ -~]", lambda match: f"'+[char]{ord(match[0])}+'", units.replace("'", "''"))
    return f"('{inner}')" if "+[char]" in inner else f"'{inner}'"


def posix_expression(name: str, value: str) -> str:
    """The statement that pixi makes of a value with a ``$`` in it."""
    return f'export {name}="' + value.replace('"', '\\"') + '"'


def is_variable_name(name: str) -> bool:
    """Whether every shell can set a variable of this name."""
    return name.isascii() and name.isidentifier()


def _quote(text: str, plain: Callable[[str], str], escaped: Callable[[bytes], str]) -> str:
    if text.isprintable():
        return plain(text)
    runs = ((printable, "".join(run)) for printable, run in groupby(text, str.isprintable))
    return "".join(plain(run) if fine else escaped(os.fsencode(run)) for fine, run in runs)


def _visible(character: str) -> str:
    if character.isprintable():
        return character
    if "\udc80" <= character <= "\udcff":  # a byte that is not UTF-8
        return f"\\x{ord(character) - 0xDC00:02x}"
    return ascii(character)[1:-1]
