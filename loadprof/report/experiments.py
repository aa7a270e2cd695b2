"""The reports of `sweep` and `placement`, in words, on the screen and as CSV."""

from __future__ import annotations

import csv
import io
from collections.abc import Sequence
from typing import Any

from loadprof.analysis.placement import DEVICE, WORKERS, PlacementReport
from loadprof.analysis.sweep import SETTINGS, Curve, Row, SweepReport
from loadprof.recording.run_folder import REPORT_HTML, ROWS_CSV
from loadprof.report.screen import Screen, clipped, new_table
from loadprof.units import MISSING, count, number, size

_LIMITS = {
    "consumer": "the consumer is the limit, and the loader keeps up",
    "ipc": "moving batches between processes costs more than more workers gain",
    "sampler": "the sampler runs in the main process, one batch at a time",
    "pin": "one thread pins all batches",
    "read": "the storage gives no more",
    "startup": "each worker must be started",
}


def setting_text(row: Row, name: str) -> str:
    value = getattr(row, name)
    return "-" if value is None else ("on" if value else "off") if name == "pin_memory" else str(value)


def varied_settings(report: SweepReport) -> list[str]:
    return [name for name in SETTINGS if len({getattr(row, name) for row in report.rows} - {None}) > 1]


def describe(report: SweepReport, row: Row, *but: str) -> str:
    names = [name for name in varied_settings(report) if name not in but and getattr(row, name) is not None]
    return ", ".join(f"{name.replace('_', ' ')} {setting_text(row, name)}" for name in names)


def sweep_headline(report: SweepReport) -> str:
    best = max(report.rows, key=lambda row: row.samples_per_s or 0)
    if not best.samples_per_s:
        return "No point could be measured."
    curve = next((curve for curve in report.curves if any(report.rows[n] is best for n in curve.rows)), None)
    where = f" ({describe(report, best)})" if describe(report, best) else ""
    scaling = f" {_scaling(report, curve)}" if curve else ""
    return f"The best rate is {number(best.samples_per_s)} samples/s{where}.{scaling}"


def _scaling(report: SweepReport, curve: Curve) -> str:
    if curve.knee is None:
        return f"It is still rising at {count(report.rows[curve.rows[-1]].workers, 'worker')}, so try more."
    cpus = report.machine.allowed_cpus
    reasons = {**_LIMITS, "cpus": f"all {f'{cpus:g} ' if cpus else ''}CPUs are busy"}
    unexplained = f"{curve.limit} does not speed up, though CPUs are free" if curve.limit else "of something unmeasured"
    workers = count(report.rows[curve.knee].workers, "worker")
    return f"Scaling stops at {workers}, because {reasons.get(curve.limit or '', unexplained)}."


def show_sweep(screen: Screen, report: SweepReport) -> None:
    screen.line(sweep_headline(report), "bold")
    screen.section("Each point")
    names = varied_settings(report) or ["workers"]
    short = {"batch_size": "batch", "pin_memory": "pin", "start_method": "start"}
    table = new_table(*(short.get(name, name) for name in names), "samples/s", "95%", "CPUs", "memory", "<limit", "")
    for row in report.rows:
        cells = [row.status, "", "", "", "", ""]
        if row.samples_per_s:
            margin = (
                MISSING if row.samples_per_s_high is None else f"+-{number(row.samples_per_s_high - row.samples_per_s)}"
            )
            cells = [number(row.samples_per_s), margin, number(row.cpus_used), size(row.peak_memory_bytes)]
            cells += [row.bottleneck or MISSING, "<- knee" * row.is_knee]
        table.add_row(*(setting_text(row, name) for name in names), *cells, style="bold" if row.is_knee else "")
    screen.table(table)
    screen.line()
    for row in report.rows:
        if row.reason:
            screen.line(f"{describe(report, row) or 'The point'} {row.status}: {row.reason}", "yellow")
    for curve in report.curves if len(report.curves) > 1 else []:
        screen.line(f"{describe(report, report.rows[curve.rows[-1]], 'workers')}: {_scaling(report, curve)}")
    _closing(screen, report)


