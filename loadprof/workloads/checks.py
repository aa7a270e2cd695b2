"""What the driver checks about a torch loader, before its first batch and on it."""

from __future__ import annotations

import warnings
from typing import Any

import torch
from torch.utils.data import DataLoader

from loadprof.diagnosis.failures import SHARED_MEMORY_FIX
from loadprof.errors import BadUsage, LoadprofError
from loadprof.observe.limits import shared_memory
from loadprof.probe.journal import journal
from loadprof.recording import events
from loadprof.units import size
from loadprof.workloads.training import tensors_in


def check_batch_size(loader: DataLoader[Any], wanted: int | None, label: str) -> None:
    if wanted and loader.batch_size != wanted and type(loader.dataset).__name__ != events.WRAPPER_DATASET:
        raise BadUsage(
            f"-b cannot apply: {label} makes its batches in its own sampler or dataset. Change the size there."
        )


def check_shared_memory(loader: DataLoader[Any], sample_bytes: int) -> None:
    shm = shared_memory()
    # At the least, each worker fills one batch while the consumer holds another.
    needed = (loader.num_workers + 1) * (loader.batch_size or 1) * sample_bytes
    if shm and loader.num_workers and needed > shm.free:
        raise LoadprofError(
            f"{loader.num_workers} workers with batches of {loader.batch_size} need at least {size(needed)} "
            f"of shared memory, and /dev/shm has {size(shm.free)} free. {SHARED_MEMORY_FIX}"
        )


def can_pin() -> bool:
    return bool(getattr(torch, "accelerator", torch.cuda).is_available())


def leave_pinning_to_us() -> None:
    """torch's warning would say the same as `note_pinning`, in the middle of the progress line."""
    warnings.filterwarnings("ignore", message=".*pin_memory.*no accelerator")


def note_pinning(batch: Any) -> None:
    if not can_pin():
        text = (
            "pin_memory is on, but there is no accelerator here, so torch pinned nothing and pinning is not measured."
        )
    elif (tensors := list(tensors_in(batch))) and all(tensor.is_pinned() for tensor in tensors):
        text = "Checked: batches arrive in pinned memory."
    else:
        text = (
            f"pin_memory is on, but a {type(batch).__name__} batch did not arrive pinned. "
            "torch pins tensors in lists, tuples and dicts; another class needs a pin_memory() method."
        )
    journal.add(events.Notice(text))
