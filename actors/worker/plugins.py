"""Load third-party managers, and run them inside a worker.

What a plug-in prints is caught, so that it can be reported and can fill no pipe or disk.
"""

import importlib
import os
import sys
import threading
from collections.abc import Coroutine, Generator, Iterable, Iterator
from contextlib import suppress
from typing import Any, ClassVar, Protocol, TypeVar

import msgspec
from msgspec.structs import replace

from pyroost.locators.disk.context import Context
from pyroost.locators.disk.plan_fingerprint import with_fingerprint
from pyroost.locators.layouts.foreign import (
    InvalidRecord,
    adopt,
    claimed,
    is_path,
    rebuilt,
    validate,
)
from pyroost.locators.layouts.locator import Claim, Preference, locator_of
from pyroost.locators.layouts.projects import ancestors, starting_at
from pyroost.locators.model.plan import Plan
from pyroost.locators.model.record import CLAIMED, MACHINE, WORKSPACE, Environment, merge
from pyroost.locators.search.registry import manager_names
from pyroost.locators.search.scans import Sighting, scan
from pyroost.supervision.errors import Explained, describe

T = TypeVar("T")

API_VERSIONS = (1,)
MAX_RECORDS = 200_000
_MAX_REASON = 1000


class Manager(Protocol):
    """What a plug-in's class looks like. It takes no arguments.

    It may also have ``claim(environment, context)``, which returns a ``Claim`` or ``None``, and
    ``prefer(project, context)``, which returns a ``Preference`` or ``None``.
    """

    api_version: ClassVar[int]
    name: ClassVar[str]

    def scan(self, context: Context) -> Iterable[Environment]: ...


class PluginRefused(Explained):
    """A plug-in cannot be loaded, or breaks the rules for a manager."""


class RecordRefused(PluginRefused):
    """A plug-in's method gave an answer that pyroost cannot accept."""


def load(target: str) -> Manager:
    module, _, attributes = target.partition(":")
    if not (module and attributes):
        raise PluginRefused(f"a manager is named as package.module:Class, not {target!r}")
    found: Any = _imported(module)
    for attribute in attributes.split("."):
        found = getattr(found, attribute)
    # Checked before it is made: a class for another version may need arguments.
    version = getattr(found, "api_version", None)
    if type(version) is not int or version not in API_VERSIONS:
        known = ", ".join(map(str, API_VERSIONS))
        raise PluginRefused(f"{target} has api_version {version!r}; this pyroost supports {known}")
    if not callable(found):
        raise PluginRefused(f"{target} is an instance; name its class instead")
    manager: Manager = found()
    name = getattr(manager, "name", None)
    if not (isinstance(name, str) and name.isprintable() and 0 < len(name) <= 64):
        raise PluginRefused(f"{target} needs a name of 1 to 64 printable characters")
    if name in (*manager_names(sys.platform), "settings") or name.startswith("finder:"):
        raise PluginRefused(f"{target} calls itself {name!r}, which is one of pyroost's own names")
    if not callable(getattr(manager, "scan", None)):
        raise PluginRefused(f"{target} has no scan method")
    return manager


def amended(manager: Manager, draft: Plan, context: Context) -> Plan | None:
    """What the plug-in's ``plan`` makes of a draft. ``None`` if it has no say in this one."""
    amend, name = getattr(manager, "plan", None), manager.name
    if not (callable(amend) and draft.environment and draft.environment.manager == name):
        return None
    try:
        fields = msgspec.to_builtins(amend(draft, context), enc_hook=os.fspath)
        plan = msgspec.convert(fields, Plan)
    except Exception as error:
        return draft.refusing("plug-in", f"{name} could not plan it: {describe(error)}")
    is_absolute = all(os.path.isabs(getattr(step, "path", plan.prefix)) for step in plan.steps)
    if (plan.action, plan.prefix) != (draft.action, draft.prefix) or not is_absolute:
        reason = f"{name} must keep a plan's action and prefix, and give absolute paths"
        return draft.refusing("plug-in", reason)
    # It may add to our refusals, but not take from them.
    refusals = tuple(dict.fromkeys((*draft.refusals, *plan.refusals)))
    return with_fingerprint(replace(plan, refusals=refusals), context)


def _imported(module: str) -> object:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if error.name != module.partition(".")[0]:
            raise
        hint = "install it, as managers are not imported from the current directory"
        raise PluginRefused(f"{describe(error)}; {hint}") from None


