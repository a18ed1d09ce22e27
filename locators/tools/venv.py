"""venv, virtualenv and virtualenvwrapper: any virtual environment that no other tool claims.

virtualenvwrapper keeps ``WORKON_HOME/<name>``, by default under ``~/.virtualenvs``
(virtualenvwrapper-win: ``~/Envs``). A linked environment holds its project's path in
``.project``, a name that ``VIRTUALENVWRAPPER_PROJECT_FILENAME`` changes.
"""

import os
from collections.abc import Iterator

from msgspec.structs import replace

from pyroost.locators.common.pip_cache import pip_cache
from pyroost.locators.common.project_tools import supports
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.formats import read_lines
from pyroost.locators.disk.places import real_folders, xdg_data
from pyroost.locators.layouts.locator import (
    ChoiceRules,
    Claim,
    Discovery,
    Layout,
    Locator,
    ProjectRules,
    Recipe,
    SyncRequest,
    Upkeep,
)
from pyroost.locators.layouts.projects import DOT_VENV
from pyroost.locators.model.cache import ToolCache
from pyroost.locators.model.notices import BadInput
from pyroost.locators.model.record import Tool
from pyroost.locators.packages.reinstall import lacks_ensurepip

_VENV = Claim("venv", Tool("venv"))
_VIRTUALENV = Claim("virtualenv", Tool("virtualenv"))
_HABITUAL_FOLDERS = (".virtualenvs", ".venvs", "venvs", "envs", "Envs", ".envs")


def _wrapper_homes(context: Context) -> frozenset[str]:
    # The wrapper takes a relative WORKON_HOME to be under home.
    chosen = context.variable("WORKON_HOME")
    defaults = (".virtualenvs", "Envs") if context.windows else (".virtualenvs",)
    homes = [context.expand(home, context.home) for home in (*defaults, chosen) if home]
    return real_folders(homes, context)


def usual_folders(context: Context) -> list[str]:
    """Where people keep environments that they call by name."""
    habitual = [*map(context.in_home, _HABITUAL_FOLDERS), xdg_data(context) + "/virtualenvs"]
    return [*sorted(_wrapper_homes(context)), *habitual]


def find(context: Context) -> Iterator[str]:
    if active := context.variable_path("VIRTUAL_ENV"):
        yield active
    yield from (context.in_home(name) for name in (".venv", "venv"))
    for folder in usual_folders(context):
        yield from filter(context.disk.is_folder, context.disk.children(folder))


def claim(layout: Layout, context: Context) -> Claim:
    if layout.parent in context.cached(_wrapper_homes):
        project = _linked_project(layout, context)
        return Claim("virtualenvwrapper", Tool("virtualenvwrapper"), layout.folder_name, project)
    if "virtualenv" in layout.config:
        return _VIRTUALENV
    if "pyvenv.cfg" in layout.names:
        return _VENV
    old_marker = os.path.join(os.path.dirname(layout.executable or ""), "activate_this.py")
    return _VIRTUALENV if layout.executable and context.disk.is_file(old_marker) else _VENV


def _linked_project(layout: Layout, context: Context) -> str | None:
    name = context.variable("VIRTUALENVWRAPPER_PROJECT_FILENAME") or ".project"
    lines = read_lines(os.path.join(layout.prefix, name), context)
    project = context.expand(lines[0]) if lines else None
    return context.disk.real(project) if project else None


def sync(request: SyncRequest, context: Context) -> Recipe:
    """A project with no tool gets a plain venv, and leaves all the rest to pip."""
    project, existing = request.project, request.existing
    prefix = (existing and existing.prefix) or request.place or os.path.join(project, DOT_VENV)
    recipe = Recipe(
        prefix=prefix, commands=(), leaves=("dependencies", "project", "groups", "extras")
    )
    if existing and existing.executable and not request.python:
        if not supports(project, existing.version, context):
            misfit = f"{prefix} has Python {existing.version}, which requires-python rules out"
            raise BadInput(f"{misfit}: give --python, or `pyroost rm` it first", "unsuitable")
        return recipe
    base = request.base(None)
    return replace(
        recipe,
        commands=((str(base.executable), "-m", "venv", "--without-pip", prefix),),
        pip="unwanted" if lacks_ensurepip(base, context) else "missing",
    )


def caches(context: Context) -> list[ToolCache]:
    return [pip_cache("pip", context.variable_path("PIP_CACHE_DIR"), context)]


LOCATOR = Locator(
    manager="venv",
    # On a resolve, the extension's venv manager refuses VirtualEnv.
    kinds={"venv": "Venv", "virtualenv": "Venv", "virtualenvwrapper": "VirtualEnvWrapper"},
    variables=("WORKON_HOME", "VIRTUALENVWRAPPER_PROJECT_FILENAME", "PIP_CACHE_DIR"),
    discovery=Discovery(find=find, styles=("venv",), claim=claim),
    projects=ProjectRules(lies_anywhere=True),
    choice=ChoiceRules(active_variables=("VIRTUAL_ENV",)),
    upkeep=Upkeep(caches=caches, sync=sync),
)
