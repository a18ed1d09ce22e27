"""``list`` and ``watch``: every environment, once or as it changes."""

import json
from argparse import Namespace
from collections import Counter
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, aclosing, nullcontext
from functools import partial
from itertools import filterfalse
from typing import Any, cast

import msgspec
from msgspec.structs import replace

from pyroost.actors.caller import Caller
from pyroost.actors.jobs import Setup
from pyroost.actors.messages import Added, Change, Removed, Selected
from pyroost.actors.reports import PyroostError, Report
from pyroost.cli import options
from pyroost.cli.console import COMPLETE, ERROR, NOTES, Console
from pyroost.cli.options import Parser
from pyroost.cli.process import exit_when_unread
from pyroost.cli.reporting import (
    check_health,
    is_a_name,
    location,
    lost_projects,
    plain_line,
    report_shortfalls,
    request,
    state_of,
)
from pyroost.cli.tables import print_environments
from pyroost.features.inventory import Inventory, take_inventory
from pyroost.features.listing import REFRESH, ListParams
from pyroost.features.naming import find_named
from pyroost.features.text import literal
from pyroost.features.watching import Coverage, News, follow_settings
from pyroost.locators.model.record import Selection, is_cached, shown_names

_MEASURES = ("size", "used")


def declare_list(parser: Parser) -> None:
    parser.epilog = """\
examples:
  pyroost list                           this machine, and the project that you are in
  pyroost list ~/code --scope project    only the environments under ~/code
  pyroost list ~/code -l --sort size     what takes the space, and when it was last used
  pyroost list ~/code --has 'urllib3<2'  where a package is installed
  pyroost list --scope global --python '>=3.12' --paths
  pyroost list --json --deadline 2       what answers in 2 s, and what did not"""
    options.add_folders(parser)
    parser.add_argument(
        "--scope",
        choices=("all", "global", "project"),
        default="all",
        help="global: base interpreters; project: the folders' environments (default: all)",
    )
    for name in ("manager", "kind"):
        parser.add_argument(
            f"--{name}", action="append", default=[], metavar=name.upper(), help=f"only this {name}"
        )
    parser.add_argument("--python", metavar="SPECIFIER", help="only these: 3.12, >=3.11, 3.13t")
    parser.add_argument(
        "--has",
        action="append",
        default=[],
        metavar="REQUIREMENT",
        help="only those with this package: 'urllib3<2'; if repeated, with all of them",
    )
    parser.add_argument(
        "--base", type=options.name_or_path, metavar="ENV", help="only those made from this Python"
    )
    parser.add_argument("--problems", action="store_true", help="only those with a problem")
    parser.add_argument("--check", action="store_true", help="exit with 1 if anything is listed")
    parser.add_argument("-l", "--long", action="store_true", help="add sizes, last use and caches")
    parser.add_argument(
        "--sort",
        choices=("name", "version", "size", "used"),
        help="by name, or the newest, largest or most recently used first",
    )
    form = parser.add_mutually_exclusive_group()
    options.add_json(form)
    form.add_argument("--paths", action="store_true", help="print one interpreter a line")
    parser.add_argument("-0", dest="nul", action="store_true", help="--paths, ending each with NUL")
    options.add_discovery(parser)
    parser.runs(list_environments, options.for_folders, served=True)


async def list_environments(caller: Caller, arguments: Namespace, console: Console) -> int:
    filters: dict[str, Any] = {
        "scope": arguments.scope,
        "managers": tuple(arguments.manager),
        "kinds": tuple(arguments.kind),
        "python": arguments.python,
        "has": tuple(arguments.has),
        "base": arguments.base and await _base_path(caller, arguments, console),
        "problems": arguments.problems,
        "sort": None if arguments.sort in _MEASURES else arguments.sort,
    }
    report: Report
    if _measures(arguments):
        async with console.waiting() as waiting:
            report = await take_inventory(
                caller,
                ListParams(**filters),
                arguments.deadline,
                order=arguments.sort if arguments.sort in _MEASURES else None,
                sizes=arguments.long or arguments.sort == "size",
                measuring_time=options.measuring_time(arguments),
                on_progress=waiting.on_progress,
                on_measured=waiting.on_measured,
            )
        check_health(report.managers, console)
        report = replace(report, served_by="daemon") if console.is_served else report
    else:
        report = await request(REFRESH, caller, arguments, console, **filters)
    rows = len(report.environments)
    await console.render(partial(_print_report, report, arguments, console), rows)
    status = report_shortfalls(report, console)
    return ERROR if arguments.check and report.environments else status


async def _base_path(caller: Caller, arguments: Namespace, console: Console) -> str:
    """A word may be a name from the listing. A path need not exist, as a base may be gone."""
    path = options.absolute(arguments.base, console)
    if not await is_a_name(arguments.base, caller, arguments, console):
        return path
    try:
        record = await find_named(caller, arguments.base, path, "never", arguments.deadline)
    except PyroostError as error:
        if error.code == "no-such-environment":
            return path
        raise
    return location(record)


def _measures(arguments: Namespace) -> bool:
    only_paths = arguments.paths or arguments.nul
    return arguments.sort in _MEASURES or (arguments.long and not only_paths)


