"""``which``: the environment for a file or folder, and the reason for it."""

from __future__ import annotations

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
from pyroost.locators.common.variables import with_all_variables
from pyroost.locators.disk.context import Context
from pyroost.locators.layouts.locator import Preference
from pyroost.locators.model.record import Environment, Selection, incomplete
from pyroost.supervision.deadlines import Deadline

if TYPE_CHECKING:
    from pyroost.actors.caller import Caller, OnProgress


_SHARE_OF_PLUGINS = 0.8
"""The rest of the time is for deciding again with what they found."""


class WhichParams(Params, frozen=True, kw_only=True):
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
        raise PyroostError(f"no environment: {selection.reason}")
    return selection.environment


def choose(context: Context, request: ChoiceRequest) -> tuple[Selection, bool]:
    """The errand: the answer, and whether it is final without any plug-in's word."""
    if request.variables is not None:
        context = with_all_variables(context, request.variables)
    return select(
        request.path,
        context,
        request.others,
        request.preferences,
        ignore_active=request.ignore_active,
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


METHODS = (
    Method(
        "which", "The environment for a file or folder, and why.", WhichParams, Selection, _which
    ),
)
