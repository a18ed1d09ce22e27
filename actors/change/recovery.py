"""Tidy up after earlier changes: those that a kill cut short, and those that met a full disk.

Nothing here waits for a lock. One that is held belongs to a change in progress.
"""

import os
from contextlib import suppress

from pyroost.actors.change.journal import BEGUN, COMMITTED, JOURNALS, Journal, Transaction
from pyroost.actors.change.lock import key_of
from pyroost.actors.change.messages import OnEvent, PlanCommitted, Remark
from pyroost.actors.change.store import Store
from pyroost.actors.change.trash import Trash
from pyroost.locators.model.notices import BadInput


def settle_abandoned(state: str, tell: OnEvent, *, announce: bool) -> None:
    """Settle each journal whose lock is free.

    With ``announce``, a commit is told of, since this child stands in for the one that made it.
    """
    try:
        store = Store(state, may_use_spare=True)
        folders = [os.path.join(folder, JOURNALS) for folder in store.folders]
        names = [name for each in folders if os.path.isdir(each) for name in os.listdir(each)]
    except OSError:
        return
    for name in sorted(name for name in names if name.endswith((BEGUN, COMMITTED))):
        try:
            if journal := store.read(os.path.join(JOURNALS, name), Journal):
                with store.lock_if_free(journal.prefix, beside=journal.lock_beside) as is_ours:
                    if is_ours:
                        settle(journal.prefix, store, tell, announce=announce)
        except (OSError, BadInput) as error:
            tell(Remark(f"an earlier change is still unfinished: {error}"))


def settle(prefix: str, store: Store, tell: OnEvent, *, announce: bool = False) -> None:
    """Finish the prefix's journal if that was committed, or else undo it. Hold its lock."""
    for suffix in (COMMITTED, BEGUN):
        name = os.path.join(JOURNALS, key_of(prefix) + suffix)
        if journal := store.read(name, Journal):
            break
    else:
        return
    folder = next(each for each in store.folders if os.path.lexists(os.path.join(each, name)))
    transaction = Transaction(store, journal, folder)
    if suffix == BEGUN:
        verb, warnings = "undid", transaction.undo(late=True)
    else:
        if announce:
            tell(PlanCommitted(journal.prefix))
        verb, warnings = "finished", transaction.finish()
    change = f"{journal.action} {journal.prefix}"
    for message in warnings or [f"{verb} an earlier change that was cut short: {change}"]:
        tell(Remark(message))


def bring_records_home(state: str, tell: OnEvent) -> None:
    """Move what a full disk sent to the spare folder, which lasts only until a restart."""
    with suppress(OSError, BadInput):
        store = Store(state, may_use_spare=True)
        for item in (trash := Trash(store)).stranded():
            if store.folder != state:
                where = f"until a change finds room in {state}, only memory has"
                tell(Remark(f"{where} that {item.prefix} is kept in {item.tree}"))
                continue
            with store.lock_if_free(item.prefix) as is_ours:
                if is_ours:
                    trash.bring_home(item.name)
        if store.folder == state:
            store.drop_spare()
