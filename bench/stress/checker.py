"""Judge the evidence. Each rule is a pure function that yields one line for each fault."""

import math
from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import filterfalse
from typing import Self

from bench.stress.evidence import (
    ALTERED,
    COURSES,
    EMPTIED,
    IN_TRASH,
    Call,
    Change,
    Evidence,
    Life,
    Listing,
    Scan,
    Trial,
    Usage,
)

GRACE = 1.0
MEMORY_ALLOWANCE = 16.0
"""Megabytes by which a process may grow after the first round: allocators keep their peak."""
HOME = "home"
"""The place that the ``venv`` manager lists. The ``workspace`` manager lists all others."""
SHARE = "share"
"""The workspace over which the dead mount comes and goes."""
ASIDE = "/.pyroost-"
"""How the name of every folder begins that holds what a change has displaced."""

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


def late_cache_writes(evidence: Evidence) -> Iterator[str]:
    """A scan's cache file is written only if it was committed, and then before its call returns."""
    calls: dict[str, list[Call]] = defaultdict(list)
    for call in evidence.calls:  # they are in the order of their sending
        if call.method in ("refresh", "subscribe"):
            calls[call.context].append(call)
    for write in evidence.writes:
        if write.mood == "raises":
            yield f"a scan in {write.context} at {write.began:.3f} failed, but wrote its cache"
        place = bisect(calls[write.context], write.began, key=lambda call: call.sent)
        call = calls[write.context][place - 1] if place else None
        if not (call and call.private and call.answered and write.at > call.answered):
            continue
        if not (call.listing and call.listing.statuses.get("unruly") == "pending"):
            yield f"{call}: its cache was written {write.at - call.answered:.3f} s after its answer"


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

    def __init__(self) -> None:
        self.faults: list[str] = []
        self._records: dict[str, str] = {}
        self._sequence: int | None = None
        self._applied = 0
        self.as_of = 0.0
        """When the last change that it has applied was heard."""

    def catch_up(self, stream: Call, until: float = math.inf) -> Self:
        for change in stream.changes[self._applied :]:
            if change.at <= until:
                self._apply(change)
                self._applied += 1
                self.as_of = change.at
        return self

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
        yield from (f"{call}: {fault}" for fault in Replay().catch_up(call).faults)
    yield from _differences(evidence, watching=False)


def deaf_watchers(evidence: Evidence) -> Iterator[str]:
    return _differences(evidence, watching=True)


def _differences(evidence: Evidence, *, watching: bool) -> Iterator[str]:
    replays: dict[Call, Replay] = defaultdict(Replay)
    for stream, at, truth, under in evidence.comparisons:
        if stream.watching != watching:
            continue
        known = replays[stream].catch_up(stream, at).prefixes(under or evidence.root)
        if known != truth:
            unwell = {name: s for name, s in stream.first_look.items() if s != "ok"}
            gap = f"lacks {sorted(truth - known)} and has {sorted(known - truth)} too"
            yield f"{stream}, whose first look had {unwell or 'no fault'}: {gap}"


def false_reports(evidence: Evidence) -> Iterator[str]:
    """A manager that says ``ok`` lists all that was there throughout, and nothing that was not."""

    def is_ok(listing: Listing, place: str) -> bool:
        return listing.statuses.get("venv" if place == HOME else "workspace") == "ok"

    return _misreported(evidence, is_ok)


def _misreported(evidence: Evidence, vouches: Callable[[Listing, str], bool]) -> Iterator[str]:
    lives: dict[str, list[tuple[str, Life]]] = defaultdict(list)
    for prefix, life in evidence.lives.items():
        lives[life.place].append((prefix, life))
    for call in evidence.calls:
        if call.method != "refresh" or call.listing is None or call.answered is None:
            continue
        for place in [call.place] if call.place else evidence.places[call.context]:
            for prefix, life in lives[place] if vouches(call.listing, place) else ():
                if prefix in call.listing.confirmed:
                    if life.gone < call.sent:
                        yield f"{call}: lists {prefix}, which had gone"
                elif life.made < call.sent and call.answered < life.doomed:
                    fault = "calls stale" if prefix in call.listing.stale else "is silent about"
                    yield f"{call}: {fault} {prefix}"


