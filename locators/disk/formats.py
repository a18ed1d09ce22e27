"""The file formats that several tools share: TOML, JSON, YAML, INI and plain lines.

Each ``read_*`` names a file that is malformed or past its limit in a warning, and reads it as
empty: it must not hide environments. Each ``parse_*`` refuses text before it can take minutes or
gigabytes, and raises ``ValueError`` with the cause, or ``RecursionError``.
"""

import configparser
import io
import json
import re
import tomllib
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from pyroost.locators.disk.context import Context
from pyroost.locators.disk.reader import Reader
from pyroost.locators.disk.syscalls import (
    MAX_FILE_SIZE,
    MAX_LINES_SIZE,
    MAX_NESTING,
    MAX_TOML_SIZE,
    MAX_YAML_ALIASES,
    MAX_YAML_SIZE,
    larger_than,
)

_KEY_PART = r"""[ \t]*(?:[\w-]+|"[^"\\\n]*(?:\\.[^"\\\n]*)*"|'[^'\n]*')[ \t]*"""
# It starts at a dot, so that a long word is not searched again from each of its letters.
_LONG_KEY = re.compile(rf"\.(?:{_KEY_PART}\.){{{MAX_NESTING - 1}}}", re.ASCII)

Document = Mapping[str, Any]


def read_toml(path: str, context: Context) -> Document:
    """The file's top-level table. Empty if it is missing, or malformed, which leaves a notice."""
    return context.disk.memo.once(_read_document, path, parse_toml, MAX_TOML_SIZE, context.disk)


def read_json(path: str, context: Context) -> Document:
    """The file's top-level object. Empty if it has none, or is malformed, which leaves a notice."""
    return context.disk.memo.once(_read_document, path, json.loads, MAX_FILE_SIZE, context.disk)


def read_yaml(
    path: str,
    context: Context,
    *,
    mentioning: tuple[str, ...],
    parse: Callable[[str], Any] | None = None,
) -> Document:
    """Read a YAML file, unless it mentions none of these keys: the parser is slow."""
    text = context.disk.text(path, MAX_YAML_SIZE) or ""
    if not any(key in text for key in mentioning):
        return {}
    return context.disk.memo.once(
        _read_document, path, parse or parse_yaml, MAX_YAML_SIZE, context.disk
    )


def read_ini(path: str, context: Context, *, mentioning: tuple[str, ...]) -> Document:
    """Read an INI file, unless it mentions none of these keys."""
    text = (context.disk.text(path, MAX_LINES_SIZE) or "").lower()
    if not any(key in text for key in mentioning):
        return {}
    return context.disk.memo.once(_read_document, path, parse_ini, MAX_LINES_SIZE, context.disk)


def read_lines(path: str, context: Context, limit: int = MAX_LINES_SIZE) -> list[str]:
    """A file's stripped lines, without blank ones and ``#`` comments."""
    text = (context.disk.text(path, limit) or "").replace("\r", "\n")
    lines = (line.strip() for line in text.split("\n"))
    return [line for line in lines if line and not line.startswith("#")]


def lookup(document: object, *keys: str) -> Any:
    """``document[key][key]…``, or ``None`` if the document has some other shape."""
    for key in keys:
        if not isinstance(document, Mapping):
            return None
        document = document.get(key)
    return document


def lookup_text(document: object, *keys: str) -> str | None:
    """The string under these nested keys. ``None`` if it is missing, empty or not a string."""
    value = lookup(document, *keys)
    return value if isinstance(value, str) and value else None


def _read_document(path: str, parse: Callable[[str], Any], limit: int, disk: Reader) -> Document:
    text = disk.text(path, limit)
    if not text:
        return {}
    try:
        document = parse(text)
    except (ValueError, RecursionError) as error:
        disk.notes.notice("malformed", f"ignored {path}: {error}", path)
        return {}
    return document if isinstance(document, dict) else {}


def parse_toml(text: str, limit: int = MAX_TOML_SIZE) -> dict[str, Any]:
    """Parse TOML. Raises ``ValueError`` if it is malformed, too long, or has too deep a key."""
    if len(text) > limit:
        raise ValueError(larger_than(limit))
    if text.count(".") >= MAX_NESTING and (long_key := _LONG_KEY.search(text)):
        line = text.count("\n", 0, long_key.start()) + 1
        raise ValueError(f"a key has more than {MAX_NESTING} parts (at line {line}, column 1)")
    return tomllib.loads(text)


def parse_yaml(text: str) -> Any:
    """It builds only strings, lists and mappings, so 3.10 stays ``"3.10"``."""
    import yaml

    try:
        return yaml.load(text, Loader=_bounded_loader())
    except yaml.YAMLError as error:
        raise ValueError(" ".join(str(error).split())) from None


@cache
def _bounded_loader() -> Any:
    import yaml  # slow, and most scans never need it

    class BoundedLoader(yaml.BaseLoader):
        """Refuses a document that nests too deeply or has too many aliases."""

        depth = 0
        aliases = 0

        def compose_node(self, parent: Any, index: Any) -> Any:
            self.depth += 1
            self.aliases += self.check_event(yaml.AliasEvent)
            if self.depth > MAX_NESTING:
                raise ValueError(f"nested more than {MAX_NESTING} levels deep")
            if self.aliases > MAX_YAML_ALIASES:
                raise ValueError(f"more than {MAX_YAML_ALIASES} aliases")
            node = super().compose_node(parent, index)
            self.depth -= 1
            return node

    return BoundedLoader


def parse_ini(text: str) -> dict[str, dict[str, str]]:
    """Each section's keys, in lower case. A ``%`` is only text."""
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read_file(io.StringIO(text, newline=None))
    except configparser.Error as error:
        raise ValueError(" ".join(str(error).split())[:200]) from None
    return {name: dict(parser[name]) for name in parser.sections()}
