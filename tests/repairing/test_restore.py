"""``restore``: finding the receipt, what it refuses, and where packages come from."""

import json
import os
import shutil
from pathlib import Path

import pytest
from msgspec.structs import replace

from pyroost.features.remove.receipts import Saved
from pyroost.features.repair.restore import plan_restore, receipt_named
from pyroost.locators.disk.places import state_folder
from pyroost.locators.model.notices import BadInput
from pyroost.locators.model.plan import Call, Delete, Run
from pyroost.locators.model.receipt import Receipt, SavedPackage
from pyroost.supervision import wire
from tests.repairing import kinds
from tests.repairing.index import write_wheel
from tests.repairing.workshop import contents
from tests.support.inprocess import call, context_for
from tests.support.trees import installation, script, write


def real_tools(test):
    return pytest.mark.slow(pytest.mark.zoo(test))


def receipt_for(prefix, **fields):
    defaults = {"saved": "2026-01-01T00:00:00", "id": "abcdef01", "kind": "venv"}
    return Receipt(prefix=str(prefix), **defaults | {"version": "3.12.1"} | fields)


def planned(tmp_path, has_uv=True, **fields):
    if has_uv:
        script(tmp_path / "bin/uv", "exit 1")
    base = str(installation(tmp_path / "python"))
    receipt = receipt_for(tmp_path / "app/.venv", **{"base_executable": base} | fields)
    context = context_for(tmp_path, path=[tmp_path / "bin"])
    saved = Saved(receipt.prefix, (str(tmp_path / "receipt.json"),), receipt=receipt)
    return call(plan_restore, context, saved, (), None)


def test_a_receipt_is_found_by_path_name_or_id_and_the_newest_wins(tmp_path):
    context = context_for(tmp_path)
    first = receipt_for(tmp_path / "app/.venv", project=str(tmp_path / "app"))
    again = replace(first, saved="2026-02-01T00:00:00")
    other = receipt_for(tmp_path / "lib/.venv", id="abcd9999", name="science", version="3.13.0")
    paths = {}
    for each in (first, again, other):
        path = Path(call(state_folder, context), "receipts", f"{each.saved[:7]}-{each.id}.json")
        paths[each.saved, each.id] = write(path, wire.encode(each))

    def named(word):
        return call(receipt_named, context, word, str(tmp_path / word)).receipt

    assert [named(word) for word in ("app/.venv", "app", "abcdef", ".venv@3.12")] == [again] * 4
    assert named("science") == other
    assert named(str(paths[first.saved, first.id])) == first
    for word, code in ((".venv", "ambiguous"), ("abcd", "ambiguous"), ("abc", "no-receipt")):
        with pytest.raises(BadInput) as raised:
            named(word)
        assert raised.value.code == code


@pytest.mark.parametrize(
    "package",
    [
        SavedPackage("--index-url=http://example.invalid", "1"),
        SavedPackage("hello", "1 --pre"),
        SavedPackage("hello", "1", url="--config-file=/etc/passwd"),
        SavedPackage("hello", "1", url="https://example.invalid/a.whl ; extra == 'x'"),
        SavedPackage("hello", "1", editable="--no-index"),
        SavedPackage("hello", "1", editable="/it/is/gone"),
        SavedPackage("hello", "1", url="file:///it/is/gone.whl"),
        SavedPackage("hello", "1", url="git+file:///it/is/gone@0a1b2c"),
    ],
)
def test_a_package_that_cannot_be_had_is_refused_and_never_becomes_an_option(tmp_path, package):
    plan = planned(tmp_path, packages=(package, SavedPackage("plugin", "1")))
    assert [(each.code, each.forceable) for each in plan.refusals] == [("not-rebuildable", True)]
    asked = [str(s) for s in plan.steps if isinstance(s, Call) and str(s).startswith("ask for")]
    assert asked == ["ask for plugin"]
    assert not any(isinstance(step, Delete) for step in plan.steps)  # only the receipt names it


