"""uv's folders and workspaces.

uv follows the XDG rules on macOS too, but still uses ``~/Library`` if an old release did.
"""

import os
from collections.abc import Iterator

from pyroost.locators.common.project_tools import as_boolean, as_path, is_member, tool_table
from pyroost.locators.disk import places
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.formats import Document, lookup, read_toml
from pyroost.locators.model.record import Tool

MOVED = "UV_PROJECT_ENVIRONMENT"
ENVIRONMENTS = "environments-v2"
"""The part of the cache that holds the environments of scripts and centralised projects."""

CACHE_VARIABLES = ("UV_CACHE_DIR", "UV_CONFIG_FILE", "UV_NO_CONFIG", "XDG_CONFIG_DIRS")
REQUEST_VARIABLES = (
    *("UV_PYTHON", "UV_PYTHON_PREFERENCE", "UV_MANAGED_PYTHON", "UV_NO_MANAGED_PYTHON"),
)


def uv_tool(context: Context) -> Tool:
    """Find the caller's uv, looking in Cargo's folder as well as the usual places."""
    return context.cached(_find_uv)


def _find_uv(context: Context) -> Tool:
    return places.find_tool("uv", context, context.in_home(".cargo", "bin"))


def state_folders(name: str, variable: str, context: Context) -> frozenset[str]:
    """Every real folder in which uv may keep its ``tools`` or its ``python``."""
    if context.windows:
        roaming = os.path.join(places.roaming_app_data(context), "uv")
        roots = [roaming, os.path.join(roaming, "data")]
    else:
        roots = [os.path.join(places.xdg_data(context), "uv")]
    if context.macos:
        roots.append(context.in_home("Library", "Application Support", "uv"))
    folders = [context.variable_path(variable), *(os.path.join(root, name) for root in roots)]
    return places.real_folders(folders, context)


def default_cache(context: Context) -> str:
    if context.windows:
        return os.path.join(places.local_app_data(context), "uv", "cache")
    former = context.in_home("Library", "Caches", "uv")
    if context.macos and context.disk.is_folder(former):
        return former
    return os.path.join(places.xdg_cache(context), "uv")


def cache_folder(folder: str | None, context: Context) -> str:
    """The cache that uv uses when it is run in ``folder``, or outside any project."""
    chosen: object = context.variable("UV_CACHE_DIR")
    if not chosen:
        chosen, folder = setting("cache-dir", folder, context)
    return as_path(chosen, folder, context) or context.cached(default_cache)


def python_folders(context: Context) -> frozenset[str]:
    """Where uv looks for its own Pythons. Those in a folder that it has left do not count."""
    if moved := context.variable_path("UV_PYTHON_INSTALL_DIR"):
        return places.real_folders([moved], context)
    return state_folders("python", "UV_PYTHON_INSTALL_DIR", context)


def user_folder(context: Context) -> str:
    parent = places.roaming_app_data(context) if context.windows else places.xdg_config(context)
    return os.path.join(parent, "uv")


def reads_settings(context: Context) -> bool:
    return not as_boolean(context.variable("UV_NO_CONFIG"))


def setting(key: str, folder: str | None, context: Context) -> tuple[object, str | None]:
    """Its value when uv is run in ``folder``, and the folder that a relative path starts from."""
    if file := as_path(context.variable("UV_CONFIG_FILE"), context.start, context):
        return read_toml(file, context).get(key), folder
    if not reads_settings(context):
        return None, folder
    for above in places.upwards(folder) if folder else ():
        settings = context.cached(_settings_in, above)
        if settings is not None:
            if key in settings:
                return settings[key], above
            break
    return context.cached(_users_setting, key), folder


def _settings_in(folder: str, context: Context) -> Document | None:
    if context.disk.is_file(file := os.path.join(folder, "uv.toml")):
        return read_toml(file, context)
    return tool_table("uv", folder, context)


def settings_files(context: Context) -> list[str]:
    """The user's file, and the first of the system's that exists."""
    system = [file for file in _system_files(context) if context.disk.is_file(file)]
    return [os.path.join(user_folder(context), "uv.toml"), *system[:1]]


def _users_setting(key: str, context: Context) -> object:
    """The user's, else that in the first of the system's files."""
    value = read_toml(os.path.join(user_folder(context), "uv.toml"), context).get(key)
    if value is None:
        for file in settings_files(context)[1:]:
            return read_toml(file, context).get(key)
    return value


def _system_files(context: Context) -> Iterator[str]:
    if context.windows:
        folders = [places.program_data(context)]
    else:
        listed = context.variable("XDG_CONFIG_DIRS") or context.root + "/etc/xdg"
        folders = [*listed.split(":"), context.root + "/etc"]
    return (os.path.join(folder, "uv", "uv.toml") for folder in folders if os.path.isabs(folder))


def workspace_root(project: str, context: Context) -> str | None:
    """The root of the uv workspace that the project at this real path is, or is a member of.

    uv looks no further than the nearest ``pyproject.toml`` above a member.
    """
    folders = [
        folder
        for folder in places.upwards(project)
        if context.disk.is_file(os.path.join(folder, "pyproject.toml"))
    ]
    if project not in folders:
        return None
    for root in folders[:2]:
        workspace = lookup(tool_table("uv", root, context), "workspace")
        if isinstance(workspace, dict):
            excluded = is_member(project, root, workspace.get("exclude"), same_depth=False)
            member = is_member(project, root, workspace.get("members")) and not excluded
            return root if member or root == project else None
    return None
