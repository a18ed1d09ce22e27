"""The shell hook beside direnv's and mise's: what each adds to a prompt of bash."""

import os
import shlex
import signal
import subprocess
from functools import partial
from pathlib import Path
from statistics import median

from bench.commands import PYROOST, running_daemon
from bench.lab import Lab
from bench.large_home import PATH_FOLDERS
from bench.layouts import make_venv
from bench.results import DIRENV, MISE, OURS, Figure, Row, WrongAnswer, share_of

QUARTER_SECOND = 250
OF_DIRENV = {"enter": 0.7, "leave": 1.0}
STEPS = {
    "enter": "Entering a project, until it is activated",
    "idle": "A prompt with no change of folder",
    "leave": "Leaving it, until that is undone",
}

# Each step prints its name, the time at its start, at its prompt and when it had taken effect, and
# the `python` on PATH. Only pyroost's hook gives a prompt before it has its answer.
_SCRIPT = """
prompt() { for each in "${PROMPT_COMMAND[@]}"; do eval "$each"; done; }
step() {
    local began=$EPOCHREALTIME
    "${@:2}"; prompt
    local shown=$EPOCHREALTIME
    while [[ $_pyroost_late && $SECONDS -lt 120 ]]; do sleep 0.01; prompt; done
    local ended=$EPOCHREALTIME
    echo "$1 $began $shown $ended $(type -P python)"
}
eval "$(HOOK)"
step start true
for ((visit = 0; visit < VISITS; visit++)); do
    step enter cd ~/app; step idle true; step leave cd ~
done
"""

Times = dict[str, list[float]]


def hook(lab: Lab, row: Row) -> None:
    home = _home(lab)
    variables = lab.variables({"HOME": str(home), "PATH": os.defpath, "MISE_OFFLINE": "1"})
    hooks = {OURS: [PYROOST, "hook", "bash"]}
    _allow([PYROOST, "allow"], variables)
    for name, consent, printing in ((DIRENV, "allow", "hook"), (MISE, "trust", "activate")):
        if name in lab.peers:
            hooks[name] = [lab.peers[name], printing, "bash"]
            _allow([lab.peers[name], consent], variables)

    samples: dict[str, Times] = {step: {name: [] for name in hooks} for step in STEPS}

    def run(name: str) -> float:
        done, held = _visit(hooks[name], variables, lab.options.visits)
        for step in STEPS:
            samples[step][name].append(median(done[step]))
        return max(map(max, held.values()))

    folders = (f"{home}/opt/tool{number}/bin" for number in range(PATH_FOLDERS - 2))
    crowded = variables | {"PATH": os.pathsep.join([*folders, os.defpath]), "LANG": "C.UTF-8"}

    def enter_with_a_long_path(name: str) -> float:
        return median(_visit(hooks[name], crowded, lab.options.visits)[0]["enter"])

    with running_daemon(variables) as daemon:
        with_a_long_path = lab.interleave({n: partial(enter_with_a_long_path, n) for n in hooks})
        longest = {OURS: lab.interleave({name: partial(run, name) for name in hooks})[OURS]}
        os.kill(daemon, signal.SIGSTOP)
        try:
            longest["with a frozen daemon"] = _visit(hooks[OURS], variables, 1)[1]["enter"]
        finally:
            os.kill(daemon, signal.SIGCONT)
    alone, held = _visit([*hooks[OURS], "--no-daemon"], variables, lab.options.visits)
    longest["with no daemon"] = held["enter"]

    for step, what in STEPS.items():
        counted = {name: times[1:] for name, times in samples[step].items()}
        row.figures.append(_figure(what, median(counted[OURS]), counted))
        if step in OF_DIRENV and DIRENV in counted:
            share = share_of(DIRENV, what, counted, "of direnv's time", OF_DIRENV[step])
            share.sample_unit = "ms"
            row.figures.append(share)
    if DIRENV in hooks:
        what = f"Entering with {PATH_FOLDERS} folders on PATH"
        share = share_of(DIRENV, what, with_a_long_path, "of direnv's time", OF_DIRENV["enter"])
        share.sample_unit = "ms"
        row.figures.append(share)
    entering = alone["enter"]
    row.figures.append(_figure("Entering with no daemon", median(entering), {OURS: entering}))
    worst = max(map(max, longest.values()))
    row.figures.append(_figure("The longest wait for a prompt", worst, longest, QUARTER_SECOND))


def _figure(what: str, value: float, samples: Times, limit: float | None = None) -> Figure:
    return Figure(what=what, value=value, unit="ms", limit=limit, samples=samples, sample_unit="ms")


def _home(lab: Lab) -> Path:
    """One project, which each tool is told in its own usual way to activate."""
    home = lab.new_folder()
    app = make_venv(home / "app/.venv").parent
    (app / ".envrc").write_text("source .venv/bin/activate\n")
    (app / "mise.toml").write_text('[env]\n_.python.venv = ".venv"\n')
    return home


def _allow(command: list[str], variables: dict[str, str]) -> None:
    done = subprocess.run(
        command, env=variables, cwd=Path(variables["HOME"], "app"), capture_output=True, text=True
    )
    if done.returncode:
        raise WrongAnswer(f"{shlex.join(command)} failed: {done.stderr.strip()}")


def _visit(printing: list[str], variables: dict[str, str], visits: int) -> tuple[Times, Times]:
    """By step, the milliseconds until it had taken effect, and until the prompt was shown."""
    script = _SCRIPT.replace("VISITS", str(visits)).replace("HOOK", shlex.join(printing))
    home = variables["HOME"]
    shell = subprocess.run(
        ["/bin/bash", "--norc", "-c", script],
        env=variables,
        cwd=home,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    done: Times = {step: [] for step in STEPS}
    held: Times = {step: [] for step in STEPS}
    for line in shell.stdout.splitlines()[1:]:
        step, began, shown, ended, python = line.split(" ", 4)
        if (python == f"{home}/app/.venv/bin/python") != (step != "leave"):
            raise WrongAnswer(f"with {printing[0]}, python was {python!r} after the step {step}")
        done[step].append(1000 * (float(ended) - float(began)))
        held[step].append(1000 * (float(shown) - float(began)))
    if len(done["leave"]) != visits:
        raise WrongAnswer(f"bash did not finish with {printing[0]}: {shell.stderr[-200:]}")
    return done, held
