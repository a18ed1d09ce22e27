"""``pyroost resolve``"""

import argparse

from pyroost.cli import options
from pyroost.cli.asking import ask
from pyroost.cli.output import COMPLETE, INCOMPLETE, plain_values, print_json, print_lines
from pyroost.features.text import complain, literal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pyroost.locators.model.record import Environment

EXAMPLES = """\
examples:
  pyroost resolve .venv
  pyroost resolve science
  pyroost resolve /usr/bin/python3 --json
  pyroost resolve downloads/repo/.venv/bin/python --no-run"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "path", type=options.name_or_path, metavar="ENV", help="an interpreter, folder, name or id"
    )
    parser.add_argument("--no-run", action="store_true", help="use files alone; run nothing")
    options.add_json(parser)
    options.add_discovery(parser)


def run(arguments: argparse.Namespace) -> int:
    path = options.path(arguments.path)
    params = {"path": path, "run": not arguments.no_run, "workspaces": None}
    if path != arguments.path and not arguments.no_run:  # the search for a name may run a wrapper
        params["name"] = arguments.path
    record: Environment = ask("resolve", params, arguments)
    if arguments.json:
        print_json(record)
    else:
        print_lines(
            [
                f"{key:16} {literal(_show(value))}"
                for key, value in plain_values(record).items()
                if value
            ]
        )
    if record.problem and record.problem.code == "unresponsive":
        complain(record.problem.message)
        return INCOMPLETE
    return COMPLETE


def _show(value: object) -> str:
    if isinstance(value, dict):
        return ": ".join(filter(None, value.values()))
    return ", ".join(value) if isinstance(value, list | tuple) else str(value)
