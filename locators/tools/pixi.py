"""pixi: conda environments with a ``conda-meta/pixi`` file that names their manifest.

A project keeps them in ``.pixi/envs/<name>``, or with ``detached-environments`` in
``<folder>/<project>-<hash>/envs/<name>``. Global tools are in ``PIXI_HOME/envs/<name>``.
"""

import os
import re
from collections.abc import Iterable, Iterator

from pyroost.locators.common.project_tools import (
    as_path,
    as_table,
    cannot_follow,
    may_have_missed,
    program_of,
    project_name,
    tool_table,
    unmade,
    would_not_use,
)
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.formats import Document, lookup, lookup_text, read_json, read_toml
from pyroost.locators.disk.places import (
    find_tool,
    program_data,
    real_folders,
    roaming_app_data,
    user_cache,
    user_config,
    xdg_cache,
    xdg_config,
)
from pyroost.locators.layouts.locator import (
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
)
from pyroost.locators.layouts.projects import folders_above
from pyroost.locators.model.cache import Pruning, ToolCache
from pyroost.locators.model.notices import BadInput
from pyroost.locators.model.plan import Plan, Remove, Run
from pyroost.locators.model.receipt import Receipt
from pyroost.locators.model.record import Environment, Tool, is_within
from pyroost.locators.packages import reinstall
from pyroost.locators.packages.files import text_of
from pyroost.locators.packages.installed import read_packages
from pyroost.locators.tools import conda

IN_PROJECT = os.sep + os.path.join(".pixi", "envs")
_IN_SCRATCH = "pixi-cache-"
_CACHE_PARTS = {"--conda": "pkgs", "--pypi": "uv-cache", "--repodata": "repodata"}


# Settings


def pixi_home(context: Context) -> str:
    return context.variable_path("PIXI_HOME") or context.in_home(".pixi")


def global_folders(context: Context) -> frozenset[str]:
    return real_folders(
        [os.path.join(pixi_home(context), "envs"), context.home + IN_PROJECT], context
    )


def config_files(context: Context) -> list[str]:
    """Strongest first."""
    users = roaming_app_data(context) if context.windows else user_config(context)
    system = program_data(context) if context.windows else context.root + "/etc"
    folders = [os.path.join(each, "pixi") for each in (xdg_config(context), users, system)]
    return [os.path.join(folder, "config.toml") for folder in (pixi_home(context), *folders)]


def _cache_setting(key: str, context: Context) -> str | None:
    """A project's own settings cannot move the cache."""
    values = (lookup_text(read_toml(file, context), "cache", key) for file in config_files(context))
    return next((context.expand(value) for value in values if value), None)


def cache_roots(context: Context) -> list[str]:
    """Where the cache may be, with the one that pixi would use first."""
    own = os.path.join(user_cache(context), ".pixi")  # its docs leave out the dot
    roots = [
        *map(context.variable_path, ("PIXI_CACHE_DIR", "RATTLER_CACHE_DIR")),
        _cache_setting("root", context),
        own if context.disk.is_folder(own) else None,
        os.path.join(user_cache(context), "rattler", "cache"),
        os.path.join(xdg_cache(context), "pixi"),
    ]
    return [root for root in roots if root]


def cache_folders(
    context: Context, part: str = "detached-environments", folder: str = "envs"
) -> list[str]:
    """Where a ``part`` of the cache may be, with the place that pixi would use first.

    Unless a setting moves it, it is this ``folder`` there.
    """
    folders = [
        context.variable_path(f"PIXI_CACHE_{part.upper().replace('-', '_')}_DIR"),
        _cache_setting(part, context),
        *(os.path.join(root, folder) for root in cache_roots(context)),
    ]
    return list(filter(None, folders))


def detached_folders(files: Iterable[str], context: Context) -> list[str]:
    """Where the strongest of these files has environments kept, if outside their projects."""
    for file in files:
        config = read_toml(file, context)
        setting = config.get("detached-environments", config.get("detached_environments"))
        if isinstance(setting, bool):
            return cache_folders(context) if setting else []
        if isinstance(setting, str) and (folder := context.expand(setting)):
            return [folder]
        if setting is not None:
            cannot_follow(f"detached-environments in {file}", "it is not an absolute path", context)
    return []


