"""What ``clean`` offers in its list to tick from: every environment that it may remove."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from msgspec import Struct

from pyroost.actors.reports import Report
from pyroost.features.inventory import with_bases
from pyroost.features.listing import ListParams, list_environments
from pyroost.features.measuring import OnMeasured, measurable, measure_trees
from pyroost.features.remove.planning import plan_clean
from pyroost.features.remove.selection import Criteria
from pyroost.features.requests import first_part
from pyroost.locators.disk.sizes import Ledger, Tree
from pyroost.locators.model.record import Environment, is_base, is_cached, shown_names
from pyroost.supervision.deadlines import Deadline

if TYPE_CHECKING:
    from pyroost.actors.caller import Caller


class Offer(Struct, frozen=True):
    """One environment, with what someone needs in order to decide on it."""

    record: Environment
    name: str
    tree: Tree
    last_used: float | None
    lost: str | None
    """Its project, if that is gone."""
    suggested: bool
    """``clean --orphaned`` would remove it."""
    doubt: str | None
    """Why that would pass it over, though its project is gone."""


async def make_offers(
    caller: Caller,
    deadline: Deadline,
    *,
    only_workspaces: bool,
    measuring_time: float | None,
    on_measured: OnMeasured = None,
) -> tuple[list[Offer], Report]:
    """The offers, and the listing behind them."""
    orphans, report = await plan_clean(
        caller,
        Criteria(orphaned=True),
        deadline if measuring_time else first_part(deadline),
        only_workspaces=only_workspaces,
        measuring_time=measuring_time,
    )
    if measuring_time:
        deadline = caller.deadline_after(measuring_time)
    plans = {plan.prefix: plan for plan in orphans}
    listing = await list_environments(caller, ListParams(), deadline, None, fresh=False)
    records = listing.environments
    if only_workspaces:
        inside = {r.id for r in (await caller.look("project", deadline, fresh=False)).environments}
        records = tuple(r for r in records if r.id in inside or r.prefix in plans)
    by_prefix = {r.prefix: r for r in records if r.prefix and not (is_base(r) or is_cached(r))}
    traced = by_prefix.values()
    apart = measurable(listing.environments)
    trees = await measure_trees(
        caller, list(by_prefix), deadline, apart=apart, traced=traced, on_measured=on_measured
    )
    times = with_bases(traced, {}, trees.values())
    # A file with a link beyond all of them is never freed, and would only slow the running total.
    ledger = Ledger.of(trees.values())
    for tree in trees.values():
        tree.shared = [file for file in tree.shared if not ledger.is_kept(tree.device, file[0])]
    names = shown_names(listing.environments) | listing.names
    lost = {orphan.id: orphan.project for orphan in listing.orphans}
    offers = []
    for prefix, record in by_prefix.items():
        plan, id = plans.get(prefix), record.id
        doubt = plan.refusals[0].message if plan and plan.refusals else None
        suggested = plan is not None and doubt is None
        offers.append(
            Offer(record, names[id], trees[prefix], times[id], lost.get(id), suggested, doubt)
        )
    return offers, report


def freed_by(offers: Iterable[Offer]) -> int:
    """What removing all of these would free, which is more than the sum if they share files."""
    return Ledger.of(offer.tree for offer in offers).freed
