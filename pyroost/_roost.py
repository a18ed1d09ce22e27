"""The public API under Trio: ``open_roost``, and the ``Roost`` that it gives.

Each method only checks its arguments and calls a feature. The checks, at the end, also serve
the blocking calls.
"""

import os
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import asynccontextmanager, nullcontext
from typing import Any

import trio
from msgspec.structs import replace

from pyroost.actors.caller import SCOPES, Caller, open_caller, starting_now
from pyroost.actors.jobs import Invocation
from pyroost.actors.messages import Change
from pyroost.actors.reports import Progress, Report, Statistics
from pyroost.actors.runtime import open_runtime
from pyroost.features.audit.auditing import AUDIT_DEADLINE, Audit, AuditParams, audit
from pyroost.features.listing import ListParams, list_environments
from pyroost.features.packages import PackageDiff, PackageReport, diff, packages
from pyroost.features.planning import apply_one, plan
from pyroost.features.requests import (
    DEFAULT_DEADLINE,
    RUN_MODES,
    absolute_path,
    check_depth,
    own_variables,
    python_request,
)
from pyroost.features.run.activation import Activation, activation
from pyroost.features.scripts.routing import (
    associate_script,
    script_association,
    script_environment,
)
from pyroost.features.watching import adopt_settings, subscribe
from pyroost.features.which import which
from pyroost.locators.model.plan import Plan, Result
from pyroost.locators.model.record import Environment, Selection
from pyroost.supervision.deadlines import check_seconds
from pyroost.supervision.processes.fork_server import current_directory

StrPath = str | os.PathLike[str]


