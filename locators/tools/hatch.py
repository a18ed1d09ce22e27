"""Hatch. Its environments have no marker, so they are known by where its settings put them.

They are ``<data>/env/<type>/<project name>/<hash of its path>/<name>``, and the one called
``default`` takes the project's name. ``dirs.env`` in the user's ``config.toml`` moves
``<data>/env/<type>``; to ``~/.virtualenvs`` or into the project, it also drops the two
middle folders. An environment's own ``path`` beats all that.
"""

import os
from collections.abc import Iterator
from itertools import islice

from pyroost.locators.common.project_tools import (
    as_path,
    as_table,
    cannot_follow,
    folders_in,
    if_made,
    left_to_the_tool,
    managed_python,
    path_hash,
    program_of,
    project_name,
    tool_table,
    undecided,
    would_not_use,
)
from pyroost.locators.common.variables import expand_variables
from pyroost.locators.disk import places
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.formats import Document, lookup, lookup_text, read_toml
from pyroost.locators.disk.places import find_tool, real_folders, upwards
from pyroost.locators.layouts.locator import (
    SYNC,
    ChoiceRules,
    Claim,
    Discovery,
    Layout,
    Locator,
    Preference,
    ProjectRules,
    Recipe,
    SyncRequest,
    Upkeep,
    locators_of,
)
from pyroost.locators.model.notices import BadInput
from pyroost.locators.model.plan import Plan
from pyroost.locators.model.record import is_within, normalised

DEFAULT = "default"
_PROJECT_FILES = ("pyproject.toml", "hatch.toml")
_PYTHON_MARKER = "hatch-dist.json"
_MAX_NESTING = 3


# Settings


def user_settings(context: Context) -> Document:
    default = os.path.join(places.user_config(context), "hatch", "config.toml")
    return read_toml(context.variable_path("HATCH_CONFIG") or default, context)


def user_folders(context: Context) -> Document:
    """The ``dirs`` table of the user's settings."""
    return as_table(user_settings(context).get("dirs"))


def folder_setting(value: object, project: str | None, context: Context) -> str | None:
    text = expand_variables(value, "Hatch's folder", context) if isinstance(value, str) else None
    return as_path(text, project, context)


def data_folder(context: Context) -> str:
    chosen = context.variable("HATCH_DATA_DIR") or user_folders(context).get("data")
    folder = folder_setting(chosen, context.start, context)
    if folder is None and isinstance(chosen, str) and chosen and "$" not in chosen:
        cause = "it is relative, so it depends on where Hatch is run"
        cannot_follow(f"Hatch's folder {chosen}", cause, context)
    return folder or os.path.join(places.user_data(context), "hatch")


def declared_environments(project: str, context: Context) -> Document:
    """Each environment's settings, by its name. Those in ``hatch.toml`` come first."""
    if context.disk.is_file(file := os.path.join(project, "hatch.toml")):
        own = read_toml(file, context)
        if "envs" in own:
            return as_table(own["envs"])
    return as_table(lookup(tool_table("hatch", project, context), "envs"))


def type_folder(kind: str, project: str | None, context: Context) -> str:
    """The folder for all environments of one type, such as ``virtual``."""
    chosen = lookup(context.cached(user_folders), "env", kind)
    data = context.cached(data_folder)
    return folder_setting(chosen, project, context) or os.path.join(data, "env", kind)


def project_id(project: str, context: Context) -> str:
    return path_hash(project.casefold() if context.windows or context.macos else project)


def default_name(project: str, context: Context) -> str:
    return normalised(project_name(project, context) or os.path.basename(project))


def storage_folder(kind: str, project: str, context: Context) -> str:
    """The folder that holds the project's environments of this type."""
    folder = type_folder(kind, project, context)
    is_inside = is_within(os.path.dirname(context.disk.real(folder)), project)
    if is_inside or folder == context.in_home(".virtualenvs"):
        return folder
    return os.path.join(folder, default_name(project, context), project_id(project, context))


def location(name: str, project: str, context: Context) -> str:
    """Where the environment of this name is, or would be made."""
    declared = declared_environments(project, context)
    kind = overridden("type", name, declared, context) or _inherited_text("type", name, declared)
    kind = (kind or "virtual").replace("\0", "")
    forced = context.variable("HATCH_ENV_TYPE_VIRTUAL_PATH") if declared else None
    spelled = (
        forced
        or overridden("path", name, declared, context)
        or _inherited_text("path", name, declared)
    )
    path = _own_path(spelled, project, context)
    folder_name = default_name(project, context) if name == DEFAULT else name
    return path or os.path.join(storage_folder(kind, project, context), folder_name)


