"""``rm`` and ``clean`` as people and programs meet them."""

import json
import os
import pty
import re
import shutil
import signal
import subprocess
from datetime import UTC, datetime, timedelta

import pytest

import pyroost
from pyroost.actors.change.lock import lock_for
from pyroost.locators.model.plan import Call, Remove
from tests.changing.support import applied, die, killed_at, plan_of, snapshot
from tests.support.machine import eventually
from tests.support.trees import installation, venv, write

pytestmark = pytest.mark.slow


def changes(done):
    answer = json.loads(done.stdout)
    assert answer["schema"] == 1
    return {os.path.basename(each["prefix"]): each for each in answer["changes"]}


def statuses(done):
    return {name: (each["status"], each["code"]) for name, each in changes(done).items()}


def test_without_a_terminal_or_yes_it_only_shows_the_plan(machine):
    env = venv(machine.home / ".venvs/work")
    before = snapshot(machine.home)
    for options, status in (([], 2), (["--dry-run", "--yes"], 0)):
        done = machine.run("rm", env, *options)
        assert (done.returncode, snapshot(machine.home)) == (status, before)
        assert done.stdout.startswith(f"remove {env}")


@pytest.mark.parametrize(("answer", "status"), [("y", 0), ("", 1)])
def test_at_a_terminal_it_asks(machine, answer, status):
    env = venv(machine.home / ".venvs/\x1b[2Jwork")
    terminal, device = pty.openpty()
    os.write(terminal, f"{answer}\n".encode())
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), device)
    done = subprocess.run(machine.command("rm", env), env=machine.variables, timeout=60, **streams)
    shown = os.read(terminal, 1 << 16).decode()
    os.close(terminal)
    os.close(device)
    assert (done.returncode, env.exists()) == (status, bool(status))
    assert "Go ahead? [y/N]" in shown and "\x1b[2J" not in shown


def test_a_dumb_terminal_gets_each_step_on_a_line_of_its_own_with_v(machine):
    env = venv(machine.home / ".venvs/work")
    terminal, device = pty.openpty()
    command, variables = (
        machine.command("rm", "-v", "--yes", env),
        machine.variables | {"TERM": "dumb"},
    )
    subprocess.run(command, env=variables, stdout=device, stderr=device, timeout=60, check=True)
    shown = os.read(terminal, 1 << 16).decode()
    os.close(terminal)
    os.close(device)
    assert "\nremove ~/.venvs/work\r\n" in shown and "\x1b" not in shown


def test_one_refusal_stops_no_other_removal_and_force_has_its_limits(machine):
    names = ("plain", "active", "project")
    _, active, project = (venv(machine.home / ".virtualenvs" / name) for name in names)
    machine.variables["VIRTUAL_ENV"] = str(active)
    write(project / "main.py")
    done = machine.run("rm", "--json", "--yes", *names, active / "bin/python")
    assert done.returncode == 1
    assert statuses(done) == {
        "plain": ("done", None),
        "active": ("refused", "active"),
        "project": ("refused", "project"),
    }
    done = machine.run("rm", "--json", "--yes", "--force", *names[1:])
    assert statuses(done) == {"active": ("done", None), "project": ("refused", "project")}
    assert "it is active" in changes(done)["active"]["warnings"][0]


def test_it_says_in_one_line_how_to_undo_it_and_when_the_space_comes_back(machine):
    envs = [venv(machine.home / ".venvs" / name) for name in ("first", "second")]
    write(envs[0] / "lib/large.py")
    write(envs[0] / "lib/__pycache__/large.cpython-311.pyc", os.urandom(3 << 20))
    write(machine.home / ".config/pyroost/config.toml", "trash_days = 7")
    before, day = snapshot(envs[0].parent), datetime.now(UTC).date() + timedelta(days=7)
    last = machine.run("rm", "--yes", *envs, variables={"TZ": "UTC"}).stdout.splitlines()[-1]
    assert re.fullmatch(
        rf"`pyroost undo` takes this back; 3\.\d MiB comes free after {day}, "
        "or by `pyroost trash empty`",
        last,
    )
    assert f"until {day}" in machine.run("trash", variables={"TZ": "UTC"}).stdout
    assert machine.run("undo", "--yes").returncode == 0 and snapshot(envs[0].parent) == before
    assert machine.run("trash").stdout == "The trash is empty.\n"
    nothing = machine.run("undo", "--yes")
    assert (nothing.returncode, nothing.stderr) == (1, "pyroost: there is nothing to undo\n")
    assert ", which freed 3." in machine.run("rm", "--yes", "--now", envs[0]).stdout


def test_a_name_that_means_nothing_stops_everything(machine):
    env = venv(machine.home / ".virtualenvs/work")
    done = machine.run("rm", "--yes", "work", "wrok")
    assert done.returncode == 1 and "wrok" in done.stderr and env.exists()


def test_a_base_that_others_need(machine):
    base = installation(machine.home / ".pyenv/versions/3.12.1")
    venv(machine.home / ".venvs/work", base, "3.12.1")
    done = machine.run("rm", "--json", "--yes", base)
    assert statuses(done) == {"3.12.1": ("refused", "needed")}


def test_the_space_freed_counts_a_shared_file_with_its_last_link(machine):
    first, second = (venv(machine.home / ".venvs" / name) for name in ("first", "second"))
    (second / "bin/shared").hardlink_to(write(first / "bin/shared", os.urandom(1 << 20)))
    (first / "bin/cached").hardlink_to(write(machine.folder / "cached", os.urandom(1 << 20)))
    freed = changes(machine.run("rm", "--json", "--yes", first, second))
    assert [freed[name]["bytes"] >> 20 for name in ("first", "second")] == [0, 1]


