"""The way back: ``restore`` and ``undo``.

While the trash has an environment whole, it is renamed back. After that it is installed again
from its receipt. ``restore`` takes the place of nothing, and what ``undo`` displaces is kept.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from pyroost.actors.change.sharing import changed_files, check_shared
from pyroost.features.changing import whole
from pyroost.features.remove.planning import Target, plan_removals
from pyroost.features.remove.receipts import (
    Saved,
    all_saved,
    gaps_in,
    missing_tree,
    named_among,
    stored_receipts,
)
from pyroost.features.repair.bases import (
    Series,
    as_base,
    chosen_python,
    closest_base,
    list_in_time,
)
from pyroost.features.repair.rebuild import rebuilding
from pyroost.features.text import first_few
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.plan_fingerprint import with_fingerprint
from pyroost.locators.model.notices import BadInput, as_warnings
from pyroost.locators.model.plan import (
    Call,
    Create,
    Delete,
    Link,
    Plan,
    PutBack,
    Remove,
    Replace,
    Write,
)
from pyroost.locators.model.receipt import Receipt
from pyroost.locators.model.record import Environment, is_within
from pyroost.locators.model.trash import Displaced, Item
from pyroost.supervision.deadlines import Deadline

if TYPE_CHECKING:
    from pyroost.actors.caller import Caller

_VERBS = {"remove": "removal", "repair": "repair", "sync": "sync"}
_NAMED = 5
_TAKEN = "something is there already, and is never overwritten"


async def receipts(
    caller: Caller, deadline: Deadline
) -> tuple[dict[str, Receipt], tuple[str, ...]]:
    """Return the receipts by their paths, the newest first, and warnings of unreadable ones."""
    outcome = await caller.read(stored_receipts, deadline=deadline, cached=False)
    return whole(outcome), as_warnings(outcome.notices)


async def restoration(
    caller: Caller, named: str, path: str, python: str | None, deadline: Deadline
) -> Plan:
    """Plan to bring back what the user ``named``. ``path`` is that name, made absolute."""
    found = await caller.read(receipt_named, named, path, deadline=deadline, cached=False)
    saved = whole(found)
    listed = await _bases_for([saved], python, caller, deadline)
    chosen = await chosen_python(caller, python, listed, deadline)
    outcome = await caller.read(
        plan_restore, saved, listed, chosen, deadline=deadline, cached=False
    )
    return whole(outcome)


async def undoing(caller: Caller, path: str | None, deadline: Deadline) -> list[Plan]:
    """The plans that take back the last change, or the last to the environment at ``path``."""
    change = whole(await caller.read(last_change, path, deadline=deadline, cached=False))
    listed = await _bases_for(change, None, caller, deadline)
    return whole(await caller.read(plan_undos, change, listed, deadline=deadline, cached=False))


async def _bases_for(
    saved: Sequence[Saved], python: str | None, caller: Caller, deadline: Deadline
) -> tuple[Environment, ...]:
    """The machine's Pythons, unless it is only a matter of renaming things back."""
    if python is None and all(each.item and not each.item.emptied for each in saved):
        return ()
    return (await list_in_time(caller, "global", deadline)).environments


def receipt_named(context: Context, named: str, path: str) -> Saved:
    """An errand: the newest receipt of the environment that is ``named``, with its item."""
    with_receipts = [each for each in all_saved(context) if each.receipt]
    matches = named_among(with_receipts, named, path, context)
    if not matches:
        raise BadInput(f"no receipt matches {named}: `pyroost restore` lists them", "no-receipt")
    _insist_on_records(lambda name: name == os.path.basename(matches[0].files[-1]), context)
    return matches[0]


def last_change(context: Context, path: str | None) -> tuple[Saved, ...]:
    """An errand: what the last command changed, the latest first, or that of one environment."""
    history = [each for each in all_saved(context) if each.item and each.item.is_undoable]
    if path:
        history = named_among(history, path, path, context)[:1]
    newest = os.path.basename(history[0].files[0]) if history else ""
    _insist_on_records(lambda name: name > newest, context)  # or an earlier one would be undone
    if not history:
        raise BadInput("there is nothing to undo", "nothing-to-undo")
    changes = [each.item and each.item.change for each in history]
    return tuple(
        each for each, change in zip(history, changes, strict=True) if change == changes[0]
    )


def _insist_on_records(matters: Callable[[str], bool], context: Context) -> None:
    """Raise for a record of the trash that cannot be read, if its file's name ``matters``."""
    for notice in context.disk.notes.notices:
        if notice.code == "item-unreadable" and matters(os.path.basename(notice.path or "")):
            raise BadInput(notice.message, notice.code)


