"""Causes that strike rarely and hard: huge samples, and garbage collection."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from loadprof.analysis.loader_data import Array, Table
from loadprof.analysis.overlaps import covered_ns
from loadprof.analysis.split import BLOCKED, splits_of
from loadprof.diagnosis.lag import Cause, Lag
from loadprof.recording import events
from loadprof.recording.evidence_events import Container, Site
from loadprof.units import count, duration

_RARE_SHARE = 0.15
_MOST_LISTED, _MOST_NAMED = 100, 3


def stalls(lag: Lag) -> Iterator[Cause]:
    pauses = _pauses_in(lag)
    yield from filter(None, (_gc_pauses(lag, pauses), _slow_samples(lag, lag.measured.data.tables["collections"])))


def _pauses_in(lag: Lag) -> Table:
    """After the first batch, and in the consumer only those inside next()."""
    pauses, timeline = lag.measured.data.tables["collections"], lag.measured.timeline
    pauses = pauses.where(pauses["start_ns"] > timeline.asked_ns[0] + timeline.wait_ns[0])
    return pauses.where((pauses["in_worker"] > 0) | (_waited_through(lag, pauses) > pauses["wall_ns"] / 2))


def _waited_through(lag: Lag, rows: Table) -> Array:
    """For each row. Where only sums of the waits are kept, it is taken to be as elsewhere, or else all of it."""
    timeline, folded = lag.measured.timeline, lag.measured.data.tables["folded"]
    starts, ends = rows["start_ns"], rows["start_ns"] + rows["wall_ns"]
    seen_ns = covered_ns(starts, ends, timeline.asked_ns, timeline.asked_ns + timeline.wait_ns)
    unseen_ns = covered_ns(starts, ends, folded["from_ns"], folded["until_ns"])
    elsewhere_ns = (rows["wall_ns"] - unseen_ns).sum()
    waited_ns: Array = seen_ns + unseen_ns * (min(1, seen_ns.sum() / elsewhere_ns) if elsewhere_ns > 1 else 1)
    return waited_ns


def _number(rows: Table) -> int:
    return round(float(rows["weight"].sum()))


def _gc_pauses(lag: Lag, pauses: Table) -> Cause | None:
    if not len(pauses):
        return None
    in_workers = pauses["in_worker"] > 0
    paused_ns, waited_ns = pauses["wall_ns"] * pauses["weight"], _waited_through(lag, pauses) * pauses["weight"]
    total_ns = float(paused_ns.sum())
    # Workers that pause at the same moment stall the loop once.
    cost_ns = min(float(waited_ns.sum()), lag.paced(paused_ns[in_workers].sum()) * 1.5 + waited_ns[~in_workers].sum())
    largest = max(lag.subject.all(Container), key=lambda held: held.items, default=None)
    held = f" {largest.path} holds {count(largest.items, 'item')}." if largest else ""
    where = "workers" if in_workers.mean() > 0.5 else "main process"
    return Cause(
        "gc-pauses",
        None,
        cost_ns / lag.watched_samples,
        f"Python's garbage collector stopped the {where} {count(_number(pauses), 'time')}, for up to "
        f"{duration(pauses['wall_ns'].max() / 1e9)}; the loop waited through {duration(cost_ns / 1e9)} of that.{held}",
        "Keep large collections in NumPy or Arrow arrays, or call gc.freeze() once the dataset is built. "
        "Frozen objects are never collected.",
        largest.site if largest else None,
        {"pauses": _number(pauses), "total_s": total_ns / 1e9, "longest_s": float(pauses["wall_ns"].max()) / 1e9},
        explains_ns=total_ns / lag.watched_samples,
    )


def _stalling_line(lag: Lag) -> Site | None:
    stalled = {place: float(split.sum()) for place, split in lag.measured.work.stalled.items()}
    site, ns = lag.hottest_line(stalled, in_stalls=True)
    return site if ns > sum(stalled.values()) / 3 else None


def _slow_samples(lag: Lag, pauses: Table) -> Cause | None:
    tables = lag.measured.data.tables
    slow = tables["slow samples"]
    is_named = len(slow) > 0
    if not is_named:  # A stream's samples have no index. One that blocks now and then is opening its next shard.
        slow = tables["load"].where(tables["load"]["stratum"] == events.SLOW)
        slow = slow.where(splits_of(slow)[:, BLOCKED] < slow["wall_ns"] / 2)
    starts = slow["start_ns"]
    paused_ns = covered_ns(starts, starts + slow["wall_ns"], pauses["start_ns"], pauses["start_ns"] + pauses["wall_ns"])
    slow = slow.where(paused_ns < slow["wall_ns"] / 2)
    slow = slow.where(np.argsort(-slow["wall_ns"]))
    if not len(slow) or _number(slow) > _RARE_SHARE * lag.watched_samples / (1 if is_named else lag.batch_size):
        return None
    # Beside a few huge ones, a sample that was merely preempted is not worth naming.
    slow = slow.where(slow["wall_ns"] > slow["wall_ns"][min(2, len(slow) // 3)] / 6)
    total_ns = float(slow["wall_ns"] @ slow["weight"])
    stall_ns = min(float(_waited_through(lag, slow) @ slow["weight"]), lag.verdict.lost_ns * lag.watched_samples)
    indices = list(dict.fromkeys(map(int, slow["index"])))[:_MOST_LISTED] if is_named else []
    known = lag.subject.data.paths
    names = [f"{index} ({known[index]})" if index in known else str(index) for index in indices[:_MOST_NAMED]]
    slowest = f" Slowest: {', '.join(names)}." if names else ""
    usual_ns = max(0.0, lag.fetch.sum() - total_ns / lag.watched_samples) * (1 if is_named else lag.batch_size)
    usual = f", against {duration(usual_ns / 1e9)} for the rest" if usual_ns else ""
    return Cause(
        "slow-samples",
        None,
        max(stall_ns, lag.paced(total_ns)) / lag.watched_samples,
        f"{count(_number(slow), 'sample' if is_named else 'batch')} took up to {duration(slow['wall_ns'][0] / 1e9)}"
        f"{usual}, and stalled the loop for {duration(stall_ns / 1e9)}.{slowest}",
        "Shrink or split those samples beforehand. Or raise prefetch_factor, which takes memory, "
        "or set in_order=False, which gives up a reproducible order.",
        _stalling_line(lag),
        {
            "indices": indices if is_named else None,
            "paths": [known[index] for index in indices if index in known],
            "count": _number(slow),
            "longest_s": float(slow["wall_ns"][0]) / 1e9,
            "stall_s": stall_ns / 1e9,
        },
        explains_ns=total_ns / lag.watched_samples,
    )
