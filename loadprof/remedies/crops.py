"""torchvision's random crop and flip on a Photo: the same result from the same draws, with fewer calls into torch."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from PIL import Image

from loadprof.remedies.jpeg import Box
from loadprof.remedies.photo import Photo
from loadprof.remedies.wrapping import scope

_ATTEMPTS = 10
_FILTERS = {"bilinear": Image.Resampling.BILINEAR, "bicubic": Image.Resampling.BICUBIC}


def hook_crops() -> None:
    for module in ("torchvision.transforms", "torchvision.transforms.v2"):
        if module in sys.modules:
            _hook(sys.modules[module].RandomResizedCrop, _crop)
            _hook(sys.modules[module].RandomHorizontalFlip, _flip)


@functools.cache
def _hook(kind: Any, shortcut: Callable[[Any, Photo], Image.Image | None]) -> None:
    original: Callable[..., Any] = kind.forward

    @functools.wraps(original)
    def forward(step: Any, *inputs: Any, **named: Any) -> Any:
        is_ours = type(step) is kind and len(inputs) == 1 and isinstance(inputs[0], Photo) and scope.get().is_fast
        result = shortcut(step, inputs[0]) if is_ours else None
        return original(step, *inputs, **named) if result is None else result

    kind.forward = forward


def _crop(step: Any, photo: Photo) -> Any:
    method = _FILTERS.get(getattr(step.interpolation, "value", step.interpolation))
    if method is None or len(step.size) != 2:
        return None
    return photo.crop(random_box(*photo.size, step.scale, step.ratio)).resize(step.size[::-1], method)


def _flip(step: Any, photo: Photo) -> Any:
    return photo.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if torch.rand(1).item() < step.p else photo


def random_box(width: int, height: int, scale: Any, ratio: Any) -> Box:
    """In float32, as torch draws."""
    lows, spans = _ranges(*scale, *ratio)
    for _ in range(_ATTEMPTS):
        share, log_aspect = torch.rand(2, dtype=torch.float32, device="cpu").numpy() * spans + lows
        area, aspect = width * height * float(share), float(np.float32(math.exp(log_aspect)))
        across, down = round(math.sqrt(area * aspect)), round(math.sqrt(area / aspect))
        if 0 < across <= width and 0 < down <= height:
            top, left = (int(torch.randint(room + 1, (), device="cpu")) for room in (height - down, width - across))
            break
    else:
        across, down = min(width, round(height * max(ratio))), min(height, round(width / min(ratio)))
        top, left = (height - down) // 2, (width - across) // 2
    return left, top, left + across, top + down


@functools.lru_cache(maxsize=16)
def _ranges(least_share: float, most_share: float, narrowest: float, widest: float) -> tuple[Any, Any]:
    logs = torch.tensor([narrowest, widest], dtype=torch.float32, device="cpu").log().tolist()
    lows, highs = np.array([[least_share, logs[0]], [most_share, logs[1]]], np.float32)
    return lows, highs - lows
