"""Try to make a worker's memory of its walks lie. Exits 1 if any rule is broken.

    python -m bench.simulation.pieces

The actors' simulation has no real worker. This has a real worker's jobs, on a real scratch folder,
and no actors. Between jobs the folder changes, and each job is for one of several callers. Some are
slow, some are cut short, and some meet a call that returns only after they have ended.
"""

import argparse
import shutil
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from random import Random
from typing import Any

from pyroost.actors.jobs import Batch, Scan, Start
from pyroost.actors.worker.job import Job, Memory
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.fingerprint import FINE_TICK_NS
from pyroost.locators.disk.overlap import SLOW_CALL
from pyroost.locators.disk.pieces import MAX_PATHS, Pieces
from pyroost.locators.model.record import WORKSPACE
from tests.support.trees import conda_environment, installation, script, venv, write

RULES = ("warm equals cold", "no late piece", "bounded memory")
STEPS = 30

_NAMES = ("a", "b", "c", "a/lib", "b/lib")
_ENVIRONMENTS = (".venv", "env", ".tox/unit")
_FILES = {
    "pyproject.toml": ('[project]\nname = "p"\n', '[tool.poetry]\nname = "p"\n', "[project\n"),
    "uv.lock": ("",),
    "Pipfile": ("",),
    "tox.ini": ("[tox]\n",),
    "main.py": ("1", "2"),
    "lib/.venv": ("../env", "../../c/env"),
}
_MOODS = {"calm": 12, "slow": 3, "out of time": 2, "cancelled": 1, "stalled": 1}


class World:
    """A root with a few projects, and callers who differ in one thing at a time."""

    def __init__(self, top: Path, dice: Random) -> None:
        self._top, self._root, self._dice = top, top / "code", dice
        self._python = installation(top / "base")
        script(top / "one/uv", "")
        for name in _NAMES:
            venv(self._root / name / "env", self._python, "3.12.1", uv="0.9")
        (self._root / "c/link").symlink_to("env")
        write(self._root / "astray/.venv", "nowhere")

    def caller(self) -> Context:
        pick, root = self._dice.choice, self._root
        return Context(
            home=str(self._top / "home"),
            root=str(self._top / "root"),
            workspaces=pick([(), (), (str(root / "a"),), (str(root / "b/lib"),)]),
            roots=(str(root),),
            path=(str(self._top / pick(["one", "one", "one", "two"])),),
            variables=pick([{}, {}, {"VIRTUAL_ENV": "/x"}, {"WORKON_HOME": str(root / "b")}]),
            depth=pick([4, 4, 4, 4, 2]),
        )

    def change(self) -> str:
        pick = self._dice.choice
        deed = pick(
            [self._save, self._relink] * 2 + [self._make, self._edit, self._move, self._cut]
        )
        with suppress(OSError):  # the deed may not fit what is there
            deed(self._root / pick(_NAMES), pick)
        return deed.__name__

    def _save(self, project: Path, pick: Callable[..., Any]) -> None:
        name = pick(list(_FILES))
        write(project / "new", pick(_FILES[name])).replace(project / name)

    def _make(self, project: Path, pick: Callable[..., Any]) -> None:
        make = pick([conda_environment, lambda prefix: venv(prefix, self._python, "3.12.1")])
        make(project / pick(_ENVIRONMENTS))

    def _edit(self, project: Path, pick: Callable[..., Any]) -> None:
        config = f"home = {self._python.parent}\nversion = 3.12.1\n"
        (project / "env/pyvenv.cfg").write_text(config + pick(["uv = 1", "virtualenv = 20", ""]))
        self._python.chmod(pick([0o755, 0o755, 0o644]))

    def _relink(self, project: Path, pick: Callable[..., Any]) -> None:
        link = pick([self._root / "c/link", project / "env/bin/python"])
        link.with_name("new").symlink_to(pick([self._python, self._root / "a/env", "/nowhere"]))
        link.with_name("new").replace(link)

    def _move(self, project: Path, pick: Callable[..., Any]) -> None:
        (project / pick(_ENVIRONMENTS)).rename(self._root / pick(_NAMES) / pick(_ENVIRONMENTS))

    def _cut(self, project: Path, pick: Callable[..., Any]) -> None:
        path = project / pick([*_FILES, *_ENVIRONMENTS])
        shutil.rmtree(path) if path.is_dir() else path.unlink()


