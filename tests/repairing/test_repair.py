"""``repair`` with real tools: moves, rebuilds, refusals and failures."""

import json
import shutil

import pytest

from tests.repairing import kinds
from tests.repairing.workshop import PYPROJECT, contents
from tests.support.trees import link, script, write

pytestmark = [pytest.mark.slow, pytest.mark.zoo]


def without_an_index(shop):
    return dict.fromkeys(("UV_DEFAULT_INDEX", "PIP_INDEX_URL"), shop.index + "/nothing")


def refusal(shop, *words):
    """The code with which it refuses, having changed nothing."""
    before = contents(shop.home, shop.machine.workspace)
    [change], done = shop.change("repair", *words, "--yes")
    assert (change["status"], done.returncode) == ("refused", 1)
    assert contents(shop.home, shop.machine.workspace) == before
    return change["code"]


@pytest.mark.parametrize("make", [kinds.venv_of_copies, kinds.virtualenv, kinds.uv])
def test_a_project_can_be_moved_to_an_odd_name_and_back(shop, make):
    prefix, _ = make(shop)
    before = shop.survey(prefix)
    with (prefix / "bin/activate").open("a") as activate:
        activate.write("export MINE=kept\n")
    for name in ("é it's $(touch pwned) \\x", "app"):
        shop.move_project(name)
        prefix = shop.project / prefix.name
        shop.apply("repair", prefix, **without_an_index(shop))
        shop.assert_works(prefix, before)
    assert shop.run("bash", "-c", 'source "$0/bin/activate"; echo $MINE', prefix) == "kept"
    assert not list(shop.machine.folder.rglob("pwned"))


@pytest.mark.parametrize(
    ("make", "variable", "uninstall"),
    [
        (kinds.pipx, "PIPX_HOME", ["pipx", "uninstall", "hello"]),
        (kinds.uv_tool, "UV_TOOL_DIR", ["uv", "tool", "uninstall", "hello"]),
    ],
)
def test_a_tool_whose_home_has_moved_gets_its_launchers_back(shop, make, variable, uninstall):
    prefix, by_its_tool = make(shop)
    before = shop.survey(prefix)
    home = prefix.parents[1] if make is kinds.pipx else prefix.parent
    moved = home.rename(shop.home / "elsewhere")
    shop.machine.variables[variable] = str(moved)
    prefix = moved / prefix.relative_to(home)
    shop.apply("repair", "hello")
    shop.assert_works(prefix, before)
    assert shop.run(*by_its_tool) == f"hello==1 {prefix}"
    shop.run(*uninstall)
    assert not (shop.home / ".local/bin/hello").is_symlink()


@pytest.mark.parametrize("make", [kinds.venv, kinds.uv_tool])
def test_another_series_gets_the_same_packages(shop, make):
    prefix, by_its_tool = make(shop)
    before = shop.survey(prefix)
    shop.install_python("newer", "3.13")
    shop.apply("repair", prefix, "--python", "3.13")
    shop.lose_python()
    assert shop.run(*by_its_tool) == f"hello==1 {prefix}"
    shop.assert_works(prefix, before | {"series": [3, 13]})


def test_a_rebuild_takes_packages_from_where_the_lock_file_says(shop):
    prefix, _ = kinds.uv(shop)
    shop.run("uv", "pip", "uninstall", "plugin")
    before, lock = shop.survey(prefix), (shop.project / "uv.lock").read_bytes()
    python = shop.install_python("newer", "3.13")
    shop.apply("repair", prefix, "--python", python, **without_an_index(shop))
    shop.assert_works(prefix, before | {"series": [3, 13]})
    assert (shop.project / "uv.lock").read_bytes() == lock


def test_packages_compiled_for_another_machine_are_installed_again(shop):
    prefix, _ = kinds.venv(shop)
    [wheel] = prefix.glob("lib/*/site-packages/hello-1.dist-info/WHEEL")
    before = shop.survey(prefix)
    wheel.unlink()  # it is a hard link into uv's cache
    write(wheel, "Wheel-Version: 1.0\nTag: cp312-cp312-manylinux2014_i686\n")
    shop.lose_python()
    shop.install_python("second")
    shop.apply("repair", prefix)
    shop.assert_works(prefix, before)
    assert "py3-none-any" in wheel.read_text()


def test_a_rebuild_that_fails_leaves_the_old_one_byte_for_byte(shop):
    prefix, _ = kinds.venv(shop)
    python = shop.install_python("newer", "3.13")
    before = contents(shop.machine.workspace)
    words = ("repair", prefix, "--python", python, "--yes")
    [change], done = shop.change(*words, **without_an_index(shop))
    assert (change["status"], change["code"], done.returncode) == ("failed", "tool-failed", 1)
    assert contents(shop.machine.workspace) == before


