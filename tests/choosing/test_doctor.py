import json
import site

import pytest

from pyroost.features.doctor.findings import SLOW
from tests.choosing.support import HOSTILE_NAMES, install_editable, patiently, real_venv
from tests.support.machine import SCRIPTS
from tests.support.trees import REAL_PYTHON, link, script, venv, write

pytestmark = pytest.mark.slow

MIB = 1 << 20
HOOK = """
import errno, site, sys, time
for each in {libraries!r}:
    site.addsitedir(each)
def on_event(event, arguments):
    if event == "os.scandir" and arguments[0] == {folder!r}:
        {action}
sys.addaudithook(on_event)
"""


def doctor(machine, *words, deadline=50, **options):
    """The diagnosis, and its findings on this machine by code. A busy one has slow paths."""
    words = ("--json", f"--deadline={deadline}", machine.workspace, *words)
    done = machine.run("doctor", *words, **options)
    diagnosis = json.loads(done.stdout)
    own = [each for each in diagnosis["findings"] if each["path"].startswith(str(machine.folder))]
    own = [each for each in own if each["code"] != "slow-path"]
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
    install_editable(alive := venv(poetry / "alive-AAAAAAAA-py3.12"), "its_dependency", gone)
    dangling = link(workspace / "link/.venv", gone), write(workspace / "file/.venv", f"{gone}\n")
    before = snapshot(machine.home, workspace)
    diagnosis, findings, done = doctor(machine, "--sizes")
    assert findings.keys() == {
        ("base-missing", str(broken)),
        ("moved", str(workspace / "after/.venv")),
        ("orphaned", str(linked)),
        ("orphaned", str(orphan)),
        ("source-missing", str(alive)),
        *(("leads-nowhere", str(each)) for each in dangling),
    }
    assert all(each["remedy"] for each in findings.values())
    assert (done.returncode, diagnosis["complete"]) == (0, True)
    assert snapshot(machine.home, workspace) == before


def test_slow_and_hanging_interpreters_are_named_even_with_a_warm_cache(machine):
    slow = script(machine.bin / "python3", f'/bin/sleep 0.7; exec {REAL_PYTHON} "$@"')
    machine.run("list")
    hanging = script(machine.bin / "python3.9", "exec /bin/sleep 600")
    expected = {("slow-interpreter", str(slow)), ("unresponsive", str(hanging))}
    diagnosis, findings, done = patiently(
        lambda deadline: doctor(machine, deadline=deadline + 2), lambda o: o[1].keys() == expected
    )
    assert findings.keys() == expected
    assert (done.returncode, diagnosis["complete"]) == (3, False)
    assert machine.leftovers() == []


@pytest.mark.mount
def test_a_dead_path_is_named(machine, dead_mount):
    with dead_mount() as mount:
        diagnosis, _, done = patiently(
            lambda deadline: doctor(machine, deadline=deadline, variables={"PATH": f"{mount}/bin"}),
            lambda outcome: any(each["code"] == "dead-path" for each in outcome[0]["findings"]),
        )
    dead = [each["path"] for each in diagnosis["findings"] if each["code"] == "dead-path"]
    assert dead
    assert all(path.startswith(str(mount)) for path in dead)
    assert done.returncode == 3


def doctor_where_listing(folder, action, machine):
    """Run it on a Python in which every listing of ``folder`` first does ``action``."""
    folder.mkdir()
    python = real_venv(machine.folder / "python")
    [packages] = python.glob("lib/*/site-packages")
    hook = HOOK.format(libraries=site.getsitepackages(), folder=str(folder), action=action)
    write(packages / "hook.py", hook)
    write(packages / "hook.pth", "import hook\n")
    words = (SCRIPTS / "pyroost", "doctor", "--json", "--deadline=50")
    done = machine.run(*words, program=python / "bin/python")
    [finding] = [f for f in json.loads(done.stdout)["findings"] if f["path"] == str(folder)]
    return finding, done


def test_a_folder_that_is_slow_to_list_is_named(machine):
    slow = machine.folder / "slow"
    machine.variables["PATH"] = str(slow)
    finding, done = doctor_where_listing(slow, f"time.sleep({SLOW * 1.2})", machine)
    assert (finding["code"], done.returncode) == ("slow-path", 0)
    assert "local disk" in finding["remedy"]


def test_a_folder_that_cannot_be_read_is_unfinished_and_not_dead(machine):
    failing = 'raise OSError(errno.EIO, "bad sector")'
    finding, done = doctor_where_listing(machine.home / ".virtualenvs", failing, machine)
    assert (finding["code"], done.returncode) == ("unfinished", 3)
    assert finding["message"].startswith("venv")
    assert "bad sector" in finding["message"]


def test_the_text_has_a_bar_for_each_manager_and_keeps_names_literal(machine):
    for name in HOSTILE_NAMES:
        venv(machine.workspace / name / ".venv", machine.folder / "gone")
    diagnosis, _, _ = doctor(machine)
    text = machine.run("doctor", machine.workspace, "--sizes", "-v", "--deadline=50").stdout
    bars = {line.split()[0] for line in text.splitlines() if line.endswith("█")}
    assert bars == {manager["name"] for manager in diagnosis["managers"]}
    members = [line for line in text.splitlines() if line.startswith(f"    {machine.workspace}")]
    assert len(members) == len(HOSTILE_NAMES)
    assert "[bold]" in text
    assert "\x1b" not in text
