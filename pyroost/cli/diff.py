"""``pyroost diff``"""

import argparse
import sys

from pyroost.cli import options
from pyroost.cli.asking import ask, look_past_the_hook
from pyroost.cli.output import print_json, print_lines
from pyroost.cli.packages import origin_label, report_unread
from pyroost.cli.reporting import python_label
from pyroost.features.text import literal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pyroost.features.packages import PackageDiff
    from pyroost.locators.model.record import Environment, Package

EXAMPLES = """\
examples:
  pyroost diff .venv .tox/unit     why it works in one and fails in the other
  pyroost diff app@3.11 app@3.12 --json

+ is only in the second, - is only in the first, and ~ differs between them."""

_STYLES = {"+": "green", "-": "red", "~": "yellow"}
_Row = tuple[str, str, str, str]
"""A sign, a name, and what each environment has."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for name, which in (("before", "one environment"), ("after", "another")):
        help = f"{which}: its folder, interpreter, name or id"
        parser.add_argument(name, type=options.name_or_path, metavar="ENV", help=help)
    options.add_json(parser)
    options.add_discovery(parser)


def run(arguments: argparse.Namespace) -> int:
    look_past_the_hook()
    params = {"before": arguments.before, "after": arguments.after, "workspaces": None}
    diff: PackageDiff = ask("diff", params, arguments)
    if arguments.json:
        print_json(diff)
    elif sys.stdout.isatty():
        _print_table(diff)
    else:
        print_lines(["\t".join(map(literal, row)) for row in _rows(diff)])
    return report_unread(diff)


def _rows(diff: "PackageDiff") -> "list[_Row]":
    rows = [("+", package.name, "-", package.version) for package in diff.added]
    rows += [("-", package.name, package.version, "-") for package in diff.removed]
    for each in diff.changed:
        only_origin = each.before.version == each.after.version
        before, after = (_version(p, with_origin=only_origin) for p in (each.before, each.after))
        rows.append(("~", each.name, before, after))
    rows.sort(key=lambda row: row[1])
    if _python(diff.before, diff.after) != _python(diff.after, diff.before):
        pythons = _python(diff.before, diff.after), _python(diff.after, diff.before)
        rows.insert(0, ("~", "Python", *pythons))
    return rows


def _python(record: "Environment", other: "Environment") -> str:
    tells = record.arch and other.arch and record.arch != other.arch
    return python_label(record) + (f" {record.arch}" if tells else "")


def _version(package: "Package", *, with_origin: bool) -> str:
    origin = origin_label(package) if with_origin else ""
    return f"{package.version} ({origin})" if origin else package.version


def _print_table(diff: "PackageDiff") -> None:
    from pyroost.cli.columns import Cell, print_columns
    from pyroost.locators.model.record import shown_names

    names = shown_names([diff.before, diff.after])
    titles = ("", names[diff.before.id], names[diff.after.id])
    rows = [
        [Cell(f"{sign} {name}", _STYLES[sign]), Cell(before), Cell(after)]
        for sign, name, before, after in _rows(diff)
    ]
    if rows:
        total = f"{len(diff.added)} added, {len(diff.removed)} removed, {len(diff.changed)} changed"
        print_columns([[Cell(title, "bold") for title in titles], *rows], total)
    else:
        what = "the same Python and packages" if diff.complete else "no difference that was read"
        print_columns([], f"They have {what}.")
