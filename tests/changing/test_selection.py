"""What looks dead and is not: ``clean`` and ``repair --all`` pass it over, and say why."""

import json
import os
import shutil
import subprocess
import time

import pytest
from msgspec.structs import replace

from pyroost.features.last_use import keeps_access_times
from pyroost.features.remove.containers import made_in_a_container
from pyroost.features.remove.selection import Criteria, select
from tests.changing.support import snapshot
from tests.inventory.support import DAY, LIBRARY, age, dist_info
from tests.support.inprocess import call, context_for, identified
from tests.support.needs import need
from tests.support.trees import REAL_PYTHON, REAL_VERSION, link, series, venv, write


@pytest.fixture
def context(tmp_path):
    (tmp_path / "home").mkdir()
    write(tmp_path / "code/other/main.py")
    return context_for(tmp_path, roots=(str(tmp_path / "code"),))


@pytest.fixture
def access_times(tmp_path):
    need(keeps_access_times(str(tmp_path)), "a file system that keeps access times")


def verdict(prefix, context, **criteria):
    """``selected``, the code of the doubt, or ``None``."""
    records = (identified(prefix, context),)
    found = call(select, context, records, Criteria(**criteria), frozenset())
    return next(("selected" if each.why else each.doubt.code for each in found), None)


def orphan_of(project, tmp_path, days=400):
    prefix = venv(tmp_path / "home/.virtualenvs/shop")
    write(prefix / ".project", str(project))
    write(prefix / LIBRARY / "thing.py")
    age(prefix, days)
    return prefix


@pytest.mark.parametrize("how", ["file", "link"])
def test_one_that_a_known_project_selects_is_no_orphan(context, tmp_path, how):
    prefix = orphan_of(tmp_path / "code/shop", tmp_path)
    renamed = write(tmp_path / "code/webshop/requirements.txt").parent
    assert verdict(prefix, context, orphaned=True) == "selected"
    (write if how == "file" else link)(renamed / ".venv", str(prefix))
    assert verdict(prefix, context, orphaned=True) == "still-selected"


def test_nor_is_one_that_a_version_file_names(context, tmp_path):
    prefix = venv(tmp_path / "home/.pyenv/versions/shop")
    write(prefix / ".project", str(tmp_path / "code/shop"))
    age(prefix, 400)
    record = replace(identified(prefix, context), project=str(tmp_path / "code/shop"))
    write(tmp_path / "code/webshop/.python-version", "shop\n")
    [candidate] = call(select, context, (record,), Criteria(orphaned=True), frozenset())
    assert candidate.doubt.code == "still-selected"


@pytest.mark.parametrize(
    ("days", "after"), [(400, "used-lately"), (2, "used-lately"), (0, "selected")]
)
def test_nor_is_one_that_has_run_since_it_was_made(context, tmp_path, access_times, days, after):
    prefix = orphan_of(tmp_path / "code/shop", tmp_path, days)
    os.utime(tmp_path / "code", (time.time() + 1,) * 2)
    assert verdict(prefix, context, orphaned=True) == "selected"
    subprocess.run([prefix / "bin/python", "-c", "import thing"], check=True, env={})
    assert verdict(prefix, context, orphaned=True) == after


def test_a_project_in_a_repository_may_be_on_another_branch(context, tmp_path, access_times):
    write(tmp_path / "code/mono/.git/HEAD")
    write(tmp_path / "code/mono/services/api/main.py")
    prefix = orphan_of(tmp_path / "code/mono/services/shop", tmp_path)
    assert verdict(prefix, context, orphaned=True) == "may-be-on-a-branch"
    assert (
        verdict(prefix, context, orphaned=True, unused_since=time.time() - 99 * DAY) == "selected"
    )


@pytest.mark.parametrize(
    "shown",
    [
        ["vault/.directory"],
        ["vault/README.txt", "vault/Access-Your-Private-Data.desktop"],
        ["vault/AAAAAAAAAACzoKuNXNHyVpo4Tn-2Qs_x"],
        [],
    ],
    ids=["Plasma", "eCryptfs", "fscrypt", "no mount point"],
)
def test_a_project_may_be_in_a_locked_vault(context, tmp_path, shown):
    prefix = orphan_of(tmp_path / "code/vault/shop", tmp_path)
    for name in shown:
        write(tmp_path / "code" / name)
    assert verdict(prefix, context, orphaned=True) == "may-be-unmounted"


