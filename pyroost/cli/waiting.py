"""In a terminal, say what is still outstanding once the wait becomes noticeable."""

import sys

from pyroost.features.text import literal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from pyroost.actors.reports import Progress

_NOTICEABLE = 0.6


class Waiting:
    def __init__(self) -> None:
        self._outstanding: Sequence[str] = ()
        self._measured: tuple[int, int] | None = None
        self.on_progress: Callable[[Progress], None] | None = None
        """``None`` when there is no terminal, and so no use for progress."""

    def __enter__(self) -> "Waiting":
        if sys.stderr.isatty():
            import threading

            self.on_progress = self._note
            self._done = threading.Event()
            self._thread = threading.Thread(target=self._show, daemon=True)
            self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self.on_progress is not None:
            self._done.set()
            self._thread.join()

    def on_measured(self, done: int, total: int) -> None:
        self._measured = (done, total)

    def _note(self, progress: "Progress") -> None:
        self._outstanding = progress.outstanding

    def _show(self) -> None:
        if self._done.wait(_NOTICEABLE):
            return
        from rich.console import Console
        from rich.live import Live
        from rich.progress_bar import ProgressBar
        from rich.spinner import Spinner
        from rich.table import Table
        from rich.text import Text

        spinner = Spinner("dots")
        console = Console(stderr=True)
        untouched = {"redirect_stdout": False, "redirect_stderr": False, "auto_refresh": False}
        with Live(spinner, console=console, transient=True, **untouched) as live:  # type: ignore[arg-type]
            while not self._done.wait(0.1):
                if self._measured:
                    done, total = self._measured
                    row = Table.grid(padding=(0, 1))
                    row.add_row("measuring", ProgressBar(total, done, 30), f"{done}/{total}")
                    live.update(row)
                else:
                    names = ", ".join(map(literal, self._outstanding))
                    spinner.update(text=Text(f"waiting for {names}" if names else "looking"))
                live.refresh()
