"""Managers that misbehave. A copy is installed in each run's folder, and only workers import it.

Each scan draws a mood from a seeded deck, and logs that it is running for as long as it does.
"""

import os
import random
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

FOLDER = Path(__file__).parent
SEED, DRAWS, BEATS = "seed", "draws", "beats"
"""Files beside the copy. Without a seed, every scan behaves."""
CACHES = "caches"
"""The folder, beside the copy's own, in which a hermit's scans have a file written."""
HERMIT, SICK = "hermit", "sick"
"""How the names of those contexts begin. For a sick one, the unruly plug-in always hangs."""
STUCK = "stuck"
"""A context where it hangs until it is killed, and the file that gains a byte each time."""

_PULSE = 0.02
_LONG = 4.0


def _append(name: str, data: bytes) -> int:
    with open(FOLDER / name, "ab", buffering=0) as file:
        file.write(data)
        return file.tell()


class _Scan:
    def __init__(self, manager: str, context: Any, moods: dict[str, int]) -> None:
        self.context = context
        try:
            seed = (FOLDER / SEED).read_text()
        except FileNotFoundError:
            self.mood = "good"
        else:
            dice = random.Random(f"{seed}/{_append(DRAWS, b'.')}")
            [self.mood] = dice.choices(list(moods), list(moods.values()))
        place = os.path.basename(context.workspaces[0]) if context.workspaces else "-"
        if place.startswith(SICK) and manager == Unruly.name:
            self.mood = "sick"
        if place == STUCK and manager == Unruly.name:
            self.mood = "stuck"
        self._label = f"{manager} {place} {self.mood} {time.monotonic()}"
        self.beat()
        if place.startswith(HERMIT) and manager == Unruly.name:
            context.disk.notes.write_after_commit(str(FOLDER.parent / CACHES / self._label), b"")

    def beat(self) -> None:
        _append(BEATS, f"{self._label} {time.monotonic()}\n".encode())

    def linger(self, seconds: float, *, heed: bool = False, spin: bool = False) -> None:
        end = time.monotonic() + seconds
        while (now := time.monotonic()) < end:
            if heed:
                self.context.disk.checkpoint()
            while time.monotonic() < now + _PULSE:
                if not spin:
                    time.sleep(_PULSE)
            self.beat()

    def leave_a_process(self) -> None:
        if os.fork() == 0:
            try:
                os.setsid()
                os.closerange(0, 1024)
                self.linger(_LONG)
                time.sleep(600)
            finally:
                os._exit(0)


class Unruly:
    api_version = 1
    name = "unruly"
    moods: ClassVar = {
        "good": 250,
        "slow": 8,
        "hangs": 3,
        "spins": 1,
        "breeds": 2,
        "forks": 3,
        "threads": 3,
        "prints": 3,
        "raises": 3,
        "babbles": 3,
    }

    def scan(self, context: Any) -> Iterator[object]:
        scan = _Scan(self.name, context, self.moods)
        match scan.mood:
            case "sick":
                scan.linger(600, heed=True)
            case "stuck":
                _append(STUCK, b".")
                scan.linger(600)
            case "slow":
                scan.linger(0.5, heed=True)
            case "hangs":
                scan.linger(_LONG)
            case "spins":
                scan.linger(0.5, spin=True)
            case "breeds":
                scan.leave_a_process()
                scan.linger(_LONG)
            case "forks":
                scan.leave_a_process()
            case "threads":
                threading.Thread(target=scan.linger, args=(_LONG,)).start()
            case "prints":
                os.write(1, b"Content-Length: 2\r\n\r\n{}" * 100)
            case "raises":
                raise RuntimeError("a planned fault")
            case "babbles":
                yield "not a record"
            case "exits":
                os._exit(3)
            case "orphans":
                scan.leave_a_process()
                os._exit(3)


class Crashing(Unruly):
    """Apart, since a manager that crashes four times with no success between is given up."""

    name = "crashing"
    moods: ClassVar = {"good": 98, "exits": 1, "orphans": 1}
