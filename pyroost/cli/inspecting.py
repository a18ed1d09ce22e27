"""``which``, ``resolve``, ``packages`` and ``diff``: questions about one environment, or two."""

import re
from argparse import Namespace
from functools import partial
from pathlib import Path
from urllib.parse import quote

import msgspec
from packaging.version import InvalidVersion, Version

from pyroost.actors.caller import Caller
from pyroost.cli import options
from pyroost.cli.console import COMPLETE, ERROR, INCOMPLETE, Console
from pyroost.cli.options import Parser
from pyroost.cli.reporting import count, location, python_label, request
from pyroost.cli.tables import Cell, print_columns
from pyroost.features.listing import RESOLVE
from pyroost.features.packages import DIFF, PACKAGES, PackageDiff, PackageReport
from pyroost.features.text import literal
from pyroost.features.which import WHICH, why_none
from pyroost.locators.model.credentials import MASK
from pyroost.locators.model.record import (
    Environment,
    Package,
    Selection,
    runs,
    shown_names,
)

_NAME = re.compile(r"[a-z0-9](?:[a-z0-9-]*[a-z0-9])?")
_VERSION = re.compile(r"[\w.!+~-]+", re.ASCII)
_STYLES = {"+": "green", "-": "red", "~": "yellow"}

_Row = tuple[str, str, str, str]
"""A sign, a name, and what each environment has."""


def declare_which(parser: Parser) -> None:
    parser.epilog = """\
examples:
  pyroost which                   the interpreter for this folder
  pyroost which src/app.py        the interpreter for one file
  pyroost which --explain         also what else was considered
  "$(pyroost which)" -m pytest    the reason goes to standard error"""
    about = "a file or folder (default: this folder)"
    parser.add_argument(
        "path", nargs="?", default=".", type=options.path, metavar="PATH", help=about
    )
    parser.add_argument("--explain", action="store_true", help="say what else was considered")
    options.add_json(parser)
    options.add_discovery(parser)
    parser.runs(which, served=True, ignores_hook=True)


async def which(caller: Caller, arguments: Namespace, console: Console) -> int:
    selection: Selection = await request(WHICH, caller, arguments, console, path=arguments.path)
    record = selection.environment
    usable = record.executable if record and runs(record) else None
    if arguments.json:
        console.print_json(selection)
    elif usable:
        console.print_paths([usable])
    said = selection.reason if record else why_none(selection)
    if record and not usable:
        said = f"cannot use {location(record)}: {said}"
    if record and selection.remedy and f"`{selection.remedy}`" not in said:
        said += f"; run `{selection.remedy}`"
    if not (usable and arguments.json and selection.complete):
        console.say(said)
    for other in selection.considered if arguments.explain else ():
        name = f"not {location(other.environment)}" if other.environment else "also"
        console.say(f"{name}: {other.reason}")
    if not selection.complete:
        return INCOMPLETE
    return COMPLETE if usable else ERROR


def declare_resolve(parser: Parser) -> None:
    parser.epilog = """\
examples:
  pyroost resolve .venv
  pyroost resolve science
  pyroost resolve /usr/bin/python3 --json
  pyroost resolve downloads/repo/.venv/bin/python --no-run"""
    parser.add_argument(
        "path", type=options.name_or_path, metavar="ENV", help="an interpreter, folder, name or id"
    )
    parser.add_argument("--no-run", action="store_true", help="use files alone; run nothing")
    options.add_json(parser)
    options.add_discovery(parser)
    parser.runs(resolve, served=True)


async def resolve(caller: Caller, arguments: Namespace, console: Console) -> int:
    path, may_run = options.absolute(arguments.path, console), not arguments.no_run
    # The search for a name may run a wrapper.
    name = arguments.path if path != arguments.path and may_run else None
    record: Environment = await request(
        RESOLVE, caller, arguments, console, path=path, run=may_run, name=name
    )
    if arguments.json:
        console.print_json(record)
    else:
        fields = msgspec.to_builtins(record).items()
        console.print_lines(f"{key:16} {literal(_show(value))}" for key, value in fields if value)
    if record.problem and record.problem.code == "unresponsive":
        console.say(record.problem.message)
        return INCOMPLETE
    return COMPLETE


def _show(value: object) -> str:
    if isinstance(value, dict):
        return ": ".join(filter(None, value.values()))
    return ", ".join(value) if isinstance(value, list | tuple) else str(value)


def declare_packages(parser: Parser) -> None:
    parser.epilog = """\
examples:
  pyroost packages                   those of this project's environment
  pyroost packages science --json    those of the environment named science
  pyroost packages --freeze > requirements.txt

It reads metadata and runs nothing, so it needs no pip, and works on a broken environment."""
    parser.add_argument(
        "environment",
        nargs="?",
        type=options.name_or_path,
        metavar="ENV",
        help="its folder, interpreter, name or id (default: the one that this folder uses)",
    )
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--freeze", action="store_true", help="print requirements for pip")
    options.add_json(form)
    options.add_discovery(parser)
    parser.runs(packages, served=True, ignores_hook=True)


async def packages(caller: Caller, arguments: Namespace, console: Console) -> int:
    report: PackageReport = await request(
        PACKAGES, caller, arguments, console, environment=arguments.environment
    )
    await console.render(partial(_print_packages, report, arguments, console), len(report.packages))
    return _report_unread(report, console)


def _print_packages(report: PackageReport, arguments: Namespace, console: Console) -> None:
    if arguments.json:
        console.print_json(report)
    elif arguments.freeze:
        _print_requirements(report, console)
    elif console.is_terminal():
        _print_package_table(report, console)
    else:
        rows = [(p.name, p.version, p.source, p.editable or "-") for p in report.packages]
        console.print_lines(["\t".join(map(literal, row)) for row in rows])


