"""Send pictures as uint8, and convert and normalise each batch once it has arrived."""

from __future__ import annotations

import copy
import functools
import sys
from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils.data import default_collate, get_worker_info
from torch.utils.data._utils.collate import default_collate_fn_map

from loadprof.remedies import buffers
from loadprof.remedies.photo import Photo, channels_first
from loadprof.remedies.wrapping import Loader, scope, scoped

Channels = tuple[float, ...]

_WORTH_LENDING_BYTES = 1_000_000


def uint8_transfer(loader: Loader, device: str | torch.device | None = None) -> Loader:
    """For a torchvision Compose that ends in ToTensor, or its like, and perhaps Normalize.

    The loop gets the same float32 batches, a quarter of whose bytes crossed. With `device`, they are made there.
    """
    result = scoped(loader, _hook_compose, sends_bytes=True)

    def finishing(self: Loader) -> Iterator[Any]:
        return map(functools.partial(_finished, device=device), type(loader).__iter__(self))

    # A subclass, since frameworks that add a sampler build the loader anew from its class.
    object.__setattr__(result, "__class__", type(type(loader).__name__, (type(loader),), {"__iter__": finishing}))
    return result


@dataclass(eq=False)
class InUint8Transfer:
    """No tensor, so that code which takes it for the finished one fails, and does not train on the wrong values."""

    pixels: torch.Tensor
    mean: Channels | None
    deviation: Channels | None
    may_round: bool  # The pixels differ from Pillow's already, so the last bit is not worth two divisions.
    finished: torch.Tensor | None = None  # A batch may hold it twice.
    is_lent: torch.Tensor | None = None  # The worker writes another batch there once this is cleared.

    def pin_memory(self) -> InUint8Transfer:
        self.pixels = self.pixels.pin_memory()
        self._give_back()
        return self

    def _give_back(self) -> None:
        if self.is_lent is not None:
            self.is_lent.zero_()
            self.is_lent = None

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        is_stack = function is torch.stack and (*args[1:], *(kwargs or {}).values()) in ((), (0,))
        return _collate(args[0]) if is_stack else NotImplemented

    def finish(self, device: str | torch.device | None) -> torch.Tensor:
        if self.finished is not None:
            return self.finished
        if device is None or torch.device(device).type == "cpu":
            batch = self._on_cpu()
        else:
            batch = self.pixels.to(device, non_blocking=self.is_lent is None).contiguous().float().div_(255)
            if self.mean and self.deviation:
                batch.sub_(_on_device(self.mean, batch.device)).div_(_on_device(self.deviation, batch.device))
        self._give_back()
        self.finished = batch
        return batch

    def _on_cpu(self) -> torch.Tensor:
        """Picture by picture, to stay in the CPU's cache, and in NumPy, since torch's threads would spin."""
        batch, shape = buffers.floats(self.pixels.shape), (-1, *self.pixels.shape[-3:])
        mean, deviation = (np.array(values or (), np.float32)[:, None, None] for values in (self.mean, self.deviation))
        scale, shift = 1 / (255 * deviation), mean / deviation
        for pixels, picture in zip(self.pixels.numpy().reshape(shape), batch.reshape(shape), strict=True):
            np.copyto(picture, pixels)
            if self.may_round:
                picture *= scale
                picture -= shift
                continue
            picture /= np.float32(255)
            if self.mean:
                picture -= mean
                picture /= deviation
        return torch.from_numpy(batch)


@functools.lru_cache(maxsize=16)
def _on_device(values: Channels, device: torch.device) -> torch.Tensor:
    return torch.tensor(values, dtype=torch.float32, device=device).view(-1, 1, 1)


def _collate(samples: Sequence[Any], collate_fn_map: Any = None) -> Any:
    if (
        len({(sample.mean, sample.deviation) if type(sample) is InUint8Transfer else id(sample) for sample in samples})
        > 1
    ):
        return default_collate([_finished(sample, None) for sample in samples])
    pictures = [sample.pixels for sample in samples]
    shape = torch.Size((len(pictures), *pictures[0].shape))
    if not get_worker_info() or shape.numel() < _WORTH_LENDING_BYTES:
        return replace(samples[0], pixels=default_collate(pictures))
    block, flag = buffers.lend_shared(shape.numel())
    return replace(samples[0], pixels=torch.stack(pictures, out=block.view(shape)), is_lent=flag)


