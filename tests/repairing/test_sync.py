"""``sync``, with each real tool on a tiny project."""

import hashlib
import json
import os
from pathlib import Path

import pytest

from tests.repairing.channel import SUBDIR
from tests.repairing.index import write_wheel
from tests.repairing.workshop import PYPROJECT, contents
from tests.support.trees import script, write

pytestmark = [pytest.mark.zoo, pytest.mark.slow]


def declare(shop, tables="", *, wanted='"hello==1"'):
    write(shop.project / "pyproject.toml", PYPROJECT.replace('"hello==1"', wanted) + tables)


def uv(shop, channel, wanted="1"):
    declare(shop, "[tool.uv]\n", wanted=f'"hello=={wanted}"')


def poetry(shop, channel, wanted="1"):
    source = f'[[tool.poetry.source]]\nname = "own"\nurl = "{shop.index}"\n'
    declare(shop, source, wanted=f'"hello=={wanted}"')
    (shop.project / "poetry.lock").unlink(missing_ok=True)  # it never locks again by itself


def poetry_in_project(shop, channel, wanted="1"):
    poetry(shop, channel, wanted)
    write(shop.project / "poetry.toml", "virtualenvs.in-project = true\n")


def pipenv(shop, channel, wanted="1"):
    source = f'[[source]]\nname = "own"\nurl = "{shop.index}"\nverify_ssl = false\n'
    write(shop.project / "Pipfile", f'{source}[packages]\nhello = "=={wanted}"\n')


def pipenv_with_pyproject(shop, channel, wanted="1"):
    source = f'[[tool.pipenv.source]]\nname = "own"\nurl = "{shop.index}"\nverify_ssl = false\n'
    declare(shop, source, wanted=f'"hello=={wanted}"')


def hatch(shop, channel, wanted="1"):
    settings = '[tool.hatch.envs.default]\ninstaller = "uv"\npython = "3.12"\n'
    declare(shop, settings, wanted=f'"hello=={wanted}"')


def pixi(shop, channel, wanted="1"):
    workspace = f'[workspace]\nname = "app"\nchannels = ["{channel}"]\nplatforms = ["{SUBDIR}"]\n'
    dependencies = f'[dependencies]\npython = "*"\nhello = "{wanted}.*"\n'
    write(shop.project / "pixi.toml", workspace + dependencies)


def pixi_detached(shop, channel, wanted="1"):
    pixi(shop, channel, wanted)
    setting = f"detached-environments = {json.dumps(str(shop.home / 'detached'))}\n"
    write(shop.project / ".pixi/config.toml", setting)


def micromamba(shop, channel, wanted="1", name="name: science\n"):
    packages = f"channels: [{channel}]\ndependencies: [python, hello={wanted}]\n"
    write(shop.project / "environment.yml", name + packages)
    (shop.project / "pyproject.toml").unlink(missing_ok=True)  # this Python cannot have pip
    quiet = "notify_outdated_conda: false\nnumber_channel_notices: 0\n"
    write(shop.home / ".condarc", f"channels: [{channel}] #!final\n{quiet}")


def conda(shop, channel, wanted="1"):
    # Behind a wrapper, so that pyroost does not find the zoo's environments through it.
    real = Path(shop.zoo.environments["conda-base"]["prefix"], "bin/conda")
    script(shop.machine.bin / "conda", f'exec {real} "$@"')
    micromamba(shop, channel, wanted)


def conda_with_no_name(shop, channel, wanted="1"):
    micromamba(shop, channel, wanted, name="")


def plain(shop, channel, wanted="1"):
    write(shop.project / "requirements.txt", f"hello=={wanted}\n")


PROJECTS = (uv, poetry, pipenv, pipenv_with_pyproject, hatch, pixi, conda, plain)
ELSEWHERE = (poetry_in_project, pixi_detached, micromamba, conda_with_no_name)


@pytest.fixture(autouse=True)
def _python_on_path(shop):
    shop.machine.variables["PATH"] += os.pathsep + str(shop.python.parent)
    write(shop.project / ".python-version", "3.12\n")


def sync(shop, *words, **variables):
    """With no ``--yes``. Returns the prefix that ``which`` then names."""
    [change], done = shop.change("sync", *words, **variables)
    assert (change["status"], done.returncode) == ("done", 0), change["reason"]
    chosen = json.loads(shop.run("pyroost", "which", "--json", "--deadline=50"))["environment"]
    assert chosen["prefix"] == os.path.realpath(change["prefix"])
    return Path(chosen["prefix"])


@pytest.mark.parametrize("make", PROJECTS, ids=lambda make: make.__name__)
def test_a_fresh_clone_is_made_to_work_and_is_then_kept_up_to_date(shop, channel, make):
    make(shop, channel)
    prefix = sync(shop)
    assert shop.run(prefix / "bin/hello") == f"hello==1 {prefix}"
    make(shop, channel, wanted="2")
    [change], _ = shop.change("sync", shop.project / "src/app/__init__.py")
    assert (change["status"], change["prefix"]) == ("done", str(prefix)), change["reason"]
    assert shop.run(prefix / "bin/hello") == f"hello==2 {prefix}"
    if make in (uv, poetry, hatch, plain):  # these install the project too
        assert shop.run(prefix / "bin/app") == f"{shop.project}/src/app/__init__.py {prefix}"


