"""The consumer's view: its steady rate and its waits, apart from start-up and the gaps between epochs."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from loadprof.analysis.intervals import t_95
from loadprof.analysis.loader_data import Array, Table
from loadprof.analysis.overlaps import covered_ns

_FEWEST_BURSTS_AFTER_FULL_WARM_UP = 4
_FEWEST_STRETCHES, _MOST_STRETCHES = 3, 10


@dataclass(frozen=True)
class Timeline:
    """One entry for each batch, in order within each epoch."""

    epoch: Array
    position: Array
    epoch_batches: Array
    finished: Array  # Whether its epoch ran to the end.
    samples: Array
    asked_ns: Array
    wait_ns: Array
    step_ns: Array  # The consumer's own work before it asked. Zero for an epoch's first.


@dataclass(frozen=True)
class Throughput:
    steady: bool
    window: Array  # Which batches count.
    samples_per_s: float
    margin: float | None  # Half the 95% interval, as a share of the rate.
    wait_ns_per_sample: float
    step_ns_per_sample: float
    waits_ns: Array

    @property
    def wait_share(self) -> float:
        return self.wait_ns_per_sample / (self.wait_ns_per_sample + self.step_ns_per_sample)


def timeline_of(batches: Table, *left_out: Table) -> Timeline:
    """A batch of unknown size counts as one sample; the caller must then not publish a rate.

    `left_out` hold spans of time that are no part of any of these batches' steps.
    """
    rows = batches.where(batches["samples"] != 0)
    rows = rows.where(np.argsort(rows["epoch"], kind="stable"))
    _, firsts, counts = np.unique(rows["epoch"], return_index=True, return_counts=True)
    position = np.arange(len(rows)) - np.repeat(firsts, counts)
    step_ns = np.where(position > 0, rows["asked_ns"] - np.roll(rows["delivered_ns"], 1), 0)
    for spans in filter(len, left_out):
        step_ns = step_ns - covered_ns(
            rows["asked_ns"] - step_ns, rows["asked_ns"], spans["from_ns"], spans["until_ns"]
        )
    return Timeline(
        epoch=rows["epoch"],
        position=position,
        epoch_batches=np.repeat(counts, counts),
        finished=np.isin(rows["epoch"], batches["epoch"][batches["samples"] == 0]),
        samples=np.abs(rows["samples"]),
        asked_ns=rows["asked_ns"],
        wait_ns=np.maximum(rows["delivered_ns"] - rows["asked_ns"], 1),
        step_ns=np.maximum(step_ns, 0),
    )


def _full_warm_up(workers: int, prefetch: int | None) -> int:
    return max(1, workers) * ((prefetch or 1) + 1)


def batches_for_steady_state(workers: int, prefetch: int | None) -> int:
    """An epoch with fewer has only its first burst left out."""
    return _full_warm_up(workers, prefetch) + _FEWEST_BURSTS_AFTER_FULL_WARM_UP * max(1, workers)


def steady_window(timeline: Timeline, workers: int, prefetch: int | None, paid_ahead: int) -> Array:
    """Workers deliver in bursts of one batch each, so only whole bursts give the true rate.

    The first ones were prefetched while the consumer warmed up, and a short last batch unbalances its burst.
    """
    burst = max(1, workers)
    last = np.arange(len(timeline.position)) + timeline.epoch_batches - 1 - timeline.position
    ends_short = (timeline.epoch_batches > 1) & (timeline.samples[last] < timeline.samples[last - 1])
    usable = timeline.epoch_batches - ends_short - timeline.finished * paid_ahead
    if paid_ahead > timeline.epoch_batches.max() / 2:
        return np.zeros(len(usable), dtype=bool)
    is_long = usable >= batches_for_steady_state(workers, prefetch)
    warm_up = np.where(is_long, _full_warm_up(workers, prefetch), burst)
    if workers:
        in_first = timeline.epoch == timeline.epoch[0]
        warm_up[in_first] = _after_the_lead(timeline, int(warm_up[0]), int(usable[0]), burst)
    # One burst alone is at the mercy of where in it the epoch ended.
    bursts = (usable - warm_up) // burst
    end = np.where(bursts >= 2, warm_up + bursts * burst, 0)
    window: Array = (timeline.position >= warm_up) & (timeline.position < end)
    # A few long epochs among many short ones do not speak for the loader.
    return window if 2 * np.count_nonzero(end) >= len(end) else np.zeros_like(window)


def _after_the_lead(timeline: Timeline, warm_up: int, usable: int, burst: int) -> int:
    """A slow first step lets the workers get ahead. If they are only a little too slow, that lead lasts long."""
    steps_ns, waits_ns = timeline.step_ns[:usable], timeline.wait_ns[:usable]
    if usable <= 2 * warm_up:
        return warm_up
    usual_step_ns = np.median(steps_ns[warm_up:])
    had_lead = steps_ns[:warm_up].max() > 2 * burst * usual_step_ns
    starved = np.flatnonzero(waits_ns[warm_up:] > 2 * waits_ns[1:].min() + usual_step_ns / 10)
    if not had_lead or not len(starved) or not starved[0]:
        return warm_up
    end_of_lead = warm_up + (int(starved[0]) // burst + 1) * burst
    return end_of_lead if usable - end_of_lead >= _FEWEST_BURSTS_AFTER_FULL_WARM_UP * burst else warm_up


def measure(
    timeline: Timeline,
    workers: int,
    prefetch: int | None,
    startup_wait_ns: Array | float = 0,
    paid_ahead: int = 0,
    folded: Table | None = None,
) -> Throughput:
    """For a timeline with at least one batch. `startup_wait_ns` is the part of each wait before its worker ran."""
    window = steady_window(timeline, workers, prefetch, paid_ahead)
    steady = bool(window.any())
    step_ns = timeline.step_ns
    if not steady:  # Whole epochs then, without the first if there are others.
        whole = timeline.finished if paid_ahead else np.ones_like(window)
        later = whole & (timeline.epoch > timeline.epoch[0])
        window = later if later.any() else whole
        steps = step_ns[window & (timeline.position > 0)]
        step_ns = np.where(timeline.position > 0, step_ns, np.median(steps) if len(steps) else 0)
    waits_ns = np.maximum(timeline.wait_ns - startup_wait_ns, 1)[window]
    samples, cycles_ns = timeline.samples[window], waits_ns + step_ns[window]
    units = np.arange(len(samples)) // max(1, workers) if steady else timeline.epoch[window]
    sums = np.array([samples.sum(), waits_ns.sum(), step_ns[window].sum()])
    if folded and steady:  # They come after their epoch's warm-up.
        sums += [max(0, folded[name].sum()) for name in ("samples", "wait_ns", "step_ns")]
        times_ns = np.concatenate([timeline.asked_ns[window], folded["from_ns"]])
        units = (times_ns - times_ns.min()) * _MOST_STRETCHES // (np.ptp(times_ns) + 1)
        samples = np.concatenate([samples, folded["samples"].clip(min=1)])
        cycles_ns = np.concatenate([cycles_ns, (folded["wait_ns"] + folded["step_ns"]).clip(min=1)])
    return Throughput(
        steady=steady,
        window=window,
        samples_per_s=float(sums[0] / (sums[1] + sums[2]) * 1e9),
        margin=_margin(samples, cycles_ns, units),
        wait_ns_per_sample=float(sums[1] / sums[0]),
        step_ns_per_sample=float(sums[2] / sums[0]),
        waits_ns=waits_ns,
    )


def _margin(samples: Array, cycles_ns: Array, units: Array) -> float | None:
    """Neighbouring batches are far from independent, so this compares long stretches of whole units."""
    distinct, unit_numbers = np.unique(units, return_inverse=True)
    stretches = min(len(distinct), _MOST_STRETCHES)
    if stretches < _FEWEST_STRETCHES:
        return None
    stretch = unit_numbers * stretches // len(distinct)
    counts, times = np.bincount(stretch, samples), np.bincount(stretch, cycles_ns)
    residuals = times - counts * times.sum() / counts.sum()
    return float(t_95(stretches - 1) * residuals.std(ddof=1) / math.sqrt(stretches) / times.mean())
