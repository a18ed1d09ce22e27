"""Why a prefix must not be removed. Each function returns the plan, with any refusals added.

``--force`` overrides one only where the removal is an inconvenience. It
never takes a project's files, another environment, or a Python that the system or pyroost needs.
"""

import os
import sys
from collections.abc import Hashable, Iterable, Sequence

from pyroost.locators.disk.context import Context
from pyroost.locators.disk.mounts import mounts_under
from pyroost.locators.disk.places import real_folders, state_folder, upwards
from pyroost.locators.layouts.identify import environment_style
from pyroost.locators.layouts.projects import REPOSITORY_FOLDERS, is_project
from pyroost.locators.model.plan import ASIDE, Plan
from pyroost.locators.model.record import Environment
from pyroost.locators.packages.files import came_with_a_package
from pyroost.locators.packages.installed import Installed
from pyroost.locators.packages.origins import local_source
from pyroost.supervision.processes.usage import Usage

_SYSTEM_PREFIXES = ("/usr", "/usr/local", "/opt", "/opt/local", "/opt/homebrew")
_LAYOUT = frozenset(
    {
        *("bin", "etc", "include", "lib", "lib32", "lib64", "libexec", "local", "man", "share"),
        *("envs", "log", "tmp", "site-packages", "lib_pypy", "lib-python", "conda-meta"),
        *("Include", "Lib", "Library", "Scripts", "Tools", "tcl"),
    }
)
"""The folders in which Python's source is no sign of a project."""
_SOURCE_SUFFIXES = (".py", ".ipynb")
_PROJECT_DEPTH = 3
_MAX_NAMED = 3


def protecting(plan: Plan, context: Context) -> Plan:
    """Refuse a place that is more than an environment, whatever it holds."""
    prefix = plan.prefix
    protected = context.cached(_protected_folders)
    if refusal := protected.get(context.disk.identity(prefix)):
        return plan.refusing(*refusal)
    if os.sep + ASIDE in prefix:
        return plan.refusing("aside", "it was set aside by a change: see `pyroost trash`")
    if points := mounts_under(prefix):
        return plan.refusing("mount", f"{listed(points)} is a mount point")
    status = context.disk.status(prefix)
    if status and sys.platform != "win32" and status.st_uid != os.geteuid():
        return plan.refusing("not-yours", "it belongs to another user", forceable=True)
    return plan


def as_the_systems(plan: Plan) -> Plan:
    reason = "it is a Python of the system's, or of an installer that must remove it itself"
    return plan.refusing("system", reason)


def _protected_folders(context: Context) -> dict[Hashable, tuple[str, str]]:
    """By identity, the code and the reason. A folder that holds one of them is protected too."""
    system = [*(context.root + each for each in _SYSTEM_PREFIXES), context.in_home(".local")]
    own = [sys.prefix, sys.base_prefix, os.path.dirname(__file__)]
    protected: dict[Hashable, tuple[str, str]] = {}
    for folders, code, reason in (  # the last reason that applies is the one given
        ([state_folder(context)], "own", "it holds pyroost's trash and receipts"),
        (own, "own", "pyroost itself is running from it"),
        (system, "system", "it is where the system keeps its Python and other programs"),
        ([context.home], "home", "it is, or holds, your home folder"),
    ):
        for folder in real_folders(folders, context):
            protected |= dict.fromkeys(map(context.disk.identity, upwards(folder)), (code, reason))
    return protected


def unless_in_use(plan: Plan, users: Sequence[Usage], context: Context) -> Plan:
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        active = context.variable_path(name)
        if active and context.disk.identity(active) == context.disk.identity(plan.prefix):
            advice = "deactivate it first, or leave its project if the shell hook activated it"
            reason = f"it is active ({name} names it): {advice}"
            return plan.refusing("active", reason, forceable=True)
    return plan.refusing("in-use", listed(map(str, users)), forceable=True) if users else plan


