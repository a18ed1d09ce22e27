"""Find out what a script needs, and then provide it: an environment that exists, or a build.

Finding out only reads, within a deadline, so the daemon does it too. Providing has no deadline,
and only the command does it.
"""

from msgspec import Struct

from pyroost.actors.change.messages import Event, OnEvent, Remark, StepBegan
from pyroost.actors.contracts.errors import DeadlineExceeded, PyroostError
from pyroost.actors.runtime.caller import Caller
from pyroost.locators.model.notices import as_warnings
from pyroost.locators.model.plan import Plan, Replace, Result
from pyroost.locators.model.record import Environment, is_within
from pyroost.locators.scripts.bases import newest
from pyroost.service.method import starting_now
from pyroost.supervision.policy.deadline import Deadline
from pyroost.tasks.scripts import building, errands
from pyroost.tasks.scripts.building import Base
from pyroost.tasks.scripts.errands import Survey
from pyroost.tasks.scripts.last_use import note_use

SURVEY_TIMEOUT = 2.0
UPGRADE_TIMEOUT = 1.5
"""With an environment at hand, a search for a newer Python is worth no more than this."""
_MAX_PLANS = 5
"""A plan is made anew each time that another command gets to the entry first."""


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

    def is_in_cache(self, record: Environment) -> bool:
        return record.kind == "script" and is_within(str(record.prefix), self.survey.root)


async def find_needs(caller: Caller, script: str, deadline: Deadline, *, to_run: bool) -> Needs:
    """``to_run`` honours an association, and does not wait long for something better."""
    # The search for uv may meet a dead folder on PATH, and must leave time for the rest.
    timeout = min(SURVEY_TIMEOUT, deadline.length / 3)
    outcome = await caller.read(errands.survey, script, to_run, deadline=deadline, timeout=timeout)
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
        """Raises ``PyroostError``, unless it is ``to_run`` and an older entry will do."""
        needs = await find_needs(self._caller, self._script, self._deadline(), to_run=to_run)
        survey = needs.survey
        if not (needs.existing or needs.base or survey.for_uv) and install_python and survey.uv:
            plan = building.plan_python(self._script, survey.uv, survey.metadata.requires_python)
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
        return await self._reuse_or_build(needs, make_do=to_run)

    async def _leave_to_uv(self, survey: Survey, install_python: bool) -> Environment:
        request = (self._script, survey, install_python)
        planned = await self._caller.read(
            building.plan_with_uv, *request, deadline=self._deadline(), cached=False
        )
        self._check(await self._apply(planned.value), f"cannot follow {survey.for_uv}")
        outcome = await self._caller.read(
            building.made_by_uv, self._script, deadline=self._deadline(), cached=False
        )
        return outcome.value

    async def _reuse_or_build(self, needs: Needs, *, make_do: bool) -> Environment:
        existing, older = needs.existing, needs.survey.cached
        if existing:
            is_usable = not needs.is_in_cache(existing) or note_use(str(existing.prefix))
            if is_usable or needs.survey.associated:
                return existing
        assert needs.base
        result = await self._build(needs.survey, needs.base)
        may_stay = make_do and result.status != "done" and not existing
        if may_stay and older and note_use(str(older.prefix)):
            self._warn(
                f"could not build on Python {needs.base.version}: {result.reason}; staying on "
                f"{older.version} (an upper bound in requires-python ends these attempts)"
            )
            return older
        self._check(result, f"no environment for {self._script}")
        note_use(result.prefix)
        outcome = await self._caller.read(
            building.built_entry, result.prefix, deadline=self._deadline(), cached=False
        )
        return outcome.value

    async def _build(self, survey: Survey, base: Base) -> Result:
        for _ in range(_MAX_PLANS):
            outcome = await self._caller.read(
                building.plan_entry, survey, base, deadline=self._deadline(), cached=False
            )
            plan, tool = outcome.value, "uv" if survey.uv else "venv and pip"
            news = f"building {plan.prefix} on Python {base.version}, with {tool}"
            result = await self._apply(plan, news if Replace(plan.prefix) in plan.steps else None)
            if result.code != "stale":
                break
        return result

    async def _apply(self, plan: Plan, announcement: str | None = None) -> Result:
        from pyroost.service.changing import apply  # a warm run does without it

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
        return starting_now(self._timeout)
