"""Causes that strike rarely and hard: huge samples, and garbage collection."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from loadprof.analysis.loader_data import Array, Table
from loadprof.analysis.split import BLOCKED, splits_of
from loadprof.diagnosis.lag import Cause, Lag
from loadprof.recording import events
from loadprof.recording.evidence_events import Container, SamplePath, Site
from loadprof.units import count, duration

_RARE_SHARE = 0.15
_MOST_LISTED, _MOST_NAMED = 100, 3


def stalls(lag: Lag) -> Iterator[Cause]:
    pauses = _pauses_in(lag)
    yield from filter(None, (_gc_pauses(lag, pauses), _slow_samples(lag, lag.subject.data.tables["collections"])))


def covered_ns(starts: Array, ends: Array, by_starts: Array, by_ends: Array) -> Array:
    """For each of the first intervals, its overlap with all of the second."""
    by_starts, by_ends = np.sort(by_starts), np.sort(by_ends)

    def before(times: Array, edges: Array) -> Array:
        passed = np.searchsorted(edges, times)
        total: Array = passed * times - np.concatenate([[0], np.cumsum(edges)])[passed]
        return total

    origin = min(starts.min(initial=np.inf), by_starts.min(initial=np.inf))
    starts, ends, by_starts, by_ends = (times - origin for times in (starts, ends, by_starts, by_ends))
    overlap: Array = (
        before(ends, by_starts) - before(ends, by_ends) - before(starts, by_starts) + before(starts, by_ends)
    )
    return overlap


def _pauses_in(lag: Lag) -> Table:
    """After the first batch, and in the consumer only those inside next()."""
    pauses, timeline = lag.subject.data.tables["collections"], lag.measured.timeline
    pauses = pauses.where(pauses["start_ns"] > timeline.asked_ns[0] + timeline.wait_ns[0])
    return pauses.where((pauses["in_worker"] > 0) | (_waited_through(lag, pauses) > pauses["wall_ns"] / 2))


def _waited_through(lag: Lag, rows: Table) -> Array:
    timeline, starts = lag.measured.timeline, rows["start_ns"]
    return covered_ns(starts, starts + rows["wall_ns"], timeline.asked_ns, timeline.asked_ns + timeline.wait_ns)


def _gc_pauses(lag: Lag, pauses: Table) -> Cause | None:
    if not len(pauses):
        return None
    in_workers = pauses["in_worker"] > 0
    waited_ns, total_ns = _waited_through(lag, pauses), float(pauses["wall_ns"].sum())
    # Workers that pause at the same moment stall the loop once.
    cost_ns = min(
        float(waited_ns.sum()), lag.paced(pauses["wall_ns"][in_workers].sum()) * 1.5 + waited_ns[~in_workers].sum()
    )
    largest = max(lag.subject.all(Container), key=lambda held: held.items, default=None)
    held = f" {largest.path} holds {count(largest.items, 'item')}." if largest else ""
    where = "workers" if in_workers.mean() > 0.5 else "main process"
    return Cause(
        "gc-pauses",
        None,
        cost_ns / lag.samples,
        f"Python's garbage collector stopped the {where} {count(len(pauses), 'time')}, for up to "
        f"{duration(pauses['wall_ns'].max() / 1e9)}; the loop waited through {duration(cost_ns / 1e9)} of that.{held}",
        "Keep large collections in NumPy or Arrow arrays, or call gc.freeze() once the dataset is built. "
        "Frozen objects are never collected.",
        largest.site if largest else None,
        {"pauses": len(pauses), "total_s": total_ns / 1e9, "longest_s": float(pauses["wall_ns"].max()) / 1e9},
        explains_ns=total_ns / lag.samples,
    )


def _stalling_line(lag: Lag) -> Site | None:
    stalled = {place: float(split.sum()) for place, split in lag.measured.work.stalled.items()}
    site, ns = lag.hottest_line(stalled, in_stalls=True)
    return site if ns > sum(stalled.values()) / 3 else None


def _slow_samples(lag: Lag, pauses: Table) -> Cause | None:
    tables = lag.subject.data.tables
    slow = tables["slow samples"]
    is_named = len(slow) > 0
    if not is_named:  # A stream's samples have no index. One that blocks now and then is opening its next shard.
        slow = tables["load"].where(tables["load"]["stratum"] == events.SLOW)
        slow = slow.where(splits_of(slow)[:, BLOCKED] < slow["wall_ns"] / 2)
    starts = slow["start_ns"]
    paused_ns = covered_ns(starts, starts + slow["wall_ns"], pauses["start_ns"], pauses["start_ns"] + pauses["wall_ns"])
    slow = slow.where(paused_ns < slow["wall_ns"] / 2)
    slow = slow.where(np.argsort(-slow["wall_ns"]))
    if not len(slow) or len(slow) > _RARE_SHARE * (lag.samples if is_named else len(lag.measured.timeline.epoch)):
        return None
    # Beside a few huge ones, a sample that was merely preempted is not worth naming.
    slow = slow.where(slow["wall_ns"] > slow["wall_ns"][min(2, len(slow) // 3)] / 6)
    total_ns = float(slow["wall_ns"].sum())
    stall_ns = min(float(_waited_through(lag, slow).sum()), lag.verdict.lost_ns * lag.samples)
    indices = list(dict.fromkeys(map(int, slow["index"])))[:_MOST_LISTED] if is_named else []
    known = {entry.index: entry.path for entry in lag.subject.all(SamplePath)}
    names = [f"{index} ({known[index]})" if index in known else str(index) for index in indices[:_MOST_NAMED]]
    slowest = f" Slowest: {', '.join(names)}." if names else ""
    usual_ns = max(0.0, lag.fetch.sum() - total_ns / lag.samples) * (1 if is_named else lag.batch_size)
    usual = f", against {duration(usual_ns / 1e9)} for the rest" if usual_ns else ""
    return Cause(
        "slow-samples",
        None,
        max(stall_ns, lag.paced(total_ns)) / lag.samples,
        f"{count(len(slow), 'sample' if is_named else 'batch')} took up to {duration(slow['wall_ns'][0] / 1e9)}"
        f"{usual}, and stalled the loop for {duration(stall_ns / 1e9)}.{slowest}",
        "Shrink or split those samples beforehand. Or raise prefetch_factor, which takes memory, "
        "or set in_order=False, which gives up a reproducible order.",
        _stalling_line(lag),
        {
            "indices": indices if is_named else None,
            "paths": [known[index] for index in indices if index in known],
            "count": len(slow),
            "longest_s": float(slow["wall_ns"][0]) / 1e9,
            "stall_s": stall_ns / 1e9,
        },
        explains_ns=total_ns / lag.samples,
    )
