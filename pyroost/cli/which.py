"""``pyroost which``"""

import sys

from pyroost.cli import options
from pyroost.cli.asking import ask, look_past_the_hook
from pyroost.cli.output import COMPLETE, ERROR, INCOMPLETE, print_json, print_paths
from pyroost.cli.reporting import location
from pyroost.features.text import complain
from pyroost.locators.model.record import SEE_DOCTOR, runs

TYPE_CHECKING = False
if TYPE_CHECKING:
    import argparse

    from pyroost.locators.model.record import Selection

EXAMPLES = """\
examples:
  pyroost which                   the interpreter for this folder
  pyroost which src/app.py        the interpreter for one file
  pyroost which --explain         also what else was considered
  "$(pyroost which)" -m pytest    the reason goes to standard error"""


def add_arguments(parser: "argparse.ArgumentParser") -> None:
    options_help = "a file or folder (default: this folder)"
    parser.add_argument(
        "path", nargs="?", default=".", type=options.path, metavar="PATH", help=options_help
    )
    parser.add_argument("--explain", action="store_true", help="say what else was considered")
    options.add_json(parser)
    options.add_discovery(parser)


def run(arguments: "argparse.Namespace") -> int:
    look_past_the_hook()
    selection: Selection = ask("which", {"path": arguments.path, "workspaces": None}, arguments)
    record = selection.environment
    usable = record.executable if record and runs(record) else None
    if arguments.json:
        print_json(selection)
    elif usable:
        print_paths([usable])
    sys.stdout.flush()
    if not usable:
        fault = f"cannot use {location(record)}" if record else "no environment"
        advice = f"; {SEE_DOCTOR}" if record and record.problem else ""
        complain(f"{fault}: {selection.reason}{advice}")
    elif not (arguments.json and selection.complete):
        complain(selection.reason)
    for other in selection.considered if arguments.explain else ():
        name = f"not {location(other.environment)}" if other.environment else "also"
        complain(f"{name}: {other.reason}")
    if not selection.complete:
        return INCOMPLETE
    return COMPLETE if usable else ERROR
