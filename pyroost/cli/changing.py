"""The commands that change environments, and those that take a change back.

Each makes its plans, and leaves the rest to ``applying``.
"""

import re
import time
from argparse import ArgumentTypeError, Namespace
from functools import partial

from msgspec.structs import replace

from pyroost.actors.caller import Caller
from pyroost.actors.jobs import Invocation
from pyroost.actors.reports import Report
from pyroost.cli import options
from pyroost.cli.applying import SCHEMA, add_now, add_options, open_change
from pyroost.cli.console import COMPLETE, ERROR, INCOMPLETE, STDERR, USAGE, CommandError, Console
from pyroost.cli.options import Parser
from pyroost.cli.reporting import amount, count, report_shortfalls
from pyroost.features.caches import plan_pruning
from pyroost.features.hook.allowing import allow_after_change
from pyroost.features.offers import make_offers
from pyroost.features.remove.planning import plan_clean, plan_rm
from pyroost.features.remove.selection import Criteria
from pyroost.features.remove.trash import Row, emptying, list_trash
from pyroost.features.repair.planning import all_repairs, repairs
from pyroost.features.repair.restore import receipts, restoration, undoing
from pyroost.features.sync.checking import check, has_nothing_to_store
from pyroost.features.sync.planning import Options, plan_sync
from pyroost.features.sync.wanted import Choices
from pyroost.features.text import literal
from pyroost.locators.model.plan import Plan
from pyroost.locators.model.receipt import Receipt
from pyroost.supervision.deadlines import Deadline

_SECONDS = {"h": 3600, "d": 86400, "w": 7 * 86400, "y": 365 * 86400}
_BY = {"remove": "removed", "repair": "repaired", "sync": "synced"}


def declare_sync(parser: Parser) -> None:
    parser.epilog = """\
examples:
  pyroost sync                    take a fresh clone to a working environment
  pyroost sync services/api       another project's
  pyroost sync --group docs       that group too, now and in later syncs
  pyroost sync --dry-run          only show what would be run
  pyroost sync --check            say what is out of date
  pyroost sync -- --offline       what follows -- goes to the tool

It runs the project's own tool, and so the project's code. It asks only if that would remove
something."""
    about = "a file or folder in the project (default: this folder)"
    parser.add_argument(
        "path", nargs="?", default=".", type=options.path, metavar="PATH", help=about
    )
    for kind in ("group", "extra"):
        about = f"install this {kind} too, now and in later syncs"
        parser.add_argument(f"--{kind}", action="append", default=[], metavar="NAME", help=about)
    parser.add_argument(
        "-r",
        dest="files",
        action="append",
        default=[],
        type=options.path,
        metavar="FILE",
        help="install this requirements file too, now and in later syncs",
    )
    extent = parser.add_mutually_exclusive_group()
    extent.add_argument("--all", action="store_true", help="install every group and extra")
    about = "leave out the development dependencies, and forget what was added before"
    extent.add_argument("--no-dev", action="store_true", help=about)
    _add_python(parser)
    about = "fail rather than change the lock file"
    parser.add_argument("--locked", action="store_true", help=about)
    about = "change and run nothing: exit with 1 if the environment does not match its project"
    parser.add_argument("--check", action="store_true", help=about)
    parser.passes_on = True
    add_options(parser)
    parser.runs(sync, options.for_machine, served=True, changes=True, ignores_hook=True)


async def sync(caller: Caller, arguments: Namespace, console: Console) -> int:
    if arguments.check:
        return await _check_drift(caller, arguments, console)
    async with open_change(caller, arguments, console) as change:
        read = partial(caller.read, deadline=change.deadline, cached=False)

        async def planning() -> Plan:
            plan: Plan = (await read(plan_sync, arguments.path, _sync_options(arguments))).value
            if not (plan.steps or plan.refusals):
                change.is_idle = (await read(has_nothing_to_store, arguments.path)).value
            return plan

        plans = [await change.planned(Plan, planning)]
        status = await change.carry_out(plans, asks=lambda plan: plan.needs_consent)
        if status == COMPLETE and not arguments.dry_run:
            seconds = arguments.deadline.length
            for line in await allow_after_change(caller, arguments.path, seconds, around=True):
                console.say(line)
    return status


