"""An audit from the host's side: get the advisories, list the environments, and examine each."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Literal, get_args

from msgspec import Struct

from pyroost.actors.reports import UsageError
from pyroost.features.audit.database import (
    DEFAULT_SOURCE,
    Database,
    OnDownloaded,
    is_address,
    open_database,
)
from pyroost.features.audit.findings import AuditFinding, Code, Examined, Query, Unchecked, examine
from pyroost.features.naming import find_named
from pyroost.features.requests import (
    DEFAULT_DEADLINE,
    MEASURING_DEADLINE,
    Method,
    Params,
    Seconds,
    half_of_rest,
)
from pyroost.locators.model.record import Environment
from pyroost.supervision.deadlines import Deadline

if TYPE_CHECKING:
    from pyroost.actors.caller import Caller, OnProgress

AUDIT_DEADLINE = MEASURING_DEADLINE
_READ_AT_ONCE = 500
"""Each batch decodes the index anew. Remembering several batches costs too much memory."""
_GRAVITY = {code: rank for rank, code in enumerate(get_args(Code))}


class AuditParams(Params, frozen=True, kw_only=True):
    """A request to check installed packages against security advisories."""

    environment: str | None = None
    """Its folder, interpreter, name or id. By default, all that a listing has."""
    db: str | None = None
    """The file or address of a zip of OSV records. By default, the setting's, or OSV's own."""
    offline: bool = False
    files: bool = False
    ignore: tuple[str, ...] = ()
    deadline: Seconds = AUDIT_DEADLINE


class Audit(Struct, frozen=True, kw_only=True):
    """What an audit found, gravest first, and what it could not check."""

    schema: int = 1
    complete: bool
    served_by: Literal["local", "daemon"] = "local"
    warnings: tuple[str, ...] = ()
    database: Database
    examined: int
    """How many environments."""
    unchecked: tuple[Unchecked, ...]
    findings: tuple[AuditFinding, ...]


async def audit(
    caller: Caller,
    params: AuditParams,
    deadline: Deadline,
    on_progress: OnProgress = None,
    *,
    search_time: float = DEFAULT_DEADLINE,
    on_downloaded: OnDownloaded = None,
    on_examined: Callable[[int, int], None] | None = None,
) -> Audit:
    """Audit the caller's environments. Raises ``PyroostError`` if there are no advisories.

    Most of the deadline is for the download and the files. So that a dead mount does not cost all
    of it, the search and each reading of metadata wait for at most ``search_time``.
    """
    kept, warnings = await open_database(
        caller,
        _source(caller, params),
        half_of_rest(caller, deadline),
        offline=params.offline,
        variables=params.variables or {},
        on_downloaded=on_downloaded,
    )
    assert kept.copy
    unread = []
    if number := kept.copy.unreadable:
        unread.append(f"{number} of the files in {kept.copy.database.source} are not OSV records")
    searching = half_of_rest(caller, deadline).capped(search_time)
    if params.environment is None:
        report = await caller.look("all", searching, fresh=True, on_progress=on_progress)
        records = report.environments
        warnings += report.warnings
        unread += [f"{m.name}: {m.status}: {m.reason}" for m in report.managers if m.status != "ok"]
    else:
        path = params.absolute(params.environment, caller)
        records = (await find_named(caller, params.environment, path, "never", searching),)

    ignored = frozenset(id.upper() for id in (*params.ignore, *caller.setup.ignore_advisories))
    query = Query(kept.path, ignored, params.files)
    results: dict[str, Examined] = {}

    async def work(batch: tuple[Environment, ...]) -> None:
        outcome = await caller.read(
            examine,
            batch,
            query,
            deadline=deadline,
            timeout=deadline.length if params.files else search_time,
            cached=not params.files and len(records) <= _READ_AT_ONCE,
        )
        results.update(outcome.value)
        unread.extend(f"no answer from {place}" for place in outcome.blocked_on)
        if on_examined:
            on_examined(len(results), len(records))

    least, most = (1, 1) if params.files else (_READ_AT_ONCE, _READ_AT_ONCE)
    await caller.in_batches(work, records, deadline, least=least, most=most)
    unchecked = [Unchecked("unread", None, reason) for reason in unread]
    findings: list[AuditFinding] = []
    for record in records:
        too_late = Unchecked("unread", record.prefix or record.executable, "the deadline came")
        result = results.get(record.id) or Examined([], [too_late])
        findings += result.findings
        unchecked += result.unchecked
    findings.sort(key=lambda f: (_GRAVITY[f.code], f.package or "", f.prefix, f.id or f.path))
    return Audit(
        complete=all(each.code != "unread" for each in unchecked),
        warnings=tuple(warnings),
        database=kept.copy.database,
        examined=len(results),
        unchecked=tuple(dict.fromkeys(unchecked)),
        findings=tuple(dict.fromkeys(findings)),
    )


def _source(caller: Caller, params: AuditParams) -> str:
    if params.db is None:
        return caller.setup.advisories or DEFAULT_SOURCE
    if "://" in params.db and not is_address(params.db):
        raise UsageError("the advisories must be a file, or an address of http or https")
    return params.db if is_address(params.db) else params.absolute(params.db, caller)


AUDIT = Method("audit", "Known faults, and what runs unasked.", AuditParams, Audit, audit)
