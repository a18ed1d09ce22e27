"""The command line of ``python -m bench.stress``."""

import argparse
import json
import os
import platform
import signal
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

import psutil
import trio

from bench.stress.daemon import Daemon, DaemonFailed
from bench.stress.run import Run
from bench.stress.verdict import Verdict
from bench.stress.world import World
from tests.support.hung_mount import can_mount

_MOST_CLIENTS = 500
"""The daemon takes 512 connections, and the driver needs a few."""


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m bench.stress",
        description="Stress a daemon of our own. Exits 1 unless every count of faults is zero.",
    )
    add = parser.add_argument
    add("--operations", type=_count, metavar="N", help="requests to make (10000)")
    add("--long", action="store_true", help="100000 operations in 10 rounds")
    add("--rounds", type=_count, metavar="N", help="storms, each followed by a calm (2)")
    add("--seed", type=int, default=1, metavar="N", help="decides what is done (1)")
    for option, default, meaning in (
        ("--clients", 200, "clients at once"),
        ("--rate", 200, "the most operations in a second, by all clients together"),
        ("--changes", 8, "runs of the real rm, undo or trash empty, in each round"),
        ("--patience", 10, "seconds past its deadline at which a request is unanswered"),
    ):
        add(option, type=_count, default=default, metavar="N", help=f"{meaning} ({default})")
    add("--no-mount", action="store_true", help="do without the dead mount")
    installed = Path(sysconfig.get_path("scripts"), "pyroost")
    add("--pyroost", type=Path, default=installed, metavar="PATH", help="the command under test")
    results = Path(__file__).parents[1] / "results" / "stress.json"
    add("--output", type=Path, default=results, metavar="FILE", help="bench/results/stress.json")
    options = parser.parse_args()
    options.pyroost = options.pyroost.absolute()
    options.operations = options.operations or (100_000 if options.long else 10_000)
    options.rounds = options.rounds or (10 if options.long else 2)
    if sys.platform != "linux":
        parser.error("the stress runs only on Linux")
    if options.clients > _MOST_CLIENTS:
        parser.error(f"--clients may be at most {_MOST_CLIENTS}")
    if options.rounds < 2:
        parser.error("--rounds must be at least 2, as memory is compared with the first")
    if not (options.pyroost.is_file() and os.access(options.pyroost, os.X_OK)):
        parser.error(f"{options.pyroost} is not a program")
    try:
        options.output.parent.mkdir(parents=True, exist_ok=True)
        options.output.open("a").close()
    except OSError as error:
        parser.error(f"cannot write {options.output}: {error.strerror}")
    return options


def _count(text: str) -> int:
    if text.isdecimal() and int(text) > 0:
        return int(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above zero")


def say(news: str) -> None:
    print(news, file=sys.stderr, flush=True)


async def until_signalled(run: Run, verdict: Verdict) -> None:
    """A signal must not skip the unmounting, nor the daemon's end."""
    with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM, signal.SIGHUP) as signals:
        async with trio.open_nursery() as nursery:

            async def interrupt() -> None:
                await anext(signals)
                verdict.faults["errors"].append("the run was interrupted")
                nursery.cancel_scope.cancel()

            nursery.start_soon(interrupt)
            await run.all_rounds(say)
            nursery.cancel_scope.cancel()


def stress(options: argparse.Namespace, root: Path, verdict: Verdict) -> None:
    world = World(root)
    daemon = Daemon([str(options.pyroost)], root, world.site)
    try:
        daemon.wait_until_listening()
        trio.run(until_signalled, Run(options, world, daemon, verdict), verdict)
    except* (DaemonFailed, OSError, psutil.Error) as group:
        error: BaseException = group
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        verdict.faults["errors"].append(f"the run could not go on: {error}")
    finally:
        verdict.faults["leaked_processes"] += daemon.stop()
        verdict.faults["errors"] += daemon.complaints()


def main() -> int:
    options = parse()
    verdict = Verdict(mount=can_mount() and not options.no_mount)
    if not verdict.mount:
        why = "--no-mount was given" if options.no_mount else "it needs root and /dev/fuse"
        say(f"skipping the dead mount: {why}")
    began, load = time.monotonic(), os.getloadavg()[0]
    with tempfile.TemporaryDirectory(prefix="stress-") as folder:
        stress(options, Path(folder).resolve(), verdict)
    names = ("seed", "operations", "clients", "rounds", "rate", "changes", "patience")
    results = {
        "schema": 1,
        "options": {name: getattr(options, name) for name in names},
        "machine": {"cores": os.cpu_count(), "python": platform.python_version(), "load": load},
        "seconds": round(time.monotonic() - began, 1),
        **verdict.as_json(),
    }
    options.output.write_text(json.dumps(results, indent=2) + "\n")
    print(verdict.as_text())
    return 0 if results["passed"] else 1


if __name__ == "__main__":
    sys.exit(main())
