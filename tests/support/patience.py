"""For tests that wait out a deadline, before which healthy work must also be done."""

import subprocess
import sys
import time

from tests.support.trees import script

DEADLINES = (3, 12, 48)
"""Try each until the healthy work fits. A quick machine waits little, and a slow one passes."""

_QUICK_START = 0.25
"""The seconds in which a quick machine starts Python and imports Trio, with some to spare."""
_MOST_STRETCH = 4


def ran_out(managers):
    """Whether a manager had too little time even to say what it was waiting for."""
    return any(each["status"] in ("omitted", "pending") for each in managers)


def stretched(seconds):
    """A deadline for what cannot be tried twice: as given on a quick machine, longer on a slow one.

    The machine is timed now, and without pyroost, which could otherwise excuse its own slowness.
    """
    began = time.monotonic()
    subprocess.run([sys.executable, "-I", "-c", "import trio"], cwd="/", check=True)
    slowness = (time.monotonic() - began) / _QUICK_START
    return round(seconds * min(max(slowness, 1), _MOST_STRETCH), 1)


def list_until_deadline(machine, *words, **options):
    """``Machine.report``, for a listing that cannot finish. It must end on time, with status 3."""
    deadline = stretched(3)
    report, done = machine.report(*words, f"--deadline={deadline}", **options)
    assert done.returncode == 3, done.stderr
    assert done.seconds < 1.5 * deadline  # for the grace, and for Python to start
    return report, done


def command_that_completes_within(seconds, path):
    """Make a ``pyroost`` whose completion has this deadline, for which there is no option."""
    code = f"from pyroost.cli import completion, main; completion.DEADLINE = {seconds}; main.main()"
    return script(path, f'exec "{sys.executable}" -P -c "{code}" "$@"')
