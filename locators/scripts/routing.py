"""Which environment a script uses: its association, or the entry for its present metadata."""

import os
import shlex
from collections.abc import Callable, Iterator
from contextlib import suppress

from pyroost.locators.disk.context import Context
from pyroost.locators.layouts.identify import identify
from pyroost.locators.layouts.locator import Preference
from pyroost.locators.model.problems import is_broken
from pyroost.locators.model.record import Environment
from pyroost.locators.scripts.associations import UnreadableAssociation, read_association
from pyroost.locators.scripts.bases import newest, suits
from pyroost.locators.scripts.entries import (
    EntryHealth,
    certain_kind,
    inspect_entry,
    read_sidecar,
    uncertain,
)
from pyroost.locators.scripts.key import KEY, cache_key
from pyroost.locators.scripts.metadata import MetadataError, NoBlock, ScriptMetadata, parse_script
from pyroost.locators.scripts.places import own_root, scripts_enabled


class Unusable(Exception):
    """The association stands, but cannot serve the script now. The message says why."""


def route(
    script: str,
    context: Context,
    kept_elsewhere: Callable[[str, ScriptMetadata, Context], Preference | None],
) -> Preference | None:
    """``None`` if the file at this absolute path has no script block, or scripts are off.

    ``kept_elsewhere`` answers for a script that the cache cannot serve.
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
        return Preference(kept.reason + aside, kept.path)
    command = f"pyroost script create {shlex.quote(script)}"
    if (cached := cached_entry(metadata, context)) and cached.environment:
        moved = f", but has been moved: `{command}` builds it again" if cached.moved else ""
        reason = f"it was made for the script's inline metadata{aside}{moved}"
        return Preference(reason, cached.environment.executable)
    reason = f"the script's inline metadata has no environment yet{aside}: run `{command}`"
    return Preference(reason, None)


def associated_environment(
    script: str, metadata: ScriptMetadata, context: Context
) -> Environment | None:
    """Raises ``UnreadableAssociation`` or ``Unusable``."""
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


def cached_entry(metadata: ScriptMetadata, context: Context) -> EntryHealth | None:
    """The newest valid entry that has these dependencies and a suitable Python."""
    root = context.disk.real(own_root(context))
    try:
        if certain_kind(root, context) == "folder":
            valid = {each.environment: each for each in _entries_with(metadata, root, context)}
            return valid.get(newest(filter(None, valid), metadata.requires_python))
    except OSError as error:
        context.disk.leave_undecided(root, uncertain(root, error, context).reason)
    return None


def _entries_with(metadata: ScriptMetadata, root: str, context: Context) -> Iterator[EntryHealth]:
    # Each sidecar names its base, so no interpreter has to be looked for.
    for name in sorted(filter(KEY.fullmatch, context.disk.read_listing(root))):
        prefix = os.path.join(root, name)
        sidecar = None
        with suppress(OSError):  # without it, nothing ties the entry to this script
            sidecar = read_sidecar(prefix, context)
        base = sidecar and context.disk.real(sidecar.base)
        if base and name == cache_key(base, metadata.dependencies, windows=context.windows):
            verdict = inspect_entry(prefix, context)
            if verdict.environment:
                yield verdict
            elif verdict.state in ("locked", "uncertain"):
                context.disk.leave_undecided(prefix, verdict.reason)
