"""asdf: installations in ``<data>/installs/python/<version>``, chosen by ``.tool-versions``.

A version must match exactly. ``ASDF_PYTHON_VERSION`` beats every file, and the one at home is
the default. ``.python-version`` counts only with ``legacy_version_file = yes`` in ``.asdfrc``.
"""

import os
from collections.abc import Iterator

from pyroost.locators.common.related_files import removing_version
from pyroost.locators.common.version_managers import (
    first_installed,
    installation_claim,
    installations_in,
    installed,
    is_asdf_shims,
    python_version_file,
    shim_folders_on_path,
    shims_lead,
    tool_versions,
    version_folder,
)
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.formats import read_lines
from pyroost.locators.disk.places import find_tool, real_folders
from pyroost.locators.layouts.locator import (
    ChoiceRules,
    Claim,
    Discovery,
    Layout,
    Locator,
    Preference,
    ProjectRules,
    Upkeep,
)

_FILE_NAME_VARIABLES = ("ASDF_TOOL_VERSIONS_FILENAME", "ASDF_DEFAULT_TOOL_VERSIONS_FILENAME")


def _roots(context: Context) -> list[str]:
    on_path = [each for each in shim_folders_on_path(context) if is_asdf_shims(each, context)]
    roots = [
        context.variable_path("ASDF_DATA_DIR"),
        *(os.path.dirname(context.disk.real(folder)) for folder in on_path),
        context.in_home(".asdf"),
        context.variable_path("ASDF_DIR"),
    ]
    return list(dict.fromkeys(filter(None, roots)))


def _version_folders(context: Context) -> list[str]:
    roots = context.cached(_roots)
    return [os.path.join(root, "installs", "python") for root in roots]


def find(context: Context) -> Iterator[str]:
    for folder in _version_folders(context):
        yield from installations_in(folder, context)


def shims(context: Context) -> list[str]:
    return [os.path.join(root, "shims") for root in context.cached(_roots)]


def claim(layout: Layout, context: Context) -> Claim | None:
    folder = version_folder(layout)
    if os.path.dirname(folder) not in real_folders(_version_folders(context), context):
        return None
    programs = (os.path.join(root, "bin") for root in _roots(context))
    return installation_claim(find_tool("asdf", context, *programs), folder)


def _reads_legacy_files(context: Context) -> bool:
    file = context.variable_path("ASDF_CONFIG_FILE") or context.in_home(".asdfrc")
    settings = ("".join(line.partition("#")[0].split()) for line in read_lines(file, context))
    return "legacy_version_file=yes" in settings


def _request(folder: str, context: Context) -> tuple[str, list[str]]:
    name = next(filter(None, map(context.variable, _FILE_NAME_VARIABLES)), ".tool-versions")
    versions = tool_versions(os.path.join(folder, name), context)
    if not versions and _reads_legacy_files(context):
        name = ".python-version"
        versions = python_version_file(os.path.join(folder, name), context)
    return name, versions


def _choose(origin: str, versions: list[str], folder: str, context: Context) -> Preference | None:
    installs = next(filter(context.disk.is_folder, _version_folders(context)), None)
    if override := context.variable("ASDF_PYTHON_VERSION"):
        origin, versions = "ASDF_PYTHON_VERSION", override.split()
    if installs is None or not versions:
        return None

    def locate(version: str) -> str | None:
        if version.startswith("path:"):
            path = context.expand(version.removeprefix("path:"), folder)
            return path if path and context.disk.is_folder(path) else None
        return installed(version.replace("ref:", "ref-"), installs, context)

    return first_installed("asdf", origin, versions, locate, context)


def prefer(project: str, context: Context) -> Preference | None:
    origin, versions = _request(project, context)
    return _choose(origin, versions, project, context) if versions else None


def default(context: Context) -> Preference | None:
    if not shims_lead(shims(context), context):
        return None
    name, versions = _request(context.home, context)
    return _choose(context.in_home(name), versions, context.home, context)


LOCATOR = Locator(
    manager="asdf",
    kinds={"asdf": None},
    variables=(
        *("ASDF_DATA_DIR", "ASDF_DIR", "ASDF_CONFIG_FILE", "ASDF_PYTHON_VERSION"),
        *_FILE_NAME_VARIABLES,
    ),
    platforms=("linux", "darwin"),
    discovery=Discovery(find=find, styles=("base",), claim=claim, shims=shims),
    projects=ProjectRules(project_files=(".tool-versions",)),
    choice=ChoiceRules(prefer=prefer, default=default, role="version"),
    upkeep=Upkeep(plan_removal=removing_version),
)
