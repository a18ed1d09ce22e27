"""Shims, version files and folders of versions, which pyenv, mise and asdf have in common.

Also the search by which Poetry, PDM and uv find a Python through all those, when a project has no
environment to go by.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from pyroost.locators.common.project_tools import may_have_missed
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.formats import read_lines
from pyroost.locators.disk.places import real_folders, upwards
from pyroost.locators.layouts.identify import identify
from pyroost.locators.layouts.interpreters import python_names
from pyroost.locators.layouts.launchers import is_shim
from pyroost.locators.layouts.locator import Claim, Layout, Locator, Preference, locators_of
from pyroost.locators.model.record import (
    Environment,
    Tool,
    is_base,
    is_below,
    runs,
)
from pyroost.locators.model.versions import pep440, version_key

_UNSTABLE = re.compile(r"(-dev|-src|-latest|(a|b|rc)\d+t?)$")
_FREE_THREADED = re.compile(r"\dt$")
_INSTALLERS = ("pyenv", "asdf", "uv")


# Shims


def shim_folders_on_path(context: Context) -> list[str]:
    """The folders on PATH that are called ``shims``. No other, perhaps dead, is touched."""
    return context.per_caller(_shim_folders_on_path)


def _shim_folders_on_path(context: Context) -> list[str]:
    return [folder for folder in context.path if os.path.basename(folder.rstrip("/\\")) == "shims"]


def shim_text(folder: str, context: Context) -> str:
    """The start of the Python shim in ``folder``, which tells whose it is."""
    for name in python_names(context.disk.listing(folder)):
        try:
            return context.disk.read_head(os.path.join(folder, name)).decode(
                "utf-8", "surrogateescape"
            )
        except OSError:
            continue
    return ""


def is_asdf_shims(folder: str, context: Context) -> bool:
    """mise lays out its folder as asdf does, but its shims are programs rather than scripts."""
    text = shim_text(folder, context)
    return text.startswith("#!") and "asdf" in text


def shims_lead(shims: Iterable[str], context: Context) -> bool:
    """Whether typing ``python`` or ``python3`` reaches one of these folders first."""
    real = real_folders(shims, context)
    if any(map(context.disk.is_folder, real)):
        names = ("python.exe", "python.bat", "python.cmd") if context.windows else ()
        for folder in context.path:
            if any(name in context.disk.listing(folder) for name in (*names, "python", "python3")):
                return context.disk.real(folder) in real
    return False


def behind_shim(program: str, folder: str, context: Context) -> str | None:
    """The interpreter or environment that ``program`` starts when it is run in ``folder``.

    That is the program itself, unless it is a shim. ``None`` if the shim would fail.
    """
    disk = context.disk
    passed = {disk.real(os.path.dirname(step)) for step in disk.link_chain(program)}
    for tool in locators_of(context):
        if tool.discovery.shims and not passed.isdisjoint(
            real_folders(tool.discovery.shims(context), context)
        ):
            preference = choice_of_shims(tool, folder, context)
            return preference.path if preference else None
    return program


def choice_of_shims(tool: Locator, folder: str, context: Context) -> Preference | None:
    """What this version manager's shims start in ``folder``."""
    for above in upwards(folder):
        if tool.choice.prefer and (preference := tool.choice.prefer(above, context)):
            return preference
    return tool.choice.default(context) if tool.choice.default else None


# Folders of versions


def installations_in(folder: str, context: Context) -> Iterator[str]:
    """Each version, with the environments of a plug-in or a conda that lie inside it."""
    for version in filter(context.disk.is_folder, context.disk.children(folder)):
        yield version
        yield from context.disk.children(os.path.join(version, "envs"))


def version_folder(layout: Layout) -> str:
    """The folder named for the version. A macOS framework build has its prefix deep inside."""
    return layout.prefix.partition("/Library/Frameworks/")[0] or layout.prefix


def installation_claim(tool: Tool, folder: str) -> Claim:
    """Claim an installation, which takes its name and version from its folder."""
    name = os.path.basename(folder)
    return Claim(tool.name, tool, name, version=pep440(name))


