"""The plots of `sweep` and `placement`, each one page that needs no network."""

from __future__ import annotations

import html
import textwrap
from typing import Any

import plotly.io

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

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")
_SYMBOLS = ("circle", "square", "diamond", "triangle-up", "x")
_AXIS = {"gridcolor": "#e8e8e8", "zeroline": False}


def plot_sweep(report: SweepReport) -> str:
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
    axis = {"tickvals": sorted({row.workers for row in report.rows})} if across == "workers" else {"type": "category"}
    return _page(
        sweep_headline(report), lines, {"title": across.replace("_", " "), **axis}, "samples/s", annotations=knees
    )


def plot_placement(report: PlacementReport) -> str:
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
            {"type": "line", "x0": at, "x1": at, "y0": 0, "y1": 1, "yref": "paper", "line": {"dash": "dot"}}
        ]
        marks["annotations"] = [
            {"x": at, "y": 1, "yref": "paper", "text": "crossover", "showarrow": False, "xanchor": "left"}
        ]
    names = [html.escape(f"+ {row.last_operation}" if row.last_operation else str(row.operations)) for row in rows]
    axis = {"title": "operations", "tickvals": counts, "ticktext": names}
    return _page(placement_headline(report), lines, axis, "ms per sample", **marks)


def _page(
    title: str, lines: list[tuple[str, Any, Any, Any]], x_axis: dict[str, Any], y_title: str, **marks: Any
) -> str:
    data = [
        {
            "type": "scatter",
            "mode": "lines+markers",
            "name": html.escape(name),
            "x": x,
            "y": y,
            "error_y": {"array": margins, "thickness": 1},
            "marker": {
                "size": 8,
                "color": _COLOURS[number % len(_COLOURS)],
                "symbol": _SYMBOLS[number % len(_SYMBOLS)],
            },
        }
        for number, (name, x, y, margins) in enumerate(lines)
    ]
    layout = {
        "title": {"text": "<br>".join(html.escape(line, quote=False) for line in textwrap.wrap(title, 95)), "x": 0.02},
        "xaxis": {**_AXIS, **x_axis, "title": {"text": x_axis["title"]}},
        "yaxis": {**_AXIS, "rangemode": "tozero", "title": {"text": f"{y_title}, with 95% intervals"}},
        "showlegend": len(lines) > 1,
        "font": {"family": "sans-serif", "size": 14},
        **marks,
    }
    page: str = plotly.io.to_html(
        {"data": data, "layout": layout}, config={"displayModeBar": False}, validate=False, default_height="95vh"
    )
    return page