class Roost:
    """The environments of one machine and some workspaces. Get one from ``open_roost``.

    Every call that looks returns within its ``deadline``, in seconds, plus a grace of one second.
    A ``scope`` is ``"all"``, ``"global"``, ``"project"``, or a folder in a workspace.
    ``has`` keeps the environments that meet all these requirements, such as ``"urllib3<2"``.
    """

    def __init__(self, caller: Caller, invocation: Invocation) -> None:
        self._caller = caller
        self._invocation = invocation
        self._variables = dict(invocation.variables)

    async def environments(
        self,
        scope: StrPath = "all",
        *,
        deadline: float = DEFAULT_DEADLINE,
        on_progress: Callable[[Progress], None] | None = None,
        has: Iterable[str] = (),
    ) -> Report:
        """The current state. A manager that has no complete answer yet looks now."""
        params, limit = list_params(scope, has), starting_now(deadline)
        return await list_environments(self._caller, params, limit, on_progress, fresh=False)

    async def refresh(
        self,
        scope: StrPath = "all",
        *,
        deadline: float = DEFAULT_DEADLINE,
        on_progress: Callable[[Progress], None] | None = None,
        has: Iterable[str] = (),
    ) -> Report:
        """Look at the disk again. Nothing in the answer was read before this call."""
        params, limit = list_params(scope, has), starting_now(deadline)
        return await list_environments(self._caller, params, limit, on_progress, fresh=True)

    async def resolve(
        self, path: StrPath, *, run: bool | None = None, deadline: float = DEFAULT_DEADLINE
    ) -> Environment:
        """Describe an interpreter or an environment's folder, or raise ``PyroostError``.

        An interpreter is run only if files cannot tell: with ``run=True`` even one in a
        workspace, and with ``run=False`` none.
        """
        limit = starting_now(deadline)
        return await self._caller.resolve(absolute_path(path), RUN_MODES[run], limit)

    async def which(self, path: StrPath, *, deadline: float = DEFAULT_DEADLINE) -> Selection:
        """The environment that a file or folder uses, the reason, and what else was considered."""
        limit = starting_now(deadline)
        return await which(self._caller, absolute_path(path), limit, variables=self._variables)

    async def activation(
        self, environment: Environment | StrPath, *, deadline: float = DEFAULT_DEADLINE
    ) -> Activation:
        """The command and variables with which to run in an environment."""
        named = record_or_path(environment)
        return await activation(self._caller, named, starting_now(deadline), self._variables)

    async def packages(
        self, environment: Environment | StrPath, *, deadline: float = DEFAULT_DEADLINE
    ) -> PackageReport:
        """The packages that an environment sees, read from their metadata."""
        return await packages(self._caller, record_or_path(environment), starting_now(deadline))

    async def diff(
        self,
        before: Environment | StrPath,
        after: Environment | StrPath,
        *,
        deadline: float = DEFAULT_DEADLINE,
    ) -> PackageDiff:
        """The packages that two environments do not have in common."""
        pair = record_or_path(before), record_or_path(after)
        return await diff(self._caller, *pair, starting_now(deadline))

    async def audit(
        self,
        environment: Environment | StrPath | None = None,
        *,
        db: StrPath | None = None,
        offline: bool = False,
        files: bool = False,
        ignore: Iterable[str] = (),
        deadline: float = AUDIT_DEADLINE,
    ) -> Audit:
        """Malware, known faults and unknown start-up code, in one environment or in all.

        ``db`` is the file or address of the advisories. ``files`` also checks installed files.
        """
        params = audit_params(self._invocation, environment, db, offline, files, ignore)
        return await audit(self._caller, params, starting_now(deadline))

    async def script_environment(
        self, script: StrPath, *, deadline: float = DEFAULT_DEADLINE
    ) -> Selection:
        """The environment that a PEP 723 script maps to now. Nothing is built."""
        limit = starting_now(deadline)
        return await script_environment(self._caller, absolute_path(script), limit)

    async def associate_script(
        self,
        script: StrPath,
        environment: Environment | StrPath | None,
        *,
        deadline: float = DEFAULT_DEADLINE,
    ) -> str | None:
        """Tie a script to an environment until further notice, or with ``None`` untie it."""
        if isinstance(environment, Environment):
            environment = environment.executable or environment.prefix
        named = None if environment is None else absolute_path(environment)
        limit = starting_now(deadline)
        return await associate_script(self._caller, absolute_path(script), named, limit)

    async def script_association(
        self, script: StrPath, *, deadline: float = DEFAULT_DEADLINE
    ) -> str | None:
        """The interpreter that a script has been tied to, if any."""
        limit = starting_now(deadline)
        return await script_association(self._caller, absolute_path(script), limit)

    async def plan(
        self,
        action: str,
        environment: Environment | StrPath | None = None,
        *,
        force: bool = False,
        python: StrPath | None = None,
        deadline: float = DEFAULT_DEADLINE,
    ) -> Plan:
        """What a change would do, with any reasons to refuse it. Nothing is changed.

        ``action`` is ``"remove"``, ``"repair"``, ``"restore"``, ``"sync"``, ``"undo"`` or
        ``"empty"``. With no ``environment``, those two take the last change and the whole trash.
        ``python``, a version or a path, gives a repair, a restore or a sync its base.
        """
        named = None if environment is None else record_or_path(environment)
        base = None if python is None else python_request(python)
        limit = starting_now(deadline)
        return await plan(self._caller, action, named, limit, force=force, python=base)

    async def apply(self, plan: Plan, *, on_output: Callable[[str], None] | None = None) -> Result:
        """Apply a plan, at most once. It has no deadline: cancelling it undoes the change.

        ``on_output`` is given each line that a tool prints, and each remark of pyroost's own.
        """
        return await apply_one(self._caller, plan, on_output, self._variables)

    async def configure(
        self,
        *,
        workspaces: Iterable[StrPath] | None = None,
        search_paths: Iterable[StrPath] | None = None,
        depth: int | None = None,
    ) -> None:
        """Replace the given settings. Calls in progress start again under the new ones."""
        setup = self._caller.setup
        changes: dict[str, Any] = {}
        if workspaces is not None:
            changes["workspaces"] = _absolute_paths(workspaces)
        if search_paths is not None:
            changes["search_paths"] = _absolute_paths(search_paths)
        if depth is not None:
            changes["depth"] = check_depth(depth)
        self._invocation = replace(self._invocation, **changes)
        if search_paths is not None:
            changes["search_paths"] += setup.settings_search_paths
        await self._caller.configure(replace(setup, context=replace(setup.context, **changes)))

    @asynccontextmanager
    async def subscribe(self, *, watch: bool = False) -> AsyncIterator[AsyncIterator[Change]]:
        """A snapshot, and then each change that any call finds.

        With ``watch``, the disk and the settings file are watched too.
        """
        await trio.lowlevel.checkpoint()
        settings = self._caller.sharing(self._adopt_settings) if watch else nullcontext()
        with settings, subscribe(self._caller, watch=watch) as subscription:
            yield subscription

    async def _adopt_settings(self, caller: Caller) -> None:
        await adopt_settings(caller, lambda: self._invocation)

    def statistics(self) -> Statistics:
        """What the actors have done so far, and how long it took."""
        return self._caller.runtime.statistics()


