"""What `whatif` says: a rate with its range and assumptions, the worker curve, and the CPUs that are needed."""

from __future__ import annotations

import bisect
import difflib
import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from loadprof.analysis.prediction.changes import Change
from loadprof.analysis.prediction.fitting import batch_size_of
from loadprof.analysis.prediction.model import Model, Prediction
from loadprof.analysis.prediction.pipeline import Lane
from loadprof.analysis.results import LoaderReport, RunInfo
from loadprof.analysis.storage import storage_of
from loadprof.errors import BadUsage
from loadprof.recording.events import STAGES
from loadprof.units import count, duration, number, percent, size

MOST_WORKERS = 1024
_MOST_CHARTED = 64
_NEAR_BEST, _FED = 0.97, 0.97
_NOTABLE_SHARE, _NOTABLE_GROWTH = 0.1, 1.2
_RESHAPING = ("crop", "resize", "scale", "pad")


@dataclass(frozen=True)
class CurvePoint:
    workers: int
    samples_per_s: float
    low: float
    high: float
    wait_share: float
    cpus_used: float


@dataclass(frozen=True)
class Needed:
    """To keep the consumer fed. More would not shorten the wait that is left."""

    samples_per_s: float
    workers: int
    cpus: int
    wait_share: float


@dataclass(frozen=True)
class Answer:
    run: RunInfo
    loader: str
    changes: list[str]
    workers: int
    cpus: float
    recorded_samples_per_s: float
    samples_per_s: float
    low: float
    high: float
    samples_per_s_with_gaps: float | None
    wait_share: float
    cpus_used: float
    curve: list[CurvePoint]
    enough_workers: int | None
    needed: Needed | None
    assumptions: list[str]
    extrapolations: list[str]


def name_in(loader: LoaderReport, wanted: str) -> str:
    """The stage or operation that the user means."""
    operations = [name for operation in loader.operations for name in (operation.name, *operation.within)]
    names = list(dict.fromkeys([*STAGES, *operations]))
    wanted = wanted.strip()
    for matches in (
        [name for name in names if name == wanted],
        [name for name in names if name.lower() == wanted.lower()],
        [name for name in names if name.lower().endswith(f".{wanted.lower()}")],
    ):
        if len(matches) == 1:
            return matches[0]
    choices = matches or list(dict.fromkeys([*difflib.get_close_matches(wanted, names), *names]))[:30]
    raise BadUsage(f"{wanted} is not one stage or operation of {loader.name}. Choose from: {', '.join(choices)}.")


def answer(model: Model, change: Change, run: RunInfo, loader: LoaderReport) -> Answer:
    """The curve and the needs come with any change that leaves the workers open."""
    expected = model.predict(change)
    is_open = change.workers is None
    curve = worker_curve(model, change) if is_open else []
    enough = enough_of(curve) if curve else None
    low, high = model.bounds(change, expected)
    furthest = expected if change != Change() or not enough else model.predict(Change(workers=enough.workers))
    crosses = bool(loader.workers) != bool(change.workers) if not is_open else not loader.workers
    return Answer(
        run=run,
        loader=loader.name,
        changes=list(_described(change)),
        workers=loader.workers if change.workers is None else change.workers,
        cpus=change.cpus or model.around.cpus,
        recorded_samples_per_s=model.measured.throughput.samples_per_s,
        samples_per_s=expected.samples_per_s,
        low=low,
        high=high,
        samples_per_s_with_gaps=1e9 / (expected.period_ns + expected.gap_ns) if expected.gap_ns else None,
        wait_share=expected.wait_share,
        cpus_used=expected.cpus_used,
        curve=curve,
        enough_workers=enough.workers if enough else None,
        needed=_needed(model, change) if is_open else None,
        assumptions=list(_assumptions(model, change, loader)),
        extrapolations=list(_extrapolations(model, change, loader, furthest, crosses)),
    )


def worker_curve(model: Model, change: Change) -> list[CurvePoint]:
    """Until more workers have twice gained nothing."""
    cpus, own = round(change.cpus or model.around.cpus), model.pipeline.workers
    doublings = [2**power for power in range(_MOST_CHARTED.bit_length())]
    points: list[CurvePoint] = []
    for workers in sorted({0, *doublings, own, min(cpus, MOST_WORKERS)}):
        rates = [point.samples_per_s for point in points if point.workers]
        if workers != own and len(rates) > 2 and rates[-3] >= _NEAR_BEST * max(rates):
            continue
        here = replace(change, workers=workers)
        expected = model.predict(here)
        bounds = model.bounds(here, expected)
        points.append(CurvePoint(workers, expected.samples_per_s, *bounds, expected.wait_share, expected.cpus_used))
    return points


