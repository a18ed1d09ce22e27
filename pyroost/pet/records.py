"""Our records, with the shape and the names in which PET reports its own. No I/O."""

import os
import sys
from collections.abc import Iterable

from msgspec import Struct

from pyroost.locators.model.record import Environment, Tool, is_broken, is_cached
from pyroost.locators.search.registry import LOCATORS

KINDS = (
    *("Conda", "Pixi", "Poetry", "Pipenv", "Hatch", "Pyenv", "PyenvVirtualEnv"),
    *("Uv", "UvWorkspace", "Venv", "VirtualEnv", "VirtualEnvWrapper"),
    *("GlobalPaths", "LinuxGlobal", "Homebrew", "MacCommandLineTools", "MacPythonOrg", "MacXCode"),
    *("WindowsRegistry", "WindowsStore", "WinPython"),
)
BY_OUR_KIND = {ours: pets for each in LOCATORS for ours, pets in each.kinds.items() if pets}
"""The extension drops a kind that it does not know, so any other must go by its shape."""
_BY_OUR_TOOL = {ours: pets for each in LOCATORS for ours, pets in each.pet_tools.items()}
VENV_KINDS = ("Venv", "Uv", "VirtualEnvWrapper")
ACTIVATED_BY_NAME = ("Conda", "PyenvVirtualEnv")
"""The extension shows these by their ``name`` alone, which it also passes to their tool."""
_LINUX_GLOBAL = ("/bin", "/usr/bin", "/usr/local/bin")
_WIDTHS = {
    **dict.fromkeys(("x86_64", "aarch64", "ppc64", "s390x", "riscv64", "loongarch64"), "x64"),
    **dict.fromkeys(("x86", "arm", "ppc"), "x86"),
}


class PetManager(Struct, frozen=True, gc=False):
    """A tool, as PET reports one."""

    executable: str
    version: str | None
    tool: str


class PetEnvironment(Struct, frozen=True, kw_only=True, rename="camel", gc=False):
    """An environment, as PET reports one."""

    display_name: str | None
    name: str | None
    executable: str | None
    kind: str
    version: str | None
    prefix: str | None
    manager: PetManager | None
    project: str | None
    arch: str | None
    symlinks: tuple[str, ...] | None
    error: str | None


def as_pet(record: Environment) -> PetEnvironment:
    executable = record.executable
    return PetEnvironment(
        display_name=record.display_name or None,
        name=record.name,
        executable=executable,
        kind=_kind(record),
        version=record.version,
        prefix=record.prefix,
        manager=as_manager(record.tool),
        project=record.project,
        arch=_WIDTHS.get(record.arch or ""),
        symlinks=tuple(sorted({executable, *record.aliases})) if executable else None,
        error=error_of(record),
    )


def kind_named(spelling: str) -> str:
    """The extension writes ``VirtualEnv``, and PET's command line ``virtual-env``."""
    for kind in KINDS:
        if kind.lower() == spelling.replace("-", "").lower():
            return kind
    raise ValueError(f"{spelling!r} is not a kind; choose from {', '.join(KINDS)}")


def error_of(record: Environment) -> str | None:
    """The extension shows one with an error as broken, and does not activate it in a terminal.

    That suits a moved one too: its Python runs, but its ``activate`` leads to where it was.
    """
    problem = record.problem
    if problem is None or (problem.code == "not-run" and not is_broken(record)):
        return None
    return problem.message


def listed(records: Iterable[Environment]) -> list[PetEnvironment]:
    """Each environment once, as its first record describes it."""
    unique: dict[str, Environment] = {}
    for record in filter(is_worth_reporting, records):
        unique.setdefault(identity(record), record)
    return list(map(as_pet, unique.values()))


def as_manager(tool: Tool | None) -> PetManager | None:
    if tool is None or tool.executable is None or tool.name not in _BY_OUR_TOOL:
        return None
    return PetManager(tool.executable, None, _BY_OUR_TOOL[tool.name])


def further_managers(known: Iterable[PetManager], tools: Iterable[Tool]) -> list[PetManager]:
    """Those of ``tools`` that no environment has named."""
    named = {manager.tool for manager in known}
    return [each for each in map(as_manager, tools) if each and each.tool not in named]


def identity(record: Environment) -> str:
    """What PET's clients tell environments apart by."""
    return record.executable or record.prefix or record.id


def is_complete(record: Environment) -> bool:
    """The extension asks to resolve any other record that has an executable."""
    return bool(record.executable and record.version and record.prefix)


def is_worth_reporting(record: Environment) -> bool:
    """Not what a tool keeps in its cache, which nobody should pick.

    Nor an interpreter that has just failed to answer, which would hold up that resolve as well.
    """
    if is_cached(record):
        return False
    return not record.problem or record.problem.code != "unresponsive" or is_complete(record)


def is_venv(record: Environment) -> bool:
    """Whether the extension's venv manager takes it."""
    return _kind(record) in VENV_KINDS


def _kind(record: Environment) -> str:
    if kind := BY_OUR_KIND.get(record.kind):
        would_look_healthy = kind in ACTIVATED_BY_NAME and record.executable and is_broken(record)
        return "Venv" if would_look_healthy else kind
    if record.base_executable:
        return "Venv"
    in_system = os.path.dirname(record.executable or "") in _LINUX_GLOBAL
    return "LinuxGlobal" if in_system and sys.platform == "linux" else "GlobalPaths"
