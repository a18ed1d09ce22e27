"""``pyroost packages``"""

import argparse
import re
import sys

from pyroost.cli import options
from pyroost.cli.asking import ask, look_past_the_hook
from pyroost.cli.output import COMPLETE, INCOMPLETE, print_json, print_lines
from pyroost.cli.reporting import count, location, shorten
from pyroost.features.text import complain, literal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pyroost.features.packages import PackageDiff, PackageReport
    from pyroost.locators.model.record import Package

EXAMPLES = """\
examples:
  pyroost packages                   those of this project's environment
  pyroost packages science --json    those of the environment named science
  pyroost packages --freeze > requirements.txt

It reads metadata and runs nothing, so it needs no pip, and works on a broken environment."""

_NAME = re.compile(r"[a-z0-9](?:[a-z0-9-]*[a-z0-9])?")
_VERSION = re.compile(r"[\w.!+~-]+", re.ASCII)


def add_arguments(parser: argparse.ArgumentParser) -> None:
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


def run(arguments: argparse.Namespace) -> int:
    look_past_the_hook()
    params = {"environment": arguments.environment, "workspaces": None}
    report: PackageReport = ask("packages", params, arguments)
    if arguments.json:
        print_json(report)
    elif arguments.freeze:
        _print_requirements(report)
    elif sys.stdout.isatty():
        _print_table(report)
    else:
        rows = [(p.name, p.version, p.source, p.editable or "-") for p in report.packages]
        print_lines(["\t".join(map(literal, row)) for row in rows])
    return report_unread(report)


def report_unread(report: "PackageReport | PackageDiff") -> int:
    """Say on standard error what the report lacks, and return the exit status."""
    sys.stdout.flush()
    for warning in report.warnings:
        complain(f"warning: {warning}")
    for reason in report.unread:
        complain(f"incomplete: {reason}")
    return COMPLETE if report.complete else INCOMPLETE


def origin_label(package: "Package") -> str:
    """Where it came from, unless that is simply an index."""
    if package.editable:
        return f"editable, {shorten(package.editable)}"
    return "conda" if package.source == "conda" else package.url or ""


def _print_table(report: "PackageReport") -> None:
    from pyroost.cli.columns import Cell, print_columns

    rows = [[Cell(title, "bold") for title in ("Package", "Version", "From")]]
    for package in report.packages:
        origin = origin_label(package)
        if package.inherited and not package.editable:
            origin = f"inherited, {shorten(package.location).rpartition('/')[0]}"
        rows.append([Cell(package.name), Cell(package.version, "cyan"), Cell(origin, "dim")])
    where = shorten(report.environment.prefix or location(report.environment))
    total = f"{count(len(report.packages), 'package')} in {where}"
    print_columns(rows if report.packages else [], total)


def _print_requirements(report: "PackageReport") -> None:
    lines: dict[str, str] = {}
    for package in report.packages:
        pins = package.provides if package.source == "conda" else [(package.name, package.version)]
        for name, version in pins:
            # Metadata is anyone's text, and pip takes options from a requirements file.
            if _NAME.fullmatch(name) and _VERSION.fullmatch(version):
                lines.setdefault(name, _requirement(name, version, package))
            else:
                complain(f"warning: left out {package.location}: pip takes no such name or version")
    print_lines([lines[name] for name in sorted(lines)])
    if others := [p for p in report.packages if p.source == "conda" and not p.provides]:
        sys.stdout.flush()
        complain(f"left out {count(len(others), 'conda package')} that pip does not know")


def _requirement(name: str, version: str, package: "Package") -> str:
    from pathlib import Path
    from urllib.parse import quote

    from packaging.version import InvalidVersion, Version

    from pyroost.locators.model.credentials import MASK

    url = quote(package.url or "", safe="%/:=&?~#+!$,@[]{}*", errors="surrogateescape")
    if MASK in url and package.source == "python":
        complain(f"warning: the URL of {name} has {MASK} in place of what looks like a token")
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
