"""What ``uv sync``, and so ``uv run``, does to a project's environment.

It deletes one whose Python is not what the project asks for, and makes another in its place.
It does so through a ``.venv`` file or link too, without asking.
"""

import os
import re
from collections.abc import Iterator

from pyroost.locators.common.project_tools import (
    as_path,
    as_table,
    is_member,
    program_of,
    tool_table,
)
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.formats import lookup, lookup_text
from pyroost.locators.disk.globs import matches
from pyroost.locators.layouts.identify import identify
from pyroost.locators.layouts.locator import Consequence, Recipe, Redirect, SyncRequest
from pyroost.locators.layouts.projects import DOT_VENV, dot_venv_target, pyproject
from pyroost.locators.layouts.pyvenv import CONFIG, parse_config
from pyroost.locators.model.record import SEEDS, Environment
from pyroost.locators.model.versions import satisfies
from pyroost.locators.packages.installed import read_packages
from pyroost.locators.tools.uv import requests
from pyroost.locators.tools.uv.settings import MOVED, uv_tool, workspace_root

_DEPTH = 2
_LOCKED_NAME = re.compile(r'^name = "(.+)"', re.MULTILINE)
_PACKAGE_NAME = re.compile(r"[a-z0-9]+(-[a-z0-9]+)*")
_REQUIRES_PYTHON = re.compile(r"""^requires-python\s*=\s*["']([^"'\n]*)""", re.MULTILINE)


def on_redirect(redirect: Redirect, context: Context) -> Consequence | None:
    project, target = redirect.project, redirect.target
    if "uv" not in redirect.tools:
        # `uv init` leaves no sign of uv, and `uv run` takes any project that it is started in.
        is_project = "project" in pyproject(project, context)
        is_managed = lookup(tool_table("uv", project, context), "managed") is not False
        if redirect.tools or not (is_project and is_managed and uv_tool(context).executable):
            return None
    root = workspace_root(project, context) or project
    if root != project:
        return Consequence("ignores", f"`uv run` ignores it, and uses the .venv of {root}")
    if as_path(context.variable(MOVED), root, context) not in (None, os.path.join(root, DOT_VENV)):
        later = "wherever it is not, `uv sync` would uninstall from it whatever uv.lock lacks"
        return Consequence("strips", f"`uv run` ignores it while {MOVED} is set; {later}")
    assert target.prefix
    misfit = why_unfit(target, root, context)
    if CONFIG not in context.disk.listing(target.prefix):
        if misfit or not redirect.link:
            return Consequence("unusable", "`uv run` would fail, as it is no virtual environment")
    elif misfit:
        return Consequence("deletes", f"`uv run` would delete {target.prefix}, as {misfit}")
    return Consequence("strips", "`uv sync` would uninstall from it whatever uv.lock lacks")


def why_unfit(record: Environment, root: str, context: Context) -> str | None:
    """Why uv would not keep this environment for the workspace, or lone project, at ``root``."""
    assert record.prefix
    version = record.version
    if version is None:
        return "its Python's version is unknown"
    required = _required_pythons(root, context)
    for wanted in required:
        if not satisfies(version, wanted):
            return f"its Python {version} does not suit requires-python {wanted}"
    # Only the root's version file counts, even when uv is run in a member.
    request = requests.request_in([root], required, context)
    if request and not request.is_met_by(record, context):
        return f"its Python is {version} and {request}"
    config = parse_config(context.disk.text(os.path.join(record.prefix, CONFIG)) or "")
    recorded = (config.get("version") or config.get("version_info") or "").split(".")[:3]
    if all(map(str.isdigit, recorded)) and not satisfies(version, f"=={'.'.join(recorded)}.*"):
        return f"it was made on Python {'.'.join(recorded)} and now has {version}"
    preference = requests.python_preference(root, context)
    if requests.is_excluded(record, preference, context):
        return f"its Python does not suit python-preference = {preference}"
    return None


