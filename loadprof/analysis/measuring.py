"""One loader's figures and verdict, for the whole run and for each of its phases."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from loadprof.analysis.buffering import batches_paid_ahead
from loadprof.analysis.felt import Felt, felt_wait
from loadprof.analysis.gaps import Gaps, measure_gaps, startup_waits
from loadprof.analysis.loader_data import LoaderData
from loadprof.analysis.phases import changes_of_pace
from loadprof.analysis.results import GPU_WAIT, KEEPS_UP
from loadprof.analysis.throughput import Throughput, Timeline, measure, timeline_of
from loadprof.analysis.verdict import LEAST_LOST_SHARE, Verdict, judge
from loadprof.analysis.work import Work, measure_work
from loadprof.recording.events import UNKNOWN

if TYPE_CHECKING:
    from loadprof.analysis.prediction.model import Model


@dataclass(eq=False)
class Measured:
    data: LoaderData
    timeline: Timeline
    throughput: Throughput
    gaps: Gaps
    work: Work
    felt: Felt | None
    works_ahead: bool
    verdict: Verdict | None = None
    model: Model | None = None
    gains_by_model: bool = False
    # Where the pace changed, this is the phase that matters most.
    phases: list[Measured] = field(default_factory=list)
    all_phases: Measured | None = None

    @property
    def whole(self) -> Measured:
        return self.all_phases or self

    @property
    def felt_throughput(self) -> Throughput:
        return self.felt.throughput if self.felt else self.throughput

    @property
    def samples(self) -> float:
        return float(self.timeline.samples.sum() + self.data.tables["folded"]["samples"].sum())

    @property
    def batches(self) -> int:
        return len(self.timeline.epoch) + int(self.data.tables["folded"]["batches"].sum())

    @property
    def epochs(self) -> int:
        folded = self.data.tables["folded"]
        return len(np.unique(self.timeline.epoch)) + int(folded["epochs_begun"][folded["epoch"] == UNKNOWN].sum())

    @property
    def span_ns(self) -> tuple[float, float]:
        timeline, folded = self.timeline, self.data.tables["folded"]
        began_ns = timeline.asked_ns[0] + timeline.wait_ns[0] - self.gaps.first_batch_ns
        ended_ns = (timeline.asked_ns + timeline.wait_ns).max()
        return float(folded["from_ns"].min(initial=began_ns)), float(folded["until_ns"].max(initial=ended_ns))

    @property
    def lost_ns(self) -> float:
        return self.samples * (self.verdict.lost_ns if self.verdict else self.felt_throughput.wait_ns_per_sample)

    @property
    def lost_in_all_phases_ns(self) -> float:
        return sum(phase.lost_ns for phase in self.phases or [self])


def measure_loader(data: LoaderData) -> Measured:
    tables, settings = data.tables, data.settings
    in_epochs = tables["folded"].where(tables["folded"]["epoch"] != UNKNOWN)
    timeline = timeline_of(tables["batches"], in_epochs, tables["pauses"])
    waits = startup_waits(timeline, tables["ready"], tables["pickle"])
    paid_ahead = 0 if len(in_epochs) else batches_paid_ahead(data, timeline)
    throughput = measure(timeline, settings.workers, settings.prefetch, waits.sum(axis=1), paid_ahead, in_epochs)
    gaps = measure_gaps(data, timeline, throughput, waits)
    work = measure_work(data, float(timeline.samples.mean()), timeline.epoch[timeline.finished] if paid_ahead else None)
    return Measured(data, timeline, throughput, gaps, work, felt_wait(data, timeline, throughput), paid_ahead > 0)


def give_verdict(loader: Measured, inner: list[Verdict], real_epochs: bool, has_consumer: bool) -> None:
    gaps = loader.gaps if real_epochs else None
    throughput, work = (loader.throughput, loader.work) if has_consumer else _all_loading(loader)
    verdict = loader.verdict = judge(loader.data.settings.workers, throughput, gaps, work, inner)
    if not has_consumer and loader.felt and loader.felt.kind == GPU_WAIT:
        loader.felt = None
    if verdict and loader.felt:
        # A GPU is a step ahead at most, and that is soon used up between two epochs.
        gap_ns = (verdict.lost_ns - throughput.wait_ns_per_sample) * (loader.felt.kind == GPU_WAIT)
        loader.verdict = verdict.losing_at_most(loader.felt.throughput.wait_ns_per_sample + gap_ns)


def _all_loading(loader: Measured) -> tuple[Throughput, Work]:
    """With no consumer, the time between batches goes on freeing them, and on unmapping their shared memory."""
    throughput, work = loader.throughput, loader.work
    step_ns = throughput.step_ns_per_sample
    if work.receiving is None:
        return throughput, work
    throughput = replace(throughput, wait_ns_per_sample=throughput.wait_ns_per_sample + step_ns, step_ns_per_sample=0)
    return throughput, replace(work, receiving=work.receiving + np.array([step_ns, 0, 0]))


def main_phase(whole: Measured, real_epochs: bool, has_consumer: bool) -> Measured:
    """`whole` itself, if its pace never changed."""
    folded, workers = whole.data.tables["folded"], whole.data.settings.workers
    changes = changes_of_pace(whole.timeline, folded, workers, whole.epochs, whole.works_ahead)
    parts = [whole.data.between(*span) for span in pairwise([-np.inf, *changes, np.inf])] if changes else []
    if not parts or any(np.count_nonzero(part.tables["batches"]["samples"]) < 2 for part in parts):
        return whole
    phases = list(map(measure_loader, parts))
    for phase in phases:
        if phase is not phases[0]:
            phase.gaps = replace(phase.gaps, first_startup=whole.gaps.first_startup)
        phase.gaps = replace(phase.gaps, epoch_samples=whole.gaps.epoch_samples)
        give_verdict(phase, [], real_epochs, has_consumer)
    main = _most_telling(phases, whole)
    main.phases, main.all_phases = phases, whole
    return main


def _most_telling(phases: list[Measured], whole: Measured) -> Measured:
    """The one that loses most, if that is much or is still going on. A first epoch that fills a cache comes once."""

    def busy_ns(phase: Measured) -> float:
        return phase.samples * 1e9 / phase.throughput.samples_per_s

    in_first = whole.timeline.epoch == whole.timeline.epoch[0]
    first_epoch_ends_ns = whole.timeline.asked_ns[~in_first].min(initial=np.inf)
    if whole.epochs > 1:
        slack_ns = (first_epoch_ends_ns - whole.span_ns[0]) / 10
        phases = [phase for phase in phases if phase.span_ns[1] > first_epoch_ends_ns + slack_ns] or phases
    lagging = [phase for phase in phases if not phase.verdict or phase.verdict.bottleneck != KEEPS_UP]
    lasting = [
        phase
        for phase in lagging
        if phase is phases[-1] or phase.lost_ns >= LEAST_LOST_SHARE * sum(map(busy_ns, phases))
    ]
    return max(lasting, key=lambda phase: phase.lost_ns) if lasting else max(phases, key=busy_ns)
