"""``doctor``: what is broken or slow, with the remedy for each."""

import os
from argparse import Namespace
from collections.abc import Iterator

from pyroost.actors.caller import Caller
from pyroost.actors.reports import ManagerReport
from pyroost.cli import options
from pyroost.cli.console import ERROR, Console, Line
from pyroost.cli.options import Parser
from pyroost.cli.reporting import amount, check_health, count, report_shortfalls
from pyroost.features.doctor.diagnosis import (
    Diagnosis,
    diagnose,
    has_resting_interpreters,
    retry_resting_interpreters,
)
from pyroost.features.doctor.findings import Finding, Group
from pyroost.features.text import first_few
from pyroost.locators.disk.sizes import Sizes

_BAR_WIDTH = 30
_CLONES_NAMED = 3
_SLOW_MANAGER = 2.0
_MILD = ("slow", "orphaned", "not-run", "no-environment")
"""How the codes begin of what may well be in order."""


def declare_doctor(parser: Parser) -> None:
    parser.epilog = """\
examples:
  pyroost doctor                 this machine, and the project that you are in
  pyroost doctor ~/code --sizes  also the projects under ~/code, with disk use
  pyroost doctor --check         in CI: exit with 1 if there is a finding

It changes nothing: the remedies are yours to run."""
    options.add_folders(parser)
    parser.add_argument("--sizes", action="store_true", help="also measure disk use")
    parser.add_argument("--check", action="store_true", help="exit with 1 if there is a finding")
    options.add_json(parser)
    options.add_discovery(parser)
    parser.runs(doctor, options.for_folders, served=True)


async def doctor(caller: Caller, arguments: Namespace, console: Console) -> int:
    if await has_resting_interpreters(caller, arguments.deadline):
        # The daemon's callers are shared, and its other clients are not to wait again.
        console.require_own_process("it runs again the interpreters that did not answer")
        await retry_resting_interpreters(caller)
    async with console.waiting() as waiting:
        diagnosis = await diagnose(
            caller,
            arguments.deadline,
            waiting.on_progress,
            sizes=arguments.sizes,
            measuring_time=options.measuring_time(arguments),
            on_measured=waiting.on_measured,
        )
    check_health(diagnosis.managers, console)
    if arguments.json:
        console.print_json(diagnosis)
    else:
        console.print_styled(_findings(diagnosis, console))
        if console.verbose or _is_slow(diagnosis):
            console.print_styled(_timings(diagnosis.managers, console))
        console.print_styled(_sizes(diagnosis.sizes, console) if diagnosis.sizes else ())
    status = report_shortfalls(diagnosis, console)
    return ERROR if arguments.check and diagnosis.findings else status


def _findings(diagnosis: Diagnosis, console: Console) -> Iterator[Line]:
    clones = [each for each in diagnosis.findings if each.code == "no-environment" and each.cause]
    clones = [] if console.verbose else clones
    findings = [each for each in diagnosis.findings if each not in clones]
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
            yield from _group(groups[first.code, first.cause], [first, *others], console)
        else:
            yield _heading(first.code, _place(first.path, console))
            yield from _prose(first.message, console)
            yield from console.labelled("  remedy:", "green", f" {first.remedy}")
    if clones:
        names = first_few([os.path.basename(each.path) for each in clones], _CLONES_NAMED)
        line = f"{len(clones)} projects ({names}) need `pyroost sync` before you work on them."
        yield from ([], [(line, "yellow")])


def _prose(text: str, console: Console) -> list[Line]:
    return [[(line, "")] for line in console.paragraph("  " + text)]


def _is_slow(diagnosis: Diagnosis) -> bool:
    late = any(each.status != "ok" or each.elapsed >= _SLOW_MANAGER for each in diagnosis.managers)
    return late or any(each.code.startswith("slow") for each in diagnosis.findings)


def _group(group: Group, members: list[Finding], console: Console) -> Iterator[Line]:
    noun = "environment" if members[0].environment else "project"
    yield _heading(group.code, f"{_place(group.cause, console)} ({count(len(members), noun)})")
    yield from _prose(f"{group.message}:", console)
    for finding in members:
        yield [("    " + _place(finding.path, console), "")]
    for remedy in group.remedies:
        yield from console.labelled("  remedy:", "green", f" {remedy}")


def _heading(code: str, subject: str) -> Line:
    colour = "yellow" if code.startswith(_MILD) else "red"
    return [(code, f"bold {colour}"), ("  " + subject, "bold")]


def _timings(managers: tuple[ManagerReport, ...], console: Console) -> Iterator[Line]:
    yield []
    yield [("Time by manager", "bold")]
    width = max(len(manager.name) for manager in managers)
    longest = max(0.001, *(manager.elapsed for manager in managers))
    block = "█" if console.is_unicode else "#"
    for manager in sorted(managers, key=lambda manager: -manager.elapsed):
        bar = block * max(1, round(_BAR_WIDTH * manager.elapsed / longest))
        is_ok = manager.status == "ok"
        yield [
            (f"  {manager.name:{width}} {manager.elapsed * 1000:7.0f} ms  ", ""),
            (bar, "cyan") if is_ok else (f"{bar} {manager.status}", "red"),
        ]


def _sizes(sizes: Sizes, console: Console) -> Iterator[Line]:
    yield []
    yield [(f"{'Disk use':>12} {'Unshared':>11}", "bold")]
    for size in sizes.environments:
        amounts = f"{amount(size.bytes):>12} {amount(size.exclusive_bytes):>11}"
        more = "" if size.complete else " (at least)"
        if not size.measured:
            amounts, more = f"{'not measured':>12} {'':>11}", ""
        yield [(f"{amounts}  {_place(size.prefix, console)}", ""), (more, "yellow")]
    more = "" if sizes.complete else " (at least: see --deadline, and check permissions)"
    total = f"{amount(sizes.total_bytes):>12}  in all, counting hard links once"
    if not sizes.complete and not any(size.measured for size in sizes.environments):
        total, more = "", "Nothing was measured: see --deadline, and check permissions."
    yield [(total, "bold"), (more, "yellow")]


def _place(path: str, console: Console) -> str:
    return console.shorten(path) if console.is_terminal() else path
