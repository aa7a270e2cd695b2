"""What a report says. Field names are those of report.json; None is "not measured"."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from loadprof.recording.events import Trained

SCHEMA = 1
KEEPS_UP = "none"
HOST_WAIT, GPU_WAIT, RELAYED_WAIT = "host", "gpu", "relayed"
MOST_HOT_LINES = 20
LEAST_SHARE_OF_JOB = 0.05  # A shorter wait is not the job's limit.


@dataclass(frozen=True)
class Time:
    ms_per_sample: float | None = None
    share: float | None = None
    cpu_ms_per_sample: float | None = None
    cpu_wait_ms_per_sample: float | None = None
    blocked_ms_per_sample: float | None = None

    def split_shares(self) -> list[float | None]:
        """On a CPU, queued and blocked."""
        parts = self.cpu_ms_per_sample, self.cpu_wait_ms_per_sample, self.blocked_ms_per_sample
        return [part / self.ms_per_sample if part is not None and self.ms_per_sample else None for part in parts]


@dataclass(frozen=True, kw_only=True)
class Operation(Time):
    name: str
    stage: str
    calls_per_sample: float | None
    within: list[str]  # The transforms that call it.


@dataclass(frozen=True)
class Percentiles:
    p50: float
    p95: float
    p99: float


@dataclass(frozen=True)
class Ipc:
    bytes_per_batch: float | None
    shared_bytes_per_batch: float | None
    pipe_bytes_per_batch: float | None
    storages_per_batch: float | None
    worker_ms_per_batch: float | None
    consumer_ms_per_batch: float | None


@dataclass(frozen=True)
class ProcessUsage:
    """A worker's row covers each process that has had its number."""

    worker: int | None  # None for the consumer.
    pids: list[int]
    cpu_share: float | None
    cpu_wait_share: float | None
    watched_s: float | None
    read_bytes_per_s: float | None
    read_calls_per_s: float | None
    read_bytes: int | None
    storage_read_bytes: int | None
    write_bytes: int | None
    read_calls: int | None
    write_calls: int | None
    rss_bytes: int | None
    pss_bytes: int | None
    uss_bytes: int | None
    threads: int | None
    descriptors: int | None
    affinity_cpus: int | None


@dataclass(frozen=True)
class HotLine:
    file: str
    line: int
    function: str | None
    source: str
    stage: str
    share: float


@dataclass(frozen=True)
class Phase:
    """Times are from the loader's start."""

    from_s: float
    until_s: float
    batches: int
    samples_per_s: float
    lost_share: float
    bottleneck: str | None
    is_shown: bool  # The loader's other figures are for this one.


@dataclass(frozen=True)
class Moment:
    """Means since the one before. The wait is the host's."""

    at_s: float
    samples_per_s: float
    wait_share: float


@dataclass(frozen=True)
class LongWait:
    at_s: float
    ms: float


@dataclass(frozen=True)
class SlowSample:
    index: int
    path: str | None
    at_s: float
    ms: float


@dataclass(frozen=True)
class GpuReport:
    index: int
    name: str
    busy_share: float | None
    memory_bytes: int | None
    copy_ms: float | None
    copy_bytes: float | None
    pinned_share: float | None


@dataclass(frozen=True)
class LoaderReport:
    name: str
    rank: int
    dataset: str | None
    style: str | None
    workers: int
    batch_size: int | None
    prefetch: int | None
    persistent_workers: bool | None
    pin_memory: bool | None
    start_method: str | None
    backend: str | None
    epochs: int | None
    batches: int | None
    samples: int | None
    steady_state: bool | None
    samples_per_s: float | None
    samples_per_s_low: float | None
    samples_per_s_high: float | None
    wait_share: float | None
    wait_ms: Percentiles | None
    first_batch_s: float | None
    epoch_gap_s: float | None
    lost_share: float | None
    lost_s: float | None
    lost_share_of_job: float | None
    bottleneck: str | None
    max_speedup: float | None
    max_speedup_from_bottleneck: float | None
    stages: dict[str, Time]
    operations: list[Operation]
    detailed_samples: int | None
    ipc: Ipc | None
    page_cache_share: float | None
    inner_loaders: list[str]
    prefetched_by_thread: bool
    processes: list[ProcessUsage]
    host: str | None = None
    role: str | None = None
    wait_kind: str | None = None
    host_wait_share: float | None = None
    gpu: GpuReport | None = None
    phases: list[Phase] = field(default_factory=list)
    timeline: list[Moment] = field(default_factory=list)
    longest_waits: list[LongWait] = field(default_factory=list)
    slowest_samples: list[SlowSample] = field(default_factory=list)
    hot_lines: list[HotLine] = field(default_factory=list)
    # From `attach` alone.
    stacks: int | None = None
    close_second: str | None = None


@dataclass(frozen=True)
class Location:
    file: str
    line: int


@dataclass(frozen=True)
class Finding:
    id: str
    severity: str
    rank: int
    message: str
    fix: str
    evidence: dict[str, Any] = field(default_factory=dict)
    location: Location | None = None
    loader: str | None = None
    lost_s: float | None = None
    max_speedup: float | None = None


@dataclass(frozen=True)
class MachineReport:
    cpus: int | None = None
    allowed_cpus: float | None = None
    affinity_cpus: int | None = None
    quota_cpus: float | None = None
    shm_total_bytes: int | None = None
    shm_peak_bytes: int | None = None


@dataclass(frozen=True)
class Overhead:
    """loadprof's own account of the CPU time it took."""

    probe_ms: float | None
    sampler_ms: float | None
    share: float | None


@dataclass(frozen=True)
class RunInfo:
    verb: str
    folder: str
    target: str | None
    is_command: bool
    started: str | None
    exit_status: int | None
    stopped: str | None
    has_consumer: bool
    cold: bool
    python: str | None
    torch: str | None
    has_ended: bool
    folders: list[str]  # All that were merged.


@dataclass(frozen=True)
class RankRow:
    rank: int
    host: str | None
    loader: str
    workers: int
    batches: int | None
    samples_per_s: float | None
    lost_share: float | None
    bottleneck: str | None


@dataclass(frozen=True)
class Node:
    host: str
    ranks: list[int]
    workers: int
    cpus: float | None


@dataclass(frozen=True)
class JobReport:
    ranks: int
    missing_ranks: list[int]
    samples_per_s: float | None  # Of the ranks that were recorded.
    by_rank: list[RankRow]
    nodes: list[Node]


@dataclass(frozen=True)
class Report:
    run: RunInfo
    loaders: list[LoaderReport]
    findings: list[Finding]
    machine: MachineReport
    overhead: Overhead
    notes: list[str]
    consumer: Trained | None = None
    job: JobReport | None = None
