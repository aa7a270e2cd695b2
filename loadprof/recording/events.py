"""What a recording holds. docs/run-format.md describes the same for readers of the files.

Times ending in `_ns` are on the host's monotonic clock, which all its processes share.
"""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from typing import Any

from loadprof.recording.evidence_events import EVIDENCE_TYPES, Site
from loadprof.recording.evidence_events import Span as Span
from loadprof.recording.profile_events import Activities as Activities
from loadprof.recording.profile_events import CallTimes as CallTimes
from loadprof.recording.profile_events import Fetches as Fetches
from loadprof.recording.profile_events import Intervals as Intervals
from loadprof.recording.profile_events import LineTimes as LineTimes
from loadprof.recording.profile_events import Source as Source
from loadprof.recording.profile_events import StackFrame as StackFrame
from loadprof.recording.profile_events import Stacks as Stacks
from loadprof.recording.profile_events import Watched as Watched
from loadprof.recording.trial_events import Placed as Placed
from loadprof.recording.trial_events import PlacementTrial as PlacementTrial
from loadprof.recording.trial_events import Point as Point
from loadprof.recording.trial_events import Trial as Trial
from loadprof.recording.trial_events import Unmeasured as Unmeasured
from loadprof.recording.tune_events import TUNE_TYPES

FORMAT_VERSION = 1
UNKNOWN = -1  # In integer tables, where there is no null.
WRAPPER_DATASET = "ReadyBatches"  # The dataset around a SOURCE that is a plain iterable.
STAGES = ("sampler", "read", "decode", "augment", "dataset", "collate", "ipc", "pin", "startup")

# Rare slow calls and each epoch's first are unlike the rest, so they are averaged apart.
ORDINARY, SLOW, FIRST = range(3)

WORK_COLUMNS = ("epoch", "stratum", "weight", "samples", "start_ns", "wall_ns", "queued_ns", "blocked_ns")
WORK_TABLES = (
    "start",  # iter(loader): starting or resuming workers
    "sampler",  # its `samples` counts draws, one for each batch
    "load",  # the dataset's share of a fetch
    "collate",
    "handoff",  # a worker between two fetches
    "pickle",
    "receive",
    "pin",
    "stop",  # joining workers
)
COLUMNS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(WORK_TABLES, WORK_COLUMNS),
    "iterators": ("epoch", "wall_ns"),  # All of iter(loader), the sampler's part included.
    # Each next(). No samples marks the call that ended the epoch.
    "batches": ("epoch", "samples", "asked_ns", "delivered_ns"),
    # Another thread taking something from the one that iterates the loader.
    "relayed": ("weight", "asked_ns", "wall_ns"),
    # Sums over batches that are not in "batches". The epoch is UNKNOWN for whole epochs of which nothing else is kept.
    "folded": (
        *("epoch", "epochs_begun", "batches", "samples", "from_ns", "until_ns"),
        *("wait_ns", "step_ns", "worst_wait_ns", "worst_asked_ns"),
    ),
    # Within one step, the loop turned to other loaders.
    "pauses": ("from_ns", "until_ns"),
    # A wait in next(), and the part of it in which the GPU had nothing to do.
    "starved": ("epoch", "weight", "asked_ns", "wall_ns", "idle_ns"),
    # One step's copies to the GPU, timed on its clock.
    "copies": ("weight", "at_ns", "bytes", "pinned_bytes", "wall_ns"),
    # Each of a worker's early batches.
    "fetches": ("worker", "start_ns", "collate_ns", "end_ns"),
    "payloads": ("weight", "samples", "pipe_bytes", "shared_bytes", "storages"),
    # A worker's pickling and descriptor-passing threads, since its previous row.
    "sending": ("samples", "cpu_ns", "queued_ns"),
    # A worker at its first fetch of an epoch, with what it has used since it was started.
    "ready": ("epoch", "worker", "ready_ns", "cpu_ns", "queued_ns"),
    # A new worker's time before that.
    "starts": ("epoch", "import_ns", "unpickle_ns", "init_ns"),
    # A worker's other threads, such as OpenCV's or OpenMP's, since its previous row.
    "helping": ("samples", "cpu_ns", "threads"),
    "slow samples": ("epoch", "weight", "index", "start_ns", "wall_ns"),
    "collections": ("in_worker", "weight", "start_ns", "wall_ns"),
    # Of the memory that a forked worker inherited, the part that is charged to other processes.
    "sharing": ("epoch", "at_ns", "bytes"),
}

# Kinds of span. The analysis turns a span's kind and its ancestors into a stage.
ROOT = "root"
TRANSFORM = "transform"
CALL = "call"  # A callable that the dataset holds and that is not evidently a transform.
DECODE = "decode"
CONVERT = "convert"  # Decoding when the loader does it, augmentation when a transform does.
READ = "read"
WAIT = "wait"
THREADS = "threads"  # Blocked while other threads or a child process did the work.
POOL = "pool"  # One task in a thread pool, beside the fetch.
SHARE = "share"
LINE = "line"
LABELLED = "span:"  # By `loadprof.span`. The stage that the user gave, if any, follows.
PART = "part"  # In a trace. Its name is one of these:
SAMPLER, FETCH, COLLATE, PICKLE, RECEIVE, PIN, NEXT = "sampler", "fetch", "collate", "pickle", "receive", "pin", "next"
# Only in sampled stacks: a worker with no task, starting or stopping workers, receiving in the pin thread, and a
# loop that waits for a prefetching thread.
IDLE, START, PIN_RECEIVE, RELAYED = "idle", "start", "pin receive", "relayed"

