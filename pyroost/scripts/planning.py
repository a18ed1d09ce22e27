"""Decide, within a deadline, what a script needs: an environment that exists, or a build."""

import os

from msgspec import Struct

from pyroost.actors.hub import DeadlineExceeded
from pyroost.actors.jobs import Errand
from pyroost.actors.tenant import Tenant
from pyroost.locators.record import Environment
from pyroost.locators.script_bases import newest
from pyroost.locators.script_key import cache_key
from pyroost.scripts.errands import Survey
from pyroost.scripts.methods import ERRANDS
from pyroost.scripts.orders import Create
from pyroost.supervision.deadline import Deadline

SURVEY_PATIENCE = 2.0
UPGRADE_PATIENCE = 1.5
"""With an environment at hand, a search for a newer Python is worth no more than this."""


class Plan(Struct, frozen=True):
    survey: Survey
    existing: Environment | None = None
    order: Create | None = None
    """How to build, if there is a suitable Python."""
    newest_found: str | None = None
    shortfalls: tuple[str, ...] = ()
    """Why the search may have missed a better Python."""
    warnings: tuple[str, ...] = ()


async def plan_for(tenant: Tenant, script: str, deadline: Deadline, *, associations: bool) -> Plan:
    # The search for uv may meet a dead folder on PATH, and must leave time for the rest.
    patience = min(SURVEY_PATIENCE, deadline.length / 3)
    errand = Errand(f"{ERRANDS}:survey", (script, associations))
    reply = await tenant.hub.ask(errand, Survey, tenant.context, deadline, patience=patience)
    survey, warnings = reply.value, reply.outcome.warnings
    if survey.associated:
        return Plan(survey, survey.associated, warnings=warnings)

    cached = survey.cached if survey.cached and not survey.cached.problem else None
    # A moment is kept back for the last question.
    limit = deadline.length * 0.9 if cached is None else UPGRADE_PATIENCE
    report = await tenant.look("global", deadline.capped(limit), fresh=True)
    bases = [each for each in report.environments if not each.problem]
    base = newest(bases, survey.metadata.requires_python)
    best = newest(filter(None, (cached, base)), survey.metadata.requires_python)
    order = await _order_for(base, survey, tenant, deadline) if base else None
    if cached and best is cached:
        return Plan(survey, cached, order, warnings=warnings)
    shortfalls = tuple(f"{m.name}: {m.reason}" for m in report.managers if m.status != "ok")
    latest = newest(bases, None)
    return Plan(survey, None, order, latest.version if latest else None, shortfalls, warnings)


async def _order_for(
    base: Environment, survey: Survey, tenant: Tenant, deadline: Deadline
) -> Create:
    assert base.executable and base.version
    reply = await tenant.ask(Errand(f"{ERRANDS}:real_path", base.executable), str, deadline)
    if reply.outcome.status != "ok":
        raise DeadlineExceeded(reply.outcome.reason)
    context, dependencies = tenant.context, survey.metadata.dependencies
    key = cache_key(reply.value, dependencies, windows=context.windows)
    prefix = os.path.join(survey.root, key)
    return Create(prefix, reply.value, base.version, dependencies, survey.uv, context)
