"""What the picker shows. ``shown`` models how version 1.37 of the extension labels an entry."""

import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import to_builtins
from msgspec.structs import replace

from pyroost import Environment
from pyroost.locators.layouts.identify import display_name, environment_id
from pyroost.locators.model.record import Problem
from pyroost.pet.labels import Labels


def shown(record):
    """``None`` for a kind that the extension does not list."""
    kind, name, version = record["kind"], record["name"], record["version"]
    folder = os.path.basename(record["prefix"])
    if kind in ("Venv", "Uv", "VirtualEnvWrapper"):
        return f"{name or folder} ({'broken' if record['error'] else version})"
    if kind == "Conda" and not record["executable"]:
        return f"{name or ''} (no-python)"
    if kind in ("Conda", "PyenvVirtualEnv"):
        return f"{name or folder} ({version})"
    return None if kind in ("Hatch", "Pixi") else record["displayName"]


def record(prefix, kind="venv", name=None, **fields):
    usual = {"executable": f"{prefix}/bin/python", "version": "3.12.1"}
    label = display_name(name, prefix, "3.12.1")
    known = {"id": environment_id(prefix), "kind": kind, "name": name, "display_name": label}
    return Environment(prefix=prefix, **known, **usual | fields)


def picker(*records, labels=None):
    labels = labels or Labels()
    return [shown(to_builtins(labels.describe(each))) for each in records]


@pytest.mark.parametrize(
    ("environment", "label"),
    [
        (record("/src/app/.venv"), "app"),
        (record("/pipx/venvs/black", "pipx", "black"), "pipx tool: black"),
        (record("/pipx/shared", "pipx", "shared"), "pipx tool: shared libraries"),
        (record("/uv/tools/ruff", "uv-tool", "ruff"), "uv tool: ruff"),
        (record("/uv/environments-v2/report-b9e8a3f1be5f5975", "uv-script"), "script: report"),
        (record("/cache/0123456789abcdef", "script", "01234567"), "script: 01234567"),
    ],
)
def test_a_label_says_what_the_environment_is_for(environment, label):
    assert picker(environment) == [f"{label} (3.12.1)"]


@pytest.mark.parametrize("kind", ["venv", "conda", "poetry", "pyenv", "pyenv-virtualenv", "system"])
def test_a_broken_one_says_so_whatever_its_kind(kind):
    broken = record("/a/b", kind, "b", problem=Problem("library-missing", "why"))
    assert picker(broken)[0].endswith("(broken)")


def test_later_namesakes_get_more_of_their_path_and_each_keeps_its_label():
    records = [record(f"/{top}/api/.venv") for top in "abc"]
    labels = Labels()
    expected = ["api (3.12.1)", "api/.venv (3.12.1)", "c/api/.venv (3.12.1)"]
    assert picker(*records, labels=labels) == expected
    assert picker(*records[::-1], labels=labels) == expected[::-1]


def test_a_conda_name_is_one_that_the_editors_conda_would_activate():
    labels = Labels()
    labels.other_conda_roots = ("/mamba",)
    names = {"/conda": "base", "/mamba": "base", "/conda/envs/a": "a", "/mamba/envs/a": "a"}
    told = [labels.describe(record(prefix, "conda", name)).name for prefix, name in names.items()]
    assert told == ["base", None, "a", "/mamba/envs/a"]


KINDS = ["venv", "uv", "conda", "poetry", "pipenv", "pipx", "uv-tool", "system"]
PATHS = st.lists(st.sampled_from(["a", "b", ".venv"]), min_size=1, max_size=3).map("/".join)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.dictionaries(PATHS, st.tuples(st.sampled_from(KINDS), st.booleans()), min_size=1),
)
def test_no_two_entries_read_alike(layout):
    records = [record(f"/{path}", kind) for path, (kind, _) in layout.items()]
    for place, (_, is_broken) in enumerate(layout.values()):
        if is_broken:
            records[place] = replace(records[place], problem=Problem("base-missing", "why"))
    labels = picker(*records)
    assert len(set(labels)) == len(labels)


@pytest.mark.zoo
def test_the_zoos_picker(zoo, start_server):
    server = start_server(**zoo.variables)
    server.call("configure", workspaceDirectories=zoo.workspaces)
    micromamba = os.path.join(zoo.variables["HOME"], ".local/share/mamba")
    assert shown(server.call("resolve", executable=micromamba)).startswith("mamba (")
    records = server.refresh()
    labels = [label for label in map(shown, records) if label]
    assert len(set(labels)) == len(labels)
    names = {label.rpartition(" (")[0] for label in labels}
    assert names >= {"pipx tool: pycowsay", "uv tool: pycodestyle", "script: report"}
    assert {"broken-moved (broken)", "broken-base-deleted (broken)"} <= set(labels)
    bases = [os.path.basename(each["prefix"]) for each in records if each["name"] == "base"]
    assert bases == ["miniforge3"]
