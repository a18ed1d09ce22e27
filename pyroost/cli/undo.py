"""``pyroost undo``"""

import argparse

from pyroost.cli import changing
from pyroost.cli.asking import caller_params

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pyroost.actors.caller import Caller
    from pyroost.locators.model.plan import Plan
    from pyroost.supervision.deadlines import Deadline

EXAMPLES = """\
examples:
  pyroost undo              take back the last rm, clean, repair or sync
  pyroost undo --dry-run    only show what that was

Run it again to go further back. Whatever it displaces goes to the trash."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    changing.add_options(parser)


def run(arguments: argparse.Namespace) -> int:
    async def make_plans(caller: "Caller", deadline: "Deadline") -> "list[Plan]":
        from pyroost.features.repair.restore import undoing

        return await undoing(caller, None, deadline)

    return changing.carry_out(
        arguments, make_plans, caller_params(arguments) | {"workspaces": None}
    )