async def _check_drift(caller: Caller, arguments: Namespace, console: Console) -> int:
    asked = _sync_options(arguments)
    if asked.python or asked.arguments:
        raise CommandError("--check runs no tool, so it takes neither --python nor --", USAGE)
    outcome = await caller.read(
        check, arguments.path, asked.choices, deadline=arguments.deadline, cached=False
    )
    drift = outcome.value
    if outcome.status != "ok":  # what did not answer may have been taken for absent
        drift = replace(drift, differences=(), unjudged=(str(outcome.reason),), settled=False)
    if arguments.json:
        console.print_json(drift)
    else:
        verdict = "no difference found" if drift.unjudged else "up to date"
        lines = [
            f"{'out of date' if drift.differences else verdict}: {drift.prefix or drift.project}"
        ]
        lines += [f"  {each.message}" for each in drift.differences]
        lines += [f"  not judged: {each}" for each in drift.unjudged]
        console.print_lines([literal(line) for line in lines])
    return ERROR if drift.differences else COMPLETE if outcome.status == "ok" else INCOMPLETE


def _sync_options(arguments: Namespace) -> Options:
    choices = Choices(
        groups=tuple(arguments.group),
        extras=tuple(arguments.extra),
        files=tuple(arguments.files),
        all=arguments.all,
        no_dev=arguments.no_dev,
    )
    words = tuple(arguments.words)
    return Options(
        choices=choices, python=arguments.python, locked=arguments.locked, arguments=words
    )


def declare_rm(parser: Parser) -> None:
    parser.epilog = """\
examples:
  pyroost rm .venv                show the plan, and ask
  pyroost rm science old --yes    by name, without asking
  pyroost rm science --dry-run    only show the plan
  pyroost rm science --now        free its space at once

It goes to the trash, from which `pyroost undo` brings it back exactly."""
    parser.add_argument("environments", nargs="+", metavar="ENV", help="a path, a name or an id")
    add_now(parser)
    add_options(parser)
    parser.runs(rm, served=True, changes=True)


async def rm(caller: Caller, arguments: Namespace, console: Console) -> int:
    named = options.named_paths(arguments.environments, console)
    async with open_change(caller, arguments, console) as change:
        planning = partial(
            plan_rm,
            caller,
            named,
            change.deadline,
            force=arguments.force,
            now=arguments.now,
            measuring_time=options.measuring_time(arguments),
        )
        return await change.carry_out(await change.planned(list[Plan], planning))


def declare_clean(parser: Parser) -> None:
    parser.epilog = """\
examples:
  pyroost clean                            at a terminal, tick them in a list
  pyroost clean --caches                   prune the tools' caches, which has no undo
  pyroost clean --orphaned                 those whose project is gone
  pyroost clean ~/code --unused 180d       those of the projects under ~/code, if long idle
  pyroost clean --broken --dry-run         only show the plan

With a FOLDER, it removes only environments that lie there, or whose project does or did.
It removes no Python installation. What it removes goes to the trash, and --now empties that."""
    options.add_folders(parser)
    parser.add_argument("--orphaned", action="store_true", help="those whose project is gone")
    parser.add_argument("--broken", action="store_true", help="those that no longer work")
    parser.add_argument(
        "--unused", type=_age, metavar="AGE", help="those not used for this long, such as 180d"
    )
    parser.add_argument("--caches", action="store_true", help="prune the tools' caches instead")
    add_now(parser)
    add_options(parser)
    parser.runs(clean, _for_cleaning, served=_has_criteria, changes=True)


def _for_cleaning(arguments: Namespace, console: Console) -> Invocation:
    if arguments.caches and _has_criteria(arguments):
        raise CommandError("--caches has no undo, so run it apart from a removal", USAGE)
    can_tick = console.can_ask and console.takes_escapes(STDERR)
    if not (arguments.caches or _has_criteria(arguments) or can_tick):
        message = "say what to remove: --orphaned, --broken, --unused AGE or --caches"
        raise CommandError(message, USAGE)
    return options.for_folders(arguments, console)


def _has_criteria(arguments: Namespace) -> bool:
    return bool(arguments.orphaned or arguments.broken or arguments.unused is not None)


async def clean(caller: Caller, arguments: Namespace, console: Console) -> int:
    if not _has_criteria(arguments):
        return await (_prune if arguments.caches else _clean_ticked)(caller, arguments, console)
    async with open_change(caller, arguments, console) as change:
        since = None if arguments.unused is None else time.time() - arguments.unused
        planning = partial(
            plan_clean,
            caller,
            Criteria(arguments.orphaned, arguments.broken, since),
            change.deadline,
            only_workspaces=bool(arguments.folders),
            force=arguments.force,
            now=arguments.now,
            measuring_time=options.measuring_time(arguments),
        )
        plans, report = await change.planned(tuple[list[Plan], Report], planning)
        coverage = report_shortfalls(report, console)
        return await change.carry_out(plans, passes_over=True) or coverage


