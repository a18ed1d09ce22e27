"""venv, virtualenv and virtualenvwrapper: any virtual environment that no other tool claims.

virtualenvwrapper keeps ``WORKON_HOME/<name>``, by default under ``~/.virtualenvs``
(virtualenvwrapper-win: ``~/Envs``). A linked environment holds its project's path in
``.project``, a name that ``VIRTUALENVWRAPPER_PROJECT_FILENAME`` changes.
"""

import os
from collections.abc import Iterator

from pyroost.locators.common.project_tools import supports
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.formats import lookup, read_lines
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
from pyroost.locators.layouts.projects import DOT_VENV, PIP_FILES, pyproject
from pyroost.locators.model.notices import BadInput
from pyroost.locators.model.record import Tool
from pyroost.locators.model.versions import satisfies, version_key
from pyroost.locators.packages.installed import read_packages
from pyroost.locators.packages.reinstall import lacks_ensurepip
from pyroost.locators.scripts.cache import launcher_of
from pyroost.locators.scripts.metadata import requirement_fault
from pyroost.locators.tools.uv.settings import uv_tool

_VENV = Claim("venv", Tool("venv"))
_VIRTUALENV = Claim("virtualenv", Tool("virtualenv"))
_HABITUAL_FOLDERS = (".virtualenvs", ".venvs", "venvs", "envs", "Envs", ".envs")
_EDITABLE_PIP = ">=21.3"
"""The pips that can install a project with no ``setup.py`` as editable (PEP 660)."""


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


def sync(request: SyncRequest, context: Context) -> Recipe | None:
    """A project with no tool gets venv and pip. uv stands in only where there is no pip."""
    project, existing = request.project, request.existing
    if not any(name in context.disk.listing(project) for name in PIP_FILES):
        return None
    commands: list[tuple[str, ...]] = []
    uv = uv_tool(context).executable
    if existing and existing.prefix and existing.executable:
        prefix, python = existing.prefix, existing.executable
        if not supports(project, existing.version, context):
            misfit = f"{prefix} has Python {existing.version}, which requires-python rules out"
            raise BadInput(f"{misfit}: `pyroost rm` it first", "unsuitable")
        packages = read_packages(existing, context, inherited=True).packages
        has_pip = any("pip" in (each.name, *each.provides) for each in packages)
        pips = [each.version for each in packages if each.name == "pip"]
        version = existing.version
    else:
        prefix = os.path.join(project, DOT_VENV)
        python, has_pip = launcher_of(prefix, context), False
        pips, version = [], request.base().version
        commands.append((str(request.base().executable), "-m", "venv", "--without-pip", prefix))
    wanted = _to_install(project, context)
    # Whoever made an environment without pip wants none in it.
    if not has_pip and uv and (existing or lacks_ensurepip(request.base(), context)):
        install = [uv, "pip", "install", "--python", python]
    else:
        commands += [] if has_pip else [(python, "-m", "ensurepip", "--default-pip")]
        install = [python, "-m", "pip", "install", "--no-input", "--disable-pip-version-check"]
        if "--editable" in wanted and "setup.py" not in context.disk.listing(project):
            commands += [(*install, f"pip{_EDITABLE_PIP}")] if _may_be_old(pips, version) else []
    if wanted:
        commands.append((*install, *wanted))
    return Recipe(prefix=prefix, commands=tuple(commands), variables={"PIP_USER": "0"})


def _may_be_old(pips: list[str], python: str | None) -> bool:
    """Whether pip may be too old for an editable project. With no ``pips``, it is ensurepip's."""
    if pips:
        return not satisfies(pips[0], _EDITABLE_PIP)
    return version_key(python) < (3, 11)


def _to_install(project: str, context: Context) -> list[str]:
    """A project that says nothing of how it is built is no package, and only has dependencies."""
    names, document = context.disk.listing(project), pyproject(project, context)
    words = ["--requirement", "requirements.txt"] if "requirements.txt" in names else []
    is_package = "build-system" in document or "setup.py" in names
    if is_package or lookup(document, "project", "dynamic"):
        return [*words, "--editable", os.curdir]
    dependencies = lookup(document, "project", "dependencies") or []
    if not isinstance(dependencies, list):
        raise BadInput("in pyproject.toml, dependencies must be a list of strings")
    for each in dependencies:
        if fault := requirement_fault(each):
            raise BadInput(f"in pyproject.toml, {each!r} {fault}")
    return [*words, *(each.strip() for each in dependencies)]


LOCATOR = Locator(
    manager="venv",
    # On a resolve, the extension's venv manager refuses VirtualEnv.
    kinds={"venv": "Venv", "virtualenv": "Venv", "virtualenvwrapper": "VirtualEnvWrapper"},
    variables=("WORKON_HOME", "VIRTUALENVWRAPPER_PROJECT_FILENAME"),
    discovery=Discovery(find=find, styles=("venv",), claim=claim),
    projects=ProjectRules(lies_anywhere=True),
    choice=ChoiceRules(active_variables=("VIRTUAL_ENV",)),
    upkeep=Upkeep(sync=sync),
)
