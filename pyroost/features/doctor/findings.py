"""Put what ``doctor`` has learned into words: a finding for each fault, a group for each cause."""

import os
from collections.abc import Mapping, Sequence

from msgspec import Struct

from pyroost.actors.reports import Report
from pyroost.features.doctor.remedies import (
    DEAD_PATH,
    SLOW_INTERPRETER,
    SLOW_PATH,
    Remedies,
    Remedy,
    for_bare_project,
    for_drift,
    for_kernel,
    leads_nowhere,
    together,
)
from pyroost.features.editors import FinderStatus
from pyroost.features.kernels import Kernel
from pyroost.features.projects import BareProject
from pyroost.features.sync.drift import Drift
from pyroost.locators.disk.context import Context
from pyroost.locators.layouts.locator import SYNC
from pyroost.locators.model.notices import Notice
from pyroost.locators.model.record import Environment, is_within
from pyroost.locators.model.versions import series
from pyroost.locators.packages.reinstall import former_place

SLOW = 0.5
"""Seconds. A healthy folder or interpreter takes a small part of this."""

_OF_THE_BASE = {
    "base-missing": "they were made from this Python, which is gone",
    "base-changed": "they were made from this Python, which is now of another series",
    "library-missing": "they were made from this Python, which cannot find a library it needs",
    "not-executable": "they were made from this Python, which is not executable",
}

_Records = Sequence[Environment]


class Finding(Struct, frozen=True):
    """One fault, with its remedy."""

    code: str
    path: str
    message: str
    remedy: str
    environment: Environment | None = None
    steps: tuple[str, ...] = ()
    """If the remedy is ``pyroost repair``, what that would do."""
    cause: str | None = None
    """The path behind it, where other findings may have the same: a base, or a project."""
    moved_to: str | None = None
    """Where an orphan's project seems to be now."""


class Group(Struct, frozen=True):
    """What is common to the findings, two or more, that have this code and this cause."""

    code: str
    cause: str
    message: str
    remedies: tuple[str, ...]


class Cause(Struct, frozen=True):
    """What several faults have in common, so that it is told of once."""

    path: str
    message: str
    """It speaks of all the environments together."""


class PackageFaults(Struct, frozen=True):
    """What is wrong with the packages of an environment that works."""

    lost_sources: dict[str, str]
    """By package, the folder of an editable install that is gone."""
    drift: Drift | None


