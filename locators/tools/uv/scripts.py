"""The environments that uv caches for scripts with inline metadata (PEP 723).

Each is named ``<stem>-<digest of the script's absolute path>``, and belongs to the folder that
holds the script. Centralised project environments lie among them, and only those have a dot in
their names.
"""

import hashlib
import os
import re
import shlex
import struct
from collections.abc import Iterator

from pyroost.locators.common.project_tools import folders_in
from pyroost.locators.disk.context import Context
from pyroost.locators.layouts.locator import (
    ChoiceRules,
    Claim,
    Discovery,
    Layout,
    Locator,
    Preference,
    ProjectRules,
)
from pyroost.locators.layouts.projects import is_shared
from pyroost.locators.scripts.metadata import ScriptMetadata
from pyroost.locators.scripts.routing import from_other_indexes
from pyroost.locators.tools.uv.indexes import index_digest, is_from_other_indexes
from pyroost.locators.tools.uv.settings import (
    CACHE_VARIABLES,
    ENVIRONMENTS,
    cache_folder,
    default_cache,
    setting,
    uv_tool,
)

_MASK = 2**64 - 1
_SEEDS = (0x16F11FE89B0D677C, 0xB480A793D8E6C86C, 0x6FE2E5AAF078EBC9, 0x14F994A4C5259381)
_PRIME = 0x6EED0E9DA4D94A4F
_DRIVE_PREFIX = 5  # the place of ``Disk`` in Rust's ``Prefix`` enum
_MAX_LABEL = 100
_IN_CACHE = os.sep + ENVIRONMENTS
_INLINE_METADATA = re.compile(r"^# /// script\s*$", re.MULTILINE)
_INDEX_SETTINGS = (
    "index",
    "index-url",
    "extra-index-url",
    "find-links",
    "no-index",
    "exclude-newer",
)


# Finding


def find(context: Context) -> Iterator[str]:
    caches = {cache_folder(None, context), default_cache(context)}
    return folders_in((os.path.join(cache, ENVIRONMENTS) for cache in caches), context)


def claim(layout: Layout, context: Context) -> Claim | None:
    if layout.parent.endswith(_IN_CACHE) and "." not in layout.folder_name:
        return Claim("uv-script", uv_tool(context))
    return None


def owned(folder: str, context: Context) -> Iterator[str]:
    cache = cache_folder(folder, context)
    if stems := context.cached(_cached_stems, cache):
        for name in context.disk.listing(folder):
            if name.endswith(".py") and label(name[:-3]) in stems:
                yield os.path.join(cache, ENVIRONMENTS, _entry(os.path.join(folder, name), context))


def _cached_stems(cache: str, context: Context) -> frozenset[str]:
    names = context.disk.listing(os.path.join(cache, ENVIRONMENTS))
    return frozenset(name.rpartition("-")[0] for name in names if "." not in name)


def script_environment(script: str, context: Context) -> str | None:
    """The environment that uv has made for the script at this absolute path, if any."""
    folder, name = os.path.split(script)
    real_folder = context.disk.real(folder)
    parent = os.path.join(cache_folder(real_folder, context), ENVIRONMENTS)
    # uv follows no links, but a relative path starts from the real current directory.
    spellings = (script, os.path.join(real_folder, name))
    candidates = (os.path.join(parent, _entry(spelling, context)) for spelling in spellings)
    return next(filter(context.disk.is_folder, candidates), None)


# Choosing


def prefer_for_script(script: str, context: Context) -> Preference | None:
    if not _INLINE_METADATA.search(context.disk.text(script) or ""):
        return None
    made = script_environment(script, context)
    return Preference("uv made it for this script's inline metadata", made) if made else None


def kept_by_uv(script: str, metadata: ScriptMetadata, context: Context) -> Preference | None:
    """uv's environment for a script that needs uv, or why there is none."""
    cause = why_uv_is_needed(script, metadata, context)
    if cause is None:
        return None
    if made := script_environment(script, context):
        if is_from_other_indexes(made, sources_digest(script, metadata, context), context):
            return from_other_indexes(script)
        return Preference(f"uv keeps it for the script, to follow {cause}", made)
    install = "" if uv_tool(context).executable else "install uv, and "
    command = f"pyroost script create {shlex.quote(script)}"
    return Preference(f"{cause} has no environment yet: {install}run `{command}`", None, command)


