"""uv's cache. Each wheel is unpacked in ``archive-v0/ID``, and installed from there by links.

``uv cache prune`` keeps every wheel, used or not, and deletes every environment in the cache,
those of projects too. ``uv cache clean NAME`` deletes one package's wheels, and no environment.
"""

import os

from pyroost.locators.disk.context import Context
from pyroost.locators.model.cache import Pruning, ToolCache
from pyroost.locators.model.record import normalised
from pyroost.locators.tools.uv.settings import ENVIRONMENTS, cache_folder, setting, uv_tool

_LOCK_TIMEOUT = "10"
"""Seconds. A running ``uv run`` holds the cache's lock, for which uv would wait five minutes."""


def caches(context: Context) -> list[ToolCache]:
    disk = context.disk
    folder = disk.real(cache_folder(None, context))
    names = {ENVIRONMENTS, *(n for n in disk.listing(folder) if n.startswith("environments-"))}
    homes = [os.path.join(folder, name) for name in sorted(names)]
    wheels: dict[str, dict[str, str]] = {}
    for archive in disk.children(os.path.join(folder, "archive-v0")):
        if "pyvenv.cfg" in disk.listing(archive):
            homes.append(archive)
        for name in disk.listing(archive):
            if name.endswith(".dist-info") and name[0].isalnum():
                package = normalised(name.partition("-")[0])
                wheels.setdefault(package, {})[archive] = os.path.join(archive, name, "METADATA")
    prunings = [
        Pruning(("cache", "clean"), tuple(each), name, True, tuple(each.values()))
        for name, each in sorted(wheels.items())
    ]
    buckets = tuple(each for each in disk.children(folder) if each not in homes)
    prunings.append(Pruning(("cache", "prune"), (folder,), linkable=True, spared=buckets))
    mode = context.variable("UV_LINK_MODE") or setting("link-mode", None, context)[0]
    variables = {"UV_CACHE_DIR": folder, "UV_NO_CACHE": None, "UV_LOCK_TIMEOUT": _LOCK_TIMEOUT}
    symlinks = "link-mode" if mode == "symlink" else None
    tool = uv_tool(context)
    return [ToolCache("uv", folder, tool, tuple(prunings), variables, tuple(homes), symlinks)]
