"""``which``: the environment for a file or folder, and the reason for it."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from msgspec.structs import replace

from pyroost.actors.jobs import ManagerSpec
from pyroost.actors.reports import DeadlineExceeded, PyroostError
from pyroost.actors.worker.errands import ask_plugin
from pyroost.features.requests import Method, Params
from pyroost.locators.choice.answer import select
from pyroost.locators.choice.candidates import of_tools
from pyroost.locators.common.variables import with_all_variables
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.formats import lookup
from pyroost.locators.layouts.locator import SYNC, Preference
from pyroost.locators.layouts.projects import project_around, pyproject, starting_at
from pyroost.locators.model.record import Environment, Selection, incomplete, is_base
from pyroost.supervision.deadlines import Deadline

if TYPE_CHECKING:
    from pyroost.actors.caller import Caller, OnProgress


_SHARE_OF_PLUGINS = 0.8
"""The rest of the time is for deciding again with what they found."""
_DEPENDENCY_KEYS = ("dependencies", "optional-dependencies")


class WhichParams(Params, frozen=True, kw_only=True):
    """A request for the environment that a file or folder uses."""

    path: str = "."
    """A file or folder, which may be relative to ``cwd``."""


class ChoiceRequest(Struct, frozen=True, kw_only=True):
    """What a worker needs in order to choose the environment for a path."""

    path: str
    ignore_active: bool = False
    variables: dict[str, str] | None = None
    """All of the caller's, where the context has only those that the tools are known to read."""
    others: tuple[Environment, ...] = ()
    """What plug-ins and finders have found."""
    preferences: dict[str, Preference] = {}
    """The plug-ins', by folder."""


async def which(
    caller: Caller,
    path: str,
    deadline: Deadline,
    *,
    fresh: bool = True,
    ignore_active: bool = False,
    variables: Mapping[str, str] | None = None,
) -> Selection:
    """The environment for the file or folder at the absolute ``path``.

    The built-in tools are always read anew. Plug-ins are asked only if no file or variable names
    the environment, and without ``fresh`` they do not scan again. ``variables`` are all of the
    caller's: without them, a setting that refers to an unusual one cannot be followed.
    """
    all_variables = None if variables is None else dict(variables)
    request = ChoiceRequest(path=path, ignore_active=ignore_active, variables=all_variables)

    async def decide(request: ChoiceRequest) -> tuple[Selection, bool]:
        try:
            return (await caller.read(choose, request, deadline=deadline)).value
        except DeadlineExceeded as error:
            return incomplete(Selection(None, ""), [str(error)]), True

    selection, is_final = await decide(request)
    if is_final:
        return selection
    causes = [f"no answer from {place}" for place in caller.setup.unread]
    if any(not spec.built_in for spec in caller.setup.managers):
        share = deadline.capped(deadline.length * _SHARE_OF_PLUGINS)
        others, preferences, failures = await _ask_plugins(caller, path, share, fresh)
        causes += failures
        if others or preferences:
            selection, _ = await decide(replace(request, others=others, preferences=preferences))
    return incomplete(selection, causes)


def chosen_by(selection: Selection) -> Environment:
    """The environment to act on. Raises if there is none, or if it would be a guess."""
    if not selection.complete:
        raise DeadlineExceeded(selection.reason)
    if selection.environment is None:
        raise PyroostError(why_none(selection), code="no-environment")
    return selection.environment


def why_none(selection: Selection) -> str:
    """The message for an answer that has no environment."""
    reason = selection.reason
    return reason if " no environment" in reason else f"no environment: {reason}"


def choose(context: Context, request: ChoiceRequest) -> tuple[Selection, bool]:
    """The errand: the answer, and whether it is final without any plug-in's word."""
    if request.variables is not None:
        context = with_all_variables(context, request.variables)
    selection, is_final = select(
        request.path,
        context,
        request.others,
        request.preferences,
        ignore_active=request.ignore_active,
    )
    record = selection.environment
    if record and is_base(record) and selection.complete and not selection.remedy:
        project = project_without_environment(context, request.path)
        if project and declares_dependencies(context, project):  # `run` would refuse it
            selection = replace(selection, remedy=f"{SYNC} {shlex.quote(project)}")
    return selection, is_final


def project_without_environment(context: Context, path: str) -> str | None:
    """The errand: the project around ``path``, unless its tool is told to do without one."""
    context = starting_at(path, context)
    project = project_around(context.start or path, context)
    choices = of_tools("project", project, context) if project else ()
    return None if any(preference.path for _, preference in choices) else project


def declares_dependencies(context: Context, project: str) -> bool:
    """The errand: whether the project names packages, in a file that ``sync`` installs from."""
    document = pyproject(project, context)
    dynamic = lookup(document, "project", "dynamic")
    setup = (context.disk.text(os.path.join(project, f)) or "" for f in ("setup.py", "setup.cfg"))
    return (
        "requirements.txt" in context.disk.listing(project)
        or any(lookup(document, "project", key) for key in _DEPENDENCY_KEYS)
        or (isinstance(dynamic, list) and any(key in dynamic for key in _DEPENDENCY_KEYS))
        or bool(document.get("dependency-groups"))
        or any(re.search("install_requires|extras_require", text) for text in setup)
    )


async def _ask_plugins(
    caller: Caller, path: str, deadline: Deadline, fresh: bool
) -> tuple[tuple[Environment, ...], dict[str, Preference], list[str]]:
    """Their records and the finders', their preferences by folder, and who did not answer."""
    foreign = [spec for spec in caller.setup.managers if not spec.built_in]
    answers: dict[ManagerSpec, dict[str, Preference]] = {}
    faults: dict[ManagerSpec, str] = {}

    async def ask(spec: ManagerSpec, target: str) -> None:
        own = deadline.capped(caller.setup.deadlines.get(spec.name))
        try:
            outcome = await caller.read(ask_plugin, target, path, deadline=own, manager=spec)
        except PyroostError as error:
            faults[spec] = str(error)
        else:
            answers[spec] = outcome.value
            if outcome.blocked_on:
                faults[spec] = f"no answer from {', '.join(outcome.blocked_on)}"

    calls: list[Callable[[], Awaitable[Any]]] = [
        partial(caller.ask_managers, foreign, deadline, fresh=fresh),
        *(partial(ask, spec, spec.plugin) for spec in foreign if spec.plugin),
    ]
    report, *_ = await caller.gather(*calls)
    preferences: dict[str, Preference] = {}
    for spec in reversed(foreign):  # of two that speak for one folder, the earlier wins
        preferences |= answers.get(spec, {})
    failures = [f"{r.name} is {r.status} ({r.reason})" for r in report.managers if r.status != "ok"]
    failures += [f"{s.name} gave no preference ({faults[s]})" for s in foreign if s in faults]
    return report.environments, preferences, failures


async def _which(
    caller: Caller, params: WhichParams, deadline: Deadline, _: OnProgress
) -> Selection:
    path = params.absolute(params.path, caller)
    return await which(caller, path, deadline, variables=params.variables)


WHICH = Method(
    "which", "The environment for a file or folder, and why.", WhichParams, Selection, _which
)
