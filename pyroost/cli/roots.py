"""``pyroost roots``"""

import argparse

from pyroost.cli import options
from pyroost.cli.asking import caller_params
from pyroost.cli.output import COMPLETE, INCOMPLETE, print_json, print_paths
from pyroost.features.text import complain

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pyroost.actors.caller import Caller
    from pyroost.features.roots import Root
    from pyroost.supervision.deadlines import Deadline

EXAMPLES = """\
examples:
  pyroost roots add ~/code ~/work    search these from now on, wherever you are
  pyroost roots list
  pyroost roots remove ~/work        forget it; the folder itself is not touched

They are kept as `roots` in the settings file."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION", title="actions", required=True)
    for name, summary in (("add", "Remember folders"), ("remove", "Forget folders")):
        action = actions.add_parser(name, help=summary, description=summary + ".")
        action.add_argument(
            "folders",
            nargs="*",
            type=options.path,
            metavar="FOLDER",
            help="a folder or pattern that holds projects (default: this folder)",
        )
        options.add_discovery(action)
    listing = actions.add_parser("list", help="Print the roots", description="Print the roots.")
    options.add_json(listing)
    options.add_discovery(listing)


def run(arguments: argparse.Namespace) -> int:
    return _list(arguments) if arguments.action == "list" else _edit(arguments)


def _list(arguments: argparse.Namespace) -> int:
    from pyroost.cli.local import run_as_caller

    async def work(caller: "Caller", deadline: "Deadline") -> "tuple[list[Root], tuple[str, ...]]":
        from pyroost.features.roots import list_roots

        return await list_roots(caller, deadline), caller.setup.unread

    roots, unread = run_as_caller(work, caller_params(arguments))
    complete = not unread and all(root.state != "unresponsive" for root in roots)
    if arguments.json:
        print_json({"schema": 1, "complete": complete, "roots": roots})
    else:
        print_paths([root.path for root in roots])
    for root in roots:
        if root.state != "ok":
            complain(f"warning: {root.path} is {root.state.replace('-', ' ')}")
    if unread:
        complain(f"no answer from {', '.join(unread)}, so roots may be missing")
    elif not (roots or arguments.json):
        complain("there are no roots: add one with `pyroost roots add FOLDER`")
    return COMPLETE if complete else INCOMPLETE


def _edit(arguments: argparse.Namespace) -> int:
    from pyroost.cli.local import run_as_caller

    fields = caller_params(arguments)
    folders = tuple(dict.fromkeys(arguments.folders)) or (fields["cwd"] or ".",)

    async def work(caller: "Caller", deadline: "Deadline") -> "tuple[str, ...]":
        from pyroost.features.roots import edit_roots

        add = arguments.action == "add"
        return await edit_roots(caller, folders, fields["cwd"], deadline, add=add)

    for line in run_as_caller(work, fields):
        complain(line)
    return COMPLETE
