"""tox.

Environments are ``<work_dir>/<name>``, by default in the project's ``.tox``. Each holds
``.tox-info.json`` (tox 3: ``.tox-config1``), so it is known wherever it lies.
"""

import os
import re
from collections.abc import Iterator, Mapping

from pyroost.locators.common.project_tools import as_path, tool_table
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.formats import lookup, lookup_text, read_ini, read_json, read_toml
from pyroost.locators.disk.places import find_tool, user_config
from pyroost.locators.layouts.locator import (
    ChoiceRules,
    Claim,
    Discovery,
    Layout,
    Locator,
    ProjectRules,
    Upkeep,
)

_INFO = ".tox-info.json"
_USUAL = os.sep + ".tox"
_SETTINGS_FILES = ("tox.ini", "tox.toml", "setup.cfg", "pyproject.toml")
_KEYS = ("work_dir", "toxworkdir")
_PLACEHOLDER = re.compile(r"\{(?:(tox_root|toxinidir)|(homedir|env:HOME)|/)\}")


def _is_marked(names: Mapping[str, object]) -> bool:
    return _INFO in names or ".tox-config1" in names


def _environments_in(folder: str | None, context: Context) -> list[str]:
    children = context.disk.children(folder) if folder else []
    return [child for child in children if _is_marked(context.disk.listing(child))]


def _ini_work_dir(file: str, section: str, context: Context) -> str | None:
    document = read_ini(file, context, mentioning=_KEYS)
    for key in _KEYS:
        if value := lookup_text(document, section, key):
            return value.partition(" #")[0].strip()  # tox, unlike configparser, allows a comment
    return None


def _users_work_dir(context: Context) -> str | None:
    folder = os.path.join(user_config(context), *["tox"] * (2 if context.windows else 1))
    file = context.variable_path("TOX_USER_CONFIG_FILE") or os.path.join(folder, "config.ini")
    return context.variable("TOX_WORK_DIR") or _ini_work_dir(file, "tox", context)


def _projects_work_dirs(project: str, context: Context) -> Iterator[object]:
    names = context.disk.listing(project)
    for name, section in (("tox.ini", "tox"), ("setup.cfg", "tox:tox")):
        if name in names:
            yield _ini_work_dir(os.path.join(project, name), section, context)
    tables = [tool_table("tox", project, context)]
    if "tox.toml" in names:
        tables.append(read_toml(os.path.join(project, "tox.toml"), context))
    yield from (lookup(table, key) for table in tables if table for key in _KEYS)


def find(context: Context) -> list[str]:
    """One work folder for every project holds environments that belong to none."""
    folder = as_path(_users_work_dir(context), None, context)
    nested = folder and folder + _USUAL
    return _environments_in(folder, context) + _environments_in(nested, context)


def claim(layout: Layout, context: Context) -> Claim | None:
    usual = layout.parent.endswith(_USUAL)
    if not (usual or _is_marked(layout.names)):
        return None
    if usual:
        name, project = layout.folder_name, os.path.dirname(layout.parent)
    else:
        info = read_json(os.path.join(layout.prefix, _INFO), context)
        name, project = lookup_text(info, "ToxEnv", "name") or layout.folder_name, layout.parent
    configured = any(context.disk.is_file(os.path.join(project, n)) for n in _SETTINGS_FILES)
    return Claim("tox", find_tool("tox", context), name, project if configured else None)


def owned(project: str, context: Context) -> Iterator[str]:
    def fill(match: re.Match[str]) -> str:
        return project if match[1] else context.home if match[2] else os.sep

    if ".tox" in context.disk.listing(project):
        yield from context.disk.children(project + _USUAL)
    chosen = list(_projects_work_dirs(project, context))
    users = context.cached(_users_work_dir)
    if users and context.expand(users) is None:
        chosen.append(users)
    for text in chosen:
        if isinstance(text, str):
            folder = as_path(_PLACEHOLDER.sub(fill, text), project, context)
            yield from _environments_in(folder, context)


LOCATOR = Locator(
    manager="tox",
    kinds={"tox": "Venv"},
    variables=("TOX_WORK_DIR", "TOX_USER_CONFIG_FILE"),
    discovery=Discovery(find=find, styles=("venv",), claim=claim),
    projects=ProjectRules(
        markers=_SETTINGS_FILES, owned=owned, project_files=("tox.ini", "tox.toml")
    ),
    choice=ChoiceRules(one_per_task=True),
    upkeep=Upkeep(create="tox"),
)
