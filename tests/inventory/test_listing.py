"""The table, and the filters and orders of ``list``."""

import json
import os
import time
from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace
from rich.cells import cell_len

from pyroost import Environment, ManagerReport, Orphan, Problem, Report
from pyroost.actors.caller import starting_now
from pyroost.cli.tables import print_environments
from pyroost.features.inventory import Inventory, Measured
from pyroost.features.last_use import keeps_access_times
from pyroost.features.listing import ListParams, list_environments
from pyroost.locators.model.record import shown_names
from tests.inventory.support import LIBRARY, age, dist_info, venv_with
from tests.support.console import KeptConsole
from tests.support.needs import need
from tests.support.trees import conda_environment, installation, link, venv, write

HOME = "/home/someone"


def record(number, prefix, shape=Environment, **fields):
    fields = {"kind": "venv", "version": "3.12.1", "base_executable": "/usr/bin/python3"} | fields
    fields.setdefault("display_name", f"{os.path.basename(prefix)} ({fields['version']})")
    return shape(id=f"{number:x}" * 16, prefix=prefix, executable=f"{prefix}/bin/python", **fields)


RECORDS = (
    record(1, f"{HOME}/.cache/pypoetry/virtualenvs/shop-UJmG_Sqz-py3.12", project=f"{HOME}/shop"),
    record(2, f"{HOME}/.cache/shop-UJmG_Sqz-py3.11", project=f"{HOME}/shop", version="3.11.7"),
    record(3, f"{HOME}/miniforge3", kind="conda", name="base"),
    record(4, f"{HOME}/.local/share/mamba", kind="conda", name="base"),
    record(5, f"{HOME}/clients/of/many/years/日本語のプロジェクト/env", kind="virtualenvwrapper"),
    record(6, "/srv/a-name-that-is-longer-than-a-column", problem=Problem("moved", "it was moved")),
    record(7, "/usr", kind="system", display_name="Python 3.12.1", base_executable=None),
)


@pytest.fixture
def table():
    def lines(report, columns=80, encoding="utf-8", **options):
        console = KeptConsole(home=HOME, columns=columns, encoding=encoding)
        plain = dict.fromkeys(("sizes", "used", "explained"), False)
        print_environments(report, console, **plain | {"ordered": True} | options)
        return console.output.splitlines()

    return lines


def test_the_table_at_80_columns(table):
    report = Report(complete=True, environments=RECORDS, managers=(), active=RECORDS[2].id)
    assert table(report, explained=True) == [
        "  Name             Python  Kind               Where",
        "  shop@3.12        3.12.1  venv               for ~/shop",
        "  shop@3.11        3.11.7  venv               for ~/shop",
        "* miniforge3:base  3.12.1  conda              ~/miniforge3",
        "  mamba:base       3.12.1  conda              ~/.local/share/mamba",
        "  env              3.12.1  virtualenvwrapper  ~/…/years/日本語のプロジェクト/env",
        "! a-name-that-is-longer-than-a-column 3.12.1 venv moved",
        "    it was moved",
        "  python3.12       3.12.1  system             /usr/bin/python",
        "",
        "7 environments. * is active. 1 has a problem: see `pyroost doctor`.",
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "ascii"])
@pytest.mark.parametrize("columns", [60, 100, 200])
def test_each_row_fits_and_has_its_whole_name(table, columns, encoding):
    report = Report(complete=True, environments=RECORDS, managers=())
    rows = table(report, columns, encoding)[1:-2]
    assert [row[2:].split()[0] for row in rows] == list(shown_names(RECORDS).values())
    assert max(map(cell_len, rows)) <= columns


def test_an_orphan_is_marked(table):
    orphans = (Orphan(RECORDS[0].id, f"{HOME}/shop"),)
    report = Report(complete=True, environments=RECORDS[:1], managers=(), orphans=orphans)
    assert table(report, explained=True)[1:] == [
        "! shop  3.12.1  venv  orphaned for ~/shop",
        f"    its project, {HOME}/shop, is gone",
        "",
        "1 environment. 1 has a problem: see `pyroost doctor`.",
    ]


def test_twins_go_by_their_ids():
    twins = [RECORDS[2], replace(RECORDS[2], id="f" * 16, prefix="/opt/miniforge3")]
    assert list(shown_names(twins).values()) == ["33333333", "ffffffff"]


