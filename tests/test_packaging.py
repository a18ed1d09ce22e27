"""pyroost as users get it: built, and installed away from the checkout. Needs a package index."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

from tests import pins
from tests.support import trees
from tests.support.needs import program

ROOT = Path(__file__).resolve().parents[1]
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
LAYERS = ("actors", "locators", "supervision")

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]


def run(*command, **options):
    options.setdefault("env", os.environ | pins.pip_variables())
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def modules_in(checkout):
    """Each module's path once it is installed."""
    own = [path.relative_to(checkout) for path in checkout.glob("pyroost/**/*.py")]
    layers = [path for layer in LAYERS for path in checkout.glob(f"{layer}/**/*.py")]
    return {*own, *("pyroost" / path.relative_to(checkout) for path in layers)}


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A copy of the working tree, without what earlier builds left in it."""
    leftovers = shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__", "node_modules")
    return shutil.copytree(ROOT, tmp_path_factory.mktemp("source") / "pyroost", True, leftovers)


@pytest.fixture(scope="module")
def wheel(checkout, tmp_path_factory):
    dist = tmp_path_factory.mktemp("dist")
    # With neither --sdist nor --wheel, build makes the sdist and then the wheel from that.
    run(sys.executable, "-m", "build", "--outdir", dist, checkout, cwd=dist)
    [wheel] = dist.glob("*.whl")
    return wheel


def assert_install_lists_environments(requirement, folder):
    programs = folder / "installed/bin"
    run(sys.executable, "-m", "venv", "--without-pip", programs.parent)
    has_pip = subprocess.run([sys.executable, "-m", "pip", "-V"], capture_output=True)
    pip = ["pip"] if has_pip.returncode == 0 else ["uv", "pip"]
    target = ["--python", programs / "python"]
    arguments = [*target, "install"] if pip == ["pip"] else ["install", *target]
    run(sys.executable, "-m", *pip, *arguments, requirement, cwd=folder)

    made = trees.venv(folder / "project/services/api/.venv")
    alone = {"cwd": folder, "env": {"HOME": str(folder / "home"), "PATH": os.defpath}}
    listing = ["list", "--json", "--no-daemon", "--deadline", "60", "--scope", "project"]
    report = json.loads(run(programs / "pyroost", *listing, folder / "project", **alone))
    assert [each["prefix"] for each in report["environments"]] == [str(made.resolve())]
    for script in PYPROJECT["project"]["scripts"]:
        assert script in run(programs / script, "--help", **alone)


def test_the_package_list_matches_the_disk():
    on_disk = {".".join(module.parent.parts) for module in modules_in(ROOT)}
    on_disk.remove("pyroost.features.run.pip_launchers")  # data, which other Pythons run
    assert set(PYPROJECT["tool"]["setuptools"]["packages"]) == on_disk


def test_the_wheel_holds_every_module_and_nothing_outside_pyroost(checkout, wheel):
    with zipfile.ZipFile(wheel) as archive:
        files = {Path(name) for name in archive.namelist() if ".dist-info/" not in name}
    assert {file for file in files if file.suffix == ".py"} == modules_in(checkout)
    assert {file.parts[0] for file in files} == {"pyroost"}
    assert Path("pyroost/py.typed") in files


def test_the_pip_launchers_in_the_wheel_can_be_run(wheel):
    with zipfile.ZipFile(wheel) as archive:
        for name in ("pip", "pip3", "pip3.12"):
            mode = archive.getinfo(f"pyroost/features/run/pip_launchers/{name}").external_attr >> 16
            assert mode & 0o111 == 0o111


def test_a_wheel_built_from_the_sdist_lists_environments(wheel, tmp_path):
    assert_install_lists_environments(wheel, tmp_path)


def test_an_install_from_a_git_url_lists_environments(checkout, tmp_path):
    repository = shutil.copytree(checkout, tmp_path / "repository", symlinks=True)
    shutil.rmtree(repository / "pyroost.egg-info", ignore_errors=True)
    git = [program("git"), "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init"], ["add", "."], ["commit", "-m", "Everything"]):
        run(*git, *step, cwd=repository, env={"HOME": str(tmp_path), "PATH": os.defpath})
    assert_install_lists_environments(f"git+{repository.as_uri()}", tmp_path)
