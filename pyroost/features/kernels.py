"""Jupyter's kernels, each of which names the program that starts it by its absolute path."""

import os
from collections.abc import Iterable, Iterator

from msgspec import Struct

from pyroost.locators.disk.context import Context
from pyroost.locators.disk.formats import read_json
from pyroost.locators.disk.places import roaming_app_data, xdg_data
from pyroost.locators.layouts.interpreters import is_python_name

SPEC = "kernel.json"


class Kernel(Struct, frozen=True):
    """One ``kernel.json``: where it lies, and what it starts."""

    folder: str
    """Jupyter calls the kernel by this folder's name, in lower case."""
    program: str | None
    """``None`` if it is looked up on PATH, or the file does not say."""


def users_kernels(context: Context) -> Iterator[Kernel]:
    """The user's own kernels.

    Also those in the usual folder, which a shell without ``JUPYTER_DATA_DIR`` would offer.
    """
    return _kernels_in([*_users_folders(context), _usual_folder(context)], context)


def kernel_folders(prefixes: Iterable[str], context: Context, *, shared: bool) -> Iterator[str]:
    """The kernels installed in these environments, and with ``shared`` the user's and system's."""
    data = [os.path.join(prefix, "share", "jupyter") for prefix in prefixes]
    if shared:
        data += [*_users_folders(context), _usual_folder(context), *_systems_folders(context)]
    return (kernel.folder for kernel in _kernels_in(data, context))


def kernels_without_python(context: Context) -> list[Kernel]:
    """An errand. Of those that Jupyter offers, the kernels whose Python is gone."""
    offered: dict[str, Kernel] = {}
    for kernel in _kernels_in([*_users_folders(context), *_systems_folders(context)], context):
        offered.setdefault(os.path.basename(kernel.folder).lower(), kernel)
    return [
        kernel
        for kernel in offered.values()
        if kernel.program
        and is_python_name(os.path.basename(kernel.program))
        and context.disk.kind(kernel.program) == "missing"
        and not context.disk.is_forbidden(kernel.program)
    ]


def _kernels_in(data_folders: Iterable[str], context: Context) -> Iterator[Kernel]:
    for data in data_folders:
        for folder in context.disk.children(os.path.join(data, "kernels")):
            match read_json(os.path.join(folder, SPEC), context).get("argv"):
                case [str(program), *_]:
                    is_a_path = os.path.isabs(program) and "\0" not in program
                    yield Kernel(folder, program if is_a_path else None)


def _users_folders(context: Context) -> list[str]:
    """In Jupyter's order, in which the first kernel of a name hides the others."""
    named = map(context.expand, (context.variable("JUPYTER_PATH") or "").split(os.pathsep))
    own = context.variable_path("JUPYTER_DATA_DIR") or _usual_folder(context)
    return [folder for folder in (*named, own) if folder]


def _usual_folder(context: Context) -> str:
    if context.macos:
        return context.in_home("Library", "Jupyter")
    parent = roaming_app_data(context) if context.windows else xdg_data(context)
    return os.path.join(parent, "jupyter")


def _systems_folders(context: Context) -> list[str]:
    if context.windows:  # where Jupyter shuns the shared folder, since anyone can write there
        return []
    return [f"{context.root}{top}/share/jupyter" for top in ("/usr/local", "/usr")]
