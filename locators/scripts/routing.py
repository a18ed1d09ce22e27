"""Which environment a script uses: its association, or the cache's entry for its metadata.

An association is an environment that the user chose for a script. That is user data, so it lies
outside every cache. Each script has a file of its own, replaced by a rename, so writers need no
lock and one damaged file costs one association.
"""

import hashlib
import json
import os
import shlex
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from msgspec.structs import replace

from pyroost.locators.common.project_tools import Undecided
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.places import roaming_app_data, user_data
from pyroost.locators.layouts.identify import identify
from pyroost.locators.layouts.locator import Preference
from pyroost.locators.model.record import Environment, is_broken
from pyroost.locators.model.versions import VersionRequest, is_prerelease, version_key
from pyroost.locators.scripts.cache import (
    KEY,
    EntryHealth,
    cache_key,
    certain_kind,
    inspect_entry,
    own_root,
    read_sidecar,
    scripts_enabled,
    uncertain,
)
from pyroost.locators.scripts.metadata import MetadataError, NoBlock, ScriptMetadata, parse_script

SCHEMA = 1


class UnreadableAssociation(Exception):
    """A script has an association, but its file cannot be used. The message says why."""


class Unusable(Exception):
    """The association stands, but cannot serve the script now. The message says why."""


def route(
    script: str,
    context: Context,
    kept_elsewhere: Callable[[str, ScriptMetadata, Context], Preference | None],
    is_outdated: Callable[[str, ScriptMetadata, Context], bool],
) -> Preference | None:
    """The environment for the script at this absolute path, or why it has none.

    ``None`` if the file has no script block, or scripts are off. ``kept_elsewhere`` answers for a
    script that the cache cannot serve. ``is_outdated`` tells whether other indexes filled a prefix.
    """
    if not scripts_enabled(context):
        return None
    metadata, fault = ScriptMetadata(), None
    try:
        metadata = parse_script(context.disk.read_bytes(script), script)
    except (OSError, NoBlock):
        return None
    except MetadataError as error:  # an association still holds while the block is being edited
        fault = str(error)
    aside = ""
    try:
        if chosen := associated_environment(script, metadata, context):
            return Preference("the script is associated with it", chosen.executable)
    except UnreadableAssociation as error:
        return Preference(str(error), None)
    except Unusable as error:
        aside = f" ({error})"
    if fault:
        return Preference(fault, None)
    if kept := kept_elsewhere(script, metadata, context):
        return replace(kept, reason=kept.reason + aside)
    command = f"pyroost script create {shlex.quote(script)}"
    if (cached := cached_entry(metadata, context)) and cached.environment:
        if is_outdated(str(cached.environment.prefix), metadata, context):
            return from_other_indexes(script)
        moved = f", but has been moved: `{command}` builds it again" if cached.moved else ""
        reason = f"it was made for the script's inline metadata{aside}{moved}"
        return Preference(reason, cached.environment.executable)
    reason = f"the script's inline metadata has no environment yet{aside}: run `{command}`"
    return Preference(reason, None)


def from_other_indexes(script: str) -> Undecided:
    """The answer for a script whose environment ``script run`` would first fill again."""
    command = f"pyroost script create {shlex.quote(script)}"
    reason = f"the script's environment was filled from other indexes: run `{command}`"
    return Undecided(reason, None, command)


def associated_environment(
    script: str, metadata: ScriptMetadata, context: Context
) -> Environment | None:
    """The one that the user chose, if any. Raises ``UnreadableAssociation`` or ``Unusable``."""
    interpreter = read_association(script, context)
    if interpreter is None:
        return None
    record = identify(interpreter, context, "known", as_alias=False)
    if record is None or record.prefix is None or record.executable is None:
        fault = "does not answer" if context.disk.kind(interpreter) == "unknown" else "is gone"
    elif record.problem and is_broken(record):
        fault = f"is broken: {record.problem.message}"
    elif record.kind == "script" and (reason := inspect_entry(record.prefix, context).reason):
        fault = f"is not ready: {reason}"
    elif (
        record.version and metadata.requires_python and not suits(record, metadata.requires_python)
    ):
        fault = f"is Python {record.version}, not {metadata.requires_python}"
    else:
        return record
    raise Unusable(f"the script's associated interpreter, {interpreter}, {fault}")


