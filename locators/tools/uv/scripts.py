"""The environments that uv caches for scripts with inline metadata (PEP 723).

Each is named after its script's path, and belongs to the folder that holds the script.
Centralised project environments lie among them, and only those have a dot in their names.
"""

import hashlib
import os
import re
import shlex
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
from pyroost.locators.tools.uv.names import label, path_digest
from pyroost.locators.tools.uv.settings import (
    CACHE_VARIABLES,
    ENVIRONMENTS,
    cache_folder,
    default_cache,
    setting,
    uv_tool,
)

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


def script_environment(script: str, context: Context) -> str | None:
    """The environment that uv has made for the script at this absolute path, if any."""
    folder, name = os.path.split(script)
    real_folder = context.disk.real(folder)
    parent = os.path.join(cache_folder(real_folder, context), ENVIRONMENTS)
    # uv follows no links, but a relative path starts from the real current directory.
    spellings = (script, os.path.join(real_folder, name))
    candidates = (os.path.join(parent, _entry(spelling, context)) for spelling in spellings)
    return next(filter(context.disk.is_folder, candidates), None)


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
    return hashlib.sha256(sources.encode()).hexdigest()


def _nearby_indexes(script: str, context: Context) -> dict[str, tuple[object, str]]:
    """What a ``uv.toml`` or ``pyproject.toml`` at or above the script sets, and in which folder."""
    found = {}
    for key in _INDEX_SETTINGS:
        value, folder = setting(key, context.disk.real(os.path.dirname(script)), context)
        if folder and value != setting(key, None, context)[0] and not is_shared(folder, context):
            found[key] = (value, folder)
    return found


def kept_by_uv(script: str, metadata: ScriptMetadata, context: Context) -> Preference | None:
    """uv's environment for a script that needs uv, or why there is none."""
    cause = why_uv_is_needed(script, metadata, context)
    if cause is None:
        return None
    if made := script_environment(script, context):
        return Preference(f"uv keeps it for the script, to follow {cause}", made)
    install = "" if uv_tool(context).executable else "install uv, and "
    command = f"pyroost script create {shlex.quote(script)}"
    return Preference(f"{cause} has no environment yet: {install}run `{command}`", None)


def _entry(script: str, context: Context) -> str:
    stem = label(os.path.splitext(os.path.basename(script))[0])
    digest = path_digest(script, windows=context.windows)
    return f"{stem}-{digest}" if stem else digest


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


def prefer_for_script(script: str, context: Context) -> Preference | None:
    if not _INLINE_METADATA.search(context.disk.text(script) or ""):
        return None
    made = script_environment(script, context)
    return Preference("uv made it for this script's inline metadata", made) if made else None


LOCATOR = Locator(
    manager="uv",
    kinds={"uv-script": "Uv"},
    variables=CACHE_VARIABLES,
    discovery=Discovery(find=find, styles=("venv",), claim=claim),
    projects=ProjectRules(markers=("*.py",), owned=owned),
    choice=ChoiceRules(prefer_for_script=prefer_for_script),
)
