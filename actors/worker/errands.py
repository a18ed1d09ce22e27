"""The runtime's own errands. An errand is a function that reads the disk, and so runs in a worker.

It takes a context and then any arguments. Its annotations say how those and its result travel.
"""

from msgspec.structs import replace

from pyroost.actors.jobs import Invocation, Setup
from pyroost.actors.worker import plugins
from pyroost.actors.worker.setup import prepare
from pyroost.locators.disk.context import Context, Run
from pyroost.locators.layouts.locator import Preference
from pyroost.locators.model.plan import Plan
from pyroost.locators.model.record import Environment
from pyroost.locators.search.resolve import resolve


def read_setup(_: Context, invocation: Invocation) -> Setup:
    """Work out a caller's setup in a worker, since reading its settings may block."""
    return prepare(invocation)


def resolve_path(context: Context, path: str, run: Run) -> Environment:
    """Identify the environment at ``path``, trying again an interpreter that was unresponsive."""
    # What an earlier listing met must not decide the answer.
    return resolve(path, run, replace(context, retry_unresponsive=True))


def ask_plugin(context: Context, target: str, path: str) -> dict[str, Preference]:
    """This runs the plug-in's code, and so belongs in that plug-in's own worker."""
    try:
        manager = plugins.load(target)
    except Exception:  # its scan says why
        return {}
    return plugins.preferences(manager, path, context)


def amend_plan(context: Context, target: str, draft: Plan) -> Plan | None:
    """This too runs the plug-in's code, in its own worker."""
    try:
        manager = plugins.load(target)
    except Exception:  # its scan says why
        return None
    return plugins.amended(manager, draft, context)


def follow_links(context: Context, path: str) -> tuple[str, str]:
    """Where a path leads, and what kind of thing is there."""
    return context.disk.resolve(path)


def inode_of(context: Context, path: str) -> int | None:
    status = context.disk.status(path)
    return status.st_ino if status else None
