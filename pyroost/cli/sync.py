"""``pyroost sync``"""

import argparse

from pyroost.cli import changing, options
from pyroost.cli.asking import caller_params, look_past_the_hook
from pyroost.features.text import complain

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pyroost.actors.caller import Caller
    from pyroost.locators.model.plan import Plan
    from pyroost.supervision.deadlines import Deadline

EXAMPLES = """\
examples:
  pyroost sync                    take a fresh clone to a working environment
  pyroost sync services/api       another project's
  pyroost sync --dry-run          only show what would be run

It runs the project's own tool, and so the project's code. It asks only if that would remove
something."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    about = "a file or folder in the project (default: this folder)"
    parser.add_argument(
        "path", nargs="?", default=".", type=options.path, metavar="PATH", help=about
    )
    changing.add_options(parser)


def run(arguments: argparse.Namespace) -> int:
    look_past_the_hook()

    async def make_plans(caller: "Caller", deadline: "Deadline") -> "list[Plan]":
        from pyroost.features.sync import plan_sync

        outcome = await caller.read(plan_sync, arguments.path, deadline=deadline, cached=False)
        return [outcome.value]

    async def allow(caller: "Caller") -> None:
        from pyroost.features.hook.allowing import allow_after_change

        for line in await allow_after_change(
            caller, arguments.path, arguments.deadline, around=True
        ):
            complain(line)

    return changing.carry_out(
        arguments,
        make_plans,
        caller_params(arguments),
        asks=lambda plan: plan.needs_consent,
        afterwards=allow,
    )
