"""The wait that matters, where it is less than the time in `next()`: behind a prefetching thread, or a busy GPU."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from loadprof.analysis.loader_data import LoaderData
from loadprof.analysis.overlaps import covered_ns
from loadprof.analysis.results import GPU_WAIT, RELAYED_WAIT
from loadprof.analysis.throughput import Throughput, Timeline

_FEWEST_GPU_BATCHES = 4


class Felt(NamedTuple):
    kind: str
    throughput: Throughput


def felt_wait(data: LoaderData, timeline: Timeline, throughput: Throughput) -> Felt | None:
    return _behind_relay(data, timeline, throughput) or _on_gpu(data, timeline, throughput)


def _behind_relay(data: LoaderData, timeline: Timeline, throughput: Throughput) -> Felt | None:
    """The training loop's view, if another thread passes it the batches and it waits less than that one."""
    relayed, folded, first = data.tables["relayed"], data.tables["folded"], int(np.argmax(throughput.window))
    since_ns = timeline.asked_ns[first]
    taken = relayed.where(relayed["asked_ns"] + relayed["wall_ns"] > since_ns)
    samples = timeline.samples[first:]
    if taken["weight"].sum() < max(1, (len(samples) + folded["batches"].sum()) / 2):
        return None
    waits_ns = np.maximum(taken["wall_ns"] - np.maximum(since_ns - taken["asked_ns"], 0), 1)
    wait_ns = float(waits_ns @ taken["weight"] / (samples.sum() + folded["samples"].sum()))
    if wait_ns >= throughput.wait_ns_per_sample:
        return None
    return Felt(RELAYED_WAIT, replace(_waiting_only(throughput, wait_ns), waits_ns=waits_ns))


def _on_gpu(data: LoaderData, timeline: Timeline, throughput: Throughput) -> Felt | None:
    """The batches that were watched tell what share of the host's wait the GPU spends idle."""
    rows = data.tables["starved"]
    if not len(rows):
        return None
    asked_ns, wait_ns = (times[~throughput.window] for times in (timeline.asked_ns, timeline.wait_ns))
    in_warm_up = covered_ns(rows["asked_ns"], rows["asked_ns"] + rows["wall_ns"], asked_ns, asked_ns + wait_ns)
    rows = rows.where(in_warm_up < rows["wall_ns"] / 2)
    if len(rows) < _FEWEST_GPU_BATCHES or not (waited_ns := rows["weight"] @ rows["wall_ns"]) > 0:
        return None
    share = float(np.clip(rows["weight"] @ rows["idle_ns"] / waited_ns, 0, 1))
    return Felt(GPU_WAIT, _waiting_only(throughput, share * throughput.wait_ns_per_sample))


def _waiting_only(throughput: Throughput, wait_ns: float) -> Throughput:
    step_ns = throughput.step_ns_per_sample + throughput.wait_ns_per_sample - wait_ns
    return replace(throughput, wait_ns_per_sample=wait_ns, step_ns_per_sample=step_ns)
