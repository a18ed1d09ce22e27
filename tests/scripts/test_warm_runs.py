"""``script run`` when the environment is there already, alone and through the daemon."""

import json
import os
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import asdict

from pyroost._script_claim import claim
from pyroost.cli.console import Exec
from pyroost.features.scripts.building import survey_script
from pyroost.locators.disk.calls import Calls
from pyroost.locators.scripts.cache import SOURCES_NOTE, parse_sidecar
from pyroost.locators.scripts.routing import association_file, encode_association
from pyroost.locators.search.registry import new_reader
from tests.scripts.support import (
    KEY,
    editors_lock,
    entry,
    entry_for,
    fake_uv,
    mark_moved,
    note_use,
    script_command,
    sidecar_fields,
    write_script,
)
from tests.support import trees
from tests.support.inprocess import call
from tests.support.machine import eventually

SAY_PREFIX = "import sys; print(sys.prefix)"


@pytest.fixture
def daemon(machine):
    process = subprocess.Popen(machine.command("daemon", "run"), env=machine.variables)
    with process:
        try:
            assert eventually(lambda: machine.run("daemon", "status").returncode == 0, 60)
            yield
        finally:
            process.terminate()


@pytest.fixture
def uv_commands(machine):
    return fake_uv(machine)


@pytest.fixture
def script(machine):
    trees.link(machine.bin / "python3", trees.REAL_PYTHON)
    return write_script(machine.home / "a.py", python=f"=={trees.REAL_VERSION}", body=SAY_PREFIX)


@pytest.fixture
def prefix(root):
    return entry_for(root, trees.REAL_PYTHON, version=trees.REAL_VERSION, days_ago=9)


def was_just_used(prefix):
    sidecar = parse_sidecar((prefix / ".meta.json").read_bytes())
    return abs(datetime.now(UTC) - sidecar.last_used) < timedelta(hours=1)


def runs_without_a_runtime(machine, script, prefix):
    """A daemon that is slow to answer is passed over, so callers may have to ask again."""
    done = script_command(machine, "run", script, variables={"PYTHONPROFILEIMPORTTIME": 1})
    assert done.stdout == f"{prefix}\n", done.stderr
    assert " pyroost.client\n" in done.stderr
    return " trio\n" not in done.stderr


def install_newer_python(machine):
    newer = trees.installation(machine.folder / "newer", "3.99.0")
    trees.link(machine.bin / newer.name, newer)


def test_the_daemon_spares_a_warm_run_its_own_search(machine, daemon, script, prefix):
    install_newer_python(machine)  # which requires-python rules out
    assert eventually(lambda: runs_without_a_runtime(machine, script, prefix), 120)
    assert was_just_used(prefix)


def test_the_daemon_knows_an_association(machine, daemon, script, context):
    venv = trees.venv(machine.folder / "mine")
    association = encode_association(str(script), str(venv / "bin/python"))
    trees.write(call(association_file, str(script), context), association)
    assert eventually(lambda: runs_without_a_runtime(machine, script, venv), 120)


@pytest.mark.parametrize("flags", [(), ("--no-daemon",)])
def test_a_script_is_activated_as_any_command_is(machine, daemon, script, context, flags):
    science = trees.conda_environment(machine.folder / "science", version=None)
    trees.write(science / f"conda-meta/python-{trees.REAL_VERSION}-h0_0.json", "{}")
    trees.write(science / "etc/conda/activate.d/a.sh", 'export DATA="$CONDA_PREFIX/data"')
    python = trees.link(science / "bin/python", trees.REAL_PYTHON)
    write_script(script, body="import os; print(os.environ['DATA'])")
    association = encode_association(str(script), str(python))
    trees.write(call(association_file, str(script), context), association)
    assert script_command(machine, "run", *flags, script).stdout == f"{science}/data\n"


def test_with_a_daemon_a_newer_python_is_still_built_for(
    machine, daemon, script, prefix, uv_commands
):
    write_script(script)
    install_newer_python(machine)

    def builds_on_it():
        return "on Python 3.99.0" in script_command(machine, "run", script).stderr

    assert eventually(builds_on_it, 120)


