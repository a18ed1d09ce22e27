"""The disk of a run: a home, workspaces, the plug-ins, and a ledger of every environment."""

import itertools
import json
import shlex
import shutil
import time
from contextlib import suppress
from pathlib import Path
from random import Random
from typing import Any

from bench.layouts import make_venv
from bench.stress import plugins
from bench.stress.checker import HOME, SHARE
from bench.stress.evidence import Life, Scan, Write

STRANGER = "stranger"
"""A project full of bait, with a setting that cannot be read and a ``.venv`` that is a link."""
RESTLESS = "restless"
"""A watcher's folder. Its workspace is replaced whole, and its settings are edited."""
COMMONS = "commons"
"""A second workspace of many callers, who share the pieces of its walk."""
WALKED = "walked"
"""How the names begin of the contexts in which the calm tries what is remembered of a walk."""

_COMMON_PROJECTS = 6
_DEEDS = (
    *("settings edited", "workspaces replaced"),
    *("venvs renamed or added", "redirects saved or removed"),
)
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
        for folder in (plugins.CACHES, "changer", "attic"):
            (root / folder).mkdir()
        self._make(COMMONS, root / COMMONS / ".venv")
        for number in range(_COMMON_PROJECTS):
            self._make(COMMONS, root / COMMONS / f"group{number % 2}/project{number}/.venv")
        self._lay_bait()
        self._searched: list[Path] = []
        make_venv(root / RESTLESS / "extra/found-by-setting")
        make_venv(root / RESTLESS / "redirected/env")
        (root / RESTLESS / "work").mkdir()

    def add_context(
        self, name: str, *, with_share: bool = False, with_commons: bool = False
    ) -> str:
        self.places[name] = (name, HOME, *[SHARE] * with_share, *[COMMONS] * with_commons)
        self._make(name, self.root / name / ".venv")  # it stays, so that `which` has an answer
        return name

    def params(self, context: str) -> dict[str, Any]:
        folder, home = self.root / context, {"HOME": str(self.root / HOME)}
        if context == STRANGER:
            variables = home | {"PATH": f"{folder}/bin"}
            return {"variables": variables, "workspaces": [str(folder)], "cwd": str(folder)}
        if context == RESTLESS:
            variables = {"HOME": str(folder / HOME), "PYROOST_CONFIG": f"{folder}/config.toml"}
            return {"variables": variables, "workspaces": [f"{folder}/work"]}
        places = self.places[context]
        path = self.root / (SHARE if SHARE in places else HOME) / "bin"
        own = {"CALLER": context} if COMMONS in places else {}  # so that only pieces are shared
        return {
            "variables": home | {"PATH": str(path)} | own,
            "workspaces": [str(self.root / place) for place in places if place != HOME],
        }

    def create(self, place: str) -> None:
        """In a workspace, it lies one, two or three levels down."""
        number = next(self._numbers)
        folders = [f"group{number % 2}", f"project{number // 3 % _COMMON_PROJECTS}"][: number % 3]
        folder = self.root.joinpath(place, *[".venvs"] if place == HOME else folders)
        self._make(place, folder / f"e{number}")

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
        if context == RESTLESS:
            folders = [self.root / RESTLESS / "work", *self._searched]
            if (folders[0] / ".venv").exists():
                folders.append(self.root / RESTLESS / "redirected")
        else:
            places = self.places[context]
            folders = [self.root / each / (".venvs" if each == HOME else "") for each in places]
        patterns = [f"{prefix}/pyvenv.cfg" for prefix in ("*", "group*/*", "group*/project*/*")]
        return frozenset(str(f.parent) for each in folders for p in patterns for f in each.glob(p))

    def break_one(self, place: str) -> None:
        """Add an environment whose Python is gone, which must not be called sound."""
        break_venv(make_venv(self.root / place / "broken"))

    def unsettle(self, dice: Random) -> str:
        """Change what the restless watcher should know, and say how."""
        folder, name = self.root / RESTLESS, f"e{next(self._numbers)}"
        work = folder / "work"
        deed = dice.choice(_DEEDS)
        _save(work / "main.py", name)  # which is no news, and must hide none
        if deed == "redirects saved or removed":
            if (work / ".venv").exists():
                (work / ".venv").unlink()
            else:
                _save(work / ".venv", str(folder / "redirected/env"))
        elif deed == "settings edited":
            self._searched = [] if self._searched else [folder / "extra"]
            paths = json.dumps(list(map(str, self._searched)))
            (folder / "config.toml").write_text(f"search_paths = {paths}\n")
        elif deed == "workspaces replaced":
            make_venv(folder / "new" / name)
            work.rename(folder / "old")
            (folder / "new").rename(work)
            shutil.rmtree(folder / "old")
        elif (present := sorted(work.glob("e*"))) and dice.random() < 0.5:
            dice.choice(present).rename(work / name)
        else:
            make_venv(work / name)
        return deed

    def add_leaver(self) -> Path:
        """A venv of the restless watcher's, which is going to be moved away."""
        return make_venv(self.root / RESTLESS / "work" / f"leaving{next(self._numbers)}")

    def move_away(self, prefix: Path) -> None:
        """To where nobody watches, and whole, so that its leaving is the only event."""
        prefix.rename(self.root / "attic" / prefix.name)

    def _lay_bait(self) -> None:
        folder, log = self.root / STRANGER, self.site / "bait"
        self.places[STRANGER] = ()
        for name in "ab":
            make_venv(folder / "envs" / name)
        (folder / "pyproject.toml").write_text("[project\n")
        for module in ("sitecustomize", "json", "setup"):
            (folder / f"{module}.py").write_text(f"print(__file__, file=open({str(log)!r}, 'a'))\n")
        for program in (folder / "bin/python3", folder / "trap/bin/python"):
            program.parent.mkdir(parents=True)
            program.write_text(f'#!/bin/sh\necho "$0" >> {shlex.quote(str(log))}\n')
            program.chmod(0o755)
        (folder / "trap/pyvenv.cfg").write_text(f"home = {folder}/bin\n")
        log.touch()

    def redirect(self, dice: Random) -> str:
        """Point the stranger's ``.venv`` at one of its environments, and return that."""
        folder = self.root / STRANGER
        target = folder / "envs" / dice.choice("ab")
        (folder / "link").symlink_to(target)
        (folder / "link").replace(folder / ".venv")
        return str(target)

    def take_bait(self) -> list[str]:
        """What has been run since the last call."""
        log = self.site / "bait"
        taken = log.read_text().splitlines()
        log.write_text("")
        return taken

    def take_writes(self) -> list[Write]:
        """A file's time may be a tick early, but is never late, so it accuses nobody falsely."""
        writes, offset = [], time.monotonic() - time.time()
        for file in (self.root / plugins.CACHES).glob(f"{plugins.Unruly.name} *[0-9]"):
            _, context, mood, began = file.name.split()
            with suppress(ValueError):  # a kill can leave a temporary file
                writes.append(Write(context, mood, float(began), file.stat().st_mtime + offset))
            file.unlink()
        return writes

    def _install_plugins(self) -> None:
        distribution = self.site / "stress_plugins-1.dist-info"
        distribution.mkdir(parents=True)
        (distribution / "entry_points.txt").write_text(_ENTRY_POINTS)
        shutil.copy(plugins.__file__, self.site / "stress_plugins.py")

    def rouse_plugins(self, seed: int) -> None:
        (self.site / plugins.SEED).write_text(str(seed))

    def calm_plugins(self) -> None:
        (self.site / plugins.SEED).unlink(missing_ok=True)

    def stuck_scans(self) -> int:
        """How many have begun so far."""
        log = self.site / plugins.STUCK
        return log.stat().st_size if log.exists() else 0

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


def break_venv(prefix: Path) -> None:
    """Make the links to its Python lead nowhere."""
    for link in list(prefix.glob("bin/python*")):
        link.unlink()
        link.symlink_to("/nowhere/python")


def _save(file: Path, text: str) -> None:
    """As an editor does, by way of a new file."""
    file.with_name("saving").write_text(text)
    file.with_name("saving").replace(file)
