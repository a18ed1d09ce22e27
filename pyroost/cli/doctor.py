"""``pyroost doctor``"""

import argparse
import sys

from pyroost.cli import options
from pyroost.cli.asking import caller_params
from pyroost.cli.output import ERROR, print_json, print_lines
from pyroost.cli.reporting import amount, count, report_shortfalls, shorten
from pyroost.cli.waiting import Waiting
from pyroost.features.text import literal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from pyroost.actors.caller import Caller
    from pyroost.actors.reports import ManagerReport
    from pyroost.features.doctor.diagnosis import Diagnosis
    from pyroost.features.doctor.findings import Finding, Group
    from pyroost.locators.disk.sizes import Sizes
    from pyroost.supervision.deadlines import Deadline

    Line = list[tuple[str, str]]
    """Pieces of text, each with its style."""

EXAMPLES = """\
examples:
  pyroost doctor                 this machine, and the project that you are in
  pyroost doctor ~/code --sizes  also the projects under ~/code, with disk use
  pyroost doctor --check         in CI: exit with 1 if there is a finding

It changes nothing: the remedies are yours to run."""

_BAR_WIDTH = 30
_MILD = ("slow", "orphaned", "not-run", "no-environment")
"""How the codes begin of what may well be in order."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_folders(parser)
    parser.add_argument("--sizes", action="store_true", help="also measure disk use")
    parser.add_argument("--check", action="store_true", help="exit with 1 if there is a finding")
    options.add_json(parser)
    options.add_discovery(parser)


def run(arguments: argparse.Namespace) -> int:
    diagnosis = _diagnose(arguments)
    if arguments.json:
        print_json(diagnosis)
    else:
        lines = [*_findings(diagnosis), *_timings(diagnosis.managers)]
        _show([*lines, *_sizes(diagnosis.sizes)] if diagnosis.sizes else lines)
    status = report_shortfalls(diagnosis)
    return ERROR if arguments.check and diagnosis.findings else status


def _diagnose(arguments: argparse.Namespace) -> "Diagnosis":
    """Never by the daemon, whose warm answers would hide what is slow."""
    from pyroost.cli.local import run_as_caller

    async def work(caller: "Caller", deadline: "Deadline") -> "Diagnosis":
        from pyroost.features.doctor.diagnosis import diagnose

        return await diagnose(
            caller,
            deadline,
            waiting.on_progress,
            sizes=arguments.sizes,
            measuring_time=options.measuring_time(arguments),
            on_measured=waiting.on_measured,
        )

    with Waiting() as waiting:
        return run_as_caller(work, caller_params(arguments) | options.folder_params(arguments))


def _findings(diagnosis: "Diagnosis") -> "Iterator[Line]":
    findings = diagnosis.findings
    examined = count(diagnosis.examined, "environment")
    summary = count(len(findings), "problem") if findings else "no problems"
    unless = "" if diagnosis.complete else " in what answered"
    yield [(f"Examined {examined}, and found {summary}{unless}.", "bold")]
    groups: dict[object, Group] = {(group.code, group.cause): group for group in diagnosis.groups}
    together: dict[object, list[Finding]] = {}
    for number, finding in enumerate(findings):
        together.setdefault(groups.get((finding.code, finding.cause), number), []).append(finding)
    for first, *others in together.values():
        yield []
        if others:
            yield from _group(groups[first.code, first.cause], [first, *others])
        else:
            yield _heading(first.code, _place(first.path))
            yield [("  " + first.message, "")]
            yield [("  remedy: ", "green"), (first.remedy, "")]


def _group(group: "Group", members: "list[Finding]") -> "Iterator[Line]":
    noun = "environment" if members[0].environment else "project"
    yield _heading(group.code, f"{_place(group.cause)} ({count(len(members), noun)})")
    yield [(f"  {group.message}:", "")]
    for finding in members:
        yield [("    " + _place(finding.path), "")]
    for remedy in group.remedies:
        yield [("  remedy: ", "green"), (remedy, "")]


def _heading(code: str, subject: str) -> "Line":
    colour = "yellow" if code.startswith(_MILD) else "red"
    return [(code, f"bold {colour}"), ("  " + subject, "bold")]


def _timings(managers: "tuple[ManagerReport, ...]") -> "Iterator[Line]":
    yield []
    yield [("Time by manager", "bold")]
    width = max(len(manager.name) for manager in managers)
    longest = max(0.001, *(manager.elapsed for manager in managers))
    block = "█" if sys.stdout.encoding.lower().startswith("utf") else "#"
    for manager in sorted(managers, key=lambda manager: -manager.elapsed):
        bar = block * max(1, round(_BAR_WIDTH * manager.elapsed / longest))
        is_ok = manager.status == "ok"
        yield [
            (f"  {manager.name:{width}} {manager.elapsed * 1000:7.0f} ms  ", ""),
            (bar, "cyan") if is_ok else (f"{bar} {manager.status}", "red"),
        ]


def _sizes(sizes: "Sizes") -> "Iterator[Line]":
    yield []
    yield [(f"{'Disk use':>12} {'Unshared':>11}", "bold")]
    for size in sizes.environments:
        amounts = f"{amount(size.bytes):>12} {amount(size.exclusive_bytes):>11}"
        more = "" if size.complete else " (at least)"
        if not size.measured:
            amounts, more = f"{'not measured':>12} {'':>11}", ""
        yield [(f"{amounts}  {_place(size.prefix)}", ""), (more, "yellow")]
    more = "" if sizes.complete else " (at least: see --deadline, and check permissions)"
    total = f"{amount(sizes.total_bytes):>12}  in all, counting hard links once"
    if not sizes.complete and not any(size.measured for size in sizes.environments):
        total, more = "", "Nothing was measured: see --deadline, and check permissions."
    yield [(total, "bold"), (more, "yellow")]


def _place(path: str) -> str:
    return shorten(path) if sys.stdout.isatty() else path


def _show(lines: "list[Line]") -> None:
    if not sys.stdout.isatty():
        print_lines(["".join(literal(text) for text, _ in line) for line in lines])
        return
    from rich.console import Console
    from rich.text import Text

    console = Console()
    for line in lines:
        # The terminal's own wrapping keeps a remedy in one piece when it is copied.
        pieces = ((literal(text), style) for text, style in line)
        console.print(Text.assemble(*pieces), soft_wrap=True)
