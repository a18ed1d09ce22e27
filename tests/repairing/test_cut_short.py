"""Each action's real plan, with the real uv, is killed at every step or runs out of disk.

``tests/changing/test_journal.py`` does the same to each sort of step, between any two system calls.
"""

import itertools
import multiprocessing
import os
import shutil

import psutil
import pytest
import trio
from msgspec.structs import replace

from pyroost.actors.change.actor import ChangeActor
from pyroost.actors.change.messages import Order
from pyroost.features.use import draft_use
from pyroost.locators.disk.plan_fingerprint import with_fingerprint
from pyroost.locators.model.plan import Run
from pyroost.supervision.processes.tree import identity_of, is_running
from tests.changing.support import applied, snapshot
from tests.changing.trashing import items, spare_of
from tests.support.inprocess import call, identified
from tests.support.machine import eventually
from tests.support.processes import kill_together
from tests.support.trees import write

pytestmark = [pytest.mark.slow, pytest.mark.zoo]

PAUSE = 'echo $$ $PPID > "$0.part" && mv "$0.part" "$0" && exec sleep 600'


def ask(shop, action, path, **options):
    """A plan from the public API, and the context in which that made it."""

    async def main():
        async with shop.machine.roost() as roost:
            return await roost.plan(action, path, deadline=50, **options), roost._caller.context

    return trio.run(main)


def remove(shop, prefix):
    return ask(shop, "remove", prefix)


def restore(shop, prefix):
    shop.apply("rm", prefix)
    return ask(shop, "restore", prefix)


def mend(shop, prefix):
    shop.lose_python()
    shop.install_python("second")
    return ask(shop, "repair", prefix)


def rebuild(shop, prefix):
    return ask(shop, "repair", prefix, python=shop.install_python("second", "3.13"))


def sync(shop, prefix):
    declare(shop, "hello==2")
    return ask(shop, "sync", shop.project)


def use(shop, prefix):
    _, context = remove(shop, prefix)
    other = write(shop.project / "other/requirements.txt").parent
    return call(draft_use, context, str(other), identified(prefix, context), False), context


every_action = pytest.mark.parametrize("action", [remove, restore, mend, rebuild, sync, use])


def declare(shop, wanted):
    text = f'[project]\nname = "app"\nversion = "1"\ndependencies = ["{wanted}"]\n'
    write(shop.project / "pyproject.toml", text + 'requires-python = ">=3.12"\n[tool.uv]\n')


class Trial:
    """One plan, to be cut short again and again. Its project also holds the state folder."""

    def __init__(self, shop, action):
        self.shop, state = shop, shop.project / "state"
        shop.machine.variables["PYROOST_STATE_DIR"] = str(state)
        for name in ("journal", "locks", "receipts", "trash-v1"):
            (state / name).mkdir(parents=True)
        declare(shop, "hello==1")
        shop.run("uv", "sync", "--python", shop.python)
        self.plan, self.context = action(shop, shop.project / ".venv")
        assert self.plan.steps and not self.plan.refusals
        self.before = self.files()

    def files(self):
        return snapshot(self.shop.project), snapshot(self.shop.home / ".pyenv")

    def start(self, steps):
        """A host of its own, which applies these steps in place of the plan's."""
        # Undoing puts back a copy, which the first fingerprint would take for a change.
        plan = call(with_fingerprint, replace(self.plan, steps=steps, fingerprint={}), self.context)
        order = Order((plan,), self.context, self.shop.machine.variables)

        async def main():
            async with trio.open_nursery() as nursery:
                [result] = await ChangeActor(nursery, None).apply(order, None)
                write(self.shop.home / "result", f"{result.status}: {result.reason}")
                nursery.cancel_scope.cancel()

        host = multiprocessing.get_context("fork").Process(target=trio.run, args=(main,))
        host.start()
        return host

    def apply(self):
        self.start(self.plan.steps).join()
        return (self.shop.home / "result").read_text()


@every_action
@pytest.mark.filterwarnings("ignore:.*use of fork")  # the other thread only serves the index
def test_the_command_its_child_or_both_are_killed_at_every_step(shop, action):
    trial, paused = Trial(shop, action), shop.home / "paused"
    steps, pause = trial.plan.steps, Run(("sh", "-c", PAUSE, str(paused)))
    for taken, victims in itertools.product(range(1, len(steps) + 1), ["host", "child", "both"]):
        host = trial.start((*steps[:taken], pause, *steps[taken:]))
        assert eventually(lambda: paused.exists() or not host.is_alive(), 100)  # noqa: B023
        tool, child = (psutil.Process(int(pid)) for pid in paused.read_text().split())
        paused.unlink()
        everyone = [identity_of(each.pid) for each in (tool, child, child.parent())]
        doomed = [psutil.Process(host.pid)] * (victims != "child") + [child] * (victims != "host")
        kill_together(doomed)
        host.join()
        assert eventually(lambda: not any(map(is_running, everyone)), 100)  # noqa: B023
        if victims == "both":
            applied(trial.context)  # the next change
        assert trial.files() == trial.before, (victims, steps[taken - 1])
    assert trial.apply().startswith("done: ")
    assert trial.files() != trial.before


@pytest.mark.mount
@every_action
@pytest.mark.filterwarnings("ignore:.*use of fork")
def test_the_disk_fills(shop, mount, action):
    mount(shop.project, "-t", "tmpfs", "-o", "size=2m", "tmpfs")
    trial, filler = Trial(shop, action), shop.project / "filler"
    for room in (0, *(2**power for power in range(9))):  # in blocks
        free = os.statvfs(shop.project)
        write(filler / "0", bytes((free.f_bavail - room) * free.f_frsize))
        result = trial.apply()
        shutil.rmtree(filler)
        applied(trial.context)  # which brings home what a full disk sent to the spare folder
        if result.startswith("done"):
            break
        assert result.startswith("failed") and "No space left" in result
        assert trial.files() == trial.before
    assert result.startswith("done: ") and (room == 0) == (action in (remove, restore))
    assert not spare_of(trial.context).exists()
    kept = [path for item in items(trial.context) for path in item.kept]
    for hidden in shop.project.glob("**/.pyroost-*"):
        assert any(path.startswith(str(hidden)) for path in kept)
