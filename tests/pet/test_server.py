import os

import pytest

import pyroost
from tests.pet.client import PATIENCE
from tests.support.machine import eventually
from tests.support.patience import DEADLINES, ran_out
from tests.support.processes import named
from tests.support.trees import (
    REAL_PYTHON,
    REAL_VERSION,
    conda_environment,
    installation,
    link,
    script,
    venv,
    write,
)

pytestmark = pytest.mark.slow

HANG = "exec /bin/sleep 600"


def prefixes(machine, records):
    return sorted(record["prefix"] for record in machine.own(records))


def test_info_names_the_version(server):
    assert server.call("info")["petVersion"] == pyroost.__version__


def test_a_venv_that_two_managers_find_is_announced_once_in_full(machine, server):
    prefix = venv(machine.workspace / ".venv", installation(machine.home / "py", "3.14.0rc1"), None)
    link(prefix / "bin/python3", "python")
    (record,) = machine.own(server.refresh())
    assert record.pop("project") in (str(machine.workspace), None)  # null only if sent early
    assert record == {
        "displayName": "ws (3.14.0rc1)",
        "name": "ws",
        "executable": f"{prefix}/bin/python",
        "kind": "Venv",
        "version": "3.14.0rc1",
        "prefix": str(prefix),
        "manager": None,
        "arch": "x64",
        "symlinks": [f"{prefix}/bin/python", f"{prefix}/bin/python3"],
        "error": None,
    }
    assert server.result["complete"] and server.result["omitted"] == []


def test_each_refresh_sees_every_change(machine, server):
    first = venv(machine.workspace / "a")
    assert prefixes(machine, server.refresh()) == [str(first)]
    assert prefixes(machine, server.refresh()) == [str(first)]
    second = venv(machine.workspace / "b")
    (first / "bin/python").unlink()
    records = {record["prefix"]: record for record in machine.own(server.refresh())}
    assert records[str(first)]["error"] and not records[str(second)]["error"]


def test_configure_replaces_what_it_omits(machine, server):
    venv(machine.workspace / "a")
    other = venv(machine.folder / "elsewhere/b")
    assert machine.own(server.refresh())
    server.call("configure", environmentDirectories=["", str(other.parent)])
    assert prefixes(machine, server.refresh()) == [str(other)]


def test_a_refresh_follows_a_configure_that_was_not_awaited(machine, start_server):
    prefix, server = venv(machine.workspace / "a"), start_server()
    server.send(
        {"id": 1, "method": "configure", "params": {"workspaceDirectories": [str(prefix.parent)]}},
        {"id": 2, "method": "refresh"},
    )
    assert server.until_reply()[0]["id"] == 1
    assert prefixes(machine, server.until_reply()[1]["environment"]) == [str(prefix)]


def test_overlapping_refreshes_each_come_whole_before_their_reply(machine, server):
    made = sorted(str(venv(machine.workspace / name)) for name in "abc")
    server.send(*({"id": f"r{n}", "method": "refresh", "params": []} for n in range(4)))
    for _ in range(4):
        assert prefixes(machine, server.until_reply()[1]["environment"]) == made


def test_search_kind_filters_environments_but_not_managers(machine, server):
    root = conda_environment(machine.home / "miniforge3", command="/x/micromamba create")
    (root / "pkgs").mkdir()
    conda = script(root / "bin/conda", "exit 1")
    venv(machine.workspace / "a")
    assert [(r["kind"], r["name"]) for r in machine.own(server.refresh(searchKind="Conda"))] == [
        ("Conda", "base")
    ]
    assert [r["kind"] for r in machine.own(server.refresh(searchKind="Venv"))] == ["Venv"]
    assert {"executable": str(conda), "version": None, "tool": "Conda"} in server.heard["manager"]


def test_search_paths_stand_in_for_everything_else(machine, server):
    configured = venv(machine.workspace / "a")
    folder = venv(machine.folder / "x/one/.venv")
    matched = venv(machine.folder / "y/two/.venv")
    base = installation(machine.folder / "base")
    paths = [str(folder.parent), f"{machine.folder}/{{y,z}}/*/.venv", str(base), str(folder)]
    found = sorted(record["prefix"] for record in server.refresh(searchPaths=paths))
    assert found == [str(machine.folder / "base"), str(folder), str(matched)]
    assert server.refresh(searchPaths=[]) == []
    assert prefixes(machine, server.refresh()) == [str(configured)]


