"""``which``: the environment for a file or folder, for the API and as a method."""

from collections.abc import Mapping

import trio

from pyroost.actors.caller import Caller, OnProgress
from pyroost.actors.jobs import ManagerSpec
from pyroost.actors.reports import DeadlineExceeded, PyroostError
from pyroost.actors.worker.errands import ask_plugin, choose
from pyroost.features.requests import Method, Params
from pyroost.locators.layouts.locator import Preference
from pyroost.locators.model.record import Environment, Selection, incomplete
from pyroost.supervision.deadlines import Deadline
from pyroost.supervision.supervisor import ungrouped

_SHARE_OF_PLUGINS = 0.8
"""The rest of the time is for deciding again with what they found."""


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

    async def decide(
        others: tuple[Environment, ...], preferences: dict[str, Preference]
    ) -> tuple[Selection, bool]:
        try:
            arguments = path, others, preferences, ignore_active, all_variables
            return (await caller.read(choose, *arguments, deadline=deadline)).value
        except DeadlineExceeded as error:
            return incomplete(Selection(None, ""), [str(error)]), True

    selection, is_final = await decide((), {})
    if is_final:
        return selection
    causes = [f"no answer from {place}" for place in caller.setup.unread]
    if any(not spec.built_in for spec in caller.setup.managers):
        share = deadline.capped(deadline.length * _SHARE_OF_PLUGINS)
        others, preferences, failures = await _ask_plugins(caller, path, share, fresh)
        causes += failures
        if others or preferences:
            selection, _ = await decide(others, preferences)
    return incomplete(selection, causes)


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

    with ungrouped():
        async with trio.open_nursery() as nursery:
            for spec in foreign:
                if spec.plugin:
                    nursery.start_soon(ask, spec, spec.plugin)
            report = await caller.ask_managers(foreign, deadline, fresh=fresh)
    preferences: dict[str, Preference] = {}
    for spec in reversed(foreign):  # of two that speak for one folder, the earlier wins
        preferences |= answers.get(spec, {})
    failures = [f"{r.name} is {r.status} ({r.reason})" for r in report.managers if r.status != "ok"]
    failures += [f"{s.name} gave no preference ({faults[s]})" for s in foreign if s in faults]
    return report.environments, preferences, failures


class WhichParams(Params, frozen=True, kw_only=True):
    path: str = "."
    """A file or folder, which may be relative to ``cwd``."""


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
