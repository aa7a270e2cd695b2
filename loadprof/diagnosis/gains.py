"""What curing a cause would save, by the model that `whatif` uses."""

from __future__ import annotations

import math

from loadprof.analysis.prediction.changes import FIRST_BATCH, Change
from loadprof.diagnosis.lag import Cause, Lag

_IN_WORKERS = ("read", "decode", "augment", "dataset", "collate", "ipc")


def ceiling_ns(lag: Lag, cause: Cause) -> float:
    """Quick enough for every suspect, but blind to what becomes the limit next."""
    lost_ns = lag.verdict.lost_ns
    return min(max(cause.cost_ns, cause.ceiling_ns), lost_ns, lag.verdict.saved_ns.get(cause.stage or "", lost_ns))


def gain_ns(lag: Lag, cause: Cause) -> float:
    model = lag.measured.model
    if model is None or not lag.measured.gains_by_model:
        return ceiling_ns(lag, cause)
    return min(model.saved_ns(_cure(lag, cause)), lag.verdict.lost_ns)


def _cure(lag: Lag, cause: Cause) -> Change:
    match cause.id:
        case "no-workers" | "too-few-workers":
            return Change(workers=cause.evidence["suggested_workers"], cpus=cause.evidence["cpus"])
        case "shallow-prefetch":
            return Change(prefetch=cause.evidence["suggested_prefetch"])
        case "cpu-contention":
            return Change(cpus=math.inf)
        case "many-tensors" | "large-transfer" | "slow-stage":
            return Change(kept={str(cause.stage): 0})
        case "slow-samples" | "gc-pauses" if lag.measured.work.stalled and cause.cost_ns <= _stalled_ns(lag):
            return Change(stalls_kept=0)
        case "worker-restarts":
            return Change(kept={"startup": 0, FIRST_BATCH: 0 if cause.explains_ns else 1})
    if cause.stage == "sampler":
        return Change(kept={"sampler": 1 - cause.evidence["share"]})
    stages = [cause.stage] if cause.stage else _IN_WORKERS
    share = max(cause.cost_ns, cause.ceiling_ns) / (lag.paced(sum(lag.costs(*stages).values())) or 1)
    return Change(kept=dict.fromkeys(stages, max(0.0, 1 - share)))


def _stalled_ns(lag: Lag) -> float:
    return sum(float(split.sum()) for split in lag.measured.work.stalled.values())
