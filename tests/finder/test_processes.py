"""The real command and API, with a fake finder as a real child process."""

import subprocess
from functools import partial

import pytest
import trio

from pyroost.actors.caller import Caller
from pyroost.actors.finder.backend import MAX_SERVERS, FinderBackend
from pyroost.actors.jobs import Invocation
from pyroost.actors.reports import PyroostError
from pyroost.actors.runtime import open_runtime
from pyroost.supervision.deadlines import Deadline
from pyroost.supervision.processes.launchers import wait_until
from tests.support import trees
from tests.support.machine import eventually
from tests.support.patience import DEADLINES, ran_out

pytestmark = pytest.mark.slow

NAME = "finder:fake"


def record(prefix, **fields):
    executable = f"{prefix}/bin/python"
    return {"executable": executable, "prefix": prefix, "version": "3.12.1.final.0", **fields}


@pytest.fixture
def one(machine):
    return record(machine.folder / "one", kind="NixStore")


def listed(machine, path, *words, deadline=30, **options):
    """The finder's entry in the report, and the environments of this machine."""
    report, done = machine.report("--finder", path, "--deadline", str(deadline), *words, **options)
    [entry] = [each for each in report["managers"] if each["name"] == NAME]
    assert done.returncode == (0 if report["complete"] else 3)
    assert entry["elapsed"] < deadline + 20
    assert machine.leftovers() == []
    return entry, machine.own(report["environments"])


def soon(seconds=30):
    return Deadline.after(seconds, trio.current_time())


def status_in(report):
    return next(each.status for each in report.managers if each.name == NAME)


@pytest.mark.parametrize("manner", ["", "slow", "noisy", "daemonize"])
def test_a_working_server_is_listed_and_leaves_nothing_behind(machine, finder, one, manner):
    entry, [found] = listed(machine, finder(one, refresh=manner), machine.workspace)
    assert (entry["status"], finder.heard("find"), finder.heard("resolve")) == ("ok", [], [])
    assert (found["manager"], found["kind"], found["version"]) == (NAME, "nix-store", "3.12.1")
    assert finder.heard("server") == [{"words": [], "cwd": "/"}]
    assert finder.heard("configure")[0]["workspaceDirectories"] == [str(machine.workspace)]


def test_verbose_shows_each_stage(machine, finder, one):
    done = machine.run("list", "-v", "--deadline", "30", "--finder", finder(one, refresh="crash"))
    for line in ("configure: ok in", "refresh: lost in", "backed off for", "fallback: ok in"):
        assert f"{NAME}: {line}" in done.stderr


def test_a_finder_can_be_named_in_the_settings(machine, finder, one):
    trees.write(machine.home / ".config/pyroost/config.toml", f'finders = ["{finder(one)}"]')
    report, _ = machine.report("--deadline", "50")
    assert [each["manager"] for each in machine.own(report["environments"])] == [NAME]


@pytest.mark.parametrize(
    "script",
    [
        {"server": "mute"},
        {"refresh": "daemonize mute"},
        {"refresh": "flood-errors"},
        {"server": "crash", "find": "daemonize mute"},
    ],
    ids=str,
)
def test_a_mute_finder_is_omitted_and_its_unfinished_listing_is_not_used(
    machine, finder, one, script
):
    entry, found = listed(machine, finder(one, **script), deadline=2.5)
    assert (entry["status"], found) == ("omitted", [])


@pytest.mark.parametrize(
    "script",
    [
        {"server": "crash"},
        {"server": "crash", "status": 1},
        {"refresh": "crash"},
        {"refresh": "daemonize crash"},
        {"refresh": "close mute"},
        {"configure": "garbage"},
        {"configure": "unframed mute"},
        {"refresh": "bad-json"},
        {"refresh": "huge"},
    ],
    ids=str,
)
def test_a_broken_server_is_restarted_and_then_its_command_answers(machine, finder, one, script):
    entry, found = listed(machine, finder(one, **script), deadline=50)
    assert (entry["status"], len(found)) == ("ok", 1)
    assert (len(finder.heard("server")), len(finder.heard("find"))) == (4, 1)


@pytest.mark.parametrize(
    ("flood", "cause"),
    [
        ("flood-records", "it sent more than 100000 records"),
        ("flood-logs", "it wrote over 64 MiB"),
        ("flood-values", "it wrote more values"),
    ],
)
def test_a_flood_is_cut_off(machine, finder, flood, cause):
    entry, _ = listed(machine, finder(refresh=flood, find=flood), deadline=90, timeout=120)
    assert entry["status"] == "failed"
    assert (
        f"as a server, {cause}" in entry["reason"] and "as a command, it wrote" in entry["reason"]
    )


