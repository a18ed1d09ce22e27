"""What the trash keeps, where and for how long, and what it says when it cannot give it back."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import trio
from msgspec.structs import replace

from pyroost.locators.disk.context import Context
from pyroost.locators.model.plan import Call, Replace, Update, Write
from tests.changing import trashing
from tests.changing.support import applied, context_in, killed_at, package, plan_of
from tests.changing.test_journal import fail
from tests.changing.trashing import NOBODY, done, exactly, items, lay_out, names_under, undoing
from tests.support.needs import need
from tests.support.trees import venv, write

slow = pytest.mark.slow


@pytest.fixture
def context(machine):
    machine.variables["PYROOST_STATE_DIR"] = str(machine.folder / "state")
    return context_in(machine.folder)


@pytest.fixture
def env(machine, context):
    return lay_out(machine.workspace / "world")


def change(machine, *words, status=0):
    ended = machine.run(*words, "--yes", "--deadline=50")
    assert ended.returncode == status, ended
    return ended.stdout + ended.stderr


def last_record(machine):
    return max((machine.folder / "state/trash-v1").glob("*.json"))


def rewrite(_: Context, path: str, text: str) -> None:
    write(path, text)


def syncing(env, path, text, *more):
    steps = Update(str(env)), Call.of("install", rewrite, str(path), text), *more
    return plan_of(env, *steps, action="sync")


def test_a_snapshot_shares_what_packages_installed_and_copies_the_rest(env, context):
    [site] = env.glob("lib/*/site-packages")
    module = write(site / "published/core.py", "x")
    write(site / "published-1.dist-info/RECORD", "published/core.py,sha256=x,1\n")
    before = exactly(env)
    done(context, syncing(env, env / "notes/mine.txt", "rewritten in place"))
    [item] = items(context)
    assert Path(item.tree, module.relative_to(env)).samefile(module)
    done(context, *undoing(context))
    assert exactly(env) == before


@pytest.mark.parametrize("then", [(), (Call.of("check", fail),)])
def test_a_shared_file_that_a_tool_rewrites_is_named(env, context, then):
    large = write(env / "model.bin", bytes(2 << 20))
    os.utime(large, (0, 0))
    applied(context, syncing(env, large, "lost", *then), events=(events := []))
    assert f"rewrote {large} in place" in str(events)


def installed_module(env):
    [site] = env.glob("lib/*/site-packages")
    record = f"inner/core.py,sha256={trashing.SHA256_OF_X},1\n"
    write(site / "published-1.dist-info/RECORD", record)
    os.utime(module := write(site / "inner/core.py", "x"), ns=(0, 1_500_000_000))
    return module


def refusals(plan):
    return [(each.code, each.forceable) for each in plan.refusals]


def overwrite_with_older(path):
    """As ``cp -p`` does."""
    path.write_text("y")
    os.utime(path, (0, 0))


def edit_and_uninstall(path):
    path.write_text("y")
    path.unlink()


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize(
    "edit",
    [
        lambda p: p.write_text("y"),
        lambda p: p.chmod(0o600),
        overwrite_with_older,
        edit_and_uninstall,
    ],
)
def test_undo_names_a_shared_file_that_was_changed_in_place(env, context, machine, edit, is_large):
    file = write(env / "model.bin", bytes(2 << 20)) if is_large else installed_module(env)
    done(context, syncing(env, env / "new", ""))
    edit(file)
    kept = Path(items(context)[0].tree, file.relative_to(env))
    edited = kept.read_bytes(), kept.stat().st_mode
    [plan] = undoing(context)
    assert refusals(plan) == [("edited", True)]
    [result] = done(context, plan.forced())
    assert result.warnings[0].endswith(f": {file}") and not (env / "new").exists()
    assert (file.read_bytes(), file.stat().st_mode) == edited
    done(context, *trashing.emptying(context, forget=True))
    assert names_under(machine.folder / "state") == []


def test_a_shared_file_that_is_replaced_or_loses_its_nanoseconds_is_no_edit(env, context):
    module, large = installed_module(env), write(env / "model.bin", bytes(2 << 20))
    before = exactly(env)
    done(context, syncing(env, env / "new", ""))
    os.utime(module, (0, 1))
    large.unlink()
    write(large, "another")
    done(context, *undoing(context))
    assert exactly(env) == before


def test_a_later_sync_that_writes_through_a_link_holds_back_both_undos(env, context):
    module = installed_module(env)
    done(context, syncing(env, env / "first", ""))
    done(context, syncing(env, module, "y", Write(str(env / "second"), "")))
    for _ in range(2):
        [plan] = undoing(context)
        assert refusals(plan) == [("edited", True)]
        done(context, plan.forced())


def test_an_edit_while_the_plan_waits_fails_the_undo(env, context):
    module = installed_module(env)
    done(context, syncing(env, env / "new", ""))
    [plan] = undoing(context)
    module.write_text("y")
    before = exactly(env)
    assert [each.code for each in applied(context, plan)] == ["stale"]
    assert exactly(env) == before


def test_a_file_that_a_repair_carried_over_by_a_link_is_watched_too(env, context):
    os.link(env / "notes/mine.txt", carried := env.with_name("carried"))
    done(context, plan_of(env, Replace(str(env))))
    carried.write_text("edited")
    assert refusals(*undoing(context)) == [("edited", True)]


@pytest.mark.parametrize("edit", [None, "before", "mode", "after"])
def test_emptying_hides_no_edit_and_makes_up_none(env, context, edit):
    module, large = installed_module(env), write(env / "model.bin", bytes(2 << 20))
    receipt = trashing.removal(env, context).receipt
    done(context, replace(syncing(env, env / "new", ""), receipt=receipt))
    if edit == "before":
        module.write_text("y")
    if edit == "mode":
        module.chmod(0o600)
    done(context, *trashing.emptying(context))
    assert Path(items(context)[0].tree, module.relative_to(env)).exists() == (edit == "before")
    if edit == "after":
        large.write_text("y")
    assert (("edited", True) in refusals(*undoing(context))) == bool(edit)


def test_damaged_stamps_are_not_taken_for_none(env, context, machine):
    installed_module(env)
    done(context, syncing(env, env / "new", ""))
    write(*(machine.folder / "state/shared-v1").iterdir(), "{")
    assert refusals(*undoing(context)) == [("incomplete", True)]


@slow
@pytest.mark.parametrize("is_partial", [False, True])
def test_a_forced_undo_without_its_folder_leaves_the_history(machine, context, env, is_partial):
    earlier, last = env, machine.workspace / "last"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", last], check=True)
    if is_partial:
        package(last, "built", origin={"url": "file:///it/is/gone.whl", "archive_info": {}})
    for each in (earlier, last):
        change(machine, "rm", each)
    shutil.rmtree(items(context)[0].tree)
    assert "is not there" in change(machine, "undo", status=1)
    change(machine, "undo", "--force")
    assert last.exists() and [item.prefix for item in items(context)] == [str(earlier)]
    change(machine, "undo")
    left = list((machine.folder / "state").glob("*/*"))
    assert earlier.exists() and [each.parent.name for each in left] == ["receipts"] * is_partial


def test_a_change_that_changed_nothing_leaves_nothing(env, context, machine):
    done(context, syncing(env, env / "notes/mine.txt", "mine"))
    assert names_under(machine.folder / "state") == []


@slow
@pytest.mark.parametrize(("days", "age", "is_due"), [(None, 29, 0), (None, 31, 1), (2, 3, 1)])
def test_the_next_change_empties_what_is_due(machine, context, env, days, age, is_due):
    if days:
        write(machine.home / ".config/pyroost/config.toml", f"trash_days = {days}\n")
    done(context, trashing.removal(env, context))
    saved = (datetime.now(UTC) - timedelta(days=age)).isoformat()
    record = last_record(machine)
    write(record, json.dumps(json.loads(record.read_text()) | {"saved": saved}))
    said = change(machine, "rm", venv(machine.workspace / "other"))
    assert [item.emptied for item in items(context)] == [False, is_due]
    names = names_under(machine.folder)
    assert "mine.txt" in names and ("published.py" not in names) == ("emptied" in said) == is_due


@slow
def test_with_no_days_only_own_files_are_kept_until_they_are_forgotten(machine, env):
    write(machine.home / ".config/pyroost/config.toml", "trash_days = 0\n")
    change(machine, "rm", env)
    names = names_under(machine.folder / "state")
    assert "mine.txt" in names and "published.py" not in names
    change(machine, "trash", "empty", "env", "--forget")
    assert names_under(machine.folder / "state") == []
    assert "nothing to undo" in change(machine, "undo", status=1)


@slow
@pytest.mark.parametrize("action", ["undo", "empty"])
def test_a_program_plans_for_one_environment_or_for_all(machine, context, action):
    envs = [lay_out(machine.workspace / name) for name in "abc"]
    done(context, *(trashing.removal(env, context) for env in envs))

    def affected():
        emptied = [item.prefix for item in items(context) if item.emptied]
        return [env.exists() if action == "undo" else str(env) in emptied for env in envs]

    async def main():
        async with machine.roost() as roost:
            for named, expected in (([envs[1]], [False, True, False]), ([], [True] * 3)):
                result = await roost.apply(await roost.plan(action, *named, deadline=50))
                assert (result.status, affected()) == ("done", expected)

    trio.run(main)


@slow
@pytest.mark.parametrize("rival", [["undo"], ["trash", "empty"]])
def test_of_two_commands_at_once_each_does_all_or_nothing(machine, context, env, rival):
    before = exactly(env.parent)
    done(context, trashing.removal(env, context))
    machine.variables["PIP_NO_INDEX"] = "1"
    commands = [machine.command(*words, "--yes", "--deadline=50") for words in (["undo"], rival)]
    running = [subprocess.Popen(each, env=machine.variables, cwd=machine.home) for each in commands]
    assert 0 in [each.wait(100) for each in running]
    if env.exists():
        assert exactly(env.parent) == before and items(context) == []
    else:
        assert [item.emptied for item in items(context)] == [True]
    assert names_under(machine.folder).count("mine.txt") == 1


def test_a_plan_to_undo_or_to_empty_is_stale_once_the_other_is_applied(env, context):
    for order in (1, -1):
        done(context, trashing.removal(env, context))
        rivals = [*undoing(context), *trashing.emptying(context)][::order]
        assert [each.code for each in applied(context, *rivals)] == [None, "stale"]


@slow
@pytest.mark.parametrize("damage", [lambda text: text[:99], lambda text: text.replace('Z"', '"')])
def test_a_damaged_record_is_named_and_never_passed_over(machine, context, env, damage):
    for each in (lay_out(machine.workspace / "earlier"), env):
        done(context, trashing.removal(each, context))
    record = last_record(machine)
    write(record, damage(record.read_text().replace('+00:00"', 'Z"')))
    before = exactly(machine.workspace, machine.folder / "state")
    for words in (["undo"], ["restore", env]):
        assert f"{record} is damaged" in change(machine, *words, status=1)
    assert f"{record} is damaged" in machine.run("trash").stderr
    assert exactly(machine.workspace, machine.folder / "state") == before


def test_what_emptying_left_is_not_taken_for_the_environment(machine, env, context):
    done(context, trashing.removal_now(env, context))
    shutil.rmtree(machine.folder / "state/receipts")
    [plan] = undoing(context)
    assert [(each.code, each.forceable) for each in plan.refusals] == [("incomplete", True)]


def test_nor_is_half_a_repair_taken_back(env, context):
    done(context, plan_of(env, *(Write(str(env / n), "") for n in ("pyvenv.cfg", "bin/python"))))
    os.unlink(items(context)[0].kept[1])
    [plan] = undoing(context)
    assert "incomplete" in [each.code for each in plan.refusals]


@slow
@pytest.mark.mount
def test_on_another_disk_it_is_out_of_sight(machine, context, mount):
    disk = mount(machine.workspace / "disk", "-t", "tmpfs", "tmpfs")
    subprocess.run(["git", "init", "--quiet", disk], check=True)
    env = venv(disk / "app/.venv")
    write(env / "mine.txt")
    before = exactly(disk)
    change(machine, "rm", env)
    assert Path(items(context)[0].tree).is_relative_to(disk)
    assert subprocess.check_output(["git", "status", "--porcelain"], cwd=disk) == b""
    assert machine.own(machine.report(disk, "--deadline=50")[0]["environments"]) == []
    change(machine, "undo")
    assert exactly(disk) == before
    change(machine, "rm", "--now", env)
    assert not list(disk.glob(".pyroost-*")) and "mine.txt" in names_under(machine.folder / "state")


@pytest.fixture
def open_folder():
    """One that an ordinary user can reach."""
    need(os.geteuid() == 0, "root, to become another user")
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def as_nobody(work):
    def become():
        os.setgid(NOBODY)
        os.setuid(NOBODY)
        work()

    assert not killed_at(None, become)


@pytest.mark.mount  # for the need of root
@pytest.mark.parametrize("sealed", ["env", "env/notes", "env/lib/*/site-packages"])
def test_an_ordinary_user_with_read_only_folders(open_folder, sealed):
    env, context = lay_out(open_folder / "world"), context_in(open_folder)

    def work():
        before = exactly(env.parent)
        for plan in (trashing.removal, lambda *_: syncing(env, env / "bin/new", "")):
            done(context, plan(env, context))
            done(context, *undoing(context))
            # A folder that cannot leave its parent is kept there.
            assert exactly(env.parent, without=list(env.parent.glob(".pyroost-*"))) == before
        done(context, trashing.removal(env, context))
        assert done(context, *trashing.emptying(context))[0].warnings == ()
        names = names_under(open_folder)
        assert "mine.txt" in names and "published.py" not in names
        done(context, *trashing.emptying(context, forget=True))
        assert names_under(open_folder) == ["list.txt"]

    work()  # as root first, which imports what the other user may not be able to read
    next(lay_out(env.parent).parent.glob(sealed)).chmod(0o555)
    trashing.give_away(open_folder)
    as_nobody(work)


@pytest.mark.mount  # for the need of root
def test_root_leaves_another_users_files_theirs(open_folder):
    env, context = lay_out(open_folder / "world"), context_in(open_folder)
    trashing.give_away(env.parent)
    before = exactly(env.parent)
    for plan in (
        lambda: trashing.removal(env, context),
        lambda: syncing(env, env / "notes/mine.txt", "new"),
        lambda: plan_of(env, Write(str(env / "notes/mine.txt"), "new")),
    ):
        done(context, plan())
        assert {owner for _, owner, _ in exactly(env.parent).values()} == {NOBODY}
        done(context, *undoing(context))
        assert exactly(env.parent) == before


@pytest.mark.mount
def test_what_a_user_cannot_take_out_of_an_image_stays_whole(open_folder, mount):
    env = lay_out(open_folder / "image/world")
    trashing.give_away(open_folder)
    os.chown(env / "notes", 0, 0)
    trashing.as_image(open_folder / "image", mount)
    os.chown(open_folder / "image", NOBODY, NOBODY)
    context, before = context_in(open_folder), exactly(env.parent)
    plan = trashing.removal(env, context)

    def work():
        [result] = applied(context, plan)
        assert result.status == "failed" and f"{env}/notes: it is another user's" in result.reason

    as_nobody(work)
    assert exactly(env.parent) == before and names_under(open_folder / "state") == []