@pytest.mark.parametrize(
    ("has_uv", "by_pip", "installer"),
    [(True, False, "uv"), (True, True, "python"), (False, False, "python")],
)
def test_uv_installs_unless_it_is_missing_or_pip_did(tmp_path, has_uv, by_pip, installer):
    write(tmp_path / "python/lib/python3.12/ensurepip/_bundled/pip-23.2-py3-none-any.whl")
    plan = planned(tmp_path, has_uv, packages=(SavedPackage("hello", "1"),), by_pip=by_pip)
    [install] = [s for s in plan.steps if isinstance(s, Run) and "install" in s.command]
    assert os.path.basename(install.command[0]) == installer


def test_it_says_how_to_get_a_python_that_is_gone(tmp_path):
    [refusal] = planned(tmp_path, base_executable="/gone/python", version="3.9.1").refusals
    assert "`uv python install 3.9`" in refusal.message
    [refusal] = planned(tmp_path / "2", base_executable=None, kind="pyenv", tool="pyenv").refusals
    assert "install Python 3.12.1 again with pyenv" in refusal.message


@real_tools
def test_it_lists_receipts_and_never_overwrites(shop):
    prefix, _ = kinds.uv_tool(shop)
    before = shop.survey(prefix)
    shop.apply("rm", prefix, "--now")
    [listed] = json.loads(shop.run("pyroost", "restore", "--json"))["receipts"]
    assert (listed["prefix"], listed["kind"], listed["packages"]) == (str(prefix), "uv-tool", 2)
    assert shop.run("pyroost", "restore").endswith(str(prefix))
    mine = write(prefix / "mine")
    [change], done = shop.change("restore", "hello", "--yes", "--force")
    assert (change["status"], change["code"], done.returncode) == ("refused", "exists", 1)
    assert list(prefix.iterdir()) == [mine]
    shutil.rmtree(prefix)
    launcher = write(shop.home / ".local/bin/hello", "another program")
    assert str(launcher) in shop.apply("restore", "hello")["warnings"][-1]
    assert launcher.read_text() == "another program"
    shop.assert_works(prefix, before)
    assert shop.run("pyroost", "restore") == ""


@real_tools
def test_a_restore_that_fails_leaves_nothing_and_keeps_the_receipt(shop):
    prefix, _ = kinds.venv(shop)
    shop.apply("rm", prefix, "--now")
    before = contents(shop.project, shop.machine.folder / "state/receipts")
    [change], _ = shop.change("restore", prefix, "--yes", UV_DEFAULT_INDEX=shop.index + "/nothing")
    assert change["status"] == "failed"
    assert contents(shop.project, shop.machine.folder / "state/receipts") == before


@real_tools
def test_what_pip_installed_comes_from_pips_index_and_pip_is_not_left(shop):
    prefix = shop.project / ".venv"
    shop.run(shop.python, "-m", "venv", "--without-pip", "--prompt=-mine", prefix)
    wheel = write_wheel(shop.home, "local", "3", {"local.py": ""})
    [bundled] = shop.python.parents[1].glob("lib/python3.12/ensurepip/_bundled/pip-*.whl")
    pip = (prefix / "bin/python", bundled / "pip")
    shop.run(*pip, "install", "hello==1", wheel, "--editable", shop.project)
    before = shop.survey(prefix)
    shop.apply("rm", prefix, "--now")
    shop.apply("restore", prefix, UV_DEFAULT_INDEX=shop.index + "/nothing")
    shop.assert_works(prefix, before)
    assert "(-mine)" in (prefix / "bin/activate").read_text()


@real_tools
@pytest.mark.parametrize(
    "install",
    [
        ("uv", "tool", "install", "--default-index={index}"),
        ("pipx", "install", "--backend=uv", "--index-url={index}"),
    ],
)
def test_a_tool_comes_from_the_index_that_it_was_installed_from(shop, install):
    for name in ("UV_DEFAULT_INDEX", "PIP_INDEX_URL"):
        shop.machine.variables[name] = shop.index + "/nothing"
    words = [word.format(index=shop.index) for word in install]
    shop.run(*words, "--python", shop.python, "hello==1")
    before = shop.run("hello")
    shop.apply("rm", "hello", "--now")
    shop.apply("restore", "hello")
    assert shop.run("hello") == before
