"""Faults of the kind that the stress meets by chance, each made certain."""

import os
import signal

import pytest

from tests.daemon.wire import Sleeper, is_alive
from tests.support.machine import eventually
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
    assert eventually(lambda: not is_alive(spare) or resolvers(daemon) == {spare})


@pytest.mark.mount
def test_a_subscription_begun_without_its_settings_hears_more(machine, daemon, dead_mount):
    params, subscriber = daemon.params(workspaces=[str(machine.workspace)]), daemon.connect()
    with dead_mount(machine.home / ".config"):
        subscriber.request("subscribe", params | {"deadline": 3})
        while subscriber.receive()["method"] != "$/coverage":
            pass
    venv(prefix := machine.workspace / ".venv")
    assert eventually(lambda: daemon.connect().call("refresh", params)["complete"], 30)
    subscriber.socket.settimeout(10)
    while subscriber.next_change().get("environment", {}).get("prefix") != str(prefix):
        pass