def overridden(key: str, name: str, declared: Document, context: Context) -> str | None:
    """The plain text that ``overrides`` give an option on this platform, with these variables."""
    values = [value for value, is_certain in _overrides(key, name, declared, context) if is_certain]
    return values[-1] if values and isinstance(values[-1], str) else None


def may_be_moved(name: str, declared: Document, context: Context) -> bool:
    """Whether an override that is not plain text, or may not apply, sets its path or type."""
    found = (each for key in ("path", "type") for each in _overrides(key, name, declared, context))
    return any(not (is_certain and isinstance(value, str)) for value, is_certain in found)


def _overrides(
    key: str, name: str, declared: Document, context: Context
) -> Iterator[tuple[object, bool]]:
    """The values that may apply, weakest first, each with whether it certainly does."""
    is_generated = name not in declared
    if is_generated:
        matrices = (n for n in (name.partition(".")[0], DEFAULT) if lookup(declared, n, "matrix"))
        name = next(matrices, name)
    platform = "windows" if context.windows else "macos" if context.macos else "linux"
    overrides = inherited("overrides", name, declared)
    for source in ("platform", "env", "matrix", "name"):
        for condition, options in as_table(lookup(overrides, source)).items():
            if source == "platform":
                is_certain = may_apply = condition == platform
            elif source == "env":
                is_certain = condition in context.variables
                may_apply = is_certain or not context.has_all_variables
            else:
                is_certain, may_apply = False, is_generated
            for option, value in as_table(options).items():
                if may_apply and option.removeprefix("set-") == key:
                    yield value, is_certain


def _own_path(path: str | None, project: str, context: Context) -> str | None:
    """Hatch expands neither ``~`` nor variables in an environment's ``path``."""
    return as_path(path and os.path.join(project, path), project, context)


def _inherited_text(key: str, name: str, declared: Document) -> str | None:
    value = inherited(key, name, declared)
    return value if isinstance(value, str) else None


def inherited(key: str, name: str, declared: Document) -> object:
    """An environment has its template's settings, unless it is detached."""
    seen = set()
    while name in declared and name not in seen:
        seen.add(name)
        if (value := lookup(declared, name, key)) or lookup(declared, name, "detached"):
            return value
        name = lookup_text(declared, name, "template") or DEFAULT
    return None


def explicit_paths(project: str, context: Context) -> dict[str, str]:
    """The names of the environments that have a ``path``, by their real paths."""
    settings = declared_environments(project, context)
    forced = context.variable("HATCH_ENV_TYPE_VIRTUAL_PATH")
    if forced and settings:
        paths = {DEFAULT: _own_path(forced, project, context)}
    else:
        # Others inherit the default's path, so it keeps its name.
        names = sorted(settings, key=lambda name: name == DEFAULT)
        spelled = {
            n: overridden("path", n, settings, context) or lookup_text(settings, n, "path")
            for n in names
        }
        paths = {name: _own_path(path, project, context) for name, path in spelled.items()}
    return {context.disk.real(path): name for name, path in paths.items() if path}


# Finding


def find(context: Context) -> Iterator[str]:
    types = _type_folders(context)
    yield from folders_in(folders_in(folders_in(types, context), context), context)
    yield from folders_in((os.path.join(folder, ".scripts") for folder in types), context)
    # `hatch python install` fills the first two; environments fetch theirs into the last.
    pythons = [
        os.path.join(data_folder(context), "pythons"),
        folder_setting(user_folders(context).get("python"), None, context),
        os.path.join(type_folder("virtual", None, context), ".pythons"),
    ]
    for unpacked in folders_in(folders_in(pythons, context), context):
        yield from (unpacked, os.path.join(unpacked, "install"))


def claim(layout: Layout, context: Context) -> Claim | None:
    if layout.style == "base":
        return _claim_python(layout, context)
    if "virtualenv" not in layout.config and "uv" not in layout.config:
        return None
    return _claim_central(layout, context) or _claim_in_project(layout, context)


def _type_folders(context: Context) -> frozenset[str]:
    moved = as_table(user_folders(context).get("env")).values()
    folders = [folder_setting(folder, None, context) for folder in moved]
    folders += folders_in([os.path.join(data_folder(context), "env")], context)
    return real_folders((f for f in folders if f != context.in_home(".virtualenvs")), context)