TRAINING, VALIDATION, SANITY_CHECK, TEST, PREDICTION = "training", "validation", "sanity check", "test", "prediction"
SHARED_ROUTE, PIPE_ROUTE = "shared memory", "pipe"


@dataclass(frozen=True)
class Process:
    """The first event in each probed process's file."""

    host: str
    pid: int
    python: str
    torch: str
    sees_run_queue: bool
    worker: int | None = None
    loader: str | None = None
    consumer_pid: int | None = None
    opened_ns: int = 0  # Tells apart processes in containers that have one host name.


@dataclass(frozen=True)
class Loader:
    loader: str  # Its key in all other events.
    sites: list[str]  # `file:line` where it was built, innermost first.
    rank: int
    dataset: str
    style: str
    workers: int
    batch_size: int | None
    prefetch: int | None
    persistent_workers: bool
    pin_memory: bool
    start_method: str | None
    backend: str = "torch"
    ranks: int | None = None


@dataclass(frozen=True)
class Role:
    """What a framework uses the loader for, from this epoch on."""

    loader: str
    epoch: int
    role: str
    framework: str


@dataclass(frozen=True)
class Gpu:
    """The one that the loader's consumer uses most."""

    loader: str
    index: int
    name: str
    uuid: str | None


@dataclass(frozen=True)
class GpuUse:
    """By all processes."""

    uuid: str
    at_ns: int
    busy_percent: int
    memory_bytes: int


@dataclass(frozen=True)
class Nested:
    """`loader` is iterated by the dataset of `outer`."""

    loader: str
    outer: str


@dataclass(frozen=True)
class Rows:
    loader: str
    table: str
    values: list[int]  # Row after row of COLUMNS[table].


@dataclass(frozen=True)
class Detail:
    """Nested spans for the `load` or `collate` part of one batch."""

    loader: str
    table: str
    epoch: int
    stratum: int
    samples: int
    spans: list[Span]
    at_ns: int = 0


@dataclass(frozen=True)
class Failure:
    """An exception left a fetch, or a batch could not be sent."""

    loader: str
    worker: int | None
    exception: str
    out_of_shared_memory: bool
    path: str | None
    reason: str | None
    index: int | None = None
    site: Site | None = None
    in_sending: bool = False


@dataclass(frozen=True)
class Death:
    loader: str
    worker: int
    pid: int
    signal: int


@dataclass(frozen=True)
class Stopped:
    """The probe ended the command at the limit that the user gave."""

    reason: str


@dataclass(frozen=True)
class Notice:
    message: str


@dataclass(frozen=True)
class Driven:
    """How loadprof drove a SOURCE."""

    label: str
    step_ms: float | None
    real_epochs: bool
    cold: bool
    model: str | None = None


@dataclass(frozen=True)
class Trained:
    """The consumer's mean step. On the CPU there is no copy."""

    model: str
    device: str
    steps: int
    step_ms: float
    copy_ms: float | None


@dataclass(frozen=True)
class Truncated:
    """An image that was loaded although its end is missing."""

    path: str


@dataclass(frozen=True)
class Cost:
    """Time that loadprof itself took in this process since its previous Cost."""

    ns: int


@dataclass(frozen=True)
class Machine:
    host: str
    cpus: int | None
    affinity_cpus: int | None
    quota_cpus: float | None
    shm_total_bytes: int | None
    launcher_cpus: int | None = None  # The job may have confined itself to fewer.
    free_memory_bytes: int | None = None
    pid: int | None = None  # The consumer whose limits these are.
    cpu_numbers: list[int] = field(default_factory=list)

    @property
    def allowed_cpus(self) -> float | None:
        return min(filter(None, (self.cpus, self.affinity_cpus, self.quota_cpus)), default=None)


@dataclass(frozen=True)
class Usage:
    """One look at a process from outside. Counters run from its start; None is a signal that is missing."""

    pid: int
    at_ns: int
    cpu_ns: int | None
    reaped_cpu_ns: int | None  # Changes when it reaps a child, whose I/O counters it then takes over.
    queued_ns: int | None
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
    main_thread_cpu_ns: int | None = None


@dataclass(frozen=True)
class SharedMemory:
    at_ns: int
    used_bytes: int


@dataclass(frozen=True)
class Launched:
    format: int
    loadprof: str
    started: str
    target: str
    is_command: bool
    verb: str = "run"
    targets: list[str] = field(default_factory=list)  # Of `lines`.


@dataclass(frozen=True)
class Exited:
    status: int
    was_terminated: bool = False  # SIGTERM came from outside.


EVENT_TYPES: dict[str, type] = {
    event_type.__name__: event_type
    for event_type in (
        *(Process, Loader, Role, Gpu, GpuUse, Nested, Rows, Detail, Failure, Death, Stopped, Notice, Driven, Cost),
        *(Fetches, CallTimes, LineTimes, Source, Intervals, Activities, Watched, Stacks),
        *(Trained, Truncated, Point, Trial, Unmeasured, Placed, PlacementTrial),
        *EVIDENCE_TYPES,
        *TUNE_TYPES,
        *(Machine, Usage, SharedMemory, Launched, Exited),
    )
}


def encode(event: Any) -> str:
    return json.dumps({"event": type(event).__name__, **vars(event)}, separators=(",", ":")) + "\n"
