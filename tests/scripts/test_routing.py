import json
import os
import shutil

import pytest
import trio
from msgspec.structs import replace

from pyroost import PyroostError
from pyroost.actors.change.journal import Journal, Transaction, has_journals
from pyroost.actors.change.store import Store
from pyroost.locators.disk.places import state_folder
from pyroost.locators.model.plan import Remove
from pyroost.locators.model.record import Environment
from pyroost.locators.scripts.routing import association_file, encode_association, newest
from pyroost.locators.tools.script import prefer_for_script
from tests.changing.support import context_in, plan_of
from tests.scripts.support import entry_for, lock_of, mark_moved, write_script
from tests.support import trees
from tests.support.inprocess import call


@pytest.fixture
def script(machine):
    return write_script(machine.workspace / "my tool.py", "rich")


@pytest.fixture
def venv(machine, base):
    return trees.venv(machine.folder / "venv", base, "3.12.1")


def routed(script, context):
    return call(prefer_for_script, str(script), context)


def python_of(prefix):
    return str(prefix / "bin/python")


def store(script, context, contents):
    return trees.write(call(association_file, str(script), context), contents)


@pytest.mark.parametrize(
    ("versions", "wanted", "chosen"),
    [
        ("3.9.1 3.12.1 3.10.4", None, "3.12.1"),
        ("3.9.1 3.12.1 3.10.4", "<3.11", "3.10.4"),
        ("3.12.1 3.14.0rc1", ">=3.11", "3.12.1"),
        ("3.13.1 3.14.0rc1", ">=3.13.0a1", "3.14.0rc1"),
        ("3.12.1 3.14.0rc1", ">=3.13", "3.14.0rc1"),
        ("2.7.18", None, None),
        ("3.12.1", ">=3.13", None),
    ],
)
def test_the_newest_suitable_python_is_chosen(versions, wanted, chosen):
    best = newest([Environment(version=each) for each in versions.split()], wanted)
    assert (best and best.version) == chosen


def test_among_equals_the_ordinary_cpython_is_chosen():
    ordinary = Environment(version="3.13.1", implementation="cpython", free_threaded=False)
    others = [replace(ordinary, implementation="pypy"), replace(ordinary, free_threaded=True)]
    assert newest([*others, ordinary, replace(ordinary, id="later")], None) is ordinary


@pytest.mark.parametrize("text", ["print(1)\n", "# /// script\n# never closed\n"])
def test_a_file_without_a_block_is_not_routed(script, context, text):
    assert routed(trees.write(script, text), context) is None


def test_nothing_is_routed_when_scripts_are_off(script, context):
    assert routed(script, replace(context, variables={"PYROOST_SCRIPTS": "0"})) is None


def test_without_an_environment_the_reason_gives_the_command(script, context):
    preference = routed(script, context)
    assert preference.path is None
    assert f"pyroost script create '{script}'" in preference.reason


def test_a_parse_error_is_the_reason(script, context):
    preference = routed(write_script(script, "rich>"), context)
    assert preference.path is None
    assert f"{script}, line 2: " in preference.reason


def test_changed_dependencies_mean_another_environment(root, base, script, context):
    first, second = entry_for(root, base, "rich"), entry_for(root, base, "rich", "six")
    assert routed(script, context).path == python_of(first)
    assert routed(write_script(script, "Six", "rich"), context).path == python_of(second)
    assert routed(write_script(script, "six"), context).path is None


def test_the_newest_entry_that_meets_requires_python_is_chosen(
    machine, root, base, script, context
):
    later = trees.installation(machine.folder / "later", "3.13.0")
    old, new = entry_for(root, base, "rich"), entry_for(root, later, "rich", version="3.13.0")
    assert routed(script, context).path == python_of(new)
    assert routed(write_script(script, "rich", python="<3.13"), context).path == python_of(old)
    assert routed(write_script(script, "rich", python=">3.13"), context).path is None


def test_a_moved_entry_is_routed_to_and_the_reason_says_so(root, base, script, context):
    mark_moved(prefix := entry_for(root, base, "rich"))
    preference = routed(script, context)
    assert (preference.path, "has been moved" in preference.reason) == (python_of(prefix), True)


