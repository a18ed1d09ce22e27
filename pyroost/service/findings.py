"""Put what ``doctor`` has learned into words: a finding for each fault, a group for each cause."""

import os
from collections.abc import Mapping, Sequence

from msgspec import Struct

from pyroost.actors.contracts.reports import Report
from pyroost.locators.model.notices import Notice
from pyroost.locators.model.record import Environment, is_within
from pyroost.tasks import remedies
from pyroost.tasks.bare_projects import BareProject
from pyroost.tasks.causes import Cause
from pyroost.tasks.editors.status import FinderStatus
from pyroost.tasks.kernels import Kernel
from pyroost.tasks.remedies import Remedies, Remedy

_Records = Sequence[Environment]


class Finding(Struct, frozen=True):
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


class Findings:
    """Collects findings, in the order in which they are to be shown."""

    def __init__(self) -> None:
        self._findings: list[Finding] = []
        self._by_cause: dict[tuple[str, str], tuple[Cause, list[Remedy]]] = {}

    def all(self) -> tuple[Finding, ...]:
        return tuple(self._findings)

    def groups(self) -> tuple[Group, ...]:
        return tuple(
            Group(code, cause.path, cause.message, tuple(remedies.together(advice)))
            for (code, _), (cause, advice) in self._by_cause.items()
            if len(advice) > 1
        )

    def add(
        self,
        code: str,
        path: str,
        message: str,
        remedy: Remedy,
        record: Environment | None = None,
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
                self.add(problem.code, _path_of(record), problem.message, remedy, record, cause)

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
            self.add("orphaned", _path_of(record), message, remedy, record, cause, moved_to)

    def of_lost_sources(self, records: _Records, lost: Mapping[str, Mapping[str, str]]) -> None:
        remedy = Remedy("bring the folder back, install it from where it is now, or uninstall it")
        for record in records:
            for name, folder in lost.get(record.id, {}).items():
                message = f"{name} is an editable install of {folder}, which is gone"
                self.add("source-missing", _path_of(record), message, remedy, record)

    def of_bare_projects(self, bare: Sequence[BareProject]) -> None:
        """One that has left an orphan behind is told of in the orphan's finding."""
        projects = [project for project in bare if not project.orphans]
        plain = [project.path for project in projects if not project.namesakes]
        # A folder of clones has many, and they must not bury the faults.
        around = _common_folder(plain) if len(plain) > 1 else None
        for project in projects:
            message = project.reason or "it says what to install, and has no environment"
            remedy, cause = remedies.for_bare_project(project.path), None
            if project.namesakes:
                message += f"; if it was moved, it left behind {', '.join(project.namesakes)}"
            elif around:
                cause = Cause(around, "they say what to install, and have no environment")
            self.add("no-environment", project.path, message, remedy, cause=cause)

    def of_kernels(self, kernels: Sequence[Kernel], records: _Records) -> None:
        broken = [record.prefix for record in records if record.problem and record.prefix]
        for kernel in kernels:
            holders = [prefix for prefix in broken if is_within(kernel.program or "", prefix)]
            remedy = remedies.for_kernel(kernel.folder, max(holders, key=len, default=None))
            message = f"this Jupyter kernel starts {kernel.program}, which is gone"
            self.add("kernel-missing", kernel.folder, message, remedy)

    def of_editors(self, finders: Sequence[FinderStatus]) -> None:
        for each in finders:
            if each.problem and each.remedy:
                self.add(f"editor-{each.state}", each.extension, each.problem, Remedy(each.remedy))

    def of_dot_venvs(self, notices: Sequence[Notice]) -> None:
        for notice in notices:
            if notice.code == "leads-nowhere" and notice.path:
                remedy = Remedy(remedies.leads_nowhere(notice.path))
                self.add(notice.code, notice.path, "it leads to no environment", remedy)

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
                self.add("unfinished", place, f"{names}: {held_up[0].reason}", remedy)
            else:
                message = "it did not answer" + (f", which held up {names}" if names else "")
                self.add("dead-path", place, message, Remedy(remedies.DEAD_PATH))


def _path_of(record: Environment) -> str:
    is_environment = record.base_executable or record.executable is None
    return (record.prefix if is_environment else record.executable) or ""


def _common_folder(paths: Sequence[str]) -> str | None:
    try:
        return os.path.commonpath(paths)
    except ValueError:  # they are on different drives
        return None