def test_the_long_table_says_what_it_does_not_know(table):
    def measured(number, size, whole, days):
        used = None if days is None else (datetime.now(UTC) - timedelta(days)).isoformat()
        facts = {"bytes": size, "exclusive_bytes": size, "size_complete": whole, "last_used": used}
        return record(number, f"/e{number}", Measured, **facts)

    records = measured(1, 3 << 29, True, 0), measured(2, 5 << 20, False, 200)
    inventory = Inventory(
        complete=False,
        environments=(*records, measured(3, None, False, None)),
        managers=(ManagerReport("sizes", "partial"),),
        total_bytes=3 << 29,
    )
    assert table(inventory, sizes=True, used=True)[1:] == [
        "  e1    3.12.1  venv       1.5 GiB   1.5 GiB  today     /e1",
        "  e2    3.12.1  venv      >5.0 MiB  >5.0 MiB  200 days  /e2",
        "  e3    3.12.1  venv  not measured         -  unknown   /e3",
        "",
        "3 environments, over 1.5 GiB.",
    ]


async def test_filters_and_orders(machine):
    old, new = (installation(machine.folder / v, v) for v in ("3.9.1", "3.12.1"))
    venv(machine.workspace / "b/.venv", new, "3.12.1")
    venv(machine.workspace / "a/.venv", old, "3.9.1")
    venv(machine.workspace / "C/.venv", machine.folder / "gone/bin/python3.10", "3.10.0")
    async with machine.roost([machine.workspace]) as roost:

        async def listed(**fields):
            params = ListParams(scope="project", **fields)
            caller, deadline = roost._caller, starting_now(60)
            report = await list_environments(caller, params, deadline, None, fresh=False)
            return "".join(os.path.basename(each.project) for each in report.environments), report

        assert (await listed(sort="name"))[0] == "abC"
        assert (await listed(sort="version"))[0] == "bCa"
        assert (await listed(problems=True))[0] == "C"
        for base in (
            old,
            old.with_name("python3"),
            old.parent.parent,
            link(machine.bin / "x", old),
        ):
            assert (await listed(base=str(base)))[0] == "a"
        assert (await listed(base=str(machine.folder / "gone")))[0] == "C"
        names, report = await listed(base=str(machine.folder / "3.9"))
        assert (names, len(report.warnings)) == ("", 1)


@pytest.mark.parametrize("filters", [{"python": "3.9"}, {"has": ("six",)}])
async def test_a_filtered_table_shows_names_that_can_be_typed(machine, table, filters):
    for folder, version in (("a", "3.9.1"), ("b", "3.12.1")):
        base = installation(machine.folder / version, version)
        venv(machine.workspace / folder / "shop/.venv", base, version)
    dist_info(machine.workspace / "a/shop/.venv/lib/python3.9/site-packages", "six", "1")
    async with machine.roost([machine.workspace]) as roost:
        params = ListParams(scope="project", **filters)
        report = await list_environments(roost._caller, params, starting_now(60), None, fresh=True)
    assert [row.split()[0] for row in table(report)[1:-2]] == ["shop@3.9"]


@pytest.mark.parametrize("on_top", ["venv", "conda"])
async def test_the_active_environment_is_the_one_whose_python_runs(machine, on_top):
    prefixes = {
        "venv": link(machine.folder / "by-link", venv(machine.folder / "real")),
        "conda": conda_environment(machine.folder / "conda"),
    }
    path = [prefixes[on_top] / "bin", *(each / "bin" for each in prefixes.values())]
    variables = {
        "VIRTUAL_ENV": str(prefixes["venv"]),
        "CONDA_PREFIX": str(prefixes["conda"]),
        "PATH": os.pathsep.join(map(str, path)),
    }
    async with machine.roost(variables=variables) as roost:
        assert (await roost.refresh()).active == (await roost.resolve(prefixes[on_top])).id


@pytest.mark.slow
def test_long_adds_size_and_last_use_and_sorts_by_them(machine):
    need(keeps_access_times(str(machine.folder)), "a file system that keeps access times")
    for name, mebibytes, days in (("large", 3, 300), ("recent", 1, 2), ("middle", 2, 40)):
        prefix = venv_with(machine.workspace / name / ".venv", thing="1")
        write(prefix / LIBRARY / "data.bin", os.urandom(mebibytes << 20))
        age(prefix, days)
    words = ("list", machine.workspace, "--scope=project")
    rows = [row.split("\t") for row in machine.run(*words, "-l", "--sort=size").stdout.splitlines()]
    assert [(row[5], int(row[6]) >> 20, row[8]) for row in rows] == [
        ("large", 3, "ok"),
        ("middle", 2, "ok"),
        ("recent", 1, "ok"),
    ]
    plain = machine.run(*words, "--sort=used").stdout.splitlines()
    assert [row.split("\t") for row in plain] == [row[:5] for row in reversed(rows)]
    report = json.loads(machine.run(*words, "--long", "--sort=used", "--json").stdout)
    times = [datetime.fromisoformat(each["last_used"]) for each in report["environments"]]
    assert [round((time.time() - each.timestamp()) / 86400) for each in times] == [2, 40, 300]
    assert report["total_bytes"] == sum(int(row[6]) for row in rows)
