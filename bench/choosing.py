"""The rows for ``which`` and ``run`` through the daemon, beside uv's own commands."""

import subprocess
import time
from functools import partial

from bench.commands import PYROOST, running_daemon, start
from bench.lab import Lab
from bench.layouts import make_venv
from bench.results import OURS, Row, Skipped, WrongAnswer, share_of
from tests.support.trees import write

_UV = "uv"


def which(lab: Lab, row: Row) -> None:
    samples = _race(lab, ["which"], ["python", "find"], prints_python=True)
    row.figures.append(share_of(_UV, "`which`, served", samples, "of `uv python find`", 1.5))


def run(lab: Lab, row: Row) -> None:
    samples = _race(lab, ["run", "--", "true"], ["run", "--", "true"], prints_python=False)
    row.figures.append(share_of(_UV, "`run -- true`, served", samples, "of `uv run`", 1.0))


def _project(lab: Lab) -> tuple[dict[str, str], str]:
    """The variables of a shell in a uv project, and that project's interpreter."""
    home = lab.new_folder()
    project = home / "code/app"
    declared = '[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.8"\n'
    write(project / "pyproject.toml", declared)
    interpreter = make_venv(project / ".venv") / "bin/python"
    variables = lab.variables({"HOME": str(home), "PATH": "/usr/bin:/bin"})
    return variables | {"PWD": str(project)}, str(interpreter)


def _race(
    lab: Lab, ours: list[str], theirs: list[str], *, prints_python: bool
) -> dict[str, list[float]]:
    if _UV not in lab.peers:
        raise Skipped("it needs --uv")
    uv, (variables, interpreter) = lab.peers[_UV], _project(lab)
    _time([uv, "lock"], variables, "")
    expected = interpreter if prints_python else ""
    with running_daemon(variables):
        asked = start([PYROOST, "-v", *ours], variables, errors=subprocess.PIPE)
        if b"working alone" in asked.communicate()[1]:
            raise WrongAnswer("the daemon was not asked")
        commands = {OURS: [PYROOST, *ours], _UV: [uv, *theirs]}
        return lab.interleave(
            {name: partial(_time, words, variables, expected) for name, words in commands.items()}
        )


def _time(command: list[str], variables: dict[str, str], expected: str) -> float:
    began = time.perf_counter()
    process = start(command, variables, subprocess.PIPE)
    printed = process.communicate()[0].decode().strip()
    seconds = time.perf_counter() - began
    if process.returncode or printed.removesuffix("3") != expected:  # uv says python3
        raise WrongAnswer(f"{command[0]} exited with {process.returncode} and printed {printed!r}")
    return seconds
