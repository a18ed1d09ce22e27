"""Apply each plan of an order, so that it is either done or undone.

The order of work is fixed: lock, check that the plan still holds, write the journal, take the
steps, record what they displaced, commit, and finish. Until the commit, any failure undoes it.
"""

import os
import threading
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from msgspec.structs import replace

from pyroost.actors.change import recovery
from pyroost.actors.change.journal import Transaction
from pyroost.actors.change.lock import Lock
from pyroost.actors.change.messages import OnEvent, Order, PlanCommitted, PlanEnded, Remark
from pyroost.actors.change.steps import Interrupted, Steps, ToolLives, read_afresh
from pyroost.actors.change.store import NO_ROOM, Store
from pyroost.actors.change.trash import Trash, size_of
from pyroost.locators.disk.places import state_folder
from pyroost.locators.disk.plan_fingerprint import first_changed
from pyroost.locators.model.notices import BadInput
from pyroost.locators.model.plan import Call, Empty, Plan, Result, Run
from pyroost.supervision.errors import describe
from pyroost.supervision.processes.usage import Usage, processes_using

LOCK_TIMEOUT = 300.0
_LOCK_POLL = 0.05
_NOTICEABLE = 0.5
_DELETERS = 4
_USERS_LIFETIME = 1.0


class Applier:
    """Carries out one order. Nothing waits for one prefix's lock while it holds another's."""

    def __init__(self, order: Order, cancelled: threading.Event, tell: OnEvent) -> None:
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
            recovery.settle_abandoned(self._state, self._tell, announce=not self._order.plans)
        plans = self._order.plans
        if len(plans) > 1 and all(map(_only_deletes, plans)):
            # These mostly wait for the disk, which serves several as fast as one.
            with ThreadPoolExecutor(_DELETERS) as pool:
                self._report(pool.map(self._apply, plans))
        else:
            self._report(map(self._apply, plans))
        if not self._order.minor:
            recovery.bring_records_home(self._state, self._tell)

    def _report(self, results: Iterable[Result]) -> None:
        for result in results:
            self._tell(PlanEnded(result))

    def _apply(self, plan: Plan) -> Result:
        if plan.refusals:
            return Result.unapplied(plan)
        try:
            store = Store(self._state, may_use_spare=plan.uses_trash or plan.action == "empty")
            lock = store.lock(plan.prefix, beside=plan.lock_beside)
            try:
                self._acquire(lock, plan, store)
                # Whoever we waited for may have been killed.
                recovery.settle(plan.prefix, store, self._tell)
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
        transaction = Transaction.begun_for(plan, store, self._order.context.home)
        journal = transaction.journal
        steps = Steps(plan, self._order, transaction, lock, self._cancelled, self._tell)
        before = size_of([plan.prefix]) if plan.action == "prune" else 0
        try:
            steps.take_all()
            plan = plan.warning(*steps.losses())
            item = transaction.put_in_trash(plan, self._change, steps.stamps)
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
        if before:  # only the tool knew what it would delete
            return replace(result, bytes=max(0, before - size_of([plan.prefix])))
        if journal.empty:
            return replace(result, bytes=transaction.freed)
        if item:
            until = item.kept_until(self._order.context.trash_days)
            held = plan.bytes if plan.action == "remove" else size_of(item.kept)
            return replace(result, bytes=held, kept_until=until and until.isoformat())
        is_left = any(each.aside and os.path.lexists(each.aside) for each in journal.entries)
        return replace(result, bytes=0) if is_left else result  # a warning names what is left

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
            obstacle = store.try_lock(lock, plan.prefix, from_retained=plan.action == "remove")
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


def _only_deletes(plan: Plan) -> bool:
    """Whether it spends its time deleting, and may do so beside others.

    A plan that starts a program must be alone, since it ends every child of this process.
    """
    deletes = plan.is_cache or any(isinstance(step, Empty) for step in plan.steps)
    return deletes and not any(isinstance(step, Run | Call) for step in plan.steps)


def _real_if_like(path: str, names: set[str]) -> str:
    """Another process's path may be on a dead mount, so one that is unlike ours is left alone."""
    return path if names.isdisjoint(path.split(os.sep)) else os.path.realpath(path)
