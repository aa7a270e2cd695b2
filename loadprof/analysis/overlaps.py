"""How much spans of time overlap."""

from __future__ import annotations

import numpy as np

from loadprof.analysis.loader_data import Array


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
