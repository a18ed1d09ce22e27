"""``use``, ``roots`` and ``editor``: the commands that record a choice of the user's."""

import os
from argparse import Namespace
from functools import partial

from msgspec.structs import replace

from pyroost.actors.caller import Caller
from pyroost.actors.jobs import Invocation
from pyroost.cli import options
from pyroost.cli.applying import planned, settled, show_event
from pyroost.cli.console import COMPLETE, ERROR, INCOMPLETE, CommandError, Console
from pyroost.cli.options import Parser
from pyroost.features import editors
from pyroost.features import use as choosing
from pyroost.features.editors import EditorReport
from pyroost.features.hook.allowing import allow_after_change, leave_note
from pyroost.features.roots import edit_roots, list_roots
from pyroost.features.text import literal
from pyroost.locators.model.plan import Plan

_EDITOR_ACTIONS = {
    "install": "Put pyroost in the editors",
    "status": "Say whether each editor has it",
    "uninstall": "Leave the editors as they were",
}


def declare_use(parser: Parser) -> None:
    parser.epilog = """\
examples:
  pyroost use .tox/py312          an environment's folder, or its interpreter
  pyroost use science             its name or id, as in `pyroost list --json`
  pyroost use --link science      a symbolic link, which more tools follow
  pyroost use --unset

The choice is a one-line file, .venv, in the project (PEP 832). The project's own tool may read
it too, so pyroost first says what that tool would do, and refuses if it would do harm."""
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
    parser.runs(
        use,
        _for_named_project,
        served=lambda given: not given.unset,
        changes=True,
        ignores_hook=True,
    )


def _for_named_project(arguments: Namespace, console: Console) -> Invocation:
    workspaces = (arguments.project,) if arguments.project else None
    return replace(options.for_machine(arguments, console), workspaces=workspaces)


async def use(caller: Caller, arguments: Namespace, console: Console) -> int:
    named, hear = arguments.environment, partial(show_event, console)
    folder = arguments.project or options.absolute(".", console)
    path = None if arguments.unset else options.absolute(named, console)
    deadline = await settled(caller, console, arguments.deadline)
    project = await choosing.project_at(caller, folder, deadline, around=not arguments.project)
    if path is None:
        plan = await choosing.plan_unset(caller, project, deadline)
    else:
        planning = partial(
            choosing.plan_use, caller, project, named, path, deadline, link=arguments.link
        )
        plan = await planned(caller, console, Plan, planning)
    plan = await _agreed(plan, arguments, console)
    news = await choosing.apply(caller, plan, caller.deadline_after(deadline.length), hear)
    if path is not None:
        news += await allow_after_change(caller, project, deadline.length, around=False)
    for line in news:
        console.say(line)
    leave_note(console.line.variables)
    return COMPLETE


async def _agreed(plan: Plan, arguments: Namespace, console: Console) -> Plan:
    """A warning is a question only at a terminal, so that no script is held up by one."""
    if arguments.force:
        plan = plan.forced()
    if plan.refusals:
        reasons = "; ".join(each.message for each in plan.refusals)
        if all(each.forceable for each in plan.refusals):
            reasons += "; .venv was left alone, but --force goes on"
        raise CommandError(reasons)
    console.warn(*plan.warnings)
    asks = plan.warnings and console.can_ask and not (arguments.force or arguments.yes)
    if asks and not await console.agrees():
        raise CommandError("nothing was changed")
    return plan


def declare_roots(parser: Parser) -> None:
    parser.epilog = """\
examples:
  pyroost roots add ~/code ~/work    search these from now on, wherever you are
  pyroost roots list
  pyroost roots remove ~/work        forget it; the folder itself is not touched

They are kept as `roots` in the settings file."""
    add_action = parser.add_actions()
    for name, summary in (("add", "Remember folders"), ("remove", "Forget folders")):
        action = add_action(name, summary)
        action.add_argument(
            "folders",
            nargs="*",
            type=options.path,
            metavar="FOLDER",
            help="a folder or pattern that holds projects (default: this folder)",
        )
        options.add_discovery(action)
        action.runs(change_roots, options.for_machine)
    listing = add_action("list", "Print the roots")
    options.add_json(listing)
    options.add_discovery(listing)
    listing.runs(print_roots, options.for_machine, served=True)


async def print_roots(caller: Caller, arguments: Namespace, console: Console) -> int:
    roots, unread = await list_roots(caller, arguments.deadline), caller.setup.unread
    complete = not unread and all(root.state != "unresponsive" for root in roots)
    if arguments.json:
        console.print_json({"schema": 1, "complete": complete, "roots": roots})
    else:
        console.print_paths([root.path for root in roots])
    for root in roots:
        if root.state != "ok":
            console.say(f"warning: {root.path} is {root.state.replace('-', ' ')}")
    if unread:
        console.say(f"no answer from {', '.join(unread)}, so roots may be missing")
    elif not (roots or arguments.json):
        console.say("there are no roots: add one with `pyroost roots add FOLDER`")
    return COMPLETE if complete else INCOMPLETE


