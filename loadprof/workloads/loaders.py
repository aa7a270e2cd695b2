"""Turn whatever a SOURCE gives into DataLoaders. The probe applies the command line's settings to them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from torch.utils.data import DataLoader, Dataset, IterableDataset
from torch.utils.data.dataloader import _BaseDataLoaderIter

from loadprof.errors import LoadprofError
from loadprof.observe.limits import whole_cpus
from loadprof.workloads.importing import holds_data

DEFAULT_BATCH_SIZE = 64
MOST_DEFAULT_WORKERS = 4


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
        shuffle = not isinstance(target, IterableDataset) and len(target) > 0
        return DataLoader(target, DEFAULT_BATCH_SIZE, shuffle, num_workers=min(MOST_DEFAULT_WORKERS, whole_cpus()))
    if isinstance(target, Dataset):
        raise LoadprofError(f"{kind.__name__} has no __len__. Add one, or return a DataLoader with a sampler.")
    return DataLoader(ReadyBatches(target), batch_size=None, collate_fn=_unchanged)


def _unchanged(batch: Any) -> Any:
    return batch
