"""Apply a per-sample tensor transform to a whole batch, without sharing its random choices among the samples."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import torch

from loadprof.workloads.sharding import random_state, restoring_random_state

Operation = Callable[[torch.Tensor], torch.Tensor]

_FLIPS = {"RandomHorizontalFlip": -1, "RandomVerticalFlip": -2}
_FACTOR = 1.01
TOLERANCE = 1e-4


class Batched(NamedTuple):
    apply: Operation
    is_looped: bool  # It runs sample by sample, on the device.


def multiply(image: torch.Tensor) -> torch.Tensor:
    return image * _FACTOR


def multiply_in_place(image: torch.Tensor) -> torch.Tensor:
    """After the first, so that neither side is timed on its allocator."""
    return image.mul_(_FACTOR)


def one_by_one(operation: Operation, batch: torch.Tensor) -> torch.Tensor:
    return torch.stack([operation(sample) for sample in batch])


def batched_form(operation: Operation, batch: torch.Tensor) -> Batched:
    """torchvision's random transforms would make one choice for the whole batch."""
    name = type(operation).__name__
    if name in _FLIPS and type(operation).__module__.startswith("torchvision."):
        return Batched(lambda images: _flip_some(images, operation.p, _FLIPS[name]), is_looped=False)  # type: ignore[attr-defined]
    if not _draws(operation, batch[0]):
        try:
            if difference(operation(batch.clone()), one_by_one(operation, batch.clone())) <= TOLERANCE:
                return Batched(operation, is_looped=False)
        except Exception:  # It was written for one sample, and may fail on a batch in any way.
            pass
    return Batched(lambda images: one_by_one(operation, images), is_looped=True)


def _flip_some(images: torch.Tensor, chance: float, dimension: int) -> torch.Tensor:
    chosen = (torch.rand(len(images)) < chance).to(images.device).view(-1, *[1] * (images.ndim - 1))
    return torch.where(chosen, images.flip(dimension), images)


def _draws(operation: Operation, sample: torch.Tensor) -> bool:
    before = random_state()
    operation(sample.clone())
    return random_state() != before


def from_same_draws(*sides: Callable[[], torch.Tensor]) -> list[torch.Tensor]:
    results = []
    for side in sides:
        with restoring_random_state():
            results.append(side())
    return results


def difference(first: torch.Tensor, second: torch.Tensor) -> float:
    """The largest, as a share of the largest value."""
    if first.shape != second.shape:
        return float("inf")
    first, second = (tensor.cpu().double().nan_to_num() for tensor in (first, second))
    return float((first - second).abs().max() / second.abs().max().clamp(min=1e-12))
