"""Where a loader's reads come from, and what limits them."""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from loadprof.analysis.loader_data import Array

if TYPE_CHECKING:
    from loadprof.analysis.measuring import Measured


class Storage(NamedTuple):
    """The host or mount that is waited for most. Figures are per sample."""

    name: str | None
    limit: str | None  # latency or bandwidth.
    bytes: float
    blocked_ns: float


def storage_of(measured: Measured) -> Storage:
    examined = measured.data.examined
    sources: dict[str, Array] = defaultdict(lambda: np.zeros(4))
    for batch in examined:
        for name, *totals in batch.reads:
            sources[name] += totals
    source = max(sources, key=lambda name: sources[name][2], default="")
    samples = max(1, sum(batch.samples for batch in examined))
    _, read_bytes, blocked_ns, in_large_reads_ns = (sources[source] / samples).tolist()
    reading_ns = sum(float(split.sum()) for place, split in measured.work.fetch.items() if place.stage == "read")
    if not source or blocked_ns <= reading_ns / 20:
        return Storage(None, None, read_bytes, blocked_ns)
    return Storage(source, "bandwidth" if in_large_reads_ns > blocked_ns / 2 else "latency", read_bytes, blocked_ns)
