"""``pyroost script``. The daemon may say that a script is ready, but builds and deletes nothing."""

import argparse
import os
import sys
import time

from pyroost.cli import options
from pyroost.cli.asking import NO_ANSWER, caller_params, through_daemon
from pyroost.cli.output import (
    COMPLETE,
    INCOMPLETE,
    USAGE,
    CommandError,
    print_json,
    print_lines,
    print_paths,
)
from pyroost.features import requests as _arguments
from pyroost.features.text import complain, literal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Awaitable, Callable
    from typing import TypeVar

    from pyroost.actors.caller import Caller
    from pyroost.actors.change.messages import Event
    from pyroost.daemon.client import Client
    from pyroost.features.run.activation import Activation
    from pyroost.features.scripts.cache import Pruning
    from pyroost.features.scripts.run import Readiness
    from pyroost.locators.model.record import Environment
    from pyroost.supervision.deadlines import Deadline

    T = TypeVar("T")

EXAMPLES = """\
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


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION", title="actions", required=True)
    for name, summary in _ACTIONS.items():
        action = actions.add_parser(name, help=summary, description=summary + ".", epilog=EXAMPLES)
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


def run(arguments: argparse.Namespace) -> int:
    return {"run": _run, "create": _create}.get(arguments.action, _prune)(arguments)


def _run(arguments: argparse.Namespace) -> int:
    words = arguments.words[1:] if arguments.words[:1] == ["--"] else arguments.words
    if not words:
        raise CommandError("name a script, as in `pyroost script run report.py`", USAGE)
    script, *rest = words
    path = _script_path(script)

    async def work(caller: "Caller", deadline: "Deadline") -> "tuple[Activation, list[str]]":
        from pyroost.features.run.activation import activation
        from pyroost.features.scripts.run import Provider, starter_command

        provider = Provider(caller, path, deadline.length, _show_event)
        record = await provider.provide(to_run=True, install_python=arguments.install_python)
        deadline = caller.deadline_after(deadline.length)
        starter = await starter_command(caller, path, record, deadline, retry=sys.argv[1:])
        return await activation(caller, record, deadline, os.environ), starter

    ready = _ready_already(path, arguments)
    activation, starter = (ready, []) if ready else _work_alone(work, arguments)
    assert activation.environment.executable
    for warning in activation.warnings:
        complain(f"warning: {warning}")

    from pyroost.cli.run import run_in

    as_file = os.path.join(os.curdir, script) if script.startswith("-") else script
    if script.startswith("~"):
        as_file = path
    return run_in(activation, [*starter, activation.environment.executable, as_file, *rest])


def _create(arguments: argparse.Namespace) -> int:
    path = _script_path(arguments.file)

    async def work(caller: "Caller", deadline: "Deadline") -> "tuple[Environment, bool]":
        from pyroost.features.scripts.run import Provider

        provider = Provider(caller, path, deadline.length, _show_event)
        record = await provider.provide(to_run=False, install_python=arguments.install_python)
        return record, provider.complete

    environment, complete = _work_alone(work, arguments)
    if arguments.json:
        print_json(environment)
    else:
        print_paths([str(environment.executable)])
    return COMPLETE if complete else INCOMPLETE


def _script_path(file: str) -> str:
    if file in ("-", "/dev/stdin") or file.startswith(("/dev/fd/", "/proc/self/fd/")):
        raise CommandError(f"{file}: a script is read twice, so save it to a file first", USAGE)
    try:
        return _arguments.absolute_path(file)
    except ValueError as error:
        raise CommandError(str(error), USAGE) from None


def _ready_already(script: str, arguments: argparse.Namespace) -> "Activation | None":
    """The daemon's word for it. The time that this takes comes off the deadline."""
    began = time.monotonic()

    def ask_daemon(client: "Client") -> "Activation | None":
        from pyroost.daemon.client import ErrorReply
        from pyroost.features.scripts.starter import claim

        timeout = arguments.deadline / 2  # the rest is for working alone
        params = caller_params(arguments) | {"script": script, "deadline": timeout}
        try:
            readiness: Readiness = client.call("script/readiness", params, within=timeout)
        except ErrorReply:  # working alone will say why
            return None
        activation = readiness.activation
        if activation and readiness.code == "cached":
            prefix = str(activation.environment.prefix)
            return (
                activation if claim(os.path.join(prefix, ".meta.json"), prefix + ".lock") else None
            )
        return activation

    activation = through_daemon(ask_daemon, arguments)
    arguments.deadline = max(arguments.deadline - (time.monotonic() - began), 0.001)
    return None if activation is NO_ANSWER else activation


def _work_alone(
    work: "Callable[[Caller, Deadline], Awaitable[T]]", arguments: argparse.Namespace
) -> "T":
    from pyroost.actors.early_start import ENOUGH_FOR_A_LISTING
    from pyroost.cli.local import run_tidily

    return run_tidily(work, caller_params(arguments), spares=ENOUGH_FOR_A_LISTING)


def _show_event(event: "Event") -> None:
    from pyroost.cli.changing import show_event  # a warm run has none to show

    show_event(event)


def _prune(arguments: argparse.Namespace) -> int:
    dry_run, older_than = arguments.dry_run, getattr(arguments, "older_than", None)

    async def work(caller: "Caller", deadline: "Deadline") -> "Pruning":
        from pyroost.features.scripts.cache import prune

        return await prune(caller, older_than, deadline, _show_event, dry_run=dry_run)

    from pyroost.cli.local import run_as_caller

    pruning = run_as_caller(work, caller_params(arguments))

    from rich.filesize import decimal

    remove, free = ("would remove", "would free") if dry_run else ("removed", "freed")
    disposals = pruning.disposals
    for each in disposals:
        if each.reason:
            complain(f"left {each.path}: {each.reason}")
        elif not arguments.json:
            note = decimal(each.freed) if each.action == "removed" else "its owner has gone"
            print_lines([f"{remove} {literal(each.path)} ({note})"])
    freed, shared = sum(each.freed for each in disposals), pruning.shared
    complete = not any(each.action in ("locked", "failed") for each in disposals)
    if arguments.json:
        summary = {"schema": 1, "complete": complete, "dry_run": dry_run, "cache": pruning.root}
        print_json(summary | {"freed": freed, "shared": shared, "entries": disposals})
    else:
        kept = f"; {decimal(shared)} more is hard-linked from elsewhere" if shared else ""
        print_lines([f"{free} {decimal(freed)}{kept}"])
    return COMPLETE if complete else INCOMPLETE


def _days(text: str) -> float:
    try:
        if 0 <= (days := float(text)) < float("inf"):
            return days
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"must be a number of days, not {text!r}")
