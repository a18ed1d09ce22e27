"""``pyroost editor``"""

import argparse
import os
import sys

from pyroost.cli import options
from pyroost.cli.asking import caller_params
from pyroost.cli.output import COMPLETE, ERROR, INCOMPLETE, print_json, print_lines
from pyroost.cli.reporting import shorten
from pyroost.features.text import complain, literal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pyroost.actors.caller import Caller
    from pyroost.features.editors import EditorReport
    from pyroost.supervision.deadlines import Deadline

EXAMPLES = """\
examples:
  pyroost editor install                     in VS Code, VSCodium, Cursor and their relatives
  pyroost editor status                      has an update of the extension undone it?
  pyroost editor uninstall                   give each editor its own finder back
  pyroost editor install --extensions-dir D  only in the editor that keeps its extensions in D

These editors find environments by running a program, PET. This puts pyroost-pet in its place."""

_ACTIONS = {
    "install": "Make the editors run pyroost-pet, keeping their own finder",
    "status": "Say which finder each editor runs",
    "uninstall": "Give the editors their own finder back",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION", title="actions", required=True)
    for name, summary in _ACTIONS.items():
        action = actions.add_parser(name, help=summary, description=summary + ".")
        action.add_argument(
            "--extensions-dir",
            action="append",
            default=[],
            type=options.path,
            metavar="FOLDER",
            help="an editor's extensions folder, instead of the usual ones; may be repeated",
        )
        if name != "status":
            action.add_argument(
                "--dry-run", action="store_true", help="show the steps, and change nothing"
            )
        options.add_json(action)
        options.add_discovery(action)


def run(arguments: argparse.Namespace) -> int:
    report = _carry_out(arguments)
    if arguments.json:
        print_json(report)
    elif arguments.action != "status" and arguments.dry_run:
        print_lines([literal(step) for change in report.changes for step in change.steps])
    else:
        print_lines(_table(report))
    sys.stdout.flush()
    for warning in report.warnings:
        complain(f"warning: {warning}")
    succeeded = _tell_of_faults(report) if arguments.action == "status" else _tell_of(report)
    if not report.complete:
        return INCOMPLETE
    if not (report.finders or report.changes):
        complain(
            "found no editor with a Python extension: install that, or name the editor's folder"
            " with --extensions-dir"
        )
    if arguments.action == "install" and not report.changes:
        return ERROR
    return COMPLETE if succeeded else ERROR


def _carry_out(arguments: argparse.Namespace) -> "EditorReport":
    from pyroost.cli.local import run_tidily

    named = tuple(arguments.extensions_dir)
    scripts = os.path.dirname(os.path.abspath(sys.argv[0]))

    async def work(caller: "Caller", deadline: "Deadline") -> "EditorReport":
        from pyroost.features import editors

        if arguments.action == "status":
            return await editors.status(caller, named, deadline)
        if arguments.action == "uninstall":
            return await editors.uninstall(caller, named, deadline, dry_run=arguments.dry_run)
        return await editors.install(caller, named, scripts, deadline, dry_run=arguments.dry_run)

    return run_tidily(work, caller_params(arguments))


def _table(report: "EditorReport") -> "list[str]":
    rows = [(each.state, each.editor or "-", each.extension) for each in report.finders]
    if not sys.stdout.isatty():
        return ["\t".join(map(literal, row)) for row in rows]
    states = max((len(state) for state, _, _ in rows), default=0)
    names = max((len(name) for _, name, _ in rows), default=0)
    return [
        f"{state:{states}}  {name:{names}}  {literal(shorten(folder))}"
        for state, name, folder in rows
    ]


def _tell_of_faults(report: "EditorReport") -> bool:
    """Returns whether there are none."""
    faulty = [each for each in report.finders if each.problem]
    for each in faulty:
        complain(f"{each.editor or each.extension}: {each.problem}; {each.remedy}")
    return not faulty


def _tell_of(report: "EditorReport") -> bool:
    """Say what became of the changes. Returns whether all went well."""
    failed = [each for each in report.changes if each.status not in ("done", "planned")]
    for each in failed:
        complain(f"{each.prefix} is left as it was: {each.reason}")
    if any(each.status == "done" for each in report.changes):
        complain("reload the editor's window for this to take effect")
    return not failed
