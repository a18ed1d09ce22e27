"""Run the chosen rows, and write JSON, a table and a plot."""

import os
import platform
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import msgspec

import pyroost
from bench import (
    agreement,
    audit,
    choosing,
    chores,
    faults,
    hindrances,
    hook,
    inventory,
    large_home,
    memory,
    options,
    removal,
    scaling,
    speed,
    table,
)
from bench.lab import Lab
from bench.results import OURS, Results, Row, Skipped, WrongAnswer
from pyroost.supervision import wire
from pyroost.supervision.processes.tree import adopt_orphans, end_own_children

ROWS: dict[str, Callable[[Lab, Row], None]] = {
    "venvs-cold": speed.venvs_cold,
    "venvs-warm": speed.venvs_warm,
    "bare-cold": partial(speed.venvs_cold, bare=True),
    "bare-warm": partial(speed.venvs_warm, bare=True),
    "zoo-warm": speed.zoo_warm,
    "zoo-daemon": speed.zoo_daemon,
    "zoo-terminal": speed.zoo_at_a_terminal,
    "zoo-cold": speed.zoo_cold,
    "zoo-agreement": agreement.zoo_agreement,
    "which": choosing.which,
    "run": choosing.run,
    "has": inventory.has,
    "long": inventory.long,
    "audit-agreement": audit.agreement,
    "audit": audit.speed,
    "audit-files": audit.files,
    "audit-scale": audit.scale,
    "removal": removal.removal,
    "trash": removal.trash,
    "hook": hook.hook,
    "memory": memory.host_memory,
    "idle": memory.idle_daemon,
    "scale-venvs": scaling.scale_venvs,
    "scale-files": scaling.scale_files,
    "scale-inventory": inventory.scale,
    "hanging": hindrances.hanging,
    "exports": hindrances.exports,
    "home-save": large_home.list_after_a_save,
    "home-watch": large_home.watch_under_saves,
    "home-slow": large_home.list_on_a_slow_disk,
    "home-has": chores.has,
    "home-doctor": chores.doctor,
    "home-packages": chores.packages,
    "home-script": chores.script,
    "home-long": chores.long,
    "home-rm": chores.removal,
    "sync": chores.sync,
    "sync-served": chores.served_sync,
    "faults": faults.faults,
}


def run_rows(lab: Lab, results: Results) -> None:
    chosen = [name for name in ROWS if name in lab.options.only]
    for number, name in enumerate(chosen, 1):
        lab.heading, row = f"[{number}/{len(chosen)}] {name}", Row(name)
        try:
            ROWS[name](lab, row)
        except Skipped as reason:
            row.skipped = str(reason)
        except WrongAnswer as fault:
            row.wrong = str(fault)
        finally:
            end_own_children(faults.KILL_TIMEOUT)
        results.rows.append(row)
        lab.say(row.wrong or row.skipped or "done")


def describe_run(peers: dict[str, str]) -> Results:
    versions = {OURS: pyroost.__version__}
    for name, program in peers.items():
        done = subprocess.run([program, "--version"], capture_output=True, text=True, timeout=60)
        versions[name] = done.stdout.strip() or "it has no --version"
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    machine = {
        "system": platform.platform(),
        "processor": f"{len(os.sched_getaffinity(0))} cores, {next(models, platform.machine())}",
        "load at the start": f"{os.getloadavg()[0]:.2f}",
        "Python": platform.python_version(),
    }
    return Results(
        started=time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        command=sys.argv[1:],
        machine=machine,
        versions=versions,
        absent=[name for name in options.PEERS if name not in peers],
    )


def write(results: Results, folder: Path) -> None:
    """Each run has files of its own, so that a short one never replaces a long one's."""
    stem = folder / results.started.replace(":", "")
    text = table.render(results)
    stem.with_suffix(".json").write_bytes(msgspec.json.format(wire.encode(results)) + b"\n")
    stem.with_suffix(".md").write_text(text, encoding="utf-8")
    print(text)
    if find_spec("matplotlib"):
        from bench.plot import draw

        draw(results, stem.with_suffix(".png"))
    else:
        print("No plot: matplotlib is absent (pip install --group bench).", file=sys.stderr)
    print(f"Written to {stem}.*", file=sys.stderr)


def main() -> int:
    chosen = options.parse(ROWS)
    if sys.platform != "linux":
        sys.exit("bench: the benchmarks read /proc, and so need Linux")
    given = {name: getattr(chosen, option) for name, option in options.PEERS.items()}
    peers = {name: program for name, program in given.items() if program}
    chosen.output.mkdir(parents=True, exist_ok=True)
    results = describe_run(peers)
    if results.absent:
        print(f"Absent peers: {', '.join(results.absent)}", file=sys.stderr)
    adopt_orphans()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="bench-") as scratch:
        try:
            run_rows(Lab(chosen, peers, Path(scratch).resolve()), results)
        except KeyboardInterrupt:
            return 130
        finally:
            write(results, chosen.output)  # whatever happens, keep the rows that finished
    return 1 if any(row.wrong for row in results.rows) else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except OSError as error:
        sys.exit(f"bench: {error}")
