"""The change actor with its real child, and real tools under that."""

import os
import subprocess
import sys
from contextlib import asynccontextmanager

import psutil
import pytest
import trio

from pyroost.actors.change import actor as actor_module
from pyroost.actors.change.actor import ChangeActor
from pyroost.actors.change.lock import lock_for
from pyroost.actors.change.messages import PlanCommitted, PlanEnded, Remark, ToolOutput
from pyroost.locators.model.plan import Remove, Replace, Run, Unregister
from pyroost.supervision import wire
from pyroost.supervision.processes.tree import identity_of, is_running
from tests.changing.support import applied, context_in, order_of, plan_of, snapshot
from tests.support.machine import eventually
from tests.support.processes import kill_together
from tests.support.trees import write

# It leaves its group, as a build's server may, and says who it is.
ENDLESS = 'mkdir "$0"; echo new > "$0/file"; setsid sleep 600 & echo $! $PPID; wait'
HOST = """
import sys, trio
from pyroost.actors.change.actor import ChangeActor
from pyroost.actors.change.messages import Order, ToolOutput
from pyroost.supervision import wire

def show(event):
    if isinstance(event, ToolOutput):
        print(event.line, flush=True)

async def main():
    async with trio.open_nursery() as nursery:
        await ChangeActor(nursery, None).apply(wire.decode(sys.argv[1].encode(), Order), show)
        nursery.cancel_scope.cancel()

trio.run(main)
"""


@asynccontextmanager
async def open_actor():
    async with trio.open_nursery() as nursery:
        yield ChangeActor(nursery, None)
        nursery.cancel_scope.cancel()


@pytest.fixture
def env(tmp_path):
    return write(tmp_path / "world/env/file", "old").parent


@pytest.fixture
def context(tmp_path):
    return context_in(tmp_path)


def rebuilding(env, script, **options):
    return plan_of(env, Replace(str(env)), Run(("sh", "-c", script, str(env)), **options))


async def test_tools_are_heard_and_one_failure_spoils_no_other_plan(env, context, tmp_path):
    events, other = [], tmp_path / "other"
    plans = (
        rebuilding(env, 'mkdir "$0"; echo no such package >&2; exit 3'),
        plan_of(env, Run(("no-such-tool",))),
        rebuilding(other, 'mkdir "$0"; echo "$X in $PWD"', folder="/usr", variables={"X": "$(a)"}),
    )
    async with open_actor() as actor:
        results = await actor.apply(order_of(context, *plans), events.append)
    assert [each.code for each in results] == ["tool-failed", "tool-missing", None]
    assert results[0].reason == "sh exited with status 3: no such package"
    assert ToolOutput("$(a) in /usr") in events
    assert (env / "file").read_text() == "old" and other.is_dir()


async def test_an_order_that_comes_too_late_is_answered_and_not_applied(env, context):
    async with open_actor() as actor:
        pass
    with trio.fail_after(5):
        [result] = await actor.apply(order_of(context, plan_of(env, Remove(str(env)))), None)
    assert (result.reason, env.exists()) == ("the roost was closed", True)


@pytest.mark.parametrize("ending", ["cancelled", "closed", "listener-raises"])
async def test_stopping_ends_the_tools_and_undoes_before_it_returns(env, context, ending):
    before, tools, results = snapshot(env.parent), [], []
    order = order_of(context, rebuilding(env, ENDLESS), rebuilding(env.parent / "next", ENDLESS))
    caller = trio.CancelScope(shield=ending == "closed")

    def hear(event):
        if isinstance(event, PlanEnded):
            results.append(event.result.status)
        elif isinstance(event, ToolOutput):
            tools.extend(identity_of(int(pid)) for pid in event.line.split())
            if ending == "listener-raises":
                raise ZeroDivisionError
            (caller if ending == "cancelled" else nursery.cancel_scope).cancel()

    async with trio.open_nursery() as nursery:
        with caller:
            try:
                await ChangeActor(nursery, None).apply(order, hear)
            except ZeroDivisionError:
                results += ["interrupted"] * 2
        assert tools and not any(map(is_running, tools))
        assert snapshot(env.parent) == before
        nursery.cancel_scope.cancel()
    assert results == ["interrupted"] * 2


