"""The stored rules that allow a folder to the shell hook, or deny it.

Each folder has a file of its own in the state folder, named by a digest of the folder's real path.
So two commands never edit one list. A denial belongs to the path, and a permission to the project
that was there when it was given.

A project's *identity* tells it from another that is later put at the same path. It is the time at
which its repository was made on this disk, or else its folder. Nothing that a repository contains
can set that, and no pull, change of branch or reboot alters it. An inode's number would not do,
since a folder that replaces another often gets the same one.
"""

import ctypes
import json
import os
import struct
import sys
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256

from msgspec import Struct

from pyroost.locators.disk.context import Context
from pyroost.locators.disk.places import state_folder, upwards

SCHEMA = 2
_SCHEMAS = (SCHEMA, 1)
"""Of two rules for one folder, the newer format's counts. The first format names no identity."""

_REPOSITORIES = (".git", ".hg", ".jj")
_WRITTEN_ONCE = ("description", "00changelog.i")  # by git and by Mercurial, as they make one
_AT_FDCWD = -100
_STATX_BTIME = 0x800
_STATX = struct.Struct("=I76xqI164x")  # stx_mask, and stx_btime's seconds and nanoseconds


class UnreadableRule(Exception):
    """A rule cannot be read. It might be a denial, so the hook must not act."""


class Standing(Struct, kw_only=True):
    """What the rules say of one folder, and what the shell should know of all the others."""

    stamp_file: str
    stamp: str
    ruled: list[str] = []
    folder: str = ""
    """Its real path. Empty if it is no folder."""
    has_venv: bool = False
    project: str = ""
    """The nearest folder that has a rule, if any, and ``allowed`` is that rule's verdict."""
    allowed: bool | None = None
    fault: str | None = None
    """Why the rules could not be read."""


def read_standing(context: Context, folder: str) -> Standing:
    """The errand behind each question of the hook's."""
    disk, state = context.disk, state_folder(context)
    # The stamp first, as it is written last.
    standing = Standing(stamp_file=stamp_file(state), stamp=_read_stamp(state, context))
    try:
        standing.ruled = ruled_folders(state, context)
        if os.path.isabs(folder) and disk.is_folder(folder):
            standing.folder = real = disk.real(folder)
            standing.has_venv = disk.own_kind(os.path.join(real, ".venv")) != "missing"
            standing.project, standing.allowed = nearest_rule(state, real, context) or ("", None)
    except (UnreadableRule, OSError) as error:
        standing.fault = str(error)
    if disk.blocked_paths:
        standing.fault = f"no answer from {min(disk.blocked_paths)}"
    return standing


def nearest_rule(state: str, folder: str, context: Context) -> tuple[str, bool | None] | None:
    """The rule that decides for the real path ``folder``, as ``rules_above`` gives it."""
    return next(rules_above(state, folder, context), None)


def rules_above(state: str, folder: str, context: Context) -> Iterator[tuple[str, bool | None]]:
    """Each folder with a rule, from the real ``folder`` upwards, and whether that allows.

    ``None`` stands for a permission that was given to another project at that path.
    """
    for above in upwards(folder):
        for schema in _SCHEMAS:
            if context.disk.own_kind(file := rule_file(state, above, schema)) != "missing":
                yield above, _verdict(file, above, schema, context)
                break


def ruled_folders(state: str, context: Context) -> list[str]:
    """Every folder that has a rule. A damaged one names none, and is reported where it applies."""
    folders = set()
    for file in _rule_files(state, context):
        with suppress(UnreadableRule):
            match _load(file, context):
                case {"folder": str(folder)} if _is_path(folder):
                    folders.add(folder)
    return sorted(folders)


def _read_stamp(state: str, context: Context) -> str:
    """The stamp's line, or nothing if it cannot be read."""
    try:
        return os.fsdecode(context.disk.read_head(stamp_file(state))).partition("\n")[0]
    except OSError:
        return ""


def rules_folder(state: str, schema: int = SCHEMA) -> str:
    return os.path.join(state, f"allowed-v{schema}")


def rule_file(state: str, folder: str, schema: int = SCHEMA) -> str:
    digest = sha256(os.fsencode(os.path.normcase(folder))).hexdigest()
    return os.path.join(rules_folder(state, schema), f"{digest[:32]}.json")


def rule_text(folder: str, allowed: bool, context: Context) -> str:
    """The contents of a rule's file. Raises ``OSError``."""
    rule = {"schema": SCHEMA, "folder": folder, "allowed": allowed}
    return json.dumps(rule | {"identity": identity_of(folder, context) if allowed else ""}) + "\n"


