"""``pyroost daemon``: run, start, stop or inspect the daemon."""

import argparse
import logging
import math
import os
import sys

from pyroost.actors.reports import StageStatistics
from pyroost.actors.runtime import Runtime
from pyroost.cli import options
from pyroost.cli.local import run_with_runtime
from pyroost.cli.output import COMPLETE, USAGE, CommandError, print_json, print_lines
from pyroost.cli.verbose import log_to_standard_error
from pyroost.client import NotRunning, Unavailable, socket_path
from pyroost.daemon.protocol import DaemonStatus
from pyroost.daemon.server import serve_socket, serve_standard_streams
from pyroost.features.text import complain, literal

if sys.platform != "win32":
    import resource

    from pyroost.daemon import control
    from pyroost.daemon.claim import CannotListen, claimed

EXAMPLES = """\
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


def add_arguments(parser: argparse.ArgumentParser) -> None:
    subparsers = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
    actions = {
        name: subparsers.add_parser(name, help=summary, description=summary, epilog=EXAMPLES)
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


def run(arguments: argparse.Namespace) -> int:
    if arguments.action == "run" and arguments.stdio:
        run_with_runtime(serve_standard_streams, lasting=True)
        return COMPLETE
    if sys.platform == "win32":
        raise CommandError("this system has only `pyroost daemon run --stdio`", USAGE)
    action = {"run": _run, "start": _start, "stop": _stop, "status": _status}[arguments.action]
    try:
        action(socket_path(), arguments)
    except (CannotListen, Unavailable) as error:
        raise CommandError(str(error)) from None
    return COMPLETE


def _run(path: str, arguments: argparse.Namespace) -> None:
    async def work(runtime: Runtime) -> bool:
        os.chdir(os.sep)  # so as to keep no mount busy
        return await serve_socket(runtime, claim.listener, path, arguments.idle or math.inf)

    _allow_descriptors()
    if not arguments.verbose:
        log_to_standard_error()
        logging.getLogger("pyroost").setLevel(logging.ERROR)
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


def _idle_option(arguments: argparse.Namespace) -> list[str]:
    return ["--idle", str(arguments.idle)] if arguments.idle else []


def _start(path: str, arguments: argparse.Namespace) -> None:
    pid, started = control.start(path, _idle_option(arguments))
    complain(f"the daemon {'now' if started else 'already'} runs on {path} (pid {pid})")


def _stop(path: str, _: argparse.Namespace) -> None:
    try:
        control.stop(path)
    except NotRunning as error:
        complain(str(error))


def _status(path: str, arguments: argparse.Namespace) -> None:
    status = control.status(path)
    if arguments.json:
        print_json(status)
    else:
        print_lines(list(map(literal, _describe(status))))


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
