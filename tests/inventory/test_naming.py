"""What a word means as ``ENV``."""

import hashlib
import json
from types import SimpleNamespace

import pytest

from pyroost.features.naming import Listing, matching, suggestion
from pyroost.locators.layouts.identify import display_name
from pyroost.locators.model.record import Environment, shown_names
from pyroost.supervision.deadlines import Deadline
from tests.support.patience import command_that_completes_within, stretched
from tests.support.trees import venv, write


def record(prefix, version, project=None, name=None):
    return Environment(
        id=hashlib.sha256(prefix.encode()).hexdigest()[:16],
        kind="venv",
        name=name,
        display_name=display_name(name, prefix, version),
        prefix=prefix,
        version=version,
        base_executable="/usr/bin/python3",
        project=project,
    )


APP = record("/code/app/.venv", "3.12.4", "/code/app")
APP_TEST = record("/code/app/.tox/test", "3.11.9", "/code/app", "test")
LIB_TEST = record("/code/lib/.tox/test", "3.13.0rc1", "/code/lib", "test")
OLD = record("/cache/web-Ab3dEfGh-py3.1", "3.1.5", "/code/web")
NEW = record("/cache/web-Ab3dEfGh-py3.12", "3.12.4", "/code/web")
SCIENCE = record("/conda/envs/science", "3.12.4", name="science")
RECORDS = (APP, APP_TEST, LIB_TEST, OLD, NEW, SCIENCE)


@pytest.mark.parametrize(
    ("word", "project", "expected"),
    [
        ("science", None, [SCIENCE]),
        (SCIENCE.id, None, [SCIENCE]),
        (SCIENCE.id[:4], None, [SCIENCE]),
        (SCIENCE.id[:3], None, []),
        ("app", None, [APP]),
        ("lib", None, [LIB_TEST]),
        ("lib:test", None, [LIB_TEST]),
        ("test", None, [APP_TEST, LIB_TEST]),
        ("test", "/code/lib", [LIB_TEST]),
        ("web", None, [OLD, NEW]),
        ("web@3.1", None, [OLD]),
        ("web@3.12.4", None, [NEW]),
        ("web@3.12t", None, []),
        ("web-Ab3dEfGh-py3.12", None, [NEW]),
        ("app@3.11", None, [APP_TEST]),
        ("lib@3.13.0", None, [LIB_TEST]),
        ("science@3.11", None, []),
        ("3.12", "/code/app", [APP]),
        ("3.12", "/code/lib", []),
        ("3.12", None, []),
        (".venv", None, []),
    ],
)
def test_each_form_of_name(word, project, expected):
    assert matching(word, RECORDS, project) == expected


@pytest.mark.parametrize("strict", [False, True])
def test_a_shown_name_means_its_row_in_any_project(strict):
    for each in RECORDS:
        for project in (None, "/code/app", "/code/web"):
            word = shown_names(RECORDS)[each.id]
            assert matching(word, RECORDS, project, strict=strict) == [each]


def test_nothing_breaks_a_tie_for_a_command_that_destroys():
    assert matching("test", RECORDS, "/code/lib", strict=True) == [APP_TEST, LIB_TEST]
    namesake = record("/conda/envs/app", "3.10.1", name="app")
    assert matching("app", [APP, namesake], None) == [namesake]
    assert matching("app", [APP, namesake], None, strict=True) == [APP, namesake]


def test_a_miss_offers_names_that_can_be_typed():
    assert suggestion("Sceince", RECORDS) == "did you mean science?"
    assert suggestion("tests", RECORDS) == "did you mean app:test or lib:test?"
    assert suggestion("unheard-of", RECORDS) is None


@pytest.mark.slow
def test_commands_take_names(machine):
    central = venv(machine.home / ".virtualenvs/work", uv="0.9.0")
    linked = venv(machine.home / ".virtualenvs/linked")
    write(linked / ".project", str(machine.workspace))
    for word, prefix in (("work", central), ("ws", linked)):
        assert json.loads(machine.run("resolve", word, "--json").stdout)["prefix"] == str(prefix)
    done = machine.run("resolve", "wrok")
    assert (done.returncode, "does not exist" in done.stderr) == (1, True)
    assert "did you mean work?" in done.stderr

    venv(machine.workspace / "work")
    done = machine.run("rm", "work", "--yes", cwd=machine.workspace)
    assert (done.returncode, str(central) in done.stderr) == (1, True)
    assert central.exists() and (machine.workspace / "work").exists()


def test_a_dead_place_stops_neither_completion_nor_running_but_stops_removal(machine, dead_mount):
    central = venv(machine.home / ".virtualenvs/work")
    with dead_mount() as folder:
        machine.variables["PATH"] += f":{folder}/bin"
        program = command_that_completes_within(stretched(1.5), machine.folder / "pyroost")
        completed = machine.run("completion", "--after=use", "--complete=wo", program=program)
        assert completed.stdout == "work\n"
        assert machine.run("packages", "work", f"--deadline={stretched(4)}").returncode == 0
        done = machine.run("rm", "work", "--yes", f"--deadline={stretched(4)}")
    assert (done.returncode, "give that path" in done.stderr, central.exists()) == (3, True, True)


@pytest.mark.parametrize(("seconds", "searching"), [(1, 0.7), (10, 8), (40, 38)])
async def test_the_names_of_a_command_share_one_search_with_most_of_its_time(seconds, searching):
    lengths = []

    async def look(scope, deadline, *, fresh):
        lengths.append(deadline.length)
        return object()

    listing = Listing(SimpleNamespace(look=look), Deadline.after(seconds, 0))
    assert lengths == []
    assert await listing.report() is await listing.report()
    assert lengths == [pytest.approx(searching)]
