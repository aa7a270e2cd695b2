"""Index in-memory tensors once for each batch."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch.utils.data import Subset, TensorDataset, default_collate, default_convert

from loadprof.remedies.wrapping import DoesNotFit, Loader, Wrapper, check_batched, with_settings


def whole_batches(loader: Loader) -> Loader:
    """For a TensorDataset, or any dataset whose `__getitem__` gives a batch when it is given an array of indices."""
    check_batched(loader)
    if loader.collate_fn is not default_collate:
        raise DoesNotFit("the loader has a collate function of its own, which expects separate samples.")
    return with_settings(loader, dataset=_Whole(loader.dataset), collate_fn=default_convert)


class _Whole(Wrapper):
    def __getitems__(self, indices: list[int]) -> Any:
        dataset = self.__wrapped__
        while type(dataset) is Subset:
            indices = [int(dataset.indices[index]) for index in indices]
            dataset = dataset.dataset
        positions = np.array(indices, dtype=np.int64)
        if type(dataset) is TensorDataset and positions.min() >= 0:
            rows = torch.from_numpy(positions)
            return [tensor.index_select(0, rows.to(tensor.device)) for tensor in dataset.tensors]
        return dataset[positions]
