"""The environment that ``pipenv run`` uses, as its ``VenvLocator`` decides."""

import os
from typing import Literal

from pyroost.locators.common import findpython
from pyroost.locators.common.project_tools import (
    as_boolean,
    as_path,
    cannot_follow,
    if_made,
    left_to_the_tool,
    program_of,
    would_not_use,
)
from pyroost.locators.common.version_managers import behind_shim
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.places import find_tool
from pyroost.locators.layouts.locator import Consequence, Preference, Recipe, Redirect, SyncRequest
from pyroost.locators.layouts.projects import DOT_VENV, redirect_text
from pyroost.locators.layouts.pyvenv import CONFIG
from pyroost.locators.model.notices import BadInput
from pyroost.locators.model.record import Environment, is_within
from pyroost.locators.tools.pipenv import settings

_DEFAULT_DEPTH = 10


def prefer(project: str, context: Context) -> Preference | None:
    if not settings.is_used_by(project, context):
        return None
    if file := settings.dot_env(_as_named(project, context), context):
        left_to_the_tool("pipenv run", f"set the variables in {file}", context)
    if _uses_system(context):
        python = findpython.on_path("python", context) or findpython.on_path("python3", context)
        path = python and behind_shim(python, context.start or project, context)
        return Preference("with PIPENV_SYSTEM, Pipenv uses the Python on PATH", path)
    choice = _choose(project, context)
    if choice.path and (cause := _objection(choice.path, project, context)):
        would_not_use("Pipenv", cause, context)
    return choice


def outranks_redirect(project: str, context: Context) -> bool:
    if _uses_system(context):
        return True
    context = settings.with_dot_env(_as_named(project, context), context)
    return _active(context) is not None or _as_named(project, context) != project


def location(project: str, context: Context) -> tuple[str, str]:
    """Where Pipenv keeps the project's environment, and why there."""
    dot_venv = os.path.join(project, DOT_VENV)
    central = settings.central(project, context), "it is Pipenv's environment for the project"
    redirect = redirect_text(project, context)
    if redirect is not None:
        is_path = _is_path(redirect, project, context)
        named = as_path(redirect, project if is_path else settings.home(project, context), context)
        return (named, "Pipenv reads it from the .venv file") if named else central
    in_project = settings.in_project(project, context)
    if in_project is None:
        in_project = context.disk.is_folder(dot_venv) and context.disk.kind(central[0]) == "missing"
    return (dot_venv, "Pipenv uses the project's .venv") if in_project else central


def _is_path(redirect: str, project: str, context: Context) -> bool:
    """Otherwise it is the name of a central environment, as both ``name`` and ``./name`` were."""
    line = redirect.replace(os.sep, "/")
    if "/" in line.removeprefix("./"):
        return True
    local = as_path(line, project, context)
    is_made = local is not None and CONFIG in context.disk.listing(local)
    if not (is_made or "/" in line):
        return False
    is_recent = settings.follows_pep_832(project, context)
    return is_made if is_recent is None else is_recent


def _choose(project: str, context: Context) -> Preference:
    context = settings.with_dot_env(_as_named(project, context), context)
    if active := _active(context):
        return Preference("Pipenv uses the active environment", active)
    if _is_in_ram(context):
        cannot_follow("PIPENV_VENV_IN_RAM", "the place depends on what is mounted", context)
    named = _as_named(project, context)
    path, reason = location(named, context)
    if named != project:
        reason += f", as PIPENV_PIPFILE names one in {named}"
    return if_made(path, reason, settings.INSTALL, context)


def _uses_system(context: Context) -> bool:
    """This stands for a flag, and so is read before ``.env`` is."""
    return bool(as_boolean(context.variable("PIPENV_SYSTEM")))


def _is_in_ram(context: Context) -> bool:
    return settings.flag("VENV_IN_RAM", context) is True


def _active(context: Context) -> str | None:
    ignored = "PIPENV_ACTIVE" in context.variables or settings.flag("IGNORE_VIRTUALENVS", context)
    return None if ignored else context.variable_path("VIRTUAL_ENV")


def _as_named(project: str, context: Context) -> str:
    named = settings.named_pipfile(project, context)
    return context.disk.real(os.path.dirname(named)) if named else project


