"""The runtime's own errands. An errand is a function that reads the disk, and so runs in a worker.

It takes a context and then any arguments. Its annotations say how those and its result travel.
The host imports it in order to name it, so these leave their heavy imports to the worker.
"""

from msgspec.structs import replace

from pyroost.actors.contracts.setup import Invocation, Setup
from pyroost.locators.disk.context import Context, Run
from pyroost.locators.layouts.locator import Preference
from pyroost.locators.model.plan import Plan
from pyroost.locators.model.record import Environment
from pyroost.locators.model.selection import Selection


def read_setup(_: Context, invocation: Invocation) -> Setup:
    from pyroost.actors.worker.prepare import prepare

    return prepare(invocation)


def resolve_path(context: Context, path: str, run: Run) -> Environment:
    from pyroost.locators.search.resolve import resolve

    # What an earlier listing met must not decide the answer.
    return resolve(path, run, replace(context, retry_unresponsive=True))


def choose(
    context: Context,
    path: str,
    others: tuple[Environment, ...],
    of_plugins: dict[str, Preference],
    ignore_active: bool,
    variables: dict[str, str] | None,
) -> tuple[Selection, bool]:
    from pyroost.locators.choice.answer import select
    from pyroost.locators.common.variables import with_all_variables

    if variables is not None:
        context = with_all_variables(context, variables)
    return select(path, context, others, of_plugins, ignore_active=ignore_active)


def find_irrelevant(
    context: Context, kinds: tuple[str, ...], managers: tuple[str, ...], bases_only: bool
) -> list[str]:
    from pyroost.locators.search.relevance import irrelevant_managers

    return sorted(irrelevant_managers(kinds, managers, bases_only, context))


def ask_plugin(context: Context, target: str, path: str) -> dict[str, Preference]:
    """This runs the plug-in's code, and so belongs in that plug-in's own worker."""
    from pyroost.actors.worker import plugins

    try:
        manager = plugins.load(target)
    except Exception:  # its scan says why
        return {}
    return plugins.preferences(manager, path, context)


def amend_plan(context: Context, target: str, draft: Plan) -> Plan | None:
    """This too runs the plug-in's code, in its own worker."""
    from pyroost.actors.worker import plugins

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


def serve_watches(incoming: int, outgoing: int, _: object) -> None:
    """Not an errand, but what a worker becomes for the watcher."""
    from pyroost.actors.worker.watcher import serve

    serve(incoming, outgoing)


def serve_checks(incoming: int, outgoing: int, _: object) -> None:
    """The same for the checker."""
    from pyroost.actors.worker.checker import serve

    serve(incoming, outgoing)
