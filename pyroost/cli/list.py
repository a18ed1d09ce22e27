"""``pyroost list``"""

import sys

from pyroost.cli import options
from pyroost.cli.asking import ask, caller_params
from pyroost.cli.output import print_json, print_lines, print_paths
from pyroost.cli.reporting import lost_projects, plain_line, report_shortfalls, state_of
from pyroost.cli.waiting import Waiting
from pyroost.features.text import complain, literal

TYPE_CHECKING = False
if TYPE_CHECKING:
    import argparse

    from pyroost.actors.caller import Caller
    from pyroost.actors.reports import Report
    from pyroost.features.inventory import Inventory
    from pyroost.supervision.deadlines import Deadline

EXAMPLES = """\
examples:
  pyroost list                           this machine, and the project that you are in
  pyroost list ~/code --scope project    only the environments under ~/code
  pyroost list ~/code -l --sort size     what takes the space, and when it was last used
  pyroost list ~/code --has 'urllib3<2'  where a package is installed
  pyroost list --scope global --python '>=3.12' --paths
  pyroost list --json --deadline 2       what answers in 2 s, and what did not"""


def add_arguments(parser: "argparse.ArgumentParser") -> None:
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
        "--base", type=options.path, metavar="PATH", help="only those made from this Python"
    )
    parser.add_argument("--problems", action="store_true", help="only those with a problem")
    parser.add_argument("-l", "--long", action="store_true", help="add size and last use")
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


def run(arguments: "argparse.Namespace") -> int:
    params = options.folder_params(arguments) | {
        "scope": arguments.scope,
        "managers": arguments.manager,
        "kinds": arguments.kind,
        "python": arguments.python,
    }
    by_measure = arguments.sort in ("size", "used")
    further = {
        "has": arguments.has,
        "base": arguments.base,
        "problems": arguments.problems,
        "sort": None if by_measure else arguments.sort,
    }
    # Only when given, so that a daemon that was started before they existed can still answer.
    params |= {name: value for name, value in further.items() if value}
    only_paths = arguments.paths or arguments.nul
    report: Report
    if by_measure or (arguments.long and not only_paths):
        report = _take_inventory(params, arguments)
    else:
        report = ask("refresh", params, arguments)
    records = report.environments
    if arguments.json:
        print_json(report)
    elif only_paths:
        interpreters = [record.executable for record in records if record.executable]
        print_paths(interpreters, "\0" if arguments.nul else "\n")
    elif sys.stdout.isatty():
        _print_table(report, arguments)
        if not (report.roots or arguments.folders) and arguments.scope == "all":
            complain("to list all your projects' environments, run `pyroost roots add FOLDER`")
    elif arguments.long:
        print_lines(_long_lines(report))
    else:
        lost = lost_projects(report)
        print_lines([plain_line(record, lost.get(record.id)) for record in records])
    return report_shortfalls(report)


def _take_inventory(params: "dict[str, object]", arguments: "argparse.Namespace") -> "Inventory":
    """Never by the daemon, whose other callers would wait behind minutes of measuring."""
    from pyroost.cli.local import run_as_caller

    fields = caller_params(arguments) | params

    async def work(caller: "Caller", deadline: "Deadline") -> "Inventory":
        import msgspec

        from pyroost.features.inventory import take_inventory
        from pyroost.features.listing import ListParams

        return await take_inventory(
            caller,
            msgspec.convert(fields, ListParams),
            deadline,
            order=arguments.sort if arguments.sort in ("size", "used") else None,
            sizes=arguments.long or arguments.sort == "size",
            measuring_time=options.measuring_time(arguments),
            on_progress=waiting.on_progress,
            on_measured=waiting.on_measured,
        )

    with Waiting() as waiting:
        return run_as_caller(work, fields)


def _print_table(report: "Report", arguments: "argparse.Namespace") -> None:
    if not report.environments:
        complain("no environments found")
        return
    from pyroost.cli.environment_table import print_table

    print_table(
        report,
        sizes=arguments.long or arguments.sort == "size",
        used=arguments.long or arguments.sort == "used",
        ordered=arguments.sort is not None,
        explained=arguments.problems,
    )


def _long_lines(inventory: "Inventory") -> "list[str]":
    """The plain line, and then name, bytes, last use and state."""
    from pyroost.locators.model.record import shown_names

    names = shown_names(inventory.environments) | inventory.names
    orphans = lost_projects(inventory)
    lines = []
    for record in inventory.environments:
        lost = orphans.get(record.id)
        size = "-" if record.kind == "system" else "not measured"
        if record.bytes is not None:
            size = f"{record.bytes}{'' if record.size_complete else '+'}"
        state = state_of(record, lost) or ("active" if record.id == inventory.active else "ok")
        fields = (names[record.id], size, record.last_used or "unknown", state)
        lines.append("\t".join([plain_line(record, lost), *map(literal, fields)]))
    return lines
