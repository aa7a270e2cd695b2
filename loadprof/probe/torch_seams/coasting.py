"""Between the timed batches of a fast loader without workers, go round every wrapper but `next`.

Each costs about 1% of a batch of in-memory tensors.
"""

from __future__ import annotations

import copy
import sys
from collections.abc import Sized
from types import MethodType
from typing import Any

from loadprof.probe import patches
from loadprof.probe.consuming import Pass
from loadprof.probe.fetching import FetchMeter
from loadprof.probe.torch_seams.fetchers import is_iterable

SHORTEST_COAST = 20


def full_batches(iterator: Any) -> int | None:
    """How many of this epoch's batches are full, if that can be known without running the user's code."""
    batches = iterator._index_sampler
    if type(batches) is not sys.modules["torch.utils.data"].BatchSampler or is_iterable(iterator._dataset_kind):
        return None
    sampler = batches.sampler
    if type(sampler).__module__.startswith(("torch.utils.data", "builtins")) and isinstance(sampler, Sized):
        return len(sampler) // int(batches.batch_size)
    return sys.maxsize if batches.drop_last else None


def begin(iterator: Any, current: Pass, meter: FetchMeter) -> None:
    fetcher = iterator._dataset_fetcher
    # Sizes are not looked at, so only full batches will do. Another tool's wrapper must not be gone round.
    is_plain = type(iterator).__module__ == "torch.utils.data.dataloader" and patches.is_ours(type(fetcher), "fetch")
    length = min(meter.pacer.skip, (full_batches(iterator) or 0) - iterator._num_yielded) if is_plain else 0
    if length < SHORTEST_COAST:
        current.may_coast = False
        return
    bare = copy.copy(fetcher)
    bare.collate_fn = meter.collate_function
    iterator._next_index = iterator._sampler_iter.__next__
    fetcher.fetch = MethodType(type(fetcher).fetch.__wrapped__, bare)
    current.coast = current.coast_length = length
    current.coasting_samples, current.coasting_slow_ns = meter.samples, meter.slow_ns


def end(iterator: Any, current: Pass) -> FetchMeter:
    """After a call of `next` that `current.coast` does not count yet."""
    del iterator._next_index, iterator._dataset_fetcher.fetch
    meter: FetchMeter = iterator._dataset_fetcher._loadprof
    coasted = current.coast_length - current.coast
    current.loader.batches += coasted
    meter.pacer.skip -= coasted + 1
    current.coast = 0
    return meter