@pytest.mark.parametrize(
    ("fault", "cause"), [("crash", "status 1: the fake finder crashed"), ("garbage", "garbage")]
)
def test_a_finder_that_works_in_neither_way_fails_with_the_cause(machine, finder, fault, cause):
    entry, _ = listed(machine, finder(server=fault, find=fault))
    assert (entry["status"], entry["reason"].count(cause)) == ("failed", 2)


def test_a_finder_that_does_not_exist_fails_with_the_cause(machine):
    entry, _ = listed(machine, machine.folder / "fake")
    assert entry["status"] == "failed"
    assert entry["reason"] == "it could not be started: No such file or directory"


@pytest.mark.parametrize(("server", "asked"), [("", "resolve"), ("crash", "resolve_command")])
def test_an_incomplete_record_is_resolved(machine, finder, one, server, asked):
    bare = {"executable": one["executable"], "name": "kept"}
    entry, [found] = listed(machine, finder(bare, answer=one, server=server))
    assert (entry["status"], len(finder.heard(asked))) == ("ok", 1)
    assert (found["name"], found["version"]) == ("kept", "3.12.1")


@pytest.mark.parametrize("server", ["", "crash"])
def test_a_mute_resolve_costs_only_its_details(machine, finder, one, server):
    bare = record(machine.folder / "two", version=None)
    path = finder(one, bare, server=server, resolve="mute", resolve_command="mute")
    for deadline in DEADLINES:
        entry, found = listed(machine, path, deadline=deadline)
        if not ran_out([entry]):
            break
    assert (entry["status"], entry["blocked_on"]) == ("partial", [bare["executable"]])
    assert [each["problem"] and each["problem"]["code"] for each in found] == [None, "unresponsive"]


def test_what_a_workspace_supplies_is_completed_from_files(machine, finder):
    inside = trees.venv(machine.workspace / "node_modules/hidden")
    tool = trees.script(machine.workspace / "tool", "")
    leading_in = trees.link(machine.folder / "outside/python", tool)
    path = finder({"executable": inside / "bin/python"}, {"executable": leading_in})
    entry, found = listed(machine, path, machine.workspace, "--depth", "0")
    assert (entry["status"], finder.heard("resolve"), len(found)) == ("ok", [], 2)
    assert (found[0]["prefix"], found[0]["version"]) == (str(inside), trees.REAL_VERSION)
    listed(machine, path)
    assert len(finder.heard("resolve")) == 2


def test_the_record_of_a_built_in_manager_wins(machine, finder):
    ours = trees.venv(machine.workspace / ".venv")
    path = finder(record(ours, kind="Conda", version="2.7.0"))
    _, [found] = listed(machine, path, machine.workspace)
    assert (found["kind"], found["version"]) == ("venv", trees.REAL_VERSION)


@pytest.mark.parametrize("bad", [7, {}, {"prefix": "relative"}, {"prefix": 7}, {"prefix": "/\0"}])
def test_an_invalid_record_is_reported_and_costs_no_other(machine, finder, one, bad):
    entry, found = listed(machine, finder(bad, one, one))
    assert (entry["status"], entry["reason"][:7], len(found)) == ("partial", "it gave", 1)


def test_a_path_that_is_not_utf8_survives(machine, finder):
    prefix = f"{machine.folder}/caf\udce9 $(x)\n"
    _, [found] = listed(machine, finder(record(prefix)))
    assert found["prefix"] == prefix


def test_a_finder_starts_no_finder_in_turn(machine, finder):
    command = " ".join(machine.command("list", "--finder", finder()))
    outer = trees.script(machine.folder / "outer/fake", f"{command} 2>&1 >/dev/null")
    entry, _ = listed(machine, outer, deadline=6)
    assert entry["status"] != "ok" and finder.heard("server") == []


def test_the_finder_and_its_children_die_with_the_host(machine, finder):
    command = machine.command("list", "--deadline", "60", "--finder", finder.path)
    finder(configure="daemonize", refresh="mute")
    with subprocess.Popen(command, env=machine.variables, cwd=machine.home) as host:
        assert eventually(lambda: finder.heard("refresh"), 50)
        host.kill()
    assert eventually(lambda: not machine.leftovers(), 60)


