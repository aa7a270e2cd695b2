"""What a report says about a loader over time, and about its GPU."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from loadprof.analysis.measuring import Measured
from loadprof.analysis.phases import bins_of
from loadprof.analysis.results import GpuReport, LongWait, Moment, Phase, SlowSample
from loadprof.recording import events

_MOMENTS, _LONG_WAITS, _SLOW_SAMPLES = 48, 5, 10


def phases_of(loader: Measured) -> list[Phase]:
    origin_ns = loader.whole.span_ns[0]
    starts_s = [max(0.0, phase.span_ns[0] - origin_ns) / 1e9 for phase in loader.phases]
    return [
        Phase(
            from_s=from_s,
            until_s=until_s,
            batches=phase.batches,
            samples_per_s=phase.throughput.samples_per_s,
            lost_share=phase.verdict.lost_share if phase.verdict else phase.felt_throughput.wait_share,
            bottleneck=phase.verdict.bottleneck if phase.verdict else None,
            is_shown=phase is loader,
        )
        for phase, from_s, until_s in zip(
            loader.phases, starts_s, [*starts_s[1:], (loader.whole.span_ns[1] - origin_ns) / 1e9], strict=False
        )
    ]


def moments_of(whole: Measured, most: int = _MOMENTS) -> list[Moment]:
    bins = bins_of(whole.timeline, whole.data.tables["folded"], whole.data.settings.workers, most)
    busy_ns = np.maximum(bins.busy_ns, 1)
    columns = (bins.until_ns - whole.span_ns[0]) / 1e9, bins.samples / busy_ns * 1e9, bins.wait_ns / busy_ns
    return [Moment(*values) for values in np.column_stack(columns).tolist()]


def longest_waits(whole: Measured, most: int = _LONG_WAITS) -> list[LongWait]:
    """After the first batch."""
    timeline, folded = whole.timeline, whole.data.tables["folded"]
    asked_ns = np.concatenate([timeline.asked_ns[1:], folded["worst_asked_ns"]])
    waits_ns = np.concatenate([timeline.wait_ns[1:], folded["worst_wait_ns"]])
    origin_ns = whole.span_ns[0]
    return [
        LongWait(float(asked_ns[n] - origin_ns) / 1e9, float(waits_ns[n]) / 1e6) for n in np.argsort(-waits_ns)[:most]
    ]


def slowest_samples(whole: Measured) -> list[SlowSample]:
    """Each at its worst."""
    rows, origin_ns = whole.data.tables["slow samples"], whole.span_ns[0]
    rows = rows.where(np.argsort(-rows["wall_ns"]))
    rows = rows.where(np.sort(np.unique(rows["index"], return_index=True)[1])[:_SLOW_SAMPLES])
    return [
        SlowSample(int(index), whole.data.paths.get(int(index)), (start_ns - origin_ns) / 1e9, wall_ns / 1e6)
        for index, start_ns, wall_ns in np.column_stack([rows["index"], rows["start_ns"], rows["wall_ns"]]).tolist()
    ]


def gpu_of(loader: Measured, uses: Mapping[str | None, list[events.GpuUse]]) -> GpuReport | None:
    gpu, copies = loader.data.gpu, loader.data.tables["copies"]
    if gpu is None:
        return None
    since_ns, until_ns = loader.timeline.asked_ns[np.argmax(loader.throughput.window)], loader.span_ns[1]
    looks = [use for use in uses.get(gpu.uuid, []) if since_ns <= use.at_ns <= until_ns]
    # Looks grow further apart, so each stands for the time since the one before.
    spans_ns = np.diff([since_ns, *(use.at_ns for use in looks)]).clip(min=1)
    copied = float(copies["bytes"].sum())
    return GpuReport(
        index=gpu.index,
        name=gpu.name,
        busy_share=float(np.average([use.busy_percent for use in looks], weights=spans_ns)) / 100 if looks else None,
        memory_bytes=max((use.memory_bytes for use in looks), default=None),
        copy_ms=float(np.median(copies["wall_ns"])) / 1e6 if copied else None,
        copy_bytes=float(np.median(copies["bytes"])) if copied else None,
        pinned_share=float(copies["pinned_bytes"].sum()) / copied if copied else None,
    )
