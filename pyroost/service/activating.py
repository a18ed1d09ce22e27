"""``activation``: how to run in an environment, for the API and as a method."""

import os
import shlex
from collections.abc import Mapping

from msgspec.structs import replace

from pyroost.actors.contracts.errors import DeadlineExceeded, PyroostError
from pyroost.actors.runtime.caller import Caller, OnProgress
from pyroost.locators.model.record import Environment, is_base
from pyroost.service.choosing import WhichParams, which
from pyroost.service.method import Method
from pyroost.service.naming import find_named
from pyroost.supervision.policy.deadline import Deadline
from pyroost.tasks.activation import (
    Activation,
    declares_dependencies,
    project_without_environment,
    read_activation,
)

_READ_BY_ACTIVATION = ("PATH", "VIRTUAL_ENV", "CONDA_PREFIX", "CONDA_SHLVL")
_PIP_GUARD = "PIP_REQUIRE_VIRTUALENV"


class ActivationParams(WhichParams, frozen=True, kw_only=True):
    environment: str | None = None
    """An environment's folder, interpreter, name or id, in place of the one that ``path`` uses."""
    ignore_active: bool = False
    """Choose as if no environment were active, so as to switch from it."""


async def activation(
    caller: Caller,
    environment: Environment | str,
    deadline: Deadline,
    variables: Mapping[str, str] | None = None,
) -> Activation:
    """How a caller with these ``variables`` runs in an environment, or in the one at a path."""
    if isinstance(environment, str):
        environment = await caller.resolve(environment, "trusted", deadline)
    if variables is None:
        variables = {**caller.context.variables, "PATH": os.pathsep.join(caller.context.path)}
    current = {name: variables[name] for name in _READ_BY_ACTIVATION if name in variables}
    outcome = await caller.read(read_activation, environment, current, deadline=deadline)
    if outcome.blocked_on:
        raise DeadlineExceeded(f"could not read {environment.prefix}: {outcome.reason}")
    return outcome.value


async def _activation(
    caller: Caller, params: ActivationParams, deadline: Deadline, _: OnProgress
) -> Activation:
    if params.environment is not None:
        path = params.absolute(params.environment, caller)
        named = await find_named(caller, params.environment, path, "trusted", deadline)
        return await activation(caller, named, deadline, params.variables)
    path = params.absolute(params.path, caller)
    selection = await which(
        caller, path, deadline, ignore_active=params.ignore_active, variables=params.variables
    )
    if not selection.complete:  # running in a guess could install into the wrong place
        raise DeadlineExceeded(selection.reason)
    if selection.environment is None:
        raise PyroostError(f"no environment: {selection.reason}")
    record = selection.environment
    found = await activation(caller, record, deadline, params.variables)
    if is_base(record):
        outcome = await caller.read(project_without_environment, path, deadline=deadline)
        if project := outcome.value:
            if (await caller.read(declares_dependencies, project, deadline=deadline)).value:
                raise PyroostError(
                    f"{project} declares dependencies and has no environment: run `pyroost sync`, "
                    f"or name a shared Python, as in `--env {shlex.quote(record.executable or '')}`"
                )
            guarded = _guarded(found, project, params.variables or {})
            return replace(guarded, warnings=(*guarded.warnings, selection.reason))
        # The project's tool may use a shared Python, and keep the packages somewhere else.
        lacking = [each.message for each in outcome.notices if each.code == "left-to-the-tool"]
        if without_packages := [each for each in lacking if "__pypackages__" in each]:
            raise PyroostError(f"{without_packages[0]}: use that, or `pyroost use` an environment")
        return replace(found, warnings=(*found.warnings, *lacking))
    return found


def _guarded(activation: Activation, project: str, variables: Mapping[str, str]) -> Activation:
    """Keep a project's packages out of a shared Python, however deep in a command pip is run."""
    python = activation.environment.executable
    warning = f"{project} has no environment (`pyroost sync` makes one), so this is {python}"
    guard = {}
    if _PIP_GUARD not in variables:
        guard[_PIP_GUARD] = "1"
        warning += ", which is shared: pip will refuse to change it unless --env names it"
    return replace(
        activation,
        variables=activation.variables | guard,
        warnings=(*activation.warnings, warning),
    )


METHODS = (
    Method(
        "activation",
        "The command and variables with which to run in an environment.",
        ActivationParams,
        Activation,
        _activation,
    ),
)
