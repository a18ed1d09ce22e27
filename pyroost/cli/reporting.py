"""The words and plain lines in which commands tell of records and reports."""

import os
import sys

from pyroost.cli.output import COMPLETE, INCOMPLETE
from pyroost.features.text import complain, literal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pyroost.actors.reports import Report
    from pyroost.features.doctor.diagnosis import Diagnosis
    from pyroost.features.watching import Coverage
    from pyroost.locators.model.record import Environment


def location(record: "Environment") -> str:
    return str(record.executable or record.prefix)


def python_label(record: "Environment") -> str:
    version = (record.version or "-") + ("t" if record.free_threaded else "")
    other = record.implementation not in (None, "cpython")
    return f"{version} {record.implementation}" if other else version


def lost_projects(report: "Report") -> "dict[str, str]":
    """By id, the project that each orphan has outlived."""
    return {orphan.id: orphan.project for orphan in report.orphans}


def fault_of(record: "Environment", lost: "str | None") -> "str | None":
    """What is wrong with it, in a word. ``lost`` is its project, if that is gone."""
    return record.problem.code if record.problem else "orphaned" if lost else None


def state_of(record: "Environment", lost: "str | None") -> "str | None":
    return fault_of(record, lost) or ("stale" if record.stale else None)


def shorten(path: str) -> str:
    home = os.path.expanduser("~").rstrip(os.sep) + os.sep
    return "~" + path[len(home) - 1 :] if len(home) > 1 and path.startswith(home) else path


def amount(size: int) -> str:
    """Bytes, in the unit that suits them."""
    power = min(4, max(1, (size.bit_length() - 1) // 10))
    number = size / 1024**power
    return f"{number:.{0 if number >= 99.95 else 1}f} {'KMGT'[power - 1]}iB"


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def plain_line(record: "Environment", lost: "str | None" = None) -> str:
    """Kind, version, interpreter, project and problem, between tabs."""
    project, problem = record.project or lost, fault_of(record, lost)
    fields = (record.kind, record.version, location(record), project, problem)
    return "\t".join(literal(field or "-") for field in fields)


def report_shortfalls(report: "Report | Coverage | Diagnosis") -> int:
    """Say on standard error what the report lacks, and return the exit status."""
    sys.stdout.flush()
    for warning in report.warnings:
        complain(f"warning: {warning}")
    for manager in report.managers:
        if manager.status != "ok":
            complain(f"{manager.name}: {manager.status}: {manager.reason}")
    return COMPLETE if report.complete else INCOMPLETE
