"""A home as large as a busy person's, and the rows that time discovery in it."""

import json
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

from bench import answers, layouts
from bench.commands import PYROOST, running_daemon, start, time_listing
from bench.lab import Lab, Scene
from bench.results import OURS, PET, Figure, Row, Skipped, WrongAnswer, share_of_pet
from bench.slow_mount import slow_mount
from bench.watching import processor_seconds
from tests.support.hung_mount import can_mount
from tests.support.trees import conda_environment, installation, script, write

PACKAGES = 40
BIG_FILES = 32_000
CONDA_RECORDS = 300
PATH_FOLDERS = 45
DELAY = 0.001
SAVE_INTERVAL = 0.5

_SOURCES = {
    **dict.fromkeys(("scripts", "tests", "tests/unit", "tests/integration", "src/app"), "py"),
    **{f"src/app/part{number}": "py" for number in range(8)},
    **{f"data/set{number}": "csv" for number in range(4)},
    **dict.fromkeys(("docs", "docs/guide"), "md"),
}
_FILES_PER_FOLDER = 35


class Home(NamedTuple):
    """Its settings name ``root``, which holds the projects. The ``big`` ones are among those."""

    folder: Path
    root: Path
    projects: list[Path]
    big: list[Path]
    scene: Scene


def large_home(lab: Lab, name: str = "home") -> Home:
    """Make it, unless ``--layouts`` holds it from an earlier run."""
    count = lab.options.home_projects
    folder = lab.layouts / f"{name}-{count}"
    projects = [folder / f"code/project-{number:03}" for number in range(count)]
    big = projects[len(projects) - count // 100 :]
    condas = [folder / f"miniforge3/envs/conda-{number:02}" for number in range(count // 6)]
    pyenvs = [folder / f".pyenv/versions/3.{8 + n % 6}.{n}" for n in range(count // 10)]
    on_path = [folder / f"opt/tool{number}/bin" for number in range(PATH_FOLDERS - 2)]
    if layouts.begin(folder):
        for number, project in enumerate(projects):
            if number % 50 == 0:
                lab.say(f"making the large home: {number} of {count} projects")
            _make_project(project, number, folder / ".cache/packages", big=project in big)
        _make_conda(folder / "miniforge3", is_root=True)
        for prefix in condas:
            _make_conda(prefix)
        write(folder / ".conda/environments.txt", "".join(f"{each}\n" for each in condas))
        for prefix in pyenvs:
            installation(prefix, prefix.name)
        for number, programs in enumerate(on_path):
            script(programs / f"tool{number}", "")
        write(folder / ".config/pyroost/config.toml", 'roots = ["~/code"]\n')
        layouts.finish(folder, count * PACKAGES)
    path = os.pathsep.join([*map(str, on_path), "/usr/bin", "/bin"])
    prefixes = frozenset(map(str, [*(each / ".venv" for each in projects), *condas, *pyenvs]))
    scene = Scene({"HOME": str(folder), "PATH": path}, [], prefixes, found_by_pet=False)
    return Home(folder, folder / "code", projects, big, scene)


def _make_project(project: Path, number: int, cache: Path, *, big: bool) -> None:
    prefix = layouts.make_venv(project / ".venv")
    with (prefix / "pyvenv.cfg").open("a") as config:
        config.write("uv = 0.9.0\n")
    layouts.add_packages(prefix, PACKAGES, cache, old=number % layouts.ONE_IN == 0)
    if big:
        layouts.install_wheel(prefix, "big", BIG_FILES)
    write(project / "pyproject.toml", f'[project]\nname = "{project.name}"\nversion = "1"\n')
    write(project / "uv.lock", "version = 1\n")
    write(project / ".git/HEAD", "ref: refs/heads/main\n")
    model = write(project / "README.md", "value = 1\n")
    for place, suffix in _SOURCES.items():
        (project / place).mkdir(parents=True, exist_ok=True)
        for index in range(_FILES_PER_FOLDER):
            os.link(model, f"{project}/{place}/file{index}.{suffix}")


def _make_conda(prefix: Path, *, is_root: bool = False) -> None:
    """With the history and the records that PET expects, or it would read every record."""
    conda_environment(prefix)
    packages = [("python", "3.12.1", "h0_0_cpython"), *[("conda", "25.1.0", "0")] * is_root]
    packages += [(f"package{index}", "2.0", "0") for index in range(CONDA_RECORDS - len(packages))]
    with (prefix / "conda-meta/history").open("a") as history:
        for name, version, build in packages:
            record = {"name": name, "version": version, "build": build, "files": []}
            record["channel"] = "conda-forge/linux-64"
            write(prefix / f"conda-meta/{name}-{version}-{build}.json", json.dumps(record))
            history.write(f"+conda-forge/linux-64::{name}-{version}-{build}\n")
    if is_root:
        script(prefix / "bin/conda", "exit 1")


def save(project: Path) -> None:
    """As most editors do it, which changes the folder too."""
    file = project / "src/app/file0.py"
    write(file.with_suffix(".tmp"), f"value = {time.time()}\n").replace(file)


def with_pet(lab: Lab, home: Home, ours: Callable[[], float]) -> dict[str, list[float]]:
    """Time ``ours`` in turn with PET's listing, which has to be told where the projects are."""
    scene = home.scene._replace(workspaces=list(map(str, home.projects)))
    runners = {OURS: ours, PET: partial(time_listing, lab, PET, scene)}
    return lab.interleave({name: runners[name] for name in lab.rivals})


def list_after_a_save(lab: Lab, row: Row) -> None:
    home = large_home(lab)
    variables = lab.variables(home.scene.variables)
    projects = cycle(home.projects)

    def save_and_list() -> float:
        save(next(projects))
        return _time_list(home, variables | {"PWD": str(next(projects))}, "daemon")

    with running_daemon(variables):
        samples = with_pet(lab, home, save_and_list)
    row.figures.append(share_of_pet("The large home, after a save, from elsewhere", samples, 0.25))


def list_on_a_slow_disk(lab: Lab, row: Row) -> None:
    if not can_mount():
        raise Skipped("the slow mount needs root and /dev/fuse")
    home = large_home(lab, "slow-home")  # a copy of its own, since the mount hides it

    def list_alone() -> float:
        return _time_list(home, lab.variables(home.scene.variables), "local", "--no-daemon")

    with slow_mount(home.folder, DELAY):
        samples = with_pet(lab, home, list_alone)
    row.figures.append(share_of_pet("The large home at 1 ms a call, no daemon", samples, 0.8))


def _time_list(home: Home, variables: dict[str, str], served_by: str, *options: str) -> float:
    """With the default deadline, within which the answer has to be complete."""
    began = time.perf_counter()
    command = start([PYROOST, "list", "--json", *options], variables, subprocess.PIPE)
    printed, _ = command.communicate()
    seconds = time.perf_counter() - began
    answers.check(OURS, answers.environments_in(OURS, printed, served_by), home.scene)
    return seconds


def watch_under_saves(lab: Lab, row: Row) -> None:
    home = large_home(lab)
    project, seconds = home.projects[0], lab.options.idle
    variables = lab.variables(home.scene.variables) | {"PWD": str(project)}
    with (
        running_daemon(variables) as daemon,
        tempfile.NamedTemporaryFile() as output,
        start([PYROOST, "watch", "--json"], variables, output) as watch,
    ):
        try:
            _expect_news_of(project / "before", Path(output.name), daemon)
            before = sum(map(processor_seconds, (daemon, watch.pid)))
            for _ in _ticks(seconds, SAVE_INTERVAL):
                save(project)
            share = (sum(map(processor_seconds, (daemon, watch.pid))) - before) / seconds
            _expect_news_of(project / "after", Path(output.name), daemon)
        finally:
            watch.terminate()
    what = "Watching the large home, under two saves a second"
    row.figures.append(Figure(what=what, value=100 * share, unit="% of a core", limit=5))


def _expect_news_of(prefix: Path, output: Path, daemon: int) -> None:
    """A watch that had gone deaf would cost nothing. This returns once the daemon is at rest."""
    layouts.make_venv(prefix)
    try:
        if not any(bytes(prefix) in output.read_bytes() for _ in _ticks(60, 0.1)):
            raise WrongAnswer(f"watch did not tell of {prefix}")
    finally:
        shutil.rmtree(prefix)
    for _ in range(30):
        before = processor_seconds(daemon)
        time.sleep(1)
        if processor_seconds(daemon) - before < 0.05:
            break


def _ticks(seconds: float, interval: float) -> Iterator[None]:
    for _ in range(round(seconds / interval)):
        yield
        time.sleep(interval)