def _settings_of(project: str, context: Context) -> list[str]:
    return [os.path.join(project, ".pixi", "config.toml"), *config_files(context)]


def _tables(project: str, context: Context) -> Document | None:
    """The project's manifest, if it has one."""
    manifest = os.path.join(project, "pixi.toml")
    if context.disk.is_file(manifest):
        return read_toml(manifest, context)
    return tool_table("pixi", project, context)


def _is_workspace(project: str, context: Context) -> bool:
    """A manifest with only ``[package]`` is a member of a workspace further up."""
    tables = _tables(project, context)
    if tables is None:
        return False
    has_own_file = context.disk.is_file(os.path.join(project, "pixi.toml"))
    return (
        "workspace" in tables or "project" in tables or (has_own_file and "package" not in tables)
    )


def workspace_root(project: str, context: Context) -> str | None:
    """The workspace above a pixi package, or above a project that it installs by its path."""
    names = context.disk.listing(project)
    if not ("pyproject.toml" in names or "pixi.toml" in names) or _is_workspace(project, context):
        return None
    root = next((f for f in folders_above(project, context) if _is_workspace(f, context)), None)
    if root is None or "package" in (_tables(project, context) or {}):
        return root
    manifest = _tables(root, context) or {}
    for feature in (manifest, *as_table(manifest.get("feature")).values()):
        for dependency in as_table(lookup(feature, "pypi-dependencies")).values():
            path = as_path(lookup(dependency, "path"), root, context)
            if path and os.path.normpath(path) == project:
                return root
    return None


def pixi_tool(context: Context) -> Tool:
    return find_tool("pixi", context, os.path.join(pixi_home(context), "bin"))


# Finding


def find(context: Context) -> Iterator[str]:
    for folder in sorted(global_folders(context)):
        yield from context.disk.children(folder)
    # A project's own settings may have detached it into the cache.
    detached = [*detached_folders(config_files(context), context), *cache_folders(context)]
    yield from environments_in(detached, context)


def claim(layout: Layout, context: Context) -> Claim | None:
    if layout.parent in context.cached(global_folders):
        project = None
    elif layout.parent.endswith(IN_PROJECT):
        # This is truer than the marker, once a project is copied.
        project = os.path.dirname(os.path.dirname(layout.parent))
    elif context.disk.is_file(os.path.join(layout.prefix, "conda-meta", "pixi")):
        project = recorded_project(layout.prefix, context)
    else:
        return None
    return Claim("pixi", pixi_tool(context), layout.folder_name, project)


def owned(project: str, context: Context) -> list[str]:
    if not _is_workspace(project, context):
        return []
    if folders := detached_folders(_settings_of(project, context), context):
        return _detached_ones(folders, project, context)
    inside = project + IN_PROJECT
    if context.disk.real(inside) in context.cached(global_folders):
        return []
    return context.disk.children(inside)


def _detached_ones(folders: list[str], project: str, context: Context) -> list[str]:
    """If the cache is on a network, pixi uses the machine's scratch space, and links to that."""
    detached = [*environments_in(folders, context)]
    link = context.disk.link_target(project + IN_PROJECT)
    if link and os.sep + _IN_SCRATCH in link:
        detached += context.disk.children(link)
    return [prefix for prefix in detached if recorded_project(prefix, context) == project]


def environments_in(folders: Iterable[str], context: Context) -> Iterator[str]:
    for folder in dict.fromkeys(folders):
        for project in context.disk.children(folder):
            yield from context.disk.children(os.path.join(project, "envs"))


def _manifest(prefix: str, context: Context) -> str | None:
    marker = read_json(os.path.join(prefix, "conda-meta", "pixi"), context)
    return context.expand(lookup_text(marker, "manifest_path") or "")


def recorded_project(prefix: str, context: Context) -> str | None:
    """The project that an environment's marker names. A global tool has none."""
    manifest = _manifest(prefix, context)
    if manifest is None or os.path.basename(manifest) == "pixi-global.toml":
        return None
    return context.disk.real(os.path.dirname(manifest))


