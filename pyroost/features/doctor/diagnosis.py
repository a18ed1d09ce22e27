"""Make a diagnosis: a fresh listing, and then checks that look closer than a listing does.

The checks only read. Each gets part of the time that is left, so that one which meets a blocked
path does not starve the rest, and one that is cut short makes the diagnosis incomplete.
"""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar, TypeVarTuple

from msgspec import Struct
from msgspec.structs import replace

from pyroost.actors.reports import DeadlineExceeded, ManagerReport, Report
from pyroost.features.doctor.findings import (
    Cause,
    Finding,
    Findings,
    Group,
    PackageFaults,
    find_causes,
)
from pyroost.features.doctor.remedies import Remedies, find_remedies
from pyroost.features.editors import FinderStatus, read_statuses
from pyroost.features.kernels import Kernel, kernels_without_python
from pyroost.features.measuring import OnMeasured, measurable, measure_sizes
from pyroost.features.orphans import find_orphans
from pyroost.features.projects import BareProject, find_bare_projects
from pyroost.features.requests import first_part, half_of_rest
from pyroost.features.sync.checking import drift_behind
from pyroost.locators.choice.answer import from_outside
from pyroost.locators.disk import syscalls
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.pieces import in_pieces
from pyroost.locators.disk.sizes import Sizes
from pyroost.locators.layouts.identify import identify
from pyroost.locators.layouts.probe import is_any_resting
from pyroost.locators.model.record import Environment, is_cached
from pyroost.locators.packages.installed import editable_projects
from pyroost.locators.tools import system
from pyroost.supervision.deadlines import Deadline

if TYPE_CHECKING:
    from pyroost.actors.caller import Caller, OnProgress
    from pyroost.actors.messages import Settled


T = TypeVar("T")
Ts = TypeVarTuple("Ts")

_SHARE_OF_CACHE = 0.1
"""The longest wait for pyroost's own cache, which may be on a dead mount too."""


class Diagnosis(Struct, frozen=True, kw_only=True):
    """All that ``doctor`` found. If it is not complete, there may be more."""

    schema: int = 1
    complete: bool
    warnings: tuple[str, ...]
    examined: int
    """How many environments were listed."""
    findings: tuple[Finding, ...]
    groups: tuple[Group, ...]
    managers: tuple[ManagerReport, ...]
    sizes: Sizes | None


async def has_resting_interpreters(caller: Caller, deadline: Deadline) -> bool:
    """Whether a listing may pass over an interpreter that did not answer an earlier one."""
    timeout = deadline.length * _SHARE_OF_CACHE
    try:
        outcome = await caller.read(
            is_any_resting, deadline=deadline, timeout=timeout, cached=False
        )
    except DeadlineExceeded:  # the diagnosis says what is blocked
        return False
    return outcome.value


async def retry_resting_interpreters(caller: Caller) -> None:
    """Have this caller's listings wait for those again."""
    context = replace(caller.context, retry_unresponsive=True)
    await caller.configure(replace(caller.setup, context=context))


async def diagnose(
    caller: Caller,
    deadline: Deadline,
    on_progress: OnProgress = None,
    *,
    sizes: bool = False,
    measuring_time: float | None = None,
    on_measured: OnMeasured = None,
) -> Diagnosis:
    """Examine the caller's machine. Folders and interpreters are always timed anew.

    With ``measuring_time``, the sizes get that many seconds, whatever the deadline.
    """
    examiner = _Examiner(caller)
    first = first_part(deadline)
    timing = partial(examiner.read, fallback=dict[str, float](), cached=False)

    async def time_both() -> list[dict[str, float]]:
        """In turn, since a second worker would cost more than both."""
        folders = await timing(time_folders, deadline=half_of_rest(caller, first))
        return [folders, await timing(time_interpreters, deadline=first)]

    calls: list[Callable[[], Awaitable[Any]]] = [
        partial(caller.settle, "all", first, fresh=True, on_progress=on_progress),
        time_both,
    ]
    settled, (folder_times, interpreter_times) = await caller.gather(*calls)
    report: Report = settled.report
    records = report.environments
    findings = Findings()
    await examiner.examine(settled, findings, half_of_rest(caller, deadline) if sizes else deadline)
    measured = None
    if sizes:
        if measuring_time:
            deadline = caller.deadline_after(measuring_time)
        measured = await measure_sizes(
            caller, measurable(records), deadline, on_measured=on_measured
        )
    findings.of_dot_venvs(settled.notices)
    findings.of_dead_paths(report, examiner.blocked)
    findings.of_slowness(folder_times, interpreter_times)
    unfinished = examiner.shortfalls or examiner.blocked or (measured and not measured.complete)
    return Diagnosis(
        complete=report.complete and not unfinished,
        warnings=(*report.warnings, *examiner.shortfalls),
        examined=len(records),
        findings=findings.all(),
        groups=findings.groups(),
        managers=report.managers,
        sizes=measured,
    )


