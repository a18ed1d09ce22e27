"""PDM: the environments of its projects, and the Pythons that it installs.

A project's environments are the first of its ``.venv``, ``venv`` and ``env``, and
``<folder>-<MD5 of its path>-<name>`` in ``venv.location``. Only the user's and the site's
``config.toml`` can move PDM's folders.

``pdm run`` takes the first Python that works and suits ``requires-python``: the saved one, the
active environment, the project's own (see its ``Project.resolve_interpreter``). If none does it
makes an environment, unless the project keeps its packages in ``__pypackages__`` (PEP 582), for
which any installation will do.
"""

import os
import re
import shlex
from collections.abc import Iterator

from pyroost.locators.common.project_tools import (
    active_environment,
    as_path,
    each_with,
    folders_in,
    if_made,
    is_member,
    left_by_uv,
    left_to_the_tool,
    managed_python,
    may_have_missed,
    named_like,
    path_hash,
    path_in_file,
    path_setting,
    path_variable,
    program_of,
    supports,
    tool_table,
    unmade,
)
from pyroost.locators.common.related_files import removing_file, removing_version
from pyroost.locators.common.version_managers import python_on_path, pythons_on_offer, started_by
from pyroost.locators.disk import places
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.formats import lookup, lookup_text, read_lines, read_toml
from pyroost.locators.disk.places import find_tool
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
    locator_of,
)
from pyroost.locators.model.cache import Pruning, ToolCache
from pyroost.locators.model.notices import BadInput
from pyroost.locators.model.plan import Plan, Write
from pyroost.locators.model.record import Environment, is_base, is_within, normalised, runs
from pyroost.locators.model.versions import VersionRequest, series
from pyroost.locators.packages.reinstall import former_place, python_in

IN_PROJECT = (".venv", "venv", "env")
SELECTION = ".pdm-python"
INSTALL = "pdm install"
VARIABLES = (
    *("PDM_CONFIG_FILE", "PDM_PROJECT", "PDM_USE_VENV", "XDG_CONFIG_DIRS"),
    *("PDM_PYTHON", "PDM_PYTHON_VERSION", "PDM_USE_PYTHON_VERSION", "CONDA_DEFAULT_ENV"),
    *("PDM_IGNORE_SAVED_PYTHON", "PDM_IGNORE_ACTIVE_VENV", "PDM_VENV_IN_PROJECT"),
    "PDM_CACHE_DIR",
)
_PACKAGES = "__pypackages__"
# A project that is only built with pdm-backend has these tables too.
_BACKEND_KEYS = frozenset({"build", "version"})
_CENTRAL = re.compile(r".+-[\w-]{8}-.+", re.DOTALL)


# Settings


def is_true(value: object) -> bool:
    """As PDM reads a flag. Even ``off`` is true."""
    return bool(value) and str(value).lower() not in ("false", "no", "0")


def is_enabled(what: str, project: str, context: Context) -> bool:
    """``python.use_<what>``. Each of these is on unless it is turned off."""
    value: object = context.variables.get(f"PDM_USE_{what.upper()}")
    if value is None:
        files = [os.path.join(project, name) for name in (".pdm.toml", "pdm.toml")]
        value = _setting("python", f"use_{what}", context, *files)
    return value is None or is_true(value)


def central_folders(context: Context) -> list[str]:
    return _folders("venv", "location", "venvs", context)


def python_folders(context: Context) -> list[str]:
    return _folders("python", "install_root", "python", context)


def central_environments(project: str, context: Context) -> list[str]:
    folder = context.cached(central_folders)[0]
    if not context.disk.listing(folder):
        return []
    return named_like(central_stem(project), folder, context)


def central_stem(project: str) -> str:
    """How the names of the project's central environments begin."""
    return f"{os.path.basename(project)}-{path_hash(project.replace(os.sep, '/'), 'md5')}-"


def makes_it_in_project(project: str, context: Context) -> bool:
    """Whether a new environment is the project's ``.venv``."""
    value: object = context.variables.get("PDM_VENV_IN_PROJECT")
    if value is None:
        value = _setting("venv", "in_project", context, os.path.join(project, "pdm.toml"))
    return value is None or is_true(value)


def workspace_root(project: str, context: Context) -> str | None:
    """Unlike uv, PDM tries every project above a member."""
    if "pyproject.toml" in context.disk.listing(project):
        for root in places.upwards(os.path.dirname(project)):
            if context.disk.is_file(os.path.join(root, "pyproject.toml")):
                members = lookup(tool_table("pdm", root, context), "workspace", "members")
                if is_member(project, root, members):
                    return root
    return None


