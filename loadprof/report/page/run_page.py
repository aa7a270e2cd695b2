"""The page for `run` and `attach`."""

from __future__ import annotations

from collections.abc import Iterator

from loadprof.analysis.exhibits import Exhibits
from loadprof.analysis.results import GPU_WAIT, KEEPS_UP, LoaderReport, Report
from loadprof.report import jobs, sentences, terminal
from loadprof.report.flame import render_flame
from loadprof.report.page import charts, timeline
from loadprof.report.page.sheet import Breakdown, Drawing, Figure, Part, Sheet
from loadprof.units import clock, count, duration, number, percent, speedup

_MOST_OPERATIONS, _MOST_ROWS, _MOST_RANKS, _MOST_BREAKDOWNS = 24, 64, 16, 3
_LEAST_SHARE = 0.005


def describe_run(sheet: Sheet, report: Report, loader: LoaderReport, exhibits: Exhibits) -> None:
    terminal.show_verdict(sheet, report, loader)
    sheet.figures = list(_figures(report, loader))
    if report.job and len(report.job.by_rank) > 1:
        sheet.section("Ranks side by side")
        sheet.add(charts.rank_chart(report.job))
        sheet.grid(jobs.rank_grid(report.job, loader.rank, _MOST_RANKS))
        sheet.grid(jobs.node_grid(report.job, _MOST_RANKS))
    sheet.section("Where a sample's time goes")
    sheet.add(_breakdown(loader))
    sheet.section("Your hottest lines")
    sheet.table(terminal.hot_lines_table(loader, 10, sheet.width))
    if exhibits.stacks:
        sheet.section("Flame graph")
        sheet.add(Drawing(render_flame(exhibits.stacks, is_inline=True)))
    sheet.section("Rate and wait over time")
    sheet.add(timeline.pace_chart(exhibits.moments, loader))
    if loader.phases:
        sheet.grid(jobs.phase_grid(loader))
    if chart := timeline.timeline_chart(exhibits.lanes, exhibits.series):
        sheet.section("Timeline")
        sheet.add(chart)
        is_partial = exhibits.lanes and exhibits.lanes.is_partial
        gaps = " After the first batches, a lane shows only those that were timed, and the stalls." * bool(is_partial)
        sheet.line(f"Drag to zoom, and double-click to go back.{gaps}", "dim")
    sheet.section("Slowest samples")
    rows = [
        (count(one.index), duration(one.ms / 1000), clock(one.at_s), one.path or "") for one in loader.slowest_samples
    ]
    sheet.grid(jobs.Grid(("sample", "took", "at", "<file"), list(rows)))
    if curve := charts.curve_chart(exhibits.curve, loader):
        sheet.section("What if there were other workers?")
        sheet.add(curve)
        sheet.line("Predicted from this run, on the same CPUs. `loadprof whatif` gives the assumptions.", "dim")
    sheet.section("The loader and its processes")
    for text in terminal.loader_lines(report, loader):
        sheet.line(text, "fixed")
    sheet.table(terminal.process_table(loader, _MOST_ROWS))
    for text in terminal.resource_lines(report, loader):
        sheet.line(text, "fixed")
    others = terminal.other_loaders(report, loader)
    sheet.section("Other loaders")
    sheet.table(terminal.others_table(report, others, _MOST_ROWS, sheet.width))
    for other in list(filter(jobs.lags, others))[:_MOST_BREAKDOWNS]:
        sheet.line(sentences.name_with_rank(report, other), "bold")
        sheet.add(_breakdown(other))
    terminal.show_closing(sheet, report, loader)
    sheet.line(f"loadprof's own overhead: {terminal.overhead_text(report.overhead)}.", "dim")


def _figures(report: Report, loader: LoaderReport) -> Iterator[Figure]:
    if loader.samples_per_s is not None:
        low, high = loader.samples_per_s_low, loader.samples_per_s_high
        yield Figure("samples/s", number(loader.samples_per_s), f"{number(low)} to {number(high)}" * bool(low and high))
    if loader.lost_share is not None and report.run.has_consumer:
        yield Figure(
            "wait", percent(loader.lost_share), "of the GPU" if loader.wait_kind == GPU_WAIT else "of the host"
        )
    if loader.bottleneck:
        is_stage = loader.bottleneck != KEEPS_UP
        yield Figure("bottleneck", loader.bottleneck, stage=loader.bottleneck if is_stage else None)
    if gain := loader.max_speedup_from_bottleneck:
        when = "".join(f", {clock(one.from_s)} to {clock(one.until_s)}" for one in loader.phases if one.is_shown)
        yield Figure("most to gain", speedup(gain), f"if {loader.bottleneck} were free{when}")
    yield Figure("workers", count(loader.workers), f"batches of {loader.batch_size:,}" if loader.batch_size else "")


def _breakdown(loader: LoaderReport) -> Breakdown | None:
    parts = [
        Part(name, stage, time, is_operation, not is_operation and stage == loader.bottleneck)
        for name, stage, time, is_operation in terminal.stage_rows(loader, _MOST_OPERATIONS, _LEAST_SHARE)
    ]
    return Breakdown(parts) if any(part.time.share for part in parts) else None
