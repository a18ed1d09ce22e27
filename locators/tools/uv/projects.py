"""uv's projects, and any environment whose ``pyvenv.cfg`` has the key ``uv``.

All the members of a workspace share one environment: the root's ``.venv``, or
``UV_PROJECT_ENVIRONMENT``. A centralised one is ``<name>-cp<version>-<digest>`` in the cache,
and ``.venv`` points at it.

``uv sync``, and so ``uv run``, deletes one whose Python is not what the project asks for, and makes
another in its place. It does so through a ``.venv`` file or link too, without asking.

There are two locators, since they need two places in the registry. In a project that uses several
tools uv comes first. But other tools have uv make their environments, so its claim comes last.
"""

import os
import re
from collections.abc import Iterator

from pyroost.locators.common.project_tools import (
    as_boolean,
    as_path,
    as_table,
    each_with,
    if_made,
    is_member,
    left_to_the_tool,
    program_of,
    project_name,
    tool_table,
    would_not_use,
)
from pyroost.locators.common.version_managers import on_path
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.formats import lookup, lookup_text
from pyroost.locators.disk.globs import matches
from pyroost.locators.disk.places import upwards
from pyroost.locators.layouts.identify import identify
from pyroost.locators.layouts.launchers import is_shim
from pyroost.locators.layouts.locator import (
    ChoiceRules,
    Claim,
    Consequence,
    Discovery,
    Layout,
    Locator,
    Preference,
    ProjectRules,
    Recipe,
    Redirect,
    SyncRequest,
    Upkeep,
    locators_of,
)
from pyroost.locators.layouts.projects import DOT_VENV, dot_venv_target, pyproject
from pyroost.locators.layouts.pyvenv import CONFIG, parse_config
from pyroost.locators.model.notices import BadInput
from pyroost.locators.model.record import SEEDS, Environment, is_within, runs
from pyroost.locators.model.versions import satisfies
from pyroost.locators.packages.files import text_of
from pyroost.locators.packages.installed import read_packages
from pyroost.locators.tools.uv import pythons
from pyroost.locators.tools.uv.cache import caches
from pyroost.locators.tools.uv.scripts import label
from pyroost.locators.tools.uv.settings import ENVIRONMENTS, MOVED, setting, uv_tool, workspace_root

_DEPTH = 2
_LOCKED_NAME = re.compile(r'^name = "(.+)"', re.MULTILINE)
_PACKAGE_NAME = re.compile(r"[a-z0-9]+(-[a-z0-9]+)*")
_REQUIRES_PYTHON = re.compile(r"""^requires-python\s*=\s*["']([^"'\n]*)""", re.MULTILINE)
_CENTRALISED = "centralized-project-envs"
_ELSEWHERE = ("UV_WORKING_DIR", "UV_PROJECT")
"""These send uv to another folder, in this order."""


# Finding


def claim(layout: Layout, context: Context) -> Claim | None:
    if "uv" not in layout.config:
        return None
    locked = layout.folder_name == DOT_VENV and "uv.lock" in context.disk.listing(layout.parent)
    return Claim("uv", uv_tool(context), project=layout.parent if locked else None)


def owned(project: str, context: Context) -> Iterator[str]:
    disk = context.disk
    # One absolute path for every project belongs to none of them.
    moved = as_path(context.variable(MOVED), project, context)
    if moved and (is_within(moved, project) or not as_path(context.variable(MOVED), None, context)):
        yield moved
    if disk.listing(project).get(DOT_VENV) in ("link", "file"):
        target = disk.real(as_path(dot_venv_target(project, context), None, context) or project)
        parent, name = os.path.split(target)
        own_label = label(project_name(project, context) or os.path.basename(project))
        if os.path.basename(parent) == ENVIRONMENTS and name.rsplit("-", 2)[0] == own_label:
            yield target


# Choosing


