"""The faults and figures of a whole run, as JSON and as text."""

import re
from collections import Counter
from typing import Any

from bench.stress import checker
from bench.stress.evidence import Evidence, Usage

_EXAMPLES_KEPT, _EXAMPLES_SHOWN = 50, 3
_TITLES = {"Done": "done", "Requests": "requests", "Outcomes": "outcomes"}
_TITLES |= {"Processor seconds": "processor_seconds"}


class Verdict:
    def __init__(self, *, mount: bool) -> None:
        self.mount = mount
        self.faults: dict[str, list[str]] = {kind: [] for kind in checker.KINDS}
        self.tally: Counter[str] = Counter()
        self.usage: list[Usage] = []
        """Before the first round, and after each."""
        self.own_delay = 0.0
        self.processor: dict[str, float] = {}
        """The seconds used by the daemon, by its workers, and by the driver."""
        self._outcomes: Counter[str] = Counter()
        self._reasons: Counter[str] = Counter()
        self._moods: Counter[str] = Counter()
        self._methods: Counter[str] = Counter()
        self._trials: Counter[str] = Counter()
        self._latencies: list[float] = []
        self._overruns: list[float] = []

    def judge(self, evidence: Evidence) -> None:
        for rule in checker.RULES:
            self.faults[rule.__name__] += rule(evidence)
        self._moods.update(scan.mood for scan in evidence.scans)
        self.tally["streams compared"] += len(evidence.comparisons)
        self.tally["answers compared"] += len(evidence.twins)
        self.tally["cache writes"] += len(evidence.writes)
        self.tally["interpreters started"] += len(evidence.starts)
        for trial in evidence.trials:
            self.tally["changes tried"] += 1
            self._trials[f"{trial.command}, {trial.fate}: {trial.state}"] += 1
        for call in evidence.calls:
            self._methods[call.method + (" of one folder" if call.place else "")] += 1
            self.tally["choices judged"] += bool(call.expected and call.choice)
            self.tally["changes heard"] += len(call.changes)
            if call.listing:
                self._outcomes.update(call.listing.statuses.values())
            if call.error:
                self._outcomes[f"error {call.error['code']}"] += 1
                self._reasons[_wording(call.error["message"])] += 1
            if call.settled and not call.error:
                self._latencies.append(call.settled - call.sent)
            if (late := checker.lateness(call)) is not None and late > 0:
                self._overruns.append(late)

    def judge_usage(self, usage: Usage) -> None:
        self.usage.append(usage)
        self.faults["leaked_processes"] += usage.strays
        self.faults["leaked_descriptors"] += checker.leaked_descriptors(self.usage[0], usage)
        self.faults["leaked_memory"] += checker.leaked_memory(self.usage[1], usage)

    def counts(self) -> dict[str, int]:
        return {kind: len(faults) for kind, faults in self.faults.items()}

    def as_json(self) -> dict[str, Any]:
        return {
            "passed": not any(self.faults.values()),
            "faults": self.counts(),
            "examples": {k: _examples(v) for k, v in self.faults.items() if v},
            "latency": _spread(self._latencies),
            "past_deadline": _spread(self._overruns),
            "grace": checker.GRACE,
            "driver_delay": round(self.own_delay, 4),
            "mount": self.mount,
            "done": dict(sorted(self.tally.items())),
            "processor_seconds": {who: round(used, 1) for who, used in self.processor.items()},
            "requests": dict(self._methods.most_common()),
            "trials": dict(sorted(self._trials.items())),
            "outcomes": dict(self._outcomes.most_common()),
            "error_messages": dict(self._reasons.most_common()),
            "plugin_scans": dict(self._moods.most_common()),
            "usage": [each._asdict() for each in self.usage],
        }

    def as_text(self) -> str:
        facts = self.as_json()
        lines = [
            f"{title}: {', '.join(f'{count:,} {what}' for what, count in facts[key].items())}"
            for title, key in _TITLES.items()
        ]
        row = "{:16}{count:>8}{p50:>10}{p99:>10}{worst:>10}".format
        lines += ["", row("Seconds", count="count", p50="p50", p99="p99", worst="worst")]
        lines += [
            row("latency", **facts["latency"]),
            row("past deadline", **facts["past_deadline"]),
        ]
        lines += [
            f"The grace is {checker.GRACE:g} s. The driver lagged by up to {self.own_delay:.3f} s.",
            "",
        ]
        for kind, faults in self.faults.items():
            lines.append(f"{kind.replace('_', ' '):30}{len(faults):>6}")
            lines += [f"    {fault}" for fault in faults[:_EXAMPLES_SHOWN]]
        return "\n".join([*lines, "", "Passed" if facts["passed"] else "FAILED"])


def _examples(faults: list[str]) -> list[str]:
    """One of each wording comes first, so that a flood of one fault hides no other."""
    wordings = {_wording(fault): fault for fault in reversed(faults)}
    return list(dict.fromkeys([*wordings.values(), *faults]))[:_EXAMPLES_KEPT]


def _wording(message: str) -> str:
    return re.sub(r"/\S+|\d[\d.]*", "_", message)


def _spread(seconds: list[float]) -> dict[str, float]:
    ordered = sorted(seconds) or [0.0]
    ranks = {"p50": len(ordered) // 2, "p99": len(ordered) * 99 // 100, "worst": -1}
    return {"count": len(seconds)} | {name: round(ordered[n], 4) for name, n in ranks.items()}
