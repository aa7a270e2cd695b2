"""Time as three numbers, in nanoseconds: on a CPU, waiting for a CPU, and blocked."""

from __future__ import annotations

import numpy as np

from loadprof.analysis.loader_data import Array, Table
from loadprof.recording.events import FIRST

Split = Array
CPU, QUEUED, BLOCKED = range(3)


def splits_of(work: Table) -> Array:
    queued_ns, blocked_ns = work["queued_ns"], work["blocked_ns"]
    return np.column_stack([work["wall_ns"] - queued_ns - blocked_ns, queued_ns, blocked_ns]).clip(min=0)


def per_sample_by_stratum(work: Table, first_calls_count: bool = False) -> dict[int, Split]:
    """Each stratum's part of the mean time per sample; empty if no sample was timed.

    The first epoch's first calls pay for imports and cold caches, and count only if there is nothing else.
    """
    epochs = np.unique(work["epoch"])
    is_first = work["stratum"] == FIRST
    weights = work["weight"]
    if len(epochs) and not first_calls_count:
        # Later epochs' first calls stand in for those left out.
        stand_in = np.where(work["epoch"] == epochs[0], 0, len(epochs) / max(1, len(epochs) - 1))
        warm_weights = np.where(is_first, stand_in * weights, weights)
        if warm_weights @ work["samples"] > 0:
            weights = warm_weights
    samples = weights @ work["samples"]
    if samples <= 0:
        return {}
    weighted = splits_of(work) * (weights / samples)[:, None]
    strata = np.unique(work["stratum"][weights > 0])
    return {int(stratum): weighted[work["stratum"] == stratum].sum(axis=0) for stratum in strata}


def per_sample(work: Table) -> Split | None:
    strata = per_sample_by_stratum(work)
    return np.sum(list(strata.values()), axis=0) if strata else None
