"""JOINED

What several faults have in common, so that ``doctor`` can tell of it once.

What to do about each fault. A remedy is only ever shown, never run.

None says to delete a folder or to install afresh: a prefix may also be a project, and an
environment may be the only record of its packages' versions. Where ``repair`` can cure a fault,
the remedy is its plan, or the reason why there is none.

Put what ``doctor`` has learned into words: a finding for each fault, a group for each cause.
"""

import os
from collections.abc import Mapping, Sequence

from msgspec import Struct

from pyroost.actors.reports import Report
from pyroost.features.editors import FinderStatus
from pyroost.features.kernels import Kernel
from pyroost.features.projects import BareProject
from pyroost.features.repair.planning import NOT_BROKEN, REPAIRABLE, plan_repairs
from pyroost.features.text import quote_posix
from pyroost.locators.disk.context import Context
from pyroost.locators.layouts.locator import locator_of
from pyroost.locators.model.notices import Notice
from pyroost.locators.model.plan import Plan
from pyroost.locators.model.record import Environment, is_within
from pyroost.locators.model.versions import series
from pyroost.locators.packages.remaking import former_place

_OF_THE_BASE = {
    "base-missing": "they were made from this Python, which is gone",
    "base-changed": "they were made from this Python, which is now of another series",
    "library-missing": "they were made from this Python, which cannot find a library it needs",
    "not-executable": "they were made from this Python, which is not executable",
}


class Cause(Struct, frozen=True):
    path: str
    message: str
    """It speaks of all the environments together."""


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


_FIXED = {
    "unresponsive": "see what it is waiting for: mend it, or take its folder off PATH",
    "shebang-missing": "install the program on its first line, or correct that line",
    "wrong-architecture": "use it on a machine of that kind, and install another for this one",
    "wrong-platform": "use it on the system that made it, and make another for this one",
    "broken-scripts": "mend that script; until then, run its module with `python -m`",
    "probe-failed": "run it by hand to see the error",
    "unreadable": "restore that file or its permissions",
}

DEAD_PATH = "mend or unmount what holds it, or take it off PATH and out of the searched folders"
SLOW_PATH = "take it off PATH and out of the searched folders, or move it to a local disk"
SLOW_INTERPRETER = "put the real interpreter on PATH, in place of this wrapper"


class Remedy(Struct, frozen=True):
    text: str
    steps: tuple[str, ...] = ()
    """What the ``pyroost repair`` that it names would do."""
    repairs: str | None = None
    """The prefix, if the remedy is to repair it, at once or after the ``obstacle``."""
    obstacle: str | None = None
    for_several: str | None = None
    """Words that stand for it and all others of its sort, where a command for each is too much."""


class Remedies(Struct, frozen=True):
    """By id, those that take a look at the disk or at a tool's locator."""

    planned: dict[str, Remedy] = {}
    creating: dict[str, str] = {}
    """The command that makes its project's environment."""

    def for_problem(self, record: Environment, code: str) -> Remedy:
        if record.id in self.planned:
            return self.planned[record.id]
        if code in _FIXED:
            return Remedy(_FIXED[code])
        if code == "not-run":
            return Remedy(f"if you trust it, run `pyroost resolve {_word(record.executable)}`")
        if code == "not-executable":
            return Remedy(f"run `chmod +x {_word(record.base_executable or record.executable)}`")
        if code in REPAIRABLE:  # there was no time to plan
            path = _word(record.prefix or record.executable)
            return Remedy(f"see `pyroost repair --dry-run {path}`")
        return Remedy("make another with the tool that made it")

    def for_orphan(self, record: Environment, moved_to: str | None) -> Remedy:
        create = self.creating.get(record.id)
        remove = f"run `pyroost rm {_word(record.prefix)}`, which keeps a receipt"
        if moved_to and create:
            sync = f"run `pyroost sync {_word(moved_to)}`, since its tool will not find this one"
            return Remedy(f"{sync}; then {remove}")
        moved = f"run `{create}` there" if create else "tell the environment's tool where it is"
        return Remedy(f"if the project has only moved, {moved}; if it is gone for good, {remove}")


def find_remedies(context: Context, listed: tuple[Environment, ...]) -> Remedies:
    """An errand."""
    broken = tuple(each for each in listed if each.problem and each.problem.code in REPAIRABLE)
    plans = zip(broken, plan_repairs(context, broken, listed, None), strict=True)
    commands = {each.id: locator_of(each.kind, context).upkeep.create for each in listed}
    return Remedies(
        {record.id: _of_plan(plan) for record, plan in plans},
        {id: command for id, command in commands.items() if command},
    )


