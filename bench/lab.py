"""What every row works with: the options, the peers, scratch space and the stopwatch."""

import json
import sys
import sysconfig
import tempfile
from argparse import Namespace
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from bench import layouts
from bench.results import DIRENV, KILLPY, MISE, OURS, PET, Skipped

SCRIPTS = Path(sysconfig.get_path("scripts"))
NO_DEADLINE = "3600"
"""A deadline would shorten a slow run, and so flatter it."""


class Scene(NamedTuple):
    """A machine as the finders see it, and the environments that they must find there."""

    variables: dict[str, str]
    workspaces: list[str]
    prefixes: frozenset[str]
    found_by_pet: bool
    """Whether PET must find them all as well."""


class Lab:
    def __init__(self, options: Namespace, peers: dict[str, str], scratch: Path) -> None:
        self.options = options
        self.peers = peers
        self.rivals = (OURS, PET) if PET in peers else (OURS,)
        """The finders that do the whole job."""
        self.listers = (OURS, *(name for name in peers if name not in (KILLPY, DIRENV, MISE)))
        """Those that can list interpreters."""
        self.heading = ""
        self._scratch = scratch
        self.layouts: Path = options.layouts or scratch

    def say(self, news: str) -> None:
        ending = "\x1b[K\r" if sys.stderr.isatty() else "\n"
        print(f"{self.heading}: {news}", end=ending, file=sys.stderr, flush=True)

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._scratch))

    def variables(self, scene: Mapping[str, str]) -> dict[str, str]:
        """The scene's variables, with an empty directory and cache, and an unused socket."""
        folder = self.new_folder()
        return {
            "LANG": "C.UTF-8",
            **scene,
            "PWD": str(self.new_folder()),
            "PYROOST_CACHE_DIR": str(folder / "cache"),
            "PYROOST_SOCKET": str(folder / "s"),
            "PYROOST_PET_DEADLINE": NO_DEADLINE,
            "UV_CACHE_DIR": str(folder / "uv"),
            "UV_OFFLINE": "1",
            "PYTHONDONTWRITEBYTECODE": "1",  # the peers run the zoo's tools and interpreters
        }

    def venvs(self, count: int, *, bare: bool = False) -> Scene:
        home = self.layouts / f"{'bare' if bare else 'venvs'}-{count}"
        prefixes = layouts.many_venvs(home, count, self.say, bare=bare)
        return Scene(_bare_variables(home), [], prefixes, found_by_pet=True)

    def workspace(self, files: int) -> Scene:
        folder = self.layouts / f"files-{files}"
        prefixes = layouts.large_workspace(folder, files, self.say)
        return Scene(
            _bare_variables(self.new_folder()), [str(folder)], prefixes, found_by_pet=False
        )

    def projects(self, count: int, packages: int) -> Scene:
        folder = self.layouts / f"projects-{count}-{packages}"
        prefixes = layouts.projects_with_packages(folder, count, packages, self.say)
        variables = _bare_variables(self.new_folder())
        return Scene(variables, [str(folder)], prefixes, found_by_pet=False)

    def zoo(self) -> Scene:
        if self.options.zoo is None:
            raise Skipped("no zoo was given (--zoo)")
        truth: dict[str, Any] = json.loads((self.options.zoo / "truth.json").read_bytes())
        prefixes = frozenset(each["prefix"] for each in truth["environments"])
        return Scene(truth["env"], truth["workspaces"], prefixes, found_by_pet=False)

    def interleave(self, runners: Mapping[str, Callable[[], float]]) -> dict[str, list[float]]:
        """Each runner checks an answer and returns its time. The first round is not counted.

        They take turns, and the order reverses each round, so that load falls on all alike.
        """
        samples: dict[str, list[float]] = {name: [] for name in runners}
        for number in range(self.options.runs + 1):
            self.say(f"run {number} of {self.options.runs}" if number else "checking the answers")
            for name in reversed(list(runners)) if number % 2 else runners:
                samples[name].append(runners[name]())
        return {name: times[1:] for name, times in samples.items()}


def _bare_variables(home: Path) -> dict[str, str]:
    return {"HOME": str(home), "PATH": "/usr/bin:/bin"}
