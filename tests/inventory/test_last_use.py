"""Real interpreters and real tools leave the traces, on environments made to look old."""

import os
import subprocess
import time
import venv
from datetime import datetime
from types import SimpleNamespace

import pytest
import trio

from pyroost.features import measuring
from pyroost.features.inventory import last_uses, take_inventory, with_bases
from pyroost.features.last_use import keeps_access_times, last_use, seen_in_use_since
from pyroost.features.listing import ListParams
from pyroost.locators.disk.sizes import read_folder, walk
from pyroost.locators.packages.installed import read_packages
from pyroost.supervision.deadlines import Deadline
from tests.inventory.support import DAY, LIBRARY, age, dist_info, venv_with
from tests.support.inprocess import call, context_for, identified
from tests.support.needs import need
from tests.support.trees import (
    REAL_PYTHON,
    REAL_VERSION,
    conda_environment,
    installation,
    link,
    script,
    write,
)
from tests.support.trees import venv as fake_venv


def days_unused(prefix):
    context = context_for(prefix.parent)
    used = call(last_use, identified(prefix, context), context)
    return None if used is None else round((time.time() - used) / DAY)


def run(prefix, code="pass", *options):
    subprocess.run([prefix / "bin/python", *options, "-c", code], check=True, env={})


@pytest.fixture(autouse=True)
def access_times(tmp_path):
    need(keeps_access_times(str(tmp_path)), "a file system that keeps access times")


@pytest.fixture(params=["bare", "with a package", "with a .pth file"])
def prefix(request, tmp_path):
    prefix = tmp_path / "env"
    venv.create(prefix, symlinks=True)
    if request.param != "bare":
        dist_info(prefix / LIBRARY, "thing", "1.0")
        write(prefix / LIBRARY / "thing/__init__.py")
        run(prefix, "import thing")
    if request.param == "with a .pth file":
        write(prefix / LIBRARY / "hook.pth", "import os\n")
    age(prefix, 200)
    return prefix


def test_running_moves_it_and_our_own_looking_does_not(prefix):
    context = context_for(prefix.parent)
    call(read_packages, identified(prefix, context), context)
    walk(str(prefix))
    assert [days_unused(prefix), days_unused(prefix)] == [200, 200]
    run(prefix)
    assert days_unused(prefix) == 0


def access_times_in(prefix):
    """Of all that a run or an import would move. The paths are found first, since that looks."""
    folder = prefix / LIBRARY
    files = [path for path in prefix.rglob("*") if path.is_file() and not path.is_symlink()]
    paths = [*files, folder, *folder.glob("*/")]
    return lambda: {path: path.lstat().st_atime_ns for path in paths}


@pytest.mark.slow
def test_none_of_our_reading_commands_counts_as_use(machine):
    project = write(machine.workspace / "app/requirements.txt").parent
    venv.create(project / ".venv", symlinks=True)
    prefixes = [
        project / ".venv",
        conda_environment(machine.home / ".conda/envs/bio", REAL_VERSION),
    ]
    for prefix in prefixes:
        dist_info(prefix / LIBRARY, "thing", "1.0")
        write(prefix / LIBRARY / "thing/__init__.py")
        write(prefix / LIBRARY / "thing/__pycache__/__init__.cpython-311.pyc")
        write(prefix / LIBRARY / "hook.pth", "import os\n")
        body = (
            "import sys\nfrom thing import main\n\nif __name__ == '__main__':\n    sys.exit(main())"
        )
        script(prefix / "bin/pip", body, prefix / "bin/python")
        script(prefix / "bin/pydoc3", body.replace("thing", "gone"), prefix / "bin/python")
    (prefixes[1] / "bin/pip").unlink()  # so that site-packages is searched for what is gone
    readers = [access_times_in(prefix) for prefix in prefixes]
    for prefix in prefixes:
        age(prefix, 200)
    before = [read() for read in readers]
    for words in (
        ["list"],
        ["list", "--long"],
        ["list", "--has", "thing"],
        ["doctor"],
        ["which"],
        *(["packages", prefix] for prefix in prefixes),
        ["rm", "--dry-run", "--force", *prefixes],
        ["repair", "--all", "--dry-run"],
        ["clean", "--dry-run", "--orphaned", "--broken", "--unused", "1d"],
    ):
        done = machine.run(*words, "--deadline=120", cwd=project)
        assert done.returncode == 0, done.stderr
        assert [read() for read in readers] == before, words
    assert [days_unused(prefix) for prefix in prefixes] == [200, 200]


