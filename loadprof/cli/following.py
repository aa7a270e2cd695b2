"""`report --follow`"""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Callable
from pathlib import Path

from loadprof.analysis.results import Report
from loadprof.api import runs
from loadprof.messages import printable, say
from loadprof.recording.reader import files_of
from loadprof.report import sentences
from loadprof.report.screen import Screen
from loadprof.units import count, number

_SHORTEST_INTERVAL_S = 2.0
_REST_FACTOR = 10  # It may be running beside the job.
_SILENCE_S = 1800  # Far more than a launcher leaves between two writes.


def follow(folders: list[Path], show: Callable[[runs.AnyReport], None]) -> None:
    """Until the run ends, or Ctrl-C. A terminal is redrawn, and a file gets a line for each look."""
    screen, seen, changed_s, told = Screen(sys.stdout), None, time.monotonic(), ""
    with contextlib.suppress(KeyboardInterrupt), screen.redrawn() as clear:
        while time.monotonic() - changed_s < _SILENCE_S:
            started_s = time.monotonic()
            if (sizes := [path.stat().st_size for folder in folders for path in files_of(folder)]) != seen:
                seen, changed_s = sizes, started_s
                report = runs.open_run(runs.parts_of_job(folders)).report
                if report.run.has_ended:
                    break
                if sys.stdout.isatty():
                    clear()
                    show(report) if not runs.is_empty(report) else screen.line("Waiting for the first batch.")
                elif isinstance(report, Report) and report.loaders and (text := _status(report)) != told:
                    told = text
                    print(time.strftime("%H:%M:%S"), printable(text), flush=True)
            time.sleep(max(_SHORTEST_INTERVAL_S, _REST_FACTOR * (time.monotonic() - started_s)))
        else:
            say(f"nothing has been written for {_SILENCE_S // 60} minutes, so the job is taken to be dead.")


def _status(report: Report) -> str:
    loader = report.loaders[0]
    now = f", now {number(loader.timeline[-1].samples_per_s)} samples/s" if loader.timeline else ""
    return f"{count(loader.batches, 'batch')}{now}. {sentences.headline(report, loader)}"
