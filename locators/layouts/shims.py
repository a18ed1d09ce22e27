"""Stand-ins for Python, whose answer depends on where they are called. Never listed or run."""

import os
import re

from pyroost.locators.disk.context import Context
from pyroost.locators.disk.places import real_folders
from pyroost.locators.layouts.locator import locators_of
from pyroost.locators.layouts.store_packages import behind_alias
from pyroost.locators.layouts.wrappers import is_script
from pyroost.locators.model.patterns import lazy_pattern
from pyroost.locators.model.variables import PROBING

_ASKS_PYROOST = lazy_pattern(rb"""^[^#\n]*\bpyroost["']?[ \t]+(?:which|run)\b""", re.MULTILINE)


def is_shim(path: str, context: Context) -> bool:
    """Whether ``path`` is a shim, or a link that passes through one."""
    disk = context.disk
    shims = disk.shared(_shim_folders, context=context)
    if any(disk.real(os.path.dirname(step)) in shims for step in disk.link_chain(path)):
        return behind_alias(path, context) == path  # a Store alias means one Python, if it is known
    return _asks_pyroost(path, context)


def _asks_pyroost(path: str, context: Context) -> bool:
    """A wrapper that asks us for the interpreter would loop if we gave it itself."""
    if not is_script(path, context):
        return False
    # It may ask through another program. If our own probe is asking, any script may be the one.
    return bool(context.variable(PROBING) or _ASKS_PYROOST.search(context.disk.read_head(path)))


def _shim_folders(context: Context) -> frozenset[str]:
    with_shims = [each.shims for each in locators_of(context) if each.shims]
    return real_folders((folder for shims in with_shims for folder in shims(context)), context)
