"""The folders and programs that many tools look for in the same way, and pyroost's own state."""

import os
import stat
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator

from pyroost.locators.disk.context import (
    Context,
)
from pyroost.locators.model.record import Tool

COMMON_VARIABLES = (
    *("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "APPDATA", "LOCALAPPDATA"),
    *("VIRTUAL_ENV", "CONDA_PREFIX", "PYROOST_STATE_DIR", "XDG_STATE_HOME"),
    *("JUPYTER_DATA_DIR", "JUPYTER_PATH", "PROGRAMDATA"),
)


def xdg_data(context: Context) -> str:
    return context.variable_path("XDG_DATA_HOME") or context.in_home(".local", "share")


def xdg_cache(context: Context) -> str:
    return context.variable_path("XDG_CACHE_HOME") or context.in_home(".cache")


def xdg_config(context: Context) -> str:
    return context.variable_path("XDG_CONFIG_HOME") or context.in_home(".config")


def local_app_data(context: Context) -> str:
    return context.variable_path("LOCALAPPDATA") or context.in_home("AppData", "Local")


def roaming_app_data(context: Context) -> str:
    return context.variable_path("APPDATA") or context.in_home("AppData", "Roaming")


def program_data(context: Context) -> str:
    """Where Windows keeps the settings of all users."""
    usual = os.path.join(context.root or "C:\\", "ProgramData")
    return context.variable_path("PROGRAMDATA") or usual


def user_data(context: Context) -> str:
    """Where the platformdirs library puts data. It honours the XDG variables on macOS too."""
    if context.macos and not context.variable_path("XDG_DATA_HOME"):
        return context.in_home("Library", "Application Support")
    return local_app_data(context) if context.windows else xdg_data(context)


def user_cache(context: Context) -> str:
    """Where platformdirs puts caches."""
    if context.macos and not context.variable_path("XDG_CACHE_HOME"):
        return context.in_home("Library", "Caches")
    return local_app_data(context) if context.windows else xdg_cache(context)


def user_config(context: Context) -> str:
    """Where platformdirs puts settings."""
    if context.macos and not context.variable_path("XDG_CONFIG_HOME"):
        return context.in_home("Library", "Application Support")
    return local_app_data(context) if context.windows else xdg_config(context)


def real_folders(folders: Iterable[str | None], context: Context) -> frozenset[str]:
    """The real paths of these folders, to compare with a layout's ``parent``."""
    return frozenset(context.disk.real(folder) for folder in folders if folder)


def upwards(folder: str) -> Iterator[str]:
    """``folder``, then each folder above it."""
    while True:
        yield folder
        folder, name = os.path.split(folder)
        if not name:
            return


def find_tool(name: str, context: Context, *usual_folders: str) -> Tool:
    """The tool as configured, else on PATH, else in one of its usual folders."""
    return context.per_caller(_find_tool, name, usual_folders)


def _find_tool(name: str, usual_folders: tuple[str, ...], context: Context) -> Tool:
    suffixes = (".exe", ".bat", ".cmd") if context.windows else ("",)
    folders = (*context.path, *usual_folders, context.in_home(".local", "bin"))
    candidates: Iterable[str] = (os.path.join(f, name + s) for f in folders for s in suffixes)
    if configured := context.executables.get(name):
        candidates = [configured, *candidates]
        if context.disk.kind(configured) == "missing":
            message = f"the settings say that {name} is {configured}, which was not found"
            context.disk.notes.notice("setting-not-followed", message, configured)
    return Tool(name, next(filter(context.disk.is_file, candidates), None))


def state_folder(context: Context) -> str:
    """Where pyroost keeps what, unlike its cache, cannot be made again."""
    return state_folder_in(context.home, context.platform, context.variable_path)


def state_folder_in(home: str, platform: str, path_in: Callable[[str], str | None]) -> str:
    """The same without a context. ``path_in`` gives the absolute path that a variable holds."""
    if named := path_in("PYROOST_STATE_DIR"):
        return named
    if xdg_state := path_in("XDG_STATE_HOME"):
        return os.path.join(xdg_state, "pyroost")
    if platform == "win32":
        local = path_in("LOCALAPPDATA") or os.path.join(home, "AppData", "Local")
        return os.path.join(local, "pyroost", "State")
    if platform == "darwin":
        return os.path.join(home, "Library", "Application Support", "pyroost", "State")
    return os.path.join(home, ".local", "state", "pyroost")


def spare_folder(state: str) -> str | None:
    """The folder in memory that stands in for a state folder while that one's disk is full."""
    if sys.platform != "linux":
        return None
    return f"/dev/shm/pyroost-{os.geteuid()}-{zlib.crc32(os.fsencode(state)):08x}"


def is_private_folder(path: str) -> bool:
    """Whether it is this user's alone. Anyone can make a folder where the spare one lies."""
    try:
        status = os.lstat(path)
    except OSError:
        return False
    is_own = sys.platform == "win32" or status.st_uid == os.geteuid()
    return is_own and stat.S_ISDIR(status.st_mode) and not status.st_mode & 0o077


def state_folders(context: Context) -> list[str]:
    """The real folders that hold the state: the spare one, if it is in use, and the usual one."""
    state = state_folder(context)
    spare = spare_folder(state)
    in_use = spare and context.disk.is_folder(spare) and is_private_folder(spare)
    return [*([spare] if spare and in_use else []), context.disk.real(state)]
