"""``rm`` and ``clean``, from the host's side: find the environments, and have workers plan."""

import os
from collections.abc import Mapping, Sequence

import trio
from msgspec.structs import replace

from pyroost.actors.contracts.reports import Report
from pyroost.actors.runtime.caller import Caller
from pyroost.locators.disk.sizes import Ledger
from pyroost.locators.model.plan import Empty, Plan, Refusal
from pyroost.locators.model.record import Environment, is_base
from pyroost.service.batches import in_batches
from pyroost.service.changing import is_foreign, with_plugins_part
from pyroost.service.naming import find_named
from pyroost.supervision.policy.deadline import Deadline
from pyroost.tasks.known_projects import shared_with_others
from pyroost.tasks.removal.planning import (
    Removal,
    Target,
    dependents,
    environments_at,
    plan_removals,
)
from pyroost.tasks.removal.refusals import as_the_systems, listed
from pyroost.tasks.removal.selection import Candidate, Criteria, select

_SHARE_OF_LISTING = 0.6
_SHARE_OF_BOTH_LOOKS = 0.7
_BATCH = 50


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
    report = await _listing(caller, deadline)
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
    return await _plans(
        caller, list(targets.values()), report, deadline, force, now, measuring_time
    )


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
    report = await _listing(caller, deadline)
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
    plans = await _plans(caller, targets, report, deadline, force, now, measuring_time)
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
    found = {}
    for word, path in named.items():
        record = by_prefix.get(path) if os.sep in word else None
        found[word] = record or await find_named(
            caller, word, path, "never", deadline, strict=True, listing=report
        )
    return found


async def _listing(caller: Caller, deadline: Deadline) -> Report:
    return await caller.look(
        "all", deadline.capped(deadline.length * _SHARE_OF_LISTING), fresh=True
    )


async def _plans(
    caller: Caller,
    targets: Sequence[Target],
    report: Report,
    deadline: Deadline,
    force: bool,
    now: bool,
    measuring_time: float | None,
) -> list[Plan]:
    if not targets:
        return []
    if measuring_time is not None:
        deadline = Deadline.after(measuring_time, trio.current_time())
    records = tuple({*report.environments, *(target.record for target in targets)})
    needed_by = (await caller.read(dependents, records, deadline=deadline, cached=False)).value
    named = {t.record.prefix: t.named for t in targets if t.record.prefix and t.named}
    sharing = await caller.read(shared_with_others, named, records, deadline=deadline, cached=False)
    removals: dict[Target, Removal] = {}

    async def work(batch: tuple[Target, ...]) -> None:
        outcome = await caller.read(plan_removals, batch, deadline=deadline, cached=False)
        for target, removal in zip(batch, outcome.value, strict=True):
            plan = removal.plan
            if outcome.blocked_on:
                reason = f"no answer from {listed(outcome.blocked_on)}, which may bear on it"
                plan = plan.refusing("incomplete", reason, forceable=True)
            removals[target] = replace(removal, plan=plan)

    await in_batches(work, targets, deadline, least=_BATCH)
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
        plan = plan.forced() if force else plan
        if not plan.refusals:
            # A file that two of them share is freed by the second, and only if both go.
            earlier = sum(map(ledger.add, removal.earlier_trees))
            plan = replace(plan, bytes=ledger.add(removal.tree) + earlier * now)
        plans.append(plan.adding(Empty(removal.earlier)) if now and plan.steps else plan)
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
