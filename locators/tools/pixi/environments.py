"""pixi: conda environments with a ``conda-meta/pixi`` file that names their manifest."""

import os
import re
from collections.abc import Iterator

from pyroost.locators.common.project_tools import (
    program_of,
)
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.formats import lookup_text, read_json
from pyroost.locators.disk.places import (
    find_tool,
)
from pyroost.locators.layouts.locator import Claim, Layout, Locator, Recipe, SyncRequest
from pyroost.locators.model.plan import Plan, Remove, Run
from pyroost.locators.model.receipt import Receipt
from pyroost.locators.model.record import Environment, Tool, is_within
from pyroost.locators.packages import remaking
from pyroost.locators.packages.files import text_of
from pyroost.locators.packages.installed import read_packages
from pyroost.locators.tools.conda import environments as conda
from pyroost.locators.tools.pixi import settings
from pyroost.locators.tools.pixi.choosing import owned, prefer, workspace_root


def find(context: Context) -> Iterator[str]:
    for folder in sorted(settings.global_folders(context)):
        yield from context.disk.children(folder)
    # A project's own settings may have detached it into the cache.
    detached = [
        *settings.detached_folders(settings.config_files(context), context),
        *settings.cache_folders(context),
    ]
    yield from settings.environments_in(detached, context)


def claim(layout: Layout, context: Context) -> Claim | None:
    if layout.parent in context.disk.shared(settings.global_folders, context=context):
        project = None
    elif layout.parent.endswith(settings.IN_PROJECT):
        # This is truer than the marker, once a project is copied.
        project = os.path.dirname(os.path.dirname(layout.parent))
    elif context.disk.is_file(os.path.join(layout.prefix, "conda-meta", "pixi")):
        project = settings.recorded_project(layout.prefix, context)
    else:
        return None
    return Claim("pixi", _tool(context), layout.folder_name, project)


def _tool(context: Context) -> Tool:
    return find_tool("pixi", context, os.path.join(settings.home(context), "bin"))


def plan_removal(plan: Plan, context: Context) -> Plan:
    """A global tool's launchers go too. Its manifest is the user's own file, and stays."""
    if os.path.dirname(plan.prefix) not in settings.global_folders(context):
        return plan
    programs = context.disk.real(os.path.join(settings.home(context), "bin"))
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
    project, existing = (
        workspace_root(request.project, context) or request.project,
        request.existing,
    )
    pixi = program_of(find_tool("pixi", context, os.path.join(settings.home(context), "bin")))
    files = [os.path.join(project, "pixi.lock")]
    for folder in (os.path.join(project, ".pixi"), project + settings.IN_PROJECT):
        if context.disk.kind(folder) == "missing":
            files.append(folder)
    prefix = existing.prefix if existing else None
    return Recipe(
        prefix=prefix or os.path.join(project + settings.IN_PROJECT, "default"),
        commands=((pixi, "install"),),
        variables={"PIXI_PROJECT_MANIFEST": None},
        files=tuple(files),
        removes=_unwanted(existing, project, context) if existing else (),
    )


def _unwanted(record: Environment, project: str, context: Context) -> tuple[str, ...]:
    """The packages that the lock file does not name, in a conda package's URL or as PyPI's."""
    lock = context.disk.text(os.path.join(project, "pixi.lock")) or ""
    locked = {*re.findall(r"/([^/\s]+)-[^-/\s]+-[^-/\s]+\s*$", lock, re.MULTILINE)}
    locked.update(re.findall(r"name: (\S+)", lock))
    packages = read_packages(record, context, inherited=False).packages
    return tuple(sorted({each.name for each in packages} - locked)) if lock else ()


def plan_repair(draft: Plan, context: Context) -> Plan:
    if (receipt := draft.receipt) is None:
        return draft.warning("if it is meant to have Python, run `pixi add python` in its project")
    parent, name = os.path.split(draft.prefix)
    if draft.action == "restore" and parent in settings.global_folders(context):
        draft = draft.warning("run `pixi global sync` afterwards, to get its launchers back")
    program, project = _tool(context).executable, receipt.project
    if program and project and _is_locked(receipt, project, context):  # it has a cache and logins
        command = (program, "install", "--frozen", f"--environment={name}")
        return draft.adding(Run(command, project, remaking.UNSET | {"PIXI_PROJECT_MANIFEST": None}))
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


LOCATOR = Locator(
    manager="pixi",
    kinds={"pixi": "Pixi"},
    variables=(
        *("PIXI_HOME", "PIXI_CACHE_DIR", "RATTLER_CACHE_DIR"),
        *("PIXI_PROJECT_ROOT", "PIXI_ENVIRONMENT_NAME", "PIXI_IN_SHELL"),
        "PIXI_CACHE_DETACHED_ENVIRONMENTS_DIR",
    ),
    find=find,
    run="never",
    styles=("conda",),
    claim=claim,
    markers=("pixi.toml", ".pixi", "pyproject.toml"),
    owned=owned,
    prefer=prefer,
    root_files=("pixi.toml",),
    workspace_root=workspace_root,
    role="project",
    lock_file="pixi.lock",
    ignores_path=True,
    one_per_task=True,
    active_variables=("PIXI_ENVIRONMENT_NAME",),
    create="pixi install",
    plan_removal=plan_removal,
    sync=sync,
    plan_repair=plan_repair,
)
