"""The records that an answer is chosen from. Each is made as a listing would make it."""

import os
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from pyroost.locators.disk.context import Context, Run
from pyroost.locators.layouts.identify import identify
from pyroost.locators.layouts.locator import Locator, locator_of
from pyroost.locators.layouts.projects import is_marked
from pyroost.locators.model.patterns import lazy_pattern
from pyroost.locators.model.record import WORKSPACE, Environment, is_base, is_within
from pyroost.locators.model.versions import version_key
from pyroost.locators.search.registry import manager_names
from pyroost.locators.search.scans import scan
from pyroost.locators.search.walk import walk
from pyroost.locators.tools import system, venv

_SERIES_IN_NAME = lazy_pattern(r"\d\.\d+")


def is_silent(record: Environment) -> bool:
    return record.problem is not None and record.problem.code == "unresponsive"


def preferred(path: str, tool: Locator | None, run: Run, context: Context) -> Environment | None:
    """A project may name a stranger's program. Only the tool's own installations are trusted."""
    record = identify(path, context, run, as_alias=False)
    not_run = record and record.problem and record.problem.code == "not-run"
    if not_run and run == "known" and tool and tool.find and path in tool.find(context):
        return identify(path, context, tool.run, as_alias=False)
    return record


def why_none(path: str, context: Context, missing: str = "does not exist") -> str:
    """What to say of a path that was chosen, and is no environment."""
    if context.disk.is_forbidden(path):
        return "cannot be read: permission denied"
    faults = {"missing": missing, "unknown": "did not answer"}
    return faults.get(context.disk.kind(path), "is not a Python environment")


def owned_by(folder: str, others: Sequence[Environment], context: Context) -> list[Environment]:
    """A folder of projects does not lend them an environment that happens to lie in it."""
    disk = context.disk
    is_named = folder == context.start or folder in map(disk.real, context.workspaces)
    holds_code = any(name.endswith((".py", ".ipynb")) for name in disk.listing(folder))
    is_top = folder in (disk.real(context.home), os.path.dirname(folder))
    searched = (is_named or holds_code or is_marked(folder, context)) and not is_top
    found = found_in(folder, context) if searched else []
    records = (*others, *disk.shared(_linked, context=context), *found)
    owned = {record.id: record for record in records if record.project == folder}
    return list(owned.values())


def found_in(folder: str, context: Context) -> list[Environment]:
    """What lies directly in the folder, or is kept for it by one of its tools."""
    sightings = walk([folder], replace(context, depth=1))
    return [r for _, r in sightings if not locator_of(r.kind, context).prefer_for_script]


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
            run = "never" if is_silent(record) else run
            if record.base_executable is None:  # a venv on PATH is some project's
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
