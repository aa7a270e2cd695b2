"""A loader that keeps its consumer waiting, and what a rule may say about why."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from loadprof.analysis.attribution import Place
from loadprof.analysis.line_shares import LineShares
from loadprof.analysis.results import LoaderReport
from loadprof.analysis.split import Split
from loadprof.analysis.summary import Measured
from loadprof.analysis.verdict import Verdict
from loadprof.diagnosis.job import Job, Subject
from loadprof.recording.evidence_events import Examined, Site, Traced
from loadprof.units import duration, percent


@dataclass
class Cause:
    """`cost_ns` is its part of the time between two samples, on the thread that it slows."""

    id: str
    stage: str | None  # None if it spans several.
    cost_ns: float
    message: str
    fix: str
    site: Site | None = None
    evidence: dict[str, Any] = field(default_factory=dict)
    is_setting: bool = False  # One argument cures it.
    explains_ns: float = 0  # Worker time that other rules would blame on whatever happened to be running.


@dataclass
class Lag:
    """Times are in nanoseconds per sample."""

    job: Job
    subject: Subject
    measured: Measured
    report: LoaderReport
    verdict: Verdict

    @property
    def workers(self) -> int:
        return self.report.workers

    @property
    def side_by_side(self) -> int:
        return max(1, self.workers)

    @property
    def samples(self) -> float:
        return float(self.measured.timeline.samples.sum())

    @property
    def batch_size(self) -> float:
        return float(self.measured.timeline.samples.mean())

    @cached_property
    def fetch(self) -> Split:
        total: Split = np.sum([np.zeros(3), *self.measured.work.fetch.values()], axis=0)
        return total

    @cached_property
    def lines(self) -> LineShares:
        return LineShares(self.subject.all(Traced), self.measured.work.pools_work)

    @cached_property
    def examined(self) -> list[Examined]:
        return [batch for batch in self.subject.all(Examined) if batch.samples > 0]

    def per_examined_sample(self, value: Callable[[Examined], float]) -> float:
        return sum(map(value, self.examined)) / max(1, sum(batch.samples for batch in self.examined))

    def returned_at(self, table: str) -> Site | None:
        return next((trace.returned_at for trace in self.subject.all(Traced) if trace.table == table), None)

    def costs(self, *stages: str) -> dict[Place, float]:
        """In one worker."""
        fetch = self.measured.work.fetch
        return {place: float(split.sum()) for place, split in fetch.items() if place.stage in stages}

    def paced(self, worker_ns: float) -> float:
        return worker_ns / self.side_by_side

    def amount(self, worker_ns: float) -> str:
        share = worker_ns / (float(self.fetch.sum()) or 1)
        return f"{duration(worker_ns / 1e9)} per sample, {percent(min(1, share))} of loading"

    def figures(self, worker_ns: float) -> dict[str, float]:
        return {"ms_per_sample": worker_ns / 1e6, "share": min(1, worker_ns / (float(self.fetch.sum()) or 1))}