def device_label(report: PlacementReport) -> str:
    return f"batched on {report.setup.device}" if report.setup and report.setup.is_gpu else "batched on the CPU"


def placement_headline(report: PlacementReport) -> str:
    sides = {WORKERS: "per sample in the workers", DEVICE: device_label(report)}
    decided = [row for row in report.rows if row.faster]
    if not report.same_values:
        text = "The two sides do not compute the same values, so their times may not be comparable."
    elif not decided and report.rows[0].workers_margin_ms is None:
        text = "One trial of each cannot tell which side is faster. Raise --repeats."
    elif not decided:
        text = f"Neither is measurably faster: {sides[WORKERS]}, or {sides[DEVICE]}."
    elif report.crossover is not None:
        first, last = sides[decided[0].faster or ""], sides[decided[-1].faster or ""]
        text = f"Below about {report.crossover:.0f} operations it is faster {first}; above that crossover, {last}."
    else:
        span = (
            f"from {decided[0].operations} to {decided[-1].operations} operations"
            if len(decided) > 1
            else f"at {count(decided[0].operations, 'operation')}"
        )
        text = f"It is faster {sides[decided[0].faster or '']} {span}, and never slower."
    return text if report.setup and report.setup.is_gpu else f"{text} No GPU was used, so this says nothing about one."


def show_placement(screen: Screen, report: PlacementReport) -> None:
    setup = report.setup
    screen.line(placement_headline(report), "bold")
    screen.section("Each number of operations")
    if setup:
        screen.line(
            f"{count(setup.workers, 'worker')}, batch {setup.batch_size}, {count(setup.samples, 'sample')} a trial"
        )
    screen.line(f"Loading alone takes {number(report.baseline_ms)} ms/sample. Net is what the operations add to that.")
    screen.line()
    other = "device" if setup and setup.is_gpu else "CPU batch"
    table = new_table("operations", "workers ms", "95%", "net", f"{other} ms", "95%", "net", "<faster", "")
    for row in report.rows:
        cells = [
            text
            for total, margin, net in (
                (row.workers_ms, row.workers_margin_ms, row.workers_net_ms),
                (row.device_ms, row.device_margin_ms, row.device_net_ms),
            )
            for text in (
                number(total),
                MISSING if margin is None else f"+-{number(margin)}",
                "-" * (net < 0) + number(abs(net)),
            )
        ]
        faster = {WORKERS: WORKERS, DEVICE: other, None: "tie"}[row.faster]
        table.add_row(
            str(row.operations), *cells, faster, clipped(f"+ {row.last_operation}" if row.last_operation else "", 30)
        )
    screen.table(table)
    screen.line()
    if setup:
        verdict = "Both sides give the same values" if report.same_values else "The sides' values differ"
        screen.line(f"{verdict}: the largest difference is {setup.difference:.1g} of the largest value.", "dim")
        if setup.looped:
            screen.line(
                f"Run sample by sample on both sides, to stay random or right: {', '.join(setup.looped)}.", "dim"
            )
        if setup.is_gpu:
            screen.line("Nothing else ran on the device. In training, its share of this comes out of the step.", "dim")
    _closing(screen, report)


def _closing(screen: Screen, report: SweepReport | PlacementReport) -> None:
    for note in report.notes:
        screen.line(note, "dim")
    screen.footer(
        f"Saved in {report.run.folder}: {ROWS_CSV}, report.json", f"open {report.run.folder}/{REPORT_HTML}", "the plot"
    )


def render_csv(rows: Sequence[Any]) -> str:
    def as_text(value: Any) -> Any:
        """A spreadsheet would run it as a formula."""
        return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value

    text = io.StringIO()
    csv.writer(text).writerows([vars(rows[0]), *([as_text(value) for value in vars(row).values()] for row in rows)])
    return text.getvalue()
