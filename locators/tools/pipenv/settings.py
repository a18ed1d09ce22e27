"""Pipenv's settings, and the places that follow from them.

They are all variables, and the project's ``.env`` file overrides the caller's. A project's
environment is its ``.venv``, or ``<folder>-<hash of the Pipfile's path>`` in ``WORKON_HOME``.
"""

import io
import os
import re

from msgspec.structs import replace

from pyroost.locators.common.project_tools import (
    as_boolean,
    cannot_follow,
    path_hash,
    path_setting,
    path_variable,
)
from pyroost.locators.common.variables import expand_variables
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.formats import lookup, read_toml
from pyroost.locators.disk.places import xdg_data

INSTALL = "pipenv install"
VARIABLES = (
    *("WORKON_HOME", "PIPENV_CUSTOM_VENV_NAME", "PIPENV_PYTHON", "PIPENV_PIPFILE"),
    *("PIPENV_VENV_IN_PROJECT", "PIPENV_NO_VENV_IN_PROJECT", "PIPENV_ACTIVE"),
    *("PIPENV_IGNORE_VIRTUALENVS", "PIPENV_NO_IGNORE_VIRTUALENVS", "PIPENV_SYSTEM"),
    *("PIPENV_DOTENV_LOCATION", "PIPENV_DONT_LOAD_ENV", "PIPENV_MAX_DEPTH", "PIPENV_NO_INHERIT"),
)
_FROM_DOT_ENV = (*VARIABLES, "XDG_DATA_HOME", "VIRTUAL_ENV")
_MAX_VALUE_LENGTH = 32 * 1024


def flag(name: str, context: Context) -> bool | str | None:
    """``PIPENV_<name>``, or the opposite of ``PIPENV_NO_<name>``. Any other word stays a word."""
    for variable, is_opposite in ((f"PIPENV_{name}", False), (f"PIPENV_NO_{name}", True)):
        if variable in context.variables:
            meaning = as_boolean(context.variables[variable])
            return context.variables[variable] if meaning is None else meaning != is_opposite
    return None


def dot_env(project: str, context: Context) -> str | None:
    """The file that Pipenv would load."""
    if flag("DONT_LOAD_ENV", context):
        return None
    named = path_variable("PIPENV_DOTENV_LOCATION", project, context)
    file = named or os.path.join(project, ".env")
    return file if context.disk.is_file(file) else None


def with_dot_env(project: str, context: Context) -> Context:
    """The caller, as Pipenv sees it once it has loaded that file."""
    file = dot_env(project, context)
    text = (context.disk.text(file) if file else None) or ""
    if not any(name in text for name in _FROM_DOT_ENV):
        return context
    from dotenv.parser import parse_stream
    from dotenv.variables import parse_variables

    known: dict[str, str] = {"HOME": context.home, **context.variables}
    for binding in parse_stream(io.StringIO(text)):
        if binding.error:
            cannot_follow(f"line {binding.original.line} of {file}", "it is malformed", context)
        if binding.key is None or binding.value is None:
            continue
        atoms = list(parse_variables(binding.value))
        # Each line may refer to the one before several times, and so grow without end.
        pieces = [atom.resolve(known) for atom in atoms]
        if sum(map(len, pieces)) > _MAX_VALUE_LENGTH:
            cannot_follow(f"{binding.key} in {file}", "its value is too long", context)
            continue
        names = [getattr(atom, "name", None) for atom in atoms]
        unknown = [name for name in names if name and name not in known]
        if unknown and binding.key in _FROM_DOT_ENV:
            cannot_follow(f"{binding.key} in {file}", f"${unknown[0]} is not known", context)
        known[binding.key] = "".join(pieces)
    loaded = {name: known[name] for name in _FROM_DOT_ENV if name in known}
    return replace(context, variables=context.variables | loaded)


def default_home(context: Context) -> str:
    if context.windows:
        return context.in_home(".virtualenvs")
    return os.path.join(xdg_data(context), "virtualenvs")


def home(project: str | None, context: Context) -> str:
    written = context.variable("WORKON_HOME") or ""
    chosen = expand_variables(written, "WORKON_HOME", context) or written  # as Pipenv leaves it
    return path_setting("WORKON_HOME", chosen, project, context) or default_home(context)


def named_pipfile(project: str, context: Context) -> str | None:
    return path_variable("PIPENV_PIPFILE", project, context)


def pipfile(project: str, context: Context) -> str:
    named = named_pipfile(project, context)
    if named and context.disk.real(os.path.dirname(named)) == project:
        return named
    return os.path.join(project, "Pipfile")


def stem(project: str, context: Context) -> str:
    """How the names of the project's central environments begin."""
    file = pipfile(project, context)
    name = re.sub(r'[ &$`!*@"()\[\]\\\r\n\t]', "_", os.path.basename(os.path.dirname(file)))
    return f"{name[:42]}-{path_hash(file)}"


def central(project: str, context: Context) -> str:
    python = context.variable("PIPENV_PYTHON")
    suffix = "-" + os.path.basename(python) if python else ""
    name = context.variable("PIPENV_CUSTOM_VENV_NAME") or stem(project, context) + suffix
    return os.path.join(home(project, context), name)


def in_project(project: str, context: Context) -> bool | None:
    """``None`` leaves it to whichever of the two places has an environment."""
    asked = flag("VENV_IN_PROJECT", context)
    if isinstance(asked, bool):
        return asked
    setting = lookup(read_toml(pipfile(project, context), context), "pipenv", "venv_in_project")
    if setting is not None:
        return bool(setting)
    # A word such as "enabled" makes no .venv, but it does put one that is there first.
    return True if asked and context.disk.is_folder(os.path.join(project, ".venv")) else None
