"""Run every rule on a recording, and put what they find in order."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from loadprof.analysis.results import Finding, Report
from loadprof.analysis.summary import Summary, summarise
from loadprof.diagnosis.failures import find_failures
from loadprof.diagnosis.growth import find_growth
from loadprof.diagnosis.job import Job
from loadprof.diagnosis.names import SEVERITIES, WARNING
from loadprof.diagnosis.speed import SETTING_FIRST, find_lags
from loadprof.diagnosis.wrong_data import find_wrong_data
from loadprof.recording.reader import Recording

_SETTINGS = ("no-workers", "too-few-workers", "cpu-contention", "worker-restarts", "shallow-prefetch")
# Where the first is found, the others are its effects.
_EFFECTS = {"leaked-workers": ("worker-restarts",), "uneven-ranks": ("hang", "worker-died")}


def diagnose(recording: Recording, summary: Summary | None = None) -> Report:
    summary = summary or summarise(recording)
    job = Job(recording, summary)
    findings = [*find_wrong_data(job), *find_failures(job), *find_growth(job), *find_lags(job)]
    found = {finding.id for finding in findings}
    effects = {effect for cause in found & _EFFECTS.keys() for effect in _EFFECTS[cause]}
    failed = {finding.id for finding in findings if finding.severity != WARNING}
    findings = [
        finding
        for finding in findings
        if finding.id not in effects
        and not ("gc-pauses" in found and finding.evidence.get("copied_on_read"))
        and not (finding.id == "shm-limit" and finding.severity == WARNING and finding.id in failed)
    ]
    return replace(summary.report, findings=_merged(sorted(findings, key=_order)))


def failures_in(recording: Recording) -> list[Finding]:
    """For the deep verbs, whose timings are too distorted to judge."""
    return _merged(find_failures(Job(recording, summarise(recording))))


def _order(finding: Finding) -> tuple[int, float]:
    """Two cures that would each end the wait save the same time. The larger cost then goes first."""
    cost_s = finding.evidence.get("cost_s", 0)
    weight = min(finding.lost_s or 0, cost_s) + cost_s / 10
    return SEVERITIES.index(finding.severity), -weight * (SETTING_FIRST if finding.id in _SETTINGS else 1)


def _merged(findings: list[Finding]) -> list[Finding]:
    """One cause on several ranks, or in several loaders, is one finding: the worst of them."""
    groups: dict[object, list[Finding]] = defaultdict(list)
    for finding in findings:
        sample = (finding.evidence.get("path"), finding.evidence.get("index")) if finding.id == "bad-sample" else None
        line = (finding.loader or "").partition(" #")[0]  # Loaders from one line differ by a number.
        groups[finding.id, finding.location or line, sample].append(finding)
    return [
        replace(group[0], evidence={**group[0].evidence, "ranks": ranks}) if len(ranks) > 1 else group[0]
        for group in groups.values()
        if (ranks := sorted({finding.rank for finding in group}))
    ]
