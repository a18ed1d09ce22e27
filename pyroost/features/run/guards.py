"""Keep what ``run`` starts from reaching another Python's programs through PATH.

A folder such as ``~/.local/bin``, pyenv's shims or conda's base mixes those with programs that are
needed, so it cannot be left off PATH. It gets a *guard* in front of it instead: a folder in the
cache, with a script that refuses for each foreign program. A guard is filled again only when its
folder or one of those programs has changed, so most runs read no program.

Other Pythons stay reachable, since tox and its like look for them to make environments.
"""

from __future__ import annotations

import hashlib
import math
import os
import re
import shlex
import time
from collections.abc import Callable
from functools import cache, partial
from itertools import filterfalse
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from pyroost.actors.reports import PyroostError
from pyroost.features.run.activation import PIP_LAUNCHERS, Activation
from pyroost.features.run.programs import PYTHON_NAME, Program, find_program, is_foreign, python_of
from pyroost.features.text import first_few, literal
from pyroost.locators.disk.context import Context
from pyroost.locators.layouts.interpreters import prefix_of
from pyroost.locators.model.notices import as_warnings
from pyroost.locators.model.record import Environment, is_base, is_within
from pyroost.supervision.deadlines import Deadline

if TYPE_CHECKING:
    from pyroost.actors.caller import Caller

GUARDS = "guards-v1"
"""A change to what counts as foreign needs a new number, since guards are kept."""
_STAMP = ".stamp"
"""In a guard: a digest of the state of its folder, and of the programs that it stops."""
_INSTALLING_TIME = 2 * 10**9
"""In nanoseconds. A new program's folder changes first, and only then is it written."""
_MAX_IDLE_ROUNDS = 3
"""On a busy machine, a worker may be stopped before it has written anything."""
# WSL has thousands of Windows's libraries and programs on PATH. A .tmp- file is being written.
_NEVER_GUARDED = re.compile(rf"{PYTHON_NAME}|\..*|.*\.(dll|exe|tmp-\w+)", re.IGNORECASE)


class Prepared(Struct, frozen=True):
    """What a run needs, beside its activation."""

    program: Program | None
    """``None`` if none had to be found."""
    search_path: str
    unguarded: dict[str, str]
    """By folder of PATH, its guard, if that is not yet as it should be."""
    pending: int = 0
    """How many files are still to be written."""


async def prepare(
    caller: Caller, name: str | None, activation: Activation, cwd: str | None, deadline: Deadline
) -> tuple[Program | None, Activation]:
    """Find the program, and put the guards on the activation's PATH. Only new warnings are kept.

    A guard is filled like any cache, after its errand's commit. The next errand sees if it was.
    Raises ``PyroostError`` if the cache cannot hold one.
    """
    pending, idle_rounds = math.inf, 0
    while idle_rounds < _MAX_IDLE_ROUNDS:
        outcome = await caller.read(read_path, name, activation, cwd, deadline=deadline)
        if not (unguarded := outcome.value.unguarded):
            variables = activation.variables | {"PATH": outcome.value.search_path}
            guarded = replace(
                activation, variables=variables, warnings=as_warnings(outcome.notices)
            )
            return outcome.value.program, guarded
        idle_rounds += outcome.value.pending >= pending
        pending = outcome.value.pending
    raise PyroostError(
        f"cannot keep programs in {os.path.dirname(min(unguarded.values()))}, so nothing would "
        f"stop the command from starting another Python's in {first_few(list(unguarded), 3)}; "
        "set PYROOST_CACHE_DIR to a folder of your own"
    )


def read_path(
    context: Context, name: str | None, activation: Activation, cwd: str | None
) -> Prepared:
    """The errand. It waits neither for the cache nor for a folder of PATH, if one is blocked."""
    disk, record = context.disk, activation.environment
    has_guards = context.cache_dir and not context.windows
    root = os.path.join(context.cache_dir or "", GUARDS) if has_guards else None
    # An outer run's guards were for another environment.
    folders = (activation.variables["PATH"] or "").split(os.pathsep)
    folders = [folder for folder in folders if os.path.dirname(folder) != root]
    search_path = os.pathsep.join(folders)
    activation = replace(activation, variables=activation.variables | {"PATH": search_path})
    program = None if name is None else find_program(context, name, activation, cwd)
    if not root:
        return Prepared(program, search_path, {})
    # The system's Pythons share one folder, so what lies there may be another's.
    own = (PIP_LAUNCHERS,) if record.kind == "system" else activation.folders
    # Environments share their guards, which let a script through if its own is the active one.
    owner = record if is_base(record) else Environment()
    entries, unguarded = [], {}
    places = {entry: _place_of(entry, cwd) for entry in folders}
    for entry in folders:
        if (folder := places[entry]) and folder not in own and disk.kind(folder) != "missing":
            real = disk.real(folder)  # /bin and /usr/bin are often one, and so share a guard
            key = os.fsencode(f"{real}\0{owner.executable or ''}")
            guard = os.path.join(root, hashlib.sha256(key).hexdigest()[:16])
            if not _is_up_to_date(guard, real, owner, context):
                unguarded[folder] = guard
            elif _scripts_in(guard, context):
                entries.append(guard)
        entries.append(entry)
    optional = [disk.real(each) for each in (root, *filter(None, places.values()))]
    if all(any(_are_nested(each, place) for each in optional) for place in disk.blocked_paths):
        disk.wait_no_longer()
    return Prepared(program, os.pathsep.join(entries), unguarded, len(disk.notes.pending_writes))


