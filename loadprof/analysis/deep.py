"""What the reports of `lines`, `calls` and `trace` share, and the two simple ones."""

from __future__ import annotations

from typing import Any

from loadprof.analysis.deep_results import CallsReport, TraceReport, Window
from loadprof.analysis.naming import name_loaders
from loadprof.analysis.results import Finding
from loadprof.analysis.run_info import notes_of, run_info
from loadprof.analysis.trace import Trace
from loadprof.profilers import calls, operators
from loadprof.profilers.tally import Tally
from loadprof.recording import events
from loadprof.recording.reader import Recording, Stream


def common_fields(recording: Recording, findings: list[Finding]) -> dict[str, Any]:
    return {
        "run": run_info(recording),
        "window": _window(recording),
        "findings": findings,
        "notes": notes_of(recording),
    }


def _window(recording: Recording) -> Window:
    loaders, driven = recording.all(events.Loader), recording.first(events.Driven)
    fetches = [
        (stream, last)
        for stream in recording.streams
        for last in {fetched.loader: fetched for fetched in stream.all(events.Fetches)}.values()
    ]
    profiled = {fetched.loader for _, fetched in fetches if fetched.batches}
    # A SOURCE that passes on another loader's batches would have them counted twice.
    wrappers = {loader.loader for loader in loaders if loader.dataset == events.WRAPPER_DATASET}
    profiled = profiled - wrappers or profiled
    fetches = [(stream, fetched) for stream, fetched in fetches if fetched.loader in profiled]
    work_ns = plain_ns = 0.0
    for key in profiled:
        own = [fetched for _, fetched in fetches if fetched.loader == key]
        if plain_samples := sum(fetched.plain_samples for fetched in own):
            work_ns += sum(fetched.work_ns for fetched in own)
            plain_ns += sum(f.plain_work_ns for f in own) * sum(f.samples for f in own) / plain_samples
    names = name_loaders(loaders, driven.label if driven else "loader")
    processes = {stream.first(events.Process) for stream, fetched in fetches if fetched.batches}
    return Window(
        loaders=list(dict.fromkeys(name for key, name in names.items() if key in profiled)),
        batches=sum(fetched.batches for _, fetched in fetches),
        samples=sum(fetched.samples for _, fetched in fetches),
        workers=sum(process.worker is not None for process in processes if process),
        slowdown=work_ns / plain_ns if plain_ns > 0 else None,
        other_loaders=list(dict.fromkeys(name for key, name in names.items() if key not in profiled | wrappers)),
    )


def calls_of(stream: Stream) -> Tally:
    last = stream.last(events.CallTimes)
    return Tally.of_rows(last.rows if last else [], calls.KEY_LENGTH)


def merged_calls(recording: Recording) -> Tally:
    total = Tally()
    for stream in recording.streams:
        total.merge(calls_of(stream))
    return total


def summarise_calls(recording: Recording, findings: list[Finding]) -> CallsReport:
    functions = calls.CallsProfiler.result_of(merged_calls(recording)).functions
    return CallsReport(**common_fields(recording, findings), functions=functions)


def summarise_trace(recording: Recording, findings: list[Finding], trace: Trace) -> TraceReport:
    total = Tally()
    for stream in recording.streams:
        total.merge(operators.tally_of(row for part in stream.all(events.Activities) for row in part.rows))
    return TraceReport(
        **common_fields(recording, findings),
        operators=operators.TorchProfiler.result_of(total).operators,
        processes=len({lane.pid for lane in trace.lanes}),
        spans=sum(len(lane.slices) for lane in trace.lanes),
        arrows=len(trace.arrows),
    )
