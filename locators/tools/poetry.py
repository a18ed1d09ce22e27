"""Poetry: the environments of its projects, and the Pythons that it installs.

A setting comes from a ``POETRY_*`` variable, else the project's ``poetry.toml``, else the user's
``config.toml``. A project's environments are its ``.venv``, and ``<name>-<hash of its
path>-py<X.Y>`` in the folder ``virtualenvs.path``. Nothing in those points back at the project.

``poetry run`` looks for one that is there: the active one, ``.venv``, or the central one for the
series that ``poetry env use`` chose or that ``python`` has (see its ``EnvManager``). Failing that,
it picks a Python that suits the project, and uses or makes the environment for it.
"""

import ntpath
import os
import re
from collections.abc import Iterator

from pyroost.locators.common.project_tools import (
    active_environment,
    as_table,
    cannot_follow,
    each_with,
    folders_in,
    left_by_uv,
    managed_python,
    may_have_missed,
    named_like,
    no_python,
    path_hash,
    path_setting,
    path_variable,
    program_of,
    project_name,
    tool_table,
    unmade,
    would_not_use,
)
from pyroost.locators.common.related_files import removing_version, unregistering
from pyroost.locators.common.version_managers import on_path, pythons_on_offer, started_by
from pyroost.locators.disk import places
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.formats import lookup, lookup_text, read_toml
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
)
from pyroost.locators.layouts.projects import DOT_VENV, pyproject
from pyroost.locators.layouts.shebang import python_named_by
from pyroost.locators.model.cache import Pruning, ToolCache
from pyroost.locators.model.notices import BadInput
from pyroost.locators.model.plan import Plan, Unregister, Write
from pyroost.locators.model.record import Environment, Tool, normalised
from pyroost.locators.model.versions import pep440, satisfies, series, version_key
from pyroost.locators.packages.installed import read_packages
from pyroost.locators.packages.site_folders import release_of

INSTALL = "poetry install"
VARIABLES = (
    *("POETRY_HOME", "POETRY_CONFIG_DIR", "POETRY_CACHE_DIR", "POETRY_DATA_DIR"),
    *("POETRY_VIRTUALENVS_*", "POETRY_PYTHON_INSTALLATION_DIR", "CONDA_DEFAULT_ENV"),
)
_TERM = re.compile(r"(\^|~=?|[<>=!]=?)?\s*(\d+(?:\.\d+)*)(\.\*)?")
_SUFFIXES_BEFORE_2 = ("3", *(f"3.{minor}" for minor in (9, 8, 7, 6, 13, 12, 11, 10)))
"""The order in which Poetry 1 tries ``python3`` and so on, when its own Python does not suit."""
_CENTRAL = re.compile(r"(.+)-[\w-]{8}-py\d+\.\d+")
_PROMPT = re.compile(r"(.+)-py\d+\.\d+\"?")


# Settings


def poetry_tool(context: Context) -> Tool:
    return places.find_tool("poetry", context, os.path.join(_default_data(context), "bin"))


def _is_before_2(context: Context) -> bool:
    return (release_of(poetry_tool(context), context) or (2, 0)) < (2, 0)


def flag(key: str, project: str, context: Context) -> bool | None:
    """A variable is true only as ``true`` or ``1``. Even ``yes`` is false."""
    value = context.variables.get(_variable(key))
    if value is not None:
        return value.lower() in ("true", "1")
    setting = _setting(key, project, context)
    return None if setting is None else bool(setting)


def in_project(project: str, context: Context) -> bool | None:
    return flag("virtualenvs.in-project", project, context)


def central_folder(project: str | None, context: Context) -> str | None:
    return _folder("virtualenvs.path", "{cache-dir}/virtualenvs", project, context)


def central_folders(context: Context) -> frozenset[str]:
    """The one in use, and the default one, which may hold what was made earlier."""
    default = os.path.join(_default_cache(context), "virtualenvs")
    return places.real_folders((central_folder(None, context), default), context)


