"""The scripts that stand in front of an interpreter. There are three sorts.

- A *wrapper* most often sets variables. A record describes the interpreter that finally runs, and
  has the wrapper among its aliases. Whoever starts Python for the user must go through the
  wrapper, as their shell does.
- A *shim* chooses its Python by where it is called. It is never listed or run.
- A *console script*, such as ``pip``, begins with the absolute path of its environment's Python.
  Whatever befalls an environment befalls them all, so one is read as a sample, and an environment
  that has none costs no read.
"""

import os
import re
from collections.abc import Iterator, Mapping
from itertools import islice

from msgspec import Struct

from pyroost.locators.disk.context import IN_WRAPPER, PROBING, Context
from pyroost.locators.disk.places import real_folders
from pyroost.locators.disk.syscalls import Kind
from pyroost.locators.layouts.interpreters import is_python_name, library_name
from pyroost.locators.layouts.locator import Layout, locators_of
from pyroost.locators.layouts.shebang import read_shebang, shebang_in
from pyroost.locators.layouts.store import behind_alias
from pyroost.locators.model.record import Environment, Problem

_ASKS_PYROOST = re.compile(rb"""^[^#\n]*\bpyroost["']?[ \t]+(?:which|run)\b""", re.MULTILINE)

_MAX_TRIED = 3
"""Packages also install native programs and shell scripts."""
_LIKELIEST = ("pip", "pydoc3")
_OF_EVERY_VENV = frozenset(
    {
        *("python", "python3", "Activate.ps1"),
        *("activate", "activate.csh", "activate.fish"),
    }
)
_NO_COMMANDS = ("activate", "deactivate", "preactivate", "postactivate", "pydoc.bat", ".")

_ENTRY_POINT = re.compile(rb"^from ([A-Za-z_]\w*)[\w.]* import \w+$(?=.*sys\.exit\()", re.M | re.S)
# Poetry writes the second form for a project's own commands.
_BY_AN_INSTALLER = re.compile(rb"sys\.argv\[0\]|\A.*\nimport sys\nfrom .*\n\nif __name__ == ")
_INERT_HOOKS = ("_virtualenv.pth", "distutils-precedence.pth")


def is_script(path: str, context: Context) -> bool:
    """Whether the file starts with a shebang line."""
    return read_shebang(path, context) is not None


def wrapper_on_path(record: Environment, context: Context) -> str | None:
    """What ``python3`` or ``python`` means in the caller's shell, if that wraps this one."""
    disk = context.disk
    spellings = [os.path.join(f, name) for name in ("python3", "python") for f in context.path]
    for path in spellings:
        if path not in record.aliases or path == context.variable(IN_WRAPPER):
            continue
        if not is_script(path, context) or disk.real(path) == disk.real(record.executable or path):
            continue
        folder, name = os.path.split(path)
        earlier = context.path[: context.path.index(folder)]
        if not any(disk.is_file(os.path.join(each, name)) for each in earlier):
            return path
    return None


def is_shim(path: str, context: Context) -> bool:
    """Whether ``path`` is a shim, or a link that passes through one."""
    disk = context.disk
    shims = context.cached(_shim_folders)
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
    with_shims = [each.discovery.shims for each in locators_of(context) if each.discovery.shims]
    return real_folders((folder for shims in with_shims for folder in shims(context)), context)


class ConsoleScript(Struct, frozen=True):
    """One of an environment's commands."""

    path: str
    python: str
    """The interpreter that it names, which need not exist."""
    executable: bool
    has_crlf: bool
    """The kernel takes the carriage return for part of the first line's last word."""
    package: str | None
    """What it imports, if an installer wrote it."""


def sample_script(folder: str, context: Context) -> ConsoleScript | None:
    """One that was written for an environment, and not for the system's Python."""
    names = context.disk.listing(folder)
    for name in names:  # this runs for every environment, and most often finds nothing
        if name not in _OF_EVERY_VENV and names[name] == "file":
            return context.cached(_sample_script, folder)
    return None


def _sample_script(folder: str, context: Context) -> ConsoleScript | None:
    for name in islice(_candidates(context.disk.listing(folder)), _MAX_TRIED):
        path = os.path.join(folder, name)
        try:
            status, head = context.disk.peek(path)
        except OSError:
            continue
        shebang = shebang_in(head)
        python = shebang.python if shebang else None
        if python and _is_an_environment_s(python, folder, context):
            imported = _ENTRY_POINT.search(head) if _BY_AN_INSTALLER.search(head) else None
            package = imported[1].decode() if imported else None
            has_crlf = head.partition(b"\n")[0].endswith(b"\r")
            return ConsoleScript(path, python, bool(status.st_mode & 0o111), has_crlf, package)
    return None


def _candidates(names: Mapping[str, Kind]) -> Iterator[str]:
    yield from (name for name in _LIKELIEST if name in names)
    for name in sorted(names.keys() - _OF_EVERY_VENV - {*_LIKELIEST}):
        if names[name] == "file" and not (name.startswith(_NO_COMMANDS) or is_python_name(name)):
            yield name


def _is_an_environment_s(python: str, own_folder: str, context: Context) -> bool:
    folder, name = os.path.split(python)
    if not (os.path.isabs(folder) and is_python_name(name)) or os.path.basename(folder) != "bin":
        return False
    if folder == own_folder or context.disk.real(folder) == own_folder:
        return True
    prefix = os.path.dirname(folder)
    if context.disk.kind(prefix) == "missing":
        return True
    return not {"pyvenv.cfg", "conda-meta"}.isdisjoint(context.disk.listing(prefix))


def script_problem(layout: Layout, folder: str, context: Context) -> Problem | None:
    """Why the scripts would fail, in an environment that has not moved and whose Python starts."""
    script = sample_script(folder, context)
    if script is None:
        return None
    if not script.executable:
        fault = "is not executable"
    elif script.has_crlf:
        fault = "was saved with Windows line ends"
    elif context.disk.kind(script.python) == "missing":
        fault = f"needs {script.python!r}, which does not exist"
    elif script.package and _is_gone(script.package, layout, context):
        fault = f"needs the package {script.package}, which is gone"
    else:
        return None
    return Problem("broken-scripts", f"{script.path} {fault}")


def _is_gone(package: str, layout: Layout, context: Context) -> bool:
    """Only where nothing but the environment's own ``site-packages`` could supply it."""
    disk, python = context.disk, layout.python
    if python.implementation != "cpython" or not python.version:
        return False
    if layout.config.get("include-system-site-packages", "").lower() == "true":
        return False
    for lib in ("lib", "lib64"):
        folder = f"{layout.prefix}/{lib}/{library_name(python)}/site-packages"
        if disk.kind(f"{folder}/{package}") != "missing" or disk.is_forbidden(folder):
            return False
        for name in disk.listing(folder):
            leads_elsewhere = name.endswith((".pth", ".egg-link")) and name not in _INERT_HOOKS
            if leads_elsewhere or name.partition(".")[0] == package:
                return False
    return True
