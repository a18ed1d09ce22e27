"""Drive the locators in this process, with no actors or workers."""

import os
import platform

from pyroost.actors.worker.setup import _declared
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.passes import Passes
from pyroost.locators.disk.pieces import Pieces, kept_pieces
from pyroost.locators.layouts.identify import identify
from pyroost.locators.model.record import merge
from pyroost.locators.search.registry import manager_names, new_reader
from pyroost.locators.search.scans import scan
from pyroost.supervision.processes.capture import capture_line


def context_for(folder, *, workspaces=(), path=(), variables=None, **fields):
    """A context that sees only ``folder``: home is ``folder/home``, and ``/`` is ``folder/root``.

    Like a real context, it refuses a variable that no locator has declared.
    """
    variables = {name: str(value) for name, value in (variables or {}).items()}
    assert _declared(variables) == variables
    defaults = {"home": str(folder / "home"), "root": str(folder / "root")}
    return Context(
        workspaces=tuple(map(str, workspaces)),
        path=tuple(map(str, path)),
        variables=variables,
        **{"machine": platform.machine(), **defaults, **fields},
    )


def call(function, *arguments, reader=None):
    """Call a function that reads through ``context.disk``."""
    reader = reader or new_reader(runner=capture_line)

    def work():
        kept_pieces.set(Pieces())  # as in the daemon, where a step's context is a stand-in
        return [function(*arguments)]

    return Passes(work, reader).run()[0]


def identified(path, context):
    return call(identify, os.fspath(path), context)


def found(context, managers=None):
    """What these managers, or all of them, find together."""
    sightings = {}
    for manager in managers or manager_names(context.platform):
        for _, record in call(lambda m: list(scan(m, context.workspaces, context)), manager):
            sightings.setdefault(record.id, []).append(record)
    return [merge(records) for records in sightings.values()]


def by_prefix(records):
    return {record.prefix: record for record in records}