class Findings:
    """Collects findings, in the order in which they are to be shown."""

    def __init__(self) -> None:
        self._findings: list[Finding] = []
        self._by_cause: dict[tuple[str, str], tuple[Cause, list[Remedy]]] = {}

    def all(self) -> tuple[Finding, ...]:
        return tuple(self._findings)

    def groups(self) -> tuple[Group, ...]:
        return tuple(
            Group(code, cause.path, cause.message, tuple(together(advice)))
            for (code, _), (cause, advice) in self._by_cause.items()
            if len(advice) > 1
        )

    def _add(
        self,
        code: str,
        path: str,
        message: str,
        remedy: Remedy,
        record: Environment | None = None,
        *,
        cause: Cause | None = None,
        moved_to: str | None = None,
    ) -> None:
        behind = cause.path if cause else None
        self._findings.append(
            Finding(code, path, message, remedy.text, record, remedy.steps, behind, moved_to)
        )
        if cause:
            self._by_cause.setdefault((code, cause.path), (cause, []))[1].append(remedy)

    def of_problems(self, records: _Records, causes: Mapping[str, Cause], advice: Remedies) -> None:
        for record in records:
            if problem := record.problem:
                remedy, cause = advice.for_problem(record, problem.code), causes.get(record.id)
                self._add(
                    problem.code, _path_of(record), problem.message, remedy, record, cause=cause
                )

    def of_orphans(
        self,
        records: _Records,
        lost: Mapping[str, str],
        bare: Sequence[BareProject],
        advice: Remedies,
    ) -> None:
        moves = {id: project.path for project in bare for id in project.orphans}
        for record in records:
            if record.id not in lost:
                continue
            project, moved_to = lost[record.id], moves.get(record.id)
            fate = f"seems to have moved to {moved_to}" if moved_to else "is gone"
            cause = Cause(project, f"they were made for this project, which {fate}")
            message, remedy = f"its project, {project}, {fate}", advice.for_orphan(record, moved_to)
            self._add(
                "orphaned",
                _path_of(record),
                message,
                remedy,
                record,
                cause=cause,
                moved_to=moved_to,
            )

    def of_packages(self, records: _Records, faults: Mapping[str, PackageFaults]) -> None:
        faulty = [(record, faults[record.id]) for record in records if record.id in faults]
        remedy = Remedy("bring the folder back, install it from where it is now, or uninstall it")
        for record, each in faulty:
            for name, folder in each.lost_sources.items():
                message = f"{name} is an editable install of {folder}, which is gone"
                self._add("source-missing", _path_of(record), message, remedy, record)
        for record, each in faulty:
            if drift := each.drift:
                first, *others = drift.differences
                message = first.message + (f" (and {len(others)} more)" if others else "")
                self._add(
                    "out-of-date", _path_of(record), message, for_drift(drift.project), record
                )

    def of_bare_projects(self, bare: Sequence[BareProject]) -> None:
        """One that has left an orphan behind is told of in the orphan's finding."""
        projects = [project for project in bare if not project.orphans]
        plain = [project.path for project in projects if not project.namesakes]
        # A folder of clones has many, and they must not bury the faults.
        around = _common_folder(plain) if len(plain) > 1 else None
        for project in projects:
            message = project.reason or "it says what to install, and has no environment"
            message = message.removesuffix(f": run `{SYNC}`")  # the remedy says that
            remedy, cause = for_bare_project(project.path), None
            if project.namesakes:
                message += f"; if it was moved, it left behind {', '.join(project.namesakes)}"
            elif around:
                cause = Cause(around, "they say what to install, and have no environment")
            self._add("no-environment", project.path, message, remedy, cause=cause)

    def of_kernels(self, kernels: Sequence[Kernel], records: _Records) -> None:
        broken = [record.prefix for record in records if record.problem and record.prefix]
        for kernel in kernels:
            holders = [prefix for prefix in broken if is_within(kernel.program or "", prefix)]
            remedy = for_kernel(kernel.folder, max(holders, key=len, default=None))
            message = f"this Jupyter kernel starts {kernel.program}, which is gone"
            self._add("kernel-missing", kernel.folder, message, remedy)

    def of_editors(self, finders: Sequence[FinderStatus]) -> None:
        for each in finders:
            if each.problem and each.remedy:
                self._add(f"editor-{each.state}", each.extension, each.problem, Remedy(each.remedy))

    def of_slowness(self, folders: Mapping[str, float], interpreters: Mapping[str, float]) -> None:
        """Each mapping has the seconds that its paths took to answer."""
        timed = [(path, s, "slow-path", SLOW_PATH) for path, s in folders.items()]
        timed += [(p, s, "slow-interpreter", SLOW_INTERPRETER) for p, s in interpreters.items()]
        for path, seconds, code, remedy in sorted(timed):
            if seconds >= SLOW:
                self._add(code, path, f"it took {seconds:.1f} s to answer", Remedy(remedy))

    def of_dot_venvs(self, notices: Sequence[Notice]) -> None:
        for notice in notices:
            if notice.code == "leads-nowhere" and notice.path:
                remedy = Remedy(leads_nowhere(notice.path))
                self._add(notice.code, notice.path, "it leads to no environment", remedy)

    def of_dead_paths(self, report: Report, others: set[str]) -> None:
        """An interpreter that did not answer is a record, and has its finding already."""
        faulty = [record for record in report.environments if record.problem]
        named = {path for record in faulty for path in (record.executable, *record.aliases)}
        places = others.union(*(manager.blocked_on for manager in report.managers))
        for place in sorted(places - named):
            held_up = [manager for manager in report.managers if place in manager.blocked_on]
            names = ", ".join(manager.name for manager in held_up)
            if held_up and not any(f"no answer from {place}" in (m.reason or "") for m in held_up):
                remedy = Remedy("check the place by hand, or give a longer --deadline")
                self._add("unfinished", place, f"{names}: {held_up[0].reason}", remedy)
            else:
                message = "it did not answer" + (f", which held up {names}" if names else "")
                self._add("dead-path", place, message, Remedy(DEAD_PATH))


def find_causes(context: Context, listed: tuple[Environment, ...]) -> dict[str, Cause]:
    """An errand. By id, the cause of each problem that others may share."""
    causes = {}
    bases: dict[tuple[str, str], str] = {}
    for record in listed:
        code, base = record.problem.code if record.problem else None, record.base_executable
        if code in _OF_THE_BASE and base and _is_the_bases_fault(record, context):
            # One Python is python3 to some and python3.10 to others, but /usr/bin holds several.
            key = os.path.dirname(base), series(record.version or "")
            causes[record.id] = Cause(bases.setdefault(key, base), _OF_THE_BASE[code])
        elif code == "moved" and record.prefix and (former := former_place(record.prefix, context)):
            old, new = _renamed(former, record.prefix)
            causes[record.id] = Cause(new, f"it was {old}, and their scripts still point there")
    return causes


def _is_the_bases_fault(record: Environment, context: Context) -> bool:
    """An environment with a copy of its own may have lost that copy's permission."""
    if record.problem is None or record.problem.code != "not-executable":
        return True
    return context.disk.own_kind(record.executable or os.sep) == "link"


def _renamed(former: str, present: str) -> tuple[str, str]:
    """The folder that was renamed: each path, less the end that they share."""
    while os.path.basename(former) == os.path.basename(present) != "":
        parents = os.path.dirname(former), os.path.dirname(present)
        if any(each == os.path.dirname(each) for each in parents):
            break
        former, present = parents
    return former, present


def _path_of(record: Environment) -> str:
    is_environment = record.base_executable or record.executable is None
    return (record.prefix if is_environment else record.executable) or ""


def _common_folder(paths: Sequence[str]) -> str | None:
    try:
        return os.path.commonpath(paths)
    except ValueError:  # they are on different drives
        return None
