"""Pipenv. Its ``VenvLocator`` is the model for which environment ``pipenv run`` uses.

Its settings are all variables, and the project's ``.env`` file overrides the caller's. A project's
environment is its ``.venv``, or ``<folder>-<hash of the manifest's path>`` in ``WORKON_HOME``.
The manifest is a ``Pipfile``, or from Pipenv 2027 a ``pyproject.toml`` where there is none.

Each environment holds its project's path in ``.project``. So may one of virtualenvwrapper's, in the
same folder, but that ends with a newline and Pipenv's does not. From 2026.20 the project gets a
``.venv`` file too, so it keeps its environment after a move, when ``.project`` is out of date.
"""

import io
import os
import re
from collections.abc import Iterator
from typing import Literal

from msgspec.structs import replace

from pyroost.locators.common.pip_cache import pip_cache
from pyroost.locators.common.project_tools import (
    as_boolean,
    as_path,
    as_table,
    cannot_follow,
    folders_in,
    if_made,
    left_to_the_tool,
    named_like,
    path_hash,
    path_in_file,
    path_setting,
    path_variable,
    program_of,
    tool_table,
    would_not_use,
)
from pyroost.locators.common.variables import expand_variables
from pyroost.locators.common.version_managers import behind_shim, python_on_path
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.formats import Document, lookup, lookup_text, read_toml
from pyroost.locators.disk.places import find_tool, real_folders, xdg_data
from pyroost.locators.disk.syscalls import MAX_TOML_SIZE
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
)
from pyroost.locators.layouts.projects import DOT_VENV, dot_venv_target, redirect_text
from pyroost.locators.layouts.pyvenv import CONFIG
from pyroost.locators.model.cache import ToolCache
from pyroost.locators.model.notices import BadInput
from pyroost.locators.model.record import Environment, is_within
from pyroost.locators.packages import site_folders

INSTALL = "pipenv install"
PIPFILE = "Pipfile"
PYPROJECT = "pyproject.toml"
MANIFESTS = (PIPFILE, PYPROJECT)
PIPFILE_LOCK = "Pipfile.lock"
VARIABLES = (
    *("WORKON_HOME", "PIPENV_CUSTOM_VENV_NAME", "PIPENV_PYTHON", "PIPENV_PIPFILE"),
    *("PIPENV_VENV_IN_PROJECT", "PIPENV_NO_VENV_IN_PROJECT", "PIPENV_ACTIVE"),
    *("PIPENV_IGNORE_VIRTUALENVS", "PIPENV_NO_IGNORE_VIRTUALENVS", "PIPENV_SYSTEM"),
    *("PIPENV_DOTENV_LOCATION", "PIPENV_DONT_LOAD_ENV", "PIPENV_MAX_DEPTH", "PIPENV_NO_INHERIT"),
    "PIPENV_VENV_IN_RAM",
)
_FROM_DOT_ENV = (*VARIABLES, "XDG_DATA_HOME", "VIRTUAL_ENV")
_MAX_VALUE_LENGTH = 32 * 1024
_DEFAULT_DEPTH = 10
_LINK = ".project"
_WROTE_REDIRECT = ".pipenv-redirect"


# Settings


def flag(name: str, context: Context) -> bool | str | None:
    """``PIPENV_<name>``, or the opposite of ``PIPENV_NO_<name>``. Any other word stays a word."""
    for variable, is_opposite in ((f"PIPENV_{name}", False), (f"PIPENV_NO_{name}", True)):
        if variable in context.variables:
            meaning = as_boolean(context.variables[variable])
            return context.variables[variable] if meaning is None else meaning != is_opposite
    return None


def dot_env(project: str, context: Context) -> str | None:
    """The file that Pipenv would load."""
    if flag("DONT_LOAD_ENV", context):
        return None
    named = path_variable("PIPENV_DOTENV_LOCATION", project, context)
    file = named or os.path.join(project, ".env")
    return file if context.disk.is_file(file) else None


