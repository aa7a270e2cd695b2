"""One line of progress on a terminal, and nothing when piped."""

from __future__ import annotations

import importlib.util
import sys
import time
from typing import Any

_REFRESH_S = 0.5


class Status:
    """It draws only when told to: a drawing thread would disturb the measurement, and be forked into workers."""

    def __init__(self, silent: bool = False) -> None:
        self._progress: Any = None
        self._drawn_s = 0.0
        # MXNet's interpreter may have no rich.
        if not silent and sys.stderr.isatty() and importlib.util.find_spec("rich"):
            from rich import console, progress

            self._progress = progress.Progress(
                progress.TextColumn("{task.description}", markup=False),
                progress.BarColumn(bar_width=20),
                progress.TimeElapsedColumn(),
                progress.TextColumn("ETA"),
                progress.TimeRemainingColumn(),
                console=console.Console(stderr=True),
                auto_refresh=False,
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._task = self._progress.add_task("", total=1)

    def show(self, text: str, done: float = 0) -> None:
        if self._progress:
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
        if self._progress:
            self._progress.console.print(text, style="dim", markup=False, highlight=False)

    def print(self, text: str) -> None:
        """To standard output, without tearing the progress line."""
        if self._progress and sys.stdout.isatty():
            self._progress.console.print(text, markup=False, highlight=False)
        else:
            print(text, flush=True)

    def close(self) -> None:
        if self._progress:
            self._progress.stop()