def costs_to_the_healthy(evidence: Evidence) -> Iterator[str]:
    """Neither a hanging plug-in nor a dead mount may cost what has nothing to do with it."""
    for call, statuses in evidence.entitled:
        if unwell := {name: status for name, status in statuses.items() if status != "ok"}:
            yield f"{call}: while a plug-in hung for others, it had {unwell}"

    def lacks_only_the_share(listing: Listing, place: str) -> bool:
        blocked = listing.walk_blocked_on
        is_partial = listing.statuses.get("workspace") == "partial"
        in_share = all(each.startswith(f"{evidence.root}/{SHARE}") for each in blocked)
        return is_partial and bool(blocked) and in_share and place not in (HOME, SHARE)

    for fault in _misreported(evidence, lacks_only_the_share):
        yield f"{fault}, though only the dead mount did not answer"


def unequal_answers(evidence: Evidence) -> Iterator[str]:
    for context, at, warm, cold in evidence.twins:
        if warm != cold or not cold:
            odd = {each["prefix"] for each in warm + cold if (each in warm) != (each in cold)}
            how = ", ".join(sorted(map(str, odd))[:5]) or "in order"
            yield f"at {at:.3f} in {context}, the daemon and a command alone differ: {how}"
    for call in evidence.calls:
        if call.listing and call.listing.repeats:
            yield f"{call}: lists an environment twice"


def bait_taken(evidence: Evidence) -> Iterator[str]:
    return (f"a stranger's {path} was run" for path in evidence.bait_taken)


def false_choices(evidence: Evidence) -> Iterator[str]:
    for call in evidence.calls:
        if call.expected and call.choice and call.choice.complete:
            if call.choice.prefix != call.expected.prefix:
                yield f"{call}: chose {call.choice.prefix}, and not {call.expected.prefix}"
            elif call.expected.reason not in call.choice.reason:
                yield f"{call}: does not name {call.expected.reason}, which it could not follow"
    for executable, status in evidence.starts:
        if status:
            yield f"{executable} has no problem, but does not start ({status})"


def lost_work(evidence: Evidence) -> Iterator[str]:
    for trial in evidence.trials:
        if trial.lost:
            yield f"{trial.prefix} is {trial.state}, without the user's {', '.join(trial.lost)}"
        elif trial.state in (IN_TRASH, EMPTIED) and not trial.receipts:
            yield f"{trial.prefix} is {trial.state}, with no receipt"


def inexact_undos(evidence: Evidence) -> Iterator[str]:
    for trial in filter(_is_inexact_undo, evidence.trials):
        yield f"{trial.prefix} came back, but not byte for byte"


def _is_inexact_undo(trial: Trial) -> bool:
    return trial.command == "undo" and trial.state == ALTERED


def broken_changes(evidence: Evidence) -> Iterator[str]:
    for trial in filterfalse(_is_inexact_undo, evidence.trials):
        start, goal = COURSES[trial.command]
        done = trial.statuses.count("done")
        if trial.state not in (start, goal) or trial.remains:
            yield f"{trial.prefix} is not whole: {trial.state}, with {trial.remains} remains"
        elif trial.due and trial.state != trial.due:
            yield f"{trial.prefix} is {trial.state}, but had to be {trial.due}"
        elif done > 1 or trial.receipts > 1:
            yield f"{trial.prefix} was changed more than once"
        elif trial.statuses and bool(done) != (trial.state == goal):
            yield f"{trial.prefix} is {trial.state}, but was reported as {trial.statuses}"


def listed_trash(evidence: Evidence) -> Iterator[str]:
    for call in evidence.calls:
        shown = {prefix for change in call.changes for prefix in change.records.values()}
        if call.listing:
            shown |= call.listing.confirmed | call.listing.stale
        yield from (
            f"{call}: shows {each}, which is in the trash" for each in shown if ASIDE in each
        )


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
    *(overruns, unanswered_requests),
    *(omissions_over_running_work, false_reports),
    *(late_events, late_cache_writes),
    *(costs_to_the_healthy, unequal_answers, bait_taken, false_choices),
    *(lost_work, inexact_undos, broken_changes, listed_trash),
    *(false_streams, deaf_watchers, errors),
)
KINDS = (
    *(rule.__name__ for rule in RULES),
    "leaked_processes",
    "leaked_descriptors",
    "leaked_memory",
)
