"""Roots: remembering them, and what searches them."""

import json
import subprocess

import pytest
from msgspec.structs import replace

from pyroost.features.roots import plan_adding, plan_removing
from pyroost.locators.layouts.probe import may_run, reach_of
from pyroost.locators.model.notices import BadInput
from tests.support.inprocess import call, context_for
from tests.support.patience import stretched
from tests.support.trees import link, script, venv, write

SETTINGS = ".config/pyroost/config.toml"
COMMENTED = """\
# mine
roots = [
    "~/old",  # the old ones
    "/srv/*",
]

[deadlines]
conda   =   2  # slow
"""


def edited(tmp_path, planner, folder, before):
    if before is not None:
        write(tmp_path / "home" / SETTINGS).write_bytes(before.encode())
    (tmp_path / "home/code").mkdir(parents=True, exist_ok=True)
    folders = (str(tmp_path / "home" / folder),)
    steps = call(planner, context_for(tmp_path), folders, None).plan.steps
    return steps[0].text if steps else None


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (None, 'roots = ["~/code"]\n'),
        (COMMENTED, COMMENTED.replace('*",\n', '*",\n    "~/code",\n')),
        ("\ufeffdepth = 2\r\n", 'depth = 2\r\nroots = ["~/code"]\r\n'),
        ("depth = 2", 'depth = 2\nroots = ["~/code"]\n'),
        ("[deadlines]\nconda = 2\n", 'roots = ["~/code"]\n\n[deadlines]\nconda = 2\n'),
        ('roots = ["../../code"]\n', None),
    ],
)
def test_adding_changes_nothing_else(tmp_path, before, after):
    assert edited(tmp_path, plan_adding, "code", before) == after


def test_a_root_does_not_keep_the_way_that_it_was_typed(tmp_path):
    (tmp_path / "home/downloads").mkdir(parents=True)
    assert edited(tmp_path, plan_adding, "downloads/../code", None) == 'roots = ["~/code"]\n'


def test_a_root_that_is_gone_can_be_removed_but_not_added(tmp_path):
    after = COMMENTED.replace('    "~/old",  # the old ones\n', "")
    assert edited(tmp_path, plan_removing, "old", COMMENTED) == after
    with pytest.raises(BadInput, match="old: it is missing"):
        edited(tmp_path, plan_adding, "old", "")
    with pytest.raises(BadInput, match="code is not a root"):
        edited(tmp_path, plan_removing, "code", COMMENTED)


def test_nothing_in_a_root_is_run_by_whatever_path(tmp_path):
    program = str(script(tmp_path / "real/clone/python", "exit"))
    roots = (str(link(tmp_path / "code", tmp_path / "real")),)
    context = context_for(tmp_path)
    assert call(may_run, program, "trusted", context)
    context = replace(context, roots=roots, distrusted=tuple(call(reach_of, roots, context)))
    assert not call(may_run, program, "trusted", context)


@pytest.mark.slow
def test_roots_are_written_through_a_link_and_searched_from_anywhere(machine):
    dotfile = write(machine.folder / "dotfiles/pyroost.toml", 'roots = ["~/gone"]  # mine\n')
    settings = link(machine.home / SETTINGS, dotfile)
    prefix = str(venv(machine.workspace / "app/.venv"))
    assert machine.run("roots", "add", cwd=machine.workspace).returncode == 0
    assert settings.is_symlink()
    assert dotfile.read_text() == f'roots = ["~/gone", "{machine.workspace}"]  # mine\n'
    roots = json.loads(machine.run("roots", "list", "--json").stdout)["roots"]
    assert [root["state"] for root in roots] == ["missing", "ok"]

    report, done = machine.report()
    assert [record["prefix"] for record in machine.own(report["environments"])] == [prefix]
    assert done.returncode == 0
    assert report["warnings"] == [f"the root {machine.home}/gone does not exist"]
    resolved = json.loads(machine.run("resolve", prefix, "--json").stdout)
    assert resolved["project"] == str(machine.workspace / "app")
    assert machine.report("--scope=project")[0]["environments"] == []
    assert prefix not in machine.run("find", "--json", program="pyroost-pet").stdout


async def test_roots_outlast_a_change_of_workspaces(machine):
    write(machine.home / SETTINGS, f'roots = ["{machine.workspace}"]')
    rooted, other = venv(machine.workspace / "app/.venv"), venv(machine.folder / "other/.venv")
    async with machine.roost() as roost:
        await roost.configure(workspaces=[other.parent])
        records = machine.own((await roost.refresh()).environments)
    assert {record.prefix for record in records} == {str(rooted), str(other)}


def test_a_dead_root_is_named_and_costs_nothing_else(machine, dead_mount):
    prefix = venv(machine.workspace / "app/.venv")
    orphan = venv(machine.home / ".virtualenvs/orphan")
    write(orphan / ".project", f"{machine.folder}/gone\n")
    with dead_mount() as folder:
        write(machine.home / SETTINGS, f'roots = ["{folder}/code", "{machine.workspace}"]')
        which = machine.run("which", cwd=prefix.parent)
        report, done = machine.report(f"--deadline={stretched(4)}")
        removal = machine.run("roots", "remove", folder / "code")
    assert (which.returncode, which.stdout) == (0, f"{prefix}/bin/python\n")
    listed = {record["prefix"] for record in machine.own(report["environments"])}
    assert listed == {str(prefix), str(orphan)}
    # On a busy machine no time may be left to tell an orphan, but then that is said.
    assert len(report["orphans"]) == 1 or "orphaned" in done.stderr
    unfinished = {m["name"]: m["blocked_on"] for m in report["managers"] if m["status"] != "ok"}
    assert (done.returncode, unfinished) == (3, {"workspace": [str(folder)]})
    assert removal.returncode == 0, removal.stderr


@pytest.mark.zoo
def test_with_its_root_the_whole_zoo_is_seen_from_anywhere(zoo, machine):
    machine.variables |= zoo.variables | {"PYROOST_CONFIG": str(machine.folder / "settings.toml")}
    assert machine.run("roots", "add", *zoo.workspaces).returncode == 0
    expected = {each["prefix"]: each["project"] for each in zoo.environments.values()}
    assert len(expected) == 53

    def owners(records):
        return {r["prefix"]: r["project"] for r in records if r["prefix"] != "/usr/local"}

    listed = machine.report()[0]["environments"]
    assert owners(listed) == expected
    diagnosis = json.loads(machine.run("doctor", "--json", "--deadline=50").stdout)
    assert diagnosis["examined"] == len(listed)
    faulty = [each["environment"] for each in diagnosis["findings"] if each["environment"]]
    assert owners(faulty) == owners(record for record in listed if record["problem"])

    # What a slow manager finds comes after the snapshot, so read until the two agree.
    command, seen = machine.command("watch", "--json"), {}
    options = {"env": machine.variables, "cwd": machine.home, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, **options) as watch:
        try:
            while seen != expected:
                change = json.loads(watch.stdout.readline())
                added = [change["environment"]] if change["type"] == "add" else []
                seen |= owners(change.get("environments", added))
        finally:
            watch.terminate()
