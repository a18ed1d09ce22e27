"""Judge the evidence. Each rule is a pure function that yields one line for each fault."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from bench.stress.evidence import Call, Change, Evidence, Life, Scan, Usage

GRACE = 1.0
MEMORY_ALLOWANCE = 16.0
"""Megabytes by which a process may grow after the first round: allocators keep their peak."""
HOME = "home"
"""The place that the ``venv`` manager lists. The ``workspace`` manager lists all others."""

CANCELLED = -32800
_FAILED, _OUT_OF_TIME = -32000, -32003


def late_events(evidence: Evidence) -> Iterator[str]:
    for call in evidence.calls:
        yield from (f"{call}: {what} came after its answer" for what in call.afterwords)
    for stream, call, end in evidence.gaps:
        assert call.settled is not None
        # The call's own changes may still be on their way, but those lead to its report.
        for change in stream.changes:
            if call.settled < change.at < end and change.type in ("add", "remove"):
                [prefix] = change.records.values()
                if prefix.startswith(evidence.root) and _is_news(change, prefix, call, evidence):
                    yield f"{call}: {change.type} {prefix} was committed after it had settled"


def _is_news(change: Change, prefix: str, call: Call, evidence: Evidence) -> bool:
    if call.listing and change.type == "add":
        return prefix not in call.listing.confirmed | call.listing.stale
    life = evidence.lives.get(prefix)
    if life is None or call.settled is None:
        return False
    # A record that changes is removed too, so a removal is news only of a settled environment.
    if change.type == "remove":
        return bool(call.listing) and _vanished_after(call, prefix, life)
    return life.begun > call.settled


def _vanished_after(call: Call, prefix: str, life: Life) -> bool:
    assert call.listing is not None and call.settled is not None
    return prefix in call.listing.confirmed and call.settled < life.doomed < float("inf")


def omissions_over_running_work(evidence: Evidence) -> Iterator[str]:
    scans: dict[str, list[Scan]] = defaultdict(list)
    for scan in evidence.scans:
        scans[scan.context].append(scan)
    for call in evidence.calls:
        if call.answered is None or call.deadline is None:
            continue
        for scan in scans[call.context]:
            if scan.last_seen <= call.answered:
                continue
            if call.listing and call.listing.statuses.get(scan.manager) == "omitted":
                # What began later may be the next operation, for another caller.
                word, began_by = "omitted", min(call.sent + call.deadline, call.answered)
            elif call.private and call.error and call.error["code"] == CANCELLED:
                word, began_by = "cancelled", call.answered
            else:
                continue
            if scan.began < began_by:
                more = scan.last_seen - call.answered
                yield f"{call}: {word}, but {scan.manager} ({scan.mood}) ran {more:.3f} s more"


def lateness(call: Call) -> float | None:
    """Seconds from the deadline to the answer; negative if it came in time."""
    if call.deadline is None:
        return None
    ended = call.settled or call.answered or call.abandoned
    return None if ended is None else ended - call.sent - call.deadline


def overruns(evidence: Evidence) -> Iterator[str]:
    for call in evidence.calls:
        if (late := lateness(call)) is not None and late > GRACE:
            statuses = sorted(set(call.listing.statuses.values())) if call.listing else ""
            yield f"{call}: {late:.3f} s past its deadline {call.error or statuses}".strip()


def unanswered_requests(evidence: Evidence) -> Iterator[str]:
    for call in evidence.calls:
        if call.answered is None and call.abandoned is None:
            yield f"{call}: never answered"


class Replay:
    """What a subscriber knows, and each way in which its stream broke the rules."""

    def __init__(self, changes: Iterable[Change]) -> None:
        self.faults: list[str] = []
        self._records: dict[str, str] = {}
        self._sequence: int | None = None
        for change in changes:
            self._apply(change)

    def prefixes(self, root: str) -> frozenset[str]:
        return frozenset(each for each in self._records.values() if each.startswith(root))

    def _apply(self, change: Change) -> None:
        before, self._sequence = self._sequence, change.sequence
        if (before is None) != (change.type == "snapshot"):
            self.faults.append("a snapshot must come first, and only first")
        elif before is not None:
            skips_ahead = change.type == "resync" and change.sequence > before
            if change.sequence != before + 1 and not skips_ahead:
                self.faults.append(f"change {change.sequence} followed change {before}")
        if change.type in ("snapshot", "resync"):
            self._records = {}
        for id, prefix in change.records.items():
            if change.type == "remove":
                if self._records.pop(id, None) is None:
                    self.faults.append(f"{prefix} was removed, but was not there")
                continue
            if id in self._records:
                self.faults.append(f"{prefix} was added twice")
            self._records[id] = prefix


def false_streams(evidence: Evidence) -> Iterator[str]:
    for call in evidence.calls:
        yield from (f"{call}: {fault}" for fault in Replay(call.changes).faults)
    for stream, at, truth in evidence.comparisons:
        known = Replay(c for c in stream.changes if c.at <= at).prefixes(evidence.root)
        if known != truth:
            unwell = {name: s for name, s in stream.first_look.items() if s != "ok"}
            gap = f"lacks {sorted(truth - known)} and has {sorted(known - truth)} too"
            yield f"{stream}, whose first look had {unwell or 'no fault'}: {gap}"


def false_reports(evidence: Evidence) -> Iterator[str]:
    """A manager that says ``ok`` lists all that was there throughout, and nothing that was not."""
    lives: dict[str, list[tuple[str, Life]]] = defaultdict(list)
    for prefix, life in evidence.lives.items():
        lives[life.place].append((prefix, life))
    for call in evidence.calls:
        if call.method != "refresh" or call.listing is None or call.answered is None:
            continue
        for place in evidence.places[call.context]:
            if call.listing.statuses.get("venv" if place == HOME else "workspace") != "ok":
                continue
            for prefix, life in lives[place]:
                if prefix in call.listing.confirmed:
                    if life.gone < call.sent:
                        yield f"{call}: lists {prefix}, which had gone"
                elif life.made < call.sent and call.answered < life.doomed:
                    fault = "calls stale" if prefix in call.listing.stale else "is silent about"
                    yield f"{call}: {fault} {prefix}"


def errors(evidence: Evidence) -> Iterator[str]:
    yield from evidence.mishaps
    for call in evidence.calls:
        excused = {_FAILED, _OUT_OF_TIME} | ({CANCELLED} if call.cancelled else set())
        if call.error and call.error["code"] not in excused:
            yield f"{call}: {call.error}"


def leaked_descriptors(baseline: Usage, usage: Usage) -> Iterator[str]:
    for kind, count in usage.descriptors.items():
        if count > baseline.descriptors[kind]:
            yield f"{kind}: {count} descriptors, from {baseline.descriptors[kind]}"


def leaked_memory(warm: Usage, usage: Usage) -> Iterator[str]:
    for kind, size in usage.megabytes.items():
        if size > warm.megabytes[kind] + MEMORY_ALLOWANCE:
            yield f"{kind}: {size:.1f} MB, from {warm.megabytes[kind]:.1f} MB"


RULES = (
    late_events,
    omissions_over_running_work,
    overruns,
    unanswered_requests,
    false_streams,
    false_reports,
    errors,
)
KINDS = (
    *(rule.__name__ for rule in RULES),
    "leaked_processes",
    "leaked_descriptors",
    "leaked_memory",
)
