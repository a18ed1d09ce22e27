"""The environment that ``poetry run`` uses, as its ``EnvManager`` decides.

It looks for one that is there: the active one, ``.venv``, or the central one for the series that
``poetry env use`` chose or that ``python`` has. Failing that, it picks a Python that suits the
project, and uses or makes the environment for it.
"""

import os
import re

from pyroost.locators.common import findpython
from pyroost.locators.common.project_tools import (
    active_environment,
    folders_in,
    may_have_missed,
    program_of,
    tool_table,
    would_not_use,
)
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.formats import lookup_text, read_toml
from pyroost.locators.layouts.locator import Consequence, Preference, Recipe, Redirect, SyncRequest
from pyroost.locators.layouts.projects import DOT_VENV, pyproject
from pyroost.locators.layouts.shims import is_shim
from pyroost.locators.model.notices import BadInput
from pyroost.locators.model.patterns import lazy_pattern
from pyroost.locators.model.record import Environment
from pyroost.locators.model.versions import pep440, satisfies, series, version_key
from pyroost.locators.tools.poetry import settings

_TERM = lazy_pattern(r"(\^|~=?|[<>=!]=?)?\s*(\d+(?:\.\d+)*)(\.\*)?")


def prefer(project: str, context: Context) -> Preference | None:
    names = context.disk.listing(project)
    if "pyproject.toml" not in names:
        return None
    central = settings.central_environments(project, context)
    has_files = "poetry.lock" in names or "poetry.toml" in names
    if not (has_files or central or tool_table("poetry", project, context) is not None):
        return None
    by_series = {path.rpartition("-py")[2]: path for path in central}
    chosen = chosen_series(project, context)
    dot_venv = os.path.join(project, DOT_VENV)
    if not chosen and (active := active_environment(context)):
        return _checked("Poetry uses the active environment", active, project, context)
    if settings.in_project(project, context) is not False and context.disk.is_folder(dot_venv):
        return _checked("Poetry uses the project's .venv", dot_venv, project, context)
    if settings.flag("virtualenvs.create", project, context) is False:
        return _without_an_environment(project, context)
    if chosen and chosen in by_series:
        return _checked("`poetry env use` selected it", by_series[chosen], project, context)
    if not by_series:
        return _unmade("for it yet", context)
    if chosen:
        message = f"the environment that `poetry env use {chosen}` selected is gone"
        context.disk.notice("missing", message)
    return _by_python(by_series, bool(chosen), project, context)


def chosen_series(project: str, context: Context) -> str | None:
    folder = settings.central_folder(project, context)
    choices = read_toml(os.path.join(folder, "envs.toml"), context) if folder else {}
    return pep440(lookup_text(choices, settings.stem(project, context), "minor"))


def _checked(reason: str, path: str, project: str, context: Context) -> Preference:
    """Poetry stops at an environment that does not suit the project. It seeks no other."""
    record = context.identify(path)
    if record and record.version and not _allows(record.version, project, context):
        would_not_use("Poetry", f"the project does not allow Python {record.version}", context)
    return Preference(reason, path)


def _unmade(detail: str, context: Context) -> Preference:
    has = "seems to have" if may_have_missed(context) else "has"
    return Preference(f"Poetry {has} no environment {detail}: run `{settings.INSTALL}`", None)


def _without_an_environment(project: str, context: Context) -> Preference | None:
    reason = "with virtualenvs.create off, Poetry uses the Python that it is installed with"
    own = _own_python(project, context)
    if own and (path := own.base_executable or own.executable):
        return _checked(reason, path, project, context)
    context.disk.notice("setting-not-followed", f"{reason}, which was not found")
    return None


def _by_python(
    by_series: dict[str, str], was_chosen: bool, project: str, context: Context
) -> Preference:
    current = _preferred_python(project, context)
    if current is None or current.version is None:
        which = "only" if len(by_series) == 1 else "newest"
        doubt = "though it goes by the `python` on PATH, whose version is unknown"
        reason = f"it is Poetry's {which} environment for the project, {doubt}"
        return Preference(reason, by_series[max(by_series, key=version_key)])
    version, role = current.version, "the current Python"
    if series(version) in by_series and not was_chosen:
        reason = f"it is Poetry's environment for {role}, {series(version)}"
        return _checked(reason, by_series[series(version)], project, context)
    if settings.in_project(project, context):
        return _unmade("in the project yet", context)
    if not _allows(version, project, context):
        allowed = _allowed_versions(project, context)
        if not allowed:
            reason = "Poetry would find no Python that the project allows"
            return Preference(f"{reason}: run `poetry env use`", None)
        version, role = allowed[0], "the newest Python that the project allows"
    if series(version) not in by_series:
        return _unmade(f"for {role}, {series(version)}", context)
    reason = f"it is Poetry's environment for {role}, {series(version)}"
    return Preference(reason, by_series[series(version)])


