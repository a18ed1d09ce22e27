"""``rm`` and ``clean``: the prefix goes to the trash, and then all that led to it.

Workers draft each removal alone. The host then adds what depends on the others: who needs its
Python, and which of them frees a file that they share.
"""

from __future__ import annotations

import json
import os
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from pyroost.actors.reports import Report
from pyroost.features.changing import is_foreign, with_plugins_part
from pyroost.features.kernels import SPEC, users_kernels
from pyroost.features.naming import Listing, find_named, unless_ambiguous
from pyroost.features.projects import shared_with_others
from pyroost.features.remove import refusals
from pyroost.features.remove.receipts import make_receipt, missing_tree, trees_of, unemptied
from pyroost.features.remove.refusals import as_the_systems, listed
from pyroost.features.remove.selection import Candidate, Criteria, select
from pyroost.features.requests import for_naming
from pyroost.locators.common.related_files import removing_file, removing_links, saving_in_receipt
from pyroost.locators.disk import sizes
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.formats import read_json
from pyroost.locators.disk.places import upwards
from pyroost.locators.disk.plan_fingerprint import with_fingerprint
from pyroost.locators.disk.sizes import Ledger
from pyroost.locators.layouts.locator import locator_of
from pyroost.locators.layouts.projects import DOT_VENV, dot_venv_target
from pyroost.locators.model.credentials import scrubbed
from pyroost.locators.model.plan import Empty, Plan, Refusal, Remove
from pyroost.locators.model.record import Environment, is_base, is_cached, is_within
from pyroost.locators.packages.installed import Installed, read_packages
from pyroost.locators.packages.site_folders import own_folders
from pyroost.supervision.deadlines import Deadline
from pyroost.supervision.processes.usage import Usage, processes_using

if TYPE_CHECKING:
    from pyroost.actors.caller import Caller
    from pyroost.actors.messages import Settled

_SHARE_OF_LISTING = 0.6
_SHARE_OF_BOTH_LOOKS = 0.7
_BATCH = 50


class Target(Struct, frozen=True):
    """An environment to be removed, with what only the host knows of it."""

    record: Environment
    named: tuple[str, ...] = ()
    """The paths by which the user named it. One that is a link goes too."""
    foreign: bool = False
    """A plug-in may have a part to add, which the host will ask it for."""


class Removal(Struct, frozen=True):
    """One environment's plan as a worker drafts it, with what the host needs to finish it."""

    plan: Plan
    tree: sizes.Tree
    """Its files, from which the host works out what several removals free together."""
    needs_plugin: bool = False
    """It is an installation, which goes only if a plug-in says how."""
    earlier: tuple[str, ...] = ()
    """The items that the trash has of its earlier changes."""
    earlier_trees: list[sizes.Tree] = []
    """Their snapshots, which share files with it and leave the trash before it does."""


class _Options(Struct, frozen=True):
    """What ``rm`` and ``clean`` both take: see ``plan_rm``."""

    force: bool
    now: bool
    measuring_time: float | None


async def plan_rm(
    caller: Caller,
    named: Sequence[Environment] | Mapping[str, str],
    deadline: Deadline,
    *,
    force: bool = False,
    now: bool = False,
    measuring_time: float | None = None,
) -> list[Plan]:
    """One plan for each environment. A mapping has what the user typed, and that as a path.

    With ``now``, they are emptied from the trash too.
    Reading every file may take ``measuring_time``, or without that, what the deadline leaves.
    """
    listing = await _listing(caller, deadline, measuring_time)
    report = listing.report
    listed_records = {record.id: record for record in report.environments}
    spellings: dict[Environment, list[str]] = {}
    if isinstance(named, Mapping):
        for word, record in (await _find_all(caller, named, report, deadline)).items():
            spellings.setdefault(listed_records.get(record.id, record), []).append(named[word])
    else:
        for each in named:  # as it is now, and not as it was when the caller saw it
            known = listed_records.get(each.id)
            record = known or await caller.resolve(_path_of(each), "never", deadline)
            spellings[replace(record, project=record.project or each.project)] = []
    targets = {r.prefix or r.id: _target(caller, r, paths) for r, paths in spellings.items()}
    options = _Options(force, now, measuring_time)
    return await _plans(caller, list(targets.values()), listing, deadline, options)


