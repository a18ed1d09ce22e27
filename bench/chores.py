"""Everyday commands in the large home, through the daemon, each beside a peer or a smaller job."""

import json
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import cycle
from pathlib import Path

from bench import layouts
from bench.commands import PYROOST, running_daemon, start
from bench.lab import NO_DEADLINE, Lab
from bench.large_home import PACKAGES, Home, large_home, with_pet
from bench.results import OURS, Row, Skipped, WrongAnswer, share_of, share_of_pet
from tests.support.trees import write

_UV = "uv"
_SMALL = "small"
_SCRIPT = """\
# /// script
# requires-python = "=={version}"
# dependencies = []
# ///
print("ran")
"""

Variables = dict[str, str]


def has(lab: Lab, row: Row) -> None:
    with _served(lab) as (home, variables):
        old = {str(each / ".venv") for each in home.projects[:: layouts.ONE_IN]}

        def is_right(printed: str) -> bool:
            return {each["prefix"] for each in json.loads(printed)["environments"]} == old

        command = [PYROOST, "list", "--json", "--has", f"{layouts.SOUGHT}<2"]
        samples = with_pet(lab, home, _from_each_project(home, command, variables, is_right))
    row.figures.append(share_of_pet("The large home, `list --has`", samples, 0.4))


def doctor(lab: Lab, row: Row) -> None:
    with _served(lab) as (home, variables):

        def is_right(printed: str) -> bool:
            return bool(json.loads(printed)["examined"] >= len(home.scene.prefixes))

        command = [PYROOST, "doctor", "--json"]
        samples = with_pet(lab, home, _from_each_project(home, command, variables, is_right))
    row.figures.append(share_of_pet("The large home, `doctor` again", samples, 1.0))


def _from_each_project(
    home: Home, command: list[str], variables: Variables, is_right: Callable[[str], bool]
) -> Callable[[], float]:
    projects = cycle(home.projects)
    return lambda: _time(command, variables | {"PWD": str(next(projects))}, is_right)


def packages(lab: Lab, row: Row) -> None:
    def is_right(printed: str) -> bool:
        return sum(line.startswith("package") for line in printed.splitlines()) == PACKAGES

    commands = {OURS: [PYROOST, "packages"], _UV: [_uv(lab), "pip", "list"]}
    with _served(lab) as (_, variables):
        samples = _race(lab, commands, variables, is_right)
    row.figures.append(
        share_of(_UV, "The large home, `packages`", samples, "of `uv pip list`", 1.3)
    )


def script(lab: Lab, row: Row) -> None:
    """The home's own installations are only files, so it asks for the Python that runs this."""
    version = ".".join(map(str, sys.version_info[:3]))
    file = str(write(lab.new_folder() / "task.py", _SCRIPT.format(version=version)))
    commands = {OURS: [PYROOST, "script", "run", file], _UV: [_uv(lab), "run", "--script", file]}
    with _served(lab) as (_, variables):
        variables["PATH"] = f"{sys.base_prefix}/bin:{variables['PATH']}"
        samples = _race(lab, commands, variables, lambda printed: printed == "ran\n")
    what = "The large home, `script run`, cached"
    row.figures.append(share_of(_UV, what, samples, "of `uv run --script`", 1.3))


def long(lab: Lab, row: Row) -> None:
    with _served(lab) as (home, variables):

        def is_right(printed: str) -> bool:
            sizes = {each["prefix"]: each["bytes"] for each in json.loads(printed)["environments"]}
            return all(map(sizes.get, home.scene.prefixes))

        ours = [PYROOST, "list", "--long", "--json", "--deadline", NO_DEADLINE]
        du = ["du", "-sck", *sorted(home.scene.prefixes)]
        samples = lab.interleave(
            {
                OURS: partial(_time, ours, variables, is_right),
                "du": partial(_time, du, variables, lambda printed: "total" in printed),
            }
        )
    row.figures.append(share_of("du", "The large home, `list --long`", samples, "of `du`", 1.3))