def plan_restore(
    context: Context, saved: Saved, listed: tuple[Environment, ...], python: Environment | None
) -> Plan:
    """An errand: the plan for ``restore``, on the chosen ``python`` or one of ``listed``."""
    plan = Plan(action="restore", prefix=saved.prefix)
    if not os.path.isabs(saved.prefix):
        return plan.refusing("receipt-unreadable", f"{saved.files[-1]} gives no absolute path")
    if context.disk.own_kind(saved.prefix) != "missing":
        return plan.refusing("exists", _TAKEN)
    plan = _with_environment(plan, saved, listed, python, context)
    for each in _other_paths(saved.item, context):
        if each.kept and context.disk.own_kind(each.path) == "missing":
            plan = plan.adding(PutBack(each.path, each.kept))
        elif each.kept:  # the old one stays in the trash
            plan = _leaving(plan, each.path).adding(Remove(each.kept))
    return _finished(plan, saved, context)


def plan_undos(
    context: Context, change: tuple[Saved, ...], listed: tuple[Environment, ...]
) -> list[Plan]:
    """An errand: a plan for each environment of a change."""
    return [_undo(saved, listed, context) for saved in change]


def _undo(saved: Saved, listed: tuple[Environment, ...], context: Context) -> Plan:
    item, disk = saved.item, context.disk
    assert item
    why = f"it takes back the {_VERBS[item.action]} of {item.saved.astimezone():%Y-%m-%d %H:%M}"
    plan = Plan(action="undo", prefix=item.prefix, why=why)
    if any(is_within(item.prefix, each.path) for each in item.paths):
        plan = _displacing(plan, item, context)
    if item.tree:
        present = plan.receipt
        plan = replace(_with_environment(plan, saved, listed, None, context), receipt=present)
    elif item.action == "repair" and not disk.is_folder(item.prefix):
        reason = "the environment is no longer there, so only its old files would come back"
        plan = plan.refusing("project-gone", reason, forceable=True)
    for each in _other_paths(item, context):
        is_taken = disk.own_kind(each.path) != "missing"
        status = disk.status(each.path) if disk.own_kind(each.path) == "file" else None
        if status and status.st_mtime > item.saved.timestamp():
            plan = plan.warning(f"{each.path} has changed since, and goes to the trash")
        if each.kept:
            plan = plan.adding(PutBack(each.path, each.kept))
        elif is_taken and Remove(each.path) not in plan.steps:
            plan = plan.adding(Remove(each.path))
    return _finished(plan, saved, context)


def _displacing(plan: Plan, item: Item, context: Context) -> Plan:
    """What is at the prefix now goes to the trash, and so has a removal's refusals and receipt."""
    prefix, disk = item.prefix, context.disk
    kind = disk.own_kind(prefix)
    if kind == "missing" or (kind == "folder" and not disk.listing(prefix)):
        return plan
    record = context.identify(prefix)
    if record is None or record.prefix != prefix:
        return plan.refusing("exists", "something else is there now: move it away first")
    removal = plan_removals(context, (Target(record),))[0].plan
    # A sync changes an environment that is in use or another user's, and so may its undo.
    tolerated = ("active", "in-use", "not-yours") if item.action == "sync" else ()
    return replace(
        plan,
        environment=record,
        receipt=removal.receipt,
        steps=() if item.tree else removal.steps,
        refusals=tuple(each for each in removal.refusals if each.code not in tolerated),
        fingerprint=removal.fingerprint,
        needs_idle=not tolerated,
    )


def _with_environment(
    plan: Plan,
    saved: Saved,
    listed: tuple[Environment, ...],
    python: Environment | None,
    context: Context,
) -> Plan:
    """Bring back the environment's own folder."""
    item, receipt, prefix = saved.item, saved.receipt, saved.prefix
    kept = item.tree if item else None
    if item and (reason := missing_tree(item, context)):
        advice = (
            "its receipt alone can install it again, without your own files, "
            "and the trash then forgets that folder"
        )
        plan, kept = plan.refusing("unread", f"{reason}; {advice}", forceable=True), None
    project = receipt.project if receipt else None
    if project and is_within(prefix, project) and context.disk.kind(project) == "missing":
        plan = plan.refusing("project-gone", f"its project, {project}, is gone", forceable=True)
    if item and kept and not (python or (item.emptied and receipt and receipt.own is not None)):
        return plan.adding(PutBack(prefix, kept))
    if receipt is None:
        return plan.refusing("no-receipt", "its receipt has been deleted")
    is_free = context.disk.own_kind(prefix) == "missing"
    plan = replace(plan, receipt=receipt).adding(Create(prefix) if is_free else Replace(prefix))
    plan = _reinstalling(plan, receipt, kept, listed, python, context)
    return plan if kept else _with_what_the_receipt_lists(plan, receipt, item, context)


