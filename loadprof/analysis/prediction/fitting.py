"""From what was recorded of a loader to its pipeline."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from loadprof.analysis.attribution import Place
from loadprof.analysis.loader_data import Array, Table
from loadprof.analysis.prediction.pipeline import EVEN, MACHINERY, STEP, Cost, Lane, Pipeline, Spread
from loadprof.analysis.prediction.replay import replay
from loadprof.analysis.split import BLOCKED, CPU, QUEUED, Split, splits_of
from loadprof.analysis.work import HELD_UP, RECEIVING, SENDING
from loadprof.recording import events

if TYPE_CHECKING:
    from loadprof.analysis.measuring import Measured

FREEING = Place("ipc", "free shared memory")
_NEIGHBOURS = 7
_LONGEST_SHORT_EPOCH = 4096
_CROWDED, _FULL = 0.2, 0.85
_LAGGING_SHARE = 0.1
_MOST_CORRECTION = 1.5
_LONG_STEP, _REGULAR_SHARE = 1.5, 0.8
_FEWEST_CYCLES, _LONGEST_CYCLE = 3, 256


class Surroundings(NamedTuple):
    cpus: float  # This rank's share.
    looks: list[events.Usage]  # At the consumer.
    sleep_ns: float | None  # The step, if loadprof stood in for it.


class Shares(NamedTuple):
    """Of the time, in the consumer's process."""

    on_cpu: float
    queued: float
    other_threads: float


def fit(measured: Measured, around: Surroundings) -> Pipeline:
    settings, throughput, timeline = measured.data.settings, measured.throughput, measured.timeline
    batch = batch_size_of(measured)
    loading = list(_loading_costs(measured, batch))
    helped_ns = _helpers_ns(measured) * batch
    pipeline = _with_pools(Pipeline(settings.workers, settings.prefetch or 2, around.cpus, tuple(loading)), helped_ns)
    consumer, step_threads = _consumer_costs(measured, around, pipeline)
    has_step = throughput.window & (timeline.position > 0)
    steps_ns = timeline.step_ns[has_step]
    pipeline = replace(
        pipeline,
        costs=(*pipeline.costs, *consumer),
        step_threads=step_threads,
        step_spread=Spread(steps_ns, np.ones(len(steps_ns))) if len(steps_ns) else EVEN,
        step_cycle=cycle_of(steps_ns, timeline.position[has_step]),
        short_epoch=() if throughput.steady else epoch_sizes(measured),
        **_fetch_spreads(measured.data.tables["load"]),  # type: ignore[arg-type]
    )
    return _matching_the_rate(_beside_other_load(pipeline, measured), measured)


def batch_size_of(measured: Measured) -> float:
    return float(measured.timeline.samples[measured.throughput.window].mean())


def period_of(measured: Measured) -> float:
    return batch_size_of(measured) * 1e9 / measured.throughput.samples_per_s


def epoch_sizes(measured: Measured) -> tuple[float, ...]:
    """Those of the longest. One that is long enough to have a steady state gives none."""
    timeline = measured.timeline
    sizes = timeline.samples[timeline.epoch == timeline.epoch[np.argmax(timeline.epoch_batches)]]
    return tuple((sizes / sizes.mean()).tolist()) if len(sizes) <= _LONGEST_SHORT_EPOCH else ()


def cycle_of(steps_ns: Array, positions: Array) -> tuple[float, ...]:
    """Nothing unless the long steps are evenly spaced. `positions` are the batches' places in their epochs."""
    is_long = steps_ns * len(steps_ns) > _LONG_STEP * steps_ns.sum()
    spacings = np.diff(positions[is_long])
    spacings = spacings[spacings > 0]
    if len(spacings) < _FEWEST_CYCLES:
        return ()
    length = int(np.median(spacings))
    if not 1 < length <= _LONGEST_CYCLE or np.mean(spacings == length) < _REGULAR_SHARE:
        return ()
    cycle = np.array([*[steps_ns[~is_long].mean()] * (length - 1), steps_ns[is_long].mean()])
    return tuple((cycle / cycle.mean()).tolist())