# Choosing


def prefer(project: str, context: Context) -> Preference | None:
    root = project if _is_workspace(project, context) else workspace_root(project, context)
    if root is None:
        return None
    name, label = "default", "pixi's default environment"
    made = {os.path.basename(prefix): prefix for prefix in _in_use(root, context)}
    if active := _active_name(root, context):
        declared = (name, *as_table(lookup(_tables(root, context), "environments")))
        if active in declared or active in made:
            name, label = active, f"pixi's active environment, {active},"
        if active not in declared:
            would_not_use("pixi", f"its shell is in {active}, which the manifest lacks", context)
    if root != project:
        label += f" in the workspace {root}"
    if name in made:
        return Preference(f"it is {label.rstrip(',')}", made[name])
    fault = "was not found" if may_have_missed(context) else "is not installed"
    return unmade(f"{label} {fault}")


def _in_use(project: str, context: Context) -> list[str]:
    """Not those that were left behind when the cache was moved, or the workspace renamed."""
    folders = detached_folders(_settings_of(project, context), context)
    if not folders:
        return owned(project, context)
    tables = _tables(project, context)
    titles = [lookup_text(tables, table, "name") for table in ("workspace", "project")]
    if not context.disk.is_file(os.path.join(project, "pixi.toml")):
        titles.append(project_name(project, context))
    title = next(filter(None, titles), os.path.basename(project))
    return [
        prefix
        for prefix in _detached_ones(folders[:1], project, context)
        if prefix.split(os.sep)[-3].rpartition("-")[0] == title
    ]


def _active_name(root: str, context: Context) -> str | None:
    """The environment of `pixi shell` or `pixi run`, unless that is another workspace's."""
    shell = context.variable_path("PIXI_PROJECT_ROOT")
    if "PIXI_IN_SHELL" not in context.variables or (shell and context.disk.real(shell) != root):
        return None
    return context.variable("PIXI_ENVIRONMENT_NAME")


# Changing


def plan_removal(plan: Plan, context: Context) -> Plan:
    """A global tool's launchers go too. Its manifest is the user's own file, and stays."""
    if os.path.dirname(plan.prefix) not in global_folders(context):
        return plan
    programs = context.disk.real(os.path.join(pixi_home(context), "bin"))
    launchers = os.path.join(programs, "trampoline_configuration")
    for name in sorted(context.disk.listing(launchers)):
        path = os.path.join(launchers, name)
        started = name.endswith(".json") and lookup_text(read_json(path, context), "exe")
        folder = context.expand(os.path.dirname(started)) if started else None
        if folder and is_within(context.disk.real(folder), plan.prefix):
            launcher = name.removesuffix(".json") + (".exe" if context.windows else "")
            plan = plan.adding(Remove(os.path.join(programs, launcher)), Remove(path))
    return plan.warning("pixi's manifest still names it, so `pixi global sync` makes it again")


def sync(request: SyncRequest, context: Context) -> Recipe:
    """A new detached environment is named by the link that pixi leaves to it."""
    project = workspace_root(request.project, context) or request.project
    pixi, existing = program_of(pixi_tool(context)), request.existing
    if request.python or request.wanted.files:
        raise BadInput("pixi installs only what its manifest says: run `pixi add`", "unsuitable")
    locked = ["--locked"] * request.locked
    commands = [(pixi, "install", *locked, *request.arguments)]
    # By custom, this task installs the project itself.
    if lookup(_tables(project, context), "tasks", "postinstall"):
        commands.append((pixi, "run", *locked, "--environment=default", "postinstall"))
    files = [os.path.join(project, "pixi.lock")]
    for folder in (os.path.join(project, ".pixi"), project + IN_PROJECT):
        if context.disk.kind(folder) == "missing":
            files.append(folder)
    prefix = existing.prefix if existing else None
    return Recipe(
        prefix=prefix or os.path.join(project + IN_PROJECT, "default"),
        commands=tuple(commands),
        variables={"PIXI_PROJECT_MANIFEST": None},
        files=tuple(files),
        removes=_unwanted(existing, project, context) if existing else (),
    )