def _own_folder(parent: str, context: Context) -> str:
    return os.path.join(parent, "pdm", "pdm") if context.windows else os.path.join(parent, "pdm")


def _site_folder(context: Context) -> str:
    if context.windows:
        return places.program_data(context)
    moved = (context.variable("XDG_CONFIG_DIRS") or "").split(":")[0]
    usual = "/Library/Application Support" if context.macos else "/etc/xdg"
    return context.expand(moved) or context.root + usual


def _settings_files(context: Context) -> tuple[str, str]:
    site = _site_folder(context)
    user, system = (
        os.path.join(_own_folder(parent, context), "config.toml")
        for parent in (places.user_config(context), site)
    )
    return path_variable("PDM_CONFIG_FILE", None, context) or user, system


def _setting(section: str, key: str, context: Context, *project_files: str) -> object:
    for file in (*project_files, *_settings_files(context)):
        value = lookup(read_toml(file, context), section, key)
        if value is not None:
            return value
    return None


def _folders(section: str, key: str, name: str, context: Context) -> list[str]:
    """The folder in use, then the default one, which may hold what was made earlier."""
    default = os.path.join(_own_folder(places.user_data(context), context), name)
    value = _setting(section, key, context)
    chosen = path_setting(f"PDM's {section}.{key}", value, None, context)
    return [context.disk.real(folder) for folder in (chosen, default) if folder]


# Finding


def find(context: Context) -> Iterator[str]:
    return folders_in({*central_folders(context), *python_folders(context)}, context)


def claim(layout: Layout, context: Context) -> Claim | None:
    disk, name = context.disk, layout.folder_name
    if layout.style == "base":
        ours = "@" in name and layout.parent in context.cached(python_folders)
        return managed_python("pdm", name, context) if ours else None
    if name in IN_PROJECT:
        neighbours = disk.listing(layout.parent)
        if SELECTION not in neighbours and (
            "pdm.lock" not in neighbours or left_by_uv(layout, neighbours)
        ):
            return None
        if _first_venv_in(layout.parent, context) == layout.prefix:
            return Claim("pdm", places.find_tool("pdm", context), project=layout.parent)
    elif layout.parent in context.cached(central_folders):
        return Claim("pdm", places.find_tool("pdm", context)) if _CENTRAL.match(name) else None
    return None


def _first_venv_in(project: str, context: Context) -> str | None:
    folders = (os.path.join(project, name) for name in IN_PROJECT)
    return next((f for f in folders if "pyvenv.cfg" in context.disk.listing(f)), None)


# Choosing


def prefer(project: str, context: Context) -> Preference | None:
    if not (_has_signs(project, context) or workspace_root(project, context)):
        return None
    why = ""
    if named := path_variable("PDM_PROJECT", project, context):
        project = context.disk.real(named)
        why = f", as PDM_PROJECT names {project}"
    while root := workspace_root(project, context):
        project, why = root, f", as the project is in the workspace of {root}"
    choice = _resolve(project, context)
    if choice.path is None:
        return choice
    record = context.identify(choice.path)
    is_shared = record and is_base(record) and record.kind != "conda"
    if is_shared or not is_enabled("venv", project, context):
        left_to_the_tool("pdm run", f"import from {_PACKAGES}", context)
    return Preference(choice.reason + why, choice.path)


def _has_signs(project: str, context: Context) -> bool:
    names, table = context.disk.listing(project), tool_table("pdm", project, context)
    return (
        any(name in names for name in (SELECTION, "pdm.lock", "pdm.toml", ".pdm.toml"))
        or table == {}
        or not _BACKEND_KEYS.issuperset(table or ())
        or bool(central_environments(project, context))
    )


def _resolve(project: str, context: Context) -> Preference:
    saved = _saved(project, context)
    uses_venv = is_enabled("venv", project, context)
    if saved and _suits(_python_at(saved.path, context), project, context):
        return saved
    if uses_venv and (existing := _existing(project, context)):
        return existing
    if not uses_venv or _PACKAGES in context.disk.listing(project):
        for record in _installations(project, context):
            if record and _suits(record, project, context):
                reason = "it is the first Python that PDM would find for the project"
                return Preference(reason, record.executable)
        return unmade("PDM has no interpreter that suits it", "pdm use")
    if saved and saved.path and _python_at(saved.path, context) is None:
        return if_made(saved.path, saved.reason, context, "pdm use")
    has = "seems to have" if may_have_missed(context) else "has"
    return unmade(f"PDM {has} no environment that suits it yet")


def _python_at(path: str | None, context: Context) -> Environment | None:
    record = context.identify(path) if path else None
    return record if record and runs(record) else None


def _suits(record: Environment | None, project: str, context: Context) -> bool:
    return record is not None and supports(project, record.version, context)