@pytest.mark.parametrize(
    "look", ["du -s .", "find . -name x", "cat pyvenv.cfg bin/activate; ls -lL . bin"]
)
def test_another_tool_looking_does_not_move_it(prefix, look):
    subprocess.run(look, shell=True, cwd=prefix, check=True, capture_output=True)
    assert days_unused(prefix) == 200


@pytest.mark.parametrize("options", [(), ("-B",)])
def test_an_import_still_shows_after_a_walk_of_the_tree(tmp_path, options):
    venv.create(prefix := tmp_path / "env", symlinks=True)
    write(prefix / LIBRARY / "thing/__init__.py")
    run(prefix, "import thing", *options)
    age(prefix, 200)
    subprocess.run(["du", "-s", prefix], check=True, capture_output=True)
    assert days_unused(prefix) == 200
    run(prefix, "import thing", *options)
    assert days_unused(prefix) == 0


def test_a_start_still_shows_after_a_walk_of_the_tree(prefix):
    subprocess.run(["du", "-s", prefix], check=True, capture_output=True)
    run(prefix)
    assert days_unused(prefix) == 0


@pytest.mark.parametrize("walked", [False, True])
@pytest.mark.parametrize("file", ["alone.py", "package/__init__.py", "space/inner/__init__.py"])
def test_an_import_by_another_python_moves_it(tmp_path, file, walked):
    venv.create(prefix := tmp_path / "env", symlinks=True)
    write(prefix / LIBRARY / "hook.pth", "import os\n")
    write(prefix / LIBRARY / file)
    age(prefix, 200)
    if walked:
        subprocess.run(["du", "-s", prefix], check=True, capture_output=True)
    module = file.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
    variables = {"PYTHONPATH": str(prefix / LIBRARY)}
    subprocess.run([REAL_PYTHON, "-B", "-c", f"import {module}"], check=True, env=variables)
    assert days_unused(prefix) == 0


@pytest.mark.parametrize("version", ["3.12.1", None])
@pytest.mark.parametrize("used", ["bin/samtools", "sbin/nginx", "bin/java", "lib/libcudart.so.12"])
def test_any_program_or_library_of_a_conda_environment_moves_it(tmp_path, version, used):
    prefix = conda_environment(tmp_path / "bio", version)
    for name in ("bin/samtools", "sbin/nginx", "lib/jvm/bin/java", "lib/libcudart.so.12"):
        script(prefix / name, "exit 0")
    link(prefix / "bin/java", "../lib/jvm/bin/java")
    link(prefix / "bin/sh", "/bin/sh")  # whose use is not this environment's
    age(prefix, 200)
    assert days_unused(prefix) == 200
    subprocess.run([prefix / used], check=True)
    assert days_unused(prefix) == 0


def test_installing_and_running_a_program_each_move_it(prefix):
    program = script(prefix / "bin/linter", "exit 0")
    age(prefix, 200)
    subprocess.run([program], check=True)
    assert days_unused(prefix) == 0
    age(prefix, 200)
    dist_info(prefix / LIBRARY, "new", "1.0")
    assert days_unused(prefix) == 0


def test_a_hard_linked_file_does_not_lend_one_environment_the_use_of_another(tmp_path):
    used, idle = tmp_path / "used", tmp_path / "idle"
    for each in (used, idle):
        venv.create(each, symlinks=True)
    os.link(write(used / LIBRARY / "hook.pth", "import os\n"), idle / LIBRARY / "hook.pth")
    age(tmp_path, 200)
    run(used)
    assert (days_unused(used), days_unused(idle)) == (0, 200)


@pytest.mark.parametrize("flag", ["ST_NOATIME", "ST_RDONLY"])
def test_it_is_unknown_without_access_times(tmp_path, monkeypatch, flag):
    prefix = venv_with(tmp_path / "env", thing="1.0")
    monkeypatch.setattr(os, "statvfs", lambda _: SimpleNamespace(f_flag=getattr(os, flag)))
    assert days_unused(prefix) is None


