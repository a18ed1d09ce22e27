"""The folders that the user has allowed or denied to the hook.

Each has a file of its own in the state folder, named by a digest of the folder's real path. So
two commands never edit one list. A denial belongs to the path, and a permission to the project
that was there when it was given.

This reads the disk directly, so it is for a worker, or for the process that answers the hook.
"""

import json
import os
import sys
from collections.abc import Iterator
from hashlib import sha256

from pyroost.locators.model.state import state_folder_in
from pyroost.tasks.hook.identity import identity_of, is_newer_than

SCHEMA = 2
_SCHEMAS = (SCHEMA, 1)
"""Of two rules for one folder, the newer format's counts. The first format names no identity."""
_MAX_SIZE = 1 << 16


class UnreadableRule(Exception):
    """It might be a denial, so the hook must not act."""


def rules_folder(state: str, schema: int = SCHEMA) -> str:
    return os.path.join(state, f"allowed-v{schema}")


def rule_file(state: str, folder: str, schema: int = SCHEMA) -> str:
    digest = sha256(os.fsencode(os.path.normcase(folder))).hexdigest()
    return os.path.join(rules_folder(state, schema), f"{digest[:32]}.json")


def rule_text(folder: str, allowed: bool) -> str:
    rule = {"schema": SCHEMA, "folder": folder, "allowed": allowed}
    return json.dumps(rule | {"identity": identity_of(folder) if allowed else ""}) + "\n"


def stamp_file(state: str) -> str:
    """Its one line changes after any rule has, which a shell can see with no process."""
    return os.path.join(rules_folder(state), "stamp")


def read_stamp(state: str) -> str:
    try:
        with open(stamp_file(state), "rb") as stream:
            return os.fsdecode(stream.readline(_MAX_SIZE)).removesuffix("\n")
    except OSError:
        return ""


def own_state_folder() -> str:
    def path_in(name: str) -> str | None:
        path = os.path.expanduser(os.environ.get(name, ""))
        return path if os.path.isabs(path) else None

    return state_folder_in(os.path.expanduser("~"), sys.platform, path_in)


def nearest_rule(state: str, folder: str) -> tuple[str, bool | None] | None:
    return next(rules_above(state, folder), None)


def rules_above(state: str, folder: str) -> Iterator[tuple[str, bool | None]]:
    """Each folder with a rule, from the real ``folder`` upwards, and whether that allows.

    ``None`` stands for a permission that was given to another project at that path.
    """
    name = "."
    while name:
        for schema in _SCHEMAS:
            if os.path.lexists(file := rule_file(state, folder, schema)):
                yield folder, _verdict(file, folder, schema)
                break
        folder, name = os.path.split(folder)


def _verdict(file: str, folder: str, schema: int) -> bool | None:
    match _load(file):
        case {"schema": int(found), "folder": str(named), "allowed": bool(allowed), **rest} if (
            found == schema and os.path.normcase(named) == os.path.normcase(folder)
        ):
            if not allowed:
                return False
            if schema == 1:
                return None if is_newer_than(folder, os.stat(file).st_mtime_ns) else True
            return True if rest.get("identity") == identity_of(folder) else None
    raise UnreadableRule(f"{file} is damaged: run `pyroost allow` or `deny` in {folder}")


def ruled_folders(state: str) -> list[str]:
    """Every folder that has a rule. A damaged one names none, and is reported where it applies."""
    folders = set()
    for file in _rule_files(state):
        try:
            match _load(file):
                case {"folder": str(folder)} if _is_path(folder):
                    folders.add(folder)
        except UnreadableRule:
            continue
    return sorted(folders)


def _is_path(text: str) -> bool:
    try:
        return b"\0" not in os.fsencode(text)
    except UnicodeEncodeError:
        return False


def _rule_files(state: str) -> Iterator[str]:
    """Raises ``UnreadableRule`` if they cannot be listed, since a lookup would miss a denial."""
    for schema in _SCHEMAS:
        folder = rules_folder(state, schema)
        try:
            names = os.listdir(folder)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError as error:
            raise UnreadableRule(f"cannot read {folder}: {error.strerror}") from None
        yield from (os.path.join(folder, name) for name in names if name.endswith(".json"))


def _load(file: str) -> object:
    try:
        with open(file, "rb") as stream:
            return json.loads(stream.read(_MAX_SIZE))
    except OSError as error:
        raise UnreadableRule(f"cannot read {file}: {error.strerror}") from None
    except (ValueError, RecursionError):
        return None
