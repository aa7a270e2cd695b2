"""The reports of `calls` and `trace` on the screen, and the frame that `lines` shares with them."""

from __future__ import annotations

import os
import shlex

from loadprof.analysis.deep_results import CallsReport, DeepReport, TraceReport
from loadprof.recording.run_folder import CALLS_PROF, TRACE_JSON
from loadprof.report.screen import Screen, clipped, new_table, saved_text
from loadprof.units import count, number, percent

_MOST_ROWS = 15
_LEAST_VISIBLE_SLOWDOWN = 1.05


def opening(screen: Screen, report: DeepReport, headline: str) -> None:
    window = report.window
    screen.line(headline, "bold")
    screen.troubles(report.run, report.findings)
    screen.section("Where the time goes")
    where = count(window.workers, "worker process") if window.workers else "the main process"
    loaders = ", ".join(window.loaders[:3]) + ", ..." * (len(window.loaders) > 3)
    screen.line(
        f"{loaders}: {count(window.samples, 'sample')} in {count(window.batches, 'batch')}, profiled in {where}"
    )
    if window.slowdown is None:
        screen.line("How much profiling slowed the work was not measured: there was no warm-up to compare with.")
    elif window.slowdown < _LEAST_VISIBLE_SLOWDOWN:
        screen.line(f"Profiling slowed the work too little to see: {window.slowdown:.2f}x the warm-up's time.")
    else:
        screen.line(f"Profiling slowed the work about {window.slowdown:.1f}x, and short Python calls the most.")
    screen.line()


def closing(screen: Screen, report: DeepReport, command: str, purpose: str) -> None:
    screen.section("Notes")
    for note in report.notes:
        screen.line(note, "dim")
    if others := report.window.other_loaders:
        screen.line(f"Not profiled: {', '.join(others[:5])}. Pick one with --loader.", "dim")
    screen.footer(saved_text(report.run), command, purpose)


def saved_file(report: DeepReport, name: str) -> str:
    return shlex.quote(os.path.join(report.run.folder, name))


def show_calls(screen: Screen, report: CallsReport) -> None:
    samples = max(1, report.window.samples)
    all_ms = sum(function.ms for function in report.functions) or 1
    top = report.functions[0]
    name = f"{top.function} at {top.where}" if top.where else top.function
    opening(screen, report, f"The costliest function is {name}: {percent(top.ms / all_ms)} of the loader's work.")
    table = new_table("share", "ms/sample", "with calls", "calls", "<function")
    for row in report.functions[:_MOST_ROWS]:
        times = percent(row.ms / all_ms), number(row.ms / samples), number(row.total_ms / samples)
        table.add_row(*times, count(row.calls), clipped(f"{row.function} {row.where}", screen.width - 40))
    screen.table(table)
    closing(screen, report, f"snakeviz {saved_file(report, CALLS_PROF)}", "browse the call tree")


def show_trace(screen: Screen, report: TraceReport) -> None:
    samples = max(1, report.window.samples)
    parts = count(report.spans, "span"), count(report.processes, "process"), count(report.arrows, "arrow")
    opening(screen, report, "The trace has {} in {}, and {} from a worker to its consumer.".format(*parts))
    all_ms = sum(operator.ms for operator in report.operators) or 1
    table = new_table("share", "ms/sample", "with calls", "calls", "<device", "<torch operator")
    for row in report.operators[:_MOST_ROWS]:
        times = percent(row.ms / all_ms), number(row.ms / samples), number(row.total_ms / samples)
        table.add_row(*times, count(row.calls), row.device, clipped(row.name, screen.width - 48))
    if report.operators:
        screen.table(table)
    else:
        screen.line("No torch operator was seen.")
    closing(screen, report, f"open {saved_file(report, TRACE_JSON)} at https://ui.perfetto.dev", "the timeline")
