"""``pyroost restore``"""

import argparse

from pyroost.cli import changing, options
from pyroost.cli.asking import caller_params
from pyroost.cli.output import COMPLETE, print_json, print_lines
from pyroost.cli.repair import add_python
from pyroost.features.text import complain, literal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pyroost.actors.caller import Caller
    from pyroost.locators.model.plan import Plan
    from pyroost.locators.model.receipt import Receipt
    from pyroost.supervision.deadlines import Deadline

EXAMPLES = """\
examples:
  pyroost restore              list what has been removed
  pyroost restore .venv        by its former path, name or id

It comes out of the trash, or once that has been emptied, is installed again from its receipt.
Nothing is overwritten."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="ENV", help="its former path, name or id")
    add_python(parser)
    changing.add_options(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.name is None:
        return _list(arguments)
    (path,) = options.named_paths([arguments.name]).values()

    async def make_plans(caller: "Caller", deadline: "Deadline") -> "list[Plan]":
        from pyroost.features.repair.restore import restoration

        return [await restoration(caller, arguments.name, path, arguments.python, deadline)]

    return changing.carry_out(
        arguments, make_plans, caller_params(arguments) | {"workspaces": None}
    )


def _list(arguments: argparse.Namespace) -> int:
    from pyroost.cli.local import run_as_caller

    async def work(
        caller: "Caller", deadline: "Deadline"
    ) -> "tuple[dict[str, Receipt], tuple[str, ...]]":
        from pyroost.features.repair.restore import receipts

        return await receipts(caller, deadline)

    stored, warnings = run_as_caller(work, caller_params(arguments))
    if arguments.json:
        entries = [_summary(path, receipt) for path, receipt in stored.items()]
        print_json({"schema": changing.SCHEMA, "receipts": entries, "warnings": warnings})
    else:
        print_lines([literal(_line(receipt)) for receipt in stored.values()])
    for warning in warnings:
        complain(warning)
    if not (stored or warnings or arguments.json):
        complain("there are no receipts")
    return COMPLETE


def _summary(path: str, receipt: "Receipt") -> "dict[str, object]":
    keys = ("saved", "id", "prefix", "kind", "name", "project", "version")
    facts = {key: getattr(receipt, key) for key in keys}
    return {"path": path, **facts, "packages": len(receipt.packages)}


def _line(receipt: "Receipt") -> str:
    when = receipt.saved[:16].replace("T", " ")
    facts = f"{receipt.kind:17} {receipt.version or '-':8} {len(receipt.packages):4} packages"
    return f"{when} UTC  {receipt.id[:8]}  {facts}  {receipt.prefix}"
