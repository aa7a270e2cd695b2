"""Make a saved run's report and files, whichever verb recorded it."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from loadprof.analysis import deep
from loadprof.analysis.attached import summarise_attached
from loadprof.analysis.deep_results import CallsReport, DeepReport, LinesReport, TraceReport
from loadprof.analysis.lines import merged_lines, summarise_lines
from loadprof.analysis.placement import PlacementReport, summarise_placement
from loadprof.analysis.results import Report
from loadprof.analysis.sampled_work import all_samples
from loadprof.analysis.sweep import SweepReport, summarise_sweep
from loadprof.analysis.trace import lay_out
from loadprof.diagnosis.findings import diagnose, failures_in
from loadprof.errors import LoadprofError
from loadprof.messages import say
from loadprof.profilers.calls import prof_bytes
from loadprof.profilers.lines import lprof_bytes
from loadprof.recording import events, run_folder
from loadprof.recording.reader import Recording
from loadprof.report import deep_terminal, experiments, terminal
from loadprof.report.chrome_trace import render_trace
from loadprof.report.flame import render_flame, render_speedscope
from loadprof.report.json_report import render_json
from loadprof.report.screen import Screen
from loadprof.report.writing import write_text

AnyReport = Report | DeepReport | SweepReport | PlacementReport


def report_of(recording: Recording) -> AnyReport:
    launched = recording.first(events.Launched)
    match launched.verb if launched else "run":
        case "attach":
            return summarise_attached(recording)
        case "sweep":
            return summarise_sweep(recording)
        case "placement":
            return summarise_placement(recording)
        case "lines":
            return summarise_lines(recording, failures_in(recording))
        case "calls":
            return deep.summarise_calls(recording, failures_in(recording))
        case "trace":
            return deep.summarise_trace(recording, failures_in(recording), lay_out(recording))
    return diagnose(recording)


def is_empty(report: AnyReport) -> bool:
    if isinstance(report, Report):
        return not report.loaders
    if not isinstance(report, DeepReport):
        return not report.rows
    is_bare = isinstance(report, (LinesReport, CallsReport)) and not report.functions
    return is_bare or not report.window.batches


def show(report: AnyReport, stream: TextIO) -> None:
    screen = Screen(stream)
    if isinstance(report, Report):
        terminal.show(screen, report, report.loaders[0])
    elif isinstance(report, SweepReport):
        experiments.show_sweep(screen, report)
    elif isinstance(report, PlacementReport):
        experiments.show_placement(screen, report)
    elif isinstance(report, CallsReport):
        deep_terminal.show_calls(screen, report)
    elif isinstance(report, TraceReport):
        deep_terminal.show_trace(screen, report)
    elif isinstance(report, LinesReport):
        from loadprof.report.lines_terminal import show_lines  # Its highlighter is slow to import.

        show_lines(screen, report)


def save_files(recording: Recording, report: AnyReport) -> None:
    """Says so if it cannot, since the report can still be shown."""
    for name, content in _files(recording, report):
        try:
            (recording.folder / name).write_bytes(content)
        except OSError as error:
            say(f"cannot write {recording.folder / name} ({error.strerror}).")
            return


def _files(recording: Recording, report: AnyReport) -> Iterator[tuple[str, bytes]]:
    yield run_folder.REPORT_JSON, render_json(report).encode()
    if is_empty(report):
        return
    if (watched := recording.last(events.Watched)) and (samples := all_samples(recording)):
        yield run_folder.FLAME_SVG, render_flame(samples).encode()
        yield run_folder.SPEEDSCOPE_JSON, render_speedscope(samples, watched.seconds).encode()
    elif isinstance(report, (SweepReport, PlacementReport)):
        from loadprof.report import plots

        yield run_folder.ROWS_CSV, experiments.render_csv(report.rows).encode(errors="replace")
        page = plots.plot_sweep(report) if isinstance(report, SweepReport) else plots.plot_placement(report)
        yield run_folder.PLOT_HTML, page.encode()
    elif isinstance(report, LinesReport):
        yield run_folder.LINES_LPROF, lprof_bytes(merged_lines(recording))
    elif isinstance(report, TraceReport):
        yield run_folder.TRACE_JSON, render_trace(lay_out(recording)).encode()
    elif isinstance(report, CallsReport):
        yield run_folder.CALLS_PROF, prof_bytes(deep.merged_calls(recording))
        for stream in recording.streams:
            if (process := stream.first(events.Process)) and (calls := deep.calls_of(stream)):
                role = "main" if process.worker is None else f"worker{process.worker}"
                yield f"calls-{role}-{process.pid}.prof", prof_bytes(calls)


def write_json(report: AnyReport, path: str | Path) -> None:
    try:
        write_text(render_json(report), path)
    except LoadprofError as error:
        raise LoadprofError(f"{error} Try elsewhere: loadprof report {report.run.folder} --json FILE") from None
