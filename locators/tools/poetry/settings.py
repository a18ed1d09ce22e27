"""Poetry's settings, and the names and places that follow from them.

A setting comes from a ``POETRY_*`` variable, else the project's ``poetry.toml``, else the user's
``config.toml``. A project's environments are its ``.venv``, and ``<name>-<hash of its
path>-py<X.Y>`` in the folder ``virtualenvs.path``. Nothing in those points back at the project.
"""

import ntpath
import os
import re

from pyroost.locators.common.project_tools import (
    cannot_follow,
    canonical_name,
    named_like,
    path_hash,
    path_setting,
    path_variable,
    project_name,
    tool_table,
)
from pyroost.locators.disk import places
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.formats import lookup, lookup_text, read_toml
from pyroost.locators.model.record import Tool

INSTALL = "poetry install"
VARIABLES = (
    *("POETRY_HOME", "POETRY_CONFIG_DIR", "POETRY_CACHE_DIR", "POETRY_DATA_DIR"),
    *("POETRY_VIRTUALENVS_*", "POETRY_PYTHON_INSTALLATION_DIR", "CONDA_DEFAULT_ENV"),
)


def poetry_tool(context: Context) -> Tool:
    return places.find_tool("poetry", context, os.path.join(_default_data(context), "bin"))


def flag(key: str, project: str, context: Context) -> bool | None:
    """A variable is true only as ``true`` or ``1``. Even ``yes`` is false."""
    value = context.variables.get(_variable(key))
    if value is not None:
        return value.lower() in ("true", "1")
    setting = _setting(key, project, context)
    return None if setting is None else bool(setting)


def in_project(project: str, context: Context) -> bool | None:
    return flag("virtualenvs.in-project", project, context)


def central_folder(project: str | None, context: Context) -> str | None:
    return _folder("virtualenvs.path", "{cache-dir}/virtualenvs", project, context)


def central_folders(context: Context) -> frozenset[str]:
    """The one in use, and the default one, which may hold what was made earlier."""
    default = os.path.join(_default_cache(context), "virtualenvs")
    return places.real_folders((central_folder(None, context), default), context)


def python_folders(context: Context) -> frozenset[str]:
    folder = _folder("python.installation-dir", "{data-dir}/python", None, context)
    return places.real_folders([folder], context)


def stem(project: str, context: Context) -> str:
    """How the names of the project's central environments begin."""
    name = project_name(project, context)
    name = name or lookup_text(tool_table("poetry", project, context), "name")
    name = re.sub(r'[ $`!*@"\\\r\n\t]', "_", canonical_name(name or "non-package-mode"))
    return f"{name[:42]}-{path_hash(ntpath.normcase(project) if context.windows else project)}"


def central_environments(project: str, context: Context) -> list[str]:
    if context.start or "poetry.toml" in context.disk.listing(project):
        folder = central_folder(project, context)
    else:
        folder = context.disk.shared(central_folder, None, context=context)
        folder = folder or central_folder(project, context)
    if not (folder and context.disk.listing(folder)):
        return []
    return named_like(stem(project, context) + "-py", folder, context)


def _variable(key: str) -> str:
    return "POETRY_" + key.upper().replace(".", "_").replace("-", "_")


def _setting(key: str, project: str | None, context: Context) -> object:
    if value := context.variable(_variable(key)):
        return value
    folder = path_variable("POETRY_CONFIG_DIR", project, context)
    folder = folder or os.path.join(_roaming_or(places.user_config(context), context), "pypoetry")
    files = [os.path.join(project, "poetry.toml")] if project else []
    for file in (*files, os.path.join(folder, "config.toml")):
        setting = lookup(read_toml(file, context), *key.split("."))
        if setting is not None:
            return setting
    return None


def _roaming_or(folder: str, context: Context) -> str:
    return places.roaming_app_data(context) if context.windows else folder


def _default_cache(context: Context) -> str:
    folder = os.path.join(places.user_cache(context), "pypoetry")
    return os.path.join(folder, "Cache") if context.windows else folder


def _default_data(context: Context) -> str:
    parent = _roaming_or(places.user_data(context), context)
    return context.variable_path("POETRY_HOME") or os.path.join(parent, "pypoetry")


def _folder(key: str, default: str, project: str | None, context: Context) -> str | None:
    """A folder's setting, which may refer to ``{cache-dir}`` or ``{data-dir}``."""
    value = _setting(key, project, context) or default
    if isinstance(value, str):
        for name, usual in (("cache-dir", _default_cache), ("data-dir", _default_data)):
            if f"{{{name}}}" in value:
                folder = _setting(name, project, context) or usual(context)
                value = value.replace(f"{{{name}}}", str(folder))
        if "{" in value and (other := re.search(r"\{[a-z-]+\.[a-z.-]+\}", value)):
            cannot_follow(f"Poetry's {key}", f"it refers to {other[0]}", context)
            return None
    return path_setting(f"Poetry's {key}", value, project, context)
