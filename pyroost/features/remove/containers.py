"""Tell an environment that a container made in a shared folder from one that is broken.

Its scripts name the container's path, and its Python is the image's. So from outside it looks
moved and without a base, while inside it works. No file says who made it: these are only signs.
"""

import os
import re
from collections.abc import Iterator

from pyroost.locators.disk.context import Context
from pyroost.locators.layouts.projects import (
    REPOSITORY_FOLDERS,
    possible_projects,
)
from pyroost.locators.model.record import Environment, is_within
from pyroost.locators.packages.reinstall import former_place

_CONTAINER_FILE = re.compile(
    r"(.+\.)?(Dockerfile|Containerfile)(\..+)?|(docker-|podman-)?compose([.-].+)?\.ya?ml"
    r"|\.?devcontainer\.json"
)
_FOLDERS_FOR_THEM = (".devcontainer", "docker")
_ABSOLUTE_PATH = re.compile(r"(?<![\w./-])(?:/[\w.-]+)+")
_USUAL_MOUNTS = (
    *("/app", "/code", "/src", "/project", "/work", "/workdir", "/workspace", "/workspaces"),
    *("/usr/src/app", "/opt/app", "/opt/project", "/var/task", "/github/workspace", "/io"),
)
_IMAGES_PYTHONS = ("/usr/local/bin", "/usr/local/python")
"""Where the official image has its Python, and where dev containers do."""


def made_in_containers(context: Context, records: tuple[Environment, ...]) -> dict[str, str]:
    """An errand. By id, the evidence for each that a container made."""
    return {r.id: sign for r in records if (sign := made_in_a_container(r, context))}


def made_in_a_container(record: Environment, context: Context) -> str | None:
    """The evidence that a container made this environment, as a clause, if there is any."""
    if record.prefix is None or record.problem is None:
        return None
    disk, files = context.disk, list(_container_files(record.prefix, context))
    if made_at := former_place(record.prefix, context):
        for file in files:
            for folder in _ABSOLUTE_PATH.findall(disk.text(file) or ""):
                if _may_be_mounted_at(folder, made_at, record.prefix):
                    return f"it was made at {made_at}, and {file} names {folder}"
        for folder in _USUAL_MOUNTS:
            if is_within(made_at, folder) and disk.kind(context.root + folder) == "missing":
                return f"it was made at {made_at}, and this machine has no {folder}"
    # A folder may be mounted at its own path, and then only the Python tells.
    base = record.base_executable or ""
    lacks_its_base = record.problem.code in ("base-missing", "base-changed")
    if files and lacks_its_base and any(is_within(base, each) for each in _IMAGES_PYTHONS):
        return f"its Python, {base}, is where images have theirs, and there is {files[0]}"
    return None


def _may_be_mounted_at(folder: str, made_at: str, prefix: str) -> bool:
    """Whether ``made_at`` is ``prefix``, if some folder above that is mounted at ``folder``."""
    return is_within(made_at, folder) and prefix.endswith(made_at.removeprefix(folder))


def _container_files(prefix: str, context: Context) -> Iterator[str]:
    """The files that describe a container, in the folders above it up to its repository."""
    for above in possible_projects(os.path.dirname(prefix), context):
        names = context.disk.listing(above)
        for folder in (above, *(os.path.join(above, n) for n in _FOLDERS_FOR_THEM if n in names)):
            matching = filter(_CONTAINER_FILE.fullmatch, sorted(context.disk.listing(folder)))
            yield from (os.path.join(folder, name) for name in matching)
        if any(name in names for name in REPOSITORY_FOLDERS):
            return