def test_find_answers_with_a_list_or_null(machine, server):
    assert server.call("find", searchPath=str(machine.workspace)) is None
    prefix = venv(machine.workspace / "a")
    for path in (machine.workspace, prefix, prefix / "bin/python"):
        assert [r["prefix"] for r in server.call("find", searchPath=str(path))] == [str(prefix)]


@pytest.mark.parametrize("way", ["workspaceDirectories", "searchPaths"])
def test_paths_are_spelled_so_that_the_editor_sees_them_in_its_project(machine, start_server, way):
    server = start_server(PYROOST_PET_PLAIN="1")
    opened = link(machine.folder / "opened", machine.workspace)
    link(venv(machine.workspace / "own") / "bin/python3", "python")
    link(machine.workspace / "alias", "own")
    link(machine.workspace / ".venv", venv(machine.folder / "central"))
    params = {way: [str(opened)]}
    server.call("configure", **params)
    records = {record["prefix"]: record for record in machine.own(server.refresh(**params))}
    assert sorted(records) == [f"{opened}/.venv", f"{opened}/own"]
    own = records[f"{opened}/own"]
    assert own["symlinks"] == [f"{opened}/own/bin/python", f"{opened}/own/bin/python3"]
    assert own["project"] in (str(opened), None)  # null only if sent early
    for prefix, record in records.items():
        assert record["executable"] == f"{prefix}/bin/python"
        for path in (prefix, record["executable"]):
            assert server.call("resolve", executable=path)["executable"] == record["executable"]


def test_a_link_in_a_workspace_respells_no_installation(machine, start_server):
    base = installation(machine.folder / "base")
    link(machine.workspace / ".venv", machine.folder / "base")
    server = start_server(PATH=str(base.parent), PYROOST_PET_PLAIN="1")
    server.call("configure", workspaceDirectories=[str(machine.workspace)])
    assert prefixes(machine, server.refresh()) == [str(machine.folder / "base")]


def test_a_hung_interpreter_delays_no_healthy_one(machine, start_server):
    script(machine.bin / "python3", HANG)
    opened = link(machine.folder / "opened", venv(machine.workspace / ".venv").parent)
    server = start_server(PYROOST_PET_DEADLINE="600")
    server.call("configure", workspaceDirectories=[str(opened)])
    server.start("refresh")
    while server.receive()["params"].get("prefix") != f"{opened}/.venv":
        pass
    info = server.start("info")
    assert server.until_reply()[0]["id"] == info  # so the refresh is still under way


def in_time(reply):
    return "result" in reply and not ran_out(reply["result"]["omitted"])


def test_a_hung_interpreter_is_named_and_not_announced(machine, start_server):
    hung = script(machine.bin / "python3", HANG)
    for deadline in DEADLINES:
        server = start_server(PYROOST_PET_DEADLINE=str(deadline))
        if in_time(reply := server.ask("refresh")):
            break
    assert not reply["result"]["complete"]
    assert [str(hung)] in [each["blocked_on"] for each in reply["result"]["omitted"]]
    assert any(str(hung) in m["message"] and m["level"] == "warning" for m in server.heard["log"])
    assert machine.own(server.heard["environment"]) == []


def sleepers(machine):
    return named(machine.leftovers(), "sleep")


def test_cancelling_a_refresh_ends_its_work(machine, start_server):
    hung = script(machine.bin / "python3", HANG)
    server = start_server(PYROOST_PET_DEADLINE="600")
    id = server.start("refresh")
    assert eventually(lambda: sleepers(machine), PATIENCE)
    server.send({"method": "$/cancelRequest", "params": {"id": id}})
    assert server.until_reply()[0]["error"]["code"] == -32800
    assert eventually(lambda: not sleepers(machine), PATIENCE)
    hung.unlink()
    server.refresh()
    assert server.result["complete"]


@pytest.mark.parametrize("how", ["end of input", "SIGTERM"])
def test_shutting_down_mid_refresh_leaves_no_process(machine, start_server, how):
    script(machine.bin / "python3", HANG)
    server = start_server(PYROOST_PET_DEADLINE="600")
    server.start("refresh")
    assert eventually(lambda: sleepers(machine), PATIENCE)
    if how == "SIGTERM":
        server.process.terminate()
    else:
        server.process.stdin.close()
        assert server.process.wait(PATIENCE) == 0
    assert eventually(lambda: not machine.leftovers(), PATIENCE)