async def plan_clean(
    caller: Caller,
    criteria: Criteria,
    deadline: Deadline,
    *,
    only_workspaces: bool,
    force: bool = False,
    now: bool = False,
    measuring_time: float | None = None,
) -> tuple[list[Plan], Report]:
    """A plan for each environment that is selected or in doubt, and the listing behind them."""
    listing = await _listing(caller, deadline, None)  # choosing among them takes time too
    report = listing.report
    outside: frozenset[str] = frozenset()
    if only_workspaces:
        second = deadline.capped(deadline.length * _SHARE_OF_BOTH_LOOKS)
        inside = (await caller.look("project", second, fresh=False)).environments
        outside = frozenset({r.id for r in report.environments} - {r.id for r in inside})
    outcome = await caller.read(
        select, report.environments, criteria, outside, deadline=deadline, cached=False
    )
    candidates = outcome.value
    if not report.complete or outcome.blocked_on:
        doubt = Refusal(
            "incomplete", f"the search was incomplete: {_unfinished(report, outcome.blocked_on)}"
        )
        candidates = [replace(each, why=None, doubt=each.doubt or doubt) for each in candidates]
    chosen = [each for each in candidates if each.why]
    targets = [_target(caller, each.record, []) for each in chosen]
    plans = await _plans(caller, targets, listing, deadline, _Options(force, now, measuring_time))
    plans = [replace(plan, why=each.why) for plan, each in zip(plans, chosen, strict=True)]
    return [*plans, *(_passed_over(each) for each in candidates if each.doubt)], report


async def _find_all(
    caller: Caller, named: Mapping[str, str], report: Report, deadline: Deadline
) -> dict[str, Environment]:
    """There may be hundreds, so those that are named by their prefixes are found together."""
    by_prefix = {record.prefix: record for record in report.environments}
    unlisted = tuple(p for word, p in named.items() if os.sep in word and p not in by_prefix)
    if unlisted:
        outcome = await caller.read(environments_at, unlisted, deadline=deadline, cached=False)
        by_prefix |= {record.prefix: record for record in outcome.value}
    found, listing = {}, Listing(caller, deadline, report)
    for word, path in named.items():
        if record := by_prefix.get(path):
            found[word] = unless_ambiguous(word, record, report)
        else:
            found[word] = await find_named(
                caller, word, path, "never", deadline, strict=True, listing=listing
            )
    return found


async def _listing(caller: Caller, deadline: Deadline, measuring_time: float | None) -> Settled:
    """Even a path needs the roots searched, since any project there may depend on it."""
    share = deadline.capped(deadline.length * _SHARE_OF_LISTING)
    return await caller.settle("all", for_naming(deadline) if measuring_time else share, fresh=True)


async def _plans(
    caller: Caller,
    targets: Sequence[Target],
    listing: Settled,
    deadline: Deadline,
    options: _Options,
) -> list[Plan]:
    if not targets:
        return []
    if options.measuring_time is not None:
        deadline = caller.deadline_after(options.measuring_time)
    report = listing.report
    records = tuple(dict.fromkeys([*report.environments, *(each.record for each in targets)]))
    anywhere = replace(caller.context, workspaces=())  # so that one answer serves every project
    needed_by = (await caller.read(dependents, records, deadline=deadline, context=anywhere)).value
    named = {t.record.prefix: t.named for t in targets if t.record.prefix and t.named}
    met = {None, *(listing.projects or ())}
    of_other_projects = tuple(record for record in records if record.project not in met)
    sharing = await caller.read(
        shared_with_others, named, of_other_projects, listing.projects, deadline=deadline
    )
    removals: dict[Target, Removal] = {}

    async def work(batch: tuple[Target, ...]) -> None:
        outcome = await caller.read(plan_removals, batch, deadline=deadline, cached=False)
        for target, removal in zip(batch, outcome.value, strict=True):
            plan = removal.plan
            if outcome.blocked_on:
                reason = f"no answer from {listed(outcome.blocked_on)}, which may bear on it"
                plan = plan.refusing("incomplete", reason, forceable=True)
            removals[target] = replace(removal, plan=plan)

    await caller.in_batches(work, targets, deadline, least=_BATCH)
    plans, ledger = [], Ledger()
    for target in targets:
        removal = removals.get(target)
        if removal is None:
            late = _empty_plan(target.record)
            plans.append(late.refusing("unread", "the deadline came before it had been read"))
            continue
        plan = removal.plan
        if plan.steps and (amended := await with_plugins_part(caller, plan, deadline)):
            plan = amended
        elif removal.needs_plugin:
            plan = as_the_systems(plan)
        plan = _unless_needed(plan, target.record, needed_by, sharing.value, report)
        plan = plan.forced() if options.force else plan
        if not plan.refusals:
            # A file that two of them share is freed by the second, and only if both go.
            earlier = sum(map(ledger.add, removal.earlier_trees))
            plan = replace(plan, bytes=ledger.add(removal.tree) + earlier * options.now)
        plans.append(plan.adding(Empty(removal.earlier)) if options.now and plan.steps else plan)
    return plans


