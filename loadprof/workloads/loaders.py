"""Turn whatever a SOURCE gives into DataLoaders. The probe applies the command line's settings to them."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import torch
from torch.utils.data import (
    BatchSampler,
    DataLoader,
    Dataset,
    DistributedSampler,
    IterableDataset,
    RandomSampler,
    SequentialSampler,
)
from torch.utils.data.dataloader import _BaseDataLoaderIter

from loadprof.errors import BadUsage, LoadprofError
from loadprof.observe.limits import default_workers
from loadprof.probe.overrides import override
from loadprof.workloads.importing import holds_data
from loadprof.workloads.plan import DEFAULT_BATCH_SIZE
from loadprof.workloads.sharding import Sharded, rank_and_ranks


class ReadyBatches(IterableDataset[Any]):
    """Any iterable of batches, as a dataset that the probe can look into."""

    def __init__(self, batches: Iterable[Any]) -> None:
        self.batches = batches

    def __iter__(self) -> Iterator[Any]:
        return iter(self.batches)


def loaders_of(target: Any, label: str) -> list[DataLoader[Any]]:
    members = list(target.values()) if isinstance(target, Mapping) else target
    if isinstance(members, (list, tuple)):  # As in `return train_loader, val_loader, class_names`.
        for kind in (DataLoader, Dataset):
            if found := [_loader_of(member) for member in members if isinstance(member, kind)]:
                return found
    if not holds_data(target) or isinstance(target, Mapping):
        raise LoadprofError(
            f"{label} gave {'None' if target is None else f'a {type(target).__name__}'}. "
            "It must be a DataLoader, a Dataset or an iterable of batches, or a function that returns one."
        )
    return [_loader_of(target)]


def _loader_of(target: Any) -> DataLoader[Any]:
    if isinstance(target, DataLoader):
        return target
    kind = type(target)
    if isinstance(target, _BaseDataLoaderIter) and not getattr(target, "_loadprof", None):
        raise LoadprofError("that iterator's workers started before loadprof did. Give the DataLoader itself.")
    is_map = hasattr(kind, "__getitem__") and hasattr(kind, "__len__") and not isinstance(target, (list, tuple))
    if isinstance(target, IterableDataset) or is_map:
        return new_loader(target, {}, is_training=True)
    if isinstance(target, Dataset):
        raise LoadprofError(f"{kind.__name__} has no __len__. Add one, or return a DataLoader with a sampler.")
    return DataLoader(ReadyBatches(target), batch_size=None, collate_fn=_unchanged)


def new_loader(
    dataset: Any, settings: dict[str, Any], is_training: bool, seed: int | None = None, sampler: Any = None
) -> DataLoader[Any]:
    """`settings` are DataLoader's arguments. In a distributed job, each rank gets its own part."""
    arguments: dict[str, Any] = {"batch_size": DEFAULT_BATCH_SIZE, "num_workers": default_workers()}
    override(arguments, settings)
    rank, ranks = rank_and_ranks()
    if seed is not None:  # Ranks draw the same order, but must not draw the same augmentations.
        arguments.setdefault("generator", torch.Generator().manual_seed(seed + rank))
    if isinstance(dataset, IterableDataset):
        return DataLoader(dataset, **arguments)
    if sampler is None:
        shuffles = is_training and len(dataset) > 0
        # Its own generator, so that the order does not depend on how workers are seeded.
        generator = None if seed is None else torch.Generator().manual_seed(seed)
        sampler = RandomSampler(dataset, generator=generator) if shuffles else SequentialSampler(dataset)
    if isinstance(sampler, DistributedSampler):  # It takes its own part, and needs only to be told the epoch.
        rank, ranks = 0, 1
    if ranks > 1 or isinstance(sampler, DistributedSampler):
        sampler = Sharded(sampler, rank, ranks, seed or 0, even=is_training)
    return DataLoader(dataset, sampler=sampler, **arguments)


def reconfigured(loader: DataLoader[Any], settings: dict[str, Any]) -> DataLoader[Any]:
    """A copy with other settings, of whatever class it is."""
    result = copy.copy(loader)
    changes: dict[str, Any] = {"_iterator": None, **settings}
    workers = changes.get("num_workers", loader.num_workers)
    changes["prefetch_factor"] = (changes.get("prefetch_factor") or loader.prefetch_factor or 2) if workers else None
    changes["persistent_workers"] = changes.get("persistent_workers", loader.persistent_workers) and workers > 0
    changes["timeout"] = changes.get("timeout", loader.timeout) if workers else 0
    batches = loader.batch_sampler
    if changes.get("batch_size", loader.batch_size) != loader.batch_size:
        if type(batches) is not BatchSampler or loader.batch_size is None:
            raise BadUsage(
                "its batches are made by its own sampler or dataset, so the batch size must be changed there."
            )
        changes["batch_sampler"] = BatchSampler(batches.sampler, changes["batch_size"], batches.drop_last)
    if workers and isinstance(loader.dataset, ReadyBatches):
        raise BadUsage(
            "it is a plain iterable of batches, which each worker would repeat. Give a Dataset or a DataLoader."
        )
    context = changes.pop("multiprocessing_context", loader.multiprocessing_context)
    vars(result).update(changes)  # DataLoader refuses some of these once it is built.
    result.multiprocessing_context = context if workers else None
    return result


def _unchanged(batch: Any) -> Any:
    return batch
