"""Checksums of a stream's first samples, to see whether two workers or ranks deliver the same ones."""

from __future__ import annotations

import zlib
from collections import defaultdict
from itertools import islice
from typing import Any

from loadprof.probe.evidence import arrays
from loadprof.probe.journal import guarded, journal
from loadprof.recording.evidence_events import Fingerprints

SAMPLES = 256  # Enough to meet again in streams of some thousands that each worker shuffles its own way.
WHOLE = "sample"
_MOST_FIELDS = 8
_MOST_VALUES = 512
_LEAST_BYTES = 16  # A label, or a position in a shard, is equal in different samples.


@guarded("comparing samples")
def record_fingerprints(loader: str, worker: int | None, samples: list[Any]) -> None:
    """Each large field has its own too, since augmentation may change the others."""
    fields: dict[str, list[int]] = defaultdict(list)
    for sample in samples:
        found = list(islice(arrays.leaves(sample), _MOST_FIELDS + 1))
        contents = {path: _content(leaf) for path, leaf in found[:_MOST_FIELDS]}
        known = {path: content for path, content in contents.items() if content is not None}
        if len(known) == len(found):
            fields[WHOLE].append(zlib.crc32(b"|".join(known.values())))
        for path, content in known.items():
            if path and len(content) >= _LEAST_BYTES:
                fields[WHOLE + path].append(zlib.crc32(content))
    journal.add(Fingerprints(loader, worker, list(islice(fields.items(), _MOST_FIELDS + 1))))


def _content(value: Any) -> bytes | None:
    if arrays.is_tensor(value) and value.device.type == "cpu" and not value.is_quantized:
        return _tensor_bytes(value.detach().reshape(-1))
    if arrays.is_ndarray(value) and not value.dtype.hasobject:
        return bytes(value.flat[:: _step(value.size)].tobytes())
    if type(value) in (list, tuple) or type(value) is bytes:
        return repr(value[:: _step(len(value))]).encode()
    if value is None or type(value) in (str, int, float, bool) or arrays.is_a(value, "numpy", "generic"):
        return str(value).encode(errors="replace")
    return None


def _tensor_bytes(flat: Any) -> bytes | None:
    try:
        return bytes(flat[:: _step(len(flat))].numpy().tobytes())
    except (TypeError, RuntimeError):  # A type that NumPy lacks, or no NumPy.
        return None


def _step(values: int) -> int:
    """Odd, so that it does not keep to one column."""
    return values // _MOST_VALUES | 1
