"""JOINED

The errands with which ``doctor`` looks closer than a listing does. They only read.

``doctor``, from the host's side: a fresh listing, a closer look, and a remedy for each fault.
"""

import time
from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

import trio
from msgspec import Struct
from msgspec.structs import replace

from pyroost.actors.caller import Caller, OnProgress
from pyroost.actors.reports import DeadlineExceeded, ManagerReport, Report
from pyroost.features.doctor import findings as remedies
from pyroost.features.doctor.findings import Cause, Finding, Findings, Group, find_causes
from pyroost.features.editors import FinderStatus, read_statuses
from pyroost.features.inventory import OnMeasured, measurable, measure_sizes
from pyroost.features.kernels import Kernel, kernels_without_python
from pyroost.features.orphans import find_orphans
from pyroost.features.projects import BareProject, find_bare_projects
from pyroost.locators.disk import syscalls
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.sizes import Sizes
from pyroost.locators.layouts.identify import identify
from pyroost.locators.model.record import Environment
from pyroost.locators.packages.installed import editable_projects
from pyroost.locators.tools import system
from pyroost.supervision.deadlines import Deadline


def time_folders(context: Context) -> dict[str, float]:
    """The seconds that it takes to list each folder on PATH, and each workspace."""
    seconds = {}
    for folder in (*context.path, *context.searched):
        try:
            seconds[folder] = context.disk.call(_time_listing, folder)
        except OSError:
            continue  # missing, or dead and so named by the listing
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
    return dict(context.disk.run_times)


def find_lost_sources(
    context: Context, records: tuple[Environment, ...]
) -> dict[str, dict[str, str]]:
    """By id and then by package, the folders of editable installs that are gone."""
    disk = context.disk
    return {
        record.id: {
            name: folder
            for name, folder in editable_projects(record.prefix, context)
            if disk.kind(folder) == "missing" and not disk.is_forbidden(folder)
        }
        for record in records
        if record.prefix and not record.problem
    }


T = TypeVar("T")
Ts = TypeVarTuple("Ts")

SLOW = 0.5
"""Seconds. A healthy folder or interpreter takes a small part of this."""
_SHARE_OF_LISTING = 0.7


class Diagnosis(Struct, frozen=True, kw_only=True):
    schema: int = 1
    complete: bool
    warnings: tuple[str, ...]
    examined: int
    """How many environments were listed."""
    findings: tuple[Finding, ...]
    groups: tuple[Group, ...]
    managers: tuple[ManagerReport, ...]
    sizes: Sizes | None


class _Examiner:
    """Runs the checks that follow a listing, and keeps what they had to do without."""

    def __init__(self, caller: Caller) -> None:
        self._caller = caller
        self.shortfalls: list[str] = []
        self.dead: set[str] = set()
        self.slow: list[Finding] = []

    async def read(
        self, check: Callable[[Context, *Ts], T], *arguments: *Ts, fallback: T, deadline: Deadline
    ) -> T:
        try:
            outcome = await self._caller.read(check, *arguments, deadline=deadline, cached=False)
        except DeadlineExceeded as error:
            self.shortfalls.append(f"a check ({check.__name__}) was cut short: {error}")
            return fallback
        self.dead.update(outcome.blocked_on)
        if outcome.status != "ok" and not outcome.blocked_on:
            self.shortfalls.append(f"a check ({check.__name__}) was cut short: {outcome.reason}")
        return outcome.value

    async def examine(self, report: Report, findings: Findings, deadline: Deadline) -> None:
        """Look for all that concerns environments, projects, kernels and editors."""
        records = report.environments

        def share() -> Deadline:  # a check that meets a dead place must leave time for the next
            now = trio.current_time()
            return Deadline.after(deadline.remaining(now) / 2, now)

        lost = await self.read(find_orphans, records, fallback=dict[str, str](), deadline=share())
        advice = await self.read(
            remedies.find_remedies, records, fallback=remedies.Remedies(), deadline=share()
        )
        causes = await self.read(
            find_causes, records, fallback=dict[str, Cause](), deadline=share()
        )
        kernels = await self.read(kernels_without_python, fallback=list[Kernel](), deadline=share())
        finders = await self.read(
            read_statuses, (), fallback=list[FinderStatus](), deadline=share()
        )
        in_use = tuple(record for record in records if record.id not in lost)
        sources = await self.read(
            find_lost_sources, in_use, fallback=dict[str, dict[str, str]](), deadline=share()
        )
        bare = await self.read(
            find_bare_projects, records, lost, fallback=list[BareProject](), deadline=deadline
        )
        findings.of_problems(records, causes, advice)
        findings.of_orphans(records, lost, bare, advice)
        findings.of_lost_sources(records, sources)
        findings.of_bare_projects(bare)
        findings.of_kernels(kernels, records)
        findings.of_editors(finders)

    async def time(
        self,
        check: Callable[[Context], dict[str, float]],
        code: str,
        remedy: str,
        deadline: Deadline,
    ) -> None:
        times = await self.read(check, fallback=dict[str, float](), deadline=deadline)
        self.slow += [
            Finding(code, path, f"it took {seconds:.1f} s to answer", remedy)
            for path, seconds in times.items()
            if seconds >= SLOW
        ]


async def diagnose(
    caller: Caller,
    deadline: Deadline,
    on_progress: OnProgress = None,
    *,
    sizes: bool = False,
    measuring_time: float | None = None,
    on_measured: OnMeasured = None,
) -> Diagnosis:
    """With ``measuring_time``, the sizes get that many seconds, whatever the deadline."""
    context = replace(caller.context, retry_unresponsive=True)
    await caller.configure(replace(caller.setup, context=context))
    examiner = _Examiner(caller)
    first = deadline.capped(deadline.length * _SHARE_OF_LISTING)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(examiner.time, time_folders, "slow-path", remedies.SLOW_PATH, first)
        nursery.start_soon(
            examiner.time, time_interpreters, "slow-interpreter", remedies.SLOW_INTERPRETER, first
        )
        report, notices = await caller.look_with_notices(
            "all", first, fresh=True, on_progress=on_progress
        )
    records = report.environments
    # What is dead would otherwise use up the time that the sizes need.
    now = trio.current_time()
    second = Deadline.after(deadline.remaining(now) / 2, now) if sizes else deadline
    findings = Findings()
    await examiner.examine(report, findings, second)
    measured = None
    if sizes:
        if measuring_time:
            deadline = Deadline.after(measuring_time, trio.current_time())
        measured = await measure_sizes(
            caller, measurable(records), deadline, on_measured=on_measured
        )
    findings.of_dot_venvs(notices)
    findings.of_dead_paths(report, examiner.dead)
    for finding in sorted(examiner.slow, key=lambda finding: finding.path):
        findings.add(finding.code, finding.path, finding.message, remedies.Remedy(finding.remedy))
    unfinished = examiner.shortfalls or examiner.dead or (measured and not measured.complete)
    return Diagnosis(
        complete=report.complete and not unfinished,
        warnings=(*report.warnings, *examiner.shortfalls),
        examined=len(records),
        findings=findings.all(),
        groups=findings.groups(),
        managers=report.managers,
        sizes=measured,
    )
