"""What a command does before Trio is there changes none of its answers."""

import json
import subprocess
import sys

import pytest

from tests.support.trees import REAL_PYTHON, script, venv, write

# The real command, with a note of each worker's job. Its scout is never short of time.
COMMAND = """
import os, signal, sys, time
from pyroost.actors.worker import scout
from pyroost.cli import local, main

scout.PATIENCE = 1000
start_on, do = local.start_on, scout._Scout._do
trouble = os.environ.pop("TROUBLE", None)

def do_with_trouble(self, task, context):
    if trouble == "is idle":
        return None
    if getattr(task, "manager", None) == "venv":
        if trouble == "hangs":
            time.sleep(600)
        elif trouble == "dies":
            os.kill(os.getpid(), signal.SIGKILL)
        while trouble == "dawdles" and not self._is_stopped:
            time.sleep(0.01)
    return do(self, task, context)

def start_and_then_spy(*arguments):
    early = start_on(*arguments)
    from pyroost.actors.backends import head_start, worker_pool

    head_start.SCOUT_TIMEOUT = 1 if trouble else 60
    send = worker_pool.Worker.send

    async def noting(worker, order):
        if hasattr(order, "task"):
            name = getattr(order.task, "manager", None) or order.task.function.partition(":")[2]
            with open(f"/proc/{worker.process.identity.pid}/stat") as status:
                is_its_child = int(status.read().rpartition(")")[2].split()[1]) == early.process.pid
            print("job:", name, "scout" if is_its_child else "other", file=sys.stderr)
        await send(worker, order)

    worker_pool.Worker.send = noting
    return early

scout._Scout._do, local.start_on = do_with_trouble, start_and_then_spy
main.main()
"""

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a scout")


def run(machine, *words, **variables):
    """The command's JSON, and each job that was left to a worker, with who forked that."""
    done = subprocess.run(
        [sys.executable, "-c", COMMAND, *words, "--json", "--deadline", "600"],
        env=machine.variables | variables,
        cwd=machine.workspace,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    jobs = dict(line.split()[1:] for line in done.stderr.splitlines() if line.startswith("job: "))
    return json.loads(done.stdout), jobs


@on_linux
async def test_the_scouts_listing_is_the_workers(machine):
    write(machine.workspace / "pyproject.toml")
    made = {str(venv(machine.workspace / ".venv")), str(venv(machine.home / ".venvs/one"))}
    report, jobs = run(machine, "list")
    assert not {"read_setup", "workspace", "venv", "conda"} & {*jobs}
    assert {each["prefix"] for each in machine.own(report["environments"])} == made
    async with machine.roost([machine.workspace]) as roost:
        by_workers = await roost.refresh(deadline=60)
    assert [each["id"] for each in report["environments"]] == [
        each.id for each in by_workers.environments
    ]


@on_linux
def test_the_scout_chooses(machine):
    prefix = venv(machine.workspace / ".venv")
    selection, jobs = run(machine, "which")
    assert (selection["environment"]["prefix"], jobs) == (str(prefix), {})


@on_linux
def test_a_program_is_left_for_a_worker_to_run(machine):
    runs = machine.folder / "runs"
    wrapper = script(machine.bin / "python3", f'echo >> {runs}; exec {REAL_PYTHON} "$@"')
    report, jobs = run(machine, "list")
    assert "system" in jobs and "venv" not in jobs
    assert any(str(wrapper) in each["aliases"] for each in report["environments"])
    assert runs.read_text() == "\n"


@on_linux
@pytest.mark.parametrize(
    ("trouble", "server"), [("dawdles", "scout"), ("hangs", "other"), ("dies", "other")]
)
def test_a_scout_in_trouble_costs_no_answer_and_is_not_left_behind(machine, trouble, server):
    prefix = venv(machine.home / ".venvs/one")
    report, jobs = run(machine, "list", TROUBLE=trouble)
    assert report["complete"] and jobs["venv"] == server
    assert [each["prefix"] for each in machine.own(report["environments"])] == [str(prefix)]
    assert not machine.leftovers()


@on_linux
def test_the_scout_foresees_the_search_for_orphans(machine):
    prefix = venv(machine.home / ".virtualenvs/one")
    write(prefix / ".project", str(machine.folder / "gone"))
    report, jobs = run(machine, "list")
    assert [each["project"] for each in report["orphans"]] == [str(machine.folder / "gone")]
    assert jobs == {}


@on_linux
def test_what_one_job_of_the_scouts_has_to_say_stays_that_jobs(machine):
    """The walk reads the broken file first, and a filter may then spare it."""
    write(machine.home / ".config/pypoetry/config.toml", "= no")
    write(machine.workspace / "pyproject.toml", "[tool.poetry]\nname = 'app'")
    venv(machine.home / ".venvs/one")
    for filters in ([], ["--kind", "pipx"], ["--kind", "poetry"], ["--manager", "uv"]):
        by_scout, by_workers = (
            run(machine, "list", *filters, **trouble)[0] for trouble in ({}, {"TROUBLE": "is idle"})
        )
        assert by_scout["warnings"] == by_workers["warnings"]
        assert by_scout["warnings"] or filters
