"""``sync --check`` beside each real tool's own check or dry run, on generated projects.

``PYROOST_DRIFT_SEEDS=20`` tries that many projects for each tool, and every kind of change.
"""

import os
import random
import re
import subprocess
from pathlib import Path

import pytest

from pyroost.features.sync.checking import check
from pyroost.features.sync.wanted import Choices
from tests.pins import OLDEST
from tests.repairing import test_sync
from tests.repairing.workshop import PYPROJECT, contents
from tests.support.inprocess import call, context_for
from tests.support.trees import write

pytestmark = [pytest.mark.zoo, pytest.mark.slow]

SEEDS = int(os.environ.get("PYROOST_DRIFT_SEEDS", "0"))
MARKERS = (
    *("", "", "python_version >= '3.12'", "python_full_version < '3.12.0'"),
    *("sys_platform == 'win32'", "sys_platform != 'win32' and implementation_name == 'cpython'"),
)


def tables(plugin, is_dev):
    return f"[dependency-groups]\ndev = [{plugin!r}]\n" if is_dev else ""


def declare(shop, hello, plugin, is_dev, more):
    wanted = f'"hello=={hello}"' + ("" if is_dev else f", {plugin!r}")
    text = PYPROJECT.replace('"hello==1"', wanted) + tables(plugin, is_dev) + more
    write(shop.project / "pyproject.toml", text)


def fails(shop, *command):
    variables, folder = shop.machine.variables, shop.project
    return subprocess.run(command, cwd=folder, env=variables, capture_output=True).returncode != 0


# Each writes a project, and returns the commands that lock and install it, and the tool's verdict.


def uv(shop, hello, plugin, is_dev):
    declare(shop, hello, plugin, is_dev, "[tool.uv]\n")

    def verdict(_):
        is_stale = fails(shop, "uv", "lock", "--check")
        return is_stale or "Would make no" not in shop.says("uv", "sync", "--dry-run")

    return "uv lock", "uv sync", verdict


def poetry(shop, hello, plugin, is_dev):
    name, _, marker = plugin.partition("==1")
    group = "[tool.poetry.group.dev.dependencies]\n" * is_dev
    marker = f", markers = {marker.lstrip('; ')!r}" if marker else ""
    write(
        shop.project / "pyproject.toml",
        f'[tool.poetry]\npackage-mode = false\n[[tool.poetry.source]]\nname = "own"\n'
        f'url = "{shop.index}"\n[tool.poetry.dependencies]\npython = "^3.11"\nhello = "{hello}"\n'
        f'{group}{name} = {{version = "1"{marker}}}\n',
    )
    idle = "No dependencies to install|0 installs, 0 updates"
    return (
        "poetry lock",
        "poetry install",
        lambda _: not re.search(idle, shop.says("poetry", "install", "--dry-run")),
    )


def pdm(shop, hello, plugin, is_dev):
    source = f'[[tool.pdm.source]]\nname = "pypi"\nurl = "{shop.index}"\nverify_ssl = false\n'
    declare(shop, hello, plugin, is_dev, "[tool.pdm]\ndistribution = false\n" + source)

    def verdict(_):
        is_stale = fails(shop, "pdm", "lock", "--check")
        return is_stale or "Packages to" in shop.says("pdm", "sync", "--dry-run")

    return "pdm lock", "pdm install", verdict


def pip_would_install(shop, prefix, file):
    """uv's dry run, for the tools that have none and for the environments that have no pip."""
    said = shop.says("uv", "pip", "install", "--dry-run", "--python", prefix, "-r", file)
    assert "Would" in said, said
    return "Would make no changes" not in said


def pipenv(shop, hello, plugin, is_dev):
    name, _, marker = plugin.partition("==1")
    marker = f", markers = {marker.lstrip('; ')!r}" if marker else ""
    write(
        shop.project / "Pipfile",
        f'[[source]]\nname = "own"\nurl = "{shop.index}"\nverify_ssl = false\n[packages]\n'
        f'Hello = "=={hello}"\n{"[dev-packages]" * is_dev}\n{name} = {{version = "==1"{marker}}}\n',
    )

    def verdict(prefix):
        export = write(shop.home / "export.txt", shop.run("pipenv", "requirements", "--dev"))
        return fails(shop, "pipenv", "verify") or pip_would_install(shop, prefix, export)

    return "pipenv lock", "pipenv install --dev", verdict


