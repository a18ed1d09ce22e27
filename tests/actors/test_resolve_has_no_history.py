"""For every locator, ``resolve`` gives one answer, whatever the roost has done before."""

import os
import shutil
import signal
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import trio
from msgspec.structs import replace

from pyroost.actors.caller import Caller
from pyroost.actors.jobs import ManagerSpec, Setup
from pyroost.actors.runtime import open_runtime
from pyroost.locators.search.registry import manager_names
from pyroost.locators.search.scans import has_places
from pyroost.supervision.deadlines import Deadline
from tests.support.every_tool import plant_every_tool
from tests.support.inprocess import found


def ample():
    return Deadline.after(60, trio.current_time())


async def nothing(caller):
    pass


async def refresh(caller):
    assert (await caller.look("all", ample(), fresh=True)).complete
    assert list(Path(caller.context.cache_dir).glob("probes-v1/*.json"))


async def cancelled_refresh(caller):
    with trio.CancelScope() as scope:
        await caller.look("all", ample(), fresh=True, on_progress=lambda _: scope.cancel())
    assert scope.cancelled_caught


async def filtered_refresh(caller):
    await caller.ask_managers(caller.setup.managers[:1], ample(), fresh=True)
    await caller.look(os.path.join(caller.context.workspaces[0], "uv"), ample(), fresh=True)
    await caller.look("global", ample(), fresh=True)


async def caches_dropped(caller):
    await refresh(caller)
    await caller.resolve(os.path.join(caller.context.path[0], "python3.9"), "trusted", ample())
    shutil.rmtree(caller.context.cache_dir)
    workers = {pid for each in caller.runtime.statistics().managers for pid in each.processes}
    for pid in workers:  # they hold the fingerprints
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    while any(map(psutil.pid_exists, workers)):
        await trio.sleep(0.01)


@pytest.fixture(scope="module")
def every_tool(tmp_path_factory):
    return plant_every_tool(tmp_path_factory.mktemp("tools").resolve())


@pytest.mark.parametrize("platform", ["linux", "darwin", "win32"])
@pytest.mark.parametrize(
    "history", [nothing, refresh, cancelled_refresh, filtered_refresh, caches_dropped]
)
async def test_resolve_agrees_with_a_listing_after(history, platform, every_tool, tmp_path):
    context = replace(every_tool, platform=platform)
    listed = found(context)
    names = manager_names(platform)
    assert platform != "linux" or {each.manager for each in listed} == set(names) - {"workspace"}
    managers = tuple(ManagerSpec(name, has_places=has_places(name, platform)) for name in names)
    setup = Setup(context=replace(context, cache_dir=str(tmp_path)), managers=managers)
    async with open_runtime(lasting=False) as runtime:
        caller = Caller(runtime, setup)
        await history(caller)
        for record in listed:
            assert await caller.resolve(record.executable, "trusted", ample()) == record


def test_the_tree_holds_what_a_locator_would_be_tempted_to_remember(every_tool):
    by_kind = {each.kind: each for each in found(every_tool)}
    assert by_kind["pipenv"].tool.executable == every_tool.executables["pipenv"]
    assert by_kind["uv"].project == os.path.join(every_tool.workspaces[0], "uv")
    assert by_kind["poetry"].project == os.path.join(every_tool.workspaces[0], "poetry")
    assert "3.9.1" in {each.version for each in found(every_tool, ["system"])}  # only a probe tells