def _print_report(report: Report, arguments: Namespace, console: Console) -> None:
    records = report.environments
    if arguments.json:
        console.print_json(report)
    elif arguments.paths or arguments.nul:
        interpreters = [record.executable for record in records if record.executable]
        console.print_paths(interpreters, "\0" if arguments.nul else "\n")
    elif console.is_terminal():
        _print_table(report, arguments, console)
        if not (report.roots or arguments.folders) and arguments.scope == "all":
            console.say("to list all your projects' environments, run `pyroost roots add FOLDER`")
    elif arguments.long:
        console.print_lines(_long_lines(report))
    else:
        lost = lost_projects(report)
        console.print_lines([plain_line(record, lost.get(record.id)) for record in records])


def _print_table(report: Report, arguments: Namespace, console: Console) -> None:
    if not (records := report.environments):
        console.say("no environments found")
        return
    filters = (arguments.has, arguments.kind, arguments.manager, arguments.base, arguments.problems)
    cached = [] if any(filters) or _measures(arguments) else [*filter(is_cached, records)]
    if cached:
        report = replace(report, environments=tuple(filterfalse(is_cached, records)))
    print_environments(
        report,
        console,
        sizes=arguments.long or arguments.sort == "size",
        used=arguments.long or arguments.sort == "used",
        ordered=arguments.sort is not None,
        explained=arguments.problems,
    )
    if cached:
        kinds = sorted(Counter(record.kind for record in cached).items())
        counts = ", ".join(f"{number} {kind}" for kind, number in kinds)
        console.print_styled([[(f"Also in tools' caches: {counts}. -l shows them.", "dim")]])


def _long_lines(report: Report) -> list[str]:
    """The plain line, and then name, bytes, last use, state and the bytes that it would free."""
    inventory = cast(Inventory, report)
    names = shown_names(inventory.environments) | inventory.names
    orphans = lost_projects(inventory)
    lines = []
    for record in inventory.environments:
        lost = orphans.get(record.id)
        size = frees = "-" if record.kind == "system" else "not measured"
        if record.bytes is not None:
            more = "" if record.size_complete else "+"
            size, frees = f"{record.bytes}{more}", f"{record.exclusive_bytes}{more}"
        state = state_of(record, lost) or ("active" if record.id == inventory.active else "ok")
        fields = (names[record.id], size, record.last_used or "unknown", state, frees)
        lines.append("\t".join([plain_line(record, lost), *map(literal, fields)]))
    return lines


def declare_watch(parser: Parser) -> None:
    parser.epilog = """\
examples:
  pyroost watch                  this machine, and the project that you are in
  pyroost watch ~/code --json    one object a line: a snapshot, then each change

It runs until interrupted. --deadline bounds the first look."""
    options.add_folders(parser)
    options.add_json(parser)
    options.add_discovery(parser)
    parser.runs(watch, options.for_folders, served=True, lasting=True)


async def watch(caller: Caller, arguments: Namespace, console: Console) -> int:
    if not console.is_served:  # a client sees to that itself
        exit_when_unread()
    printer = _ChangePrinter(console, as_json=arguments.json)

    async def tell(news: News) -> None:
        if isinstance(news, Coverage):
            report_shortfalls(news, console)
        else:
            await console.render(partial(printer.print, news))
        await console.flush()

    def caller_for(setup: Setup) -> AbstractAsyncContextManager[Caller]:
        """Until the settings change, it shares its watching with the daemon's other clients."""
        if setup == caller.setup:
            return nullcontext(caller)
        return aclosing(Caller(caller.runtime, setup))

    invocation, deadline = arguments.invocation, arguments.deadline
    await follow_settings(caller.runtime, invocation, deadline, caller_for, tell)
    return COMPLETE


class _ChangePrinter:
    """Prints one unbroken series of changes, even after taking over from a daemon that has gone.

    For that, it leaves a note of each change: the lines that it printed, or for JSON just an end.
    """

    def __init__(self, console: Console, *, as_json: bool) -> None:
        self._console = console
        self._as_json = as_json
        self._present: dict[str, None] = {}
        """The plain line of each environment that the reader has been told of, in order."""
        self._printed = 0
        for note in console.notes.splitlines():
            self._remember(json.loads(note))

    def print(self, changes: Sequence[Change]) -> None:
        for change in changes:
            kind = change.__struct_config__.tag
            if kind == "snapshot" and self._printed:
                kind = "resync"
            lines = [] if self._as_json else self._lines_of(change, is_first=kind == "snapshot")
            if self._as_json:
                fields = msgspec.to_builtins(change) | {"type": kind, "sequence": self._printed}
                self._console.print_lines([json.dumps(fields)])
            self._console.print_lines(lines)
            self._console.write(NOTES, json.dumps(lines).encode() + b"\n")
            self._remember(lines)

    def _lines_of(self, change: Change, *, is_first: bool) -> list[str]:
        match change:
            case Selected(workspace=workspace, selection=Selection(environment=record)):
                chosen = location(record) if record else "-"
                return [f"selected\t{literal(workspace)}\t{literal(chosen)}"]
            case Added(environment=added):
                return [f"added\t{plain_line(added)}"]
            case Removed(environment=removed):
                return [f"removed\t{plain_line(removed)}"]
        now = dict.fromkeys(map(plain_line, change.environments))
        word = "present" if is_first else "added"
        gone = [f"removed\t{line}" for line in self._present if line not in now]
        return gone + [f"{word}\t{line}" for line in now if line not in self._present]

    def _remember(self, lines: list[str]) -> None:
        self._printed += 1
        for word, _, record in (line.partition("\t") for line in lines):
            if word == "removed":
                self._present.pop(record, None)
            elif word != "selected":
                self._present[record] = None