def association_file(script: str, context: Context) -> str:
    """Where the script's association is, or would be."""
    # On Windows the local folder is the cache's, and that may be deleted.
    data = roaming_app_data(context) if context.windows else user_data(context)
    digest = hashlib.sha256(os.fsencode(os.path.normcase(context.disk.real(script)))).hexdigest()
    return os.path.join(data, "pyroost", "script-associations", digest[:32] + ".json")


def encode_association(script: str, interpreter: str) -> bytes:
    """The contents of that file."""
    fields = {"schema": SCHEMA, "script": script, "interpreter": interpreter}
    return json.dumps(fields, indent=2).encode() + b"\n"


def read_association(script: str, context: Context) -> str | None:
    """The interpreter as it was stored, whether or not it still exists."""
    file = association_file(script, context)
    try:
        if certain_kind(file, context) == "missing":
            return None
        match json.loads(context.disk.read_bytes(file)):
            case {"schema": int(schema)} if schema > SCHEMA:
                fault = "a later release of pyroost wrote it"
            case {"schema": 1, "interpreter": str(interpreter)} if os.path.isabs(interpreter):
                return interpreter
            case _:
                fault = "it is damaged; mend or delete it"
    except FileNotFoundError:  # another caller has just unset it
        return None
    except OSError as error:
        context.disk.never_reuse()
        fault = str(error.strerror)
    except (ValueError, RecursionError):
        fault = "it is not JSON; mend or delete it"
    raise UnreadableAssociation(f"cannot read the association of {script} in {file}: {fault}")


def cached_entry(metadata: ScriptMetadata, context: Context) -> EntryHealth | None:
    """The newest valid entry that has these dependencies and a suitable Python."""
    root = context.disk.real(own_root(context))
    try:
        if certain_kind(root, context) == "folder":
            valid = {each.environment: each for each in _entries_with(metadata, root, context)}
            return valid.get(newest(filter(None, valid), metadata.requires_python))
    except OSError as error:
        context.disk.notes.leave_undecided(root, uncertain(root, error, context).reason)
    return None


def _entries_with(metadata: ScriptMetadata, root: str, context: Context) -> Iterator[EntryHealth]:
    # Each sidecar names its base, so no interpreter has to be looked for.
    for name in sorted(filter(KEY.fullmatch, context.disk.read_listing(root))):
        prefix = os.path.join(root, name)
        sidecar = None
        with suppress(OSError):  # without it, nothing ties the entry to this script
            sidecar = read_sidecar(prefix, context, dated=False)
        base = sidecar and context.disk.real(sidecar.base)
        if base and name == cache_key(base, metadata.dependencies, windows=context.windows):
            verdict = inspect_entry(prefix, context)
            if verdict.environment:
                yield verdict
            elif verdict.state in ("locked", "uncertain"):
                context.disk.notes.leave_undecided(prefix, verdict.reason)


def newest(records: Iterable[Environment], requires_python: str | None) -> Environment | None:
    """The Python that a script should get: the newest that meets its ``requires-python``.

    A prerelease is a last resort, unless the specifier names one. Ties go to the first.
    """
    wants_prereleases = VersionRequest.parse(requires_python or "default").takes_prereleases

    def merit(record: Environment) -> tuple[object, ...]:
        final = not is_prerelease(record.version)
        ordinary = record.implementation == "cpython" and not record.free_threaded
        return (final or wants_prereleases, version_key(record.version), ordinary)

    return max((r for r in records if suits(r, requires_python)), key=merit, default=None)


def suits(record: Environment, requires_python: str | None) -> bool:
    """Whether a script with this ``requires-python`` can run on this Python."""
    if record.version is None or not record.version.startswith("3."):
        return False
    return not requires_python or VersionRequest.parse(requires_python).describes(record)
