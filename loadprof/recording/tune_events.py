"""The events of `tune`."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuned:
    """The loader as it was found."""

    loader: str
    consumer: str | None
    counts_gaps: bool
    bottleneck: str | None
    wait_share: float
    keeps_up: bool


@dataclass(frozen=True)
class TunedVariant:
    """Some changes that have passed their check. Number 0 is the baseline."""

    number: int
    changes: list[str]
    code: str
    side_effects: list[str]
    is_settings_only: bool
    has_cache: bool
    is_identical: bool
    checked_samples: int
    mean_difference: float
    largest_difference: float
    other_draws: bool
    unfilled_bytes: int  # What its cache would take beyond what it held in the trials.


@dataclass(frozen=True)
class TuneTrial:
    variant: int
    phase: str  # screening, combining or confirming.
    round: int  # Trials of one round ran one after another.
    samples_per_s: float
    memory_bytes: int | None


@dataclass(frozen=True)
class Passed:
    """A fix that was left out, or that failed in a trial."""

    name: str
    status: str
    reason: str


TUNE_TYPES = (Tuned, TunedVariant, TuneTrial, Passed)
