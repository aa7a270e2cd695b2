"""Where runs are kept, and how one is made or found."""

from __future__ import annotations

import contextlib
import itertools
import re
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from loadprof.errors import LoadprofError
from loadprof.messages import say

PROFILES = Path("profiles")
REPORT_JSON, REPORT_HTML = "report.json", "report.html"
CALLS_PROF, LINES_LPROF, TRACE_JSON = "calls.prof", "lines.lprof", "trace.json"
SPLIT_JSON, ROWS_CSV = "split.json", "rows.csv"
FLAME_SVG, SPEEDSCOPE_JSON = "flame.svg", "speedscope.json"
_ROOM_TO_START_BYTES = 64 * 1024


class AlreadyHoldsRun(LoadprofError):
    def __init__(self, run: Path) -> None:
        super().__init__(f"{run} already holds a run, and none is ever overwritten. Give -o or output= a new folder.")


def slug_of(name: str) -> str:
    return re.sub(r"[^\w.]+", "-", name).strip("-.")[:40] or "run"


def recording_folder(run: Path) -> Path:
    return run / "recording"


def create_run(name: str, requested: Path | None) -> Path | None:
    """A new run folder: in the temporary directory if need be, and None if nothing is writable."""
    try:
        return _claim_requested(requested) if requested else _claim_unused(name)
    except OSError as error:
        problem = f"cannot write to {requested or PROFILES} ({error.strerror})"
    try:
        run = _claim(Path(tempfile.mkdtemp(prefix="loadprof-")))
    except OSError:
        say(f"{problem}, nor to the temporary directory. Nothing will be recorded.")
        return None
    say(f"{problem}. Saving this run in {run} instead.")
    return run


def _claim_requested(run: Path) -> Path:
    if run.is_file():
        raise LoadprofError(f"{run} is a file. Give -o a folder to save the run in, or use --json FILE.")
    try:
        if not (run / REPORT_JSON).exists():
            return _claim(run)
    except FileExistsError:
        pass
    raise AlreadyHoldsRun(run)


def _claim_unused(name: str) -> Path:
    stem = f"{time.strftime('%Y%m%d-%H%M%S')}-{slug_of(name)}"
    numbers = itertools.count(2)
    run = PROFILES / stem
    while True:
        try:
            run.mkdir(parents=True)
        except FileExistsError:
            run = PROFILES / f"{stem}-{next(numbers)}"
        else:
            return _claim(run)


def _claim(run: Path) -> Path:
    """Making the folder is the lock: of two runs that race for it, one fails."""
    folder = recording_folder(run)
    folder.mkdir(parents=True)
    try:
        with tempfile.TemporaryFile(dir=folder) as trial:
            trial.write(bytes(_ROOM_TO_START_BYTES))
    except OSError:
        folder.rmdir()
        raise
    return run


def discard_run(run: Path, keep_folder: bool) -> None:
    """For a run that `create_run` has just made and that shows nothing, so that the same -o can be used again."""
    shutil.rmtree(recording_folder(run), ignore_errors=True)
    with contextlib.suppress(OSError):
        if not keep_folder:
            (run / SPLIT_JSON).unlink()
    if not keep_folder:
        with contextlib.suppress(OSError):  # The job may have put files of its own there.
            run.rmdir()


def run_of(folder: Path) -> Path:
    """For its recording's folder, or one task's."""
    return folder.parent if folder == recording_folder(folder.parent) else folder.parent.parent


def find_run(given: Path | None, accepts: Callable[[Path], bool] = bool) -> Path:
    """The run that `given` is or lies in; for a folder of runs, or for nothing, the newest. `accepts` go first."""
    place = given or PROFILES
    if given and not given.exists():
        if not (PROFILES / given).exists():
            raise LoadprofError(f"{given} does not exist. Give a folder that `loadprof run` saved.")
        place = PROFILES / given
    if place.name in (REPORT_JSON, REPORT_HTML) or place == recording_folder(place.parent):
        place = place.parent
    if recording_folder(place).is_dir():
        return place
    runs = [run for run in place.glob("*") if recording_folder(run).is_dir()]
    if not runs:
        raise LoadprofError(f"there is no saved run in {place}. Make one with `loadprof run`, or name its folder.")
    return max(runs, key=lambda run: (accepts(run), recording_folder(run).stat().st_mtime_ns, run.name))
