"""The programs that a scan runs, such as an interpreter whose files do not tell what it is.

A scan never waits for one. It starts the program and goes on, and the answer brings a further pass.
"""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

from pyroost.locators.disk.calls import Calls


class Runner(Protocol):
    """Runs a program, and returns the line of its output that has the mark."""

    def __call__(
        self,
        command: Sequence[str],
        variables: Mapping[str, str],
        *,
        mark: bytes,
        time_limit: float,
        cancelled: Callable[[], bool],
    ) -> bytes:
        """Return the rest of the output line that holds ``mark``.

        Raises ``TimeoutError`` if there is none in time, or another ``OSError`` with the cause.
        """


class Programs:
    """Runs one scan's programs in the background. Locators meet it as ``context.disk.programs``."""

    def __init__(self, calls: Calls, runner: Runner | None) -> None:
        self.time_allowed: float | None = None
        """For how many seconds, from its start, the scan may wait. ``None`` if that is unknown."""
        self.run_times: dict[str, float] = {}
        """The seconds that each program took to answer."""
        self._calls = calls
        self._runner = runner
        self._unresponsive: dict[tuple[str, ...], Callable[[], None]] = {}

    @property
    def allowed(self) -> bool:
        return self._runner is not None

    def forbid(self) -> None:
        """Run nothing more in this scan."""
        self._runner = None

    def run(
        self,
        command: Sequence[str],
        variables: Mapping[str, str],
        mark: bytes,
        time_limit: float,
        if_unresponsive: Callable[[float], None] = lambda waited: None,
    ) -> bytes:
        """What the program prints after ``mark``, on that line. It is started once in a scan.

        This does not wait. It raises ``TimeoutError`` until the program has answered, which
        brings a further pass. Any other ``OSError`` says what the program did instead.
        If it has done nothing when the scan ends, ``if_unresponsive`` is told how long it had.
        """
        runner, calls, program, key = self._runner, self._calls, command[0], tuple(command)
        assert runner is not None

        def work() -> bytes:
            began = time.monotonic()
            self._unresponsive[key] = lambda: if_unresponsive(
                min(time.monotonic() - began, time_limit)
            )
            try:
                line = runner(
                    command,
                    variables,
                    mark=mark,
                    time_limit=time_limit,
                    cancelled=lambda: calls.cancelled,
                )
            except OSError as error:
                if not isinstance(error, TimeoutError):
                    del self._unresponsive[key]
                raise
            del self._unresponsive[key]
            self.run_times[program] = time.monotonic() - began
            return line

        line = calls.in_background((key, program), work)
        if line is None:
            raise TimeoutError
        return line

    def give_up(self) -> None:
        """Report each program that has not answered. For whoever runs the scan, at its end."""
        for report in list(self._unresponsive.values()):
            report()
