"""What the consumer loses at the start of an epoch."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from loadprof.analysis.loader_data import Array, LoaderData, Table
from loadprof.analysis.split import Split, splits_of
from loadprof.analysis.throughput import Throughput, Timeline
from loadprof.recording.events import FIRST


@dataclass(frozen=True)
class Gaps:
    first_batch_ns: float
    first_startup: Split | None  # The first start of the workers, which a long job pays once.
    # Means over the later epochs, if there are any.
    gap_ns: float | None  # All that the consumer waits beyond its steady wait. It includes the next two.
    startup: Split | None
    sampler_ns: float
    epoch_samples: float

    def parts_ns(self) -> tuple[float, float, float]:
        """Starting workers, the sampler, and the first batch making its way through an empty pipeline."""
        gap_ns = self.gap_ns or 0.0
        startup_ns = 0.0 if self.startup is None else min(gap_ns, float(self.startup.sum()))
        sampler_ns = min(gap_ns - startup_ns, self.sampler_ns)
        return startup_ns, sampler_ns, gap_ns - startup_ns - sampler_ns


def startup_waits(timeline: Timeline, ready: Table, pickles: Table) -> Array:
    """For each batch, how its wait divides until its worker was ready to fetch: on a CPU, queued, blocked."""
    waits = np.zeros((len(timeline.epoch), 3))
    firsts = np.searchsorted(timeline.epoch, ready["epoch"])
    # An epoch's first tasks go to the workers in order.
    batch = np.minimum(firsts + ready["worker"].astype(np.int64), len(timeline.epoch) - 1)
    delivered = (timeline.epoch[batch] == ready["epoch"]) & (timeline.position[batch] == ready["worker"])
    ready, batch = ready.where(delivered), batch[delivered]
    imports_ns = np.where(ready["cpu_ns"] > 0, _first_pickle_extra_ns(pickles), 0)
    wait_ns = np.clip(ready["ready_ns"] + imports_ns - timeline.asked_ns[batch], 0, timeline.wait_ns[batch])
    cpu_ns = np.minimum(wait_ns, ready["cpu_ns"] + imports_ns)
    queued_ns = np.minimum(wait_ns - cpu_ns, ready["queued_ns"])
    waits[batch] = np.column_stack([cpu_ns, queued_ns, wait_ns - cpu_ns - queued_ns])
    return waits


def _first_pickle_extra_ns(pickles: Table) -> float:
    """Older torch imports much of itself when a new worker first sends a tensor."""
    is_first = pickles["stratum"] == FIRST
    if is_first.all() or not is_first.any():
        return 0.0
    return max(0.0, float(pickles["wall_ns"][is_first].mean() - pickles["wall_ns"][~is_first].mean()))


def measure_gaps(data: LoaderData, timeline: Timeline, throughput: Throughput, waits: Array) -> Gaps:
    start, stop, opened, sampler = (data.tables[name] for name in ("start", "stop", "iterators", "sampler"))
    epochs, firsts = np.unique(timeline.epoch, return_index=True)
    first, later = epochs[0], epochs[1:]
    samples = np.add.reduceat(timeline.samples, firsts)
    folded = data.tables["folded"].where(np.isin(data.tables["folded"]["epoch"], epochs))
    np.add.at(samples, np.searchsorted(epochs, folded["epoch"]), folded["samples"].clip(min=0))
    has_workers = data.settings.workers > 0

    def startup_in(chosen: Array) -> Split:
        starting = splits_of(start.where(np.isin(start["epoch"], chosen))).sum(axis=0)
        total: Split = (starting + waits[np.isin(timeline.epoch, chosen)].sum(axis=0)) / len(chosen)
        return total

    first_batch_ns = float(opened["wall_ns"][opened["epoch"] == first].sum() + timeline.wait_ns[0])
    first_startup = startup_in(epochs[:1]) if has_workers else None
    if not len(later):
        return Gaps(first_batch_ns, first_startup, None, None, 0, float(samples[0]))

    stopping = splits_of(stop).mean(axis=0) if len(stop) and not data.settings.persistent_workers else np.zeros(3)
    in_later = timeline.epoch > first
    if throughput.steady:
        outside = in_later & ~throughput.window
        extra_ns = (timeline.wait_ns - timeline.samples * throughput.wait_ns_per_sample)[outside].sum()
    else:
        extra_ns = waits[in_later].sum()
    gap_ns = (opened["wall_ns"][np.isin(opened["epoch"], later)].sum() + extra_ns) / len(later) + stopping.sum()
    opening = sampler.where((sampler["stratum"] == FIRST) & np.isin(sampler["epoch"], later))
    return Gaps(
        first_batch_ns=first_batch_ns,
        first_startup=first_startup,
        gap_ns=max(0.0, float(gap_ns)),
        startup=startup_in(later) + stopping if has_workers else None,
        sampler_ns=float(opening["wall_ns"].sum() / len(later)),
        # The first may have been a peek at one batch, and the last may have been cut short.
        epoch_samples=float(max(samples[1:].mean(), samples[:-1].mean())),
    )