def leads_nowhere(path: str) -> str:
    return (
        "bring back the environment that it names; or, to make way for another, run "
        f"`mv -n {_word(path)} {_word(path + '.old')}`"
    )


def for_bare_project(path: str) -> Remedy:
    several = "run `pyroost sync` in those that you work on"
    return Remedy(f"if you work on it, run `pyroost sync {_word(path)}`", for_several=several)


def for_kernel(folder: str, broken: str | None) -> Remedy:
    """``broken`` is the environment that it starts, if that is still there."""
    if broken:
        return Remedy(f"mend {broken}, and it will start again")
    name = os.path.basename(folder).lower()
    return Remedy(
        "bring its Python back (`pyroost restore` lists what pyroost removed), or run "
        f"`jupyter kernelspec remove {'-- ' if name.startswith('-') else ''}{_word(name)}`"
    )


def together(remedies: Sequence[Remedy]) -> list[str]:
    """The remedies for several faults, with one ``repair`` for all that wait on the same thing."""
    prefixes: dict[str | None, list[str]] = {}
    for remedy in remedies:
        if remedy.repairs:
            prefixes.setdefault(remedy.obstacle, []).append(remedy.repairs)
    texts = [_repairing(paths, obstacle) for obstacle, paths in prefixes.items()]
    texts += [each.for_several or each.text for each in remedies if not each.repairs]
    return list(dict.fromkeys(texts))


def _of_plan(plan: Plan) -> Remedy:
    if not plan.refusals:
        how = "builds it again" if plan.receipt else "mends it in place"
        text = f"{_repairing([plan.prefix], None)}, which {how}"
        return Remedy(text, tuple(map(str, plan.steps)), plan.prefix)
    obstacle = "; ".join(refusal.message for refusal in plan.refusals)
    if plan.refusals[0].code in NOT_BROKEN:
        return Remedy("; ".join([obstacle, *plan.warnings]))
    text = "; ".join([_repairing([plan.prefix], obstacle), *plan.warnings])
    # A warning is about this one alone, so it is not joined with others.
    return Remedy(text) if plan.warnings else Remedy(text, (), plan.prefix, obstacle)


def _repairing(prefixes: Sequence[str], obstacle: str | None) -> str:
    command = f"run `pyroost repair {' '.join(map(_word, prefixes))}`"
    return f"{obstacle}; once that is seen to, {command}" if obstacle else command


def _word(text: str | None) -> str:
    """Quoted for pasting into a POSIX shell, unless it needs no quotes."""
    text = text or ""
    return text if text and all(c.isalnum() or c in "/._-" for c in text) else quote_posix(text)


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
            Group(code, cause.path, cause.message, tuple(together(advice)))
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
            remedy, cause = for_bare_project(project.path), None
            if project.namesakes:
                message += f"; if it was moved, it left behind {', '.join(project.namesakes)}"
            elif around:
                cause = Cause(around, "they say what to install, and have no environment")
            self.add("no-environment", project.path, message, remedy, cause=cause)

    def of_kernels(self, kernels: Sequence[Kernel], records: _Records) -> None:
        broken = [record.prefix for record in records if record.problem and record.prefix]
        for kernel in kernels:
            holders = [prefix for prefix in broken if is_within(kernel.program or "", prefix)]
            remedy = for_kernel(kernel.folder, max(holders, key=len, default=None))
            message = f"this Jupyter kernel starts {kernel.program}, which is gone"
            self.add("kernel-missing", kernel.folder, message, remedy)

    def of_editors(self, finders: Sequence[FinderStatus]) -> None:
        for each in finders:
            if each.problem and each.remedy:
                self.add(f"editor-{each.state}", each.extension, each.problem, Remedy(each.remedy))

    def of_dot_venvs(self, notices: Sequence[Notice]) -> None:
        for notice in notices:
            if notice.code == "leads-nowhere" and notice.path:
                remedy = Remedy(leads_nowhere(notice.path))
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
                self.add("dead-path", place, message, Remedy(DEAD_PATH))


def _path_of(record: Environment) -> str:
    is_environment = record.base_executable or record.executable is None
    return (record.prefix if is_environment else record.executable) or ""


def _common_folder(paths: Sequence[str]) -> str | None:
    try:
        return os.path.commonpath(paths)
    except ValueError:  # they are on different drives
        return None
