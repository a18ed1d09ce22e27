"""A tool's cache of packages, and what the tool's own commands would delete from it."""

from msgspec import Struct

from pyroost.locators.model.record import Tool


class Pruning(Struct, frozen=True):
    """One way in which a tool deletes from its cache."""

    arguments: tuple[str, ...]
    folders: tuple[str, ...]
    """Those that it may delete from."""
    operand: str | None = None
    """Prunings with the same ``arguments`` are one command, which ends in their operands."""
    linkable: bool = False
    """It deletes unpacked packages, which the tool can be told to install as symbolic links."""
    witnesses: tuple[str, ...] = ()
    """Files that have a hard link outside the cache for as long as the folders are in use."""
    spared: tuple[str, ...] = ()
    """Folders in or beside those, which it passes over."""
    spares_shared: bool = False
    """It also passes over a folder in which any file has a hard link elsewhere."""


class ToolCache(Struct, frozen=True):
    """Where a tool keeps what it has downloaded and built."""

    name: str
    folder: str
    """A real path, which need not exist."""
    tool: Tool
    """The program that prunes it."""
    prunings: tuple[Pruning, ...]
    variables: dict[str, str | None] = {}
    """What points the program at this folder."""
    homes: tuple[str, ...] = ()
    """The folders in it that environments live in or rely on, whether or not they are listed."""
    symlinks: str | None = None
    """The setting, if one is on, by which environments get symbolic links into it."""
