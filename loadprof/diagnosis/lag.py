"""A loader that keeps its consumer waiting, and what a rule may say about why."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from loadprof.analysis.attribution import Place
from loadprof.analysis.line_shares import LineShares, hottest
from loadprof.analysis.measuring import Measured
from loadprof.analysis.results import LoaderReport
from loadprof.analysis.split import Split
from loadprof.analysis.verdict import Verdict
from loadprof.diagnosis.job import Job, Subject
from loadprof.recording.events import ORDINARY, SLOW, UNKNOWN
from loadprof.recording.evidence_events import Examined, Site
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
    ceiling_ns: float = 0  # What a cure could save, where that is more than it is to blame for.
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
        return self.measured.samples

    @cached_property
    def watched_samples(self) -> float:
        """Those that the workers' tables are about. Of many short epochs, most leave none."""
        load, folded = (self.measured.data.tables[name] for name in ("load", "folded"))
        timed = min(self.samples, float(load["weight"] @ load["samples"]) * self.job.recording.stride)
        return (timed if (folded["epoch"] == UNKNOWN).any() else 0) or self.samples

    @property
    def batch_size(self) -> float:
        return float(self.measured.timeline.samples.mean())

    @property
    def fetch(self) -> Split:
        return self.measured.work.whole_fetch

    @cached_property
    def _lines(self) -> dict[int, LineShares]:
        traces, pools_work = self.measured.data.traces, self.measured.work.pools_work
        return {
            kind: LineShares((one for one in traces if one.stratum == kind), pools_work) for kind in (ORDINARY, SLOW)
        }

    def hottest_line(self, costs: dict[Place, float], in_stalls: bool = False) -> tuple[Site | None, float]:
        """A stall may be on a line that ordinary batches hardly run, unless it is in a read or a decoder."""
        stalled = self.measured.work.stalled
        rare = {place: min(ns, float(stalled[place].sum())) for place, ns in costs.items() if place in stalled}
        usual = {place: (ns - rare.get(place, 0)) * (not in_stalls) for place, ns in costs.items()}
        for place in list(rare):
            if place.stage in ("read", "decode") and not self._lines[SLOW].knows(place):
                usual[place] += rare.pop(place)
        totals = self._lines[ORDINARY].spread(usual)
        for stack, ns in self._lines[SLOW].spread(rare).items():
            totals[stack] += ns
        return hottest(totals)

    @property
    def examined(self) -> list[Examined]:
        return self.measured.data.examined

    def per_examined_sample(self, value: Callable[[Examined], float]) -> float:
        return sum(map(value, self.examined)) / max(1, sum(batch.samples for batch in self.examined))

    def returned_at(self, table: str) -> Site | None:
        return next((trace.returned_at for trace in self.subject.data.traces if trace.table == table), None)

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
