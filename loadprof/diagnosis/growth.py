"""Findings for what piles up until the job fails: memory, descriptors, workers, and shared memory."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from loadprof.analysis.loader_data import Array
from loadprof.analysis.results import Finding
from loadprof.diagnosis.failures import SHARED_MEMORY_FIX
from loadprof.diagnosis.job import Job, Subject
from loadprof.diagnosis.names import WARNING
from loadprof.recording import events
from loadprof.recording.evidence_events import Container, Levels, StillAlive
from loadprof.units import count, duration, number, size

_LEAST_BYTES = 40_000_000
_LEAST_DESCRIPTORS, _LEAST_PER_BATCH = 16, 0.05
_LONGEST_JOB_S = 7 * 24 * 3600
_PARTS = 3
_CYCLE = re.compile(r"\bcycle\(")


class Rise(NamedTuple):
    amount: float
    since_ns: float
    until_ns: float

    @property
    def per_s(self) -> float:
        return self.amount / (self.until_ns - self.since_ns) * 1e9


def steady_rise(times_ns: Array, values: Array) -> Rise | None:
    """Of the lowest value in each third of the time, so that neither warming up nor peaks count."""
    if len(times_ns) <= _PARTS or times_ns[-1] <= times_ns[0]:
        return None
    part = np.minimum((times_ns - times_ns[0]) * _PARTS // (times_ns[-1] - times_ns[0]), _PARTS - 1)
    if len(np.unique(part)) < _PARTS:
        return None
    # The very last value stands by itself, to show whether the rise has ended.
    thirds = [np.flatnonzero(part[:-1] == number) for number in range(_PARTS)]
    points = [*(third[np.argmin(values[third])] for third in thirds if len(third)), len(values) - 1]
    steps, spans_ns = np.diff(values[points]), np.diff(times_ns[points])
    if spans_ns.min() <= 0 or steps.min() <= 0:
        return None
    rates = steps / spans_ns
    if rates[1:].min() < rates[1:].max() / 4 or rates[1:].min() < rates[0] / 8:
        return None
    first = points[1] if rates[0] > 2 * rates[1] else points[0]
    return Rise(float(values[points[-1]] - values[first]), float(times_ns[first]), float(times_ns[points[-1]]))


def find_growth(job: Job) -> Iterator[Finding]:
    for consumer, subjects in job.by_consumer.items():
        used = [subject for subject in subjects if subject.measured]
        if leak := _leaked_workers(job, used):
            yield leak
            continue  # Memory and descriptors grow with them.
        if consumer and used:
            busiest = max(used, key=lambda subject: len(subject.data.tables["batches"]))
            yield from _growth_in(job, busiest, [consumer], used)
        for subject in used:
            yield from _growth_in(job, subject, subject.data.workers, [subject])
            yield from filter(None, (_copied_on_read(job, subject), _shared_memory_limit(job, subject)))


def _growth_in(job: Job, subject: Subject, processes: list[events.Process], users: list[Subject]) -> Iterator[Finding]:
    first_ns = min(user.data.tables["batches"]["delivered_ns"].min() for user in users)
    last_ns = max(user.measured.whole.span_ns[1] for user in users if user.measured)

    def batches_until(ns: float) -> int:
        return round(sum(float(user.data.batches_until(np.array([ns]))[0]) for user in users))

    def largest_rise(name: str) -> tuple[Rise, Levels] | None:
        rises = []
        for process in processes:
            looks = [look for look in job.levels[process] if first_ns <= look.at_ns <= last_ns + 1e7]
            times_ns, values = (
                np.array([getattr(look, key) for look in looks], dtype=float) for key in ("at_ns", name)
            )
            if rise := steady_rise(times_ns, values):
                rises.append((rise, looks[-1]))
        return max(rises, key=lambda item: item[0].amount, default=None)

    def batches_in(rise: Rise) -> int:
        return max(1, batches_until(rise.until_ns) - batches_until(rise.since_ns))

    in_workers = bool(processes) and processes[0].worker is not None
    loop = subject.began.iterated_at if subject.began and not in_workers else None
    cycles = bool(loop and _CYCLE.search(loop[2]))
    memory, descriptors = largest_rise("anonymous_bytes"), largest_rise("descriptors")
    if descriptors and descriptors[0].amount >= _LEAST_DESCRIPTORS:
        rise, last = descriptors
        if cycles and subject.report and subject.report.ipc and subject.report.ipc.bytes_per_batch:
            kept = rise._replace(amount=subject.report.ipc.bytes_per_batch * batches_in(rise))
            yield _memory_growth(job, subject, kept, in_workers, cycles)
            return
        if rise.amount / batches_in(rise) >= _LEAST_PER_BATCH:
            done = batches_until(last.at_ns)
            yield _descriptor_growth(subject, rise.amount / batches_in(rise), last, done, in_workers)
            return  # What they refer to takes memory too.
    if memory and memory[0].amount >= _LEAST_BYTES / (4 if cycles else 1):
        free = job.free_memory_bytes(subject)
        if not free or free / memory[0].per_s < _LONGEST_JOB_S:
            yield _memory_growth(job, subject, memory[0], in_workers, cycles)


def _memory_growth(job: Job, subject: Subject, rise: Rise, in_workers: bool, cycles: bool) -> Finding:
    free, began = job.free_memory_bytes(subject), subject.began
    left_s = free / (rise.per_s * (subject.settings.workers if in_workers else 1)) if free else None
    growing = [held for held in subject.all(Container) if held.grows and in_workers == bool(subject.settings.workers)]
    if cycles and began:
        why, site = " itertools.cycle keeps every batch.", began.iterated_at
        fix = "Loop with `while True: yield from loader`, which also reshuffles each epoch."
    elif growing:
        why, site = f" {growing[-1].path} keeps growing, to {count(growing[-1].items, 'item')}.", growing[-1].site
        fix = "Give it a limit, as lru_cache(maxsize=...) does. Samples that fall out of it are loaded again."
    elif in_workers:
        why, site, fix = "", None, "Look for a cache without a limit, or a decoder that is never closed."
    else:
        why, site = "", began.kept_at if began else None
        fix = "Look for what the loop keeps from each step. Keep numbers (.item()), not batches or losses."
    who = "Each worker's" if in_workers else "The main process's"
    limit = f" At that rate the {size(free)} that was free lasts {duration(left_s)}." if left_s else ""
    message = f"{who} own memory grows by {size(rise.per_s)} a second.{why}{limit}"
    evidence = {"bytes_per_s": rise.per_s, "bytes": rise.amount, "seconds_to_limit": left_s}
    return subject.finding("memory-growth", WARNING, message, fix, site, in_workers=in_workers, **evidence)


def _descriptor_growth(subject: Subject, per_batch: float, last: Levels, done: int, in_workers: bool) -> Finding:
    has_limit = last.descriptor_limit > 0
    fails_at = done + max(0, round((last.descriptor_limit - last.descriptors) / per_batch)) if has_limit else None
    limit = f", and reach the limit of {last.descriptor_limit:,} at about batch {fails_at:,}" if has_limit else ""
    who = "A worker" if in_workers else "The main process"
    keeps_tensors = subject.settings.workers and not in_workers
    return subject.finding(
        "descriptor-growth",
        WARNING,
        f"{who}'s open descriptors grow by {number(per_batch)} per batch{limit}.",
        "Keep .clone() or .tolist() of what you store from a batch: a tensor from a worker holds a descriptor and "
        "its shared memory. That costs one copy."
        if keeps_tensors
        else "Close each file after reading it, or keep only a bounded number open.",
        subject.began.kept_at if subject.began and keeps_tensors else None,
        per_batch=per_batch,
        descriptors=last.descriptors,
        limit=last.descriptor_limit if has_limit else None,
        fails_at_batch=fails_at,
    )


def _copied_on_read(job: Job, subject: Subject) -> Finding | None:
    sharing, workers = subject.data.tables["sharing"], subject.settings.workers
    largest = max(subject.all(Container), key=lambda held: held.bytes or 0, default=None)
    if not len(sharing) or not largest or not largest.bytes:
        return None
    lives = (sharing["bytes"][sharing["epoch"] == epoch] for epoch in np.unique(sharing["epoch"]))
    copied = min(largest.bytes, max(float(life[0] - life[-1]) for life in lives) * (workers + 1) / workers)
    if copied < _LEAST_BYTES:
        return None
    return subject.finding(
        "memory-growth",
        WARNING,
        f"Each worker has made its own copy of {size(copied)} by reading {largest.path}, which holds "
        f"{count(largest.items, 'Python object')}. Over an epoch that comes to about {size(largest.bytes * workers)}.",
        "Keep them in NumPy or Arrow arrays, whose pages stay shared. Each item is then unpacked as it is read.",
        largest.site,
        in_workers=True,
        copied_on_read=True,
        bytes=copied,
        final_bytes=largest.bytes * workers,
        free_bytes=job.free_memory_bytes(subject),
    )


def _leaked_workers(job: Job, subjects: list[Subject]) -> Finding | None:
    """Loaders that are used in turn are not leaked."""
    for subject in reversed(subjects):
        for alive in subject.all(StillAlive)[:1]:
            began_ns = subject.data.tables["batches"]["asked_ns"].min()
            earlier = (job.subjects[key].data.tables["batches"] for key in alive.latest if key in job.subjects)
            if all(len(batches) and batches["asked_ns"].max() < began_ns for batches in earlier):
                return subject.finding(
                    "leaked-workers",
                    WARNING,
                    f"This line has built {count(alive.loaders + 1, 'loader')}, and the earlier ones still keep "
                    f"{count(alive.workers, 'idle worker')} alive.",
                    "Build it once and reuse it, or let go of each old one. Or drop persistent_workers, "
                    "so that workers start for each pass.",
                    subject.built_at,
                    loaders=alive.loaders + 1,
                    idle_workers=alive.workers,
                )
    return None


def _shared_memory_limit(job: Job, subject: Subject) -> Finding | None:
    ipc, total = subject.report and subject.report.ipc, job.report.machine.shm_total_bytes
    if not ipc or not ipc.shared_bytes_per_batch or not total:
        return None
    batches = job.batches_in_flight(subject)
    needed = batches * ipc.shared_bytes_per_batch
    if needed < 0.85 * total:
        return None
    message = (
        f"Up to {count(batches, 'batch')} of {size(ipc.shared_bytes_per_batch)} can be in flight: "
        f"{size(needed)}, where /dev/shm holds {size(total)}."
    )
    evidence = {"bytes_in_flight": needed, "shm_total_bytes": total}
    return subject.finding("shm-limit", WARNING, message, SHARED_MEMORY_FIX, subject.built_at, **evidence)
