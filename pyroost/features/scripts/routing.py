"""Which environment a script maps to, and the associations that override that.

Every host offers these, and none builds anything. Paths are absolute.
"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from msgspec.structs import replace

from pyroost.actors.reports import PyroostError
from pyroost.features import changing
from pyroost.features.requests import Method, Params
from pyroost.features.scripts.building import (
    read_script,
    require_scripts,
)
from pyroost.features.scripts.run import Readiness, readiness
from pyroost.locators.disk.context import Context
from pyroost.locators.layouts.identify import identify
from pyroost.locators.model.notices import BadInput
from pyroost.locators.model.plan import Plan, Remove, Write
from pyroost.locators.model.record import Selection, is_broken, why_broken
from pyroost.locators.scripts.metadata import (
    MetadataError,
    ScriptMetadata,
    parse_script,
)
from pyroost.locators.scripts.routing import (
    UnreadableAssociation,
    association_file,
    encode_association,
    read_association,
)
from pyroost.locators.tools.script import prefer_for_script
from pyroost.supervision.deadlines import Deadline

if TYPE_CHECKING:
    from pyroost.actors.caller import Caller, OnProgress


async def script_environment(caller: Caller, script: str, deadline: Deadline) -> Selection:
    """The environment that the script maps to now, or why it has none. Nothing is built."""
    outcome = await caller.read(select, script, deadline=deadline)
    if outcome.status == "ok":
        return outcome.value
    reason = f"{outcome.value.reason}; but {outcome.reason}"
    return replace(outcome.value, reason=reason, complete=False)


async def associate_script(
    caller: Caller, script: str, environment: str | None, deadline: Deadline
) -> str | None:
    """Tie the script to an interpreter or an environment's folder, and return the interpreter.

    ``None`` undoes that.
    """
    interpreter = None
    if environment is not None:
        record = await caller.resolve(environment, "trusted", deadline)
        if is_broken(record):
            raise PyroostError(why_broken(record))
        interpreter = record.executable
    outcome = await caller.read(
        plan_association, script, interpreter, deadline=deadline, cached=False
    )
    await changing.apply_in_time(caller, outcome.value, deadline)
    return interpreter


async def script_association(caller: Caller, script: str, deadline: Deadline) -> str | None:
    """The interpreter that the script was tied to, even if it has since gone."""
    return (await caller.read(association, script, deadline=deadline)).value


def select(context: Context, script: str) -> Selection:
    """Map a script to its environment, as ``which`` does."""
    preference = prefer_for_script(script, context)
    if preference is None:
        require_scripts(context)
        try:
            parse_script(read_script(script, context), script)
        except MetadataError as error:
            return Selection(None, str(error))
        return Selection(None, f"{script} changed while it was being read", complete=False)
    path = preference.path
    record = identify(path, context, "known", as_alias=False) if path else None
    return Selection(
        record, preference.reason, source="script" if record else None, remedy=preference.remedy
    )


def association(context: Context, script: str) -> str | None:
    """Read the interpreter that a script is tied to."""
    require_scripts(context)
    if context.disk.kind(script) == "unknown":  # its real path is the key
        raise BadInput(f"no answer from {script}")
    try:
        return read_association(script, context)
    except UnreadableAssociation as error:
        raise BadInput(str(error)) from None


def plan_association(context: Context, script: str, interpreter: str | None) -> Plan:
    """Plan to tie or untie a script. Of two callers who choose at once, the later one wins."""
    association(context, script)  # what cannot be read is not ours to replace
    folder, name = os.path.split(association_file(script, context))
    file = os.path.join(context.disk.real(folder), name)
    plan = Plan(action="use", prefix=file)
    if interpreter is None:
        return plan.adding(Remove(file))
    _read_metadata(script, context)
    contents = encode_association(context.disk.real(script), interpreter)
    return plan.adding(Write(file, contents.decode(), mode=0o600))


def _read_metadata(script: str, context: Context) -> ScriptMetadata:
    try:
        return parse_script(read_script(script, context), script)
    except MetadataError as error:
        raise BadInput(str(error)) from None


class ScriptParams(Params, frozen=True, kw_only=True):
    """A request about one script."""

    script: str


class AssociateParams(ScriptParams, frozen=True, kw_only=True):
    """A request to tie a script to an environment, or with ``None``, to untie it."""

    environment: str | None


async def _environment(
    caller: Caller, params: ScriptParams, deadline: Deadline, _: OnProgress
) -> Selection:
    return await script_environment(caller, params.absolute(params.script, caller), deadline)


async def _associate(
    caller: Caller, params: AssociateParams, deadline: Deadline, _: OnProgress
) -> str | None:
    script, given = params.absolute(params.script, caller), params.environment
    environment = None if given is None else params.absolute(given, caller)
    return await associate_script(caller, script, environment, deadline)


async def _association(
    caller: Caller, params: ScriptParams, deadline: Deadline, _: OnProgress
) -> str | None:
    return await script_association(caller, params.absolute(params.script, caller), deadline)


async def _readiness(
    caller: Caller, params: ScriptParams, deadline: Deadline, _: OnProgress
) -> Readiness:
    script = params.absolute(params.script, caller)
    return await readiness(caller, script, deadline, params.variables)


SCRIPT_ENVIRONMENT = Method(
    "script/environment",
    "The environment that a PEP 723 script maps to, and why.",
    ScriptParams,
    Selection,
    _environment,
)
SCRIPT_READINESS = Method(
    "script/readiness",
    "Whether a script can be started as things stand, and how.",
    ScriptParams,
    Readiness,
    _readiness,
)
SCRIPT_ASSOCIATE = Method(
    "script/associate",
    "Tie a script to an environment, or untie it with null.",
    AssociateParams,
    str | None,
    _associate,
)
SCRIPT_ASSOCIATION = Method(
    "script/association",
    "The interpreter that a script is tied to.",
    ScriptParams,
    str | None,
    _association,
)