def with_dot_env(project: str, context: Context) -> Context:
    """The caller, as Pipenv sees it once it has loaded that file."""
    file = dot_env(project, context)
    text = (context.disk.text(file) if file else None) or ""
    if not any(name in text for name in _FROM_DOT_ENV):
        return context
    from dotenv.parser import parse_stream
    from dotenv.variables import parse_variables

    known: dict[str, str] = {"HOME": context.home, **context.variables}
    for binding in parse_stream(io.StringIO(text)):
        if binding.error:
            cannot_follow(f"line {binding.original.line} of {file}", "it is malformed", context)
        if binding.key is None or binding.value is None:
            continue
        atoms = list(parse_variables(binding.value))
        # Each line may refer to the one before several times, and so grow without end.
        pieces = [atom.resolve(known) for atom in atoms]
        if sum(map(len, pieces)) > _MAX_VALUE_LENGTH:
            cannot_follow(f"{binding.key} in {file}", "its value is too long", context)
            continue
        names = [getattr(atom, "name", None) for atom in atoms]
        unknown = [name for name in names if name and name not in known]
        if unknown and binding.key in _FROM_DOT_ENV:
            cannot_follow(f"{binding.key} in {file}", f"${unknown[0]} is not known", context)
        known[binding.key] = "".join(pieces)
    loaded = {name: known[name] for name in _FROM_DOT_ENV if name in known}
    return replace(context, variables=context.variables | loaded)


def default_home(context: Context) -> str:
    if context.windows:
        return context.in_home(".virtualenvs")
    return os.path.join(xdg_data(context), "virtualenvs")


def workon_home(project: str | None, context: Context) -> str:
    """The folder of central environments."""
    written = context.variable("WORKON_HOME") or ""
    chosen = expand_variables(written, "WORKON_HOME", context) or written  # as Pipenv leaves it
    return path_setting("WORKON_HOME", chosen, project, context) or default_home(context)


def named_pipfile(project: str, context: Context) -> str | None:
    return path_variable("PIPENV_PIPFILE", project, context)


def manifest(project: str, context: Context) -> str:
    """The path of the project's manifest, whether or not that exists."""
    named = named_pipfile(project, context)
    if named and context.disk.real(os.path.dirname(named)) == project:
        return named
    names = context.disk.listing(project)
    is_standard = PYPROJECT in names and PIPFILE not in names
    return os.path.join(project, PYPROJECT if is_standard else PIPFILE)


def has_pyproject(project: str, context: Context) -> bool:
    """Whether that is the manifest, which no Pipenv before 2027 reads."""
    return os.path.basename(manifest(project, context)) == PYPROJECT


def follows_pep_832(project: str, context: Context) -> bool | None:
    return _is_at_least((2026, 20), project, context)


def _is_at_least(wanted: tuple[int, int], project: str, context: Context) -> bool | None:
    """Whether the installed Pipenv is that release or later. A shim or a wrapper does not tell."""
    if has_pyproject(project, context):
        return True
    release = site_folders.release_of(find_tool("pipenv", context), context)
    return release and release >= wanted


def is_used_by(project: str, context: Context) -> bool:
    """Pipenv would take nearly any ``pyproject.toml``, so it must have left its mark."""
    if not has_pyproject(project, context):
        return context.disk.is_file(manifest(project, context))
    return tool_table("pipenv", project, context) is not None or has_own_pylock(project, context)


def _options(project: str, context: Context) -> Document:
    if has_pyproject(project, context):
        return tool_table("pipenv", project, context) or {}
    return as_table(lookup(read_toml(manifest(project, context), context), "pipenv"))


def lock_files(project: str, context: Context) -> tuple[str, str]:
    """The names of its lock file in Pipenv's own format, and in the standard one."""
    file = os.path.basename(manifest(project, context))
    own = PIPFILE_LOCK if file == PYPROJECT else f"{file}.lock"
    name = _options(project, context).get("pylock_name")
    if isinstance(name, str) and re.fullmatch(r"[\w-]+", name):
        return own, f"pylock.{name}.toml"
    names = context.disk.listing(project)
    found = [name for name in names if name.startswith("pylock.") and name.endswith(".toml")]
    return own, found[0] if len(found) == 1 else "pylock.toml"


