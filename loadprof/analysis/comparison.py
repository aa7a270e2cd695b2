"""Two runs side by side."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from loadprof.analysis.measuring import Measured
from loadprof.analysis.results import Finding, LoaderReport, Report, RunInfo
from loadprof.analysis.variation import Estimate, counts_of, time_margins
from loadprof.errors import LoadprofError

# What a quiet machine varies by from one run to the next, which no single run can show.
_BETWEEN_RUNS = 0.03
_FEWEST_WITNESSES, _LEAST_WITNESS_SHARE = 3, 0.03
_SETTINGS = (
    "dataset",
    "workers",
    "batch_size",
    "prefetch",
    "persistent_workers",
    "pin_memory",
    "start_method",
    "backend",
)
_MEMORY = ("pss_bytes", "uss_bytes")


class Side(NamedTuple):
    report: Report
    measured: dict[tuple[str, int], Measured]  # By name and rank.
    host: str | None
    step: str | None  # What loadprof put in place of one.


@dataclass(frozen=True)
class Delta:
    """The interval is for B over A. None where it is not known."""

    name: str
    a: float | None
    b: float | None
    ratio: float | None
    ratio_low: float | None
    ratio_high: float | None

    @property
    def is_clear(self) -> bool:
        return self.ratio_low is not None and self.ratio_high is not None and not self.ratio_low <= 1 <= self.ratio_high


@dataclass(frozen=True)
class Difference:
    name: str
    a: Any
    b: Any


@dataclass(frozen=True)
class LoaderComparison:
    a: str
    b: str
    rank: int
    samples_per_s: Delta
    samples_per_s_with_gaps: Delta | None
    # Every operation took at least this many times the CPU time, for the same work. That may be the machine.
    common_slowdown: float | None
    bottleneck: Difference
    stages: list[Delta]
    operations: list[Delta]
    memory: list[Delta]
    counts: list[Delta]
    settings: list[Difference]

    @property
    def worst_rate(self) -> Delta:
        rates = filter(None, (self.samples_per_s, self.samples_per_s_with_gaps))
        return min(rates, key=lambda rate: math.inf if rate.ratio_high is None else rate.ratio_high)


@dataclass(frozen=True)
class Comparison:
    a: RunInfo
    b: RunInfo
    loaders: list[LoaderComparison]
    only_in_a: list[str]
    only_in_b: list[str]
    new_findings: list[Finding]
    gone_findings: list[Finding]
    environment: list[Difference]


def compare(a: Side, b: Side) -> Comparison:
    pairs, rest_a, rest_b = _paired(a.report.loaders, b.report.loaders)
    if not pairs:
        names = (", ".join(loader.name for loader in side.report.loaders[:5]) for side in (a, b))
        raise LoadprofError("no loader of one run ({}) matches one of the other ({}). Add --loader.".format(*names))
    return Comparison(
        a=a.report.run,
        b=b.report.run,
        loaders=[_compare(one, other, a, b) for one, other in pairs],
        only_in_a=[loader.name for loader in rest_a],
        only_in_b=[loader.name for loader in rest_b],
        new_findings=_not_in(b.report.findings, a.report.findings),
        gone_findings=_not_in(a.report.findings, b.report.findings),
        environment=_differences(_environment(a), _environment(b)),
    )


def _paired(
    first: list[LoaderReport], second: list[LoaderReport]
) -> tuple[list[tuple[LoaderReport, LoaderReport]], list[LoaderReport], list[LoaderReport]]:
    """Edits move lines, so a name may have passed to another loader. Their order in the script is steadier."""
    pairs: list[tuple[LoaderReport, LoaderReport]] = []
    for fields in (("rank", "dataset"), ("rank", "name"), ("rank",)):
        groups: dict[Any, tuple[list[LoaderReport], list[LoaderReport]]] = {}
        for side, loaders in enumerate((first, second)):
            for loader in sorted(loaders, key=_place):
                groups.setdefault(tuple(getattr(loader, name) for name in fields), ([], []))[side].append(loader)
        for ones, others in groups.values():
            if len(ones) == len(others):
                pairs += zip(ones, others, strict=True)
        taken = {id(loader) for pair in pairs for loader in pair}
        first, second = ([loader for loader in loaders if id(loader) not in taken] for loaders in (first, second))
    return sorted(pairs, key=lambda pair: -(pair[1].lost_s or 0)), first, second


def _place(loader: LoaderReport) -> list[str]:
    return [word.zfill(12) for word in loader.name.replace(":", " ").split()]


def _compare(one: LoaderReport, other: LoaderReport, a: Side, b: Side) -> LoaderComparison:
    loaders = one, other
    measured = a.measured[one.name, one.rank], b.measured[other.name, other.rank]
    counts = [delta(name, (counts_of(side)[name] for side in measured)) for name in counts_of(measured[0])]
    slowdown = None if any(count.is_clear for count in counts) else _common_slowdown(one, other)
    margins = [time_margins(side) for side in measured]

    def rate(name: str, values: list[float | None]) -> Delta:
        estimates = (Estimate(value, side.throughput.margin) for value, side in zip(values, measured, strict=True))
        return _allowing(delta(name, estimates, floor=_BETWEEN_RUNS), slowdown)

    def times(rows: list[dict[str, float | None]]) -> list[Delta]:
        deltas = [
            delta(
                name,
                (Estimate(row.get(name), known.get(name)) for row, known in zip(rows, margins, strict=True)),
                floor=_BETWEEN_RUNS,
            )
            for name in {**rows[0], **rows[1]}
        ]
        return sorted(
            (entry for entry in deltas if entry.a or entry.b), key=lambda entry: -abs((entry.b or 0) - (entry.a or 0))
        )

    has_gaps = all(loader.epoch_gap_s is not None for loader in loaders)
    return LoaderComparison(
        a=one.name,
        b=other.name,
        rank=one.rank,
        samples_per_s=rate("rate", [loader.samples_per_s for loader in loaders]),
        samples_per_s_with_gaps=rate("rate with epoch gaps", list(map(_rate_with_gaps, measured)))
        if has_gaps
        else None,
        common_slowdown=slowdown,
        bottleneck=Difference("bottleneck", one.bottleneck, other.bottleneck),
        stages=times(
            [{name: time.ms_per_sample for name, time in loader.stages.items() if time.share} for loader in loaders]
        ),
        operations=times([_operations(loader, "ms_per_sample") for loader in loaders]),
        memory=[delta(name, (Estimate(_memory(loader, name), None) for loader in loaders)) for name in _MEMORY],
        counts=counts,
        settings=_differences(*({name: getattr(loader, name) for name in _SETTINGS} for loader in loaders)),
    )


def delta(name: str, sides: Iterable[Estimate], floor: float = 0) -> Delta:
    a, b = sides
    if not a.value or b.value is None:
        return Delta(name, a.value, b.value, None, None, None)
    ratio = b.value / a.value
    if a.margin is None or b.margin is None:
        return Delta(name, a.value, b.value, ratio, None, None)
    spread = math.exp(min(50, math.hypot(a.margin, b.margin, floor)))
    return Delta(name, a.value, b.value, ratio, ratio / spread, ratio * spread)


def _allowing(rate: Delta, slowdown: float | None) -> Delta:
    """The interval reaches to what the rate would be on a machine that had kept its speed."""
    if slowdown is None or rate.ratio_low is None or rate.ratio_high is None:
        return rate
    low, high = rate.ratio_low * min(1, slowdown), rate.ratio_high * max(1, slowdown)
    return Delta(rate.name, rate.a, rate.b, rate.ratio, low, high)


def _common_slowdown(one: LoaderReport, other: LoaderReport) -> float | None:
    """A change in the code seldom slows every operation, and a slower machine does."""
    before, after = (_operations(loader, "cpu_ms_per_sample") for loader in (one, other))
    large = {op.name for op in one.operations if (op.share or 0) >= _LEAST_WITNESS_SHARE}
    ratios = [(after.get(name) or 0) / value for name, value in before.items() if value and name in large]
    if len(ratios) < _FEWEST_WITNESSES or min(ratios) <= 0 or one.workers != other.workers:
        return None
    common = min(ratios) if min(ratios) > 1 else min(1, max(ratios))
    return common if abs(common - 1) > _BETWEEN_RUNS else None


def _operations(loader: LoaderReport, field: str) -> dict[str, float | None]:
    totals: dict[str, float | None] = {}
    for operation in loader.operations:
        totals[operation.name] = (totals.get(operation.name) or 0) + (getattr(operation, field) or 0)
    return totals


def _rate_with_gaps(measured: Measured) -> float:
    gaps = measured.gaps
    return 1e9 / (1e9 / measured.throughput.samples_per_s + (gaps.gap_ns or 0) / gaps.epoch_samples)


def _memory(loader: LoaderReport, field: str) -> float | None:
    values = [getattr(process, field) for process in loader.processes]
    return None if None in values else float(sum(values))


def _not_in(findings: list[Finding], others: list[Finding]) -> list[Finding]:
    def key(finding: Finding) -> tuple[Any, ...]:
        """By the line's text, since its number moves."""
        return finding.id, finding.evidence.get("source") if finding.id == "hot-line" else None

    return [finding for finding in findings if key(finding) not in set(map(key, others))]


def _environment(side: Side) -> dict[str, Any]:
    run, machine = side.report.run, side.report.machine
    return {
        "host": side.host,
        "CPUs": machine.cpus,
        "allowed CPUs": machine.allowed_cpus,
        "/dev/shm bytes": machine.shm_total_bytes,
        "Python": run.python,
        "torch": run.torch,
        "target": run.target,
        "consumer": side.step,
        "cold reads": run.cold,
        "exit status": run.exit_status,
    }


def _differences(a: dict[str, Any], b: dict[str, Any]) -> list[Difference]:
    return [Difference(name, a[name], b[name]) for name in a if a[name] != b[name]]
