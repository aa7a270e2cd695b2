"""What the reports of `lines`, `calls` and `trace` say. They give no verdict: a profiler distorts the balance."""

from __future__ import annotations

from dataclasses import dataclass

from loadprof.analysis.results import Finding, Location, RunInfo
from loadprof.profilers.calls import FunctionCost
from loadprof.profilers.operators import OperatorCost


@dataclass(frozen=True)
class Window:
    loaders: list[str]
    batches: int
    samples: int
    workers: int  # Processes that fetched them, other than the consumer.
    slowdown: float | None  # A sample's time under the profiler, over that in the warm-up.
    other_loaders: list[str]  # Iterated, but not profiled.


@dataclass(frozen=True)
class DeepReport:
    run: RunInfo
    window: Window
    findings: list[Finding]
    notes: list[str]


@dataclass(frozen=True)
class Line:
    file: str
    line: int
    function: str
    hits: int
    ms: float  # Without the listed functions that it called.
    total_ms: float
    ms_per_sample: float
    share: float
    is_rough: bool  # It makes so many small calls that most of its measured time was the profiler's.
    source: str
    transform: str | None  # The one under which its function spent most time,
    called_from: Location | None  # and the user's line that led there.


@dataclass(frozen=True)
class Listing:
    file: str
    line: int
    function: str
    target: str
    is_users: bool
    ms: float
    total_ms: float
    share: float
    source: list[str]


@dataclass(frozen=True)
class LazyDecoding:
    transform: str
    location: Location | None
    ms_per_sample: float
    share_of_transform: float


@dataclass(frozen=True)
class LinesReport(DeepReport):
    targets: list[str]
    lines: list[Line]
    functions: list[Listing]
    lazy_decoding: list[LazyDecoding]
    unmatched_targets: list[str]
    possible_targets: dict[str, list[str]]


@dataclass(frozen=True)
class CallsReport(DeepReport):
    functions: list[FunctionCost]


@dataclass(frozen=True)
class TraceReport(DeepReport):
    operators: list[OperatorCost]
    processes: int
    spans: int
    arrows: int
