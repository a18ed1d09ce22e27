"""``list`` and ``resolve``: every environment of the caller's, or the one at a path.

The managers find the records. This filters and orders them, and adds what no one manager knows:
which is active, which are orphans, and the name to type for each. A filter that could not be
applied to every record makes the report incomplete.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Literal

from msgspec.structs import replace

from pyroost.actors.reports import (
    DeadlineExceeded,
    Orphan,
    Progress,
    PyroostError,
    Report,
    UsageError,
)
from pyroost.actors.worker.errands import follow_links
from pyroost.features.naming import find_named
from pyroost.features.orphans import (
    find_orphans,
    kinds_named_after_projects,
    may_be_orphaned,
)
from pyroost.features.packages import keep_having, parse_requirements
from pyroost.features.requests import RUN_MODES, Method, Params, falling_short, first_part
from pyroost.locators.disk.context import Context
from pyroost.locators.model.record import Environment, is_within, short_name, shown_names
from pyroost.locators.model.versions import VersionRequest, version_key
from pyroost.locators.search.scans import irrelevant_managers
from pyroost.supervision.deadlines import Deadline

if TYPE_CHECKING:
    from pyroost.actors.caller import Caller, OnProgress


_Records = tuple[Environment, ...]

_ACTIVE = ("VIRTUAL_ENV", "CONDA_PREFIX")
_LINK_TIMEOUT = 1.0
_ORPHAN_TIMEOUT = 1.0
_MANY_SUSPECTS = 200
"""Sending more records than this to a worker costs more than asking which of them to send."""


class ListParams(Params, frozen=True, kw_only=True):
    """A request for the caller's environments, with the filters and the order to apply."""

    scope: str = "all"
    managers: tuple[str, ...] = ()
    kinds: tuple[str, ...] = ()
    python: str | None = None
    has: tuple[str, ...] = ()
    """Requirements, such as ``urllib3<2``, all of which an environment must meet."""
    base: str | None = None
    """The interpreter, or a folder that holds the interpreter, that it was made from."""
    problems: bool = False
    sort: Literal["name", "version"] | None = None

    @property
    def narrows(self) -> bool:
        """Whether the listing may leave out some of the caller's environments."""
        filters = (self.managers, self.kinds, self.python, self.has, self.base, self.problems)
        return self.scope != "all" or any(filters)


class ResolveParams(Params, frozen=True, kw_only=True):
    """A request for the record of the environment at a path."""

    path: str
    run: bool | None = None
    name: str | None = None
    """If there is no environment at ``path``, look for one of this name."""


async def list_environments(
    caller: Caller, params: ListParams, deadline: Deadline, on_progress: OnProgress, *, fresh: bool
) -> Report:
    """List the caller's environments, narrowed and ordered as ``params`` ask.

    With ``fresh``, nothing in the report was read before this call.
    """
    if not params.has:
        return await _list(caller, params, deadline, on_progress, fresh=fresh)
    wanted = parse_requirements(params.has)
    report = await _list(caller, params, first_part(deadline), on_progress, fresh=fresh)
    having = await keep_having(caller, report, wanted, deadline)
    kept = having.environments
    ids = {record.id for record in kept}
    earlier = {id: name for id, name in report.names.items() if id in ids}
    return replace(
        having,
        orphans=tuple(each for each in report.orphans if each.id in ids),
        names=_longer_names(kept, report.environments) | earlier,
    )