def _claim_python(layout: Layout, context: Context) -> Claim | None:
    folder = os.path.dirname(layout.parent) if layout.folder_name == "install" else layout.parent
    if layout.folder_name.startswith(("python", "pypy", "install")) and context.disk.is_file(
        os.path.join(folder, _PYTHON_MARKER)
    ):
        return managed_python("hatch", os.path.basename(folder), context)
    return None


def _claim_central(layout: Layout, context: Context) -> Claim | None:
    types = context.cached(_type_folders)
    if not types:
        return None
    above, _, digest = layout.parent.rpartition(os.sep)
    if digest == ".scripts" and above in types:
        return Claim("hatch", find_tool("hatch", context))
    type_folder, _, project_name = above.rpartition(os.sep)
    if len(digest) != 8 or type_folder not in types:
        return None
    name = DEFAULT if layout.folder_name == project_name else layout.folder_name
    return Claim("hatch", find_tool("hatch", context), name)


def _claim_in_project(layout: Layout, context: Context) -> Claim | None:
    disk = context.disk
    project: str | None = layout.parent
    neighbours = disk.listing(layout.parent)
    if "pyproject.toml" not in neighbours and "hatch.toml" not in neighbours:
        project = context.cached(_project_at, layout.parent.rpartition(os.sep)[0])
    if project is None:
        return None
    name = context.cached(explicit_paths, project).get(layout.prefix)
    if name is None and layout.parent == context.cached(_own_storage, project):
        is_default = layout.folder_name == default_name(project, context)
        name = DEFAULT if is_default else layout.folder_name
    return None if name is None else Claim("hatch", find_tool("hatch", context), name, project)


def _project_at(folder: str, context: Context) -> str | None:
    for candidate in islice(upwards(folder), _MAX_NESTING) if folder else ():
        if any(context.disk.is_file(os.path.join(candidate, name)) for name in _PROJECT_FILES):
            return candidate
    return None


def _own_storage(project: str, context: Context) -> str | None:
    """The folder inside the project where the user's settings put its environments."""
    if not lookup(context.cached(user_folders), "env", "virtual"):
        return None
    folder = context.disk.real(type_folder("virtual", project, context))
    return folder if folder != project and is_within(folder, project) else None


def owned(project: str, context: Context) -> Iterator[str]:
    disk = context.disk
    paths = context.cached(explicit_paths, project)
    # One absolute path for every project belongs to none of them.
    if not context.expand(context.variable("HATCH_ENV_TYPE_VIRTUAL_PATH") or ""):
        yield from paths
    if own := context.cached(_own_storage, project):
        yield from disk.children(own)
    for folder in sorted(context.cached(_type_folders)):
        name, digest = default_name(project, context), project_id(project, context)
        yield from disk.children(os.path.join(folder, name, digest))


def _named_after_project(prefix: str) -> str:
    """A central environment is ``<project>/<hash>/<name>``."""
    return os.path.basename(os.path.dirname(os.path.dirname(prefix)))


# Choosing


def prefer(project: str, context: Context) -> Preference | None:
    disk = context.disk
    names = disk.listing(project)
    if not any(name in names for name in _PROJECT_FILES):
        return None
    declared = declared_environments(project, context)
    # `hatch run` follows these. The shell may have them for another project's sake.
    variable = "HATCH_ENV" if context.variable("HATCH_ENV") else "HATCH_ENV_ACTIVE"
    name = context.variable(variable) or DEFAULT
    named = location(name, project, context)
    if name != DEFAULT and (name in declared or (os.sep not in name and disk.is_folder(named))):
        reason, command = f"{variable} names Hatch's environment {name}", f"hatch env create {name}"
        choice = _preference(name, reason, command, project, context)
    else:
        # Many projects keep only side jobs, such as their docs, in Hatch.
        has_other_tool = any(
            tool.choice.has_locked(project, context) for tool in locators_of(context)
        )
        is_made = disk.kind(location(DEFAULT, project, context)) != "missing"
        if not is_made and (has_other_tool or not declared):
            return None
        reason = "it is Hatch's default environment"
        choice = _preference(DEFAULT, reason, SYNC, project, context)
    if not _may_be_known(name, declared):
        would_not_use("Hatch", f"{variable} names {name}, which the project lacks", context)
    return choice


def _may_be_known(name: str, declared: Document) -> bool:
    """Hatch has some of its own. A matrix makes ``test.py3.12``, or for ``default`` ``py3.12``."""
    if name == DEFAULT or name in declared or name.startswith("hatch-"):
        return True
    return any(lookup(declared, each, "matrix") for each in (name.partition(".")[0], DEFAULT))


