"""Replace the DataLoader arguments that were given on loadprof's command line, and no others."""

from __future__ import annotations

from typing import Any

from loadprof.recording.events import WRAPPER_DATASET

_NEED_WORKERS = {
    "prefetch_factor": None,
    "persistent_workers": False,
    "multiprocessing_context": None,
    "timeout": 0,
}


def override(arguments: dict[str, Any], overrides: dict[str, Any]) -> None:
    if type(arguments.get("dataset")).__name__ == WRAPPER_DATASET:
        return  # Its batches are already made.
    changes = dict(overrides)
    # Such a loader's batches are made by its sampler or its dataset. The driver explains the refusal.
    if arguments.get("batch_sampler") is not None or arguments.get("batch_size", 1) is None:
        changes.pop("batch_size", None)
    arguments.update(changes)
    if not arguments.get("num_workers"):
        unusable = _NEED_WORKERS.keys() if "num_workers" in changes else _NEED_WORKERS.keys() & changes.keys()
        arguments.update({name: _NEED_WORKERS[name] for name in unusable})
