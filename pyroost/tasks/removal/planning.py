"""Plan the removal of environments: the prefix goes to the trash, and then what led to it."""

import os
from collections.abc import Hashable, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from pyroost.locators.common.belongings import removing_file, removing_links
from pyroost.locators.disk import sizes
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.places import upwards
from pyroost.locators.disk.sealing import seal
from pyroost.locators.layouts.locator import locator_of
from pyroost.locators.layouts.projects import DOT_VENV, dot_venv_target
from pyroost.locators.model.plan import Plan, Remove
from pyroost.locators.model.record import Environment
from pyroost.locators.packages.installed import Installed, read_packages
from pyroost.locators.packages.site_folders import own_folders
from pyroost.supervision.processes.usage import Usage, processes_using
from pyroost.tasks.receipts import make_receipt
from pyroost.tasks.removal import refusals
from pyroost.tasks.removal.kernels import removing_kernels
from pyroost.tasks.trash import missing_tree, trees_of, unemptied


class Target(Struct, frozen=True):
    """An environment to be removed, with what only the host knows of it."""

    record: Environment
    named: tuple[str, ...] = ()
    """The paths by which the user named it. One that is a link goes too."""
    foreign: bool = False
    """A plug-in may have a part to add, which the host will ask it for."""


class Removal(Struct, frozen=True):
    plan: Plan
    tree: sizes.Tree
    """Its files, from which the host works out what several removals free together."""
    needs_plugin: bool = False
    """It is an installation, which goes only if a plug-in says how."""
    earlier: tuple[str, ...] = ()
    """The items that the trash has of its earlier changes."""
    earlier_trees: list[sizes.Tree] = []
    """Their snapshots, which share files with it and leave the trash before it does."""


def plan_removals(context: Context, targets: tuple[Target, ...]) -> list[Removal]:
    """An errand. One removal for each target, in order."""
    prefixes = [target.record.prefix for target in targets if target.record.prefix]
    users = processes_using(prefixes, context.disk.real)
    return [_removal(each, users.get(each.record.prefix or "", []), context) for each in targets]


def environments_at(context: Context, paths: tuple[str, ...]) -> list[Environment]:
    """An errand: what is at these paths, for far less than it costs to resolve each."""
    records = [context.identify(path) for path in paths]
    return [record for record in records if record]


def dependents(context: Context, records: tuple[Environment, ...]) -> dict[str, list[str]]:
    """An errand. By prefix, the other environments whose Python comes from there."""
    disk = context.disk
    prefixes: dict[Hashable, list[str]] = {}
    for prefix in dict.fromkeys(record.prefix for record in records if record.prefix):
        prefixes.setdefault(disk.identity(prefix), []).append(prefix)
    found: dict[str, list[str]] = {}
    for record in records:
        if record.prefix and record.base_executable:
            # One venv's Python may be a link to another's, on its way to the base.
            links = disk.link_chain(record.executable) if record.executable else []
            folders = {disk.real(os.path.dirname(p)) for p in (*links, record.base_executable)}
            holders = {disk.identity(above) for each in folders for above in upwards(each)}
            for holder in holders - {disk.identity(record.prefix)}:
                for prefix in prefixes.get(holder, ()):
                    found.setdefault(prefix, []).append(record.prefix)
    return found


def _removal(target: Target, users: Sequence[Usage], context: Context) -> Removal:
    record, disk = target.record, context.disk
    prefix = record.prefix or record.executable or ""
    plan = Plan(action="remove", prefix=prefix, environment=record, needs_idle=True)
    tools_part = locator_of(record.kind, context).plan_removal
    is_unclaimed = tools_part is None and refusals.is_installation(prefix, context)
    if record.prefix is None or disk.resolve(prefix) != (prefix, "folder"):
        plan = plan.refusing("not-an-environment", "there is no environment's folder there")
    elif folder := _named_by_mistake(target, context):
        reason = f"{folder} is no environment, and only links to this one's Python"
        plan = plan.refusing("not-an-environment", reason)
    elif is_unclaimed and not target.foreign:
        plan = refusals.as_the_systems(plan)
    else:
        plan = refusals.protecting(plan, context)
    if plan.forced().refusals:  # it may be as large as /usr, so look no further
        return Removal(plan, sizes.Tree(prefix))
    # Sealed first, so that what changes while it is being read shows later.
    records = [os.path.join(prefix, "conda-meta"), *own_folders(record, context)]
    plan = seal(plan, context, [prefix, *records])
    installed = read_packages(record, context, inherited=False)
    plan, tree = examined(plan, installed, users, context)
    plan = replace(plan, receipt=make_receipt(record, context, installed)).adding(Remove(prefix))
    plan = removing_kernels(_removing_dot_venvs(plan, record, context), context)
    plan = removing_links(plan, _folder_links(target, context), context)
    plan = tools_part(plan, context) if tools_part else plan
    earlier = unemptied(prefix, context)
    names = tuple(item.name for item in earlier if not missing_tree(item, context))
    return Removal(seal(plan, context), tree, is_unclaimed, names, trees_of(earlier, context))


def examined(
    plan: Plan, installed: Installed, users: Sequence[Usage], context: Context
) -> tuple[Plan, sizes.Tree]:
    """Look through a prefix that the plan would take away, and refuse if more is in it."""
    assert plan.environment
    record, prefix, disk = plan.environment, plan.prefix, context.disk
    plan = refusals.unless_in_use(plan, users, context)
    plan = refusals.unless_it_holds_sources(plan, installed, context)
    if refusals.is_installation(prefix, context):
        plan = plan.warning(
            "no index has a Python itself: only `trash empty --forget` deletes that"
        )
    folders: list[str] = []
    tree = sizes.walk(prefix, (), disk.call, lambda: disk.out_of_time, folders.append)
    if tree.shortfall:
        plan = plan.refusing("unread", f"what it holds is not all known: {tree.shortfall}")
    if tree.mounts:
        plan = plan.refusing("mount", f"{tree.mounts[0]} is another file system")
    return refusals.unless_it_holds_more(plan, record, folders, context), tree


def _removing_dot_venvs(plan: Plan, record: Environment, context: Context) -> Plan:
    for project in (record.project, os.path.dirname(plan.prefix), *context.workspaces):
        selected = dot_venv_target(project, context) if project else None
        if project and selected and context.disk.real(selected) == plan.prefix:
            path = os.path.join(project, DOT_VENV)
            plan = removing_file(removing_links(plan, [path], context), path, context)
    return plan


def _named_by_mistake(target: Target, context: Context) -> str | None:
    """A folder such as ``~/.local`` is identified as whatever its ``bin/python`` leads to."""
    for path in target.named:
        real, kind = context.disk.resolve(path)
        if kind == "folder" and real != target.record.prefix:
            seen_as = context.identify(path)
            if seen_as and seen_as.id == target.record.id:
                return path
    return None


def _folder_links(target: Target, context: Context) -> Iterator[str]:
    return (path for path in target.named if context.disk.real(path) == target.record.prefix)
