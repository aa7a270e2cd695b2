"""What the charts share, and the simple ones."""

from __future__ import annotations

import html
from collections.abc import Iterable, Sequence
from typing import Any

from loadprof.analysis.comparison import LoaderComparison
from loadprof.analysis.prediction.answers import CurvePoint
from loadprof.analysis.results import JobReport, LoaderReport
from loadprof.analysis.tuning import CONFIRMING, TuneReport
from loadprof.messages import printable
from loadprof.report import jobs
from loadprof.report.colours import STAGE_COLOURS
from loadprof.report.page.sheet import Chart
from loadprof.units import MISSING, number

INK, MUTED, CALM, PALE, ALARM = (f"var(--{name})" for name in ("ink", "muted", "calm", "pale", "alarm"))
_LONGEST_LABEL = 28


def label(text: str) -> str:
    """plotly reads some HTML in any text."""
    return html.escape(printable(text), quote=False)


def axis(title: str = "", **more: Any) -> dict[str, Any]:
    return {
        "title": {"text": title},
        "gridcolor": "var(--rule)",
        "zeroline": False,
        "automargin": True,
        "ticklabelstandoff": 6,
        **more,
    }


def rounded(values: Iterable[float | None], digits: int = 4) -> list[float | None]:
    return [None if value is None else float(f"{value:.{digits}g}") for value in values]


def line(name: str, x: Sequence[Any], y: Sequence[Any], colour: str, **more: Any) -> dict[str, Any]:
    style = {"color": colour, "width": 2, **more.pop("line", {})}
    return {"type": "scatter", "mode": "lines", "name": name, "x": x, "y": y, "line": style, **more}


def curve_chart(curve: list[CurvePoint], loader: LoaderReport) -> Chart | None:
    if not curve:
        return None
    workers = [str(point.workers) for point in curve]
    band = {"line": {"width": 0}, "hoverinfo": "skip"}
    data = [
        line("", workers, rounded(point.low for point in curve), PALE, **band, showlegend=False),
        line("range", workers, rounded(p.high for p in curve), PALE, **band, fill="tonexty", fillcolor="var(--wash)"),
        line("predicted", workers, rounded(point.samples_per_s for point in curve), CALM, mode="lines+markers"),
        line(
            *("measured", [str(loader.workers)], rounded([loader.samples_per_s]), INK),
            mode="markers",
            marker={"symbol": "diamond", "size": 12},
        ),
    ]
    layout = {"xaxis": axis("workers", type="category"), "yaxis": axis("samples/s", rangemode="tozero"), "height": 280}
    return Chart("Predicted rate by the number of workers", data, layout)


def rank_chart(job: JobReport) -> Chart:
    """One trace for each bottleneck, so that the legend names it."""
    data = [
        {
            "type": "bar",
            "name": label(stage if stage in STAGE_COLOURS else "keeps up" if stage else MISSING),
            "x": [row.rank for row in rows],
            "y": rounded(row.lost_share for row in rows),
            "hovertext": [label(row.host or "") for row in rows],
            "marker": {"color": colour, "line": {"color": colour, "width": 2 * jobs.lags(rows[0])}},
            "width": 0.7,
        }
        for stage in dict.fromkeys(row.bottleneck or "" for row in job.by_rank)
        if (rows := [row for row in job.by_rank if (row.bottleneck or "") == stage])
        and (colour := STAGE_COLOURS.get(stage, PALE))
    ]
    ranks = axis("rank", range=[-0.6, job.ranks - 0.4], showgrid=False, **{"dtick": 1} if job.ranks <= 16 else {})
    layout = {"xaxis": ranks, "yaxis": axis("wait", tickformat=".0%", rangemode="tozero"), "height": 240}
    return Chart("Each rank's wait", data, {**layout, "barmode": "overlay", "showlegend": True})


def tuning_chart(report: TuneReport) -> Chart | None:
    rows = [row for row in report.trials if row.phase == CONFIRMING or row is report.baseline]
    if len(rows) < 2:
        return None
    names = ["<br>+ ".join(label(change[:_LONGEST_LABEL]) for change in row.changes) or "before" for row in rows]
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": rounded(row.samples_per_s for row in rows),
        "text": [f"{number(row.ratio)}x" if row.ratio else "" for row in rows],
        "marker": {"color": [CALM if row is report.best else PALE for row in rows]},
    }
    changes = axis(autorange="reversed", tickvals=list(range(len(rows))), ticktext=names, showgrid=False)
    layout = {"xaxis": axis("samples/s"), "yaxis": changes, "height": 70 + 60 * len(rows)}
    return Chart("The confirmed rates", [bars], layout)


def comparison_chart(loader: LoaderComparison) -> Chart | None:
    stages = [stage for stage in loader.stages if stage.name in STAGE_COLOURS]
    data = [
        {
            "type": "bar",
            "orientation": "h",
            "name": stage.name,
            "y": ["A", "B"],
            "x": rounded([stage.a, stage.b]),
            "text": stage.name,
            "textposition": "inside",
            "insidetextanchor": "middle",
            "textfont": {"color": "#111"},
            "marker": {"color": STAGE_COLOURS[stage.name], "line": {"color": "var(--paper)", "width": 2}},
        }
        for stage in sorted(stages, key=lambda stage: -(stage.a or 0))
    ]
    layout = {"xaxis": axis("ms per sample"), "yaxis": axis(autorange="reversed"), "barmode": "stack", "height": 210}
    uniform = {"uniformtext": {"mode": "hide", "minsize": 11}}
    return Chart("Each stage's time in both runs", data, {**layout, **uniform}) if data else None
