"""A record has no problem exactly when its interpreter and one of its scripts really work.

Each kind of environment is made by its own tool, and then damaged in each way in turn.
"""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from pyroost.locators.layouts.identify import identify
from pyroost.locators.model.record import runs
from pyroost.locators.search.registry import new_reader
from tests.health import bases, damage
from tests.repairing import kinds
from tests.support.inprocess import call, context_for
from tests.support.trees import link, write

pytestmark = pytest.mark.slow

ONLY_RUNNING_TELLS = (
    *(damage.python_is_a_failing_script, damage.python_links_to_no_python),
    *(damage.base_headers_removed, damage.config_names_a_lost_home),
    *(damage.config_emptied, damage.config_saved_by_notepad),
)
"""Only after these may a record say ``not-run``, in place of a verdict."""


def starts_in(prefix, *command):
    """A copy's script may start, but in the original. That is not working."""
    variables = {"PYTHONDONTWRITEBYTECODE": "1", "LANG": "C.UTF-8"}
    try:
        done = subprocess.run(command, env=variables, cwd="/", capture_output=True, timeout=60)
    except OSError:
        return False
    words = done.stdout.split()  # a shell runs an empty program, which succeeds and says nothing
    return done.returncode == 0 and bool(words) and Path(os.fsdecode(words[-1])).samefile(prefix)


def disagreement(victim, harm, context):
    prefix = victim.prefix
    # A reader with no runner: the verdict comes from files alone.
    record = call(identify, str(prefix), context, "known", reader=new_reader())
    ask = ("-c", "import sys; print(sys.prefix)")
    python = record.executable is not None and starts_in(prefix, record.executable, *ask)
    script = starts_in(prefix, victim.hello)
    if record.problem and record.problem.code == "not-run":
        agrees = harm in ONLY_RUNNING_TELLS
    elif record.problem and record.problem.code == "base-changed":
        agrees = not script  # a link to `python3` still starts, as a Python with no packages
    else:
        agrees = runs(record) == python and (record.problem is None) == (python and script)
    return None if agrees else f"{harm.__name__}: {python=}, {script=}, but {record.problem}"


def disagreements(shop, prefix, base, other_base, harms):
    """Every file is put back after each, from a copy made of hard links."""
    context, kept = context_for(shop.machine.folder), shop.machine.folder / "kept"
    folders = {folder: kept / str(n) for n, folder in enumerate({prefix, base})}
    for folder, copy in folders.items():
        shutil.copytree(folder, copy, symlinks=True, copy_function=os.link)
    assert starts_in(prefix, prefix / "bin/hello")
    found = []
    for harm in harms:
        victim = damage.Victim(prefix, base, other_base)
        harm(victim)
        found.append(disagreement(victim, harm, context))
        for folder in (victim.prefix, *folders, base.with_name("moved-base")):
            folder.unlink() if folder.is_symlink() else shutil.rmtree(folder, ignore_errors=True)
        for folder, copy in folders.items():
            shutil.copytree(copy, folder, symlinks=True, copy_function=os.link)
    return "\n".join(each for each in found if each)


@pytest.fixture
def short_name():
    with tempfile.TemporaryDirectory(prefix="", dir="/tmp") as folder:
        yield Path(folder, "p")


VIRTUAL = [(kind, "built-in-place") for kind in kinds.VIRTUAL if kind is not kinds.uv_script]
VIRTUAL += [(kind, "portable") for kind in (kinds.venv, kinds.virtualenv, kinds.uv)]


@pytest.mark.parametrize(("make", "flavour"), VIRTUAL)
def test_a_virtual_environment(shop, zoo, short_name, make, flavour):
    base = shop.python.parents[1]
    built_for = bases.PORTABLE if flavour == "portable" else str(link(short_name, base))
    bases.install(zoo.environments["pyenv-3.12"]["prefix"], base, built_for)
    other = bases.install(
        zoo.environments["pyenv-3.13"]["prefix"], shop.machine.folder / "other", built_for
    )
    prefix, _ = make(shop)
    found = disagreements(shop, prefix, base, other, damage.OF_VIRTUAL)
    assert not found, found


def test_a_conda_environment(shop, zoo):
    packages = Path(zoo.environments["conda-base"]["prefix"], "pkgs")
    wanted = ("python-3.11.*.conda", "libzlib-*.conda", "pip-*pyh8*.conda")
    archives = [Path(shutil.copy(min(packages.glob(each)), shop.home)) for each in wanted]
    listed = write(shop.home / "list", "\n".join(["@EXPLICIT", *(a.as_uri() for a in archives)]))
    prefix = shop.home / "envs/science"
    shop.run("micromamba", "create", "--yes", "--offline", "--prefix", prefix, "--file", listed)
    kinds.fill(shop, prefix)
    other = Path(zoo.environments["pyenv-3.13"]["prefix"])
    found = disagreements(shop, prefix, prefix, other, damage.OF_ANY)
    assert not found, found
