"""``pyroost clean``"""

import argparse
import re
import time

from pyroost.cli import changing, options
from pyroost.cli.asking import caller_params
from pyroost.cli.output import COMPLETE, USAGE, CommandError
from pyroost.cli.reporting import report_shortfalls

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pyroost.actors.caller import Caller
    from pyroost.locators.model.plan import Plan
    from pyroost.supervision.deadlines import Deadline

EXAMPLES = """\
examples:
  pyroost clean --orphaned                 those whose project is gone
  pyroost clean ~/code --unused 180d       those of the projects under ~/code, if long idle
  pyroost clean --broken --dry-run         only show the plan

With a FOLDER, it removes only environments that lie there, or whose project does or did.
It removes no Python installation. What it removes goes to the trash, and --now empties that."""

_SECONDS = {"h": 3600, "d": 86400, "w": 7 * 86400, "y": 365 * 86400}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_folders(parser)
    parser.add_argument("--orphaned", action="store_true", help="those whose project is gone")
    parser.add_argument("--broken", action="store_true", help="those that no longer work")
    parser.add_argument(
        "--unused", type=_age, metavar="AGE", help="those not used for this long, such as 180d"
    )
    changing.add_now(parser)
    changing.add_options(parser)


def run(arguments: argparse.Namespace) -> int:
    if not (arguments.orphaned or arguments.broken or arguments.unused is not None):
        raise CommandError("say what to remove: --orphaned, --broken or --unused AGE", USAGE)
    coverage = COMPLETE

    async def make_plans(caller: "Caller", deadline: "Deadline") -> "list[Plan]":
        from pyroost.features.remove.planning import plan_clean
        from pyroost.features.remove.selection import Criteria

        nonlocal coverage
        since = None if arguments.unused is None else time.time() - arguments.unused
        plans, report = await plan_clean(
            caller,
            Criteria(arguments.orphaned, arguments.broken, since),
            deadline,
            only_workspaces=bool(arguments.folders),
            force=arguments.force,
            now=arguments.now,
            measuring_time=options.measuring_time(arguments),
        )
        coverage = report_shortfalls(report)
        return plans

    fields = caller_params(arguments) | options.folder_params(arguments)
    return changing.carry_out(arguments, make_plans, fields, passes_over=True) or coverage


def _age(text: str) -> int:
    """In seconds. The unit is required, since a wrong guess would remove too much."""
    age = re.fullmatch(r"([0-9]{1,6})([hdwy])", text)
    if age is None:
        raise argparse.ArgumentTypeError(f"must be like 12h, 180d, 26w or 2y, not {text!r}")
    return int(age[1]) * _SECONDS[age[2]]
