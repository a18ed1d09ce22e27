"""TOML, YAML and INI, refused before they can take minutes or gigabytes.

Each raises ``ValueError`` with the cause, or ``RecursionError``.
"""

import io
import re
import tomllib
from functools import cache
from typing import Any

from pyroost.locators.disk.limits import MAX_NESTING, MAX_TOML_SIZE, MAX_YAML_ALIASES, larger_than
from pyroost.locators.model.patterns import lazy_pattern

_KEY_PART = r"""[ \t]*(?:[\w-]+|"[^"\\\n]*(?:\\.[^"\\\n]*)*"|'[^'\n]*')[ \t]*"""
# It starts at a dot, so that a long word is not searched again from each of its letters.
_LONG_KEY = lazy_pattern(rf"\.(?:{_KEY_PART}\.){{{MAX_NESTING - 1}}}", re.ASCII)


def parse_toml(text: str) -> dict[str, Any]:
    if len(text) > MAX_TOML_SIZE:
        raise ValueError(larger_than(MAX_TOML_SIZE))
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
    import configparser

    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read_file(io.StringIO(text, newline=None))
    except configparser.Error as error:
        raise ValueError(" ".join(str(error).split())[:200]) from None
    return {name: dict(parser[name]) for name in parser.sections()}