def python_folders(context: Context) -> frozenset[str]:
    folder = _folder("python.installation-dir", "{data-dir}/python", None, context)
    return places.real_folders([folder], context)


def central_stem(project: str, context: Context) -> str:
    """How the names of the project's central environments begin."""
    name = lookup_text(tool_table("poetry", project, context), "name")
    standard = project_name(project, context)
    if standard not in (None, name) and not _is_before_2(context):  # which ignores [project]
        name = standard
    name = re.sub(r'[ $`!*@"\\\r\n\t]', "_", normalised(name or "non-package-mode"))
    return f"{name[:42]}-{path_hash(ntpath.normcase(project) if context.windows else project)}"


def central_environments(project: str, context: Context) -> list[str]:
    if context.start or "poetry.toml" in context.disk.listing(project):
        folder = central_folder(project, context)
    else:
        folder = context.cached(central_folder, None)
        folder = folder or central_folder(project, context)
    if not (folder and context.disk.listing(folder)):
        return []
    return named_like(central_stem(project, context) + "-py", folder, context)


def _variable(key: str) -> str:
    return "POETRY_" + key.upper().replace(".", "_").replace("-", "_")


def _setting(key: str, project: str | None, context: Context) -> object:
    if value := context.variable(_variable(key)):
        return value
    folder = path_variable("POETRY_CONFIG_DIR", project, context)
    folder = folder or os.path.join(_roaming_or(places.user_config(context), context), "pypoetry")
    files = [os.path.join(project, "poetry.toml")] if project else []
    for file in (*files, os.path.join(folder, "config.toml")):
        setting = lookup(read_toml(file, context), *key.split("."))
        if setting is not None:
            return setting
    return None


def _roaming_or(folder: str, context: Context) -> str:
    return places.roaming_app_data(context) if context.windows else folder


def _default_cache(context: Context) -> str:
    folder = os.path.join(places.user_cache(context), "pypoetry")
    return os.path.join(folder, "Cache") if context.windows else folder


def _default_data(context: Context) -> str:
    parent = _roaming_or(places.user_data(context), context)
    return context.variable_path("POETRY_HOME") or os.path.join(parent, "pypoetry")


def _folder(key: str, default: str, project: str | None, context: Context) -> str | None:
    """A folder's setting, which may refer to ``{cache-dir}`` or ``{data-dir}``."""
    value = _setting(key, project, context) or default
    if isinstance(value, str):
        for name, usual in (("cache-dir", _default_cache), ("data-dir", _default_data)):
            if f"{{{name}}}" in value:
                folder = _setting(name, project, context) or usual(context)
                value = value.replace(f"{{{name}}}", str(folder))
        if "{" in value and (other := re.search(r"\{[a-z-]+\.[a-z.-]+\}", value)):
            cannot_follow(f"Poetry's {key}", f"it refers to {other[0]}", context)
            return None
    return path_setting(f"Poetry's {key}", value, project, context)


# Finding


def find(context: Context) -> Iterator[str]:
    yield from folders_in(central_folders(context), context)
    for installation in folders_in(python_folders(context), context):
        yield from (installation, os.path.join(installation, "install"))


def claim(layout: Layout, context: Context) -> Claim | None:
    if layout.style == "base":
        return _claim_python(layout, context)
    if layout.folder_name == DOT_VENV:
        project, ours = layout.parent, _is_in_project(layout, context)
    else:
        project, ours = None, "-py" in layout.folder_name and _is_central(layout, context)
    if not ours:
        return None
    return Claim("poetry", poetry_tool(context), project=project)


def _claim_python(layout: Layout, context: Context) -> Claim | None:
    folder = layout.parent if layout.folder_name == "install" else layout.prefix
    parent, name = os.path.split(folder)
    if "@" in name and parent in context.cached(python_folders):
        return managed_python("poetry", name, context)
    return None


