"""Causes in how many workers there are, where they run, how often they start, and how far ahead they work."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from loadprof.analysis.prediction.changes import Change
from loadprof.analysis.split import BLOCKED, CPU, QUEUED
from loadprof.diagnosis.lag import Cause, Lag
from loadprof.recording import events
from loadprof.units import count, duration, number, percent

_CROWDED_SHARE = 0.25
_WORTH_A_WORKER_NS = 2_000_000  # A batch that is made sooner gains little over its own IPC.
_OVERLAPPING_READS = 4  # Workers for each CPU, where they mostly wait.
_MOST_PREFETCH = 64


def worker_settings(lag: Lag) -> Iterator[Cause]:
    yield from filter(None, (_contention(lag) or _too_few(lag), _restarts(lag), _shallow_prefetch(lag)))


def queued_share(lag: Lag) -> float:
    return float(lag.fetch[QUEUED] / (lag.fetch[CPU] + lag.fetch[QUEUED] or 1))


def is_crowded(lag: Lag) -> bool:
    return queued_share(lag) >= _CROWDED_SHARE and lag.fetch[QUEUED] >= _CROWDED_SHARE / 2 * lag.fetch.sum()


def _cpus(lag: Lag) -> float | None:
    return lag.job.hosts.cpus_for(lag.subject.data)


def _setting(lag: Lag, name: str) -> str:
    """Trainer builds its loaders itself, from TrainingArguments."""
    role = lag.subject.data.role
    return f"dataloader_{name}" if role and role.framework == "transformers" else name


def _too_few(lag: Lag) -> Cause | None:
    cpus, workers, fetch = _cpus(lag), lag.workers, lag.fetch
    if not cpus or workers >= max(1, math.floor(cpus)) or lag.report.dataset == events.WRAPPER_DATASET:
        return None
    if fetch.sum() * lag.batch_size < _WORTH_A_WORKER_NS:
        return None
    period_ns, step_ns = lag.verdict.period_ns, lag.verdict.period_ns - lag.verdict.lost_ns
    consumer = lag.report.processes[0].cpu_share or 0
    stepping_ns = min(step_ns, max(0.0, consumer * period_ns - (0 if workers else fetch[CPU])))
    work = lag.measured.work
    serial_ns = step_ns + work.steady_sampler_ns + (0 if work.receiving is None else work.receiving[CPU])
    waits = fetch[BLOCKED] > fetch[CPU]
    wanted = max(2 if waits else 1, math.floor(cpus) * (_OVERLAPPING_READS if waits else 1))
    wanted = min(wanted, max(workers + 1, math.ceil(1.25 * fetch.sum() / (serial_ns or 1))))
    busy_ns = fetch[CPU] + fetch[BLOCKED]
    best_ns = max(serial_ns, (fetch[CPU] + stepping_ns) / cpus, busy_ns / wanted)
    # Neither waiting for a CPU nor gaps between epochs are for lack of workers.
    now_ns = min(period_ns, busy_ns / workers if workers else busy_ns + serial_ns)
    split = " An IterableDataset must first split its data by worker." if lag.report.style == "iterable" else ""
    who = f"{count(workers, 'worker')} cannot keep up" if workers else "With no workers, the loop loads its own batches"
    return Cause(
        "too-few-workers" if workers else "no-workers",
        None,
        max(0.0, float(now_ns - best_ns)),
        f"{who}, at {duration(fetch.sum() * lag.batch_size / 1e9)} a batch, while there are {cpus:g} CPUs to use.",
        f"Set {_setting(lag, 'num_workers')}={wanted}. Each worker takes memory, "
        f"and random augmentations come out differently.{split}",
        lag.subject.built_at,
        {"workers": workers, "cpus": cpus, "suggested_workers": wanted},
        is_setting=True,
    )


def _shallow_prefetch(lag: Lag) -> Cause | None:
    model, workers = lag.measured.model, lag.workers
    if not model or not lag.measured.gains_by_model or not workers:
        return None
    burst, ready = len(model.pipeline.step_cycle), workers * model.pipeline.prefetch
    wanted = math.ceil(burst / workers)
    if burst <= ready or wanted > _MOST_PREFETCH:
        return None
    return Cause(
        "shallow-prefetch",
        None,
        min(model.saved_ns(Change(prefetch=wanted)), lag.verdict.lost_ns),
        f"The loop takes {burst} batches between two long steps, as gradient accumulation does, but the workers "
        f"stop once {count(ready, 'batch')} {'is' if ready == 1 else 'are'} ready.",
        f"Set {_setting(lag, 'prefetch_factor')}={wanted}. The batches stay the same, and more are held in memory.",
        lag.subject.built_at,
        {"batches_per_burst": burst, "batches_ready": ready, "suggested_prefetch": wanted},
        is_setting=True,
    )


def _contention(lag: Lag) -> Cause | None:
    """Only where the job does it to itself."""
    cpus, machine, workers = _cpus(lag), lag.job.hosts.machine_of(lag.subject.data), lag.workers
    if not cpus or not machine or not workers or not is_crowded(lag):
        return None
    masks = {(last.first_cpu, last.cpus) for worker in lag.subject.data.workers for last in lag.job.levels[worker][-1:]}
    usable, given = sum(size for _, size in masks), max(machine.launcher_cpus or 0, machine.affinity_cpus or 0)
    helping = lag.subject.data.tables["helping"]
    threads = int(helping["threads"].max()) if len(helping) else 0
    pool_ns = float(helping["cpu_ns"].sum() / (helping["samples"].sum() or math.inf))
    lost_ns, ceiling_ns, site = float(lag.fetch[QUEUED]), 0.0, None
    # Workers that wait for storage leave their CPU to others.
    enough = max(1, round(cpus * (1 + lag.fetch[BLOCKED] / (lag.fetch[CPU] or 1))))
    if masks and usable < min(workers, given):
        why = f"{count(workers, 'worker')} are confined to {count(usable, 'CPU')} of the {given} that the job was given"
        fix = (
            "Remove what narrows the affinity (sched_setaffinity, taskset, OMP_PROC_BIND, KMP_AFFINITY), or widen it "
            "again in worker_init_fn. Workers may then run on another NUMA node."
        )
    elif threads and pool_ns > lag.fetch[CPU] / 4 and workers * (threads + 1) > cpus:
        ceiling_ns = lag.paced(float(lag.fetch.sum()))  # Pool threads also spin, which looks like work.
        why = f"each of {count(workers, 'worker')} runs a pool of {count(threads, 'more thread')}, on {cpus:g} CPUs"
        fix = (
            "Give each worker one thread: cv2.setNumThreads(0) in worker_init_fn, and OMP_NUM_THREADS=1 and "
            "OPENBLAS_NUM_THREADS=1. The variables also limit the main process."
        )
    elif workers > (1.5 if machine.quota_cpus == machine.allowed_cpus else 2) * enough:
        quota = " under a cgroup quota" if machine.quota_cpus == machine.allowed_cpus else ""
        why, site = f"{count(workers, 'worker')} share {cpus:g} CPUs{quota}", lag.subject.built_at
        fix = (
            f"Ask for more CPUs. Until then num_workers={enough} is about as fast and takes less "
            "memory, though random augmentations come out differently."
        )
    else:
        return None
    return Cause(
        "cpu-contention",
        None,
        lag.paced(lost_ns),
        f"Workers wait for a CPU {percent(queued_share(lag))} of the time that they could run: {why}.",
        fix,
        site,
        {
            "queued_share": queued_share(lag),
            "workers": workers,
            "cpus": cpus,
            "affinity_cpus": min(usable, given) or None,
            "quota_cpus": machine.quota_cpus,
            "pool_threads": threads if len(helping) else None,
        },
        ceiling_ns=ceiling_ns,
        is_setting=True,
    )


def _restarts(lag: Lag) -> Cause | None:
    gaps, tables = lag.measured.gaps, lag.measured.data.tables
    if lag.report.epoch_gap_s is None or gaps.startup is None or not gaps.gap_ns:
        return None
    starts = tables["starts"].where(tables["starts"]["epoch"] > 0)
    if not len(starts):
        return None
    parts = {name: float(starts[f"{name}_ns"].mean()) for name in ("import", "unpickle", "init")}
    # A dataset that sets itself up on first use does so again in each new worker.
    load = tables["load"].where(tables["load"]["samples"] > 0)
    is_first, lazy_ns = load["stratum"] == events.FIRST, 0.0
    if is_first.any() and not is_first.all() and lag.report.style != "iterable":
        lazy_ns = max(0.0, float(np.median(load["wall_ns"][is_first]) - np.median(load["wall_ns"][~is_first])))
    gap_ns = min(gaps.gap_ns, float(gaps.startup.sum()) + lazy_ns)
    named = {"imports": parts["import"], "sending the dataset": parts["unpickle"], "worker_init_fn": parts["init"]}
    named["its first batch"] = lazy_ns
    large = [f"{duration(ns / 1e9)} on {name}" for name, ns in named.items() if ns > gap_ns / 10]
    each = f" Each new worker spends {' and '.join(large)}." if large else ""
    share = gap_ns / gaps.epoch_samples / lag.verdict.period_ns
    rebuilt = ", and build the loader once, outside the loop" if lag.report.persistent_workers else ""
    return Cause(
        "worker-restarts",
        None,
        gap_ns / gaps.epoch_samples,
        f"Starting workers anew takes {number(gap_ns / 1e9)} s in every epoch, {percent(share)} of the time.{each}",
        f"Set {_setting(lag, 'persistent_workers')}=True{rebuilt}. The random stream then shifts "
        "from the second epoch on, and workers no longer see changes to the dataset between epochs.",
        lag.subject.built_at,
        {
            "share": share,
            "seconds_per_epoch": gap_ns / 1e9,
            **{f"{name}_s": ns / 1e9 for name, ns in parts.items()},
            "first_batch_s": lazy_ns / 1e9,
        },
        is_setting=True,
        explains_ns=lazy_ns * lag.workers / gaps.epoch_samples,
    )
