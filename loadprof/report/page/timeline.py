"""The charts that have time across: the pace, each process's lane, and what each process used."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from loadprof.analysis.lanes import Bar, Lanes, Series
from loadprof.analysis.results import LoaderReport, Moment
from loadprof.report.colours import STAGE_COLOURS
from loadprof.report.page.charts import ALARM, CALM, INK, MUTED, PALE, axis, label, line, rounded
from loadprof.report.page.sheet import Chart
from loadprof.units import duration

_USE_HEIGHT, _GAP, _MARGINS = 86, 22, 100
_USES = (("cpu_share", "CPU", ".0%"), ("read_bytes_per_s", "read, B/s", "~s"), ("rss_bytes", "RSS, B", "~s"))


def pace_chart(moments: list[Moment], loader: LoaderReport) -> Chart | None:
    if len(moments) < 3:
        return None
    unit, scale = next(pair for pair in (("hours", 3600), ("minutes", 60), ("seconds", 1)) if _fits(moments, pair[1]))
    times = rounded((moment.at_s / scale for moment in moments), 6)
    rates, waits = rounded(moment.samples_per_s for moment in moments), rounded(m.wait_share for m in moments)
    data = [
        line("samples/s", times, rates, CALM, line={"shape": "vh"}),
        line(
            "wait",
            times,
            waits,
            INK,
            line={"shape": "vh", "width": 1},
            yaxis="y2",
            fill="tozeroy",
            fillcolor="var(--wash)",
        ),
    ]
    changes = [
        {"type": "line", "x0": at, "x1": at, "y0": 0, "y1": 1, "yref": "paper", "line": {"dash": "dot", "color": MUTED}}
        for at in (phase.from_s / scale for phase in loader.phases[1:])
    ]
    layout = {
        "xaxis": axis(unit, anchor="y2"),
        "yaxis": axis("samples/s", rangemode="tozero", domain=[0.47, 1], fixedrange=True),
        "yaxis2": axis("host's wait", tickformat=".0%", range=[0, 1.02], domain=[0, 0.38], fixedrange=True),
    }
    return Chart("Rate and wait over time", data, {**layout, "height": 280, "showlegend": False, "shapes": changes})


def _fits(moments: list[Moment], scale: int) -> bool:
    return scale == 1 or moments[-1].at_s > 3 * scale


def timeline_chart(lanes: Lanes | None, series: list[Series]) -> Chart | None:
    uses = [use for use in _USES if any(value for one in series for value in getattr(one, use[0]))]
    if not lanes and not uses:
        return None
    lane_height = 26 if not lanes or lanes.workers <= 8 else 14
    heights = [lane_height * (lanes.workers + 1) + 10] if lanes else []
    heights += [_USE_HEIGHT] * len(uses)
    whole = sum(heights) + _GAP * (len(heights) - 1)
    tops = [1 - (sum(heights[:at]) + _GAP * at) / whole for at in range(len(heights))]
    domains = iter([max(0, top - height / whole), top] for top, height in zip(tops, heights, strict=True))
    layout: dict[str, Any] = {"height": whole + _MARGINS, "hovermode": "closest", "showlegend": True}
    data: list[dict[str, Any]] = []
    if lanes:
        names = ["loop", *(f"worker {number}" for number in range(lanes.workers))]
        ticks: dict[str, Any] = {
            "tickvals": list(range(len(names))),
            "ticktext": names,
            "range": [len(names) - 0.4, -0.8],
        }
        layout["yaxis"] = axis(domain=next(domains), fixedrange=True, showgrid=False, **ticks)
        data += _lane_traces(lanes, lane_height)
    for number, (field, title, form) in enumerate(uses, 2):
        layout[f"yaxis{number}"] = axis(
            title, domain=next(domains), fixedrange=True, tickformat=form, rangemode="tozero"
        )
        data += _use_traces(series, field, f"y{number}", is_in_legend=number == 2)
    layout["xaxis"] = axis("seconds", anchor=f"y{len(uses) + 1}" if uses else "y", separatethousands=True)
    return Chart("Each process over time", data, layout, lanes.views if lanes else ())


def _lane_traces(lanes: Lanes, height: int) -> Iterator[dict[str, Any]]:
    """Thick lines draw far faster than bars. A stall differs by its width and its mark, not only by colour."""

    def trace(name: str, bars: Iterable[Bar], colour: str, width: float, **more: Any) -> Iterator[dict[str, Any]]:
        x: list[float | None] = []
        y: list[int | None] = []
        texts: list[str] = []
        for bar in bars:
            x += (*(round(s, 5) for s in (bar.from_s, (bar.from_s + bar.until_s) / 2, bar.until_s)), None)
            y += (bar.lane, bar.lane, bar.lane, None)
            texts += (*[f"{duration(bar.until_s - bar.from_s)} {label(bar.note)}".strip()] * 3, "")
        if x:
            style = {"width": round(width * height), "simplify": False}
            yield line(name, x, y, colour, line=style, hovertext=texts, hoverinfo="text+name", legendgroup=name, **more)

    yield from trace("step", lanes.steps, PALE, 0.6)
    yield from trace("waiting", lanes.waits, INK, 0.25)
    yield from trace("starting", lanes.starts, STAGE_COLOURS["startup"], 0.25)
    for parity, opacity in enumerate((1, 0.6)):  # Or one batch would run into the next.
        batches = (bar for lane in lanes.batches for bar in lane[parity::2])
        yield from trace("making a batch", batches, CALM, 0.5, opacity=opacity, showlegend=not parity)
    name = "a stall, and its batch"
    yield from trace(name, (bar for stall in lanes.stalls for bar in stall if bar), ALARM, 0.8, showlegend=False)
    if lanes.stalls:
        x = [s for wait, _ in lanes.stalls for s in (wait.until_s, wait.until_s, None)]
        y = [lane for _, cause in lanes.stalls for lane in (-0.55, cause.lane if cause else 0, None)]
        marker = {"symbol": "triangle-down", "size": [10, 0, 0] * len(lanes.stalls), "opacity": 1, "line": {"width": 0}}
        yield line(name, x, y, ALARM, mode="lines+markers", marker=marker, hoverinfo="skip", legendgroup=name)


def _use_traces(series: list[Series], field: str, on: str, is_in_legend: bool) -> Iterator[dict[str, Any]]:
    for number, one in enumerate(series):
        is_main = one.worker is None
        yield line(
            *("main process" if is_main else "workers", rounded(one.at_s, 7), rounded(getattr(one, field), 3)),
            INK if is_main else CALM,
            line={
                "width": 1.5,
                "dash": "dot" if is_main else "solid",
                "shape": "linear" if field == "rss_bytes" else "vh",
            },
            yaxis=on,
            legendgroup="main" if is_main else "workers",
            showlegend=is_in_legend and (is_main or not any(other.worker is not None for other in series[:number])),
            hovertemplate=f"%{{y}}<extra>{'main' if is_main else f'worker {one.worker}'}</extra>",
        )
