"""``pyroost allow``"""

import argparse

from pyroost.cli import options
from pyroost.cli.asking import caller_params
from pyroost.cli.output import COMPLETE, USAGE, CommandError
from pyroost.features.hook.allowing import leave_note
from pyroost.features.text import complain

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pyroost.actors.caller import Caller
    from pyroost.features.hook.allowing import Ruling
    from pyroost.supervision.deadlines import Deadline

EXAMPLES = """\
examples:
  pyroost allow               the project that you are in
  pyroost allow ~/code/app

Allow only what you trust: the environment's programs come first on PATH, and its activation
scripts are run. A project inside it, with an environment of its own, is allowed separately.
`pyroost sync` and `pyroost use` allow their project too, unless it is denied."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder",
        nargs="?",
        type=options.path,
        metavar="FOLDER",
        help="the project's folder (default: the project around this folder)",
    )
    options.add_discovery(parser)


def run(arguments: argparse.Namespace) -> int:
    ruling = store_rule(arguments, allowed=True)
    complain(f"the shell hook may activate the environment of {ruling.folder}")
    if not ruling.is_project:
        complain("warning: that folder is not a project, and this allows none of those in it")
    return COMPLETE


def store_rule(arguments: argparse.Namespace, *, allowed: bool) -> "Ruling":
    from pyroost.cli.local import run_as_caller

    try:
        folder = arguments.folder or options.path(".")
    except argparse.ArgumentTypeError as error:
        raise CommandError(str(error), USAGE) from None

    async def work(caller: "Caller", deadline: "Deadline") -> "Ruling":
        from pyroost.features.hook.allowing import set_rule

        around = not arguments.folder
        return await set_rule(caller, folder, deadline, around=around, allowed=allowed)

    ruling = run_as_caller(work, caller_params(arguments))
    leave_note()
    return ruling
