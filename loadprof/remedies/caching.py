"""A cache of decoded samples that all workers share.

It sits at the decoder, and the dataset's own code still runs for every sample. So it is never past a random
transform, and labels, paths and files may all change under it.
"""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from loadprof.remedies.images import hook_pillow
from loadprof.remedies.memo import remembered_value
from loadprof.remedies.store import Store
from loadprof.remedies.wrapping import DoesNotFit, Loader, scope, scoped

# Beside Pillow. Each is given a path or encoded bytes first.
_DECODERS = {
    "cv2": ("imread", "imdecode"),
    "soundfile": ("read",),
    "torchvision.io": ("read_image", "decode_image", "decode_jpeg", "decode_png"),
}
_EXCERPTS = {"start", "stop", "frames"}  # Where they fall is likely to be random.
_hooked: set[str] = set()


def cached(loader: Loader, budget_mb: float) -> Loader:
    """Decode each file once, until `budget_mb` megabytes of memory are full. Files are still read."""
    if sys.platform == "win32":
        raise DoesNotFit("the cache needs Linux or macOS.")
    if not 0 < budget_mb < 1e12:
        raise ValueError(f"budget_mb must be a number of megabytes above 0, not {budget_mb!r}.")
    return scoped(loader, _hook_decoders, store=Store(round(budget_mb * 1e6)))


def _hook_decoders() -> None:
    hook_pillow()
    for module in _DECODERS.keys() & sys.modules.keys() - _hooked:
        _hooked.add(module)
        for name in _DECODERS[module]:
            if decoder := getattr(sys.modules[module], name, None):
                setattr(sys.modules[module], name, _remembering(f"{module}.{name}", decoder))


def _remembering(name: str, decoder: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(decoder)
    def decode(*args: Any, **kwargs: Any) -> Any:
        options = (*args[1:], *kwargs.values())
        is_plain = all(isinstance(option, (int, str, type(None))) or hasattr(option, "_value_") for option in options)
        is_whole = not _EXCERPTS & kwargs.keys() and (name != "soundfile.read" or len(args) == 1)
        encoded = _bytes_of(args[0]) if scope.get().store and args and is_plain and is_whole else None
        result = (
            None
            if encoded is None
            else remembered_value(encoded, (name, args[1:], kwargs), lambda: decoder(*args, **kwargs))
        )
        return decoder(*args, **kwargs) if result is None else result

    return decode


def _bytes_of(source: Any) -> Any:
    if isinstance(source, (str, os.PathLike)):
        return Path(source).read_bytes() if os.path.isfile(source) and os.access(source, os.R_OK) else None
    return np.ascontiguousarray(source) if isinstance(source, (np.ndarray, torch.Tensor)) else None
