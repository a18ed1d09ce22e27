"""The environment that ``pipenv run`` uses, as its ``VenvLocator`` decides."""

import os
from typing import Literal

from pyroost.locators.common import findpython
from pyroost.locators.common.project_tools import (
    as_boolean,
    as_path,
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
from pyroost.locators.model.notices import BadInput
from pyroost.locators.model.record import Environment, is_within
from pyroost.locators.tools.pipenv import settings

_DEFAULT_DEPTH = 10


def prefer(project: str, context: Context) -> Preference | None:
    if not context.disk.is_file(settings.pipfile(project, context)):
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
        # "./name" has only one part, and so is a name.
        is_path = "/" in redirect.replace(os.sep, "/").removeprefix("./")
        named = as_path(redirect, project if is_path else settings.home(project, context), context)
        return (named, "Pipenv reads it from the .venv file") if named else central
    in_project = settings.in_project(project, context)
    if in_project is None:
        in_project = context.disk.is_folder(dot_venv) and context.disk.kind(central[0]) == "missing"
    return (dot_venv, "Pipenv uses the project's .venv") if in_project else central


def _choose(project: str, context: Context) -> Preference:
    context = settings.with_dot_env(_as_named(project, context), context)
    if active := _active(context):
        return Preference("Pipenv uses the active environment", active)
    named = _as_named(project, context)
    path, reason = location(named, context)
    if named != project:
        reason += f", as PIPENV_PIPFILE names one in {named}"
    return if_made(path, reason, settings.INSTALL, context)


def _uses_system(context: Context) -> bool:
    """This stands for a flag, and so is read before ``.env`` is."""
    return bool(as_boolean(context.variable("PIPENV_SYSTEM")))


def _active(context: Context) -> str | None:
    ignored = "PIPENV_ACTIVE" in context.variables or settings.flag("IGNORE_VIRTUALENVS", context)
    return None if ignored else context.variable_path("VIRTUAL_ENV")


def _as_named(project: str, context: Context) -> str:
    named = settings.named_pipfile(project, context)
    return context.disk.real(os.path.dirname(named)) if named else project


def _objection(path: str, project: str, context: Context) -> str | None:
    start = context.start or project
    if not _reaches(project, start, context) and _choose(start, context).path != path:
        return f"from {start} it does not look as far up as the Pipfile (PIPENV_MAX_DEPTH)"
    record = context.identify(path)
    if record and record.problem and record.problem.code == "base-missing":
        return "`pipenv run python` would start whichever Python is next on PATH"
    wanted = context.variable("PIPENV_PYTHON")
    if wanted and record and record.version:
        python = as_path(wanted, None, context)
        named = context.identify(python) if python else None
        version = named.version if named else wanted
        if version and version[0].isdigit() and not f"{record.version}.".startswith(f"{version}."):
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
        if in_project is False or (in_project is None and has_central):
            return Consequence("ignores", "`pipenv run` ignores the link; it follows a file")
    if not _looks_made(target, context):
        message = f"`pipenv run` would make a new environment on top of {target.prefix}"
        code: Literal["overwrites", "unusable"] = (
            "overwrites" if target.base_executable else "unusable"  # a venv's packages stay
        )
        return Consequence(code, f"{message}, which has no activate script")
    message = "`pipenv clean` would uninstall from it whatever Pipfile.lock lacks"
    deletion = "" if redirect.link else ", and `pipenv --rm` would delete it"
    return Consequence("strips", message + deletion)


def sync(request: SyncRequest, context: Context) -> Recipe:
    pipenv = program_of(find_tool("pipenv", context))
    project, existing = _as_named(request.project, context), request.existing
    context = settings.with_dot_env(project, context)
    if existing and not _looks_made(existing, context):
        reason = f"Pipenv would build on top of {existing.prefix}, which has no activate script"
        raise BadInput(reason, "unsuitable")
    return Recipe(
        prefix=location(project, context)[0],
        commands=((pipenv, "install", "--dev"),),
        files=(settings.pipfile(project, context) + ".lock",),
    )


def _looks_made(record: Environment, context: Context) -> bool:
    """That script is how Pipenv tells whether there is an environment."""
    scripts = context.disk.listing(os.path.dirname(record.executable)) if record.executable else {}
    return "activate" in scripts or "activate.bat" in scripts
