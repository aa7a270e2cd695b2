"""What a change does to a pipeline."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from loadprof.analysis.attribution import Place
from loadprof.analysis.prediction.fitting import FREEING
from loadprof.analysis.prediction.pipeline import MACHINERY, STEP, Cost, Lane, Pipeline
from loadprof.analysis.work import RECEIVING, SENDING

FIRST_BATCH = "first batch"  # Beside the stages: the wait for an epoch's first batch, once its worker has started.
# For a recording without workers, which shows no IPC. Measured on the machine in docs/benchmarks.md.
_SHARING_NS_PER_BYTE, _FREEING_NS_PER_BYTE, _PIPE_NS_PER_BYTE = 0.85, 0.12, 1.0
_SENDING_NS_PER_STORAGE, _RECEIVING_NS_PER_STORAGE = 300_000, 200_000
_MESSAGE_NS, _NEW_STORAGE_NS = 450_000, 150_000
_PRIVATE_COPY_SHARE = 0.5  # A stack into the process's own memory, against one into shared memory.
_IPC_LANES = (Lane.SEND, Lane.RECEIVE, Lane.HELD_UP)
_COPYING = Place("ipc", "copy to shared memory")


@dataclass(frozen=True)
class Change:
    workers: int | None = None
    cpus: float | None = None
    prefetch: int | None = None
    step_ms: float | None = None
    # The share of its time that a stage or an operation keeps.
    kept: Mapping[str, float] = field(default_factory=dict)
    stalls_kept: float = 1

    def kept_of(self, place: Place) -> float:
        share = 1.0
        for name in {place.stage, place.operation, place.within} & self.kept.keys():
            share *= self.kept[str(name)]
        return share


class Payload(NamedTuple):
    """What a batch would send between processes."""

    shared_bytes: float
    pipe_bytes: float
    storages: float


def changed(pipeline: Pipeline, change: Change, payload: Payload, ipc_factor: float = 1) -> Pipeline:
    """`ipc_factor` scales whatever has to be assumed about IPC."""
    workers = pipeline.workers if change.workers is None else change.workers
    result = replace(
        pipeline, workers=workers, cpus=change.cpus or pipeline.cpus, prefetch=change.prefetch or pipeline.prefetch
    )
    if workers and not pipeline.workers:
        result = replace(result, costs=(*result.costs, *_assumed_ipc(pipeline, payload, ipc_factor)))
    elif pipeline.workers and not workers:
        result = result.scaled(lambda cost: _without_workers(cost, ipc_factor))
    before_ns = pipeline.total(Lane.FETCH, Lane.STALL)[0]
    result = result.scaled(
        lambda cost: change.kept_of(cost.place) * (change.stalls_kept if cost.lane is Lane.STALL else 1)
    )
    # A worker holds the receiver up for as long as it keeps the GIL.
    busier = min(1.0, result.total(Lane.FETCH, Lane.STALL)[0] / (before_ns or 1))
    result = result.scaled(lambda cost: busier if cost.lane is Lane.HELD_UP else 1)
    return result if change.step_ms is None else _with_step(result, change.step_ms * 1e6)


def _assumed_ipc(pipeline: Pipeline, payload: Payload, factor: float) -> list[Cost]:
    stacking_ns = sum(cost.cpu_ns for cost in pipeline.costs if cost.place.stage == "collate")
    sharing_ns = (payload.shared_bytes * _SHARING_NS_PER_BYTE + payload.storages * _NEW_STORAGE_NS) * factor
    message_ns = _MESSAGE_NS + payload.pipe_bytes * _PIPE_NS_PER_BYTE
    handing_ns = payload.storages * _SENDING_NS_PER_STORAGE * factor
    receiving_ns = (message_ns + payload.storages * _RECEIVING_NS_PER_STORAGE) * factor
    return [
        Cost(Lane.FETCH, _COPYING, sharing_ns - min(stacking_ns, sharing_ns * _PRIVATE_COPY_SHARE)),
        Cost(Lane.SEND, SENDING, message_ns * factor, handing_ns),
        Cost(Lane.RECEIVE, SENDING, handing_ns),
        Cost(Lane.RECEIVE, RECEIVING, receiving_ns),
        Cost(Lane.NEXT, FREEING, (_MESSAGE_NS / 2 + payload.shared_bytes * _FREEING_NS_PER_BYTE) * factor),
    ]


def _without_workers(cost: Cost, factor: float) -> float:
    if cost.lane in _IPC_LANES or cost.place in (FREEING, MACHINERY):
        return 0
    return _PRIVATE_COPY_SHARE * factor if cost.place.stage == "ipc" else 1


def _with_step(pipeline: Pipeline, step_ns: float) -> Pipeline:
    """It needs the same share of a CPU as before, but no more CPU time."""
    cpu_ns, blocked_ns = pipeline.total(Lane.STEP)
    cpu_ns *= min(1.0, step_ns / (cpu_ns + blocked_ns or 1))
    others = (cost for cost in pipeline.costs if cost.lane is not Lane.STEP)
    return replace(pipeline, costs=(*others, Cost(Lane.STEP, STEP, cpu_ns, step_ns - cpu_ns)))
