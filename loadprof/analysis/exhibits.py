"""What a page draws of one loader, beyond the figures in its report."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from loadprof.analysis import resources
from loadprof.analysis.history import moments_of
from loadprof.analysis.lanes import Lanes, Series, lanes_of, series_of
from loadprof.analysis.prediction.answers import CurvePoint, worker_curve
from loadprof.analysis.prediction.changes import Change
from loadprof.analysis.results import LoaderReport, Moment
from loadprof.analysis.sampled_work import Sample, all_samples
from loadprof.analysis.summary import Summary
from loadprof.recording import events
from loadprof.recording.reader import Recording

_MOST_MOMENTS, _BURSTS_PER_MOMENT = 400, 2


@dataclass(frozen=True)
class Exhibits:
    moments: list[Moment] = field(default_factory=list)
    lanes: Lanes | None = None
    series: list[Series] = field(default_factory=list)
    curve: list[CurvePoint] = field(default_factory=list)
    stacks: list[Sample] = field(default_factory=list)


def exhibits_of(recording: Recording, summary: Summary | None, loader: LoaderReport) -> Exhibits:
    """A run of `attach` has no summary."""
    if summary is None:
        by_pid = resources.usage_by_pid(recording)
        lives = {process.worker: [by_pid.get(pid, []) for pid in process.pids] for process in loader.processes}
        origin_ns = min((look.at_ns for look in recording.all(events.Usage)), default=0)
        return Exhibits(series=series_of(lives, origin_ns), stacks=[one for one in all_samples(recording) if one.place])
    measured = summary.measured_for(loader)
    whole = replace(measured.whole, phases=measured.phases)
    looks = {
        worker: [summary.looks.get(process, []) for process in own] for worker, own in whole.data.processes().items()
    }
    moments = whole.batches // (_BURSTS_PER_MOMENT * max(1, loader.workers))
    can_predict = loader.bottleneck and loader.samples_per_s and loader.dataset != events.WRAPPER_DATASET
    return Exhibits(
        moments=moments_of(whole, max(1, min(_MOST_MOMENTS, moments))),
        lanes=lanes_of(recording, whole),
        series=series_of(looks, whole.span_ns[0]),
        curve=worker_curve(measured.model, Change()) if measured.model and can_predict else [],
    )
