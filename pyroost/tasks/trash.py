"""Reading the trash, and planning to empty it. Only the change actor writes there."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime

from msgspec import Struct
from msgspec.structs import replace

from pyroost.locators.disk import sizes
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.sealing import seal
from pyroost.locators.model.notices import BadInput
from pyroost.locators.model.plan import Delete, Empty, Plan
from pyroost.locators.model.receipt import Receipt
from pyroost.locators.model.trash import TRASH, Item
from pyroost.locators.model.versions import series
from pyroost.tasks.receipts import read_stored, stored_receipts

_MIN_ID = 4


class Saved(Struct, frozen=True):
    """All that is stored of one earlier state of an environment: an item, a receipt or both."""

    prefix: str
    files: tuple[str, ...]
    """Where those two are stored, the receipt last."""
    item: Item | None = None
    receipt: Receipt | None = None

    def deleting(self, description: str) -> Delete:
        """The step that leaves nothing of it. The records go first, so none outlives its files."""
        kept = (*self.item.kept, *self.item.folders) if self.item else ()
        return Delete(description, (*self.files, *kept))


class Row(Struct, frozen=True):
    """An item, as ``pyroost trash`` shows it."""

    prefix: str
    action: str
    saved: datetime
    kept_until: datetime | None
    """``None`` once it has been emptied."""
    bytes: int
    """What deleting all that is kept would free."""
    kept: dict[str, str]
    """For each path that was displaced, where it lies."""
    receipt: str | None


def stored_items(context: Context) -> dict[str, Item]:
    """Every item by the path of its record, the newest first. A bad one gives a notice."""
    return context.disk.shared(read_stored, TRASH, Item, context=context)


def all_saved(context: Context) -> list[Saved]:
    """An errand: the newest first."""
    by_name: dict[str, Saved] = {}
    for path, item in stored_items(context).items():
        by_name[os.path.basename(path)] = Saved(item.prefix, (path,), item)
    for path, receipt in stored_receipts(context).items():
        saved = by_name.get(os.path.basename(path)) or Saved(receipt.prefix, ())
        by_name[os.path.basename(path)] = replace(
            saved, files=(*saved.files, path), receipt=receipt
        )
    return [by_name[name] for name in sorted(by_name, reverse=True)]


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


def trees_of(items: Iterable[Item], context: Context) -> list[sizes.Tree]:
    """The measures of the environments' folders that these items keep."""
    disk = context.disk
    folders = [item.tree for item in items if item.tree]
    return [sizes.walk(folder, (), disk.call, lambda: disk.out_of_time) for folder in folders]


def list_trash(context: Context) -> list[Row]:
    """An errand: the newest first. A file that several items share counts with the last to go."""
    ledger, rows = sizes.Ledger(), []
    for saved in reversed(all_saved(context)):
        if item := saved.item:
            freed = sum(map(ledger.add, trees_of([item], context)))
            until = item.kept_until(context.trash_days)
            kept = {each.path: each.kept for each in item.paths if each.kept}
            receipt = saved.files[-1] if saved.receipt else None
            rows.append(Row(item.prefix, item.action, item.saved, until, freed, kept, receipt))
    return rows[::-1]


def plan_emptying(context: Context, named: dict[str, str], forget: bool) -> list[Plan]:
    """An errand. ``named`` has what the user typed, and that as a path. With none, it is all."""
    chosen = everything = all_saved(context)
    if named:
        chosen = []
        for word, path in named.items():
            if not (matches := named_among(everything, word, path, context)):
                message = f"the trash has nothing of {word}: `pyroost trash` lists what it has"
                raise BadInput(message, "not-in-trash")
            chosen += [each for each in matches if each not in chosen]
    return _plans(chosen, context, forget=forget)


def plan_expiry(context: Context) -> list[Plan]:
    """An errand: the plans that empty what has been kept for its time, and is within reach."""
    now, days = datetime.now(UTC), context.trash_days
    due = [
        Saved(item.prefix, (path,), item)
        for path, item in stored_items(context).items()
        if (until := item.kept_until(days)) and until <= now and not missing_tree(item, context)
    ]
    return [plan for plan in _plans(due, context, forget=False) if not plan.refusals]


def _plans(chosen: Iterable[Saved], context: Context, *, forget: bool) -> list[Plan]:
    """One for each prefix."""
    by_prefix: dict[str, list[Saved]] = {}
    for saved in chosen:
        if forget or (saved.item and not saved.item.emptied):
            by_prefix.setdefault(saved.prefix, []).append(saved)
    ledger, plans = sizes.Ledger(), []
    for prefix, group in by_prefix.items():
        items = [saved.item for saved in group if saved.item]
        plan = Plan(action="empty", prefix=prefix)
        if forget:
            what = "delete its receipt and all that is kept of it, your own files too, for good"
            paths = tuple(path for saved in group for path in saved.deleting(what).paths)
            plan = plan.adding(Delete(what, paths))
        else:
            plan = plan.adding(Empty(tuple(item.name for item in items)))
            for reason in filter(None, (missing_tree(item, context) for item in items)):
                plan = plan.refusing("unread", f"{reason}; if it is gone for good, add --forget")
        plan = replace(plan, bytes=sum(map(ledger.add, trees_of(items, context))))
        plans.append(seal(plan, context, [path for saved in group for path in saved.files]))
    return plans


def missing_tree(item: Item, context: Context) -> str | None:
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


def unemptied(prefix: str, context: Context) -> list[Item]:
    """What the trash has of the earlier changes to this prefix."""
    return [i for i in stored_items(context).values() if i.prefix == prefix and not i.emptied]