def has_own_pylock(project: str, context: Context) -> bool:
    """Other tools write that format too. It can be large, so it is not parsed."""
    name = lock_files(project, context)[1]
    if name not in context.disk.listing(project):
        return False
    text = context.disk.text(os.path.join(project, name), MAX_TOML_SIZE) or ""
    return re.search(r"""(?m)^created-by *= *["']pipenv\b""", text) is not None


def central_stem(file: str) -> str:
    """How the names of the central environments for this manifest begin."""
    name = re.sub(r'[ &$`!*@"()\[\]\\\r\n\t]', "_", os.path.basename(os.path.dirname(file)))
    return f"{name[:42]}-{path_hash(file)}"


def central_environment(project: str, context: Context) -> str:
    """Where the project's environment is, or would be, if it is not in the project."""
    python = context.variable("PIPENV_PYTHON")
    suffix = "-" + os.path.basename(python) if python else ""
    name = (
        context.variable("PIPENV_CUSTOM_VENV_NAME")
        or central_stem(manifest(project, context)) + suffix
    )
    return os.path.join(workon_home(project, context), name)


def in_project(project: str, context: Context) -> bool | None:
    """``None`` leaves it to whichever of the two places has an environment."""
    asked = flag("VENV_IN_PROJECT", context)
    if isinstance(asked, bool):
        return asked
    setting = _options(project, context).get("venv_in_project")
    if setting is not None:
        return bool(setting)
    # A word such as "enabled" makes no .venv, but it does put one that is there first.
    return True if asked and context.disk.is_folder(os.path.join(project, ".venv")) else None


# Finding


def find(context: Context) -> Iterator[str]:
    return folders_in({workon_home(None, context), default_home(context)}, context)


def claim(layout: Layout, context: Context) -> Claim | None:
    if _LINK not in layout.names:
        return None
    disk = context.disk
    if layout.folder_name == DOT_VENV and is_used_by(layout.parent, context):
        return Claim("pipenv", find_tool("pipenv", context), project=layout.parent)
    link = os.path.join(layout.prefix, _LINK)
    project = path_in_file(link, None, context)
    if project is None:
        return None
    # The hash still tells when the project is gone.
    own = manifest(project, context)
    manifests = {own, *(os.path.join(project, name) for name in MANIFESTS)}
    hashed = layout.folder_name.startswith(tuple(map(central_stem, manifests)))
    if not (hashed or _WROTE_REDIRECT in layout.names):
        ours = layout.parent in context.cached(_unshared_homes)
        ours = ours or not (disk.text(link) or "").endswith("\n")
        if not (ours and disk.is_file(own)):
            return None
    return Claim("pipenv", find_tool("pipenv", context), project=disk.real(project))


def _unshared_homes(context: Context) -> frozenset[str]:
    """Pipenv's default folder, unless virtualenvwrapper may use it too."""
    shared = context.windows or context.variable("WORKON_HOME")
    return real_folders([] if shared else [default_home(context)], context)


def owned(project: str, context: Context) -> list[str]:
    if not is_used_by(project, context):
        # `pipenv run` alone makes an environment, and leaves nothing but the redirect.
        is_redirected = context.disk.listing(project).get(DOT_VENV) == "file"
        target = dot_venv_target(project, context) if is_redirected else None
        return [target] if target and _WROTE_REDIRECT in context.disk.listing(target) else []
    context = with_dot_env(project, context)
    central = named_like(
        central_stem(manifest(project, context)), workon_home(project, context), context
    )
    if not redirect_text(project, context):
        return central
    return [*central, location(project, context)[0]]


# Choosing


def prefer(project: str, context: Context) -> Preference | None:
    if not is_used_by(project, context):
        return None
    if file := dot_env(_project_in_use(project, context), context):
        left_to_the_tool("pipenv run", f"set the variables in {file}", context)
    if _uses_system(context):
        python = python_on_path(context)
        path = python and behind_shim(python, context.start or project, context)
        return Preference("with PIPENV_SYSTEM, Pipenv uses the Python on PATH", path)
    choice = _choose(project, context)
    if choice.path and (cause := _objection(choice.path, project, context)):
        would_not_use("Pipenv", cause, context)
    return choice


