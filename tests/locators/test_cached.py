"""Environments in tools' caches are listed, and never offered or cleaned."""

import json
import os
import subprocess

import pytest

from pyroost.pet.records import listed as offered_to_editors
from tests.inventory.support import LIBRARY, dist_info, venv_with
from tests.support.inprocess import context_for, found, identified
from tests.support.project_tools import Scratch, listed, wheel
from tests.support.trees import conda_environment, installation, link, venv, write

DIGEST = "0123456789abcdef"


def uvx_environment(home, **versions):
    prefix = venv(home / ".cache/uv/archive-v0/AbC", uv="0.14.0")
    for name, version in versions.items():
        dist_info(prefix / LIBRARY, name, version)
    link(home / f".cache/uv/environments-v2/{DIGEST}/{DIGEST}", "../../archive-v0/AbC")
    return prefix


def one_of_each(home):
    write(home / ".cache/pre-commit/db.db")
    return {
        str(uvx_environment(home)): "uvx",
        str(venv_with(home / ".cache/pipx" / DIGEST[1:])): "pipx-run",
        str(conda_environment(home / ".cache/rattler/cache/cached-envs-v0/x")): "pixi-exec",
        str(venv_with(home / ".cache/pre-commit/repoab_c/py_env-python3")): "pre-commit",
        str(conda_environment(home / ".cache/pre-commit/repoxyz/conda-default")): "pre-commit",
    }


def test_each_has_a_kind_of_its_own_and_no_editor_is_offered_it(tmp_path):
    expected = one_of_each(tmp_path / "home")
    records = found(context_for(tmp_path))
    assert {record.prefix: record.kind for record in records} == expected
    assert offered_to_editors(records) == []


def test_on_windows_a_file_stands_in_for_uvs_link(tmp_path):
    cache = tmp_path / "home/AppData/Local/uv/cache"
    prefix = venv(cache / "archive-v0/AbC", uv="0.14.0")
    write(cache / f"environments-v2/{DIGEST}/{DIGEST}", "archive-v0/AbC")
    context = context_for(tmp_path, platform="win32")
    assert listed(context, "uv") == {str(prefix): ("uvx", None, None)}


@pytest.mark.parametrize("folder", ["archive-v0/a", DIGEST[1:], "repo/py_env-3"])
def test_a_like_name_elsewhere_is_a_plain_venv(tmp_path, folder):
    assert identified(venv(tmp_path / folder), context_for(tmp_path)).kind == "venv"


@pytest.mark.slow
def test_has_finds_it_and_nothing_chooses_or_cleans_it(machine):
    prefix = uvx_environment(machine.home, litellm="1.82.7")
    report, _ = machine.report("--has", "litellm")
    assert [each["prefix"] for each in machine.own(report["environments"])] == [str(prefix)]

    python = installation(machine.folder / "python")
    in_a_hook = {"VIRTUAL_ENV": prefix, "PATH": f"{prefix}/bin:{python.parent}"}
    assert machine.run("which", variables=in_a_hook).stdout.startswith(str(python.parent))

    (prefix / "bin/python").unlink()
    link(prefix / "bin/python", "/gone/python")
    for command in (["clean", "--broken"], ["repair", "--all"]):
        done = machine.run(*command, machine.home / ".cache/uv", "--dry-run", "--json")
        assert json.loads(done.stdout)["changes"] == []
    assert str(prefix) not in machine.run("doctor").stdout


@pytest.mark.zoo
def test_finds_what_uvx_leaves(zoo, tmp_path):
    scratch = Scratch(zoo, tmp_path, UV_CACHE_DIR=tmp_path / "moved")
    scratch.run("uv", "tool", "run", "--from", wheel(tmp_path), "hello")
    assert [kind for kind, *_ in listed(scratch.context, "uv").values()] == ["uvx"]


@pytest.mark.slow
def test_a_plain_table_sums_them_up(machine):
    uvx_environment(machine.home)

    def table(*options):
        ours, theirs = os.openpty()
        with open(ours, "rb", buffering=0) as terminal, open(theirs, "wb") as output:
            command = machine.command("list", *options)
            subprocess.run(command, cwd=machine.home, env=machine.variables, stdout=output)
            return terminal.read(1 << 16).decode()

    plain = table()
    assert "caches: 1 uvx" in plain and "AbC" not in plain
    assert "AbC" in table("--kind", "uvx")
