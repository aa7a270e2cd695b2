"""Causes in getting the data: waiting for storage, and decoding more than is used."""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np

from loadprof.analysis.storage import storage_of
from loadprof.diagnosis.costly_code import waits_for_storage
from loadprof.diagnosis.lag import Cause, Lag
from loadprof.units import count, size

# The ImageNet pipeline decodes about four times the values that it returns.
_WASTEFUL_RATIO = 10
_WASTEFUL_PICTURES = 1.9
_WASTEFUL_REPEATS = 8
_SHRINKS = re.compile("resize|crop|scale|maxsize", re.IGNORECASE)


def costly_input(lag: Lag) -> Iterator[Cause]:
    if waits_for_storage(lag):
        yield _slow_storage(lag)
    if waste := _wasted_decode(lag):
        yield waste


def _slow_storage(lag: Lag) -> Cause:
    costs = lag.costs("read")
    ns = sum(costs.values())
    source, limit, read_bytes, blocked_ns = storage_of(lag.measured)
    if limit == "bandwidth":
        detail = f"{size(read_bytes)} per sample from {source}, at {size(read_bytes / blocked_ns * 1e9)}/s each"
        fix = "Store smaller samples, or copy them to local storage with `loadprof stage`, which needs the disk space."
    else:
        detail = f"waiting for {source}, by latency more than bandwidth" if limit else "blocked, off the CPU"
        fix = (
            "Overlap the reads, with more workers than CPUs or threads in __getitems__, or copy the data to local "
            "storage with `loadprof stage`. Overlapping puts more load on the storage."
        )
    evidence = {"storage": source, "limit": limit, "bytes_per_sample": read_bytes or None}
    site = lag.hottest_line(costs)[0]
    message = f"Reading takes {lag.amount(ns)}: {detail}."
    return Cause("slow-storage", "read", lag.paced(ns), message, fix, site, {**lag.figures(ns), **evidence})


def _wasted_decode(lag: Lag) -> Cause | None:
    mean = lag.per_examined_sample
    decodes, values = mean(lambda batch: batch.decodes), mean(lambda batch: batch.decoded_values)
    returned = mean(lambda batch: batch.returned_values)
    if not returned:
        return None
    read_bytes = mean(lambda batch: sum(entry[2] for entry in batch.reads))
    planes = mean(lambda batch: batch.decoded_planes) / (mean(lambda batch: batch.returned_planes) or np.inf)
    repeats = decodes / (mean(lambda batch: batch.decoded_files) or np.inf)
    largest = max(lag.examined, key=lambda batch: batch.decoded_values)
    ratio, costs = values / returned, lag.costs("decode")
    times = f"{ratio:,.0f} times the values that it returns"
    if largest.chunks and ratio >= _WASTEFUL_RATIO / 2:
        message = f"HDF5 chunks of {largest.chunks} make each sample decode {times}."
        fix = "Rewrite the file with one sample to a chunk, which compresses a little less well."
    elif min(decodes, planes, ratio) >= _WASTEFUL_PICTURES:
        message = (
            f"Each sample decodes {round(decodes, 1):g} pictures, {round(planes, 1):g} for each one that it returns."
        )
        fix = "Decode only the columns or frames that the sample uses."
    elif repeats >= _WASTEFUL_REPEATS:
        message = f"Each batch decodes the same file {count(round(repeats), 'time')}."
        fix = "Decode it once and keep it, at the cost of memory in each worker, or split it into samples beforehand."
    elif ratio >= _WASTEFUL_RATIO:
        message = f"Each sample decodes {largest.largest_decode} data: {times}."
        fix = (
            "Store the data at the size that it is used at, or decode less of it: Image.draft for JPEG, "
            "mmap_mode for NumPy, start and frames for audio. Smaller pictures give slightly different pixels."
        )
        # Shrinking them again is part of the same waste.
        costs |= {place: ns for place, ns in lag.costs("augment").items() if _SHRINKS.search(place.operation or "")}
    elif not decodes and read_bytes >= 8 * _WASTEFUL_RATIO * returned and not waits_for_storage(lag):
        message = f"Each sample reads {size(read_bytes)} to return {count(round(returned), 'value')}."
        fix, costs = "Read only the sample's own bytes, from an index of offsets made once.", lag.costs("read")
    else:
        return None
    ns = sum(costs.values())
    own = {place: ns for place, ns in costs.items() if place.stage != "augment"}
    stages = {place.stage for place in costs}
    return Cause(
        "wasted-decode",
        stages.pop() if len(stages) == 1 else None,
        lag.paced(ns),
        f"{message} That takes {lag.amount(ns)}.",
        fix,
        lag.hottest_line(own)[0],
        {
            **lag.figures(ns),
            "decodes_per_sample": decodes,
            "decoded_values_per_sample": values,
            "returned_values_per_sample": returned,
            "read_bytes_per_sample": read_bytes or None,
            "largest": largest.largest_decode or None,
            "chunks": largest.chunks,
            "operations": sorted({place.operation for place in costs if place.operation}),
        },
    )
