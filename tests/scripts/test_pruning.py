import json
import os
import subprocess

import pytest

from pyroost.features.last_use import keeps_access_times
from pyroost.features.scripts.building import GIVEN_OUT
from pyroost.features.scripts.cache import as_applied, plan_pruning
from tests.changing.support import applied, context_in
from tests.inventory.support import LIBRARY, age
from tests.scripts.support import (
    DEAD_PID,
    KEY,
    OTHER_KEY,
    editors_lock,
    entry,
    entry_for,
    lock_of,
    note_use,
    script_command,
    snapshot,
    write_script,
)
from tests.support import trees
from tests.support.inprocess import call
from tests.support.needs import need

MEGABYTE = 1_000_000


def prune(root, days, dry_run=False, meanwhile=lambda: None):
    context = context_in(root.parent.parent)
    pruning = call(plan_pruning, context, str(root), days)
    meanwhile()
    actions = {}
    for each in pruning.disposals:
        if each.path in pruning.plans and not dry_run:
            each = as_applied(each, *applied(context, pruning.plans[each.path]))
        actions[os.path.basename(each.path)] = each.action
    return actions


def test_an_entry_that_is_used_after_the_planning_stays(root, base):
    prefix = entry(root / KEY, base, days_ago=9)
    os.utime(prefix / ".meta.json", (0, 0))
    assert prune(root, 7, meanwhile=lambda: note_use(str(prefix))) == {KEY: "locked"}
    assert os.listdir(root) == [KEY]


def test_an_entry_whose_interpreter_was_started_directly_stays(root, tmp_path):
    need(keeps_access_times(str(tmp_path)), "a file system that keeps access times")
    for key in (KEY, OTHER_KEY):
        prefix = entry(root / key, trees.REAL_PYTHON, trees.REAL_VERSION, days_ago=60)
        trees.write(prefix / LIBRARY / "report.py")
        age(prefix, 60)
    subprocess.run([root / KEY / "bin/python", "-c", "import report"], check=True, env={})
    assert prune(root, 30) == {OTHER_KEY: "removed"}


def test_where_use_leaves_no_trace_an_entry_that_was_given_out_stays(root, base, monkeypatch):
    monkeypatch.setattr("pyroost.features.last_use.keeps_access_times", lambda path: False)
    given, other = (entry(root / key, base, days_ago=60) for key in (KEY, OTHER_KEY))
    trees.write(given / GIVEN_OUT)
    for prefix in (given, other):
        age(prefix, 60)
    assert prune(root, 30) == {OTHER_KEY: "removed"}