def newest_matching(wanted: str, folder: str, context: Context) -> str | None:
    """The version of this name, else the newest stable one that it is a prefix of.

    ``3.13`` never selects a free-threaded build, and ``3.13t`` selects nothing else.
    """
    if exact := installed(wanted, folder, context):
        return exact
    threaded = _FREE_THREADED.search(wanted) is not None
    stem = wanted[:-1] if threaded else wanted
    names = [
        name
        for name in context.disk.listing(folder)
        if (name.startswith((stem + ".", stem + "-")) if stem else name[0].isdigit())
        and (_FREE_THREADED.search(name) is not None) == threaded
        and not _UNSTABLE.search(name)
        and installed(name, folder, context)
    ]
    return os.path.join(folder, max(names, key=_numbers)) if names else None


def _numbers(name: str) -> tuple[list[int], str]:
    return [int(number) for number in re.findall(r"[0-9]+", name)], name


def installed(name: str, folder: str, context: Context) -> str | None:
    """The version of exactly this name. A project's file cannot lead out of ``folder``."""
    path = os.path.normpath(os.path.join(folder, name))
    inside = is_below(path, os.path.normpath(folder))
    return path if inside and context.disk.is_folder(path) else None


# Version files


def tool_versions(file: str, context: Context) -> list[str]:
    """The Pythons in a ``.tool-versions`` file, in order of preference."""
    for line in read_lines(file, context):
        tool, *versions = line.partition("#")[0].split()
        if tool == "python":
            return versions
    return []


def python_version_file(file: str, context: Context) -> list[str]:
    """The first word of each line, as pyenv reads ``.python-version``."""
    return [name for line in read_lines(file, context) for name in line.split()[0].split(":")]


def first_installed(
    tool: str,
    origin: str,
    versions: Sequence[str],
    locate: Callable[[str], str | None],
    context: Context,
) -> Preference:
    """Prefer the first of ``versions`` that ``locate`` finds. ``origin`` is what asks for them."""
    for version in filter(None, versions):
        if path := system_python(context) if version == "system" else locate(version):
            return Preference(f"{origin} selects {tool}'s {version}", path)
    wanted = " or ".join(versions)
    unsure = may_have_missed(context)
    fault = f"was not found among {tool}'s" if unsure else f"{tool} has not installed"
    return Preference(f"{origin} asks for {wanted}, which {fault}", None)


def system_python(context: Context) -> str | None:
    """What a version manager means by ``system``: the Python on ``PATH`` that is not a shim."""
    names = ("python.exe",) if context.windows else ("python", "python3")
    paths = (os.path.join(folder, name) for name in names for folder in context.path)
    return next((p for p in paths if context.disk.is_file(p) and not is_shim(p, context)), None)


# The search for a Python


def on_path(name: str, context: Context) -> str | None:
    """The program that a shell would start for this name."""
    for folder in context.path:
        path = os.path.join(folder, name + ".exe" if context.windows else name)
        if context.disk.is_file(path):
            return path
    return None


def python_on_path(context: Context) -> str | None:
    """The first ``python`` on PATH, or with none the first ``python3``."""
    return on_path("python", context) or on_path("python3", context)


def started_by(program: str, folder: str, context: Context) -> Environment | None:
    """The Python that a program, which may be a shim, starts in ``folder``. It has to work."""
    path = behind_shim(program, folder, context)
    record = identify(path, context, "known") if path else None
    return record if record and record.version and runs(record) else None


def pythons_on_offer(own: Iterable[str], folder: str, context: Context) -> list[Environment]:
    """The Pythons that Poetry and PDM choose from, newest first, as their library findpython does.

    They are on PATH, in a few installers' folders, or among the tool's ``own``. Of two alike, the
    longer path comes first.
    """
    found = [started_by(program, folder, context) for program in programs_on_path(context)]
    for prefix in (*_installations(context), *own):
        record = context.identify(prefix)
        if record and is_base(record) and record.version and runs(record):
            found.append(record)
    records = {record.id: record for record in found if record}
    return sorted(records.values(), key=_rank, reverse=True)


def _rank(record: Environment) -> tuple[tuple[int, ...], int]:
    return version_key(record.version), len(record.prefix or "")


def programs_on_path(context: Context) -> Iterator[str]:
    """The path of everything on ``PATH`` that is named like a Python, shims included."""
    for folder in context.path:
        for name in python_names(context.disk.listing(folder)):
            yield os.path.join(folder, name)


def _installations(context: Context) -> Iterator[str]:
    for tool in locators_of(context):
        if tool.manager in _INSTALLERS and tool.discovery.find and "base" in tool.discovery.styles:
            yield from tool.discovery.find(context)
