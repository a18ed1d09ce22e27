"""The command that mends a finding, with the tool that owns the environment. It is only shown."""

import os
import re

from pyroost.features.packages import python_versions
from pyroost.features.text import shell_word
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.places import find_tool
from pyroost.locators.layouts.locator import locator_of
from pyroost.locators.model.record import Environment, Package, is_base, is_cached, normalised
from pyroost.locators.packages.files import text_of
from pyroost.locators.packages.installed import read_packages
from pyroost.locators.packages.site_folders import library_folder
from pyroost.locators.tools.uv.settings import uv_tool

_ADDING = {"uv": "add", "poetry": "add", "pdm": "add", "pipenv": "install", "pixi": "add"}
"""For each kind whose tool would undo a plain install, its command that changes the lock too."""
_NAME = re.compile(r"[a-z0-9][a-z0-9._-]*")


def removal(record: Environment) -> str | None:
    """The one remedy that starts nothing in the environment. An installation has none."""
    return None if is_base(record) or not record.prefix else _line("pyroost", "rm", record.prefix)


def upgrade(record: Environment, package: Package, version: str, context: Context) -> str | None:
    """The command that installs this version of a package, if one can be trusted to."""
    if not _NAME.fullmatch(package.name):
        return None
    if package.inherited and record.base_executable:
        return None  # it is another environment's to mend
    program = (record.tool.executable or record.tool.name) if record.tool else None
    # A channel need not have every release.
    wanted = f"{package.name}{'>=' if package.source == 'conda' else '=='}{version}"
    if program and record.project and _is_locked(record, package, context):
        command = [program, _ADDING[record.kind], wanted]
        if record.kind == "pixi" and package.source == "python":
            command.insert(2, "--pypi")
        return f"cd {shell_word(record.project)} && {_line(*command)}"
    if package.source == "conda":
        return _by_conda(record, program, wanted, context)
    if program and record.kind == "uv-tool" and normalised(record.name or "") == package.name:
        return _line(program, "tool", "install", wanted)
    # `pipx install --force` fails if a package has been injected.
    if program and record.kind == "pipx" and record.name and record.name != "shared":
        return _line(program, "runpip", record.name, "install", wanted)
    return _by_pip(record, package, wanted, context)


def _is_locked(record: Environment, package: Package, context: Context) -> bool:
    """Whether the project's lock file has the package, and its tool would act on this record."""
    choice, project = locator_of(record.kind, context).choice, str(record.project)
    if not (record.kind in _ADDING and choice.lock_file and choice.prefer):
        return False
    lock = text_of(os.path.join(project, choice.lock_file), context)
    name = "[-_.]".join(map(re.escape, package.name.split("-")))
    entry = rf'^name = "{name}"|^ +"{name}": \{{|name: {name}\s|/{name}-[^-/\s]+-[^-/\s]+\s*$'
    if not re.search(entry, lock, re.MULTILINE | re.IGNORECASE):
        return False
    preference = choice.prefer(project, context)
    chosen = context.identify(preference.path) if preference and preference.path else None
    return chosen is not None and chosen.id == record.id


def _by_conda(
    record: Environment, program: str | None, wanted: str, context: Context
) -> str | None:
    if is_cached(record):
        return removal(record)
    if record.kind == "pixi":
        if record.project or not record.name:
            return None
        return _line(program or "pixi", "global", "add", "--environment", record.name, wanted)
    program = program if record.kind == "conda" else find_tool("conda", context).executable
    return _line(program or "conda", "install", "--prefix", str(record.prefix), wanted)


def _by_pip(record: Environment, package: Package, wanted: str, context: Context) -> str | None:
    python, library = record.executable, library_folder(record)
    if python is None:
        return None
    marker = os.path.join(library or "", "EXTERNALLY-MANAGED")
    if library and not record.base_executable and context.disk.is_file(marker):
        return None  # PEP 668: only what installed this Python may change it
    by_pip = _line(python, "-m", "pip", "install", *["--user"] * package.inherited, wanted)
    if any(map(python_versions, read_packages(record, context, names=("pip",)).packages)):
        return by_pip
    if (uv := uv_tool(context).executable) and not package.inherited:
        return _line(uv, "pip", "install", "--python", python, wanted)
    return f"{_line(python, '-m', 'ensurepip')} && {by_pip}"


def _line(*words: str) -> str:
    return " ".join(map(shell_word, words))
