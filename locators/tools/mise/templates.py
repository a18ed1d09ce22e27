"""The part of mise's templates that can be filled in without running anything.

A template is a program in the Tera language, and may call ``exec``. These are followed:
``config_root``, ``cwd``, ``env.NAME``, ``vars.NAME``, ``get_env(name=…, default=…)``, a quoted
string, and after any of them the filters ``basename``, ``dirname`` and ``default(value=…)``.
"""

import os
import re
from collections.abc import Mapping

from pyroost.locators.common.variables import why_no_value
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.limits import MAX_PATH_LENGTH
from pyroost.locators.model.patterns import lazy_pattern

_EXPRESSION = lazy_pattern(r"\{\{([^{}]*)\}\}")
_STRING = r"""('[^']*'|"[^"]*")"""
_GET_ENV = lazy_pattern(
    rf"get_env\(\s*name\s*=\s*{_STRING}\s*(?:,\s*default\s*=\s*{_STRING}\s*)?\)"
)
_DEFAULT = lazy_pattern(rf"default\(\s*value\s*=\s*{_STRING}\s*\)")
_FILTERS = {"basename": os.path.basename, "dirname": os.path.dirname}
_NEEDS_MISE = "only mise can fill in that template"


class CannotFill(Exception):
    """The message says why."""


def fill(template: str, known: Mapping[str, str | None], context: Context) -> str:
    """``known`` has values by their spelling, as in ``vars.python``; ``None`` for an unknown one.

    A variable that it lacks is the caller's.
    """
    if len(template) > MAX_PATH_LENGTH:
        raise CannotFill("it is longer than any path")
    if re.search(r"\{[{%#]", _EXPRESSION.sub("", template)):
        raise CannotFill(_NEEDS_MISE)
    text = _EXPRESSION.sub(lambda match: _evaluate(match[1], known, context), template)
    if len(text) > MAX_PATH_LENGTH:  # values that each repeat the one before would double
        raise CannotFill("it is longer than any path")
    return text


def _evaluate(expression: str, known: Mapping[str, str | None], context: Context) -> str:
    name, *filters = (part.strip() for part in expression.split("|"))
    default = None
    if call := _GET_ENV.fullmatch(name):
        name, default = f"env.{call[1][1:-1]}", call[2]
    elif filters and (call := _DEFAULT.fullmatch(filters[0])):
        default, filters = call[1], filters[1:]
    value = _value_of(name, known, context)
    if value is None:
        if default is None:
            raise CannotFill(f"{name} is not set")
        value = default[1:-1]
    for each in filters:
        if each not in _FILTERS:
            raise CannotFill(_NEEDS_MISE)
        value = _FILTERS[each](value)
    return value


def _value_of(name: str, known: Mapping[str, str | None], context: Context) -> str | None:
    """``None`` only if it is certain that there is no value."""
    if name in known:
        if known[name] is None:
            raise CannotFill(f"only mise can work out {name}")
        return known[name]
    if re.fullmatch(_STRING, name):
        return name[1:-1]
    if not re.fullmatch(r"(env|vars)\.\w+", name):
        raise CannotFill(_NEEDS_MISE)
    if name.startswith("vars."):
        return None
    variable = name.removeprefix("env.")
    value = context.home if variable == "HOME" else context.variables.get(variable)
    if value is None and not context.has_all_variables:
        raise CannotFill(why_no_value(name, context))
    return value
