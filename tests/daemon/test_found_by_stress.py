"""Faults of the kind that the stress meets by chance, each made certain."""

import os
import signal
from contextlib import suppress

import psutil
import pytest

from tests.daemon.wire import Sleeper, is_alive
from tests.support.machine import eventually
from tests.support.patience import DEADLINES
from tests.support.trees import venv


def resolvers(daemon):
    return next(set(m["processes"]) for m in daemon.status()["managers"] if m["name"] == "resolver")


def test_a_spare_worker_exits_even_if_it_was_stopped(machine, daemon):
    sleeper, slow = Sleeper(machine), daemon.connect()
    id = slow.request("resolve", daemon.params(path=str(sleeper.path)))
    sleeper.started()
    busy = resolvers(daemon)
    venv(prefix := machine.workspace / ".venv")
    daemon.connect().call("resolve", daemon.params(path=str(prefix)))
    [spare] = resolvers(daemon) - busy
    os.kill(spare, signal.SIGSTOP)
    slow.cancel(id)
    slow.response()
    # It is kept only if the other was too slow to stop, and was killed.
    assert eventually(lambda: not is_alive(spare) or resolvers(daemon) == {spare}, 60)


@pytest.mark.mount
def test_a_subscription_begun_without_its_settings_hears_more(machine, daemon, dead_mount):
    params, subscriber = daemon.params(workspaces=[str(machine.workspace)]), daemon.connect()
    with dead_mount(machine.home / ".config"):
        for deadline in DEADLINES:
            subscriber.request("subscribe", params | {"deadline": deadline})
            if "error" not in subscriber.receive():
                break
        while subscriber.receive()["method"] != "coverage":
            pass
    venv(prefix := machine.workspace / ".venv")
    assert eventually(lambda: daemon.connect().call("refresh", params)["complete"], 30)
    while subscriber.next_change().get("environment", {}).get("prefix") != str(prefix):
        pass


@pytest.mark.mount
def test_another_callers_poorer_look_makes_no_ok_record_stale(machine, daemon, dead_mount):
    sleeper = Sleeper(machine)  # holds the first call open
    venv(machine.workspace / ".venv")
    params, first = daemon.params(workspaces=[str(machine.workspace)]), daemon.connect()
    first.request("refresh", params | {"progress": "managers"})
    while first.receive()["params"]["progress"]["settled"]["name"] != "workspace":
        pass
    with dead_mount(machine.workspace):
        second = daemon.connect()
        second.request("refresh", params | {"deadline": 2})
        second.response()
        sleeper.started()
        sleeper.path.unlink()
        for pid in sleeper.running():
            os.kill(pid, signal.SIGKILL)
        records = first.response()["result"]["environments"]
    assert [r["stale"] for r in records if r["project"] == str(machine.workspace)] == [False]


@pytest.mark.mount
def test_a_sentinel_exits_even_if_it_was_stopped(machine, daemon, dead_mount):
    params, wire = daemon.params(workspaces=[str(machine.workspace)]), daemon.connect()
    with dead_mount(machine.workspace, killable=True):
        for deadline in DEADLINES:
            wire.request("refresh", params | {"deadline": deadline})
            wire.response()
            assert eventually(daemon.is_at_rest, 60)
            workers = {pid for each in daemon.status()["managers"] for pid in each["processes"]}
            [server] = psutil.Process(daemon.process.pid).children()
            if sentinels := [each for each in server.children() if each.pid not in workers]:
                break
        assert sentinels
        for each in sentinels:
            with suppress(psutil.NoSuchProcess):  # a worker that was on its way out
                each.suspend()
    wire.call("refresh", params)
    assert eventually(lambda: not any(is_alive(each.pid) for each in sentinels), 60)
