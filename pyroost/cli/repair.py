"""``pyroost repair``"""

import argparse

from pyroost.cli import changing, options
from pyroost.cli.asking import caller_params, look_past_the_hook
from pyroost.cli.output import COMPLETE, USAGE, CommandError
from pyroost.cli.reporting import report_shortfalls
from pyroost.features.requests import python_request

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pyroost.actors.caller import Caller
    from pyroost.locators.model.plan import Plan
    from pyroost.supervision.deadlines import Deadline

EXAMPLES = """\
examples:
  pyroost repair .venv                 after a move, a copy, or the loss of its Python
  pyroost repair --all ~/code          all that is broken under ~/code
  pyroost repair .venv --python 3.13   the same packages, on another Python

It keeps the series of Python and the packages' versions. What it replaces goes to the trash,
from which `pyroost undo` brings it back."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "names", nargs="*", metavar="ENV", help="a path, a name or an id; with --all, a folder"
    )
    parser.add_argument("--all", action="store_true", help="repair all that is broken")
    add_python(parser)
    changing.add_options(parser)


def add_python(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--python",
        type=python_request,
        metavar="PYTHON",
        help="use this Python: a version such as 3.13, or a path",
    )


def run(arguments: argparse.Namespace) -> int:
    look_past_the_hook()
    if not (arguments.names or arguments.all):
        raise CommandError("name an environment, or give --all", USAGE)
    named = options.named_paths(arguments.names)
    folders, coverage = list(named.values()) if arguments.all else [], COMPLETE

    async def make_plans(caller: "Caller", deadline: "Deadline") -> "list[Plan]":
        from pyroost.features.repair.planning import all_repairs, repairs

        nonlocal coverage
        if not arguments.all:
            return await repairs(caller, named, arguments.python, deadline)
        plans, report = await all_repairs(
            caller, arguments.python, deadline, only_workspaces=bool(folders)
        )
        coverage = report_shortfalls(report)
        return plans

    fields = caller_params(arguments) | {
        "workspaces": folders or None,
        "workspaces_must_exist": True,
    }
    status = changing.carry_out(arguments, make_plans, fields, asks=lambda plan: bool(plan.steps))
    return status or coverage
