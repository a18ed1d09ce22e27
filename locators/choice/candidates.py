"""What an answer is chosen from: what the tools, the shell and ``.venv`` prefer, and records.

Each record is made as a listing would make it, so that ``which`` and ``list`` agree.
"""

import os
import re
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from pyroost.locators.common.version_managers import shims_lead
from pyroost.locators.disk.context import Context, Run
from pyroost.locators.layouts.identify import identify
from pyroost.locators.layouts.locator import Locator, Preference, Role, locator_of, locators_of
from pyroost.locators.layouts.projects import (
    DOT_VENV,
    dot_venv_target,
    is_marked,
    redirect_text,
)
from pyroost.locators.model.record import WORKSPACE, Environment, is_base, is_cached, is_within
from pyroost.locators.model.versions import version_key
from pyroost.locators.search.registry import manager_names
from pyroost.locators.search.scans import scan
from pyroost.locators.search.walk import walk
from pyroost.locators.tools import system, venv

_SERIES_IN_NAME = re.compile(r"\d\.\d+")


# Preferences


def of_script(file: str, context: Context) -> Iterator[Preference]:
    """What each tool that keeps environments for scripts would run this one in."""
    for tool in locators_of(context):
        if tool.choice.prefer_for_script and (
            preference := tool.choice.prefer_for_script(file, context)
        ):
            yield preference


def of_shell(context: Context) -> list[Preference]:
    """The active environments, with the one that was activated last first.

    Neither kind of activation undoes the other, but each puts itself at the front of PATH.
    conda's base is no choice: most installations activate it in every shell.
    """
    variables = ["VIRTUAL_ENV"]
    if context.variable("CONDA_DEFAULT_ENV") != "base":
        variables.append("CONDA_PREFIX")
    active = [
        Preference(f"it is the active environment ({name})", prefix)
        for name in variables
        if (prefix := context.variable_path(name))
    ]

    def place_on_path(preference: Preference) -> int:
        for place, folder in enumerate(context.path):
            if preference.path in (folder, os.path.dirname(folder)):
                return place
        return len(context.path)

    return sorted(active, key=place_on_path)


def of_redirect(folder: str, context: Context) -> Preference | None:
    """A ``.venv`` that is a file, and names the environment."""
    line = redirect_text(folder, context)
    if line is None:
        return None
    if not line:
        return Preference("the .venv file is empty: run `pyroost use`", None)
    return Preference("the .venv file selects it", dot_venv_target(folder, context))


def above_redirect(folder: str, context: Context) -> tuple[Locator, Preference] | None:
    """The choice of the project's tool, if it reads ``.venv`` files but ranks this higher."""
    tools = locators_of(context)
    outranking = [
        t
        for t in tools
        if t.choice.outranks_redirect and t.choice.outranks_redirect(folder, context)
    ]
    first = next(of_tools("project", folder, context), None) if outranking else None
    return first if first and first[0] in outranking else None


def of_dot_venv(folder: str, context: Context) -> Preference | None:
    """A ``.venv`` folder or link, or anything else of that name that is not a redirect."""
    path = os.path.join(folder, DOT_VENV)
    if context.disk.own_kind(path) == "missing" or redirect_text(folder, context) is not None:
        return None
    return Preference("it is the nearest .venv", path)


def of_any_dot_venv(folder: str, context: Context) -> Preference | None:
    return of_redirect(folder, context) or of_dot_venv(folder, context)


def of_projects_tools(folder: str, context: Context) -> Iterator[tuple[Locator, Preference]]:
    yield from of_tools("project", folder, context)
    yield from of_tools("declaration", folder, context)


def of_tools(role: Role, folder: str, context: Context) -> Iterator[tuple[Locator, Preference]]:
    """Those of the tools in this role that the folder uses, each asked only when it is needed."""
    tools = [tool for tool in locators_of(context) if tool.choice.role == role]
    if role == "project":
        tools.sort(key=lambda tool: not tool.choice.has_locked(folder, context))
    for tool in tools:
        if tool.choice.prefer and (preference := tool.choice.prefer(folder, context)):
            yield tool, preference


def of_version_manager(folder: str, context: Context) -> tuple[Locator, Preference] | None:
    """Several may read one file. That in charge of ``python`` wins, then one that has it."""
    return min(
        of_tools("version", folder, context),
        key=lambda each: (not is_in_charge(each[0], context), each[1].path is None),
        default=None,
    )


def of_machine(context: Context) -> tuple[Locator, Preference] | None:
    """The default of the tool that is in charge of ``python``, if any is."""
    for tool in locators_of(context):
        if tool.choice.default and (preference := tool.choice.default(context)):
            return tool, preference
    return None


