"""PET's questions, put to the runtime. The server and the command line both ask through this."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Annotated, TypeVar, TypeVarTuple

import trio
from msgspec import Meta, Struct
from msgspec.structs import replace

from pyroost.actors.caller import Caller
from pyroost.actors.jobs import Invocation, Setup
from pyroost.actors.reports import ManagerReport, Progress, PyroostError
from pyroost.actors.runtime import SETUP_TIMEOUT, Runtime
from pyroost.features.changing import apply_in_time
from pyroost.features.requests import absolute_path, own_variables
from pyroost.locators.disk.context import Context
from pyroost.locators.model.record import WORKSPACE, Environment, Tool, is_within
from pyroost.pet import errands
from pyroost.pet.announcer import Present, Records
from pyroost.pet.errands import Presentation
from pyroost.pet.labels import Labels
from pyroost.pet.presenting import through, with_wrappers_apart, without_test_environments
from pyroost.pet.records import is_complete
from pyroost.supervision.deadlines import Deadline
from pyroost.supervision.errors import describe
from pyroost.supervision.processes.fork_server import current_directory
from pyroost.supervision.supervisor import ungrouped

MAX_PATHS = 10_000

Paths = Annotated[tuple[str, ...], Meta(max_length=MAX_PATHS)]
T = TypeVar("T")
Ts = TypeVarTuple("Ts")
OnNews = Callable[[Progress, Present], None] | None


class Configuration(Struct, frozen=True, kw_only=True, rename="camel"):
    """What the client says of its workspaces and tools. Each replaces the last, whole."""

    workspace_directories: Paths | None = None
    environment_directories: Paths | None = None
    conda_executable: str | None = None
    pipenv_executable: str | None = None
    poetry_executable: str | None = None
    cache_directory: str | None = None


class SearchResult(Struct, kw_only=True):
    """What one search found, and what it had to leave out."""

    environments: tuple[Environment, ...] = ()
    """One environment may be here twice. The first is the fuller."""
    tools: list[Tool] = []
    omitted: list[ManagerReport] = []
    warnings: tuple[str, ...] = ()


def describe_omission(report: ManagerReport) -> str:
    return f"the list may be incomplete: {report.name} is {report.status}: {report.reason}"


class DropIn:
    """Answers PET's questions for one client, as one caller of the runtime.

    Paths in its answers are spelled as the client spells them. It runs no external finder, and
    nothing that a workspace supplies, including one that the client named only earlier.
    """

    def __init__(self, runtime: Runtime) -> None:
        self.labels = Labels()
        self._runtime = runtime
        self._caller: Caller | None = None
        self._cache_directory: str | None = None
        self._configuring = trio.StrictFIFOLock()
        self._searched: dict[str, None] = {}
        self._incomplete: set[str | None] = set()
        self._last_records: Records = ()

    async def configure(self, configuration: Configuration, deadline: Deadline) -> None:
        async with self._configuring:
            await self._configure(configuration, deadline)

    async def caller(self, deadline: Deadline) -> Caller:
        """Waits for every ``configure`` that came earlier, since a client need not."""
        async with self._configuring:
            return self._caller or await self._configure(Configuration(), deadline)

    async def search(
        self,
        deadline: Deadline,
        paths: Iterable[str] = (),
        *,
        everywhere: bool,
        for_picker: bool = False,
        on_progress: OnNews = None,
    ) -> SearchResult:
        """Identify ``paths``. Walk either those alone, or the workspaces and the machine.

        ``for_picker`` leaves out the workspaces' test environments.
        """
        paths = absolute(paths)
        caller = await self.caller(deadline)
        guarded = caller.context.workspaces if for_picker else ()
        if everywhere:
            return await self._search(caller, paths, guarded, deadline, on_progress, whole=True)
        self._remember(paths)
        walker = Caller(self._runtime, _walking_only(paths, caller.setup))
        try:
            return await self._search(walker, paths, guarded, deadline, on_progress, whole=False)
        finally:
            with trio.CancelScope(shield=True):  # bounded by GRACE
                await walker.aclose()

    async def resolve(self, path: str, deadline: Deadline, *, wary: bool = False) -> Environment:
        """The extension resolves unasked, so for a path that a workspace may have put in its
        way, this runs no more than discovery does. ``wary`` treats every path so."""
        path = absolute_path(path)
        caller = await self.caller(deadline)
        wary = wary or path in self._incomplete or await self._is_supplied(path, caller, deadline)
        presentation = await self._presentation(caller, deadline, asked=path)
        record = await caller.resolve(path, "known" if wary else "trusted", deadline)
        record = presentation.spellings.apply((record,))[0]
        return through(path, record) if path in presentation.scripts else record

    async def resolve_for_picker(self, path: str, deadline: Deadline) -> Environment:
        """Like ``resolve``, for a record that is to be labelled."""
        record = await self.resolve(path, deadline)
        if record.kind == "conda":  # it may be labelled before any search has been made
            with suppress(PyroostError):
                roots = await self.read(errands.other_conda_roots, deadline=deadline)
                self.labels.other_conda_roots = roots
        return record

    async def clear(self, deadline: Deadline) -> None:
        """Forget what interpreters have answered, and which of them did not."""
        plan = await self.read(errands.plan_clearing, deadline=deadline)
        if plan:
            await apply_in_time(await self.caller(deadline), plan, deadline)

    async def read(
        self, errand: Callable[[Context, *Ts], T], *arguments: *Ts, deadline: Deadline
    ) -> T:
        caller = await self.caller(deadline)
        outcome = await caller.read(errand, *arguments, deadline=deadline, timeout=SETUP_TIMEOUT)
        return outcome.value

    async def _configure(self, configuration: Configuration, deadline: Deadline) -> Caller:
        cache_directory = self._cache_directory or configuration.cache_directory
        invocation = _invocation(replace(configuration, cache_directory=cache_directory))
        setup = await self._runtime.prepare(invocation, deadline)
        self._cache_directory = cache_directory
        if self._caller is None:
            # An external finder may be this very program, which would start itself for ever.
            managers = tuple(spec for spec in setup.managers if spec.finder is None)
            self._caller = Caller(self._runtime, replace(setup, managers=managers))
        else:
            # A resolve that an earlier refresh set off may still be on its way.
            self._remember(self._caller.context.workspaces)
            await self._caller.configure(replace(setup, managers=self._caller.setup.managers))
        return self._caller

    async def _search(
        self,
        caller: Caller,
        paths: tuple[str, ...],
        guarded: tuple[str, ...],
        deadline: Deadline,
        on_progress: OnNews,
        *,
        whole: bool,
    ) -> SearchResult:
        found = SearchResult()
        presentation: Presentation | None = None
        unspelled: list[Progress] = []

        def hear(progress: Progress) -> None:
            if presentation is None:
                unspelled.append(progress)
            elif on_progress:
                on_progress(progress, present)

        def present(records: Records) -> Records:
            assert presentation is not None
            records = presentation.spellings.apply(
                with_wrappers_apart(records, presentation.scripts)
            )
            return without_test_environments(records, guarded)

        async def read_presentation() -> None:
            nonlocal presentation
            presentation = await self._presentation(caller, deadline, with_tools=whole)
            if whole:
                self.labels.other_conda_roots = presentation.other_conda_roots
            for progress in unspelled:
                hear(progress)

        async def identify() -> None:
            try:
                outcome = await caller.read(errands.identify_paths, paths, deadline=deadline)
            except PyroostError as error:
                found.omitted.append(ManagerReport("paths", "omitted", reason=describe(error)))
                return
            found.environments = tuple(outcome.value)
            if outcome.status != "ok":
                why = (outcome.reason, outcome.blocked_on)
                found.omitted.append(ManagerReport("paths", outcome.status, 0.0, *why))

        with ungrouped():
            async with trio.open_nursery() as nursery:
                nursery.start_soon(read_presentation)
                if paths:
                    nursery.start_soon(identify)
                listener = hear if on_progress else None
                settled = await caller.settle(
                    "all",
                    deadline,
                    fresh=True,
                    on_progress=listener,
                    workspaces=None if whole else paths,
                )
        report = settled.report
        assert presentation is not None
        records = report.environments + found.environments
        found.environments = records = present(records)
        found.tools = presentation.tools
        found.omitted += [manager for manager in report.managers if manager.status != "ok"]
        found.warnings = report.warnings
        if records != self._last_records:  # far quicker than a look at each
            self._incomplete.update(r.executable for r in records if not is_complete(r))
            self._last_records = records
        return found

    async def _presentation(
        self,
        caller: Caller,
        deadline: Deadline,
        *,
        asked: str | None = None,
        with_tools: bool = False,
    ) -> Presentation:
        try:
            outcome = await caller.read(
                errands.read_presentation,
                asked,
                with_tools,
                deadline=deadline,
                timeout=SETUP_TIMEOUT,
            )
        except PyroostError:  # real paths are true too, and environments name their tools
            return Presentation()
        return outcome.value

    async def _is_supplied(self, path: str, caller: Caller, deadline: Deadline) -> bool:
        context = caller.context
        places = (*context.workspaces, *context.search_paths, *self._searched)
        if not places or any(is_within(path, place) for place in places):
            return bool(places)
        context = replace(context, workspaces=places)
        outcome = await caller.read(
            errands.is_supplied, path, deadline=deadline, timeout=SETUP_TIMEOUT, context=context
        )
        return outcome.value or outcome.status != "ok"

    def _remember(self, places: Iterable[str]) -> None:
        self._searched = dict.fromkeys([*places, *self._searched][:MAX_PATHS])


def _walking_only(paths: tuple[str, ...], setup: Setup) -> Setup:
    """The configured workspaces stay, so that nothing in them is run."""
    workspaces = tuple(dict.fromkeys((*paths, *setup.context.workspaces)))
    managers = tuple(each for each in setup.managers if each.name == WORKSPACE and each.built_in)
    return replace(setup, context=replace(setup.context, workspaces=workspaces), managers=managers)


def absolute(paths: Iterable[str] | None) -> tuple[str, ...]:
    """An editor passes on an empty setting as it is."""
    return tuple(dict.fromkeys(absolute_path(path) for path in paths or () if path))


def _invocation(configuration: Configuration) -> Invocation:
    conda = configuration.conda_executable
    conda_name = os.path.splitext(os.path.basename(conda or ""))[0].lower()
    programs = {
        conda_name if conda_name in ("mamba", "micromamba") else "conda": conda,
        "pipenv": configuration.pipenv_executable,
        "poetry": configuration.poetry_executable,
    }
    return Invocation(
        variables=own_variables(),
        cwd=current_directory(),
        workspaces=absolute(configuration.workspace_directories),
        use_roots=False,
        search_paths=absolute(configuration.environment_directories),
        executables={name: absolute_path(path) for name, path in programs.items() if path},
        cache_dir=next(iter(absolute([configuration.cache_directory or ""])), None),
    )
