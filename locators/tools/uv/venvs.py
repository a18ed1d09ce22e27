"""Any virtual environment whose ``pyvenv.cfg`` has the key ``uv``, and that no other tool claims.

Other tools have uv make their environments, so this comes after them in the registry. In a
project that uses several tools uv comes first, which is why ``projects`` is a locator apart.
"""

import os

from pyroost.locators.disk.context import Context
from pyroost.locators.layouts.locator import Claim, Discovery, Layout, Locator, ProjectRules, Upkeep
from pyroost.locators.layouts.projects import DOT_VENV
from pyroost.locators.tools.uv.settings import uv_tool


def claim(layout: Layout, context: Context) -> Claim | None:
    if "uv" not in layout.config:
        return None
    locked = layout.folder_name == DOT_VENV and "uv.lock" in context.disk.listing(layout.parent)
    return Claim("uv", uv_tool(context), project=layout.parent if locked else None)


LOCATOR = Locator(
    manager="uv",
    kinds={"uv": "Uv"},
    discovery=Discovery(styles=("venv",), claim=claim),
    projects=ProjectRules(lies_anywhere=True, named_after_project=os.path.basename),
    upkeep=Upkeep(create="uv sync"),
)
