"""Which stage most delays the consumer: the one without which a sample would come soonest.

The largest sum is not the answer. Workers run side by side and ahead of the consumer, while the sampler and
unpickling run in the consumer's own thread, one batch at a time.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from loadprof.analysis.attribution import Costs
from loadprof.analysis.gaps import Gaps
from loadprof.analysis.results import KEEPS_UP
from loadprof.analysis.split import BLOCKED, CPU
from loadprof.analysis.throughput import Throughput
from loadprof.analysis.work import Work

# Below this, the best possible fix gains about as much as two runs differ.
LEAST_LOST_SHARE = 0.10

# Past this, a consumer that does next to nothing makes the ratio a matter of noise.
_LARGEST_SPEEDUP = 1000

ByStage = dict[str, float]


@dataclass(frozen=True)
class Verdict:
    """Times are in nanoseconds per sample."""

    bottleneck: str
    period_ns: float
    lost_ns: float
    saved_ns: ByStage  # If that stage took no time.

    @property
    def lost_share(self) -> float:
        return self.lost_ns / self.period_ns

    def losing_at_most(self, lost_ns: float) -> Verdict:
        lost_ns = min(lost_ns, self.lost_ns)
        saved_ns = {stage: min(ns, lost_ns) for stage, ns in self.saved_ns.items()}
        bottleneck = KEEPS_UP if lost_ns / self.period_ns < LEAST_LOST_SHARE else self.bottleneck
        return Verdict(bottleneck, self.period_ns, lost_ns, saved_ns)


def speedup_from(period_ns: float, saved_ns: float) -> float:
    return period_ns / max(period_ns - saved_ns, period_ns / _LARGEST_SPEEDUP)


def verdict_fields(verdict: Verdict | None) -> dict[str, Any]:
    """Those of a loader's report."""
    lags = verdict is not None and verdict.bottleneck != KEEPS_UP
    return {
        "lost_share": verdict and verdict.lost_share,
        "bottleneck": verdict and verdict.bottleneck,
        "max_speedup": verdict and speedup_from(verdict.period_ns, verdict.lost_ns),
        "max_speedup_from_bottleneck": (
            speedup_from(verdict.period_ns, verdict.saved_ns[verdict.bottleneck]) if verdict and lags else None
        ),
    }


def by_stage(costs: Costs) -> ByStage:
    totals: ByStage = defaultdict(float)
    for place, split in costs.items():
        totals[place.stage] += float(split.sum())
    return totals


def judge(workers: int, throughput: Throughput, gaps: Gaps | None, work: Work, inner: list[Verdict]) -> Verdict | None:
    """`gaps` is None where epochs were not the job's own. None if the loader lags and the cause was not seen."""
    latency = by_stage(work.all_costs())
    wait_ns = throughput.wait_ns_per_sample
    saved: ByStage = defaultdict(float)
    if workers:
        saved.update(_saved_with_workers(workers, throughput, work))
    else:
        own = {**latency, "sampler": work.steady_sampler_ns}
        own_ns = min(wait_ns, sum(own.values())) if inner else wait_ns
        _spread(saved, own_ns, own)
        for verdict in inner:
            for stage, ns in verdict.saved_ns.items():
                saved[stage] += (wait_ns - own_ns) / len(inner) * ns / verdict.lost_ns
    gap_ns = _add_gap(saved, gaps, latency)
    lost_ns = wait_ns + gap_ns
    period_ns = lost_ns + throughput.step_ns_per_sample
    if lost_ns / period_ns < LEAST_LOST_SHARE:
        return Verdict(KEEPS_UP, period_ns, lost_ns, saved)
    # Stages tie when removing either would let the loader keep up. The costlier is then the easier win.
    near_best = [stage for stage, ns in saved.items() if ns >= 0.98 * max(saved.values())]
    bottleneck = max(near_best, key=lambda stage: latency.get(stage, saved[stage]), default=None)
    # Without spans, decoding and transforms hide in these two.
    is_blind = not work.fetch or (not work.detailed_samples and bottleneck in ("dataset", "collate"))
    return None if bottleneck is None or is_blind else Verdict(bottleneck, period_ns, lost_ns, saved)


def _saved_with_workers(workers: int, throughput: Throughput, work: Work) -> ByStage:
    """The period is that of the slowest thread, plus a slack that comes from uneven batches."""
    step_ns = throughput.step_ns_per_sample
    period_ns = step_ns + throughput.wait_ns_per_sample
    sending_ns = 0.0 if work.sending is None else float(work.sending.sum())
    # Not the time that it was held up or queued: other stages' work is to blame for that.
    receiving_ns = 0.0 if work.receiving is None else float(work.receiving[CPU] + work.receiving[BLOCKED])

    in_workers = by_stage(work.fetch)
    in_workers["ipc"] += sending_ns
    background = [{stage: ns / workers for stage, ns in in_workers.items()}]
    consumer = {"sampler": work.steady_sampler_ns, "": step_ns}
    if work.pin is None:
        consumer["ipc"] = receiving_ns
    else:
        background.append({"ipc": receiving_ns, "pin": float(work.pin.sum())})
    threads = [consumer, *background]
    slowest_background = max(background, key=_total)
    modelled_ns = max(map(_total, threads))
    slack_ns = max(0.0, period_ns - modelled_ns)

    saved = {}
    for stage in {stage for thread in threads for stage in thread} - {""}:
        without_ns = max(_total(thread) - thread.get(stage, 0) for thread in threads)
        # Sums of timings can exceed the true period, when sending overlaps a fetch that blocks.
        saved_ns = (modelled_ns - without_ns) * period_ns / max(period_ns, modelled_ns)
        saved_ns += slack_ns * slowest_background.get(stage, 0) / (_total(slowest_background) or 1)
        saved[stage] = min(saved_ns, throughput.wait_ns_per_sample)
    return saved


def _add_gap(saved: ByStage, gaps: Gaps | None, latency: ByStage) -> float:
    """Returns the gap between epochs, per sample."""
    if gaps is None or not gaps.gap_ns:
        return 0.0
    startup_ns, sampler_ns, filling_ns = (ns / gaps.epoch_samples for ns in gaps.parts_ns())
    saved["startup"] += startup_ns
    saved["sampler"] += sampler_ns
    _spread(saved, filling_ns, latency)
    return gaps.gap_ns / gaps.epoch_samples


def _spread(saved: ByStage, total_ns: float, weights: Mapping[str, float]) -> None:
    for stage, weight in weights.items():
        saved[stage] += total_ns * weight / (_total(weights) or 1)


def _total(times: Mapping[str, float]) -> float:
    return sum(times.values())
