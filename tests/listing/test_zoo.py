"""Real environments, made by the real tools, against what their own interpreters said."""

import json

import pytest

import pyroost
from tests.pins import OLDEST

pytestmark = pytest.mark.zoo

PROBLEMS = {
    "broken-base-deleted": "base-missing",
    "broken-moved": "moved",
    "conda-no-python": "no-python",
}


def test_every_environment_is_listed_once_and_rightly_with_no_decoy(zoo, machine):
    report, done = machine.report(*zoo.workspaces, variables=zoo.variables)
    assert (done.returncode, done.stderr) == (0, "")
    expected = {each["prefix"]: each for each in zoo.environments.values()}
    assert len(expected) == (52 if OLDEST else 53)
    prefixes = [r["prefix"] for r in report["environments"] if r["prefix"] != "/usr/local"]
    assert sorted(prefixes) == sorted(expected)
    for record in report["environments"]:
        if truth := expected.get(record["prefix"]):
            facts = ("version", "implementation", "project", "name", "executable")
            assert {k: record[k] for k in facts} == {k: truth[k] for k in facts}
            assert record["kind"] == truth["kind"].replace("micromamba", "conda")
            assert record["free_threaded"] == truth.get("free_threaded")
            assert (record["tool"] and record["tool"]["name"]) == truth["tool"]
            assert (record["problem"] and record["problem"]["code"]) == PROBLEMS.get(truth["id"])


async def test_resolve_gives_the_listed_record(zoo, machine):
    async with machine.roost(zoo.workspaces, variables=zoo.variables) as roost:
        for record in (await roost.refresh()).environments:
            assert await roost.resolve(record.executable or record.prefix) == record


def test_without_workspaces_only_the_project_may_be_missing(zoo, machine):
    variables = machine.variables | zoo.variables
    known = {r.id: r for r in pyroost.discover(zoo.workspaces, variables=variables).environments}
    alone = pyroost.discover(variables=variables).environments
    assert {"poetry", "pipenv", "hatch", "pdm"} <= {record.kind for record in alone}
    for record in alone:
        assert record.kind == known[record.id].kind
        assert record.project in (None, known[record.id].project)


def test_path_with_only_unusual_names(zoo, machine):
    for name, label in (
        ("python3.13t", "free-threaded"),
        ("pypy3", "pypy"),
        ("python3.10", "pyenv-3.8"),
    ):
        (machine.bin / name).symlink_to(zoo.environments[label]["executable"])
    (machine.bin / "python3.10-config").symlink_to("/bin/true")
    records = json.loads(machine.run("list", "--json").stdout)["environments"]
    on_path = [a for record in records for a in record["aliases"] if a.startswith(str(machine.bin))]
    assert sorted(on_path) == [str(machine.bin / n) for n in ("pypy3", "python3.10", "python3.13t")]