def outranks_redirect(project: str, context: Context) -> bool:
    if _uses_system(context):
        return True
    context = with_dot_env(_project_in_use(project, context), context)
    return _active(context) is not None or _project_in_use(project, context) != project


def location(project: str, context: Context) -> tuple[str, str]:
    """Where Pipenv keeps the project's environment, and why there."""
    dot_venv = os.path.join(project, DOT_VENV)
    own = central_environment(project, context), "it is Pipenv's environment for the project"
    redirect = redirect_text(project, context)
    if redirect is not None:
        is_path = _is_path(redirect, project, context)
        named = as_path(redirect, project if is_path else workon_home(project, context), context)
        return (named, "Pipenv reads it from the .venv file") if named else own
    is_inside = in_project(project, context)
    if is_inside is None:
        is_inside = context.disk.is_folder(dot_venv) and (
            context.disk.kind(own[0]) == "missing"
            or _is_at_least((2026, 0), project, context) is False
        )
    return (dot_venv, "Pipenv uses the project's .venv") if is_inside else own


def _is_path(redirect: str, project: str, context: Context) -> bool:
    """Otherwise it is the name of a central environment, as both ``name`` and ``./name`` were."""
    line = redirect.replace(os.sep, "/")
    if "/" in line.removeprefix("./"):
        return True
    local = as_path(line, project, context)
    is_made = local is not None and CONFIG in context.disk.listing(local)
    if not (is_made or "/" in line):
        return False
    is_recent = follows_pep_832(project, context)
    return is_made if is_recent is None else is_recent


def _choose(project: str, context: Context) -> Preference:
    context = with_dot_env(_project_in_use(project, context), context)
    if active := _active(context):
        return Preference("Pipenv uses the active environment", active)
    if _is_in_ram(context):
        cannot_follow("PIPENV_VENV_IN_RAM", "the place depends on what is mounted", context)
    named = _project_in_use(project, context)
    path, reason = location(named, context)
    if named != project:
        reason += f", as PIPENV_PIPFILE names one in {named}"
    return if_made(path, reason, context)


def _uses_system(context: Context) -> bool:
    """This stands for a flag, and so is read before ``.env`` is."""
    return bool(as_boolean(context.variable("PIPENV_SYSTEM")))


def _is_in_ram(context: Context) -> bool:
    return flag("VENV_IN_RAM", context) is True


def _active(context: Context) -> str | None:
    ignored = "PIPENV_ACTIVE" in context.variables or flag("IGNORE_VIRTUALENVS", context)
    return None if ignored else context.variable_path("VIRTUAL_ENV")


def _project_in_use(project: str, context: Context) -> str:
    """The project that Pipenv works on, which ``PIPENV_PIPFILE`` may make another."""
    named = named_pipfile(project, context)
    return context.disk.real(os.path.dirname(named)) if named else project


def _objection(path: str, project: str, context: Context) -> str | None:
    """Why Pipenv would not use this environment as it is."""
    start = context.start or project
    if not _reaches(project, start, context) and _choose(start, context).path != path:
        name = "pyproject.toml" if has_pyproject(project, context) else "the Pipfile"
        return f"from {start} it does not look as far up as {name} (PIPENV_MAX_DEPTH)"
    is_active = path == _active(with_dot_env(project, context))
    is_blank = not is_active and redirect_text(project, context) == ""
    if is_blank and follows_pep_832(project, context):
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
            if is_active and follows_pep_832(project, context):
                return None
            return f"its Python is {record.version} and PIPENV_PYTHON asks for {version}"
    return None


def _reaches(project: str, start: str, context: Context) -> bool:
    if context.variable("PIPENV_PIPFILE") or not is_within(start, project):
        return True
    written = context.variable("PIPENV_MAX_DEPTH") or ""
    depth = int(written) if written.isdecimal() and len(written) < 9 else _DEFAULT_DEPTH
    if flag("NO_INHERIT", context):
        depth = 1
    return start.count(os.sep) - project.count(os.sep) < depth


# Changing