def _is_in_project(layout: Layout, context: Context) -> bool:
    neighbours = context.disk.listing(layout.parent)
    if "poetry.lock" not in neighbours and "poetry.toml" not in neighbours:
        if "virtualenv" not in layout.config or "pyproject.toml" not in neighbours:
            return False
        has_prompt = _PROMPT.fullmatch(layout.config.get("prompt", ""))
        if not has_prompt and tool_table("poetry", layout.parent, context) is None:
            return False
    return not left_by_uv(layout, neighbours) and in_project(layout.parent, context) is not False


def _is_central(layout: Layout, context: Context) -> bool:
    name = _CENTRAL.fullmatch(layout.folder_name)
    if name is None:
        return False
    if layout.parent in context.cached(central_folders):
        return True
    # A project's own settings can put it anywhere, but anyone can write "my-analysis-py3.12".
    prompt = _PROMPT.fullmatch(layout.config.get("prompt", "").strip('"'))
    if prompt and prompt[1][:42] == name[1]:
        return True
    return "envs.toml" in context.disk.listing(layout.parent)


# Choosing


def prefer(project: str, context: Context) -> Preference | None:
    names = context.disk.listing(project)
    if "pyproject.toml" not in names:
        return None
    central = central_environments(project, context)
    has_files = "poetry.lock" in names or "poetry.toml" in names
    if not (has_files or central or tool_table("poetry", project, context) is not None):
        return None
    by_series = {path.rpartition("-py")[2]: path for path in central}
    chosen = chosen_series(project, context)
    dot_venv = os.path.join(project, DOT_VENV)
    if not chosen and (active := active_environment(context)):
        return _checked("Poetry uses the active environment", active, project, context)
    if in_project(project, context) is not False and context.disk.is_folder(dot_venv):
        return _checked("Poetry uses the project's .venv", dot_venv, project, context)
    if flag("virtualenvs.create", project, context) is False:
        return _without_an_environment(project, context)
    if chosen and chosen in by_series:
        return _checked("`poetry env use` selected it", by_series[chosen], project, context)
    if not by_series:
        return _none_yet("for it yet", context)
    if chosen:
        message = f"the environment that `poetry env use {chosen}` selected is gone"
        context.disk.notes.notice("missing", message)
    return _by_python(by_series, bool(chosen), project, context)


def chosen_series(project: str, context: Context) -> str | None:
    """The series that ``poetry env use`` recorded for the project, if any."""
    folder = central_folder(project, context)
    choices = read_toml(os.path.join(folder, "envs.toml"), context) if folder else {}
    return pep440(lookup_text(choices, central_stem(project, context), "minor"))


def _checked(reason: str, path: str, project: str, context: Context) -> Preference:
    """Poetry stops at an environment that does not suit the project. It seeks no other."""
    record = context.identify(path)
    if record and record.version and not _allows(record.version, project, context):
        would_not_use("Poetry", f"the project does not allow Python {record.version}", context)
    return Preference(reason, path)


def _none_yet(detail: str, context: Context) -> Preference:
    has = "seems to have" if may_have_missed(context) else "has"
    return unmade(f"Poetry {has} no environment {detail}")


def _without_an_environment(project: str, context: Context) -> Preference | None:
    reason = "with virtualenvs.create off, Poetry uses the Python that it is installed with"
    own = _own_python(project, context)
    if own and (path := own.base_executable or own.executable):
        return _checked(reason, path, project, context)
    context.disk.notes.notice("setting-not-followed", f"{reason}, which was not found")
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
    if in_project(project, context):
        return _none_yet("in the project yet", context)
    if not _allows(version, project, context):
        allowed = _allowed_versions(project, context)
        if not allowed:
            reason = "Poetry would find no Python that the project allows"
            return Preference(f"{reason}: run `poetry env use`", None)
        version, role = allowed[0], "the newest Python that the project allows"
    if series(version) not in by_series:
        return _none_yet(f"for {role}, {series(version)}", context)
    reason = f"it is Poetry's environment for {role}, {series(version)}"
    return Preference(reason, by_series[series(version)])


