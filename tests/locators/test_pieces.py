"""A walk is remembered in pieces: warm equals cold, and work follows what changed."""

import os
import sys
import time
from collections import Counter

import pytest
from msgspec.structs import replace

from bench.simulation.pieces import RULES, Worker, play
from pyroost.actors.worker.proofs import Proofs
from pyroost.locators.disk import fingerprint, syscalls
from pyroost.locators.disk.fingerprint import FINE_TICK_NS, Fingerprint
from pyroost.locators.disk.pieces import Piece, Pieces, Recall, in_pieces, kept_pieces
from pyroost.locators.disk.reader import Reader
from tests.support.every_tool import plant_every_tool
from tests.support.inprocess import call, context_for
from tests.support.trees import installation, venv, write

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="nothing is remembered there")

PROJECTS = 12


def settle():
    time.sleep(1.5 * FINE_TICK_NS / 1e9)


def calls_of(worker, context, before_each=lambda job, path: None):
    """The answer, and the paths that were listed or read for it, as opposed to checked."""
    read = []

    def meddle(job):
        sound = job.reader.calls.make

        def make(operation, path):
            before_each(job, path)
            is_watch = "add_watch" in repr(operation)
            if not is_watch and operation not in (os.lstat, syscalls.list_folder_quietly):
                read.append(path)
            return sound(operation, path)

        job.reader.calls.make = make

    return worker.walk(context, meddle), read


def projects_among(paths):
    return {part for path in paths for part in path.split(os.sep) if part.startswith("project")}


@pytest.fixture
def context(tmp_path):
    base = installation(tmp_path / "base")
    for number in range(PROJECTS):
        project = venv(tmp_path / f"code/project{number}/.venv", base, "3.12.1", uv="0.9").parent
        write(project / "src/main.py")
    settle()
    return context_for(tmp_path, roots=(str(tmp_path / "code"),))


@pytest.fixture
def warm(context):
    worker = Worker(Pieces())
    worker.walk(context)
    return worker


def test_after_a_save_a_caller_with_its_own_path_and_variables_reads_nothing(
    tmp_path, context, warm
):
    write(tmp_path / "code/project1/src/new").replace(tmp_path / "code/project1/src/main.py")
    settle()
    active = str(tmp_path / "code/project2/.venv")
    other = replace(context, path=(active + "/bin",), variables={"VIRTUAL_ENV": active})
    answer, read = calls_of(warm, other)
    assert answer == Worker(None).walk(other) and len(answer[0]) == PROJECTS
    assert read == []


def test_a_change_redoes_its_own_piece(tmp_path, context, warm):
    write(tmp_path / "code/project1/Pipfile")
    answer, read = calls_of(warm, context)
    assert answer == Worker(None).walk(context)
    assert "project1" in projects_among(read) and len(projects_among(read)) < PROJECTS * 3 // 4


def test_a_walk_that_ran_out_of_time_is_not_done_again(context):
    def stop_half_way(job, path):
        if path.endswith("project5/.venv"):
            job.passes.wrap_up()

    worker = Worker(Pieces())
    answer, first = calls_of(worker, context, stop_half_way)
    assert answer is None
    answer, second = calls_of(worker, context)
    assert answer == Worker(None).walk(context)
    configs = [path for path in first + second if path.endswith("pyvenv.cfg")]
    assert len(configs) == PROJECTS and set(configs) & set(first) and set(configs) & set(second)


def test_a_remount_drops_every_piece(context, warm, monkeypatch):
    monkeypatch.setattr("pyroost.actors.worker.job.mounts_checksum", lambda: 1)
    assert len(projects_among(calls_of(warm, replace(context, path=("/x",)))[1])) == PROJECTS


def test_a_venv_that_moves_into_a_piece_just_after_its_check_is_found(tmp_path, context, warm):
    old, new = tmp_path / "code/project9/.venv", tmp_path / "code/project0/env"

    def move(job, path):
        if path == str(old.parent) and old.exists():
            old.rename(new)

    records, _ = calls_of(warm, replace(context, path=("/x",)), move)[0]
    assert str(new) in {each.prefix for each in records.values()} and len(records) == PROJECTS


def test_every_tool_gives_the_same_records_in_pieces(tmp_path):
    context, worker = plant_every_tool(tmp_path), Worker(Pieces())
    settle()
    for caller in (context, replace(context, path=())):
        assert worker.walk(caller) == Worker(None).walk(caller) is not None
    assert worker.pieces.by_step


@pytest.mark.slow
def test_the_simulation_passes():
    tally = Counter()
    assert [breach for number in range(3) for breach in play(1, number, tally)] == []
    assert all(tally[each] for each in ("steps remembered", "slow walks", "stalled walks"))


def keeps_what_an_abandoned_thread_read(sound, self, *arguments):
    try:
        return sound(self, *arguments)
    except BaseException:
        self.finish()
        raise


def ignores_links(sound, self, folder, status, listing):
    if "link" in listing.values():
        listing = type("Linkless", (dict,), {"values": lambda _: ()})(listing)
    sound(self, folder, status, listing)


FAULTS = [
    ("warm equals cold", Recall, "_suits_caller", lambda *_: True),
    ("warm equals cold", fingerprint, "_digest", lambda *_: 0),
    ("warm equals cold", Fingerprint, "include", lambda *_: None),
    ("warm equals cold", Fingerprint, "saw_names", ignores_links),
    ("warm equals cold", Reader, "take_news_from", lambda *_: None),
    ("warm equals cold", Proofs, "_watch_for", lambda *_: True),
    ("warm equals cold", Proofs, "sift", lambda *_: []),
    ("no late piece", Recall, "answer", keeps_what_an_abandoned_thread_read),
    ("bounded memory", Piece, "size", lambda *_: 0),
]


def test_each_rule_has_a_planted_fault():
    assert {rule for rule, *_ in FAULTS} == set(RULES)


@pytest.mark.slow
@pytest.mark.parametrize(("rule", "owner", "name", "fault"), FAULTS)
def test_a_planted_fault_is_caught(monkeypatch, rule, owner, name, fault):
    sound = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: fault(sound, *arguments))
    breaches = (breach for number in range(2, 30) for breach in play(1, number, Counter()))
    assert rule in (broken for broken, _ in breaches)


def test_a_walk_whose_pieces_all_hold_takes_no_step(tmp_path, context, warm, monkeypatch):
    steps, sound = [], Recall.answer
    monkeypatch.setattr(Recall, "answer", lambda *step: steps.append(step) or sound(*step))
    first, second = (replace(context, path=(folder,)) for folder in ("/x", "/y"))
    assert warm.walk(first) == Worker(None).walk(first) and steps == []
    venv(tmp_path / "code/project3/src/env")
    answer = warm.walk(second)
    assert answer == Worker(None).walk(second) and len(answer[0]) == PROJECTS + 1


def test_an_errand_does_again_only_the_steps_near_a_change(tmp_path, context, monkeypatch):
    monkeypatch.setattr("pyroost.locators.disk.pieces.PATHS_PER_PIECE", 1)
    files = [str(tmp_path / f"code/project{number}/src/main.py") for number in range(PROJECTS)]
    pieces, read = Pieces(), []

    def step(file, context):
        read.append(file)
        return context.disk.text(file)

    def errand():
        kept_pieces.set(pieces)
        return in_pieces(step, files, context)

    assert call(errand) == [""] * PROJECTS and read == files
    write(tmp_path / "code/project0/src/main.py", "new")
    assert call(errand) == ["new"] + [""] * (PROJECTS - 1) and read[PROJECTS:] == files[:1]
