"""A real disk that ignores case: the temporary folder if it does, and else an exFAT image."""

import json
import shutil
import subprocess
import sys
from contextlib import ExitStack

import pytest

from pyroost.features.remove.planning import Target, plan_removals
from pyroost.locators.disk import paths
from pyroost.locators.search.registry import new_reader
from tests.support.hung_mount import can_mount
from tests.support.inprocess import call, context_for, found, identified
from tests.support.needs import need, program
from tests.support.trees import REAL_PYTHON, REAL_VERSION, binary, link, script, write

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def mounted(tmp_path_factory):
    top = tmp_path_factory.mktemp("case").resolve()
    folder, image = top / "disk", top / "image"
    folder.mkdir()
    if (top / "DISK").exists():
        yield folder
        return
    need(can_mount(), "root and /dev/fuse")

    def run(name, *words):
        done = subprocess.run([program(name), *words], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    with open(image, "wb") as file:
        file.truncate(32 << 20)
    run("mkfs.exfat", image)
    with ExitStack() as stack:
        device = run("losetup", "--find", "--show", image)
        stack.callback(run, "losetup", "--detach", device)
        run("mount.exfat-fuse", device, folder)
        stack.callback(run, "umount", "--lazy", folder)
        yield folder


@pytest.fixture
def disk(mounted, tmp_path):
    (mounted / tmp_path.name).mkdir()
    return mounted / tmp_path.name


@pytest.fixture(params=["tries the other case", "lists each folder"])
def either_way(request, monkeypatch):
    """As on Linux, and as on macOS."""
    monkeypatch.setattr(paths, "_ALWAYS_LOOK", request.param == "lists each folder")


def venv(prefix):
    """With a copy for an interpreter, since exFAT has no links."""
    home = REAL_PYTHON.rpartition("/")[0]
    write(prefix / "pyvenv.cfg", f"home = {home}\nversion = {REAL_VERSION}\n")
    binary(prefix / "bin/python")
    return prefix


def refusals(prefix, context):
    [removal] = call(plan_removals, context, (Target(identified(prefix, context)),))
    return {(each.code, each.forceable) for each in removal.plan.refusals}


@pytest.mark.parametrize("typed", ["Café/Web", "café/web", "CAFÉ/WEB", "café/web/../WEB/."])
@pytest.mark.parametrize("listed_first", [False, True])
def test_a_real_path_is_spelt_as_the_disk_lists_it(disk, either_way, typed, listed_first, tmp_path):
    (disk / "Café/Web").mkdir(parents=True)
    through_a_link, reader = link(tmp_path / "link", disk / typed), new_reader()
    if listed_first:
        reader.listing(str(disk))
    for path in (f"{disk}/{typed}", str(through_a_link)):
        assert reader.resolve(path) == (str(disk / "Café/Web"), "folder")
    assert reader.kind(str(disk / "café/other")) == "missing"


def test_a_folder_that_two_tools_spell_differently_is_listed_once(disk, either_way):
    prefix = venv(disk / "home/envs/web")
    records = found(context_for(disk, variables={"WORKON_HOME": disk / "HOME/Envs"}))
    assert [(each.prefix, each.problem) for each in records] == [(str(prefix), None)]


@pytest.mark.parametrize(("workspace", "on_path"), [("App", "app"), ("app", "APP"), ("aPP", "App")])
def test_nothing_of_a_workspace_is_run_in_any_spelling(
    disk, either_way, workspace, on_path, tmp_path
):
    script(disk / "app/bin/python3", f": > {tmp_path}/ran")
    path = [disk / on_path / "bin"]
    [record] = found(context_for(disk, workspaces=[disk / workspace], path=path), ["system"])
    assert record.problem.code == "not-run"
    assert not (tmp_path / "ran").exists()
    found(context_for(disk, path=path), ["system"])
    assert (tmp_path / "ran").exists(), "outside a workspace it is run"


@pytest.mark.parametrize(
    ("fields", "refusal"),
    [
        (lambda env: {"home": f"{env}/share"}, ("home", False)),
        (lambda env: {"variables": {"PYROOST_STATE_DIR": env / "share"}}, ("own", False)),
        (lambda env: {"variables": {"VIRTUAL_ENV": env}}, ("active", True)),
    ],
)
def test_what_protects_an_environment_does_so_in_any_spelling(disk, either_way, fields, refusal):
    (venv(disk / "env") / "share").mkdir()
    assert refusals(disk / "Env", context_for(disk)) == set()
    assert refusal in refusals(disk / "Env", context_for(disk, **fields(disk / "ENV")))


@pytest.mark.parametrize("name", [".GIT/HEAD", "PyProject.toml", "Main.PY", "share/app/.Git/HEAD"])
def test_a_projects_own_files_are_known_in_any_spelling(disk, name):
    write(venv(disk / "env") / name)
    assert ("project", False) in refusals(disk / "env", context_for(disk))


@pytest.mark.parametrize("started_as", ["ENV/BIN/sleep", "ENV/share/sleep"])
def test_a_process_is_seen_however_its_program_was_typed(disk, started_as):
    (venv(disk / "env") / "share").mkdir()
    shutil.copy(shutil.which("sleep"), disk / started_as)
    with subprocess.Popen([disk / started_as, "60"]) as process:
        try:
            assert ("in-use", True) in refusals(disk / "env", context_for(disk))
        finally:
            process.kill()


def test_rm_removes_one_environment_once_however_it_is_typed(disk, machine):
    gone, kept = venv(disk / "Envs/web"), venv(disk / "Envs/api")
    done = machine.run("rm", "--yes", "--json", disk / "envs/WEB", disk / "ENVS/Web")
    changes = json.loads(done.stdout)["changes"]
    assert [(each["prefix"], each["status"]) for each in changes] == [(str(gone), "done")]
    assert list(kept.parent.iterdir()) == [kept]


def test_names_that_differ_in_case_stay_apart_on_a_disk_that_heeds_it(tmp_path, either_way):
    need(sys.platform == "linux", "a disk that heeds case")
    for name in ("web", "WEB"):
        (tmp_path / name).mkdir()
    reader = new_reader()
    for name, kind in (("web", "folder"), ("WEB", "folder"), ("Web", "missing")):
        assert reader.resolve(str(tmp_path / name)) == (str(tmp_path / name), kind)
