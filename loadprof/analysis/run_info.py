"""How a run began and ended, and what was said along the way."""

from __future__ import annotations

from loadprof.analysis.results import RunInfo
from loadprof.recording import events
from loadprof.recording.reader import Recording


def run_info(recording: Recording) -> RunInfo:
    launched, exited, driven = (
        recording.first(events.Launched),
        recording.first(events.Exited),
        recording.first(events.Driven),
    )
    process, stopped = recording.first(events.Process), recording.first(events.Stopped)
    return RunInfo(
        verb=launched.verb if launched else "run",
        folder=str(recording.folder),
        target=launched.target if launched else None,
        is_command=launched.is_command if launched else driven is None,
        started=launched.started if launched else None,
        exit_status=exited.status if exited else None,
        stopped=stopped.reason if stopped else None,
        has_consumer=driven is None or bool(driven.step_ms or driven.model),
        cold=bool(driven and driven.cold),
        python=process.python if process else None,
        torch=process.torch if process else None,
    )


def notes_of(recording: Recording) -> list[str]:
    notes = list(dict.fromkeys(notice.message for notice in recording.all(events.Notice)))
    if damaged := sum(stream.damaged_records for stream in recording.streams):
        notes.append(f"Skipped {damaged} damaged record{'s' * (damaged > 1)} in the recording.")
    if recording.first(events.Exited) is None:
        notes.append("The recording has no end: the run is still going, or it was cut short.")
    return notes
