"""A cache in pip's format, which pip and Pipenv each keep."""

import os

from pyroost.locators.disk.context import Context
from pyroost.locators.disk.places import find_tool, user_cache
from pyroost.locators.model.cache import Pruning, ToolCache

_PARTS = ("http", "http-v2", "wheels")


def pip_cache(name: str, chosen: str | None, context: Context) -> ToolCache:
    """The cache of the tool with this name, at the ``chosen`` folder or else its usual one."""
    below = {"pip": ("Cache",), "pipenv": ("pipenv", "Cache")}[name] if context.windows else ()
    folder = context.disk.real(chosen or os.path.join(user_cache(context), name, *below))
    pips = [find_tool(each, context) for each in ("pip", "pip3")]
    purge = Pruning(("cache", "purge"), tuple(os.path.join(folder, part) for part in _PARTS))
    return ToolCache(
        name,
        folder,
        next((each for each in pips if each.executable), pips[0]),
        (purge,),
        {"PIP_CACHE_DIR": folder, "PIP_NO_CACHE_DIR": None, "PIP_CONFIG_FILE": os.devnull},
    )