def _reinstalling(
    plan: Plan,
    receipt: Receipt,
    kept: str | None,
    listed: tuple[Environment, ...],
    python: Environment | None,
    context: Context,
) -> Plan:
    base = None
    if receipt.base_executable or receipt.options:
        had = Series.of(receipt)
        if python:
            base = as_base(python, context)
        elif had:
            base = closest_base(had, receipt.version, receipt.base_executable, listed, context)
        if base is None:
            reason = had.how_to_get() if had else "its Python is not known: give --python"
            return plan.refusing("no-python", reason)
    elif python:
        reason = "it has a Python of its own, and takes no other"
        return plan.refusing("python-is-a-package", reason)
    return rebuilding(plan, receipt, base, context, kept)


def _with_what_the_receipt_lists(
    plan: Plan, receipt: Receipt, item: Item | None, context: Context
) -> Plan:
    """The links that led into it, and files such as a kernel, if the trash does not have them."""
    steps: list[Write | Link] = [Write(path, text) for path, text in receipt.files.items()]
    steps += [Link(path, target) for path, target in receipt.links.items()]
    covered = [plan.prefix, *(each.path for each in _other_paths(item, context))]
    for step in steps:
        if not any(is_within(step.path, path) for path in covered):
            is_free = context.disk.own_kind(step.path) == "missing"
            plan = plan.adding(step) if is_free else _leaving(plan, step.path)
    return plan


def _other_paths(item: Item | None, context: Context) -> list[Displaced]:
    """What else the change touched, the last first, less what the trash no longer has."""
    disk = context.disk
    return [
        each
        for each in reversed(item.paths if item else ())
        if not (item and each.kept and each.path == item.prefix)
        and not (each.kept and disk.own_kind(each.kept) == "missing")
    ]


def _leaving(plan: Plan, path: str) -> Plan:
    return plan.warning(f"{path} has been made again since, and is left as it is")


def _finished(plan: Plan, saved: Saved, context: Context) -> Plan:
    plan = plan.adding(*(saved.item.registers if saved.item else ()))
    for gap in gaps_in(saved, context):
        plan = plan.refusing("incomplete", gap, forceable=True)
    if saved.item:
        plan = _minding_shared_files(plan, saved.item, context)
    plan = _forgetting(plan, saved, context)
    kept = saved.item.kept if saved.item else ()
    return with_fingerprint(plan, context, [*saved.files, *kept])


def _minding_shared_files(plan: Plan, item: Item, context: Context) -> Plan:
    """Refuse if a file that would come back has been changed through one of its hard links."""
    paths = tuple(p for p in item.paths if p.kept and context.disk.own_kind(p.kept) != "missing")
    try:
        changed = changed_files(item.name, paths, context)
    except BadInput as error:
        reason = f"cannot tell whether its files are as they were: {error}"
        return plan.refusing("incomplete", reason, forceable=True)
    if changed is None:
        return plan
    if changed:
        reason = (
            "what was changed in place cannot be as it was, since the trash had only a hard link "
            f"to it: {first_few(changed, _NAMED)}"
        )
        plan = plan.refusing("edited", reason, forceable=True)
    description = "check the files that it shares by hard links"
    check = Call.of(description, check_shared, item.name, paths, tuple(changed))
    return replace(plan, steps=(check, *plan.steps))


def _forgetting(plan: Plan, saved: Saved, context: Context) -> Plan:
    """Take it out of the trash and the history, but keep the record of any package left out."""
    item, description = saved.item, "take it out of the trash, with its receipt"
    is_partial = any(refusal.code == "not-rebuildable" for refusal in plan.refusals)
    if not (item and missing_tree(item, context)):
        return plan if is_partial else plan.adding(saved.deleting(description))
    if is_partial:
        saved, description = replace(saved, files=saved.files[:1]), "take it out of the trash"
    # A folder that is only out of reach has the user's files, and may be back at any moment.
    is_gone = context.disk.own_kind(str(item.tree)) == "missing"
    folders = filter(context.disk.is_folder, item.folders if is_gone else ())
    return plan.adding(Delete(description, (*saved.records, *folders)))
