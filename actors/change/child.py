"""The process that applies plans. No Trio.

It, and not the host, holds the locks and is the tools' parent. Its standard input is a
lifeline: when that closes, even because the host was killed, it ends the tool's tree, undoes
the plan in hand, and only then unlocks. If it is killed itself, the journal is left for the
next one, which settles that before anything else.
"""

import os
import re
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from typing import NoReturn

from msgspec.structs import replace

from pyroost.actors.change import files, registers
from pyroost.actors.change.journal import BEGUN, COMMITTED, JOURNALS, Journal, Transaction
from pyroost.actors.change.lock import Lock, LockState, key_of, lock_for, lock_stem
from pyroost.actors.change.messages import Event, Order, PlanCommitted, PlanEnded, Remark
from pyroost.actors.change.steps import Interrupted, Steps, ToolLives, read_afresh
from pyroost.actors.change.trash import NO_ROOM, Store, Trash, folder_for, size_of
from pyroost.locators.disk.places import state_folder
from pyroost.locators.disk.plan_fingerprint import first_changed
from pyroost.locators.model.notices import BadInput
from pyroost.locators.model.plan import Call, Empty, Plan, Result, Run
from pyroost.locators.model.trash import Displaced, Item
from pyroost.supervision import wire
from pyroost.supervision.errors import describe
from pyroost.supervision.processes.tree import adopt_orphans, end_own_children
from pyroost.supervision.processes.usage import Usage, processes_using

LOCK_TIMEOUT = 300.0
_LOCK_POLL = 0.05
_NOTICEABLE = 0.5
_KILL_TIMEOUT = 5.0
_DELETERS = 4
_USERS_LIFETIME = 1.0


def main() -> NoReturn:
    line = sys.stdin.buffer.readline()
    if not line.endswith(b"\n"):
        os._exit(1)
    _fork_under_guard()
    cancelled = threading.Event()
    threading.Thread(target=_watch_lifeline, args=(cancelled,), daemon=True).start()
    # From a thread, as the handler may interrupt a wait that holds the event's own lock.
    signal.signal(signal.SIGTERM, lambda *_: threading.Thread(target=cancelled.set).start())
    adopt_orphans()
    Applier(wire.decode(line, Order), cancelled, _tell).run()
    os._exit(0)


def _fork_under_guard() -> None:
    """Leave a parent behind, to end the tools if this process is killed along with the host."""
    if sys.platform == "win32":
        return
    adopt_orphans()
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if applier := os.fork():
        os.waitpid(applier, 0)
        end_own_children(_KILL_TIMEOUT)
        os._exit(0)


def _watch_lifeline(cancelled: threading.Event) -> None:
    with suppress(OSError):
        os.read(0, 1)
    cancelled.set()


def _tell(event: Event) -> None:
    with suppress(OSError):  # with nobody listening, there is still undoing to do
        sys.stdout.buffer.write(wire.encode(event) + b"\n")
        sys.stdout.buffer.flush()