def _loading_costs(measured: Measured, batch: float) -> Iterator[Cost]:
    """Without time spent waiting for a CPU, which the replay works out anew."""
    work = measured.work

    def cost(lane: Lane, place: Place, split: Split) -> Cost:
        return Cost(lane, place, float(split[CPU]) * batch, float(split[BLOCKED]) * batch)

    for place, split in work.fetch.items():
        stalled = np.minimum(split, work.stalled.get(place, np.zeros(3)))
        yield cost(Lane.FETCH, place, split - stalled)
        yield cost(Lane.STALL, place, stalled)
    if work.sampler is not None:
        yield cost(Lane.NEXT, Place("sampler"), work.sampler * work.steady_sampler_ns / (work.sampler.sum() or 1))
    sending, receiving = work.sending, work.receiving
    if sending is not None and receiving is not None:
        # Each storage is handed over in an exchange, in which the receiver waits while the worker computes.
        # The worker's fetch loses the GIL for that long.
        exchange_ns = min(sending[CPU], receiving[BLOCKED] + receiving[QUEUED])
        yield Cost(Lane.RECEIVE, SENDING, float(exchange_ns) * batch)
        sending, receiving = (
            np.add(sending, (-exchange_ns, 0, exchange_ns)),
            np.maximum(receiving - (0, 0, exchange_ns), 0),
        )
    # A worker keeps the GIL while it waits for a CPU, so that share of a hold-up is a wait for a CPU too.
    held_up = None if work.held_up is None else work.held_up * (1 - _queued_share(measured))
    for lane, place, part in (
        (Lane.SEND, SENDING, sending),
        (Lane.RECEIVE, RECEIVING, receiving),
        (Lane.HELD_UP, HELD_UP, held_up),
        (Lane.PIN, Place("pin"), work.pin),
    ):
        if part is not None:
            yield cost(lane, place, part)


def _queued_share(measured: Measured) -> float:
    fetch = measured.work.whole_fetch
    return float(fetch[QUEUED] / (fetch.sum() or 1))


def _helpers_ns(measured: Measured) -> float:
    helping = measured.data.tables["helping"]
    return float(helping["cpu_ns"].sum() / (helping["samples"].sum() or np.inf))


def _with_pools(pipeline: Pipeline, helped_ns: float) -> Pipeline:
    """A worker that is blocked while its thread pool computes needs CPUs all the same."""
    waits = [cost.lane is Lane.FETCH and cost.place.stage != "read" for cost in pipeline.costs]
    blocked_ns = sum(cost.blocked_ns for cost, is_wait in zip(pipeline.costs, waits, strict=True) if is_wait)
    moved = min(1.0, helped_ns / (blocked_ns or 1))
    costs = tuple(
        cost._replace(cpu_ns=cost.cpu_ns + moved * cost.blocked_ns, blocked_ns=(1 - moved) * cost.blocked_ns)
        if is_wait
        else cost
        for cost, is_wait in zip(pipeline.costs, waits, strict=True)
    )
    own_ns = pipeline.total(Lane.FETCH, Lane.STALL, Lane.SEND)[0]
    threads = (own_ns + helped_ns) / (own_ns + moved * blocked_ns or 1)
    return replace(pipeline, costs=costs, fetch_threads=max(1.0, threads))


def _consumer_costs(measured: Measured, around: Surroundings, loading: Pipeline) -> tuple[list[Cost], float]:
    """The step is seen only as a time. How much of it needs a CPU follows from the process's counters."""
    period_ns = period_of(measured)
    step_ns = measured.throughput.step_ns_per_sample * batch_size_of(measured)
    has_pin_thread = loading.workers > 0 and any(loading.total(Lane.PIN))
    lanes = () if has_pin_thread else (Lane.RECEIVE,) if loading.workers else (Lane.FETCH, Lane.STALL, Lane.PIN)
    loading = loading.scaled(lambda cost: cost.place != SENDING)
    known_ns = loading.total(Lane.NEXT, *lanes)[0]
    shares = _shares(measured, around.looks) or Shares((known_ns + step_ns / 2) / period_ns, 0, 0)
    own_ns = max(0.0, shares.on_cpu * period_ns - known_ns)
    busy_ns = max(0.0, step_ns - (around.sleep_ns or 0))
    stretch = 1 + shares.queued / (shares.on_cpu or 1)
    cpu_ns = min(own_ns, busy_ns / stretch)
    machinery = Cost(Lane.NEXT, MACHINERY, min(own_ns - cpu_ns, max(0.0, period_ns - step_ns - known_ns)))
    if around.sleep_ns is not None:
        freeing = Cost(Lane.NEXT, FREEING if loading.workers else MACHINERY, cpu_ns)
        return [machinery, freeing, Cost(Lane.STEP, STEP, 0, around.sleep_ns)], 1
    others_ns = shares.other_threads * period_ns - loading.total(Lane.RECEIVE, Lane.PIN)[0] * has_pin_thread
    # Without workers, torch's threads serve the dataset too.
    others_ns *= 1 if loading.workers else cpu_ns / (cpu_ns + known_ns or 1)
    threads = min(1 + max(0.0, others_ns) / (cpu_ns or np.inf), max(1.0, around.cpus))
    return [machinery, Cost(Lane.STEP, STEP, cpu_ns, max(0.0, step_ns - cpu_ns * stretch))], threads


