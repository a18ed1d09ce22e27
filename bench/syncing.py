"""A ``sync`` with nothing to do, whose time should not follow the size of the environment."""

import os
import time
from functools import partial
from statistics import median

from bench.commands import PYROOST, start
from bench.lab import NO_DEADLINE, Lab
from bench.layouts import install_wheel, make_venv
from bench.results import Figure, Row, WrongAnswer

SIZES = (600, 32_000)
FILES_PER_PACKAGE = 300


def idle(lab: Lab, row: Row) -> None:
    """It is a project of requirements, in a venv that has them all."""
    samples: dict[str, list[float]] = {}

    def take(name: str, project: str, variables: dict[str, str]) -> float:
        began = time.perf_counter()
        if status := start([PYROOST, "sync", project, "--deadline", NO_DEADLINE], variables).wait():
            raise WrongAnswer(f"sync exited with {status}")
        samples.setdefault(name, []).append(time.perf_counter() - began)
        return samples[name][-1]

    runs = {}
    for files in SIZES:
        home, name = lab.new_folder(), f"{files:,} files"
        prefix = make_venv(home / "app/.venv")
        packages = [f"package{number}" for number in range(files // FILES_PER_PACKAGE)]
        for package in packages:
            install_wheel(prefix, package, FILES_PER_PACKAGE)
        (home / "app/requirements.txt").write_text("\n".join(packages))
        variables = lab.variables({"HOME": str(home), "PATH": os.defpath, "PIP_NO_INDEX": "1"})
        runs[name] = partial(take, name, str(home / "app"), variables)
    lab.interleave(runs)
    small, large = (median(times[1:]) for times in (samples[name] for name in runs))
    what = f"From {' to '.join(runs)}, the time of a `sync` with nothing to do grows"
    row.figures.append(
        Figure(what=what, value=large / small, unit="times", limit=1.3, samples=samples)
    )