@pytest.mark.parametrize("kind", ["overlay", "nfs4", "cifs", "fuse.sshfs", "virtiofs"])
def test_it_is_unknown_where_a_read_may_leave_no_trace(tmp_path, monkeypatch, kind):
    prefix = venv_with(tmp_path / "env", thing="1.0")
    rows = [
        "1 0 8:1 / / rw,relatime - ext4 disk rw",
        f"2 1 0:9 / {prefix} rw,relatime - {kind} a rw",
    ]
    table = write(tmp_path / "mountinfo", rows[0])
    monkeypatch.setattr("pyroost.locators.disk.mounts.MOUNT_TABLE", table)
    assert days_unused(prefix) == 0
    write(table, "\n".join(rows))
    assert days_unused(prefix) is None


async def test_a_python_is_in_use_while_an_environment_made_from_it_is(machine):
    base = installation(machine.folder / "python")
    write(machine.folder / "python/lib/python3.12/site-packages/README.txt")
    age(machine.folder / "python", 200)
    age(fake_venv(machine.folder / "env", base, "3.12.1"), 30)
    async with machine.roost() as roost:
        records = [await roost.resolve(each) for each in (base, machine.folder / "env")]
        for listed, days in ((records[:1], 200), (records, 30)):
            times = await last_uses(roost._caller, listed, Deadline.after(60, trio.current_time()))
            times = with_bases(listed, times, ())
            assert round((time.time() - times[records[0].id]) / DAY) == days


async def test_it_is_known_though_measuring_ran_out_of_time_first(machine, monkeypatch):
    monkeypatch.setattr("pyroost.features.inventory._SHARE_OF_SIZES", 1e-9)
    prefix = fake_venv(machine.home / ".venvs/env", installation(machine.folder / "py"), "3.12.1")
    age(prefix, 30)
    async with machine.roost() as roost:
        deadline = Deadline.after(60, trio.current_time())
        report = await take_inventory(roost._caller, ListParams(), deadline)
    [record] = [each for each in report.environments if each.prefix == str(prefix)]
    assert (report.complete, record.bytes) == (False, None)
    assert round((time.time() - datetime.fromisoformat(record.last_used).timestamp()) / DAY) == 30


@pytest.mark.parametrize("used", ["space/part3/deep/__init__.py", "space/part7/plain.py"])
@pytest.mark.parametrize("files_per_batch", [1, 5, 20, 10_000])
def test_a_walk_that_is_shared_out_finds_the_last_import(
    tmp_path, monkeypatch, used, files_per_batch
):
    prefix, context = fake_venv(tmp_path / "env"), context_for(tmp_path)
    for number in range(12):
        for name in ("deep/__init__.py", "deep/inner/unread.py", "plain.py"):
            write(prefix / LIBRARY / f"space/part{number}" / name)
    record = identified(prefix, context)
    age(prefix, 200)
    for path, days in (used, 30), ("space/part5/deep/inner/unread.py", 1):
        os.utime(prefix / LIBRARY / path, (time.time() - days * DAY, 1))
    monkeypatch.setattr(measuring, "_FILES_PER_BATCH", files_per_batch)
    orders, uses = [measuring._Order(str(prefix), frozenset(), (record,))], []
    for order in orders:  # which grows
        [tree], further = call(measuring.measure, context, (order,))
        uses.append(tree.last_uses[record.id])
        orders += further
    assert round((time.time() - max(uses)) / DAY) == days_unused(prefix) == 30


@pytest.mark.parametrize(("used", "is_installed"), [("", True), ("thing/__init__.py", False)])
def test_a_folder_that_cannot_be_read_hides_no_other_use(tmp_path, monkeypatch, used, is_installed):
    def refusing(path):
        if path.endswith("/bin"):
            raise PermissionError(13, "Permission denied")
        return read_folder(path)

    prefix, context, now = fake_venv(tmp_path / "env"), context_for(tmp_path), time.time()
    write(prefix / LIBRARY / "thing/__init__.py")
    record = identified(prefix, context)
    age(prefix, 200)
    monkeypatch.setattr("pyroost.features.last_use.read_folder", refusing)
    assert not call(seen_in_use_since, now - 30 * DAY, record, context)
    os.utime(prefix / LIBRARY / used, (1, now) if is_installed else (now, 1))
    assert call(seen_in_use_since, now - 30 * DAY, record, context)
