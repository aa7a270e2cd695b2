"""The report for `attach`: the same stages and verdict as `run`, from sampled stacks.

Stacks count no samples, so there are shares, but no rates and no times per sample.
"""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from dataclasses import fields, replace
from typing import Any

import numpy as np

from loadprof.analysis import resources
from loadprof.analysis.breakdown import stages_and_operations
from loadprof.analysis.gaps import Gaps
from loadprof.analysis.results import (
    HOST_WAIT,
    KEEPS_UP,
    MOST_HOT_LINES,
    RELAYED_WAIT,
    HotLine,
    LoaderReport,
    Overhead,
    Report,
    Time,
)
from loadprof.analysis.run_info import notes_of, run_info
from loadprof.analysis.sampled_work import Sample, families_of, mean_workers, samples_of, share_of, work_of
from loadprof.analysis.throughput import Throughput
from loadprof.analysis.verdict import Verdict, judge, verdict_fields
from loadprof.recording import events
from loadprof.recording.reader import Recording

_FEWEST_ROUNDS = 10
_NO_TIMES: dict[str, Any] = {field.name: None for field in fields(Time) if field.name != "share"}
_IN_NEXT = (events.NEXT, events.SAMPLER, events.RECEIVE, events.FETCH, events.COLLATE)


def summarise_attached(recording: Recording) -> Report:
    watched, looks = recording.last(events.Watched), resources.usage_by_pid(recording)
    seconds = watched.seconds if watched else 0
    loaders = [_loader(consumer, workers, looks, seconds) for consumer, workers in families_of(recording)]
    machine, cost = resources.machine_of(recording), recording.last(events.Cost)
    side_by_side = sum(max(1, loader.workers) for loader in loaders)
    busy_ns = seconds * 1e9 * min(side_by_side, machine.allowed_cpus or side_by_side)
    return Report(
        run=run_info(recording),
        loaders=sorted(loaders, key=lambda loader: -(loader.lost_s or 0)),
        findings=[],
        machine=machine,
        overhead=Overhead(None, cost.ns / 1e6 if cost else None, cost.ns / busy_ns if cost and busy_ns else None),
        notes=notes_of(recording),
    )


def _loader(
    consumer: events.Stacks, workers: list[events.Stacks], looks: resources.UsageByPid, seconds: float
) -> LoaderReport:
    at_once = max(consumer.most_workers, min(len(workers), round(mean_workers(consumer, workers))), bool(workers))
    pids: dict[int | None, list[int]] = {None: [consumer.pid]}
    for number, worker in enumerate(workers):  # Their own numbers cannot be seen.
        pids.setdefault(number % at_once, []).append(worker.pid)
    sites: Counter[str] = Counter()
    for _, count, site, _, _ in consumer.rows:
        if site != events.UNKNOWN:
            sites[f"{os.path.basename(consumer.frames[site][0])}:{consumer.frames[site][1]}"] += count
    known = {
        **dict.fromkeys((field.name for field in fields(LoaderReport)), None),
        "name": max(sites, key=sites.__getitem__, default=f"process {consumer.pid}"),
        "rank": consumer.rank,
        "workers": int(at_once),
        "stages": dict.fromkeys(events.STAGES, Time()),
        **{
            name: []
            for name in (
                "operations",
                "inner_loaders",
                "hot_lines",
                "phases",
                "timeline",
                "longest_waits",
                "slowest_samples",
            )
        },
        "prefetched_by_thread": consumer.is_prefetched,
        "processes": [
            resources.usage_of(worker, own, [looks.get(pid, []) for pid in own]) for worker, own in pids.items()
        ],
    }
    if consumer.rounds:
        known.update(_from_stacks(consumer, workers, at_once, looks, seconds))
    return LoaderReport(**known)  # type: ignore[arg-type]


