"""Name the rare samples that take far longer than the rest."""

from __future__ import annotations

import io
import os
from operator import sub
from typing import Any

from loadprof.probe.board import BATCHES, COUNT, INDICES, STAMPS, Slot
from loadprof.probe.evidence.arrays import is_a, is_picture
from loadprof.probe.journal import guarded, journal
from loadprof.recording.evidence_events import SamplePath

SLOW_SAMPLE_NS = 20_000_000
_TIMES_THE_USUAL = 15
_MOST_PATHS = 50
_LONGEST_PATH = 4096


def goes_index_by_index(dataset: Any) -> bool:
    """Then the indices are only iterated, by torch, and the user's code never sees the list."""
    while type(dataset).__name__ == "Subset" and type(dataset).__module__.startswith("torch."):
        dataset = dataset.dataset
    return not hasattr(type(dataset), "__getitems__") and not hasattr(type(dataset), "__getattr__")


class SlowSamples:
    def __init__(self, loader: str, epoch: int) -> None:
        self._loader, self._epoch = loader, epoch

    @guarded("naming slow samples")
    def look(self, slot: Slot, started_ns: int, ended_ns: int, usual_ns: int, dataset: Any) -> None:
        stamps = slot.words[STAMPS : STAMPS + slot.words[COUNT]].tolist()
        times = list(map(sub, (*stamps[1:], ended_ns), stamps))
        if not stamps or max(times) < SLOW_SAMPLE_NS or min(stamps) < started_ns:
            return
        usual_ns = sorted(times)[len(times) // 2] if len(times) > 2 else usual_ns
        least_ns = max(SLOW_SAMPLE_NS, _TIMES_THE_USUAL * usual_ns)
        for position, wall_ns in enumerate(times):
            # An epoch's first sample pays for imports and lazily opened files.
            if wall_ns > least_ns and usual_ns and (position or slot.words[BATCHES]):
                index = max(-1, slot.words[INDICES + position])
                journal.table(self._loader, "slow samples").extend((self._epoch, 1, index, stamps[position], wall_ns))
                if journal.has_room_for(SamplePath, _MOST_PATHS) and (path := path_of(dataset, index)):
                    journal.add(SamplePath(self._loader, index, path))


def path_of(dataset: Any, index: int) -> str | None:
    """From a list that the dataset keeps, if its entry at that index names a file."""
    while is_a(dataset, "torch.utils.data", "Subset") and 0 <= index < len(dataset.indices):
        dataset, index = dataset.dataset, int(dataset.indices[index])
    attributes = list(getattr(dataset, "__dict__", {}).values())
    folders = ["", *(folder for folder in map(as_path, attributes) if folder)]
    for entries in attributes:
        if type(entries) in (list, tuple) and 0 <= index < len(entries):
            entry = entries[index]
            parts = entry.values() if type(entry) is dict else entry[:4] if type(entry) in (list, tuple) else [entry]
            paths = (os.path.join(folder, name) for name in map(as_path, parts) if name for folder in folders)
            if path := next(filter(os.path.isfile, paths), None):
                return path if len(entries) == len(dataset) else None
    return None


def file_of(value: Any) -> str | None:
    """For a path, an open file, or a picture that was read from one."""
    if is_picture(value):
        value = getattr(value, "filename", None) or getattr(value, "fp", None)
    if issubclass(type(value), io.IOBase) or type(value).__name__ == "SoundFile":
        value = getattr(value, "name", None)
    return as_path(value)


def as_path(value: Any) -> str | None:
    path = os.fspath(value) if issubclass(type(value), (str, os.PathLike)) else None
    return str(path) if isinstance(path, str) and len(path) < _LONGEST_PATH else None
