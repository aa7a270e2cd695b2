"""Make a saved run's report, and put it where the options say."""

from __future__ import annotations

import sys
from pathlib import Path

from loadprof.analysis.results import Report
from loadprof.analysis.summary import summarise
from loadprof.diagnosis.failures import find_failures
from loadprof.errors import LoadprofError
from loadprof.recording.reader import read_recording
from loadprof.report.json_report import render_json


def report_of(run: Path) -> Report:
    recording = read_recording(run)
    return summarise(recording, find_failures(recording))


def write_json(report: Report, path: str | Path) -> None:
    if path == "-":
        sys.stdout.write(render_json(report))
        return
    try:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(render_json(report), encoding="utf-8")
    except OSError as error:
        raise LoadprofError(
            f"cannot write {path} ({error.strerror}). Try elsewhere: loadprof report {report.run.folder} --json FILE"
        ) from None
