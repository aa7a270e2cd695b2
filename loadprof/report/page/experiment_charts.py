"""The charts of `sweep` and `placement`."""

from __future__ import annotations

from typing import Any

from loadprof.analysis.placement import PlacementReport
from loadprof.analysis.sweep import Row, SweepReport
from loadprof.report.experiments import (
    describe,
    device_label,
    placement_headline,
    setting_text,
    sweep_headline,
    varied_settings,
)
from loadprof.report.page.charts import CALM, INK, MUTED, axis, label, line
from loadprof.report.page.sheet import Chart

_COLOURS = (CALM, INK, MUTED)  # Not those of the stages.
_SYMBOLS = ("circle", "square", "diamond", "triangle-up", "x")
_DASHES = ("solid", "dash", "dot", "dashdot")


def sweep_chart(report: SweepReport) -> Chart:
    """Over workers if they vary, and otherwise over the first setting that does."""
    varied = varied_settings(report)
    across = "workers" if "workers" in varied or not varied else varied[0]
    series: dict[str, list[Row]] = {}
    if across == "workers" and report.curves:
        curves = [[report.rows[number] for number in curve.rows] for curve in report.curves]
        series = {describe(report, rows[-1], across): rows for rows in curves}
    for row in report.rows:
        if row.samples_per_s and not any(row in rows for rows in series.values()):
            series.setdefault(describe(report, row, across), []).append(row)
    lines = [
        (
            name,
            [row.workers if across == "workers" else setting_text(row, across) for row in rows],
            [row.samples_per_s for row in rows],
            [row.samples_per_s_high and row.samples_per_s_high - (row.samples_per_s or 0) for row in rows],
        )
        for name, rows in series.items()
    ]
    knees = [
        {"x": row.workers, "y": row.samples_per_s, "text": "knee", "ax": -30, "ay": -35}
        for row in report.rows
        if row.is_knee
    ]
    ticks = {"tickvals": sorted({row.workers for row in report.rows})} if across == "workers" else {"type": "category"}
    return _chart(
        sweep_headline(report), lines, {"title": across.replace("_", " "), **ticks}, "samples/s", annotations=knees
    )


def placement_chart(report: PlacementReport) -> Chart:
    rows = report.rows
    counts = [row.operations for row in rows]
    lines: list[tuple[str, Any, Any, Any]] = [
        (
            "per sample in the workers",
            counts,
            [row.workers_ms for row in rows],
            [row.workers_margin_ms for row in rows],
        ),
        (device_label(report), counts, [row.device_ms for row in rows], [row.device_margin_ms for row in rows]),
        ("loading alone", [0, counts[-1]], [report.baseline_ms] * 2, []),
    ]
    marks: dict[str, Any] = {}
    if (at := report.crossover) is not None:
        marks["shapes"] = [
            {
                "type": "line",
                "x0": at,
                "x1": at,
                "y0": 0,
                "y1": 1,
                "yref": "paper",
                "line": {"dash": "dot", "color": MUTED},
            }
        ]
        marks["annotations"] = [
            {"x": at, "y": 1, "yref": "paper", "text": "crossover", "showarrow": False, "xanchor": "left"}
        ]
    names = [label(f"+ {row.last_operation}" if row.last_operation else str(row.operations)) for row in rows]
    ticks = {"title": "operations", "tickvals": counts, "ticktext": names}
    return _chart(placement_headline(report), lines, ticks, "ms per sample", **marks)


def _chart(
    description: str, lines: list[tuple[str, Any, Any, Any]], x_axis: dict[str, Any], y_title: str, **marks: Any
) -> Chart:
    data = [
        line(
            *(label(name), x, y, _COLOURS[number % len(_COLOURS)]),
            mode="lines+markers",
            error_y={"array": margins, "thickness": 1},
            marker={"size": 8, "symbol": _SYMBOLS[number % len(_SYMBOLS)]},
            line={"dash": _DASHES[number % len(_DASHES)]},
        )
        for number, (name, x, y, margins) in enumerate(lines)
    ]
    y_axis = axis(f"{y_title}, with 95% intervals", rangemode="tozero")
    layout = {"xaxis": axis(**x_axis), "yaxis": y_axis, "showlegend": len(lines) > 1, "height": 360}
    return Chart(description, data, {**layout, **marks})
