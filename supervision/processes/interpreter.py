"""Start a helper interpreter that shares nothing with the caller but its packages. No Trio."""

import os
import sys
from typing import IO, TYPE_CHECKING, Any

if TYPE_CHECKING:
    import subprocess

# -I keeps the current directory and PYTHON* variables out. The host's own folders come
# after the helper's, so that nothing in them can stand in for the standard library.
_BOOTSTRAP = """\
import gc, sys
gc.disable()  # importing makes many objects and no garbage
sys.path += [folder for folder in sys.argv[2:] if folder not in sys.path]
module, _, function = sys.argv[1].partition(":")
entry = getattr(__import__(module, fromlist=[function]), function)
gc.freeze()
gc.enable()
entry()
"""


def current_directory() -> str | None:
    """``None`` if it has been deleted. This does not touch the disk."""
    try:
        return os.getcwd()
    except OSError:
        return None


def neutral_folder() -> str:
    """Where a child starts, so that it neither waits on the caller's folder nor keeps it busy."""
    if sys.platform == "win32":  # where the root is that of our drive, which may be a dead share
        return os.environ.get("SYSTEMROOT", "C:\\Windows")
    return "/"


def package_folders() -> list[str]:
    """The caller's, except for its current directory, which may be a stranger's."""
    here = current_directory()
    return [folder for folder in sys.path if os.path.isabs(folder) and folder != here]


def _executable_is_python() -> bool:
    """In a frozen application, or one that embeds Python, it may be the application itself."""
    if getattr(sys, "frozen", False) or not sys.executable:
        return False
    name = os.path.basename(sys.executable).lower()
    # Under any name, a Python takes its own part off the front of the command line.
    return "python" in name or "pypy" in name or len(sys.orig_argv) > len(sys.argv)


def helper_command(entry: str, python: str | None) -> list[str]:
    """The command that calls ``module:function`` with the caller's packages.

    Raises ``OSError`` if that would start the host application again, instead of a Python.
    """
    if (python or sys.executable) == sys.executable and not _executable_is_python():
        raise OSError(
            f"sys.executable ({sys.executable!r}) is not a Python; "
            "set the option `python` to one that has pyroost installed"
        )
    installed_in = os.path.dirname(sys.modules[entry.partition(".")[0]].__path__[0])
    options = ["-I", "-X", f"utf8={sys.flags.utf8_mode}", "-c", _BOOTSTRAP]
    return [python or sys.executable, *options, entry, *package_folders(), installed_in]


def start_helper(
    entry: str, python: str | None, stdin: int | IO[Any], stdout: int | IO[Any], stderr: int
) -> "subprocess.Popen[bytes]":
    """Run ``module:function``, with none of the caller's pipes, terminal or directory."""
    import subprocess  # slow, and a command forks its helper instead

    return subprocess.Popen(
        helper_command(entry, python),
        bufsize=0,
        stdin=stdin,
        stdout=stdout,
        stderr=stderr,
        cwd=neutral_folder(),
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )
