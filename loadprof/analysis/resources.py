"""What the sampler saw of processes and the machine, and what loadprof itself cost."""

from __future__ import annotations

from bisect import bisect, insort
from collections import defaultdict
from itertools import pairwise
from operator import attrgetter
from pathlib import Path

from loadprof.analysis.loader_data import LoaderData
from loadprof.analysis.results import MachineReport, Overhead, ProcessUsage
from loadprof.recording import events
from loadprof.recording.reader import Recording

UsageByPid = dict[int, list[events.Usage]]
Looks = dict[events.Process, list[events.Usage]]
_Step = tuple[events.Usage, events.Usage]

_COUNTERS = ("read_bytes", "storage_read_bytes", "write_bytes", "read_calls", "write_calls")
_LEVELS = ("rss_bytes", "pss_bytes", "uss_bytes", "threads", "descriptors", "affinity_cpus")


def usage_by_pid(recording: Recording) -> UsageByPid:
    looks: UsageByPid = defaultdict(list)
    for usage in recording.all(events.Usage):
        looks[usage.pid].append(usage)
    return dict(looks)


def usage_by_process(recording: Recording) -> Looks:
    """Process ids repeat on other hosts, and in a long run on the same one."""
    owners: dict[tuple[Path, str, int], list[events.Process]] = defaultdict(list)
    for stream in recording.streams:
        if process := stream.first(events.Process):
            insort(owners[stream.folder, process.host, process.pid], process, key=attrgetter("opened_ns"))
    looks: Looks = defaultdict(list)
    for stream in recording.streams:
        machine = stream.first(events.Machine)
        for usage in stream.all(events.Usage) if machine else []:
            if found := machine and owners.get((stream.folder, machine.host, usage.pid)):
                looks[found[max(0, bisect(found, usage.at_ns, key=attrgetter("opened_ns")) - 1)]].append(usage)
    return dict(looks)


def processes_of(data: LoaderData, looks: Looks) -> list[ProcessUsage]:
    return [
        usage_of(worker, [process.pid for process in own], [looks.get(process, []) for process in own])
        for worker, own in data.processes().items()
    ]


def usage_of(worker: int | None, pids: list[int], lives: list[list[events.Usage]]) -> ProcessUsage:
    """Counters are growth between the first and last look, which leaves out imports. Levels are peaks."""

    steps = [step for life in lives for step in pairwise(life)]
    own_io = [(before, after) for before, after in steps if before.reaped_cpu_ns == after.reaped_cpu_ns]

    def growth(name: str, over: list[_Step]) -> int | None:
        ends = [(getattr(before, name), getattr(after, name)) for before, after in over]
        changes = [max(0, last - first) for first, last in ends if first is not None and last is not None]
        return sum(changes) if changes else None

    def rate(name: str, over: list[_Step], per_ns: float) -> float | None:
        change, elapsed_ns = growth(name, over), growth("at_ns", over)
        return change * per_ns / elapsed_ns if change is not None and elapsed_ns else None

    def peak(name: str) -> int | None:
        values = (getattr(look, name) for life in lives for look in life)
        return max((value for value in values if value is not None), default=None)

    watched_ns = growth("at_ns", steps)
    return ProcessUsage(
        worker=worker,
        pids=pids,
        cpu_share=rate("cpu_ns", steps, 1),
        cpu_wait_share=rate("queued_ns", steps, 1),
        watched_s=watched_ns / 1e9 if watched_ns else None,
        read_bytes_per_s=rate("read_bytes", own_io, 1e9),
        read_calls_per_s=rate("read_calls", own_io, 1e9),
        **{name: growth(name, own_io) for name in _COUNTERS},
        **{name: peak(name) for name in _LEVELS},
    )


def page_cache_share(processes: list[ProcessUsage]) -> float | None:
    """The share of the bytes that the fetching processes read that did not come from a device."""
    fetching = [process for process in processes if process.worker is not None] or processes
    counted = [
        (p.read_bytes, p.storage_read_bytes) for p in fetching if p.read_bytes and p.storage_read_bytes is not None
    ]
    if not counted:
        return None
    return max(0.0, 1 - sum(stored for _, stored in counted) / sum(read for read, _ in counted))


def machine_of(recording: Recording, machine: events.Machine | None = None) -> MachineReport:
    """By default the first."""
    machine = machine or recording.first(events.Machine)
    if machine is None:
        return MachineReport()
    streams = [stream for stream in recording.streams if machine in stream.all(events.Machine)]
    return MachineReport(
        cpus=machine.cpus,
        allowed_cpus=machine.allowed_cpus,
        affinity_cpus=machine.affinity_cpus,
        quota_cpus=machine.quota_cpus,
        shm_total_bytes=machine.shm_total_bytes,
        shm_peak_bytes=max(
            (look.used_bytes for stream in streams for look in stream.all(events.SharedMemory)), default=None
        ),
    )


def overhead_of(recording: Recording, busy_ns: float) -> Overhead:
    """`busy_ns` is the loaders' time, times the processes that could work side by side."""

    def spent_ms(probed: bool) -> float | None:
        streams = [stream for stream in recording.streams if bool(stream.all(events.Process)) == probed]
        costs = [cost.ns for stream in streams for cost in stream.all(events.Cost)]
        return sum(costs) / 1e6 if costs else None

    probe_ms, sampler_ms = spent_ms(probed=True), spent_ms(probed=False)
    share = (probe_ms + (sampler_ms or 0)) * 1e6 / busy_ns if probe_ms is not None and busy_ns > 0 else None
    return Overhead(probe_ms, sampler_ms, share)
