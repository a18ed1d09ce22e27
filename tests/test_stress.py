"""The daemon passes a short stress, and the checker fails a daemon that deserves it."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from bench.stress import checker
from bench.stress.evidence import (
    ALTERED,
    EMPTIED,
    IN_PLACE,
    IN_TRASH,
    Call,
    Change,
    Choice,
    Comparison,
    Evidence,
    Gap,
    Life,
    Listing,
    Scan,
    Trial,
    Usage,
    Write,
)
from tests.support.hung_mount import can_mount
from tests.support.needs import need
from tests.support.trees import script

ROOT = Path(__file__).parents[1]


def stress(folder, *words):
    """Output goes to a file, since a process that a dead mount holds would keep a pipe open."""
    need(sys.platform == "linux", "Linux")
    log, results = folder / "log", folder / "stress.json"
    command = [sys.executable, "-m", "bench.stress", "--output", results, *map(str, words)]
    with log.open("w") as file:
        run = subprocess.Popen(command, cwd=ROOT, stdout=file, stderr=file)
    try:
        run.wait(170)
    finally:
        run.terminate()  # on which it unmounts, and ends its daemon
        run.wait()
    text = log.read_text()
    return run.returncode, text, json.loads(results.read_text()) if results.exists() else None


@pytest.mark.slow
def test_the_daemon_passes_a_short_stress(tmp_path):
    size = ["--operations", 400, "--clients", 20, "--rate", 50, "--changes", 3]
    status, text, results = stress(tmp_path, *size)
    assert (status, results["faults"]) == (0, dict.fromkeys(checker.KINDS, 0)), text
    done = results["done"]
    assert done["operations"] == 400 and done["changes tried"] == 6
    deeds = ("cancellations", "disconnects", "workers killed", "environments deleted")
    for deed in (*deeds, "streams compared", "cache writes", "choices judged", "walks cut short"):
        assert done[deed]
    assert done["answers compared"] == 14
    assert results["outcomes"]["ok"] and results["trials"][f"rm, undisturbed: {IN_TRASH}"]
    assert done["mounts died"] if can_mount() else "skipping the dead mount" in text


CAUGHT = [
    # The rule, its words, and what tests/support/faulty_daemon.py does to deserve them.
    ("overruns", "past its deadline", "sleeps past the grace"),
    ("unanswered_requests", "never answered", "loses a request"),
    ("omissions_over_running_work", "cancelled, but unruly (stuck) ran", "abandons a worker"),
    ("omissions_over_running_work", "omitted, but unruly (stuck) ran", "abandons a worker"),
    ("false_reports", "is silent about", "drops a record"),
    ("late_events", "came after its answer", "answers twice"),
    ("late_cache_writes", "s after its answer", "saves a second late"),
    ("costs_to_the_healthy", "{'unruly': 'omitted'}", "lets hanging work keep its lane"),
    ("unequal_answers", "twice", "repeats records"),
    ("unequal_answers", "in busy1, the daemon and a command alone differ", "alters records"),
    ("unequal_answers", "walked-add/group0/project0/env", "keeps a piece blind to a project"),
    ("unequal_answers", "walked-edit/group0/project0/.venv", "keeps a piece blind to a file"),
    ("unequal_answers", "walked-relink/group0/project0/.venv", "keeps a piece blind to links"),
    ("unequal_answers", "walked-share/group0/project0/.cache", "shares a piece with any caller"),
    ("unequal_answers", "walked-cut/group", "keeps empty results when time runs out"),
    ("bait_taken", "stranger/bin/python3 was run", "trusts a workspace on PATH"),
    ("false_choices", "chose /elsewhere", "names another prefix"),
    ("false_choices", "does not name pyproject.toml", "keeps quiet about a bad file"),
    ("false_choices", "does not start", "hides a problem"),
    ("lost_work", "emptied, without the user's thesis.txt", "empties too much"),
    ("lost_work", "with no receipt", "saves no receipt"),
    ("inexact_undos", "not byte for byte", "resets a mode"),
    ("listed_trash", "which is in the trash", "lists the trash"),
    ("broken_changes", "altered in the trash", "drops a file on the way to the trash"),
    ("broken_changes", "but had to be whole in its place", "retries after a kill"),
    ("broken_changes", "altered in its place", "deletes in place"),
    ("false_streams", "followed change", "drops a change"),
    ("deaf_watchers", "restless/work/leaving", "ignores a venv being moved away"),
    ("errors", "a planted fault", "raises"),
    ("leaked_processes", "process", "abandons a worker"),
    ("leaked_descriptors", "daemon", "keeps its socket"),
    ("leaked_memory", "daemon", "hoards"),
]


def test_each_rule_has_a_planted_fault():
    assert {kind for kind, *_ in CAUGHT} == set(checker.KINDS)


@pytest.mark.slow
def test_each_planted_fault_is_caught(tmp_path):
    """One run has them all, since a run takes many seconds."""
    faulty = ROOT / "tests" / "support" / "faulty_daemon.py"
    program = script(tmp_path / "pyroost", f'exec "{sys.executable}" "{faulty}" "$@"')
    size = ["--operations", 200, "--clients", 8, "--rate", 40, "--changes", 3, "--patience", 2]
    status, text, results = stress(tmp_path, *size, "--no-mount", "--pyroost", program)
    assert status == 1 and "FAILED" in text and "could not go on" not in text, text
    found = results["examples"]
    missed = [each for each in CAUGHT if each[1] not in "".join(found.get(each[0], ()))]
    assert missed == [], text


def test_a_daemon_that_does_not_start_fails_with_its_own_words(tmp_path):
    program = script(tmp_path / "pyroost", "echo no such luck; exit 3")
    status, text, _ = stress(tmp_path, "--pyroost", program)
    assert status == 1 and "no such luck" in text and "Traceback" not in text


def test_the_stress_imports_nothing_of_the_product():
    code = "import sys; sys.modules['pyroost'] = None; import bench.stress.__main__"
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)


OLD, NEW, DEAD = "/run/w/old", "/run/w/new", "/run/w/dead"


def change(at, sequence, type, *prefixes):
    return Change(at, sequence, type, {prefix: prefix for prefix in prefixes})


class Story:
    """A sound round, in which each thing comes as near to a fault as it may."""

    def __init__(self):
        lives = {OLD: Life("w", 0, 1), NEW: Life("w", 10, 11), DEAD: Life("w", 0, 1, 2, 3)}
        self.evidence = evidence = Evidence("/run", {"w": ("w",)}, lives)
        self.call = Call("refresh", "w", 1, private=True, sent=20, answered=22)
        statuses = {"workspace": "ok", "unruly": "omitted"}
        self.call.listing = Listing(statuses, frozenset({OLD, NEW}), frozenset())
        self.stream = Call("subscribe", "w", 1, sent=4, covered=5, cancelled=40, answered=41)
        self.stream.error = {"code": checker.CANCELLED}
        self.stream.changes = [change(5, 7, "snapshot", OLD), change(23, 8, "add", NEW)]
        evidence.calls = [self.stream, self.call, Call("which", "w", 1, sent=5, abandoned=6)]
        evidence.scans = [Scan("unruly", "w", "hangs", 20, 22), Scan("unruly", "w", "slow", 21, 25)]
        evidence.gaps = [Gap(self.stream, self.call, 30)]
        evidence.comparisons = [Comparison(self.stream, 24, frozenset({OLD, NEW}))]
        evidence.writes = [Write("w", "good", 20.5, 22)]
        said = ["done", "refused"]
        evidence.trials = [Trial("rm", "twice at once", DEAD, (), said, IN_TRASH, None, 1, 0, [])]
        evidence.calls[2].expected = Choice(OLD)
        evidence.calls[2].choice = Choice(None, complete=False)

    def remove(self, **fields):
        self.evidence.trials[0] = self.evidence.trials[0]._replace(**fields)

    def hear(self, *fields):
        self.stream.changes.append(change(*fields))

    def list(self, *prefixes):
        self.call.listing = self.call.listing._replace(confirmed=frozenset(prefixes))

    def cancel(self):
        self.call.listing, self.call.cancelled, self.call.error = None, 21, self.stream.error

    def faults(self):
        return [rule.__name__ for rule in checker.RULES for _ in rule(self.evidence)]


def test_what_is_only_near_a_fault_is_none():
    story = Story()
    story.hear(31, 9, "remove", NEW)
    story.hear(32, 99, "resync", OLD)
    assert story.faults() == []


def born_after_a_cancelled_call(story):
    story.cancel()
    story.evidence.scans.clear()
    story.evidence.lives[NEW] = Life("w", 22.1, 22.2)


def deleted_after_the_answer(story):
    story.evidence.lives[OLD].doomed = 22.5
    story.hear(25, 9, "remove", OLD)


def short_beside_a_dead_mount(story):
    statuses = {"workspace": "partial"}
    story.call.listing = Listing(statuses, frozenset({NEW}), frozenset(), 0, ("/run/share",))


PLANTS = {
    "late_cache_writes": [
        lambda s: s.evidence.writes.append(Write("w", "good", 20.5, 22.001)),
        lambda s: s.evidence.writes.append(Write("w", "raises", 20.5, 21)),
    ],
    "costs_to_the_healthy": [short_beside_a_dead_mount],
    "false_choices": [lambda s: setattr(s.evidence.calls[2], "choice", Choice(None))],
    "broken_changes": [
        lambda s: s.remove(statuses=["done", "done"]),
        lambda s: s.remove(receipts=2),
        lambda s: s.remove(remains=1),
        lambda s: s.remove(statuses=["interrupted"]),
        lambda s: s.remove(state=IN_PLACE),
        lambda s: s.remove(state=EMPTIED),
        lambda s: s.remove(command="undo"),
        lambda s: s.remove(command="trash empty", state="half emptied"),
    ],
    "lost_work": [
        lambda s: s.remove(receipts=0),
        lambda s: s.remove(command="rm --now", state=EMPTIED, lost=["thesis.txt"]),
    ],
    "inexact_undos": [lambda s: s.remove(command="undo", state=ALTERED)],
    "listed_trash": [
        lambda s: s.list(OLD, NEW, "/run/w/.pyroost-1/0"),
        lambda s: s.hear(31, 9, "add", "/run/w/.pyroost-1/0"),
    ],
    "late_events": [
        lambda s: s.call.afterwords.append("progress"),
        lambda s: s.hear(25, 9, "add", "/run/w/unreported"),
        born_after_a_cancelled_call,
        deleted_after_the_answer,
    ],
    "omissions_over_running_work": [
        lambda s: s.evidence.scans.append(Scan("unruly", "w", "hangs", 20, 22.001)),
        Story.cancel,
    ],
    "overruns": [
        lambda s: setattr(s.call, "answered", 22.001),
        lambda s: setattr(s.stream, "covered", 6.001),
        lambda s: setattr(s.evidence.calls[2], "abandoned", 7.001),
    ],
    "unanswered_requests": [lambda s: setattr(s.stream, "answered", None)],
    "false_streams": [
        lambda s: s.stream.changes.pop(),
        lambda s: s.hear(31, 10, "remove", NEW),
        lambda s: s.hear(31, 9, "add", NEW),
        lambda s: s.hear(31, 9, "remove", DEAD),
        lambda s: s.hear(31, 9, "snapshot"),
        lambda s: s.hear(31, 2, "resync"),
    ],
    "false_reports": [lambda s: s.list(NEW), lambda s: s.list(OLD, NEW, DEAD)],
    "errors": [
        lambda s: setattr(s.stream, "error", {"code": -32603}),
        lambda s: setattr(s.stream, "cancelled", None),
    ],
}


@pytest.mark.parametrize(("kind", "plant"), [(k, p) for k, each in PLANTS.items() for p in each])
def test_one_planted_fault_counts_once_and_as_its_own_kind(kind, plant):
    story = Story()
    plant(story)
    assert story.faults() == [kind]


def test_one_descriptor_is_a_leak_but_memory_has_an_allowance():
    before = Usage([], {"daemon": 12}, {"daemon": 30})
    near = Usage([], {"daemon": 12}, {"daemon": 30 + checker.MEMORY_ALLOWANCE})
    past = Usage([], {"daemon": 13}, {"daemon": 30.1 + checker.MEMORY_ALLOWANCE})
    for rule in (checker.leaked_descriptors, checker.leaked_memory):
        assert [len(list(rule(before, usage))) for usage in (near, past)] == [0, 1]
