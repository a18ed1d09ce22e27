"""PDM's settings, and the places that follow from them.

A project's environments are the first of its ``.venv``, ``venv`` and ``env``, and
``<folder>-<MD5 of its path>-<name>`` in ``venv.location``. Only the user's and the site's
``config.toml`` can move PDM's folders.
"""

import os

from pyroost.locators.common.project_tools import (
    is_member,
    named_like,
    path_hash,
    path_setting,
    path_variable,
    tool_table,
)
from pyroost.locators.disk import places
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.formats import lookup, read_toml

IN_PROJECT = (".venv", "venv", "env")
SELECTION = ".pdm-python"
INSTALL = "pdm install"
VARIABLES = (
    *("PDM_CONFIG_FILE", "PDM_PROJECT", "PDM_USE_VENV", "XDG_CONFIG_DIRS"),
    *("PDM_PYTHON", "PDM_PYTHON_VERSION", "PDM_USE_PYTHON_VERSION", "CONDA_DEFAULT_ENV"),
    *("PDM_IGNORE_SAVED_PYTHON", "PDM_IGNORE_ACTIVE_VENV", "PDM_VENV_IN_PROJECT"),
)


def is_true(value: object) -> bool:
    """As PDM reads a flag. Even ``off`` is true."""
    return bool(value) and str(value).lower() not in ("false", "no", "0")


def uses(what: str, project: str, context: Context) -> bool:
    """``python.use_<what>``. Each of these is on unless it is turned off."""
    value: object = context.variables.get(f"PDM_USE_{what.upper()}")
    if value is None:
        files = [os.path.join(project, name) for name in (".pdm.toml", "pdm.toml")]
        value = _setting("python", f"use_{what}", context, *files)
    return value is None or is_true(value)


def central_folders(context: Context) -> list[str]:
    return _folders("venv", "location", "venvs", context)


def python_folders(context: Context) -> list[str]:
    return _folders("python", "install_root", "python", context)


def central_environments(project: str, context: Context) -> list[str]:
    folder = context.disk.shared(central_folders, context=context)[0]
    if not context.disk.listing(folder):
        return []
    return named_like(stem(project), folder, context)


def stem(project: str) -> str:
    """How the names of the project's central environments begin."""
    return f"{os.path.basename(project)}-{path_hash(project.replace(os.sep, '/'), 'md5')}-"


def in_project(project: str, context: Context) -> bool:
    """Whether a new environment is the project's ``.venv``."""
    value: object = context.variables.get("PDM_VENV_IN_PROJECT")
    if value is None:
        value = _setting("venv", "in_project", context, os.path.join(project, "pdm.toml"))
    return value is None or is_true(value)


def workspace_root(project: str, context: Context) -> str | None:
    """Unlike uv, PDM tries every project above a member."""
    if "pyproject.toml" in context.disk.listing(project):
        for root in places.upwards(os.path.dirname(project)):
            if context.disk.is_file(os.path.join(root, "pyproject.toml")):
                members = lookup(tool_table("pdm", root, context), "workspace", "members")
                if is_member(project, root, members):
                    return root
    return None


def _own_folder(parent: str, context: Context) -> str:
    return os.path.join(parent, "pdm", "pdm") if context.windows else os.path.join(parent, "pdm")


def _site_folder(context: Context) -> str:
    if context.windows:
        return places.program_data(context)
    moved = (context.variable("XDG_CONFIG_DIRS") or "").split(":")[0]
    usual = "/Library/Application Support" if context.macos else "/etc/xdg"
    return context.expand(moved) or context.root + usual


def _setting(section: str, key: str, context: Context, *project_files: str) -> object:
    site = _site_folder(context)
    user, system = (
        os.path.join(_own_folder(parent, context), "config.toml")
        for parent in (places.user_config(context), site)
    )
    user = path_variable("PDM_CONFIG_FILE", None, context) or user
    for file in (*project_files, user, system):
        value = lookup(read_toml(file, context), section, key)
        if value is not None:
            return value
    return None


def _folders(section: str, key: str, name: str, context: Context) -> list[str]:
    """The folder in use, then the default one, which may hold what was made earlier."""
    default = os.path.join(_own_folder(places.user_data(context), context), name)
    value = _setting(section, key, context)
    chosen = path_setting(f"PDM's {section}.{key}", value, None, context)
    return [context.disk.real(folder) for folder in (chosen, default) if folder]
