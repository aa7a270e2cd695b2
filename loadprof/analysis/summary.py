"""Put a recording's figures together into a report."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from loadprof.analysis import history, resources
from loadprof.analysis.breakdown import ipc_of, stages_and_operations
from loadprof.analysis.line_shares import hot_lines
from loadprof.analysis.loader_data import LoaderData, gather
from loadprof.analysis.measuring import Measured, give_verdict, main_phase, measure_loader
from loadprof.analysis.naming import name_loaders
from loadprof.analysis.prediction.changes import Change
from loadprof.analysis.prediction.fitting import Surroundings
from loadprof.analysis.prediction.model import Model
from loadprof.analysis.ranks import Hosts, job_of
from loadprof.analysis.results import (
    HOST_WAIT,
    KEEPS_UP,
    RELAYED_WAIT,
    LoaderReport,
    Operation,
    Percentiles,
    Report,
    Time,
)
from loadprof.analysis.run_info import notes_of, run_info
from loadprof.analysis.verdict import by_stage, verdict_fields
from loadprof.recording import events
from loadprof.recording.reader import Recording

_MOST_MODELLED, _MOST_MODELLED_WORKERS = 16, 4096


@dataclass(frozen=True)
class Summary:
    """A report without findings, and by loader what it was made from. Only `data` has loaders that gave no batch."""

    report: Report
    data: dict[str, LoaderData]
    measured: dict[str, Measured]
    loaders: dict[str, LoaderReport]
    looks: resources.Looks
    hosts: Hosts

    def measured_for(self, loader: LoaderReport) -> Measured:
        return next(self.measured[key] for key, report in self.loaders.items() if report is loader)


def summarise(recording: Recording) -> Summary:
    driven = recording.first(events.Driven)
    real_epochs = driven is None or driven.real_epochs
    run, gathered = run_info(recording), gather(recording)
    measured = {key: measure_loader(data) for key, data in gathered.items() if data.tables["batches"]["samples"].any()}
    if driven:
        _drop_idle_wrapper(measured)
    inner: dict[str | None, list[str]] = defaultdict(list)
    for key, loader in measured.items():
        inner[loader.data.outer].append(key)
    # An inner loader is first iterated after its outer one, and must be judged before it.
    for key, loader in reversed(list(measured.items())):
        verdicts = [verdict for other in inner[key] if (verdict := measured[other].verdict)]
        is_inner = bool(loader.data.outer)
        give_verdict(loader, verdicts, real_epochs or is_inner, run.has_consumer or is_inner)
        if not is_inner and not inner[key]:
            measured[key] = main_phase(loader, real_epochs, run.has_consumer)
    roles = {key: data.role.role for key, data in gathered.items() if data.role}
    names = name_loaders(
        (loader.data.settings for loader in measured.values()), driven.label if driven else "loader", roles
    )
    looks, hosts = resources.usage_by_process(recording), Hosts(recording, gathered.values())
    by_consumer: dict[events.Process | None, list[Measured]] = defaultdict(list)
    for loader in measured.values():
        by_consumer[loader.data.consumer].append(loader.whole)
        loader.model = _model_of(loader, looks, hosts, driven)
    # The model holds one loader, and takes too long for hundreds of ranks.
    worst_first = sorted(measured, key=lambda key: -measured[key].lost_in_all_phases_ns)
    for key in [key for key in worst_first if not inner[key]][:_MOST_MODELLED]:
        measured[key].gains_by_model = True
    job_ns = {consumer: _job_ns(loaders) for consumer, loaders in by_consumer.items()}
    gpu_uses: dict[str | None, list[events.GpuUse]] = defaultdict(list)
    for use in recording.all(events.GpuUse):
        gpu_uses[use.uuid].append(use)
    reports = {
        key: _report(
            loader,
            real_epochs,
            job_ns[loader.data.consumer],
            name=names[key],
            inner_loaders=[names[other] for other in inner[key]],
            processes=resources.processes_of(loader.data, looks),
            gpu=history.gpu_of(loader, gpu_uses),
        )
        for key, loader in measured.items()
    }
    for key in worst_first[:_MOST_MODELLED]:
        reports[key] = replace(reports[key], timeline=history.moments_of(measured[key].whole))
    side_by_side = [(max(len(node.ranks), node.workers), node.cpus) for node in hosts.nodes.values()]
    busy_ns = max(job_ns.values(), default=0) * sum(min(count, cpus or count) for count, cpus in side_by_side)
    loaders = [reports[key] for key in worst_first]
    report = Report(
        run=run,
        loaders=loaders,
        findings=[],
        machine=resources.machine_of(recording, hosts.machine_of(gathered[worst_first[0]]) if worst_first else None),
        overhead=resources.overhead_of(recording, busy_ns),
        notes=notes_of(recording),
        consumer=recording.first(events.Trained),
        job=job_of(loaders, gathered.values(), hosts),
    )
    return Summary(report, gathered, measured, reports, looks, hosts)


def _model_of(loader: Measured, looks: resources.Looks, hosts: Hosts, driven: events.Driven | None) -> Model | None:
    data, workers = loader.data, loader.data.settings.workers
    if not data.consumer or not loader.work.fetch or not 0 <= workers <= _MOST_MODELLED_WORKERS:
        return None
    sleep_ns = (driven.step_ms or 0) * 1e6 if driven and not driven.model and not data.outer else None
    around = Surroundings(hosts.cpus_for(data) or workers + 1, looks.get(data.consumer, []), sleep_ns)
    return Model(loader, around, real_epochs=driven is None or driven.real_epochs)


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


def _report(loader: Measured, real_epochs: bool, job_ns: float, **known: Any) -> LoaderReport:
    data, timeline, verdict, whole = loader.data, loader.timeline, loader.verdict, loader.whole
    throughput, settings, samples = loader.felt_throughput, data.settings, whole.samples
    counted = not (data.tables["batches"]["samples"] == events.UNKNOWN).any()
    rate = throughput.samples_per_s if counted else None
    margin = throughput.margin
    stages, operations = stages_and_operations(loader.work, loader.gaps, real_epochs, samples, data.sees_run_queue)
    processes, lost_ns = known["processes"], loader.lost_in_all_phases_ns
    # One batch shows what it cost, but not whether the loader would keep up.
    verdict = verdict if len(timeline.epoch) > 1 else None
    if verdict and verdict.bottleneck != KEEPS_UP and loader.model and loader.gains_by_model:
        saved_ns = min(loader.model.saved_ns(Change(kept={verdict.bottleneck: 0})), verdict.lost_ns)
        verdict = replace(verdict, saved_ns={**verdict.saved_ns, verdict.bottleneck: saved_ns})
    return LoaderReport(
        **known,
        **{field: value for field, value in vars(settings).items() if field not in ("loader", "sites", "ranks")},
        epochs=whole.epochs,
        batches=whole.batches,
        samples=int(samples) if counted else None,
        steady_state=throughput.steady,
        samples_per_s=rate,
        samples_per_s_low=rate / (1 + margin) if rate and margin is not None else None,
        samples_per_s_high=rate / (1 - margin) if rate and margin is not None and margin < 1 else None,
        wait_share=throughput.wait_share if len(timeline.epoch) > 1 else None,
        wait_ms=Percentiles(*(np.percentile(throughput.waits_ns, [50, 95, 99]) / 1e6).tolist()),
        first_batch_s=whole.gaps.first_batch_ns / 1e9,
        epoch_gap_s=loader.gaps.gap_ns / 1e9 if loader.gaps.gap_ns is not None and real_epochs else None,
        **verdict_fields(verdict),
        lost_s=lost_ns / 1e9,
        lost_share_of_job=min(1.0, lost_ns / job_ns),
        stages=stages,
        operations=operations,
        detailed_samples=loader.work.detailed_samples,
        ipc=ipc_of(data, loader.work, float(timeline.samples.mean())),
        page_cache_share=resources.page_cache_share(processes) if _reads_local_files(stages, operations) else None,
        prefetched_by_thread=bool(loader.felt and loader.felt.kind == RELAYED_WAIT),
        host=data.host or None,
        role=data.role.role if data.role else None,
        wait_kind=loader.felt.kind if loader.felt else HOST_WAIT,
        host_wait_share=loader.throughput.wait_share if len(timeline.epoch) > 1 else None,
        phases=history.phases_of(loader),
        slowest_samples=history.slowest_samples(whole),
        hot_lines=hot_lines(data.traces, loader.work),
        longest_waits=history.longest_waits(whole),
    )


def _reads_local_files(stages: dict[str, Time], operations: list[Operation]) -> bool:
    """Pipes count as reads too, and some network file systems never count as a device."""
    read = stages["read"]
    waits_for_storage = (read.share or 0) > 0.25 and (read.blocked_ms_per_sample or 0) > (read.cpu_ms_per_sample or 0)
    sees_files = any(
        op.name in ("open", "file read") or "read" in op.name or op.name == "h5py.Dataset" for op in operations
    )
    return sees_files and not waits_for_storage
