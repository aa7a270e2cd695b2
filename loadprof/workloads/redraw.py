"""Let a loader go on past the end of its dataset, without restarting its workers."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any

from torch.utils.data import BatchSampler, DataLoader, IterableDataset

_MOST_DRAWN_AHEAD = 200_000  # By the queue back end, which draws all its indices before it starts.


class Endless:
    """A sampler's indices, pass after pass."""

    def __init__(self, sampler: Iterable[Any], between_passes: Callable[[], None], most: int | None) -> None:
        self._sampler, self._between_passes, self._most = sampler, between_passes, most

    def __iter__(self) -> Iterator[Any]:
        return islice(chain.from_iterable(self._passes()), self._most)

    def __len__(self) -> int:
        return len(self._sampler)  # type: ignore[arg-type]

    def _passes(self) -> Iterator[Iterable[Any]]:
        while first := list(islice(indices := iter(self._sampler), 1)):
            yield first
            yield indices
            self._between_passes()


def make_endless(loader: DataLoader[Any], between_passes: Callable[[], None]) -> None:
    """A loader over an iterable dataset still ends, but keeps its workers for the next `iter()`."""
    batches: Any = loader.batch_sampler
    replacement: Any
    most = _MOST_DRAWN_AHEAD if getattr(loader, "backend", None) == "queue" else None
    if isinstance(loader.dataset, IterableDataset):
        name, replacement = "persistent_workers", loader.num_workers > 0
    elif batches is None:
        name, replacement = "sampler", Endless(loader.sampler, between_passes, most)
    elif type(batches) is BatchSampler:
        # Across passes, so that no short batch falls to the same worker each time.
        endless = Endless(batches.sampler, between_passes, most)
        name, replacement = "batch_sampler", BatchSampler(endless, batches.batch_size, drop_last=True)
    else:
        name, replacement = "batch_sampler", Endless(batches, between_passes, most and most // 64)
    object.__setattr__(loader, name, replacement)  # DataLoader refuses these once it is built.
