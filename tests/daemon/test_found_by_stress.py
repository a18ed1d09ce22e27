"""Faults of the kind that the stress meets by chance, each made certain."""

import gc
import os
import signal
from contextlib import suppress
from itertools import count
from unittest import mock

import psutil
import pytest
import trio
from trio.testing import memory_stream_pair

from pyroost.actors.aggregator import Ticket
from pyroost.actors.jobs import NO_CONTEXT, DeadPath
from pyroost.actors.reports import DeadlineExceeded, Progress
from pyroost.actors.runtime import open_runtime
from pyroost.actors.worker.errands import follow_links
from pyroost.daemon.dispatch import _progress_sent
from pyroost.features.requests import Params
from pyroost.supervision import rpc
from pyroost.supervision.deadlines import Deadline
from pyroost.supervision.processes.launchers import Process
from pyroost.supervision.processes.tree import identity_of
from pyroost.supervision.rpc import Connection, ConnectionLimits, Request
from tests.daemon.wire import Sleeper
from tests.support.machine import eventually
from tests.support.patience import DEADLINES
from tests.support.processes import ask_each, is_alive, those
from tests.support.trees import venv


def resolvers(daemon):
    return next(set(m["processes"]) for m in daemon.status()["managers"] if m["name"] == "resolver")


def test_a_spare_worker_exits_even_if_it_was_stopped(machine, daemon):
    sleeper, slow = Sleeper(machine), daemon.connect()
    id = slow.request("resolve", daemon.params(path=str(sleeper.path)))
    sleeper.started()
    [busy] = those(map(psutil.Process, resolvers(daemon)), psutil.Process.children)
    venv(prefix := machine.workspace / ".venv")
    daemon.connect().call("resolve", daemon.params(path=str(prefix)))
    spares = resolvers(daemon) - {busy.pid}
    assert ask_each(map(psutil.Process, spares), psutil.Process.suspend)
    slow.cancel(id)
    slow.response()
    # One is kept only if the busy one was too slow to stop, and was killed.
    assert eventually(lambda: sum(map(is_alive, {busy.pid, *spares})) == 1, 60)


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
    while first.receive()["params"]["progress"]["outstanding"] != ["system"]:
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
        ask_each(sentinels, psutil.Process.suspend)  # one may be a worker on its way out
    wire.call("refresh", params)
    assert eventually(lambda: not any(is_alive(each.pid) for each in sentinels), 60)


async def test_a_worker_that_nobody_waits_for_any_more_is_killed():
    """One that is stopped would never notice that its connection has closed."""
    async with open_runtime() as runtime:
        server = psutil.Process(runtime.launcher._connection._server.pid)
        with trio.CancelScope() as launching:
            server.send_signal(signal.SIGSTOP)
            with mock.patch.object(runtime.launcher._connection._server, "send_signal"):
                launching.relative_deadline = 0.2
                await runtime.launcher.launch()
        with mock.patch.object(Process, "kill", autospec=True, side_effect=Process.kill) as kill:
            server.send_signal(signal.SIGCONT)
            wanted = await runtime.launcher.launch()
            [[(unwanted,), _]] = kill.call_args_list
        assert launching.cancelled_caught and unwanted is not wanted


async def test_a_sentinel_is_resumed_even_once_a_held_worker_has_its_place(machine, dead_mount):
    async with open_runtime() as runtime:
        dead_paths, other = runtime.dead_paths, identity_of(os.getpid())
        with dead_mount(killable=True) as dead:
            await dead_paths.add((DeadPath(str(dead), 1, other),), needing_sentinels=True)
            [sentinel] = [psutil.Process(each.holder.pid) for each in dead_paths.current()]
            await dead_paths.add((DeadPath(str(dead), 1, other),))
            sentinel.suspend()
        with trio.fail_after(60):
            while is_alive(sentinel.pid):
                dead_paths.current()
                await trio.sleep(0.05)


async def test_an_answered_call_leaves_nothing_for_the_collector(machine):
    """A full collection stops the daemon, for longer the more there is to free."""
    async with machine.roost() as roost:
        await roost.refresh(deadline=60)
        gc.collect()
        gc.disable()
        try:
            await roost.refresh(deadline=60)
            await roost.which(machine.workspace, deadline=60)
            assert not [each for each in gc.get_objects() if isinstance(each, Ticket)]
        finally:
            gc.enable()


async def test_an_errand_whose_time_has_gone_waits_for_nobody():
    async with open_runtime() as runtime:
        over = Deadline.after(0, trio.current_time())
        with pytest.raises(DeadlineExceeded, match="before its turn"):
            await runtime.run_errand(follow_links, "/", context=NO_CONTEXT, deadline=over)
        assert runtime.statistics().managers == ()


async def test_an_answer_waits_no_more_turns_of_the_loop_behind_much_progress_than_little():
    """On a busy daemon each turn takes many milliseconds."""

    async def handle(connection, request):
        async with _progress_sent(connection, request, Params(progress="environments")) as tell:
            for _ in range(request.params):
                tell(Progress((), None, ()))

    async def turns_behind(news):
        await ours.send_all(rpc.pack(Request(1, "refresh", news)))
        heard = b""
        for turns in count():
            await trio.lowlevel.checkpoint()
            with suppress(trio.WouldBlock):
                heard += theirs.send_stream.get_data_nowait()
            if b'"result"' in heard:
                assert heard.count(b'"progress"') == 2 * news
                return turns

    ours, theirs = memory_stream_pair()
    theirs.send_stream.send_all_hook = None  # so what it sends stays there
    async with trio.open_nursery() as nursery:
        nursery.start_soon(Connection(theirs, handle, ConnectionLimits()).serve)
        assert await turns_behind(100) < 2 * await turns_behind(1)
        nursery.cancel_scope.cancel()