def test_prune_takes_only_the_old_and_reports_the_space(machine, root, base):
    old, _ = entry(root / KEY, base, days_ago=8), entry(root / OTHER_KEY, base, days_ago=6)
    trees.write(old / "own", os.urandom(MEGABYTE))
    os.link(trees.write(machine.folder / "linked", os.urandom(2 * MEGABYTE)), old / "linked")
    os.link(old / "own", old / "own again")

    before = snapshot(root)
    preview = script_command(machine, "prune", "--older-than", "7", "--dry-run", "--json")
    assert snapshot(root) == before
    done = script_command(machine, "prune", "--older-than", "7", "--json")
    report = json.loads(done.stdout)

    assert (done.returncode, os.listdir(root)) == (0, [OTHER_KEY])
    assert json.loads(preview.stdout) == report | {"dry_run": True}
    assert (report["freed"] // MEGABYTE, report["shared"] // MEGABYTE) == (1, 2)


def test_clear_says_what_it_removed_and_what_it_could_not(machine, root, base):
    entry(root / KEY, base)
    editors_lock(entry(root / OTHER_KEY, base), os.getpid())
    preview, done = script_command(machine, "clear", "--dry-run"), script_command(machine, "clear")
    assert preview.stdout.startswith(f"would remove {root / KEY} (")
    assert done.stdout.startswith(f"removed {root / KEY} (")
    assert done.stdout.splitlines()[-1].startswith("freed ")
    assert f"held by process {os.getpid()}" in done.stderr
    assert (preview.returncode, done.returncode) == (3, 3)
    assert sorted(os.listdir(root)) == [OTHER_KEY, f"{OTHER_KEY}.lock"]


def test_an_entry_stays_while_a_script_runs_in_it(machine, root, base):
    trees.link(machine.bin / "python3", trees.REAL_PYTHON)
    busy = entry_for(root, trees.REAL_PYTHON, version=trees.REAL_VERSION)
    entry(root / KEY, base, days_ago=1)
    body = "print(flush=True); input()"
    script = write_script(machine.home / "a.py", python=f"=={trees.REAL_VERSION}", body=body)
    command, pipe = machine.command("script", "run", script), subprocess.PIPE
    with subprocess.Popen(command, env=machine.variables, stdin=pipe, stdout=pipe) as process:
        assert process.stdout.readline() == b"\n"
        assert prune(root, 0, dry_run=True) == {KEY: "removed", busy.name: "locked"}
        done = script_command(machine, "clear")
        assert f"left {busy}: process {process.pid} (python) is running" in done.stderr
        assert (done.returncode, os.listdir(root)) == (3, [busy.name])
        process.communicate(b"\n")
    assert prune(root, None) == {busy.name: "removed"}


@pytest.mark.parametrize("days", ["-1", "nan", "soon"])
def test_a_bad_number_of_days_is_a_usage_error(machine, days):
    done = script_command(machine, "prune", f"--older-than={days}")
    assert (done.returncode, "number of days" in done.stderr) == (2, True)


def test_an_absent_cache_frees_nothing_and_is_not_made(machine, root):
    done = script_command(machine, "clear")
    assert (done.returncode, done.stdout, root.exists()) == (0, "freed 0.0 KiB\n", False)


def test_no_link_is_followed(machine, root, base):
    outside = entry(machine.folder / "outside/env", base)
    trees.link(root / OTHER_KEY, outside)
    trees.link(entry(root / KEY, base) / "lib", outside)
    before = snapshot(outside.parent)
    assert prune(root, None) == {KEY: "removed", OTHER_KEY: "ignored"}
    assert snapshot(outside.parent) == before
    assert base.exists()


def test_what_is_not_an_entry_is_never_deleted(root, base):
    trees.write(root / "notes.txt")
    trees.write(root / "uv.lock")
    trees.write(root / KEY / "lib/thesis.tex")
    trees.write(root / OTHER_KEY)
    trees.venv(root / "my-venv", base)
    before = snapshot(root)
    assert set(prune(root, None).values()) == {"ignored"}
    assert prune(root, 0) == {}
    assert snapshot(root) == before


def test_prune_clears_up_after_dead_builders_whatever_their_age(root, base):
    editors_lock(trees.venv(root / KEY, base), DEAD_PID)
    editors_lock(entry(root / OTHER_KEY, base), DEAD_PID)
    editors_lock(root / ("1" * 16), DEAD_PID)
    expected = {KEY: "removed", f"{OTHER_KEY}.lock": "unlocked", "1" * 16 + ".lock": "unlocked"}
    assert prune(root, 30, dry_run=True) == expected
    assert prune(root, 30) == expected
    assert os.listdir(root) == [OTHER_KEY]


def test_an_undated_entry_is_as_old_as_its_folder(root, base):
    os.utime(trees.venv(root / KEY, base), (0, 0))
    trees.venv(root / OTHER_KEY, base)
    assert prune(root, 30) == {KEY: "removed"}


def test_a_retained_lock_goes_only_with_its_entry(root, base):
    editors_lock(trees.venv(root / KEY, base), DEAD_PID, "retained")
    assert (prune(root, 30), lock_of(root / KEY).exists()) == ({}, True)
    assert (prune(root, None), os.listdir(root)) == ({KEY: "removed"}, [])


def test_an_entry_that_cannot_be_read_is_reported_and_the_rest_go(root, base, break_disk):
    entry(root / OTHER_KEY, base)
    break_disk(entry(root / KEY, base) / "bin")
    assert prune(root, None) == {KEY: "failed", OTHER_KEY: "removed"}
    assert sorted(os.listdir(root)) == [KEY]


def test_read_only_folders_are_removed_too(root, base):
    trees.write(entry(root / KEY, base) / "lib/fixed/file").parent.chmod(0o555)
    assert (prune(root, None), os.listdir(root)) == ({KEY: "removed"}, [])