def on_redirect(redirect: Redirect, context: Context) -> Consequence | None:
    if "pipenv" not in redirect.tools:
        return None
    project, target = redirect.project, redirect.target
    context = with_dot_env(project, context)
    if redirect.link:
        is_inside = in_project(project, context)
        has_central = context.disk.kind(central_environment(project, context)) != "missing"
        if is_inside is None and has_central:
            later = "once that is gone, `pipenv clean` would uninstall from this one"
            return Consequence("strips", f"`pipenv run` prefers its own environment; {later}")
        if is_inside is False:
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
    own, standard = lock_files(project, context)
    names = context.disk.listing(project)
    is_standard = standard in names or has_pyproject(project, context)
    return standard if is_standard and own not in names else own


def sync(request: SyncRequest, context: Context) -> Recipe:
    pipenv = program_of(find_tool("pipenv", context))
    project, existing = _project_in_use(request.project, context), request.existing
    context = with_dot_env(project, context)
    if existing and not (request.python or _looks_made(existing, context)):
        reason = f"Pipenv would build on top of {existing.prefix}, which has no activate script"
        raise BadInput(reason, "unsuitable")
    if _is_in_ram(context):
        reason = f"with PIPENV_VENV_IN_RAM, only Pipenv knows the place: run `{INSTALL}`"
        raise BadInput(reason, "unsuitable")
    prefix, written = location(project, context)[0], [*lock_files(project, context)]
    if DOT_VENV not in context.disk.listing(project) and not is_within(prefix, project):
        written.append(DOT_VENV)  # a redirect to the new environment
    wanted, is_standard = request.wanted, has_pyproject(project, context)
    command = [pipenv, "install", *["--deploy"] * request.locked]
    if wanted.unusual_groups:
        groups = ["dev-packages" if name == "dev" else name for name in wanted.groups]
        command.append(f"--categories=packages,{','.join(groups)}")
    elif not wanted.no_dev:
        command.append("--dev")
    if wanted.extras and is_standard:
        command.append(f"--extras={','.join(wanted.extras)}")
    requires = lookup(read_toml(manifest(project, context), context), "requires")
    version = lookup_text(requires, "python_full_version") or lookup_text(
        requires, "python_version"
    )
    if request.python or (version and not existing and not context.variable("PIPENV_PYTHON")):
        command.append(f"--python={request.base(version).executable}")
    return Recipe(
        prefix=prefix,
        commands=((*command, *request.arguments),),
        # Without its old .venv to go by, it would make a central one.
        variables={"PIPENV_VENV_IN_PROJECT": "1"} if _is_remade_inside(request, prefix) else {},
        files=tuple(os.path.join(project, name) for name in written),
        leaves=() if is_standard else ("extras",),
    )


def _is_remade_inside(request: SyncRequest, prefix: str) -> bool:
    return bool(request.python) and prefix == os.path.join(request.project, DOT_VENV)


def _looks_made(record: Environment, context: Context) -> bool:
    """That script is how Pipenv tells whether there is an environment."""
    scripts = context.disk.listing(os.path.dirname(record.executable)) if record.executable else {}
    return "activate" in scripts or "activate.bat" in scripts


def caches(context: Context) -> list[ToolCache]:
    """pip prunes it. ``pipenv --clear`` would delete all that is there, and pip's cache too."""
    return [pip_cache("pipenv", context.variable_path("PIPENV_CACHE_DIR"), context)]


LOCATOR = Locator(
    manager="pipenv",
    kinds={"pipenv": "Pipenv"},
    pet_tools={"pipenv": "Pipenv"},
    variables=(*VARIABLES, "PIPENV_CACHE_DIR"),
    discovery=Discovery(find=find, styles=("venv",), claim=claim),
    projects=ProjectRules(
        markers=MANIFESTS, owned=owned, root_files=(PIPFILE,), root_table="pipenv"
    ),
    choice=ChoiceRules(
        prefer=prefer,
        role="project",
        lock_file=PIPFILE_LOCK,
        has_own_pylock=has_own_pylock,
        ignores_path=True,
        own_names_in_redirects=True,
        outranks_redirect=outranks_redirect,
    ),
    upkeep=Upkeep(caches=caches, create=INSTALL, on_redirect=on_redirect, sync=sync),
)
