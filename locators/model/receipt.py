"""What is saved before an environment goes, so that it can be rebuilt.

This is a stored format (see docs/reference/files.md): every later release must read it. So a new
field needs a default, and any other change a new ``format``. It holds no credentials.
"""

from typing import Literal

from msgspec import Struct


class SavedPackage(Struct, frozen=True, omit_defaults=True):
    """One package of a receipt: where to get it again, and how to know it for the same."""

    name: str
    version: str
    source: Literal["python", "conda"] = "python"
    url: str | None = None
    """Where it came from, as pip or conda takes it. ``None`` stands for the package index."""
    editable: str | None = None
    """The folder of an editable install."""
    digest: str | None = None
    """What a reinstall must match: a hash of its files, or for conda that of its archive.

    In a receipt that has been examined, a package with none was kept whole.
    """
    outline: str | None = None
    """A hash of what its builds for all Pythons have in common."""
    pure: bool = False
    """One wheel serves every Python."""
    modes: str = ""
    """Those of the files in ``digest``, in the order of their paths: ``644*12 755``."""


class Receipt(Struct, frozen=True, kw_only=True):
    """All that is needed to build one environment again."""

    format: Literal[1] = 1
    saved: str
    """When, in ISO 8601 and UTC."""
    id: str
    prefix: str
    kind: str
    name: str | None = None
    project: str | None = None
    version: str | None = None
    implementation: str | None = None
    free_threaded: bool | None = None
    base_executable: str | None = None
    tool: str | None = None
    """The name of the program that managed it."""
    options: dict[str, str] = {}
    """How it was made: its ``pyvenv.cfg``, with the keys in lower case."""
    packages: tuple[SavedPackage, ...] = ()
    by_pip: bool = False
    """pip installed them. uv does not read pip's settings, so it may use another index."""
    files: dict[str, str] = {}
    """By absolute path, small files that went with it: a tool's own record, a Jupyter kernel."""
    links: dict[str, str] = {}
    """By absolute path, the target of each link that led into it."""
    registered_in: tuple[str, ...] = ()
    """The tools' lists that it was taken out of, such as conda's ``environments.txt``."""
    own: tuple[str, ...] | None = None
    """What was kept, since no index can give it back. ``None`` until the files are examined.

    These paths, like those below, are relative and have ``/``. A folder stands for all it holds.
    """
    deleted: tuple[str, ...] = ()
    """The files that a package lists, and that were not there."""
    modes: dict[str, int] = {}
    """That of each folder, launcher or file of metadata that does not follow from its folder's."""