@pytest.mark.slow
@pytest.mark.parametrize("victims", ["host", "child", "host child", "host guard", "guard child"])
def test_killing_the_host_its_child_or_both_while_a_tool_runs(env, context, victims):
    before = snapshot(env.parent)
    script = ENDLESS.replace("setsid ", "") if victims == "guard child" else ENDLESS
    order = wire.encode(order_of(context, rebuilding(env, script))).decode()
    with subprocess.Popen([sys.executable, "-c", HOST, order], stdout=subprocess.PIPE) as host:
        tool, child = (psutil.Process(int(pid)) for pid in host.stdout.readline().split())
        processes = {"host": psutil.Process(host.pid), "guard": child.parent(), "child": child}
        everyone = [identity_of(each.pid) for each in (tool, *processes.values())]
        kill_together([processes[name] for name in victims.split()])
        assert eventually(lambda: not any(map(is_running, everyone)))
        assert host.stdout.read() == b""  # it was not run again
    if victims == "host child":
        assert snapshot(env.parent) != before
        applied(context)
    assert snapshot(env.parent) == before


@pytest.mark.slow
async def test_two_changes_to_one_prefix_do_not_interleave(env, context, tmp_path):
    os.mkfifo(gate := tmp_path / "gate")
    first = rebuilding(env, f'mkdir "$0"; echo began; cat {gate} > "$0/file"')
    second = rebuilding(env, 'mkdir "$0"; echo second > "$0/file"')
    results = {}

    async def apply(name, plan):
        async with open_actor() as actor:
            [results[name]] = await actor.apply(order_of(context, plan), hear)

    def hear(event):
        if event == ToolOutput("began"):
            nursery.start_soon(apply, "second", second)
        elif isinstance(event, Remark):
            assert event.message.startswith("waiting: ")
            gate.write_text("first")

    async with trio.open_nursery() as nursery:
        nursery.start_soon(apply, "first", first)
    assert (results["first"].status, results["second"].code) == ("done", "stale")
    assert (env / "file").read_text() == "first"


async def test_a_plan_is_done_if_its_child_is_killed_after_the_commit(env, context, tmp_path):
    register = write(tmp_path / "list", "env\n")
    lock = lock_for(str(register), str(tmp_path / "state"))
    assert lock.try_acquire() is None  # so that the child stops short of the end
    steps = Run(("sh", "-c", "echo $PPID")), Remove(str(env)), Unregister(str(register), "env")
    children = []

    def hear(event):
        if isinstance(event, ToolOutput):
            children.append(psutil.Process(int(event.line)))
        elif isinstance(event, PlanCommitted) and children:
            children.pop().kill()
            lock.release()

    async with open_actor() as actor:
        [result] = await actor.apply(order_of(context, plan_of(env, *steps)), hear)
    assert (result.status, os.listdir(env.parent), register.read_text()) == ("done", [], "")


async def test_a_long_change_holds_up_no_other_prefix(env, context, tmp_path):
    async with open_actor() as actor, trio.open_nursery() as nursery:
        began, slow = trio.Event(), order_of(context, rebuilding(env, ENDLESS))
        nursery.start_soon(actor.apply, slow, lambda _: began.set())
        await began.wait()
        [result] = await actor.apply(order_of(context, rebuilding(tmp_path / "b", "true")), None)
        nursery.cancel_scope.cancel()
    assert result.status == "done"


async def test_a_crashed_actor_is_restarted_and_does_not_try_again(env, context, monkeypatch):
    starts, start_child = [], actor_module._start_child

    async def crash_once(python):
        starts.append(python)
        return await start_child(python) if len(starts) > 1 else 1 / 0

    monkeypatch.setattr(actor_module, "_start_child", crash_once)
    order = order_of(context, rebuilding(env, 'mkdir "$0"'))
    async with open_actor() as actor:
        [crashed] = await actor.apply(order, None)
        assert crashed.status == "interrupted" and "ZeroDivisionError" in crashed.reason
        [asked_again] = await actor.apply(order, None)
    assert (asked_again.status, len(starts), actor.supervisor.restarts) == ("done", 2, 1)
