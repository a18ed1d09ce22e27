"""A plan's fingerprint: taken when the plan is made, and checked under its lock.

It is narrower than a scan's. Removing one environment changes the folder that holds the next,
and that must not spoil the next one's plan.
"""

import os
import stat
from collections.abc import Iterable

from msgspec.structs import replace

from pyroost.locators.disk.calls import PathBlocked
from pyroost.locators.disk.context import Context
from pyroost.locators.model.plan import Plan


def with_fingerprint(plan: Plan, context: Context, relied_on: Iterable[str] = ()) -> Plan:
    """Add the state of each path that a step names, and of those that the plan ``relied_on``."""
    paths = [step.path for step in plan.path_steps]
    states = dict(plan.fingerprint)  # the earliest look at a path stands
    for path in (*paths, *relied_on):
        if path not in states:
            try:
                states[path] = context.disk.call(state_of, path)
            except PathBlocked:
                return plan.refusing("unread", f"no answer from {path}")
    return replace(plan, fingerprint=states)


def first_changed(plan: Plan) -> str | None:
    """A path that is no longer as it was when the plan's fingerprint was taken."""
    for path, state in plan.fingerprint.items():
        if state_of(path) != state:
            return path
    return None


def state_of(path: str) -> str:
    """What is at a path, and where that really is, so that a link swapped in above shows too."""
    folder = os.path.realpath(os.path.dirname(path))
    try:
        status = os.lstat(path)
    except OSError as error:
        return f"{error.strerror} in {folder}"
    # Not the time of the last change of status, which moves when another hard link goes.
    facts = (stat.S_IFMT(status.st_mode), status.st_ino, status.st_size, status.st_mtime_ns)
    return f"{facts} in {folder}"
