"""A loader's pace over time, and the moments at which it lastingly changed."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from loadprof.analysis.loader_data import Array, Table
from loadprof.analysis.throughput import Timeline

_SHORTEST_BIN_NS, MOST_BINS = 250_000_000, 1000
_MANY_EPOCHS = 24
_FEWEST_BINS, _SHORTEST_PHASE_NS = 6, 2_000_000_000
# A shared machine's speed wanders by tens of percent for seconds, but seldom for minutes.
_LEAST_RATIO, _LEAST_LASTING_RATIO, _LASTING_NS = 1.8, 1.3, 120_000_000_000
_MOST_SPLITS, _MOST_PHASES = 11, 5


@dataclass(frozen=True)
class Bins:
    """Stretches of time, in order. Each holds whole bursts."""

    from_ns: Array
    until_ns: Array
    batches: Array
    samples: Array
    wait_ns: Array
    step_ns: Array
    worst_wait_ns: Array

    @property
    def busy_ns(self) -> Array:
        busy: Array = self.wait_ns + self.step_ns
        return busy


def bins_of(timeline: Timeline, folded: Table, workers: int, most: int = MOST_BINS, least_ns: float = 0) -> Bins:
    """Without the first burst, which waits for the workers to start."""
    burst = max(1, workers)
    rows = (timeline.epoch > timeline.epoch[0]) | (timeline.position >= burst * (len(timeline.epoch) > burst))
    asked_ns, wait_ns, step_ns = timeline.asked_ns[rows], timeline.wait_ns[rows], timeline.step_ns[rows]
    own = asked_ns - step_ns, asked_ns + wait_ns, np.ones(len(wait_ns)), timeline.samples[rows], wait_ns, step_ns
    names = "from_ns", "until_ns", "batches", "samples", "wait_ns", "step_ns", "worst_wait_ns"
    columns = [np.concatenate([part, folded[name]]) for part, name in zip((*own, wait_ns), names, strict=True)]
    may_begin = np.concatenate([timeline.position[rows] % burst == 0, np.ones(len(folded), dtype=bool)])
    order = np.argsort(columns[0], kind="stable")
    columns, may_begin = [column[order] for column in columns], np.flatnonzero(may_begin[order])
    busy_ns = columns[4] + columns[5]
    before_ns = (np.cumsum(busy_ns) - busy_ns)[may_begin]
    _, firsts = np.unique(before_ns // max(least_ns, busy_ns.sum() / most, 1), return_index=True)
    firsts = np.union1d([0], may_begin[firsts]).astype(int)
    reducers = np.minimum, np.maximum, np.add, np.add, np.add, np.add, np.maximum
    return Bins(*(reducer.reduceat(column, firsts) for reducer, column in zip(reducers, columns, strict=True)))


def changes_of_pace(timeline: Timeline, folded: Table, workers: int, epochs: int, works_ahead: bool) -> list[float]:
    """None for a pace that keeps changing, or that changes within each epoch: its average is then the truth."""
    busy_ns = (timeline.wait_ns + timeline.step_ns).sum() + folded["wait_ns"].sum() + folded["step_ns"].sum()
    if busy_ns < 2 * _SHORTEST_PHASE_NS or (works_ahead and epochs < _MANY_EPOCHS):
        return []
    bins = bins_of(
        timeline, folded, workers, least_ns=max(_SHORTEST_BIN_NS, busy_ns / epochs * (epochs >= _MANY_EPOCHS))
    )
    paces = np.log(np.maximum(bins.busy_ns, 1) / np.maximum(bins.samples, 1))
    if np.ptp(paces) < np.log(_LEAST_LASTING_RATIO):
        return []
    edges = _splits(paces)
    while len(edges) > 2:
        clearness = [_clearness(bins, paces, *edges[at : at + 3]) for at in range(len(edges) - 2)]
        if min(clearness) >= 1:
            break
        del edges[1 + int(np.argmin(clearness))]
    times = [float(bins.from_ns[edge]) for edge in edges[1:-1]]
    return times if len(times) < min(_MOST_PHASES, max(3, epochs) if epochs > 1 else _MOST_PHASES) else []


def _splits(paces: Array) -> list[int]:
    """Each goes where it leaves the least variance. The ends are among them."""
    edges = [0, len(paces)]
    for _ in range(_MOST_SPLITS):
        options = [_best_split(paces, *span) for span in pairwise(edges) if span[1] - span[0] >= 2 * _FEWEST_BINS]
        if not options:
            break
        edges = sorted([*edges, max(options)[1]])
    return edges


def _best_split(paces: Array, start: int, end: int) -> tuple[float, int]:
    sums = np.cumsum(paces[start:end] - paces[start:end].mean())
    left = np.arange(_FEWEST_BINS, end - start - _FEWEST_BINS + 1)
    gains = sums[left - 1] ** 2 * (end - start) / (left * (end - start - left))
    return float(gains.max()), start + int(left[np.argmax(gains)])


def _clearness(bins: Bins, paces: Array, start: int, middle: int, end: int) -> float:
    """At least 1 where the two sides differ by much, each lasts, and they hardly overlap."""
    sides = slice(start, middle), slice(middle, end)
    quartiles = (np.sort(part := paces[side])[(len(part) - 1) * np.arange(1, 4) // 4] for side in sides)
    fast, slow = sorted(quartiles, key=lambda parts: parts[1])
    lasts_ns = min(bins.busy_ns[side].sum() for side in sides)
    least = np.log(_LEAST_LASTING_RATIO if lasts_ns >= _LASTING_NS else _LEAST_RATIO)
    apart = min((slow[1] - fast[1]) / least, 2 * (slow[0] - fast[2]) / least)
    return float(apart if lasts_ns >= _SHORTEST_PHASE_NS else min(apart, 0.99))