def test_bad_messages_are_answered_and_the_server_goes_on(server):
    server.write(b"{not json")
    assert server.receive()["error"]["code"] == -32700
    server.send({"method": "unheard-of"}, {"id": "text"})
    assert server.receive()["id"] == "text"
    assert server.ask("unheard-of")["error"]["code"] == -1
    for method, params in [
        ("resolve", {}),
        ("resolve", {"executable": "a\0b"}),
        ("refresh", {"searchKind": "Snake"}),
        ("refresh", {"searchPaths": ["\0"]}),
        ("configure", {"workspaceDirectories": "one"}),
    ]:
        assert server.ask(method, params)["error"]["code"] == -4
    assert server.call("info")


def test_resolve_takes_a_folder_and_refuses_what_is_no_python(machine, server):
    prefix = venv(machine.workspace / "a")
    assert server.call("resolve", executable=str(prefix))["version"] == REAL_VERSION
    error = server.ask("resolve", {"executable": f"{machine.home}/nothing"})["error"]
    assert error["code"] == -4
    assert error["message"].startswith(f'Failed to resolve env "{machine.home}/nothing"')


def telltale(machine, path):
    return script(path, f': > "{machine.folder}/ran"; exec "{REAL_PYTHON}" "$@"')


@pytest.mark.parametrize("way", ["workspaceDirectories", "environmentDirectories", "searchPaths"])
def test_resolve_runs_nothing_that_a_workspace_supplies(machine, start_server, way):
    server, folder = start_server(), machine.workspace
    own = telltale(machine, folder / "tools/bin/python")
    venv(folder / "based-inside", own, None)
    venv(folder / "based-outside", telltale(machine, machine.folder / "outside/python"), None)
    server.call("refresh" if way == "searchPaths" else "configure", **{way: [str(folder)]})
    alias = link(machine.folder / "alias", folder)
    for path in (own, folder / "based-inside", alias / "based-outside/bin/python"):
        assert server.call("resolve", executable=str(path))["version"] is None
    assert not (machine.folder / "ran").exists()


def test_resolve_runs_a_wrapper_from_elsewhere_and_clear_forgets_only_that(machine, start_server):
    server, cache = start_server(), machine.folder / "locator"
    server.call("configure", cacheDirectory=str(cache))
    server.call("configure", cacheDirectory=str(machine.folder / "ignored"))
    wrapper = telltale(machine, machine.folder / "outside/python")
    assert server.call("resolve", executable=str(wrapper))["version"] == REAL_VERSION
    assert list(cache.glob("probes-v1/*.json"))
    theirs = [write(cache / "0123.4.json"), write(cache / "probes-v1/notes.json")]
    assert server.call("clear") is None
    assert sorted(cache.rglob("*.json")) == theirs


def test_conda_info_comes_from_files(machine, server):
    rc = write(machine.home / ".condarc", f"envs_dirs: [{machine.home}/mine]\n")
    registry = write(machine.home / ".conda/environments.txt", "/gone\n")
    info = server.call("condaInfo")
    assert str(rc) in info["condaRcs"] and info["envDirs"][0] == f"{machine.home}/mine"
    assert (info["environmentsTxt"], info["environmentsFromTxt"]) == (str(registry), ["/gone"])
    assert info["environmentsTxtExists"] and info["userProvidedEnvFound"] is None


def test_a_name_that_is_not_utf8_survives(machine, server):
    prefix = venv(machine.workspace / os.fsdecode(b"caf\xe9"))
    assert prefixes(machine, server.refresh()) == [str(prefix)]
    assert server.call("resolve", executable=str(prefix))["prefix"] == str(prefix)


@pytest.mark.mount
@pytest.mark.parametrize("searching", [False, True])
def test_a_dead_workspace_costs_no_healthy_environment(
    machine, start_server, dead_mount, searching
):
    prefix = venv(machine.workspace / "a")
    with dead_mount() as dead:
        folders = [f"{dead}/project", str(machine.workspace)]
        for deadline in DEADLINES:
            server = start_server(PYROOST_PET_DEADLINE=str(deadline))
            configured = server.ask("configure", {"workspaceDirectories": folders})
            reply = server.ask("refresh", {"searchPaths": folders} if searching else {})
            records = server.heard["environment"]
            resolved = server.ask("resolve", {"executable": str(prefix)})
            if "result" in configured and "result" in resolved and in_time(reply):
                break
        assert prefixes(machine, records) == [str(prefix)]
        assert any(str(dead) in each["reason"] for each in reply["result"]["omitted"])
        assert resolved["result"]["version"] == REAL_VERSION
