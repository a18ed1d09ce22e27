"""The state of one choice, which the steps in ``order`` share, and the versions that it wants."""

import os
import shlex
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from pyroost.locators.choice import candidates
from pyroost.locators.disk.context import Context, Run
from pyroost.locators.disk.formats import lookup_text, read_lines
from pyroost.locators.layouts.locator import SYNC, Locator, Preference
from pyroost.locators.layouts.projects import (
    ancestors,
    pyproject,
)
from pyroost.locators.model.record import (
    Considered,
    Environment,
    Selection,
    Source,
    is_base,
    is_cached,
    is_within,
)
from pyroost.locators.model.versions import VersionRequest, satisfies

_VERSION_FILES = (".python-version", ".python-versions")
_MAX_LINES = 32


class Chooser:
    """What is known while an environment is chosen, once, for the real folder ``context.start``.

    A step makes its answer with ``follow``. On the way it may leave a note for the reason, or name
    what it passed over.

    Plug-ins run in workers of their own, so what they know is handed in: ``others`` are their
    records and external finders', and ``of_plugins`` are their preferences, by folder.
    """

    def __init__(
        self,
        context: Context,
        others: Sequence[Environment] = (),
        of_plugins: Mapping[str, Preference] | None = None,
    ) -> None:
        assert context.start is not None
        self.context = context
        self.start = context.start
        self.home = context.disk.real(context.home)
        self.others = others
        self.of_plugins = of_plugins or {}
        self.ancestors = ancestors(self.start, context)
        self.folders = [f for f in self.ancestors if f != self.home or f == self.start]
        """The ancestors that may be a project's. A stray file does not make home one."""
        self.requirements = Requirements.read(self.ancestors, context)
        self.is_stated = False
        """A file or variable named the answer, so neither PATH nor a plug-in could change it."""
        self.notes: list[str] = []
        """What the reason has to add, such as anything that is wrong with the answer."""
        self.passed_over: list[Considered] = []
        self.unmade: dict[str, Selection] = {}
        """By folder, the answer that says why the environment which it asks for is not there."""
        self.script_remedy: str | None = None
        """The command that makes the environment of the script that was asked about."""
        self.tool_has_none = False
        """The project's tool has been asked, and has not made its environment."""
        self.redirected: str | None = None
        """The folder whose ``.venv`` file gave the answer."""
        self.follows_shell = False
        """The answer is the active environment, and no tool has asked for it."""
        self.overrules_shims = False
        """No tool named the answer: it is the project's own, or a bare version file's."""

    def follow(
        self,
        preference: Preference,
        folder: str | None = None,
        tool: Locator | None = None,
        *,
        stated: bool = True,
    ) -> Selection:
        """Make the answer of a preference that ``tool`` has, or a file states, in ``folder``."""
        record, reason = self.record(preference, tool), self.spell(preference, folder)
        if preference.path and record is None:
            real = self.context.disk.real(preference.path)
            reason += f", but {real} {candidates.why_none(real, self.context)}"
        elif record and (owner := _owner(record)) and not is_within(self.start, owner):
            reason += f", though it belongs to {owner}"
        inside = record and record.prefix and os.path.dirname(record.prefix) == folder
        # A tool that falls back on an installation has looked for it on PATH.
        is_blind = tool is None or (tool.choice.ignores_path and not (record and is_base(record)))
        self.is_stated = stated and bool(inside or is_blind)
        if record is None:
            return Selection(None, reason, remedy=_remedy(preference, folder))
        return Selection(record, reason, source=self._source(preference, record, tool))

    def _source(self, preference: Preference, record: Environment, tool: Locator | None) -> Source:
        if tool and tool.choice.role == "version":
            return "version-file"
        # Poetry, for one, takes whatever is active, which need not be the project's own.
        is_active = any(each.path == preference.path for each in candidates.of_shell(self.context))
        owner = _owner(record)
        is_borrowed = tool and is_active and not (owner and is_within(self.start, owner))
        return "active" if is_borrowed else "project"

    def record(
        self, preference: Preference, tool: Locator | None = None, run: Run = "known"
    ) -> Environment | None:
        """The environment that a preference leads to, if there is one."""
        if preference.path is None:
            return None
        return candidates.preferred(preference.path, tool, run, self.context)

    def spell(self, preference: Preference, folder: str | None) -> str:
        """A preference's reason, with its folder if that is not the one asked about."""
        elsewhere = folder not in (None, self.start)
        return f"{preference.reason} (in {folder})" if elsewhere else preference.reason

    def note_unmade(self, preference: Preference, folder: str) -> None:
        """Remember that ``folder`` asks for an environment which is not there."""
        self.notes.append(self.spell(preference, folder))
        answer = Selection(None, self.notes[-1], remedy=_remedy(preference, folder))
        self.unmade.setdefault(folder, answer)

    @cached_property
    def active(self) -> Preference | None:
        """The shell's environment, if it has one that counts."""
        for preference in candidates.of_shell(self.context):
            prefix = preference.path or ""
            if self.context.disk.kind(prefix) == "unknown":
                return preference
            record = self.record(preference, run="never")
            if record is None:  # the shell has outlived it, and `python` there is something else
                fault = candidates.why_none(prefix, self.context, missing="is gone")
                self.notes.append(f"the active environment, {prefix}, {fault}")
            elif not (is_cached(record) or (record.kind == "conda" and is_base(record))):
                return preference
        return None


