"""The user's ``search_paths``: environments, interpreters, folders of either, or patterns.

An editor fills these from a repository's own settings, so nothing they name is run.
"""

import os
from collections.abc import Iterator

from pyroost.locators.disk.context import Context
from pyroost.locators.disk.globs import matches
from pyroost.locators.layouts.identify import environment_style
from pyroost.locators.layouts.interpreters import is_python_name, python_names
from pyroost.locators.layouts.locator import Discovery, Locator


def find(context: Context) -> Iterator[str]:
    for pattern in context.search_paths:
        for path in matches(pattern, context):
            # Much of what a pattern matches may be something else, and that is no fault.
            fault = _fault(path, context) if path == pattern else None
            if fault:
                context.disk.notes.notice("missing", f"the search path {path} {fault}", path)
            else:
                yield from _candidates(path, context)


def _candidates(path: str, context: Context) -> Iterator[str]:
    disk = context.disk
    real, kind = disk.resolve(path)
    if kind != "folder":
        if is_python_name(os.path.basename(path)):
            yield path
        return
    yield path
    names = disk.listing(real)
    if environment_style(real, names, context) is None:
        yield from filter(disk.is_folder, disk.children(path))
        yield from (os.path.join(path, name) for name in python_names(names))


def _fault(path: str, context: Context) -> str | None:
    """A place that does not answer, or may not be read, is named with all others of its sort."""
    kind = context.disk.kind(path)
    if kind in ("folder", "unknown") or context.disk.is_forbidden(path):
        return None
    if kind == "missing":
        return "does not exist"
    return None if is_python_name(os.path.basename(path)) else "is neither a folder nor a Python"


LOCATOR = Locator(
    manager="venv",
    discovery=Discovery(find=find, finds_slowly=True, run="known"),
)
