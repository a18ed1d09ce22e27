"""The cache of scripts' environments, in the format that pyroost shares with VS Code.

This says where the cache is, how an entry is named, and whether one may be used. Listing, routing
and building all go by that verdict.

``broken`` needs proof, because it removes a record and lets a builder delete the entry.
Whatever could not be checked is ``uncertain``. The reader takes a denied permission for
absence, so each absence is confirmed here with a call of its own.
"""

import errno
import hashlib
import json
import os
import re
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Literal

from msgspec import Struct

from pyroost.locators.disk.calls import PathBlocked
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.places import roaming_app_data, user_cache, xdg_config
from pyroost.locators.disk.reader import decode_text
from pyroost.locators.disk.syscalls import Kind
from pyroost.locators.layouts.identify import identify
from pyroost.locators.layouts.interpreters import python_names
from pyroost.locators.layouts.pyvenv import CONFIG, former_prefix, parse_config
from pyroost.locators.model.record import Environment, normalised, runs
from pyroost.locators.model.versions import version_key

SIDECAR = ".meta.json"
LOCK_SUFFIX = ".lock"
SOURCES_NOTE = ".pyroost-sources-v1"
"""In a script's environment, the digest of the sources from which it was last filled."""

INDEX_VARIABLES = (
    *("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_PYPI_URL", "PIP_NO_INDEX", "PIP_FIND_LINKS"),
    *("UV_INDEX", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS"),
    *("UV_INDEX_STRATEGY", "UV_EXCLUDE_NEWER", "PIP_UPLOADED_PRIOR_TO"),
)
"""Those that say where an entry's packages come from."""
VARIABLES = (
    *("PYROOST_SCRIPTS", "PYROOST_SCRIPT_CACHE", "VSCODE_PORTABLE", "PIP_CONFIG_FILE"),
    *INDEX_VARIABLES,
)
ROOT_NAME = "script-envs-v1"

_IN_USER_DATA = os.path.join("User", "globalStorage", "ms-python.vscode-python-envs", ROOT_NAME)
_EDITIONS = ("Code", "Code - Insiders", "Code - OSS", "VSCodium")
_SERVERS = (".vscode-server", ".vscode-server-insiders")

MAX_SIDECAR_SIZE = 1 << 20

State = Literal["valid", "absent", "foreign", "broken", "locked", "uncertain"]

KEY = re.compile(r"[0-9a-f]{16}")

_NAME_AND_EXTRAS = re.compile(r"([A-Za-z0-9_.-]+)(?:\s*\[([^\]]*)\])?(.*)", re.DOTALL)
_QUOTED = re.compile(r"""("(?:\\.|[^"])*"?|'(?:\\.|[^'])*'?)""", re.DOTALL)


def scripts_enabled(context: Context) -> bool:
    return context.variable("PYROOST_SCRIPTS") != "0"


def own_root(context: Context) -> str:
    """The one cache in which pyroost creates, reuses and deletes."""
    cache = context.cache_dir or os.path.join(user_cache(context), "pyroost")
    return context.variable_path("PYROOST_SCRIPT_CACHE") or os.path.join(cache, ROOT_NAME)


def editor_roots(context: Context) -> list[str]:
    """The caches of each edition of VS Code. They need not exist."""
    if context.windows:
        parent = roaming_app_data(context)
    elif context.macos:
        parent = context.in_home("Library", "Application Support")
    else:
        parent = xdg_config(context)
    folders = [os.path.join(parent, edition) for edition in _EDITIONS]
    folders += [context.in_home(server, "data") for server in _SERVERS]
    if portable := context.variable_path("VSCODE_PORTABLE"):
        folders.append(os.path.join(portable, "user-data"))
    return [os.path.join(folder, _IN_USER_DATA) for folder in folders]


def launcher_of(prefix: str, context: Context) -> str:
    """An entry's interpreter."""
    parts = ("Scripts", "python.exe") if context.windows else ("bin", "python")
    return os.path.join(prefix, *parts)


def cache_key(interpreter: str, dependencies: Iterable[str], *, windows: bool = False) -> str:
    """An entry's name, exactly as VS Code's Python Environments computes it.

    ``interpreter`` is the real path of the base. This is a format, not a tidy canonical form:
    specifiers are not reordered, and some spaces survive. Any improvement would give another key,
    and the two could no longer share a cache.
    """
    path = interpreter.replace("\\", "/")
    listed = "\n  ".join(_sorted_set(map(normal_dependency, dependencies)))
    text = f"v1\ninterpreter={path.lower() if windows else path}\ndeps={listed}"
    return hashlib.sha256(text.encode("utf-8", "surrogateescape")).hexdigest()[:16]


def normal_dependency(dependency: str) -> str:
    """A requirement as it goes into the key."""
    match = _NAME_AND_EXTRAS.fullmatch(dependency.strip())
    if match is None:
        return dependency.strip()
    name, extras, rest = match[1], match[2] or "", match[3].strip()
    listed = ",".join(_sorted_set(normalised(extra.strip()) for extra in extras.split(",")))
    head = normalised(name) + (f"[{listed}]" if listed else "")
    if rest.startswith("@"):
        return f"{head} {rest}"
    parts = _QUOTED.split(rest)
    parts[::2] = (re.sub(r" ?([<>=!~]) ?", r"\1", re.sub(r"\s+", " ", p)) for p in parts[::2])
    return head + "".join(parts).strip()


def _sorted_set(texts: Iterable[str]) -> list[str]:
    """In JavaScript's order, which is by UTF-16 code unit."""
    return sorted(set(filter(None, texts)), key=lambda t: t.encode("utf-16-be", "surrogatepass"))


class Sidecar(Struct, frozen=True):
    """An entry's ``.meta.json``. It is written last, and so marks the entry as whole."""

    base: str
    version: str
    last_used: datetime

    def encode(self) -> bytes:
        fields = {
            "schemaVersion": 1,
            "baseInterpreterPath": self.base,
            "baseInterpreterVersion": self.version,
            "lastUsedAt": _timestamp(self.last_used),
        }
        return json.dumps(fields, indent=2).encode()


def parse_sidecar(data: bytes) -> Sidecar | None:
    """``None`` if it breaks any rule of the format. Further fields are allowed."""
    try:
        match json.loads(data) if len(data) <= MAX_SIDECAR_SIZE else None:
            case {
                "schemaVersion": 1 as schema,
                "baseInterpreterPath": str(base),
                "baseInterpreterVersion": str(version),
                "lastUsedAt": str(stamp),
            } if schema is not True and os.path.isabs(base) and version:
                last_used = datetime.fromisoformat(stamp)
                tidy = (base.strip(), version.strip(), _timestamp(last_used))
                return Sidecar(base, version, last_used) if tidy == (base, version, stamp) else None
    except (ValueError, OverflowError, RecursionError):
        pass
    return None


def _timestamp(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


class EntryHealth(Struct, frozen=True):
    """Whether an entry may be used, and if not, why."""

    state: State
    reason: str = ""
    environment: Environment | None = None
    """Only for a valid entry."""
    moved: bool = False
    """It still runs its script, but its packages' own commands point to where it was made."""


def inspect_entry(prefix: str, context: Context) -> EntryHealth:
    """Judge an entry. ``prefix`` is its name under the real path of its root."""
    # The second look catches a builder or a prune that began while we were reading.
    verdict = _lock_verdict(prefix, context) or inspect_contents(prefix, context)
    return _lock_verdict(prefix, context) or verdict


def inspect_contents(prefix: str, context: Context, sidecar: Sidecar | None = None) -> EntryHealth:
    """Judge it despite its lock, as the holder must. ``sidecar`` stands for one to be written."""
    try:
        return _inspect_contents(prefix, sidecar, context)
    except OSError as error:
        return uncertain(prefix, error, context)


def read_sidecar(prefix: str, context: Context, *, dated: bool = True) -> Sidecar | None:
    """``None`` if it is missing or invalid. Raises ``OSError`` if that cannot be told.

    Without ``dated``, its last use means nothing, and so a run of the script changes no answer.
    """
    path = os.path.join(prefix, SIDECAR)
    if context.disk.own_kind(path) == "link":
        return None
    data = read_if_sound(path, context, dated=dated)
    return None if data is None else parse_sidecar(data)


def read_if_sound(path: str, context: Context, *, dated: bool = True) -> bytes | None:
    """``None`` for a file that is certainly missing, odd or huge."""
    read = context.disk.read_bytes if dated else context.disk.read_undated
    try:
        return read(path) if certain_kind(path, context) == "file" else None
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.EFBIG):
            return None
        raise


def certain_kind(path: str, context: Context) -> Kind:
    """Like the reader's ``kind``, but raise ``OSError`` unless ``missing`` is a fact."""
    real, kind = context.disk.resolve(path)
    if kind == "unknown":
        raise PathBlocked(real)
    if kind == "missing" and _exists_now(real, context):
        context.disk.notes.mark_unsettled()
    return kind


def uncertain(place: str, error: OSError, context: Context) -> EntryHealth:
    """The verdict on what could not be read."""
    context.disk.never_reuse()  # the failed call may not be in it
    return EntryHealth("uncertain", f"could not read {error.filename or place}: {error.strerror}")


def _exists_now(real: str, context: Context) -> bool:
    try:
        context.disk.call(os.lstat, real)
    except (FileNotFoundError, NotADirectoryError):
        return False
    return True


def _lock_verdict(prefix: str, context: Context) -> EntryHealth | None:
    lock = prefix + LOCK_SUFFIX
    context.disk.own_kind(lock)  # so that the fingerprint covers it
    try:
        return EntryHealth("locked", f"{prefix} is locked") if _exists_now(lock, context) else None
    except OSError as error:
        return uncertain(lock, error, context)


def _inspect_contents(prefix: str, sidecar: Sidecar | None, context: Context) -> EntryHealth:
    kind = "link" if context.disk.own_kind(prefix) == "link" else certain_kind(prefix, context)
    if kind == "missing":
        return EntryHealth("absent", f"{prefix} does not exist")
    if kind != "folder" or context.disk.real(prefix) != prefix:  # a junction is no link
        return EntryHealth("foreign", f"{prefix} is not a real folder")
    context.disk.read_listing(prefix)
    if (sidecar := sidecar or read_sidecar(prefix, context, dated=False)) is None:
        return EntryHealth("broken", f"{prefix} has no valid {SIDECAR}")
    launcher = launcher_of(prefix, context)
    if certain_kind(launcher, context) != "file":
        return EntryHealth("broken", f"{launcher} leads to no interpreter")
    config = parse_config(decode_text(read_if_sound(os.path.join(prefix, CONFIG), context) or b""))
    if not _has_base(config, context):
        return EntryHealth("broken", f"{prefix} has lost its base interpreter")
    record = identify(launcher, context, "known")
    moved = former_prefix(prefix, os.path.dirname(launcher), config, context) is not None
    return _fault(record, prefix, sidecar) or EntryHealth("valid", environment=record, moved=moved)


def _has_base(config: Mapping[str, str], context: Context) -> bool:
    """A copied interpreter, or the launcher on Windows, outlives the base that it needs."""
    home = config.get("home", "")
    if not os.path.isabs(home) or certain_kind(home, context) != "folder":
        return False
    names = ["python.exe"] if context.windows else python_names(context.disk.read_listing(home))
    return any(certain_kind(os.path.join(home, name), context) == "file" for name in names)


def _fault(record: Environment | None, prefix: str, sidecar: Sidecar) -> EntryHealth | None:
    if record is None or record.prefix != prefix:
        return EntryHealth("broken", f"the interpreter in {prefix} belongs to another environment")
    problem = record.problem
    if problem and problem.code in ("unresponsive", "unreadable"):
        return EntryHealth("uncertain", problem.message)
    if problem and not runs(record):
        return EntryHealth("broken", f"{prefix}: {problem.message}")
    if record.version is None:
        return EntryHealth("uncertain", f"the version of {prefix} could not be learned")
    if version_key(record.version)[:3] != version_key(sidecar.version)[:3]:
        return EntryHealth("broken", f"{prefix} has Python {record.version}, not {sidecar.version}")
    return None