@asynccontextmanager
async def open_roost(
    workspaces: Iterable[StrPath] = (),
    *,
    search_paths: Iterable[StrPath] = (),
    depth: int | None = None,
    deadlines: Mapping[str, float] | None = None,
    managers: Iterable[str] = (),
    finders: Iterable[StrPath] = (),
    variables: Mapping[str, str] | None = None,
    python: StrPath | None = None,
) -> AsyncIterator[Roost]:
    """Open a roost. When the block ends, so has every task and process of its own.

    ``deadlines`` caps single managers. ``managers`` names plug-ins as ``module:Class``, and
    ``finders`` names programs that speak PET's protocol. ``variables`` stands in for
    ``os.environ``. ``python`` runs the workers, if ``sys.executable`` cannot.
    """
    if not trio.lowlevel.in_trio_task():
        raise RuntimeError(
            "pyroost.open_roost needs Trio: under asyncio, use pyroost.aio.open_roost, and in "
            "plain code pyroost.discover, which, resolve or packages"
        )
    invocation = make_invocation(
        workspaces,
        search_paths=search_paths,
        depth=depth,
        deadlines=deadlines,
        managers=managers,
        finders=finders,
        variables=variables,
    )
    async with open_runtime(python=optional_text(python)) as runtime:
        caller = await open_caller(runtime, invocation, starting_now(DEFAULT_DEADLINE))
        yield Roost(caller, invocation)


def make_invocation(
    workspaces: Iterable[StrPath],
    *,
    search_paths: Iterable[StrPath] = (),
    depth: int | None = None,
    deadlines: Mapping[str, float] | None = None,
    managers: Iterable[str] = (),
    finders: Iterable[StrPath] = (),
    variables: Mapping[str, str] | None = None,
) -> Invocation:
    """Check the options of ``open_roost``, and gather them with the process's own state."""
    return Invocation(
        variables=own_variables() if variables is None else dict(variables),
        cwd=current_directory(),
        workspaces=_absolute_paths(workspaces),
        search_paths=_absolute_paths(search_paths),
        depth=None if depth is None else check_depth(depth),
        plugins=tuple(_several(managers)),
        finders=tuple(map(os.fsdecode, _several(finders))),
        deadlines={
            name: check_seconds(cap, f"the deadline for {name}")
            for name, cap in (deadlines or {}).items()
        },
    )


def list_params(scope: StrPath, has: Iterable[str]) -> ListParams:
    if not (isinstance(scope, str) and scope in SCOPES):
        scope = absolute_path(scope)
    return ListParams(scope=scope, has=tuple(_several(has)))


def audit_params(
    invocation: Invocation,
    environment: Environment | StrPath | None,
    db: StrPath | None,
    offline: bool,
    files: bool,
    ignore: Iterable[str],
) -> AuditParams:
    if isinstance(environment, Environment):
        environment = environment.executable or environment.prefix
    return AuditParams(
        variables=invocation.variables,
        cwd=current_directory(),
        environment=None if environment is None else absolute_path(environment),
        db=optional_text(db),
        offline=offline,
        files=files,
        ignore=tuple(_several(ignore)),
    )


def record_or_path(environment: Environment | StrPath) -> Environment | str:
    return environment if isinstance(environment, Environment) else absolute_path(environment)


def optional_text(path: StrPath | None) -> str | None:
    return None if path is None else os.fsdecode(path)


def _absolute_paths(values: Iterable[StrPath]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(absolute_path, _several(values))))


def _several(values: Iterable[Any]) -> Iterable[Any]:
    """Refuse a lone string, which would otherwise be taken for a list of letters."""
    if isinstance(values, str | bytes | os.PathLike):
        raise TypeError(f"expected a list, not the single value {values!r}")
    return values
