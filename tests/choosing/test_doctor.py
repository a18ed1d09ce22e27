import json
import os

import pytest

from pyroost.choosing.sizes import measure
from tests.choosing.support import HOSTILE_NAMES, install_editable, real_venv
from tests.support.inprocess import call, context_for
from tests.support.trees import REAL_PYTHON, link, script, venv, write

MIB = 1 << 20


def doctor(machine, *words, **options):
    """The diagnosis, and its findings on this machine by code."""
    done = machine.run("doctor", "--json", machine.workspace, *words, **options)
    diagnosis = json.loads(done.stdout)
    own = [each for each in diagnosis["findings"] if each["path"].startswith(str(machine.folder))]
    return diagnosis, {(each["code"], each["path"]): each for each in own}, done


def snapshot(*folders):
    paths = (path for folder in folders for path in folder.rglob("*"))
    return {path: path.lstat().st_ctime_ns for path in paths}


def test_broken_moved_and_orphaned_environments_each_get_a_remedy(machine):
    workspace, gone = machine.workspace, machine.folder / "gone"
    venv(workspace / "healthy/.venv")
    broken = venv(workspace / "broken/.venv", gone / "python")
    real_venv(workspace / "before/.venv").parent.rename(workspace / "after")
    linked = venv(machine.home / ".virtualenvs/linked")
    write(linked / ".project", f"{gone}\n")
    poetry = machine.home / ".cache/pypoetry/virtualenvs"
    install_editable(orphan := venv(poetry / "my-app-AAAAAAAA-py3.12"), "my_app", gone)
    install_editable(venv(poetry / "alive-AAAAAAAA-py3.12"), "its_dependency", gone)
    before = snapshot(machine.home, workspace)
    diagnosis, findings, done = doctor(machine, "--sizes")
    assert findings.keys() == {
        ("base-missing", str(broken)),
        ("moved", str(workspace / "after/.venv")),
        ("orphaned", str(linked)),
        ("orphaned", str(orphan)),
    }
    assert f"python3 -m venv {broken}" in findings["base-missing", str(broken)]["remedy"]
    assert all(each["remedy"] for each in findings.values())
    assert (done.returncode, diagnosis["complete"]) == (0, True)
    assert snapshot(machine.home, workspace) == before


def test_slow_and_hanging_interpreters_are_named_even_with_a_warm_cache(machine):
    slow = script(machine.bin / "python3", f'/bin/sleep 0.7; exec {REAL_PYTHON} "$@"')
    machine.run("list")
    hanging = script(machine.bin / "python3.9", "exec /bin/sleep 600")
    diagnosis, findings, done = doctor(machine, "--deadline", "8")
    assert findings.keys() == {("slow-interpreter", str(slow)), ("unresponsive", str(hanging))}
    assert (done.returncode, diagnosis["complete"]) == (3, False)
    assert machine.leftovers() == []


@pytest.mark.mount
def test_a_dead_path_is_named(machine, dead_mount):
    with dead_mount() as mount:
        diagnosis, _, done = doctor(machine, "--deadline", "4", variables={"PATH": f"{mount}/bin"})
    dead = [each["path"] for each in diagnosis["findings"] if each["code"] == "dead-path"]
    assert dead
    assert all(path.startswith(str(mount)) for path in dead)
    assert done.returncode == 3


def test_the_text_has_a_bar_for_each_manager_and_keeps_names_literal(machine):
    for name in HOSTILE_NAMES:
        venv(machine.workspace / name / ".venv", machine.folder / "gone")
    diagnosis, _, _ = doctor(machine)
    text = machine.run("doctor", machine.workspace, "--sizes").stdout
    bars = {line.split()[0] for line in text.splitlines() if line.endswith("█")}
    assert bars == {manager["name"] for manager in diagnosis["managers"]}
    assert text.count("remedy: reinstall that Python") == len(HOSTILE_NAMES)
    assert "[bold]" in text
    assert "\x1b" not in text


def test_sizes_count_hard_links_once_and_follow_no_link(tmp_path):
    first, second, inner = tmp_path / "first", tmp_path / "second", tmp_path / "first/envs/inner"
    shared = write(first / "lib/shared", os.urandom(4 * MIB))
    os.link(write(first / "own", os.urandom(2 * MIB)), first / "own-again")
    write(inner / "file", os.urandom(MIB))
    link(second / "outside", write(tmp_path / "outside/file", os.urandom(8 * MIB)).parent)
    os.link(shared, second / "shared")
    sizes = call(measure, context_for(tmp_path), (str(first), str(second), str(inner)))
    in_mib = {s.prefix: (s.bytes // MIB, s.exclusive_bytes // MIB) for s in sizes.environments}
    assert in_mib == {str(first): (6, 2), str(second): (4, 0), str(inner): (1, 1)}
    assert (sizes.total_bytes // MIB, sizes.complete) == (7, True)
