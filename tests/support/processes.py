"""Look at processes, any of which may exit at any moment."""

from contextlib import suppress

import psutil


def ask_each(processes, question):
    """Return ``{process: question(process)}``, for those that are still there to be asked."""
    answers = {}
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            answers[process] = question(process)
    return answers


def those(processes, condition):
    """Return the processes that meet ``condition``. One that has gone meets none."""
    return [process for process, holds in ask_each(processes, condition).items() if holds]


def named(processes, name):
    return those(processes, lambda process: process.name() == name)


def is_alive(pid):
    """A process that has died, and only waits to be reaped, is not."""
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def kill_together(processes):
    """All are stopped first, so that none can act on another's death. A bystander still may."""
    for act in (psutil.Process.suspend, psutil.Process.kill):
        ask_each(processes, act)


def pid_in(file):
    """The pid that a process has noted there, or ``None`` until the file is made and written."""
    with suppress(FileNotFoundError, ValueError):
        return int(file.read_text())
    return None