def _place_of(entry: str, cwd: str | None) -> str | None:
    """The folder that an entry of PATH names as the command starts, if it is to be guarded.

    The current folder is, only if it is named as Pythons name theirs: any other may be huge.
    """
    if os.path.isabs(entry):
        return entry
    is_here = os.path.normpath(entry) == os.curdir
    if cwd is None or (is_here and os.path.basename(cwd) not in ("bin", "shims")):
        return None
    return cwd if is_here else os.path.join(cwd, entry)


def _are_nested(one: str, other: str) -> bool:
    return is_within(one, other) or is_within(other, one)


def _is_up_to_date(guard: str, folder: str, owner: Environment, context: Context) -> bool:
    """Whether the guard stops each foreign program. If not, it is to be changed after the commit.

    That is done in place, since earlier commands may still have it on PATH.
    """
    disk, stamp_file = context.disk, os.path.join(guard, _STAMP)
    scripts = _scripts_in(guard, context)
    # A program that is rewritten in place leaves its folder as it was.
    statuses = [disk.status(os.path.join(folder, name)) for name in ("", *sorted(scripts))]
    states = [each and (each.st_ino, each.st_ctime_ns) for each in statuses]
    stamp = hashlib.sha256(repr(states).encode()).hexdigest()
    if statuses[0] is None or disk.text(stamp_file) == stamp:
        return True

    disk.never_reuse()
    is_sure = all(abs(time.time_ns() - each[1]) > _INSTALLING_TIME for each in states if each)
    wanted: dict[str, str] = {}
    for name in filterfalse(_NEVER_GUARDED.fullmatch, disk.listing(folder)):
        path = os.path.join(folder, name)
        is_sure &= disk.kind(path) != "unknown"
        try:
            if disk.is_file(path) and (script := disk.call(_guard_for(owner), path)):
                wanted[name] = script
        except OSError:  # the Python that it names does not answer, and so it could not start
            is_sure = False
    held = {name: disk.text(os.path.join(guard, name)) for name in scripts}
    for name in wanted.keys() | held:
        if (script := wanted.get(name)) != held.get(name):
            contents = None if script is None else os.fsencode(script)
            disk.notes.write_after_commit(os.path.join(guard, name), contents, mode=0o700)
    if wanted == held and is_sure:
        disk.notes.write_after_commit(stamp_file, stamp.encode())
    return wanted == held


def _scripts_in(guard: str, context: Context) -> set[str]:
    """None counts if PATH cannot lead to it, as on a mount that allows no programs."""
    names = set(filterfalse(_NEVER_GUARDED.fullmatch, context.disk.listing(guard)))
    can_run = names and os.pathsep not in guard and os.access(f"{guard}/{min(names)}", os.X_OK)
    return names if can_run else set()


@cache
def _guard_for(owner: Environment) -> Callable[[str], str | None]:
    """The same function each time, as ``disk.call`` needs."""
    return partial(_script_for, owner)


def _script_for(owner: Environment, program: str) -> str | None:
    """What stands in for this program, if it is foreign."""
    if not (os.access(program, os.X_OK) and is_foreign(program, owner, "")):
        return None
    message = (
        f"pyroost: this environment has no {os.path.basename(program)}, and {program} belongs to "
        "another Python; add its package to the project and run `pyroost sync`, or install it as a "
        "tool, with pipx or uv; to run that one anyway, give its path"
    )
    lines = ["#!/bin/sh"]
    if os.path.isabs(python := python_of(program) or ""):
        active, its_own = '"${VIRTUAL_ENV:-$CONDA_PREFIX}"', shlex.quote(prefix_of(python))
        lines.append(f'[ {active} -ef {its_own} ] && exec {shlex.quote(program)} "$@"')
    lines += [f"printf '%s\\n' {shlex.quote(literal(message))} >&2", "exit 126", ""]
    return "\n".join(lines)
