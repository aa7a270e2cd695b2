"""A sweep's rows, the knee of each scaling curve, and why it bends there."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from statistics import fmean, mode

from loadprof.analysis.intervals import mean_and_margin
from loadprof.analysis.resources import machine_of
from loadprof.analysis.results import KEEPS_UP, MachineReport, RunInfo
from loadprof.analysis.run_info import notes_of, run_info
from loadprof.recording import events
from loadprof.recording.reader import Recording

SETTINGS = ("backend", "workers", "batch_size", "prefetch", "pin_memory", "start_method")
_NEAR_BEST = 0.93
_BUSY = 0.85
_MUCH_QUEUED = 0.2


@dataclass
class Row:
    backend: str
    workers: int
    batch_size: int | None
    prefetch: int | None
    pin_memory: bool
    start_method: str | None
    status: str  # measured, failed, skipped, or not reached.
    reason: str | None = None
    repeats: int = 0
    samples_per_s: float | None = None
    samples_per_s_low: float | None = None
    samples_per_s_high: float | None = None
    cpus_used: float | None = None
    cpu_wait_share: float | None = None
    peak_memory_bytes: int | None = None
    bottleneck: str | None = None
    is_knee: bool = False


@dataclass(frozen=True)
class Curve:
    """Rows that differ only in their workers."""

    rows: list[int]
    knee: int | None  # A row. None while the rate is still rising.
    limit: str | None  # cpus, consumer, or a stage.


@dataclass(frozen=True)
class SweepReport:
    run: RunInfo
    rows: list[Row]
    curves: list[Curve]
    machine: MachineReport
    notes: list[str]


def summarise_sweep(recording: Recording) -> SweepReport:
    trials: dict[int, list[events.Trial]] = defaultdict(list)
    for trial in recording.all(events.Trial):
        trials[trial.point].append(trial)
    unmeasured = {event.point: event for event in recording.all(events.Unmeasured)}
    rows = [_row(point, trials[point.number], unmeasured.get(point.number)) for point in recording.all(events.Point)]
    machine = machine_of(recording)
    curves = [_curve(rows, members, machine.allowed_cpus) for members in _series(rows) if len(members) > 1]
    for curve in curves:
        if curve.knee is not None:
            rows[curve.knee].is_knee = True
    return SweepReport(run_info(recording), rows, curves, machine, notes_of(recording))


def _row(point: events.Point, trials: list[events.Trial], unmeasured: events.Unmeasured | None) -> Row:
    """A point that failed once has no rate, even if it worked before."""
    settings = {name: getattr(point, name) for name in SETTINGS}
    if unmeasured or not trials:
        return Row(
            **settings,
            status=unmeasured.status if unmeasured else "not reached",
            reason=unmeasured.reason if unmeasured else None,
        )

    def known(name: str) -> list[float]:
        return [value for trial in trials if (value := getattr(trial, name)) is not None]

    rate, margin = mean_and_margin(known("samples_per_s"))
    return Row(
        **settings,
        status="measured",
        repeats=len(trials),
        samples_per_s=rate,
        samples_per_s_low=None if margin is None else max(0, rate - margin),
        samples_per_s_high=None if margin is None else rate + margin,
        **{name: fmean(known(name)) if known(name) else None for name in ("cpus_used", "cpu_wait_share")},  # type: ignore[arg-type]
        peak_memory_bytes=round(max(known("memory_bytes"), default=0)) or None,
        bottleneck=mode(trial.bottleneck for trial in trials),
    )


def _series(rows: list[Row]) -> list[list[int]]:
    """A row without workers has no prefetch or start method, and belongs with each of them."""
    series: dict[tuple[object, ...], list[int]] = defaultdict(list)
    measured = [(number, row) for number, row in enumerate(rows) if (row.samples_per_s or 0) > 0]
    for number, row in sorted(measured, key=lambda item: -item[1].workers):
        key = row.backend, row.batch_size, row.pin_memory, row.prefetch, row.start_method
        for chosen in [key] if row.workers else [other for other in series if other[:3] == key[:3]]:
            series[chosen].insert(0, number)
    return list(series.values())


def _curve(rows: list[Row], members: list[int], allowed_cpus: float | None) -> Curve:
    best = max(rows[number].samples_per_s or 0 for number in members)
    knee = next(number for number in members if (rows[number].samples_per_s or 0) >= _NEAR_BEST * best)
    beyond = [number for number in members if rows[number].workers > rows[knee].workers]
    row = rows[beyond[0] if beyond else knee]
    is_busy = bool(allowed_cpus and (row.cpus_used or 0) >= _BUSY * allowed_cpus)
    if KEEPS_UP in (row.bottleneck, rows[knee].bottleneck):
        limit: str | None = "consumer"
    elif row.bottleneck in ("ipc", "sampler") and not rows[knee].workers:
        limit = row.bottleneck
    elif is_busy or (beyond and (row.cpu_wait_share or 0) > _MUCH_QUEUED):
        limit = "cpus"
    else:
        limit = row.bottleneck if beyond else None
    return Curve(members, knee if beyond or limit else None, limit)
