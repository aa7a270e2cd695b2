"""Causes in what crosses from a worker to the consumer."""

from __future__ import annotations

from collections.abc import Iterator

from loadprof.analysis.work import HELD_UP, RECEIVING
from loadprof.diagnosis.lag import Cause, Lag
from loadprof.recording.events import PIPE_ROUTE
from loadprof.units import count, duration, size

_MANY_STORAGES = 12
_LARGE_BYTES = 500_000
_FIELD_COLUMNS = ("field", "route", "dtype", "arrays", "bytes", "bytes_sent")


def costly_transfer(lag: Lag) -> Iterator[Cause]:
    ipc = lag.report.ipc
    if not ipc or ipc.bytes_per_batch is None or ipc.storages_per_batch is None:
        return
    costs = {
        place: float(split.sum()) for place, split in lag.measured.work.all_costs().items() if place.stage == "ipc"
    }
    receiving_ns = costs.pop(RECEIVING, 0)
    held_up_ns = costs.pop(HELD_UP, 0)
    # Being held up is this cause's doing only if the workers would otherwise be ahead.
    is_bottleneck = lag.verdict.bottleneck == "ipc"
    cost_ns = max(lag.paced(sum(costs.values())), receiving_ns + held_up_ns * is_bottleneck)
    fields = lag.examined[-1].fields if lag.examined else []
    times = f"{duration((ipc.worker_ms_per_batch or 0) / 1000)} to send and "
    times += f"{duration((ipc.consumer_ms_per_batch or 0) / 1000)} to receive"
    evidence = {**vars(ipc), "fields": [dict(zip(_FIELD_COLUMNS, field, strict=True)) for field in fields]}
    site = lag.returned_at("collate") or lag.returned_at("load")
    storages = round(ipc.storages_per_batch)
    if storages >= _MANY_STORAGES and (ipc.shared_bytes_per_batch or 0) / storages < 2 * _LARGE_BYTES:
        name, _, _, arrays, *_ = max(fields, key=lambda field: field[3], default=("", "", "", 0))
        most = f" ({arrays:,} in {name})" if arrays > 1 else ""
        yield Cause(
            "many-tensors",
            "ipc",
            cost_ns,
            f"Each batch crosses as {count(storages, 'shared-memory object')}{most}, which take {times}.",
            "In the collate function, concatenate or pad them into a few tensors, with their lengths. "
            "The loop then has to split them again.",
            site,
            evidence,
        )
    elif ipc.bytes_per_batch >= _LARGE_BYTES:
        name, route, dtype, _, own, sent = max(fields, key=lambda field: field[5], default=("", "", "", 0, 0, 0))
        detail = f"; {name} is {size(sent)} of {dtype}, by {route}" if sent else ""
        if sent > 2 * own:
            detail = f"; {name} is a view of {size(own)} that takes its whole storage of {size(sent)} along"
            fix = "Call .clone() on it before returning it, which costs one small copy."
        elif route == PIPE_ROUTE or (ipc.pipe_bytes_per_batch or 0) > ipc.bytes_per_batch / 2:
            fix = (
                "Return torch tensors, which go by shared memory and not through the pipe. They take room in /dev/shm."
            )
        else:
            fix = (
                "Send the smallest type and size that holds the data, such as uint8 for pictures, and convert and "
                "normalise after the copy to the GPU. That moves those steps into the loop."
            )
        message = f"Each batch of {size(ipc.bytes_per_batch)} takes {times}{detail}."
        if (ipc.pipe_bytes_per_batch or 0) < _LARGE_BYTES:  # Shared memory takes as long to receive at any size.
            freeing_ns = 0 if lag.job.report.run.has_consumer else lag.measured.throughput.step_ns_per_sample
            cost_ns = max(lag.paced(sum(costs.values())), freeing_ns)
        yield Cause("large-transfer", "ipc", cost_ns, message, fix, site, evidence)
