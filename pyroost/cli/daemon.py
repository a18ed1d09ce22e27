"""``pyroost daemon``: run, start, stop or inspect the daemon."""

import logging
import math
import os
import sys
from argparse import Namespace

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
        return Exit(COMPLETE)
    if sys.platform == "win32":
        raise CommandError("this system has only `pyroost daemon run --stdio`", USAGE)
    action = {"run": _run, "start": _start, "stop": _stop, "status": _status}[arguments.action]
    try:
        action(socket_path(), arguments, console)
    except (CannotListen, Unavailable) as error:
        raise CommandError(str(error)) from None
    return Exit(COMPLETE)


def _run(path: str, arguments: Namespace, console: Console) -> None:
    async def work(runtime: Runtime) -> bool:
        os.chdir(os.sep)  # so as to keep no mount busy
        return await serve_socket(runtime, claim.listener, path, arguments.idle or math.inf)

    _allow_descriptors()
    load_commands()
    if not arguments.verbose:
        log_to_standard_error(logging.ERROR)
    with claimed(path) as claim:
        if run_with_runtime(work, lasting=True):
            command = control.run_command([*_idle_option(arguments), *["-v"] * arguments.verbose])
            claim.hand_over(command, os.environ | {"PYROOST_SOCKET": path})


def _allow_descriptors() -> None:
    """Some systems start a process with fewer than the limit on connections needs."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _DESCRIPTORS if hard == resource.RLIM_INFINITY else min(hard, _DESCRIPTORS)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def _idle_option(arguments: Namespace) -> list[str]:
    return ["--idle", str(arguments.idle)] if arguments.idle else []


def _start(path: str, arguments: Namespace, console: Console) -> None:
    pid, started = control.start(path, _idle_option(arguments))
    console.say(f"the daemon {'now' if started else 'already'} runs on {path} (pid {pid})")


def _stop(path: str, _: Namespace, console: Console) -> None:
    try:
        control.stop(path)
    except NotRunning as error:
        console.say(str(error))


def _status(path: str, arguments: Namespace, console: Console) -> None:
    status = control.status(path)
    if arguments.json:
        console.print_json(status)
    else:
        console.print_lines(list(map(literal, _describe(status))))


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
