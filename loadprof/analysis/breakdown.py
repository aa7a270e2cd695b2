"""The stage, operation and IPC figures of a report."""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from loadprof.analysis.gaps import Gaps
from loadprof.analysis.loader_data import LoaderData
from loadprof.analysis.results import Ipc, Operation, Time
from loadprof.analysis.split import BLOCKED, CPU, QUEUED, Split
from loadprof.analysis.work import HELD_UP, RECEIVING, Work
from loadprof.recording.events import STAGES


def stages_and_operations(
    work: Work, gaps: Gaps, real_epochs: bool, samples: float, sees_run_queue: bool
) -> tuple[dict[str, Time], list[Operation]]:
    stages: dict[str, Split] = defaultdict(lambda: np.zeros(3))
    operations: dict[tuple[str, str], Split] = defaultdict(lambda: np.zeros(3))
    within: dict[tuple[str, str], set[str]] = defaultdict(set)
    calls: dict[tuple[str, str], float] = defaultdict(float)
    for place, split in work.all_costs().items():
        stages[place.stage] += split
        if place.operation:
            key = place.stage, place.operation
            operations[key] += split
            within[key].update(filter(None, [place.within]))
    for place, count in work.calls_per_sample.items():
        calls[place.stage, place.operation or ""] += count
    if gaps.startup is not None and real_epochs:
        stages["startup"] = gaps.startup / gaps.epoch_samples
    total_ns = float(sum(split.sum() for split in stages.values()))

    def time_of(split: Split, has_share: bool = True) -> Time:
        cpu_ms, queued_ms, blocked_ms = (float(split[part]) / 1e6 for part in (CPU, QUEUED, BLOCKED))
        return Time(
            ms_per_sample=cpu_ms + queued_ms + blocked_ms,
            share=float(split.sum()) / total_ns if has_share and total_ns else None,
            cpu_ms_per_sample=cpu_ms,
            cpu_wait_ms_per_sample=queued_ms if sees_run_queue else None,
            blocked_ms_per_sample=blocked_ms if sees_run_queue else blocked_ms + queued_ms,
        )

    times = {stage: time_of(stages[stage]) if stage in stages else Time() for stage in STAGES}
    if "startup" not in stages and gaps.first_startup is not None:
        # Paid once, so a share would only tell how long the run was.
        times["startup"] = time_of(gaps.first_startup / samples, has_share=False)
    listed = [
        Operation(
            **vars(time_of(split)),
            name=name,
            stage=stage,
            calls_per_sample=calls.get((stage, name)) or None,
            within=sorted(within[stage, name]),
        )
        for (stage, name), split in sorted(operations.items(), key=lambda item: -item[1].sum())
        if split.any() or (stage, name) in calls
    ]
    return times, listed


def ipc_of(data: LoaderData, work: Work, samples_per_batch: float) -> Ipc | None:
    if not data.settings.workers:
        return None
    payloads = data.tables["payloads"]
    weights = payloads["weight"]

    def mean(*columns: str) -> float | None:
        return (
            float(sum(weights @ payloads[column] for column in columns) / weights.sum()) if weights.sum() > 0 else None
        )

    def ms_per_batch(splits: list[Split]) -> float | None:
        return float(np.sum(splits)) * samples_per_batch / 1e6 if splits else None

    ipc = {place: split for place, split in work.all_costs().items() if place.stage == "ipc"}
    return Ipc(
        bytes_per_batch=mean("pipe_bytes", "shared_bytes"),
        shared_bytes_per_batch=mean("shared_bytes"),
        pipe_bytes_per_batch=mean("pipe_bytes"),
        storages_per_batch=mean("storages"),
        worker_ms_per_batch=ms_per_batch([split for place, split in ipc.items() if place not in (RECEIVING, HELD_UP)]),
        consumer_ms_per_batch=ms_per_batch([split for place, split in ipc.items() if place in (RECEIVING, HELD_UP)]),
    )