def _allowed_versions(project: str, context: Context) -> list[str]:
    versions = [record.version or "" for record in _all_pythons(project, context)]
    return [each for each in versions if _allows(each, project, context)]


def _preferred_python(project: str, context: Context) -> Environment | None:
    """It never tries ``python3``. So on Debian it is usually left with its own."""
    if not settings.flag("virtualenvs.use-poetry-python", project, context):
        if program := findpython.on_path("python", context):
            return findpython.started_by(program, context.start or project, context)
        for record in _all_pythons(project, context):
            # Of the installers' folders, it looks through only these for such a name.
            if record.kind in ("pyenv", "asdf", "poetry-python"):
                return record
    return _own_python(project, context)


def _all_pythons(project: str, context: Context) -> list[Environment]:
    own = folders_in(settings.python_folders(context), context)
    records = findpython.newest_first(own, context.start or project, context)
    active = context.variable_path("VIRTUAL_ENV")
    return [each for each in records if not active or each.prefix != context.disk.real(active)]


def _own_python(project: str, context: Context) -> Environment | None:
    """The one on its script's first line, else the one beside that script."""
    disk, program = context.disk, settings.poetry_tool(context).executable
    if program is None or is_shim(program, context):
        return None
    script = disk.real(program)
    named = re.match(r"#!\s*(/\S*python[\d.t]*)\s", disk.text(script) or "")
    beside = os.path.join(os.path.dirname(script), "python.exe" if context.windows else "python")
    return findpython.started_by(named[1] if named else beside, project, context)


def _allows(version: str, project: str, context: Context) -> bool:
    wanted = lookup_text(tool_table("poetry", project, context), "dependencies", "python")
    wanted = wanted or lookup_text(pyproject(project, context), "project", "requires-python")
    release = ".".join(map(str, version_key(version)[:3]))  # it overlooks "rc1"
    for alternative in re.split(r"\|\|?", wanted or ""):
        specifiers = [_as_specifier(*term) for term in _TERM.findall(alternative)]
        if satisfies(release, ",".join(specifiers)):
            return True
    return False


def _as_specifier(operator: str, version: str, wildcard: str) -> str:
    """Poetry's own spellings, in PEP 440's."""
    if operator in ("^", "~"):
        fixed = version.split(".")[: 1 if operator == "^" else 2]
        return f">={version},=={'.'.join(fixed)}.*"
    if operator in ("", "=", "=="):
        return f"=={version}{wildcard}"
    return operator + version + (wildcard if operator == "!=" else "")


def on_redirect(redirect: Redirect, context: Context) -> Consequence | None:
    if "poetry" not in redirect.tools:
        return None
    project, version = redirect.project, redirect.target.version
    in_project = settings.in_project(project, context)
    if in_project is False:
        return Consequence("ignores", "`poetry run` ignores it, as virtualenvs.in-project is false")
    if not redirect.link and in_project:
        message = "`poetry run` would replace the file with a new environment; it follows --link"
        return Consequence("overwrites", message)
    if not redirect.link:
        message = "`poetry run` ignores the file and goes by `poetry env use`; it follows --link"
        return Consequence("ignores", message)
    if version and not _allows(version, project, context):
        message = f"`poetry run` would fail, as the project does not allow Python {version}"
        return Consequence("unusable", message)
    return Consequence("strips", "`poetry sync` would uninstall from it whatever poetry.lock lacks")


def sync(request: SyncRequest, context: Context) -> Recipe:
    project, existing = request.project, request.existing
    poetry = program_of(settings.poetry_tool(context))
    if existing and existing.version and not _allows(existing.version, project, context):
        misfit = f"the project does not allow Python {existing.version}, as in {existing.prefix}"
        raise BadInput(f"{misfit}: `pyroost rm` that, or run `poetry env use`", "unsuitable")
    return Recipe(
        prefix=existing.prefix if existing and existing.prefix else _new_prefix(project, context),
        commands=((poetry, "install", "--no-interaction"),),
        files=(os.path.join(project, "poetry.lock"),),
    )


def _new_prefix(project: str, context: Context) -> str:
    if settings.flag("virtualenvs.create", project, context) is False:
        raise BadInput("with virtualenvs.create off, Poetry makes no environment", "system")
    if settings.in_project(project, context):
        return os.path.join(project, DOT_VENV)
    current = _preferred_python(project, context)
    if current and current.version and _allows(current.version, project, context):
        versions = [current.version]
    else:
        versions = _allowed_versions(project, context)
    folder = settings.central_folder(project, context)
    if not (versions and folder):
        reason = "Poetry would find no Python that the project allows: run `poetry env use`"
        raise BadInput(reason, "no-python")
    return os.path.join(folder, f"{settings.stem(project, context)}-py{series(versions[0])}")
