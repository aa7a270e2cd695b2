"""Put a recording's figures together into a report."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from loadprof.analysis import resources
from loadprof.analysis.breakdown import ipc_of, stages_and_operations
from loadprof.analysis.buffering import batches_paid_ahead
from loadprof.analysis.gaps import Gaps, measure_gaps, startup_waits
from loadprof.analysis.loader_data import LoaderData, gather
from loadprof.analysis.naming import name_loaders
from loadprof.analysis.results import (
    LoaderReport,
    Operation,
    Percentiles,
    Report,
    Time,
)
from loadprof.analysis.run_info import notes_of, run_info
from loadprof.analysis.throughput import Throughput, Timeline, behind_relay, measure, timeline_of
from loadprof.analysis.verdict import Verdict, by_stage, judge, verdict_fields
from loadprof.analysis.work import Work, measure_work
from loadprof.recording import events
from loadprof.recording.reader import Recording


@dataclass
class Measured:
    data: LoaderData
    timeline: Timeline
    throughput: Throughput
    gaps: Gaps
    work: Work
    relayed: Throughput | None
    verdict: Verdict | None = None

    @property
    def span_ns(self) -> tuple[float, float]:
        timeline = self.timeline
        began_ns = timeline.asked_ns[0] + timeline.wait_ns[0] - self.gaps.first_batch_ns
        return float(began_ns), float((timeline.asked_ns + timeline.wait_ns).max())


@dataclass(frozen=True)
class Summary:
    """A report without findings, and by loader what it was made from. Only `data` has loaders that gave no batch."""

    report: Report
    data: dict[str, LoaderData]
    measured: dict[str, Measured]
    loaders: dict[str, LoaderReport]


def summarise(recording: Recording) -> Summary:
    driven = recording.first(events.Driven)
    real_epochs = driven is None or driven.real_epochs
    run, gathered = run_info(recording), gather(recording)
    measured = {key: _measure(data) for key, data in gathered.items() if data.tables["batches"]["samples"].any()}
    if driven:
        _drop_idle_wrapper(measured)
    inner: dict[str | None, list[str]] = defaultdict(list)
    for key, loader in measured.items():
        inner[loader.data.outer].append(key)
    # An inner loader is first iterated after its outer one, and must be judged before it.
    for key, loader in reversed(measured.items()):
        verdicts = [verdict for other in inner[key] if (verdict := measured[other].verdict)]
        gaps = loader.gaps if real_epochs or loader.data.outer else None
        has_consumer = run.has_consumer or loader.data.outer
        throughput, work = (loader.throughput, loader.work) if has_consumer else _all_loading(loader)
        loader.verdict = judge(loader.data.settings.workers, throughput, gaps, work, verdicts)
        if loader.verdict and loader.relayed:
            loader.verdict = loader.verdict.losing_at_most(loader.relayed.wait_ns_per_sample)

    names = name_loaders((loader.data.settings for loader in measured.values()), driven.label if driven else "loader")
    looks, machine = resources.usage_by_pid(recording), resources.machine_of(recording)
    by_consumer: dict[events.Process | None, list[Measured]] = defaultdict(list)
    for loader in measured.values():
        by_consumer[loader.data.consumer].append(loader)
    job_ns = {consumer: _job_ns(loaders) for consumer, loaders in by_consumer.items()}
    reports = {
        key: _report(
            loader,
            names[key],
            [names[other] for other in inner[key]],
            real_epochs,
            job_ns[loader.data.consumer],
            looks,
        )
        for key, loader in measured.items()
    }
    side_by_side = sum(max(1, *(loader.data.settings.workers for loader in group)) for group in by_consumer.values())
    busy_ns = max(job_ns.values(), default=0) * min(side_by_side, machine.allowed_cpus or side_by_side)
    report = Report(
        run=run,
        loaders=sorted(reports.values(), key=lambda report: -(report.lost_s or 0)),
        findings=[],
        machine=machine,
        overhead=resources.overhead_of(recording, busy_ns),
        notes=notes_of(recording),
        consumer=recording.first(events.Trained),
    )
    return Summary(report, gathered, measured, reports)


def _measure(data: LoaderData) -> Measured:
    timeline = timeline_of(data.tables["batches"])
    waits = startup_waits(timeline, data.tables["ready"], data.tables["pickle"])
    paid_ahead = batches_paid_ahead(data, timeline)
    throughput = measure(timeline, data.settings.workers, data.settings.prefetch, waits.sum(axis=1), paid_ahead)
    gaps = measure_gaps(data, timeline, throughput, waits)
    work = measure_work(data, float(timeline.samples.mean()), timeline.epoch[timeline.finished] if paid_ahead else None)
    return Measured(data, timeline, throughput, gaps, work, behind_relay(throughput, timeline, data.tables["relayed"]))


def _all_loading(loader: Measured) -> tuple[Throughput, Work]:
    """With no consumer, the time between batches goes on freeing them, and on unmapping their shared memory."""
    throughput, work = loader.throughput, loader.work
    step_ns = throughput.step_ns_per_sample
    if work.receiving is None:
        return throughput, work
    throughput = replace(throughput, wait_ns_per_sample=throughput.wait_ns_per_sample + step_ns, step_ns_per_sample=0)
    return throughput, replace(work, receiving=work.receiving + np.array([step_ns, 0, 0]))


def _drop_idle_wrapper(measured: dict[str, Measured]) -> None:
    """A SOURCE that only passes on another loader's batches is that loader."""
    for key, wrapper in list(measured.items()):
        if wrapper.data.settings.dataset != events.WRAPPER_DATASET:
            continue
        feeders = [
            other for other in measured.values() if other is not wrapper and other.span_ns[1] > wrapper.span_ns[0]
        ]
        own_ns = sum(by_stage(wrapper.work.fetch).values())
        in_this_thread = any(other.data.outer == key for other in feeders)
        if feeders and not (in_this_thread and own_ns > wrapper.throughput.wait_ns_per_sample / 4):
            del measured[key]