def test_a_dry_run_changes_nothing(shop):
    uv(shop, None)
    before = contents(shop.project)
    [planned], _ = shop.change("sync", "--dry-run")
    assert (planned["status"], contents(shop.project)) == ("planned", before)


@pytest.mark.parametrize("make", ELSEWHERE, ids=lambda make: make.__name__)
def test_the_environment_is_found_wherever_the_tool_puts_it(shop, channel, make):
    make(shop, channel)
    prefix = sync(shop)
    assert shop.run(prefix / "bin/hello") == f"hello==1 {prefix}"


@pytest.mark.parametrize("in_project", ["true", "false"])
def test_pdm_makes_the_environment_where_its_settings_say(shop, in_project):
    declare(shop, "[tool.pdm]\ndistribution = false\n", wanted="")
    write(shop.project / "pdm.toml", f"venv.in_project = {in_project}\n")
    prefix = sync(shop)
    assert (prefix == shop.project / ".venv") == (in_project == "true")
    assert shop.run("pdm", "run", "python", "-c", "import sys; print(sys.prefix)") == str(prefix)


def test_another_projects_active_environment_is_left_alone(shop):
    poetry(shop, None)
    shop.run(shop.python, "-m", "venv", "--without-pip", other := shop.home / "other")
    before = contents(other)
    [change], _ = shop.change("sync", VIRTUAL_ENV=other)
    assert (change["status"], contents(other)) == ("done", before), change["reason"]
    assert f"{other} is active" in change["warnings"][0]


@pytest.mark.parametrize("make", [uv, pixi], ids=lambda make: make.__name__)
def test_a_package_is_removed_only_with_consent(shop, channel, make):
    make(shop, channel)
    prefix = sync(shop)
    if make is uv:
        shop.run("uv", "remove", "--no-sync", "hello")
    else:
        shop.run("pixi", "remove", "--no-install", "hello")
    [change], done = shop.change("sync")
    assert (change["status"], done.returncode) == ("planned", 2)
    assert ("hello" in change["warnings"][0], (prefix / "bin/hello").exists()) == (True, True)
    shop.apply("sync")
    assert not (prefix / "bin/hello").exists()


def test_an_environment_is_made_anew_only_with_consent_and_can_be_undone(shop):
    uv(shop, None)
    prefix = sync(shop)
    shop.install_python("second", "3.13")
    shop.machine.variables["PATH"] += os.pathsep + str(shop.home / ".pyenv/versions/second/bin")
    write(shop.project / ".python-version", "3.13\n")
    assert shop.change("sync")[1].returncode == 2
    notes = write(prefix / "notes.txt", "mine")
    shop.apply("sync")
    assert shop.survey(prefix)["series"] == [3, 13]
    [receipt] = (shop.machine.folder / "state/receipts").iterdir()
    assert json.loads(receipt.read_text())["version"].startswith("3.12")
    shop.apply("undo")
    assert (shop.survey(prefix)["series"], notes.read_text()) == ([3, 12], "mine")


@pytest.mark.parametrize("exists", [False, True])
def test_a_failure_leaves_the_project_as_it_was(shop, exists):
    uv(shop, None)
    if exists:
        sync(shop)
    uv(shop, None, wanted="2")  # so that it has locked, and made the folder, before it fails
    write(shop.project / "backend.py", "raise SystemExit('cannot be built')")
    before = contents(shop.project)
    [change], done = shop.change("sync")
    assert (change["status"], done.returncode) == ("failed", 1)
    assert ("cannot be built" in done.stderr, contents(shop.project)) == (True, before)


def test_what_was_asked_for_is_remembered_until_it_is_undone(shop):
    groups = "[dependency-groups]\ntests = ['hello==1']\ndocs = ['plugin==1']\n"
    declare(shop, "[tool.uv]\n" + groups, wanted="")
    prefix = sync(shop)
    assert shop.survey(prefix)["packages"].keys() == {"app", "hello"}
    sync(shop, "--group", "docs")
    [change], _ = shop.change("sync", "--dry-run")
    assert change["reason"] == "it is up to date; the project uses uv"
    assert (prefix / "bin/plugin").exists()
    shop.apply("undo")
    sync(shop)
    assert shop.survey(prefix)["packages"].keys() == {"app", "hello"}


def test_pip_installs_what_a_pylock_holds_for_the_groups_that_are_wanted(shop):
    lock = "lock-version = '1.0'\ndependency-groups = ['dev', 'docs']\n"
    for name, group in (("hello", "dev"), ("plugin", "docs")):
        wheel = write_wheel(shop.home, name, "0.5", {f"{name}.py": ""})  # which no index has
        digest = hashlib.sha256(wheel.read_bytes()).hexdigest()
        lock += f"[[packages]]\nname = '{name}'\nversion = '0.5'\n"
        lock += f"marker = \"'{group}' in dependency_groups\"\n"
        lock += f"wheels = [{{path = '{wheel}', hashes = {{sha256 = '{digest}'}}}}]\n"
    write(shop.project / "pylock.toml", lock)
    declare(shop, "[dependency-groups]\ndev = ['hello']\ndocs = ['plugin']\n", wanted="")
    prefix = sync(shop)
    packages = shop.survey(prefix)["packages"]
    assert (packages["hello"], packages["app"], "plugin" in packages) == ("0.5", "1", False)
    assert list(prefix.glob("pyroost-*")) == []
