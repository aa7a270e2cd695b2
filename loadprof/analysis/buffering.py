"""Streams that work ahead, as a shuffle buffer does: its first batch pays for its last ones."""

from __future__ import annotations

import numpy as np

from loadprof.analysis.loader_data import LoaderData
from loadprof.analysis.throughput import Timeline
from loadprof.recording.events import FIRST

_LEAST_SHARE_OF_EPOCH = 0.03


def batches_paid_ahead(data: LoaderData, timeline: Timeline) -> int:
    """How many at the end of a finished epoch may have come from a buffer, for no work. Mostly 0."""
    if data.settings.style != "iterable" or not timeline.finished.any():
        return 0
    epochs, side_by_side = np.unique(timeline.epoch[timeline.finished]), max(1, data.settings.workers)
    load = data.tables["load"]
    load = load.where(np.isin(load["epoch"], epochs))
    is_first = load["stratum"] == FIRST
    later = load.where(~is_first & (load["samples"] > 0))
    if not len(later):
        return 0
    order = np.argsort(later["wall_ns"])
    weights = np.cumsum(later["weight"][order])
    usual_ns = max(1.0, later["wall_ns"][order][np.searchsorted(weights, weights[-1] / 2)])
    fill_ns = load["wall_ns"][is_first].sum() / len(epochs) / side_by_side - usual_ns
    epoch_ns = (timeline.wait_ns + timeline.step_ns)[timeline.finished].sum() / len(epochs)
    # A first batch is always somewhat slow, from cold caches.
    if fill_ns < 2 * usual_ns or fill_ns < _LEAST_SHARE_OF_EPOCH * epoch_ns:
        return 0
    return int(side_by_side * fill_ns / usual_ns)