def _unless_needed(
    plan: Plan,
    record: Environment,
    needed_by: Mapping[str, list[str]],
    shared: Mapping[str, str],
    report: Report,
) -> Plan:
    if reason := shared.get(plan.prefix):
        plan = plan.refusing("needed", reason, forceable=True)
    if others := needed_by.get(plan.prefix):
        reason = f"other environments need its Python: {listed(others)}"
        return plan.refusing("needed", reason, forceable=True)
    if record.base_executable is None and record.executable and not report.complete:
        reason = f"others may need its Python, and the search was incomplete: {_unfinished(report)}"
        return plan.refusing("incomplete", reason, forceable=True)
    if is_base(record):
        return plan.warning("environments outside the searched folders may need this Python")
    return plan


def _target(caller: Caller, record: Environment, named: Sequence[str]) -> Target:
    return Target(record, tuple(named), is_foreign(caller, record))


def _passed_over(candidate: Candidate) -> Plan:
    assert candidate.doubt
    return replace(_empty_plan(candidate.record), refusals=(candidate.doubt,))


def _empty_plan(record: Environment) -> Plan:
    return Plan(action="remove", prefix=_path_of(record), environment=record)


def _path_of(record: Environment) -> str:
    return record.prefix or record.executable or ""


def _unfinished(report: Report, places: Sequence[str] = ()) -> str:
    reasons = {each.reason or each.name for each in report.managers if each.status != "ok"}
    return listed({*reasons, *(f"no answer from {place}" for place in places)})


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
        if record.prefix and record.base_executable and not is_cached(record):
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
    tools_part = locator_of(record.kind, context).upkeep.plan_removal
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
    # Fingerprinted first, so that what changes while it is being read shows later.
    records = [os.path.join(prefix, "conda-meta"), *own_folders(record, context)]
    plan = with_fingerprint(plan, context, [prefix, *records])
    installed = read_packages(record, context, inherited=False)
    plan, tree = examined(plan, installed, users, context)
    plan = replace(plan, receipt=make_receipt(record, context, installed)).adding(Remove(prefix))
    plan = _removing_kernels(_removing_dot_venvs(plan, record, context), context)
    plan = removing_links(plan, _folder_links(target, context), context)
    plan = tools_part(plan, context) if tools_part else plan
    earlier = unemptied(prefix, context)
    names = tuple(item.name for item in earlier if not missing_tree(item, context))
    return Removal(
        with_fingerprint(plan, context), tree, is_unclaimed, names, trees_of(earlier, context)
    )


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


def _removing_kernels(plan: Plan, context: Context) -> Plan:
    """Add the user's Jupyter kernels that start its Python, and so must go with it."""
    for folder, program in context.cached(_kernels).items():
        if not is_within(program, plan.prefix) or is_within(folder, plan.prefix):
            continue
        path = os.path.join(folder, SPEC)
        spec = dict(read_json(path, context))
        spec.pop("env", None)  # it may hold secrets, and the trash has the file itself
        plan = saving_in_receipt(plan, path, scrubbed(json.dumps(spec, indent=1)))
        others = [name for name in context.disk.listing(folder) if not name.startswith("logo-")]
        plan = plan.adding(Remove(folder if others == [SPEC] else path))
    return plan


def _kernels(context: Context) -> dict[str, str]:
    """Each kernel's real folder, with the real folder of the program that it starts."""
    real = context.disk.real
    kernels = users_kernels(context)
    return {real(k.folder): real(os.path.dirname(k.program)) for k in kernels if k.program}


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
