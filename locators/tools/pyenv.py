"""pyenv, its virtualenv plug-in, and pyenv-win.

Installations are ``<root>/versions/<version>``. The plug-in's environments are
``versions/<version>/envs/<name>``, with a link at ``versions/<name>``. A conda installed
there stays a conda. ``PYENV_VERSION`` beats ``.python-version``, which beats ``<root>/version``.
"""

import os
import re
from collections.abc import Iterator

from pyroost.locators.common.related_files import removing_links_in, removing_version
from pyroost.locators.common.version_managers import (
    first_installed,
    installation_claim,
    installations_in,
    installed,
    newest_matching,
    python_version_file,
    shim_folders_on_path,
    shim_text,
    shims_lead,
    system_python,
    version_folder,
)
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.places import find_tool, real_folders, upwards
from pyroost.locators.layouts.locator import (
    ChoiceRules,
    Claim,
    Discovery,
    Layout,
    Locator,
    Preference,
    ProjectRules,
    Upkeep,
)
from pyroost.locators.model.plan import Plan, Remove
from pyroost.locators.model.record import Tool

_VERSION_FILE = ".python-version"
_ROOT_VARIABLES = ("PYENV_ROOT", "PYENV", "PYENV_HOME")  # the last two are pyenv-win's
_ROOT_IN_SHIM = re.compile(r'^export PYENV_ROOT="(.+)"$', re.MULTILINE)
_ENVS = os.sep + "envs"
_VERSIONS = os.sep + "versions"


def _shims_on_path(context: Context) -> dict[str, str]:
    """pyenv's shim folders on PATH, each with its root."""
    roots = {}
    for folder in shim_folders_on_path(context):
        beside = os.path.dirname(context.disk.real(folder))
        if named := _ROOT_IN_SHIM.search(shim_text(folder, context)):
            roots[folder] = context.expand(named[1]) or beside
        elif context.disk.is_folder(beside + _VERSIONS):
            roots[folder] = beside
    return roots


def _known_roots(context: Context) -> list[str]:
    """The roots that can be told without searching PATH, with the one in use first."""
    variables = _ROOT_VARIABLES if context.windows else _ROOT_VARIABLES[:1]
    home = context.in_home(".pyenv", "pyenv-win") if context.windows else context.in_home(".pyenv")
    roots = [*map(context.variable_path, variables), *_shims_on_path(context).values(), home]
    return list(dict.fromkeys(filter(None, roots)))


def _roots(context: Context) -> list[str]:
    roots = context.cached(_known_roots)
    if program := _program(context):
        beside = os.path.dirname(os.path.dirname(context.disk.real(program)))
        if beside not in roots and context.disk.is_folder(beside + _VERSIONS):
            return [*roots, beside]
    return roots


def _program(context: Context) -> str | None:
    roots = context.cached(_known_roots)
    return find_tool("pyenv", context, *(os.path.join(root, "bin") for root in roots)).executable


def _holds_versions(folder: str, context: Context) -> bool:
    roots = context.cached(_known_roots)
    if folder in real_folders((root + _VERSIONS for root in roots), context):
        return True
    if not folder.endswith(_VERSIONS):
        return False
    root = os.path.dirname(folder)
    marks = ("shims", "pyenv.d", os.path.join("bin", "pyenv"), os.path.join("bin", "pyenv.bat"))
    return any(context.disk.kind(os.path.join(root, mark)) in ("file", "folder") for mark in marks)


def find(context: Context) -> Iterator[str]:
    for root in _roots(context):
        yield from installations_in(root + _VERSIONS, context)


def shims(context: Context) -> Iterator[str]:
    yield from _shims_on_path(context)
    for root in context.cached(_known_roots):
        yield os.path.join(root, "shims")
    for folder in context.path:
        if "pyenv-virtualenv" in folder and folder in shim_folders_on_path(context):
            yield folder


def claim(layout: Layout, context: Context) -> Claim | None:
    if layout.style == "base":
        folder = version_folder(layout)
        if context.cached(_holds_versions, os.path.dirname(folder)):
            return installation_claim(Tool("pyenv", _program(context)), folder)
    elif layout.parent.endswith((_ENVS, _VERSIONS)) and _is_plugins(layout.parent, context):
        tool = Tool("pyenv-virtualenv", _program(context))
        return Claim("pyenv-virtualenv", tool, layout.folder_name)
    return None


def _is_plugins(parent: str, context: Context) -> bool:
    """An environment made from the system's Python lies directly in ``versions``."""
    versions = parent.rsplit(os.sep, 2)[0] if parent.endswith(_ENVS) else parent
    return context.cached(_holds_versions, versions or os.sep)