class Worker:
    """Keeps between jobs what a worker and its host do."""

    def __init__(self, pieces: Pieces | None) -> None:
        self.pieces = pieces
        self._last: dict[str, tuple[Memory | None, object]] = {}

    def walk(self, context: Context, meddle: Callable[[Job], object] = lambda job: None) -> object:
        """The records and the notices, or ``None`` if it did not get to the end."""
        records: dict[tuple[str, str], object] = {}

        def receive(batch: Batch) -> None:
            records.update({(w, r.id): r for w, found in batch.sightings.items() for r in found})

        memory, earlier = self._last.pop(repr(context), (None, None))
        start = Start(Scan(WORKSPACE, context.searched), context, in_pieces=bool(self.pieces))
        job = Job(start, memory, receive, self.pieces)
        meddle(job)
        finished = job.run()
        assert finished.how != "failed", finished.error
        if finished.how == "stopped" or finished.undecided:
            return None
        kept = {key: record for key, record in records.items() if key not in finished.withdrawn}
        answer = earlier if finished.how == "unchanged" else (kept, finished.notices)
        self._last[repr(context)] = job.memory, answer
        return answer


class Meddler:
    """Makes one of a job's calls go as its mood says."""

    def __init__(self, mood: str, moment: int) -> None:
        self._mood, self._moment = mood, moment
        self._released = threading.Event()
        self._stalled: threading.Thread | None = None

    def __call__(self, job: Job) -> None:
        calls, made = job.reader.calls, 0
        sound = calls.make

        def stall(operation: Callable[[str], object], path: str) -> object:
            self._stalled = threading.current_thread()
            job.passes.wrap_up()
            self._released.wait()
            return operation(path)

        def make(operation: Callable[[str], object], path: str) -> object:
            nonlocal made
            made += 1
            if self._mood == "slow" and made < 12:
                time.sleep(2 * SLOW_CALL)
            elif made == self._moment and self._mood == "out of time":
                job.passes.wrap_up()
            elif made == self._moment and self._mood == "cancelled":
                job.passes.cancel()
            elif made == self._moment and self._mood == "stalled":
                return sound(lambda path: stall(operation, path), path)
            return sound(operation, path)

        calls.make = make

    def release(self) -> None:
        self._released.set()
        if self._stalled:
            self._stalled.join()


def play(seed: int, number: int, tally: Counter[str]) -> Iterator[tuple[str, str]]:
    """Yield each rule that one episode breaks, with what happened."""
    dice = Random(f"{seed}/{number}")
    pieces = Pieces(limit=300 if number % 3 == 2 else MAX_PATHS)
    with tempfile.TemporaryDirectory() as scratch:
        world, warm = World(Path(scratch).resolve(), dice), Worker(pieces)
        for step in range(STEPS):
            deed = world.change() if dice.random() < 0.7 else "nothing"
            if dice.random() < 0.8:  # or what has just changed could not be remembered
                time.sleep(FINE_TICK_NS / 1e9)
            context, [mood] = world.caller(), dice.choices(list(_MOODS), list(_MOODS.values()))
            meddler, before = Meddler(mood, dice.randrange(1, 150)), dict(pieces.by_step)
            answer = warm.walk(context, meddler)
            at_the_end = dict(pieces.by_step)
            meddler.release()
            what = f"step {step}, after {deed.strip('_')}, {mood}"
            tally[f"{mood} walks"] += 1
            tally["steps remembered"] += len(before.items() & at_the_end.items())
            if pieces.by_step != at_the_end:
                yield "no late piece", what
            held = sum(len(each.fingerprint.signatures) for each in set(at_the_end.values()))
            if held > pieces.limit:
                yield "bounded memory", f"{what}: {held} paths"
            must_answer = answer is not None or mood in ("calm", "slow")
            if must_answer and answer != Worker(None).walk(context):
                yield "warm equals cold", what


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=100, help=f"of {STEPS} walks each")
    parser.add_argument("--seed", type=int, default=1)
    options, tally, counts = parser.parse_args(), Counter[str](), Counter[str]()
    for number in range(options.episodes):
        for rule, what in play(options.seed, number, tally):
            counts[rule] += 1
            print(f"episode {number}: {rule}: {what}")
    print("Done:", ", ".join(f"{count:,} {what}" for what, count in sorted(tally.items())))
    print(*(f"{rule:24}{counts[rule]:>6}" for rule in RULES), sep="\n")
    return bool(counts)


if __name__ == "__main__":
    sys.exit(main())