def _preference(name: str, reason: str, command: str, project: str, context: Context) -> Preference:
    declared, path = declared_environments(project, context), location(name, project, context)
    if lookup(declared, name, "matrix") and context.disk.kind(path) == "missing":
        reason = f"Hatch's {name} environment is a matrix: run `hatch env show` and pick one"
        return Preference(reason, None)
    if may_be_moved(name, declared, context):
        cause = "one of them may move the environment"
        return undecided("Hatch's overrides", cause, "hatch run COMMAND")
    _note_differences(name, declared, project, context)
    return if_made(path, reason, context, command)


def _note_differences(name: str, declared: Document, project: str, context: Context) -> None:
    """Tell the user where ``hatch run`` would do more than this choice says, or otherwise."""
    if inherited("env-vars", name, declared):
        left_to_the_tool("hatch run", "set its env-vars", context)

    own = user_settings(context)
    other = lookup_text(own, "project") if own.get("mode") == "project" else None
    if other := context.variable("HATCH_PROJECT") or other:
        cause = f"it has Hatch work on {other}, wherever it is run"
        cannot_follow("Hatch's choice of a project", cause, context)
    # A hatch.toml does not mark a root for Hatch, and any pyproject.toml does.
    start = context.start or project
    listings = ((each, context.disk.listing(each)) for each in upwards(start))
    roots = (each for each, names in listings if "pyproject.toml" in names or "setup.py" in names)
    if is_within(start, project) and (root := next(roots, start)) != project:
        would_not_use("Hatch", f"from here it takes {root} for the project", context)


# Changing


def plan_removal(plan: Plan, context: Context) -> Plan:
    assert plan.environment
    if plan.environment.kind == "hatch-python":
        reason = "Hatch keeps its own record beside it: run `hatch python remove`"
        return plan.refusing("installation", reason)
    return plan


def sync(request: SyncRequest, context: Context) -> Recipe:
    """``hatch env create`` updates nothing. Running anything makes it, and then updates it."""
    project, hatch = request.project, program_of(find_tool("hatch", context))
    declared, name = declared_environments(project, context), context.variable("HATCH_ENV")
    if name not in declared or name is None:
        name = DEFAULT
    if lookup(declared, name, "matrix"):
        reason = f"Hatch's environment {name} is a matrix: `hatch env create` makes them all"
        raise BadInput(reason, "several")
    is_locked = inherited("locked", name, declared) or _locks_all(project, context)
    if is_locked and request.locked:
        raise BadInput("Hatch cannot be kept from locking again: run `hatch env lock --check`")
    variables: dict[str, str | None] = {"HATCH_ENV": name}
    if request.python:
        variables["HATCH_PYTHON"] = request.python.executable
    return Recipe(
        prefix=location(name, project, context),
        commands=((hatch, *request.arguments, "run", "python", "--version"),),
        variables=variables,
        files=(os.path.join(project, "pylock.toml"),) if is_locked else (),
        leaves=("groups", "extras"),
        pip="unwanted" if inherited("installer", name, declared) == "uv" else "seeded",
        follows_pylock=bool(is_locked),
    )


def _locks_all(project: str, context: Context) -> bool:
    tables = (
        read_toml(os.path.join(project, "hatch.toml"), context),
        tool_table("hatch", project, context),
    )
    return any(lookup(each, "lock-envs") for each in tables)


LOCATOR = Locator(
    manager="hatch",
    kinds={"hatch": "Hatch", "hatch-python": None},
    variables=(
        *("HATCH_CONFIG", "HATCH_DATA_DIR", "HATCH_ENV_TYPE_VIRTUAL_PATH"),
        *("HATCH_ENV", "HATCH_ENV_ACTIVE", "HATCH_PROJECT"),
    ),
    settings_with_variables=(".config/hatch/config.toml",),
    discovery=Discovery(find=find, styles=("venv", "base"), claim=claim),
    projects=ProjectRules(
        markers=_PROJECT_FILES,
        owned=owned,
        project_files=("hatch.toml",),
        named_after_project=_named_after_project,
    ),
    choice=ChoiceRules(
        prefer=prefer,
        role="project",
        ignores_path=True,
        one_per_task=True,
        active_variables=("HATCH_ENV_ACTIVE",),
    ),
    upkeep=Upkeep(create="hatch env create", plan_removal=plan_removal, sync=sync),
)
