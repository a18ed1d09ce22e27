"""The rules. The witness is told of each thing as it happens, and writes down each breach.

It raises nothing, since an exception inside a backend would only count as that manager's crash.
"""

import math
from collections import Counter, defaultdict
from hashlib import blake2b
from typing import NamedTuple

import trio

from bench.simulation.disk import FAR, STEADY, Disk, age_of
from bench.simulation.work import HEALTHY, QUICK, Work
from pyroost.actors.caller import Caller
from pyroost.actors.messages import Added, Change, Removed, Resync, Snapshot
from pyroost.actors.reports import Report
from pyroost.locators.model.record import MACHINE, Environment
from pyroost.supervision.deadlines import GRACE, Deadline

RULES = (
    *("bounded", "truthful", "fresh", "no late commit", "no late cache write", "independent"),
    *("deterministic", "one operation", "streams", "watching", "at most once", "leaks", "errors"),
)
AMPLE = 30.0
"""A deadline that outlasts any run of other callers' crashes."""
_INSTANT = 1e-6


class Breach(NamedTuple):
    rule: str
    at: float
    what: str


class _Moment(float):
    """The start of a call. Each of its requests carries this very object in its deadline."""

    call: "Call"


class Call:
    """A look or an errand, and how things stood when it was made."""

    def __init__(self, witness: "Witness", caller: Caller, seconds: float, patience: float) -> None:
        start = _Moment(trio.current_time())
        start.call = self
        self.caller = caller
        self.epoch = caller.epoch
        self.deadline = Deadline.after(seconds, start)
        self.cancelled_at = start + patience
        self.stalled = witness.stalled
        self.edits, self.shelves = witness.disk.edits, witness.disk.shelves
        self.running = tuple(witness.running.values())
        self.returned = False


