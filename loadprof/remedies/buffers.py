"""Memory for batches that is used again. A fresh page costs more than the arithmetic that fills it."""

from __future__ import annotations

import os
import weakref
from collections import deque
from typing import Any

import numpy as np
import torch

_MOST_KEPT = 4

_spare_floats: deque[Any] = deque(maxlen=2)
_shared: list[torch.Tensor] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_shared.clear)


def floats(shape: torch.Size) -> Any:
    """An array whose memory comes back once nothing refers to it."""
    try:
        spare = _spare_floats.pop()
    except IndexError:
        spare = np.empty(0, np.float32)
    memory = spare if shape.numel() <= spare.size < 2 * shape.numel() else np.empty(shape.numel(), np.float32)
    view = memory[: shape.numel()].reshape(shape)
    weakref.finalize(view, _spare_floats.append, memory)
    return view


def new_shared(size: int) -> torch.Tensor:
    """As default_collate gets it. share_memory_() would first fill private memory, and then copy that."""
    return torch.empty(0, dtype=torch.uint8, device="cpu").set_(torch.UntypedStorage._new_shared(size))


def lend_shared(size: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Bytes for a worker to send, and a flag that the receiver clears when it has done with them."""
    block = next((block for block in _shared if len(block) == size + 1 and not block[-1]), None)
    if block is None:
        block = new_shared(size + 1)
        _shared[:] = [*_shared[1 - _MOST_KEPT :], block]
    block[-1] = 1
    return block[:-1], block[-1:]
