"""What a report says. Field names are those of report.json; None is "not measured"."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from loadprof.recording.events import Trained

SCHEMA = 1
KEEPS_UP = "none"
LEAST_SHARE_OF_JOB = 0.05  # A shorter wait is not the job's limit.


@dataclass(frozen=True)
class Time:
    ms_per_sample: float | None = None
    share: float | None = None
    cpu_ms_per_sample: float | None = None
    cpu_wait_ms_per_sample: float | None = None
    blocked_ms_per_sample: float | None = None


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
    function: str
    source: str
    stage: str
    share: float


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
    # From `attach` alone.
    stacks: int | None = None
    close_second: str | None = None
    hot_lines: list[HotLine] = field(default_factory=list)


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


@dataclass(frozen=True)
class Report:
    run: RunInfo
    loaders: list[LoaderReport]
    findings: list[Finding]
    machine: MachineReport
    overhead: Overhead
    notes: list[str]
    consumer: Trained | None = None