def _job_ns(loaders: list[Measured]) -> float:
    spans = [loader.span_ns for loader in loaders]
    return max(1.0, max(end for _, end in spans) - min(start for start, _ in spans))


def _report(
    loader: Measured,
    name: str,
    inner: list[str],
    real_epochs: bool,
    job_ns: float,
    looks: resources.UsageByPid,
) -> LoaderReport:
    data, timeline, verdict = loader.data, loader.timeline, loader.verdict
    throughput = loader.relayed or loader.throughput
    settings, samples = data.settings, float(timeline.samples.sum())
    counted = not (data.tables["batches"]["samples"] == events.UNKNOWN).any()
    rate = throughput.samples_per_s if counted else None
    margin = throughput.margin
    stages, operations = stages_and_operations(loader.work, loader.gaps, real_epochs, samples, data.sees_run_queue)
    processes = resources.processes_of(resources.pids_of(data), looks)
    lost_ns = (verdict.lost_ns if verdict else throughput.wait_ns_per_sample) * samples
    # One batch shows what it cost, but not whether the loader would keep up.
    verdict = verdict if len(timeline.epoch) > 1 else None
    return LoaderReport(
        name=name,
        **{field: value for field, value in vars(settings).items() if field not in ("loader", "sites")},
        epochs=len(np.unique(timeline.epoch)),
        batches=len(timeline.epoch),
        samples=int(samples) if counted else None,
        steady_state=throughput.steady,
        samples_per_s=rate,
        samples_per_s_low=rate / (1 + margin) if rate and margin is not None else None,
        samples_per_s_high=rate / (1 - margin) if rate and margin is not None and margin < 1 else None,
        wait_share=throughput.wait_share if len(timeline.epoch) > 1 else None,
        wait_ms=Percentiles(*(np.percentile(throughput.waits_ns, [50, 95, 99]) / 1e6).tolist()),
        first_batch_s=loader.gaps.first_batch_ns / 1e9,
        epoch_gap_s=loader.gaps.gap_ns / 1e9 if loader.gaps.gap_ns is not None and real_epochs else None,
        **verdict_fields(verdict),
        lost_s=lost_ns / 1e9,
        lost_share_of_job=min(1.0, lost_ns / job_ns),
        stages=stages,
        operations=operations,
        detailed_samples=loader.work.detailed_samples,
        ipc=ipc_of(data, loader.work, samples / len(timeline.epoch)),
        page_cache_share=resources.page_cache_share(processes) if _reads_local_files(stages, operations) else None,
        inner_loaders=inner,
        prefetched_by_thread=loader.relayed is not None,
        processes=processes,
    )


def _reads_local_files(stages: dict[str, Time], operations: list[Operation]) -> bool:
    """Pipes count as reads too, and some network file systems never count as a device."""
    read = stages["read"]
    waits_for_storage = (read.share or 0) > 0.25 and (read.blocked_ms_per_sample or 0) > (read.cpu_ms_per_sample or 0)
    sees_files = any(
        op.name in ("open", "file read") or "read" in op.name or op.name == "h5py.Dataset" for op in operations
    )
    return sees_files and not waits_for_storage