def prefer(project: str, context: Context) -> Preference | None:
    if "pyproject.toml" not in context.disk.listing(project):
        if project == context.start:
            _remark_outside_projects(project, context)
        return None
    root = workspace_root(project, context) or project
    names, table = context.disk.listing(root), tool_table("uv", root, context)
    if (tool_table("uv", project, context) or {}).get("managed") is False:
        return None
    if table is None and "uv.lock" not in names and "uv.toml" not in names:
        return None
    start = context.start or project
    _remark_on_variables(context)
    whose = "the project's .venv" if root == project else f"the .venv of its workspace, {root}"
    for name in _ELSEWHERE:
        if named := as_path(context.variable(name), start, context):
            start = context.disk.real(named)
            root = _root_around(start, context) or start
            whose = f"the .venv of {root}, which {name} names"
    if as_boolean(context.variable("UV_NO_PROJECT")):
        return _without_the_project(start, context)
    if moved := as_path(context.variable(MOVED), root, context):
        choice = if_made(moved, f"{MOVED} selects it", context)
    else:
        path = dot_venv_target(root, context) or os.path.join(root, DOT_VENV)
        choice = if_made(path, f"uv uses {whose}", context)
    if choice.path and (cause := _objection(choice.path, root, context)):
        would_not_use("uv", cause, context)
    return choice


def _root_around(start: str, context: Context) -> str | None:
    for folder in upwards(start):
        if context.disk.is_file(os.path.join(folder, "pyproject.toml")):
            return workspace_root(folder, context) or folder
    return None


def _objection(path: str, root: str, context: Context) -> str | None:
    record = context.identify(path)
    if not (record and record.prefix and record.version and runs(record)):
        return None
    if as_boolean(context.variable("UV_ISOLATED")):
        return "with UV_ISOLATED, it makes a new environment for each run"
    is_central = os.path.basename(os.path.dirname(record.prefix)) == ENVIRONMENTS
    if not (is_central or context.variable(MOVED)) and _centralises(root, context):
        return f"with the preview feature {_CENTRALISED}, it keeps one in its cache"
    if as_boolean(context.variable("UV_NO_SYNC")):  # it then only warns of a misfit
        return why_invalid(root, context)
    return why_invalid(root, context) or why_unfit(record, root, context)


def _centralises(root: str, context: Context) -> bool:
    features = (
        context.variable("UV_PREVIEW_FEATURES") or setting("preview-features", root, context)[0]
    )
    everything = context.variable("UV_PREVIEW") or setting("preview", root, context)[0]
    return features is True or _CENTRALISED in str(features) or bool(as_boolean(everything))


def _remark_on_variables(context: Context) -> None:
    files = context.variable("UV_ENV_FILE")
    if files and not as_boolean(context.variable("UV_NO_ENV_FILE")):
        left_to_the_tool("uv run", f"set the variables in {files}", context)


def _without_the_project(start: str, context: Context) -> Preference:
    for path, is_active in pythons.environments_around(start, context):
        is_known = context.disk.kind(path) != "unknown" and not context.disk.is_forbidden(path)
        if is_known and context.identify(path) is None:
            continue
        if not pythons.why_passed_over(path, is_active, start, context):
            return Preference("with UV_NO_PROJECT, uv takes the nearest environment", path)
    choice = pythons.find_installation(start, context)
    return Preference(f"UV_NO_PROJECT is set; {choice.reason}", choice.path)


def _remark_outside_projects(start: str, context: Context) -> None:
    """There an active environment, a ``.venv`` or a shim comes before what uv is asked for."""
    if not pythons.is_in_charge(context):
        return
    marks = {"pyproject.toml"}.union(*(tool.projects.root_files for tool in locators_of(context)))
    if any(not marks.isdisjoint(context.disk.listing(folder)) for folder in upwards(start)):
        return
    _remark_on_variables(context)
    nearest = next(pythons.environments_around(start, context), None)
    if nearest and (cause := pythons.why_passed_over(*nearest, start, context)):
        would_not_use("uv", cause, context)
    python = on_path("python", context)
    if nearest is None and python and is_shim(python, context):
        message = "`uv run` may use another, as it goes by its own pin rather than by the shims"
        context.disk.notes.notice("tool-objects", message)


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
    request = pythons.request_in([root], required, context)
    if request and not request.is_met_by(record, context):
        return f"its Python is {version} and {request}"
    config = parse_config(context.disk.text(os.path.join(record.prefix, CONFIG)) or "")
    recorded = (config.get("version") or config.get("version_info") or "").split(".")[:3]
    if all(map(str.isdigit, recorded)) and not satisfies(version, f"=={'.'.join(recorded)}.*"):
        return f"it was made on Python {'.'.join(recorded)} and now has {version}"
    preference = pythons.python_preference(root, context)
    if pythons.is_excluded(record, preference, context):
        return f"its Python does not suit python-preference = {preference}"
    return None


