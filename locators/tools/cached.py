"""The environments that uvx, ``pipx run``, ``pixi exec`` and pre-commit keep in their caches.

Nobody chooses one, and its tool makes it again when it is gone. But each holds packages that get
run, so a listing has them. ``is_cached`` tells them from the rest.
"""

import os
import re
from collections.abc import Iterator

from pyroost.locators.common.project_tools import folders_in
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.places import find_tool, real_folders, user_cache, xdg_cache
from pyroost.locators.layouts.locator import Claim, Discovery, Layout, Locator
from pyroost.locators.tools import pipx, pixi
from pyroost.locators.tools.uv import settings as uv

_UV_DIGEST = re.compile(r"[0-9a-f]{16}")
_UV_ARCHIVE = "archive-v0"
_PIPX_DIGEST = re.compile(r"[0-9a-f]{15}")
_HOOK_ENVIRONMENTS = ("py_env-", "conda-")


# uvx, and `uv run --with`


def find_uvx(context: Context) -> Iterator[str]:
    """``environments-v2/INTERPRETER/PACKAGES``, both digests, leads into the archive.

    The archive itself is not searched, since it also has a folder for every wheel.
    """
    for cache in dict.fromkeys((uv.cache_folder(None, context), uv.default_cache(context))):
        parents = [os.path.join(cache, name) for name in (uv.ENVIRONMENTS, "environments-v1")]
        for folder in folders_in(parents, context):
            if _UV_DIGEST.fullmatch(os.path.basename(folder)):
                for name in sorted(filter(_UV_DIGEST.fullmatch, context.disk.listing(folder))):
                    path = os.path.join(folder, name)
                    written = context.disk.text(path)  # on Windows, a file stands in for the link
                    yield (written and context.expand(written.strip(), cache)) or path


def claim_uvx(layout: Layout, context: Context) -> Claim | None:
    if os.path.basename(layout.parent) == _UV_ARCHIVE and "uv" in layout.config:
        return Claim("uvx", uv.uv_tool(context))
    return None


# pipx run. With uv as its backend, it runs uvx instead.


def _pipx_caches(context: Context) -> frozenset[str]:
    usual = os.path.join(user_cache(context), "pipx")
    in_homes = (os.path.join(home, ".cache") for home in pipx.homes(context))
    on_windows = os.path.join(usual, "pipx", "Cache") if context.windows else None
    return real_folders((usual, on_windows, *in_homes), context)


def find_pipx_run(context: Context) -> Iterator[str]:
    return folders_in(sorted(_pipx_caches(context)), context)


def claim_pipx_run(layout: Layout, context: Context) -> Claim | None:
    if _PIPX_DIGEST.fullmatch(layout.folder_name) and layout.parent in context.cached(_pipx_caches):
        return Claim("pipx-run", find_tool("pipx", context))
    return None


# pixi exec


def _pixi_folders(context: Context) -> frozenset[str]:
    return real_folders(pixi.cache_folders(context, "exec-environments", "cached-envs-v0"), context)


def find_pixi_exec(context: Context) -> Iterator[str]:
    return folders_in(sorted(_pixi_folders(context)), context)


def claim_pixi_exec(layout: Layout, context: Context) -> Claim | None:
    if layout.parent in context.cached(_pixi_folders):
        return Claim("pixi-exec", pixi.pixi_tool(context))
    return None


# pre-commit


def find_pre_commit(context: Context) -> Iterator[str]:
    """Each clone of a repository of hooks holds an environment for each Python."""
    homes = (context.variable_path("PRE_COMMIT_HOME"), xdg_cache(context) + os.sep + "pre-commit")
    clones = folders_in(sorted(real_folders(homes, context)), context)
    paths = folders_in(clones, context)
    return (path for path in paths if os.path.basename(path).startswith(_HOOK_ENVIRONMENTS))


def claim_pre_commit(layout: Layout, context: Context) -> Claim | None:
    home, clone = os.path.split(layout.parent)
    is_like_one = layout.folder_name.startswith(_HOOK_ENVIRONMENTS) and clone.startswith("repo")
    if is_like_one and context.disk.is_file(os.path.join(home, "db.db")):
        return Claim("pre-commit", find_tool("pre-commit", context))
    return None


UVX_LOCATOR = Locator(
    manager="uv",
    kinds={"uvx": None},
    variables=uv.CACHE_VARIABLES,
    discovery=Discovery(find=find_uvx, run="never", styles=("venv",), claim=claim_uvx),
)
PIPX_LOCATOR = Locator(
    manager="pipx",
    kinds={"pipx-run": None},
    discovery=Discovery(find=find_pipx_run, run="never", styles=("venv",), claim=claim_pipx_run),
)
PIXI_LOCATOR = Locator(
    manager="pixi",
    kinds={"pixi-exec": None},
    variables=("PIXI_CACHE_EXEC_ENVIRONMENTS_DIR",),
    discovery=Discovery(find=find_pixi_exec, run="never", styles=("conda",), claim=claim_pixi_exec),
)
PRE_COMMIT_LOCATOR = Locator(
    manager="pre-commit",
    kinds={"pre-commit": None},
    variables=("PRE_COMMIT_HOME",),
    discovery=Discovery(
        find=find_pre_commit, run="never", styles=("venv", "conda"), claim=claim_pre_commit
    ),
)
