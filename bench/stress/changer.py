"""Remove environments, undo that and empty the trash, cutting the real commands short.

This is a process of its own, so that all which a killed command leaves becomes its child and
can be waited for. It prints one ``Trial`` to a line, and judges nothing.
"""

import ctypes
import json
import os
import shutil
import signal
import stat
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import product
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import psutil

from bench.layouts import install_wheel, make_venv
from bench.stress.daemon import SET_CHILD_SUBREAPER
from bench.stress.evidence import ALTERED, COURSES, EMPTIED, IN_PLACE, IN_TRASH, Trial

_DEEDS = ("interrupted", "command killed", "child killed", "all killed")
_MOMENTS = ("start", "journal", "move", "commit")
_BLOWS = {f"{deed} at {moment}": (deed, moment) for deed, moment in product(_DEEDS, _MOMENTS)}
_FIRST = (
    *(("rm", "undisturbed"), ("rm", "child killed at start"), ("rm --now", "twice at once")),
    *(("undo", "child killed at commit"), ("trash empty", "child killed at commit")),
    ("rm", "all killed at journal"),
)
_REST = [t for t in product(COURSES, ("undisturbed", "twice at once", *_BLOWS)) if t not in _FIRST]
TRIALS = (*_FIRST, *Random(0).sample(_REST, len(_REST)))
"""Each command with each fate. A run takes them in turn, so even a short one has every command."""
PACKAGE = "keepsake"
_MODULES = 100
"""So that emptying takes long enough to be cut short."""
_TRASHES = 4
"""Each trial's trash lies in the workspace for this many trials, to tempt the listings."""


class _Entry(NamedTuple):
    mode: int
    modified: int | None
    """``None`` for a folder."""
    holds: bytes | Path | None


class Changer:
    """One trial. Its environment holds a file and a patch that nothing could rebuild."""

    def __init__(self, program: str, home: Path, workspace: Path, number: int) -> None:
        self._program = program
        self._home = home
        self._workspace = workspace
        self._number = number
        self._command, self._fate = TRIALS[number % len(TRIALS)]
        self._start, self._goal = COURSES[self._command]
        self._prefix = workspace / f"{self._command} {self._fate} {number}".replace(" ", "-")
        self._state = workspace / f"state{number}"

    def trial(self) -> Trial:
        command, fate, prefix = self._command, self._fate, self._prefix
        shutil.rmtree(self._workspace / f"state{self._number - _TRASHES}", ignore_errors=True)
        begun = time.monotonic()
        own = _make_environment(prefix)
        before, made = _contents(prefix), time.monotonic()
        if self._start == IN_TRASH:
            _statuses(self._run("rm", prefix))
        runs = [self._run(command, prefix) for _ in range(2 if fate == "twice at once" else 1)]
        due = self._strike(runs[0], *_BLOWS[fate]) if fate in _BLOWS else self._goal
        statuses = [status for run in runs for status in _statuses(run)]
        if fate.startswith("all killed"):  # only then may the journal wait for the next change
            _wait_for_orphans()
            _statuses(self._run("rm", make_venv(self._home / f"next{self._number}")))
        _wait_for_orphans()

        state, after = self._find(before, own)
        lost = [str(p) for p in own if p not in after or after[p].holds != before[p].holds]
        receipts = sum(_saves(each, prefix) for each in self._state.glob("receipts/*.json"))
        remains = self._remains()
        for path in (prefix, *remains):
            shutil.rmtree(path, ignore_errors=True)
        life = (begun, made, made, time.monotonic())
        return Trial(
            command, fate, str(prefix), life, statuses, state, due, receipts, len(remains), lost
        )

    def _run(self, command: str, prefix: Path) -> "subprocess.Popen[bytes]":
        words = [self._program, *command.split(), "--yes", "--json", "--deadline", "100"]
        return subprocess.Popen(
            words if command == "undo" else [*words, str(prefix)],
            env={"HOME": self._home, "PATH": self._home, "PYROOST_STATE_DIR": self._state},
            cwd=self._home,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )

    def _items(self) -> list[dict[str, Any]]:
        return [json.loads(each.read_bytes()) for each in self._state.glob("trash-v1/[0-9]*.json")]

    def _find(self, before: dict[Path, _Entry], own: list[Path]) -> tuple[str, dict[Path, _Entry]]:
        """The environment's state, and its contents, wherever they lie."""
        prefix = str(self._prefix)
        items = [item for item in self._items() if item["prefix"] == prefix]
        if self._prefix.exists():
            after = _contents(self._prefix)
            return "in two places" if items else IN_PLACE if after == before else ALTERED, after
        if len(items) != 1:
            return f"in the trash {len(items)} times", {}
        [kept] = [each["kept"] for each in items[0]["paths"] if each["path"] == prefix]
        after = _contents(Path(kept))
        if not items[0]["emptied"]:
            return IN_TRASH if after == before else "altered in the trash", after
        is_half = any(path.match("module*.py") and path not in own for path in after)
        return "half emptied" if is_half else EMPTIED, after

    def _remains(self) -> list[Path]:
        known = {Path(folder) for item in self._items() for folder in item["folders"]}
        aside = {*self._workspace.glob(".pyroost-*"), *self._state.glob("trash-v1/.pyroost-*")}
        return [*(aside - known), *self._state.glob("journal/*.*")]

    def _strike(self, command: "subprocess.Popen[bytes]", deed: str, moment: str) -> str | None:
        """Return how the environment must end up, if the moment of the blow decides that."""

        def wait_for(condition: Callable[[], object], pause: float) -> bool:
            while command.poll() is None and not condition():
                time.sleep(pause)
            return command.poll() is None

        def has_journal(suffix: str) -> bool:
            return any(self._state.glob(f"journal/*{suffix}"))

        def has_moved() -> bool:
            """Emptying renames nothing, and begins by marking the item."""
            if self._command == "trash empty":
                return any(item["emptied"] for item in self._items())
            return self._prefix.exists() == (self._goal == IN_PLACE)

        def is_committed() -> bool:
            return has_journal(".committed") or (has_moved() and not has_journal(".begun"))

        if not wait_for(lambda: _applying_child(command.pid), 0.01):
            return None
        child = _applying_child(command.pid)
        moments = {
            "start": lambda: True,
            "journal": lambda: has_journal(".begun") or has_moved(),
            "move": has_moved,
            "commit": is_committed,
        }
        if not (child and wait_for(moments[moment], 0.0003) and _freeze(child)):
            return None
        due = self._goal if is_committed() else self._start
        if deed != "child killed":
            command.send_signal(signal.SIGINT if deed == "interrupted" else signal.SIGKILL)
        is_spared = deed in ("interrupted", "command killed")
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGCONT if is_spared else signal.SIGKILL)
        return None if is_spared else due


