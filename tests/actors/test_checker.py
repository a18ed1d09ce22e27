"""The checker spares jobs, but never at the cost of a change or of an answer."""

import os
import signal
import time
from random import Random

import pytest
import trio

from pyroost.actors import freshness as checker
from pyroost.actors.jobs import Outcome
from pyroost.actors.messages import Ask, Key
from pyroost.actors.runtime import open_runtime
from pyroost.actors.worker.checks import Checklist
from pyroost.actors.workers import Worker
from pyroost.locators.disk import fingerprint
from pyroost.locators.disk.calls import Calls
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.fingerprint import signature, still_hold
from pyroost.supervision import wire
from tests.support.trees import venv


def test_each_fingerprint_gets_its_own_verdict(tmp_path):
    file, absent = tmp_path / os.fsdecode(b"not \xff text"), tmp_path / "absent"
    file.write_text("one")
    fingerprints = [
        {str(file): signature(file.lstat())},
        {str(file): file.lstat().st_mode},
        {str(absent): -2, "no\0path": -2},
        {},
    ]
    checklist = Checklist(list(map(wire.encode, fingerprints)))
    assert list(checklist.check()) == [1, 1, 1, 1]
    file.write_text("another")
    assert list(checklist.check()) == [0, 1, 1, 1]
    absent.mkdir()
    file.unlink()
    assert list(checklist.check()) == [0, 0, 0, 1]


def test_an_absence_rests_on_its_folder_only_while_that_is_unchanged(tmp_path, monkeypatch):
    checklist = Checklist([wire.encode({str(tmp_path / name): -2}) for name in "ab"])
    time.sleep(0.05)  # a tick of the disk's clock
    assert list(checklist.check()) == [1, 1]
    looked_at, lstat = [], os.lstat
    monkeypatch.setattr(os, "lstat", lambda path: looked_at.append(path) or lstat(path))
    assert list(checklist.check()) == [1, 1]
    assert looked_at == [str(tmp_path)]
    (tmp_path / "b").mkdir()
    time.sleep(0.05)
    assert list(checklist.check()) == list(checklist.check()) == [1, 0]
    (tmp_path / "b").rmdir()
    time.sleep(0.05)
    assert list(checklist.check()) == [1, 1]
    looked_at.clear()
    assert list(checklist.check()) == [1, 1]
    assert looked_at == [str(tmp_path / name) for name in "ab"]


def test_a_checklist_agrees_with_a_plain_check_through_any_changes(tmp_path, monkeypatch):
    dice, folders = Random(1), [tmp_path / name for name in "abc"]
    files = [folder / name for folder in folders for name in "xyz"]
    verdicts = set()
    for folder in folders:
        folder.mkdir()

    def change():
        file = dice.choice(files)
        file.unlink() if file.exists() and dice.random() < 0.6 else file.write_text("text")
        time.sleep(1.5 * fingerprint.FINE_TICK_NS / 1e9)

    def state(path):
        status = path.exists() and path.lstat()
        return dice.choice([signature(status), status.st_mode]) if status else -2

    for _ in range(12):
        change()
        lines = [{str(p): state(p) for p in dice.sample(files + folders, 2)} for _ in range(4)]
        checklist = Checklist(list(map(wire.encode, lines)))
        for _ in range(4):
            expected = [still_hold(line, Calls()) for line in lines]
            assert [list(checklist.check()) for _ in range(3)] == [expected] * 3
            verdicts.update(expected)
            change()
    assert verdicts == {True, False}


async def test_more_callers_than_slots_each_see_their_own_change(machine, monkeypatch):
    monkeypatch.setattr(checker, "CHECK_TIMEOUT", 30)
    files = [machine.folder / f"file-{number}" for number in range(checker.SLOTS + 3)]
    fingerprints = [wire.encode({str(file): -2}) for file in files]
    async with open_runtime() as runtime:
        while not await runtime._checker.still_holds(b"{}"):  # until it has started
            await trio.sleep(0.01)
        for file in files:
            file.touch()
            for number in (*range(len(files)), *reversed(range(len(files)))):
                holds = await runtime._checker.still_holds(fingerprints[number])
                assert holds == (not files[number].exists())


@pytest.fixture
def scans(monkeypatch):
    """The managers for which a worker has been sent a job."""
    sent, send = [], Worker.send

    async def noting(worker, order):
        sent.append(getattr(getattr(order, "task", None), "manager", None))
        await send(worker, order)

    monkeypatch.setattr(Worker, "send", noting)
    return sent


async def listed(machine, roost):
    report = await roost.refresh(deadline=60)
    assert report.complete
    return {each.prefix for each in machine.own(report.environments)}


async def warm_up(machine, roost, scans):
    """A file that has only just been written cannot be vouched for, so this may take a few."""
    for _ in range(50):
        scans.clear()
        await listed(machine, roost)
        if "workspace" not in scans:
            return
    pytest.fail("an unchanged workspace is still given to a worker")


async def test_an_unchanged_manager_gets_no_job_and_a_changed_one_does(machine, scans, monkeypatch):
    monkeypatch.setattr(checker, "CHECK_TIMEOUT", 30)  # however busy this machine is
    first = venv(machine.workspace / ".venv")
    async with machine.roost([machine.workspace]) as roost:
        await warm_up(machine, roost, scans)
        second = venv(machine.workspace / "other")
        assert await listed(machine, roost) == {str(first), str(second)}
        assert "workspace" in scans


@pytest.mark.parametrize("for_any_workspaces", [True, False])
async def test_an_answer_serves_another_folder_unless_the_folder_decided_it(for_any_workspaces):
    class Vouching:
        async def still_holds(self, fingerprint):
            return True

    def ask(caller, workspace, home="/home"):
        context, key = Context(home=home, workspaces=(workspace,)), Key(caller, 0, ("",))
        unused = dict.fromkeys(["ticket", "manager", "deadline", "closing_time"])
        return Ask(key=key, context=context, fresh=True, **unused)

    answers, answer = checker.Answers(Vouching()), Outcome(consulted={})
    answers.keep(ask(1, "/a"), answer, for_any_workspaces=for_any_workspaces)
    assert await answers.recall(ask(1, "/a")) is answer
    assert await answers.recall(ask(2, "/b")) is (answer if for_any_workspaces else None)
    assert await answers.recall(ask(3, "/a", home="/other")) is None


@pytest.mark.parametrize("fault", [signal.SIGSTOP, signal.SIGKILL])
async def test_its_process_costs_no_answer_and_is_replaced(machine, scans, monkeypatch, fault):
    monkeypatch.setattr(checker, "ANSWER_TIMEOUT", 0.5)
    first = venv(machine.workspace / ".venv")
    async with machine.roost([machine.workspace]) as roost:
        with monkeypatch.context() as patient:
            patient.setattr(checker, "CHECK_TIMEOUT", 30)
            await warm_up(machine, roost, scans)
        [[pid]] = [each.processes for each in roost.statistics().managers if each.name == "checker"]
        os.kill(pid, fault)
        second = venv(machine.workspace / "other")
        for _ in range(3):
            assert await listed(machine, roost) == {str(first), str(second)}
        monkeypatch.setattr(checker, "CHECK_TIMEOUT", 30)
        with trio.fail_after(60):
            while "workspace" in scans:
                scans.clear()
                await listed(machine, roost)
