"""The Python that ``pdm run`` uses, as its ``Project.resolve_interpreter`` decides.

It takes the first that works and suits ``requires-python``: the saved one, the active
environment, the project's own. If none does it makes an environment, unless the project keeps
its packages in ``__pypackages__`` (PEP 582), for which any installation will do.
"""

import os
import shlex
from collections.abc import Iterator

from pyroost.locators.common import findpython
from pyroost.locators.common.project_tools import (
    active_environment,
    as_path,
    folders_in,
    if_made,
    left_to_the_tool,
    may_have_missed,
    path_in_file,
    path_variable,
    program_of,
    supports,
    tool_table,
)
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.formats import lookup_text, read_lines, read_toml
from pyroost.locators.disk.places import find_tool
from pyroost.locators.layouts.locator import (
    Consequence,
    Preference,
    Recipe,
    Redirect,
    SyncRequest,
    locator_of,
)
from pyroost.locators.model.notices import BadInput
from pyroost.locators.model.problems import runs
from pyroost.locators.model.record import Environment, is_base, is_within
from pyroost.locators.model.version_requests import VersionRequest
from pyroost.locators.model.versions import series
from pyroost.locators.tools.pdm import settings
from pyroost.locators.tools.pdm.settings import IN_PROJECT, SELECTION

_PACKAGES = "__pypackages__"
# A project that is only built with pdm-backend has these tables too.
_BACKEND_KEYS = frozenset({"build", "version"})


def prefer(project: str, context: Context) -> Preference | None:
    if not (_has_signs(project, context) or settings.workspace_root(project, context)):
        return None
    why = ""
    if named := path_variable("PDM_PROJECT", project, context):
        project = context.disk.real(named)
        why = f", as PDM_PROJECT names {project}"
    while root := settings.workspace_root(project, context):
        project, why = root, f", as the project is in the workspace of {root}"
    choice = _resolve(project, context)
    if choice.path is None:
        return choice
    record = context.identify(choice.path)
    is_shared = record and is_base(record) and record.kind != "conda"
    if is_shared or not settings.uses("venv", project, context):
        left_to_the_tool("pdm run", f"import from {_PACKAGES}", context)
    return Preference(choice.reason + why, choice.path)


def _has_signs(project: str, context: Context) -> bool:
    names, table = context.disk.listing(project), tool_table("pdm", project, context)
    return (
        any(name in names for name in (SELECTION, "pdm.lock", "pdm.toml", ".pdm.toml"))
        or table == {}
        or not _BACKEND_KEYS.issuperset(table or ())
        or bool(settings.central_environments(project, context))
    )


def _resolve(project: str, context: Context) -> Preference:
    saved = _saved(project, context)
    uses_venv = settings.uses("venv", project, context)
    if saved and _suits(_python_at(saved.path, context), project, context):
        return saved
    if uses_venv and (existing := _existing(project, context)):
        return existing
    if not uses_venv or _PACKAGES in context.disk.listing(project):
        for record in _installations(project, context):
            if record and _suits(record, project, context):
                reason = "it is the first Python that PDM would find for the project"
                return Preference(reason, record.executable)
        return Preference("PDM has no interpreter that suits it: run `pdm use`", None)
    if saved and saved.path and _python_at(saved.path, context) is None:
        return if_made(saved.path, saved.reason, "pdm use", context)
    has = "seems to have" if may_have_missed(context) else "has"
    return Preference(f"PDM {has} no environment that suits it yet: run `{settings.INSTALL}`", None)


def _python_at(path: str | None, context: Context) -> Environment | None:
    record = context.identify(path) if path else None
    return record if record and runs(record) else None


def _suits(record: Environment | None, project: str, context: Context) -> bool:
    return record is not None and supports(project, record.version, context)


def _saved(project: str, context: Context) -> Preference | None:
    if settings.is_true(context.variable("PDM_IGNORE_SAVED_PYTHON")):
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
    if settings.is_true(context.variable("PDM_IGNORE_ACTIVE_VENV")):
        active, ignored = None, active
    if _suits(_python_at(active, context), project, context):
        return Preference("PDM uses the active environment", active)
    local = _in_project(project, context)
    suitable = [
        path
        for path in (local, *settings.central_environments(project, context))
        if path != ignored and _suits(_python_at(path, context), project, context)
    ]
    if not suitable:
        return None
    reason = "it is PDM's environment for the project"
    if len(suitable) > 1 and suitable[0] != local:
        # It takes whichever the file system lists first.
        reason = f"it is one of {len(suitable)} that PDM might take: run `pdm use` to settle it"
    return Preference(reason, suitable[0])


def _in_project(project: str, context: Context) -> str | None:
    python = "Scripts/python.exe" if context.windows else "bin/python"
    for name in IN_PROJECT:
        if context.disk.kind(os.path.join(project, name, python)) != "missing":
            return os.path.join(project, name)
    return None


def _installations(project: str, context: Context) -> Iterator[Environment | None]:
    folder, request = context.start or project, _request(project, context)
    if request is None:
        shims = locator_of("pyenv", context).shims
        if shims and settings.uses("pyenv", project, context):  # even if they are not on PATH
            for shim in (os.path.join(each, "python3") for each in shims(context)):
                if context.disk.is_file(shim):
                    yield findpython.started_by(shim, folder, context)
        program = findpython.on_path("python", context) or findpython.on_path("python3", context)
        yield findpython.started_by(program, folder, context) if program else None
    own = folders_in(settings.python_folders(context), context)
    for record in findpython.newest_first(own, folder, context):
        if request is None or request.admits(record):
            yield record


def _request(project: str, context: Context) -> VersionRequest | None:
    """It heeds a version file of one line, if ``requires-python`` allows that version."""
    if not settings.uses("python_version", project, context):
        return None
    lines = read_lines(os.path.join(project, ".python-version"), context)
    wanted = context.variable("PDM_PYTHON_VERSION") or (lines[0] if len(lines) == 1 else None)
    return VersionRequest.parse(wanted) if wanted and supports(project, wanted, context) else None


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
    if (record and (is_saved or not redirect.link)) or not settings.uses("venv", project, context):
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
    root = settings.workspace_root(request.project, context) or request.project
    commands: list[tuple[str, ...]] = [(pdm, "install")]
    unfit = None
    if existing and existing.prefix:
        prefix = existing.prefix
    elif not settings.uses("venv", root, context):
        raise BadInput("with python.use_venv off, PDM makes no environment", "system")
    elif settings.in_project(root, context):
        # It has passed over whatever is there, and will clear that.
        prefix, unfit = os.path.join(root, ".venv"), "its Python does not suit requires-python"
    else:  # the name depends on the Python, so that is settled here
        base = request.base()
        name = series(base.version or "")
        prefix = os.path.join(settings.central_folders(context)[0], settings.stem(root) + name)
        commands.insert(0, (pdm, "venv", "create", "--name", name, str(base.executable)))
    return Recipe(
        prefix=prefix,
        commands=tuple(commands),
        variables={"PDM_PROJECT": None},
        files=(os.path.join(root, "pdm.lock"), os.path.join(root, SELECTION)),
        unfit=unfit,
    )