def _allowed_versions(project: str, context: Context) -> list[str]:
    if _is_before_2(context):
        programs = filter(None, (on_path(f"python{each}", context) for each in _SUFFIXES_BEFORE_2))
        records = [started_by(each, context.start or project, context) for each in programs]
    else:
        records = [*_all_pythons(project, context)]
    versions = [record.version or "" for record in records if record]
    return [each for each in versions if _allows(each, project, context)]


def _preferred_python(project: str, context: Context) -> Environment | None:
    """It never tries ``python3``. So on Debian it is usually left with its own."""
    if _is_before_2(context):
        program = on_path("python", context)
        if program and flag("virtualenvs.prefer-active-python", project, context):
            return started_by(program, context.start or project, context)
    elif not flag("virtualenvs.use-poetry-python", project, context):
        if program := on_path("python", context):
            return started_by(program, context.start or project, context)
        for record in _all_pythons(project, context):
            # Of the installers' folders, it looks through only these for such a name.
            if record.kind in ("pyenv", "asdf", "poetry-python"):
                return record
    return _own_python(project, context)


def _all_pythons(project: str, context: Context) -> list[Environment]:
    own = folders_in(python_folders(context), context)
    records = pythons_on_offer(own, context.start or project, context)
    active = context.variable_path("VIRTUAL_ENV")
    return [each for each in records if not active or each.prefix != context.disk.real(active)]


def _own_python(project: str, context: Context) -> Environment | None:
    """The one on its script's first line, else the one beside that script."""
    disk, program = context.disk, poetry_tool(context).executable
    if program is None or is_shim(program, context):
        return None
    script = disk.real(program)
    beside = os.path.join(os.path.dirname(script), "python.exe" if context.windows else "python")
    return started_by(python_named_by(script, context) or beside, project, context)


def _constraint(project: str, context: Context) -> str | None:
    wanted = lookup_text(tool_table("poetry", project, context), "dependencies", "python")
    return wanted or lookup_text(pyproject(project, context), "project", "requires-python")


def _allows(version: str, project: str, context: Context) -> bool:
    wanted = _constraint(project, context)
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


# Changing


def on_redirect(redirect: Redirect, context: Context) -> Consequence | None:
    if "poetry" not in redirect.tools:
        return None
    project, version = redirect.project, redirect.target.version
    is_inside = in_project(project, context)
    if is_inside is False:
        return Consequence("ignores", "`poetry run` ignores it, as virtualenvs.in-project is false")
    if not redirect.link and is_inside:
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
    """Poetry never changes a lock file that is there, so ``locked`` needs no option."""
    project, existing, wanted = request.project, request.existing, request.wanted
    poetry = program_of(poetry_tool(context))
    python = request.python or existing
    if python and python.version and not _allows(python.version, project, context):
        misfit = f"the project does not allow Python {python.version}, as in {python.prefix}"
        raise BadInput(f"{misfit}: choose another with --python", "unsuitable")
    command = [poetry, "install", "--no-interaction"]
    if wanted.no_dev:
        command += each_with("--only", ["main", *wanted.groups])
    else:
        command += each_with("--with", wanted.unusual_groups)
    extras = dict.fromkeys([*wanted.extras, *_extras_at_risk(project, existing, context)])
    commands = [(*command, *each_with("--extras", extras), *request.arguments)]
    variables: dict[str, str | None] = {}
    if request.python:
        commands.insert(0, (poetry, "env", "use", str(request.python.executable)))
    prefix = existing.prefix if existing else None
    if request.python and prefix == os.path.join(project, DOT_VENV):
        variables["POETRY_VIRTUALENVS_IN_PROJECT"] = "true"  # it has no old .venv to go by
    elif request.python or prefix is None:
        prefix = _new_prefix(project, request.python, context)
    return Recipe(
        prefix=str(prefix),
        commands=tuple(commands),
        variables=variables,
        files=(os.path.join(project, "poetry.lock"),),
    )


