"""Pipenv's settings, and the places that follow from them.

They are all variables, and the project's ``.env`` file overrides the caller's. A project's
environment is its ``.venv``, or ``<folder>-<hash of the manifest's path>`` in ``WORKON_HOME``.
The manifest is a ``Pipfile``, or from Pipenv 2027 a ``pyproject.toml`` where there is none.
"""

import io
import os
import re

from msgspec.structs import replace

from pyroost.locators.common.project_tools import (
    as_boolean,
    as_table,
    cannot_follow,
    path_hash,
    path_setting,
    path_variable,
    tool_table,
)
from pyroost.locators.common.variables import expand_variables
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.formats import Document, lookup, read_toml
from pyroost.locators.disk.limits import MAX_TOML_SIZE
from pyroost.locators.disk.places import find_tool, xdg_data
from pyroost.locators.packages.site_folders import folders_in

INSTALL = "pipenv install"
PIPFILE, PYPROJECT = "Pipfile", "pyproject.toml"
MANIFESTS = (PIPFILE, PYPROJECT)
PIPFILE_LOCK = "Pipfile.lock"
VARIABLES = (
    *("WORKON_HOME", "PIPENV_CUSTOM_VENV_NAME", "PIPENV_PYTHON", "PIPENV_PIPFILE"),
    *("PIPENV_VENV_IN_PROJECT", "PIPENV_NO_VENV_IN_PROJECT", "PIPENV_ACTIVE"),
    *("PIPENV_IGNORE_VIRTUALENVS", "PIPENV_NO_IGNORE_VIRTUALENVS", "PIPENV_SYSTEM"),
    *("PIPENV_DOTENV_LOCATION", "PIPENV_DONT_LOAD_ENV", "PIPENV_MAX_DEPTH", "PIPENV_NO_INHERIT"),
    "PIPENV_VENV_IN_RAM",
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


def manifest(project: str, context: Context) -> str:
    named = named_pipfile(project, context)
    if named and context.disk.real(os.path.dirname(named)) == project:
        return named
    names = context.disk.listing(project)
    is_standard = PYPROJECT in names and PIPFILE not in names
    return os.path.join(project, PYPROJECT if is_standard else PIPFILE)


def has_pyproject(project: str, context: Context) -> bool:
    """Whether that is the manifest, which no Pipenv before 2027 reads."""
    return os.path.basename(manifest(project, context)) == PYPROJECT


def follows_pep_832(project: str, context: Context) -> bool | None:
    """Whether the installed Pipenv is 2026.20 or later. A shim or a wrapper does not tell."""
    if has_pyproject(project, context):
        return True
    if program := find_tool("pipenv", context).executable:
        prefix = os.path.dirname(os.path.dirname(context.disk.real(program)))
        for folder in folders_in(prefix, context):
            for name in context.disk.listing(folder):
                if release := re.fullmatch(r"pipenv-(\d+)\.(\d+)\..*dist-info", name):
                    return (int(release[1]), int(release[2])) >= (2026, 20)
    return None


def is_used_by(project: str, context: Context) -> bool:
    """Pipenv would take nearly any ``pyproject.toml``, so it must have left its mark."""
    if not has_pyproject(project, context):
        return context.disk.is_file(manifest(project, context))
    return tool_table("pipenv", project, context) is not None or has_own_pylock(project, context)


def _options(project: str, context: Context) -> Document:
    if has_pyproject(project, context):
        return tool_table("pipenv", project, context) or {}
    return as_table(lookup(read_toml(manifest(project, context), context), "pipenv"))


def lock_files(project: str, context: Context) -> tuple[str, str]:
    """The names of its lock file in Pipenv's own format, and in the standard one."""
    file = os.path.basename(manifest(project, context))
    own = PIPFILE_LOCK if file == PYPROJECT else f"{file}.lock"
    name = _options(project, context).get("pylock_name")
    if isinstance(name, str) and re.fullmatch(r"[\w-]+", name):
        return own, f"pylock.{name}.toml"
    names = context.disk.listing(project)
    found = [name for name in names if name.startswith("pylock.") and name.endswith(".toml")]
    return own, found[0] if len(found) == 1 else "pylock.toml"


def has_own_pylock(project: str, context: Context) -> bool:
    """Other tools write that format too. It can be large, so it is not parsed."""
    name = lock_files(project, context)[1]
    if name not in context.disk.listing(project):
        return False
    text = context.disk.text(os.path.join(project, name), MAX_TOML_SIZE) or ""
    return re.search(r"""(?m)^created-by *= *["']pipenv\b""", text) is not None


def stem(file: str) -> str:
    """How the names of the central environments for this manifest begin."""
    name = re.sub(r'[ &$`!*@"()\[\]\\\r\n\t]', "_", os.path.basename(os.path.dirname(file)))
    return f"{name[:42]}-{path_hash(file)}"


def central(project: str, context: Context) -> str:
    python = context.variable("PIPENV_PYTHON")
    suffix = "-" + os.path.basename(python) if python else ""
    name = context.variable("PIPENV_CUSTOM_VENV_NAME") or stem(manifest(project, context)) + suffix
    return os.path.join(home(project, context), name)


def in_project(project: str, context: Context) -> bool | None:
    """``None`` leaves it to whichever of the two places has an environment."""
    asked = flag("VENV_IN_PROJECT", context)
    if isinstance(asked, bool):
        return asked
    setting = _options(project, context).get("venv_in_project")
    if setting is not None:
        return bool(setting)
    # A word such as "enabled" makes no .venv, but it does put one that is there first.
    return True if asked and context.disk.is_folder(os.path.join(project, ".venv")) else None
