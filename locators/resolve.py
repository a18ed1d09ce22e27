"""Describe one interpreter or environment, as a listing with the same context would."""

from collections.abc import Iterator

from pyroost.locators.context import Context, Run
from pyroost.locators.identify import identify
from pyroost.locators.record import Environment, merge
from pyroost.locators.shims import is_shim
from pyroost.locators.tools import system
from pyroost.locators.walk import walk


class NotAnEnvironment(Exception):
    pass


def resolve(path: str, run: Run, context: Context) -> Environment:
    record = identify(path, context, run, as_alias=False)
    if record is None:
        raise NotAnEnvironment(_why_not(path, run, context))
    decided = not (context.disk.calls.skipped_places or context.disk.undecided)
    others = [each for each in _other_sightings(record, context) if each.id == record.id]
    # A dead entry on PATH could only add an alias, which is not worth the whole deadline.
    context.disk.calls.satisfied = decided and not context.disk.calls.background
    return merge([record, *others])


def _other_sightings(record: Environment, context: Context) -> Iterator[Environment]:
    """PATH may hold further aliases, and a workspace may reveal the project."""
    target = context.disk.real(record.executable) if record.executable else None
    for path in system.find(context):
        if context.disk.real(path) == target and (found := identify(path, context, "known")):
            yield found
    if record.project is None and record.prefix is not None:
        yield from (found for _, found in walk(context.workspaces, context, only=record.prefix))


def _why_not(path: str, run: Run, context: Context) -> str:
    real, kind = context.disk.resolve(path)
    if kind == "unknown":
        return f"no answer from {min(context.disk.calls.skipped_places, default=real)}"
    if context.disk.is_forbidden(path):
        return f"cannot read {path}: permission denied"
    if kind == "missing":
        return f"{path} does not exist"
    if kind == "folder":
        return f"{path} holds no Python environment"
    if is_shim(path, context):
        return f"{path} is a shim, whose Python depends on the folder; try `pyroost which`"
    if run == "never":
        return f"{path} is not a Python interpreter, as far as its files tell"
    return f"{path} is not a Python interpreter"