def enough_of(curve: list[CurvePoint]) -> CurvePoint:
    best = max(point.samples_per_s for point in curve)
    return next(point for point in curve if point.samples_per_s >= _NEAR_BEST * best)


def _needed(model: Model, change: Change) -> Needed | None:
    step_ns = sum(model.pipeline.total(Lane.STEP)) if change.step_ms is None else change.step_ms * 1e6
    if not step_ns:
        return None

    @functools.cache
    def with_ample_cpus(workers: int) -> Prediction:
        return model.predict(replace(change, cpus=math.inf, workers=workers))

    serial_ns = step_ns + sum(model.pipeline.total(Lane.NEXT, Lane.RECEIVE))
    making_ns = with_ample_cpus(1).period_ns * batch_size_of(model.measured)
    # Uneven batches take more workers than their mean suggests.
    plenty = min(MOST_WORKERS, 2 * math.ceil(making_ns / serial_ns))
    wanted = _FED * with_ample_cpus(plenty).samples_per_s
    workers = 1 + bisect.bisect_left(range(1, plenty), True, key=lambda n: with_ample_cpus(n).samples_per_s >= wanted)
    fed = with_ample_cpus(workers)
    return Needed(fed.samples_per_s, workers, max(1, math.ceil(fed.cpus_used)), fed.wait_share)


def _described(change: Change) -> Iterator[str]:
    if change.workers is not None:
        yield count(change.workers, "worker")
    if change.cpus:
        yield f"{change.cpus:g} CPU{'s' * (change.cpus != 1)}"
    if change.prefetch:
        yield f"prefetch {change.prefetch}"
    if change.step_ms is not None:
        yield f"a step of {change.step_ms:g} ms"
    for name, share in change.kept.items():
        yield f"{name} {1 / share:g}x as fast" if share else f"no {name}"


def _assumptions(model: Model, change: Change, loader: LoaderReport) -> Iterator[str]:
    pipeline, cpus = model.pipeline, model.around.cpus
    cpu_s, blocked_s = (ns / 1e9 for ns in pipeline.total(Lane.FETCH, Lane.STALL))
    yield f"Making a batch takes {duration(cpu_s)} on a CPU and {duration(blocked_s)} blocked, as recorded."
    cpu_s, blocked_s = (ns / 1e9 for ns in pipeline.total(Lane.STEP))
    if change.step_ms is None and cpu_s + blocked_s:
        yield f"The step takes {duration(cpu_s + blocked_s)}, {percent(cpu_s / (cpu_s + blocked_s))} of it on a CPU."
    elif change.step_ms is None:
        yield "There is no consumer. Add --step-ms for one."
    if not change.cpus and pipeline.cpus < cpus:
        yield f"The job goes on getting only {number(pipeline.cpus)} of its {cpus:g} CPUs, as it did when recorded."
    else:
        yield f"This process and its workers have {change.cpus or cpus:g} CPUs to themselves, and enough memory."
    if loader.style == "iterable" and change.workers != loader.workers:
        yield "The stream is divided evenly among any number of workers."
    if loader.inner_loaders:
        yield f"Waiting for {', '.join(loader.inner_loaders)} is left out. Ask about that with --loader."
    for name, share in change.kept.items():
        if not share and any(word in name.lower() for word in _RESHAPING):
            yield f"What follows {name} costs the same without it, although it would get input of another size."


def _extrapolations(
    model: Model, change: Change, loader: LoaderReport, expected: Prediction, crosses: bool
) -> Iterator[str]:
    growth, storage, read = model.more_reads(expected), storage_of(model.measured), loader.stages["read"]
    waits = (read.blocked_ms_per_sample or 0) > _NOTABLE_SHARE * (read.ms_per_sample or 0) / (read.share or math.inf)
    if growth > _NOTABLE_GROWTH and (storage.bytes or (waits and read.share)):
        flow = f", {size(storage.bytes * expected.samples_per_s)}/s" if storage.bytes else ""
        cached = " These reads came from the page cache." if (loader.page_cache_share or 0) > 0.5 else ""
        yield f"Storage would have to give {number(growth)} times as much{flow}. Its bandwidth is not known.{cached}"
    if expected.cpus_used > _NOTABLE_GROWTH * max(1.0, model.predict(Change()).cpus_used):
        yield f"{number(expected.cpus_used)} CPUs would be busy. Shared cores and memory may slow each of them."
    if crosses and not loader.workers:
        yield "The run had no workers, so the cost of IPC is estimated from the batch's size."
    elif crosses:
        yield "Without workers, torch may use several threads for each operation, which the run does not show."
