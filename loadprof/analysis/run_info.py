"""How a run began and ended, and what was said along the way."""

from __future__ import annotations

from loadprof.analysis.results import RunInfo
from loadprof.recording import events
from loadprof.recording.reader import Recording


def run_info(recording: Recording) -> RunInfo:
    launched, driven = recording.first(events.Launched), recording.first(events.Driven)
    statuses, has_ended = [exited.status for exited in recording.all(events.Exited)], _has_ended(recording)
    process, stopped = recording.first(events.Process), recording.first(events.Stopped)
    return RunInfo(
        verb=launched.verb if launched else "run",
        folder=str(recording.folder),
        target=launched.target if launched else None,
        is_command=launched.is_command if launched else driven is None,
        started=launched.started if launched else None,
        exit_status=next(filter(None, statuses), 0 if has_ended else None),
        stopped=stopped.reason if stopped else None,
        has_consumer=driven is None or bool(driven.step_ms or driven.model),
        cold=bool(driven and driven.cold),
        python=process.python if process else None,
        torch=process.torch if process else None,
        has_ended=has_ended,
        folders=list(map(str, recording.folders)),
    )


def _has_ended(recording: Recording) -> bool:
    launchers = [stream for stream in recording.streams if stream.all(events.Launched)]
    return bool(recording.first(events.Exited)) and all(stream.all(events.Exited) for stream in launchers)


def notes_of(recording: Recording) -> list[str]:
    notes = list(dict.fromkeys(notice.message for notice in recording.all(events.Notice)))
    if damaged := sum(stream.damaged_records for stream in recording.streams):
        notes.append(f"Skipped {damaged} damaged record{'s' * (damaged > 1)} in the recording.")
    if recording.stride > 1:
        notes.append(f"The recording is large, so stage times rest on one in {recording.stride} of the timings.")
    if not _has_ended(recording):
        notes.append("The recording has no end: the run is still going, or it was cut short.")
    return notes
