"""Each remedy of ``doctor``, followed on a real broken environment."""

import shutil

import pytest

from tests.repairing import kinds
from tests.repairing.workshop import contents
from tests.support.trees import link, script, write

pytestmark = [pytest.mark.slow, pytest.mark.zoo]


def copy(source, target):
    shutil.copytree(source, target, symlinks=True)


def test_the_remedy_the_dry_run_and_the_real_run_are_one_plan(shop):
    prefix, _ = kinds.venv(shop)
    shop.move_project("moved")
    shop.lose_python()
    shop.install_python("second")
    prefix = shop.project / prefix.name
    before = contents(shop.home, shop.project)
    steps = shop.finding("base-missing", prefix)["steps"]
    [planned], _ = shop.change("repair", prefix, "--dry-run")
    [unasked], done = shop.change("repair", prefix)
    assert (planned["status"], unasked["status"], done.returncode) == ("planned", "planned", 2)
    assert contents(shop.home, shop.project) == before
    assert steps == planned["steps"] == shop.apply("repair", prefix)["steps"] != []
    assert shop.findings() == []


def test_a_project_that_is_also_the_prefix_keeps_its_files(shop):
    kinds.venv(shop, folder=".")
    write(shop.project / ".git/HEAD", "my only copy")
    packages = shop.survey(shop.project)
    shop.move_project("moved")
    layout = [shop.project / name for name in ("bin", "lib", "pyvenv.cfg")]
    before = contents(shop.project, without=layout)
    shop.follow(shop.remedy("moved", shop.project))
    shop.assert_works(shop.project, packages)
    assert contents(shop.project, without=layout) == before


def test_a_moved_environment_keeps_its_python_whatever_else_is_installed(shop):
    prefix, _ = kinds.venv(shop)
    before = shop.survey(prefix)
    shop.machine.variables["PATH"] += f":{shop.install_python('newer', '3.13').parent}"
    shop.move_project("it's $(touch pwned) here")
    prefix = shop.project / ".venv"
    shop.follow(shop.remedy("moved", prefix))
    shop.assert_works(prefix, before)
    assert (prefix / "bin/python").resolve() == shop.python
    assert not list(shop.machine.folder.rglob("pwned"))


@pytest.mark.parametrize("make", [kinds.venv, kinds.virtualenv, kinds.pdm])
def test_a_copy_becomes_its_own_and_the_original_is_untouched(shop, make):
    prefix, by_its_tool = make(shop)
    packages = shop.survey(prefix)
    original = shop.move_project("copy", copy)
    before, prefix = contents(original), shop.project / prefix.name
    shop.follow(shop.remedy("moved", prefix))
    shop.assert_works(prefix, packages)
    if make is kinds.pdm:
        assert shop.run(*by_its_tool) == f"hello==1 {prefix}"
    shop.run("uv", "pip", "uninstall", "--python", prefix, "hello", "app")
    assert contents(original) == before


def test_with_no_python_of_its_series_it_says_how_to_get_one(shop):
    prefix, by_its_tool = kinds.uv_tool(shop)
    before = shop.survey(prefix)
    shop.lose_python()
    shop.install_python("other", "3.13")
    remedy = shop.remedy("base-missing", prefix)
    assert "`uv python install 3.12`" in remedy
    assert "would lose the pins in uv-receipt.toml" in remedy
    shop.install_python("second")
    shop.follow(remedy)
    shop.assert_works(prefix, before)
    assert shop.run(*by_its_tool) == f"hello==1 {prefix}"


def test_a_base_that_is_now_of_another_series(shop):
    shop.python = shop.python.with_name("python3")
    prefix, _ = kinds.venv(shop)
    before = shop.survey(prefix)
    shop.lose_python()
    shop.install_python("first", "3.13")
    shop.install_python("second")
    shop.follow(shop.remedy("base-changed", prefix))
    shop.assert_works(prefix, before)


def test_an_environment_that_has_lost_its_links_to_python(shop):
    prefix, _ = kinds.venv(shop)
    before = shop.survey(prefix)
    for python in prefix.glob("bin/python*"):
        python.unlink()
    shop.follow(shop.remedy("no-python", prefix))
    shop.assert_works(prefix, before)


def test_a_conda_environment_that_never_had_python(shop, channel):
    write(shop.home / ".condarc", f"channels: [{channel}]\n")
    prefix = shop.home / ".conda/envs/tools"
    shop.run("micromamba", "create", "--yes", "--prefix", prefix, "hello=1")
    assert shop.change("repair", "--all", "--dry-run")[0] == []
    shop.follow(shop.remedy("no-python", prefix))
    assert shop.run(prefix / "bin/hello") == f"hello==1 {prefix}"


@pytest.mark.parametrize(
    ("make", "name"), [(kinds.poetry, "renamed"), (kinds.old_pipenv, "old/app")]
)
def test_a_project_that_moved_away_from_its_environment(shop, make, name):
    prefix, by_its_tool = make(shop)
    (shop.machine.workspace / "old").mkdir()
    shop.project = shop.project.rename(shop.machine.workspace / name)
    [finding] = shop.findings()
    assert (finding["code"], finding["moved_to"]) == ("orphaned", str(shop.project))
    for command in finding["remedy"].split("`")[1::2]:
        shop.run("sh", "-c", f"{command} --yes")
    assert shop.findings() == []
    assert not prefix.exists()
    assert shop.run(*by_its_tool).startswith("hello==1 ")


def test_a_base_that_is_not_executable(shop):
    prefix, _ = kinds.venv(shop)
    before = shop.survey(prefix)
    shop.python.chmod(0o644)
    shop.follow(shop.remedy("not-executable", prefix))
    shop.assert_works(prefix, before)


def test_an_interpreter_that_was_not_run(shop):
    wrapper = script(shop.project / "tools/python3", f'exec {shop.python} "$@"')
    shop.machine.variables["PATH"] += f":{wrapper.parent}"
    assert str(shop.python.parent) in shop.follow(shop.remedy("not-run", wrapper))


@pytest.mark.parametrize("point", [link, lambda path, target: write(path, f"{target}\n")])
def test_a_dot_venv_that_leads_nowhere(shop, point):
    prefix, _ = kinds.venv(shop, folder="other")
    dot_venv = point(shop.project / ".venv", shop.home / "gone")
    before = contents(shop.project)
    before[dot_venv.with_name(".venv.old")] = before.pop(dot_venv)
    shop.follow(shop.remedy("leads-nowhere", dot_venv))
    shop.run("pyroost", "use", prefix)
    assert shop.findings() == []
    assert shop.run("pyroost", "run", "hello") == f"hello==1 {prefix}"
    assert contents(shop.project, without=[dot_venv]) == before
