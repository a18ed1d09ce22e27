"""nox.

Environments are ``<envdir>/<session>``, by default in the project's ``.nox``, and have no marker.
A noxfile is never run, so ``nox.options.envdir`` counts only when it is a plain string.
"""

import os
import re
from itertools import islice

from pyroost.locators.common.project_tools import as_path
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.places import find_tool, upwards
from pyroost.locators.layouts.locator import (
    ChoiceRules,
    Claim,
    Discovery,
    Layout,
    Locator,
    ProjectRules,
    Upkeep,
)

_USUAL = os.sep + ".nox"
_ENVDIR = re.compile(r"""^(?:nox\.)?options\.envdir *= *(["'])([^"'\n]+)\1\s*(?:#|$)""", re.M)
_MAX_NESTING = 4


def _chosen_folder(project: str, context: Context) -> str | None:
    match = _ENVDIR.search(context.disk.text(os.path.join(project, "noxfile.py")) or "")
    folder = as_path(match[2], project, context) if match else None
    return context.disk.real(folder) if folder else None


def _project_that_chose(folder: str, context: Context) -> str | None:
    nearby = islice(upwards(folder), _MAX_NESTING)
    return next((each for each in nearby if _chosen_folder(each, context) == folder), None)


def claim(layout: Layout, context: Context) -> Claim | None:
    project = None
    if layout.parent.endswith(_USUAL):
        above = os.path.dirname(layout.parent)
        project = None if above == context.disk.real(context.home) else above
    # nox tags its folder as a cache, which spares other environments the search.
    elif "CACHEDIR.TAG" in context.disk.listing(layout.parent):
        project = context.cached(_project_that_chose, layout.parent)
        if project is None:
            return None
    else:
        return None
    return Claim("nox", find_tool("nox", context), layout.folder_name, project)


def owned(project: str, context: Context) -> list[str]:
    folders = (project + _USUAL, _chosen_folder(project, context))
    return [child for folder in folders if folder for child in context.disk.children(folder)]


LOCATOR = Locator(
    manager="nox",
    kinds={"nox": "Venv"},
    discovery=Discovery(styles=("venv",), claim=claim),
    projects=ProjectRules(markers=("noxfile.py",), owned=owned, project_files=("noxfile.py",)),
    choice=ChoiceRules(one_per_task=True),
    upkeep=Upkeep(create="nox"),
)
