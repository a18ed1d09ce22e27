"""Records that come from a plug-in or an external finder: check them, and give them our ids."""

import os
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from pyroost.locators.disk.context import Context
from pyroost.locators.layouts.identify import display_name, environment_id, identify
from pyroost.locators.layouts.locator import Claim
from pyroost.locators.model.record import Environment
from pyroost.locators.model.versions import pep440

T = TypeVar("T")

MAX_TEXT = 32_768


class InvalidRecord(ValueError):
    """A plug-in or a finder gave something that is no sound record. The message says why."""


def rebuilt(value: object, shape: type[T]) -> T:
    """A struct's constructor checks no types, so it is made again from its plain values."""
    try:
        # Bytes would otherwise turn into base64, and pass for text.
        fields = msgspec.to_builtins(value, enc_hook=os.fspath, builtin_types=(bytes, bytearray))
        return msgspec.convert(fields, shape)
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidRecord(f"it gave an invalid record: {error}") from None


def validate(record: object) -> Environment:
    """A copy that keeps the rules of ``docs/reference/managers.md``, or ``InvalidRecord``."""
    if not isinstance(record, Environment):
        raise InvalidRecord(f"it gave a {type(record).__name__}, not a pyroost.Environment")
    checked = rebuilt(record, Environment)
    if checked.prefix is None and checked.executable is None:
        raise InvalidRecord("it gave a record with neither a prefix nor an executable")
    if len(repr(checked)) > MAX_TEXT:
        raise InvalidRecord(f"it gave a record of over {MAX_TEXT} characters")
    paths = (checked.prefix, checked.executable, checked.base_executable, checked.project)
    for path in (*paths, *checked.aliases):
        if path is not None and not is_path(path):
            raise InvalidRecord(f"it gave {path!r}, which is not an absolute path")
    if checked.version is not None and pep440(checked.version) is None:
        raise InvalidRecord(f"it gave {checked.version!r}, which is not a Python version")
    return checked


def is_path(path: str) -> bool:
    """Whether it is absolute, and the system could hold it."""
    try:
        return os.path.isabs(path) and b"\0" not in os.fsencode(path)
    except UnicodeEncodeError:
        return False


def adopt(record: Environment, manager: str, context: Context) -> Environment:
    """Give a valid record the id that ours would have, and fill its gaps from files."""
    path = record.executable or record.prefix
    assert path is not None
    ours = identify(path, context, run="never")
    if ours is not None and ours.prefix is not None:
        if ours.manager != "system" and record.id == ours.id and record.kind == ours.kind:
            manager = ours.manager  # it passed on what context.identify said
        gaps = ("executable", "version", "implementation", "free_threaded", "arch", "problem")
        filled = {field: getattr(ours, field) for field in gaps if getattr(record, field) is None}
        base = record.base_executable or ours.base_executable
        record = replace(record, id=ours.id, prefix=ours.prefix, base_executable=base, **filled)
    else:
        prefix = context.disk.real(record.prefix) if record.prefix else None
        interpreter = context.disk.real(record.executable) if record.executable else ""
        record = replace(record, id=environment_id(prefix, interpreter), prefix=prefix)
    version = pep440(record.version)
    return replace(
        record,
        manager=manager,
        kind=record.kind if record.kind not in ("", "system") else manager,
        aliases=tuple(sorted(set(record.aliases))),
        version=version,
        display_name=record.display_name
        or display_name(record.name, record.prefix or path, version),
        stale=False,
    )


def claimed(record: Environment, claim: Claim, manager: str, context: Context) -> Environment:
    """One of our records, as it is once the plug-in ``manager`` has claimed it."""
    record = validate(
        replace(
            record,
            manager=manager,
            kind=claim.kind or manager,
            tool=claim.tool,
            name=claim.name,
            project=claim.project or record.project,
            executable=claim.executable or record.executable,
            aliases=tuple(sorted({*record.aliases, *claim.aliases})),
            version=record.version or claim.version,
        )
    )
    label = claim.name and display_name(claim.name, record.prefix or "", record.version)
    project = record.project and context.disk.real(record.project)
    return replace(record, display_name=label or record.display_name, project=project)
