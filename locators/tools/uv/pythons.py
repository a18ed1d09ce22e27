"""The Pythons of ``uv python install``, in folders such as ``cpython-3.12.1-linux-x86_64-gnu``."""

import os
import re
from collections.abc import Iterator

from pyroost.locators.common.belongings import removing_links_in, removing_version
from pyroost.locators.common.project_tools import folders_in
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.places import xdg_data
from pyroost.locators.layouts.locator import (
    ChoiceRules,
    Claim,
    Discovery,
    Layout,
    Locator,
    Preference,
    Upkeep,
)
from pyroost.locators.model.plan import Plan
from pyroost.locators.model.versions import pep440
from pyroost.locators.tools.uv import requests
from pyroost.locators.tools.uv.settings import REQUEST_VARIABLES, state_folders, uv_tool

# `--install-dir` can put one anywhere, so the name decides.
_KEY = re.compile(r"(?:cpython|pypy|graalpy)-(\d+\.\d+[\w.+]*)-(?:linux|macos|windows)-\w+-\w+")
_BIN_VARIABLES = ("UV_PYTHON_BIN_DIR", "XDG_BIN_HOME")


def find(context: Context) -> Iterator[str]:
    return folders_in(state_folders("python", "UV_PYTHON_INSTALL_DIR", context), context)


def claim(layout: Layout, context: Context) -> Claim | None:
    key = _KEY.fullmatch(layout.folder_name)
    return Claim("uv-python", uv_tool(context), version=pep440(key[1])) if key else None


def prefer(folder: str, context: Context) -> Preference | None:
    """For someone who runs Python with uv, a version file means what it means to uv."""
    return default(context) if requests.version_file(folder, context) else None


def default(context: Context) -> Preference | None:
    if context.start is None or not requests.is_in_charge(context):
        return None
    return requests.find_installation(context.start, context)


def plan_removal(plan: Plan, context: Context) -> Plan:
    """uv links the programs folder to the Python, by way of a link for its series."""
    folders = [*map(context.variable_path, _BIN_VARIABLES), context.in_home(".local", "bin")]
    folders.append(os.path.join(os.path.dirname(xdg_data(context)), "bin"))
    plan = removing_links_in(plan, [folder for folder in folders if folder], context)
    return removing_version(plan, context)


LOCATOR = Locator(
    manager="uv",
    kinds={"uv-python": "Uv"},
    variables=("UV_PYTHON_INSTALL_DIR", "CONDA_DEFAULT_ENV", *_BIN_VARIABLES, *REQUEST_VARIABLES),
    discovery=Discovery(find=find, styles=("base",), claim=claim),
    choice=ChoiceRules(role="version", prefer=prefer, default=default),
    upkeep=Upkeep(plan_removal=plan_removal),
)