def test_with_a_daemon_warnings_errors_and_rebuilds_are_the_same(
    machine, daemon, script, prefix, context, uv_commands
):
    mark_moved(prefix)
    assert "building" in script_command(machine, "run", script).stderr
    association = encode_association(str(script), str(machine.folder / "gone/bin/python"))
    trees.write(call(association_file, str(script), context), association)
    done = script_command(machine, "run", script)
    assert (done.stdout, "is gone" in done.stderr) == (f"{prefix}\n", True)
    assert "line 2: " in script_command(machine, "run", write_script(script, "a b")).stderr
    assert "does not exist" in script_command(machine, "run", "absent.py").stderr


def test_a_warm_run_takes_no_lock_so_nobody_finds_its_entry_undecided(
    machine, root, script, prefix
):
    os.utime(root, (0, 0))
    assert script_command(machine, "run", script).stdout == f"{prefix}\n"
    assert (root.stat().st_mtime, was_just_used(prefix)) == (0, True)


def test_create_dates_an_entry_that_exists_and_marks_it_as_given_out(machine, script, prefix):
    assert script_command(machine, "create", script).stdout == f"{prefix}/bin/python\n"
    assert was_just_used(prefix) and (prefix / ".given-out").exists()


def test_a_date_that_is_spelt_unusually_is_written_afresh(machine, script, prefix):
    fields = json.loads((prefix / ".meta.json").read_text())
    text = json.dumps(fields).replace("lastUsedAt", r"l\u0061stUsedAt")
    trees.write(prefix / ".meta.json", text)
    done = script_command(machine, "run", script)
    assert (done.stdout, done.stderr, was_just_used(prefix)) == (f"{prefix}\n", "", True)


def test_noting_a_use_keeps_the_rest_of_the_sidecar(root, base):
    prefix = entry(root / KEY, base)
    fields = sidecar_fields(base, days_ago=9) | {"theirs": "é"}
    sidecar = trees.write(prefix / ".meta.json", json.dumps(fields, separators=",:"))
    assert (note_use(str(prefix)), was_just_used(prefix)) == (True, True)
    assert json.loads(sidecar.read_text()) | {"lastUsedAt": ""} == fields | {"lastUsedAt": ""}


def test_an_entry_that_a_prune_has_reached_is_neither_used_nor_revived(root, base):
    prefix = entry(root / KEY, base)
    (prefix / ".meta.json").unlink()
    assert (note_use(str(prefix)), (prefix / ".meta.json").exists()) == (False, False)
    locked = entry(root / KEY[::-1], base)
    editors_lock(locked, os.getpid())
    assert not note_use(str(locked))


@pytest.mark.parametrize("rival", [None, "prune", "rebuild"])
def test_a_script_is_tried_again_if_a_rival_came_first(root, base, rival):
    prefix = entry(root / KEY, base)
    trees.write(prefix / SOURCES_NOTE, "theirs" if rival == "rebuild" else "ours")
    if rival == "prune":
        editors_lock(prefix, os.getpid())
    files = (f"{prefix}/.meta.json", f"{prefix}.lock", f"{prefix}/{SOURCES_NOTE}")
    claim = (*files, "ours", "/bin/echo", "again")
    program = asdict(Exec(("/bin/echo", "ran"), {}, "", 127, "", claim=claim))
    command = [sys.executable, "-c", f"import pyroost.client; pyroost.client.become(**{program})"]
    assert subprocess.check_output(command) == (b"again\n" if rival else b"ran\n")


def test_a_run_does_not_outdate_what_the_daemon_knows_of_the_script(script, prefix, context):
    reader = new_reader()
    time.sleep(0.05)  # a tick of the disk's clock
    assert call(survey_script, context, str(script), True, reader=reader).cached
    assert claim(str(prefix / ".meta.json"), f"{prefix}.lock") and was_just_used(prefix)
    assert reader.fingerprint.still_holds(Calls())
    (prefix / ".meta.json").write_text("{}")
    assert not reader.fingerprint.still_holds(Calls())


def test_a_scripts_children_reach_no_other_environments_program(machine, script, prefix):
    other = trees.venv(machine.folder / "other")
    trees.write(machine.bin / "pytest", f"#!{other}/bin/python\n").chmod(0o755)
    body = "import subprocess; print(subprocess.call('pytest'))"
    write_script(script, python=f"=={trees.REAL_VERSION}", body=body)
    done = script_command(machine, "run", script)
    assert (done.stdout, "belongs to another Python" in done.stderr) == ("126\n", True)
