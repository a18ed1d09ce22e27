"""``environment.yml``, of which only ``name`` and ``prefix`` matter here.

``conda env export`` puts hundreds of pins between the two, and parsing those would take far longer
than the rest of a search. So a file just as conda wrote it is known by its shape. In any other,
the plain pins are left out, and the parser judges what remains.
"""

import re
from typing import Any

from pyroost.locators.disk.context import Context
from pyroost.locators.disk.formats import lookup_text, read_yaml
from pyroost.locators.disk.parsers import parse_yaml
from pyroost.locators.model.patterns import lazy_pattern

_DEPENDENCIES = lazy_pattern(r"^dependencies:\r?\n(?:[ -].*\n)++", re.MULTILINE)
# Nothing in such a line can open or close anything: no quote, bracket, "#" or final ":".
_PIN = r"\w[\w.=<>!*+,~/ -]*+(?::++[\w/][\w.=<>!*+,~/ -]*+)*+\r?\n"
_RUN_OF_PINS = rf"(?ma)^(( *+- ){_PIN})(?:\2{_PIN})++"
_AS_EXPORTED = lazy_pattern(
    r"name: (?P<name>\w[\w.+-]*+)\r?\n"
    rf"(?:channels:\r?\n(?:  - {_PIN})*+)?+"
    rf"dependencies:\r?\n(?:  - {_PIN})*+"
    rf"(?:  - pip:\r?\n(?P<pip>(?:  ){{2,3}}- ){_PIN}(?:(?P=pip){_PIN})*+)?+"
    r"(?:prefix: (?P<prefix>(?:/|[A-Za-z]:\\)[\w./\\+-]*+)\r?\n)?+\n*+",
    re.ASCII,
)


def name_and_prefix(file: str, context: Context) -> tuple[str | None, str | None]:
    document = read_yaml(file, context, mentioning=("name", "prefix"), parse=parse_without_pins)
    name = lookup_text(document, "name")
    return None if name in ("null", "~") else name, lookup_text(document, "prefix")


def parse_without_pins(text: str) -> Any:
    """Only ``name`` and ``prefix`` are sure to be as the parser alone would give them."""
    if export := _AS_EXPORTED.fullmatch(text):
        return {key: export[key] for key in ("name", "prefix") if export[key]}
    # The first of each run stays, so that the document keeps its shape.
    short = _DEPENDENCIES.sub(lambda block: re.sub(_RUN_OF_PINS, r"\1", block[0]), text)
    try:
        return parse_yaml(short)
    except ValueError:
        return parse_yaml(text)  # so that the error names the right line
