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
