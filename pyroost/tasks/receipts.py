"""Making receipts and reading them back. Only the change actor writes one."""

import os
from contextlib import suppress
from datetime import UTC, datetime
from typing import TypeVar

from pyroost.locators.disk.context import Context
from pyroost.locators.disk.places import state_folders
from pyroost.locators.disk.reader import decode_text
from pyroost.locators.layouts.pyvenv import CONFIG, parse_config
from pyroost.locators.model.credentials import scrubbed as scrubbed
from pyroost.locators.model.packages import SEEDS
from pyroost.locators.model.receipt import Receipt, SavedPackage
from pyroost.locators.model.record import Environment
from pyroost.locators.model.trash import RECEIPTS
from pyroost.locators.model.versions import series
from pyroost.locators.packages.installed import Installed, read_packages
from pyroost.supervision.wire import codec

T = TypeVar("T")

TOOL_RECORDS = (
    *("uv-receipt.toml", "pipx_metadata.json", ".project"),
    *("conda-meta/pinned", "conda-meta/history"),
)
"""What tools keep in a prefix about how it was made, and cannot work out again."""


def make_receipt(
    record: Environment, context: Context, installed: Installed | None = None
) -> Receipt:
    """What the environment's own files say. It is whole only if ``installed.unread`` is empty."""
    assert record.prefix is not None
    disk = context.disk
    installed = installed or read_packages(record, context, inherited=False)
    files = {}
    for name in TOOL_RECORDS:
        path = os.path.join(record.prefix, *name.split("/"))
        if (text := disk.text(path)) is not None:
            files[path] = scrubbed(text)
    return Receipt(
        saved=datetime.now(UTC).isoformat(timespec="microseconds"),
        id=record.id,
        prefix=record.prefix,
        kind=record.kind,
        name=record.name,
        project=record.project,
        version=record.version,
        implementation=record.implementation,
        free_threaded=record.free_threaded,
        base_executable=_base_of(record, context),
        tool=record.tool.name if record.tool else None,
        options=parse_config(scrubbed(disk.text(os.path.join(record.prefix, CONFIG)) or "")),
        packages=tuple(
            SavedPackage(each.name, each.version, each.source, each.url, each.editable)
            for each in installed.packages
        ),
        by_pip=_is_by_pip(installed, context),
        files=files,
    )


def _base_of(record: Environment, context: Context) -> str | None:
    """virtualenv before 20 copied its base's program, and noted the base's prefix in a file."""
    library = f"python{series(record.version or '')}"
    base = context.disk.text(os.path.join(str(record.prefix), "lib", library, "orig-prefix.txt"))
    if base and os.path.isabs(base):
        return os.path.join(base.strip(), "bin", library)
    return record.base_executable


def _is_by_pip(installed: Installed, context: Context) -> bool:
    """The seeds say nothing: pip puts them in every environment that ``venv`` makes."""
    installers = set()
    for package in installed.packages:
        if package.source == "python" and package.name not in SEEDS:
            with suppress(OSError):
                path = os.path.join(package.location, "INSTALLER")
                installers.add(context.disk.read_quietly(path).strip())
    return b"pip" in installers and b"uv" not in installers


def stored_receipts(context: Context) -> dict[str, Receipt]:
    """An errand: every receipt by its path, the newest first. A bad one gives a notice."""
    return read_stored(RECEIPTS, Receipt, context)


def read_stored(subfolder: str, shape: type[T], context: Context) -> dict[str, T]:
    """The JSON files in a folder of the state folder, by their paths, the newest first."""
    paths: dict[str, str] = {}
    for state in state_folders(context):
        for name in context.disk.listing(os.path.join(state, subfolder)):
            if name.endswith(".json"):
                paths.setdefault(name, os.path.join(state, subfolder, name))
    found = {}
    for _, path in sorted(paths.items(), reverse=True):
        try:
            found[path] = codec.decode(decode_text(context.disk.read_quietly(path)).encode(), shape)
        except (OSError, ValueError) as error:
            message = f"{path} is damaged, or from a later pyroost: {error}"
            context.disk.notice(f"{shape.__name__.lower()}-unreadable", message, path)
    return found