def lock_file(script: str, context: Context) -> str | None:
    """What ``uv lock --script`` wrote for it, if anything."""
    return script + ".lock" if context.disk.is_file(script + ".lock") else None


def why_uv_is_needed(script: str, metadata: ScriptMetadata, context: Context) -> str | None:
    """Name whatever says where the script's packages come from, which only uv can follow.

    Such a script cannot use the shared cache, whose key holds nothing but the dependencies.
    """
    if lock := lock_file(script, context):
        return lock
    if metadata.uv_settings:
        return f"[tool.uv] in {script}"
    nearby = _nearby_indexes(script, context) if metadata.dependencies else {}
    return next((f"uv's `{key}` in {folder}" for key, (_, folder) in nearby.items()), None)


def sources_digest(script: str, metadata: ScriptMetadata, context: Context) -> str:
    """Changes whenever the script's packages are to come from somewhere else."""
    sources = repr((metadata.uv_settings, _nearby_indexes(script, context)))
    users = index_digest(context) if metadata.dependencies else ""
    return hashlib.sha256(sources.encode()).hexdigest() + users


def _nearby_indexes(script: str, context: Context) -> dict[str, tuple[object, str]]:
    """What a ``uv.toml`` or ``pyproject.toml`` at or above the script sets, and in which folder."""
    found = {}
    for key in _INDEX_SETTINGS:
        value, folder = setting(key, context.disk.real(os.path.dirname(script)), context)
        if folder and value != setting(key, None, context)[0] and not is_shared(folder, context):
            found[key] = (value, folder)
    return found


# Names


def _entry(script: str, context: Context) -> str:
    stem = label(os.path.splitext(os.path.basename(script))[0])
    digest = path_digest(script, windows=context.windows)
    return f"{stem}-{digest}" if stem else digest


def label(name: str) -> str:
    """The readable part of a cache entry's name. It may be empty."""
    data = name.encode("utf-8", "surrogatepass")[:_MAX_LABEL]
    return re.sub(rb"[^0-9a-z]+", b"-", data.lower()).removesuffix(b"-").decode()


def path_digest(path: str, *, windows: bool = False) -> str:
    """The digest in an entry's name: SeaHash, in little-endian hex.

    It is of what Rust's ``Path::hash`` feeds a hasher: the components without separators, then a
    word that mixes their lengths.
    """
    data = path.encode("utf-8", "surrogatepass" if windows else "surrogateescape")
    hashed = b""
    if windows:
        data = data.replace(b"\\", b"/")
        if data[1:2] == b":":
            hashed, data = struct.pack("<Qc", _DRIVE_PREFIX, data[:1].upper()), data[2:]
    lengths = 0
    for component in data.split(b"/"):
        if component not in (b"", b"."):
            hashed += component
            lengths = (lengths + len(component)) & _MASK
            lengths = (lengths >> 2 | lengths << 62) & _MASK
    return struct.pack("<Q", _seahash(hashed + struct.pack("<Q", lengths))).hex()


def _seahash(data: bytes) -> int:
    a, b, c, d = _SEEDS
    for start in range(0, len(data), 8):
        a, b, c, d = b, c, d, _diffuse(a ^ int.from_bytes(data[start : start + 8], "little"))
    return _diffuse(a ^ b ^ c ^ d ^ len(data))


def _diffuse(word: int) -> int:
    word = word * _PRIME & _MASK
    word ^= (word >> 32) >> (word >> 60)
    return word * _PRIME & _MASK


LOCATOR = Locator(
    manager="uv",
    kinds={"uv-script": "Uv"},
    variables=CACHE_VARIABLES,
    discovery=Discovery(find=find, styles=("venv",), claim=claim),
    projects=ProjectRules(markers=("*.py",), owned=owned),
    choice=ChoiceRules(prefer_for_script=prefer_for_script),
)
