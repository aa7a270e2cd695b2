"""What a sample costs, by the thread that does the work."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from loadprof.analysis import attribution
from loadprof.analysis.attribution import Costs, Place, new_costs
from loadprof.analysis.loader_data import Array, LoaderData
from loadprof.analysis.split import BLOCKED, CPU, QUEUED, Split, per_sample, per_sample_by_stratum
from loadprof.recording import events

ROOTS = {"load": Place("dataset"), "collate": Place("collate")}
SENDING = Place("ipc", "pickle and send")
RECEIVING = Place("ipc", "receive and unpickle")
# Each storage's descriptor is handed over by a thread that needs the worker's GIL.
HELD_UP = Place("ipc", "wait for a busy worker")


@dataclass(frozen=True)
class Work:
    """Each in nanoseconds per sample; None if it never ran or was never timed."""

    fetch: Costs
    stalled: Costs  # The part of it that rare slow batches took.
    calls_per_sample: dict[Place, float]
    detailed_samples: int
    sampler: Split | None
    steady_sampler_ns: float  # Without what it does once in an epoch.
    sending: Split | None  # In a worker, beside the fetch.
    receiving: Split | None
    held_up: Split | None  # In receiving, but for other work in the worker.
    pin: Split | None
    pools_work: bool = False  # Native threads do much of the fetch, which blocks while they do.

    @cached_property
    def whole_fetch(self) -> Split:
        total: Split = np.sum([np.zeros(3), *self.fetch.values()], axis=0)
        return total

    def all_costs(self) -> Costs:
        others = {
            Place("sampler"): self.sampler,
            SENDING: self.sending,
            RECEIVING: self.receiving,
            HELD_UP: self.held_up,
            Place("pin"): self.pin,
        }
        return {**self.fetch, **{place: split for place, split in others.items() if split is not None}}


def measure_work(data: LoaderData, samples_per_batch: float, buffered_epochs: Array | None) -> Work:
    """Where a stream works ahead, only finished epochs, first batch and all, tell what a sample costs."""
    tables = data.tables
    fetch, stalled, calls, detailed_samples = _fetch_costs(data, buffered_epochs)
    sending = _sending(data)
    if sending is not None:
        # The sending threads take the GIL from the fetch. That time is already counted as theirs.
        attribution.forgive_blocked(fetch, sending.sum())
        if (handoff := per_sample(tables["handoff"])) is not None:
            sending[CPU] += handoff[CPU]  # The rest of it is a worker with nothing to do.
    if data.settings.start_method == "threads":
        _credit_the_gil(fetch, data.settings.workers)
    pools_work = _credit_pools(data, fetch)
    receiving, held_up = per_sample(tables["receive"]), None
    # While the sender waits for a CPU, other work has it.
    if receiving is not None and sending is not None and receiving[BLOCKED] > sending.sum() - sending[QUEUED]:
        held_up = np.array([0, 0, receiving[BLOCKED] - sending.sum() + sending[QUEUED]])
        receiving = receiving - held_up
    draws = tables["sampler"]
    sampler, steady = per_sample(draws), per_sample(draws.where(draws["stratum"] != events.FIRST))
    return Work(
        fetch=attribution.blocked_as_read(fetch),
        stalled=stalled if pools_work else attribution.blocked_as_read(stalled),
        calls_per_sample=calls,
        detailed_samples=detailed_samples,
        sampler=None if sampler is None else sampler / samples_per_batch,
        steady_sampler_ns=0.0 if steady is None else float(steady.sum() / samples_per_batch),
        sending=sending,
        receiving=receiving,
        held_up=held_up,
        pin=per_sample(tables["pin"]),
        pools_work=pools_work,
    )


def _credit_the_gil(fetch: Costs, threads: int) -> None:
    """Workers that are threads block while another one computes, which is a wait for a CPU and not for storage."""
    cpu_ns = float(sum(split[CPU] for split in fetch.values()))
    waited_ns = attribution.forgive_blocked(fetch, threads * cpu_ns)
    for split in fetch.values():
        split[QUEUED] += waited_ns * split[CPU] / (cpu_ns or 1)


def _credit_pools(data: LoaderData, fetch: Costs) -> bool:
    """A worker that waits for OpenCV's or OpenMP's threads is not waiting for storage. Spans show Python's pools."""
    helping = data.tables["helping"]
    if not helping["samples"].sum() or not fetch:
        return False
    if any(span[1] in (events.POOL, events.THREADS) for detail in data.details for span in detail.spans):
        return False
    total = np.sum(list(fetch.values()), axis=0)
    helped_ns = helping["cpu_ns"].sum() / helping["samples"].sum() * (1 + total[QUEUED] / (total[CPU] or 1))
    before = {place: split[BLOCKED] for place, split in fetch.items()}
    covered_ns = attribution.forgive_blocked(fetch, helped_ns)
    for place, blocked_ns in before.items():
        if moved_ns := blocked_ns - fetch[place][BLOCKED]:
            fetch[place._replace(blocks_knowingly=True)][BLOCKED] += moved_ns
    return bool(covered_ns > total[BLOCKED] / 2)


def _fetch_costs(data: LoaderData, buffered_epochs: Array | None) -> tuple[Costs, Costs, dict[Place, float], int]:
    costs, stalled = new_costs(), new_costs()
    calls_per_sample: dict[Place, float] = defaultdict(float)
    detailed_samples = 0
    for table, root in ROOTS.items():
        details = [detail for detail in data.details if detail.table == table]
        rows = data.tables[table]
        if buffered_epochs is not None:
            rows = rows.where(np.isin(rows["epoch"], buffered_epochs))
        for stratum, total in per_sample_by_stratum(rows, first_calls_count=buffered_epochs is not None).items():
            seen, _, samples = attribution.sum_spans(_of_stratum(details, stratum), root)
            for place, split in attribution.share_out(_with_preemption(total, data), seen, samples, root).items():
                costs[place] += split
                stalled[place] += split * (stratum == events.SLOW)
        _, calls, samples = attribution.sum_spans(_of_stratum(details, events.ORDINARY), root)
        for place, count in calls.items():
            calls_per_sample[place] += count / max(1, samples)
        detailed_samples = max(detailed_samples, sum(max(0, detail.samples) for detail in details))
    return costs, stalled, calls_per_sample, detailed_samples


def _of_stratum(details: list[events.Detail], stratum: int) -> list[events.Detail]:
    """The batches most like that stratum's."""
    for wanted in (stratum, events.ORDINARY):
        chosen = [detail for detail in details if detail.stratum == wanted]
        if chosen:
            return [detail for detail in chosen if detail.epoch > 0] or chosen if wanted == events.FIRST else chosen
    return details


def _with_preemption(total: Split, data: LoaderData) -> Split:
    """Without run-queue counters, preemption looks like blocking, which would be blamed on reading.

    Collation seldom blocks, so its time off the CPU shows how much preemption there is.
    """
    collate = None if data.sees_run_queue else per_sample(data.tables["collate"])
    if collate is None or not collate[CPU]:
        return total
    preempted_ns = min(total[BLOCKED], total[CPU] * collate[BLOCKED] / collate[CPU])
    return np.array([total[CPU], total[QUEUED] + preempted_ns, total[BLOCKED] - preempted_ns])


def _sending(data: LoaderData) -> Split | None:
    """The kernel's count for the sending threads, which includes the pipe and descriptor passing."""
    threads = data.tables["sending"]
    if samples := float(threads["samples"].sum()):
        return np.array([threads["cpu_ns"].sum() / samples, threads["queued_ns"].sum() / samples, 0])
    return per_sample(data.tables["pickle"])