def _shares(measured: Measured, looks: list[events.Usage]) -> Shares | None:
    asked_ns = measured.timeline.asked_ns
    since_ns, until_ns = asked_ns[measured.throughput.window][[0, -1]]
    for began_ns in (since_ns, asked_ns[min(1, len(asked_ns) - 1)]):
        inside = [look for look in looks if began_ns <= look.at_ns <= until_ns and look.cpu_ns is not None]
        if len(inside) > 1 and inside[-1].at_ns > inside[0].at_ns:
            elapsed, whole, main, queued = (
                max(0, (getattr(inside[-1], name) or 0) - (getattr(inside[0], name) or 0))
                for name in ("at_ns", "cpu_ns", "main_thread_cpu_ns", "queued_ns")
            )
            main = main or min(whole, elapsed)
            return Shares(main / elapsed, queued / elapsed, max(0, whole - main) / elapsed)
    return None


def _fetch_spreads(load: Table) -> dict[str, Spread]:
    rows = load.where((load["stratum"] != events.FIRST) & (load["samples"] > 0))
    rows = rows.where(np.argsort(rows["start_ns"]))
    is_slow = rows["stratum"] == events.SLOW
    if is_slow.all():
        return {}
    usual = rows.where(~is_slow)
    each = splits_of(usual) / usual["samples"][:, None]
    return {
        "cpu_spread": Spread(_without_drift(each[:, CPU]), usual["weight"]),
        "blocked_spread": Spread(_without_drift(each[:, BLOCKED]), usual["weight"]),
        "stall_spread": Spread(rows["wall_ns"] * is_slow, rows["weight"]),
    }


def _without_drift(values: Array) -> Array:
    """A machine that slows down slows all workers together, and leaves none of them behind."""
    window = np.ones(min(_NEIGHBOURS, len(values)))
    level = np.convolve(values, window, "same") / np.convolve(np.ones(len(values)), window, "same")
    factors: Array = values / np.maximum(level, 1e-9)
    return factors


def _beside_other_load(pipeline: Pipeline, measured: Measured) -> Pipeline:
    """Workers that wait for a CPU while the job leaves some unused share them with something else."""
    if _queued_share(measured) < _CROWDED or measured.throughput.wait_share < _LAGGING_SHARE:
        return pipeline
    outcome = replay(pipeline)
    used = outcome.cpus_used * outcome.period_ns / period_of(measured)
    is_shared = 0 < used < _FULL * min(pipeline.cpus, outcome.cpus_used)
    return replace(pipeline, cpus=used) if is_shared else pipeline


def _matching_the_rate(pipeline: Pipeline, measured: Measured) -> Pipeline:
    """What the timings miss is taken to be loading if the loader lags, and otherwise to be in the step."""
    lags = measured.throughput.wait_share > _LAGGING_SHARE or not sum(pipeline.total(Lane.STEP))
    factor, fitted = 1.0, pipeline
    for _ in range(3):
        factor = float(
            np.clip(factor * period_of(measured) / replay(fitted).period_ns, 1 / _MOST_CORRECTION, _MOST_CORRECTION)
        )
        fitted = _stretched(pipeline, factor, lags)
    return fitted


def _stretched(pipeline: Pipeline, factor: float, in_loading: bool) -> Pipeline:
    return pipeline.scaled(lambda cost: factor if (cost.lane is not Lane.STEP) == in_loading else 1)
