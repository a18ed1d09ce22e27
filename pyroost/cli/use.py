"""``pyroost use``"""

import argparse

from pyroost.cli import changing, options
from pyroost.cli.asking import caller_params, look_past_the_hook
from pyroost.cli.output import COMPLETE, USAGE, CommandError
from pyroost.features.hook.allowing import leave_note
from pyroost.features.text import complain

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pyroost.actors.caller import Caller
    from pyroost.locators.model.plan import Plan
    from pyroost.supervision.deadlines import Deadline

EXAMPLES = """\
examples:
  pyroost use .tox/py312          an environment's folder, or its interpreter
  pyroost use science             its name or id, as in `pyroost list --json`
  pyroost use --link science      a symbolic link, which more tools follow
  pyroost use --unset

The choice is a one-line file, .venv, in the project (PEP 832). The project's own tool may read
it too, so pyroost first says what that tool would do, and refuses if it would do harm."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    choice = parser.add_mutually_exclusive_group(required=True)
    choice.add_argument("environment", nargs="?", metavar="ENV", help="a path, a name or an id")
    choice.add_argument("--unset", action="store_true", help="remove the .venv file or link")
    parser.add_argument("--link", action="store_true", help="make a symbolic link, not a file")
    parser.add_argument("--force", action="store_true", help="go on despite a danger")
    parser.add_argument("-y", "--yes", action="store_true", help="go on despite a warning")
    parser.add_argument(
        "--project",
        type=options.path,
        metavar="FOLDER",
        help="where to record it (default: the project around this folder)",
    )
    options.add_discovery(parser)


def run(arguments: argparse.Namespace) -> int:
    from pyroost.cli.local import run_as_caller

    look_past_the_hook()
    fields, named = caller_params(arguments), arguments.environment
    try:
        folder = arguments.project or options.path(".")
        path = None if arguments.unset else options.path(named)
    except argparse.ArgumentTypeError as error:
        raise CommandError(str(error), USAGE) from None

    async def work(caller: "Caller", deadline: "Deadline") -> list[str]:
        from pyroost.actors.caller import starting_now
        from pyroost.features import use
        from pyroost.features.changing import settle_journal
        from pyroost.features.hook.allowing import allow_after_change

        deadline = await settle_journal(caller, deadline, changing.show_event)
        project = await use.project_at(caller, folder, deadline, around=not arguments.project)
        if path is None:
            plan = await use.plan_unset(caller, project, deadline)
        else:
            plan = await use.plan_use(caller, project, named, path, deadline, link=arguments.link)
        plan = await _agreed(plan, arguments)
        news = await use.apply(caller, plan, starting_now(deadline.length), changing.show_event)
        if path is not None:
            news += await allow_after_change(caller, project, deadline.length, around=False)
        return news

    workspaces = [folder] if arguments.project else None
    for line in run_as_caller(work, fields | {"workspaces": workspaces}):
        complain(line)
    leave_note()
    return COMPLETE


async def _agreed(plan: "Plan", arguments: argparse.Namespace) -> "Plan":
    """A warning is a question only at a terminal, so that no script is held up by one."""
    if arguments.force:
        plan = plan.forced()
    if plan.refusals:
        reasons = "; ".join(each.message for each in plan.refusals)
        if all(each.forceable for each in plan.refusals):
            reasons += "; .venv was left alone, but --force goes on"
        raise CommandError(reasons)
    for warning in plan.warnings:
        complain(f"warning: {warning}")
    asks = plan.warnings and changing.can_ask() and not (arguments.force or arguments.yes)
    if asks and not await changing.agrees():
        raise CommandError("nothing was changed")
    return plan