def _saved(project: str, context: Context) -> Preference | None:
    if is_true(context.variable("PDM_IGNORE_SAVED_PYTHON")):
        return None
    if forced := path_variable("PDM_PYTHON", project, context):
        return Preference("PDM_PYTHON selects it", forced)
    if saved := path_in_file(os.path.join(project, SELECTION), project, context):
        return Preference(f"{SELECTION} selects it", saved)
    former = lookup_text(read_toml(os.path.join(project, ".pdm.toml"), context), "python", "path")
    path = as_path(former, project, context)
    return Preference(".pdm.toml selects it", path) if path else None


def _existing(project: str, context: Context) -> Preference | None:
    active, ignored = active_environment(context), None
    if is_true(context.variable("PDM_IGNORE_ACTIVE_VENV")):
        active, ignored = None, active
    if _suits(_python_at(active, context), project, context):
        return Preference("PDM uses the active environment", active)
    local = _first_python_in(project, context)
    suitable = [
        path
        for path in (local, *central_environments(project, context))
        if path != ignored and _suits(_python_at(path, context), project, context)
    ]
    if not suitable:
        return None
    reason = "it is PDM's environment for the project"
    if len(suitable) > 1 and suitable[0] != local:
        # It takes whichever the file system lists first.
        reason = f"it is one of {len(suitable)} that PDM might take: run `pdm use` to settle it"
    return Preference(reason, suitable[0])


def _first_python_in(project: str, context: Context) -> str | None:
    python = "Scripts/python.exe" if context.windows else "bin/python"
    for name in IN_PROJECT:
        if context.disk.kind(os.path.join(project, name, python)) != "missing":
            return os.path.join(project, name)
    return None


def _installations(project: str, context: Context) -> Iterator[Environment | None]:
    folder, request = context.start or project, _request(project, context)
    if request is None:
        shims = locator_of("pyenv", context).discovery.shims
        if shims and is_enabled("pyenv", project, context):  # even if they are not on PATH
            for shim in (os.path.join(each, "python3") for each in shims(context)):
                if context.disk.is_file(shim):
                    yield started_by(shim, folder, context)
        program = python_on_path(context)
        yield started_by(program, folder, context) if program else None
    own = folders_in(python_folders(context), context)
    for record in pythons_on_offer(own, folder, context):
        if request is None or request.admits(record):
            yield record


def _request(project: str, context: Context) -> VersionRequest | None:
    """It heeds a version file of one line, if ``requires-python`` allows that version."""
    if not is_enabled("python_version", project, context):
        return None
    lines = read_lines(os.path.join(project, ".python-version"), context)
    wanted = context.variable("PDM_PYTHON_VERSION") or (lines[0] if len(lines) == 1 else None)
    return VersionRequest.parse(wanted) if wanted and supports(project, wanted, context) else None


# Changing


def on_redirect(redirect: Redirect, context: Context) -> Consequence | None:
    if "pdm" not in redirect.tools:
        return None
    project, target = redirect.project, redirect.target
    dot_venv, choice = os.path.join(project, ".venv"), prefer(project, context)
    chosen = choice.path if choice and choice.path and not is_within(choice.path, dot_venv) else ""
    record = context.identify(chosen) if chosen else None
    strips = Consequence("strips", "`pdm sync --clean` would uninstall whatever pdm.lock lacks")
    if record and record.id == target.id:
        return strips
    # Even if it has another environment today, it clears .venv whenever it next makes one.
    if redirect.link and not supports(project, target.version, context):
        misfit = f"its Python {target.version} does not suit requires-python"
        return Consequence("deletes", f"`pdm run` would empty {target.prefix}, as {misfit}")
    remedy = f"`pdm use {shlex.quote(target.executable or '')}` selects it for PDM"
    # A link comes before the project's other environments, but not before a saved choice.
    is_saved = SELECTION in context.disk.listing(project)
    if (record and (is_saved or not redirect.link)) or not is_enabled("venv", project, context):
        if redirect.link:
            later = "`pdm run` ignores it today, but empties it when it next makes an environment"
            return Consequence("strips", later)
        return Consequence("ignores", f"`pdm run` ignores it; {remedy}")
    if redirect.link:
        return strips
    message = f"`pdm run` would replace the file with a new environment; {remedy}"
    return Consequence("overwrites", message)