default_collate_fn_map[InUint8Transfer] = _collate


def _finished(batch: Any, device: str | torch.device | None) -> Any:
    if type(batch) is InUint8Transfer:
        return batch.finish(device)
    if isinstance(batch, (list, tuple)):
        items = [_finished(item, device) for item in batch]
        return type(batch)(*items) if hasattr(batch, "_fields") else type(batch)(items)
    if isinstance(batch, Mapping) or hasattr(batch, "__dataclass_fields__"):
        batch = copy.copy(batch) if isinstance(batch, MutableMapping) or not isinstance(batch, Mapping) else dict(batch)
        fields = batch if isinstance(batch, MutableMapping) else getattr(batch, "__dict__", {})
        fields.update({name: _finished(item, device) for name, item in fields.items()})
    return batch


def _hook_compose() -> None:
    for module, method in (("torchvision.transforms", "__call__"), ("torchvision.transforms.v2", "forward")):
        if module in sys.modules:
            _hook(sys.modules[module].Compose, method)


@functools.cache
def _hook(compose: type, method: str) -> None:
    setattr(compose, method, _stopping_early(getattr(compose, method)))


def _stopping_early(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def run(compose: Any, *inputs: Any, **named: Any) -> Any:
        current = scope.get()
        if not current.sends_bytes or len(inputs) != 1 or named:
            return original(compose, *inputs, **named)
        token = scope.set(current._replace(sends_bytes=False))  # A Compose inside this one must finish its work.
        try:
            return _run_steps(compose.transforms, inputs[0])
        finally:
            scope.reset(token)

    return run


def _run_steps(steps: Sequence[Any], value: Any) -> Any:
    names = [type(step).__name__ if type(step).__module__.startswith("torchvision.") else "" for step in steps]
    end = len(steps) - (names[-1:] == ["ToPureTensor"])
    normalize = steps[end - 1] if names[end - 1 : end] == ["Normalize"] else None
    converting = end - 1 - (normalize is not None)
    for position, step in enumerate(steps):
        if position == converting and (pixels := _pixels_for(names[position], step, value)) is not None:
            return _unfinished(pixels, normalize)
        is_last_as_bytes = position == converting - 1 and names[position] in ("ToImage", "PILToTensor")
        if is_last_as_bytes and isinstance(value, Photo) and names[converting] != "ToTensor":
            pixels = _pixels_for(names[converting], steps[converting], channels_first(value.pixels()))
            if pixels is not None:
                return _unfinished(pixels, normalize)
        value = step(value)
    return value


def _unfinished(pixels: torch.Tensor, normalize: Any) -> InUint8Transfer:
    if normalize is None:
        return InUint8Transfer(pixels, None, None, False)
    return InUint8Transfer(pixels, _channels(normalize.mean), _channels(normalize.std), scope.get().is_fast)


def _channels(values: Any) -> Channels:
    return tuple(values) if type(values) in (list, tuple) else tuple(np.ravel(values).tolist())


def _pixels_for(name: str, step: Any, value: Any) -> torch.Tensor | None:
    """If all that the step would do to them is to divide by 255."""
    if name == "ToTensor":
        if isinstance(value, Image.Image) and value.mode in ("RGB", "RGBA", "L"):
            value = value.pixels() if isinstance(value, Photo) else np.array(value)
        elif isinstance(value, np.ndarray):
            value = value.copy()
        is_bytes = isinstance(value, np.ndarray) and value.dtype == np.uint8 and value.ndim in (2, 3)
        return channels_first(np.atleast_3d(value)) if is_bytes else None
    scales = name == "ConvertImageDtype" or (name == "ToDtype" and step.scale)
    is_image = isinstance(value, torch.Tensor) and type(value).__name__ in ("Tensor", "Image")
    if scales and step.dtype == torch.float32 and is_image and value.dtype == torch.uint8 and value.ndim >= 3:
        pixels: torch.Tensor = value.as_subclass(torch.Tensor)
        return pixels
    return None
