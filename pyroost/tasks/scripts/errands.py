"""What the script commands and methods ask of a worker. All of it only reads."""

import os

from msgspec import Struct

from pyroost.locators.disk.calls import Unanswered
from pyroost.locators.disk.context import Context
from pyroost.locators.layouts.identify import identify
from pyroost.locators.model.notices import BadInput
from pyroost.locators.model.plan import Plan, Remove, Write
from pyroost.locators.model.record import Environment
from pyroost.locators.model.selection import Selection
from pyroost.locators.scripts.associations import (
    UnreadableAssociation,
    association_file,
    encode_association,
    read_association,
)
from pyroost.locators.scripts.entries import certain_kind
from pyroost.locators.scripts.metadata import (
    MetadataError,
    NoBlock,
    ScriptMetadata,
    ignored_keys,
    parse_script,
)
from pyroost.locators.scripts.places import own_root, scripts_enabled
from pyroost.locators.scripts.routing import (
    Unusable,
    associated_environment,
    cached_entry,
)
from pyroost.locators.tools.script import prefer_for_script
from pyroost.locators.tools.uv.scripts import why_uv_is_needed
from pyroost.locators.tools.uv.settings import uv_tool


class Survey(Struct, frozen=True):
    """What a script asks for, and what there is for it already."""

    metadata: ScriptMetadata
    root: str
    associated: Environment | None
    cached: Environment | None
    uv: str | None
    ignored: tuple[str, ...]
    for_uv: str | None
    """The lock file or setting for whose sake uv, and not the cache, must keep the environment."""


def survey(context: Context, script: str, with_association: bool) -> Survey:
    root = cache_root(context)
    data = _read_script(script, context)
    metadata, fault, associated = ScriptMetadata(), None, None
    try:
        metadata = parse_script(data, script)
    except NoBlock as error:
        raise BadInput(str(error)) from None
    except MetadataError as error:  # as in routing, an association outlasts a faulty block
        fault = str(error)
    try:
        if with_association:
            associated = associated_environment(script, metadata, context)
    except UnreadableAssociation as error:
        raise BadInput(str(error)) from None
    except Unusable as error:
        context.disk.notice("association-unusable", str(error), script)
    if fault and not associated:
        raise BadInput(fault)
    entry = cached_entry(metadata, context)
    cached = entry.environment if entry and not entry.moved else None
    ignored = () if fault else ignored_keys(data, script)
    uv, for_uv = uv_tool(context).executable, why_uv_is_needed(script, metadata, context)
    if for_uv and associated:
        message = f"{for_uv} is not followed, since the script is associated with an environment"
        context.disk.notice("setting-not-followed", message, script)
        for_uv = None
    if for_uv and not uv:
        raise BadInput(f"only uv can follow {for_uv}: install it, as with `pipx install uv`")
    return Survey(metadata, root, associated, cached, uv, ignored, for_uv)


def cache_root(context: Context) -> str:
    """The real path of the cache, once it is known to answer. It need not exist yet."""
    _require_scripts(context)
    root = own_root(context)
    try:
        if certain_kind(root, context) != "missing":
            context.disk.read_listing(root)
    except OSError as error:
        raise BadInput(f"cannot use the script cache {root}: {error.strerror}") from None
    return context.disk.real(root)


def select(context: Context, script: str) -> Selection:
    preference = prefer_for_script(script, context)
    if preference is None:
        _require_scripts(context)
        try:
            parse_script(_read_script(script, context), script)
        except MetadataError as error:
            return Selection(None, str(error))
        return Selection(None, f"{script} changed while it was being read", complete=False)
    path = preference.path
    record = identify(path, context, "known", as_alias=False) if path else None
    return Selection(record, preference.reason)


def association(context: Context, script: str) -> str | None:
    _require_scripts(context)
    if context.disk.kind(script) == "unknown":  # its real path is the key
        raise BadInput(f"no answer from {script}")
    try:
        return read_association(script, context)
    except UnreadableAssociation as error:
        raise BadInput(str(error)) from None


def plan_association(context: Context, script: str, interpreter: str | None) -> Plan:
    """It is not sealed: of two callers who choose at once, the later one wins."""
    association(context, script)  # what cannot be read is not ours to replace
    folder, name = os.path.split(association_file(script, context))
    file = os.path.join(context.disk.real(folder), name)
    plan = Plan(action="use", prefix=file)
    if interpreter is None:
        return plan.adding(Remove(file))
    _read_metadata(script, context)
    contents = encode_association(context.disk.real(script), interpreter)
    return plan.adding(Write(file, contents.decode(), mode=0o600))


def _require_scripts(context: Context) -> None:
    if not scripts_enabled(context):
        raise BadInput("script environments are turned off, by PYROOST_SCRIPTS=0 or the settings")


def _read_metadata(script: str, context: Context) -> ScriptMetadata:
    try:
        return parse_script(_read_script(script, context), script)
    except MetadataError as error:
        raise BadInput(str(error)) from None


def _read_script(script: str, context: Context) -> bytes:
    try:
        certain_kind(script, context)
        return context.disk.read_bytes(script)
    except Unanswered as error:
        raise BadInput(f"no answer from {error.filename}") from None
    except OSError as error:
        raise BadInput(f"cannot read {script}: {error.strerror}") from None
