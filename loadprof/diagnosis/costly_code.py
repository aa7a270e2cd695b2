"""Causes in the code that makes a sample: a line, a transform, or sheer numbers of cheap calls."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator

from loadprof.analysis.attribution import Place
from loadprof.analysis.line_shares import LineShares, hottest
from loadprof.analysis.split import BLOCKED, CPU
from loadprof.diagnosis.lag import Cause, Lag
from loadprof.recording import events
from loadprof.units import count, duration, number

_TINY_SAMPLE_NS = 25_000
_FEWEST_ROWS = 16
_LINE_FIXES = {
    "dataset": (
        "Do this once, in __init__ or ahead of training, or on whole arrays. "
        "What is kept costs memory in every worker, and must not be random."
    ),
    "collate": "Fill one preallocated tensor, or use torch.stack or pad_sequence, with no Python loop over values.",
    "read": "Open each file once in each worker and keep it, or read only the part that the sample needs.",
    "sampler": (
        "Draw the epoch's indices at once, with NumPy or torch: more workers cannot help a sampler. "
        "The order for a given seed may change."
    ),
}
# By the transform's name. The first that fits is taken.
_TRANSFORM_FIXES = (
    (
        "crop|resize",
        "Store the input nearer its final size, or resize uint8 tensors, which `loadprof tune` tries. "
        "Both change the values a little, so check accuracy.",
    ),
    (
        "totensor|todtype|normali[sz]e",
        "Send uint8, and convert and normalise whole batches after the transfer, which `loadprof tune` tries. "
        "The loop or the GPU then does that work.",
    ),
    (
        "",
        "Run it after any crop or resize, on uint8, or on whole batches on the GPU. "
        "Each changes the augmented values, so check accuracy.",
    ),
)


def costly_code(lag: Lag) -> Iterator[Cause]:
    overhead = _per_sample_overhead(lag)
    yield from filter(None, (overhead, _slow_transform(lag), _slow_sampler(lag)))
    for stage in ("dataset", "collate", "read"):
        costs = lag.costs(stage)
        site, ns = lag.hottest_line(costs)
        is_symptom = overhead and (stage == "dataset" or ns < _TINY_SAMPLE_NS)
        if site and not is_symptom and (stage != "read" or not waits_for_storage(lag)):
            message = f"`{site[2]}` takes {lag.amount(ns)}." if site[2] else f"This line takes {lag.amount(ns)}."
            yield Cause("hot-line", stage, lag.paced(ns), message, _LINE_FIXES[stage], site, lag.figures(ns))


def waits_for_storage(lag: Lag) -> bool:
    splits = [split for place, split in lag.measured.work.fetch.items() if place.stage == "read"]
    return bool(sum(split[BLOCKED] - split[CPU] for split in splits) > 0)


def _per_sample_overhead(lag: Lag) -> Cause | None:
    fetch = lag.measured.work.fetch
    calls_ns = float(sum(split[CPU] for place, split in fetch.items() if place.stage not in ("collate", "ipc")))
    if calls_ns > _TINY_SAMPLE_NS or not lag.report.batch_size or lag.batch_size < _FEWEST_ROWS:
        return None
    if lag.report.style == "batched map" and lag.report.dataset != "Subset":
        return None
    has_own_collate = lag.returned_at("collate") is not None
    is_small = not lag.report.ipc or (lag.report.ipc.bytes_per_batch or 0) < 8192 * lag.batch_size
    stages = ["dataset", "augment", *["collate"] * (not has_own_collate), *["ipc"] * is_small]
    costs = lag.costs(*stages)
    ns = sum(costs.values())
    if ns > 4 * _TINY_SAMPLE_NS:  # Then it is what the samples hold that makes them slow to collate.
        return None
    rows = round(lag.batch_size)
    return Cause(
        "per-sample-overhead",
        None,
        lag.paced(ns),
        f"Each batch is {count(rows, 'call')} of {number(calls_ns / 1000)} microseconds, then put together again.",
        "Index whole batches: pass sampler=BatchSampler(...) with batch_size=None, or slice the tensors in the loop. "
        "Per-sample transforms must then work on a batch, and workers are seldom worth their IPC.",
        lag.hottest_line(lag.costs("dataset"))[0] or lag.subject.built_at,
        {**lag.figures(ns), "calls_per_batch": rows, "us_per_call": calls_ns / 1000},
    )


def _slow_transform(lag: Lag) -> Cause | None:
    costs = lag.costs("augment")
    totals: Counter[str] = Counter()
    for place, ns in costs.items():
        totals[place.operation or ""] += ns  # type: ignore[assignment]
    if not totals:
        return None
    ((name, ns),) = totals.most_common(1)
    seen = [entry for batch in lag.examined for entry in batch.transforms if entry[0] == name]
    given = next((given for _, given, _ in seen if given), None)
    own = {place: ns for place, ns in costs.items() if place.operation == name}
    site = next((site for _, _, site in seen if site), None) or lag.hottest_line(own)[0]
    return Cause(
        "slow-transform",
        "augment",
        lag.paced(ns),
        f"{name} takes {lag.amount(ns)}{f', on {given} input' if given else ''}.",
        next(fix for pattern, fix in _TRANSFORM_FIXES if re.search(pattern, name, re.IGNORECASE)),
        site,
        {**lag.figures(ns), "transform": name, "input": given},
    )


def _slow_sampler(lag: Lag) -> Cause | None:
    gaps, began = lag.measured.gaps, lag.subject.began
    steady_ns, opening_ns = lag.measured.work.steady_sampler_ns, gaps.sampler_ns / gaps.epoch_samples
    stratum = events.FIRST if opening_ns > steady_ns else events.ORDINARY
    traces = [trace for trace in lag.subject.data.traces if trace.table == "sampler" and trace.stratum == stratum]
    whole_ns = steady_ns + opening_ns
    site, ns = hottest(LineShares(traces).spread({Place("sampler"): whole_ns}))
    if site is None and began and began.sampler_at:
        site, ns = began.sampler_at, whole_ns
    if site is None:
        return None
    each, unit = (gaps.epoch_samples, "epoch") if stratum == events.FIRST else (lag.batch_size, "batch")
    message = f"`{site[2]}` takes {duration(ns * each / 1e9)} per {unit}, in the sampler, while the loop waits."
    evidence = {"ms_per_sample": ns / 1e6, "share": ns / (whole_ns or 1)}
    return Cause("hot-line", "sampler", ns, message, _LINE_FIXES["sampler"], site, evidence)
