"""What is saved of earlier environments: making receipts, and reading them and the trash's items.

An *item* says where the files that a change displaced lie. A *receipt* says how to install the
environment again. The two share a file name, and either may be without the other. Only the change
actor writes them.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from pyroost.actors.change.store import parse_record
from pyroost.locators.disk import sizes
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.places import state_folders
from pyroost.locators.layouts.pyvenv import CONFIG, parse_config
from pyroost.locators.model.credentials import scrubbed
from pyroost.locators.model.notices import BadInput
from pyroost.locators.model.plan import Delete
from pyroost.locators.model.receipt import Receipt, SavedPackage
from pyroost.locators.model.record import SEEDS, Environment
from pyroost.locators.model.trash import RECEIPTS, SHARED, TRASH, Item
from pyroost.locators.model.versions import series
from pyroost.locators.packages.installed import Installed, read_packages

T = TypeVar("T")
TOOL_RECORDS = (
    *("uv-receipt.toml", "pipx_metadata.json", ".project"),
    *("conda-meta/pinned", "conda-meta/history"),
)
"""What tools keep in a prefix about how it was made, and cannot work out again."""
_MIN_ID = 4


class Saved(Struct, frozen=True):
    """All that is stored of one earlier state of an environment: an item, a receipt or both."""

    prefix: str
    files: tuple[str, ...]
    """Where those two are stored, the receipt last."""
    item: Item | None = None
    receipt: Receipt | None = None

    @property
    def records(self) -> tuple[str, ...]:
        """Its ``files``, and last the one for its item's stamps, which need not exist."""
        folder, name = os.path.split(self.files[0])
        stamps = os.path.join(os.path.dirname(folder), SHARED, name)
        return (*self.files, stamps) if self.item else self.files

    def deleting(self, description: str) -> Delete:
        """The step that leaves nothing of it. The records go first, so none outlives its files."""
        kept = (*self.item.kept, *self.item.folders) if self.item else ()
        return Delete(description, (*self.records, *kept))


def make_receipt(
    record: Environment, context: Context, installed: Installed | None = None
) -> Receipt:
    """Write down what it takes to make the environment again, from its own files.

    The receipt is whole only if ``installed.unread`` is empty.
    """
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


def all_saved(context: Context) -> list[Saved]:
    """An errand: each item with its receipt, and each receipt that has none, the newest first."""
    by_name: dict[str, Saved] = {}
    for path, item in stored_items(context).items():
        by_name[os.path.basename(path)] = Saved(item.prefix, (path,), item)
    for path, receipt in stored_receipts(context).items():
        saved = by_name.get(os.path.basename(path)) or Saved(receipt.prefix, ())
        by_name[os.path.basename(path)] = replace(
            saved, files=(*saved.files, path), receipt=receipt
        )
    return [by_name[name] for name in sorted(by_name, reverse=True)]


def stored_items(context: Context) -> dict[str, Item]:
    """Every item by the path of its record, the newest first. A bad one gives a notice."""
    return context.cached(read_stored, TRASH, Item)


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
            found[path] = parse_record(context.disk.read_quietly(path), shape, path)
        except (OSError, BadInput) as error:
            message = f"cannot read {path}: {error}" if isinstance(error, OSError) else str(error)
            context.disk.notes.notice(f"{shape.__name__.lower()}-unreadable", message, path)
    return found


def named_among(saved: Sequence[Saved], named: str, path: str, context: Context) -> list[Saved]:
    """Those of the one environment that is ``named``. ``path`` is that name made absolute.

    The path of a receipt names that receipt alone.
    """
    real = context.disk.real(path)

    def was_there(each: Saved) -> bool:
        paths = [each.prefix, *(each.receipt.links if each.receipt else ())]
        paths += [displaced.path for displaced in each.item.paths] if each.item else []
        return path in paths or real == each.prefix

    tests: tuple[Callable[[Saved], bool], ...] = (
        lambda each: real in each.files,
        was_there,
        lambda each: _was_called(named, each),
        lambda each: each.receipt is not None and each.receipt.project == real,
    )
    for describes in tests:
        matches = list(filter(describes, saved))
        prefixes = sorted({each.prefix for each in matches})
        if len(prefixes) > 1:
            message = f"several receipts match {named}, so give a path: {', '.join(prefixes)}"
            raise BadInput(message, "ambiguous")
        if matches and describes is tests[0]:
            return matches
        if matches:
            return [each for each in saved if each.prefix in prefixes]
    return []


def _was_called(named: str, saved: Saved) -> bool:
    receipt, names = saved.receipt, [os.path.basename(saved.prefix)]
    if receipt is None:
        return named in names
    names += filter(None, (receipt.name, os.path.basename(receipt.project or "")))
    if receipt.version:
        names += [f"{name}@{series(receipt.version)}" for name in names]
    return named in names or (len(named) >= _MIN_ID and receipt.id.startswith(named))


def unemptied(prefix: str, context: Context) -> list[Item]:
    """What the trash has of the earlier changes to this prefix."""
    return [i for i in stored_items(context).values() if i.prefix == prefix and not i.emptied]


def missing_tree(item: Item, context: Context) -> str | None:
    """Say so if the environment's folder is not where the trash kept it."""
    if item.tree and not context.disk.is_folder(item.tree):
        return f"{item.tree}, where the trash kept it, is not there"
    return None


def gaps_in(saved: Saved, context: Context) -> Iterator[str]:
    """Why what the trash still has would not be all that a change displaced."""
    item, receipt = saved.item, saved.receipt
    if item and item.tree and item.emptied and (receipt is None or receipt.own is None):
        yield f"it has been emptied and its receipt is lost, so there is only what {item.tree} has"
    for each in item.paths if item else ():
        if (
            each.kept
            and each.path != saved.prefix
            and context.disk.own_kind(each.kept) == "missing"
        ):
            yield f"{each.kept}, where the trash kept {each.path}, is not there"


def trees_of(items: Iterable[Item], context: Context) -> list[sizes.Tree]:
    """The measures of the environments' folders that these items keep."""
    disk = context.disk
    folders = [item.tree for item in items if item.tree]
    return [sizes.walk(folder, (), disk.call, lambda: disk.out_of_time) for folder in folders]
