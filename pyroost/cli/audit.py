"""``audit``: malware, known faults, unknown start-up code and altered files."""

from argparse import Namespace
from collections.abc import Callable, Hashable, Iterable, Iterator
from datetime import UTC, datetime
from functools import partial
from typing import TypeVar

from msgspec.structs import replace

from pyroost.actors.caller import Caller
from pyroost.actors.jobs import Invocation
from pyroost.cli import options
from pyroost.cli.console import COMPLETE, ERROR, INCOMPLETE, USAGE, CommandError, Console, Line
from pyroost.cli.options import Parser
from pyroost.cli.reporting import count
from pyroost.features.audit.auditing import Audit, AuditParams, audit
from pyroost.features.audit.findings import AuditFinding, Unchecked
from pyroost.features.requests import DEFAULT_DEADLINE
from pyroost.features.text import first_few

T = TypeVar("T")

_WITHOUT_A_DEADLINE = 900.0
"""For a slow line, and for hashing every file. The search keeps its usual time."""
_NAMED = 5
_IF_POISONED = (
    "Do not start these Pythons, even to uninstall it. If one has run, change the passwords and "
    "keys that it could read."
)


def declare_audit(parser: Parser) -> None:
    parser.epilog = """\
examples:
  pyroost audit                        this machine, and the project that you are in
  pyroost audit ~/code --files         also those projects, and every installed file
  pyroost audit --env .venv --json     in CI: exit with 1 if there is a finding

It runs nothing in any environment, and no list of your packages leaves the machine."""
    options.add_folders(parser)
    add = parser.add_argument
    add("--env", type=options.name_or_path, metavar="ENV", help="only this environment")
    add("--db", metavar="FILE_OR_URL", help="a zip of OSV records (default: OSV's own, for PyPI)")
    add("--offline", action="store_true", help="use what was downloaded before")
    add("--files", action="store_true", help="also check files against their packages' records")
    add("--ignore", action="append", default=[], metavar="ID", help="pass over this advisory")
    options.add_json(parser)
    options.add_discovery(parser)
    # The daemon's other callers would wait behind minutes of hashing.
    parser.runs(audit_environments, _for_auditing, served=lambda given: not given.files)


def _for_auditing(arguments: Namespace, console: Console) -> Invocation:
    if arguments.env is not None and arguments.folders:
        raise CommandError("give either folders or --env, and not both", USAGE)
    return options.for_folders(arguments, console)


async def audit_environments(caller: Caller, arguments: Namespace, console: Console) -> int:
    params = AuditParams(
        variables=arguments.invocation.variables,
        cwd=arguments.invocation.cwd,
        environment=arguments.env,
        db=arguments.db,
        offline=arguments.offline,
        files=arguments.files,
        ignore=tuple(arguments.ignore),
    )
    deadline = (
        arguments.deadline if arguments.seconds else caller.deadline_after(_WITHOUT_A_DEADLINE)
    )
    async with console.waiting() as waiting:
        report = await audit(
            caller,
            params,
            deadline,
            waiting.on_progress,
            search_time=arguments.seconds or DEFAULT_DEADLINE,
            on_downloaded=waiting.bar("downloading", 1024, " KiB"),
            on_examined=waiting.bar("auditing"),
        )
    if arguments.json:
        served = replace(report, served_by="daemon" if console.is_served else "local")
        await console.render(partial(console.print_json, served))
    else:
        await console.render(lambda: console.print_styled(_lines(report, console)))
    console.warn(*report.warnings)
    unread = (each for each in report.unchecked if each.code == "unread")
    for each, *others in _grouped(unread, lambda each: each.reason):
        where = count(len(others) + 1, "environment") if others else each.prefix
        console.say(f"not all was audited: {where + ': ' if where else ''}{each.reason}")
    return ERROR if report.findings else COMPLETE if report.complete else INCOMPLETE


def _lines(report: Audit, console: Console) -> Iterator[Line]:
    for findings in _grouped(report.findings, _subject):
        describe = _package if findings[0].id else _files
        yield from describe(findings, console)
        yield []
    passed_over = (each for each in report.unchecked if each.code != "unread")
    for alike in _grouped(passed_over, lambda each: each.code):
        yield from console.labelled("Not checked:", "yellow", " " + _unchecked(alike))
    yield from ([(line, "bold")] for line in console.paragraph(_summary(report)))


def _subject(finding: AuditFinding) -> Hashable:
    """Start-up code that no package owns is told apart by its file."""
    return finding.code, finding.package or finding.path


def _grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups: dict[Hashable, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def _package(findings: list[AuditFinding], console: Console) -> Iterator[Line]:
    """Each advisory once, and then each version with its environments.

    Paths and remedies are never wrapped, so that they can be copied.
    """
    first = findings[0]
    yield [(first.code, "bold red"), (f"  {first.package}", "bold")]
    for each, *_ in _grouped(findings, lambda finding: finding.id):
        yield from console.labelled(f"  {each.id}", "cyan", f"  {each.summary or ''}")
    if first.code == "malicious":
        yield from ([(line, "red")] for line in console.paragraph("  " + _IF_POISONED))
    for same_version in _grouped(findings, lambda finding: finding.version):
        version, target = same_version[0].version, same_version[0].upgrade_to
        unfixed = sorted({str(each.id) for each in same_version if not each.fixed})
        outlook = f"mended in {target}" if target else "no fix is known"
        if target and unfixed:
            outlook += f", apart from {first_few(unfixed, _NAMED)}"
        yield from console.labelled(f"  {version}", "bold", f": {outlook}")
        for each, *_ in _grouped(same_version, lambda finding: finding.prefix):
            where = "" if each.remedy else f", at {each.path}"
            yield [
                (console.for_people(f"    {each.prefix}"), ""),
                (console.for_people(where), "dim"),
            ]
            if each.remedy:
                yield [("      remedy: ", "green"), (console.for_people(each.remedy), "")]


def _files(findings: list[AuditFinding], console: Console) -> Iterator[Line]:
    first = findings[0]
    yield [(first.code, "bold yellow"), (f"  {first.package or 'of no known package'}", "bold")]
    for each, *others in _grouped(findings, lambda finding: finding.path):
        shared = f" ({count(len(others) + 1, 'environment')})" if others else ""
        yield [(console.for_people(f"  {each.path}"), ""), (shared, "dim")]


def _unchecked(alike: list[Unchecked]) -> str:
    names = sorted({name for each in alike for name in each.packages})
    what = f"{first_few(names, _NAMED)}, in {count(len(alike), 'environment')}"
    return f"{what}: {alike[0].reason}."


def _summary(report: Audit) -> str:
    database = report.database
    days = (datetime.now(UTC) - datetime.fromisoformat(database.date)).days
    age = f"{count(days, 'day')} old" if days > 0 else "under a day old"
    found = count(len(report.findings), "finding") if report.findings else "no findings"
    unless = "" if report.complete else " in what could be read"
    advisories = f"{database.advisories} advisor{'y' if database.advisories == 1 else 'ies'}"
    return (
        f"Audited {count(report.examined, 'environment')} by {advisories}, {age}: {found}{unless}."
    )
