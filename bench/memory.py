"""Memory and CPU, as Linux accounts for them. A megabyte here is a million bytes."""

import os
import select
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from bench import answers
from bench.commands import listing_command, running_daemon, start, time_listing
from bench.lab import NO_DEADLINE, Lab, Scene
from bench.results import OURS, Figure, Row
from bench.servers import warm_server
from pyroost.supervision.processes.tree import descendants_of

SAMPLING_INTERVAL = 0.01
_SETTLING = 7.0  # idle workers take a few seconds to go


class Peaks(NamedTuple):
    host: float
    """The kernel's high-water mark for the command's own process."""
    tree: float
    """The most that it and its workers were seen to hold together, as proportional set size."""


def peaks_of_listing(lab: Lab, finder: str, scene: Scene) -> Peaks:
    options = ("--deadline", NO_DEADLINE, "--no-daemon")
    command = listing_command(lab, finder, scene.workspaces, *options)
    peaks, printed = watch_peaks(command, lab.variables(scene.variables))
    answers.check(finder, answers.environments_in(finder, printed), scene)
    return peaks


def watch_peaks(command: list[str], variables: dict[str, str]) -> tuple[Peaks, bytes]:
    """A command's peaks, and what it printed. Watching slows it, so this is never a timed run.

    Its output goes to a pipe. A large answer fills that, which keeps the command there to
    be measured after it has encoded everything.
    """
    host, tree, printed = 0.0, 0.0, bytearray()
    with start(command, variables, subprocess.PIPE) as process:
        assert process.stdout is not None
        while True:
            readable = select.select([process.stdout], [], [], SAMPLING_INTERVAL)[0]
            host, tree = max(host, _peak(process.pid)), max(tree, _tree_pss(process.pid))
            if readable:
                if not (data := os.read(process.stdout.fileno(), 1 << 16)):
                    break
                printed += data
    return Peaks(host, tree), bytes(printed)


def host_memory(lab: Lab, row: Row) -> None:
    count = lab.options.venvs
    scene = lab.venvs(count)
    command, served = {}, {}
    for finder in lab.rivals:
        lab.say(f"watching {finder}")
        command[finder] = [peaks_of_listing(lab, finder, scene).host]
        with warm_server(lab, finder, scene) as server:
            server.time_refresh()
            served[finder] = [_peak(server.process.pid)]
    for host, samples in (("the command", command), ("the server", served)):
        what, peak = f"{count:,} venvs, peak memory of {host}, without workers", samples[OURS][0]
        row.figures.append(
            Figure(what=what, value=peak, unit="MB", limit=150, samples=samples, sample_unit="MB")
        )


def idle_daemon(lab: Lab, row: Row) -> None:
    scene, seconds = lab.zoo(), lab.options.idle
    variables = lab.variables(scene.variables)
    with running_daemon(variables) as pid:
        for _ in ("cold", "warm"):
            time_listing(lab, OURS, scene, variables)
        lab.say(f"leaving the daemon alone for {seconds:g} s")
        time.sleep(_SETTLING)
        before = _tree_ticks(pid)
        time.sleep(seconds)
        used = (_tree_ticks(pid) - before) / os.sysconf("SC_CLK_TCK")
        size, workers = _tree_pss(pid), len(list(descendants_of(pid)))
    what = f"The zoo, idle daemon and its {workers} processes"
    row.figures += [
        Figure(what=f"{what}: proportional set size", value=size, unit="MB", limit=70),
        Figure(what=f"{what}: CPU in {seconds:g} s", value=used, unit="s", limit=0),
    ]


def _peak(pid: int) -> float:
    return _megabytes(f"/proc/{pid}/status", "VmHWM:")


def _tree_pss(pid: int) -> float:
    return sum(_megabytes(f"/proc/{p}/smaps_rollup", "Pss:") for p in (pid, *descendants_of(pid)))


def _megabytes(file: str, field: str) -> float:
    with suppress(OSError):  # the process may have ended
        for line in Path(file).read_text().splitlines():
            if line.startswith(field):
                return int(line.split()[1]) * 1024 / 1e6
    return 0.0


def _tree_ticks(pid: int) -> int:
    """User and system time, with that of children which have ended."""
    stats = []
    for each in (pid, *descendants_of(pid)):
        with suppress(OSError):  # a worker may just have retired
            stats.append(Path(f"/proc/{each}/stat").read_text())
    return sum(int(ticks) for stat in stats for ticks in stat.rpartition(")")[2].split()[11:15])