def is_in_charge(tool: Locator, context: Context) -> bool:
    """Whether typing ``python`` reaches this tool's shim."""
    return bool(tool.discovery.shims and shims_lead(tool.discovery.shims(context), context))


def workspace_of(folder: str, context: Context) -> str:
    """The project whose environment the folder shares, or else the folder itself."""
    for tool in locators_of(context):
        if tool.projects.workspace_root and (root := tool.projects.workspace_root(folder, context)):
            return root
    return folder


# Records


def preferred(path: str, tool: Locator | None, run: Run, context: Context) -> Environment | None:
    """The record at a path that a tool or a file prefers.

    A project may name a stranger's program, so only the tool's own installations are run.
    """
    record = identify(path, context, run, as_alias=False)
    not_run = record and record.problem and record.problem.code == "not-run"
    if (
        not_run
        and run == "known"
        and tool
        and tool.discovery.find
        and path in tool.discovery.find(context)
    ):
        return identify(path, context, tool.discovery.run, as_alias=False)
    return record


def why_none(path: str, context: Context, missing: str = "does not exist") -> str:
    """What to say of a path that was chosen, and is no environment."""
    if context.disk.is_forbidden(path):
        return "cannot be read: permission denied"
    faults = {"missing": missing, "unknown": "did not answer"}
    return faults.get(context.disk.kind(path), "is not a Python environment")


def owned_by(folder: str, others: Sequence[Environment], context: Context) -> list[Environment]:
    """The environments that belong to the folder.

    A folder of projects does not lend them one that happens to lie in it.
    """
    disk = context.disk
    is_named = folder == context.start or folder in map(disk.real, context.workspaces)
    holds_code = any(name.endswith((".py", ".ipynb")) for name in disk.listing(folder))
    is_top = folder in (disk.real(context.home), os.path.dirname(folder))
    searched = (is_named or holds_code or is_marked(folder, context)) and not is_top
    found = found_in(folder, context) if searched else []
    records = (*others, *context.cached(_linked), *found)
    owned = {record.id: record for record in records if record.project == folder}
    return list(owned.values())


def found_in(folder: str, context: Context) -> list[Environment]:
    """What lies directly in the folder, or is kept for it by one of its tools."""
    sightings = walk([folder], replace(context, depth=1))
    return [r for _, r in sightings if not locator_of(r.kind, context).choice.prefer_for_script]


def _linked(context: Context) -> list[Environment]:
    """Environments that name their project, which need not hold any trace of them."""
    records = (context.identify(path) for path in venv.find(context))
    return [record for record in records if record and record.project]


def installations(context: Context, series: str | None = None) -> Iterator[Environment]:
    """Those on PATH in its order, then all others from the newest down.

    Each is looked at only when it is needed, and none is run after one that has not answered.
    A name such as ``python3.9`` is passed over if ``series`` is given and is another.
    """
    run: Run = "trusted"
    for path in system.find(context):
        named = _SERIES_IN_NAME.search(os.path.basename(path))
        if series and named and named[0] != series:
            continue
        if record := identify(path, context, run):
            run = "never" if _is_unresponsive(record) else run
            # A venv on PATH is some project's.
            if record.base_executable is None and not is_cached(record):
                yield record
    if run != "never":
        managers = [m for m in manager_names(context.platform) if m not in ("system", WORKSPACE)]
        yield from newest_first(r for manager in managers for _, r in scan(manager, (), context))


def newest_first(records: Iterable[Environment]) -> list[Environment]:
    bases = sorted(filter(is_base, records), key=lambda record: record.executable or "")
    return sorted(bases, key=lambda r: (version_key(r.version), not r.free_threaded), reverse=True)


def as_listed(record: Environment, projects: Sequence[str], context: Context) -> Environment:
    """Add the aliases on PATH, and the project that these folders or a workspace reveal."""
    disk = context.disk
    target = disk.real(record.executable) if record.executable else None
    on_path = (path for path in system.find(context) if disk.real(path) == target)
    sightings = [record, *filter(None, (identify(path, context, "known") for path in on_path))]
    aliases = {alias for each in sightings if each.id == record.id for alias in each.aliases}
    record = replace(record, aliases=tuple(sorted(aliases)))
    if record.project is not None or record.prefix is None:
        return record
    folders = [*projects, *filter(disk.is_folder, context.workspaces)]
    if any(is_within(record.prefix, disk.real(folder)) for folder in folders):
        folders.append(os.path.dirname(record.prefix))
    # The whole walk would cost as much as a listing, and add no owner that matters here.
    found = walk(folders, replace(context, depth=1), only=record.prefix)
    return replace(record, project=next((r.project for _, r in found if r.project), None))


def _is_unresponsive(record: Environment) -> bool:
    return record.problem is not None and record.problem.code == "unresponsive"
