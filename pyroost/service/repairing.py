"""``repair``, ``restore`` and ``undo``, from the host's side: find it, and have it planned."""

import os
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from pyroost.actors.contracts.errors import PyroostError
from pyroost.actors.contracts.reports import Report
from pyroost.actors.runtime.caller import Caller
from pyroost.locators.model.notices import as_warnings
from pyroost.locators.model.plan import Plan
from pyroost.locators.model.receipt import Receipt
from pyroost.locators.model.record import Environment
from pyroost.service.changing import whole
from pyroost.service.naming import find_named
from pyroost.supervision.policy.deadline import Deadline
from pyroost.tasks.containers import made_in_containers
from pyroost.tasks.receipts import stored_receipts
from pyroost.tasks.repair.bases import requested_base
from pyroost.tasks.repair.planning import NOT_BROKEN, REPAIRABLE, plan_and_vouch
from pyroost.tasks.repair.restoring import last_change, plan_restore, plan_undos, receipt_named
from pyroost.tasks.trash import Saved

_SHARE_OF_LISTING = 0.4


async def repairs(
    caller: Caller, named: Mapping[str, str], python: str | None, deadline: Deadline
) -> list[Plan]:
    """``named`` has what the user typed, and that as a path.

    ``python`` is an absolute path, or a request such as ``3.13``.
    """
    report, records = await _listing(caller, "all", deadline), {}
    for word, path in named.items():
        found = await find_named(caller, word, path, "known", deadline, strict=True, listing=report)
        records[found.id] = found
    return await _plans(caller, list(records.values()), report, python, deadline)


async def all_repairs(
    caller: Caller, python: str | None, deadline: Deadline, *, only_workspaces: bool
) -> tuple[list[Plan], Report]:
    """A plan for each environment that is broken, and the listing behind them.

    One that a container made may work there, so it has no plan, and the listing has a warning.
    """
    report = await _listing(caller, "all", deadline)
    records = list(report.environments)
    if only_workspaces:
        records = list((await _listing(caller, "project", deadline)).environments)
    broken = [each for each in records if each.problem and each.problem.code in REPAIRABLE]
    signs = whole(await caller.read(made_in_containers, tuple(broken), deadline=deadline))
    plans = await _plans(caller, [r for r in broken if r.id not in signs], report, python, deadline)
    plans = [p for p in plans if all(each.code not in NOT_BROKEN for each in p.refusals)]
    passed_over = [
        f"passed over {r.prefix}, which may work in a container: {signs[r.id]}. "
        "Name it to repair it for this machine."
        for r in broken
        if r.id in signs
    ]
    return plans, replace(report, warnings=(*report.warnings, *passed_over))


async def receipts(
    caller: Caller, deadline: Deadline
) -> tuple[dict[str, Receipt], tuple[str, ...]]:
    """By their paths, the newest first, and the warnings about those that cannot be read."""
    outcome = await caller.read(stored_receipts, deadline=deadline, cached=False)
    return whole(outcome), as_warnings(outcome.notices)


async def restoration(
    caller: Caller, named: str, path: str, python: str | None, deadline: Deadline
) -> Plan:
    """``named`` is what the user typed, and ``path`` is that as an absolute path."""
    found = await caller.read(receipt_named, named, path, deadline=deadline, cached=False)
    saved = whole(found)
    listed = await _bases_for([saved], python, caller, deadline)
    chosen = await _chosen(caller, python, listed, deadline)
    outcome = await caller.read(
        plan_restore, saved, listed, chosen, deadline=deadline, cached=False
    )
    return whole(outcome)


async def undoing(caller: Caller, path: str | None, deadline: Deadline) -> list[Plan]:
    """The plans that take back the last change, or the last to the environment at ``path``."""
    change = whole(await caller.read(last_change, path, deadline=deadline, cached=False))
    listed = await _bases_for(change, None, caller, deadline)
    return whole(await caller.read(plan_undos, change, listed, deadline=deadline, cached=False))


async def _bases_for(
    saved: Sequence[Saved], python: str | None, caller: Caller, deadline: Deadline
) -> tuple[Environment, ...]:
    """The machine's Pythons, unless it is only a matter of renaming things back."""
    if python is None and all(each.item and not each.item.emptied for each in saved):
        return ()
    return (await _listing(caller, "global", deadline)).environments


async def _plans(
    caller: Caller,
    records: Sequence[Environment],
    report: Report,
    python: str | None,
    deadline: Deadline,
) -> list[Plan]:
    chosen = await _chosen(caller, python, report.environments, deadline)
    outcome = await caller.read(
        plan_and_vouch, tuple(records), report.environments, chosen, deadline=deadline, cached=False
    )
    plans, is_sound = outcome.value
    return list(plans if is_sound else whole(outcome)[0])


async def _listing(caller: Caller, scope: str, deadline: Deadline) -> Report:
    share = deadline.capped(deadline.length * _SHARE_OF_LISTING)
    return await caller.look(scope, share, fresh=True)


async def _chosen(
    caller: Caller, python: str | None, listed: tuple[Environment, ...], deadline: Deadline
) -> Environment | None:
    if python is None:
        return None
    if not os.path.isabs(python):
        return (await caller.read(requested_base, python, listed, deadline=deadline)).value
    record = await caller.resolve(python, "any", deadline)
    if record.problem or not (record.version and record.executable):
        reason = record.problem.message if record.problem else "its version is not known"
        raise PyroostError(f"cannot use {python}: {reason}")
    return record