def _extras_at_risk(project: str, existing: Environment | None, context: Context) -> list[str]:
    """The installed extras, for Poetry 1 uninstalls any that it is not asked for."""
    if existing is None or not _is_before_2(context):
        return []
    installed = {each.name for each in read_packages(existing, context, inherited=False).packages}
    extras = as_table(lookup(tool_table("poetry", project, context), "extras"))
    return [
        name
        for name, packages in extras.items()
        if isinstance(packages, list) and any(normalised(str(p)) in installed for p in packages)
    ]


def _new_prefix(project: str, chosen: Environment | None, context: Context) -> str:
    if flag("virtualenvs.create", project, context) is False:
        raise BadInput("with virtualenvs.create off, Poetry makes no environment", "system")
    if in_project(project, context):
        return os.path.join(project, DOT_VENV)
    current = chosen or _preferred_python(project, context)
    if current and current.version and _allows(current.version, project, context):
        versions = [current.version]
    else:
        versions = _allowed_versions(project, context)
    folder = central_folder(project, context)
    if not (versions and folder):
        reason = "Poetry would find no Python that the project allows, unless --python names it"
        raise no_python(reason, _constraint(project, context), context)
    return os.path.join(folder, f"{central_stem(project, context)}-py{series(versions[0])}")


def plan_removal(plan: Plan, context: Context) -> Plan:
    """As ``poetry env remove`` does, forget the choice of ``poetry env use`` if it was this."""
    assert plan.environment
    if plan.environment.kind == "poetry-python":
        return removing_version(plan, context)
    folder, name = os.path.split(plan.prefix)
    choices = os.path.join(folder, "envs.toml")
    stem, _, minor = name.rpartition("-py")
    if lookup_text(read_toml(choices, context), stem, "minor") == minor:
        return unregistering(plan, Unregister(choices, stem, "table"))
    return plan


def plan_repair(draft: Plan, context: Context) -> Plan:
    """Put back the choice of ``poetry env use``, unless another has been made since."""
    import tomlkit

    folder, name = os.path.split(draft.prefix)
    path, stem = os.path.join(folder, "envs.toml"), name.rpartition("-py")[0]
    receipt = draft.receipt
    if not (receipt and receipt.version and stem and path in receipt.registered_in):
        return draft
    if stem in read_toml(path, context):
        return draft
    entry = tomlkit.dumps({stem: {"minor": series(receipt.version), "patch": receipt.version}})
    return draft.adding(Write(path, f"{context.disk.text(path) or ''}\n{entry}"))


def caches(context: Context) -> Iterator[ToolCache]:
    """No command of Poetry's deletes the wheels in ``artifacts``."""
    if chosen := _folder("cache-dir", _default_cache(context), None, context):
        folder = context.disk.real(chosen)
        prunings = tuple(
            Pruning(("cache", "clear", "--all", "-n", "--", os.path.basename(each)), (each,))
            for each in context.disk.children(os.path.join(folder, "cache", "repositories"))
            if ":" not in os.path.basename(each)
        )
        homes, tool = (os.path.join(folder, "virtualenvs"),), poetry_tool(context)
        yield ToolCache("poetry", folder, tool, prunings, {"POETRY_CACHE_DIR": folder}, homes)


LOCATOR = Locator(
    manager="poetry",
    kinds={"poetry": "Poetry", "poetry-python": None},
    pet_tools={"poetry": "Poetry"},
    variables=VARIABLES,
    discovery=Discovery(find=find, styles=("venv", "base"), claim=claim),
    projects=ProjectRules(
        markers=("pyproject.toml",),
        owned=central_environments,
        root_table="poetry",
        named_after_project=os.path.basename,
    ),
    choice=ChoiceRules(prefer=prefer, role="project", lock_file="poetry.lock"),
    upkeep=Upkeep(
        caches=caches,
        plan_repair=plan_repair,
        create=INSTALL,
        on_redirect=on_redirect,
        plan_removal=plan_removal,
        sync=sync,
    ),
)