def removal(lab: Lab, row: Row) -> None:
    """Each run is from another project, since nobody removes one environment twice."""

    def plan(variables: Variables, projects: Iterator[Path]) -> float:
        command = [PYROOST, "rm", "--dry-run", ".venv"]
        inside = variables | {"PWD": str(next(projects))}
        return _time(command, inside, lambda printed: printed.startswith("remove "))

    small = lab.new_folder()
    few = [small / f"code/project-{number}" for number in range(lab.options.runs + 1)]
    for project in few:
        write(project / "pyproject.toml", f'[project]\nname = "{project.name}"\nversion = "1"\n')
        layouts.add_packages(layouts.make_venv(project / ".venv"), PACKAGES, small, old=False)
    in_small = lab.variables({"HOME": str(small), "PATH": "/usr/bin:/bin"})
    with _served(lab) as (home, variables), running_daemon(in_small):
        many = [each for each in home.projects if each not in home.big]
        runners = {OURS: (variables, cycle(many)), _SMALL: (in_small, cycle(few))}
        samples = lab.interleave({name: partial(plan, *each) for name, each in runners.items()})
    what = "The large home, `rm --dry-run` of one path"
    row.figures.append(share_of(_SMALL, what, samples, "of the same in a small home", 1.4))


def sync(lab: Lab, row: Row) -> None:
    """With no daemon. uv installs the files as one wheel, so that it leaves them alone."""
    sizes = lab.options.sync_files
    runners = {}
    for name, files in ((OURS, sizes[-1]), (_SMALL, sizes[0])):
        variables = _synced_project(lab, files)
        runners[name] = partial(_time, [PYROOST, "sync", "--no-daemon"], variables, lambda _: True)
    what = f"`sync` with nothing to do, at {sizes[-1]:,} files"
    unit = f"of the same at {sizes[0]:,}"
    row.figures.append(share_of(_SMALL, what, lab.interleave(runners), unit, 1.3))


def served_sync(lab: Lab, row: Row) -> None:
    files = lab.options.sync_files[-1]
    variables = _synced_project(lab, files)
    commands = {OURS: [PYROOST, "sync"], _UV: [_uv(lab), "sync"]}
    with running_daemon(variables):
        samples = _race(lab, commands, variables, lambda printed: "takes this back" not in printed)
    what = f"`sync` with nothing to do, at {files:,} files, served"
    row.figures.append(share_of(_UV, what, samples, "of `uv sync`", None))


def _synced_project(lab: Lab, files: int) -> Variables:
    """The variables of a shell in it."""
    uv, home = _uv(lab), lab.new_folder()
    path = f"{Path(uv).parent}:/usr/bin:/bin"
    variables = lab.variables({"HOME": str(home), "PATH": path}) | {"PWD": str(home / "app")}
    _project_with_a_wheel(home / "app", files)
    _time([uv, "sync", "--python", sys.executable], variables, lambda _: True)
    return variables


def _project_with_a_wheel(project: Path, files: int) -> None:
    unpacked = project.with_name("unpacked")
    (unpacked / "lib/python/site-packages").mkdir(parents=True)
    site = layouts.install_wheel(unpacked, "big", files).parent
    (project / "wheels").mkdir(parents=True)
    archive = shutil.make_archive(str(project / "wheels/big"), "zip", site)
    Path(archive).rename(project / "wheels/big-1-py3-none-any.whl")
    declared = '[project]\nname = "app"\nversion = "1"\ndependencies = ["big"]\n'
    index = '[tool.uv]\nno-index = true\nfind-links = ["wheels"]\n'
    write(project / "pyproject.toml", declared + index)


@contextmanager
def _served(lab: Lab) -> Iterator[tuple[Home, Variables]]:
    """A shell in one of the projects. What the commands store stays out of the home."""
    home = large_home(lab)
    stores = {f"XDG_{each}_HOME": str(lab.new_folder()) for each in ("CACHE", "DATA", "STATE")}
    variables = lab.variables(home.scene.variables) | stores | {"PWD": str(home.projects[0])}
    with running_daemon(variables):
        yield home, variables


def _uv(lab: Lab) -> str:
    if _UV not in lab.peers:
        raise Skipped("it needs --uv")
    return lab.peers[_UV]


def _race(
    lab: Lab, commands: dict[str, list[str]], variables: Variables, is_right: Callable[[str], bool]
) -> dict[str, list[float]]:
    return lab.interleave(
        {name: partial(_time, words, variables, is_right) for name, words in commands.items()}
    )


def _time(command: list[str], variables: Variables, is_right: Callable[[str], bool]) -> float:
    began = time.perf_counter()
    process = start(command, variables, subprocess.PIPE, subprocess.PIPE)
    printed, said = process.communicate()
    seconds = time.perf_counter() - began
    if process.returncode or not is_right(printed.decode()):
        ending = (printed + said)[-300:]
        raise WrongAnswer(f"{command[:2]} exited with {process.returncode}, after {ending!r}")
    return seconds
