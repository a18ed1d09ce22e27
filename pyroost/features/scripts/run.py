"""``script run`` and ``script create``: find out what a script needs, and provide it.

Finding out only reads, within a deadline, so the daemon does it too. Providing may build, so it
has no deadline, and only the command's own process does it. No host writes to an entry.

To run a script, a command gets its environment from ``find_needs`` if that is ``ready``, and else
from ``Provider``. The user's process makes the claim that ``claim_for`` gives, which dates the
entry and keeps ``prune`` and ``clear`` away, and then becomes the script.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Literal, TypeVar, TypeVarTuple

from msgspec import Struct

from pyroost.actors.change.messages import Event, OnEvent, Remark, StepBegan
from pyroost.actors.jobs import Outcome
from pyroost.actors.reports import DeadlineExceeded, PyroostError
from pyroost.features.changing import apply
from pyroost.features.run.activation import Activation, activation
from pyroost.features.scripts.building import (
    Base,
    Survey,
    built_entry,
    made_by_uv,
    plan_entry,
    plan_python,
    plan_with_uv,
    survey_script,
)
from pyroost.locators.disk.context import Context
from pyroost.locators.model.notices import as_warnings
from pyroost.locators.model.plan import Plan, Replace, Result
from pyroost.locators.model.record import Environment
from pyroost.locators.scripts.cache import (
    LOCK_SUFFIX,
    SIDECAR,
    SOURCES_NOTE,
)
from pyroost.locators.scripts.routing import (
    newest,
)
from pyroost.supervision.deadlines import Deadline

if TYPE_CHECKING:
    from pyroost.actors.caller import Caller

T = TypeVar("T")
Ts = TypeVarTuple("Ts")
SURVEY_TIMEOUT = 2.0
UPGRADE_TIMEOUT = 1.5
"""With an environment at hand, a search for a newer Python is worth no more than this."""
_MAX_PLANS = 5
"""A plan is made anew each time that another command gets to the entry first."""


class Readiness(Struct, frozen=True):
    """Whether a script can be started as things stand, and how."""

    code: Literal["cached", "associated", "unready"]
    """``cached``: in pyroost's cache, where whoever starts it should note the use.
    ``unready``: something has to be built or said first, which `pyroost script run` does."""
    activation: Activation | None = None


class Needs(Struct, frozen=True):
    """What there is for a script, and what could be built for it."""

    survey: Survey
    existing: Environment | None = None
    """The one to use, if nothing better can be built."""
    base: Base | None = None
    newest_found: str | None = None
    """The newest Python's version, if none is suitable."""
    shortfalls: tuple[str, ...] = ()
    """Why the search may have missed a better Python."""
    warnings: tuple[str, ...] = ()

    @property
    def ready(self) -> Environment | None:
        """The one to use, if nothing has to be built or said first."""
        return None if self.warnings or self.shortfalls else self.existing


async def readiness(
    caller: Caller, script: str, deadline: Deadline, variables: Mapping[str, str] | None
) -> Readiness:
    """Say whether the script can be started as things stand. It only reads, so a daemon may."""
    needs = await find_needs(caller, script, deadline, to_run=True)
    if (record := needs.ready) is None:
        return Readiness("unready")
    how = await activation(caller, record, deadline, variables)
    return Readiness("cached" if needs.survey.is_in_cache(record) else "associated", how)


def claim_for(record: Environment, survey: Survey, retry: Sequence[str]) -> tuple[str, ...]:
    """What the user's process needs to claim the script's entry, if it has one.

    ``retry`` is pyroost's own arguments, which are run again if a prune or a rebuild came first.
    """
    if record.prefix is None or not survey.is_in_cache(record):
        return ()
    again = [] if survey.associated else [sys.executable, "-P", "-m", "pyroost", *retry]
    sidecar, lock = os.path.join(record.prefix, SIDECAR), record.prefix + LOCK_SUFFIX
    return (sidecar, lock, os.path.join(record.prefix, SOURCES_NOTE), survey.indexes or "", *again)


async def find_needs(caller: Caller, script: str, deadline: Deadline, *, to_run: bool) -> Needs:
    """Find the environment or base to use. ``to_run`` heeds an association, and hurries."""
    outcome = await read_survey(caller, script, deadline, to_run=to_run)
    survey, warnings = outcome.value, as_warnings(outcome.notices)
    if survey.associated or survey.for_uv:
        return Needs(survey, survey.associated, warnings=warnings)

    cached, wanted = survey.cached, survey.metadata.requires_python
    hurried = to_run and cached is not None
    limit = UPGRADE_TIMEOUT if hurried else deadline.length * 0.9
    report = await caller.look("global", deadline.capped(limit), fresh=True)
    unfinished = [] if hurried else [m for m in report.managers if m.status != "ok"]
    shortfalls = tuple(f"{m.name}: {m.reason}" for m in unfinished)
    bases = [each for each in report.environments if not each.problem]
    best = newest([cached, *bases] if cached else bases, wanted)
    if best is None:
        latest = newest(bases, None)
        return Needs(survey, None, None, latest.version if latest else None, shortfalls, warnings)
    # Even an entry that exists gets its base, for the case that a prune comes first.
    existing = best if best is cached else None
    executable = best.base_executable if existing else best.executable
    assert executable and best.version
    return Needs(survey, existing, Base(executable, best.version), None, shortfalls, warnings)