def _root_in_use(context: Context) -> str | None:
    """``None`` if pyenv is not installed: uv reads ``.python-version`` too."""
    roots = _roots(context)
    root = next((each for each in roots if context.disk.is_folder(each + _VERSIONS)), None)
    if _program(context) and (root is None or context.variable_path("PYENV_ROOT")):
        return roots[0]
    return root


def _locate(version: str, root: str, context: Context) -> str | None:
    spellings = (version, version.removeprefix("python-"))
    lookups = (installed, newest_matching)
    paths = (look(name, root + _VERSIONS, context) for look in lookups for name in spellings)
    return next(filter(None, paths), None)


def _choose(origin: str, versions: list[str], root: str, context: Context) -> Preference:
    if override := context.variable("PYENV_VERSION"):
        origin, versions = "PYENV_VERSION", override.split(":")
    elif file := _file_of_pyenv_dir(context):
        origin, versions = f"{file} (by PYENV_DIR)", python_version_file(file, context)
    choice = first_installed(
        "pyenv", origin, versions or ["system"], lambda each: _locate(each, root, context), context
    )
    falls_back = choice.path is None and not context.windows and _is_in_charge(context)
    if falls_back and (fallback := system_python(context)):
        return Preference(f"{choice.reason}; pyenv itself would start {fallback}", None)
    return choice


def _file_of_pyenv_dir(context: Context) -> str | None:
    """pyenv searches from this folder first, and only then from the current one."""
    start = context.variable_path("PYENV_DIR")
    files = (os.path.join(folder, _VERSION_FILE) for folder in (upwards(start) if start else ()))
    return next((file for file in files if context.disk.is_file(file)), None)


def _is_in_charge(context: Context) -> bool:
    return shims_lead(shims(context), context)


def prefer(project: str, context: Context) -> Preference | None:
    """A file that names no version still ends pyenv's search, and so selects ``system``."""
    file = os.path.join(project, _VERSION_FILE)
    versions = python_version_file(file, context)
    has_say = versions or (context.disk.is_file(file) and _is_in_charge(context))
    root = _root_in_use(context) if has_say else None
    return _choose(_VERSION_FILE, versions, root, context) if root else None


def default(context: Context) -> Preference | None:
    root = _root_in_use(context) if _is_in_charge(context) else None
    if root is None:
        return None
    file = os.path.join(root, "version")
    versions = python_version_file(file, context)
    return _choose(file if versions else "the default", versions, root, context)


def owned(project: str, context: Context) -> Iterator[str]:
    """The plug-in's environments that the project names. An installation is nobody's."""
    versions = python_version_file(os.path.join(project, _VERSION_FILE), context)
    if versions and (root := _root_in_use(context)):
        for version in versions:
            prefix = installed(version, root + _VERSIONS, context)
            record = context.identify(prefix) if prefix else None
            if prefix and record and record.kind == "pyenv-virtualenv":
                yield prefix


def plan_removal(plan: Plan, context: Context) -> Plan:
    """The plug-in's link goes too, and so do the shims of programs that only this one had."""
    parent = os.path.dirname(plan.prefix)
    if parent.endswith(_ENVS):
        versions = parent.rsplit(os.sep, 2)[0]
        plan = removing_links_in(plan, [versions], context)
    else:
        versions, plan = parent, removing_version(plan, context)
    # Not by `pyenv rehash`, which would count the folder that waits aside.
    disk, folder = context.disk, os.path.join(os.path.dirname(versions), "shims")
    unwanted = disk.listing(folder).keys() & disk.listing(os.path.join(plan.prefix, "bin")).keys()
    for other in installations_in(versions, context):
        if disk.real(other) != plan.prefix:
            unwanted -= disk.listing(os.path.join(other, "bin")).keys()
    return plan.adding(*(Remove(os.path.join(disk.real(folder), n)) for n in sorted(unwanted)))


def plan_repair(draft: Plan, _: Context) -> Plan:
    if draft.action == "restore" and draft.environment and draft.environment.base_executable:
        return draft.warning("run `pyenv rehash` afterwards, to give its commands their shims")
    return draft


LOCATOR = Locator(
    manager="pyenv",
    kinds={"pyenv": "Pyenv", "pyenv-virtualenv": "PyenvVirtualEnv"},
    pet_tools={"pyenv": "Pyenv", "pyenv-virtualenv": "Pyenv"},
    variables=(*_ROOT_VARIABLES, "PYENV_VERSION", "PYENV_DIR"),
    discovery=Discovery(find=find, styles=("venv", "base"), claim=claim, shims=shims),
    projects=ProjectRules(markers=(_VERSION_FILE,), owned=owned),
    choice=ChoiceRules(prefer=prefer, default=default, role="version"),
    upkeep=Upkeep(plan_removal=plan_removal, plan_repair=plan_repair),
)
