"""Settings that libraries take only from the environment."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator


@contextlib.contextmanager
def default_variable(name: str, value: str) -> Iterator[None]:
    """Only for the block, so that the job and its children never see it."""
    chosen = name in os.environ
    os.environ.setdefault(name, value)
    try:
        yield
    finally:
        if not chosen:
            os.environ.pop(name, None)