async def read_survey(
    caller: Caller, script: str, deadline: Deadline, *, to_run: bool
) -> Outcome[Survey]:
    """What the script asks for, and what there is for it."""
    # The search for uv may meet a dead folder on PATH, and must leave time for the rest.
    timeout = min(SURVEY_TIMEOUT, deadline.length / 3)
    return await caller.read(survey_script, script, to_run, deadline=deadline, timeout=timeout)


class Provider:
    """Gives one script its environment. What the user should know goes to ``on_event``.

    Each look at the disk, before and after a build, gets ``timeout`` seconds.
    """

    def __init__(self, caller: Caller, script: str, timeout: float, on_event: OnEvent) -> None:
        self._caller = caller
        self._script = script
        self._timeout = timeout
        self._on_event = on_event
        self.complete = True
        """Whether every Python that might have been newer was considered."""

    async def provide(self, *, to_run: bool, install_python: bool) -> Environment:
        """Find or build the environment. To run the script there, go on with ``claim_for``.

        Without ``to_run``, the entry is dated and marked as given out. Raises ``PyroostError``,
        unless it is ``to_run`` and an older entry will do.
        """
        needs = await find_needs(self._caller, self._script, self._deadline(), to_run=to_run)
        survey = needs.survey
        if not (needs.existing or needs.base or survey.for_uv) and install_python and survey.uv:
            plan = plan_python(self._script, survey.uv, survey.metadata.requires_python)
            self._check(await self._apply(plan), "uv could not install a Python")
            needs = await find_needs(self._caller, self._script, self._deadline(), to_run=to_run)
        for warning in needs.warnings:
            self._warn(warning)
        if survey.for_uv:
            return await self._leave_to_uv(survey, install_python)
        for shortfall in needs.shortfalls:
            self.complete = False
            self._warn(f"a Python may have been missed: {shortfall}")
        if not (needs.existing or needs.base):
            error = PyroostError if self.complete else DeadlineExceeded
            raise error(self._no_python(needs, asked=install_python))
        if survey.ignored and not (to_run and needs.existing):
            self._warn(f"{self._script}: pyroost does not apply {', '.join(survey.ignored)}")
        return await self._reuse_or_build(needs, to_run=to_run)

    async def _leave_to_uv(self, survey: Survey, install_python: bool) -> Environment:
        plan = await self._read(plan_with_uv, self._script, survey, install_python)
        self._check(await self._apply(plan), f"cannot follow {survey.for_uv}")
        return await self._read(made_by_uv, self._script)

    async def _reuse_or_build(self, needs: Needs, *, to_run: bool) -> Environment:
        existing, older = needs.existing, needs.survey.cached
        if existing and to_run:
            return existing
        assert needs.base
        result = await self._build(needs.survey, needs.base, give_out=not to_run)
        if existing and result.code in ("os-error", "stale"):  # it only could not be dated
            return existing
        if to_run and older and result.status != "done":
            self._warn(
                f"could not build on Python {needs.base.version}: {result.reason}; staying on "
                f"{older.version} (an upper bound in requires-python ends these attempts)"
            )
            return older
        failure = f"no environment for {self._script}"
        if result.code == "in-use":
            failure += f": {result.prefix} has other indexes' packages, and is in use"
        self._check(result, failure)
        return await self._read(built_entry, result.prefix)

    async def _build(self, survey: Survey, base: Base, *, give_out: bool) -> Result:
        for _ in range(_MAX_PLANS):
            plan = await self._read(plan_entry, survey, base, give_out)
            tool = "uv" if survey.uv else "venv and pip"
            news = f"building {plan.prefix} on Python {base.version}, with {tool}"
            result = await self._apply(plan, news if Replace(plan.prefix) in plan.steps else None)
            if result.code != "stale":
                break
        return result

    async def _read(self, errand: Callable[[Context, *Ts], T], *arguments: *Ts) -> T:
        deadline = self._deadline()
        return (await self._caller.read(errand, *arguments, deadline=deadline, cached=False)).value

    async def _apply(self, plan: Plan, announcement: str | None = None) -> Result:
        def hear(event: Event) -> None:
            nonlocal announcement
            # Not until the first step is it certain that no other command is building it for us.
            if announcement and isinstance(event, StepBegan):
                self._on_event(Remark(announcement))
                announcement = None
            self._on_event(event)

        (result,) = await apply(self._caller, [plan], hear)
        return result

    def _no_python(self, needs: Needs, *, asked: bool) -> str:
        wanted = needs.survey.metadata.requires_python or "3"
        found = f" (the newest is {needs.newest_found})" if needs.newest_found else ""
        if not needs.survey.uv:
            remedy = "install one, or install uv and pass --install-python"
        elif asked:
            remedy = "uv did not provide one either"
        else:
            remedy = "pass --install-python to have uv install one"
        return f"{self._script} needs Python {wanted}, and none was found{found}; {remedy}"

    def _check(self, result: Result, failure: str) -> None:
        if result.status != "done":
            raise PyroostError(f"{failure}: {result.reason}")

    def _warn(self, message: str) -> None:
        self._on_event(Remark(f"warning: {message}"))

    def _deadline(self) -> Deadline:
        return self._caller.deadline_after(self._timeout)
