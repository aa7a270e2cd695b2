"""How far a loader's times and counts can be trusted, going by how they vary from batch to batch."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from loadprof.analysis.attribution import Place, blocked_as_read, sum_spans
from loadprof.analysis.intervals import mean_and_margin
from loadprof.analysis.loader_data import Table
from loadprof.analysis.measuring import Measured
from loadprof.analysis.work import RECEIVING, ROOTS, SENDING
from loadprof.recording import events
from loadprof.recording.events import SHARED_ROUTE

_TIMED_APART = {"sampler": Place("sampler"), "pickle": SENDING, "receive": RECEIVING, "pin": Place("pin")}


class Estimate(NamedTuple):
    value: float | None
    margin: float | None  # Half the 95% interval, as a share of the value.


def estimate(values: Sequence[float]) -> Estimate:
    if not len(values):
        return Estimate(None, None)
    mean, margin = mean_and_margin(values)
    return Estimate(mean, None if margin is None else margin / (mean or 1))


def time_margins(measured: Measured) -> dict[str, float | None]:
    """By stage and by operation."""
    parts: dict[str, list[Estimate]] = defaultdict(list)
    for table, root in ROOTS.items():
        details = [
            one
            for one in measured.data.details
            if one.table == table and one.stratum != events.FIRST and one.samples > 0
        ]
        each: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(len(details)))  # noqa: B023
        for number, detail in enumerate(details):
            for place, split in blocked_as_read(sum_spans([detail], root)[0]).items():
                for name in filter(None, {place.stage, place.operation}):
                    each[name][number] += split.sum() / detail.samples
        for name, values in each.items():
            parts[name].append(estimate(values.tolist()))
    for table, place in _TIMED_APART.items():
        rows = measured.data.tables[table]
        rows = rows.where((rows["stratum"] != events.FIRST) & (rows["samples"] > 0))
        scale = float(measured.timeline.samples.mean()) if table == "sampler" else 1
        for name in filter(None, {place.stage, place.operation}) if len(rows) else ():
            parts[name].append(estimate((rows["wall_ns"] / rows["samples"] / scale).tolist()))
    return {name: _of_sum(estimates) for name, estimates in parts.items()}


def _of_sum(estimates: list[Estimate]) -> float | None:
    whole = sum(part.value or 0 for part in estimates)
    if not whole or any(part.margin is None for part in estimates):
        return None
    return math.hypot(*((part.value or 0) * (part.margin or 0) for part in estimates)) / whole


def counts_of(measured: Measured) -> dict[str, Estimate]:
    """Per sample. They follow from the code and the data, and not from the machine."""
    batches, payloads = measured.data.examined, _full(measured.data.tables["payloads"])
    sent = [sum(field[5] for field in batch.fields) / batch.samples for batch in batches]
    storages = [
        sum(field[3] for field in batch.fields if field[1] == SHARED_ROUTE) / batch.samples for batch in batches
    ]
    if len(payloads):
        sent = ((payloads["pipe_bytes"] + payloads["shared_bytes"]) / payloads["samples"]).tolist()
        storages = (payloads["storages"] / payloads["samples"]).tolist()
    values = {
        "bytes": sent,
        "storages": storages,
        "decodes": [batch.decodes / batch.samples for batch in batches],
        "decoded-values": [batch.decoded_values / batch.samples for batch in batches],
        "read-bytes": [sum(entry[2] for entry in batch.reads) / batch.samples for batch in batches],
    }
    return {name: estimate(each) for name, each in values.items()}


def _full(payloads: Table) -> Table:
    """An epoch's short last batch has as many storages as a full one."""
    counted = payloads.where(payloads["samples"] > 0)
    return counted.where(counted["samples"] >= np.median(counted["samples"])) if len(counted) else counted
