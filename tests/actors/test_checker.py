"""The checker spares jobs, but never at the cost of a change or of an answer."""

import os
import signal
from contextlib import closing

import pytest
import trio

from pyroost.actors import freshness as checker
from pyroost.actors.freshness import Grounds
from pyroost.actors.jobs import Outcome
from pyroost.actors.messages import Ask, Key
from pyroost.actors.runtime import open_runtime
from pyroost.actors.worker.checks import Verdict, check
from pyroost.actors.worker.proofs import Proofs
from pyroost.actors.workers import Worker
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.fingerprint import signature
from pyroost.locators.search.registry import new_reader
from pyroost.supervision.rpc import Channel
from tests.support.trees import venv, write


@pytest.fixture(params=["with events", "without"])
def proofs(request):
    with closing(Proofs()) as proofs:
        yield proofs if request.param == "with events" else None


def test_each_fingerprint_gets_its_own_verdict(tmp_path, proofs):
    def verdicts():
        return [int(each != Verdict.UNKNOWN) for each in check(fingerprints, proofs).by_line]

    file, absent = tmp_path / os.fsdecode(b"not \xff text"), tmp_path / "absent"
    file.write_text("one")
    fingerprints = [
        {str(file): signature(file.lstat())},
        {str(file): file.lstat().st_mode},
        {str(absent): -2, "no\0path": -2},
        {},
        {"/proc/absent": -2},  # which is not one of the kernel's disks
    ]
    assert verdicts() == [1, 1, 1, 1, 0]
    file.write_text("another")
    assert verdicts() == [0, 1, 1, 1, 0]
    absent.mkdir()
    file.unlink()
    assert verdicts() == [0, 0, 0, 1, 0]


def test_a_new_date_in_a_file_is_no_change_where_dates_do_not_matter(tmp_path, proofs):
    file, reader = write(tmp_path / "file", '"a" "2026-01-02T03:04:05.678Z"'), new_reader()
    assert reader.read_undated(str(file)) == b'"a" "1970-01-01T00:00:00.000Z"'
    for text, holds in [
        ('"a" "2027-11-12T13:14:15.000Z"', True),
        ('"b" "2027-11-12T13:14:15.000Z"', False),
        ('"a" "2027-02-30T13:14:15.000Z"', False),
    ]:
        file.write_text(text)
        [verdict] = check([reader.fingerprint.signatures], proofs).by_line
        assert (verdict != Verdict.UNKNOWN) == holds


def test_a_date_within_a_path_is_kept(tmp_path):
    text = '"/opt/2026-01-02T03:04:05.678Z/bin/python"'
    assert new_reader().read_undated(str(write(tmp_path / "file", text))) == text.encode()


@pytest.fixture
async def started(monkeypatch):
    """A checker whose process is answering."""
    monkeypatch.setattr(checker, "CHECK_TIMEOUT", 30)
    async with open_runtime() as runtime:
        while not await runtime._checker.still_holds(Grounds({})):
            await trio.sleep(0.01)
        yield runtime._checker


async def test_each_caller_sees_its_own_change_though_another_took_in_the_event(tmp_path, started):
    files = [tmp_path / f"file-{number}" for number in range(6)]
    grounds = [Grounds({str(file): -2}) for file in files]
    for file in files:
        file.touch()
        for number in (*range(len(files)), *reversed(range(len(files)))):
            assert await started.still_holds(grounds[number]) == (not files[number].exists())


async def test_a_proven_fingerprint_needs_no_exchange(tmp_path, started, monkeypatch):
    sent, send = [], Channel.send
    monkeypatch.setattr(Channel, "send", lambda *order: sent.append(order) or send(*order))
    grounds = Grounds({str(tmp_path / "absent"): -2})
    assert all([await started.still_holds(grounds) for _ in range(200)])
    assert 1 <= len(sent) < 100  # other programs make events in the folders above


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
