"""Repair, remove and restore each kind of environment, with its real tool as the judge.

Making an environment is the slow part, so one test takes it through all three.
"""

import json

import pytest

from tests.repairing import kinds
from tests.repairing.workshop import contents, dangling, lasting_contents
from tests.support.inprocess import context_for, identified

pytestmark = [pytest.mark.slow, pytest.mark.zoo]


def belongings(shop, prefix):
    """The project's files, and what leads into the environment from outside."""
    return contents(shop.project, shop.home / ".local/bin", without=[prefix])


def assert_its_tool_is_consistent(shop, make, prefix):
    """Only these tools keep a record of an environment outside it."""
    match make:
        case kinds.uv_tool:
            assert shop.says("uv", "tool", "list") == "No tools installed"
        case kinds.pipx:
            assert json.loads(shop.run("pipx", "list", "--json"))["venvs"] == {}
        case kinds.poetry:
            assert "app" not in (prefix.parent / "envs.toml").read_text()
            assert shop.run("poetry", "env", "list") == ""
        case kinds.pdm:
            assert not (shop.project / ".pdm-python").exists()
            assert str(prefix) not in shop.run("pdm", "venv", "list")
        case kinds.old_pipenv | kinds.pipenv_with_pyproject:
            assert "No virtualenv has been created" in shop.says("pipenv", "--venv")
        case kinds.conda | kinds.micromamba:
            assert str(prefix) not in shop.run(make.__name__, "env", "list")
            assert str(prefix) not in (shop.home / ".conda/environments.txt").read_text()
        case kinds.pyenv_virtualenv:
            assert shop.run("pyenv", "versions", "--bare") == "first"


def remove_and_restore(shop, make, prefix, by_its_tool, packages):
    before = belongings(shop, prefix)
    context = context_for(shop.machine.folder, path=[shop.machine.bin])
    record, files = identified(prefix, context), lasting_contents(prefix)
    assert shop.apply("rm", prefix)["warnings"] == []
    shop.apply("trash", "empty")
    assert not prefix.exists() and not list(prefix.parent.glob(".pyroost-*"))
    assert dangling(shop.home / ".local") == dangling(shop.project) == []
    assert_its_tool_is_consistent(shop, make, prefix)
    shop.apply("restore", prefix)
    assert lasting_contents(prefix) == files
    shop.assert_works(prefix, packages)
    assert identified(prefix, context) == record
    assert belongings(shop, prefix) == before
    assert shop.run(*by_its_tool) == f"hello==1 {prefix}"


@pytest.mark.parametrize("make", kinds.VIRTUAL)
def test_a_virtual_environment(shop, make):
    prefix, by_its_tool = make(shop)
    packages, before = shop.survey(prefix), belongings(shop, prefix)
    shop.lose_python()
    shop.install_python("second")
    nowhere = str(shop.home / "no-index")  # a repair in place needs no package
    shop.apply("repair", prefix, UV_DEFAULT_INDEX=nowhere, PIP_INDEX_URL=nowhere)
    shop.assert_works(prefix, packages)
    assert belongings(shop, prefix) == before
    assert shop.run(*by_its_tool) == f"hello==1 {prefix}"
    remove_and_restore(shop, make, prefix, by_its_tool, packages)


@pytest.mark.parametrize("make", kinds.CONDA)
def test_a_conda_environment(shop, channel, make):
    prefix, by_its_tool = make(shop, channel)
    packages, before = shop.survey(prefix), belongings(shop, prefix)
    history = (prefix / "conda-meta/history").read_text()  # what the user asked conda for
    (prefix / "bin/python").unlink()
    shop.apply("repair", prefix)
    shop.assert_works(prefix, packages)
    assert shop.run(prefix / "bin/hello") == f"hello==1 {prefix}"
    assert belongings(shop, prefix) == before
    remove_and_restore(shop, make, prefix, by_its_tool, packages)
    assert (prefix / "conda-meta/history").read_text() == history


def test_an_environment_of_pyenvs(shop):
    prefix, by_its_tool = kinds.pyenv_virtualenv(shop)
    remove_and_restore(shop, kinds.pyenv_virtualenv, prefix, by_its_tool, shop.survey(prefix))