class Applier:
    """Carries out one order. Nothing waits for one prefix's lock while it holds another's."""

    def __init__(
        self, order: Order, cancelled: threading.Event, tell: Callable[[Event], None]
    ) -> None:
        self._order = order
        self._cancelled = cancelled
        self._tell = tell
        self._state = state_folder(order.context)
        self._change = os.urandom(8).hex()
        self._users: dict[str, list[Usage]] = {}
        self._users_expire = 0.0
        self._looking = threading.Lock()

    def run(self) -> None:
        if not self._order.minor:
            self._settle_abandoned()
        plans = self._order.plans
        if len(plans) > 1 and all(map(_only_deletes, plans)):
            # These mostly wait for the disk, which serves several as fast as one.
            with ThreadPoolExecutor(_DELETERS) as pool:
                self._report(pool.map(self._apply, plans))
        else:
            self._report(map(self._apply, plans))
        if not self._order.minor:
            self._bring_records_home()

    def _report(self, results: Iterable[Result]) -> None:
        for result in results:
            self._tell(PlanEnded(result))

    def _apply(self, plan: Plan) -> Result:
        if plan.refusals:
            return Result.unapplied(plan)
        try:
            store = Store(self._state, may_use_spare=plan.uses_trash or plan.action == "empty")
            lock = lock_for(plan.prefix, store.folder, beside=plan.lock_beside)
            try:
                self._acquire(lock, plan, store)
                # Whoever we waited for may have been killed.
                self._settle(key_of(plan.prefix), store)
                if changed := first_changed(plan):
                    reason = f"{changed} has changed since the plan was made"
                    return Result.of(plan, "refused", reason, "stale")
                if plan.needs_idle and (users := self._users_of(plan.prefix)):
                    return Result.of(plan, "refused", str(users[0]), "in-use")
                return self._transact(plan, lock, store)
            finally:
                lock.release()
        except Interrupted:
            return Result.of(plan, "interrupted", "it was interrupted", "interrupted")
        except BadInput as error:
            return Result.of(plan, "failed", str(error), error.code)
        except OSError as error:
            return Result.of(plan, "failed", self._explain(error, plan), "os-error")
        except Exception as error:
            return Result.of(plan, "failed", describe(error), "internal-error")

    def _explain(self, error: OSError, plan: Plan) -> str:
        cause = error.strerror or str(error)
        reason = f"{error.filename}: {cause}" if error.filename else cause
        if plan.action == "remove" and error.errno in NO_ROOM:  # just when one is wanted
            remedy = "free a little space there, or point PYROOST_STATE_DIR at another disk"
            return f"{reason}; a removal first writes to {self._state}: {remedy}"
        return reason

    def _users_of(self, prefix: str) -> list[Usage]:
        """One look at every process serves all the plans that follow within a moment."""
        with self._looking:
            if time.monotonic() > self._users_expire:
                prefixes = [plan.prefix for plan in self._order.plans]
                names = {os.path.basename(prefix) for prefix in prefixes}
                self._users = processes_using(prefixes, lambda path: _real_if_like(path, names))
                self._users_expire = time.monotonic() + _USERS_LIFETIME
            return self._users.get(prefix, [])

    def _transact(self, plan: Plan, lock: Lock, store: Store) -> Result:
        transaction = self._begin(plan, _item_name(plan) if plan.uses_trash else None, store)
        journal = transaction.journal
        steps = Steps(plan, self._order, transaction, lock, self._cancelled, self._tell)
        try:
            steps.take_all()
            plan = plan.warning(*steps.losses())
            item = self._put_in_trash(plan, transaction, store)
            for name in journal.empty:
                read_afresh()
                Trash(store).examine(name, self._order.context)
                if self._cancelled.is_set():
                    raise Interrupted
            transaction.commit()
        except ToolLives as error:
            if plan.lock_beside:  # VS Code cannot see that the tool still holds it
                lock.retain()
            raise BadInput(f"{error}; a later change will undo its work", "tool-lives") from None
        except BaseException:
            with suppress(OSError):
                for loss in steps.losses():
                    self._tell(Remark(loss))
            self._undo(transaction)
            raise
        self._tell(PlanCommitted(plan.prefix))
        result = Result.of(plan.warning(*transaction.finish()), "done")
        if journal.empty:
            return replace(result, bytes=transaction.freed)
        if item:
            until = item.kept_until(self._order.context.trash_days)
            held = plan.bytes if plan.action == "remove" else size_of(item.kept)
            return replace(result, bytes=held, kept_until=until and until.isoformat())
        is_left = any(each.aside and os.path.lexists(each.aside) for each in journal.entries)
        return replace(result, bytes=0) if is_left else result  # a warning names what is left

    def _begin(self, plan: Plan, name: str | None, store: Store) -> Transaction:
        if name:
            places = partial(
                folder_for, name=name, state=self._state, home=self._order.context.home
            )
            with suppress(OSError):  # such as no room for a folder, which a rename does not need
                (transaction := Transaction(store, Journal.of(plan, name, places))).begin()
                return transaction
        (transaction := Transaction(store, Journal.of(plan, name))).begin()
        return transaction

    def _put_in_trash(self, plan: Plan, transaction: Transaction, store: Store) -> Item | None:
        """Record what the steps displaced. A path that is as it was leaves nothing."""
        journal, paths = transaction.journal, []
        if journal.item is None:
            return None
        for entry in journal.entries:
            if entry.aside and not entry.source and files.is_same(entry.aside, entry.path):
                transaction.discard(entry.aside)
            elif entry.aside or os.path.lexists(entry.path):
                paths.append(Displaced(entry.path, entry.aside))
        item = Item(
            name=journal.item,
            change=self._change,
            saved=datetime.now(UTC),
            action=plan.action,
            prefix=plan.prefix,
            paths=tuple(paths),
            registers=registers.reverse_of(journal.unregister),
            folders=journal.folders,
        )
        if not (item.kept or (item.is_undoable and item.paths)):
            return None
        Trash(store).add(item, plan.receipt if item.tree else None)
        return item

    def _undo(self, transaction: Transaction) -> None:
        try:
            warnings = transaction.undo()
        except OSError as error:
            message = f"it could not be undone yet, which the next change will try: {error}"
            raise BadInput(message, "not-undone") from None
        for warning in warnings:
            self._tell(Remark(warning))

    def _acquire(self, lock: Lock, plan: Plan, store: Store) -> None:
        began = time.monotonic()
        announced = False
        while not self._cancelled.is_set():
            obstacle = _try_lock(lock, plan.prefix, store, from_retained=plan.action == "remove")
            if obstacle is None:
                return
            waited = time.monotonic() - began
            fault = f"the lock {lock.folder} {obstacle.description}"
            if obstacle.name == "retained":
                raise BadInput(
                    f"{fault}; once that has ended, run `pyroost script clear`", "locked"
                )
            if obstacle.name == "malformed":
                raise BadInput(f"{fault}; delete it if nothing is building there", "locked")
            if waited > LOCK_TIMEOUT:
                raise BadInput(f"{fault}, and has been for {LOCK_TIMEOUT:.0f} s", "locked")
            if waited > _NOTICEABLE and not announced:
                announced = True
                self._tell(Remark(f"waiting: {fault}"))
            self._cancelled.wait(_LOCK_POLL)
        raise Interrupted

    def _settle_abandoned(self) -> None:
        """Settle each journal whose lock is free. The others belong to changes in progress."""
        try:
            store = Store(self._state, may_use_spare=True)
            folders = [os.path.join(folder, JOURNALS) for folder in store.folders]
            names = [name for each in folders if os.path.isdir(each) for name in os.listdir(each)]
        except OSError:
            return
        for name in sorted(name for name in names if name.endswith((BEGUN, COMMITTED))):
            try:
                if journal := store.read(os.path.join(JOURNALS, name), Journal):
                    with _if_free(journal.prefix, store, beside=journal.lock_beside) as is_ours:
                        if is_ours:
                            self._settle(key_of(journal.prefix), store)
            except (OSError, BadInput) as error:
                self._tell(Remark(f"an earlier change is still unfinished: {error}"))

    def _settle(self, key: str, store: Store) -> None:
        for suffix in (COMMITTED, BEGUN):
            name = os.path.join(JOURNALS, key + suffix)
            if journal := store.read(name, Journal):
                break
        else:
            return
        folder = next(each for each in store.folders if os.path.lexists(os.path.join(each, name)))
        transaction = Transaction(store, journal, folder)
        if suffix == BEGUN:
            verb, warnings = "undid", transaction.undo(late=True)
        else:
            if not self._order.plans:  # this child stands in for one that was killed
                self._tell(PlanCommitted(journal.prefix))
            verb, warnings = "finished", transaction.finish()
        change = f"{journal.action} {journal.prefix}"
        for message in warnings or [f"{verb} an earlier change that was cut short: {change}"]:
            self._tell(Remark(message))

    def _bring_records_home(self) -> None:
        """Move what a full disk sent to the spare folder, which lasts only until a restart."""
        with suppress(OSError, BadInput):
            store = Store(self._state, may_use_spare=True)
            for item in (trash := Trash(store)).stranded():
                if store.folder != self._state:
                    where = f"until a change finds room in {self._state}, only memory has"
                    self._tell(Remark(f"{where} that {item.prefix} is kept in {item.tree}"))
                    continue
                with _if_free(item.prefix, store) as is_ours:
                    if is_ours:
                        trash.bring_home(item.name)
            if store.folder == self._state:
                store.drop_spare()


