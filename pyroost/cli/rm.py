"""``pyroost rm``"""

import argparse

from pyroost.cli import changing, options
from pyroost.cli.asking import caller_params

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pyroost.actors.caller import Caller
    from pyroost.locators.model.plan import Plan
    from pyroost.supervision.deadlines import Deadline

EXAMPLES = """\
examples:
  pyroost rm .venv                show the plan, and ask
  pyroost rm science old --yes    by name, without asking
  pyroost rm science --dry-run    only show the plan
  pyroost rm science --now        free its space at once

It goes to the trash, from which `pyroost undo` brings it back exactly."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("environments", nargs="+", metavar="ENV", help="a path, a name or an id")
    changing.add_now(parser)
    changing.add_options(parser)


def run(arguments: argparse.Namespace) -> int:
    named = options.named_paths(arguments.environments)

    async def make_plans(caller: "Caller", deadline: "Deadline") -> "list[Plan]":
        from pyroost.features.remove.planning import plan_rm

        return await plan_rm(
            caller,
            named,
            deadline,
            force=arguments.force,
            now=arguments.now,
            measuring_time=options.measuring_time(arguments),
        )

    return changing.carry_out(
        arguments, make_plans, caller_params(arguments) | {"workspaces": None}
    )
