"""From sampled stacks to the work of each stage. The unit is a share of wall time: 1.0 is one thread, always."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from loadprof.analysis.attribution import Costs, Place, new_costs, place_of
from loadprof.analysis.resources import UsageByPid
from loadprof.analysis.split import BLOCKED, CPU
from loadprof.analysis.work import Work
from loadprof.recording import events
from loadprof.recording.reader import Recording

_ROOTS = {
    events.FETCH: "dataset",
    events.POOL: "dataset",
    events.COLLATE: "collate",
    events.SAMPLER: "sampler",
    events.PICKLE: "ipc",
    events.RECEIVE: "ipc",
    events.PIN_RECEIVE: "ipc",
    events.PIN: "pin",
    events.START: "startup",
}
# Less is within what sampling gets wrong.
_LEAST_UNSEEN_BLOCKING = 0.15


class Sample(NamedTuple):
    pid: int
    part: str
    times_seen: int
    share: float  # Of the time that the job was watched.
    place: Place | None  # None while it waits.
    frames: list[events.StackFrame]
    awaits_pool: bool


def families_of(recording: Recording) -> list[tuple[events.Stacks, list[events.Stacks]]]:
    """Each consumer, with its workers."""
    families: dict[int, list[events.Stacks]] = defaultdict(list)
    for process in {process.pid: process for process in recording.all(events.Stacks)}.values():
        families[process.consumer_pid].append(process)
    return [
        (consumer, [process for process in family if process is not consumer])
        for family in families.values()
        if (consumer := next((process for process in family if process.pid == process.consumer_pid), None))
    ]


def all_samples(recording: Recording) -> list[Sample]:
    return [sample for consumer, workers in families_of(recording) for sample in samples_of(consumer, workers)]


def samples_of(consumer: events.Stacks, workers: list[events.Stacks]) -> Iterator[Sample]:
    """Processes are sampled at different rates, and the workers that were sampled stand for the others too."""
    sampled_s = sum(worker.seconds for worker in workers if worker.rounds)
    stands_for = mean_workers(consumer, workers) / sampled_s if sampled_s > 0 else 0
    for process in (consumer, *workers):
        weight = (1 if process is consumer else process.seconds * stands_for) / max(1, process.rounds)
        for part, count, _, numbers, labels in process.rows:
            place = Place(_ROOTS[part]) if part in _ROOTS else None
            for kind, name in labels:
                place = place and place_of(kind, name, place)
            awaits_pool = any(kind == events.THREADS for kind, _ in labels)
            frames = [process.frames[number] for number in numbers]
            yield Sample(process.pid, part, count, count * weight, place, frames, awaits_pool)


def mean_workers(consumer: events.Stacks, workers: list[events.Stacks]) -> float:
    return sum(worker.seconds for worker in workers) / consumer.seconds if consumer.seconds > 0 else 0


def share_of(samples: Iterable[Sample], *parts: str) -> float:
    return sum(sample.share for sample in samples if sample.part in parts)


def work_of(samples: list[Sample], consumer: events.Stacks, workers: list[events.Stacks], looks: UsageByPid) -> Work:
    def split(share: float) -> np.ndarray | None:
        return np.array([share, 0, 0]) if share else None

    sending = share_of(samples, events.PICKLE)
    receiving = share_of(samples, events.RECEIVE, events.PIN_RECEIVE)
    fetch = _fetch_costs(samples)
    busy = _busy_shares(workers or [consumer], looks)
    held_up = 0.0
    if busy:
        main_threads, others = (share * (mean_workers(consumer, workers) or 1) for share in busy)
        # A sending thread's stack looks the same while it waits for the GIL.
        sending = min(sending, others)
        _move_unseen_blocking(fetch, main_threads + others)
    if workers and (own := _busy_shares([consumer], looks)):
        held_up = max(0.0, receiving - sum(own) - sending)
    sampler = share_of(samples, events.SAMPLER)
    return Work(
        fetch=fetch,
        stalled={},
        calls_per_sample={},
        detailed_samples=sum(sample.times_seen for sample in samples if sample.place),
        sampler=split(sampler),
        steady_sampler_ns=sampler,
        sending=split(sending),
        receiving=split(receiving - held_up),
        held_up=split(held_up),
        pin=split(share_of(samples, events.PIN)),
    )


def _fetch_costs(samples: list[Sample]) -> Costs:
    costs = new_costs()
    costs[Place("dataset")] += 0  # A fetch that was never caught is short, not unseen.
    pool: dict[Place, float] = defaultdict(float)
    for sample in samples:
        if sample.part == events.POOL and sample.place:
            pool[sample.place] += sample.share
    pool_total = sum(pool.values())
    for sample in samples:
        if sample.part in (events.FETCH, events.COLLATE) and sample.place:
            # A fetch that waits for its thread pool is charged with what the pool did.
            places = {key: n / pool_total for key, n in pool.items()} if sample.awaits_pool and pool_total else None
            for place, weight in (places or {sample.place: 1.0}).items():
                costs[place][BLOCKED if place.blocks_knowingly else CPU] += weight * sample.share
    return costs


def _busy_shares(processes: Sequence[events.Stacks], looks: UsageByPid) -> tuple[float, float] | None:
    """Of one such process's time: its main thread, and its others, on a CPU or waiting for one."""
    wall_ns = cpu_ns = main_cpu_ns = queued_ns = 0
    for before, after in (step for process in processes for step in pairwise(looks.get(process.pid, []))):
        counters = [(look.cpu_ns, look.main_thread_cpu_ns, look.queued_ns) for look in (before, after)]
        changes = [
            last - first for first, last in zip(*counters, strict=True) if first is not None and last is not None
        ]
        if len(changes) == 3:
            cpu_ns += (after.reaped_cpu_ns or 0) - (before.reaped_cpu_ns or 0)  # A fetch may wait for a child.
            wall_ns += after.at_ns - before.at_ns
            cpu_ns, main_cpu_ns, queued_ns = cpu_ns + changes[0], main_cpu_ns + changes[1], queued_ns + changes[2]
    if wall_ns <= 0 or main_cpu_ns <= 0:
        return None
    main_thread = (main_cpu_ns + queued_ns) / wall_ns
    return main_thread, max(0, cpu_ns - main_cpu_ns) / main_cpu_ns * main_thread


def _move_unseen_blocking(costs: Costs, busy: float) -> None:
    """Fetching for longer than the kernel saw anything run means waiting for input, in calls that no stack shows."""
    unseen = sum(split[CPU] for split in costs.values()) - busy
    if unseen < _LEAST_UNSEEN_BLOCKING * sum(split.sum() for split in costs.values()):
        return
    for stage in ("dataset", "decode"):
        places = [place for place in costs if place.stage == stage]
        there = sum(costs[place][CPU] for place in places)
        for place in places if there > 0 else []:
            moved = costs[place][CPU] * min(1, max(0, unseen) / there)
            costs[place][CPU] -= moved
            costs[Place("read", f"blocked in {place.operation or 'dataset code'}", None, True)][BLOCKED] += moved
        unseen -= there