def unless_it_holds_more(
    plan: Plan, record: Environment, folders: Iterable[str], context: Context
) -> Plan:
    """Refuse it for a project or an environment in it. ``folders`` are all inside it."""
    repositories, environments = set(), set()
    for folder in folders:
        parent, name = os.path.split(folder)
        if plan.prefix in (folder, parent):
            continue
        if name.lower() in REPOSITORY_FOLDERS and not came_with_a_package(folder, record, context):
            repositories.add(parent)
        elif (
            name in ("bin", "Scripts", "conda-meta")
            and parent != os.path.join(plan.prefix, "local")  # Debian's virtualenv makes this
            and environment_style(parent, context.disk.listing(parent), context)
            and not came_with_a_package(folder, record, context)
        ):
            environments.add(parent)
    strays = _strays(record, plan.prefix, context)
    if telling := _signs_of_a_project(plan.prefix, strays, environments, context):
        reason = f"it is also a project's folder: it holds {listed(telling)}"
        plan = plan.refusing("project", reason)
    if repositories:
        plan = plan.refusing("project", f"it holds a repository, {listed(repositories)}")
    if environments:
        reason = f"it holds other environments, which must go first: {listed(environments)}"
        plan = plan.refusing("holds-environments", reason)
    return plan


def unless_it_holds_sources(plan: Plan, installed: Installed, context: Context) -> Plan:
    """Refuse it for a folder that a package was installed from, which is someone's project."""
    for package in installed.packages:
        if source := package.editable or local_source(package.url):
            real, kind = context.disk.resolve(source)
            holders = map(context.disk.identity, upwards(real))
            if kind == "folder" and context.disk.identity(plan.prefix) in holders:
                reason = f"the source of {package.name} is in it, at {source}"
                plan = plan.refusing("project", reason)
    return plan


def listed(things: Iterable[str]) -> str:
    ordered = sorted(things)
    more = f" and {len(ordered) - _MAX_NAMED} more" if len(ordered) > _MAX_NAMED else ""
    return ", ".join(ordered[:_MAX_NAMED]) + more


def _strays(record: Environment, prefix: str, context: Context) -> list[str]:
    """The names at the top that may be a project's. A tool's own record is not one."""
    return [
        name
        for name, kind in sorted(context.disk.listing(prefix).items())
        if name not in _LAYOUT
        and (kind == "folder" or _shows_a_project(name, context))
        and not _is_empty_folder(os.path.join(prefix, name), context)  # Pipenv makes src
        and not came_with_a_package(os.path.join(prefix, name), record, context)
    ]


def _is_empty_folder(path: str, context: Context) -> bool:
    is_folder = context.disk.own_kind(path) == "folder"
    is_repository = os.path.basename(path).lower() in REPOSITORY_FOLDERS
    return is_folder and not (is_repository or context.disk.listing(path))


def is_installation(prefix: str, context: Context) -> bool:
    return environment_style(prefix, context.disk.listing(prefix), context) is None


def _signs_of_a_project(
    prefix: str, strays: list[str], environments: set[str], context: Context
) -> list[str]:
    """People also make a venv, go into it and start a project there, as ``site/manage.py``."""
    level = [os.path.join(prefix, name) for name in strays]
    for _ in range(_PROJECT_DEPTH):
        if telling := [p for p in level if _shows_a_project(os.path.basename(p), context)]:
            return [os.path.relpath(path, prefix) for path in telling]
        level = [
            os.path.join(path, name)
            for path in level
            if context.disk.own_kind(path) == "folder" and path not in environments
            for name in context.disk.listing(path)
        ]
    return []


def _shows_a_project(name: str, context: Context) -> bool:
    """In any case, since on many disks the tools would find it all the same."""
    lower = name.lower()
    is_source = lower.endswith(_SOURCE_SUFFIXES) or lower == "src"
    spellings = dict.fromkeys((name, lower, name.capitalize()))  # the last for Pipfile
    return is_source or lower in REPOSITORY_FOLDERS or is_project(spellings, context)
