"""Routing and associations, for the Python API and the daemon. Paths are absolute."""

import os

from msgspec.structs import replace

from pyroost.actors.hub import PyroostError
from pyroost.actors.jobs import Errand
from pyroost.actors.tenant import OnProgress, Tenant
from pyroost.locators.selection import Selection
from pyroost.service.method import Method, Params, UsageError
from pyroost.supervision.deadline import Deadline

ERRANDS = "pyroost.scripts.errands"


async def script_environment(tenant: Tenant, script: str, deadline: Deadline) -> Selection:
    """The environment that the script maps to now, or why it has none. Nothing is built."""
    reply = await tenant.ask(Errand(f"{ERRANDS}:select", script), Selection, deadline)
    if reply.outcome.status == "ok":
        return reply.value
    reason = f"{reply.value.reason}; but {reply.outcome.reason}"
    return replace(reply.value, reason=reason, complete=False)


async def associate_script(
    tenant: Tenant, script: str, environment: str | None, deadline: Deadline
) -> str | None:
    """Tie the script to an interpreter or an environment's folder, and return the interpreter.

    ``None`` undoes that.
    """
    interpreter = None
    if environment is not None:
        record = (await tenant.resolve(environment, "trusted", deadline)).value
        if record.problem and record.problem.code != "moved":
            raise PyroostError(f"cannot use {environment}: {record.problem.message}")
        interpreter = record.executable
    errand = Errand(f"{ERRANDS}:associate", (script, interpreter), pure=False)
    await tenant.ask(errand, type(None), deadline)
    return interpreter


async def script_association(tenant: Tenant, script: str, deadline: Deadline) -> str | None:
    """The interpreter that the script was tied to, even if it has since gone."""
    stored = await tenant.ask(Errand(f"{ERRANDS}:association", script), object, deadline)
    return stored.value if isinstance(stored.value, str) else None


class ScriptParams(Params, frozen=True, kw_only=True):
    script: str


class AssociateParams(ScriptParams, frozen=True, kw_only=True):
    environment: str | None


def _absolute(path: str, tenant: Tenant, params: Params) -> str:
    absolute = tenant.context.expand(path, params.cwd) if path else None
    if absolute is None or not os.path.isabs(absolute):
        raise UsageError(f"{path!r} is not an absolute path")
    return absolute


async def _environment(
    tenant: Tenant, params: ScriptParams, deadline: Deadline, _: OnProgress
) -> Selection:
    return await script_environment(tenant, _absolute(params.script, tenant, params), deadline)


async def _associate(
    tenant: Tenant, params: AssociateParams, deadline: Deadline, _: OnProgress
) -> str | None:
    script, given = _absolute(params.script, tenant, params), params.environment
    environment = None if given is None else _absolute(given, tenant, params)
    return await associate_script(tenant, script, environment, deadline)


async def _association(
    tenant: Tenant, params: ScriptParams, deadline: Deadline, _: OnProgress
) -> str | None:
    return await script_association(tenant, _absolute(params.script, tenant, params), deadline)


ENVIRONMENT = Method(
    "The environment that a PEP 723 script maps to, and why.", ScriptParams, Selection, _environment
)
ASSOCIATE = Method(
    "Tie a script to an environment, or untie it with null.",
    AssociateParams,
    str | None,
    _associate,
)
ASSOCIATION = Method(
    "The interpreter that a script is tied to.", ScriptParams, str | None, _association
)