def test_a_rebuild_that_loses_a_package_is_undone(shop):
    prefix, _ = kinds.venv(shop)
    python = shop.install_python("newer", "3.13")
    (shop.machine.bin / "uv").unlink()
    script(shop.machine.bin / "uv", f'[ "$1" = pip ] || exec {shop.zoo.tool("uv")} "$@"')
    before = contents(shop.machine.workspace)
    [change], _ = shop.change("repair", prefix, "--python", python, "--yes")
    assert (change["status"], change["code"]) == ("failed", "check-failed")
    assert "hello would be missing" in change["reason"]
    assert contents(shop.machine.workspace) == before


@pytest.mark.parametrize("make", [kinds.venv, kinds.venv_of_copies])
def test_a_mend_that_fails_leaves_the_old_one_byte_for_byte(shop, make):
    prefix, _ = make(shop)
    shop.move_project("moved")
    shop.lose_python()
    python = shop.install_python("second")
    # It looks whole, and cannot start for want of a symbol.
    python.write_bytes(python.read_bytes().replace(b"__libc_start_main", b"__libc_start_none"))
    before = contents(shop.machine.workspace)
    [change], done = shop.change("repair", shop.project / prefix.name, "--yes")
    assert (change["status"], done.returncode) == ("failed", 1)
    assert contents(shop.machine.workspace) == before


def test_a_rebuild_keeps_the_users_files_and_is_refused_in_a_project(shop):
    python = shop.install_python("newer", "3.13")
    prefix, _ = kinds.venv(shop)
    notes = write(prefix / "notes.txt", "my only copy")
    shop.apply("repair", prefix, "--python", python)
    assert notes.read_text() == "my only copy"
    kinds.venv(shop, folder=".")
    assert refusal(shop, shop.project, "--python", python, "--force") == "project"


def test_a_workspaces_own_python_is_not_made_a_base(shop):
    prefix, _ = kinds.venv(shop)
    shop.lose_python()
    strangers = shop.install_python("", folder=shop.project / "python")
    shop.machine.variables["PATH"] += f":{strangers.parent}"
    assert refusal(shop, prefix) == "no-python"


def test_an_environment_moved_into_another_project_keeps_its_own_editable(shop):
    prefix, _ = kinds.venv(shop)
    before, other = shop.survey(prefix), shop.machine.workspace / "other"
    write(other / "pyproject.toml", PYPROJECT.replace('name = "app"', 'name = "other"'))
    (other / "src").mkdir()
    prefix = prefix.rename(other / ".venv")
    shop.apply("repair", prefix)
    shop.assert_works(prefix, before)


def test_all_repairs_only_what_is_broken_in_the_folders(shop):
    healthy, _ = kinds.venv(shop)
    packages = shop.survey(healthy)
    copies = [shop.machine.workspace / "copy/.venv", shop.home / ".virtualenvs/outside"]
    for each in copies:
        shutil.copytree(healthy, each, symlinks=True)
    link(shop.machine.bin / "python3.9", shop.home / "gone/python3.9")
    before = contents(healthy)
    assert shop.apply("repair", "--all", shop.machine.workspace)["prefix"] == str(copies[0])
    assert shop.apply("repair", "--all")["prefix"] == str(copies[1])
    assert shop.apply("repair", healthy)["steps"] == []
    assert contents(healthy) == before
    for each in copies:
        shop.assert_works(each, packages)


def test_pipx_is_told_of_the_new_python(shop):
    prefix, _ = kinds.pipx(shop)
    python = shop.install_python("newer", "3.13")
    shop.apply("repair", prefix, "--python", python)
    metadata = json.loads(shop.run("pipx", "list", "--json"))["venvs"]["hello"]["metadata"]
    assert metadata["source_interpreter"]["__Path__"] == str(python)
    assert metadata["injected_packages"].keys() == {"plugin"}
    assert shop.run("hello") == f"hello==1 {prefix}"


def test_a_mend_does_not_write_through_a_link_into_another_environment(shop):
    kinds.venv(shop)
    original = shop.move_project("copy", lambda old, new: shutil.copytree(old, new, symlinks=True))
    shutil.rmtree(shop.project / ".venv/lib")
    link(shop.project / ".venv/lib", original / ".venv/lib")
    assert refusal(shop, shop.project / ".venv") == "links-out"
