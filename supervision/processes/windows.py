"""Running programs on Windows, which has no ``exec``, process groups or subreapers. No Trio."""

import errno
import os
import re
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any

from pyroost.supervision.processes.job_object import CREATE_SUSPENDED, JobObject

_POLL = 0.01


def run_in_our_place(command: Sequence[str], variables: dict[str, str]) -> int:
    """Wait for a program, and return its status in the form that ``os._exit`` takes."""
    signal.signal(signal.SIGINT, lambda *_: None)  # the program gets Ctrl-C too
    words = [_on_path(command[0], variables), *command[1:]]
    is_batch = words[0].lower().endswith((".bat", ".cmd"))
    line = batch_command_line(words) if is_batch else words
    # Jupyter interrupts a kernel through a handle that it inherits.
    status = subprocess.call(line, env=variables, close_fds=False)
    return status - 2**32 if status >= 2**31 else status  # as after Ctrl-C or a crash


def start_in_job(
    command: Sequence[str], **options: Any
) -> tuple["subprocess.Popen[Any]", Callable[[float], bool]]:
    """Start a program in a job of its own.

    The function ends its whole tree, and tells whether that went within so many seconds.
    """
    process = subprocess.Popen(command, creationflags=CREATE_SUSPENDED, **options)
    try:
        job = JobObject(process.pid)
    except OSError:
        process.kill()
        raise

    def end(timeout: float) -> bool:
        give_up_at = time.monotonic() + timeout
        with closing(job):
            job.terminate()
            while job.members() and time.monotonic() < give_up_at:
                time.sleep(_POLL)
            return not job.members()

    return process, end


def batch_command_line(words: Sequence[str]) -> str:
    """Windows gives a batch file's line to ``cmd.exe``, which has its own rules for quoting."""
    quoted = []
    for word in words:
        if found := re.search(r'[%"\r\n]', word):  # quotes do not disarm these
            raise OSError(
                errno.EINVAL,
                f"it is a batch file, and cmd.exe would act on the {found[0]!r} in {word!r}; "
                "run the program that it starts instead",
            )
        is_plain = re.fullmatch(r"[\w.:/\\@+*?#$-]+", word)
        # Before a quote, the program that gets the word would take a backslash for an escape.
        quoted.append(word if is_plain else '"' + re.sub(r"(\\+)$", r"\1\1", word) + '"')
    return " ".join(quoted)


def _on_path(name: str, variables: dict[str, str]) -> str:
    """Windows itself, like ``shutil.which``, would look first in the current folder."""
    suffixes = variables.get("PATHEXT", ".COM;.EXE;.BAT;.CMD").lower().split(";")
    names = [name] if name.lower().endswith(tuple(filter(None, suffixes))) else []
    names += [name + suffix for suffix in suffixes if suffix]
    folders = [os.curdir] if os.path.dirname(name) else variables["PATH"].split(os.pathsep)
    for folder in filter(None, folders):
        for each in names:
            if os.path.isfile(path := os.path.join(folder.strip('"'), each)):
                return os.path.abspath(path)
    raise FileNotFoundError(name)