class Witness:
    def __init__(self, disk: Disk, *, lawless: bool, trace: bool) -> None:
        self.disk = disk
        self.breaches: list[Breach] = []
        self.tally: Counter[str] = Counter()
        self.stalled = 0.0
        self.history = blake2b(digest_size=8)
        """Of every event and its time, to show that a run was the same as another."""
        self.running: dict[object, Work] = {}
        self.settled_epochs: dict[int, int] = defaultdict(int)
        self.crashers: set[int] = set()
        """The callers whose work was to crash."""
        self.lawless = lawless
        self._trace = trace
        self._committed: dict[int, set[str | None]] = defaultdict(set)
        """By caller, the version of each record that its committed work found."""

    def note(self, event: str, who: object = "") -> None:
        self.tally[event] += 1
        line = f"{trio.current_time():.3f} {event} {who}"
        self.history.update(line.encode())
        if self._trace:
            print(line)

    def breach(self, rule: str, what: str) -> None:
        assert rule in RULES
        self.note("breaches", f"{rule}: {what}")
        self.breaches.append(Breach(rule, trio.current_time(), what))

    def stall(self, seconds: float) -> None:
        self.stalled += seconds
        trio.lowlevel.current_clock().jump(seconds)

    # Work.

    def work_begins(self, work: Work) -> None:
        self.note("jobs", (work.manager, work.operation.request.context.home, *work.manner))
        if "crashes" in work.manner.then:
            self.crashers.add(work.key.caller)
        if self.running.setdefault((work.manager, work.key.slot), work) is not work:
            self.breach("one operation", f"{work.manager} began a second for one caller and scope")

    def work_saves(self, work: Work) -> None:
        """A backend is asked to write its caches in the same step as the commit."""
        self.note("commits", work.manager)
        now, caller = trio.current_time(), work.key.caller
        for shelf in work.found.values():
            self._committed[caller].update(record.version for record in shelf.values())
        if work.key.epoch < self.settled_epochs[caller]:
            self.breach("no late cache write", f"{work.manager} saved for an earlier context")
        for request in work.operation.callers:
            if now < request.deadline.end:
                call = getattr(request.deadline.start, "call", None)
                # Word of a cancellation takes a few task switches to arrive, but no time.
                if call is None or (not call.returned and now <= self._cancellation_of(call)):
                    return
        self.breach("no late cache write", f"{work.manager} saved when no caller was left")

    def work_ends(self, work: Work) -> None:
        self.note("endings", work.manager)
        self.running.pop((work.manager, work.key.slot), None)

    def _cancellation_of(self, call: Call) -> float:
        return call.cancelled_at + (self.stalled - call.stalled) + _INSTANT

    # Calls.

    def call_returns(self, call: Call, report: Report | None) -> None:
        """``None`` is for a call that says nothing of its work, which must then have ended."""
        call.returned = True
        due = min(call.deadline.end, call.cancelled_at) + (self.stalled - call.stalled)
        if (late := trio.current_time() - due) > GRACE:
            self.breach("bounded", f"a call returned {late:.3f} s late")
        statuses = {each.name: each.status for each in report.managers} if report else {}
        self.note("returns", statuses)
        self.tally.update(statuses.values())
        for work in self.running.values() if report or not self.lawless else ():
            operation, status = work.operation, statuses.get(work.manager, "over")
            if report:
                concerned = [*operation.callers, *operation.leavers, *operation.bystanders]
            else:  # only the last caller to leave must outlast the work
                concerned = operation.callers or operation.leavers[-1:]
            for request in concerned:
                if request.deadline.start is call.deadline.start and status != "pending":
                    self.breach("truthful", f"{work.manager} was {status} while its work ran")

    def judge_report(self, call: Call, report: Report, *, whole: bool, fresh: bool) -> None:
        """``whole`` says that the scope was ``all``."""
        listed = {record.id: record for record in report.environments}
        if len(listed) < len(report.environments):
            self.breach("deterministic", "an environment was listed twice")
        for record in report.environments:
            self._judge_origin(call.caller, record)
        statuses = {each.name: each.status for each in report.managers}
        if report.complete != (set(statuses.values()) == {"ok"}):
            self.breach("truthful", f"complete was {report.complete} with {statuses}")
        if call.epoch != call.caller.epoch:
            return
        for work in call.running:
            is_its = work.key.slot == (call.caller.id, (MACHINE,), b"")
            if is_its and not work.ended and statuses[work.manager] == "omitted":
                self.breach("truthful", f"{work.manager} was omitted while earlier work ran on")
        if not self.lawless:
            self._judge_independence(call, report, statuses[STEADY])
        for place, before in call.shelves.items() if whole and fresh else ():
            manager, workspace = place
            status = statuses[manager]
            if workspace in (MACHINE, *call.caller.context.workspaces):
                for id, record in before.items():
                    vouched = status == "ok" or (status == "partial" and not id.startswith(FAR))
                    if vouched and id in self.disk.shelves[place]:
                        self._judge_record(record, listed.get(id), status)
        if whole and fresh and report.complete:
            there = {id for shelf in call.shelves.values() for id in shelf}
            for id in listed.keys() - there:
                if age_of(listed[id]) <= call.edits:
                    self.breach("fresh", "a refresh listed what had gone before it was asked")

    def _judge_record(self, before: Environment, listed: Environment | None, status: str) -> None:
        if listed is None or (listed.stale and status == "ok"):
            self.breach("truthful", f"{status}, but silently short of {before.id}")
        elif age_of(listed) < age_of(before):
            self.breach("fresh", f"{before.id} was read before the refresh was asked")

    def _judge_independence(self, call: Call, report: Report, steady: str) -> None:
        healthy = call.caller.context.home == HEALTHY
        if healthy and call.deadline.length >= AMPLE and not report.complete:
            self.breach("independent", f"another caller's fault cost {report.managers}")
        if call.deadline.length >= 30 * QUICK and steady != "ok":
            self.breach("independent", f"another manager's fault left {STEADY} {steady}")

    def _judge_origin(self, caller: Caller, record: Environment) -> None:
        if record.version not in self._committed[caller.id]:
            self.breach("no late commit", f"{record.id} comes from work that was not committed")

    # Subscriptions.

    def judge_change(self, replay: "Replay", change: Change) -> None:
        self.note("changes heard", change.sequence)
        records, before, replay.sequence = replay.records, replay.sequence, change.sequence
        if isinstance(change, Snapshot) != (before == -math.inf):
            self.breach("streams", "a snapshot must come first, and only first")
        if isinstance(change, Snapshot | Resync):
            replay.records = {each.id: each for each in change.environments}
        elif change.sequence != before + 1:
            self.breach("streams", f"change {change.sequence} followed change {before}")
        if isinstance(change, Added):
            self._judge_origin(replay.caller, change.environment)
            if change.environment.id in records:
                self.breach("streams", f"{change.environment.id} was added twice")
            records[change.environment.id] = change.environment
        if isinstance(change, Removed) and records.pop(change.environment.id, None) is None:
            self.breach("streams", f"{change.environment.id} was removed, but was not there")


class Replay:
    """What one subscriber knows."""

    def __init__(self, caller: Caller) -> None:
        self.caller = caller
        self.sequence: float = -math.inf
        self.records: dict[str, Environment] = {}