@pytest.mark.parametrize(("manner", "servers"), [("until-cancelled", 1), ("mute", 2)])
async def test_only_a_server_that_stops_when_asked_stays_warm(
    machine, finder, monkeypatch, manner, servers
):
    def statistics():
        return next(each for each in roost.statistics().managers if each.name == NAME)

    async def until(condition):
        with trio.fail_after(50):
            while not condition():
                await trio.sleep(0.02)

    if manner == "until-cancelled":  # the boundary itself is tested on a virtual clock
        monkeypatch.setattr("pyroost.actors.finder.client.STOP_TIMEOUT", 30)
    async with machine.roost(finders=[finder()]) as roost:
        assert status_in(await roost.refresh(deadline=60)) == "ok"
        finder(refresh=manner)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(partial(roost.refresh, deadline=60))
            await until(lambda: len(finder.heard("refresh")) == 2)
            nursery.cancel_scope.cancel()
        await until(lambda: not statistics().running)
        assert len(machine.leftovers()) == (servers == 1)
        finder()
        assert status_in(await roost.refresh(deadline=60)) == "ok"
        counts = {(row.stage, row.outcome): row.count for row in statistics().stages}
        assert counts == {("start", "ok"): servers, ("configure", "ok"): 3, ("refresh", "ok"): 2}
    assert machine.leftovers() == []


async def test_no_caller_is_answered_by_a_server_with_the_variables_of_another(machine, finder):
    finders = (str(finder(record(machine.folder / "$WHO"))),)
    callers = ["a", "b", "a", *"cdefg"]
    async with open_runtime() as runtime:
        for who in callers:
            invocation = Invocation(variables=machine.variables | {"WHO": who}, finders=finders)
            caller = Caller(runtime, await runtime.prepare(invocation, soon()))
            report = await caller.look("all", soon(), fresh=True)
            assert [r.prefix for r in machine.own(report.environments)] == [
                f"{machine.folder}/{who}"
            ]
        assert len(finder.heard("server")) == len(set(callers))
        assert await wait_until(lambda: len(machine.leftovers()) == MAX_SERVERS, 30)


@pytest.mark.parametrize("server", ["", "crash"])
async def test_a_direct_resolve_asks_about_anything_but_a_workspace(machine, finder, one, server):
    invocation = Invocation(
        variables=machine.variables,
        workspaces=(str(machine.workspace),),
        finders=(str(finder(answer=one, server=server)),),
    )
    async with open_runtime() as runtime:
        setup = await runtime.prepare(invocation, soon())
        backend = FinderBackend(setup.managers[-1], runtime)
        assert await backend.resolve(f"{machine.workspace}/python", setup.context) is None
        assert finder.heard("server") == []
        assert (await backend.resolve(one["executable"], setup.context)).version == "3.12.1"
        assert machine.leftovers() == []
        finder(answer=None, server=server)
        assert await backend.resolve(one["executable"], setup.context) is None


async def test_resolve_turns_to_a_finder_only_for_what_it_cannot_identify(machine, finder, one):
    ours = trees.venv(machine.folder / "ours")
    async with machine.roost(finders=[finder(answer=one)]) as roost:
        assert (await roost.resolve(ours, deadline=60)).kind == "venv"
        with pytest.raises(PyroostError):
            await roost.resolve(one["executable"], run=False, deadline=60)
        assert finder.heard("server") == []
        assert (await roost.resolve(one["executable"], deadline=60)).kind == "nix-store"


@pytest.mark.mount
def test_a_finder_on_a_dead_mount_is_stuck_and_holds_up_nothing(machine, dead_mount):
    with dead_mount() as folder:
        for deadline in DEADLINES:
            report, _ = machine.report("--finder", folder / "fake", "--deadline", str(deadline))
            if not ran_out(report["managers"]):
                break
    troubled = [(m["name"], m["status"]) for m in report["managers"] if m["status"] != "ok"]
    assert troubled == [(NAME, "stuck")]


@pytest.mark.mount
def test_a_record_on_a_dead_mount_costs_no_other(machine, finder, one, dead_mount):
    with dead_mount() as folder:
        path = finder(one, record(folder / "e", version=None))
        report, _ = machine.report("--finder", path, "--deadline", "50")
    [entry] = [each for each in report["managers"] if each["name"] == NAME]
    assert (entry["status"], finder.heard("resolve")) == ("partial", [])
    assert len(machine.own(report["environments"])) == 2
