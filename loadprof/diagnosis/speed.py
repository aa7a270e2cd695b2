"""Weigh the causes of each loader's lag against each other, and keep those that are worth fixing."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from loadprof.analysis.results import KEEPS_UP, LEAST_SHARE_OF_JOB, Finding
from loadprof.analysis.verdict import speedup_from
from loadprof.diagnosis.costly_code import costly_code
from loadprof.diagnosis.costly_input import costly_input
from loadprof.diagnosis.gains import ceiling_ns, gain_ns
from loadprof.diagnosis.job import Job, Subject
from loadprof.diagnosis.lag import Cause, Lag
from loadprof.diagnosis.names import INFO, WARNING
from loadprof.diagnosis.stalls import stalls
from loadprof.diagnosis.transfer import costly_transfer
from loadprof.diagnosis.workers import is_crowded, queued_share, worker_settings
from loadprof.units import percent

_RULES = (worker_settings, stalls, costly_input, costly_code, costly_transfer)
_LEAST_LOST_S = 0.05
_FEWEST_BATCHES = 4
# Of the time between two samples: what a cause must take, and what curing it must save.
_LEAST_COST, _LEAST_SAVED = 0.25, 0.08
_LEAST_SPEEDUP = 1.02  # By the model, which also knows what becomes the limit next.
_LEAST_SECOND_COST = 0.2  # It will be a larger share once the first is cured.
_LEAST_SHARE_OF_BOTTLENECK = 0.25
# A setting is put before a change of code that would save up to this much more.
SETTING_FIRST = 1.35
_STAGE_FIXES = {
    "decode": "Use a faster decoder or format, or keep decoded samples, which takes memory. Or add CPUs and workers.",
    "collate": "Return arrays or tensors from the dataset: default_collate goes through lists value by value.",
    "ipc": "Use larger batches, or no workers: each batch has a fixed cost to cross between processes.",
    "pin": "Send fewer and smaller tensors, since one thread pins them all.",
}


def find_lags(job: Job) -> Iterator[Finding]:
    found = {subject: _findings(lag) for subject in job.subjects.values() if (lag := _lag_of(job, subject))}
    # A cause counts with all the loaders that share it.
    shares: dict[object, float] = defaultdict(float)
    for subject, findings in found.items():
        for finding in findings:
            shares[subject.data.consumer, finding.id, finding.location] += subject.share_of_job
    for subject, findings in found.items():
        findings[:] = [
            one for one in findings if shares[subject.data.consumer, one.id, one.location] >= LEAST_SHARE_OF_JOB
        ]
    for peers in job.peers:
        yield from _slow_rank(peers, found)
    for findings in found.values():
        yield from findings


def _lag_of(job: Job, subject: Subject) -> Lag | None:
    measured, report = subject.measured, subject.report
    if not measured or not report or not measured.verdict or report.bottleneck in (None, KEEPS_UP):
        return None
    outer = job.subjects.get(subject.data.outer or "")
    if (report.lost_s or 0) < _LEAST_LOST_S or (report.batches or 0) < _FEWEST_BATCHES:
        return None
    if outer and outer.report and outer.report.bottleneck == KEEPS_UP:
        return None
    return Lag(job, subject, measured, report, measured.verdict)


def _findings(lag: Lag) -> list[Finding]:
    causes = [cause for rule in _RULES for cause in rule(lag)]
    if lag.report.inner_loaders:  # Its dataset's time is mostly theirs, and they have their own findings.
        causes = [cause for cause in causes if cause.stage]
    kept = _worth_fixing(lag, _without_symptoms(lag, causes))
    findings = [_finding(lag, cause, WARNING) for cause in kept]
    findings = [finding for finding in findings if (finding.max_speedup or 0) >= _LEAST_SPEEDUP] or findings[:1]
    if not kept and not lag.report.inner_loaders:
        cause = _slow_stage(lag)
        is_costly = lag.job.report.run.has_consumer and cause.cost_ns >= _LEAST_COST * lag.verdict.period_ns
        findings.append(_finding(lag, cause, WARNING if is_costly else INFO))
    if is_crowded(lag) and not any(cause.id == "cpu-contention" for cause in kept):
        share = queued_share(lag)
        message = f"Loading waits for a CPU {percent(share)} of the time that it could run."
        fix = "Ask for more CPUs, or stop whatever else is using them."
        findings.append(lag.subject.finding("cpu-contention", INFO, message, fix, queued_share=share))
    return findings


def _without_symptoms(lag: Lag, causes: list[Cause]) -> list[Cause]:
    """A pause or a wait for a CPU lengthens whichever line it strikes, which is then not to blame."""
    strong = {cause.id: cause for cause in causes if _is_strong(lag, cause)}
    if "per-sample-overhead" in strong:
        # Thousands of row objects in each batch also keep the collector busy.
        symptoms = ("no-workers", "too-few-workers", "gc-pauses")
        causes = [cause for cause in causes if cause.id not in symptoms or (cause.id == "gc-pauses" and cause.site)]
        strong = {cause.id: cause for cause in causes if cause.id in strong}
    if waste := strong.get("wasted-decode"):
        absorbed = waste.evidence["operations"]
        causes = [
            cause
            for cause in causes
            if cause.evidence.get("transform") not in absorbed and (cause.id, cause.site) != ("hot-line", waste.site)
        ]
    in_workers = [
        cause for cause in causes if not cause.is_setting and not cause.explains_ns and cause.stage != "sampler"
    ]
    explained_ns = lag.paced(sum(cause.explains_ns for cause in strong.values()))
    for cause in sorted(in_workers, key=lambda cause: -cause.cost_ns):
        taken_ns = min(cause.cost_ns, explained_ns)
        cause.cost_ns, explained_ns = cause.cost_ns - taken_ns, explained_ns - taken_ns
        if "cpu-contention" in strong:
            cause.ceiling_ns, cause.cost_ns = cause.cost_ns, cause.cost_ns * (1 - queued_share(lag))
    return causes


def _is_strong(lag: Lag, cause: Cause, least_cost: float = _LEAST_COST) -> bool:
    period_ns, saved_ns = lag.verdict.period_ns, ceiling_ns(lag, cause)
    # These are measured as time lost, and not as work that might be needed.
    is_pure_loss = cause.is_setting or cause.explains_ns
    is_large = cause.cost_ns >= least_cost * period_ns or (is_pure_loss and saved_ns >= lag.verdict.lost_ns / 2)
    return bool(is_large and saved_ns >= _LEAST_SAVED * period_ns)


def _worth_fixing(lag: Lag, causes: list[Cause]) -> list[Cause]:
    if any(_is_strong(lag, cause) for cause in causes):
        strong = [cause for cause in causes if _is_strong(lag, cause, _LEAST_SECOND_COST)]
        return sorted(strong, key=lambda cause: -cause.cost_ns * (SETTING_FIRST if cause.is_setting else 1))
    # Work that is spread thin still has a largest part.
    whole_ns = max(
        lag.paced(sum(lag.costs(lag.verdict.bottleneck).values())), lag.verdict.saved_ns[lag.verdict.bottleneck]
    )
    inside = [
        cause
        for cause in causes
        if (cause.stage or "startup") == lag.verdict.bottleneck and (cause.stage or cause.id == "worker-restarts")
    ]
    largest = max(inside, key=lambda cause: cause.cost_ns, default=None)
    if largest is None or largest.cost_ns < _LEAST_SHARE_OF_BOTTLENECK * whole_ns:
        return []
    return [largest] if ceiling_ns(lag, largest) >= _LEAST_SAVED * lag.verdict.period_ns else []


def _slow_stage(lag: Lag) -> Cause:
    stage = lag.verdict.bottleneck
    costs, time = lag.costs(stage), lag.report.stages[stage]
    site, ns = lag.hottest_line(costs)
    return Cause(
        "slow-stage",
        stage,
        lag.verdict.saved_ns[stage],
        f"{stage} takes {percent(time.share)} of the loader's time, and no waste or single cause was found in it.",
        _STAGE_FIXES.get(stage, "Add CPUs and workers, or see `loadprof lines --target all` for where the time goes."),
        site if ns > sum(costs.values()) / 2 else None,
        {"ms_per_sample": time.ms_per_sample, "share": time.share},
    )


def _finding(lag: Lag, cause: Cause, severity: str) -> Finding:
    saved_ns = gain_ns(lag, cause)
    finding = lag.subject.finding(cause.id, severity, cause.message, cause.fix, cause.site, **cause.evidence)
    return replace(
        finding,
        evidence={**finding.evidence, "stage": cause.stage, "cost_s": cause.cost_ns * lag.samples / 1e9},
        lost_s=saved_ns * lag.samples / 1e9,
        max_speedup=speedup_from(lag.verdict.period_ns, saved_ns),
    )


def _slow_rank(peers: list[Subject], found: dict[Subject, list[Finding]]) -> Iterator[Finding]:
    """The others wait for it in their step, so their loaders look fine. Its own first finding becomes the cause."""
    waits = {peer: peer.report.lost_share for peer in peers if peer.report and peer.report.lost_share is not None}
    lagging = [peer for peer in waits if found.get(peer) and found[peer][0].severity == WARNING]
    worst = max(lagging, key=waits.__getitem__, default=None)
    if worst is None:
        return
    others = sorted(share for peer, share in waits.items() if peer is not worst)
    if not others or others[(len(others) - 1) // 2] > waits[worst] / 2:
        return
    cause, usual = found.pop(worst)[0], others[(len(others) - 1) // 2]
    yield replace(
        cause,
        id="slow-rank",
        message=(
            f"Rank {cause.rank} waits for its data {percent(waits[worst])} of the time, against {percent(usual)} "
            f"on the others, which then wait for it. {cause.message}"
        ),
        evidence={
            **cause.evidence,
            "cause": cause.id,
            "wait_share_by_rank": {str(peer.settings.rank): share for peer, share in waits.items()},
        },
    )