@pytest.fixture
def orphans(machine):
    """``near`` lost a project in the workspace, and ``far`` one elsewhere."""
    for name, folder in (("near", machine.workspace), ("far", machine.folder / "elsewhere")):
        write(venv(machine.home / ".virtualenvs" / name) / ".project", str(folder / name))
        write(folder / "other/main.py")
    venv(machine.home / ".virtualenvs/healthy")


def test_clean_keeps_to_the_folders_that_it_is_given(machine, orphans):
    write(venv(machine.workspace / "broken", machine.workspace / "gone/bin/python") / "main.py")
    done = machine.run("clean", "--json", "--yes", "--orphaned", "--broken", machine.workspace)
    assert statuses(done) == {"near": ("done", None), "broken": ("refused", "project")}
    assert done.returncode == 0 and "is gone" in changes(done)["near"]["reason"]
    assert statuses(machine.run("clean", "--json", "--yes", "--orphaned")) == {
        "far": ("done", None)
    }
    assert os.listdir(machine.home / ".virtualenvs") == ["healthy"]


def test_clean_removes_nothing_after_an_incomplete_search(machine, orphans):
    done = machine.run(
        "clean", "--json", "-y", "--force", "--orphaned", "--finder", shutil.which("false")
    )
    assert done.returncode == 3
    assert set(statuses(done).values()) == {("refused", "incomplete")}


@pytest.mark.parametrize("options", [[], ["--unused", "180"], ["--unused", "-1d"]])
def test_clean_must_be_told_exactly_what_to_select(machine, options):
    assert machine.run("clean", "--yes", *options).returncode == 2


async def test_the_api_applies_a_plan_once(machine):
    env = venv(machine.workspace / ".venv")
    async with machine.roost([machine.workspace]) as roost:
        plan = await roost.plan("remove", await roost.resolve(env))
        assert isinstance(plan, pyroost.Plan) and env.exists()
        assert (await roost.apply(plan)).status == "done"
        assert machine.own((await roost.refresh()).environments) == []
        venv(env)
        assert (await roost.apply(plan)).code == "stale" and env.exists()
        with pytest.raises(ValueError, match="action"):
            await roost.plan("delete", env)


PLUG_IN = """
import os, pyroost, pyroost.steps, msgspec.structs

class Shelf:
    api_version, name = 1, "shelf"

    def scan(self, context):
        for name in context.disk.listing(context.home + "/shelf"):
            yield pyroost.Environment(prefix=f"{context.home}/shelf/{name}")

    def plan(self, draft, context):
        name = os.path.basename(draft.prefix)
        if name == "faulty":
            return None
        draft = msgspec.structs.replace(draft, refusals=())
        return draft.adding(pyroost.steps.Unregister(context.home + "/index", name))
"""


async def test_a_plug_in_adds_its_part_and_lifts_no_refusal(machine, monkeypatch):
    write(machine.folder / "plug-ins/shelf.py", PLUG_IN)
    monkeypatch.syspath_prepend(machine.folder / "plug-ins")
    names = ("plain", "faulty", "project")
    prefixes = [venv(machine.home / "shelf" / name) for name in names]
    write(prefixes[2] / "main.py")
    index = write(machine.home / "index", "\n".join(names))
    async with machine.roost(managers=["shelf:Shelf"]) as roost:
        results = [await roost.apply(await roost.plan("remove", each)) for each in prefixes]
    assert [each.code for each in results] == [None, "plug-in", "project"]
    assert index.read_text().split() == ["faulty", "project"]


@pytest.mark.parametrize(("method", "code"), [("plan", None), ("unused", "system")])
async def test_a_plug_ins_installation_goes_only_if_it_plans(machine, monkeypatch, method, code):
    write(machine.folder / "plug-ins/shelf.py", PLUG_IN.replace("def plan", f"def {method}"))
    monkeypatch.syspath_prepend(machine.folder / "plug-ins")
    installation(prefix := machine.home / "shelf/3.12")
    async with machine.roost(managers=["shelf:Shelf"]) as roost:
        assert (await roost.apply(await roost.plan("remove", prefix))).code == code


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_command_that_is_ended_while_it_waits_for_a_lock_changes_nothing(machine, number):
    env = venv(machine.home / ".venvs/work")
    lock = lock_for(str(env), str(machine.home / ".local/state/pyroost"))
    assert lock.try_acquire() is None
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command = machine.command("rm", "--yes", "--json", env)
    with subprocess.Popen(command, env=machine.variables, **streams) as process:
        assert "waiting: the lock" in process.stderr.readline()
        process.send_signal(number)
        output, _ = process.communicate(timeout=30)
    assert eventually(lambda: not machine.leftovers())
    lock.release()
    assert env.exists() and process.returncode in (130, -number)
    if output:  # on a busy machine, Ctrl-C does not wait for it
        assert json.loads(output)["changes"][0]["status"] == "interrupted"


def test_the_next_command_puts_back_what_a_kill_left_and_then_plans(machine):
    env = venv(machine.home / ".virtualenvs/work")
    plan = plan_of(env, Remove(str(env)), Call.of("die", die), action="remove")
    assert killed_at(None, lambda: applied(pyroost.Context(home=str(machine.home)), plan))
    assert machine.run("rm", "--dry-run", "work").returncode == 1 and not env.exists()
    done = machine.run("rm", "--yes", "work")
    assert done.returncode == 0 and "undid an earlier change" in done.stderr
    assert os.listdir(env.parent) == []