async def _prune(caller: Caller, arguments: Namespace, console: Console) -> int:
    async with open_change(caller, arguments, console) as change:
        async with console.waiting() as waiting:
            plans, report = await plan_pruning(
                caller,
                change.deadline,
                options.measuring_time(arguments),
                waiting.on_measured,
                force=arguments.force,
            )
        coverage = report_shortfalls(report, console)
        return await change.carry_out(plans, passes_over=True) or coverage


async def _clean_ticked(caller: Caller, arguments: Namespace, console: Console) -> int:
    from pyroost.cli.ticking import tick  # its library is slow to load

    measuring_time = options.measuring_time(arguments)
    async with open_change(caller, arguments, console) as change:
        async with console.waiting() as waiting:
            offers, report = await make_offers(
                caller,
                change.deadline,
                only_workspaces=bool(arguments.folders),
                measuring_time=measuring_time,
                on_measured=waiting.on_measured,
            )
        coverage = report_shortfalls(report, console)
        ticked = await tick(offers, console, is_complete=report.complete) if offers else []
        if ticked is None:
            console.say("nothing was changed")
            return ERROR
        plans = await plan_rm(
            caller,
            ticked,
            caller.deadline_after(change.deadline.length),  # the user's time does not count
            force=arguments.force,
            now=arguments.now,
            measuring_time=measuring_time,
        )
        return await change.carry_out(plans) or coverage


def _age(text: str) -> int:
    """In seconds. The unit is required, since a wrong guess would remove too much."""
    age = re.fullmatch(r"([0-9]{1,6})([hdwy])", text)
    if age is None:
        raise ArgumentTypeError(f"must be like 12h, 180d, 26w or 2y, not {text!r}")
    return int(age[1]) * _SECONDS[age[2]]


def declare_repair(parser: Parser) -> None:
    parser.epilog = """\
examples:
  pyroost repair .venv                 after a move, a copy, or the loss of its Python
  pyroost repair --all ~/code          all that is broken under ~/code
  pyroost repair .venv --python 3.13   the same packages, on another Python

It keeps the series of Python and the packages' versions. What it replaces goes to the trash,
from which `pyroost undo` brings it back."""
    parser.add_argument(
        "names", nargs="*", metavar="ENV", help="a path, a name or an id; with --all, a folder"
    )
    parser.add_argument("--all", action="store_true", help="repair all that is broken")
    _add_python(parser)
    add_options(parser)
    parser.runs(repair, _for_repairing, served=True, changes=True, ignores_hook=True)


def _add_python(parser: Parser) -> None:
    parser.add_argument(
        "--python",
        type=options.name_or_path,
        metavar="PYTHON",
        help="use this Python: a version such as 3.13, or a path",
    )


def _for_repairing(arguments: Namespace, console: Console) -> Invocation:
    if not (arguments.names or arguments.all):
        raise CommandError("name an environment, or give --all", USAGE)
    folders = options.named_paths(arguments.names if arguments.all else [], console).values()
    invocation = options.for_machine(arguments, console)
    return replace(invocation, workspaces=tuple(folders) or None, workspaces_must_exist=True)


async def repair(caller: Caller, arguments: Namespace, console: Console) -> int:
    named, coverage = options.named_paths(arguments.names, console), COMPLETE
    async with open_change(caller, arguments, console) as change:
        if arguments.all:
            of_all = partial(
                all_repairs, caller, arguments.python, change.deadline, only_workspaces=bool(named)
            )
            plans, report = await change.planned(tuple[list[Plan], Report], of_all)
            coverage = report_shortfalls(report, console)
        else:
            of_named = partial(repairs, caller, named, arguments.python, change.deadline)
            plans = await change.planned(list[Plan], of_named)
        return await change.carry_out(plans, asks=lambda plan: bool(plan.steps)) or coverage


def declare_restore(parser: Parser) -> None:
    parser.epilog = """\
examples:
  pyroost restore              list what has been removed
  pyroost restore .venv        by its former path, name or id

It comes out of the trash, or once that has been emptied, is installed again from its receipt.
Nothing is overwritten."""
    parser.add_argument("name", nargs="?", metavar="ENV", help="its former path, name or id")
    _add_python(parser)
    add_options(parser)
    parser.runs(restore, _for_restoring, served=lambda given: given.name is None)