def _objection(path: str, project: str, context: Context) -> str | None:
    start = context.start or project
    if not _reaches(project, start, context) and _choose(start, context).path != path:
        name = "pyproject.toml" if settings.has_pyproject(project, context) else "the Pipfile"
        return f"from {start} it does not look as far up as {name} (PIPENV_MAX_DEPTH)"
    is_active = path == _active(settings.with_dot_env(project, context))
    is_blank = not is_active and redirect_text(project, context) == ""
    if is_blank and settings.follows_pep_832(project, context):
        return "it stops at a .venv file that names nothing"
    record = context.identify(path)
    if record and record.problem and record.problem.code == "base-missing":
        return "`pipenv run python` would start whichever Python is next on PATH"
    wanted = context.variable("PIPENV_PYTHON")
    if wanted and record and record.version:
        python = as_path(wanted, None, context)
        named = context.identify(python) if python else None
        version = named.version if named else wanted
        if version and version[0].isdigit() and not f"{record.version}.".startswith(f"{version}."):
            if is_active and settings.follows_pep_832(project, context):
                return None
            return f"its Python is {record.version} and PIPENV_PYTHON asks for {version}"
    return None


def _reaches(project: str, start: str, context: Context) -> bool:
    if context.variable("PIPENV_PIPFILE") or not is_within(start, project):
        return True
    written = context.variable("PIPENV_MAX_DEPTH") or ""
    depth = int(written) if written.isdecimal() and len(written) < 9 else _DEFAULT_DEPTH
    if settings.flag("NO_INHERIT", context):
        depth = 1
    return start.count(os.sep) - project.count(os.sep) < depth


def on_redirect(redirect: Redirect, context: Context) -> Consequence | None:
    if "pipenv" not in redirect.tools:
        return None
    project, target = redirect.project, redirect.target
    context = settings.with_dot_env(project, context)
    if redirect.link:
        in_project = settings.in_project(project, context)
        has_central = context.disk.kind(settings.central(project, context)) != "missing"
        if in_project is None and has_central:
            later = "once that is gone, `pipenv clean` would uninstall from this one"
            return Consequence("strips", f"`pipenv run` prefers its own environment; {later}")
        if in_project is False:
            return Consequence("ignores", "`pipenv run` ignores the link; it follows a file")
    if not _looks_made(target, context):
        message = f"`pipenv run` would make a new environment on top of {target.prefix}"
        # A venv keeps its packages, but is Pipenv's to clean from then on.
        code: Literal["strips", "unusable"] = "strips" if target.base_executable else "unusable"
        return Consequence(code, f"{message}, which has no activate script")
    message = f"`pipenv clean` would uninstall from it whatever {lock_file(project, context)} lacks"
    deletion = "" if redirect.link else ", and `pipenv --rm` would delete it"
    return Consequence("strips", message + deletion)


def lock_file(project: str, context: Context) -> str:
    """The name of the one that the project has, or else of the one that it would get."""
    own, standard = settings.lock_files(project, context)
    names = context.disk.listing(project)
    is_standard = standard in names or settings.has_pyproject(project, context)
    return standard if is_standard and own not in names else own


def sync(request: SyncRequest, context: Context) -> Recipe:
    pipenv = program_of(find_tool("pipenv", context))
    project, existing = _as_named(request.project, context), request.existing
    context = settings.with_dot_env(project, context)
    if existing and not _looks_made(existing, context):
        reason = f"Pipenv would build on top of {existing.prefix}, which has no activate script"
        raise BadInput(reason, "unsuitable")
    if _is_in_ram(context):
        reason = f"with PIPENV_VENV_IN_RAM, only Pipenv knows the place: run `{settings.INSTALL}`"
        raise BadInput(reason, "unsuitable")
    prefix, written = location(project, context)[0], [*settings.lock_files(project, context)]
    if DOT_VENV not in context.disk.listing(project) and not is_within(prefix, project):
        written.append(DOT_VENV)  # a redirect to the new environment
    return Recipe(
        prefix=prefix,
        commands=((pipenv, "install", "--dev"),),
        files=tuple(os.path.join(project, name) for name in written),
    )


def _looks_made(record: Environment, context: Context) -> bool:
    """That script is how Pipenv tells whether there is an environment."""
    scripts = context.disk.listing(os.path.dirname(record.executable)) if record.executable else {}
    return "activate" in scripts or "activate.bat" in scripts
