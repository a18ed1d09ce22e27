"""What to do about each fault. A remedy is only ever shown, never run.

None says to delete a folder or to install afresh: a prefix may also be a project, and an
environment may be the only record of its packages' versions. Where ``repair`` can cure a fault,
the remedy is its plan, or the reason why there is none.
"""

import os
from collections.abc import Sequence

from msgspec import Struct

from pyroost.features.repair.planning import NOT_BROKEN, plan_repairs
from pyroost.features.text import shell_word
from pyroost.locators.disk.context import Context
from pyroost.locators.layouts.locator import locator_of
from pyroost.locators.model.plan import Plan
from pyroost.locators.model.record import REPAIRABLE, Environment

DEAD_PATH = "mend or unmount what holds it, or take it off PATH and out of the searched folders"
SLOW_PATH = "take it off PATH and out of the searched folders, or move it to a local disk"
SLOW_INTERPRETER = "put the real interpreter on PATH, in place of this wrapper"

_FIXED = {
    "unresponsive": "see what it is waiting for: mend it, or take its folder off PATH",
    "shebang-missing": "install the program on its first line, or correct that line",
    "wrong-architecture": "use it on a machine of that kind, and install another for this one",
    "wrong-platform": "use it on the system that made it, and make another for this one",
    "broken-scripts": "mend that script; until then, run its module with `python -m`",
    "probe-failed": "run it by hand to see the error",
    "unreadable": "restore that file or its permissions",
}


class Remedy(Struct, frozen=True):
    """What to tell the user to do about one fault."""

    text: str
    steps: tuple[str, ...] = ()
    """What the ``pyroost repair`` that it names would do."""
    repairs: str | None = None
    """The prefix, if the remedy is to repair it, at once or after the ``obstacle``."""
    obstacle: str | None = None
    for_several: str | None = None
    """Words that stand for it and all others of its sort, where a command for each is too much."""


class Remedies(Struct, frozen=True):
    """The remedies, by id, that take a look at the disk or at a tool's locator."""

    planned: dict[str, Remedy] = {}
    creating: dict[str, str] = {}
    """The command that makes its project's environment."""

    def for_problem(self, record: Environment, code: str) -> Remedy:
        """The remedy for a record whose problem has this code."""
        if record.id in self.planned:
            return self.planned[record.id]
        if code in _FIXED:
            return Remedy(_FIXED[code])
        if code == "not-run":
            return Remedy(f"if you trust it, run `pyroost resolve {shell_word(record.executable)}`")
        if code == "not-executable":
            return Remedy(
                f"run `chmod +x {shell_word(record.base_executable or record.executable)}`"
            )
        if code in REPAIRABLE:  # there was no time to plan
            path = shell_word(record.prefix or record.executable)
            return Remedy(f"see `pyroost repair --dry-run {path}`")
        return Remedy("make another with the tool that made it")

    def for_orphan(self, record: Environment, moved_to: str | None) -> Remedy:
        """The remedy for an orphan, whose project may have ``moved_to`` another folder."""
        create = self.creating.get(record.id)
        remove = f"run `pyroost rm {shell_word(record.prefix)}`, which keeps a receipt"
        if moved_to and create:
            sync = (
                f"run `pyroost sync {shell_word(moved_to)}`, since its tool will not find this one"
            )
            return Remedy(f"{sync}; then {remove}")
        moved = f"run `{create}` there" if create else "tell the environment's tool where it is"
        return Remedy(f"if the project has only moved, {moved}; if it is gone for good, {remove}")


def find_remedies(context: Context, listed: tuple[Environment, ...]) -> Remedies:
    """The errand that plans a repair of each broken environment, to tell whether one would work."""
    broken = tuple(each for each in listed if each.problem and each.problem.code in REPAIRABLE)
    plans = zip(broken, plan_repairs(context, broken, listed, None), strict=True)
    commands = {each.id: locator_of(each.kind, context).upkeep.create for each in listed}
    return Remedies(
        {record.id: _of_plan(plan) for record, plan in plans},
        {id: command for id, command in commands.items() if command},
    )


def leads_nowhere(path: str) -> str:
    """The remedy for a ``.venv`` that leads to no environment."""
    return (
        "bring back the environment that it names; or, to make way for another, run "
        f"`mv -n {shell_word(path)} {shell_word(path + '.old')}`"
    )


def for_bare_project(path: str) -> Remedy:
    """The remedy for a project that has no environment."""
    several = "run `pyroost sync` in those that you work on"
    return Remedy(f"if you work on it, run `pyroost sync {shell_word(path)}`", for_several=several)


def for_drift(project: str) -> Remedy:
    """The remedy for an environment that has fallen behind its project."""
    return Remedy(f"run `pyroost sync {shell_word(project)}`")


def for_kernel(folder: str, broken: str | None) -> Remedy:
    """The remedy for a kernel whose Python is gone.

    ``broken`` is the environment that it starts, if that is still there.
    """
    if broken:
        return Remedy(f"mend {broken}, and it will start again")
    name = os.path.basename(folder).lower()
    return Remedy(
        "bring its Python back (`pyroost restore` lists what pyroost removed), or run "
        f"`jupyter kernelspec remove {'-- ' if name.startswith('-') else ''}{shell_word(name)}`"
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
    command = f"run `pyroost repair {' '.join(map(shell_word, prefixes))}`"
    return f"{obstacle}; once that is seen to, {command}" if obstacle else command
