"""Send a batch's tensors and NumPy arrays as one block."""

from __future__ import annotations

import io
import math
import pickle
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.data import get_worker_info

from loadprof.remedies.buffers import new_shared
from loadprof.remedies.wrapping import Loader, with_settings

_ALIGNMENT = 64
_LARGEST_FOR_THE_PIPE = 200_000  # Below this, copying costs less than handing over a descriptor.
_WORTH_ITS_OWN_DESCRIPTOR = 1_000_000

_Entry = tuple[Any, tuple[int, ...], int]  # A dtype of torch's or of NumPy's, a shape and an offset.


def packed(loader: Loader) -> Loader:
    """For batches of many small tensors, of NumPy arrays, or of views of large tensors. The loop sees no change."""
    return with_settings(loader, collate_fn=_Packing(loader.collate_fn))


class _Packing:
    def __init__(self, collate: Callable[[Any], Any]) -> None:
        self.collate = collate

    def __call__(self, samples: Any) -> Any:
        batch = self.collate(samples)
        return _Parcel(batch) if get_worker_info() else batch


class _Parcel:
    """Unpickles as the batch."""

    def __init__(self, batch: Any) -> None:
        self._apart: list[Any] = []
        self._block: Any = None
        self._outline, _ = flatten(batch, self._allocate, self._apart)

    def _allocate(self, size: int) -> Any:
        if size <= _LARGEST_FOR_THE_PIPE:
            self._block = bytearray(size)
            return self._block
        self._block = new_shared(size)
        return self._block.numpy()

    def __reduce__(self) -> tuple[Any, ...]:
        return unflatten, (self._outline, self._block, self._apart)


def flatten(value: Any, allocate: Callable[[int], Any], apart: list[Any] | None = None) -> tuple[bytes, Any]:
    """A pickle without the arrays, and a block with them. Tensors that are better sent alone go to `apart`."""
    outline = io.BytesIO()
    pickler = _Flattener(outline, apart)
    pickler.dump(value)
    block = allocate(pickler.size)
    for array, entry in pickler.arrays:
        _view(block, entry)[...] = array
    return outline.getvalue(), block


def unflatten(outline: bytes, block: Any, apart: Sequence[Any] = ()) -> Any:
    return _Unflattener(outline, block.numpy() if isinstance(block, torch.Tensor) else block, apart).load()


class _Flattener(pickle.Pickler):
    def __init__(self, file: io.BytesIO, apart: list[Any] | None) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.arrays: list[tuple[Any, _Entry]] = []
        self.size, self._apart = 0, apart

    def persistent_id(self, value: Any) -> _Entry | int | None:
        if isinstance(value, torch.Tensor):
            is_plain = type(value) is torch.Tensor and value.layout == torch.strided and value.is_cpu
            is_plain = is_plain and not (value.requires_grad or value.is_quantized or value.is_nested)
            if self._apart is not None and (not is_plain or _is_large_and_shared(value)):
                self._apart.append(value)
                return len(self._apart) - 1
        else:
            is_plain = type(value) is np.ndarray and value.dtype.kind in "biufc"
        if not is_plain:
            return None
        entry = value.dtype, tuple(value.shape), self.size
        self.arrays.append((value, entry))
        self.size += -(-value.nbytes // _ALIGNMENT) * _ALIGNMENT
        return entry


class _Unflattener(pickle.Unpickler):
    def __init__(self, outline: bytes, block: Any, apart: Sequence[Any]) -> None:
        super().__init__(io.BytesIO(outline))
        self._block, self._apart = block, apart

    def persistent_load(self, entry: _Entry | int) -> Any:
        return self._apart[entry] if isinstance(entry, int) else _view(self._block, entry)


def _is_large_and_shared(tensor: torch.Tensor) -> bool:
    return tensor.is_shared() and tensor.untyped_storage().nbytes() >= _WORTH_ITS_OWN_DESCRIPTOR


def _view(block: Any, entry: _Entry) -> Any:
    """Each tensor has a storage of its own size, so it saves and counts its versions as it would alone."""
    dtype, shape, offset = entry
    if not isinstance(dtype, torch.dtype):
        return np.ndarray(shape, dtype, block, offset)
    if not (count := math.prod(shape)):
        return torch.empty(shape, dtype=dtype)
    return torch.frombuffer(block, dtype=dtype, count=count, offset=offset).view(shape)
