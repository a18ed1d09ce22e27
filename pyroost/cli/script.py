"""``script``: run PEP 723 scripts, and tidy their cache. The daemon builds and deletes nothing."""

import os
from argparse import ArgumentTypeError, Namespace
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from pyroost.actors.caller import Caller
from pyroost.actors.reports import PyroostError
from pyroost.cli import options
from pyroost.cli.applying import show_event
from pyroost.cli.console import COMPLETE, INCOMPLETE, USAGE, CommandError, Console, Exec
from pyroost.cli.options import Parser
from pyroost.cli.reporting import amount
from pyroost.cli.running import exec_in
from pyroost.features.run.activation import activation
from pyroost.features.run.guards import prepare
from pyroost.features.scripts import cache
from pyroost.features.scripts.run import Provider, claim_for, find_needs, read_survey
from pyroost.features.text import literal

_EXAMPLES = """\
examples:
  pyroost script run report.py --month 3    build its environment if need be, and run it
  pyroost script create report.py           only build, and print the interpreter
  pyroost script prune --older-than 30      delete what has not been used for 30 days
  pyroost script clear --dry-run            see how much space the whole cache takes

exit status of run: the script's own, or 1 if it could not be started"""

_ACTIONS = {
    "run": "Run a script in the environment that its inline metadata asks for",
    "create": "Build a script's environment, and print its interpreter",
    "prune": "Delete the environments that have not been used lately",
    "clear": "Delete every script environment",
}
_DEFAULT_DAYS = 30


def declare_script(parser: Parser) -> None:
    parser.epilog = _EXAMPLES
    add_action = parser.add_actions()
    for name, summary in _ACTIONS.items():
        action = add_action(name, summary, epilog=_EXAMPLES)
        if name in ("run", "create"):
            action.add_argument(
                "--install-python",
                action="store_true",
                help="if no Python meets requires-python, have uv install one",
            )
        else:
            action.add_argument("--dry-run", action="store_true", help="report; delete nothing")
        if name == "run":
            about = "the script, and then its own arguments"
            action.add_argument("words", nargs="...", metavar="FILE [ARGS…]", help=about)
        else:
            options.add_json(action)
        if name == "create":
            action.add_argument("file", metavar="FILE", help="a script with a `# /// script` block")
        if name == "prune":
            about = f"last used more than this long ago (default: {_DEFAULT_DAYS})"
            action.add_argument(
                "--older-than", type=_days, default=_DEFAULT_DAYS, metavar="DAYS", help=about
            )
        options.add_discovery(action)
        coroutine = {"run": run, "create": create}.get(name, prune)
        action.runs(coroutine, options.for_machine, served=name == "run")


async def run(caller: Caller, arguments: Namespace, console: Console) -> Exec:
    if not (words := options.command_words(arguments)):
        raise CommandError("name a script, as in `pyroost script run report.py`", USAGE)
    script, *rest = words
    path, deadline = _script_path(script, console), arguments.deadline
    variables, how = arguments.invocation.variables, None
    if console.is_served:
        with suppress(PyroostError):  # working alone will say why, and has half of the time
            half = deadline.capped(deadline.length / 2)
            needs = await find_needs(caller, path, half, to_run=True)
            survey = needs.survey
            how = await activation(caller, needs.ready, half, variables) if needs.ready else None
    if how is None:
        console.require_own_process("the daemon builds nothing")
        provider = Provider(caller, path, deadline.length, partial(show_event, console))
        record = await provider.provide(to_run=True, install_python=arguments.install_python)
        deadline = caller.deadline_after(deadline.length)
        how = await activation(caller, record, deadline, variables)
        survey = (await read_survey(caller, path, deadline, to_run=True)).value
    record = how.environment
    assert record.executable
    claim = claim_for(record, survey, retry=console.line.words)
    console.warn(*how.warnings)
    _, how = await prepare(caller, None, how, console.line.cwd, deadline)
    console.warn(*how.warnings)
    as_file = os.path.join(os.curdir, script) if script.startswith("-") else script
    if script.startswith("~"):
        as_file = path
    return replace(exec_in(how, [record.executable, as_file, *rest], console), claim=claim)


async def create(caller: Caller, arguments: Namespace, console: Console) -> int:
    path = _script_path(arguments.file, console)
    provider = Provider(caller, path, arguments.deadline.length, partial(show_event, console))
    record = await provider.provide(to_run=False, install_python=arguments.install_python)
    if arguments.json:
        console.print_json(record)
    else:
        console.print_paths([str(record.executable)])
    return COMPLETE if provider.complete else INCOMPLETE


async def prune(caller: Caller, arguments: Namespace, console: Console) -> int:
    dry_run, older_than = arguments.dry_run, getattr(arguments, "older_than", None)
    hear = partial(show_event, console)
    pruning = await cache.prune(caller, older_than, arguments.deadline, hear, dry_run=dry_run)
    remove, free = ("would remove", "would free") if dry_run else ("removed", "freed")
    disposals = pruning.disposals
    for each in disposals:
        if each.reason:
            console.say(f"left {each.path}: {each.reason}")
        elif not arguments.json:
            note = amount(each.freed) if each.action == "removed" else "its owner has gone"
            console.print_lines([f"{remove} {literal(each.path)} ({note})"])
    freed, shared = sum(each.freed for each in disposals), pruning.shared
    complete = not any(each.action in ("locked", "failed") for each in disposals)
    if arguments.json:
        summary = {"schema": 1, "complete": complete, "dry_run": dry_run, "cache": pruning.root}
        console.print_json(summary | {"freed": freed, "shared": shared, "entries": disposals})
    else:
        kept = f"; {amount(shared)} more is hard-linked from elsewhere" if shared else ""
        console.print_lines([f"{free} {amount(freed)}{kept}"])
    return COMPLETE if complete else INCOMPLETE


def _script_path(file: str, console: Console) -> str:
    if file in ("-", "/dev/stdin") or file.startswith(("/dev/fd/", "/proc/self/fd/")):
        raise CommandError(f"{file}: a script is read twice, so save it to a file first", USAGE)
    return options.absolute(file, console)


def _days(text: str) -> float:
    try:
        if 0 <= (days := float(text)) < float("inf"):
            return days
    except ValueError:
        pass
    raise ArgumentTypeError(f"must be a number of days, not {text!r}")
