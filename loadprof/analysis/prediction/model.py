"""One loader's model, which answers for any change."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from loadprof.analysis.prediction.changes import FIRST_BATCH, Change, Payload, changed
from loadprof.analysis.prediction.fitting import Surroundings, batch_size_of, epoch_sizes, fit, period_of
from loadprof.analysis.prediction.pipeline import Lane, Pipeline
from loadprof.analysis.prediction.replay import Outcome, replay
from loadprof.analysis.results import GPU_WAIT
from loadprof.analysis.split import BLOCKED
from loadprof.analysis.storage import storage_of
from loadprof.recording.events import SHARED_ROUTE

if TYPE_CHECKING:
    from loadprof.analysis.measuring import Measured

_FEWEST_STEADY_BURSTS = 3
# As more CPUs get busy they share caches, memory and cores. Work takes their number to this power as long.
_CROWDING, _WORST_CROWDING = 0.04, 0.2
# Likewise for a read, and the reads in flight. At 1, the storage is already giving all that it can.
_WORST_QUEUEING = {"bandwidth": 1.0, "latency": 0.15}
_IPC_DOUBT = 1.7
_SPEED_DOUBT = 1.12  # A shared machine's CPUs differ this much from one minute to the next.
# Waking an idle CPU is costly. On CPUs that are never idle, work between waits keeps this share of its time.
_AWAKE, _WIDE_AWAKE = 0.75, 0.5
_LEAST_DOUBT, _DOUBT_PER_DOUBLING, _UNKNOWN_MARGIN = 0.03, 0.03, 0.15


class Prediction(NamedTuple):
    """Times are in nanoseconds per sample."""

    period_ns: float
    gap_ns: float  # Between epochs.
    wait_share: float
    cpus_used: float

    @property
    def samples_per_s(self) -> float:
        return 1e9 / self.period_ns


class Model:
    def __init__(self, measured: Measured, around: Surroundings, real_epochs: bool) -> None:
        self.measured, self.around, self.real_epochs = measured, around, real_epochs

    @cached_property
    def pipeline(self) -> Pipeline:
        return fit(self.measured, self.around)

    @cached_property
    def _recorded(self) -> Outcome:
        return replay(self.pipeline)

    @cached_property
    def payload(self) -> Payload:
        batches = self.measured.data.examined
        totals = np.zeros(3)
        for batch in batches:
            for _, route, _, arrays, _, sent in batch.fields:
                totals += (sent, 0, arrays) if route == SHARED_ROUTE else (0, sent, 0)
        return Payload(*(totals / max(1, len(batches))).tolist())

    def predict(self, change: Change) -> Prediction:
        pipeline = self._changed(change)
        outcome = replay(pipeline)
        slower = self._busier(outcome.cpus_used) ** _CROWDING * _AWAKE ** self._less_idle(pipeline, outcome.cpus_used)
        if not math.isclose(slower, 1, abs_tol=0.005):
            outcome = replay(_with_slower_cpus(pipeline, slower))
        gap_ns = self._gap_ns(pipeline, change)
        host_ns, gpu_ns = self._period_ns(outcome), self._gpu_ns(change)
        period_ns, step_ns = max(host_ns, gpu_ns), max(host_ns * outcome.step_ns / outcome.period_ns, gpu_ns)
        return Prediction(period_ns, gap_ns, 1 - step_ns / period_ns, outcome.cpus_used * host_ns / period_ns)

    def saved_ns(self, change: Change) -> float:
        """For each sample, gaps included."""
        after = self.predict(change)
        before_ns = self._period_ns(self._recorded) + self._gap_ns(self.pipeline, Change())
        return max(0.0, before_ns - after.period_ns - after.gap_ns)

    def bounds(self, change: Change, expected: Prediction) -> tuple[float, float]:
        """Rates with each assumption going badly, and going well, widened by the recording's own uncertainty."""
        worst, best = self._changed(change, _IPC_DOUBT), self._changed(change, 1 / _IPC_DOUBT)
        busier = self._busier(expected.cpus_used)
        worst = _with_slower_cpus(worst, max(1.0, busier) ** _WORST_CROWDING * _SPEED_DOUBT)
        awake = _WIDE_AWAKE ** self._less_idle(best, expected.cpus_used)
        best = _with_slower_cpus(best, min(1.0, busier) ** _WORST_CROWDING * awake / _SPEED_DOUBT)
        reads = self.more_reads(expected) ** _WORST_QUEUEING[storage_of(self.measured).limit or "latency"]
        worst, best = _with_slower_reads(worst, max(1.0, reads)), _with_slower_reads(best, min(1.0, reads))
        periods_ns = (max(self._period_ns(replay(pipeline)), self._gpu_ns(change)) for pipeline in (worst, best))
        rates = [expected.samples_per_s, *(1e9 / ns for ns in periods_ns)]
        doublings = abs(math.log2(self.more_reads(expected)))
        margin = self.measured.throughput.margin
        doubt = math.hypot(
            _UNKNOWN_MARGIN if margin is None else margin, _LEAST_DOUBT + _DOUBT_PER_DOUBLING * doublings
        )
        return min(rates) / (1 + doubt), max(rates) * (1 + doubt)

    def more_reads(self, expected: Prediction) -> float:
        """How many times as much the storage would have to give."""
        return expected.samples_per_s / self.measured.throughput.samples_per_s

    def _gpu_ns(self, change: Change) -> float:
        """The replay is of the host, which may run ahead. No loader makes a sample come sooner than this."""
        felt = self.measured.felt
        return felt.throughput.step_ns_per_sample if felt and felt.kind == GPU_WAIT and change.step_ms is None else 0

    def _busier(self, cpus_used: float) -> float:
        return max(1.0, cpus_used) / max(1.0, self._recorded.cpus_used)

    def _less_idle(self, pipeline: Pipeline, cpus_used: float) -> float:
        """From 0 to 1, for a loader that mostly waited on idle CPUs and now fills them."""
        cpu_ns, blocked_ns = self.pipeline.total(Lane.FETCH)
        rise = cpus_used / pipeline.cpus - self._recorded.cpus_used / self.pipeline.cpus
        return max(0.0, rise) * blocked_ns / (cpu_ns + blocked_ns or 1)

    def _period_ns(self, outcome: Outcome) -> float:
        """Any misfit that is left is taken to stay in proportion."""
        return outcome.period_ns * period_of(self.measured) / self._recorded.period_ns / batch_size_of(self.measured)

    def _changed(self, change: Change, ipc_factor: float = 1) -> Pipeline:
        pipeline, timeline = changed(self.pipeline, change, self.payload, ipc_factor), self.measured.timeline
        is_short = timeline.finished.any() and timeline.epoch_batches.max() < _FEWEST_STEADY_BURSTS * pipeline.workers
        if self.real_epochs and timeline.finished.any():
            is_still_short = pipeline.short_epoch and pipeline.workers >= self.pipeline.workers
            return replace(pipeline, short_epoch=epoch_sizes(self.measured) if is_short or is_still_short else ())
        return pipeline if pipeline.workers == self.pipeline.workers else replace(pipeline, short_epoch=())

    def _gap_ns(self, pipeline: Pipeline, change: Change) -> float:
        gaps, before = self.measured.gaps, self.pipeline
        if not self.real_epochs or not gaps.gap_ns:
            return 0.0
        startup = np.zeros(3) if gaps.startup is None else gaps.startup
        startup_ns, sampler_ns, filling_ns = gaps.parts_ns()
        # Workers are started one after another, and then wait side by side.
        waiting = float(startup[BLOCKED] / (startup.sum() or 1))
        startup_ns *= waiting * bool(pipeline.workers) + (1 - waiting) * pipeline.workers / max(1, before.workers)
        filling_ns *= sum(pipeline.total(Lane.FETCH)) / (sum(before.total(Lane.FETCH)) or 1)
        filling_ns *= change.kept.get(FIRST_BATCH, 1)
        whole_ns = startup_ns * change.kept.get("startup", 1) + sampler_ns * change.kept.get("sampler", 1) + filling_ns
        return whole_ns / gaps.epoch_samples


def _with_slower_cpus(pipeline: Pipeline, factor: float) -> Pipeline:
    return pipeline.scaled(lambda cost: factor, lambda cost: 1)


def _with_slower_reads(pipeline: Pipeline, factor: float) -> Pipeline:
    return pipeline.scaled(lambda cost: 1, lambda cost: factor if cost.place.stage == "read" else 1)
