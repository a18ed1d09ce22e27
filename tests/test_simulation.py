"""The actors pass a short simulation, it replays from its seed, and each rule catches a fault."""

import io
import os
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path

import pytest
import trio
from msgspec.structs import replace

from bench.simulation.episode import play
from bench.simulation.stage import PlayedChanges
from bench.simulation.witness import RULES
from bench.simulation.work import Backend
from pyroost.actors import aggregator, manager
from pyroost.actors import freshness as watcher
from pyroost.actors.jobs import Outcome
from pyroost.actors.manager import Collection, ManagerActor
from pyroost.actors.messages import Removed, Subscription
from pyroost.actors.union import Union
from pyroost.supervision.deadlines import ExpiringQueue

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
EPISODES = 12


def test_the_actors_pass():
    witnesses = [play(1, number) for number in range(EPISODES)]
    assert [breach for each in witnesses for breach in each.breaches] == []
    seen = {event for each in witnesses for event in each.tally}
    assert {"ok", "partial", "failed", "omitted", "stuck", "pending"} < seen
    assert {"crashes of the aggregator", "mishaps of the watching process"} < seen
    assert {"answers recalled", "answers outdated"} < seen


def test_an_episode_replays_event_for_event_in_another_process():
    done = subprocess.run(
        [sys.executable, "-m", "bench.simulation", "--seed", "7", "--episode", "3"],
        cwd=ROOT,
        env=os.environ | {"PYTHONHASHSEED": "12345"},
        capture_output=True,
        text=True,
        check=True,
    )
    play(7, 2, 50)  # what came before it must not matter
    with redirect_stdout(io.StringIO()) as trace:
        play(7, 3, trace=True)
    assert len(trace.getvalue()) > 50_000 and done.stdout.startswith(trace.getvalue())


def test_a_call_that_can_never_end_fails_the_run_and_does_not_hang_it():
    code = (
        "import sys; from bench.simulation.__main__ import main;"
        "from pyroost.actors.change.actor import _Request;"
        "_Request.end = lambda *_: None; sys.exit(main())"
    )
    command = [sys.executable, "-c", code, "--operations", "1"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 1 and "--episode 0: bounded" in done.stdout


def test_the_seed_decides_the_order_of_tasks(monkeypatch):
    async def race(_, __, witness):
        async def finish(number):
            order.append(number)

        order = witness.order = []
        async with trio.open_nursery() as nursery:
            for number in range(8):
                nursery.start_soon(finish, number)

    monkeypatch.setattr("bench.simulation.episode._play", race)
    assert play(1, 0).order == play(1, 0).order != play(2, 0).order


def commits_whenever_work_returns(sound, self, operation, found):
    callers, deadline = operation.callers, operation.deadline
    operation.callers, operation.deadline = [operation.request], replace(deadline, end=1e9)
    try:
        return sound(self, operation, found)
    finally:
        operation.callers, operation.deadline = callers, deadline


async def commits_late_but_saves_nothing(sound, self, operation, work, actor):
    async def run():
        found = await sound_run()
        if not (operation.callers or operation.request.key.errand):
            commits_whenever_work_returns(ManagerActor._commit, self, operation, found)
        return found

    sound_run, work.run = work.run, run
    return await sound(self, operation, work, actor)


async def saves_without_a_commit(sound, self, operation, work, actor):
    outcome = await sound(self, operation, work, actor)
    if outcome.status == "omitted":
        await work.save()
    return outcome


async def recalls_without_looking(sound, self, request):
    return None if request.polling else self._kept.get(request.key, (None, None))[1]


def says_omitted_at_the_deadline(sound, self, request, outcome=None):
    self._answer([request], manager.NEVER_RAN)


def lets_a_refresh_join(sound, self, request):
    sound(self, replace(request, fresh=False) if request.key.slot in self._running else request)


def drops_a_record_when_partial(sound, self, workspaces, found, serial):
    return sound(self, workspaces, replace(found, shelves={}) if found.undecided else found, serial)


async def bars_every_caller(sound, self, cause, *, given_up):
    self._barred = dict.fromkeys(self._collections, (trio.current_time() + 60, Outcome("failed")))
    await sound(self, cause, given_up=given_up)


def gives_up_at_the_first_failure(sound, self, ticket, outcome):
    sound(self, ticket, outcome)
    if outcome.status == "failed":
        ticket.state.withdraw(trio.current_time())


def keeps_a_dropped_workspace(sound, self, epoch, kept):
    return sound(self, epoch, [*kept, *self._shelves])


def forgets_a_removal(sound, self, change):
    if not isinstance(change, Removed):
        sound(self, change)


async def retries_after_a_kill(sound, self, request, order):
    lived = await sound(self, request, order)
    return lived or await sound(self, request, order)


def keeps_closed_callers(sound, self, order, state):
    union = self._union(order.caller, order.setup)
    sound(self, order, state)
    self._unions[order.caller] = union


def crashes(sound, self, workspaces):
    raise KeyError("a planted fault")


FAULTS = [
    ("bounded", aggregator, "CONFIRMATION_TIMEOUT", 5.0),
    ("truthful", ManagerActor, "_turn_away", says_omitted_at_the_deadline),
    ("truthful", Collection, "replace", drops_a_record_when_partial),
    ("fresh", ManagerActor, "_accept", lets_a_refresh_join),
    ("fresh", Backend, "recall", recalls_without_looking),
    ("no late commit", ManagerActor, "_attempt", commits_late_but_saves_nothing),
    ("no late cache write", ManagerActor, "_commit", commits_whenever_work_returns),
    ("no late cache write", ManagerActor, "_attempt", saves_without_a_commit),
    ("independent", ManagerActor, "stand_by", bars_every_caller),
    ("independent", aggregator.Aggregator, "_settle", gives_up_at_the_first_failure),
    ("deterministic", Collection, "reconfigure", keeps_a_dropped_workspace),
    ("one operation", ExpiringQueue, "take", lambda sound, self, now, busy: sound(self, now)),
    ("streams", Subscription, "deliver", forgets_a_removal),
    ("watching", watcher, "ANSWER_TIMEOUT", 1000.0),
    ("at most once", PlayedChanges, "_carry_out", retries_after_a_kill),
    ("leaks", aggregator.Aggregator, "_begin_configure", keeps_closed_callers),
    ("errors", Union, "keep_workspaces", crashes),
]


def test_each_rule_has_a_planted_fault():
    assert {rule for rule, *_ in FAULTS} == set(RULES)


@pytest.mark.parametrize(("rule", "owner", "name", "fault"), FAULTS)
def test_a_planted_fault_is_caught(monkeypatch, rule, owner, name, fault):
    """A function takes the place of a method, which it is handed first."""
    sound = getattr(owner, name)
    planted = (lambda *args, **kw: fault(sound, *args, **kw)) if callable(fault) else fault
    monkeypatch.setattr(owner, name, planted)
    breaches = (breach for number in range(5 * EPISODES) for breach in play(1, number).breaches)
    assert rule in (breach.rule for breach in breaches)