async def change_roots(caller: Caller, arguments: Namespace, console: Console) -> int:
    cwd, deadline = console.line.cwd, arguments.deadline
    folders = tuple(dict.fromkeys(arguments.folders)) or (cwd or ".",)
    for line in await edit_roots(caller, folders, cwd, deadline, add=arguments.action == "add"):
        console.say(line)
    return COMPLETE


def declare_editor(parser: Parser) -> None:
    parser.epilog = """\
examples:
  pyroost editor install                     in VS Code, VSCodium, Cursor and their relatives
  pyroost editor status                      does each editor have it?
  pyroost editor uninstall                   leave each editor as it was
  pyroost editor install --extensions-dir D  only in the editor that keeps its extensions in D
  pyroost editor package pyroost.vsix        the extension as a file, to install by hand

It installs pyroost's extension. An editor that cannot take that, or that lacks Microsoft's
finder, gets pyroost-pet as its finder."""
    add_action = parser.add_actions()
    for name, summary in _EDITOR_ACTIONS.items():
        action = add_action(name, summary)
        action.add_argument(
            "--extensions-dir",
            action="append",
            default=[],
            type=options.path,
            metavar="FOLDER",
            help="an editor's extensions folder, instead of the usual ones; may be repeated",
        )
        if name != "status":
            action.add_argument(
                "--dry-run", action="store_true", help="show the steps, and change nothing"
            )
        options.add_json(action)
        options.add_discovery(action)
        action.runs(editor, options.for_machine, served=name == "status")
    package = add_action("package", "Write the VS Code extension as a VSIX")
    package.add_argument("file", type=options.path, metavar="FILE", help="such as pyroost.vsix")
    options.add_discovery(package)
    package.runs(package_extension, options.for_machine)


async def package_extension(caller: Caller, arguments: Namespace, console: Console) -> int:
    await editors.package(caller, arguments.file, arguments.deadline)
    console.say(f"wrote {arguments.file}: in the editor, run `Extensions: Install from VSIX`")
    return COMPLETE


async def editor(caller: Caller, arguments: Namespace, console: Console) -> int:
    named, deadline = tuple(arguments.extensions_dir), arguments.deadline
    if arguments.action == "status":
        report = await editors.status(caller, named, deadline)
    elif arguments.action == "uninstall":
        report = await editors.uninstall(caller, named, deadline, dry_run=arguments.dry_run)
    else:
        scripts = os.path.dirname(options.absolute(console.line.program, console))
        report = await editors.install(caller, named, scripts, deadline, dry_run=arguments.dry_run)
    if arguments.json:
        console.print_json(report)
    elif arguments.action != "status" and arguments.dry_run:
        console.print_lines([literal(step) for change in report.changes for step in change.steps])
    else:
        console.print_lines(_editor_lines(report, console))
    console.warn(*report.warnings)
    tell = _tell_of_faults if arguments.action == "status" else _tell_of_changes
    succeeded = tell(report, console)
    if not report.complete:
        return INCOMPLETE
    if not (report.finders or report.changes):
        console.say(
            "found no editor with a Python extension: install that, or name the editor's folder"
            " with --extensions-dir"
        )
    if arguments.action == "install" and not report.changes:
        return ERROR
    return COMPLETE if succeeded else ERROR


def _editor_lines(report: EditorReport, console: Console) -> list[str]:
    rows = [(each.state, each.editor or "-", each.extension) for each in report.finders]
    if not console.is_terminal():
        return ["\t".join(map(literal, row)) for row in rows]
    states = max((len(state) for state, _, _ in rows), default=0)
    names = max((len(name) for _, name, _ in rows), default=0)
    return [
        f"{state:{states}}  {name:{names}}  {literal(console.shorten(folder))}"
        for state, name, folder in rows
    ]


def _tell_of_faults(report: EditorReport, console: Console) -> bool:
    """Returns whether there are none."""
    faulty = [each for each in report.finders if each.problem]
    for each in faulty:
        console.say(f"{each.editor or each.extension}: {each.problem}; {each.remedy}")
    return not faulty


def _tell_of_changes(report: EditorReport, console: Console) -> bool:
    """Say what became of the changes. Returns whether all went well."""
    failed = [each for each in report.changes if each.status not in ("done", "planned")]
    for each in failed:
        console.say(f"{each.prefix} is left as it was: {each.reason}")
    if any(each.status == "done" for each in report.changes):
        console.say("reload the editor's window for this to take effect")
    return not failed