def requirements(shop, hello, plugin, is_dev):
    (shop.project / "pyproject.toml").unlink(missing_ok=True)
    write(shop.project / "requirements.txt", f"hello=={hello}  # pinned\n" + plugin * (not is_dev))
    both = write(shop.project / "requirements-dev.txt", "-r requirements.txt\n" + plugin * is_dev)
    return "true", f"uv pip install -r {both.name}", lambda env: pip_would_install(shop, env, both)


def pylock(shop, hello, plugin, is_dev):
    (shop.project / "pyproject.toml").unlink(missing_ok=True)
    source = write(shop.home / "wanted.in", f"hello=={hello}\n{plugin}\n")
    lock = shop.project / "pylock.toml"
    shop.run("uv", "pip", "compile", "--universal", "--python-version=3.11", source, "-o", lock)
    return "true", "uv pip sync pylock.toml", lambda env: pip_would_install(shop, env, lock)


@pytest.fixture(autouse=True)
def _python_on_path(shop):
    shop.machine.variables["PATH"] += os.pathsep + str(shop.python.parent)
    write(shop.project / ".python-version", "3.12\n")


def differences(shop):
    context = context_for(shop.machine.folder, path=[shop.machine.bin, shop.python.parent])
    drift = call(check, context, str(shop.project), Choices())
    print(drift)
    return [each.code for each in drift.differences]


TOOLS = (uv, poetry, pdm, pipenv, requirements, *[pylock] * (not OLDEST))  # which is newer


@pytest.mark.parametrize("seed", range(SEEDS or 1))
@pytest.mark.parametrize("make", TOOLS if SEEDS else [uv], ids=lambda make: make.__name__)
def test_it_sees_drift_exactly_when_the_tool_does(shop, make, seed):
    draw = random.Random(seed)
    marker, is_dev = MARKERS[seed % len(MARKERS)], draw.random() < 0.5
    plugin = "plugin==1" + (f"; {marker}" if marker else "")
    prefix = shop.project / ".venv"
    shop.run("uv", "venv", "--python", shop.python, prefix)
    lock, install, is_behind = make(shop, "1", plugin, is_dev)
    shop.run(*install.split())

    def agreed():
        found = differences(shop)
        assert bool(found) == is_behind(prefix)
        return found

    assert agreed() == []
    shop.run("uv", "pip", "uninstall", "--python", prefix, "plugin")
    missing = agreed()
    make(shop, "2", plugin, is_dev)
    assert set(agreed()) == {*missing, "version" if lock == "true" else "lock"}
    shop.run(*lock.split())
    assert agreed() == ["version", *missing]


@pytest.mark.parametrize(
    "make",
    [test_sync.pixi, *[test_sync.micromamba, test_sync.pipenv_with_pyproject] * bool(SEEDS)],
    ids=lambda make: make.__name__,
)
def test_it_sees_what_the_next_sync_changes(shop, channel, make):
    """These have no dry run that looks at the environment, so the judge is the real run."""
    if OLDEST and make is test_sync.pipenv_with_pyproject:
        make = test_sync.pipenv
    make(shop, channel)
    prefix = Path(shop.apply("sync")["prefix"])
    assert not differences(shop)
    make(shop, channel, wanted="2")
    assert differences(shop)
    shop.apply("sync")
    assert shop.run(prefix / "bin/hello").startswith("hello==2")
    assert not differences(shop)


def test_a_sync_with_nothing_to_do_runs_no_tool_and_leaves_the_last_one_to_undo(shop):
    uv(shop, "1", "plugin==1", is_dev=True)
    prefix = Path(shop.apply("sync")["prefix"])
    before = contents(prefix)
    uv(shop, "2", "plugin==1", is_dev=True)
    done = shop.machine.run("sync", "--check", "--deadline=50", cwd=shop.project)
    assert (done.returncode, done.stdout.partition("\n")[0]) == (1, f"out of date: {prefix}")
    assert "uv.lock" in shop.finding("out-of-date", prefix)["message"]
    shop.apply("sync")
    idle = shop.apply("sync")
    assert (idle["steps"], idle["kept_until"]) == ([], None)
    shop.apply("undo")
    assert contents(prefix) == before
    shop.run("uv", "sync")
    pyproject = Path(shop.project, "pyproject.toml")
    write(pyproject, pyproject.read_text().replace("scripts = {app", "scripts = {other"))
    assert shop.change("sync", "--dry-run")[0][0]["steps"], "it needs a new build"