def _required_pythons(root: str, context: Context) -> list[str]:
    """One environment has to suit every member, and each of the groups installed by default."""
    table = tool_table("uv", root, context)
    wanted = [lookup_text(pyproject(root, context), "project", "requires-python")]
    for member in members(root, context):
        # Parsing each file would take longer than all the rest, in a large workspace.
        text = context.disk.text(os.path.join(member, "pyproject.toml")) or ""
        wanted += _REQUIRES_PYTHON.findall(text)[:1]
    defaults = lookup(table, "default-groups") or ["dev"]
    for name, group in as_table(lookup(table, "dependency-groups")).items():
        if not isinstance(defaults, list) or name in defaults:
            wanted.append(lookup_text(as_table(group), "requires-python"))
    return [each for each in wanted if each]


def members(root: str, context: Context) -> Iterator[str]:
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
    for folder in members(root, context):
        names = context.disk.listing(folder)
        if "pyproject.toml" not in names and not os.path.basename(folder).startswith("."):
            # uv passes over a folder of ignored files, which is what a removed member leaves.
            inner = (os.path.join(folder, name, "pyproject.toml") for name in names)
            if any(map(context.disk.is_file, inner)):
                return f"the workspace lists {folder}, which has no pyproject.toml"
    return None


# Changing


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
    existing = None if request.python else identify(prefix, context, "known")
    lock, wanted = os.path.join(root, "uv.lock"), request.wanted
    # What a requirements file has brought is in no lock file.
    removes = _unlocked(existing, lock, context) if existing and not wanted.files else ()
    unfit = why_unfit(existing, root, context) if existing else None
    command = [uv, "sync", *["--inexact"] * bool(existing), *["--locked"] * request.locked]
    if python := request.python:
        pin = pythons.request_in([root], _required_pythons(root, context), context)
        if pin and not pin.is_met_by(python, context):
            cause = f"`uv run` would replace Python {python.version}, as {pin}"
            raise BadInput(f"{cause}: run `uv python pin` first", "unsuitable")
        command.append(f"--python={python.executable}")
    command += ["--all-packages"] * any(members(root, context))
    command += ["--no-default-groups"] * wanted.no_dev
    command += each_with("--group", wanted.unusual_groups) + each_with("--extra", wanted.extras)
    commands = [(*command, *request.arguments)]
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
        pip="unwanted",
    )


def _unlocked(record: Environment, lock: str, context: Context) -> tuple[str, ...]:
    locked = _LOCKED_NAME.findall(text_of(lock, context))
    if not locked:
        return ()
    installed = {each.name for each in read_packages(record, context, inherited=False).packages}
    # Anyone may have written the metadata, and a name must not be taken for an option.
    return tuple(sorted(filter(_PACKAGE_NAME.fullmatch, installed.difference(locked, SEEDS))))


LOCATOR = Locator(
    manager="uv",
    variables=(
        MOVED,
        *_ELSEWHERE,
        "UV_LINK_MODE",
        "UV_NO_PROJECT",
        "UV_NO_SYNC",
        "UV_ISOLATED",
        *("UV_PREVIEW", "UV_PREVIEW_FEATURES", "UV_ENV_FILE", "UV_NO_ENV_FILE"),
    ),
    projects=ProjectRules(markers=("uv.lock",), owned=owned, workspace_root=workspace_root),
    choice=ChoiceRules(
        prefer=prefer,
        role="project",
        lock_file="uv.lock",
        ignores_path=True,
        outranks_redirect=lambda project, context: any(map(context.variable, (MOVED, *_ELSEWHERE))),
    ),
    upkeep=Upkeep(caches=caches, on_redirect=on_redirect, sync=sync),
)


VENV_LOCATOR = Locator(
    manager="uv",
    kinds={"uv": "Uv"},
    discovery=Discovery(styles=("venv",), claim=claim),
    projects=ProjectRules(lies_anywhere=True, named_after_project=os.path.basename),
    upkeep=Upkeep(create="uv sync"),
)
