"""``pyroost trash``"""

import argparse

from pyroost.cli import changing, options
from pyroost.cli.asking import caller_params
from pyroost.cli.output import COMPLETE, INCOMPLETE, print_json, print_lines
from pyroost.cli.reporting import amount, count
from pyroost.features.text import complain, literal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pyroost.actors.caller import Caller
    from pyroost.actors.jobs import Outcome
    from pyroost.features.remove.trash import Row
    from pyroost.locators.model.plan import Plan
    from pyroost.supervision.deadlines import Deadline

EXAMPLES = """\
examples:
  pyroost trash                     what is kept, until when, and its size
  pyroost trash empty               free the space, and keep receipts and your own files
  pyroost trash empty old --forget  leave nothing of that one"""

_BY = {"remove": "removed", "repair": "repaired", "sync": "synced"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_json(parser)
    options.add_discovery(parser)
    actions = parser.add_subparsers(dest="action", metavar="ACTION", title="actions")
    summary = "Free the space now, and keep a receipt with your own files"
    empty = actions.add_parser("empty", help=summary, description=summary + ".")
    empty.add_argument("names", nargs="*", metavar="ENV", help="its former path, name or id")
    empty.add_argument(
        "--forget", action="store_true", help="delete the receipt and your own files too"
    )
    changing.add_options(empty)


def run(arguments: argparse.Namespace) -> int:
    return _empty(arguments) if arguments.action else _list(arguments)


def _empty(arguments: argparse.Namespace) -> int:
    named = options.named_paths(arguments.names)

    async def make_plans(caller: "Caller", deadline: "Deadline") -> "list[Plan]":
        from pyroost.features.remove.trash import emptying

        deadline = changing.for_measuring(arguments, deadline)
        return await emptying(caller, named, deadline, forget=arguments.forget)

    return changing.carry_out(arguments, make_plans, caller_params(arguments))


def _list(arguments: argparse.Namespace) -> int:
    from pyroost.cli.local import run_as_caller

    async def work(caller: "Caller", deadline: "Deadline") -> "Outcome[list[Row]]":
        from pyroost.features.remove.trash import list_trash

        deadline = changing.for_measuring(arguments, deadline)
        return await caller.read(list_trash, deadline=deadline, cached=False)

    outcome = run_as_caller(work, caller_params(arguments))
    rows, complete = outcome.value, outcome.status == "ok"
    warnings = [notice.message for notice in outcome.notices]
    warnings += [] if complete else [outcome.reason or "part of it did not answer"]
    if arguments.json:
        report = {"complete": complete, "items": rows, "warnings": warnings}
        print_json({"schema": changing.SCHEMA, **report})
    else:
        print_lines([literal(line) for line in _lines(rows)])
    for warning in warnings:
        complain(warning)
    return COMPLETE if complete else INCOMPLETE


def _lines(rows: "list[Row]") -> "list[str]":
    lines, held, own = [], [], []
    for row in rows:
        if row.kept_until:
            held.append(row.bytes)
            what = f"{_BY.get(row.action, 'displaced'):9} {row.saved.astimezone():%Y-%m-%d %H:%M}"
            until = f"until {row.kept_until.astimezone():%Y-%m-%d}"
            lines.append(f"{what}  {until}  {amount(row.bytes):>8}  {row.prefix}")
        elif row.receipt:
            own.append(row.bytes)
    if held:
        lines += ["", f"`pyroost trash empty` frees up to {amount(sum(held))}."]
    else:
        lines.append("The trash is empty.")
    if own:
        lines.append(
            f"Your own files take {amount(sum(own))} beside {count(len(own), 'receipt')}, "
            "which `pyroost restore` lists."
        )
    return lines