def _for_restoring(arguments: Namespace, console: Console) -> Invocation:
    return (options.for_project if arguments.name else options.for_machine)(arguments, console)


async def restore(caller: Caller, arguments: Namespace, console: Console) -> int:
    if arguments.name is None:
        return await _list_receipts(caller, arguments, console)
    path = options.absolute(arguments.name, console)
    async with open_change(caller, arguments, console) as change:
        plan = await restoration(caller, arguments.name, path, arguments.python, change.deadline)
        return await change.carry_out([plan])


async def _list_receipts(caller: Caller, arguments: Namespace, console: Console) -> int:
    stored, warnings = await receipts(caller, arguments.deadline)
    if arguments.json:
        entries = [_receipt_fields(path, receipt) for path, receipt in stored.items()]
        console.print_json({"schema": SCHEMA, "receipts": entries, "warnings": warnings})
    else:
        lines = (literal(_receipt_line(receipt)) for receipt in stored.values())
        console.print_lines(map(console.for_people, lines))
    for warning in warnings:
        console.say(warning)
    if not (stored or warnings or arguments.json):
        console.say("there are no receipts")
    return COMPLETE


def _receipt_fields(path: str, receipt: Receipt) -> dict[str, object]:
    keys = ("saved", "id", "prefix", "kind", "name", "project", "version")
    facts = {key: getattr(receipt, key) for key in keys}
    return {"path": path, **facts, "packages": len(receipt.packages)}


def _receipt_line(receipt: Receipt) -> str:
    when = receipt.saved[:16].replace("T", " ")
    facts = f"{receipt.kind:17} {receipt.version or '-':8} {len(receipt.packages):4} packages"
    return f"{when} UTC  {receipt.id[:8]}  {facts}  {receipt.prefix}"


def declare_undo(parser: Parser) -> None:
    parser.epilog = """\
examples:
  pyroost undo              take back the last rm, clean, repair or sync
  pyroost undo --dry-run    only show what that was

Run it again to go further back. Whatever it displaces goes to the trash."""
    add_options(parser)
    parser.runs(undo)


async def undo(caller: Caller, arguments: Namespace, console: Console) -> int:
    async with open_change(caller, arguments, console) as change:
        return await change.carry_out(await undoing(caller, None, change.deadline))


def declare_trash(parser: Parser) -> None:
    parser.epilog = """\
examples:
  pyroost trash                     what is kept, until when, and its size
  pyroost trash empty               free the space, and keep receipts and your own files
  pyroost trash empty old --forget  leave nothing of that one"""
    options.add_json(parser)
    options.add_discovery(parser)
    summary = "Free the space now, and keep a receipt with your own files"
    empty = parser.add_actions(required=False)("empty", summary)
    empty.add_argument("names", nargs="*", metavar="ENV", help="its former path, name or id")
    empty.add_argument(
        "--forget", action="store_true", help="delete the receipt and your own files too"
    )
    add_options(empty)
    empty.runs(empty_trash, options.for_machine)
    parser.runs(trash, options.for_machine, served=True)


async def empty_trash(caller: Caller, arguments: Namespace, console: Console) -> int:
    named = options.named_paths(arguments.names, console)
    async with open_change(caller, arguments, console) as change:
        deadline = _for_measuring(caller, arguments, change.deadline)
        plans = await emptying(caller, named, deadline, forget=arguments.forget)
        return await change.carry_out(plans)


async def trash(caller: Caller, arguments: Namespace, console: Console) -> int:
    deadline = _for_measuring(caller, arguments, arguments.deadline)
    outcome = await caller.read(list_trash, deadline=deadline, cached=False)
    rows, complete = outcome.value, outcome.status == "ok"
    warnings = [notice.message for notice in outcome.notices]
    warnings += [] if complete else [outcome.reason or "part of it did not answer"]
    if arguments.json:
        report = {"complete": complete, "items": rows, "warnings": warnings}
        console.print_json({"schema": SCHEMA, **report})
    else:
        console.print_lines(console.for_people(literal(line)) for line in _trash_lines(rows))
    for warning in warnings:
        console.say(warning)
    return COMPLETE if complete else INCOMPLETE


def _trash_lines(rows: list[Row]) -> list[str]:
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


def _for_measuring(caller: Caller, arguments: Namespace, deadline: Deadline) -> Deadline:
    """The deadline of work that looks at every file."""
    seconds = options.measuring_time(arguments)
    return caller.deadline_after(seconds) if seconds else deadline