class _Examiner:
    """Runs the checks that follow a listing, and keeps what they had to do without."""

    def __init__(self, caller: Caller) -> None:
        self._caller = caller
        self.shortfalls: list[str] = []
        self.blocked: set[str] = set()

    async def read(
        self,
        check: Callable[[Context, *Ts], T],
        *arguments: *Ts,
        fallback: T,
        deadline: Deadline,
        cached: bool = True,
    ) -> T:
        """Run one check in a worker. If it is cut short, note that and give ``fallback``."""
        try:
            outcome = await self._caller.read(check, *arguments, deadline=deadline, cached=cached)
        except DeadlineExceeded as error:
            self.shortfalls.append(f"a check ({check.__name__}) was cut short: {error}")
            return fallback
        self.blocked.update(outcome.blocked_on)
        if outcome.status != "ok" and not outcome.blocked_on:
            self.shortfalls.append(f"a check ({check.__name__}) was cut short: {outcome.reason}")
        return outcome.value

    async def examine(self, settled: Settled, findings: Findings, deadline: Deadline) -> None:
        """Look for all that concerns environments, projects, kernels and editors."""
        records = tuple(each for each in settled.report.environments if not is_cached(each))
        share = partial(half_of_rest, self._caller, deadline)

        lost = await self.read(find_orphans, records, fallback=dict[str, str](), deadline=share())
        advice = await self.read(
            find_remedies, records, fallback=Remedies(), deadline=share(), cached=False
        )
        causes = await self.read(
            find_causes, records, fallback=dict[str, Cause](), deadline=share()
        )
        kernels = await self.read(kernels_without_python, fallback=list[Kernel](), deadline=share())
        finders = await self.read(
            read_statuses, (), fallback=list[FinderStatus](), deadline=share(), cached=False
        )
        in_use = tuple(record for record in records if record.id not in lost)
        faults = await self.read(
            find_package_faults, in_use, fallback=dict[str, PackageFaults](), deadline=share()
        )
        bare = await self.read(
            find_bare_projects,
            *(records, lost, settled.projects),
            fallback=list[BareProject](),
            deadline=deadline,
        )
        findings.of_problems(records, causes, advice)
        findings.of_orphans(records, lost, bare, advice)
        findings.of_packages(records, faults)
        findings.of_bare_projects(bare)
        findings.of_kernels(kernels, records)
        findings.of_editors(finders)


# The checks that no other feature shares. Each runs in a worker.


def time_folders(context: Context) -> dict[str, float]:
    """The seconds that it takes to list each folder on PATH, and each workspace."""
    seconds = {}
    for folder in (*context.path, *context.searched):
        try:
            seconds[folder] = context.disk.call(_time_listing, folder)
        except OSError:
            continue  # missing, or blocked and so named by the listing
    return seconds


def _time_listing(folder: str) -> float:
    began = time.monotonic()
    syscalls.list_folder(folder)
    return time.monotonic() - began


def time_interpreters(context: Context) -> dict[str, float]:
    """The seconds taken by each Python on PATH that a listing has to run, past the cache."""
    uncached = replace(context, cache_dir=None)
    for path in system.find(uncached):
        identify(path, uncached)
    return dict(context.disk.programs.run_times)


def find_package_faults(
    context: Context, records: tuple[Environment, ...]
) -> dict[str, PackageFaults]:
    """By id, for each environment that has any. One errand, since both sorts read each package."""
    working = [record for record in records if not record.problem]
    faults = zip(working, in_pieces(_package_faults, working, from_outside(context)), strict=True)
    return {record.id: each for record, each in faults if each.lost_sources or each.drift}


def _package_faults(record: Environment, context: Context) -> PackageFaults:
    disk = context.disk
    editable = editable_projects(record.prefix, context) if record.prefix else ()
    lost = {n: f for n, f in editable if disk.kind(f) == "missing" and not disk.is_forbidden(f)}
    return PackageFaults(lost, drift_behind(record, context))
