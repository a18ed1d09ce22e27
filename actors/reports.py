"""What callers are told: reports, progress, statistics and errors.

These are public, as Python values and as JSON. Only a call that gives a single answer raises an
error. A manager's fault is in its report instead.
"""

from typing import Literal

from msgspec import Struct

from pyroost.locators.model.record import Environment
from pyroost.supervision.errors import Explained

Status = Literal["ok", "partial", "failed", "omitted", "stuck", "pending"]


class ManagerReport(Struct, frozen=True):
    """How one manager's part of a request ended, and why if it fell short."""

    name: str
    status: Status
    elapsed: float = 0.0
    reason: str | None = None
    blocked_on: tuple[str, ...] = ()
    code: str | None = None
    """For ``failed``, the sort of cause, such as ``crashed`` or ``launch-failed``."""


class Match(Struct, frozen=True):
    """A package that meets a requirement, in the environment with this ``id``."""

    id: str
    name: str
    version: str


class Orphan(Struct, frozen=True):
    """The environment with this ``id`` has outlived its ``project``."""

    id: str
    project: str


class Report(Struct, frozen=True, kw_only=True):
    """What was found, and how each manager fared. Unless it is ``complete``, there may be more."""

    schema: int = 1
    complete: bool
    served_by: Literal["local", "daemon"] = "local"
    warnings: tuple[str, ...] = ()
    environments: tuple[Environment, ...]
    managers: tuple[ManagerReport, ...]
    active: str | None = None
    """The id of the environment that the caller has activated."""
    matches: tuple[Match, ...] = ()
    """Why each environment is here, if the caller asked for those that have some package."""
    roots: tuple[str, ...] = ()
    """The folders from the settings that were searched, besides the caller's own."""
    orphans: tuple[Orphan, ...] = ()
    """Those of the environments whose project's folder is gone. They may still work."""
    names: dict[str, str] = {}
    """By id, the name to type for each one whose plainer name a filtered-out record shares."""


class Progress(Struct, frozen=True):
    """News of a call in progress. Its records are provisional: the report has the last word."""

    environments: tuple[Environment, ...]
    settled: ManagerReport | None
    outstanding: tuple[str, ...]
    """The managers that have not yet answered."""


class StageStatistics(Struct, frozen=True):
    """How often one stage of a manager's work had one outcome, and how long it took."""

    stage: str
    outcome: str
    count: int
    total_seconds: float
    last_seconds: float


class ManagerStatistics(Struct, frozen=True):
    """A snapshot of one manager: its health, its load and its timings."""

    name: str
    state: Literal["running", "restarting", "failed"]
    restarts: int
    last_crash: str | None
    running: int
    queued: int
    processes: tuple[int, ...]
    stages: tuple[StageStatistics, ...]


class Statistics(Struct, frozen=True):
    """A snapshot of the managers, and of the paths that are known to be blocked."""

    managers: tuple[ManagerStatistics, ...]
    dead_paths: tuple[str, ...]


class PyroostError(Explained):
    """A call could not be answered.

    The message is one line that names the cause, and ``code`` tells a program what sort of
    cause it is: ``internal-error`` for a fault of pyroost's own.
    """

    code = "failed"

    def __init__(self, *args: object, code: str | None = None) -> None:
        super().__init__(*args)
        self.code = code or self.code


class DeadlineExceeded(PyroostError, TimeoutError):
    """A call that gives a single answer had none by its deadline."""

    code = "deadline-exceeded"


class UsageError(PyroostError):
    """The question itself is wrong."""

    code = "usage"


class StageLog:
    """Adds up a manager's timings, in one row for each stage and outcome."""

    def __init__(self) -> None:
        self._rows: dict[tuple[str, str], StageStatistics] = {}

    def record(self, stage: str, outcome: str, seconds: float) -> None:
        row = self._rows.get((stage, outcome))
        count, total = (row.count, row.total_seconds) if row else (0, 0.0)
        row = StageStatistics(
            stage, outcome, count + 1, round(total + seconds, 4), round(seconds, 4)
        )
        self._rows[stage, outcome] = row

    def rows(self) -> list[StageStatistics]:
        return list(self._rows.values())