def _try_lock(
    lock: Lock, prefix: str, store: Store, *, from_retained: bool = False
) -> LockState | None:
    """As ``Lock.try_acquire``. On a full disk, a rival may have locked in another folder."""
    if obstacle := lock.try_acquire(from_retained=from_retained):
        return obstacle
    for folder in set(store.folders) - {store.folder}:
        if (rival := Lock(lock_stem(prefix, folder)).state()).name == "held":
            lock.release()
            return rival
    return None


@contextmanager
def _if_free(prefix: str, store: Store, *, beside: bool = False) -> Iterator[bool]:
    """Hold a prefix's lock if nobody else does, and say whether that is so."""
    lock = lock_for(prefix, store.folder, beside=beside)
    try:
        yield _try_lock(lock, prefix, store) is None
    finally:
        lock.release()


def _item_name(plan: Plan) -> str:
    label = plan.environment.id if plan.environment else key_of(plan.prefix)[:16]
    label = re.sub(r"[^\w-]", "_", label, flags=re.ASCII)[:64]
    return f"{datetime.now(UTC):%Y%m%d%H%M%S%f}-{label}"


def _only_deletes(plan: Plan) -> bool:
    """Whether it spends its time deleting, and may do so beside others.

    A plan that starts a program must be alone, since it ends every child of this process.
    """
    deletes = plan.is_cache or any(isinstance(step, Empty) for step in plan.steps)
    return deletes and not any(isinstance(step, Run | Call) for step in plan.steps)


def _real_if_like(path: str, names: set[str]) -> str:
    """Another process's path may be on a dead mount, so one that is unlike ours is left alone."""
    return path if names.isdisjoint(path.split(os.sep)) else os.path.realpath(path)