def sightings(manager: Manager, context: Context) -> Iterator[Sighting]:
    """What its ``scan`` finds, and then what its ``claim`` takes."""
    claim = getattr(manager, "claim", None)
    found: list[Environment] = []
    for record in _scanned(manager, context):
        found += [record] if claim else []
        yield MACHINE, record
    if claim is None:
        return
    # Its code may run nowhere else, so the search for what to show it is repeated here.
    context.disk.programs.forbid()
    for name in (WORKSPACE, "venv", "system"):
        found += [record for _, record in scan(name, context.workspaces, context)]
    unclaimed: dict[str, list[Environment]] = {}
    for record in found:
        if _is_unclaimed(record, context):
            unclaimed.setdefault(record.id, []).append(record)
    for record in map(merge, unclaimed.values()):
        context.disk.checkpoint()
        if (answer := claim(record, context)) is not None:
            try:
                yield (
                    CLAIMED,
                    claimed(record, _checked(answer, Claim, "claim"), manager.name, context),
                )
            except InvalidRecord as error:
                raise RecordRefused(str(error)) from None


def _is_unclaimed(record: Environment, context: Context) -> bool:
    if record.kind == "system":
        return record.version is not None  # or only running it would tell what it is
    return record.name is None and locator_of(record.kind, context).projects.lies_anywhere


def preferences(manager: Manager, path: str, context: Context) -> dict[str, Preference]:
    """What its ``prefer`` says of each folder at or above ``path``, up to one that decides."""
    prefer = getattr(manager, "prefer", None)
    found: dict[str, Preference] = {}
    if prefer is None:
        return found
    context = starting_at(path, context)
    for folder in ancestors(context.start or path, context):
        if (answer := prefer(folder, context)) is not None:
            preference = found[folder] = _checked(answer, Preference, "prefer")
            if not 0 < len(preference.reason) <= _MAX_REASON:
                raise RecordRefused(f"prefer must give a reason of 1 to {_MAX_REASON} characters")
            if preference.path is not None:
                if not is_path(preference.path):
                    raise RecordRefused(f"prefer gave {preference.path!r}, not an absolute path")
                break
    return found


def _checked(answer: object, wanted: type[T], method: str) -> T:
    if isinstance(answer, Coroutine):
        answer.close()
    if not isinstance(answer, wanted):
        got = type(answer).__name__
        raise RecordRefused(f"{method} must return a pyroost.{wanted.__name__} or None, not {got}")
    try:
        return rebuilt(answer, wanted)
    except InvalidRecord as error:
        raise RecordRefused(f"{method}: {error}") from None


def _scanned(manager: Manager, context: Context) -> Iterator[Environment]:
    records: object = manager.scan(context)
    if isinstance(records, Coroutine):
        records.close()  # or Python would print that it was never awaited
    if not isinstance(records, Iterable):
        raise RecordRefused(
            "scan must yield records or return a list of them, and cannot be async; "
            f"it returned {type(records).__name__}"
        )
    try:
        for number, record in enumerate(records):
            if number >= MAX_RECORDS:
                raise RecordRefused(f"it gave more than {MAX_RECORDS} records")
            yield adopt(validate(record), manager.name, context)
    except InvalidRecord as error:
        raise RecordRefused(str(error)) from None
    finally:
        if isinstance(records, Generator):  # its own finally must not wait for the collector
            records.close()


_SAMPLE_SIZE = 120
_TIMEOUT = 1.0
"""Spent only if the plug-in has broken the pipe, or the machine is very busy."""
_END = b"\0pyroost\0"


class StrayOutput:
    """Catches what a plug-in prints, and keeps the beginning of it.

    It takes over the whole process's standard output and error, for good.
    """

    def __init__(self) -> None:
        reading, self._writing = os.pipe()
        for descriptor in (1, 2):
            os.dup2(self._writing, descriptor)
        self._start = b""
        self._caught_up = threading.Event()
        threading.Thread(target=self._drain, args=(reading,), daemon=True).start()

    def sample(self) -> str:
        """The beginning of what has been printed since the last call."""
        for stream in (sys.stdout, sys.stderr):
            with suppress(Exception):  # the plug-in may have closed or replaced it
                stream.flush()
        self._caught_up.clear()
        os.write(self._writing, _END)
        self._caught_up.wait(_TIMEOUT)
        start, self._start = self._start, b""
        return start.decode(errors="replace").strip()

    def _drain(self, descriptor: int) -> None:
        while data := os.read(descriptor, 1 << 16):
            self._start = (self._start + data.replace(_END, b""))[:_SAMPLE_SIZE]
            if _END in data:
                self._caught_up.set()
