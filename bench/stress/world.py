"""The disk of a run: a home, workspaces, the plug-ins, and a ledger of every environment."""

import itertools
import shutil
import time
from pathlib import Path
from typing import Any

from bench.layouts import make_venv
from bench.stress import plugins
from bench.stress.checker import HOME
from bench.stress.evidence import Life, Scan

SHARE = "share"
"""The workspace over which the dead mount comes and goes."""

_ENTRY_POINTS = """\
[pyroost.managers]
unruly = stress_plugins:Unruly
crashing = stress_plugins:Crashing
"""


class World:
    """A context is named after its first workspace. ``places`` holds all that it can see."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.site = root / "site"
        self.places: dict[str, tuple[str, ...]] = {}
        self.lives: dict[str, Life] = {}
        self._numbers = itertools.count()
        self._install_plugins()
        (root / SHARE / "bin").mkdir(parents=True)
        for place in (HOME, SHARE):
            self.create(place)

    def add_context(self, name: str, *, with_share: bool = False) -> str:
        self.places[name] = (name, HOME, SHARE) if with_share else (name, HOME)
        self._make(name, self.root / name / ".venv")  # it stays, so that `which` has an answer
        return name

    def params(self, context: str) -> dict[str, Any]:
        places = self.places[context]
        path = self.root / (SHARE if SHARE in places else HOME) / "bin"
        return {
            "variables": {"HOME": str(self.root / HOME), "PATH": str(path)},
            "workspaces": [str(self.root / place) for place in places if place != HOME],
        }

    def create(self, place: str) -> None:
        name = f"e{next(self._numbers)}"
        self._make(place, self.root / place / (f".venvs/{name}" if place == HOME else name))

    def _make(self, place: str, prefix: Path) -> None:
        life = self.lives[str(prefix)] = Life(place, time.monotonic())
        make_venv(prefix)
        life.made = time.monotonic()

    def living(self, place: str) -> list[str]:
        lives = self.lives.items()
        return [p for p, life in lives if life.place == place and life.doomed == float("inf")]

    def delete(self, prefix: str) -> None:
        self.lives[prefix].doomed = time.monotonic()
        shutil.rmtree(prefix)
        self.lives[prefix].gone = time.monotonic()

    def forget_the_dead(self) -> None:
        self.lives = {p: life for p, life in self.lives.items() if life.gone == float("inf")}

    def truth(self, context: str) -> frozenset[str]:
        """Read from the disk, and not from the ledger. Never call it while the mount is dead."""
        folders = (self.root / p / (".venvs" if p == HOME else "") for p in self.places[context])
        return frozenset(str(f.parent) for each in folders for f in each.glob("*/pyvenv.cfg"))

    def _install_plugins(self) -> None:
        distribution = self.site / "stress_plugins-1.dist-info"
        distribution.mkdir(parents=True)
        (distribution / "entry_points.txt").write_text(_ENTRY_POINTS)
        shutil.copy(plugins.__file__, self.site / "stress_plugins.py")

    def rouse_plugins(self, seed: int) -> None:
        (self.site / plugins.SEED).write_text(str(seed))

    def calm_plugins(self) -> None:
        (self.site / plugins.SEED).unlink(missing_ok=True)

    def take_scans(self) -> list[Scan]:
        """The plug-ins' scans since the last call."""
        log = self.site / plugins.BEATS
        log.touch()
        last_seen: dict[tuple[str, str, str, float], float] = {}
        for line in log.rename(log.with_suffix(".read")).read_text().split("\n")[:-1]:
            if len(words := line.split()) == 5:  # a kill can cut a line short
                key = (words[0], words[1], words[2], float(words[3]))
                last_seen[key] = max(last_seen.get(key, 0.0), float(words[4]))
        return [Scan(*key, seen) for key, seen in last_seen.items()]
