"""Find the program that ``run`` is to start, and tell whether it belongs to another Python.

Another Python's ``pytest`` would report on the wrong packages. An application that merely happens
to be written in Python is welcome: one that was installed as a tool, or is part of the system.
"""

import glob
import os
import re
import shutil
import sys
from contextlib import suppress

from msgspec import Struct

from pyroost.features.run.activation import PIP_LAUNCHERS, Activation
from pyroost.locators.disk.context import Context
from pyroost.locators.disk.syscalls import open_quietly
from pyroost.locators.layouts.shebang import parse_shebang
from pyroost.locators.model.record import Environment

_HEAD_SIZE = 8192
PYTHON_NAME = r"(python|pypy|graalpy)[\d.]*[tdmw]?"
_TOOL_MARKERS = ("pipx_metadata.json", "uv-receipt.toml")
# They make or manage environments, and are not meant to be installed in the one that they act on.
_MANAGERS = ("conda", "mamba", "pyroost", "poetry", "pdm", "pipenv", "hatch", "pipx")
_SYSTEM_FOLDERS = ("/bin", "/sbin", "/usr/bin", "/usr/sbin")
_SYSTEM_TREES = ("/usr/lib/", "/usr/libexec/", "/usr/share/")  # where links from those lead
# What installers write to start a package's entry point.
_ENTRY_POINT = r"-script\\?\.pyw|sys\.argv\[0\] = |load_entry_point"
# Where pyenv, and then asdf and mise, keep what their shims start.
_BEHIND_SHIMS = ("versions/*/bin", "installs/python/*/bin")


class Program(Struct, frozen=True):
    """What a command's first word comes to, in an environment."""

    words: tuple[str, ...]
    """They start it."""
    is_own: bool
    exists: bool
    """It is known to be a file."""
    foreign: str | None = None
    """What PATH would give, if that belongs to another Python."""
    executable: str | None = None
    """Where PATH leads the first word, if no wrapper comes between."""


def find_program(context: Context, name: str, activation: Activation, cwd: str | None) -> Program:
    """Find the environment's own program of this name, or else PATH's.

    The reader sees each candidate before the system is asked about it, so that the daemon can
    remember the answer. It does not remember one that rests on a script's Python.
    """
    record, cwd = activation.environment, cwd or os.devnull  # nothing is in a folder that is gone
    if sys.platform == "win32" and record.executable and re.fullmatch(r"pip[\d.]*", name):
        # Not through pip.cmd, which would take the ">" of a requirement for a redirection.
        launcher = os.path.join(PIP_LAUNCHERS, "own_pip.py")
        return Program((record.executable, launcher, name), True, True)
    is_path, found, foreign = bool(os.path.dirname(name)), None, None
    wanted = os.path.normpath(os.path.join(cwd, name)) if is_path else name
    path = _own_program(wanted, activation, context)
    # The system's Pythons share one folder, so what lies there may be another's.
    if (path is None or record.kind == "system") and not is_path:
        entries = (activation.variables["PATH"] or "").split(os.pathsep)
        search_path = os.pathsep.join(os.path.join(cwd, entry) for entry in entries)
        found = _on_path(name, search_path, context)
        foreign = found if found and is_foreign(found, record, search_path) else None
    if path is None and found and not (activation.wrapper or context.windows):
        return Program((name,), False, True, foreign, found)
    if path is None:
        return Program((name,), False, os.path.isabs(name) and os.path.exists(name), foreign)
    # In a moved or copied environment, a script's first line names the Python of the old place.
    if record.executable and record.problem and python_of(path):
        return Program((record.executable, path), True, True, foreign)
    # The wrapper may put something before it on PATH, if PATH can hold it at all.
    by_name = activation.wrapper and os.pathsep not in path
    return Program((name if by_name else path,), True, not by_name, foreign)


def _on_path(name: str, search_path: str, context: Context) -> str | None:
    for folder in filter(os.path.isabs, search_path.split(os.pathsep)):
        context.disk.status(os.path.join(folder, name))
        if found := shutil.which(name, path=folder):
            is_shim = os.path.basename(os.path.dirname(found)) == "shims"
            if is_shim or re.fullmatch(PYTHON_NAME, name) or python_of(found):
                context.disk.never_reuse()
            return found
    return None


def _own_program(name: str, activation: Activation, context: Context) -> str | None:
    """``name`` is bare, or an absolute path."""
    for folder in activation.folders:
        path = os.path.join(folder, name)
        context.disk.status(path)
        is_inside = context.disk.real(os.path.dirname(path)) == context.disk.real(folder)
        if is_inside and os.path.isfile(path) and os.access(path, os.X_OK):
            return path
    return None


def python_of(program: str) -> str | None:
    """The Python that a script's first lines name, which may be a bare name for PATH to find."""
    shebang = parse_shebang(_head(program))
    return shebang.python if shebang else None


def is_foreign(program: str, record: Environment, search_path: str) -> bool:
    """Whether ``program`` is another Python, or belongs to one and is no application."""
    folder, name = os.path.split(program)
    if name in _MANAGERS:
        return False
    if re.fullmatch(PYTHON_NAME, name):
        return not _is_own_python(program, record)
    if os.path.basename(folder) == "shims":
        root = glob.escape(os.path.dirname(folder))
        patterns = (os.path.join(root, each, glob.escape(name)) for each in _BEHIND_SHIMS)
        if started := [path for pattern in patterns for path in glob.glob(pattern)]:
            return any(map(python_of, started))
    named = python_of(program)
    if named is None:
        return False
    real = os.path.realpath(program)
    if "$" in named:  # a relocatable environment's script finds the Python beside itself
        named = os.path.join(os.path.dirname(real), os.path.basename(named))
    python = named if os.path.isabs(named) else shutil.which(named, path=search_path)
    return not (python is None or _is_own_python(python, record) or _is_application(real, python))


def _is_own_python(python: str, record: Environment) -> bool:
    """A virtual environment's Python is a link to its base, so there the folder decides."""
    if record.executable is None:
        return False
    if record.base_executable or _is_in_prefix_with(python, "pyvenv.cfg"):
        paths = (os.path.dirname(python), os.path.dirname(record.executable))
    else:
        paths = (python, record.executable)
    return os.path.realpath(paths[0]) == os.path.realpath(paths[1])


def _is_application(real: str, python: str) -> bool:
    """pixi's tools need no rule: their launchers are compiled programs."""
    if any(_is_in_prefix_with(python, marker) for marker in _TOOL_MARKERS):
        return True
    if re.search(r"/Cellar/[^/]+/[^/]+/libexec/", python):  # a Homebrew formula's own environment
        return True
    # A distribution also packages pytest and its like, which are entry points there too.
    is_systems = os.path.dirname(real) in _SYSTEM_FOLDERS or real.startswith(_SYSTEM_TREES)
    return is_systems and not re.search(_ENTRY_POINT, _head(real))


def _is_in_prefix_with(python: str, name: str) -> bool:
    return os.path.isfile(os.path.join(os.path.dirname(os.path.dirname(python)), name))


def _head(path: str) -> str:
    """Read quietly, or it would pass for a use of the environment that holds it."""
    with suppress(OSError), open(path, "rb", opener=open_quietly) as file:
        return file.read(_HEAD_SIZE).decode(errors="surrogateescape")
    return ""
