"""Make a saved run's report and show it, whichever verb recorded it."""

from __future__ import annotations

import gc
from pathlib import Path
from typing import NamedTuple, TextIO

from loadprof.analysis import deep
from loadprof.analysis.attached import summarise_attached
from loadprof.analysis.deep_results import CallsReport, DeepReport, LinesReport, TraceReport
from loadprof.analysis.lines import summarise_lines
from loadprof.analysis.placement import PlacementReport, summarise_placement
from loadprof.analysis.results import LoaderReport, Report
from loadprof.analysis.summary import Summary, summarise
from loadprof.analysis.sweep import SweepReport, summarise_sweep
from loadprof.analysis.trace import Trace, lay_out
from loadprof.analysis.tuning import TuneReport, summarise_tuning
from loadprof.diagnosis.findings import diagnose, failures_in
from loadprof.errors import BadUsage, LoadprofError
from loadprof.recording import events, run_folder
from loadprof.recording.reader import Recording, read_recording, verb_of
from loadprof.report import deep_terminal, experiments, terminal
from loadprof.report.screen import Screen
from loadprof.report.tuning import show_tuning

AnyReport = Report | DeepReport | SweepReport | PlacementReport | TuneReport


class Opened(NamedTuple):
    recording: Recording
    report: AnyReport
    summary: Summary | None = None  # For `run`.
    trace: Trace | None = None  # For `trace`.


def open_run(recording: Recording) -> Opened:
    launched = recording.first(events.Launched)
    match launched.verb if launched else "run":
        case "attach":
            return Opened(recording, summarise_attached(recording))
        case "sweep":
            return Opened(recording, summarise_sweep(recording))
        case "placement":
            return Opened(recording, summarise_placement(recording))
        case "tune":
            return Opened(recording, summarise_tuning(recording))
        case "lines":
            return Opened(recording, summarise_lines(recording, failures_in(recording)))
        case "calls":
            return Opened(recording, deep.summarise_calls(recording, failures_in(recording)))
        case "trace":
            trace = lay_out(recording)
            return Opened(recording, deep.summarise_trace(recording, failures_in(recording), trace), trace=trace)
    summary = summarise(recording)
    return Opened(recording, diagnose(recording, summary), summary)


def parts_of_job(folders: list[Path]) -> Recording:
    """For the commands. It refuses runs that cannot be one job's."""
    verbs = {verb_of(folder) for folder in folders}
    if len(folders) > 1 and (len(verbs) > 1 or not verbs <= {"run", "lines", "calls", "trace"}):
        raise BadUsage(f"runs of {' and '.join(sorted(verbs))} cannot be merged. Report on one folder at a time.")
    gc.collect()
    recording = read_recording(*folders)
    gc.freeze()  # Or each collection during the analysis would go through all its events.
    owners: dict[int, Path] = {}
    for stream in recording.streams if len(folders) > 1 else []:
        for loader in stream.all(events.Loader)[:1]:
            run = next(
                folder for folder in folders if stream.folder.is_relative_to(run_folder.recording_folder(folder))
            )
            if (other := owners.setdefault(loader.rank, run)) != run:
                raise BadUsage(
                    f"{other} and {run} both hold rank {loader.rank}, so they are not parts of one job. "
                    "To set two runs side by side, use `loadprof compare`."
                )
    return recording


def measured_run(given: Path | None) -> tuple[Recording, Summary]:
    """One that `run` made. Of a folder of runs, the newest such."""
    run = run_folder.find_run(given, accepts=lambda run: verb_of(run) == "run")
    if (verb := verb_of(run)) != "run":
        raise LoadprofError(f"{run} was saved by `{verb}`, and this needs the timings of `loadprof run`.")
    summary = summarise(recording := parts_of_job([run]))
    if not summary.loaders:
        raise LoadprofError(f"{run} holds no batches. See why: loadprof report {run}")
    return recording, summary


def is_empty(report: AnyReport) -> bool:
    if isinstance(report, Report):
        return not report.loaders
    if isinstance(report, TuneReport):
        return report.baseline is None
    if not isinstance(report, DeepReport):
        return not report.rows
    is_bare = isinstance(report, (LinesReport, CallsReport)) and not report.functions
    return is_bare or not report.window.batches


def show(report: AnyReport, stream: TextIO, loader: LoaderReport | None = None) -> None:
    show_on(Screen(stream), report, loader)


def show_on(screen: Screen, report: AnyReport, loader: LoaderReport | None = None) -> None:
    if isinstance(report, Report):
        terminal.show(screen, report, loader or report.loaders[0])
    elif isinstance(report, SweepReport):
        experiments.show_sweep(screen, report)
    elif isinstance(report, PlacementReport):
        experiments.show_placement(screen, report)
    elif isinstance(report, TuneReport):
        show_tuning(screen, report)
    elif isinstance(report, CallsReport):
        deep_terminal.show_calls(screen, report)
    elif isinstance(report, TraceReport):
        deep_terminal.show_trace(screen, report)
    elif isinstance(report, LinesReport):
        from loadprof.report.lines_terminal import show_lines  # Its highlighter is slow to import.

        show_lines(screen, report)
