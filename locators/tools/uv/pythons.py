"""The Pythons of ``uv python install``, in folders such as ``cpython-3.12.1-linux-x86_64-gnu``.

A request comes from ``UV_PYTHON``, else a version file, else the global pin. Outside a project,
uv then tries the active environment, the nearest ``.venv``, its own installations, and PATH.
"""

import os
import re
from collections.abc import Iterator, Sequence

from msgspec import Struct

from pyroost.locators.common.project_tools import (
    as_boolean,
    as_path,
    cannot_follow,
    folders_in,
    unmade,
)
from pyroost.locators.common.related_files import removing_links_in, removing_version
from pyroost.locators.common.version_managers import on_path, programs_on_path, started_by
from pyroost.locators.disk import places
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.formats import read_lines
from pyroost.locators.disk.places import xdg_data
from pyroost.locators.layouts.locator import (
    ChoiceRules,
    Claim,
    Discovery,
    Layout,
    Locator,
    Preference,
    Upkeep,
)
from pyroost.locators.layouts.projects import dot_venv_target
from pyroost.locators.model.plan import Plan
from pyroost.locators.model.record import Environment, is_base, is_within, runs
from pyroost.locators.model.versions import VersionRequest, pep440, satisfies, version_key
from pyroost.locators.tools.uv.settings import (
    REQUEST_VARIABLES,
    python_folders,
    reads_settings,
    setting,
    state_folders,
    user_folder,
    uv_tool,
)

_VERSION_FILES = (".python-version", ".python-versions")
_PREFERENCES = ("only-managed", "managed", "system", "only-system")
# `--install-dir` can put one anywhere, so the name decides.
_KEY = re.compile(r"(?:cpython|pypy|graalpy)-(\d+\.\d+[\w.+]*)-(?:linux|macos|windows)-\w+-\w+")
_BIN_VARIABLES = ("UV_PYTHON_BIN_DIR", "XDG_BIN_HOME")


# Settings


class PythonRequest(Struct, frozen=True):
    """The Python that uv is asked for, and who asks."""

    source: str
    """A variable or a file."""
    wanted: VersionRequest
    folder: str
    """Where a relative path starts."""

    def __str__(self) -> str:
        return f"{self.source} asks for {self.wanted.text}"

    def is_met_by(self, record: Environment, context: Context) -> bool:
        if not (self.wanted.path or self.wanted.program):
            return self.wanted.admits(record)
        named = self.named(context)
        if named is None:
            return False
        base = context.disk.real(named.base_executable or named.executable or self.folder)
        return named.id == record.id or base == record.base_executable

    def named(self, context: Context) -> Environment | None:
        """The Python that it names by a path, or by the name of its program."""
        path = as_path(self.wanted.text, self.folder, context)
        if self.wanted.program and (path is None or context.disk.kind(path) == "missing"):
            path = on_path(self.wanted.program, context)
        return started_by(path, self.folder, context) if path else None


def is_in_charge(context: Context) -> bool:
    """Whether the user has told uv which Python to run, even outside its projects."""
    pins = (os.path.join(user_folder(context), name) for name in _VERSION_FILES)
    return bool(context.variable("UV_PYTHON")) or any(map(context.disk.is_file, pins))


def version_file(folder: str, context: Context) -> str | None:
    if reads_settings(context):
        for name in _VERSION_FILES:
            if context.disk.is_file(file := os.path.join(folder, name)):
                return file
    return None


def request_in(
    folders: Sequence[str], required: Sequence[str], context: Context
) -> PythonRequest | None:
    """``folders`` may hold a version file, nearest first. ``required`` is requires-python."""
    if text := context.variable("UV_PYTHON"):
        return PythonRequest("UV_PYTHON", VersionRequest.parse(text), folders[0])
    for folder in folders:
        if file := version_file(folder, context):
            return _read(file, folders[0], context)
    file = version_file(user_folder(context), context)
    request = _read(file, folders[0], context) if file else None
    if request and request.wanted.specifier.startswith("=="):
        # The global pin gives way to a project that does not allow it.
        version = request.wanted.specifier.strip("=.*")
        return request if all(satisfies(version, each) for each in required) else None
    return request


def _read(file: str, start: str, context: Context) -> PythonRequest | None:
    """The first line that is a request. A bare name, such as one for pyenv, is not."""
    for line in read_lines(file, context):
        wanted = VersionRequest.parse(line)
        if wanted.program is None:
            return PythonRequest(file, wanted, start)
    return None


def python_preference(folder: str, context: Context) -> str:
    """Whether uv's own installations come first, last, alone or not at all."""
    if as_boolean(context.variable("UV_MANAGED_PYTHON")):
        return "only-managed"
    if as_boolean(context.variable("UV_NO_MANAGED_PYTHON")):
        return "only-system"
    chosen = context.variable("UV_PYTHON_PREFERENCE")
    chosen = chosen or str(setting("python-preference", folder, context)[0] or "managed")
    if chosen not in _PREFERENCES:
        cannot_follow("uv's python-preference", f"{chosen!r} is not one of its values", context)
    return chosen


