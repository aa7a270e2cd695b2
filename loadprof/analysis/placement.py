"""Which side is faster at each count of operations, and where that changes."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from loadprof.analysis.intervals import mean_and_margin, t_95
from loadprof.analysis.results import RunInfo
from loadprof.analysis.run_info import notes_of, run_info
from loadprof.recording import events
from loadprof.recording.reader import Recording

WORKERS, DEVICE = "workers", "device"
_SAME = 1e-3  # Of the largest value.


@dataclass(frozen=True)
class Row:
    """Times are wall-clock milliseconds per sample. Net is less the load-only baseline."""

    operations: int
    last_operation: str | None
    workers_ms: float
    workers_margin_ms: float | None
    workers_net_ms: float
    device_ms: float
    device_margin_ms: float | None
    device_net_ms: float
    faster: str | None  # None within noise.


@dataclass(frozen=True)
class PlacementReport:
    run: RunInfo
    setup: events.Placed | None
    same_values: bool | None
    baseline_ms: float | None
    rows: list[Row]
    crossover: float | None
    notes: list[str]


def summarise_placement(recording: Recording) -> PlacementReport:
    setup = recording.first(events.Placed)
    times: dict[tuple[str, int], dict[int, float]] = defaultdict(dict)
    for trial in recording.all(events.PlacementTrial) if setup else []:
        times[trial.where, trial.operations][trial.repeat] = trial.wall_ns / 1e6 / max(1, setup.samples if setup else 1)
    counts = sorted(count for where, count in times if where == WORKERS and (DEVICE, count) in times)
    if not setup or not counts or ("load", 0) not in times:
        return PlacementReport(run_info(recording), setup, None, None, [], None, notes_of(recording))
    baseline = mean_and_margin(list(times["load", 0].values()))[0]
    gains = {
        count: [
            ms - times[DEVICE, count][repeat]
            for repeat, ms in times[WORKERS, count].items()
            if repeat in times[DEVICE, count]
        ]
        for count in counts
    }
    # Like operations add up in a line, which pools all the trials. A pipeline's own do not.
    faster, crossover = _by_row(gains) if setup.names or len(counts) < 3 else _by_line(gains)
    rows = []
    for count in counts:
        workers, device = (mean_and_margin(list(times[side, count].values())) for side in (WORKERS, DEVICE))
        name = "".join(setup.names[count - 1 : count]) or None
        rows.append(Row(count, name, *workers, workers[0] - baseline, *device, device[0] - baseline, faster[count]))
    return PlacementReport(
        run_info(recording), setup, setup.difference <= _SAME, baseline, rows, crossover, notes_of(recording)
    )


def _winner(gain: float, margin: float | None) -> str | None:
    return None if margin is None or abs(gain) <= margin else DEVICE if gain > 0 else WORKERS


def _by_row(gains: dict[int, list[float]]) -> tuple[dict[int, str | None], float | None]:
    faster = {count: _winner(*mean_and_margin(values)) if values else None for count, values in gains.items()}
    decided = [(count, side) for count, side in faster.items() if side]
    return faster, next((float(count) for count, side in decided if side != decided[0][1]), None)


def _by_line(gains: dict[int, list[float]]) -> tuple[dict[int, str | None], float | None]:
    pairs = [(count, gain) for count, values in gains.items() for gain in values]
    if len({count for count, _ in pairs}) < 3:
        return _by_row(gains)
    x, y = np.array(pairs, dtype=float).T
    spread = ((x - x.mean()) ** 2).sum() or 1
    slope = ((x - x.mean()) * y).sum() / spread
    intercept = y.mean() - slope * x.mean()
    noise = np.sqrt(((y - intercept - slope * x) ** 2).sum() / (len(x) - 2))
    faster = {
        count: _winner(
            intercept + slope * count, t_95(len(x) - 2) * noise * np.sqrt(1 / len(x) + (count - x.mean()) ** 2 / spread)
        )
        for count in gains
    }
    return faster, float(-intercept / slope) if {WORKERS, DEVICE} <= set(faster.values()) else None
