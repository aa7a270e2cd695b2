"""One line of progress on a terminal, and nothing when piped."""

from __future__ import annotations

import sys
import time

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

_REFRESH_S = 0.5


class Status:
    """It draws only when told to: a drawing thread would disturb the measurement, and be forked into workers."""

    def __init__(self) -> None:
        self._progress = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=20),
            TimeElapsedColumn(),
            console=Console(stderr=True),
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
            disable=not sys.stderr.isatty(),
        )
        self._task = self._progress.add_task("", total=1)
        self._drawn_s = 0.0

    def show(self, text: str, done: float = 0) -> None:
        if not self._progress.disable:
            self._drawn_s = time.monotonic()
            self._progress.update(self._task, description=text, completed=min(done, 0.99))
            self._progress.start()
            self._progress.console.show_cursor()  # A kill would leave it hidden.
            self._progress.refresh()

    def update(self, text: str, done: float = 0) -> None:
        """`show`, for calling often."""
        if time.monotonic() - self._drawn_s > _REFRESH_S:
            self.show(text, done)

    def announce(self, text: str) -> None:
        """A line that stays, for while the user's code may be printing."""
        if not self._progress.disable:
            self._progress.console.print(text, style="dim", markup=False, highlight=False)

    def close(self) -> None:
        if not self._progress.disable:
            self._progress.stop()