def _make_environment(prefix: Path) -> list[Path]:
    """Returns the user's own files, relative to the prefix."""
    package = install_wheel(make_venv(prefix), PACKAGE, _MODULES)
    own = [prefix / "thesis.txt", package / "part0/module0.py"]
    for path in own:
        path.write_text("the only copy\n")
        path.chmod(0o640)
    return [path.relative_to(prefix) for path in own]


def _contents(tree: Path) -> dict[Path, _Entry]:
    paths = (Path(top, name) for top, folders, files in os.walk(tree) for name in folders + files)
    return {
        path.relative_to(tree): _entry(path) for path in (tree, *paths) if os.path.lexists(path)
    }


def _entry(path: Path) -> _Entry:
    status = path.lstat()
    if stat.S_ISDIR(status.st_mode):
        return _Entry(status.st_mode, None, None)
    holds = path.readlink() if path.is_symlink() else path.read_bytes()
    return _Entry(status.st_mode, status.st_mtime_ns, holds)


def _saves(receipt: Path, prefix: Path) -> bool:
    fields = json.loads(receipt.read_bytes())
    packages = [(each["name"], each["version"]) for each in fields["packages"]]
    return fields["prefix"] == str(prefix) and (PACKAGE, "1") in packages


def _statuses(command: "subprocess.Popen[bytes]") -> list[str]:
    output, _ = command.communicate()
    with suppress(ValueError):  # it was killed, or found nothing to change
        return [change["status"] for change in json.loads(output)["changes"]]
    return []


def _applying_child(command: int) -> psutil.Process | None:
    """Found through the command's own threads, since a look at every process takes too long."""
    with suppress(OSError, psutil.Error):
        for children in Path(f"/proc/{command}/task").glob("*/children"):
            for pid in children.read_text().split():
                if b"change.child" in Path(f"/proc/{pid}/cmdline").read_bytes():
                    return psutil.Process(int(pid))
    return None


def _freeze(child: psutil.Process) -> bool:
    """Stop the child's group, so that the disk shows exactly how far it has come."""
    with suppress(ProcessLookupError, psutil.NoSuchProcess):
        if not child.is_running():
            return False
        os.killpg(child.pid, signal.SIGSTOP)
        for process in (child, *child.children()):
            with suppress(psutil.NoSuchProcess):
                while process.status() not in (psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE):
                    time.sleep(0.001)
        return True
    return False


def _wait_for_orphans() -> None:
    with suppress(ChildProcessError):
        while True:
            os.wait()


def main() -> None:
    program, home, workspace, first, count = sys.argv[1:]
    ctypes.CDLL(None).prctl(SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # or commands might inherit "ignore"
    for number in range(int(first), int(first) + int(count)):
        changer = Changer(program, Path(home), Path(workspace), number)
        print(json.dumps(changer.trial()), flush=True)


if __name__ == "__main__":
    main()