@pytest.mark.parametrize("name", ["shop-api", "shop-" + "x" * 50])
def test_a_lost_dependency_is_not_taken_for_the_project(context, tmp_path, name):
    folder = f"{name[:42]}-AAAAAAAA-py{series(REAL_VERSION)}"
    prefix = venv(tmp_path / "home/.cache/pypoetry/virtualenvs" / folder)
    for each in ("shop", name):
        origin = {"url": (tmp_path / "code" / each).as_uri(), "dir_info": {"editable": True}}
        dist_info(prefix / LIBRARY, each, "1", origin)
        write(prefix / LIBRARY / f"{each}.pth")
    age(prefix, 400)
    project = write(tmp_path / "code" / name / "pyproject.toml").parent
    assert verdict(prefix, context, orphaned=True) is None
    shutil.rmtree(project)
    assert verdict(prefix, context, orphaned=True) == "selected"


def test_a_use_may_be_a_day_later_than_its_trace(context, tmp_path, access_times):
    age(prefix := venv(tmp_path / "env"), 0.9)
    assert verdict(prefix, context, unused_since=time.time() - DAY / 2) == "last-use-unknown"
    age(prefix, 1.6)
    assert verdict(prefix, context, unused_since=time.time() - DAY / 2) == "selected"


def made_at(place, prefix, base="/usr/local/in-the-image/bin/python"):
    write(venv(prefix, base) / "bin/activate", f"VIRTUAL_ENV={place or prefix}\n")
    return prefix


@pytest.mark.parametrize(
    ("place", "file", "text", "evidence"),
    [
        ("/srv/shop/.venv", "compose.yaml", "volumes: ['.:/srv/shop']", "names /srv/shop"),
        ("/mine/shop/.venv", "../docker/Dockerfile.dev", "WORKDIR /mine\n", "names /mine"),
        ("/workspaces/shop/.venv", "main.py", "", "has no /workspaces"),
        ("/srv/shop/.venv", "Dockerfile", "WORKDIR /srv/other\n", None),
        ("/home/me/shop/.venv", "Dockerfile", "WORKDIR /app\nRUN ls /home\n", None),
        (None, "Dockerfile", "WORKDIR /app\n", None),
    ],
)
def test_what_shows_that_a_container_made_it(context, tmp_path, place, file, text, evidence):
    prefix = made_at(place, tmp_path / "code/shop/.venv")
    write(prefix.parent / file, text)
    found = call(made_in_a_container, identified(prefix, context), context)
    assert found.endswith(evidence) if evidence else found is None
    assert (verdict(prefix, context, broken=True) == "made-in-a-container") == bool(evidence)


def test_an_images_python_shows_it_beside_a_container_file(context, tmp_path):
    prefix = made_at(None, tmp_path / "code/shop/.venv", "/usr/local/python/0.1/bin/python")
    assert verdict(prefix, context, broken=True) != "made-in-a-container"
    write(prefix.parent / ".devcontainer/devcontainer.json", "{}")
    assert verdict(prefix, context, broken=True) == "made-in-a-container"


@pytest.mark.slow
def test_repair_passes_over_a_containers_environment_unless_it_is_named(machine):
    prefix = made_at("/app/.venv", machine.workspace / "shop/.venv")
    write(prefix.parent / "compose.yaml", "volumes: ['.:/app']")
    before = snapshot(prefix)
    options = ("--yes", "--json", "--deadline=120", "--python", REAL_PYTHON)
    done = machine.run("repair", "--all", machine.workspace, *options)
    assert json.loads(done.stdout)["changes"] == []
    assert (done.returncode, snapshot(prefix)) == (0, before)
    assert f"passed over {prefix}, which may work in a container" in done.stderr
    assert machine.run("repair", prefix, *options).returncode == 0
    assert (prefix / "bin/python").exists()