def _report_unread(report: PackageReport | PackageDiff, console: Console) -> int:
    """Say on standard error what the report lacks, and return the exit status."""
    console.warn(*report.warnings)
    for reason in report.unread:
        console.say(f"incomplete: {reason}")
    return COMPLETE if report.complete else INCOMPLETE


def _origin(package: Package, console: Console) -> str:
    """Where it came from, unless that is simply an index."""
    if package.editable:
        return f"editable, {console.shorten(package.editable)}"
    return "conda" if package.source == "conda" else package.url or ""


def _print_package_table(report: PackageReport, console: Console) -> None:
    rows = [[Cell(title, "bold") for title in ("Package", "Version", "From")]]
    for package in report.packages:
        origin = _origin(package, console)
        if package.inherited and not package.editable:
            origin = f"inherited, {console.shorten(package.location).rpartition('/')[0]}"
        rows.append([Cell(package.name), Cell(package.version, "cyan"), Cell(origin, "dim")])
    where = console.shorten(report.environment.prefix or location(report.environment))
    total = f"{count(len(report.packages), 'package')} in {where}"
    print_columns(rows if report.packages else [], total, console)


def _print_requirements(report: PackageReport, console: Console) -> None:
    lines: dict[str, str] = {}
    for package in report.packages:
        pins = package.provides if package.source == "conda" else [(package.name, package.version)]
        for name, version in pins:
            # Metadata is anyone's text, and pip takes options from a requirements file.
            if _NAME.fullmatch(name) and _VERSION.fullmatch(version):
                lines.setdefault(name, _requirement(name, version, package, console))
            else:
                console.say(
                    f"warning: left out {package.location}: pip takes no such name or version"
                )
    console.print_lines([lines[name] for name in sorted(lines)])
    if others := [p for p in report.packages if p.source == "conda" and not p.provides]:
        console.say(f"left out {count(len(others), 'conda package')} that pip does not know")


def _requirement(name: str, version: str, package: Package, console: Console) -> str:
    url = quote(package.url or "", safe="%/:=&?~#+!$,@[]{}*", errors="surrogateescape")
    if MASK in url and package.source == "python":
        console.say(f"warning: the URL of {name} has {MASK} in place of what looks like a token")
    if package.editable and url.startswith("git+"):
        repository, _, subdirectory = url.partition("#")
        return f"-e {repository}#egg={name}" + (subdirectory and f"&{subdirectory}")
    if package.editable:
        return f"-e {Path(package.editable).as_uri()}#egg={name}"
    if url and package.source == "python":
        return f"{name} @ {url}"
    try:
        return f"{name}=={Version(version)}"
    except InvalidVersion:
        return f"{name}==={version}"


def declare_diff(parser: Parser) -> None:
    parser.epilog = """\
examples:
  pyroost diff .venv .tox/unit     why it works in one and fails in the other
  pyroost diff app@3.11 app@3.12 --json

+ is only in the second, - is only in the first, and ~ differs between them."""
    for name, which in (("before", "one environment"), ("after", "another")):
        help = f"{which}: its folder, interpreter, name or id"
        parser.add_argument(name, type=options.name_or_path, metavar="ENV", help=help)
    options.add_json(parser)
    options.add_discovery(parser)
    parser.runs(diff, served=True, ignores_hook=True)


async def diff(caller: Caller, arguments: Namespace, console: Console) -> int:
    found: PackageDiff = await request(
        DIFF, caller, arguments, console, before=arguments.before, after=arguments.after
    )
    if arguments.json:
        console.print_json(found)
    elif console.is_terminal():
        await console.render(partial(_print_diff_table, found, console))
    else:
        console.print_lines("\t".join(map(literal, row)) for row in _rows(found, console))
    return _report_unread(found, console)


def _rows(diff: PackageDiff, console: Console) -> list[_Row]:
    rows = [("+", package.name, "-", package.version) for package in diff.added]
    rows += [("-", package.name, package.version, "-") for package in diff.removed]
    for each in diff.changed:
        before, after = each.before.version, each.after.version
        if before == after:
            before, after = (_with_origin(p, console) for p in (each.before, each.after))
        rows.append(("~", each.name, before, after))
    rows.sort(key=lambda row: row[1])
    if _python(diff.before, diff.after) != _python(diff.after, diff.before):
        pythons = _python(diff.before, diff.after), _python(diff.after, diff.before)
        rows.insert(0, ("~", "Python", *pythons))
    return rows


def _python(record: Environment, other: Environment) -> str:
    tells = record.arch and other.arch and record.arch != other.arch
    return python_label(record) + (f" {record.arch}" if tells else "")


def _print_diff_table(diff: PackageDiff, console: Console) -> None:
    names = shown_names([diff.before, diff.after])
    titles = ("", names[diff.before.id], names[diff.after.id])
    rows = [
        [Cell(f"{sign} {name}", _STYLES[sign]), Cell(before), Cell(after)]
        for sign, name, before, after in _rows(diff, console)
    ]
    if rows:
        total = f"{len(diff.added)} added, {len(diff.removed)} removed, {len(diff.changed)} changed"
        print_columns([[Cell(title, "bold") for title in titles], *rows], total, console)
    else:
        what = "the same Python and packages" if diff.complete else "no difference that was read"
        print_columns([], f"They have {what}.", console)


def _with_origin(package: Package, console: Console) -> str:
    origin = _origin(package, console)
    return f"{package.version} ({origin})" if origin else package.version