def _unwanted(record: Environment, project: str, context: Context) -> tuple[str, ...]:
    """The packages that the lock file does not name, in a conda package's URL or as PyPI's."""
    lock = text_of(os.path.join(project, "pixi.lock"), context)
    locked = {*re.findall(r"/([^/\s]+)-[^-/\s]+-[^-/\s]+\s*$", lock, re.MULTILINE)}
    locked.update(re.findall(r"name: (\S+)", lock))
    packages = read_packages(record, context, inherited=False).packages
    names = {each.name for each in packages if each.editable != project}
    return tuple(sorted(names - locked)) if lock else ()


def plan_repair(draft: Plan, context: Context) -> Plan:
    if (receipt := draft.receipt) is None:
        return draft.warning("if it is meant to have Python, run `pixi add python` in its project")
    parent, name = os.path.split(draft.prefix)
    if draft.action == "restore" and parent in global_folders(context):
        draft = draft.warning("run `pixi global sync` afterwards, to get its launchers back")
    program, project = pixi_tool(context).executable, receipt.project
    if program and project and _is_locked(receipt, project, context):  # it has a cache and logins
        command = (program, "install", "--frozen", f"--environment={name}")
        return draft.adding(
            Run(command, project, reinstall.UNSET | {"PIXI_PROJECT_MANIFEST": None})
        )
    # pixi can install into this place only what the lock file says.
    return conda.plan_repair(draft, context, (program, "exec", "micromamba") if program else ())


def _is_locked(receipt: Receipt, project: str, context: Context) -> bool:
    """Whether the lock file would have pixi install these conda packages, and nothing else."""
    lock = text_of(os.path.join(project, "pixi.lock"), context).replace("\r", "")
    name = re.escape(os.path.basename(receipt.prefix))
    environment = re.search(rf"^  {name}:\n((?:    .*\n)+)", lock, re.MULTILINE)
    platforms = re.findall(r"(?:      - \w+: \S+\n)+", environment[1] if environment else "")
    packages = [each for each in receipt.packages if each.source == "conda"]
    wanted = {f"      - conda: {each.url}" for each in packages}
    is_listed = any(set(each.splitlines()) == wanted for each in platforms)
    return is_listed and all((each.digest or "") in lock for each in packages)


def caches(context: Context) -> Iterator[ToolCache]:
    """pixi empties a whole part, used or not. Told of no part, it deletes environments too.

    It never installs a conda package as symbolic links. PyPI's are installed by uv, which can.
    """
    for root in real_folders(cache_roots(context), context):
        prunings = tuple(
            Pruning(("clean", "cache"), (os.path.join(root, name),), option, option == "--pypi")
            for option, name in _CACHE_PARTS.items()
        )
        homes = tuple(os.path.join(root, name) for name in ("envs", "cached-envs-v0"))
        yield ToolCache("pixi", root, pixi_tool(context), prunings, {"PIXI_CACHE_DIR": root}, homes)


LOCATOR = Locator(
    manager="pixi",
    kinds={"pixi": "Pixi"},
    variables=(
        *("PIXI_HOME", "PIXI_CACHE_DIR", "RATTLER_CACHE_DIR"),
        *("PIXI_PROJECT_ROOT", "PIXI_ENVIRONMENT_NAME", "PIXI_IN_SHELL"),
        "PIXI_CACHE_DETACHED_ENVIRONMENTS_DIR",
    ),
    discovery=Discovery(find=find, run="never", styles=("conda",), claim=claim),
    projects=ProjectRules(
        markers=("pixi.toml", ".pixi", "pyproject.toml"),
        owned=owned,
        root_files=("pixi.toml",),
        workspace_root=workspace_root,
    ),
    choice=ChoiceRules(
        prefer=prefer,
        role="project",
        lock_file="pixi.lock",
        ignores_path=True,
        one_per_task=True,
        active_variables=("PIXI_ENVIRONMENT_NAME",),
    ),
    upkeep=Upkeep(
        caches=caches,
        create="pixi install",
        plan_removal=plan_removal,
        sync=sync,
        plan_repair=plan_repair,
    ),
)
