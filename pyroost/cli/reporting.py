"""What the commands that report share: asking as any client of the daemon would, and the words
and plain lines in which they tell of records.
"""

from argparse import Namespace
from collections.abc import Sequence
from typing import Any, Protocol

from msgspec.structs import replace

from pyroost.actors.caller import Caller
from pyroost.actors.reports import ManagerReport, Report
from pyroost.actors.worker.errands import follow_links
from pyroost.cli.console import COMPLETE, INCOMPLETE, Console
from pyroost.cli.options import absolute
from pyroost.features.requests import Method
from pyroost.features.text import literal
from pyroost.locators.model.record import Environment

UNWELL = ("launch-failed", "crashed")
"""The codes of faults that may be the daemon's own, and that a command may not meet alone."""


class Findings(Protocol):
    """A report of any kind, as far as it tells what it lacks."""

    @property
    def complete(self) -> bool: ...
    @property
    def warnings(self) -> tuple[str, ...]: ...
    @property
    def managers(self) -> tuple[ManagerReport, ...]: ...


async def request(
    method: Method, caller: Caller, arguments: Namespace, console: Console, /, **fields: Any
) -> Any:
    """Answer a method of the protocol, whose parameters are ``fields``."""
    invocation = arguments.invocation
    params = method.params(variables=invocation.variables, cwd=invocation.cwd, **fields)
    async with console.waiting() as waiting:
        answer = await method.answer(caller, params, arguments.deadline, waiting.on_progress)
    if not console.is_served:
        return answer
    check_health(getattr(answer, "managers", ()), console)
    return replace(answer, served_by="daemon") if hasattr(answer, "served_by") else answer


def check_health(managers: Sequence[ManagerReport], console: Console) -> None:
    """In the daemon, log how each manager did, and give up if the fault may be the daemon's."""
    for manager in managers if console.is_served else ():
        if manager.code in UNWELL:
            console.require_own_process(f"in the daemon, {manager.name}: {manager.reason}")
        took = f" in {manager.elapsed:.3f} s" if manager.status == "ok" else f": {manager.reason}"
        console.log(f"{manager.name}: {manager.status}{took}")


async def is_a_name(word: str, caller: Caller, arguments: Namespace, console: Console) -> bool:
    """Whether a ``name_or_path`` can only be a name, since no file or folder here is called so."""
    path = absolute(word, console)
    if word == path:
        return False
    _, kind = (await caller.read(follow_links, path, deadline=arguments.deadline)).value
    return kind == "missing"


def report_shortfalls(report: Findings, console: Console) -> int:
    """Say on standard error what the report lacks, and return the exit status."""
    console.warn(*report.warnings)
    for manager in report.managers:
        if manager.status != "ok":
            console.say(f"{manager.name}: {manager.status}: {manager.reason}")
    return COMPLETE if report.complete else INCOMPLETE


def location(record: Environment) -> str:
    return str(record.executable or record.prefix)


def python_label(record: Environment) -> str:
    version = (record.version or "-") + ("t" if record.free_threaded else "")
    other = record.implementation not in (None, "cpython")
    return f"{version} {record.implementation}" if other else version


def lost_projects(report: Report) -> dict[str, str]:
    """By id, the project that each orphan has outlived."""
    return {orphan.id: orphan.project for orphan in report.orphans}


def fault_of(record: Environment, lost: str | None) -> str | None:
    """What is wrong with it, in a word. ``lost`` is its project, if that is gone."""
    return record.problem.code if record.problem else "orphaned" if lost else None


def state_of(record: Environment, lost: str | None) -> str | None:
    return fault_of(record, lost) or ("stale" if record.stale else None)


def amount(size: int) -> str:
    """Bytes, in the unit that suits them."""
    power = min(4, max(1, (size.bit_length() - 1) // 10))
    number = size / 1024**power
    return f"{number:.{0 if number >= 99.95 else 1}f} {'KMGT'[power - 1]}iB"


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def plain_line(record: Environment, lost: str | None = None) -> str:
    """Kind, version, interpreter, project and problem, between tabs."""
    project, problem = record.project or lost, fault_of(record, lost)
    fields = (record.kind, record.version, location(record), project, problem)
    return "\t".join(literal(field or "-") for field in fields)