def _required_pythons(root: str, context: Context) -> list[str]:
    """One environment has to suit every member, and each of the groups installed by default."""
    table = tool_table("uv", root, context)
    wanted = [lookup_text(pyproject(root, context), "project", "requires-python")]
    for member in _members(root, context):
        # Parsing each file would take longer than all the rest, in a large workspace.
        text = context.disk.text(os.path.join(member, "pyproject.toml")) or ""
        wanted += _REQUIRES_PYTHON.findall(text)[:1]
    defaults = lookup(table, "default-groups") or ["dev"]
    for name, group in as_table(lookup(table, "dependency-groups")).items():
        if not isinstance(defaults, list) or name in defaults:
            wanted.append(lookup_text(as_table(group), "requires-python"))
    return [each for each in wanted if each]


def _members(root: str, context: Context) -> Iterator[str]:
    """The folders that the workspace lists. A ``**`` is followed only so far."""
    workspace = as_table(lookup(tool_table("uv", root, context), "workspace"))
    patterns = workspace.get("members")
    for pattern in patterns if isinstance(patterns, list) else ():
        forms = {str(pattern).replace("**", "/".join("*" * n) or ".") for n in range(_DEPTH + 1)}
        for form in sorted(forms):
            for folder in matches(as_path(form, root, context) or root, context):
                if not is_member(folder, root, workspace.get("exclude"), same_depth=False):
                    yield folder


def why_invalid(root: str, context: Context) -> str | None:
    """Why uv would stop before it came to the workspace's environment."""
    for folder in _members(root, context):
        names = context.disk.listing(folder)
        if "pyproject.toml" not in names and not os.path.basename(folder).startswith("."):
            # uv passes over a folder of ignored files, which is what a removed member leaves.
            inner = (os.path.join(folder, name, "pyproject.toml") for name in names)
            if any(map(context.disk.is_file, inner)):
                return f"the workspace lists {folder}, which has no pyproject.toml"
    return None


def sync(request: SyncRequest, context: Context) -> Recipe:
    """A plain ``uv sync`` removes more than can be foreseen, such as an extra's packages.

    So what is to go is uninstalled by name, and the sync itself removes nothing. It comes second,
    and so brings back whatever the project has come to need since it was last locked.
    """
    uv = program_of(uv_tool(context))
    root = workspace_root(request.project, context) or request.project
    prefix = as_path(context.variable(MOVED), root, context) or dot_venv_target(root, context)
    prefix = prefix or os.path.join(root, DOT_VENV)
    # Not the request's, which is another project's while UV_PROJECT is set.
    existing = identify(prefix, context, "known")
    lock = os.path.join(root, "uv.lock")
    removes = _unlocked(existing, lock, context) if existing else ()
    unfit = why_unfit(existing, root, context) if existing else None
    commands: list[tuple[str, ...]] = [(uv, "sync", "--inexact") if existing else (uv, "sync")]
    if removes and not unfit:
        # Settings under [tool.uv.pip] could name another place to uninstall from.
        uninstall = (uv, "pip", "uninstall", "--no-config", "--python", prefix)
        commands.insert(0, (*uninstall, *removes))
    return Recipe(
        prefix=prefix,
        commands=tuple(commands),
        # These would send it to another project, or another Python.
        variables=dict.fromkeys(("UV_WORKING_DIR", "UV_PROJECT", "UV_SYSTEM_PYTHON")),
        files=(lock,),
        removes=removes,
        unfit=unfit,
    )


def _unlocked(record: Environment, lock: str, context: Context) -> tuple[str, ...]:
    locked = _LOCKED_NAME.findall(context.disk.text(lock) or "")
    if not locked:
        return ()
    installed = {each.name for each in read_packages(record, context, inherited=False).packages}
    # Anyone may have written the metadata, and a name must not be taken for an option.
    return tuple(sorted(filter(_PACKAGE_NAME.fullmatch, installed.difference(locked, SEEDS))))
