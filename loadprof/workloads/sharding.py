"""Share any sampler among the ranks of a distributed job."""

from __future__ import annotations

import contextlib
import os
import pickle
import random
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch


def rank_and_ranks() -> tuple[int, int]:
    """From torchrun's variables if there is no process group yet."""
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_rank(), torch.distributed.get_world_size()
    return int(os.environ.get("RANK") or 0), int(os.environ.get("WORLD_SIZE") or 1)


def random_state() -> tuple[Any, ...]:
    """Of the global generators, to tell whether anything has drawn from them."""
    return random.getstate(), pickle.dumps(np.random.get_state()), bytes(torch.get_rng_state().numpy())


@contextlib.contextmanager
def restoring_random_state(*holders: Any) -> Iterator[list[torch.Generator]]:
    """Of Python, NumPy, torch, and the `generator` of each holder. Gives the torch generators."""
    found = [torch.default_generator, *(getattr(holder, "generator", None) for holder in holders)]
    states = {generator: generator.get_state() for generator in found if isinstance(generator, torch.Generator)}
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        yield list(states)
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
        for generator, state in states.items():
            generator.set_state(state)


class Sharded:
    """Every rank draws the same order, and keeps its own part. Each epoch is drawn anew, even without `set_epoch`.

    With `even`, the few draws that do not divide are left out, so that all ranks take as many steps.
    """

    def __init__(self, sampler: Iterable[Any], rank: int, ranks: int, seed: int, even: bool) -> None:
        self.sampler, self.rank, self.ranks, self.seed, self.even = sampler, rank, ranks, seed, even
        self.epoch = 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return len(self._part(range(len(self.sampler))))  # type: ignore[arg-type]

    def __iter__(self) -> Iterator[Any]:
        seed = int(np.random.SeedSequence([self.seed, self.epoch]).generate_state(1)[0])
        if hasattr(self.sampler, "set_epoch"):
            self.sampler.set_epoch(self.epoch)
        self.epoch += 1
        with restoring_random_state(self.sampler) as generators:
            random.seed(seed)
            np.random.seed(seed)
            for generator in generators:
                generator.manual_seed(seed)
            order = list(self.sampler)
        yield from self._part(order)

    def _part(self, order: Any) -> Any:
        return order[self.rank : len(order) - self.even * (len(order) % self.ranks) : self.ranks]
