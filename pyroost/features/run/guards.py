"""Keep what ``run`` starts from reaching another Python's programs through PATH.

A folder such as ``~/.local/bin``, pyenv's shims or conda's base mixes those with programs that are
needed, so it cannot be left off PATH. It gets a *guard* in front of it instead: a folder in the
cache, with a script that refuses for each foreign program. A guard is filled again only when its
folder has changed, so a run looks at PATH's folders, and not at their programs.

Other Pythons stay reachable, since tox and its like look for them to make environments.
"""

from __future__ import annotations

import hashlib
import os
import re
import shlex
import time
from typing import TYPE_CHECKING

from msgspec import Struct

from pyroost.features.run.activation import PIP_LAUNCHERS, Activation
from pyroost.features.run.programs import PYTHON_NAME, Program, find_program, is_foreign
from pyroost.features.text import first_few, literal
from pyroost.locators.disk.context import Context
from pyroost.locators.model.notices import as_warnings
from pyroost.locators.model.record import Environment, is_base, is_within
from pyroost.supervision.deadlines import Deadline

if TYPE_CHECKING:
    from pyroost.actors.caller import Caller

GUARDS = "guards-v1"
"""A change to what counts as foreign needs a new number, since guards are kept."""
_STAMP = ".stamp"
"""In a guard: the state of the folder for which it was filled, and a count."""
_MAX_ROUNDS = 5
_CLOCK_TICK = 2 * 10**9
"""In nanoseconds. Two changes to a folder within this time may leave the same date."""
# The libraries and programs are Windows's, of which WSL has thousands on PATH.
_NEVER_GUARDED = re.compile(rf"{PYTHON_NAME}|\..*|.*\.(dll|exe)", re.IGNORECASE)


class Prepared(Struct, frozen=True):
    """What a run needs, beside its activation."""

    program: Program | None
    """``None`` if none had to be found."""
    search_path: str
    unguarded: dict[str, str]
    """By folder of PATH, its guard, if that is not yet as it should be."""


async def prepare(
    caller: Caller, name: str | None, activation: Activation, cwd: str | None, deadline: Deadline
) -> tuple[Prepared, list[str]]:
    """Find the program and the PATH to give it. Also returns the warnings.

    A guard is filled like any cache, after its errand's commit. The next errand sees if it was.
    """
    for _ in range(_MAX_ROUNDS):
        outcome = await caller.read(read_path, name, activation, cwd, deadline=deadline)
        unguarded, places = outcome.value.unguarded, outcome.blocked_on
        if all(any(is_within(guard, place) for place in places) for guard in unguarded.values()):
            break
    warnings = list(as_warnings(outcome.notices))
    if unguarded:
        warnings.append(
            f"cannot use {os.path.dirname(min(unguarded.values()))}, so the command may start "
            f"another Python's programs in {first_few(list(unguarded), 3)}; "
            "set PYROOST_CACHE_DIR to a folder of your own"
        )
    return outcome.value, warnings


def read_path(
    context: Context, name: str | None, activation: Activation, cwd: str | None
) -> Prepared:
    """The errand. It waits neither for the cache nor for a folder of PATH, if one is blocked."""
    program = None if name is None else find_program(context, name, activation, cwd)
    search_path, record = activation.variables["PATH"] or "", activation.environment
    if context.windows or not context.cache_dir:
        return Prepared(program, search_path, {})
    root = os.path.join(context.cache_dir, GUARDS)
    # The system's Pythons share one folder, so what lies there may be another's.
    own = (PIP_LAUNCHERS,) if record.kind == "system" else activation.folders
    # Only an installation has programs outside its folder, so all others can share their guards.
    owner = record if is_base(record) else Environment()
    entries, unguarded = [], {}
    for folder in search_path.split(os.pathsep):
        if os.path.dirname(folder) == root:  # an outer run's
            continue
        if os.path.isabs(folder) and folder not in own and context.disk.kind(folder) != "missing":
            key = os.fsencode(f"{context.disk.real(folder)}\0{owner.executable or ''}")
            guard = os.path.join(root, hashlib.sha256(key).hexdigest()[:16])
            if not _is_up_to_date(guard, folder, owner, context):
                unguarded[folder] = guard
            elif _scripts_in(guard, context):
                entries.append(guard)
        entries.append(folder)
    places = context.disk.blocked_paths
    optional = [context.disk.real(each) for each in (root, *entries)]
    if all(any(is_within(each, place) for each in optional) for place in places):
        context.disk.wait_no_longer()
    return Prepared(program, os.pathsep.join(entries), unguarded)


def _is_up_to_date(guard: str, folder: str, owner: Environment, context: Context) -> bool:
    """Whether the guard stops each foreign program. If not, it is to be changed after the commit.

    That is done in place, since earlier commands may still have it on PATH.
    """
    disk, stamp_file = context.disk, os.path.join(guard, _STAMP)
    status, scripts = disk.status(folder), _scripts_in(guard, context)
    state = f"{status.st_ino} {status.st_ctime_ns}" if status else None
    if status is None or disk.text(stamp_file) == f"{state} {len(scripts)}":
        return True

    disk.never_reuse()
    is_settled = abs(time.time_ns() - status.st_ctime_ns) > _CLOCK_TICK
    paths = {n: os.path.join(folder, n) for n in disk.listing(folder)}
    paths = {name: path for name, path in paths.items() if not _NEVER_GUARDED.fullmatch(name)}
    foreign = {
        name
        for name, path in paths.items()
        if disk.is_file(path) and os.access(path, os.X_OK) and is_foreign(path, owner, "")
    }
    write = disk.notes.write_after_commit
    for name in foreign ^ scripts:
        contents = os.fsencode(_refusal(paths[name])) if name in foreign else None
        write(os.path.join(guard, name), contents)
    if foreign == scripts and is_settled and "unknown" not in map(disk.kind, paths.values()):
        write(stamp_file, f"{state} {len(foreign)}".encode())
    return foreign == scripts


def _scripts_in(guard: str, context: Context) -> set[str]:
    """None counts if PATH cannot lead to it, as on a mount that allows no programs."""
    names = {name for name in context.disk.listing(guard) if not name.startswith(".")}
    can_run = names and os.pathsep not in guard and os.access(f"{guard}/{min(names)}", os.X_OK)
    return names if can_run else set()


def _refusal(program: str) -> str:
    message = (
        f"pyroost: this environment has no {os.path.basename(program)}, and {program} belongs to "
        "another Python; add its package to the project and run `pyroost sync`, or install it as a "
        "tool, with pipx or uv; to run that one anyway, give its path"
    )
    return f"#!/bin/sh\nprintf '%s\\n' {shlex.quote(literal(message))} >&2\nexit 126\n"