async def _list(
    caller: Caller, params: ListParams, deadline: Deadline, on_progress: OnProgress, *, fresh: bool
) -> Report:
    """The same, with every filter but ``has``."""
    chosen = _filter_for(params)
    base = None if params.base is None else params.absolute(params.base, caller)
    real_base, base_kind = await _follow(caller, base, deadline) if base else (None, None)

    def tell(progress: Progress) -> None:
        assert on_progress is not None
        records = chosen(progress.environments)
        known = tuple(record for record in records if record.problem or not params.problems)
        on_progress(replace(progress, environments=known))

    unasked = await _irrelevant(caller, params, deadline)
    listener = tell if on_progress else None
    settled = await caller.settle(
        params.scope, deadline, fresh=fresh, on_progress=listener, without=unasked
    )
    report = settled.report
    specs = caller.setup.managers
    known = dict.fromkeys([*(each.name for each in report.managers), *(s.name for s in specs)])
    # A plug-in that did not load has not said what it is called.
    if report.complete and (unknown := [name for name in params.managers if name not in known]):
        raise UsageError(f"there is no manager {unknown[0]!r}; choose from {', '.join(known)}")
    warnings = (*report.warnings, *_absent_kinds(params.kinds, report, known, whole=not unasked))
    records = chosen(report.environments)
    if base and real_base:
        records = _made_from({base, real_base}, records, report.environments)
        if base_kind == "unknown":
            report = falling_short(report, "base", f"no answer from {real_base}")
        elif base_kind == "missing" and not records:
            warnings += (f"{base} does not exist, and nothing was made from it",)
    lost, doubt = await _lost_projects(caller, records, deadline)
    if params.problems:
        records = tuple(record for record in records if record.problem or record.id in lost)
        if doubt:  # otherwise, every record is there, and only a mark may be missing
            report = falling_short(report, "orphans", doubt)
    elif doubt:
        warnings += (doubt,)
    return replace(
        report,
        orphans=tuple(Orphan(id, project) for id, project in lost.items()),
        names=_longer_names(records, report.environments),
        active=await _active(caller, report.environments, deadline),
        environments=_sorted(records, params.sort, report.environments),
        warnings=warnings,
    )


def _longer_names(kept: _Records, listed: _Records) -> dict[str, str]:
    """By id, the names that must be longer than they seem to need to be.

    A name is looked up among all records, so it must tell one from those filtered out too.
    """
    if len(kept) == len(listed):
        return {}
    names = shown_names(listed)
    return {
        record.id: names[record.id] for record in kept if names[record.id] != short_name(record)
    }


async def _lost_projects(
    caller: Caller, records: _Records, deadline: Deadline
) -> tuple[dict[str, str], str | None]:
    """By id, the project of each orphan; and why there may be more.

    No manager does this, so that a project on a blocked path holds up no tool's records.
    """
    suspects = tuple(filter(may_be_orphaned, records))
    try:
        if len(suspects) > _MANY_SUSPECTS:
            kinds = tuple(sorted({record.kind for record in suspects}))
            named = (await caller.read(kinds_named_after_projects, kinds, deadline=deadline)).value
            suspects = tuple(each for each in suspects if each.project or each.kind in named)
        if not suspects:
            return {}, None
        outcome = await caller.read(
            find_orphans, suspects, deadline=deadline, timeout=_ORPHAN_TIMEOUT
        )
    except PyroostError as error:
        return {}, f"cannot tell which environments are orphaned: {error}"
    lost = {each.id: outcome.value[each.id] for each in records if each.id in outcome.value}
    if outcome.status == "ok":
        return lost, None
    return lost, f"more environments may be orphaned: {outcome.reason}"


async def _irrelevant(caller: Caller, params: ListParams, deadline: Deadline) -> Sequence[str]:
    """The managers that cannot affect the filtered answer. A plug-in may claim anything."""
    built_in = all(spec.built_in for spec in caller.setup.managers)
    if not (built_in and (params.kinds or params.managers)) or params.base:
        return ()
    filters = (params.kinds, params.managers, params.scope == "global")
    try:
        return (await caller.read(find_irrelevant, *filters, deadline=deadline)).value
    except PyroostError:  # asking everyone is never wrong
        return ()


def find_irrelevant(
    context: Context, kinds: tuple[str, ...], managers: tuple[str, ...], bases_only: bool
) -> list[str]:
    """The errand behind ``_irrelevant``."""
    return sorted(irrelevant_managers(kinds, managers, bases_only, context))


async def _follow(caller: Caller, path: str, deadline: Deadline) -> tuple[str, str]:
    """Where a path leads, and what kind of thing is there."""
    try:
        outcome = await caller.read(follow_links, path, deadline=deadline, timeout=_LINK_TIMEOUT)
    except DeadlineExceeded:
        return path, "unknown"
    return outcome.value