def is_excluded(record: Environment, preference: str, context: Context) -> bool:
    if not preference.startswith("only-"):
        return False
    return _is_managed(record, context) != (preference == "only-managed")


def _is_managed(record: Environment, context: Context) -> bool:
    base = record.base_executable or record.executable or ""
    return any(is_within(base, folder) for folder in python_folders(context))


# Finding


def find(context: Context) -> Iterator[str]:
    return folders_in(state_folders("python", "UV_PYTHON_INSTALL_DIR", context), context)


def claim(layout: Layout, context: Context) -> Claim | None:
    key = _KEY.fullmatch(layout.folder_name)
    return Claim("uv-python", uv_tool(context), version=pep440(key[1])) if key else None


# Choosing


def prefer(folder: str, context: Context) -> Preference | None:
    """For someone who runs Python with uv, a version file means what it means to uv."""
    return default(context) if version_file(folder, context) else None


def default(context: Context) -> Preference | None:
    if context.start is None or not is_in_charge(context):
        return None
    return find_installation(context.start, context)


def environments_around(start: str, context: Context) -> Iterator[tuple[str, bool]]:
    """What uv tries before any installation. With each, whether the user activated it."""
    if active := context.variable_path("VIRTUAL_ENV"):
        yield active, True
    conda = context.variable_path("CONDA_PREFIX")
    if conda and context.variable("CONDA_DEFAULT_ENV") != "base":
        yield conda, True
    for folder in places.upwards(start):
        if target := dot_venv_target(folder, context):
            yield target, False
            return


def why_passed_over(path: str, is_active: bool, start: str, context: Context) -> str | None:
    """Why uv would look further than this environment, outside a project."""
    record, request = context.identify(path), _request_outside_projects(start, context)
    if record is None:
        return None
    if not runs(record):
        return "it is broken"
    if request and not request.is_met_by(record, context):
        return f"its Python is {record.version} and {request}"
    preference = python_preference(start, context)
    misfit = f"its Python does not suit python-preference = {preference}"
    if preference == "system" and _is_managed(record, context):
        other = _first_installation(request, start, context)
        return misfit if other and not _is_managed(other, context) else None
    return misfit if not is_active and is_excluded(record, preference, context) else None


def find_installation(start: str, context: Context) -> Preference:
    """The installation that uv would take in ``start``, outside any project."""
    request = _request_outside_projects(start, context)
    found = _first_installation(request, start, context)
    if found is None:
        lack = f"{request}, which uv would not find" if request else "uv would find no Python"
        return unmade(lack, "uv python install")
    reason = f"{request}, and uv finds this one first" if request else "uv finds this one first"
    return Preference(reason, found.executable)


def _request_outside_projects(start: str, context: Context) -> PythonRequest | None:
    return request_in(list(places.upwards(start)), (), context)


def _first_installation(
    request: PythonRequest | None, start: str, context: Context
) -> Environment | None:
    if request and (request.wanted.path or request.wanted.program):
        return request.named(context)
    wanted = request.wanted if request else VersionRequest.parse("default")
    return wanted.first(_installations(start, context), context.path)


def _installations(start: str, context: Context) -> Iterator[Environment]:
    preference = python_preference(start, context)
    conda = context.variable_path("CONDA_PREFIX")
    base = context.identify(conda) if conda else None
    sources = [_managed(context), _on_path(start, context)]
    for source in ([base], *(sources[::-1] if preference.endswith("system") else sources)):
        for record in source:
            if record and runs(record) and not is_excluded(record, preference, context):
                yield record


def _managed(context: Context) -> Iterator[Environment | None]:
    records = map(context.identify, folders_in(python_folders(context), context))
    bases = [record for record in records if record and is_base(record)]
    yield from sorted(bases, key=lambda each: version_key(each.version), reverse=True)


def _on_path(start: str, context: Context) -> Iterator[Environment | None]:
    for program in programs_on_path(context):
        yield started_by(program, start, context)


# Changing


def plan_removal(plan: Plan, context: Context) -> Plan:
    """uv links the programs folder to the Python, by way of a link for its series."""
    folders = [*map(context.variable_path, _BIN_VARIABLES), context.in_home(".local", "bin")]
    folders.append(os.path.join(os.path.dirname(xdg_data(context)), "bin"))
    plan = removing_links_in(plan, [folder for folder in folders if folder], context)
    return removing_version(plan, context)


LOCATOR = Locator(
    manager="uv",
    kinds={"uv-python": "Uv"},
    variables=("UV_PYTHON_INSTALL_DIR", "CONDA_DEFAULT_ENV", *_BIN_VARIABLES, *REQUEST_VARIABLES),
    discovery=Discovery(find=find, styles=("base",), claim=claim),
    choice=ChoiceRules(role="version", prefer=prefer, default=default),
    upkeep=Upkeep(plan_removal=plan_removal),
)
