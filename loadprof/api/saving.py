"""Write a report, and the other files that its verb makes."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from loadprof.analysis import deep
from loadprof.analysis.comparison import Comparison
from loadprof.analysis.deep_results import CallsReport, LinesReport
from loadprof.analysis.lines import merged_lines
from loadprof.analysis.placement import PlacementReport
from loadprof.analysis.prediction.answers import Answer
from loadprof.analysis.results import LoaderReport, Report
from loadprof.analysis.sampled_work import all_samples
from loadprof.analysis.sweep import SweepReport
from loadprof.api.runs import AnyReport, Opened, is_empty
from loadprof.errors import LoadprofError
from loadprof.messages import say
from loadprof.profilers.calls import prof_bytes
from loadprof.profilers.lines import lprof_bytes
from loadprof.recording import events, run_folder
from loadprof.report.chrome_trace import render_trace
from loadprof.report.experiments import render_csv
from loadprof.report.flame import render_flame, render_speedscope
from loadprof.report.json_report import render_json
from loadprof.report.writing import write_text


def rendered(subject: Opened | Comparison, suffix: str, loader: LoaderReport | None = None) -> str:
    if suffix.lower() == ".json":
        return render_json(subject.report if isinstance(subject, Opened) else subject)
    from loadprof.api import pages  # With jinja2, which a report on the screen can do without.
    from loadprof.report.page import markdown, rendering

    sheet = pages.sheet_of(subject, loader) if isinstance(subject, Opened) else pages.comparison_sheet(subject)
    return markdown.render_markdown(sheet) if suffix.lower() == ".md" else rendering.render_html(sheet)


def has_page(report: AnyReport) -> bool:
    return not is_empty(report) or (isinstance(report, Report) and bool(report.findings))


def save_files(opened: Opened) -> None:
    """Says so if it cannot, since the report can still be shown."""
    for name, content in _files(opened):
        path = opened.recording.folder / name
        draft = path.with_name(f".{name}.{os.urandom(4).hex()}")  # Two tasks of a job may both get here.
        try:
            draft.write_bytes(content)
            draft.replace(path)
        except OSError as error:
            say(f"cannot write {path} ({error.strerror}).")
            with contextlib.suppress(OSError):
                draft.unlink()
            return


def _files(opened: Opened) -> Iterator[tuple[str, bytes]]:
    yield run_folder.REPORT_JSON, render_json(opened.report).encode()
    if not is_empty(opened.report):
        yield from _files_of_verb(opened)
    if has_page(opened.report):
        yield run_folder.REPORT_HTML, rendered(opened, ".html").encode()


def _files_of_verb(opened: Opened) -> Iterator[tuple[str, bytes]]:
    recording, report = opened.recording, opened.report
    if (watched := recording.last(events.Watched)) and (samples := all_samples(recording)):
        yield run_folder.FLAME_SVG, render_flame(samples).encode()
        yield run_folder.SPEEDSCOPE_JSON, render_speedscope(samples, watched.seconds).encode()
    elif isinstance(report, (SweepReport, PlacementReport)):
        yield run_folder.ROWS_CSV, render_csv(report.rows).encode(errors="replace")
    elif isinstance(report, LinesReport):
        yield run_folder.LINES_LPROF, lprof_bytes(merged_lines(recording))
    elif opened.trace:
        yield run_folder.TRACE_JSON, render_trace(opened.trace).encode()
    elif isinstance(report, CallsReport):
        yield run_folder.CALLS_PROF, prof_bytes(deep.merged_calls(recording))
        for stream in recording.streams:
            if (process := stream.first(events.Process)) and (calls := deep.calls_of(stream)):
                role = "main" if process.worker is None else f"worker{process.worker}"
                yield f"calls-{role}-{process.pid}.prof", prof_bytes(calls)


def write_json(report: AnyReport | Answer | Comparison, path: str | Path) -> None:
    try:
        write_text(render_json(report), path)
    except LoadprofError as error:
        if not isinstance(report, AnyReport):
            raise
        raise LoadprofError(f"{error} Try elsewhere: loadprof report {report.run.folder} --json FILE") from None