def sync(request: SyncRequest, context: Context) -> Recipe:
    pdm, existing = program_of(find_tool("pdm", context)), request.existing
    root = workspace_root(request.project, context) or request.project
    commands: list[tuple[str, ...]] = []
    unfit = None
    if existing and existing.prefix and (not request.python or is_within(existing.prefix, root)):
        prefix = existing.prefix
    elif not is_enabled("venv", root, context):
        raise BadInput("with python.use_venv off, PDM makes no environment", "system")
    elif makes_it_in_project(root, context):
        # It has passed over whatever is there, and will clear that.
        prefix, unfit = os.path.join(root, ".venv"), "its Python does not suit requires-python"
    else:  # the name depends on the Python, so that is settled here
        base = request.base(None)
        name = series(base.version or "")
        prefix = os.path.join(central_folders(context)[0], central_stem(root) + name)
        commands.append((pdm, "venv", "create", "--name", name, str(base.executable)))
    if request.python:
        python = str(request.python.executable)
        commands = commands or [(python, "-m", "venv", "--without-pip", prefix)]
        commands.append((pdm, "use", "--first", "--no-version-file", prefix))
    wanted, lock = request.wanted, os.path.join(root, "pdm.lock")
    groups = [*wanted.groups, *wanted.extras]
    covered = lookup(read_toml(lock, context), "metadata", "groups")
    covered = [normalised(str(each)) for each in covered] if isinstance(covered, list) else []
    if covered and not request.locked and not set(map(normalised, groups)) <= set(covered):
        # It installs no group that the lock file lacks.
        commands.append((pdm, "lock", "--update-reuse", *each_with("--group", covered + groups)))
    # Where no development group is named, it would take them all.
    options = [*each_with("--group", groups), *["--prod"] * (not wanted.groups)]
    commands.append((pdm, "install", *options, *["--check"] * request.locked, *request.arguments))
    pylock = os.path.join(root, "pylock.toml")
    has_pylock = lookup_text(read_toml(pylock, context), "created-by") == "pdm"
    return Recipe(
        prefix=prefix,
        commands=tuple(commands),
        variables={"PDM_PROJECT": None},
        files=(lock, os.path.join(root, SELECTION), *[pylock] * has_pylock),
        unfit=unfit,
        pip="unwanted",
        follows_pylock=has_pylock,
    )


def plan_removal(plan: Plan, context: Context) -> Plan:
    """As ``pdm venv remove`` does, forget the project's choice if it was this."""
    assert plan.environment
    if plan.environment.kind == "pdm-python":
        return removing_version(plan, context)
    if project := plan.environment.project:
        selection = os.path.join(project, SELECTION)
        saved = path_in_file(selection, project, context)
        if saved and is_within(context.disk.real(os.path.dirname(saved)), plan.prefix):
            return removing_file(plan, selection, context)
    return plan


def plan_repair(draft: Plan, context: Context) -> Plan:
    python = python_in(draft, context)
    # A copied project would go on using the original's environment.
    selection = os.path.join(os.path.dirname(draft.prefix), SELECTION)
    former, selected = former_place(draft.prefix, context), path_in_file(selection, None, context)
    if former and selected and is_within(selected, former):
        draft = draft.adding(Write(selection, python))
    return draft


def caches(context: Context) -> Iterator[ToolCache]:
    """``packages`` is never cleared: PDM takes what only the trash links to for unused."""
    values = (read_toml(file, context).get("cache_dir") for file in _settings_files(context))
    value = context.variable("PDM_CACHE_DIR") or next(filter(None, values), None)
    usual = _own_folder(places.user_cache(context), context)
    usual = os.path.join(usual, "Cache") if context.windows else usual
    folder = context.disk.real(path_setting("PDM's cache_dir", value, None, context) or usual)
    prunings = tuple(
        Pruning(("cache", "clear", name), (os.path.join(folder, name),))
        for name in ("hashes", "http", "metadata", "wheels")
    )
    variables: dict[str, str | None] = {"PDM_CACHE_DIR": folder, "PDM_CHECK_UPDATE": "false"}
    homes = (os.path.join(folder, "packages"),)
    yield ToolCache("pdm", folder, find_tool("pdm", context), prunings, variables, homes)


LOCATOR = Locator(
    manager="pdm",
    kinds={"pdm": "Venv", "pdm-python": None},
    variables=VARIABLES,
    discovery=Discovery(find=find, styles=("venv", "base"), claim=claim),
    projects=ProjectRules(
        markers=("pyproject.toml",),
        owned=central_environments,
        workspace_root=workspace_root,
        project_files=("pdm.toml",),
        named_after_project=os.path.basename,
    ),
    choice=ChoiceRules(prefer=prefer, role="project", lock_file="pdm.lock", ignores_path=True),
    upkeep=Upkeep(
        caches=caches,
        create=INSTALL,
        on_redirect=on_redirect,
        plan_removal=plan_removal,
        sync=sync,
        plan_repair=plan_repair,
    ),
)