def _remedy(preference: Preference, folder: str | None) -> str | None:
    """Our own command is given the folder, so that it works from anywhere."""
    if preference.remedy == SYNC and folder:
        return f"{SYNC} {shlex.quote(folder)}"
    return preference.remedy


def _owner(record: Environment) -> str | None:
    folder, name = os.path.split(record.prefix or "")
    return record.project or (folder if name in (".venv", "venv") else None)


def label(record: Environment) -> str:
    """What a reason calls an environment."""
    return record.prefix or record.executable or record.display_name


class Requirements(Struct, frozen=True):
    """The versions that a project asks for, in ``.python-version`` and ``requires-python``.

    Each method that takes a record returns an objection to it, or ``None``.
    """

    requires_python: str | None
    version_file: str = ""
    """The path of the nearest one, if there is any."""
    requests: tuple[VersionRequest, ...] = ()
    """Its lines, of which any will do."""
    names: tuple[str, ...] = ()
    """Its other lines. They mean something only to a version manager."""

    @classmethod
    def read(cls, folders: Sequence[str], context: Context) -> Self:
        """``folders`` lead from the one asked about up to its project's root."""
        required = _requires_python(folders[-1], context)
        for file in (os.path.join(f, name) for f in folders for name in _VERSION_FILES):
            if lines := read_lines(file, context)[:_MAX_LINES]:
                parsed = [_request(line, folders[0], context) for line in lines]
                requests = tuple(each for each in parsed if each.program is None)
                names = tuple(each.program for each in parsed if each.program)
                return cls(required, file, requests, names)
        return cls(required)

    @property
    def requested(self) -> str:
        return " or ".join(request.text for request in self.requests)

    def unsupported(self, record: Environment) -> str | None:
        required = self.requires_python
        if required and record.version and not satisfies(record.version, required):
            return f"Python {record.version} does not suit requires-python {required}"
        return None

    def unrequested(self, record: Environment) -> str | None:
        """An environment outlives its Python's patch releases, so only the series has to fit."""
        met = (each.path or each.admits(record, any_patch=True) for each in self.requests)
        if self.requests and not any(met):
            return f"{os.path.basename(self.version_file)} asks for {self.requested}"
        return None


def _request(line: str, start: str, context: Context) -> VersionRequest:
    """As for uv, a relative path starts from the current folder, and not from the file's."""
    request = VersionRequest.parse(line)
    if request.path or request.program:
        path = context.expand(line, start)
        if path and (request.path or context.disk.kind(path) != "missing"):
            return replace(request, path=path, program=None)
        return replace(request, path=None, program=line)
    return request


def _requires_python(project: str, context: Context) -> str | None:
    required = lookup_text(pyproject(project, context), "project", "requires-python")
    if required is None:
        return None
    from packaging.specifiers import SpecifierSet

    try:
        SpecifierSet(required)
    except ValueError:
        file = os.path.join(project, "pyproject.toml")
        message = f"ignored requires-python in {file}: {required!r} is not a version specifier"
        context.disk.notes.notice("malformed", message, file)
        return None
    return required
