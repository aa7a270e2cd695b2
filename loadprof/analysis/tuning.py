"""What `tune`'s trials prove."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean, geometric_mean

from loadprof.analysis.intervals import mean_and_margin
from loadprof.analysis.resources import machine_of
from loadprof.analysis.results import MachineReport, RunInfo
from loadprof.analysis.run_info import notes_of, run_info
from loadprof.recording.reader import Recording
from loadprof.recording.tune_events import Passed, Tuned, TunedVariant, TuneTrial

CONFIRMING = "confirming"
_LEAST_GAIN, _LEAST_LOWER_BOUND = 1.05, 1.02


@dataclass(frozen=True)
class Likeness:
    label: str  # identical or equivalent.
    samples: int
    mean_difference: float
    largest_difference: float
    other_draws: bool


@dataclass(frozen=True)
class Measured:
    """One variant in one phase. Ratios are to the baseline's trials in the same rounds."""

    changes: list[str]
    phase: str
    rounds: int
    samples_per_s: float
    ratio: float | None
    ratio_low: float | None
    ratio_high: float | None
    is_proven: bool
    memory_bytes: int | None
    output: Likeness | None
    side_effects: list[str]
    code: str


@dataclass(frozen=True)
class TuneReport:
    run: RunInfo
    setup: Tuned | None
    # Each is the baseline, unless a gain was proven.
    baseline: Measured | None
    best_settings_only: Measured | None
    best_without_cache: Measured | None
    best: Measured | None
    trials: list[Measured]
    skipped: list[Passed]
    machine: MachineReport
    notes: list[str]


def summarise_tuning(recording: Recording) -> TuneReport:
    variants = {variant.number: variant for variant in recording.all(TunedVariant)}
    skipped = recording.all(Passed)
    failed = {entry.name for entry in skipped if entry.status == "failed"}
    groups: dict[tuple[str, int], list[TuneTrial]] = defaultdict(list)
    baselines: dict[int, float] = {}
    for trial in recording.all(TuneTrial):
        if trial.variant in variants and trial.samples_per_s > 0:
            groups[trial.phase, trial.variant].append(trial)
            if not trial.variant:
                baselines[trial.round] = trial.samples_per_s
    rows = {
        key: _measured(variants[key[1]], trials, baselines)
        for key, trials in groups.items()
        if " + ".join(variants[key[1]].changes) not in failed
    }
    baseline = rows.get((CONFIRMING, 0)) or rows.get(("screening", 0)) or rows.get(("recording", 0))

    def best(is_allowed: Callable[[TunedVariant], bool]) -> Measured | None:
        """More changes must gain enough to be worth having."""
        proven = [row for (_, number), row in rows.items() if row.is_proven and is_allowed(variants[number])]
        most = max((row.ratio or 0 for row in proven), default=0)
        close = [row for row in proven if (row.ratio or 0) * _LEAST_GAIN >= most]
        return min(close, key=lambda row: len(row.changes), default=baseline)

    return TuneReport(
        run=run_info(recording),
        setup=recording.first(Tuned),
        baseline=baseline,
        best_settings_only=best(lambda variant: variant.is_settings_only),
        best_without_cache=best(lambda variant: not variant.has_cache),
        best=best(lambda variant: True),
        trials=list(rows.values()),
        skipped=skipped,
        machine=machine_of(recording),
        notes=notes_of(recording),
    )


def _measured(variant: TunedVariant, trials: list[TuneTrial], baselines: dict[int, float]) -> Measured:
    logs = [math.log(trial.samples_per_s / baselines[trial.round]) for trial in trials if trial.round in baselines]
    mean, margin = mean_and_margin(logs) if logs and variant.number else (None, None)
    ratio = None if mean is None else math.exp(mean)
    spread = math.exp(min(margin, 50)) if margin is not None and trials[0].phase == CONFIRMING else None
    low, high = (ratio / spread, ratio * spread) if ratio and spread else (None, None)
    memory = [trial.memory_bytes for trial in trials if trial.memory_bytes]
    differences = variant.mean_difference, variant.largest_difference, variant.other_draws
    return Measured(
        changes=variant.changes,
        phase=trials[0].phase,
        rounds=len(trials),
        samples_per_s=geometric_mean([trial.samples_per_s for trial in trials]),
        ratio=ratio,
        ratio_low=low,
        ratio_high=high,
        is_proven=trials[0].phase == CONFIRMING and (ratio or 0) >= _LEAST_GAIN and (low or 0) >= _LEAST_LOWER_BOUND,
        memory_bytes=round(fmean(memory)) + variant.unfilled_bytes if memory else None,
        output=Likeness("identical" if variant.is_identical else "equivalent", variant.checked_samples, *differences)
        if variant.number
        else None,
        side_effects=variant.side_effects,
        code=variant.code,
    )