def _from_stacks(
    consumer: events.Stacks, workers: list[events.Stacks], at_once: int, looks: resources.UsageByPid, seconds: float
) -> dict[str, Any]:
    samples = list(samples_of(consumer, workers))
    own, theirs = [s for s in samples if s.pid == consumer.pid], [s for s in samples if s.pid != consumer.pid]
    work = work_of(samples, consumer, workers, looks)
    # Persistent workers of a loader that is not in use do not share the work.
    working = {sample.pid for sample in theirs if sample.place}
    sharing = (
        max(1, round(at_once * len(working) / max(1, sum(bool(worker.rounds) for worker in workers)))) if workers else 0
    )
    waiting = share_of(own, *_IN_NEXT, *[events.PIN] * (not workers))
    starting = min(share_of(own, events.NEXT), share_of(theirs, events.START) / max(1, sharing))
    gap = min(1.0, starting + share_of(own, events.START))
    waiting = min(waiting - starting, 1 - gap)
    startup = np.array([gap, 0, 0]) if gap and workers else None
    gaps = Gaps(0, None, gap, startup, sampler_ns=0 if workers else gap, epoch_samples=1)
    throughput = Throughput(True, np.zeros(0), 0, None, waiting, 1 - waiting - gap, np.zeros(0))
    verdict = judge(sharing, throughput, gaps, work, []) if consumer.rounds >= _FEWEST_ROUNDS else None
    if workers and not theirs and verdict and verdict.bottleneck != KEEPS_UP:
        verdict = None
    if consumer.is_prefetched:
        waiting = min(waiting, share_of(own, events.RELAYED))
        verdict = verdict and verdict.losing_at_most(waiting)
    stages, operations = stages_and_operations(work, gaps, True, 1, sees_run_queue=False)
    return {
        **verdict_fields(verdict),
        "wait_share": waiting / (1 - gap) if gap < 1 else None,
        "wait_kind": RELAYED_WAIT if consumer.is_prefetched else HOST_WAIT,
        "lost_s": verdict and verdict.lost_share * seconds,
        "lost_share_of_job": verdict and verdict.lost_share,
        "stages": {stage: Time(share=time.share or None) for stage, time in stages.items()},
        "operations": [replace(operation, **_NO_TIMES) for operation in operations],
        "stacks": work.detailed_samples,
        "hot_lines": _hot_lines(samples),
        "close_second": _close_second(verdict, samples),
    }


def _close_second(verdict: Verdict | None, samples: list[Sample]) -> str | None:
    """A stage that sampling cannot tell from the bottleneck: their difference is within two standard errors."""
    if verdict is None or verdict.bottleneck == KEEPS_UP:
        return None
    others = {stage: saved for stage, saved in verdict.saved_ns.items() if stage != verdict.bottleneck}
    second = max(others, key=others.__getitem__, default=None)
    if second is None:
        return None
    rivals = (verdict.bottleneck, second)
    seen = sum(sample.times_seen for sample in samples if sample.place and sample.place.stage in rivals)
    best = verdict.saved_ns[verdict.bottleneck]
    return second if seen and (best - others[second]) * seen**0.5 < 2 * (best + others[second]) else None


def _hot_lines(samples: list[Sample]) -> list[HotLine]:
    """Each stack goes to its innermost line of the user's."""
    stages: dict[tuple[Any, ...], dict[str, float]] = defaultdict(lambda: defaultdict(float))
    first_seen: dict[tuple[Any, ...], events.StackFrame] = {}  # A comprehension shares its line with its function.
    working = [(sample, sample.place.stage) for sample in samples if sample.place and not sample.awaits_pool]
    for sample, stage in working:
        if users := [frame for frame in sample.frames if frame[-1]]:
            stages[tuple(first_seen.setdefault(tuple(users[-1][:2]), users[-1])[:4])][stage] += sample.share
    total = sum(sample.share for sample, _ in working) or 1
    lines = [
        HotLine(file, line, function, source, max(shares, key=shares.__getitem__), sum(shares.values()) / total)
        for (file, line, function, source), shares in stages.items()
    ]
    return sorted(lines, key=lambda line: -line.share)[:MOST_HOT_LINES]