def test_a_locked_entry_is_not_routed_to(root, base, script, context):
    lock_of(entry_for(root, base, "rich")).mkdir()
    assert routed(script, context).path is None


def test_an_association_wins_for_as_long_as_it_can_serve(root, base, script, venv, context):
    cached = entry_for(root, base, "rich")
    store(script, context, encode_association(str(script), python_of(venv)))
    assert routed(script, context).path == python_of(venv)
    assert routed(write_script(script, "rich>"), context).path == python_of(venv)
    too_old = routed(write_script(script, "rich", python=">=3.13"), context)
    assert (too_old.path, "is Python 3.12.1, not >=3.13" in too_old.reason) == (None, True)
    shutil.rmtree(venv)
    gone = routed(write_script(script, "rich"), context)
    assert (gone.path, "is gone" in gone.reason) == (python_of(cached), True)


async def test_an_association_is_set_read_and_unset_and_survives_a_restart(
    machine, root, base, script, venv
):
    async with machine.roost() as roost:
        assert await roost.script_association(script) is None
        assert await roost.associate_script(script, venv) == python_of(venv)
    shutil.rmtree(machine.cache, ignore_errors=True)
    cached = entry_for(root, base, "rich")
    async with machine.roost() as roost:
        alias = trees.link(machine.home / "alias.py", script)
        assert await roost.script_association(alias) == python_of(venv)
        assert (await roost.script_environment(script)).environment.prefix == str(venv)
        assert await roost.associate_script(script, None) is None
        assert await roost.script_association(script) is None
        assert (await roost.script_environment(script)).environment.prefix == str(cached)


async def test_an_association_is_stored_without_settling_other_changes(machine, script, venv):
    """The daemon serves this call, and must change no environment."""
    doomed = trees.venv(machine.folder / "doomed")
    context = context_in(machine.folder)
    transaction = Transaction(
        Store(state_folder(context)), Journal.of(plan_of(doomed, Remove(str(doomed))), None)
    )
    transaction.begin()
    async with machine.roost(variables=context.variables) as roost:
        assert await roost.associate_script(script, venv) == python_of(venv)
    assert call(has_journals, context)


async def test_concurrent_writers_lose_no_association(machine, venv):
    names = [*(f"{n}.py" for n in range(5)), os.fsdecode(b"\xff\n.py")]
    scripts = [write_script(machine.workspace / name) for name in names]
    async with machine.roost() as one, machine.roost() as other:
        async with trio.open_nursery() as nursery:
            for script in scripts:
                nursery.start_soon(one.associate_script, script, venv)
                nursery.start_soon(other.associate_script, script, venv)
        assert [await one.script_association(each) for each in scripts] == [python_of(venv)] * 6


@pytest.mark.parametrize(
    ("contents", "fault"),
    [("{", "not JSON"), ("[]", "damaged"), (json.dumps({"schema": 2}), "a later release")],
)
async def test_an_unreadable_association_is_reported_and_never_overwritten(
    machine, script, venv, context, contents, fault
):
    file = store(script, context, contents)
    async with machine.roost() as roost:
        for environment in (venv, None):
            with pytest.raises(PyroostError, match=fault):
                await roost.associate_script(script, environment)
        with pytest.raises(PyroostError, match=fault):
            await roost.script_association(script)
        selection = await roost.script_environment(script)
    assert (selection.environment, fault in selection.reason) == (None, True)
    assert file.read_text() == contents


async def test_only_a_script_and_a_working_environment_can_be_associated(machine, script, venv):
    plain = trees.write(machine.workspace / "plain.py")
    broken = trees.venv(machine.folder / "broken", machine.folder / "gone/python")
    async with machine.roost() as roost:
        for file, environment, fault in (
            (plain, venv, "has no `# /// script` block"),
            (machine.workspace / "absent.py", venv, "does not exist"),
            (script, machine.home, "holds no Python"),
            (script, broken, "is gone"),
        ):
            with pytest.raises(PyroostError, match=fault):
                await roost.associate_script(file, environment)
        assert await roost.script_association(script) is None
        assert "has no `# /// script` block" in (await roost.script_environment(plain)).reason
