"""Undo after what real tools do, and on the file system of a Docker image."""

import os
from pathlib import Path

import pytest

from tests.changing.trashing import as_image, exactly, names_under
from tests.repairing import test_sync as projects
from tests.support.trees import link, write

pytestmark = [pytest.mark.slow, pytest.mark.zoo]


@pytest.fixture(autouse=True)
def _python_on_path(shop):
    shop.machine.variables["PATH"] += os.pathsep + str(shop.python.parent)
    write(shop.project / ".python-version", "3.12\n")


def undo(shop):
    nowhere = str(shop.home / "no-index")
    shop.apply("undo", UV_DEFAULT_INDEX=nowhere, PIP_INDEX_URL=nowhere)


def pip(shop, channel, wanted="1"):
    projects.plain(shop, channel, wanted)
    (shop.machine.bin / "uv").unlink(missing_ok=True)


def pdm(shop, channel, wanted="1"):
    source = f'[[tool.pdm.source]]\nname = "pypi"\nurl = "{shop.index}"\n'
    projects.declare(
        shop, "[tool.pdm]\ndistribution = false\n" + source, wanted=f'"hello=={wanted}"'
    )


@pytest.mark.parametrize("make", [projects.poetry, projects.conda, pip, pdm])
def test_no_tool_writes_into_the_snapshot(shop, channel, make):
    make(shop, channel)
    prefix = Path(shop.apply("sync")["prefix"])
    make(shop, channel, wanted="2")
    before = exactly(prefix, shop.project)
    assert shop.apply("sync")["warnings"] == []
    assert shop.run(prefix / "bin/hello") == f"hello==2 {prefix}"
    undo(shop)
    assert exactly(prefix, shop.project) == before


def test_a_sync_that_has_nothing_to_do_leaves_nothing(shop):
    projects.uv(shop, None)
    shop.run("uv", "sync")
    assert shop.apply("sync")["kept_until"] is None
    assert names_under(shop.machine.folder / "state/trash-v1") == []


@pytest.mark.mount
@pytest.mark.parametrize("first", ["rm", "sync"])
def test_in_a_docker_image(shop, mount, first):
    projects.uv(shop, None)
    shop.run("uv", "sync")
    shop.machine.variables["PYROOST_STATE_DIR"] = str(shop.machine.workspace / "state")
    prefix = shop.project / ".venv"
    as_image(shop.machine.workspace, mount)
    if first == "rm":
        before = exactly(shop.project)
        shop.apply("rm", prefix)
        assert not prefix.exists()
    else:
        projects.uv(shop, None, wanted="3")  # which no index has
        before = exactly(shop.project)
        assert shop.change("sync")[0][0]["code"] == "tool-failed"
        assert exactly(shop.project) == before
        projects.uv(shop, None, wanted="2")
        before = exactly(shop.project)
        shop.apply("sync")
        assert shop.run(prefix / "bin/hello") == f"hello==2 {prefix}"
    undo(shop)
    assert exactly(shop.project) == before


def test_a_python_of_pyenvs_comes_back_with_its_shims(shop, zoo):
    root, real = shop.home / ".pyenv", zoo.folder / "home/.pyenv"
    for part in ("libexec", "pyenv.d", "plugins"):
        link(root / part, real / part)
    link(shop.machine.bin / "pyenv", root / "libexec/pyenv")
    (shop.project / ".python-version").unlink()
    shop.run("pyenv", "rehash")
    before = exactly(root)
    shop.apply("rm", "--force", root / "versions/first")
    assert shop.run("pyenv", "versions", "--bare") == ""
    assert not (root / "shims/python3.12").exists()
    undo(shop)
    assert exactly(root) == before
    assert shop.run(root / "shims/python", "-V", PYENV_VERSION="first").startswith("Python 3.12")