def stamp_file(state: str) -> str:
    """Its one line changes after any rule has, which a shell can see with no process."""
    return os.path.join(rules_folder(state), "stamp")


def _verdict(file: str, folder: str, schema: int, context: Context) -> bool | None:
    match _load(file, context):
        case {"schema": int(found), "folder": str(named), "allowed": bool(allowed), **rest} if (
            found == schema and os.path.normcase(named) == os.path.normcase(folder)
        ):
            if not allowed:
                return False
            if schema == 1:
                return None if _is_newer_than(folder, file, context) else True
            return True if rest.get("identity") == identity_of(folder, context) else None
    raise UnreadableRule(f"{file} is damaged: run `pyroost allow` or `deny` in {folder}")


def _is_path(text: str) -> bool:
    try:
        return b"\0" not in os.fsencode(text)
    except UnicodeEncodeError:
        return False


def _rule_files(state: str, context: Context) -> Iterator[str]:
    """Raises ``UnreadableRule`` if they cannot be listed, since a lookup would miss a denial."""
    disk = context.disk
    for schema in _SCHEMAS:
        folder = rules_folder(state, schema)
        try:
            names = () if disk.kind(folder) in ("missing", "file") else disk.read_listing(folder)
        except OSError as error:
            raise UnreadableRule(f"cannot read {folder}: {error.strerror}") from None
        if disk.is_forbidden(folder):  # by a folder above it, so that it looks missing
            raise UnreadableRule(f"cannot read {folder}: Permission denied")
        yield from (os.path.join(folder, name) for name in names if name.endswith(".json"))


def _load(file: str, context: Context) -> object:
    try:
        return json.loads(context.disk.read_bytes(file))
    except OSError as error:
        raise UnreadableRule(f"cannot read {file}: {error.strerror}") from None
    except (ValueError, RecursionError):
        return None


# A project's identity


def identity_of(folder: str, context: Context) -> str:
    """The identity of the project at the real path ``folder``. Raises ``OSError``."""
    path = _repository_of(folder, context) or folder
    inode, born = _status(path, context).st_ino, context.disk.call(_birth, path)
    # Windows gives a new file the birth time of one that had its name a moment ago.
    if born and sys.platform != "win32":
        return f"born {born}"
    return f"inode {inode}, born {born or _first_write(path, context)}"


def _is_newer_than(folder: str, file: str, context: Context) -> bool:
    """Whether the project came after a rule that names no identity."""
    path = _repository_of(folder, context) or folder
    _status(path, context)
    born = context.disk.call(_birth, path) or _first_write(path, context)
    return born > _status(file, context).st_mtime_ns


def _repository_of(folder: str, context: Context) -> str | None:
    """A change of branch may make a folder anew, but never the repository around it.

    One that holds the whole home folder says nothing about a project.
    """
    home = context.disk.real(context.home)
    while folder not in (home, os.path.dirname(folder)):
        for name in _REPOSITORIES:
            if context.disk.kind(path := os.path.join(folder, name)) != "missing":
                return path
        folder = os.path.dirname(folder)
    return None


def _status(path: str, context: Context) -> os.stat_result:
    """It also puts the path in the fingerprint, so it comes before asking for a birth time."""
    if status := context.disk.status(path):
        return status
    raise OSError(f"cannot read {path}")


def _birth(path: str) -> int:
    """In nanoseconds, or 0 if the file system does not record it."""
    if sys.platform == "linux":
        statx = getattr(ctypes.CDLL(None), "statx", None)
        result = ctypes.create_string_buffer(_STATX.size)
        if statx is None or statx(_AT_FDCWD, os.fsencode(path), 0, _STATX_BTIME, result):
            return 0
        mask, seconds, nanoseconds = _STATX.unpack(result.raw)
        return int(seconds * 10**9 + nanoseconds) if mask & _STATX_BTIME else 0
    else:
        status = os.stat(path)
        return max(int(getattr(status, "st_birthtime", status.st_ctime) * 10**9), 0)


def _first_write(repository: str, context: Context) -> int:
    """Stands in for a birth time. It is 0 for a folder that is not a repository."""
    if os.path.basename(repository) in _REPOSITORIES:
        for name in _WRITTEN_ONCE:
            if status := context.disk.status(os.path.join(repository, name)):
                return status.st_mtime_ns
    return 0
