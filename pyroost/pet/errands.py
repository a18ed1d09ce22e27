"""What the drop-in needs to know from the disk. Each of these runs in a worker, and only reads."""

import os
import re

from msgspec import Struct

from pyroost.locators.disk.context import Context
from pyroost.locators.disk.globs import matches
from pyroost.locators.disk.places import find_tool
from pyroost.locators.layouts import probe
from pyroost.locators.layouts.identify import identify
from pyroost.locators.layouts.launchers import is_script
from pyroost.locators.layouts.probe import supplied_by_workspace
from pyroost.locators.model.plan import Plan, Remove
from pyroost.locators.model.record import Environment, Tool, is_within
from pyroost.locators.tools.conda import conda_settings
from pyroost.pet.presenting import Spellings, read_spellings, scripts_on_path

_PROBE_FILE = re.compile(r"[0-9a-f]{32}\.json(\.\d+\.tmp|\.tmp-[0-9a-f]+)?")


class CondaInfo(Struct, frozen=True, kw_only=True, rename="camel"):
    """The answer to PET's ``condaInfo``, which the extension uses to diagnose a missing conda."""

    can_spawn_conda: bool
    conda_rcs: tuple[str, ...]
    env_dirs: tuple[str, ...]
    environments_txt: str
    environments_txt_exists: bool
    user_provided_env_found: bool | None
    environments_from_txt: tuple[str, ...]


class Presentation(Struct, frozen=True):
    """What a search needs besides the environments. One errand reads it all, as each has a cost."""

    spellings: Spellings = Spellings()
    tools: list[Tool] = []
    scripts: frozenset[str] = frozenset()
    """Those on PATH that may be wrappers; or the path that was asked about, if it is a script."""
    other_conda_roots: tuple[str, ...] = ()


def identify_paths(context: Context, patterns: tuple[str, ...]) -> list[Environment]:
    """The interpreters and installations that these name. The walk sees only environments."""
    paths = (path for pattern in patterns for path in matches(pattern, context))
    records = (identify(path, context, "known") for path in paths)
    return [record for record in records if record]


def are_all_files(context: Context, paths: tuple[str, ...]) -> bool:
    return all(map(context.disk.is_file, paths))


def is_supplied(context: Context, path: str) -> bool:
    """Whether a workspace may have put this interpreter in our way."""
    return supplied_by_workspace(path, context)


def read_presentation(context: Context, asked: str | None, with_tools: bool) -> Presentation:
    """Read what decides how records are spelled. ``asked`` is as for ``read_spellings``."""
    spellings = read_spellings(context, asked)
    settled = not context.disk.blocked_paths
    tools = _installed_tools(context) if with_tools else []
    other_roots = other_conda_roots(context) if with_tools else ()
    if asked:
        scripts = frozenset([asked] if is_script(asked, context) else [])
    else:
        scripts = scripts_on_path(context) if with_tools else frozenset()
    # No environment is announced before this, so a dead entry on PATH is not waited out.
    if settled:
        context.disk.wait_no_longer()
    return Presentation(spellings, tools, scripts, other_roots)


def _installed_tools(context: Context) -> list[Tool]:
    """The extension lists nothing for these unless it knows their program."""
    pyenv_root = context.variable_path("PYENV_ROOT") or context.in_home(".pyenv")
    return [
        _conda(context),
        find_tool("pipenv", context),
        find_tool("poetry", context),
        find_tool("pyenv", context, os.path.join(pyenv_root, "bin")),
    ]


def other_conda_roots(context: Context) -> tuple[str, ...]:
    """The installations of conda or mamba besides the one whose ``conda`` the editor runs."""
    program, roots = _conda(context).executable, conda_settings(context).roots
    others = [root for root in roots if not is_within(context.disk.real(program or root), root)]
    return tuple(others) if len(others) < len(roots) else ()  # or we cannot tell whose it is


def conda_info(context: Context) -> CondaInfo:
    known, disk = conda_settings(context), context.disk
    program = _conda(context).executable
    status = disk.status(program) if program else None
    found = None
    if provided := context.executables.get("conda"):
        found = disk.is_file(provided) and any(
            is_within(disk.real(provided), root) for root in known.roots
        )
    return CondaInfo(
        can_spawn_conda=status is not None and bool(status.st_mode & 0o111),
        conda_rcs=known.rc_files,
        env_dirs=known.env_dirs,
        environments_txt=known.environments_txt,
        environments_txt_exists=known.environments_txt_exists,
        user_provided_env_found=found,
        environments_from_txt=known.registered,
    )


def plan_clearing(context: Context) -> Plan | None:
    """Plan to delete the cached probes, if there are any.

    It names each file, since the client chose the cache folder and may keep anything else in it.
    """
    if not context.cache_dir:
        return None
    disk, steps = context.disk, []
    cache = disk.real(context.cache_dir)
    for folder in (
        os.path.join(cache, name) for name in (probe.ANSWERS_FOLDER, probe.TIMEOUTS_FOLDER)
    ):
        if disk.own_kind(folder) == "folder":
            names = sorted(filter(_PROBE_FILE.fullmatch, disk.listing(folder)))
            steps += [Remove(os.path.join(folder, name)) for name in names]
    return Plan(action="use", prefix=cache, steps=tuple(steps)) if steps else None


def _conda(context: Context) -> Tool:
    programs = "Scripts" if context.windows else "bin"
    folders = (os.path.join(root, programs) for root in conda_settings(context).roots)
    return find_tool("conda", context, *folders)