async def _active(caller: Caller, records: _Records, deadline: Deadline) -> str | None:
    """The id of the environment that the caller has activated."""
    context = caller.context
    named = [path for name in _ACTIVE if (path := context.variable_path(name))]
    if not named:
        return None

    def place_on_path(prefix: str) -> int:
        places = (n for n, folder in enumerate(context.path) if is_within(folder, prefix))
        return next(places, len(context.path))

    # With one activated on top of the other, PATH says whose Python runs.
    prefix = min(named, key=place_on_path)
    ids = {record.prefix: record.id for record in records}
    if prefix not in ids:
        prefix, _ = await _follow(caller, prefix, deadline)
    return ids.get(prefix)


def _made_from(paths: set[str], records: _Records, known: _Records) -> _Records:
    """The records whose base interpreter is one of ``paths``, or lies under one.

    Aliases count too, since an installation's ``python3`` may be a copy of its ``python``.
    """
    for record in known:
        spellings = {record.executable or "", *record.aliases}
        if record.base_executable is None and not paths.isdisjoint(spellings):
            paths = paths | spellings
    return tuple(
        record
        for record in records
        if record.base_executable and any(is_within(record.base_executable, p) for p in paths)
    )


def _sorted(records: _Records, order: str | None, listed: _Records) -> _Records:
    if order == "version":
        return tuple(sorted(records, key=lambda r: version_key(r.version), reverse=True))
    if order == "name":
        names = shown_names(listed)
        return tuple(sorted(records, key=lambda record: names[record.id].casefold()))
    return records


def _absent_kinds(
    kinds: Sequence[str], report: Report, managers: Container[str], *, whole: bool
) -> Iterator[str]:
    """Warn of each kind that was asked for and not found.

    Plug-ins bring kinds of their own, so one that looks mistyped cannot be refused.
    """
    found = {record.kind for record in report.environments} if kinds else set()
    for kind in dict.fromkeys(kinds):
        if kind in found or kind in managers:
            continue
        if not whole:
            yield f"found nothing of the kind {kind!r}"
        elif found:
            yield f"found nothing of the kind {kind!r}, only {', '.join(sorted(found))}"


def _filter_for(params: ListParams) -> Callable[[_Records], _Records]:
    if not (params.managers or params.kinds or params.python):
        return lambda records: records
    allows = python_filter(params.python) if params.python else lambda record: True
    return lambda records: tuple(
        record
        for record in records
        if record.manager in (params.managers or (record.manager,))
        and record.kind in (params.kinds or (record.kind,))
        and allows(record)
    )


def python_filter(text: str) -> Callable[[Environment], bool]:
    """The test for ``--python``: any request that uv reads, or a wildcard such as ``3.12.*``."""
    request = VersionRequest.parse(
        "==" + text.strip() if text.strip()[:1].isdigit() and "*" in text else text
    )
    if request.path is not None or request.program is not None:
        raise UsageError(f"{text!r} is not a version specifier, such as >=3.11, 3.13t or pypy@3.10")
    return request.describes


async def _resolve(
    caller: Caller, params: ResolveParams, deadline: Deadline, _: OnProgress
) -> Environment:
    path = params.absolute(params.path, caller)
    try:
        return await caller.resolve(path, RUN_MODES[params.run], deadline)
    except PyroostError as error:
        if params.name is None or error.code != "not-an-environment":
            raise
        fault = error
    try:
        return await find_named(caller, params.name, path, "never", deadline)
    except PyroostError as error:
        if error.code == "ambiguous":
            raise
        raise PyroostError(f"{fault}; {error}", code=fault.code) from None


ENVIRONMENTS = Method(
    "environments",
    "The current state. A manager that has no complete answer yet looks now.",
    ListParams,
    Report,
    partial(list_environments, fresh=False),
)
REFRESH = Method(
    "refresh",
    "Look at the disk again.",
    ListParams,
    Report,
    partial(list_environments, fresh=True),
)
RESOLVE = Method(
    "resolve", "Describe one interpreter or environment.", ResolveParams, Environment, _resolve
)
