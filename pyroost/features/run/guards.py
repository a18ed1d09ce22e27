"""Keep what ``run`` starts from reaching another Python's programs through PATH.

A folder such as ``~/.local/bin``, pyenv's shims or conda's base mixes those with programs that are
needed, so it cannot be left off PATH. It gets a *guard* in front of it instead: a folder in the
cache, with a script that refuses for each foreign program. A guard is filled again only when its
folder has changed, so a run looks at PATH's folders, and not at their programs.

Other Pythons stay reachable, since tox and its like look for them to make environments.
"""

import errno
import hashlib
import os
import re
import shlex
import time
from contextlib import suppress

from pyroost.features.run.activation import PIP_LAUNCHERS, Activation
from pyroost.features.run.programs import PYTHON_NAME, Program, find_program, is_foreign
from pyroost.features.text import literal
from pyroost.locators.disk.calls import PathBlocked
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.syscalls import replace_file
from pyroost.locators.model.record import Environment, is_base, is_within

GUARDS = "guards-v1"
"""A change to what counts as foreign needs a new number, since guards are kept."""
_STAMP = ".stamp"
"""In a guard, and written last: the state of the folder for which it was filled, and a count."""
_CLOCK_TICK = 2 * 10**9
"""In nanoseconds. Two changes to a folder within this time may leave the same date."""
# The libraries and programs are Windows's, of which WSL has thousands on PATH.
_NEVER_GUARDED = re.compile(rf"{PYTHON_NAME}|\..*|.*\.(dll|exe)", re.IGNORECASE)


def prepare(
    context: Context, name: str | None, activation: Activation, cwd: str | None
) -> tuple[Program | None, str]:
    """The errand before a run: the program, if one has to be found, and the PATH to give it."""
    program = None if name is None else find_program(context, name, activation, cwd)
    return program, _guarded_path(context, activation)


def _guarded_path(context: Context, activation: Activation) -> str:
    """The activation's PATH, with a guard before each folder that needs one.

    It does not wait for a folder of PATH that is blocked, which keeps the guard that it had.
    """
    search_path, record = activation.variables["PATH"] or "", activation.environment
    if context.windows or not context.cache_dir:
        return search_path
    root = os.path.join(context.cache_dir, GUARDS)
    # The system's Pythons share one folder, so what lies there may be another's.
    own = (PIP_LAUNCHERS,) if record.kind == "system" else activation.folders
    # Only an installation has programs outside its folder, so all others can share their guards.
    owner = record if is_base(record) else Environment()
    entries = []
    for folder in search_path.split(os.pathsep):
        if os.path.dirname(folder) == root:  # an outer run's
            continue
        if os.path.isabs(folder) and folder not in own:
            key = os.fsencode(f"{context.disk.real(folder)}\0{owner.executable or ''}")
            guard = os.path.join(root, hashlib.sha256(key).hexdigest()[:16])
            if _update(guard, folder, owner, context):
                entries.append(guard)
        entries.append(folder)
    places = context.disk.blocked_paths
    if all(any(is_within(context.disk.real(e), place) for e in entries) for place in places):
        context.disk.wait_no_longer()
    return os.pathsep.join(entries)


def _update(guard: str, folder: str, owner: Environment, context: Context) -> bool:
    """Fill the guard again if the folder has changed, and return whether it holds any script."""
    disk, stamp_file = context.disk, os.path.join(guard, _STAMP)
    if disk.kind(folder) == "missing":
        return False
    status = disk.status(folder)
    state = f"{status.st_ino} {status.st_ctime_ns}" if status else None
    former, _, count = (disk.text(stamp_file) or "").rpartition(" ")
    if status is None or former == state:
        return count not in ("", "0")

    disk.never_reuse()
    is_settled = abs(time.time_ns() - status.st_ctime_ns) > _CLOCK_TICK
    names = [name for name in disk.listing(folder) if not _NEVER_GUARDED.fullmatch(name)]
    programs = filter(disk.is_file, (os.path.join(folder, name) for name in names))
    foreign = [
        each for each in programs if os.access(each, os.X_OK) and is_foreign(each, owner, "")
    ]
    is_whole = not any(disk.kind(os.path.join(folder, name)) == "unknown" for name in names)
    try:
        if disk.kind(stamp_file) == "unknown":
            raise PathBlocked(guard)
        _fill(guard, foreign)
        stamp = f"{state if is_settled and is_whole else 'unsure'} {len(foreign)}"
        replace_file(stamp_file, stamp.encode())
    except OSError as error:
        if foreign:
            disk.notes.notice(
                "setting-not-followed",
                f"cannot use {guard} ({error.strerror}), so the command may start another Python's "
                f"programs in {folder}; set PYROOST_CACHE_DIR to a folder of your own",
            )
        return False
    return bool(foreign)


def _fill(guard: str, programs: list[str]) -> None:
    """Change it in place, since earlier commands may still have it on PATH. Raises ``OSError``."""
    os.makedirs(guard, mode=0o700, exist_ok=True)
    by_name = {os.path.basename(each): each for each in programs}
    for name in os.listdir(guard):
        if name not in by_name and not name.startswith("."):
            with suppress(FileNotFoundError):
                os.unlink(os.path.join(guard, name))
    for name, program in by_name.items():
        script, temporary = (os.path.join(guard, n) for n in (name, f".{os.urandom(6).hex()}"))
        replace_file(script, os.fsencode(_refusal(program)), mode=0o700, temporary=temporary)
        if os.pathsep in guard or not os.access(script, os.X_OK):
            raise PermissionError(errno.EACCES, "PATH cannot lead to programs there")


def _refusal(program: str) -> str:
    message = (
        f"pyroost: this environment has no {os.path.basename(program)}, and {program} belongs to "
        "another Python; add its package to the project and run `pyroost sync`, or install it as a "
        "tool, with pipx or uv; to run that one anyway, give its path"
    )
    return f"#!/bin/sh\nprintf '%s\\n' {shlex.quote(literal(message))} >&2\nexit 126\n"
