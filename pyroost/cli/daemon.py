"""``pyroost daemon``: run, start, stop or inspect the daemon."""

import logging
import math
import os
import sys
from argparse import Namespace
from typing import TYPE_CHECKING

from pyroost.actors.reports import StageStatistics
from pyroost.actors.runtime import Runtime
from pyroost.cli import options
from pyroost.cli.console import COMPLETE, USAGE, CommandError, Console, Exit
from pyroost.cli.main import load_commands
from pyroost.cli.options import Parser
from pyroost.cli.process import log_to_standard_error, run_with_runtime
from pyroost.client import NotRunning, Unavailable, socket_path
from pyroost.daemon.protocol import DaemonStatus
from pyroost.daemon.server import serve_socket, serve_standard_streams
from pyroost.features.text import literal

if sys.platform != "win32":
    import resource

    from pyroost.daemon import control
    from pyroost.daemon.claim import CannotListen, claimed

_EXAMPLES = """\
examples:
  pyroost daemon start --idle 3600       in the background, until unused for an hour
  pyroost daemon status                  each actor's state, work and timings
  ssh host pyroost daemon run --stdio    serve one client on standard input and output

PYROOST_SOCKET names the socket. Other commands use the daemon whenever it runs, and
at a terminal they start it, unless PYROOST_DAEMON=0."""

_ACTIONS = {
    "run": "serve in the foreground",
    "start": "serve in the background, and return once it answers",
    "stop": "end the daemon and all its work",
    "status": "show its state; exits 1 if none runs",
}
_DESCRIPTORS = 4096


def declare_daemon(parser: Parser) -> None:
    parser.epilog = _EXAMPLES
    parser.runs(None, daemon)  # it asks on behalf of no caller
    subparsers = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
    actions = {
        name: subparsers.add_parser(name, help=summary, description=summary, epilog=_EXAMPLES)
        for name, summary in _ACTIONS.items()
    }
    transport = actions["run"].add_mutually_exclusive_group()
    transport.add_argument("--stdio", action="store_true", help="use standard input and output")
    for container in (transport, actions["start"]):
        container.add_argument(
            "--idle",
            type=options.seconds,
            metavar="SECONDS",
            help="exit after this long with no client (default: never)",
        )
    options.add_json(actions["status"])
    for action in actions.values():
        options.add_verbose(action)


def daemon(arguments: Namespace, console: Console) -> Exit:
    if arguments.action == "run" and arguments.stdio:
        run_with_runtime(serve_standard_streams, lasting=True)
    elif sys.platform != "win32":
        _act_on_socket(arguments, console)
    else:
        raise CommandError("this system has only `pyroost daemon run --stdio`", USAGE)
    return Exit(COMPLETE)


def _describe(status: DaemonStatus) -> list[str]:
    work = [f"{each.method} ({each.elapsed:.1f} s)" for each in status.requests]
    facts = {
        "daemon": f"{status.version}, pid {status.pid}, up {status.uptime:.0f} s",
        "socket": status.socket,
        "connections": status.connections,
        "contexts": status.contexts,
        "answered": status.answered,
        "in flight": ", ".join(work) or "nothing",
        "stuck paths": ", ".join(status.dead_paths) or "none",
    }
    lines = [f"{name:12} {value}" for name, value in facts.items()]
    if status.managers:
        width = max(len(each.name) for each in status.managers)
        row = f"{{:{width}}}  {{:10}}  {{:>8}}  {{:>7}}  {{:>6}}  {{}}".format
        lines += ["", row("actor", "state", "restarts", "running", "queued", "stages (mean)")]
        for each in status.managers:
            counts = (each.name, each.state, each.restarts, each.running, each.queued)
            lines.append(row(*counts, ", ".join(map(_stage, each.stages)) or "-"))
            if each.last_crash:
                lines.append(f"  last crash: {each.last_crash}")
    return lines


def _stage(stage: StageStatistics) -> str:
    mean = 1000 * stage.total_seconds / stage.count
    return f"{stage.stage} {stage.outcome} x{stage.count} {mean:.1f} ms"


assert sys.platform != "win32" or not TYPE_CHECKING  # there, the rest is never called


def _act_on_socket(arguments: Namespace, console: Console) -> None:
    path = socket_path()
    idle = ["--idle", str(arguments.idle)] if getattr(arguments, "idle", None) else []
    try:
        match arguments.action:
            case "run":
                _run(path, arguments, idle)
            case "start":
                pid, started = control.start(path, idle)
                when = "now" if started else "already"
                console.say(f"the daemon {when} runs on {path} (pid {pid})")
            case "stop":
                try:
                    control.stop(path)
                except NotRunning as error:
                    console.say(str(error))
            case "status" if arguments.json:
                console.print_json(control.status(path))
            case "status":
                console.print_lines(map(literal, _describe(control.status(path))))
    except (CannotListen, Unavailable) as error:
        raise CommandError(str(error)) from None


def _run(path: str, arguments: Namespace, idle: list[str]) -> None:
    """Serve in this process, which becomes the new daemon after an upgrade."""

    async def work(runtime: Runtime) -> bool:
        os.chdir(os.sep)  # so as to keep no mount busy
        return await serve_socket(runtime, claim.listener, path, arguments.idle or math.inf)

    _allow_descriptors()
    load_commands()
    if not arguments.verbose:
        log_to_standard_error(logging.ERROR)
    with claimed(path) as claim:
        if run_with_runtime(work, lasting=True):
            command = control.run_command([*idle, *["-v"] * arguments.verbose])
            claim.hand_over(command, os.environ | {"PYROOST_SOCKET": path})


def _allow_descriptors() -> None:
    """Some systems start a process with fewer than the limit on connections needs."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _DESCRIPTORS if hard == resource.RLIM_INFINITY else min(hard, _DESCRIPTORS)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
